"""Tensors with too many axes or too many elements for a consumer: merge axes, and split in halves."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
import onnx_ir as ir

from ir_tools import operators
from ir_tools.constants import tensor_of
from passes.lowerings.convolution import conv_window
from passes.lowerings.indexing import from_start
from passes.lowerings.layout import pad_axis
from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr
from passes.rewriting.rule import lowering

_MOST_WEIGHT_STEPS = 64
_LARGE = 2**21


def _around(x: Expr, axis: int) -> Expr:
    """As three axes: those before one axis, that axis, and those after it."""
    axis %= x.rank
    return x.reshape(math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :]))


def _has_many_axes(op: Builder) -> bool:
    return op.objection.most_axes is not None


@lowering(*operators.UNARY, *operators.BROADCASTING, "PRelu", "Cast", keeps_precision=True)
def elementwise_on_fewer_axes(op: Builder, *operands: Expr, **_: Any) -> Expr | None:
    """Neighbouring axes merge where every operand has both or repeats along both."""
    if op.objection.most_axes is None:
        return None
    shape = op.result.shape
    shapes = [(1,) * (len(shape) - x.rank) + x.shape for x in operands]
    long_axes = [axis for axis, size in enumerate(shape) if size != 1]
    groups = [
        list(axes) for _, axes in itertools.groupby(long_axes, lambda axis: [s[axis] == 1 for s in shapes])
    ]
    if len(groups) == len(shape):
        return op.again(*(x.expand(*shape) for x in operands))[0]
    merged = (
        x.reshape(*(math.prod(s[a] for a in axes) for axes in groups))
        for x, s in zip(operands, shapes, strict=True)
    )
    return op.again(*merged)[0].reshape(*shape)


@lowering("Clip", keeps_precision=True)
def clip_on_one_axis(op: Builder, x: Expr, *bounds: Expr | None) -> Expr | None:
    return op.again(x.reshape(-1), *bounds)[0].reshape(*x.shape) if _has_many_axes(op) else None


def _swapped(x: Expr, outer: int, first: int, second: int) -> Expr:
    """With the two middle ones of four axes exchanged."""
    if first == 1:
        return x
    if x.op.objection.most_axes >= 4:
        return x.reshape(outer, first, second, -1).transpose(0, 2, 1, 3)
    x = x.reshape(outer, first, -1).transpose(0, 2, 1)
    return x.reshape(outer * second, -1, first).transpose(0, 2, 1)


@lowering("Transpose")
def transpose_on_fewer_axes(op: Builder, x: Expr, *, perm: list[int] | None) -> Expr | None:
    if not _has_many_axes(op):
        return None
    sizes = x.shape
    waiting = [axis for axis in range(x.rank) if sizes[axis] != 1]
    order = [axis for axis in perm or reversed(range(x.rank)) if sizes[axis] != 1]
    done = 1
    while order:  # Each step brings the next run of axes to the front of those that are left.
        start, count = waiting.index(order[0]), 1
        while count < len(order) and waiting[start + count : start + count + 1] == [order[count]]:
            count += 1
        skipped, moved = (math.prod(sizes[a] for a in axes) for axes in (waiting[:start], order[:count]))
        x = _swapped(x, done, skipped, moved)
        done *= moved
        del waiting[start : start + count], order[:count]
    return x.reshape(*op.result.shape)


@lowering("Gather")
def gather_on_fewer_axes(op: Builder, x: Expr, indices: Expr, *, axis: int) -> Expr | None:
    return (
        _around(x, axis).take(indices.reshape(-1), 1).reshape(*op.result.shape)
        if _has_many_axes(op)
        else None
    )


@lowering("Concat")
def concat_on_fewer_axes(op: Builder, *parts: Expr, axis: int) -> Expr | None:
    if not _has_many_axes(op):
        return None
    return op.concat([_around(part, axis) for part in parts], 1).reshape(*op.result.shape)


@lowering("Softmax", keeps_precision=True)
def softmax_on_fewer_axes(op: Builder, x: Expr, *, axis: int) -> Expr | None:
    return op.Softmax(_around(x, axis), axis=1).reshape(*x.shape) if _has_many_axes(op) else None


@lowering("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd")
def reduction_on_fewer_axes(op: Builder, x: Expr, axes: Expr | None, **_: Any) -> Expr | None:
    if (
        not _has_many_axes(op)
        or axes is None
        or not axes.size
        or (x.is_integer and op.node.op_type == "ReduceMean")
    ):
        return None
    for axis in {axis % x.rank for axis in axes.tolist()}:
        x = _around(x, axis).reduce(op.node.op_type, 1).reshape(*x.shape[:axis], 1, *x.shape[axis + 1 :])
    return x.reshape(*op.result.shape)


def _half(array: np.ndarray, *, axis: int, is_second: bool) -> np.ndarray:
    return np.split(array, [array.shape[axis] // 2], axis)[is_second]


def _halves(x: Expr, axis: int) -> list[Expr]:
    """Those of a weight are stored, in its own type and order, so that tied weights stay tied."""
    axis, middle = axis % x.rank, x.length(axis) // 2
    if x.is_constant and x.dtype.bitwidth >= 8:
        shapes = ([*x.shape[:axis], n, *x.shape[axis + 1 :]] for n in (middle, x.length(axis) - middle))
        return [
            x.op.derived(_half, x, dtype=x.dtype, shape=shape, axis=axis, is_second=bool(number))
            for number, shape in enumerate(shapes)
        ]
    if not _is_weight(x):
        return [x.slice(axis, 0, middle), x.slice(axis, middle)]
    if (node := x.made_by("Cast", "Transpose")) is None or x.op.operands(node)[0].dtype.bitwidth < 8:
        return _halves(x.op.precomputed(x), axis)
    (source,) = x.op.operands(node)
    if node.op_type == "Cast":
        return [half.cast(x.dtype) for half in _halves(source, axis)]
    return [half.transpose(*_order(node)) for half in _halves(source, _order(node)[axis])]


def _order(transpose: ir.Node) -> list[int]:
    rank = len(transpose.outputs[0].shape or ())
    return list(transpose.attributes.get_ints("perm") or reversed(range(rank)))


def _last_stored_axis(x: Expr) -> int:
    """Every reader of a weight cuts it there."""
    if (node := x.made_by("Cast", "Transpose")) is None:
        return x.rank - 1
    axis = _last_stored_axis(x.op.operands(node)[0])
    return axis if node.op_type == "Cast" else _order(node).index(axis)


def _is_weight(x: Expr) -> bool:
    waiting, seen = [x.value], 0
    while waiting and (seen := seen + 1) < _MOST_WEIGHT_STEPS:
        value = waiting.pop()
        if tensor_of(value) is None:
            if (node := value.producer()) is None:
                return False
            waiting.extend(filter(None, node.inputs))
    return not waiting


def _is_large_weight(x: Expr) -> bool:
    most = x.op.objection.most_elements
    return most is not None and x.is_static and x.size > most and _is_weight(x)


@lowering("Min", "Max", "Where")
def choice_by_halves(op: Builder, *operands: Expr) -> Expr | None:
    """The other lowerings put both sides into one tensor, which may be more than the target holds."""
    if not op.result.is_static or op.result.size < _LARGE:
        return None
    axis = int(np.argmax(op.result.shape)) - op.result.rank
    halves = (_halves(x, axis) if x.rank >= -axis and x.length(axis) > 1 else [x, x] for x in operands)
    return op.concat([op.again(*half)[0] for half in zip(*halves, strict=True)], axis % op.result.rank)


@lowering("Gather")
def gather_from_halves(op: Builder, table: Expr, indices: Expr, *, axis: int) -> Expr | None:
    if not _is_large_weight(table):
        return None
    axis %= table.rank
    others = [a for a in range(table.rank) if a != axis and table.shape[a] > 1]
    if others:
        cut = max(others, key=lambda a: table.shape[a])
        parts = [half.take(indices, axis) for half in _halves(table, cut)]
        return op.concat(parts, cut if cut < axis else cut + indices.rank - 1)
    (first, second), indices = _halves(table, axis), from_start(indices, table.shape[axis])
    middle = first.length(axis)
    low, high = (
        first.take(indices.clip(0, middle - 1), axis),
        second.take((indices - middle).clip(0, middle), axis),
    )
    return op.Where((indices < middle).reshape(*indices.dims(), *[1] * (table.rank - 1 - axis)), low, high)


@lowering("MatMul")
def long_product_by_halves(op: Builder, a: Expr, b: Expr) -> Expr | None:
    most = op.objection.most_elements
    if b.rank < 2 or most is None or not isinstance(length := a.sizes[-1], int) or length <= most:
        return None
    first, second = (left @ right for left, right in zip(_halves(a, -1), _halves(b, -2), strict=True))
    return first + second


@lowering("MatMul", keeps_precision=True)
def matmul_by_halves(op: Builder, a: Expr, b: Expr) -> Expr | None:
    if (
        b.rank > 1
        and _is_large_weight(b)
        and b.length(-1) > 1
        and b.size >= math.prod(n for n in a.sizes if isinstance(n, int))
    ):
        if _last_stored_axis(b) == b.rank - 2 and isinstance(a.sizes[-1], int) and b.length(-2) > 1:
            first, second = (x @ half for x, half in zip(_halves(a, -1), _halves(b, -2), strict=True))
            return first + second
        return op.concat([a @ half for half in _halves(b, -1)], -1)
    if a.rank > 1 and b.rank > 1 and _is_large_weight(a) and a.length(-2) > 1:
        return op.concat([half @ b for half in _halves(a, -2)], -2)
    return None


@lowering("Conv", keeps_precision=True)
def conv_by_halves(op: Builder, x: Expr, w: Expr, bias: Expr | None, **attributes: Any) -> Expr | None:
    """Halves whichever is larger: the weight, by its filters, or the unfolded input, by its rows."""
    if attributes["group"] != 1 or not (x.is_static and op.result.is_static):
        return None
    filters, rows = w.length(0), op.result.length(2)
    unfolded = op.result.size // filters * (w.size // filters)
    if op.objection.most_elements is None:
        return None
    if w.size > unfolded // 4 and filters > 1:
        biases = [None, None] if bias is None else _halves(bias, 0)
        return op.concat([op.again(x, *pair)[0] for pair in zip(_halves(w, 0), biases, strict=True)], 1)
    if x.length(0) > 1:
        return op.concat([op.again(half, w, bias)[0] for half in _halves(x, 0)], 0)
    if rows == 1:
        return None
    window = conv_window(x, w, attributes)
    positions = window.positions(0, rows) + window.before[0]
    x = pad_axis(x, 2, window.before[0], window.after[0])
    window.before[0] = window.after[0] = 0
    bands = (
        x.slice(2, int(part.min()), int(part.max()) + 1)
        for part in (positions[: rows // 2], positions[rows // 2 :])
    )
    return op.concat([op.again(band, w, bias, **window.attributes())[0] for band in bands], 2)
