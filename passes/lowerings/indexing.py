"""Every form of gathering, as a plain Gather."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from ir_tools import operators
from ir_tools.dtypes import FLOAT32, FLOAT32_EXACT, INT32, INT64
from passes.declined import Declined, require
from passes.lowerings.casts import truncated
from passes.lowerings.selection import position_terms, strides_of
from passes.rewriting import remedies
from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr
from passes.rewriting.rule import lowering


def from_start(indices: Expr, length: Any) -> Expr:
    """Valid indices into an axis, with the negative ones counted from its start."""
    if isinstance(length, Expr):
        length = scalar_like(length, indices)
    else:
        indices.assume(-length, length - 1)
    if indices.range.low >= 0:
        return indices
    result = indices + (indices < 0).cast(indices.dtype) * length
    # With a length that is not known, only this shows a target that the result is not negative.
    return indices.op.Max(result, 0) if isinstance(length, Expr) else result.assume(0, length - 1)


def from_start_unchecked(indices: Expr, length: Any) -> Expr:
    """Like `from_start`, for indices that need not be valid."""
    if indices.range.low >= 0:
        return indices
    return indices.op.Where(indices < 0, indices + scalar_like(length, indices), indices)


def flat_coordinates(indices: Expr, dims: list[Any]) -> Expr:
    """One row-major position for each tuple along the last axis of `indices`."""
    position = None
    for axis, length in enumerate(dims):
        coordinate = from_start(indices.take(axis, -1), length)
        position = coordinate if position is None else position * scalar_like(length, indices) + coordinate
    assert position is not None
    return position


def scalar_like(size: Any, like: Expr) -> Any:
    return size.reshape().cast(like.dtype) if isinstance(size, Expr) else size


@lowering("Gather")
def gather_from_start(op: Builder, x: Expr, indices: Expr, *, axis: int) -> Expr | None:
    if indices.range.low >= 0 and axis >= 0:
        return None
    return x.take(from_start(indices, x.dim(axis)), axis)


@lowering("Gather")
def gather_by_vector(op: Builder, x: Expr, indices: Expr, *, axis: int) -> Expr | None:
    if indices.rank == 1:
        return None
    axis %= x.rank
    return x.take(indices.reshape(-1), axis).reshape(*x.dims(0, axis), *indices.dims(), *x.dims(axis + 1))


@lowering("Gather")
def gather_by_slices(op: Builder, x: Expr, indices: Expr, *, axis: int) -> Expr | None:
    if not indices.is_constant or indices.rank != 1:
        return None
    positions = indices.array.astype(np.int64) % x.length(axis)
    firsts = np.flatnonzero(np.diff(positions, prepend=-2) != 1)
    op.check_unroll(len(firsts))
    runs = np.split(positions, firsts[1:])
    return op.concat([x.slice(axis, int(run[0]), int(run[-1]) + 1) for run in runs], axis)


@lowering("GatherElements")
def gather_elements(op: Builder, x: Expr, indices: Expr, *, axis: int) -> Expr:
    axis %= x.rank
    if not (x.is_static and indices.is_static):
        dims = x.dims()
        grids = [op.iota(size, indices.dtype).along(a, x.rank) for a, size in enumerate(indices.dims())]
        grids[axis] = from_start(indices, dims[axis])
        terms = (grid * scalar_like(math.prod(dims[a + 1 :]), indices) for a, grid in enumerate(grids))
        return x.reshape(-1).take(functools.reduce(operator.add, terms))
    return x.reshape(-1).take(flat_positions(x, from_start(indices, x.length(axis)), axis))


def flat_positions(x: Expr, indices: Expr, axis: int) -> Expr:
    """Where in `x`, laid flat, the indices along that axis point. None of them is negative."""
    strides = strides_of(x.shape, x.rank)
    position, strides[axis] = indices * strides[axis], 0
    for (term,) in position_terms(indices.shape, strides):
        position = position + term if term.any() else position
    return position


@lowering("GatherND")
def gather_nd(op: Builder, x: Expr, indices: Expr, *, batch_dims: int) -> Expr:
    depth = batch_dims + indices.length(-1)
    indexed = x.dims(batch_dims, depth)
    position = flat_coordinates(indices, indexed)
    if batch_dims:
        batches = x.dims(0, batch_dims)
        starts = op.iota(math.prod(batches), indices.dtype) * scalar_like(math.prod(indexed), indices)
        position = position + starts.reshape(*batches, *[1] * (position.rank - batch_dims))
    return x.reshape(-1, *x.dims(depth)).take(position)


@lowering("OneHot")
def one_hot(op: Builder, indices: Expr, depth: Expr, values: Expr, *, axis: int) -> Expr:
    count, rank = int(depth.item()) if depth.is_constant else depth.cast(INT64).reshape(1), indices.rank + 1
    require(isinstance(count, Expr) or count <= FLOAT32_EXACT, "it has more classes than float32 can count")
    # Rounding can only move an index that is out of range anyway.
    classes = (truncated(indices.cast(FLOAT32))).unsqueeze(axis % rank)
    if indices.range.low < 0:
        classes = classes + (classes < 0).cast(FLOAT32) * scalar_like(count, classes)
    hit = classes.equals(op.iota(count, FLOAT32).along(axis, rank))
    return values.take(hit.cast(INT32))


@lowering("ReverseSequence")
def reverse_sequence(op: Builder, x: Expr, lengths: Expr, *, batch_axis: int, time_axis: int) -> Expr:
    steps, batch = x.dim(time_axis), x.dim(batch_axis)
    most = op.vector([steps]).range.high
    time = op.iota(steps, INT64).along(time_axis, 2)
    lengths = lengths.assume(0, most).along(batch_axis, 2)
    source = op.Where(time < lengths, lengths - 1 - time, time).assume(0, most - 1)
    sample = op.iota(batch, INT64).along(batch_axis, 2)
    position = source * batch + sample if time_axis == 0 else sample * steps + source
    return x.reshape(-1, *x.dims(2)).take(position)


@lowering("Compress")
def compress(op: Builder, x: Expr, condition: Expr, *, axis: int | None) -> Expr:
    x, axis = (x.reshape(-1), 0) if axis is None else (x, axis)
    return x.take(
        np.flatnonzero(condition.array) if condition.is_constant else op.NonZero(condition).squeeze(0), axis
    )


def _base_and_offset(x: Expr) -> tuple[Expr, int]:
    """A single integer, as another value plus a constant."""
    offset, dtype = 0, x.dtype
    while (node := x.made_by("Add", "Sub", "Cast", *operators.VIEWS)) is not None:
        first, second = x.op.operands(node, 2)[:2]
        if node.op_type in ("Add", "Sub"):
            if node.op_type == "Add" and first.is_constant:
                first, second = second, first
            if not second.is_constant:
                break
            offset += second.item() if node.op_type == "Add" else -second.item()
        if not first.range.integral or not (first.range.fits(dtype) and first.range.fits(x.dtype)):
            break
        x = first
    return x, offset


def _distance(start: Expr, end: Expr) -> int:
    (base, first), (other, last) = _base_and_offset(start), _base_and_offset(end)
    require(base.value is other.value, "its length depends on the data")
    return int(last - first)


@lowering("Range")
def range_of_known_length(op: Builder, start: Expr, limit: Expr, delta: Expr, *, stash_type: int) -> Expr:
    if op.result.is_static or not start.is_integer:
        count = op.result.length(0)
    else:
        count = len(range(0, _distance(start, limit), delta.item()))
    return op.iota(count, start.dtype) * delta + start


@lowering("Slice")
def moving_window(
    op: Builder, x: Expr, starts: Expr, ends: Expr, axes: Expr | None, steps: Expr | None
) -> Expr | None:
    """A slice of fixed length that starts where the data says, and provably never runs off its axis."""
    if starts.is_constant or starts.sizes != (1,):
        return None
    axis, length = axes.item() if axes else 0, _distance(starts, ends)
    require(length > 0 and (steps is None or steps.item() > 0), "it runs backward")
    if not starts.range.within(0, x.length(axis) - length):
        remedy = remedies.declare_ranges([starts.value], op.ranges)
        raise Declined(f"its start has the range {starts.range}, so it may be cut short", remedy)
    return x.take(starts + np.arange(0, length, steps.item() if steps else 1), axis)
