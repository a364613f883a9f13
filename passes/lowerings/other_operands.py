"""The same operator on slightly different operands, for consumers that run it in one form only."""

from __future__ import annotations

import math
from typing import Any

import ml_dtypes
import numpy as np

from ir_tools import operators
from ir_tools.dtypes import FLOAT32, FLOAT32_MAX, FLOAT64, INT8, INT32, INT64, UINT8
from passes.declined import require
from passes.rewriting.builder import Builder
from passes.rewriting.expr import EXACT_CAST, ONLY_NATIVE, Expr
from passes.rewriting.rule import lowering

_UINT8_MIDDLE = 128


@lowering("ReduceMax", "ReduceMin", keeps_precision=True)
def extreme_of_finite_values(op: Builder, x: Expr, axes: Expr | None, **_: Any) -> Expr | None:
    """For a reduction that starts from the last finite number, and so never gives the infinity beyond it."""
    is_max = op.node.op_type == "ReduceMax"
    if not x.is_float or math.isfinite(x.range.low if is_max else x.range.high):
        return None
    start = float(ml_dtypes.finfo(x.dtype.numpy()).max) * (-1 if is_max else 1)
    beyond = math.copysign(math.inf, start)
    bounded = op.Clip(x, *sorted((start, -beyond)))
    require(bounded.made_by("Clip"), "it would need Clip")
    (extreme,) = op.again(bounded, axes)
    is_beyond = x.equals(beyond).cast(FLOAT32)
    (only_beyond,) = op.again(-is_beyond if is_max else is_beyond, axes)
    return op.Where(only_beyond.equals(0), extreme, beyond)


@lowering("Softmax", "ArgMax", "ArgMin", "Hardmax", keeps_precision=True)
def vector_as_row(op: Builder, x: Expr, **attributes: Any) -> Expr | None:
    if x.rank != 1:
        return None
    (row,) = op.again(x.unsqueeze(0), axis=1)
    return row.squeeze(0) if row.made_by(op.node.op_type) else None


@lowering("Add", keeps_precision=True)
def add_before_expanding(op: Builder, a: Expr, b: Expr) -> Expr | None:
    for x, other in ((a, b), (b, a)):
        if (fill := other.made_by("ConstantOfShape")) is not None:
            number = fill.attributes.get_tensor("value")
            return op.Expand(x + (0 if number is None else number.numpy().item()), *op.operands(fill))
        if (expand := other.made_by("Expand")) is not None:
            small, shape = op.operands(expand)
            return op.Expand(x + small, shape)
    return None


@lowering("Cast", keeps_precision=True)
def cast_before_choosing(op: Builder, x: Expr, **_: Any) -> Expr | None:
    choice = x.made_by("Where")
    if choice is None or not (x.is_float and op.result.is_float):
        return None
    condition, *options = op.operands(choice)
    exact = EXACT_CAST in op.node.meta
    chosen = op.Where(condition, *(option.cast(op.result.dtype, exact=exact) for option in options))
    return chosen if chosen.made_by("Where") else None


@lowering("TopK", keeps_precision=True)
def top_k_with_cast_indices(op: Builder, x: Expr, k: Expr, **attributes: Any) -> list[Expr] | None:
    """For a consumer whose indices are narrower than ONNX says. Unsorted allows the sorted order."""
    if attributes["sorted"] and not op.objection.is_met_by(INT64, INT32):
        return None
    values, indices = op.again(x, k, sorted=1)
    if not indices.made_by("TopK"):
        return None
    carried = indices.cast(FLOAT32 if indices.range.fits(FLOAT32) else FLOAT64)
    return [values, op.Floor(carried).cast(INT64, exact=True)]


@lowering("TopK", keeps_precision=True, final=True)
def top_k_of_finite_keys(
    op: Builder, x: Expr, k: Expr, *, axis: int, largest: int, **_: Any
) -> list[Expr] | None:
    """For a consumer that has no place for the infinity that comes last. Halving makes room for it."""
    if x.dtype != FLOAT32 or x.range.magnitude < FLOAT32_MAX or not op.objection.is_met_by(FLOAT32, FLOAT64):
        return None
    keys = (x * 0.5).clip(-0.75 * FLOAT32_MAX, 0.75 * FLOAT32_MAX)
    given = {"axis": axis, "largest": largest}
    indices = op.emit("TopK", [keys, k], given, outputs=2, meta={ONLY_NATIVE: True})[1]
    return [op.GatherElements(x, indices, axis=axis), indices]


def _is_centred_uint8(zero: Expr | None) -> bool:
    return zero is not None and zero.dtype == UINT8 and zero.is_all(_UINT8_MIDDLE)


@lowering("QuantizeLinear", keeps_precision=True)
def quantize_as_int8(op: Builder, x: Expr, scale: Expr, zero: Expr | None, **_: Any) -> Expr | None:
    """uint8 around 128 is int8 around 0. `dequantize_as_int8` takes the shift out again."""
    if zero is None or not _is_centred_uint8(zero):
        return None
    (signed,) = op.again(x, scale, np.zeros(zero.shape, np.int8), output_dtype=None)
    if not signed.made_by("QuantizeLinear"):
        return None
    return (signed.cast(FLOAT32) + _UINT8_MIDDLE).cast(UINT8, exact=True)


def _before_shift(x: Expr) -> Expr | None:
    if x.is_constant:
        return x.op.const(x.array.astype(np.int16) - _UINT8_MIDDLE, INT8)
    for op_type in ("Cast", "Add", "Cast"):
        if (node := x.made_by(op_type)) is None:
            return None
        x, *others = x.op.operands(node)
        if not all(other.rank == 0 and other.is_all(_UINT8_MIDDLE) for other in others):
            return None
    return x if x.dtype == INT8 else None


@lowering("DequantizeLinear", keeps_precision=True)
def dequantize_as_int8(op: Builder, x: Expr, scale: Expr, zero: Expr | None, **_: Any) -> Expr | None:
    if zero is None or not _is_centred_uint8(zero) or (signed := _before_shift(x)) is None:
        return None
    (result,) = op.again(signed, scale, np.zeros(zero.shape, np.int8))
    return result if result.made_by("DequantizeLinear") else None


@lowering(*sorted(operators.BROADCASTING), keeps_precision=True)
def operands_of_one_rank(op: Builder, *operands: Expr, **attributes: Any) -> Expr | None:
    """For a consumer that broadcasts only an axis of 1, and no missing one."""
    rank = max(x.rank for x in operands)
    if all(x.rank == rank for x in operands) or not op.has(op.node.op_type):
        return None
    (y,) = op.again(*(x.unsqueeze(*range(rank - x.rank)) if x.rank < rank else x for x in operands))
    return y if y.made_by(op.node.op_type) else None
