"""A model with its inputs and its right outputs, and how a runtime did on it."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import onnx
import onnx.compose

from ir_tools import operators
from passes.verification.comparison import compare

_SINGLE, _HALF, _DOUBLE = 1e-3, 1e-2, 1e-9
_NOISE = 1e-6
"""Inputs are of size 1, so a float32 that cancels to less than this is rounding alone."""


class Verdict(NamedTuple):
    word: Literal["right", "wrong", "refused"]
    """A crash and a hang are refusals too."""
    detail: str = ""

    @property
    def is_right(self) -> bool:
        return self.word == "right"


RIGHT = Verdict("right")


@dataclass(frozen=True, eq=False)
class Experiment:
    model: onnx.ModelProto
    feeds: Mapping[str, np.ndarray]
    expected: Sequence[np.ndarray]

    @functools.cached_property
    def key(self) -> str:
        digest = hashlib.sha256(self.model.SerializeToString(deterministic=True))
        for array in self.feeds.values():
            digest.update(repr(array.shape).encode() + array.tobytes())
        return digest.hexdigest()[:24]

    @property
    def has_unread_inputs(self) -> bool:
        read = {name for node in self.model.graph.node for name in node.input}
        return not self.feeds or any(value.name not in read for value in self.model.graph.input)

    def with_identity(self, name: str, position: int) -> Experiment:
        """In which the node at that position reads the value through an Identity."""
        model = onnx.ModelProto.FromString(self.model.SerializeToString())
        reader, same = model.graph.node[position], f"{name}/same"
        reader.input[:] = [same if each == name else each for each in reader.input]
        model.graph.node.insert(position, onnx.helper.make_node("Identity", [name], [same]))
        return Experiment(model, self.feeds, self.expected)

    def judge(self, outputs: Sequence[np.ndarray]) -> Verdict:
        if len(outputs) != len(self.expected):
            return Verdict("wrong", f"{len(outputs)} outputs, expected {len(self.expected)}")
        graph = self.model.graph
        declared = (*graph.input, *graph.output, *graph.value_info)
        types = {value.type.tensor_type.elem_type for value in declared}
        is_random = any(node.op_type in operators.RANDOM - {"Dropout"} for node in graph.node)
        for got, wanted in zip(map(np.asarray, outputs), self.expected, strict=True):
            if wanted.dtype == np.float64 and types.isdisjoint(
                (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16)
            ):
                tolerance = _DOUBLE
            else:
                tolerance = _HALF if onnx.TensorProto.FLOAT16 in types else _SINGLE
                if got.shape == wanted.shape and wanted.dtype.kind == got.dtype.kind == "f":
                    got = np.where(np.isclose(got, wanted, 0, _NOISE), wanted, got)
            if not (comparison := compare(got, wanted, tolerance, is_random=is_random)).same:
                return Verdict("wrong", comparison.text)
        return RIGHT


def side_by_side(experiments: Sequence[Experiment]) -> Experiment:
    """As one model, for a runtime that takes long over each. They have one opset."""
    whole, feeds = onnx.ModelProto(), dict[str, np.ndarray]()
    for number, experiment in enumerate(experiments):
        prefix = f"t{number}_"
        part = onnx.compose.add_prefix(experiment.model, prefix)
        for value in (*part.graph.input, *part.graph.output, *part.graph.value_info):
            for dim in value.type.tensor_type.shape.dim:
                if dim.dim_param:
                    dim.dim_param = prefix + dim.dim_param
        if number:
            whole.graph.MergeFrom(part.graph)
        else:
            whole.CopyFrom(part)
        feeds |= {prefix + name: array for name, array in experiment.feeds.items()}
    return Experiment(whole, feeds, [array for experiment in experiments for array in experiment.expected])
