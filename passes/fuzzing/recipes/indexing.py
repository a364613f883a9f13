"""Gathers and scatters."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from passes.fuzzing.case import Tensor
from passes.fuzzing.draft import Draft
from passes.fuzzing.recipes.registry import recipe


def _indices(d: Draft, size: int, shape: Sequence[int]) -> Tensor:
    low = -size if d.opset >= 11 and d.chance(0.4) else 0
    dtype = d.choose("int64", "int64", "int32")
    if d.chance():
        return d.input(shape, dtype, (low, size - 1))
    return d.constant(d.random.integers(low, size, shape), dtype)


@recipe(3)
def gather(d: Draft) -> None:
    x = d.pick(ranks=range(1, 6))
    axis = d.axis(x.rank)
    d.add("Gather", x, _indices(d, x.shape[axis], d.integers(1, 4, d.integer(0, 2))), axis=axis)


@recipe()
def embedding(d: Draft) -> None:
    ids = d.pick("i", range(4))
    rows = int(np.abs(ids.array.astype(np.int64)).max()) + d.choose(1, 5, 9001)
    d.add("Gather", d.weight([rows, d.integer(1, 5)], d.float_type), ids)


@recipe(2)
def along_an_axis(d: Draft) -> None:
    x = d.pick("fi", range(1, 5))
    axis, shape = d.axis(x.rank), [d.choose(size, size, d.integer(1, size)) for size in x.shape]
    if d.chance():
        d.add("GatherElements", x, _indices(d, x.shape[axis], shape), axis=axis)
        return
    reduction = d.choose(None, None, "add", "mul", "max", "min")
    if reduction is None:
        shape[axis] = 1  # Two writes to one element are undefined.
    indices = _indices(d, x.shape[axis], shape)
    d.add("ScatterElements", x, indices, d.weight(shape, x.dtype), axis=axis, reduction=reduction)


@recipe(2)
def by_coordinates(d: Draft) -> None:
    x = d.pick("fi", range(1, 5))
    depth = d.integer(1, x.rank)
    cells = d.random.permutation(math.prod(x.shape[:depth]))[: d.integer(1, 4)]
    coordinates = d.constant(np.stack(np.unravel_index(cells, x.shape[:depth]), axis=-1))
    if d.chance():
        d.add("GatherND", x, coordinates if d.chance() else _indices(d, min(x.shape[:depth]), [3, depth]))
    else:
        updates = d.weight([len(cells), *x.shape[depth:]], x.dtype, runtime=0.6)
        d.add("ScatterND", x, coordinates, updates, reduction=d.choose(None, None, "add", "max"))


@recipe()
def one_hot(d: Draft) -> None:
    x = d.pick("i", range(4))
    d.add("OneHot", x, depth=d.integer(2, 6), values=np.array([-1, 2], np.float32), axis=d.axis(x.rank + 1))
