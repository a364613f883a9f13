"""Where conversions have gone wrong: NaN that is looked for, magnified errors, and sizes from the data."""

from __future__ import annotations

import numpy as np

from passes.fuzzing.draft import Draft
from passes.fuzzing.recipes.elementwise import activate, condition
from passes.fuzzing.recipes.registry import recipe


@recipe(2)
def imputation(d: Draft) -> None:
    x = d.pick("f", range(1, 5))
    gaps = d.constant(np.where(d.random.random(x.shape[-1]) < 0.3, np.nan, 0), x.dtype)
    y = d.add("Add", x, gaps)
    for _ in range(d.integer(1, 2)):
        match d.choose("activation", "activation", "function", "extreme"):
            case "activation":
                y = activate(d, y)
            case "function":
                y = d.add(d.choose("Exp", "Sin", "Cos", "Sinh", "Asinh", "Atan", "Round", "Abs"), y)
            case _:
                y = d.add(d.choose("Max", "Min"), y, d.partner(x))
    is_gap = d.add("IsNaN", y) if d.chance(0.7) else d.add("Not", d.add("Equal", y, y))
    d.add("Where", is_gap, d.constant(0.5, x.dtype), y)


@recipe()
def masked_selection(d: Draft) -> None:
    x = d.pick("fi", range(1, 4))
    places = d.add("Transpose", d.add("NonZero", condition(d, x)))
    kept = d.add("GatherND", x, places)
    if d.chance(0.7):
        d.add(d.choose("ReduceSum", "ReduceProd", "ReduceMax", "ReduceMean"), kept, keepdims=1)


@recipe(2)
def reshape_by_sizes(d: Draft) -> None:
    """As exporters write it, with each size taken from Shape."""
    x = d.pick(ranks=range(2, 5))
    shape = d.add("Shape", x)
    sizes = [d.add("Gather", shape, d.constant([axis])) for axis in range(x.rank)]
    axis = d.integer(0, x.rank - 2)
    pair = sizes[axis : axis + 2]
    sizes[axis : axis + 2] = [d.add("Mul", *pair)] if d.chance() else pair[::-1]
    d.add("Reshape", x, d.add("Concat", *sizes, axis=0), allowzero=d.choose(0, 1))
