"""Operators that move elements without computing."""

from __future__ import annotations

import math

import numpy as np
import onnx

from passes.fuzzing.case import Tensor
from passes.fuzzing.draft import Draft
from passes.fuzzing.recipes.elementwise import activate
from passes.fuzzing.recipes.registry import recipe, sometimes_twice

_TO_THE_END = np.iinfo(np.int64).max


def _view(d: Draft, x: Tensor) -> Tensor:
    if d.tiny and 1 in x.shape and d.chance():
        return d.add("Squeeze", x)
    match d.choose("Reshape", "Reshape", "Flatten", "Squeeze", "Unsqueeze"):
        case "Reshape":
            kept = min(x.rank, d.choose(0, 0, 1))
            sizes, rest = [0] * kept, math.prod(x.shape[kept:])
            for _ in range(d.integer(0, 4)):
                sizes.append(d.choose(*(size for size in range(1, 13) if rest % size == 0)))
                rest //= sizes[-1]
            return d.add("Reshape", x, shape=[*sizes, d.choose(rest, -1)])
        case "Flatten":
            return d.add("Flatten", x, axis=d.axis(x.rank))
        case "Squeeze":
            return d.add(
                "Squeeze", x, axes=[d.choose(*(axis for axis in range(x.rank) if x.shape[axis] == 1))]
            )
        case _:
            return d.add("Unsqueeze", x, axes=[d.axis(x.rank + 1)])


@recipe(6)
def view(d: Draft) -> None:
    """Views keep the memory and change the layout, and the next operator may misread it."""
    x = _view(d, d.pick())
    if x.dtype.kind == "f" and d.chance(0.35):
        activate(d, x)
    elif x.dtype.kind != "b" and d.chance(0.35):
        d.add(d.choose("Add", "Mul"), x, d.partner(x))


@recipe(2)
def computed_shape(d: Draft) -> None:
    x = d.pick(ranks=range(1, 5))
    shape = d.add("Shape", x)
    match d.choose("Reshape", "Reshape", "Expand", "Range", "ConstantOfShape"):
        case "Reshape":
            first = d.add("Unsqueeze", d.add("Gather", shape, d.constant(0)), axes=[0])
            d.add("Reshape", x, d.add("Concat", first, d.constant([-1]), axis=0))
        case "Expand":
            d.add("Expand", d.partner(x), shape)
        case "Range":
            d.add("Range", d.constant(0), d.add("Gather", shape, d.constant(d.axis(x.rank))), d.constant(1))
        case _:
            d.add("ConstantOfShape", shape, value=onnx.numpy_helper.from_array(np.ones(1, x.dtype)))


@recipe(3)
def transpose(d: Draft) -> None:
    x = d.pick(ranks=range(2, 7))
    sometimes_twice(
        d, lambda: d.add("Transpose", x, perm=d.choose(None, *[d.random.permutation(x.rank)] * 4))
    )


@recipe(3)
def slicing(d: Draft) -> None:
    x = d.pick(ranks=range(1, 7))

    def window(size: int, step: int) -> tuple[int, int]:
        first, last = sorted(d.integers(0, size - 1, 2))
        if step < 0:
            return d.choose(last, -1), first - 1 if first else -_TO_THE_END
        return d.choose(first, first - size), d.choose(last + 1, last + 1, _TO_THE_END)

    def build() -> Tensor:
        axes = d.axes(x.rank)
        steps = [d.choose(1, 2, 3, -1, -2) for _ in axes] if d.chance(0.4) else None
        starts, ends = np.array(
            [window(x.shape[a], steps[i] if steps else 1) for i, a in enumerate(axes)]
        ).T.copy()
        return d.add("Slice", x, starts=starts, ends=ends, axes=axes, steps=steps)

    sometimes_twice(d, build)


@recipe(3)
def concat(d: Draft) -> None:
    x = d.pick(ranks=range(1, 7))
    axis, operands = d.axis(x.rank), [x]
    for _ in range(d.choose(1, 1, 2, 4, 18)):
        shape = list(x.shape)
        shape[axis] = d.integer(1, 3)
        operands.insert(
            d.integer(0, len(operands)), x if d.chance(0.3) else d.weight(shape, x.dtype, runtime=0.3)
        )
    d.add("Concat", *operands, axis=axis)


@recipe(2)
def split(d: Draft) -> None:
    x = d.pick(ranks=range(1, 7))
    axis = d.axis(x.rank)
    if d.chance(0.4):
        count = d.integer(2, min(3, x.shape[axis]))
        d.add_many("Split", count, x, axis=axis, num_outputs=count if d.opset >= 18 else None)
    else:
        first = d.integer(1, x.shape[axis] - 1)
        d.add_many("Split", 2, x, axis=axis, split=[first, x.shape[axis] - first])


@recipe(3)
def repeat(d: Draft) -> None:
    x = d.pick(ranks=range(5))
    if x.rank and d.chance():
        sometimes_twice(d, lambda: d.add("Tile", x, repeats=d.integers(1, 3, x.rank)))
    else:
        sizes = [d.integer(1, 4) if size == 1 else d.choose(size, 1) for size in x.shape]
        d.add("Expand", x, shape=[d.integer(1, 3), *sizes][d.integer(0, x.rank) :])


@recipe(3)
def pad(d: Draft) -> None:
    x = d.pick("fi", range(1, 6))

    def build() -> Tensor:
        mode = d.choose("constant", "constant", "reflect", "edge", "wrap" if d.opset >= 19 else "edge")
        crops = mode == "constant" and d.chance(0.2)
        pads = [d.integer(-crops * (size > 2), min(2, size - (mode != "constant"))) for size in x.shape * 2]
        fill = np.asarray(d.choose(0, 2, -3)).astype(x.dtype) if mode == "constant" and d.chance() else None
        return d.add("Pad", x, pads=pads, mode=mode, **{"constant_value" if d.opset >= 11 else "value": fill})

    sometimes_twice(d, build)


@recipe()
def pixel_shuffle(d: Draft) -> None:
    x = d.pick("f", [4])
    if x.shape[1] % 4:
        x = d.add("Tile", x, repeats=[1, 4, 1, 1])
    spread = d.add("DepthToSpace", x, blocksize=2, mode=d.choose(None, "CRD"))
    if d.chance():
        d.add("SpaceToDepth", activate(d, spread), blocksize=2)


@recipe()
def triangle(d: Draft) -> None:
    x = d.pick(ranks=range(2, 6))
    d.add("Trilu", x, k=d.choose(None, -1, 1, 2), upper=d.choose(0, 1))
