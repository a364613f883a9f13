"""Sin, Cos and Tan of any angle, for a consumer whose own are rough or lose a large angle's last digits."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from ir_tools.dtypes import FLOAT32, INT32
from passes.lowerings.elementary import polynomial
from passes.lowerings.last_bits import leading_half
from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr
from passes.rewriting.rule import lowering

_PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494459230781640628620899")
# A minimax fit of sin(pi x) / x in x^2, on [0, 0.5].
_SINE = (3.14159264, -5.16770968, 2.55006972, -0.598242067, 0.0775602552)
_WHOLE_FROM = 24
"""A float32 of over 2^(24 + k) is a multiple of 2^k."""
_EXPONENTS = 104
_NOTE = "Sin and Cos are a polynomial of the exactly reduced angle, with an absolute error under 3e-6"


def _pieces(number: Fraction) -> list[float]:
    """Two floats of 12 bits and a third, which add up to the number."""
    pieces = []
    for bits in (12, 12, 24):
        fraction, exponent = math.frexp(number)
        pieces.append(math.ldexp(round(fraction * 2**bits), exponent - bits))
        number -= Fraction(pieces[-1])
    return pieces


def _factors(x: Expr, period: Fraction) -> tuple[Expr, list[Expr]]:
    """A number under 2^26, and the pieces of what to multiply it by for x / period less whole turns."""
    if x.range.magnitude <= 2 ** (_WHOLE_FROM + 1):
        return x, [x.like(piece) for piece in _pieces(1 / period)]
    op, shifts = x.op, range(_EXPONENTS)
    size = abs(x).clip(2.0**_WHOLE_FROM, 2.0**127)
    shift = op.Floor(op.Log(size) * (1 / math.log(2)) - (_WHOLE_FROM - 0.5)).clip(0, _EXPONENTS - 1)
    if x.range.nan and not op.rewriter.lenient_indices:
        shift = op.Where(shift > 0, shift, 0)  # A NaN would lead outside the tables.
    index = shift.cast(INT32, exact=True)
    table = np.array([_pieces((2**k / period + Fraction(1, 2)) % 1 - Fraction(1, 2)) for k in shifts])
    return x * x.like([2.0**-k for k in shifts]).take(index), [x.like(each).take(index) for each in table.T]


def _fraction(x: Expr) -> Expr:
    return x - x.op.Floor(x + 0.5)


def _turns(x: Expr, period: Fraction) -> Expr:
    """x / period, less the nearest whole number. The large products are exact, so no digit is lost."""
    may_be_long = x.range.magnitude > 2**12
    x, (first, second, third) = _factors(x, period)
    high = leading_half(x)
    low = x - high
    middle = [_fraction(term) if may_be_long else term for term in (high * second, low * first)]
    return _fraction(_fraction(_fraction(high * first) + middle[0] + middle[1]) + (low * second + x * third))


def _sine_of_half_turns(x: Expr) -> Expr:
    return x * polynomial(x * x, _SINE)


@lowering("Sin", "Cos", approximation=_NOTE)
def sine_by_polynomial(op: Builder, x: Expr) -> Expr | None:
    if x.dtype != FLOAT32:
        return None
    turns = _turns(x, 2 * _PI)
    if op.node.op_type == "Cos":  # In this form it is right to the last bit near 1.
        half = _sine_of_half_turns(turns)
        return half * half * -2 + 1
    return _sine_of_half_turns((turns.clip(-0.25, 0.25) * 2 - turns) * 2)


@lowering(
    "Tan",
    approximation="Tan is a ratio of polynomials, and as exact as for an angle that is off by 2e-6",
    final=True,
)
def tangent_by_polynomials(op: Builder, x: Expr) -> Expr | None:
    if x.dtype != FLOAT32:
        return None
    half_turns = _turns(x, _PI)
    return _sine_of_half_turns(half_turns) / _sine_of_half_turns(0.5 - abs(half_turns))


@lowering("Tan")
def tangent(op: Builder, x: Expr) -> Expr:
    return op.Sin(x) / op.Cos(x)


@lowering("Asin", "Acos")
def arcsine(op: Builder, x: Expr) -> Expr:
    if op.node.op_type == "Acos":
        return op.Atan(op.Sqrt(1 - x) / op.Sqrt(1 + x)) * 2
    return op.Atan(x / (op.Sqrt((1 - x) * (1 + x)) + 1)) * 2
