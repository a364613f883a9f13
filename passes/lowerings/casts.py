"""Real Cast semantics, spelled out as arithmetic, for consumers that lack a type or only relabel a tensor."""

from __future__ import annotations

import math
from typing import Any

import ml_dtypes
import onnx_ir as ir

from ir_tools.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, exact_integers, holds_all, kind
from passes.declined import Inexact, require
from passes.lowerings import integers
from passes.obstacle import Code
from passes.rewriting.builder import Builder
from passes.rewriting.expr import EXACT_CAST, KEEP, Expr
from passes.rewriting.rule import lowering

FLOAT64_NOTE = "float64 is computed in float32, where no difference or extreme size hangs on it"
NEEDS_FLOAT64 = "passes.needs_float64"
"""Holds, in `node.meta`, the reason and the remedy where float32 cannot stand in."""
_LAYERS = ("MatMul", "Gemm", "Conv", "ConvTranspose", "Add", "Mul", "Relu", "Sigmoid", "Softmax")


def give_up_float64(op: Builder) -> None:
    """Declines if the node, or one that it is drafted to replace, would go wrong in float32."""
    for node in op.rewriter.being_replaced():
        if NEEDS_FLOAT64 in node.meta:
            raise Inexact(*node.meta[NEEDS_FLOAT64])
    op.note("approximation", FLOAT64_NOTE)


def truncated(x: Expr) -> Expr:
    op = x.op
    if x.range.integral:
        return x
    if x.range.low >= 0:
        return op.Floor(x)
    return op.Floor(op.Relu(x)) - op.Floor(op.Relu(-x))


def _overflowing(x: Expr, dtype: ir.DataType) -> Expr:
    """Infinite where the narrower type overflows: scaled so that float32 does, and back."""
    largest = float(ml_dtypes.finfo(dtype.numpy()).max)
    headroom = 2.0 ** (128 - math.frexp(largest)[1])
    return x if x.range.magnitude <= largest else x * headroom * (1 / headroom)


def _only_feeds_layers(value: ir.Value) -> bool:
    """Whether its readers would round their own results at once, so that its last bits cannot show."""
    users = value.consumers()
    return bool(users) and not value.is_graph_output() and all(user.op_type in _LAYERS for user in users)


def rounded_to(x: Expr, dtype: ir.DataType, saturate: bool) -> Expr:
    """The float32 values that `x` has after a trip through a narrower float type.

    Adding a large multiple of a number and taking it away again rounds off its low bits (Veltkamp's
    splitting).
    """
    limits = ml_dtypes.finfo(dtype.numpy())
    largest, dropped = float(limits.max), 23 - limits.nmant
    if dtype.bitwidth < 16:
        require(saturate and limits.nmant, "only saturating 8-bit floats are emulated")
        x = x.clip(-largest, largest)
    bounded = x.clip(-min(2 * largest, 2.0**110), min(2 * largest, 2.0**110))
    size = abs(bounded)
    shifted = size + (size * 2.0**dropped).clip(0.75 * 2.0**24 * float(limits.smallest_subnormal), 2.0**127)
    error = shifted - (shifted - size) - size
    result = x + error * (bounded * 2.0**126).clip(-1, 1)
    return _overflowing(result, dtype) if dtype.bitwidth == 16 else result


@lowering("Cast", keeps_precision=True)
def truncation_in_32_bits(op: Builder, x: Expr, *, to: int, **_: Any) -> Expr | None:
    """Of a float that was cast to int64, for a consumer that can make that type and not read it."""
    inner = x.made_by("Cast")
    if x.dtype != INT64 or inner is None or not (source := op.operands(inner)[0]).is_float:
        return None
    wanted = ir.DataType(to)
    if kind(wanted) != "int":
        return truncated(source.cast(FLOAT32, exact=True)).cast(wanted) if source.dtype != FLOAT64 else None
    if not (x.range.fits(INT32) or (wanted == INT32 and EXACT_CAST in op.node.meta)):
        return None
    return source.cast(INT32).assume(x.range.low, x.range.high).cast(wanted, exact=EXACT_CAST in op.node.meta)


@lowering("Cast", keeps_precision=True)
def int64_by_way_of_int32(op: Builder, x: Expr, *, to: int, **_: Any) -> Expr | None:
    """For a consumer whose int64 has 32 bits, where only the result's use as a size or an index bounds it."""
    if to != INT64 or not x.is_float or not (span := op.result.range).fits(INT32):
        return None
    return x.cast(INT32).assume(span.low, span.high).cast(INT64, exact=True)


@lowering("Cast", keeps_precision=True)
def position_from_table(op: Builder, x: Expr, *, to: int, **_: Any) -> Expr | None:
    """Of the int64 that ArgMax and TopK give, for a consumer that can only index with it."""
    source = x.made_by("ArgMax", "ArgMin", "TopK")
    if source is None or x.dtype != INT64 or op.objection.code != Code.ELEMENT_TYPE:
        return None
    axis = source.attributes.get_int("axis", -1 if source.op_type == "TopK" else 0)
    table = op.iota(op.operands(source)[0].dim(axis), INT32)
    return table.take(x).cast(ir.DataType(to), exact=EXACT_CAST in op.node.meta)


@lowering("Cast", keeps_precision=True)
def cast_through_float32(op: Builder, x: Expr, *, to: int, **_: Any) -> Expr | None:
    wanted = ir.DataType(to)
    if FLOAT32 in (x.dtype, wanted) or "other" in (kind(wanted), kind(x.dtype)) or x.dtype == wanted:
        return None
    exact = EXACT_CAST in op.node.meta
    if FLOAT64 in (x.dtype, wanted) and not holds_all(FLOAT32, x.dtype):
        give_up_float64(op)
        return x.cast(FLOAT32, exact=x.is_float).cast(wanted, exact=exact)
    if x.is_float or kind(wanted) == "float" or wanted == BOOL:
        return x.cast(FLOAT32).cast(wanted, exact=exact)
    if x.range.fits(wanted) or exact:
        return integers.held_in(x, FLOAT32).cast(wanted, exact=True)
    return None


@lowering("Cast", keeps_precision=True)
def comparison_with_zero(op: Builder, x: Expr, *, to: int, **_: Any) -> Expr | None:
    if to != BOOL or x.dtype == BOOL:
        return None
    return x > 0 if x.range.low >= 0 and not x.range.nan else ~x.equals(0)


@lowering("Cast", keeps_precision=True)
def choice_of_zero_or_one(op: Builder, x: Expr, *, to: int, **_: Any) -> Expr | None:
    return op.Where(x, op.const(1, ir.DataType(to)), 0) if x.dtype == BOOL and to != BOOL else None


@lowering("Cast", keeps_precision=True)
def truncation(op: Builder, x: Expr, *, to: int, **_: Any) -> Expr | None:
    wanted = ir.DataType(to)
    if not x.is_float or kind(wanted) != "int":
        return None
    if EXACT_CAST in op.node.meta or x.range.fits(wanted):
        # The values are right already. These nodes let anyone who reads the result see that they are.
        x = op.Floor(x)
        low, high = exact_integers(wanted)
        return (x if wanted in (INT32, INT64) else x.clip(low, min(high, 2**32 - 256))).cast(
            wanted, exact=True
        )
    whole = truncated(x)
    return integers.wrapped(whole, wanted) if wanted.bitwidth < 32 else whole.cast(wanted, exact=True)


@lowering("Cast", keeps_precision=True)
def wrap_around(op: Builder, x: Expr, *, to: int, **_: Any) -> Expr | None:
    wanted = ir.DataType(to)
    if not x.is_integer or kind(wanted) != "int" or x.range.fits(wanted) or EXACT_CAST in op.node.meta:
        return None
    return integers.wrapped(x, wanted)


@lowering("Cast", keeps_precision=True)
def rounding(op: Builder, x: Expr, *, to: int, saturate: int, round_mode: str) -> Expr | None:
    wanted = ir.DataType(to)
    if kind(wanted) != "float" or wanted.bitwidth >= 32 or x.dtype != FLOAT32 or EXACT_CAST in op.node.meta:
        return None
    if wanted.bitwidth == 16 and _only_feeds_layers(op.result.value):
        return _overflowing(x, wanted).cast(wanted, exact=True)
    return rounded_to(x, wanted, bool(saturate)).cast(wanted, exact=True)


@lowering("BitCast", keeps_precision=True)
def reinterpreted_integers(op: Builder, x: Expr, *, to: int) -> Expr:
    require(
        x.dtype == to or not (x.is_float or kind(ir.DataType(to)) == "float"),
        "the bits of a float cannot be read",
    )
    return x.cast(ir.DataType(to))


@lowering("Identity", keeps_precision=True)
def identity_cast(op: Builder, x: Expr) -> Expr:
    """An output that equals another value needs some node of its own."""
    inner = x.made_by("Cast") if x.dtype == INT64 else None  # Not every consumer can read what it can make.
    source = x if inner is None else op.operands(inner)[0]
    marks = {KEEP: True, **({EXACT_CAST: True} if inner and EXACT_CAST in inner.meta else {})}
    return op.emit("Cast", [source], {"to": x.dtype}, meta=marks)[0]
