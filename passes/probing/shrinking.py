"""Cuts a model that fails down to the few nodes that still do."""

from __future__ import annotations

import bisect
from collections.abc import Sequence

import numpy as np
import onnx

from passes.probing.experiments import Experiment
from passes.probing.laboratory import Laboratory

_FEW_NODES = 16


class Dissection:
    """Any of the nodes make a model: what the others computed goes in as ONNX Runtime had it."""

    def __init__(self, whole: Experiment, values: dict[str, np.ndarray], laboratory: Laboratory) -> None:
        self.values, self._model, self._laboratory = values, whole.model, laboratory
        graph = whole.model.graph
        self.nodes = list(graph.node)
        self._declared = {value.name: value for value in (*graph.value_info, *graph.input, *graph.output)}

    @classmethod
    def of(cls, whole: Experiment, laboratory: Laboratory) -> Dissection | None:
        """None unless ONNX Runtime gets the model right, for then the runtime is not to blame."""
        exposed = onnx.ModelProto.FromString(whole.model.SerializeToString())
        names = [value.name for value in exposed.graph.output]
        inner = [name for node in exposed.graph.node for name in node.output if name and name not in names]
        exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
        arrays = laboratory.reference(exposed, whole.feeds, strictly=False)
        if arrays is None or not whole.judge(arrays[: len(names)]).is_right:
            return None
        return cls(whole, {**whole.feeds, **dict(zip(names + inner, arrays, strict=True))}, laboratory)

    def _declaration(self, name: str) -> onnx.ValueInfoProto:
        if name in self._declared and self._declared[name].type.tensor_type.HasField("shape"):
            return self._declared[name]
        array = self.values[name]
        return onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
        )

    def part(self, chosen: Sequence[int]) -> Experiment:
        nodes = [self.nodes[index] for index in chosen]
        made = [name for node in nodes for name in node.output if name]
        read = dict.fromkeys(name for node in nodes for name in node.input if name)
        constants = [tensor for tensor in self._model.graph.initializer if tensor.name in read]
        inputs = [name for name in read if name in self.values and name not in made]
        needed = {name for n, node in enumerate(self.nodes) if n not in chosen for name in node.input}
        needed |= {value.name for value in self._model.graph.output}
        outputs = [name for name in made if name not in read or name in needed]
        inner = [self._declaration(name) for name in made if name not in outputs]
        first, last = (list(map(self._declaration, names)) for names in (inputs, outputs))
        graph = onnx.helper.make_graph(nodes, "part", first, last, constants, value_info=inner)
        model = onnx.helper.make_model(
            graph, opset_imports=self._model.opset_import, ir_version=self._model.ir_version
        )
        return Experiment(
            model, {name: self.values[name] for name in inputs}, [self.values[name] for name in outputs]
        )

    def _fails(self, chosen: Sequence[int]) -> bool:
        return bool(chosen) and not self._laboratory.verdict(self.part(chosen)).is_right

    def smallest(self) -> list[int]:
        """The shortest run of nodes that fails, and then only those of it that are needed. May be empty."""
        count = len(self.nodes)
        if not self._fails(range(count)):
            return []
        end = bisect.bisect_left(range(count), True, key=lambda last: self._fails(range(last + 1))) + 1
        end = min(end, count)
        length = bisect.bisect_left(range(end), True, key=lambda n: self._fails(range(end - 1 - n, end))) + 1
        chosen = list(range(max(end - length, 0), end))
        step = max(len(chosen) // _FEW_NODES, 1)
        for start in reversed(range(1, len(chosen) - 1, step)):
            if self._fails(fewer := chosen[:start] + chosen[min(start + step, len(chosen) - 1) :]):
                chosen = fewer
        return chosen
