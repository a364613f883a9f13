"""NonMaxSuppression: in a form that the target's own kernel gets right, or else round by round."""

from __future__ import annotations

import math
from typing import Any

import ml_dtypes
import numpy as np

from ir_tools.dtypes import FLOAT32, FLOAT32_EXACT, INT32, INT64
from passes.declined import Declined
from passes.lowerings.bodies import Trip, repeat
from passes.lowerings.indexing import scalar_like
from passes.lowerings.layout import pad_axis
from passes.obstacle import Code
from passes.rewriting.builder import Builder
from passes.rewriting.expr import KEEP, Expr
from passes.rewriting.rule import lowering

_MOST_PADDED_BOXES = 2**20
_MOST_PAIRS = 2**22
_NEXT_FLOAT = 1 + 2**-23


def _may_stay(op: Builder, most: Expr | None) -> bool:
    """Whether the target has a kernel, and objects only to something about these operands."""
    return (
        op.objection.code == Code.TARGET_FAULT
        and most is not None
        and most.range.high > 0
        and op.has(op.node.op_type)
    )


@lowering("NonMaxSuppression", final=True)
def with_plain_limits(
    op: Builder,
    boxes: Expr,
    scores: Expr,
    most: Expr | None,
    overlap: Expr | None,
    least: Expr | None,
    **_: int,
) -> Expr | None:
    """With an overlap, and with no more to keep than there are boxes."""
    count = max(op.vector([scores.dim(2)]).range.high, 1)
    if most is None or not _may_stay(op, most) or not most.is_constant:
        return None
    if overlap is not None and most.item() <= count:
        return None
    return op.again(boxes, scores, [min(most.item(), count)], overlap or 0.0, least)[0]


@lowering("NonMaxSuppression", final=True)
def with_a_score_threshold(
    op: Builder,
    boxes: Expr,
    scores: Expr,
    most: Expr | None,
    overlap: Expr | None,
    least: Expr | None,
    **_: int,
) -> Expr | None:
    """A score must exceed it, so minus infinity becomes the last finite number, unless it can be ranked."""
    if least is not None or not _may_stay(op, most):
        return None
    if scores.range.low == -math.inf:
        if _can_rank(op, scores):
            return None
        scores = op.Max(scores, float(ml_dtypes.finfo(scores.dtype.numpy()).min))
    return op.again(boxes, scores, most, overlap, -math.inf)[0]


def _can_rank(op: Builder, scores: Expr) -> bool:
    return op.vector([scores.dim(2)]).range.high <= _MOST_PADDED_BOXES


@lowering("NonMaxSuppression", final=True)
def without_nan_scores(
    op: Builder,
    boxes: Expr,
    scores: Expr,
    most: Expr | None,
    overlap: Expr | None,
    least: Expr | None,
    **_: int,
) -> Expr | None:
    """A NaN passes no threshold, and upsets a sort."""
    if least is None or least.range.low < 0 or not scores.range.nan or not _may_stay(op, most):
        return None
    return op.again(boxes, op.Where(scores > least.reshape(), scores, 0), most, overlap, least)[0]


@lowering("NonMaxSuppression", final=True)
def ranks_as_scores(
    op: Builder,
    boxes: Expr,
    scores: Expr,
    most: Expr | None,
    overlap: Expr | None,
    least: Expr | None,
    **_: int,
) -> Expr | None:
    """For a kernel that takes only positive scores. A box that does not pass gets zero."""
    is_plain = least is not None and least.range.low >= 0 and isinstance(scores.sizes[2], int)
    if is_plain or not _may_stay(op, most) or not _can_rank(op, scores):
        return None
    boxes, scores, alive = _candidates(boxes, scores, least)
    count = scores.length(2)
    order = op.emit("TopK", [op.Where(alive, scores, -math.inf), [count]], outputs=2)[1]
    countdown = (count - op.iota(count, FLOAT32)).expand(*scores.dims())
    ranks = op.ScatterElements(countdown, order, countdown, axis=2)
    return op.again(boxes, ranks * alive.cast(FLOAT32), most, overlap, 0.0)[0]


@lowering("NonMaxSuppression", final=True)
def rows_counted_anew(op: Builder, boxes: Expr, scores: Expr, *limits: Expr | None, **_: int) -> Expr | None:
    """For a consumer that gives the right rows, but tells their readers that there are more."""
    if not op.node.outputs[0].consumers() or not limits or not _may_stay(op, limits[0]):
        return None
    (selected,) = op.again(boxes, scores, *limits)
    if not selected.made_by("NonMaxSuppression"):
        return None
    sample = selected.take(0, 1)
    rows = op.Compress(selected, sample.equals(sample), axis=0)
    # Its three columns get lost on the way too.
    (whole,) = op.emit("Gather", [rows, [0, 1, 2]], {"axis": 1}, meta={KEEP: True})
    if (gather := whole.made_by("Gather")) is not None:
        gather.metadata_props[KEEP] = "1"
    return whole


@lowering("NonMaxSuppression", final=True)
def classes_as_batch(op: Builder, boxes: Expr, scores: Expr, *limits: Expr | None, **_: int) -> Expr | None:
    """For a consumer that sorts the boxes of all classes together, where ONNX goes class by class."""
    if scores.sizes[1] == 1 or not limits or not _may_stay(op, limits[0]):
        return None
    batch, classes, count = scores.dims()
    copies = boxes.unsqueeze(1).expand(batch, classes, count, 4).reshape(batch * classes, count, 4)
    (selected,) = op.again(copies, scores.reshape(batch * classes, 1, count), *limits)
    group, per_sample = selected.slice(1, 0, 1), op.Max(op.vector([classes]), 1)
    sample = group / per_sample
    return op.concat([sample, group - sample * per_sample, selected.slice(1, 2, 3)], 1)


def _candidates(boxes: Expr, scores: Expr, least: Expr | None) -> tuple[Expr, Expr, Expr]:
    """With whether each passes. A number of boxes that has a bound is filled up to it, and is never zero."""
    op, alive = scores.op, scores.equals(scores) if least is None else scores > least.reshape()
    if isinstance(length := scores.dim(2), int):
        return boxes, scores, alive

    def filled_up(x: Expr, axis: int) -> Expr:
        if not _can_rank(op, scores):
            return pad_axis(x, axis, 0, 1)
        most = max(int(length.range.high), 1)
        return pad_axis(x, axis, 0, most).take(np.arange(most), axis)

    return filled_up(boxes, 1), filled_up(scores, 2), filled_up(alive.cast(INT32), 2) > 0


def _extents(boxes: Expr, centred: bool) -> Expr:
    """[batch, boxes, 5]: the low corner, the high one, and the area."""
    op, first, second = boxes.op, boxes.slice(2, 0, 2), boxes.slice(2, 2, 4)
    low, high = (
        (first - second / 2, first + second / 2)
        if centred
        else (op.Min(first, second), op.Max(first, second))
    )
    sides = op.Relu(high - low)
    return op.concat([low, high, sides.slice(2, 0, 1) * sides.slice(2, 1, 2)], 2)


def _columns(x: Expr, axis: int) -> list[Expr]:
    return x.op.emit("Split", [x, [1] * 5], {"axis": axis}, outputs=5)


def _overlaps(one: list[Expr], other: list[Expr], limit: Any) -> Expr:
    """Whether the intersection is more than that share of the union. A GPU's quotient would not be exact."""
    op = one[0].op
    height, width = (op.Min(one[a + 2], other[a + 2]) - op.Max(one[a], other[a]) for a in (0, 1))
    shared = op.Relu(height) * width
    return shared > (one[4] + other[4] - shared) * limit


def _rounds(op: Builder, scores: Expr, most: Expr) -> int:
    rounds = int(min(most.range.high, op.vector([scores.dim(2)]).range.high))
    if rounds >= FLOAT32_EXACT:
        reason = "neither the number of boxes nor max_output_boxes_per_class has a bound"
        raise Declined(reason, "Export it with a max_output_boxes_per_class.")
    return rounds


@lowering("NonMaxSuppression")
def suppression_by_rounds(
    op: Builder,
    boxes: Expr,
    scores: Expr,
    most: Expr | None,
    overlap: Expr | None,
    least: Expr | None,
    *,
    center_point_box: int,
) -> Expr | None:
    """Each round takes the best remaining box of every class, and drops those that overlap it."""
    if any(step.rule.final and step.node.op_type == op.node.op_type for step in op.rewriter.steps):
        return None  # Those rules make work for the sake of the target's kernel.
    if most is None or most.range.high <= 0 or 0 in scores.sizes:
        return op.const(np.zeros((0, 3), np.int64))
    rounds = _rounds(op, scores, most)
    boxes, scores, alive = _candidates(boxes, scores, least)
    if least is None and scores.range.low == -math.inf:
        scores = _lifted(scores)
    # A ratio that rounds to the threshold must not pass it.
    limit = 0 if overlap is None else overlap.reshape() * _NEXT_FLOAT
    picks = _picks(
        op, _extents(boxes, bool(center_point_box)), op.Where(alive, scores, -math.inf), limit, rounds
    )
    kept = picks > -1
    if not most.is_constant:
        kept = kept & (op.iota(rounds, INT64) < most.reshape())
    if picks.sizes[:2] == (1, 1):
        count = kept.cast(INT32).sum(2).reshape(1).cast(INT64).assume(0, rounds)
        return pad_axis(op.Max(picks, 0).reshape(-1, 1), 1, 2, 0).cast(INT64).slice(0, 0, count)
    places = op.NonZero(kept).transpose(1, 0)
    return op.concat(
        [places.slice(1, 0, 2), op.GatherND(op.Max(picks, 0).cast(INT64), places).unsqueeze(1)], 1
    )


def _lifted(scores: Expr) -> Expr:
    """In the same order, with minus infinity free to mark what is gone.

    Scores beyond a quarter of the lowest float are moved up, and minus infinity takes that float's place.
    """
    op, lowest = scores.op, float(np.finfo(np.float32).min)
    return op.Where(scores < lowest / 4, op.Max(scores / 2 + lowest / 8, lowest), scores)


def _picks(op: Builder, extents: Expr, keys: Expr, limit: Any, rounds: int) -> Expr:
    """[batch, classes, rounds]: the box that each round takes, or -1."""
    count, every = extents.dim(1), _columns(extents.transpose(0, 2, 1), 1)
    positions = op.iota(count, INT32)
    starts = (op.iota(extents.dim(0), INT32) * scalar_like(count, positions)).along(0, 2)

    def spared_by(pick: Expr, chosen: Expr) -> Expr:
        return ~_overlaps(_columns(chosen, 2), every, limit) & ~pick.equals(positions)

    # With few boxes, comparing all pairs once leaves each round a single lookup.
    is_few = extents.is_static and count <= 2 * rounds and extents.length(0) * count**2 <= _MOST_PAIRS
    table = (
        spared_by(positions.unsqueeze(1), extents).reshape(-1, count) if is_few else extents.reshape(-1, 5)
    )

    def best(keys: Expr) -> list[Expr]:
        pick = op.ArgMax(keys, axis=2).cast(INT32, exact=True)
        return [keys, pick, op.Where(op.GatherElements(keys, pick, axis=2).equals(-math.inf), -1, pick)]

    def step(keys: Expr, pick: Expr, taken: Expr) -> Trip:
        chosen = table.take(pick.squeeze(2) + starts)
        return Trip(best(op.Where(chosen if is_few else spared_by(pick, chosen), keys, -math.inf)), taken)

    def going(keys: Expr, pick: Expr, taken: Expr) -> Expr:
        return taken.max([0, 1, 2]) > -1

    blank = positions.like(-1).expand(*keys.dims(0, 2), 1)
    picks = repeat(op, rounds, best(keys), step, going=going, blank_row=blank).row
    assert picks is not None
    return picks.assume(-1, op.vector([count]).range.high - 1)
