"""What the names in a condition stand for at one node.

The public properties are the language: their hints check a condition, and their docstrings are the manual.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, NewType

import onnx_ir as ir

from ir_tools import dtypes, operators
from ir_tools.constants import array_of, tensor_of
from ir_tools.data_dependence import (
    depends_on_data,
    has_trips_from_data,
    makes_data_size,
    makes_data_size_inside,
)
from ir_tools.dependence import reads_input_elements
from ir_tools.einsum import axis_labels
from ir_tools.graphs import all_nodes, producer, subgraphs
from ir_tools.inference.control_flow import runs_to_count
from ir_tools.needs import Need, Needs
from ir_tools.ranges import RangeAnalysis
from ir_tools.schemas import Schema, attribute_values
from ir_tools.size_guards import guards_sizes, may_guard_emptiness
from ir_tools.subnormals import hangs_on_subnormals
from ir_tools.symbolic import dims_of, product, static_dims
from passes.targets.conditions import Undecided

TypeName = NewType("TypeName", str)

_RECURRENCES = operators.names("RNN GRU LSTM Loop Scan")
_STRETCHING = operators.BROADCASTING | operators.names("PRelu MatMul Gemm Expand")
_LISTS = (ir.AttributeType.INTS, ir.AttributeType.FLOATS, ir.AttributeType.STRINGS)


@dataclass(frozen=True)
class _NeedsOf:
    """Works out only the need that is asked for."""

    value: ir.Value
    needs: Needs

    def __contains__(self, name: object) -> bool:
        return self.needs(self.value, Need(str(name)))


class Supposing(NamedTuple):
    """The node as it might be: with at most so many axes, elements or inputs, or with another type."""

    axes: int | None = None
    elements: int | None = None
    inputs: int | None = None
    types: tuple[ir.DataType, ir.DataType] | None = None
    """The one that is replaced, and its replacement."""


AS_IT_IS = Supposing()


class OperandView:
    """An input or output."""

    def __init__(self, value: ir.Value | None, ranges: RangeAnalysis, needs: Needs) -> None:
        self._maybe, self._ranges, self._needs = value, ranges, needs

    def __bool__(self) -> bool:
        return self._maybe is not None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OperandView) and self._maybe is other._maybe

    def __hash__(self) -> int:
        return hash(self._maybe)

    @property
    def _value(self) -> ir.Value:
        if self._maybe is None:
            raise Undecided
        return self._maybe

    @property
    def _dtype(self) -> ir.DataType | None:
        return self._value.dtype

    @property
    def dtype(self) -> TypeName:
        """The element type, such as `'float32'`."""
        return TypeName(dtypes.type_name(self._dtype))

    @property
    def kind(self) -> dtypes.Kind:
        """The family of that type."""
        return dtypes.kind(self._dtype)

    @property
    def shape(self) -> list[Any]:
        """The size of each axis. A dynamic one equals only itself, and `<` on it is undecided."""
        dims = static_dims(self._value) or dims_of(self._value)
        if dims is None:
            raise Undecided
        return list(dims)

    @property
    def least_shape(self) -> list[float]:
        """The smallest size that each axis may have."""
        return [self._ranges.sizes.length(size).low for size in self.shape]

    @property
    def most_shape(self) -> list[float]:
        """The largest."""
        return [self._ranges.sizes.length(size).high for size in self.shape]

    @property
    def rank(self) -> int:
        """The number of axes."""
        if (shape := self._value.shape) is None:
            raise Undecided
        return len(shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return int(math.prod(self.shape))

    @property
    def bytes(self) -> int:
        """What those take in memory."""
        if self._dtype is None:
            raise Undecided
        return math.ceil(self.size * self._dtype.itemsize)

    @property
    def static(self) -> bool:
        """Whether every size is known."""
        return self._maybe is None or static_dims(self._maybe) is not None

    @property
    def constant(self) -> bool:
        """Whether it is known when converting. True when absent."""
        return self._maybe is None or tensor_of(self._maybe) is not None

    @property
    def value(self) -> list[float]:
        """The elements of a constant, as a flat list. `[]` when absent."""
        if self._maybe is None:
            return []
        array = array_of(self._maybe)
        if array is None:
            raise Undecided
        return list(array.ravel().tolist())

    @property
    def min(self) -> float:
        """The least value that the range analysis allows."""
        return self._ranges[self._value].low

    @property
    def max(self) -> float:
        """The greatest."""
        return self._ranges[self._value].high

    @property
    def integral(self) -> bool:
        """Whether every element is proven to be a whole number."""
        return self._ranges[self._value].integral

    @property
    def nan(self) -> bool:
        """Whether an element may be NaN."""
        return self._ranges[self._value].nan

    @property
    def needs(self) -> Container[Need]:
        """What its readers [need of it](numbers.md), as in `'nan' in Y.needs`."""
        return _NeedsOf(self._value, self._needs)

    @property
    def producer(self) -> str:
        """The operator that computes it. `''` for inputs and constants."""
        node = self._value.producer()
        return "" if node is None else node.op_type

    @property
    def sources(self) -> list[OperandView]:
        """The operands of its producer."""
        node = self._value.producer()
        return (
            [] if node is None else [OperandView(value, self._ranges, self._needs) for value in node.inputs]
        )

    @property
    def consumers(self) -> list[str]:
        """The operators that read it."""
        return [node.op_type for node in self._value.consumers()]

    @property
    def readers(self) -> list[str]:
        """The operators that read its elements, through Reshape and its like. An output is 'output'."""
        found, waiting = [], [self._value]
        while waiting:
            value = waiting.pop()
            found += ["output"] * value.is_graph_output()
            for node, index in value.uses():
                if node.op_type in operators.VIEWS and index == 0:
                    waiting += node.outputs
                elif node.op_type not in ("Shape", "Size"):
                    found.append(node.op_type)
        return found

    @property
    def from_data(self) -> bool:
        """Whether it depends on the elements of an input, and not only on shapes."""
        return self._maybe is not None and reads_input_elements(self._maybe)

    @property
    def from_tensors(self) -> bool:
        """Whether it is more than plain arithmetic on shapes and on inputs of up to 64 integers."""
        return self._maybe is not None and depends_on_data(self._maybe)

    @property
    def is_input(self) -> bool:
        """Whether it is an input of its graph."""
        return self._value.is_graph_input()

    @property
    def is_output(self) -> bool:
        """Whether it is an output of its graph."""
        return self._value.is_graph_output()


class _SupposedOperand(OperandView):
    def __init__(
        self, value: ir.Value | None, ranges: RangeAnalysis, needs: Needs, supposing: Supposing
    ) -> None:
        super().__init__(value, ranges, needs)
        self._supposing = supposing

    @property
    def _dtype(self) -> ir.DataType | None:
        old, new = self._supposing.types or (None, None)
        return new if self._value.dtype == old else self._value.dtype

    @property
    def shape(self) -> list[Any]:
        sizes, (axes, elements, *_) = super().shape, self._supposing
        if axes is not None and len(sizes) > axes:
            return [product(sizes[: len(sizes) - axes + 1]), *sizes[len(sizes) - axes + 1 :]]
        return sizes if elements is None else [min(size, elements) for size in sizes]

    @property
    def rank(self) -> int:
        return min(super().rank, self._supposing.axes or super().rank)

    @property
    def size(self) -> int:
        return min(super().size, self._supposing.elements or super().size)


class NodeScope:
    def __init__(
        self,
        node: ir.Node,
        schema: Schema | None,
        limits: Mapping[str, int],
        ranges: RangeAnalysis,
        needs: Needs,
        has_data_sizes: Callable[[], bool],
        supposing: Supposing = AS_IT_IS,
    ) -> None:
        self._supposing = supposing
        self._needs, self._has_data_sizes = needs, has_data_sizes
        self._node, self._schema, self._limits, self._ranges = node, schema, limits, ranges

    @functools.cached_property
    def _attributes(self) -> dict[str, Any]:
        return attribute_values(self._node, self._schema)

    def _view(self, value: ir.Value | None) -> OperandView:
        if self._supposing is AS_IT_IS:
            return OperandView(value, self._ranges, self._needs)
        return _SupposedOperand(value, self._ranges, self._needs, self._supposing)

    @property
    def inputs(self) -> list[OperandView]:
        """The inputs that are present."""
        return [
            self._view(value) for value in self._node.inputs[: self._supposing.inputs] if value is not None
        ]

    @property
    def outputs(self) -> list[OperandView]:
        """The outputs that are present."""
        return [self._view(value) for value in self._node.outputs if value.name != ""]

    @property
    def operands(self) -> list[OperandView]:
        """Both."""
        return self.inputs + self.outputs

    @property
    def operator(self) -> str:
        """The operator's name, without its domain."""
        return self._node.op_type

    @property
    def captured(self) -> list[OperandView]:
        """What the node's subgraphs read but do not compute."""
        inner = {each for body in subgraphs(self._node) for each in all_nodes(body)}
        read = (value for each in inner for value in each.inputs if value is not None)
        return [OperandView(v, self._ranges, self._needs) for v in read if v.producer() not in inner]

    @property
    def inner_operators(self) -> list[str]:
        """Those in the node's subgraphs, at any depth."""
        return [each.op_type for body in subgraphs(self._node) for each in all_nodes(body)]

    @property
    def model_has_data_sizes(self) -> bool:
        """Whether any size in the model depends on the elements of an input."""
        return self._has_data_sizes()

    @property
    def size_from_data(self) -> bool:
        """Whether the node is where such a size comes about."""
        return makes_data_size(self._node) or has_trips_from_data(self._node)

    @property
    def sizes_vary_inside(self) -> bool:
        """Whether a size in a subgraph depends on the data or on the trip."""
        return makes_data_size_inside(self._node)

    @property
    def ends_early(self) -> bool:
        """Whether the node is a Loop that its condition may end."""
        return self._node.op_type == "Loop" and not runs_to_count(self._node)

    @property
    def hangs_on_subnormals(self) -> bool:
        """Whether its result changes if a float32 constant under 1.2e-38 is taken for zero."""
        return hangs_on_subnormals(self._node, self._needs)

    @property
    def guards_sizes(self) -> bool:
        """Whether the node is an If that tests a dynamic axis, with a branch that does not fit every size of
        it; or one with no layers, whose branch fails on an axis that may be empty.
        """
        return guards_sizes(self._node) or may_guard_emptiness(self._node, self._ranges.sizes)

    @property
    def fixed_in_one_branch(self) -> bool:
        """Whether the node is an If with a result that has a dynamic size in one branch, and in the other is
        a constant with elements.
        """
        branches = subgraphs(self._node) if self._node.op_type == "If" else ()
        return any(
            any(static_dims(value) is None for value in pair) and any(map(_is_filled_constant, pair))
            for pair in zip(*(branch.outputs for branch in branches), strict=False)
        )

    @property
    def broadcasts_dynamic_axis(self) -> bool:
        """Whether an input has a dynamic axis that is stretched if it turns out to be 1."""
        if self.operator not in _STRETCHING or all(x.static for x in self.inputs):
            return False
        shapes = [x.shape[::-1] for x in self.inputs]
        if self.operator in ("Expand", "Gemm"):
            stretched, result = shapes[2:] if self.operator == "Gemm" else shapes[:1], self.outputs[0].shape
            pairs = (pair for shape in stretched for pair in zip(shape, result[::-1], strict=False))
            return any(size not in (1, wanted) for size, wanted in pairs)
        if self.operator == "MatMul":
            shapes = [shape[2:] for shape in shapes]
        return any(len(set(sizes) - {1}) > 1 for sizes in itertools.zip_longest(*shapes, fillvalue=1))

    @property
    def broadcasts_its_scale(self) -> bool:
        """Whether the node is a layer normalization whose scale or bias is not just the normalized axes,
        after any axes of 1.
        """
        if self.operator not in ("LayerNormalization", "RMSNormalization"):
            return False
        data, *parameters = (x.shape for x in self.inputs)
        normalized = _without_leading_ones(data[self._attributes["axis"] :])
        return any(_without_leading_ones(shape) != normalized for shape in parameters)

    @property
    def broadcasts_a_letter(self) -> bool:
        """Whether the node is an Einsum in which a letter stands for an axis of 1 and for a longer one."""
        terms = self._node.attributes.get_string("equation", "").replace(" ", "").split("->")[0].split(",")
        axes: set[tuple[str, bool]] = set()
        for term, value in zip(terms, filter(None, self._node.inputs), strict=False):
            dims = dims_of(value) or ()
            labelled = zip(axis_labels(term, len(dims)), dims, strict=False)
            axes.update((label, size == 1) for label, size in labelled if label.isalpha())
        return len(axes) > len({letter for letter, _ in axes})

    @property
    def follows_recurrence(self) -> bool:
        """Whether an input is computed from the result of an RNN, GRU, LSTM, Loop or Scan."""
        waiting, seen = [self._node], {self._node}
        while waiting:
            sources = {node for value in waiting.pop().inputs if value and (node := value.producer())} - seen
            if any(node.op_type in _RECURRENCES for node in sources):
                return True
            seen |= sources
            waiting += sources
        return False

    def __call__(self, name: str) -> Any:
        if name in NODE_NAMES:
            return getattr(self, name)
        node, schema = self._node, self._schema
        if schema is not None:
            for formals, actuals in ((schema.inputs, node.inputs), (schema.outputs, node.outputs)):
                for index, formal in enumerate(formals):
                    if formal.name == name:
                        value = actuals[index] if index < len(actuals) else None
                        return self._view(None if value is None or value.name == "" else value)
        if name in self._limits:
            return self._limits[name]
        is_list = schema is not None and schema.attribute_types.get(name) in _LISTS
        return self._attributes.get(name, [] if is_list else None)


def _without_leading_ones(shape: list[Any]) -> list[Any]:
    return list(itertools.dropwhile(lambda size: size == 1, shape))


def _is_filled_constant(value: ir.Value) -> bool:
    copy = producer(value, "Identity")
    tensor = tensor_of(value if copy is None else copy.inputs[0])
    return tensor is not None and tensor.size > 0


def _public_properties(cls: type) -> dict[str, property]:
    return {name: each for name, each in vars(cls).items() if isinstance(each, property) and name[0] != "_"}


OPERAND_FIELDS = _public_properties(OperandView)
NODE_NAMES = _public_properties(NodeScope)
