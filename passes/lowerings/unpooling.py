"""MaxUnpool."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
import onnx_ir as ir

from ir_tools.dtypes import INT64
from ir_tools.graphs import all_nodes, producer
from ir_tools.schemas import attribute_values, find_schema
from ir_tools.symbolic import static_dims
from passes.lowerings.windows import Window
from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr
from passes.rewriting.rule import lowering

_OWN_POOL = "passes.own-pool"
_MOST_OVERLAPS = 27


def mark_own_pools(graph: ir.Graph) -> None:
    """Notes where the indices of each MaxUnpool come from, before that MaxPool is lowered."""
    for node in all_nodes(graph):
        if node.op_type != "MaxUnpool" or node.domain:
            continue
        indices = node.inputs[1]
        while (cast := producer(indices, "Cast")) is not None and cast.outputs[0].dtype in (
            INT64,
            ir.DataType.INT32,
        ):
            indices = cast.inputs[0]
        pool = producer(indices, "MaxPool")
        if pool is not None and pool.inputs[0] is not None and not pool.attributes.get_int("storage_order"):
            node.meta[_OWN_POOL] = static_dims(pool.inputs[0]), attribute_values(pool, find_schema("MaxPool"))


def _windows_over(window: Window, axis: int, length: int, count: int) -> np.ndarray:
    """[overlaps, length]: in rising order, windows that include all those which cover each position."""
    stride = window.strides[axis]
    latest = (np.arange(length) + window.before[axis]) // stride
    return np.clip(latest - np.arange(-(-window.span(axis) // stride))[::-1, None], 0, count - 1)


@lowering("MaxUnpool", keeps_precision=True, final=True)
def unpool_within_windows(
    op: Builder, x: Expr, indices: Expr, shape: Expr | None, **_: object
) -> Expr | None:
    """An index lies in the window that it was found in, so each element asks only the windows over it."""
    marks = (node.meta[_OWN_POOL] for node in op.rewriter.being_replaced() if _OWN_POOL in node.meta)
    sizes, pool = next(marks, (None, dict[str, Any]()))
    if op.has("ScatterElements") or sizes != (
        tuple(shape.tolist()) if shape is not None else op.result.shape
    ):
        return None
    window, axes = Window.of(x.like(0).expand(*sizes), pool["kernel_shape"], pool), range(len(sizes) - 2)
    covering = [_windows_over(window, axis, sizes[2 + axis], x.length(2 + axis)) for axis in axes]
    if math.prod(map(len, covering)) > _MOST_OVERLAPS:
        return None
    plane = math.prod(sizes[2:])
    within = indices - np.arange(sizes[0] * sizes[1]).reshape(*sizes[:2], *[1] * len(axes)) * plane
    own, y = op.iota(plane, within.dtype).reshape(*sizes[2:]), x.like(0)
    for windows in itertools.product(*covering):
        found, value = within, x
        for axis, chosen in enumerate(windows, 2):
            found, value = found.take(chosen, axis), value.take(chosen, axis)
        y = op.Where(found.equals(own), value, y)
    return y


@lowering("MaxUnpool")
def max_unpool(op: Builder, x: Expr, indices: Expr, shape: Expr | None, **_: object) -> Expr:
    wanted = shape.tolist() if shape is not None else op.result.shape
    zeros = x.like([0]).expand(math.prod(wanted))
    positions = indices.assume(0, math.prod(wanted) - 1).reshape(-1)
    return op.ScatterElements(zeros, positions, x.reshape(-1)).reshape(*wanted)
