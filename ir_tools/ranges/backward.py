"""Bounds that follow from a value's uses: an index outside its table leaves the original undefined too."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from ir_tools import operators
from ir_tools.constants import array_of, tensor_of
from ir_tools.dtypes import INT32, INT64, holds_all, kind
from ir_tools.graphs import subgraphs
from ir_tools.ranges.interval import Interval, of_array
from ir_tools.ranges.sizes import LONGEST_AXIS
from ir_tools.symbolic import dims_of, element_count

_ALONG_AXIS = ("Gather", "GatherElements", "Scatter", "ScatterElements")


def index_bounds(graph: ir.Graph) -> dict[ir.Value, Interval]:
    """For the values of an inferred graph that end up, whole, as indices or as the end of a Range."""
    bounds: dict[ir.Value, Interval] = {}
    for node in reversed(graph):
        for inner in subgraphs(node):
            # A branch may not run, so it bounds only its own values.
            bounds |= {value: found for value, found in index_bounds(inner).items() if value.graph is inner}
        if node.domain or not node.outputs or element_count(node.outputs[0]) == 0:
            continue
        for value, found in _implied(node, bounds.get(node.outputs[0])):
            if value is not None and kind(value.dtype) == "int":
                bounds[value] = bounds.get(value, found) & found
    return bounds


def _index(*sizes: object) -> Iterator[Interval]:
    if sizes and all(isinstance(size, int) and size > 0 for size in sizes):
        longest = max(size for size in sizes if isinstance(size, int))
        yield Interval(-longest, longest - 1)


def _implied(node: ir.Node, result: Interval | None) -> Iterator[tuple[ir.Value | None, Interval]]:
    op_type, inputs = node.op_type, node.inputs
    if not inputs or (first := inputs[0]) is None:
        return
    if op_type in (*_ALONG_AXIS, "GatherND", "ScatterND") and len(inputs) > 1 and (dims := dims_of(first)):
        if op_type in _ALONG_AXIS:
            axis = node.attributes.get_int("axis", 0) % len(dims)
            dims = dims[axis : axis + 1]
        yield from ((inputs[1], found) for found in _index(*dims))
    if op_type == "Range" and all(tensor_of(value) is not None for value in inputs[::2]):
        start, delta = (np.ravel(array_of(value))[0].item() for value in inputs[::2])  # type: ignore[arg-type]
        if delta > 0:
            yield inputs[1], Interval(-math.inf, start + LONGEST_AXIS * delta)
    if result is None:
        return
    dtype = node.outputs[0].dtype
    if op_type in operators.PERMUTATIONS or op_type in ("Expand", "Tile"):
        yield first, result
    elif op_type == "ReduceMax":
        yield first, Interval(-math.inf, result.high)
    elif op_type == "Concat":
        yield from ((value, result) for value in inputs)
    elif (
        op_type == "Cast" and dtype is not None and first.dtype is not None and holds_all(dtype, first.dtype)
    ):
        yield first, result
    elif op_type in ("Add", "Sub") and dtype in (INT32, INT64) and len(inputs) == 2:
        for index in (0, 1):
            if tensor_of(inputs[index]) is None and (array := array_of(inputs[1 - index])) is not None:
                other = of_array(array, dtype)
                found = result - other if op_type == "Add" else other - result if index else result + other
                if found.fits(dtype):  # Otherwise the operand may have wrapped around into the bounds.
                    yield inputs[index], found
