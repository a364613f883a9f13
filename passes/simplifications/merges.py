"""Pairs of nodes that one node can do."""

from __future__ import annotations

from typing import Any

import numpy as np

from ir_tools import operators, symbolic
from ir_tools.graphs import sole_consumer
from ir_tools.symbolic import Dims
from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr
from passes.rewriting.rule import simplification

_WIDEST_MERGE = 8
"""Merging along a long chain would take quadratic time, and GPU targets limit a node's inputs."""


def _feeds_only(op: Builder, x: Expr, *op_types: str) -> Any:
    """The node that makes `x`, if the node being replaced is its only reader."""
    node = x.made_by(*op_types)
    return node if node is not None and sole_consumer(x.value) is op.node else None


def _merged_axes(fine: Dims, coarse: Dims) -> list[range] | None:
    """For each coarse axis, the run of fine axes that it merges."""
    runs, start = [], 0
    for size in coarse:
        stops = range(start + 1, len(fine) + 1)
        stop = next((stop for stop in stops if symbolic.product(fine[start:stop]) == size), None)
        if stop is None:
            return None
        runs.append(range(start, stop))
        start = stop
    return runs if start == len(fine) else None


@simplification("Reshape")
def transpose_between_views(op: Builder, x: Expr, *_: Any, **__: Any) -> Expr | None:
    """Axes are merged, moved and split again, as in PyTorch's attention."""
    transpose = _feeds_only(op, x, "Transpose")
    view = transpose and op.operands(transpose)[0].made_by(*operators.VIEWS)
    if view is None:
        return None
    source, merged = op.operands(view)[0], op.operands(transpose)[0]
    if (runs := _merged_axes(source.sizes, merged.sizes)) is None:
        return None
    moves = transpose.attributes.get_ints("perm") or reversed(range(merged.rank))
    order = [axis for move in moves for axis in runs[move]]
    return source.transpose(*order) if tuple(source.sizes[a] for a in order) == op.result.sizes else None


@simplification("Concat")
def concat_chain(op: Builder, *parts: Expr, axis: int) -> Expr | None:
    merged: list[Expr] = []
    for part in parts:
        inner = _feeds_only(op, part, "Concat")
        alike = inner is not None and (inner.attributes.get_int("axis", 1) - axis) % part.rank == 0
        merged += op.operands(inner) if alike else [part]
    return op.concat(merged, axis) if len(parts) < len(merged) <= _WIDEST_MERGE else None


@simplification("Gather")
def size_from_concat(op: Builder, x: Expr, index: Expr, *, axis: int) -> Expr | None:
    """Sizes are put together, and taken apart again."""
    concat = x.made_by("Concat")
    if concat is None or x.rank != 1 or not x.is_integer or index.rank != 0 or not index.is_constant:
        return None
    parts, place = op.operands(concat), int(index.item())
    if any(part.sizes[0] != 1 for part in parts) or not -len(parts) <= place < len(parts):
        return None
    return parts[place].reshape()


@simplification("Unsqueeze")
def kept_axes(op: Builder, x: Expr, axes: Expr) -> Expr | None:
    """A reduction drops its axes, and they are put back."""
    reduction = _feeds_only(op, x, *operators.REDUCTIONS)
    if reduction is None or reduction.attributes.get_int("keepdims", 1):
        return None
    source, given = op.operands(reduction, 2)
    reduced = reduction.attributes.get_ints("axes", ()) if given is None else given.tolist()
    if op.result.rank != source.rank:
        return None
    wanted = sorted(axis % source.rank for axis in axes.tolist())
    return (
        source.reduce(reduction.op_type, wanted)
        if wanted == sorted(a % source.rank for a in reduced)
        else None
    )


@simplification("Relu", "Abs", "Sign", "Floor", "Ceil", "Round")
def applied_twice(op: Builder, x: Expr) -> Expr | None:
    return x if x.made_by(op.node.op_type) else None


@simplification("Clip")
def clip_after_relu(op: Builder, x: Expr, low: Expr | None, high: Expr | None) -> Expr | None:
    if (relu := _feeds_only(op, x, "Relu")) is None or (high is not None and not high.item() >= 0):
        return None
    return op.Clip(op.operands(relu)[0], np.maximum(0 if low is None else low.item(), 0), high)
