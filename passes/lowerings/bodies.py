"""Builds the body of a Loop with the same arithmetic as any other replacement, and repeats a step."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import onnx_ir as ir

from ir_tools.dtypes import BOOL, INT32, INT64
from ir_tools.graphs import ancestors
from passes.declined import Declined
from passes.rewriting.builder import Builder
from passes.rewriting.expr import ONLY_NATIVE, Expr

_FEW_TRIPS = 4


def _formal(op: Builder, dtype: ir.DataType, shape: ir.Shape | None) -> Expr:
    return Expr(op, ir.Value(name="state", type=ir.TensorType(dtype), shape=shape))


def loop(
    op: Builder,
    count: Any,
    condition: Any,
    states: Sequence[Expr],
    step: Callable[..., Sequence[Expr]],
    meta: Mapping[str, Any] | None = None,
) -> list[Expr]:
    """`step(trip, going, *states)` gives whether to go on, the next states, and a row of each scan output."""
    formals = [_formal(op, INT64, ir.Shape([])), _formal(op, BOOL, ir.Shape([]))]
    formals += [_formal(op, state.dtype, state.value.shape) for state in states]
    drafted = op.rewriter.draft.nodes
    first = len(drafted)
    results = [ir.Node("", "Identity", [x.value]) for x in step(*formals)]
    outputs, nodes = [node.outputs[0] for node in results], [*drafted[first:], *results]
    del drafted[first:]
    live = ancestors(outputs, None)
    for node in nodes:
        node.name = node.name or node.op_type
        for value in node.outputs:
            value.name = node.op_type if value.name is None else value.name
    body = ir.Graph([x.value for x in formals], outputs, nodes=[n for n in nodes if n in live], name="body")
    # A copy, so that no later node takes one of these for a common subexpression.
    body = body.clone(allow_outer_scope_values=True)
    op.rewriter.discard(nodes)
    return op.emit("Loop", [count, condition, *states], {"body": body}, outputs=len(outputs) - 1, meta=meta)


class Trip(NamedTuple):
    states: Sequence[Expr]
    row: Expr | None = None
    """What it adds to the table, with one element on the last axis."""


def repeat(
    op: Builder,
    trips: int,
    states: Sequence[Expr],
    step: Callable[..., Trip],
    *,
    going: Callable[..., Expr],
    blank_row: Expr | None = None,
) -> Trip:
    """`step(*states)` that many times: as a Loop if the target takes one here, or else written out.

    The Loop ends once `going(*states)` is false, so a step from such states must leave them as they are, and
    give the `blank_row`. The result has the last states, and the rows side by side.
    """
    if op.has("Loop") and trips > _FEW_TRIPS:
        try:
            with op.tentatively():
                return _as_loop(op, trips, states, step, going, blank_row)
        except Declined:
            pass
    op.check_unroll(trips)
    rows = []
    for _ in range(trips):
        states, row = step(*states)
        rows += [] if row is None else [row]
    return Trip(states, op.concat(rows, rows[0].rank - 1) if rows else None)


def _as_loop(
    op: Builder,
    trips: int,
    states: Sequence[Expr],
    step: Callable[..., Trip],
    going: Callable[..., Expr],
    blank_row: Expr | None,
) -> Trip:
    """The table is carried, as a scan output would have a length that depends on the data."""
    tables = [] if blank_row is None else [blank_row.expand(*blank_row.dims(0, -1), trips)]

    def body(trip: Expr, _: Expr, *carried: Expr) -> list[Expr]:
        following, row = step(*carried[: len(states)])
        is_due = op.iota(trips, INT32).equals(trip.cast(INT32))
        written = [op.Where(is_due, row, table) for table in carried[len(states) :]]
        return [going(*following).reshape(), *following, *written]

    results = loop(op, trips, going(*states).reshape(), [*states, *tables], body, {ONLY_NATIVE: True})
    return Trip(results[: len(states)], results[-1] if tables else None)
