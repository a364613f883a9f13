"""Loops whose trips are not counted as a target needs: by a condition, or by the data."""

from __future__ import annotations

import functools

import numpy as np
import onnx_ir as ir

from ir_tools.constants import constant_value
from ir_tools.data_dependence import has_trips_from_data
from ir_tools.dtypes import INT64
from ir_tools.graphs import remove_unused
from ir_tools.inference.control_flow import runs_to_count
from passes.declined import Declined, require
from passes.lowerings.bodies import loop
from passes.lowerings.untaken_code import speculate
from passes.rewriting.builder import Builder
from passes.rewriting.expr import ONLY_NATIVE, Expr
from passes.rewriting.rule import lowering

_MOST_SPARE_TRIPS = 4096
_COPIES = ("Identity", "Reshape", "Squeeze", "Unsqueeze")


def _behind_copies(x: Expr) -> Expr:
    while (node := x.made_by(*_COPIES, "Cast")) is not None:
        source = x.op.operands(node)[0]
        if (
            node.op_type == "Cast"
            and source.dtype != x.dtype
            and not (source.is_integer and x.dtype == INT64)
        ):
            break
        x = source
    return x


class _Body:
    def __init__(self, op: Builder, body: ir.Graph, initial: tuple[Expr, ...]) -> None:
        self._op, self._body, self._initial = op, body, initial

    def progression(self, x: Expr) -> tuple[Expr, int]:
        """An integer of the body, as its value in the first trip and what each trip adds."""
        x, body, op = _behind_copies(x), self._body, self._op
        require(x.is_integer and x.size == 1, "it compares no counter")
        if x.is_constant:
            return op.const(x.item(), INT64), 0
        if x.value is body.inputs[0]:
            return op.const(0, INT64), 1
        if x.value in body.inputs[2:]:
            index = body.inputs.index(x.value) - 2
            base, step = self._offset(Expr(op, body.outputs[1 + index]))
            require(base.value is x.value, "its counter does not count evenly")
            return self._initial[index].reshape().cast(INT64), step
        if x.value.graph is not body:
            return x.reshape().cast(INT64), 0
        base, offset = self._offset(x)
        require(base.value is not x.value, "its condition is computed in the body")
        first, step = self.progression(base)
        return first + offset, step

    def _offset(self, x: Expr) -> tuple[Expr, int]:
        x = _behind_copies(x)
        if (node := x.made_by("Add", "Sub")) is not None:
            a, b = self._op.operands(node)
            a, b = (b, a) if node.op_type == "Add" and a.is_constant else (a, b)
            if b.is_constant and b.size == 1:
                return _behind_copies(a), int(b.item()) * (1 if node.op_type == "Add" else -1)
        return x, 0

    def repeats(self, again: Expr) -> list[Expr]:
        """For each comparison in the condition, how many times it holds before it first fails."""
        again, op = _behind_copies(again), self._op
        if again.value is self._body.inputs[1] or again.is_all(1):
            return []
        if (both := again.made_by("And")) is not None:
            return [count for part in op.operands(both) for count in self.repeats(part)]
        if (node := again.made_by("Less", "Greater", "LessOrEqual", "GreaterOrEqual")) is None:
            raise Declined("when it ends depends on the data")
        sides = op.operands(node)[:: 1 if node.op_type.startswith("Less") else -1]
        (low, rise), (high, fall) = map(self.progression, sides)
        require((step := rise - fall) > 0, "its counter never reaches the limit")
        return [op.Max(high - low + (step - 1 + node.op_type.endswith("Equal")), 0) / step]


@lowering("Loop", keeps_precision=True)
def loop_with_its_count(
    op: Builder, count: Expr | None, condition: Expr | None, *initial: Expr, body: ir.Graph
) -> list[Expr] | None:
    """A condition that only compares a counter with a limit gives a trip count after all."""
    if runs_to_count(op.node):
        return None
    try:
        limits = [repeats + 1 for repeats in _Body(op, body, initial).repeats(Expr(op, body.outputs[0]))]
    except Declined:
        return None
    if not limits:
        return None
    trips = functools.reduce(op.Min, limits if count is None else [count.reshape(), *limits])
    trips = trips if condition is None else op.Where(condition.reshape(), trips, 0)
    copy = body.clone(allow_outer_scope_values=True)
    always = constant_value(ir.Tensor(np.array(True)), "always")
    copy.register_initializer(always)
    copy.append(again := ir.node("Identity", [always], name="again", outputs=[ir.Value(name="again")]))
    copy.outputs[0] = again.outputs[0]
    remove_unused(copy)
    return op.emit(
        "Loop", [op.Max(trips, 0), np.True_, *initial], {"body": copy}, outputs=len(op.node.outputs)
    )


@lowering("Loop", keeps_precision=True, final=True)
def loop_to_its_bound(
    op: Builder, count: Expr | None, condition: Expr | None, *initial: Expr, body: ir.Graph
) -> list[Expr] | None:
    """Makes every trip that the data may ask for, and takes the results of those that it did."""
    if count is None or not (op.has("Loop") and runs_to_count(op.node) and has_trips_from_data(op.node)):
        return None
    if not 1 < count.range.high <= _MOST_SPARE_TRIPS:
        return None

    def step(trip: Expr, going: Expr, *states: Expr) -> list[Expr]:
        formals = (
            x.reshape(*[1] * len(formal.shape or ()))
            for x, formal in zip((trip, going), body.inputs, strict=False)
        )
        _, *results = speculate(op, body, [*formals, *states])
        require(all(x.is_static for x in results), "a size in its body varies")
        kept = (op.Where(trip < count.reshape(), new, old) for new, old in zip(results, states, strict=False))
        return [going, *kept, *results[len(states) :]]

    results = loop(op, int(count.range.high), np.True_, initial, step, {ONLY_NATIVE: True})
    trips = op.Max(count.reshape(1), 0)
    return [*results[: len(initial)], *(rows.slice(0, 0, trips) for rows in results[len(initial) :])]
