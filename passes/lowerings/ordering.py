"""ArgMax, ArgMin, Hardmax and TopK. Among equal values the first wins, as ONNX says."""

from __future__ import annotations

import math

import numpy as np

from ir_tools.dtypes import FLOAT32, FLOAT32_EXACT, FLOAT32_MAX, HALF_TYPES, INT32, INT64
from passes.declined import require
from passes.lowerings.layout import pad_axis
from passes.lowerings.reductions import extremes
from passes.lowerings.searching import count_leading
from passes.obstacle import Code
from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr
from passes.rewriting.rule import lowering

_MOST_SPARE = 2**16
_SMALLEST_BLOCK, _MOST_BLOCKS = 3, 8
_MOST_PAIRS = 2**22
"""Up to here, comparing all pairs at once is cheaper than finding the largest k times over."""


def _position_of(op: Builder, hit: Expr, axis: int, last: bool) -> Expr:
    """Where along the axis the first or the last true element is. It is a float if that counts exactly."""
    length = hit.dim(axis)
    dtype = FLOAT32 if op.vector([length]).range.fits(FLOAT32) else INT32
    positions = op.iota(length, dtype).along(axis, hit.rank)
    if last:
        found = (hit.cast(dtype) * positions).max(axis)
    else:
        end = op.vector([length - 1]).reshape().cast(dtype)
        found = end - (hit.cast(dtype) * (end - positions)).max(axis)
    return found if isinstance(length, Expr) else found.assume(0, length - 1)


@lowering("ArgMax", "ArgMin")
def position_of_extreme(op: Builder, x: Expr, *, axis: int, keepdims: int, select_last_index: int) -> Expr:
    # ONNX Runtime rounds float16 before some readers and not others, so it need not equal its own maximum.
    x = x.cast(FLOAT32) if x.dtype in HALF_TYPES else x
    extreme = x.max(axis) if op.node.op_type == "ArgMax" else x.min(axis)
    found = _position_of(op, x.equals(extreme), axis, bool(select_last_index))
    return (found if keepdims else found.squeeze(axis)).cast(INT64, exact=True)


@lowering("Hardmax", keeps_precision=True)
def hardmax(op: Builder, x: Expr, *, axis: int) -> Expr:
    # A spare element behind the others never wins, and gives an empty axis one to pick.
    is_sure = not op.ranges.sizes.may_be_empty([x.sizes[axis]])
    ranked = x if is_sure else pad_axis(x, axis, 0, 1, -math.inf)
    return op.ArgMax(ranked, axis=axis).equals(op.iota(x.dim(axis), INT64).along(axis, x.rank)).cast(x.dtype)


def _picked(op: Builder, x: Expr, positions: Expr, axis: int) -> list[Expr]:
    indices = positions.assume(0, x.length(axis) - 1).cast(INT64, exact=True)
    return [op.GatherElements(x, indices, axis=axis), indices]


def last_in_order(x: Expr, largest: int) -> float:
    return extremes(x)[not largest]


@lowering("TopK", keeps_precision=True)
def top_k_from_all(op: Builder, x: Expr, k: Expr, *, axis: int, largest: int, **_: int) -> list[Expr] | None:
    if k.is_constant:
        return None
    if isinstance(x.sizes[axis], int) or k.range.high > _MOST_SPARE:
        most = int(min(k.range.high, x.length(axis)))
    else:
        most = int(k.range.high)
        x = pad_axis(x, axis, 0, most, last_in_order(x, largest))
    most = max(most, 1)
    return [part.slice(axis, 0, k.reshape(1)) for part in op.again(x, [most], sorted=1)]


@lowering("TopK")
def top_k_by_ranks(
    op: Builder, x: Expr, k: Expr, *, axis: int, largest: int, sorted: int
) -> list[Expr] | None:
    """An element's rank is the number of elements that come before it."""
    length, count = x.length(axis), int(k.item())
    pairs = length * math.prod(size for size in x.sizes if isinstance(size, int))
    if (pairs > _MOST_PAIRS and length > _MOST_BLOCKS**2) or count < 3:
        return None
    rows = x.move_axis(axis, -1)
    outer = rows.dims(0, -1)
    mine, others = rows.reshape(-1, length, 1), rows.reshape(-1, 1, length)
    countdown = length - op.iota(length, FLOAT32)
    earlier_tie = others.equals(mine).cast(FLOAT32) * countdown > countdown.unsqueeze(1)
    ranks = ((others > mine if largest else others < mine) | earlier_tie).cast(FLOAT32).sum(2)
    chosen = ranks.equals(op.iota(count, FLOAT32)).cast(FLOAT32)
    positions = (chosen * op.iota(length, FLOAT32).unsqueeze(1)).max(1, keepdims=False)
    return _picked(op, x, positions.reshape(*outer, count).move_axis(-1, axis), axis)


def _as_rows(x: Expr, axis: int, count: int, size: int, largest: int) -> Expr:
    """As [rows, count * size]. What fills a row up comes last in its order."""
    rows = x.move_axis(axis, -1).reshape(-1, x.length(axis))
    last = last_in_order(x, largest) if x.is_float else x.range.low if largest else x.range.high
    return pad_axis(rows, 1, 0, count * size - x.length(axis), last)


def _from_rows(op: Builder, x: Expr, positions: Expr, axis: int) -> list[Expr]:
    outer = x.move_axis(axis, -1).dims(0, -1)
    # A NaN has no place in the order, and must not lead outside the axis.
    inside = positions.clip(0, x.length(axis) - 1) if x.range.nan else positions
    return _picked(op, x, inside.reshape(*outer, positions.length(1)).move_axis(-1, axis), axis)


def _best(x: Expr, count: int, largest: int) -> list[Expr]:
    """The values along the last axis, and their int32 positions."""
    values, places = x.op.emit("TopK", [x, [count]], {"axis": x.rank - 1, "largest": largest}, outputs=2)
    return [values, places.cast(INT32, exact=True)]


@lowering("TopK")
def top_k_from_values_alone(
    op: Builder, x: Expr, k: Expr, *, axis: int, largest: int, sorted: int
) -> list[Expr] | None:
    """For a consumer whose own TopK orders ties at will. Keys that hold the positions have no ties."""
    count = int(k.item())
    if not op.wants(1) or op.objection.code != Code.TARGET_FAULT or not 0 < count**2 < 2**31:
        return None

    rows, last = x.move_axis(axis, -1), x.rank - 1

    def ordered(keys: Expr, largest: int = 0) -> Expr:
        return op.emit("TopK", [keys, [count]], {"axis": last, "largest": largest}, outputs=2)[0]

    def beats(a: Expr, b: Expr) -> Expr:
        return a > b if largest else a < b

    best, places = ordered(rows, largest), op.iota(rows.dim(last), INT32)
    edge, length = best.slice(last, count - 1), op.vector([rows.dim(last)]).cast(INT32, exact=True)
    at_edge = op.Where(rows.equals(edge), places, length - 1)
    keys = ordered(op.Where(beats(rows, edge), places - length, at_edge))
    chosen = op.Where(keys < 0, keys + length, keys).assume(0, length.range.high - 1)
    values = op.GatherElements(rows, chosen, axis=last)

    def comes_before(at: Expr) -> Expr:
        probes = at.length(0), *rows.dims(0, -1), count
        return beats(op.GatherElements(best.expand(*probes), at.expand(*probes), axis=x.rank), values)

    ranks = count_leading(op, count, x.rank, comes_before)
    order = op.Mod(ordered(ranks * count + np.arange(count)).assume(0, count * (count + 1)), count)
    indices = op.GatherElements(chosen, order, axis=last).move_axis(-1, axis).cast(INT64, exact=True)
    return [op.GatherElements(x, indices, axis=axis), indices]


@lowering("TopK")
def top_k_by_block_maxima(
    op: Builder, x: Expr, k: Expr, *, axis: int, largest: int, sorted: int
) -> list[Expr] | None:
    """The k best elements lie in the k blocks that have the best maxima."""
    length, count = x.length(axis), int(k.item())
    if count < 3 or (size := math.isqrt(length // count)) < _SMALLEST_BLOCK:
        return None
    blocks = -(-length // size)
    rows = _as_rows(x, axis, blocks, size, largest)
    peaks = rows.reshape(-1, blocks, size).reduce("ReduceMax" if largest else "ReduceMin", 2, keepdims=False)
    winners = _best(peaks, count, largest)[1]
    in_order = _best(winners.cast(FLOAT32), count, 0)[0].cast(
        INT32, exact=True
    )  # So that the first tie wins.
    places = (in_order.assume(0, blocks - 1).unsqueeze(2) * size + np.arange(size)).reshape(-1, count * size)
    chosen = _best(op.GatherElements(rows, places, axis=1), count, largest)[1]
    return _from_rows(op, x, op.GatherElements(places, chosen, axis=1), axis)


@lowering("TopK")
def top_k_by_merging(
    op: Builder, x: Expr, k: Expr, *, axis: int, largest: int, sorted: int
) -> list[Expr] | None:
    """Sorts blocks. An element's rank is its place in its own, and what comes before it in the others."""
    length, count = x.length(axis), int(k.item())
    if count < 3 or length <= _MOST_BLOCKS**2:
        return None
    most = op.objection.most_elements or 1
    blocks = min(max(-(-length // most), 2), _MOST_BLOCKS)
    size = -(-length // blocks)
    kept = min(size, count)
    values, places = _best(_as_rows(x, axis, blocks, size, largest).reshape(-1, blocks, size), kept, largest)
    places = (places + np.arange(blocks)[:, None] * size).reshape(-1, blocks * kept)
    row_starts = (op.iota(values.dim(0), INT32) * (blocks * kept)).along(0, 3)
    own = np.arange(blocks).reshape(1, 1, blocks, 1)
    others = (own + np.arange(1, blocks).reshape(-1, 1, 1, 1)) % blocks
    flat, starts, wins_ties = values.reshape(-1), row_starts + others * kept, op.const(others < own)

    def comes_before(at: Expr) -> Expr:
        other = flat.take(at + starts)
        return (other > values if largest else other < values) | (other.equals(values) & wins_ties)

    ranks = count_leading(op, kept, 4, comes_before).sum(0, keepdims=False) + np.arange(kept)
    if op.has("ScatterElements"):
        ranked = op.ScatterElements(places, ranks.reshape(-1, blocks * kept), places, axis=1)
        return _from_rows(op, x, ranked.slice(1, 0, count), axis)
    # The ranks rise within a block, so each block can be searched for each rank.
    flat, starts, wanted = ranks.reshape(-1), row_starts + own[0] * kept, op.iota(count, INT32)
    found = op.Min(count_leading(op, kept, 3, lambda at: flat.take(at + starts) < wanted), kept - 1) + starts
    is_there = flat.take(found).equals(wanted).cast(INT32)
    return _from_rows(op, x, (places.reshape(-1).take(found) * is_there).max(1, keepdims=False), axis)


@lowering("TopK")
def top_k_one_by_one(op: Builder, x: Expr, k: Expr, *, axis: int, largest: int, sorted: int) -> list[Expr]:
    count, positions = int(k.item()), op.iota(x.length(axis), FLOAT32).along(axis, x.rank)
    op.check_unroll(count)
    require(x.length(axis) <= FLOAT32_EXACT, "its axis is longer than float32 can count")
    require(
        x.dtype == FLOAT32 or x.range.fits(FLOAT32) or x.dtype.bitwidth == 16, "its values do not fit float32"
    )
    keys, found = x.cast(FLOAT32) if largest else -x.cast(FLOAT32), []
    free: Expr | None = None
    for _ in range(count):
        # What is taken becomes minus infinity, which an element that is still free may be too.
        hit = keys.equals(keys.max(axis))
        found.append(_position_of(op, hit if free is None else hit & free, axis, last=False))
        if len(found) < count:
            taken = found[-1].equals(positions)
            keys = op.Where(taken, keys.like(-math.inf), keys)
            if x.range.magnitude > FLOAT32_MAX:
                free = ~taken if free is None else free & ~taken
    return _picked(op, x, op.concat(found, axis), axis)
