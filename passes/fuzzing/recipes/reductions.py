"""Reductions, scans along an axis, and normalizations."""

from __future__ import annotations

from passes.fuzzing.draft import Draft
from passes.fuzzing.recipes.registry import recipe, sometimes_twice

_REDUCTIONS = (
    "Sum",
    "Sum",
    "Mean",
    "Mean",
    "Max",
    "Min",
    "Prod",
    "L1",
    "L2",
    "SumSquare",
    "LogSumExp",
    "LogSum",
)


@recipe(5)
def reduction(d: Draft) -> None:
    x = d.pick("fi", range(1, 7))
    operator = "Reduce" + (
        d.choose(*_REDUCTIONS) if x.dtype.kind == "f" else d.choose("Sum", "Max", "Min", "L1")
    )
    sometimes_twice(
        d, lambda: d.add(operator, x, axes=d.axes(x.rank) if d.chance(0.9) else None, keepdims=d.choose(0, 1))
    )


@recipe(2)
def ranking(d: Draft) -> None:
    x = d.pick("fi", range(1, 6))
    axis = d.axis(x.rank)
    if d.chance(0.6):
        last = d.choose(0, 0, 1)
        d.add(d.choose("ArgMax", "ArgMin"), x, axis=axis, keepdims=d.choose(0, 1), select_last_index=last)
    elif d.opset < 10:
        d.add_many("TopK", 2, x, axis=axis, k=d.integer(1, min(4, x.shape[axis])))
    else:
        count = [d.integer(1, min(4, x.shape[axis]))]
        d.add_many("TopK", 2, x, axis=axis, K=count, largest=d.choose(None, 0) if d.opset > 10 else None)


@recipe()
def running_sum(d: Draft) -> None:
    x = d.pick("fi", range(1, 5))
    d.add("CumSum", x, axis=d.axis(x.rank), exclusive=d.choose(0, 1), reverse=d.choose(0, 1))


@recipe(3)
def softmax(d: Draft) -> None:
    x = d.pick("f", range(1, 6))
    operator = d.choose("Softmax", "Softmax", "Softmax", "LogSoftmax", "Hardmax", "LpNormalization")
    sometimes_twice(d, lambda: d.add(operator, x, axis=d.axis(x.rank)))


@recipe(3)
def channel_normalization(d: Draft) -> None:
    x = d.pick("f", range(2, 6))
    channels, epsilon = x.shape[1], d.choose(None, 1e-2)
    scale, bias, mean = (d.weight([channels], x.dtype) for _ in range(3))
    match d.choose("Batch", "Batch", "Instance", "Group", "LRN"):
        case "Batch":
            variance = d.constant(d.random.uniform(0.3, 3, channels), x.dtype)
            d.add("BatchNormalization", x, scale, bias, mean, variance, epsilon=epsilon)
        case "Instance":
            d.add("InstanceNormalization", x, scale, bias, epsilon=epsilon)
        case "Group":
            groups = d.choose(*(count for count in (1, 2, 3) if channels % count == 0))
            d.add("GroupNormalization", x, scale, bias, num_groups=groups, epsilon=epsilon)
        case _:
            d.add("LRN", x, size=d.choose(1, 3, 5), alpha=d.choose(None, 0.5))


@recipe(2)
def layer_normalization(d: Draft) -> None:
    x = d.pick("f", range(1, 5))
    axis = d.choose(-1, d.axis(x.rank))
    scale, bias = (d.weight(x.shape[axis:], x.dtype) for _ in range(2))
    if d.opset >= 23 and d.chance():
        d.add("RMSNormalization", x, scale, axis=axis)
    else:
        d.add_many("LayerNormalization", d.choose(1, 1, 1, 3), x, scale, d.choose(bias, None), axis=axis)
