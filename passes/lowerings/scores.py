"""What the classical models of ai.onnx.ml share: rows of features going in, and scores coming out.

ONNX leaves much of this open, so it follows ONNX Runtime's kernels.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ir_tools.dtypes import FLOAT32, INT32, INT64
from passes.declined import Declined
from passes.rewriting.expr import Expr

_PROBIT_SHAPE = 0.147
"""Of Winitzki's approximation of the inverse error function, which is what the kernels compute."""
_NEAR_ZERO = 1e-7


def as_rows(x: Expr) -> Expr:
    """A vector is one sample."""
    return x.unsqueeze(0) if x.rank == 1 else x


def float_rows(x: Expr) -> Expr:
    return as_rows(x).cast(FLOAT32)


def transformed(scores: Expr, how: str) -> Expr:
    """The `post_transform` of [samples, scores]. Of a single score, only the probit is taken."""
    op = scores.op
    if how == "PROBIT":
        centred = scores * 2 - 1
        logarithm = op.Log((1 - centred) * (1 + centred))
        middle = logarithm * 0.5 + 2 / (math.pi * _PROBIT_SHAPE)
        size = op.Sqrt(op.Relu(op.Sqrt(middle * middle - logarithm / _PROBIT_SHAPE) - middle) * 2)
        return size * op.Sign(centred)
    if how == "NONE" or scores.length(1) == 1:
        return scores
    if how == "SOFTMAX_ZERO":
        weights = op.Exp(scores - scores.max(1)) * (abs(scores) > _NEAR_ZERO).cast(scores.dtype)
        return weights / weights.sum(1)
    return op.Sigmoid(scores) if how == "LOGISTIC" else op.Softmax(scores, axis=1)


def two_classes(score: Expr, how: str, *, is_probability: bool) -> Expr:
    """One column of scores for the second class, with one for the first in front."""
    if how == "PROBIT":
        raise Declined("ONNX Runtime leaves one of its two scores unwritten under PROBIT")
    if is_probability:
        return score.op.concat([1 - score, score], 1)
    both = score.op.concat([-score, score], 1)
    return score.op.Sigmoid(both) if how == "LOGISTIC" else both


def numbered(labels: Sequence[int] | None) -> Sequence[int]:
    if not labels:
        raise Declined("its labels are strings, which go on to another node")
    return labels


def label_at(position: Expr, labels: Sequence[int]) -> Expr:
    """`position` holds integers, or whether it is the second of two."""
    if list(labels) == list(range(len(labels))):
        return position.cast(INT64)
    return position.op.const(np.array(labels), INT64).take(position.cast(INT32))


def best_label(scores: Expr, labels: Sequence[int]) -> Expr:
    return label_at(scores.op.ArgMax(scores, axis=1, keepdims=0), labels)
