"""Experimental operators that ONNX has withdrawn, and that ONNX Runtime still runs."""

from __future__ import annotations

from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr
from passes.rewriting.rule import lowering


@lowering("ImageScaler")
def image_scaler(op: Builder, x: Expr, *, scale: float = 1.0, bias: list[float] | None = None) -> Expr:
    return x * scale + x.like(bias).along(1, x.rank) if bias else x * scale


@lowering("Affine", "Scale")
def affine(op: Builder, x: Expr, *, alpha: float = 1.0, beta: float = 0.0, scale: float = 1.0) -> Expr:
    return x * (alpha * scale) + beta


@lowering("ScaledTanh", "ParametricSoftplus")
def scaled_activation(op: Builder, x: Expr, *, alpha: float = 1.0, beta: float = 1.0) -> Expr:
    return (op.Tanh if op.node.op_type == "ScaledTanh" else op.Softplus)(x * beta) * alpha


@lowering("Crop", keeps_precision=True)
def crop(op: Builder, x: Expr, *, border: list[int], scale: list[int] | None = None) -> Expr:
    left, top, right, bottom = border
    ends = (top + scale[0], left + scale[1]) if scale else (-bottom or None, -right or None)
    return x.slice(2, top, ends[0]).slice(3, left, ends[1])


@lowering("DynamicSlice", keeps_precision=True)
def dynamic_slice(op: Builder, x: Expr, starts: Expr, ends: Expr, axes: Expr | None) -> Expr:
    return op.Slice(x, starts, ends, axes)
