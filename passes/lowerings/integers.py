"""Exact integer arithmetic, in floats where the ranges allow it and in wider integers otherwise."""

from __future__ import annotations

import onnx_ir as ir

from ir_tools.dtypes import (
    FLOAT32,
    FLOAT32_EXACT,
    INT16,
    INT32,
    INT64,
    UINT16,
    exact_integers,
    holds_all,
    type_name,
)
from ir_tools.needs import Need
from ir_tools.ranges import Interval
from ir_tools.ranges.interval import of_type
from passes.declined import Declined, require
from passes.rewriting import remedies
from passes.rewriting.builder import Builder
from passes.rewriting.expr import EXACT_CAST, Expr
from passes.rewriting.rule import lowering

_SAFE_DIVIDEND = 2**20
"""Below this, half a unit outweighs the error of a GPU's division."""


def too_wide(op: Builder, what: str, interval: Interval, dtype: ir.DataType) -> Declined:
    low, high = exact_integers(dtype)
    visiting = op.rewriter.visiting or op.node
    remedy = remedies.declare_ranges(filter(None, visiting.inputs), op.ranges)
    return Declined(
        f"{what} has the range {interval}, and {type_name(dtype)} is exact only in [{low}, {high}]", remedy
    )


def is_held_in(x: Expr, dtype: ir.DataType) -> bool:
    """Whether casting these integers to `dtype` changes none of them."""
    if holds_all(dtype, x.dtype):
        return True
    cast = x.made_by("Cast")
    if cast is not None and EXACT_CAST in cast.meta and x.op.operands(cast)[0].dtype == dtype:
        return True
    return x.range.fits(dtype)


def held_in(x: Expr, dtype: ir.DataType, *, saturate: bool = False) -> Expr:
    """The same integers in another type. `saturate` is for a constant that is only compared with."""
    if is_held_in(x, dtype):
        return x.cast(dtype, exact=True)
    if saturate and x.is_constant:
        low, high = exact_integers(dtype)
        others = [other for other in x.op.operands(x.op.node) if other is not None and not other.is_constant]
        if all(other.range.within(low + 1, high - 1) for other in others):
            limits = x.range
            return x.op.const(
                x.array.clip(max(low, limits.low), min(high, limits.high)).clip(low, high), dtype
            )
    raise too_wide(x.op, repr(x.value.name) if x.value.name else "an operand", x.range, dtype)


def may_be_rounded(op: Builder) -> bool:
    """Whether the node's readers only clip its result, compare it with a small number or make it a float."""
    has_readers = op.rewriter.originals.get(op.node, op.node).graph is not None
    return has_readers and not op.readers_need(Need.WHOLE)


def _may_wrap(op: Builder, interval: Interval) -> bool:
    """A whole float32 inside a type stays short of its ends by more than a small step."""
    dtype = op.result.dtype
    if op.node.op_type in ("Add", "Sub"):
        large, step = sorted(op.operands(op.node), key=lambda x: -x.range.magnitude)
        if is_held_in(large, FLOAT32) and step.range.magnitude < 2.0 ** (dtype.bitwidth - 25):
            return False
    return not interval.fits(dtype)


def _rounds_once(op: Builder) -> bool:
    """Or nearly: in a sum of terms of one sign, no error is larger than that of rounding the total."""
    if op.node.op_type in (
        "Add",
        "Sub",
        "Mul",
        "Neg",
        "Abs",
        "ReduceProd",
        "CumProd",
        "ReduceL1",
        "ReduceSumSquare",
    ):
        return True
    if op.node.op_type in ("MatMulInteger", "ConvInteger"):
        return False
    terms = op.operands(op.node)[: 1 if op.node.op_type in ("ReduceSum", "CumSum") else None]
    return all(x is None or x.range.low >= 0 for x in terms)


def exact_span(op: Builder, holder: ir.DataType) -> Interval:
    """The range of the node's result before it wraps around.

    Declines unless `holder` is exact enough for it.
    """
    node, result = op.node, op.result
    interval = op.ranges.before_wrapping(node)
    if interval.fits(holder):
        return interval
    if node.op_type in ("Add", "Sub", "Mul") and result.dtype.bitwidth >= 32 and result.range.fits(holder):
        return result.range
    if holder == FLOAT32 and not _may_wrap(op, interval) and _rounds_once(op) and may_be_rounded(op):
        return interval & of_type(result.dtype)
    raise too_wide(op, repr(result.value.name) if result.value.name else "the result", interval, holder)


def result_from(op: Builder, computed: Expr) -> Expr:
    """The node's integer result, given the same computed in a type that is exact over a smaller span."""
    interval = exact_span(op, computed.dtype)
    return wrapped(computed.assume(interval.low, interval.high), op.result.dtype)


def workable(x: Expr) -> Expr:
    """Integers in a type to do bit arithmetic in: float32 if that is exact, as every target has it."""
    if x.is_float or is_held_in(x, FLOAT32):
        return x.cast(FLOAT32, exact=True)
    return x if x.dtype in (INT32, INT64) else held_in(x, INT64)


def _shifted_down(x: Expr, powers: Expr) -> Expr:
    """floor(x / powers), for powers of two."""
    if x.is_float:
        return x.op.Floor(x * x.like(1 / powers.array) if powers.is_constant else x / powers)
    return (x - x.op.Mod(x, powers)) / powers


def _low_bits(x: Expr, modulus: int) -> Expr:
    bits = x - _shifted_down(x, x.like(modulus)) * modulus if x.is_float else x.op.Mod(x, modulus)
    return bits.assume(0, modulus - 1)


def wrapped(x: Expr, dtype: ir.DataType) -> Expr:
    """Whole numbers as `dtype`, wrapping around as a two's complement integer does."""
    low, high = exact_integers(dtype)
    if not x.range.within(low, high):
        x = workable(x)
        if not x.is_float and dtype.bitwidth == 32:
            x = x.cast(INT64)
        if not holds_all(x.dtype, dtype) or dtype.bitwidth == 64:
            raise too_wide(x.op, "a value that wraps around", Interval(low, high), x.dtype)
        x = _low_bits(x, high - low + 1)
        if low:
            x = x - (x > high).cast(x.dtype) * (high - low + 1)
    return x.assume(low, high).cast(dtype, exact=True)


def _magnitude_and_sign(x: Expr) -> tuple[Expr, Expr | None]:
    return (x, None) if x.range.low >= 0 else (abs(x), (x < 0).cast(x.dtype) * -2 + 1)


def _quotient(op: Builder, a: Expr, b: Expr) -> Expr:
    """a / b rounded toward zero, for whole numbers in float32."""
    (top, top_sign), (bottom, bottom_sign) = _magnitude_and_sign(a), _magnitude_and_sign(b)
    most, inverse = a.range.magnitude, 1 / bottom
    if most < _SAFE_DIVIDEND:
        quotient = op.Floor((top + 0.5) * inverse)
    else:
        if most > FLOAT32_EXACT // 2 and not (op.node.op_type == "Div" and may_be_rounded(op)):
            raise too_wide(op, "twice the dividend", a.range * Interval(2, 2), FLOAT32)
        quotient = op.Floor(top * inverse)
        rest = top - quotient * bottom
        quotient = quotient + op.Floor((rest + 0.5) * inverse)
    quotient = quotient.assume(0, most)
    for sign in (top_sign, bottom_sign):
        quotient = quotient if sign is None else quotient * sign
    return quotient


@lowering("Div")
def integer_division(op: Builder, a: Expr, b: Expr) -> Expr | None:
    if not a.is_integer:
        return None
    quotient = _quotient(op, held_in(a, FLOAT32), held_in(b, FLOAT32))
    exact = op.ranges.before_wrapping(op.node)
    exact &= of_type(a.dtype) if a.dtype.bitwidth >= 32 else exact
    return wrapped(quotient.assume(exact.low, exact.high), a.dtype)


@lowering("Div", final=True)
def integer_division_in_steps(op: Builder, a: Expr, b: Expr) -> Expr | None:
    """For a target that multiplies integers exactly, and divides them as floats.

    Each estimate errs toward zero, so what is left keeps its sign. Two leave less than twice the divisor.
    """
    if not a.is_integer or a.dtype.bitwidth < 32 or is_held_in(a, FLOAT32):
        return None
    a, b = held_in(a, INT32), held_in(b, INT32)
    low, high, span = min(a.range.low, 0), max(a.range.high, 0), op.result.range
    least, most, shrunk = min(span.low, 0), max(span.high, 0), (1 - 2**-21) / b.cast(FLOAT32)
    quotient, rest = a.like(0), a
    for _ in range(2):
        step = (rest.cast(FLOAT32) * shrunk).cast(a.dtype).assume(least, most)
        quotient = (quotient + step).assume(least, most)
        rest = (rest - (step * b).assume(low, high)).assume(low, high)
    # Magnitudes are compared as negatives, since the lowest integer has no positive.
    is_short = (~(op.Min(rest, -rest) > op.Min(b, -b))).cast(a.dtype)
    last = is_short if low == 0 and b.range.low >= 0 else is_short * op.Sign(rest) * op.Sign(b)
    # The Clip changes no value. It shows the bounds to a target's conditions, which trust no `assume`.
    return op.Clip(quotient + last, int(span.low), int(span.high)).cast(op.result.dtype, exact=True)


def _toward_divisor(rest: Expr, b: Expr) -> Expr:
    """Turns a remainder with the dividend's sign into one with the divisor's."""
    if rest.range.low >= 0 and b.range.low >= 0:
        return rest
    opposed = rest < 0 if b.range.low >= 0 else ((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0))
    return rest + opposed.cast(b.dtype) * b


@lowering("Mod")
def integer_remainder(op: Builder, a: Expr, b: Expr, *, fmod: int) -> Expr | None:
    if not a.is_integer:
        return None
    top, bottom = held_in(a, FLOAT32), held_in(b, FLOAT32)
    rest = (top - _quotient(op, top, bottom) * bottom).assume(min(a.range.low, 0), max(a.range.high, 0))
    result = rest if fmod else _toward_divisor(rest, bottom)
    return result.assume(op.result.range.low, op.result.range.high).cast(a.dtype, exact=True)


@lowering("Mod")
def remainder_by_division(op: Builder, a: Expr, b: Expr, *, fmod: int) -> Expr | None:
    if not a.is_integer:
        return None
    rest = a - a / b * b
    return rest if fmod else _toward_divisor(rest, b)


@lowering("Mul")
def product_by_bytes(op: Builder, a: Expr, b: Expr) -> Expr | None:
    """A 16-bit product can pass 2^24 before it wraps around; the products of its bytes cannot."""
    if a.dtype not in (INT16, UINT16):
        return None
    left, right = (_low_bits(x.cast(FLOAT32), 2**16) for x in (a, b))
    high, low = _shifted_down(left, left.like(256)), _low_bits(left, 256)
    return wrapped(_low_bits(high * right, 256) * 256 + _low_bits(low * right, 2**16), a.dtype)


@lowering("Pow")
def integer_power(op: Builder, x: Expr, exponent: Expr) -> Expr | None:
    """Squares and multiplies, one step for each bit that the exponent can have."""
    if not x.is_integer or exponent.range.low == exponent.range.high:
        return None
    require(exponent.range.integral, "an integer cannot be raised exactly to a fraction")
    if not exponent.range.within(0, 63):
        remedy = remedies.declare_ranges([exponent.value], op.ranges)
        raise Declined(f"its exponent has the range {exponent.range}, not one within [0, 63]", remedy)
    rest, result = exponent.cast(FLOAT32), None
    for bit in range(max(int(exponent.range.high).bit_length(), 1)):
        x = x * x if bit else x
        factor = op.Where(_low_bits(_shifted_down(rest, rest.like(2**bit)), 2) > 0, x, 1)
        result = factor if result is None else result * factor
    return result


@lowering("BitwiseNot")
def complement(op: Builder, x: Expr) -> Expr:
    low, high = exact_integers(x.dtype)
    return (-1 if low else high) - x


@lowering("BitwiseAnd", "BitwiseOr", "BitwiseXor")
def bit_by_bit(op: Builder, a: Expr, b: Expr) -> Expr:
    both = a.range | b.range
    count = max(int(both.high).bit_length(), int(-both.low - 1).bit_length() if both.low < 0 else 1)
    require(
        count < 63,
        "its operands can use all 64 bits",
        remedies.declare_ranges([a.value, b.value], op.ranges),
    )
    dtype = FLOAT32 if count < 24 else INT64
    powers = [2**bit for bit in range(count + (both.low < 0))]
    left, right = (
        _low_bits(_shifted_down(held_in(x, dtype).unsqueeze(-1), op.const(powers, dtype)), 2) for x in (a, b)
    )
    bits = left * right
    if op.node.op_type != "BitwiseAnd":
        bits = left + right - (bits if op.node.op_type == "BitwiseOr" else bits * 2)
    weights = [*powers[:-1], -powers[-1]] if both.low < 0 else powers
    total = (bits.assume(0, 1) * weights).sum(-1, keepdims=False)
    return total.assume(op.result.range.low, op.result.range.high).cast(a.dtype, exact=True)


@lowering("BitShift")
def shift(op: Builder, x: Expr, amount: Expr, *, direction: str) -> Expr:
    width, value = x.dtype.bitwidth, workable(x)
    if not value.is_float:
        value = value.cast(INT64)
    # An amount that is negative or too large shifts every bit out, as one equal to the width does.
    count = workable(amount)
    if not amount.range.within(0, width):
        count = op.Where(count < 0, width, count.clip(-1, width)).assume(0, width)
    most = int(min(count.range.high, width))
    require(value.is_float or most < 63, "it can shift by 63 bits or more")
    index = count.cast(INT32, exact=True)
    if direction == "RIGHT":
        if value.is_float:
            shifted = op.Floor(value * value.like([2.0**-bit for bit in range(most + 1)]).take(index))
        else:
            shifted = _shifted_down(value, value.like([2**bit for bit in range(most + 1)]).take(index))
        return shifted.assume(min(x.range.low, 0), max(x.range.high, 0)).cast(x.dtype, exact=True)
    shifted = value * value.like([2**bit if bit < width else 0 for bit in range(most + 1)]).take(index)
    if width < 32 or not value.is_float:
        return shifted if shifted.dtype == x.dtype else wrapped(shifted, x.dtype)
    # A power of two times a float is exact at any size, and so is cutting its top bits off.
    modulus = 2.0**width
    if not shifted.range.within(*exact_integers(x.dtype)):
        require(exact_integers(x.dtype)[0] or x.range.low >= 0, "it wraps around")
        signed = exact_integers(x.dtype)[0] < 0
        turns = op.Floor(shifted * (1 / modulus))
        if signed:
            turns = turns + (~(shifted * (1 / modulus) - turns < 0.5)).cast(FLOAT32)
        shifted = shifted - turns * modulus
    return shifted.assume(*exact_integers(x.dtype)).cast(x.dtype, exact=True)
