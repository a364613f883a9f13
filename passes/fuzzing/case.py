"""A generated graph, together with the value of each of its tensors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import onnx
import onnx_ir as ir
from onnx import helper

BATCH, OTHER_BATCH = 2, 3
"""The two sizes of the dynamic axis at which a graph is known to run."""


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    origin: Literal["input", "constant", "node", "hidden"]
    """A hidden tensor has moved into a branch."""
    array: np.ndarray
    nudged: tuple[np.ndarray, np.ndarray]
    """The value if every rounding error so far had gone one way, and if each had gone the other."""

    rebatched: np.ndarray
    """The value at the other batch size."""

    bounds: tuple[int, int] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def rank(self) -> int:
        return self.array.ndim

    @property
    def dtype(self) -> np.dtype:
        return self.array.dtype

    @property
    def element_type(self) -> int:
        return helper.np_dtype_to_tensor_dtype(self.dtype)

    def shape_at(self, size: int, known: tuple[int, int]) -> list[int]:
        """At any size of the dynamic axis, given the two at which it is known."""
        pairs = zip(self.shape, self.rebatched.shape, strict=True)
        return [one + (other - one) * (size - known[0]) // (known[1] - known[0]) for one, other in pairs]

    def declaration(self) -> onnx.ValueInfoProto:
        dims = [
            size
            if size == other
            else "batch"
            if (size, other) == (BATCH, OTHER_BATCH)
            else f"size_{size}_{other}"
            for size, other in zip(self.shape, self.rebatched.shape, strict=True)
        ]
        return helper.make_tensor_value_info(self.name, self.element_type, dims)


@dataclass(frozen=True)
class Case:
    """Any subset of the nodes is a case too: what a missing node computed becomes an input."""

    opset: int
    nodes: Sequence[onnx.NodeProto]
    tensors: dict[str, Tensor]
    exposed: frozenset[str] = frozenset()
    """Values that are outputs although a node reads them."""
    sizes: tuple[int, int] = (BATCH, OTHER_BATCH)
    declares_ranges: bool = True
    epsilon: float = 0
    """Of the half-precision type that its floats may be rounded to."""
    float_range: int | None = None
    """Float inputs are declared to be within this many times their largest value."""

    @property
    def inputs(self) -> list[Tensor]:
        return [tensor for tensor in self._sources() if tensor.origin != "constant"]

    @property
    def outputs(self) -> list[Tensor]:
        hidden = set(self.reads_of(*self.nodes)) - self.exposed
        return [self.tensors[name] for node in self.nodes for name in node.output if name not in hidden]

    @property
    def feeds(self) -> dict[str, np.ndarray]:
        return {tensor.name: tensor.array for tensor in self.inputs}

    @property
    def input_ranges(self) -> dict[str, tuple[int, int]]:
        floats = (tensor for tensor in self.inputs if tensor.dtype == np.float32 and self.float_range)
        largest = {tensor.name: np.ceil(np.abs(tensor.array).max(initial=1)) for tensor in floats}
        ends = {name: int(end) * (self.float_range or 1) for name, end in largest.items() if np.isfinite(end)}
        return {name: (-end, end) for name, end in ends.items()} | {
            tensor.name: tensor.bounds or (int(tensor.array.min()), int(tensor.array.max()))
            for tensor in self.inputs
            if tensor.dtype.kind in "iu" and self.declares_ranges
        }

    def model(self) -> ir.Model:
        return ir.from_proto(self.proto())

    def proto(self) -> onnx.ModelProto:
        return self.wrap([tensor.declaration() for tensor in self.outputs])

    def wrap(self, outputs: Sequence[onnx.ValueInfoProto]) -> onnx.ModelProto:
        constants = [tensor for tensor in self._sources() if tensor.origin == "constant"]
        graph = helper.make_graph(
            self.nodes,
            "random",
            [tensor.declaration() for tensor in self.inputs],
            outputs,
            [onnx.numpy_helper.from_array(tensor.array, tensor.name) for tensor in constants],
        )
        opsets = [helper.make_opsetid("", self.opset)]
        # From IR version 4 an initializer need not be an input.
        ir_version = max(4, helper.find_min_ir_version_for(opsets))
        opsets += [
            helper.make_opsetid(domain, 1) for domain in {n.domain for n in all_nodes(self.nodes)} - {""}
        ]
        return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)

    def without(self, index: int) -> Case:
        return replace(self, nodes=[*self.nodes[:index], *self.nodes[index + 1 :]])

    def reads_of(self, *nodes: onnx.NodeProto) -> list[str]:
        names = dict.fromkeys(name for node in all_nodes(nodes) for name in node.input)
        return [name for name in names if name in self.tensors]

    def _sources(self) -> list[Tensor]:
        produced = {name for node in self.nodes for name in node.output}
        return [self.tensors[name] for name in self.reads_of(*self.nodes) if name not in produced]


def all_nodes(nodes: Sequence[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g.node)
