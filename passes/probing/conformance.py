"""The subset of ONNX's node tests that a deployed model could hold, as an exporter would write them."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx.backend.test.loader import load_model_tests

from ir_tools import operators

_TYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")


@dataclass(frozen=True)
class NodeTest:
    name: str
    proto: onnx.ModelProto
    feeds: dict[str, np.ndarray]
    expected: list[np.ndarray]

    def model(self) -> ir.Model:
        return ir.from_proto(self.proto)

    @property
    def input_ranges(self) -> dict[str, tuple[int, int]]:
        integers = {name: array for name, array in self.feeds.items() if array.dtype.kind in "iu"}
        return {name: (int(array.min()), int(array.max())) for name, array in integers.items()}


def node_tests() -> Iterator[NodeTest]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Their expected values overflow on purpose.
        tests = load_model_tests(kind="node")
    for test in tests:
        if test.model and test.data_sets and _is_plain(test.name, test.model.graph):
            inputs, outputs = ([_array(value) for value in side] for side in test.data_sets[0])
            if inputs and all(array is not None and array.dtype.name in _TYPES for array in inputs + outputs):
                frozen = _frozen(test.name, test.model, inputs, outputs)
                if all(array.size for array in (*frozen.feeds.values(), *outputs)):
                    yield frozen


def _is_plain(name: str, graph: onnx.GraphProto) -> bool:
    is_repeatable = "training_dropout" not in name and not any(
        node.domain or node.op_type in operators.RANDOM - {"Dropout"} for node in graph.node
    )
    has_tensors = all(value.type.HasField("tensor_type") for value in (*graph.input, *graph.output))
    return "_expanded" not in name and is_repeatable and has_tensors


def _array(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.ndarray | np.generic) else None


def _frozen(
    name: str, proto: onnx.ModelProto, inputs: list[np.ndarray], outputs: list[np.ndarray]
) -> NodeTest:
    """Axes, sizes, scales and single numbers become initializers. The first input never does."""
    model = ir.from_proto(proto)
    graph, model.ir_version = model.graph, max(model.ir_version, 4)
    arrays = dict(zip(graph.inputs, inputs, strict=False))
    for value, array in list(arrays.items())[1:]:
        if array.size == 1 or (array.dtype, array.ndim) == (np.int64, 1) or value.name in ("scales", "roi"):
            graph.inputs.remove(value)
            value.const_value = ir.tensor(arrays.pop(value), name=value.name)
            graph.register_initializer(value)
    return NodeTest(name, ir.to_proto(model), {str(v.name): array for v, array in arrays.items()}, outputs)
