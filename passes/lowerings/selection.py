"""Where, Min, Max, Clip, comparisons and logic."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator

import ml_dtypes
import numpy as np

from ir_tools.dtypes import BOOL, FLOAT32_MAX, INT32, exact_integers, type_name
from passes.declined import require
from passes.lowerings.elementwise import broadcast_to_result
from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr
from passes.rewriting.rule import lowering

_LARGEST_INDEX_CONSTANT = 4096


def position_terms(shape: tuple[int, ...], *strides: list[int]) -> Iterator[list[np.ndarray]]:
    """Small arrays that broadcast and add up to each element's flat position, one per list of strides.

    One array of positions would be as large as the tensor.
    """
    rank, axes = len(shape), list(range(len(shape)))
    while axes:
        group = [axes.pop()]
        while axes and math.prod(shape[a] for a in (*group, axes[-1])) <= _LARGEST_INDEX_CONSTANT:
            group.append(axes.pop())
        grids = {a: np.arange(shape[a]).reshape(-1, *[1] * (rank - 1 - a)) for a in group}
        yield [np.asarray(sum(grids[a] * each[a] for a in group if each[a])) for each in strides]


def strides_of(shape: tuple[int, ...], rank: int) -> list[int]:
    """Row-major strides, with zeros along the axes that broadcast."""
    shape = (1,) * (rank - len(shape)) + shape
    return [0 if size == 1 else math.prod(shape[axis + 1 :]) for axis, size in enumerate(shape)]


@lowering("Where")
def where_of_booleans(op: Builder, condition: Expr, a: Expr, b: Expr) -> Expr | None:
    return (condition & a) | (~condition & b) if a.dtype == BOOL else None


@lowering("Where")
def where_of_finite_values(op: Builder, condition: Expr, a: Expr, b: Expr) -> Expr | None:
    """Multiplying by a mask is exact only when neither side can hold an infinity or NaN."""
    if a.dtype == BOOL or not (a.range.finite and b.range.finite):
        return None
    mask = condition.cast(a.dtype)
    terms = [x * (mask if x is a else 1 - mask) for x in (a, b) if not x.is_all(0)] or [a]
    both = a.range | b.range
    result = terms[0] + terms[1] if len(terms) == 2 else terms[0]
    return broadcast_to_result(op, result.assume(both.low, both.high, integral=both.integral))


@lowering("Where")
def where_by_gather(op: Builder, condition: Expr, a: Expr, b: Expr) -> Expr:
    """Picks each element from both sides laid end to end, which is exact for any value."""
    shape, mask = op.result.shape, condition.cast(op.counting_type)
    reason = f"its operands have more elements than {type_name(mask.dtype)} can index"
    require(a.size + b.size <= exact_integers(mask.dtype)[1], reason)
    index, offset = None, b.size
    for of_a, of_b in position_terms(shape or (1,), *(strides_of(x.shape, len(shape) or 1) for x in (a, b))):
        step, offset = of_a - of_b + offset, 0
        if step.any():
            term = mask * (step if np.ptp(step) else step.flat[0])
            index = term if index is None else index + term
        if of_b.any():
            index = index + of_b  # type: ignore[operator]
    assert index is not None
    pool = op.concat([b.reshape(-1), a.reshape(-1)], 0)
    return broadcast_to_result(op, pool.take(index.assume(0, pool.size - 1).cast(INT32, exact=True)))


@lowering("Min", "Max")
def pairwise(op: Builder, *operands: Expr) -> Expr | None:
    return functools.reduce(lambda a, b: op.again(a, b)[0], operands) if len(operands) > 2 else None


@lowering("Min", "Max")
def extreme_by_clip(op: Builder, a: Expr, b: Expr) -> Expr | None:
    is_max = op.node.op_type == "Max"
    for x, bound in ((a, b), (b, a)):
        if x.is_integer and not x.is_static and bound.is_constant and bound.sizes == ():
            return op.Clip(x, bound) if is_max else op.Clip(x, None, bound)
        if not (bound.is_constant and bound.size == 1 and bound.range.finite and x.is_float):
            continue
        if bound.is_all(0):
            return broadcast_to_result(op, op.Relu(x) if is_max else -op.Relu(-x))
        if (x.range.high if is_max else -x.range.low) <= FLOAT32_MAX:  # Clip would cap an infinity.
            limits = (bound.item(), FLOAT32_MAX) if is_max else (-FLOAT32_MAX, bound.item())
            return broadcast_to_result(op, x.clip(*limits))
    return None


@lowering("Min", "Max")
def extreme_by_reduction(op: Builder, a: Expr, b: Expr) -> Expr:
    reductions = [node for node in op.rewriter.being_replaced() if node.op_type in ("ReduceMax", "ReduceMin")]
    require(len(reductions) < 2, "it would go round in a circle, with one more axis each time")
    pair = op.stack([broadcast_to_result(op, x) for x in (a, b)])
    return pair.reduce(f"Reduce{op.node.op_type}", 0, keepdims=False)


@lowering("Min", "Max")
def extreme_by_where(op: Builder, a: Expr, b: Expr) -> Expr:
    return op.Where(a > b if op.node.op_type == "Max" else a < b, a, b)


@lowering("Clip")
def clip_with_both_bounds(op: Builder, x: Expr, low: Expr | None, high: Expr | None) -> Expr | None:
    if low is not None and high is not None:
        return op.Clip(x, low.reshape(), high.reshape()) if low.rank or high.rank else None
    if x.is_float:
        largest = float(ml_dtypes.finfo(x.dtype.numpy()).max)
        least, most = -largest, largest
    else:
        least, most = exact_integers(x.dtype)
    return x if low is high else op.Clip(x, least if low is None else low, most if high is None else high)


@lowering("Clip")
def clip_by_extremes(op: Builder, x: Expr, low: Expr | None, high: Expr | None) -> Expr:
    x = x if low is None or low.is_all(-math.inf) else op.Max(x, low.reshape())
    return x if high is None or high.is_all(math.inf) else op.Min(x, high.reshape())


@lowering("LessOrEqual", "GreaterOrEqual")
def inclusive_comparison(op: Builder, a: Expr, b: Expr) -> Expr:
    if op.node.op_type == "GreaterOrEqual":
        a, b = b, a
    return (a < b) | a.equals(b) if a.range.nan or b.range.nan else ~(a > b)


@lowering("Less", "Greater")
def mirrored_comparison(op: Builder, a: Expr, b: Expr) -> Expr:
    return b > a if op.node.op_type == "Less" else b < a


@lowering("Not")
def logical_not(op: Builder, x: Expr) -> Expr:
    return x.cast(op.counting_type) < 1


@lowering("Or", "Xor")
def logic_by_choosing(op: Builder, a: Expr, b: Expr) -> Expr | None:
    chosen = op.Where(a, a if op.node.op_type == "Or" else ~b, b)
    return chosen if chosen.made_by("Where") else None


@lowering("And", "Or", "Xor")
def logic_by_counting(op: Builder, a: Expr, b: Expr) -> Expr:
    count = a.cast(op.counting_type) + b.cast(op.counting_type)
    return count.equals(1) if op.node.op_type == "Xor" else count > (1 if op.node.op_type == "And" else 0)


@lowering("Xor", "Equal")
def one_but_not_both(op: Builder, a: Expr, b: Expr) -> Expr | None:
    if a.dtype != BOOL:
        return None
    return (a | b) & ~(a & b) if op.node.op_type == "Xor" else ~(a | b) | (a & b)
