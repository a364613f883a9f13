"""The `narrow-int64` pass."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from ir_tools.constants import tensor_of
from ir_tools.dtypes import INT32, INT64, exact_integers
from ir_tools.graphs import all_nodes, is_used, subgraphs
from ir_tools.inference import keeping_declared_outputs
from ir_tools.ranges import Interval
from ir_tools.ranges.backward import index_bounds
from ir_tools.ranges.interval import of_type
from passes.context import Context
from passes.errors import UsageError
from passes.rewriting import remedies
from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr
from passes.rewriting.interface import retype_input, retype_output
from passes.rewriting.names import label, values_of
from passes.rewriting.rewriter import Replacement
from passes.rewriting.rule import Rule
from passes.rewriting.simplifier import Simplifier
from passes.simplifications import CAST_RULES
from passes.transforms.base import Transform, option

_MOST_WARNINGS, _MOST_REASONS = 10, 100
_WIDTH_MATTERS = ("Cast", "CastLike", "BitCast", "BitShift", "Shape", "Size")


@dataclass(kw_only=True)
class NarrowInt64Pass(Transform):
    """Turns int64 into int32 wherever range analysis proves that every value fits, inputs and outputs too.

    Operands that ONNX requires to be int64 stay so. What cannot be proven is left as it is, and named.
    """

    name = "narrow-int64"

    bound: int | None = option(None, "the largest magnitude to narrow, if less than int32 holds")
    interface: bool = option(True, "narrow graph inputs and outputs too")

    def __post_init__(self) -> None:
        if self.bound is not None and not 0 < self.bound < 2**31:
            raise UsageError("narrow-int64: bound must be between 1 and 2147483647")

    def transform(self, model: ir.Model, context: Context) -> bool:
        limits = exact_integers(INT32) if self.bound is None else (-self.bound, self.bound)
        return _Narrower(model, context, limits).narrow(self.interface)


class _Narrower(Simplifier):
    def __init__(self, model: ir.Model, context: Context, limits: tuple[int, int]) -> None:
        super().__init__(model, context, CAST_RULES, share=True)
        self._limits = limits
        self._obstacles: dict[str, str] = {}
        """Why a value could not be narrowed, by the name that it had at the start."""
        named = (value for value in values_of(model.graph) if value.name in context.written_names)
        self._user_names = {value: str(value.name) for value in named}

    def narrow(self, interface: bool) -> bool:
        graph = self.model.graph
        with keeping_declared_outputs(graph):
            self.inference.infer_graph(graph)
            if not any(
                v.dtype == INT64 for v in [*graph.inputs, *(o for n in all_nodes(graph) for o in n.outputs)]
            ):
                return self.modified
            for value, interval in index_bounds(graph).items():
                self.ranges.assume(value, interval)
            if interface:
                self._narrow_interface(graph)
            self.run()
        # With a target, `legalize` has the last word on what is left.
        if not self.context.has_target:
            left = {value.name for value in values_of(graph) if self._is_wide(value)}
            reasons = [
                f"{name!r} stays int64: {why}" for name, why in self._obstacles.items() if name in left
            ]
            for text in reasons[:_MOST_WARNINGS]:
                self.context.note("warning", text)
        return self.modified

    def _narrow_interface(self, graph: ir.Graph) -> None:
        inputs = []
        for value in filter(self._is_wide, graph.inputs):
            if value.is_initializer():
                self._blame(value, "it is an input with a default, which would have to change too.")
            elif value.is_graph_output():
                self._blame(value, "it is both an input and an output.")
            elif not is_used(value) or self._proves(value):
                inputs.append(value)
        outputs = [
            i for i, v in enumerate(graph.outputs) if self._is_wide(v) and v.producer() and self._proves(v)
        ]
        for value in inputs:
            retype_input(self, value, INT32)
        for index in outputs:
            retype_output(self, index, INT32, exact=True)

    @staticmethod
    def _is_wide(value: ir.Value | None) -> bool:
        return value is not None and isinstance(value.type, ir.TensorType) and value.dtype == INT64

    def _proves(self, value: ir.Value, partial: Interval | None = None) -> bool:
        """`partial` bounds what its node computes on the way to it."""
        interval = self.ranges[value]
        if (partial or interval).within(*self._limits):
            if value in self._user_names and tensor_of(value) is None:
                self.context.proven_ranges[self._user_names[value]] = int(interval.low), int(interval.high)
            return True
        if tensor_of(value) is None and self._is_worth_blaming(value):
            self._blame(value, self._excess(value, partial))
        return False

    def _excess(self, value: ir.Value, partial: Interval | None) -> str:
        interval = self.ranges[value]
        if interval.within(*self._limits):
            fault = f"what is computed on the way to it spans {partial}"
        elif interval == of_type(INT64):
            fault = "its range is not known" if partial in (None, interval) else "it may overflow even int64"
        else:
            fault = f"its range is {interval}"
        return f"{fault}. {remedies.declare_ranges([value], self.ranges)}"

    def _is_worth_blaming(self, value: ir.Value) -> bool:
        name = self._user_names.get(value)
        return name is not None and name not in self._obstacles and len(self._obstacles) < _MOST_REASONS

    def _blame(self, value: ir.Value, reason: str) -> None:
        if self._is_worth_blaming(value):
            self._obstacles[self._user_names[value]] = reason

    def enter(self, node: ir.Node) -> bool:
        self.ranges.enter(node)
        return True

    def rewrite(self, node: ir.Node) -> Replacement | None:
        if node is self.visiting and node.op_type not in ("Cast", "Constant"):
            return self._narrowed(node)
        return super().rewrite(node)

    def _narrowed(self, node: ir.Node) -> Replacement | None:
        schema = self.inference.schema(node)
        if schema is None or node.domain or node.op_type in _WIDTH_MATTERS or subgraphs(node):
            return None
        if node in self.inference.malformed or any(
            not isinstance(v.type, ir.TensorType) for v in node.outputs
        ):
            return None
        variables: dict[str, list[ir.Value]] = {}
        for formal, value in schema.operands(node):
            if self._is_wide(value) and INT32 in formal.dtypes:
                variables.setdefault(formal.variable, []).append(value)
        narrowed = {
            variable
            for variable, values in variables.items()
            if self._is_worth_narrowing(node, values) and self._all_fit(node, values)
        }
        if not narrowed:
            return None

        def narrow(op: Builder, *inputs: Expr | None, **attributes: Any) -> list[Expr]:
            operands = list(inputs)  # At an old opset these go on with what were attributes.
            for index, x in enumerate(inputs[: len(node.inputs)]):
                if x is not None and schema.input(index).variable in narrowed:
                    operands[index] = x.cast(INT32, exact=True)
            changes = dict.fromkeys(node.attributes.keys() - attributes.keys())
            if node.op_type == "ConstantOfShape":
                changes["value"] = attributes["value"].numpy().astype(np.int32)
            results = op.again(*operands, **changes)
            return [
                new.cast(Expr(op, old).dtype, exact=True)
                for old, new in zip(node.outputs, results, strict=False)
            ]

        return self.first_match(
            [Rule(narrow)], node, f"the values of {label(node)!r} are proven to fit int32"
        )

    def _is_worth_narrowing(self, node: ir.Node, values: list[ir.Value]) -> bool:
        """Not so for shape arithmetic, which must end as int64, nor for constant operands like Slice's."""
        if node.op_type != "ConstantOfShape" and all(value.producer() is node for value in values):
            return False
        if any(value.producer() is node and self.inference.contents(value) is not None for value in values):
            return False
        return node.op_type != "Slice" or node.inputs[0] in values

    def _all_fit(self, node: ir.Node, values: list[ir.Value]) -> bool:
        unfit = next((value for value in values if not self._fits(node, value)), None)
        for result in (value for value in values if unfit and value.producer() is node):
            assert unfit is not None
            name = self._user_names.get(unfit)
            operand = f"its operand {name!r}" if name else "an operand"
            self._blame(result, f"{operand} is not proven to fit. Its range is {self.ranges[unfit]}.")
        return unfit is None

    def _fits(self, node: ir.Node, value: ir.Value) -> bool:
        # Partial results must fit too, whatever bounds the uses of the final one imply.
        summed = value is node.outputs[0] and node.op_type not in ("Add", "Sub", "Mul")
        return self._proves(value, self.ranges.before_wrapping(node) if summed else None)

    def inherit(self, old: ir.Value, new: ir.Value) -> None:
        if self._is_wide(old):
            self.ranges.assume(new, self.ranges[old])
            if old in self._user_names:
                self._user_names.setdefault(new, self._user_names[old])
