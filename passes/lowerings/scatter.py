"""Every form of scattering, as a Gather: each output element looks up what was written to it."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from ir_tools.dtypes import FLOAT32, FLOAT32_EXACT, INT32, INT64
from passes.declined import require
from passes.lowerings.indexing import flat_coordinates, flat_positions, from_start
from passes.lowerings.layout import filled, pad_axis
from passes.lowerings.searching import count_up_to
from passes.rewriting import remedies
from passes.rewriting.builder import Builder
from passes.rewriting.expr import EXACT_CAST, Expr
from passes.rewriting.rule import lowering

_MOST_PAIRS = 2**21
_SHORT_AXIS = 64
"""Along such an axis, comparing all pairs takes less than sorting."""
_COMBINE = {"add": "Add", "mean": "Add", "mul": "Mul", "max": "Max", "min": "Min"}
_REDUCE = {"Add": "ReduceSum", "Mul": "ReduceProd", "Max": "ReduceMax", "Min": "ReduceMin"}


def _neutral(data: Expr, updates: Expr, combine: str) -> float:
    """For integers it is just at the end of their range, which a narrower type then still holds."""
    if combine in ("Add", "Mul"):
        return int(combine == "Mul")
    if data.is_float:
        return math.inf if combine == "Min" else -math.inf
    both = data.range | updates.range
    return both.high if combine == "Min" else both.low


def scatter_rows(op: Builder, data: Expr, rows: np.ndarray, updates: Expr, reduction: str) -> Expr:
    """Writes `updates[i]` to `data[rows[i]]`, for constant rows."""
    length, count = data.length(0), len(rows)
    if reduction == "none":
        source = np.arange(length)
        source[rows] = length + np.arange(count)
        return op.concat([data, updates], 0).take(source)
    # Each row gathers its own updates, padded with a neutral one to the most that any row gets.
    order = np.argsort(rows, kind="stable")
    tally = np.bincount(rows, minlength=length)
    turn = np.arange(count) - np.repeat(np.cumsum(tally) - tally, tally)
    require(length * int(tally.max()) <= 64 * (length + count), "too many of its updates go to one element")
    source = np.full((length, int(tally.max())), count)
    source[rows[order], turn] = order
    combine = _COMBINE[reduction]
    pool = op.concat([updates, filled(updates, _neutral(data, updates, combine), 0, 1)], 0)
    result = op.emit(combine, [data, pool.take(source).reduce(_REDUCE[combine], 1, keepdims=False)])[0]
    if reduction == "mean":
        return _mean(result, data.like(tally).along(0, data.rank))
    return result


def _require_room_for_mean(data: Expr, reduction: str) -> None:
    require(reduction != "mean" or data.is_float or data.dtype == INT64, "its sum could wrap around")


def _mean(total: Expr, tally: Expr) -> Expr:
    """The original element counts too, and integers round down."""
    count = tally + 1
    return total / count if total.is_float else (total - total.op.Mod(total, count)) / count


@lowering("ScatterElements", "ScatterND")
def mean_of_small_integers(
    op: Builder, data: Expr, indices: Expr, updates: Expr, **attributes: object
) -> Expr | None:
    """The sum must not wrap around on the way."""
    if attributes["reduction"] != "mean" or data.is_float or data.dtype == INT64:
        return None
    return op.again(data.cast(INT64), indices, updates.cast(INT64))[0].cast(data.dtype, exact=True)


def _is_many(op: Builder, length: Any, count: Any, width: Any) -> bool:
    """Whether comparing each position with each index is too much, and the indices can be sorted instead."""
    rows, updates = (op.vector([size]).range.high for size in (length, count))
    if isinstance(count, Expr) and updates >= FLOAT32_EXACT:
        remedy = remedies.fix_axes(op.rewriter.model.graph, bounds_will_do=True)
        text = f"{op.node.op_type} compares each position with each index, as their number has no bound."
        op.note("cost", f"{text} {remedy}" if remedy else text)
    rows = min(rows, updates) if isinstance(length, Expr) else rows
    pairs = rows * updates * (width if isinstance(width, int) else 1)
    return max(rows, updates) < FLOAT32_EXACT and pairs > _MOST_PAIRS


def _scatter_by_sorting(op: Builder, data: Expr, rows: Expr, updates: Expr, reduction: str) -> Expr:
    """Of matrices. Sorted by their row, the updates form runs, which are combined by doubling."""
    keys, count = rows.cast(FLOAT32, exact=True), int(op.vector([rows.dim(0)]).range.high)
    if not keys.is_static:  # Up to the bound, with updates that go nowhere.
        spare = op.Min(np.arange(count), rows.dim(0))
        keys, updates = pad_axis(keys, 0, 0, 1, -1).take(spare), pad_axis(updates, 0, 0, 1).take(spare)
    keys, order = op.emit("TopK", [keys, [count]], {"largest": 0}, outputs=2)
    positions = op.iota(data.dim(0), FLOAT32)
    ends = count_up_to(keys, positions)
    last = op.Max(ends - 1, 0)
    is_written = keys.take(last).equals(positions)
    if reduction == "none":
        return op.Where(is_written.unsqueeze(1), updates.take(order.take(last)), data)
    combine = _COMBINE[reduction]
    # A neutral row comes first, for whatever has nothing to combine with.
    runs = pad_axis(updates.take(order), 0, 1, 0, _neutral(data, updates, combine))
    keys, places = pad_axis(keys, 0, 1, 0, -2), op.iota(count + 1, INT32)
    for distance in (2**step for step in range((count - 1).bit_length())):
        earlier = op.Max(places - distance, 0)
        runs = op.emit(combine, [runs, runs.take(op.Where(keys.take(earlier).equals(keys), earlier, 0))])[0]
    result = op.emit(combine, [data, runs.take(op.Where(is_written, ends, 0))])[0]
    if reduction != "mean":
        return result
    return _mean(result, (ends - count_up_to(keys.slice(0, 1), positions - 1)).cast(data.dtype).unsqueeze(1))


def _scatter_at_run_time(op: Builder, data: Expr, indices: Expr, updates: Expr, reduction: str) -> Expr:
    """Along the middle axis of three.

    Compares every position with every index, so it takes quadratic time.
    """
    length, count = data.dim(1), updates.dim(1)
    positions = op.iota(length, FLOAT32).along(1, 3)
    hit = indices.cast(FLOAT32).unsqueeze(1).equals(positions.unsqueeze(2))
    if reduction == "none":
        length, count = data.length(1), updates.length(1)
        writers = (op.iota(count, FLOAT32) + length).along(2, 4)
        source = op.Max((hit.cast(FLOAT32) * writers).max(2, keepdims=False), positions)
        source, pool = (
            source.assume(0, length + count - 1).cast(INT32, exact=True),
            op.concat([data, updates], 1),
        )
        if source.sizes[0] == source.sizes[2] == 1:
            return pool.take(source.reshape(-1), 1)
        return op.GatherElements(pool, source, axis=1)
    combine = _COMBINE[reduction]
    gathered = op.Where(hit, updates.unsqueeze(1), _neutral(data, updates, combine)).reduce(
        _REDUCE[combine], 2, keepdims=False
    )
    result = op.emit(combine, [data, gathered])[0]
    return _mean(result, hit.cast(data.dtype).sum(2, keepdims=False)) if reduction == "mean" else result


def _before_repeating(x: Expr) -> Expr:
    """What it repeats along some axes, if it does, with axes of length one there."""
    if (node := x.made_by("Cast", "Expand", "Tile", "Gather")) is None:
        return x
    source = x.op.operands(node)[0]
    if node.op_type == "Cast":
        smaller = _before_repeating(source)
        return x if smaller is source else smaller.cast(x.dtype, exact=EXACT_CAST in node.meta)
    source = source.unsqueeze(*range(x.rank - source.rank)) if node.op_type == "Expand" else source
    if node.op_type == "Gather" and source.sizes[node.attributes.get_int("axis", 0)] != 1:
        return x
    fits = source.rank == x.rank and all(a in (1, b) for a, b in zip(source.sizes, x.sizes, strict=True))
    return _before_repeating(source) if fits else x


@lowering("ScatterElements", final=True)
def scatter_of_whole_rows(
    op: Builder, data: Expr, indices: Expr, updates: Expr, *, axis: int, reduction: str
) -> Expr | None:
    """As a graph network sums its messages: one index for each row, repeated along it."""
    axis, rows = axis % data.rank, _before_repeating(indices)
    others = [a for a in range(data.rank) if a != axis]
    if not others or rows is indices or rows.sizes[axis] != indices.sizes[axis]:
        return None
    if any(rows.sizes[a] != 1 or updates.sizes[a] != data.sizes[a] for a in others):
        return None
    moved = data.move_axis(axis, 0), rows.cast(INT64).reshape(-1, 1), updates.move_axis(axis, 0)
    return op.ScatterND(*moved, reduction=reduction).move_axis(0, axis)


@lowering("ScatterElements", "ScatterND", keeps_precision=True)
def scatter_from_start(
    op: Builder, data: Expr, indices: Expr, updates: Expr, **attributes: object
) -> Expr | None:
    if indices.range.low >= 0 and indices.dtype == INT64:
        return None
    if op.node.op_type == "ScatterElements":
        plain = from_start(indices, data.dim(op.node.attributes.get_int("axis", 0)))
    else:
        dims = data.dims(0, indices.length(-1))
        plain = op.stack([from_start(indices.take(axis, -1), size) for axis, size in enumerate(dims)], -1)
    # The Max shows a target that no index is negative, whatever the caller feeds.
    return op.again(data, op.Max(plain, 0).cast(INT64), updates)[0]


@lowering("ScatterND")
def scatter_nd(op: Builder, data: Expr, indices: Expr, updates: Expr, *, reduction: str) -> Expr:
    _require_room_for_mean(data, reduction)
    depth = indices.length(-1)
    if 0 in indices.sizes[:-1]:
        return data
    width = math.prod(data.dims(depth))
    table = data.reshape(math.prod(data.dims(0, depth)), width)
    written = updates.reshape(math.prod(indices.dims(0, -1)), width)
    if indices.is_constant and isinstance(table.sizes[0], int):
        coordinates = indices.array.reshape(-1, depth).T
        rows = np.ravel_multi_index(tuple(coordinates), [data.length(a) for a in range(depth)], mode="wrap")
        return scatter_rows(op, table, np.asarray(rows), written, reduction).reshape_like(data)
    places = flat_coordinates(indices, data.dims(0, depth)).reshape(-1)
    if _is_many(op, table.dim(0), written.dim(0), 1 if reduction == "none" else width):
        return _scatter_by_sorting(op, table, places, written, reduction).reshape_like(data)
    operands = table.unsqueeze(0), places.reshape(1, -1, 1), written.unsqueeze(0)
    return _scatter_at_run_time(op, *operands, reduction).reshape_like(data)


@lowering("ScatterElements")
def scatter_elements(
    op: Builder, data: Expr, indices: Expr, updates: Expr, *, axis: int, reduction: str
) -> Expr:
    _require_room_for_mean(data, reduction)
    axis, shape = axis % data.rank, data.dims()
    if 0 in indices.sizes:
        return data
    if indices.is_constant and data.is_static:
        coordinates = list(np.indices(indices.shape))
        coordinates[axis] = indices.array
        rows = np.ravel_multi_index(tuple(coordinates), shape, mode="wrap").ravel()
        return scatter_rows(op, data.reshape(-1), rows, updates.reshape(-1), reduction).reshape(*shape)
    indices = from_start(indices, shape[axis])
    is_long = _is_many(op, shape[axis], indices.dim(axis), 1)
    if data.is_static and indices.is_static and data.size < FLOAT32_EXACT - 2:
        is_long |= (
            min(shape[axis], indices.length(axis)) > _SHORT_AXIS and indices.size * shape[axis] > _MOST_PAIRS
        )
        if is_long:
            places = flat_positions(data, indices, axis).reshape(-1)
            columns = data.reshape(-1, 1), places, updates.reshape(-1, 1)
            return _scatter_by_sorting(op, *columns, reduction).reshape(*shape)
    elif is_long and data.rank == 1:
        return _scatter_by_sorting(op, data.unsqueeze(1), indices, updates.unsqueeze(1), reduction).squeeze(1)
    shorter = [a for a in range(data.rank) if a != axis and indices.sizes[a] != data.sizes[a]]
    if shorter:
        spare = [shape[a] - indices.dim(a) if a in shorter else 0 for a in range(data.rank)]
        pads = op.vector([0] * data.rank + spare)
        indices, updates = op.Pad(indices, pads, -1), op.Pad(updates, pads)
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    data, indices, updates = (x.reshape(outer, x.dim(axis), inner) for x in (data, indices, updates))
    return _scatter_at_run_time(op, data, indices, updates, reduction).reshape(*shape)


@lowering("TensorScatter")
def cache_update(
    op: Builder, cache: Expr, update: Expr, starts: Expr | None, *, mode: str, axis: int
) -> Expr:
    axis %= cache.rank
    length, count = cache.length(axis), update.length(axis)
    if starts is None:
        return op.concat([update, cache.slice(axis, count)], axis) if count < length else update
    positions = op.iota(length, INT64).along(axis, cache.rank)
    starts = starts.assume(0, length - count) if mode == "linear" else op.Mod(starts, length)
    offset = positions - starts.along(0, cache.rank)
    if mode == "circular":
        offset = offset + (offset < 0).cast(INT64) * length
    source = op.Where((offset > -1) & (offset < count), offset + length, positions).assume(
        0, length + count - 1
    )
    return op.GatherElements(op.concat([cache, update], axis), source.expand(*cache.dims()), axis=axis)


@lowering("Col2Im")
def fold_patches(
    op: Builder,
    x: Expr,
    image: Expr,
    block: Expr,
    *,
    strides: list[int] | None,
    pads: list[int] | None,
    dilations: list[int] | None,
) -> Expr:
    sizes, kernel = image.tolist(), block.tolist()
    count = len(sizes)
    strides, dilations, pads = strides or [1] * count, dilations or [1] * count, pads or [0] * 2 * count
    padded = [size + pads[a] + pads[a + count] for a, size in enumerate(sizes)]
    terms = []
    for a in range(count):
        blocks = (padded[a] - dilations[a] * (kernel[a] - 1) - 1) // strides[a] + 1
        offsets = np.arange(kernel[a]).reshape(-1, *[1] * (2 * count - 1 - a)) * dilations[a]
        origins = np.arange(blocks).reshape(-1, *[1] * (count - 1 - a)) * strides[a]
        terms.append((offsets + origins) * math.prod(padded[a + 1 :]))
    rows = functools.reduce(operator.add, terms).ravel()
    columns = x.reshape(-1, len(rows)).transpose(1, 0)
    canvas = filled(columns, 0, 0, math.prod(padded))
    result = scatter_rows(op, canvas, rows, columns, "add").transpose(1, 0)
    result = result.reshape(x.dim(0), x.dim(1) // math.prod(kernel), *padded)
    for a, size in enumerate(sizes):
        result = result.slice(2 + a, pads[a], pads[a] + size)
    return result
