"""Activations, each in a form that neither overflows nor selects."""

from __future__ import annotations

import math

import numpy as np

from ir_tools.dtypes import FLOAT32
from ir_tools.needs import Need
from passes.declined import require
from passes.lowerings import integers
from passes.lowerings.elementary import log1p_series
from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr
from passes.rewriting.rule import lowering
from passes.simplifications.fusions import scaled_layer


def _negative_part(x: Expr) -> Expr:
    return -x.op.Relu(-x)


@lowering("Relu", keeps_precision=True)
def relu(op: Builder, x: Expr) -> Expr:
    return op.Max(x, 0)


@lowering("Sigmoid")
def sigmoid(op: Builder, x: Expr) -> Expr:
    return 1 / (op.Exp(-x) + 1)


@lowering("LeakyRelu")
def leaky_relu(op: Builder, x: Expr, *, alpha: float) -> Expr:
    return op.Relu(x) - op.Relu(-x) * alpha


@lowering("PRelu")
def prelu(op: Builder, x: Expr, slope: Expr) -> Expr:
    if x.range.low >= 0:
        return x
    if not slope.is_constant or not math.isfinite(slope.range.magnitude):
        return op.Where(x < 0, x * slope, x)  # An infinite slope times zero is NaN.
    return op.Relu(x) - op.Relu(-x) * slope


@lowering("Elu")
def elu(op: Builder, x: Expr, *, alpha: float) -> Expr:
    return op.Relu(x) + (op.Exp(_negative_part(x)) - 1) * alpha


@lowering("Selu")
def selu(op: Builder, x: Expr, *, alpha: float, gamma: float) -> Expr:
    return op.Elu(x, alpha=alpha) * gamma


@lowering("Celu")
def celu(op: Builder, x: Expr, *, alpha: float) -> Expr:
    return op.Relu(x) + (op.Exp(_negative_part(x) / alpha) - 1) * alpha


@lowering("HardSigmoid")
def hard_sigmoid(op: Builder, x: Expr, *, alpha: float, beta: float) -> Expr:
    return (x * alpha + beta).clip(0, 1)


@lowering("HardSwish")
def hard_swish_after_layer(op: Builder, x: Expr) -> Expr | None:
    """With no scalar operand, whose broadcast takes a shader as long as six passes over the tensor.

    The layer takes the factor into its weights, and a Clip between neighbouring floats gives the constant.
    """
    scaled = scaled_layer(op, x, np.array([6**-0.5]), np.zeros(1)) if op.rewriter.context.fuses else None
    if scaled is None:
        return None
    knee = x.dtype.numpy().type(3 * 6**-0.5)
    return scaled * (scaled.clip(-knee, knee) + scaled.clip(knee, np.nextafter(knee, 2 * knee)))


@lowering("HardSwish")
def hard_swish(op: Builder, x: Expr) -> Expr:
    return x * op.HardSigmoid(x, alpha=1 / 6, beta=0.5)


@lowering("Softplus")
def softplus(op: Builder, x: Expr) -> Expr:
    """Adding 1 rounds a tiny result to zero, which shows only in a logarithm or a quotient."""
    small = op.Exp(-abs(x))
    if op.needs(Need.RELATIVE):
        return op.Relu(x) + log1p_series(small, 1)
    return op.Relu(x) + op.Log(small + 1)


@lowering("Softsign")
def softsign(op: Builder, x: Expr) -> Expr:
    return x / (abs(x) + 1)


@lowering("Mish")
def mish(op: Builder, x: Expr) -> Expr:
    return x * op.Tanh(op.Softplus(x))


@lowering("Swish")
def swish(op: Builder, x: Expr, *, alpha: float) -> Expr:
    return x * op.Sigmoid(x * alpha)


@lowering("Gelu")
def gelu(op: Builder, x: Expr, *, approximate: str) -> Expr:
    if approximate == "tanh":
        scale = 2 * math.sqrt(2 / math.pi)  # (1 + tanh(u)) / 2 is sigmoid(2u).
        return x * op.Sigmoid(x * (x * x * (0.044715 * scale) + scale))
    return x * (op.Erf(x * math.sqrt(0.5)) * 0.5 + 0.5)


@lowering("ThresholdedRelu")
def thresholded_relu(op: Builder, x: Expr, *, alpha: float) -> Expr:
    # The product would hand on a NaN, for which the result is 0.
    if alpha < 0 or (x.range.nan and op.readers_need(Need.NAN)):
        return op.Where(x > alpha, x, 0)
    return op.Relu(x) * (x > alpha).cast(x.dtype)


@lowering("Shrink")
def shrink(op: Builder, x: Expr, *, bias: float, lambd: float) -> Expr:
    if not x.is_float and (bias % 1 or lambd % 1):
        return op.again(integers.held_in(x, FLOAT32))[0].cast(x.dtype)
    return op.Where(x < -lambd, x + bias, op.Where(x > lambd, x - bias, 0))


@lowering("Softmax", "LogSoftmax", keeps_precision=True)
def along_last_axis(op: Builder, x: Expr, *, axis: int) -> Expr | None:
    if axis % x.rank == x.rank - 1:
        return None
    return op.again(x.move_axis(axis, -1), axis=-1)[0].move_axis(-1, axis)


@lowering("Softmax")
def softmax(op: Builder, x: Expr, *, axis: int) -> Expr:
    weights = op.Exp(x - x.max(axis))
    return weights / weights.sum(axis)


@lowering("LogSoftmax")
def log_softmax(op: Builder, x: Expr, *, axis: int) -> Expr:
    shifted = x - x.max(axis)
    return shifted - op.Log(op.Exp(shifted).sum(axis))


@lowering("Dropout", keeps_precision=True)
def dropout_with_mask(
    op: Builder, x: Expr, ratio: Expr | None, training: Expr | None, *, seed: int
) -> list[Expr]:
    require(
        training is None or training.is_all(0) or (ratio is not None and ratio.is_all(0)),
        "in training it is random",
    )
    return [x, op.const(True).expand(*x.dims())]
