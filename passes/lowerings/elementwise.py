"""Arithmetic, powers and rounding."""

from __future__ import annotations

import functools
import math
import operator

import numpy as np

from ir_tools.dtypes import FLOAT32, FLOAT32_MAX, FLOAT64
from passes.declined import require
from passes.lowerings.not_numbers import nan_unless
from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr
from passes.rewriting.rule import lowering

_LARGEST_UNROLLED_POWER = 64


@lowering("Sum")
def chain_of_additions(op: Builder, *terms: Expr) -> Expr:
    return functools.reduce(operator.add, terms)


@lowering("Mean")
def mean_of_operands(op: Builder, *terms: Expr) -> Expr:
    return functools.reduce(operator.add, terms) / len(terms)


@lowering("Neg")
def negation(op: Builder, x: Expr) -> Expr:
    return x * -1


@lowering("Sub")
def sum_with_negation(op: Builder, a: Expr, b: Expr) -> Expr:
    return a + -b


@lowering("Abs")
def absolute_value(op: Builder, x: Expr) -> Expr:
    return x if x.range.low >= 0 else op.Relu(x) + op.Relu(-x)


@lowering("Reciprocal")
def reciprocal(op: Builder, x: Expr) -> Expr:
    return 1 / x


@lowering("Div")
def product_with_reciprocal(op: Builder, a: Expr, b: Expr) -> Expr | None:
    return a * op.Reciprocal(b) if a.is_float else None


@lowering("Sqrt")
def square_root(op: Builder, x: Expr) -> Expr:
    return op.Pow(x, 0.5)


@lowering("Sign")
def sign(op: Builder, x: Expr) -> Expr:
    positive = (x > 0).cast(x.dtype)
    return positive if x.range.low >= 0 else positive - (x < 0).cast(x.dtype)


@lowering("Ceil")
def ceiling(op: Builder, x: Expr) -> Expr:
    return -op.Floor(-x)


@lowering("Round")
def round_half_to_even(op: Builder, x: Expr) -> Expr:
    below = op.Floor(x)
    half = below * 0.5
    nudge = (half - op.Floor(half)) * float(np.finfo(x.dtype.numpy()).eps)  # Tips a tie when `below` is odd.
    return below + (x - below + nudge > 0.5).cast(x.dtype)


def _repeated_product(x: Expr, count: int) -> Expr:
    if count == 1:
        return x
    root = _repeated_product(x, count // 2)
    return root * root * x if count % 2 else root * root


@lowering("Pow")
def constant_power(op: Builder, x: Expr, exponent: Expr) -> Expr | None:
    if not exponent.is_constant or not exponent.is_all(power := exponent.array.flat[0]):
        return None
    if x.is_float and abs(power) == 0.5:
        result = op.Sqrt(x)
    elif abs(power) <= _LARGEST_UNROLLED_POWER and power == int(power) and (x.is_float or power >= 0):
        result = _repeated_product(x, abs(int(power))) if power else x.like(1).expand(*x.dims())
    else:
        return None
    return broadcast_to_result(op, 1 / result if power < 0 else result)


@lowering("Pow", keeps_precision=True)
def exponent_of_same_type(op: Builder, x: Expr, exponent: Expr) -> Expr | None:
    if x.dtype == exponent.dtype or (x.is_integer and exponent.is_float and not exponent.range.integral):
        return None
    if x.is_float and x.dtype.bitwidth < 32:
        return op.Pow(x.cast(FLOAT32), exponent.cast(FLOAT32)).cast(x.dtype, exact=True)
    return op.Pow(x, exponent.cast(x.dtype))


@lowering("Pow")
def power_of_any_base(op: Builder, x: Expr, y: Expr) -> Expr | None:
    """exp(y log |x|), with the sign and the powers of zero put right."""
    if not x.is_float or x.dtype != y.dtype:
        return None
    size = x if x.range.low >= 0 else abs(x)
    magnitude = op.Exp(y * op.Log(size))
    if x.range.low <= 0:
        magnitude = op.Where(x.equals(0), op.Where(y > 0, x.like(0), math.inf), magnitude)
    # Zero times infinity is no number, where the power is 1.
    if y.range.low <= 0 <= y.range.high and not (x.range.low > 0 and x.range.finite):
        magnitude = op.Where(y.equals(0), x.like(1), magnitude)
    if not y.range.finite and size.range.low <= 1 <= size.range.high:
        magnitude = op.Where(size.equals(1), x.like(1), magnitude)
    if x.range.low >= 0:
        return magnitude
    half = y * 0.5
    factor = (half - op.Floor(half)) * -4 + 1
    if not y.range.integral:
        factor = factor + nan_unless(op.Floor(y).equals(y), x.dtype)
    return magnitude * op.Where(x < 0, factor, 1)


def broadcast_to_result(op: Builder, x: Expr) -> Expr:
    """`x` in the shape of the node being replaced."""
    result = op.result
    if x.sizes == result.sizes:
        return x
    if result.is_static:
        return x.expand(*result.shape)
    for operand in op.operands(op.node):
        x = x if operand is None or not operand.rank else op.Expand(x, op.Shape(operand))
    return x


@lowering("IsNaN")
def is_nan(op: Builder, x: Expr) -> Expr:
    return ~x.equals(x)


@lowering("Equal")
def equal_to_itself(op: Builder, a: Expr, b: Expr) -> Expr | None:
    """For a compiler that takes every value to equal itself."""
    return ~op.IsNaN(a) if a.value is b.value and a.is_float and op.has("IsNaN") else None


@lowering("IsInf")
def is_inf(op: Builder, x: Expr, *, detect_negative: int, detect_positive: int) -> Expr:
    require(x.dtype in (FLOAT32, FLOAT64), "it is lowered in float32 or float64")
    if not (detect_negative or detect_positive):
        return x < -math.inf
    size = abs(x) if detect_negative and detect_positive else x if detect_positive else -x
    return size > FLOAT32_MAX if x.dtype == FLOAT32 else size.equals(math.inf)
