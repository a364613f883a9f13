"""What a rule builds its replacement with."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ir_tools.constants import constant_value, tensor_of
from ir_tools.derived_tensors import derive_packed
from ir_tools.dtypes import FLOAT32, INT64
from ir_tools.evaluation import precompute
from ir_tools.graphs import all_nodes, ancestors, is_used
from ir_tools.needs import Need
from ir_tools.ranges import RangeAnalysis
from ir_tools.schemas import Schema, find_schema
from ir_tools.symbolic import dims_of
from passes.context import NoteKind
from passes.declined import Declined
from passes.obstacle import Code
from passes.remedy import raise_limit
from passes.rewriting import remedies
from passes.rewriting.expr import Expr
from passes.rewriting.workbench import Workbench
from passes.targets.objection import Objection

_NO_OBJECTION = Objection(Code.TARGET_FAULT, "")
_BYTES_PER_POSITION = 32
"""A table of positions takes a few int64 arrays to work out."""


class Builder:
    """`op.Add(x, 1)` makes a node, types it, and folds, simplifies or lowers it before the call returns.

    Numbers, lists and arrays become constants of the type that the operator needs there.
    """

    def __init__(self, rewriter: Workbench, node: ir.Node) -> None:
        self.rewriter = rewriter
        self.node = node
        """The node being replaced."""

    def __getattr__(self, op_type: str) -> Callable[..., Expr]:
        if not op_type[0].isupper():
            raise AttributeError(op_type)
        return lambda *inputs, **attributes: self.emit(op_type, inputs, attributes)[0]

    @property
    def result(self) -> Expr:
        """The first output of the node being replaced, to read its type and shape from."""
        return Expr(self, self.node.outputs[0])

    @property
    def ranges(self) -> RangeAnalysis:
        return self.rewriter.ranges

    @property
    def objection(self) -> Objection:
        """Why the target does not take the node. A bound that it does not name is None."""
        steps = self.rewriter.steps
        return (steps[-1].objection if steps and steps[-1].node is self.node else None) or _NO_OBJECTION

    def wants(self, index: int) -> bool:
        """Whether that output of the node being replaced is needed."""
        if index >= len(self.node.outputs) or self.node.outputs[index].name == "":
            return False
        return self.node.graph is None or is_used(self.node.outputs[index])

    def readers_need(self, need: Need) -> bool:
        """Whether what reads the node has that need. A node that a rule drafted has no readers yet."""
        return self.rewriter.readers_need(self.node, need)

    def needs(self, need: Need) -> bool:
        """Whether the node has that need, or one that it is drafted to replace."""
        return any(self.rewriter.readers_need(node, need) for node in self.rewriter.being_replaced())

    def operands(self, node: ir.Node, count: int = 0) -> list[Any]:
        """Another node's inputs, padded with None to `count`."""
        present = [None if value is None else Expr(self, value) for value in node.inputs]
        return present + [None] * (count - len(present))

    def note(self, kind: NoteKind, text: str) -> None:
        """Tells the user something, if the replacement is kept."""
        self.rewriter.draft.notes.append((kind, text))

    def needs_static_shape(self) -> Declined:
        return Declined(
            "it can be rewritten only for known sizes", remedies.fix_axes(self.rewriter.model.graph)
        )

    @property
    def most_unrolled(self) -> int:
        return self.rewriter.limits.max_unroll

    @property
    def counting_type(self) -> ir.DataType:
        """The type to turn booleans into, in order to add or compare them."""
        return self.rewriter.counting_type

    def has(self, operator: str) -> bool:
        """Whether the target runs some form of the operator, to choose between two algorithms."""
        return self.rewriter.has(operator)

    def check_unroll(self, steps: int) -> None:
        """Declines a loop that is too long to write out."""
        if steps > self.most_unrolled:
            reason = f"writing it out takes {steps} steps or more, and the limit is {self.most_unrolled}"
            raise Declined(reason, raise_limit("max_unroll", steps))
        self.rewriter.draft.unrolled.append(steps)

    def check_positions(self, count: int) -> None:
        """Declines an axis that is too long to have a table of its positions."""
        if count * _BYTES_PER_POSITION > self.rewriter.limits.max_constant_bytes:
            remedy = raise_limit("max_constant_bytes", count * _BYTES_PER_POSITION)
            raise Declined(f"an axis of {count:,} elements is too long to list its positions", remedy)

    def precomputed(self, x: Expr) -> Expr:
        """As a constant, a value that depends on constants alone but was too large to fold."""
        array = x.array if x.is_constant else precompute(x.value, self.rewriter.inference.opset)
        if array is None:
            raise Declined("that operand is computed at run time")
        return x if x.is_constant else self.const(array)

    def derived(
        self,
        compute: Callable[..., np.ndarray],
        *weights: Expr | None,
        dtype: ir.DataType,
        shape: Sequence[int],
        **settings: Hashable,
    ) -> Expr:
        """A constant that is `compute(*arrays, **settings)`, worked out only when it is read or saved.

        The arrays are those stored behind the weights, whatever shape a view gives them. A type of under 8
        bits comes and goes as packed bytes. The same call gives the same constant.
        """
        sources = [None if x is None else tensor_of(self.precomputed(x.behind_views).value) for x in weights]
        key: Any = self.rewriter.graph, compute, *sources, dtype, tuple(shape), *settings.items()
        if key not in self.rewriter.derived:
            tensor = derive_packed(functools.partial(compute, **settings), sources, dtype, shape)
            self.rewriter.derived[key] = constant_value(tensor)
            self.rewriter.derived_from.setdefault(sources[0], []).append(self.rewriter.derived[key])
        return Expr(self, self.rewriter.derived[key])

    def const(self, data: Any, dtype: ir.DataType | None = None) -> Expr:
        with np.errstate(all="ignore"):
            array = np.asarray(data) if dtype is None else np.asarray(data).astype(dtype.numpy(), copy=False)
        return Expr(self, self.rewriter.constant(array))

    def vector(self, sizes: Sequence[Any]) -> Expr:
        """An int64 vector of numbers and of the results of `Expr.dim`."""
        if not any(isinstance(size, Expr) for size in sizes):
            return self.const(list(sizes), INT64)
        return self.concat(
            [size if isinstance(size, Expr) else self.const([size], INT64) for size in sizes], 0
        )

    def concat(self, parts: Sequence[Expr], axis: int) -> Expr:
        return parts[0] if len(parts) == 1 else self.Concat(*parts, axis=axis)

    def stack(self, parts: Sequence[Expr], axis: int = 0) -> Expr:
        return self.concat([part.unsqueeze(axis) for part in parts], axis)

    def iota(self, count: Any, dtype: ir.DataType) -> Expr:
        """0, 1, ... below a size from `Expr.dim`."""
        if isinstance(count, Expr):
            return self.Range(0, count.reshape(), 1).cast(dtype, exact=True)
        self.check_positions(count)
        return self.const(np.arange(count), dtype)

    def emit(
        self,
        op_type: str,
        inputs: Sequence[Any],
        attributes: Mapping[str, Any] | None = None,
        *,
        outputs: int = 1,
        domain: str = "",
        meta: Mapping[str, Any] | None = None,
        shapes: Sequence[ir.Shape | None] = (),
    ) -> list[Expr]:
        """The long form of `op.Name(...)`, for several outputs or another domain.

        None leaves an attribute out. `shapes` are those of the outputs, should inference not find them.
        """
        schema = find_schema(op_type, domain=domain)
        values = [self._operand(schema, inputs, index) for index in range(len(inputs))]
        while values and values[-1] is None:
            values.pop()
        types = schema.attribute_types if schema else {}
        given = [
            _attribute(name, v, types.get(name)) for name, v in (attributes or {}).items() if v is not None
        ]
        node = ir.Node(domain, op_type, values, given, num_outputs=outputs)
        if meta:
            node.meta.update(meta)
        for value, shape in zip(node.outputs, shapes, strict=False):
            value.shape = shape
        return [
            Expr(self, value) for value in self.rewriter.settle(node, newest_form=True) if value is not None
        ]

    def again(self, *inputs: Any, **changes: Any) -> list[Any]:
        """The node being replaced once more, on other inputs or with other attributes."""
        node = self.node
        attributes = {name: attribute.value for name, attribute in node.attributes.items()} | changes
        count = max(index + 1 for index in range(len(node.outputs)) if index == 0 or self.wants(index))
        count = len(node.outputs) if node.op_type in ("Split", "TopK", "BatchNormalization") else count
        is_alike = bool(node.domain) and _sizes(inputs) == _sizes(self.operands(node)) and not changes
        shapes = [value.shape for value in node.outputs] if is_alike else ()
        return self.emit(node.op_type, inputs, attributes, outputs=count, domain=node.domain, shapes=shapes)

    def _operand(self, schema: Schema | None, inputs: Sequence[Any], index: int) -> ir.Value | None:
        operand = inputs[index]
        if operand is None or isinstance(operand, Expr):
            return None if operand is None else operand.value
        if schema is None:
            return self.const(operand).value
        formal = schema.input(index)
        for position, other in enumerate(inputs):
            if isinstance(other, Expr) and schema.input(position).variable == formal.variable:
                return self.const(operand, other.dtype).value
        if len(formal.dtypes) == 1:
            return self.const(operand, next(iter(formal.dtypes))).value
        if isinstance(operand, np.ndarray | np.generic):
            return self.const(operand).value
        return self.const(operand, FLOAT32 if np.asarray(operand).dtype.kind == "f" else INT64).value

    def inline(
        self, graph: ir.Graph, arguments: Sequence[Expr | None], wanted: Sequence[int] | None = None
    ) -> list[Any]:
        """Builds a copy of a subgraph or function body here.

        Outputs that are not wanted come back as None.
        """
        mapped: dict[ir.Value, ir.Value | None] = {
            value: constant_value(value.const_value)
            for value in graph.initializers.values()
            if value.const_value
        }
        mapped |= dict.fromkeys(graph.inputs)
        mapped |= {
            formal: None if actual is None else actual.value
            for formal, actual in zip(graph.inputs, arguments, strict=False)
        }
        wanted = range(len(graph.outputs)) if wanted is None else wanted
        live = ancestors([graph.outputs[index] for index in wanted], graph)
        for node in graph:
            if node in live:
                copy = _copy(node, mapped)
                self.rewriter.originals[copy] = node
                mapped.update(zip(node.outputs, self.rewriter.settle(copy, newest_form=False), strict=True))
        results = [mapped.get(v, v) if index in wanted else None for index, v in enumerate(graph.outputs)]
        return [value and Expr(self, value) for value in results]

    def tentatively(self) -> contextlib.AbstractContextManager[None]:
        """If the block is declined, all that it built is undone, and the rule may go another way."""
        return self.rewriter.tentatively()

    @contextlib.contextmanager
    def speculating(self) -> Iterator[None]:
        """For code that the original might not have run: what it assumes of a value holds only in here."""
        mark = self.ranges.mark()
        try:
            yield
        finally:
            self.ranges.roll_back(mark)


def _sizes(operands: Sequence[Any]) -> list[Any]:
    return [
        dims_of(x.value) if isinstance(x, Expr) else np.shape(x) if x is not None else None for x in operands
    ]


def _attribute(name: str, value: Any, type_: ir.AttributeType | None) -> ir.Attr:
    if type_ == ir.AttributeType.INT:
        return ir.AttrInt64(name, int(value))
    if type_ == ir.AttributeType.INTS:
        return ir.AttrInt64s(name, [int(element) for element in value])
    if type_ == ir.AttributeType.FLOAT:
        return ir.AttrFloat32(name, float(value))
    return ir.convenience.convert_attribute(
        name, ir.Tensor(value) if isinstance(value, np.ndarray) else value, type_
    )


def _copy(node: ir.Node, mapped: Mapping[ir.Value, ir.Value | None]) -> ir.Node:
    attributes = []
    for attribute in node.attributes.values():
        if attribute.type == ir.AttributeType.GRAPH:
            graph = attribute.as_graph().clone(allow_outer_scope_values=True)
            for inner in all_nodes(graph):
                for index, value in enumerate(inner.inputs):
                    if value is not None and value in mapped:
                        inner.replace_input_with(index, mapped[value])
            attribute = ir.AttrGraph(attribute.name, graph)
        attributes.append(attribute)
    inputs = [None if value is None else mapped.get(value, value) for value in node.inputs]
    outputs = [ir.Value(name="" if v.name == "" else None) for v in node.outputs]
    if node.domain:  # Nothing else may be known about a custom operator's outputs.
        for new, old in zip(outputs, node.outputs, strict=True):
            new.type, new.shape = old.type, old.shape
    copy = ir.Node(
        node.domain, node.op_type, inputs, attributes, outputs=outputs, name=node.name, overload=node.overload
    )
    copy.metadata_props.update(node.metadata_props)
    copy.meta.update(node.meta)
    return copy
