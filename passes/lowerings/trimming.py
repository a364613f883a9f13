"""A size that depends on the data, as a tensor of fixed size of which only the first so many rows count.

The Slice that trims such a tensor sinks through each operator that reads it, so the work is done at fixed
sizes. It is left only at the outputs, and before an operator that has no rule here. The rows that do not
count hold anything, NaN included, and are masked wherever they could reach one that does.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from ir_tools import operators
from ir_tools.dtypes import BOOL, INT32, INT64
from ir_tools.graphs import producer
from passes.declined import Declined, require
from passes.lowerings.indexing import from_start_unchecked
from passes.lowerings.layout import pad_axis
from passes.lowerings.ordering import last_in_order
from passes.lowerings.reductions import extremes
from passes.lowerings.run_time_shapes import element
from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr
from passes.rewriting.rule import lowering

_MOST_ELEMENTS = 2**26
"""Past this, working at the largest size costs more than a size that varies."""
_MOST_AXES = 8
_ROW_BY_ROW = (
    *operators.UNARY,
    *("Cast", "Clip", "Identity", "IsNaN", "IsInf", "Transpose", "Unsqueeze", "Squeeze"),
)
_BY_SAMPLE = ("Conv", "ConvTranspose", "MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool")


@dataclass(frozen=True)
class Trimmed:
    padded: Expr
    axis: int
    count: Expr
    """A vector of one."""

    @property
    def room(self) -> int:
        return self.padded.length(self.axis)

    @property
    def counts(self) -> Expr:
        """Whether each row counts, shaped to broadcast."""
        return (self.padded.op.iota(self.room, INT64) < self.count).along(self.axis, self.padded.rank)

    def cut(self, room: int) -> Trimmed:
        """With no more room than that, which must hold the rows that count."""
        return (
            self
            if self.room <= room
            else Trimmed(self.padded.slice(self.axis, 0, room), self.axis, self.count)
        )

    def masked(self, filler: Any) -> Expr:
        return self.padded.op.Where(self.counts, self.padded, filler)


def trimmed(x: Expr | None) -> Trimmed | None:
    cut = None if x is None else x.made_by("Slice")
    if x is None or cut is None:
        return None
    padded, starts, ends, axes, steps = x.op.operands(cut, 5)
    if not (padded.is_static and starts.is_all(0) and starts.size == 1) or ends.is_constant:
        return None
    if (axes and not axes.is_constant) or (steps and not steps.is_all(1)) or ends.range.low < 0:
        return None
    axis, ends = axes.item() % padded.rank if axes else 0, ends.cast(INT64)
    room = padded.length(axis)
    return Trimmed(padded, axis, ends if ends.range.high <= room else x.op.Min(ends, room)) if room else None


def reads_padding(node: ir.Node, provisional: Container[ir.Node]) -> bool:
    """Whether the node reads a trimmed tensor, or picks from a few sizes that were put together."""
    sizes = producer(node.inputs[0], "Concat") if node.op_type == "Gather" else None
    is_pick = sizes is not None and sizes.outputs[0].dtype == INT64 and len(sizes.inputs) <= _MOST_AXES
    return is_pick or any(producer(value, "Slice") in provisional for value in node.inputs)


def _trim(padded: Expr, axis: int, count: Expr) -> Expr:
    require(padded.size <= _MOST_ELEMENTS, "it would be too large at its largest")
    return padded.slice(axis, 0, count.reshape(1).assume(0, padded.length(axis)))


def _only(x: Expr, *others: Expr | None) -> Trimmed:
    found = trimmed(x)
    if found is None or not all(other is None or other.is_static for other in others):
        raise Declined("the size of another operand varies")
    return found


def _trim_results(op: Builder, results: Sequence[Expr], count: Expr) -> list[Expr]:
    """Along the one axis of each that the node's own result has no fixed size for."""
    axes = [
        [axis for axis, size in enumerate(Expr(op, value).sizes) if not isinstance(size, int)]
        for value in op.node.outputs[: len(results)]
    ]
    require(all(len(found) == 1 for found in axes), "several of its sizes vary")
    return [_trim(x, found[0], count) for x, found in zip(results, axes, strict=True)]


def _root(size: Expr) -> Expr:
    while (view := size.made_by("Identity", *operators.VIEWS)) is not None:
        size = size.op.operands(view)[0]
    return size


def _aligned(operands: Sequence[Expr], skipped: int | None = None) -> tuple[list[Expr], Expr]:
    """The padded operands and their one count. They broadcast, except along `skipped`."""
    found = [trimmed(x) for x in operands]
    parts = [part for part in found if part is not None]
    axes = {part.axis - part.padded.rank for part in parts}
    require(len(axes) == 1 and skipped not in axes, "its operands vary along different axes")
    (axis,), op = axes, operands[0].op
    for x, part in zip(operands, found, strict=True):
        require(part or (x.is_static and (x.rank < -axis or x.sizes[axis] == 1)), "an operand is not padded")
    if len({(_root(part.count).value, part.room) for part in parts}) == 1:
        return [part.padded if part else x for x, part in zip(operands, found, strict=True)], parts[0].count
    rows = np.arange(max(part.room for part in parts))

    def stretched(part: Trimmed) -> Expr:
        return part.padded.take((part.count > 1).cast(INT64) * np.minimum(rows, part.room - 1), axis)

    count = functools.reduce(lambda a, b: op.Where(a.equals(1), b, a), (part.count for part in parts))
    return [stretched(part) if part else x for x, part in zip(operands, found, strict=True)], count


# Where such sizes come from


def _varying_entry(shape: Expr) -> tuple[list[Any], int]:
    sizes: list[Any] = [element(shape, index) for index in range(shape.size)]
    varying = [index for index, size in enumerate(sizes) if not size.is_constant]
    require(len(varying) == 1, "several of its sizes vary")
    return [size.item() if size.is_constant else _root(size).reshape(1) for size in sizes], varying[0]


def _room_for(count: Expr) -> int:
    require(count.range.low >= 0 and count.range.high <= _MOST_ELEMENTS, "its size has no bound")
    return max(int(count.range.high), 1)


@lowering("ConstantOfShape", keeps_precision=True)
def padded_fill(op: Builder, shape: Expr, **_: Any) -> Expr:
    sizes, axis = _varying_entry(shape)
    count, sizes[axis] = sizes[axis], _room_for(sizes[axis])
    require(math.prod(sizes) <= _MOST_ELEMENTS, "it would be too large at its largest")
    return _trim(op.again(op.vector(sizes))[0], axis, count)


@lowering("Range", keeps_precision=True)
def padded_range(op: Builder, start: Expr, limit: Expr, delta: Expr, **_: Any) -> Expr:
    require(
        start.is_integer and start.is_constant and delta.is_all(1), "it does not count up from a constant"
    )
    count = op.Max(limit.cast(INT64) - start.item(), 0)
    return _trim(op.iota(_room_for(count), start.dtype) + start, 0, count)


@lowering("Expand", keeps_precision=True)
def padded_expand(op: Builder, x: Expr, shape: Expr) -> list[Expr]:
    if shape.is_constant:
        (padded, _), count = _aligned([x, op.const(np.zeros([1] * shape.size))])
        part = _only(x)
        axis = part.axis - x.rank
        require(shape.size < -axis or shape.tolist()[axis] == 1, "it repeats a size that varies")
        return _trim_results(op, op.again(padded, shape), count)
    sizes, axis = _varying_entry(shape)
    wanted, sizes[axis] = sizes[axis], _room_for(sizes[axis])
    marker = _trim(op.const(np.zeros(sizes[axis], bool)).along(axis, len(sizes)), 0, wanted)
    (padded, rows), count = _aligned([x, marker])
    sizes[axis] = rows.length(0)
    return [_trim(y := padded.expand(*sizes), y.rank - len(sizes) + axis, count)]


# How the Slice sinks


@lowering("Shape", "Size")
def padded_shape(op: Builder, x: Expr, *, start: int = 0, end: int | None = None) -> Expr:
    part = _only(x)
    sizes = [part.count if axis == part.axis else size for axis, size in enumerate(part.padded.shape)]
    return op.vector(sizes[start:end]) if op.node.op_type == "Shape" else math.prod(sizes).reshape()  # type: ignore[union-attr,arg-type]


@lowering("Gather")
def one_size(op: Builder, sizes: Expr, index: Expr, **_: Any) -> Expr | None:
    """Taken from where it was put in, which keeps its own bound."""
    if not sizes.made_by("Concat") or sizes.rank != 1 or index.size != 1:
        return None
    return element(sizes, index.item() % sizes.size).reshape(*index.shape)


@lowering(*_ROW_BY_ROW)
def padded_rows(op: Builder, x: Expr, *others: Expr | None, **_: Any) -> list[Expr]:
    part = _only(x, *others)
    if op.node.op_type == "Squeeze":
        require(others and others[0] and part.axis not in others[0].array % x.rank, "it may drop that axis")
    return _trim_results(op, op.again(part.padded, *others), part.count)


@lowering(*_BY_SAMPLE, "BatchNormalization", "Gemm")
def padded_samples(op: Builder, x: Expr, *others: Expr | None, **attributes: Any) -> list[Expr]:
    part = _only(x, *others)
    mixes = attributes.get("training_mode") or attributes.get("transA")
    by_row = op.node.op_type == "Gemm" and others[1:] and others[1] and others[1].shape[:-1] not in ((), (1,))
    require(part.axis == 0 and not mixes and not by_row, "it mixes the rows")
    return _trim_results(op, op.again(part.padded, *others), part.count)


@lowering("MatMul")
def padded_product(op: Builder, a: Expr, b: Expr) -> list[Expr]:
    part = _only(a, b)
    require(part.axis < a.rank - 1 and b.rank <= 2, "it mixes the rows")
    return _trim_results(op, [part.padded @ b], part.count)


@lowering("Softmax", "LogSoftmax", "ArgMax", "ArgMin", "Split", "TopK")
def padded_other_axis(op: Builder, x: Expr, *others: Expr | None, axis: int, **_: Any) -> list[Expr]:
    part = _only(x, *others)
    require(axis % x.rank != part.axis, "it works along the axis that varies")
    return _trim_results(op, op.again(part.padded, *others), part.count)


@lowering("CumSum")
def padded_running_sum(op: Builder, x: Expr, axis: Expr, *, reverse: int, **_: Any) -> list[Expr]:
    part = _only(x, axis)
    meets_padding_first = reverse and axis.item() % x.rank == part.axis
    return _trim_results(
        op, op.again(part.masked(0) if meets_padding_first else part.padded, axis), part.count
    )


@lowering("TopK")
def padded_top_k(op: Builder, x: Expr, k: Expr, *, axis: int, largest: int, **_: Any) -> list[Expr]:
    part = _only(x, k)
    require(axis % x.rank == part.axis, "it works along another axis")
    return op.again(part.masked(last_in_order(x, largest)), k)


@lowering(*operators.BROADCASTING)
def padded_elementwise(op: Builder, *operands: Expr, **_: Any) -> list[Expr]:
    divisor = trimmed(operands[-1]) if op.node.op_type in ("Div", "Mod") else None
    require(divisor is None or divisor.padded.is_float, "a row that does not count may divide by zero")
    padded, count = _aligned(operands)
    return _trim_results(op, op.again(*padded), count)


@lowering("Reshape", "Flatten")
def padded_reshape(op: Builder, x: Expr, shape: Expr | None, *, axis: int = 1, allowzero: int = 0) -> Expr:
    """The rows that count stay in front as long as the same number of elements comes before their axis."""
    part = _only(x)
    before, inner = part.padded.shape[: part.axis], math.prod(part.padded.shape[part.axis + 1 :])
    own = [*before, part.count, *part.padded.shape[part.axis + 1 :]]
    if shape is None:
        sizes: list[Any] = [math.prod(own[:axis]), math.prod(own[axis:])]
        sizes = [-1 if isinstance(size, Expr) else size for size in sizes]
    else:
        sizes = shape.tolist() if shape.is_constant else _varying_entry(shape)[0]
        sizes = [
            own[a] if not allowzero and isinstance(n, int) and n == 0 else n for a, n in enumerate(sizes)
        ]
    given = [place for place, size in enumerate(sizes) if isinstance(size, Expr)]
    open_ended = [place for place, size in enumerate(sizes) if isinstance(size, int) and size == -1]
    require(len(given) == 1 or (open_ended and not given), "several of its sizes vary")
    place = (given or open_ended)[0]
    if given and open_ended:
        require(_root(sizes[place]).value is _root(part.count).value, "two of its sizes are not known")
        sizes[place] = part.room
    else:
        sizes[place] = -1
    require(part.padded.size % abs(math.prod(sizes) or part.padded.size + 1) == 0, "its rows do not divide")
    y = part.padded.reshape(*sizes)
    require(math.prod(y.shape[:place]) == math.prod(before), "it mixes the rows")
    row = math.prod(y.shape[place + 1 :])
    return _trim(y, place, part.count if row == inner else part.count * inner / row)


@lowering("Slice")
def padded_slice(
    op: Builder, x: Expr, starts: Expr, ends: Expr, axes: Expr | None, steps: Expr | None
) -> Expr:
    part = _only(x)
    chosen = [axis % x.rank for axis in axes.tolist()] if axes else list(range(starts.size))
    count, entries = part.count, zip(chosen, starts.tolist(), ends.tolist(), strict=True)
    for index, (axis, start, end) in enumerate(entries):
        if axis == part.axis:
            forward = min(start, end) >= 0 and (steps is None or steps.tolist()[index] == 1)
            require(forward and start < min(end, part.room), "it counts from the end of the axis that varies")
            count = op.Max(op.Min(count, min(end, part.room)) - start, 0)
    return _trim(op.again(part.padded, starts, ends, axes, steps)[0], part.axis, count)


@lowering("Pad")
def padded_pad(op: Builder, x: Expr, pads: Expr, *others: Expr | None, mode: str) -> list[Expr]:
    part = _only(x, *others)
    require(pads.size == 2 * x.rank and not any(others[1:]), "its axes are not all given")
    before, after = pads.array.reshape(2, -1)[:, part.axis].tolist()
    if not before and not after:
        return _trim_results(op, op.again(part.padded, pads, *others), part.count)
    require(mode == "constant" and min(before, after) >= 0, "it mirrors or crops the axis that varies")
    filler = others[0].reshape() if others and others[0] else 0
    return _trim_results(op, op.again(part.masked(filler), pads, *others), part.count + (before + after))


@lowering("Concat")
def padded_concat(op: Builder, *operands: Expr, axis: int) -> list[Expr]:
    axis %= operands[0].rank
    found = [trimmed(x) for x in operands]
    if not all(part is None or part.axis == axis for part in found):
        require(all(found), "an operand is not padded")
        padded, count = _aligned(operands, axis - operands[0].rank)
        return _trim_results(op, [op.concat(padded, axis)], count)
    parts = [
        part or Trimmed(x, axis, op.vector([x.length(axis)])) for x, part in zip(operands, found, strict=True)
    ]
    whole = op.concat([part.padded for part in parts], axis)
    rows = source = op.iota(whole.length(axis), INT64)
    count = op.vector([0])
    for part in parts:  # Each part's unused rows are skipped.
        count = count + part.count
        source = source + op.Where(rows < count, 0, part.room - part.count)
    return [_trim(whole.take(op.Min(source, whole.length(axis) - 1), axis), axis, count)]


@lowering(*operators.REDUCTIONS)
def padded_reduction(
    op: Builder, x: Expr, axes: Expr | None, *, noop_with_empty_axes: int, **_: Any
) -> list[Expr]:
    part, op_type = _only(x, axes), op.node.op_type
    chosen = [axis % x.rank for axis in axes.tolist()] if axes else []
    if part.axis not in chosen and (chosen or noop_with_empty_axes):
        return _trim_results(op, op.again(part.padded, axes), part.count)
    if op_type == "ReduceMean":
        require(x.is_float, "it may divide by zero")
        return [
            op.again(part.masked(0), axes)[0] * (part.room / op.Max(part.count, 1).reshape().cast(x.dtype))
        ]
    neutral = 0 if op_type == "ReduceLogSum" else operators.of_nothing(op_type, *extremes(x))
    return op.again(part.masked(neutral), axes)


@lowering("Gather")
def padded_gather(op: Builder, x: Expr, indices: Expr, *, axis: int) -> list[Expr]:
    table, picks = trimmed(x), trimmed(indices)
    axis %= x.rank
    require(table or picks, "no operand is padded")
    require((table or x.is_static) and (picks or indices.is_static), "an operand is not padded")
    require(x.sizes[axis] != 0, "there is nothing to read")
    chosen, count = (picks.masked(0), picks.count) if picks else (indices, None)
    if table and table.axis == axis:
        chosen = from_start_unchecked(chosen, table.count)
    elif table:
        require(picks is None, "several of its sizes vary")
        count = table.count
    y = (table.padded if table else x).take(chosen, axis)
    return [y] if count is None else _trim_results(op, [y], count)


@lowering("GatherElements")
def padded_gather_elements(op: Builder, x: Expr, indices: Expr, *, axis: int) -> list[Expr]:
    table, picks = trimmed(x), _only(indices)
    require(table.axis == picks.axis if table else x.is_static, "its operands vary along different axes")
    data = table.padded if table else x
    require(data.size, "there is nothing to read")
    if axis % x.rank != picks.axis:  # There are no more rows of indices than of data.
        chosen = picks.cut(data.length(picks.axis)).masked(0)
    else:
        chosen = from_start_unchecked(picks.masked(0), table.count) if table else picks.masked(0)
    return _trim_results(op, op.again(data, chosen), picks.count)


@lowering("GatherND")
def padded_gather_nd(op: Builder, x: Expr, indices: Expr, *, batch_dims: int) -> list[Expr]:
    picks = _only(indices, x)
    require(batch_dims <= picks.axis < indices.rank - 1 and x.size, "it varies along another axis")
    return _trim_results(op, op.again(x, picks.masked(0)), picks.count)


@lowering("ScatterElements", "ScatterND")
def padded_scatter(op: Builder, x: Expr, indices: Expr, updates: Expr, *, axis: int = 0, **_: Any) -> Expr:
    """The rows that do not count are written to a spare one."""
    table, places, values = trimmed(x), _only(indices), _only(updates)
    axis %= x.rank
    same_rows = places.axis == values.axis == axis
    require(same_rows and (table.axis == axis if table else x.is_static), "it varies along another axis")
    places, values = places.cut(values.room), values.cut(places.room)
    data = table.padded if table else x
    room = data.length(axis)
    if op.node.op_type == "ScatterND":
        require(
            indices.rank > 1 and (table is None or places.padded.range.low >= 0), "it counts from the end"
        )
        sizes, spare = data.shape[: indices.length(-1)], [room] + [0] * (indices.length(-1) - 1)
        plain = from_start_unchecked(places.padded, np.array(sizes))
    else:
        plain, spare = from_start_unchecked(places.padded, table.count if table else room), [room]
    plain = Trimmed(plain, axis, places.count).masked(np.array(spare))
    y = op.again(pad_axis(data, axis, 0, 1), plain, values.padded)[0].slice(axis, 0, room)
    return _trim(y, axis, table.count) if table else y


@lowering("RNN", "GRU", "LSTM")
def padded_recurrence(op: Builder, x: Expr, *others: Expr | None, layout: int, **_: Any) -> list[Any]:
    part = _only(x, *others)
    require(part.axis == layout, "the number of its samples varies")
    w, r, bias, lengths, *states = [*others, None, None][: max(len(others), 4)]
    lengths = lengths or part.count.cast(INT32).expand(part.padded.length(1 - layout))
    y, *finals = op.again(part.padded, w, r, bias, lengths, *states)
    return [_trim(y, layout, part.count), *finals]


@lowering("NonZero")
def padded_nonzero(op: Builder, x: Expr) -> Expr:
    part = _only(x)
    return op.NonZero(part.padded.cast(BOOL) & part.counts)


@lowering("RoiAlign")
def padded_regions(op: Builder, x: Expr, rois: Expr, images: Expr, **_: Any) -> list[Expr]:
    boxes, samples = _only(rois, x), _only(images)
    require(boxes.axis == 0 and boxes.room == samples.room, "its operands are padded differently")
    return _trim_results(op, op.again(x, boxes.masked(0), samples.masked(0)), boxes.count)


@lowering("NonMaxSuppression")
def padded_suppression(
    op: Builder,
    boxes: Expr,
    scores: Expr,
    most: Expr | None,
    overlap: Expr | None,
    least: Expr | None,
    **_: Any,
) -> list[Expr]:
    corners, ranks = _only(boxes), _only(scores)
    require((corners.axis, ranks.axis, corners.room) == (1, 2, ranks.room), "it varies along another axis")
    padded = corners.masked(0), ranks.masked(-math.inf)
    if least is not None or scores.range.low > -math.inf:
        return op.again(*padded, most, overlap, least or scores.like([-math.inf]))
    # The boxes that do not count come last in every class, and suppress nothing.
    (kept,) = op.again(*padded, most, overlap)
    return [kept.take(op.NonZero(kept.take(2, 1) < ranks.count).squeeze(0))]
