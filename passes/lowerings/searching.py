"""Binary search, for many questions at once and with gathers alone."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ir_tools.dtypes import INT32
from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr

_MOST_WAYS = 8
"""Into how many parts a step divides what is left. More would save nodes, and multiply the work."""


def count_leading(op: Builder, length: int, rank: int, holds: Callable[[Expr], Expr]) -> Expr:
    """For each question, the number of positions below `length` at which it holds. Those come first.

    The questions have that rank. `holds` gets int32 positions, with one more axis in front.
    """
    steps = max(math.ceil(math.log(length + 1, _MOST_WAYS) - 1e-9), 1)
    ways = next(n for n in range(2, _MOST_WAYS + 2) if n**steps > length)
    count = op.const(0, INT32)
    for stride in (ways**step for step in reversed(range(steps))):
        probes = op.Min(count + (np.arange(1, ways) * stride - 1).reshape(-1, *[1] * rank), length - 1)
        count = count + holds(probes).cast(INT32).sum(0, keepdims=False) * stride
    return op.Min(count, length)


def count_up_to(ascending: Expr, bounds: Expr) -> Expr:
    """How many elements of a sorted vector are at most each of the bounds, which are whole numbers."""
    above = bounds + 1
    return count_leading(
        ascending.op, ascending.length(0), bounds.rank, lambda at: ascending.take(at) < above
    )
