"""If, Loop and Scan as straight-line code."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import onnx_ir as ir

from ir_tools.costs import unrolled_nodes
from ir_tools.data_dependence import depends_on_data
from ir_tools.dtypes import INT64
from ir_tools.inference.control_flow import runs_to_count
from ir_tools.size_guards import guards_sizes
from passes.declined import Declined, TooCostly, require
from passes.lowerings.untaken_code import GUARDS, speculate
from passes.obstacle import Code
from passes.remedy import raise_limit
from passes.rewriting import remedies
from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr
from passes.rewriting.rule import lowering


def _either(op: Builder, condition: Expr, a: Expr, b: Expr) -> Expr:
    require(isinstance(a.value.type, ir.TensorType), "it chooses between sequences at run time")
    if a.sizes == b.sizes:
        return op.Where(condition.reshape(), a, b)
    try:
        return _either_size(op, condition.reshape(1), a, b)
    except Declined:
        raise Declined("the shape of its result depends on the data") from None


def _either_size(op: Builder, condition: Expr, a: Expr, b: Expr) -> Expr:
    """One of the two, cut out of both laid end to end."""
    require(a.rank == b.rank, "their ranks differ")
    differing = [axis for axis in range(a.rank) if a.sizes[axis] != b.sizes[axis]]
    shapes = [op.vector(x.dims()) for x in (a, b)]
    if len(differing) > 1:
        flat = _either_size(op, condition, a.reshape(-1), b.reshape(-1))
        return op.Reshape(flat, op.Where(condition, *shapes), allowzero=1)
    axis = differing[0] if differing else 0
    first, second = (op.vector([x.dim(axis)]) for x in (a, b))
    positions = op.iota(op.Where(condition, first, second), INT64)
    return op.concat([a, b], axis).take(positions + op.Where(condition, 0, first), axis)


@lowering("If")
def both_branches(op: Builder, condition: Expr, *, then_branch: ir.Graph, else_branch: ir.Graph) -> list[Any]:
    if guards_sizes(op.node, harmless=GUARDS):
        raise op.needs_static_shape()
    wanted = [index for index in range(len(op.node.outputs)) if op.wants(index)]
    results = [speculate(op, branch, [], wanted) for branch in (then_branch, else_branch)]
    return [a and _either(op, condition, a, b) for a, b in zip(*results, strict=True)]


def _stacked(
    op: Builder, rows: list[list[Expr]], first_output: int, axes: list[int] | None = None
) -> list[Expr]:
    results = [Expr(op, value) for value in op.node.outputs[first_output:]]
    if not rows:
        return [
            result.like(np.zeros([0 if not isinstance(n, int) else n for n in result.sizes]))
            for result in results
        ]
    return [op.stack(column, axes[i] if axes else 0) for i, column in enumerate(zip(*rows, strict=True))]


@lowering("Loop")
def unrolled_loop(
    op: Builder, count: Expr | None, condition: Expr | None, *initial: Expr, body: ir.Graph
) -> list[Any]:
    """A trip that may not happen is computed all the same, and its results are then not taken."""
    most = None if count is None else count.range.high
    if count is not None and not count.is_constant and count.range.high > op.most_unrolled:
        remedy = remedies.declare_ranges([count.value], op.ranges)
        if not remedy.flags and not depends_on_data(count.value):
            remedy = remedies.fix_axes(op.rewriter.model.graph, bounds_will_do=True) or remedy
        if runs_to_count(op.node):
            raise Declined(f"its trip count has the range {count.range}", remedy)
    if most is not None and runs_to_count(op.node):
        op.check_unroll(int(most))
    # A target that has loops may keep the inner ones.
    if (
        op.objection.code == Code.MISSING_OPERATOR
        and (nodes := unrolled_nodes(op.node)) > op.rewriter.limits.max_nodes
    ):
        raise TooCostly(f"writing it out takes {nodes:,} nodes", raise_limit("max_nodes", nodes))
    going, states, rows = op.const(True) if condition is None else condition, list(initial), []
    unsure: list[Expr] = []
    for trip in itertools.count():
        if count is not None and trip >= count.range.low:
            going = going.reshape() & (count.reshape() > trip)
        if going.range.high == 0:
            break
        certain = going.range.low == 1
        require(
            certain or (most is not None and most <= op.most_unrolled),
            "when it ends depends on the data",
            f"Export it with a trip count of at most {op.most_unrolled}.",
        )
        op.check_unroll(trip + 1 if trip < op.most_unrolled or most is None else int(most))
        arguments = [op.const(trip, INT64), op.const(True), *states]
        for index in (0, 1):
            arguments[index] = arguments[index].reshape(*[1] * len(body.inputs[index].shape or ()))
        if certain:
            again, *results = op.inline(body, arguments)
            states = results[: len(states)]
        else:
            again, *results = speculate(op, body, arguments)
            states = [_either(op, going, new, old) for new, old in zip(results, states, strict=False)]
            unsure.append(going.reshape(1))
        rows.append(results[len(states) :])
        going = again if certain else going.reshape() & again.reshape()
    if not any(map(op.wants, range(len(states), len(op.node.outputs)))):
        return states
    stacks = _stacked(op, rows, len(states))
    if unsure:
        trips = op.concat(unsure, 0).cast(INT64).sum(0) + (len(rows) - len(unsure))
        try:
            stacks = [stack.slice(0, 0, trips) for stack in stacks]
        except Declined:
            raise Declined("the length of its output depends on the data") from None
    return [*states, *stacks]


@lowering("Scan")
def unrolled_scan(
    op: Builder, *operands: Expr, body: ir.Graph, num_scan_inputs: int, **attributes: Any
) -> list[Expr]:
    states, sequences = list(operands[:-num_scan_inputs]), operands[-num_scan_inputs:]
    axes, backward = (
        attributes.get(f"scan_input_{name}") or [0] * num_scan_inputs for name in ("axes", "directions")
    )
    length, rows = sequences[0].length(axes[0]), []
    op.check_unroll(length)
    for step in range(length):
        items = [
            x.take(length - 1 - step if back else step, axis)
            for x, axis, back in zip(sequences, axes, backward, strict=True)
        ]
        results = op.inline(body, [*states, *items])
        states, row = results[: len(states)], results[len(states) :]
        rows.append(row)
    flipped = attributes.get("scan_output_directions")
    if flipped and rows:
        rows = [
            [rows[-1 - step if back else step][i] for i, back in enumerate(flipped)] for step in range(length)
        ]
    return [*states, *_stacked(op, rows, len(states), attributes.get("scan_output_axes"))]
