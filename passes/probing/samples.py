"""One node with its operands, in its form at the newest opset."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import onnx
import onnx_ir as ir

from ir_tools.constants import array_of, constant_value
from ir_tools.graphs import subgraphs
from ir_tools.inference import Inference
from ir_tools.schemas import NEWEST_OPSET, Schema, find_schema
from passes.declined import Declined
from passes.opsets.older_forms import respell
from passes.opsets.upgrade import upgrade


@dataclass(frozen=True, eq=False)
class Sample:
    operator: str
    attributes: Mapping[str, ir.Attr]
    inputs: tuple[np.ndarray | None, ...]
    constants: frozenset[int]
    """The positions of the inputs that are initializers."""
    outputs: tuple[bool, ...]
    """Whether each is present."""
    dynamic: frozenset[tuple[int, int]] = frozenset()
    """Inputs and their axes."""
    expected: list[np.ndarray] | None = field(default=None, repr=False)
    """ONNX's own, for a conformance case."""

    @property
    def schema(self) -> Schema:
        schema = find_schema(self.operator)
        assert schema is not None
        return schema

    @property
    def feeds(self) -> dict[str, np.ndarray]:
        fed = (pair for pair in enumerate(self.inputs) if pair[0] not in self.constants)
        return {f"x{index}": array for index, array in fed if array is not None}

    def traits(self) -> set[Hashable]:
        """What sets it apart from other samples of its operator."""
        found: set[Hashable] = {self.outputs, ("inputs", len(self.inputs))}
        for name, attribute in self.attributes.items():
            if isinstance(attribute.value, int | str):
                found.add((name, attribute.value))
            elif attribute.type == ir.AttributeType.INTS:
                found.add(
                    (
                        name,
                        len(attribute.value),
                        *np.sign([min(attribute.value, default=0), max(attribute.value, default=1) - 1]),
                    )
                )
            else:
                found.add(name)
        for index, x in enumerate(self.inputs):
            found.add((index, None if x is None else (x.ndim, x.dtype.kind != "f" and bool((x < 0).any()))))
        return found

    def model(self) -> ir.Model | None:
        """Inferred. None if it is not valid."""
        values = list(itertools.starmap(self._value, enumerate(self.inputs)))
        results = [ir.Value(name=f"y{n}" if is_there else "") for n, is_there in enumerate(self.outputs)]
        node = ir.Node(
            "", self.operator, values, list(self.attributes.values()), outputs=results, name="node"
        )
        graph = ir.Graph(
            [value for value in values if value is not None and value.const_value is None],
            [value for value in results if value.name],
            nodes=[node],
            initializers=[value for value in values if value is not None and value.const_value is not None],
            opset_imports={"": NEWEST_OPSET},
            name="trial",
        )
        inference = Inference(model := ir.Model(graph, ir_version=4))
        inference.infer_graph(graph)
        return None if inference.malformed or not graph.inputs else model

    def _value(self, index: int, array: np.ndarray | None) -> ir.Value | None:
        if array is None:
            return None
        if index in self.constants:
            return constant_value(ir.Tensor(array), f"x{index}")
        sizes = [
            f"n{size}" if (index, axis) in self.dynamic else size for axis, size in enumerate(array.shape)
        ]
        return ir.val(f"x{index}", ir.DataType.from_numpy(array.dtype), ir.Shape(sizes))


def ir_version_of(opset: int) -> int:
    return max(onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)]), 4)


def spelled(model: ir.Model, opset: int) -> onnx.ModelProto | None:
    """A sample's model at that opset, if that can express it."""
    model, numbers = model.clone(), itertools.count()

    def constant(array: np.ndarray) -> ir.Value:
        model.graph.register_initializer(value := constant_value(ir.Tensor(array), f"c{next(numbers)}"))
        return value

    try:
        respell(node := model.graph[0], opset, constant)
    except Declined:
        return None
    for name in [name for name, value in model.graph.initializers.items() if value not in node.inputs]:
        del model.graph.initializers[name]
    model.opset_imports[""], model.ir_version = opset, ir_version_of(opset)
    return ir.to_proto(model)


def in_newest_form(proto: onnx.ModelProto) -> ir.Model:
    model, numbers = ir.from_proto(proto), itertools.count()
    Inference(model).infer_graph(model.graph)
    upgrade(model.graph, model.opset_imports[""], lambda stem: f"{stem}#{next(numbers)}")
    model.opset_imports[""] = NEWEST_OPSET
    Inference(model).infer_graph(model.graph)
    return model


def samples_in(proto: onnx.ModelProto, arrays: Mapping[str, np.ndarray]) -> Iterator[Sample]:
    """Of each standard node without a body whose operands are constants or among the arrays."""
    for node in in_newest_form(proto).graph:
        constants = [array_of(value) for value in node.inputs]
        inputs = [
            arrays.get(value.name or "") if value is not None and known is None else known
            for value, known in zip(node.inputs, constants, strict=True)
        ]
        is_whole = all((x is None) == (value is None) for x, value in zip(inputs, node.inputs, strict=True))
        if is_whole and not node.domain and not subgraphs(node) and find_schema(node.op_type):
            fixed = frozenset(index for index, known in enumerate(constants) if known is not None)
            present = tuple(value.name != "" for value in node.outputs)
            yield Sample(node.op_type, dict(node.attributes), tuple(inputs), fixed, present)
