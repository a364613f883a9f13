"""Loop and Scan as the one form of Loop that a consumer runs, for trips that cannot be written out."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx_ir as ir

from ir_tools.dtypes import INT64
from ir_tools.symbolic import static_dims
from passes.lowerings.bodies import loop
from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr
from passes.rewriting.rule import lowering

_MOST_TRIPS = 2**31 - 2


@lowering("Loop", keeps_precision=True)
def loop_with_both_limits(
    op: Builder, count: Expr | None, condition: Expr | None, *initial: Expr, body: ir.Graph
) -> list[Expr] | None:
    is_bounded = count is not None and count.range.within(-_MOST_TRIPS, _MOST_TRIPS)
    if is_bounded and condition is not None:
        return None
    if not is_bounded:
        op.note("assumption", "no loop makes 2^31 trips")
        count = op.const(_MOST_TRIPS, INT64) if count is None else op.Min(op.Max(count, 0), _MOST_TRIPS)
    copy = body.clone(allow_outer_scope_values=True)
    return op.again(count, op.const(True) if condition is None else condition, *initial, body=copy)


@lowering("Scan", keeps_precision=True)
def scan_as_loop(
    op: Builder, *operands: Expr, body: ir.Graph, num_scan_inputs: int, **attributes: Any
) -> list[Expr]:
    states, sequences = operands[:-num_scan_inputs], operands[-num_scan_inputs:]

    def each(name: str, count: int) -> list[int]:
        return attributes.get(f"scan_{name}") or [0] * count

    axes, backward = each("input_axes", len(sequences)), each("input_directions", len(sequences))
    count = op.vector([sequences[0].dim(axes[0])]).reshape()

    def step(trip: Expr, going: Expr, *carried: Expr) -> list[Expr]:
        places = (count - 1 - trip if back else trip for back in backward)
        items = (x.take(place, axis) for x, place, axis in zip(sequences, places, axes, strict=True))
        return [going, *op.inline(body, [*carried, *items])]

    shapes = [static_dims(formal) for formal in body.inputs]
    initial = [x if shape is None else x.reshape(*shape) for x, shape in zip(states, shapes, strict=False)]
    results = loop(op, count, np.True_, initial, step)
    rows = results[len(states) :]
    rows = [
        (x.slice(0, -1, step=-1) if backward else x).move_axis(0, axis)
        for x, axis, backward in zip(
            rows, each("output_axes", len(rows)), each("output_directions", len(rows)), strict=True
        )
    ]
    return [*results[: len(states)], *rows]
