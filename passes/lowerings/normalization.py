"""The normalizations, from their statistics. The driver widens float16 before any of these applies."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ir_tools.dtypes import FLOAT32, promote
from passes.lowerings.layout import pad_axis
from passes.obstacle import Code
from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr
from passes.rewriting.rule import lowering

_DEFAULT_EPSILON = 1e-5
_LEAST_RESCALED_EPSILON = 1e-7


def _moments(x: Expr, axes: Sequence[int]) -> tuple[Expr, Expr, Expr]:
    """The mean, the deviations from it, and the variance. Two passes, as E[x^2] - E[x]^2 cancels."""
    mean = x.mean(axes)
    deviation = x - mean
    return mean, deviation, (deviation * deviation).mean(axes)


def _per_channel(y: Expr, scale: Expr, bias: Expr) -> Expr:
    return y * scale.along(1, y.rank) + bias.along(1, y.rank)


def _widened(*operands: Expr) -> list[Expr]:
    common = promote(FLOAT32, *(x.dtype for x in operands))
    return [x.cast(common) for x in operands]


@lowering("BatchNormalization")
def training_batch_norm(
    op: Builder, *operands: Expr, epsilon: float, momentum: float, training_mode: int
) -> list[Expr] | None:
    if not training_mode:
        return None
    x, scale, bias, old_mean, old_variance = _widened(*operands)
    mean, deviation, variance = _moments(x, [axis for axis in range(x.rank) if axis != 1])
    y = _per_channel(deviation / op.Sqrt(variance + epsilon), scale, bias)
    running = [
        old * momentum + new.reshape(-1) * (1 - momentum)
        for old, new in ((old_mean, mean), (old_variance, variance))
    ]
    return [
        y.cast(operands[0].dtype, exact=True),
        *(value.cast(operands[3].dtype, exact=True) for value in running),
    ]


@lowering("BatchNormalization")
def batch_norm(op: Builder, *operands: Expr, epsilon: float, momentum: float) -> Expr:
    x, scale, bias, mean, variance = _widened(*operands)
    axis = min(1, x.rank - 1)
    factor = scale / op.Sqrt(variance + epsilon)
    y = (x - mean.along(axis, x.rank)) * factor.along(axis, x.rank) + bias.along(axis, x.rank)
    return y.cast(operands[0].dtype, exact=True)


@lowering("InstanceNormalization")
def with_default_epsilon(op: Builder, x: Expr, scale: Expr, bias: Expr, *, epsilon: float) -> Expr | None:
    """Scaling the data is the same as scaling epsilon the other way."""
    is_other = epsilon >= _LEAST_RESCALED_EPSILON and np.float32(epsilon) != np.float32(_DEFAULT_EPSILON)
    if op.objection.code != Code.TARGET_FAULT or not is_other:
        return None
    (y,) = op.again(x * math.sqrt(_DEFAULT_EPSILON / epsilon), scale, bias, epsilon=_DEFAULT_EPSILON)
    return y if y.made_by("InstanceNormalization") else None


@lowering("InstanceNormalization")
def instance_norm(op: Builder, x: Expr, scale: Expr, bias: Expr, *, epsilon: float) -> Expr:
    _, deviation, variance = _moments(x, range(2, x.rank))
    return deviation * (scale.along(1, x.rank) / op.Sqrt(variance + epsilon)) + bias.along(1, x.rank)


@lowering("LayerNormalization")
def layer_norm(
    op: Builder, x: Expr, scale: Expr, bias: Expr | None, *, axis: int, epsilon: float, stash_type: int
) -> list[Expr]:
    mean, deviation, variance = _moments(x, range(axis % x.rank, x.rank))
    spread = op.Sqrt(variance + epsilon)
    y = deviation / spread * scale
    statistics = (
        [value.cast(ir.DataType(stash_type)) for value in (mean, 1 / spread)]
        if op.wants(1) or op.wants(2)
        else []
    )
    return [y if bias is None else y + bias, *statistics]


@lowering("RMSNormalization")
def rms_norm(op: Builder, x: Expr, scale: Expr, *, axis: int, epsilon: float, stash_type: int) -> Expr:
    x, scale = _widened(x, scale)
    y = x / op.Sqrt((x * x).mean(range(axis % x.rank, x.rank)) + epsilon) * scale
    return y.cast(op.result.dtype, exact=True)


@lowering("GroupNormalization")
def group_norm(
    op: Builder, x: Expr, scale: Expr, bias: Expr, *, epsilon: float, num_groups: int, stash_type: int
) -> Expr:
    _, deviation, variance = _moments(x.reshape(x.dim(0), num_groups, -1), [2])
    return _per_channel((deviation / op.Sqrt(variance + epsilon)).reshape_like(x), scale, bias)


@lowering("MeanVarianceNormalization")
def mean_variance_norm(op: Builder, x: Expr, *, axes: list[int], epsilon: float) -> Expr:
    _, deviation, variance = _moments(x, axes or range(x.rank))
    return deviation / (op.Sqrt(variance) + epsilon)


@lowering("LpNormalization")
def lp_norm(op: Builder, x: Expr, *, axis: int, p: int) -> Expr:
    norm = x.reduce("ReduceL1" if p == 1 else "ReduceL2", axis)
    return x / (norm + norm.equals(0).cast(x.dtype))


@lowering("LRN")
def local_response_norm(op: Builder, x: Expr, *, alpha: float, beta: float, bias: float, size: int) -> Expr:
    squares = pad_axis(x * x, 1, (size - 1) // 2, size // 2)
    windows = np.arange(x.length(1))[:, None] + np.arange(size)
    return x / op.Pow(squares.take(windows, 1).sum(2, keepdims=False) * (alpha / size) + bias, beta)
