"""Operators that rearrange, repeat, cut or pad a tensor."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
import onnx_ir as ir

from ir_tools.dtypes import FLOAT32, INT64
from ir_tools.evaluation import slice_range
from passes.declined import require
from passes.obstacle import Code
from passes.rewriting.builder import Builder
from passes.rewriting.expr import TO_THE_END, Expr
from passes.rewriting.rule import lowering


def filled(like: Expr, value: Any, axis: int, length: int) -> Expr:
    """A block of one value, shaped like a tensor but for one axis."""
    dims = like.dims()
    dims[axis] = length
    return (value if isinstance(value, Expr) else like.like(value)).reshape(*[1] * like.rank).expand(*dims)


def pad_axis(x: Expr, axis: int, before: int, after: int, value: Any = 0) -> Expr:
    pads = [0] * 2 * x.rank
    pads[axis % x.rank], pads[axis % x.rank + x.rank] = before, after
    return x.op.Pad(x, pads, None if value == 0 else value)


@lowering("Flatten")
def flatten(op: Builder, x: Expr, *, axis: int) -> Expr:
    if op.result.is_static:
        return x.reshape(*op.result.shape)
    return x.reshape(math.prod(x.dims(0, axis)), math.prod(x.dims(axis)))


@lowering("Squeeze")
def squeeze(op: Builder, x: Expr, axes: Expr | None) -> Expr:
    if op.result.is_static:
        return x.reshape(*op.result.shape)
    require(axes is not None, "which dynamic axes are of length one is not known")
    dropped = {axis % x.rank for axis in axes.tolist()} if axes else set()
    return x.reshape(*(x.dim(axis) for axis in range(x.rank) if axis not in dropped))


@lowering("Unsqueeze")
def unsqueeze(op: Builder, x: Expr, axes: Expr) -> Expr:
    dims = x.dims()
    for axis in sorted(axis % op.result.rank for axis in axes.tolist()):
        dims.insert(axis, 1)
    return x.reshape(*dims)


@lowering("Reshape")
def explicit_shape(op: Builder, x: Expr, shape: Expr, *, allowzero: int) -> Expr | None:
    wanted = op.result.shape
    return (
        None if shape.is_constant and shape.tolist() == list(wanted) and not allowzero else x.reshape(*wanted)
    )


@lowering("Reshape")
def rest_worked_out(op: Builder, x: Expr, shape: Expr, *, allowzero: int) -> Expr | None:
    if -1 not in (written := shape.tolist()):
        return None
    return x.reshape(*x.resolved([size or x.dim(axis) for axis, size in enumerate(written)]))


@lowering("Reshape")
def without_allowzero(op: Builder, x: Expr, shape: Expr, *, allowzero: int) -> Expr | None:
    """An empty tensor is filled up so that no size is zero, and is cut down again."""
    if not allowzero:
        return None
    if shape.range.low > 0 or not op.ranges.sizes.may_be_empty(op.result.sizes):
        return op.Reshape(x, shape)
    require(shape.range.low == 0, "a size may be either 0 or -1")
    filled_shape = op.Max(shape, 1)
    missing = filled_shape.reduce("ReduceProd", 0) - op.Size(x)
    whole = op.Reshape(op.Pad(x.reshape(-1), op.vector([0, missing])), filled_shape)
    return op.Slice(whole, [0] * shape.size, shape)


@lowering("Shape")
def part_of_shape(op: Builder, x: Expr, *, start: int, end: int | None) -> Expr | None:
    axes = range(x.rank)[start:end]
    return op.Shape(x).slice(0, axes.start, axes.stop) if start or end is not None else None


@lowering("Size")
def size(op: Builder, x: Expr) -> Expr:
    return op.vector([math.prod(x.dims())]).reshape()


@lowering("ConstantOfShape")
def expanded_scalar(op: Builder, shape: Expr, *, value: ir.TensorProtocol | None) -> Expr:
    return op.Expand(op.const(np.float32(0) if value is None else value.numpy().reshape(())), shape)


@lowering("EyeLike")
def eye(op: Builder, x: Expr, *, dtype: int | None, k: int) -> Expr:
    rows, columns = (op.iota(size, INT64) for size in x.dims())
    return (rows + k).unsqueeze(1).equals(columns).cast(op.result.dtype)


@lowering("Expand")
def expand_by_gather(op: Builder, x: Expr, shape: Expr) -> Expr:
    wanted = op.result.sizes
    x = x.unsqueeze(*range(len(wanted) - x.rank))
    for axis in reversed(range(x.rank)):
        if x.sizes[axis] != wanted[axis]:
            require(x.sizes[axis] == 1, "whether a dynamic axis is repeated is not known")
            x = x.take(np.zeros(op.result.length(axis)), axis)
    return x


@lowering("Expand")
def expand_by_product(op: Builder, x: Expr, shape: Expr) -> Expr:
    require(x.is_float or x.is_integer, "it is not numeric")
    return x * op.ConstantOfShape(shape, value=np.ones(1, x.dtype.numpy()))


@lowering("Tile")
def tile_by_gather(op: Builder, x: Expr, repeats: Expr) -> Expr:
    for axis, count in enumerate(repeats.tolist()):
        if count != 1 and isinstance(x.sizes[axis], int):
            op.check_positions(x.length(axis) * count)
            x = x.take(np.tile(np.arange(x.length(axis)), count), axis)
        elif count != 1:
            op.check_unroll(count)
            x = op.concat([x] * count, axis)
    return x


@lowering("Concat")
def concat_in_groups(op: Builder, *parts: Expr, axis: int) -> Expr | None:
    most = op.objection.most_inputs
    if most is None or most < 2:
        return op.concat(parts, axis % parts[0].rank) if axis < 0 else None
    level = list(parts)
    while len(level) > 1:
        level = [op.concat(level[i : i + most], axis) for i in range(0, len(level), most)]
    return level[0]


@lowering("Split")
def split_by_slices(
    op: Builder, x: Expr, split: Expr | None, *, axis: int, num_outputs: int | None
) -> list[Expr]:
    count = len(op.node.outputs)
    if split is None:
        size = (x.dim(axis) - 1) // count + 1  # No sum passes the length, which may fill 32 bits.
        edges = [0, *itertools.accumulate([size] * (count - 1)), x.dim(axis)]
    else:
        sizes = split.tolist() if split.is_constant else [split.slice(0, i, i + 1) for i in range(count)]
        edges = [0, *itertools.accumulate(sizes)]
    return [x.slice(axis, start, stop) for start, stop in itertools.pairwise(edges)]


@lowering("Slice")
def slice_in_plain_form(
    op: Builder, x: Expr, starts: Expr, ends: Expr, axes: Expr | None, steps: Expr | None
) -> Expr | None:
    """Every operand int64, and bounds that lie on their axis."""
    count = starts.size
    chosen = [axis % x.rank for axis in axes.tolist()] if axes else list(range(count))
    strides = steps.tolist() if steps else [1] * count
    if not (starts.is_constant and ends.is_constant):
        if axes and steps and starts.dtype == INT64 and chosen == axes.tolist():
            return None
        return op.Slice(x, starts.cast(INT64), ends.cast(INT64), op.vector(chosen), op.vector(strides))
    first, last = starts.tolist(), ends.tolist()
    for i, axis in enumerate(chosen):
        if isinstance(length := x.sizes[axis], int):
            taken = slice_range(length, first[i], last[i], strides[i])
            first[i], last[i] = taken.start, taken.stop if taken.stop >= 0 else -length - 1
        else:
            last[i] = max(min(last[i], TO_THE_END), -TO_THE_END)
    return op.Slice(x, *map(op.vector, (first, last, chosen, strides)))


@lowering("Slice")
def slice_by_gather(
    op: Builder, x: Expr, starts: Expr, ends: Expr, axes: Expr | None, steps: Expr | None
) -> Expr:
    count = starts.size
    chosen, strides = axes.tolist() if axes else range(count), steps.tolist() if steps else [1] * count
    for axis, start, end, step in zip(chosen, starts.tolist(), ends.tolist(), strides, strict=True):
        x = x.take(np.array(slice_range(x.length(axis), start, end, step)), axis)
    return x


def _paddings(x: Expr, pads: Expr, axes: Expr | None) -> list[tuple[int, int, int]]:
    before, after = pads.array.reshape(2, -1).tolist()
    chosen = [axis % x.rank for axis in axes.tolist()] if axes else range(x.rank)
    return [entry for entry in zip(chosen, before, after, strict=True) if entry[1] or entry[2]]


def _crops_everything(x: Expr, axis: int, before: int, after: int) -> bool:
    length = x.sizes[axis]
    return isinstance(length, int) and length + min(before, 0) + min(after, 0) <= 0


def _cropped(x: Expr, paddings: list[tuple[int, int, int]]) -> Expr:
    for axis, before, after in paddings:
        if min(before, after) < 0:
            x = x.slice(axis, max(-before, 0), after if after < 0 else None)
    return x


@lowering("Pad")
def pad_in_plain_form(
    op: Builder, x: Expr, pads: Expr, value: Expr | None, axes: Expr | None, *, mode: str
) -> Expr | None:
    """No axes, nothing negative, and a scalar value."""
    paddings = _paddings(x, pads, axes)
    if mode == "constant" and any(_crops_everything(x, *entry) for entry in paddings):
        return (x.like(0) if value is None else value).reshape().expand(*op.result.shape)
    if (
        axes is None
        and min(pads.tolist()) >= 0
        and (value is None or (value.rank == 0 and mode == "constant"))
    ):
        return None
    amounts = [0] * 2 * x.rank
    for axis, before, after in paddings:
        amounts[axis], amounts[axis + x.rank] = max(before, 0), max(after, 0)
    fill = value.reshape() if value is not None and mode == "constant" and value.size else None
    return op.Pad(_cropped(x, paddings), amounts, fill, mode=mode)


@lowering("Pad")
def pad_by_gather(
    op: Builder, x: Expr, pads: Expr, value: Expr | None, axes: Expr | None, *, mode: str
) -> Expr | None:
    if mode == "constant":
        return None
    require(mode in ("edge", "reflect", "wrap"), f"ONNX has no padding mode {mode!r}")
    paddings = _paddings(x, pads, axes)
    x = _cropped(x, paddings)
    for axis, before, after in paddings:
        op.check_positions(max(before, after))
        positions = np.pad(np.arange(x.length(axis)), (max(before, 0), max(after, 0)), mode)  # type: ignore[call-overload]
        x = x.take(positions, axis)
    return x


@lowering("Pad")
def pad_by_concat(
    op: Builder, x: Expr, pads: Expr, value: Expr | None, axes: Expr | None, *, mode: str
) -> Expr:
    paddings = _paddings(x, pads, axes)
    x = _cropped(x, paddings)
    for axis, before, after in paddings:
        head = [_margin(x, axis, before, mode, value, leading=True)] if before > 0 else []
        tail = [_margin(x, axis, after, mode, value, leading=False)] if after > 0 else []
        x = op.concat([*head, x, *tail], axis)
    return x


def _margin(x: Expr, axis: int, length: int, mode: str, value: Expr | None, *, leading: bool) -> Expr:
    if mode == "constant":
        return filled(x, 0 if value is None else value, axis, length)
    x.op.check_positions(length)
    require(mode != "wrap", "wrapping around a dynamic axis may need more than one turn")
    if mode == "edge":
        return x.take([0 if leading else -1] * length, axis)
    return x.take(range(length, 0, -1) if leading else range(-2, -length - 2, -1), axis)


@lowering("DepthToSpace")
def depth_to_space(op: Builder, x: Expr, *, blocksize: int, mode: str) -> Expr:
    n, c, h, w = x.dims()
    b, c = blocksize, c // blocksize**2
    if mode == "DCR":
        moved = x.reshape(n, b, b, c, h, w).transpose(0, 3, 4, 1, 5, 2)
    else:
        moved = x.reshape(n, c, b, b, h, w).transpose(0, 1, 4, 2, 5, 3)
    return moved.reshape(n, c, h * b, w * b)


@lowering("SpaceToDepth")
def space_to_depth(op: Builder, x: Expr, *, blocksize: int, mode: str) -> Expr:
    n, c, h, w = x.dims()
    b = blocksize
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return x.reshape(n, c, h // b, b, w // b, b).transpose(*order).reshape(n, c * b * b, h // b, w // b)


@lowering("CenterCropPad")
def center_crop_pad(op: Builder, x: Expr, shape: Expr, *, axes: list[int] | None) -> Expr:
    for axis, wanted in zip(axes or range(x.rank), shape.tolist(), strict=True):
        spare = x.length(axis) - wanted
        x = (
            x.slice(axis, spare // 2, spare // 2 + wanted)
            if spare >= 0
            else pad_axis(x, axis, -spare // 2, -(spare // 2))
        )
    return x


@lowering("Trilu")
def triangle(op: Builder, x: Expr, k: Expr | None, *, upper: int) -> Expr:
    rows, columns = (op.iota(size, FLOAT32) for size in x.dims(-2))
    diagonal = (rows if k is None else rows + k.reshape().cast(FLOAT32)).unsqueeze(1)
    return op.Where(diagonal - 0.5 < columns if upper else diagonal + 0.5 > columns, x, 0)


@lowering("Transpose", keeps_precision=True)
def transpose_by_gather(op: Builder, x: Expr, *, perm: list[int] | None) -> Expr | None:
    """For a consumer that fuses a Transpose wrongly. The last axes that stay in place move as whole rows."""
    if op.objection.code != Code.TARGET_FAULT or op.objection.most_axes is not None:
        return None
    order = list(perm or reversed(range(x.rank)))
    while order and order[-1] == len(order) - 1:
        order.pop()
    moved = x.shape[: len(order)]
    op.check_positions(count := math.prod(moved))
    rows = np.arange(count).reshape(moved).transpose(order).ravel()
    return x.reshape(count, math.prod(x.shape[len(order) :])).take(rows).reshape(*op.result.shape)
