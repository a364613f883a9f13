"""One transfer function per operator: the interval of its first output, from those of its inputs.

`EXACT` functions give values that are stored as they are. `ROUNDED` ones give the mathematical result, which
then wraps around or is rounded.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from ir_tools import operators
from ir_tools.constants import array_of
from ir_tools.dtypes import BOOL, FLOAT_TYPES, holds_all, kind
from ir_tools.graphs import producer
from ir_tools.ranges.interval import ANYTHING, Interval, Number, of_array, of_type
from ir_tools.ranges.sizes import ANY_LENGTH, LONGEST_AXIS, SizeBounds
from ir_tools.symbolic import dims_of, divide, element_count, product

ZERO, ONE = Interval(0, 0), Interval(1, 1)
_ANY_COUNT = Interval(0, 2**63 - 1)


class Site:
    """A node, with the intervals of its inputs on demand."""

    def __init__(self, node: ir.Node, interval_of: Callable[[ir.Value], Interval], sizes: SizeBounds) -> None:
        self.node, self.of, self.sizes = node, interval_of, sizes
        self.is_float = node.outputs[0].dtype in FLOAT_TYPES

    def value(self, index: int) -> ir.Value | None:
        return self.node.inputs[index] if index < len(self.node.inputs) else None

    def get(self, index: int, default: Interval) -> Interval:
        value = self.value(index)
        return default if value is None else self.of(value)

    def __getitem__(self, index: int) -> Interval:
        return self.get(index, ANYTHING)

    def all(self) -> list[Interval]:
        return [self[index] for index in range(len(self.node.inputs))]

    def length(self, index: int, axis: int) -> Interval:
        value = self.value(index)
        dims = None if value is None else dims_of(value)
        size = dims[axis] if dims and -len(dims) <= axis < len(dims) else None
        return ANY_LENGTH if size is None else self.sizes.length(size)

    def count(self, index: int) -> Interval:
        """Of the elements of an input."""
        value = self.value(index)
        dims = None if value is None else dims_of(value)
        return _ANY_COUNT if dims is None else _ANY_COUNT & self.sizes[product(dims)]

    def longest(self) -> Number:
        value = self.value(0)
        rank = 0 if value is None or value.shape is None else len(value.shape)
        return max((self.length(0, axis).high for axis in range(rank)), default=LONGEST_AXIS)

    def reduced_count(self) -> Interval:
        source = self.value(0)
        before, after = None if source is None else dims_of(source), dims_of(self.node.outputs[0])
        count = None if before is None or after is None else divide(product(before), product(after))
        return _ANY_COUNT if count is None else _ANY_COUNT & self.sizes[count]


Transfer = Callable[[Site], Interval]


def _union(site: Site) -> Interval:
    return functools.reduce(operator.or_, site.all())


def _maximum(a: Interval, b: Interval) -> Interval:
    return replace(a | b, low=max(a.low, b.low))


def _minimum(a: Interval, b: Interval) -> Interval:
    return -_maximum(-a, -b)


def _clip(site: Site) -> Interval:
    if site.node.attributes:
        return ANYTHING
    return _minimum(_maximum(site[0], site.get(1, site[0])), site.get(2, Interval(math.inf, math.inf)))


def _rounded(down: Callable[[float], int], up: Callable[[float], int]) -> Transfer:
    def transfer(site: Site) -> Interval:
        x = site[0]
        low, high = (
            f(bound) if math.isfinite(bound) else bound for f, bound in ((down, x.low), (up, x.high))
        )
        return Interval(low, high, True, x.nan)

    return transfer


def _cast(site: Site) -> Interval:
    source, to = site.value(0), site.node.outputs[0].dtype
    if source is None or source.dtype is None or to is None or kind(source.dtype) == "other":
        return of_type(to)
    x = site[0]
    if holds_all(to, source.dtype):
        return x
    if to == BOOL:
        return ONE if x.low > 0 or x.high < 0 else ZERO if x.within(0, 0) else of_type(BOOL)
    if kind(to) == "int":  # NaN has no defined integer.
        x = replace(_rounded(math.trunc, math.trunc)(site), nan=False)
        if to == ir.DataType.INT64 and kind(source.dtype) == "float" and x.low < 2**63 and x.high > -(2**63):
            x &= of_type(to)  # Nor has a float beyond it.
    return x.stored_as(to)


def _decided(holds: bool, fails: bool, site: Site) -> Interval:
    if site[0].nan or site[1].nan:
        holds = False
    return ONE if holds else ZERO if fails else of_type(BOOL)


def _equal(site: Site) -> Interval:
    a, b = site[0], site[1]
    return _decided(a.low == a.high == b.low == b.high, a.high < b.low or b.high < a.low, site)


def _below(first: int, second: int, strict: bool) -> Transfer:
    def transfer(site: Site) -> Interval:
        a, b = site[first], site[second]
        if strict:
            return _decided(a.high < b.low, a.low >= b.high, site)
        return _decided(a.high <= b.low, a.low > b.high, site)

    return transfer


def _where(site: Site) -> Interval:
    test = producer(site.value(0), *operators.COMPARISONS)
    # No comparison holds of a NaN.
    chosen = replace(site[1], nan=False) if test is not None and site.value(1) in test.inputs else site[1]
    return chosen if site[0] == ONE else site[2] if site[0] == ZERO else chosen | site[2]


def _scatter(site: Site) -> Interval:
    reduction = site.node.attributes.get_string("reduction", "none")
    if reduction in ("none", "max", "min"):
        return site[0] | site[2]
    updates = site.value(2)
    count = None if updates is None else element_count(updates)
    if reduction == "add" and count is not None:
        return _accumulated(site, site[0] + site[2] * Interval(0, count), count).stored_as(
            site.node.outputs[0].dtype
        )
    return of_type(site.node.outputs[0].dtype)


def _extreme(site: Site) -> Interval:
    """PyTorch writes `min(a, b)` of two sizes as the least of their concatenation."""
    if not site.reduced_count().low:
        return of_type(site.node.outputs[0].dtype)
    concat = producer(site.value(0), "Concat")
    if concat is None or site.is_float or element_count(site.node.outputs[0]) != 1:
        return site[0]
    parts = [site.of(part) for part in concat.inputs if part is not None and element_count(part)]
    return site[0] & functools.reduce(_maximum if site.node.op_type == "ReduceMax" else _minimum, parts)


def _shape(site: Site) -> Interval:
    source = site.value(0)
    if source is None or not source.shape:
        return Interval(0, LONGEST_AXIS)
    attributes = site.node.attributes
    axes = range(len(source.shape))[attributes.get_int("start", 0) : attributes.get_int("end")]
    return functools.reduce(operator.or_, (site.length(0, axis) for axis in axes or [0]))


def _fill(site: Site) -> Interval:
    tensor = site.node.attributes.get_tensor("value")
    return ZERO if tensor is None else of_array(tensor.numpy(), tensor.dtype)


def _position(site: Site, default_axis: int) -> Interval:
    return Interval(0, max(site.length(0, site.node.attributes.get_int("axis", default_axis)).high - 1, 0))


def _divide(site: Site) -> Interval:
    a, b = site[0], site[1]
    if site.is_float:
        if not (a.finite and b.finite) or b.low <= 0 <= b.high:
            return ANYTHING
        corners = [x / y for x in (a.low, a.high) for y in (b.low, b.high)]
        return Interval(min(corners), max(corners), integral=False)
    divisors = [int(y) for y in (b.low, b.high, -1, 1) if y and b.low <= y <= b.high] or [1]
    quotients = [abs(int(x)) // abs(y) * (1 if x * y > 0 else -1) for x in (a.low, a.high) for y in divisors]
    return Interval(min(quotients), max(quotients))


def _modulo(site: Site) -> Interval:
    if site.is_float:
        return ANYTHING
    a, b = site[0], site[1]
    most = max(b.magnitude - 1, 0)
    if site.node.attributes.get_int("fmod", 0):
        return Interval(max(min(a.low, 0), -most), min(max(a.high, 0), most))
    return Interval(min(b.low + 1, 0), max(b.high - 1, 0))


def _power(site: Site) -> Interval:
    base, exponent = site[0], site[1]
    if not (base.finite and exponent.integral and exponent.within(0, 64)):
        even = exponent.low == exponent.high and exponent.finite and exponent.low % 2 == 0
        return replace(ANYTHING, low=0) if base.low >= 0 or even else ANYTHING
    if base.magnitude > 2**15 and site.is_float:
        return replace(ANYTHING, low=0) if base.low >= 0 else ANYTHING
    most = max(base.magnitude, 1) ** int(exponent.high)
    even = exponent.low == exponent.high and exponent.low % 2 == 0
    # Runtimes compute a float power through exp and log, which need not give a whole number.
    return Interval(0 if base.low >= 0 or even else -most, most, not site.is_float)


def _multiply(site: Site) -> Interval:
    product = site[0] * site[1]
    return replace(product, low=max(product.low, 0)) if site.value(0) is site.value(1) else product


def _accumulated(site: Site, total: Interval, count: Number) -> Interval:
    """Allows for the rounding errors that pile up in a long floating sum."""
    dtype = site.node.outputs[0].dtype
    if not site.is_float or dtype is None or total.fits(dtype):
        return total
    if not total.finite or dtype.bitwidth < 32 or count > 2**20:
        return Interval(0 if total.low >= 0 else -math.inf, math.inf, total.integral, True)
    slack = total.magnitude / 4
    return replace(
        total, low=max(total.low - slack, 0) if total.low >= 0 else total.low - slack, high=total.high + slack
    )


def _sum_of(terms: Callable[[Interval], Interval]) -> Transfer:
    return lambda site: _accumulated(site, terms(site[0]) * site.reduced_count(), site.reduced_count().high)


def _running_sum(site: Site) -> Interval:
    axis = array_of(site.value(1))
    count = site.longest() if axis is None else site.length(0, int(axis.item())).high
    return _accumulated(
        site, site[0] * Interval(0 if site.node.attributes.get_int("exclusive") else 1, count), count
    )


def _product(site: Site) -> Interval:
    x = site[0]
    count = site.longest() if site.node.op_type == "CumProd" else site.reduced_count().high
    if site.is_float or (x.magnitude > 1 and count > 64):
        return ANYTHING
    most = max(x.magnitude, 1) ** min(int(count), 64)
    return Interval(0 if x.low >= 0 else -most, most)


def _contraction(site: Site, a: Interval, b: Interval, count: Interval) -> Interval:
    return _accumulated(site, a * b * count, count.high)


def _matmul(site: Site) -> Interval:
    if site.is_float and not site[0].integral:  # Spares reading the weights.
        return ANYTHING
    total = _contraction(site, site[0], site[1], site.length(0, -1))
    weights = array_of(site.value(1))
    if (
        weights is not None
        and weights.ndim >= 2
        and weights.size
        and site[1].fits(ir.DataType.INT32)
        and site[0].finite
    ):
        most = site[0].magnitude * int(np.abs(weights.astype(np.int64)).sum(-2).max())
        total &= _accumulated(site, Interval(-most, most), weights.shape[-2])
    return total


def _convolution(site: Site, data: Interval, weight: Interval) -> Interval:
    kernel = site.value(1)
    count = kernel and element_count(kernel)
    if not count or not data.integral:
        return ANYTHING
    return _contraction(site, data | ZERO, weight, Interval(0, count // int(site.length(1, 0).high)))


def _conv(site: Site) -> Interval:
    return _convolution(site, site[0], site[1]) + site.get(2, ZERO) if site[0].integral else ANYTHING


def _bitwise(site: Site) -> Interval:
    a, b = site[0], site[1]
    if site.node.op_type == "BitwiseAnd" and max(a.low, b.low) >= 0:
        return Interval(0, min(x.high for x in (a, b) if x.low >= 0))
    span = 2 ** int((a | b).magnitude).bit_length()
    return Interval(0 if min(a.low, b.low) >= 0 else -span, span - 1)


def _shift(site: Site) -> Interval:
    if site.node.attributes.get_string("direction") == "RIGHT":
        return site[0] | ZERO
    return site[0] * Interval(0, 2 ** int(min(max(site[1].high, 0), 64)))


def _bounded(low: float, high: float) -> Transfer:
    return lambda site: Interval(low, high, False, not site[0].finite)


def _rising(function: Callable[[float], float], low: float, high: float) -> Transfer:
    """With room for a kernel that only approximates the function."""

    def transfer(site: Site) -> Interval:
        x = site[0]
        least, most = function(x.low) - 1e-2, function(x.high) + 1e-2
        return Interval(max(low, least), min(high, most), False, not x.finite)

    return transfer


def _exp(site: Site) -> Interval:
    return Interval(0, 2 * math.exp(site[0].high) if site[0].high < 700 else math.inf, False, site[0].nan)


def _sqrt(site: Site) -> Interval:
    x = site[0]
    return Interval(math.sqrt(max(x.low, 0)), math.sqrt(max(x.high, 0)), False, x.nan or x.low < 0)


def _leaky(site: Site, slope: Interval) -> Interval:
    return site[0] if slope == ONE else site[0] | (site[0] * slope).stored_as(site.node.outputs[0].dtype)


EXACT: dict[str, Transfer] = {
    **dict.fromkeys(operators.SELECTIONS | {"TopK", "Unique", "MaxPool", "GlobalMaxPool"}, lambda s: s[0]),
    **dict.fromkeys(("ReduceMax", "ReduceMin"), _extreme),
    **dict.fromkeys(("Trilu", "CenterCropPad", "MaxUnpool"), lambda s: s[0] | ZERO),
    **dict.fromkeys(("Scatter", "ScatterElements", "ScatterND"), _scatter),
    **dict.fromkeys(("ArgMax", "ArgMin"), lambda s: _position(s, 0)),
    "Concat": _union,
    "TensorScatter": lambda s: s[0] | s[1],
    "Where": _where,
    "Pad": lambda s: ANYTHING if "value" in s.node.attributes else s[0] | s.get(2, ZERO),
    "OneHot": lambda s: s[2],
    "Max": lambda s: functools.reduce(_maximum, s.all()),
    "Min": lambda s: functools.reduce(_minimum, s.all()),
    "Clip": _clip,
    "Relu": lambda s: _maximum(s[0], ZERO),
    "PRelu": lambda s: _leaky(s, s[1]),
    "Sign": lambda s: Interval(-1 if s[0].low < 0 else 0, 1 if s[0].high > 0 else 0, True, s[0].nan),
    "Floor": _rounded(math.floor, math.floor),
    "Ceil": _rounded(math.ceil, math.ceil),
    "Round": _rounded(math.floor, math.ceil),
    "Cast": _cast,
    "CastLike": _cast,
    "Equal": _equal,
    "Less": _below(0, 1, strict=True),
    "Greater": _below(1, 0, strict=True),
    "LessOrEqual": _below(0, 1, strict=False),
    "GreaterOrEqual": _below(1, 0, strict=False),
    "Not": lambda s: ONE - s[0],
    "And": lambda s: _minimum(s[0], s[1]),
    "Or": lambda s: _maximum(s[0], s[1]),
    "Shape": _shape,
    "Size": lambda s: s.count(0),
    "ConstantOfShape": _fill,
    "EyeLike": lambda s: Interval(0, 1),
    "NonZero": lambda s: Interval(0, max(s.longest() - 1, 0)),
    "NonMaxSuppression": lambda s: Interval(0, max(s.length(1, axis).high for axis in range(3))),
    "SequenceLength": lambda s: Interval(0, LONGEST_AXIS),
}

ROUNDED: dict[str, Transfer] = {
    "Add": lambda s: s[0] + s[1],
    "Sub": lambda s: s[0] - s[1],
    "Sum": lambda s: _accumulated(s, functools.reduce(operator.add, s.all()), len(s.node.inputs)),
    "Mul": _multiply,
    "Div": _divide,
    "Mod": _modulo,
    "Pow": _power,
    "Neg": lambda s: -s[0],
    "Abs": lambda s: abs(s[0]),
    "Range": lambda s: replace(s[0] | s[1], integral=s[0].integral and s[2].integral),
    "ReduceSum": _sum_of(lambda x: x),
    "ReduceL1": _sum_of(abs),
    "ReduceSumSquare": _sum_of(lambda x: abs(x) * abs(x)),
    "ReduceMean": lambda s: replace(ANYTHING, low=0) if s[0].low >= 0 else ANYTHING,
    "ReduceProd": _product,
    "CumProd": _product,
    "CumSum": _running_sum,
    "MatMul": _matmul,
    "MatMulInteger": lambda s: _contraction(s, s[0] - s.get(2, ZERO), s[1] - s.get(3, ZERO), s.length(0, -1)),
    "Conv": _conv,
    "ConvInteger": lambda s: _convolution(s, s[0] - s.get(2, ZERO), s[1] - s.get(3, ZERO)),
    **dict.fromkeys(("BitwiseAnd", "BitwiseOr", "BitwiseXor"), _bitwise),
    "BitwiseNot": lambda s: -s[0] - ONE,
    "BitShift": _shift,
    **dict.fromkeys(("HardSigmoid", "Softmax"), _bounded(0, 1)),
    "Sigmoid": _rising(lambda x: (math.tanh(x / 2) + 1) / 2, 0, 1),
    "Tanh": _rising(math.tanh, -1, 1),
    **dict.fromkeys(("Erf", "Sin", "Cos", "Softsign"), _bounded(-1, 1)),
    "Exp": _exp,
    "Sqrt": _sqrt,
    "Softplus": lambda s: replace(ANYTHING, low=0),
}


def later_output(site: Site, index: int) -> Interval:
    """The interval of an output after the first."""
    op_type, source = site.node.op_type, site.value(0)
    if op_type == "Split":
        return site[0]
    if op_type == "TopK":
        return _position(site, -1)
    count = source and element_count(source)
    if op_type in ("MaxPool", "Unique") and count:
        return Interval(0, count)
    return of_type(site.node.outputs[index].dtype)
