"""Results whose size depends on the data: a result of fixed size, of which the first so many are kept."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
import onnx_ir as ir

from ir_tools.data_dependence import SIZE_OPERANDS, depends_on_data
from ir_tools.dtypes import BOOL, INT32, INT64
from ir_tools.ranges.sizes import LONGEST_AXIS
from passes.declined import require
from passes.lowerings.run_time_shapes import element
from passes.lowerings.searching import count_up_to
from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr
from passes.rewriting.rule import lowering

_BRANCHING_NOTE = "a size that depends on the data is passed on as the shapes of If results, one for each bit"


@lowering("NonZero")
def nonzero_by_ranks(op: Builder, x: Expr) -> Expr:
    require(x.rank > 0, "runtimes disagree on its result for a scalar")
    hit = x.cast(BOOL).reshape(-1)
    ones, length = hit.cast(INT32), op.vector([hit.dim(0)])
    count = ones.sum(0).cast(INT64).assume(0, length.range.high)
    if hit.is_static and not op.has("ScatterElements"):
        table = op.Min(count_up_to(op.CumSum(ones, 0), op.iota(hit.size, INT32)), hit.size - 1)
    else:  # Every zero is written to one spare place at the end.
        places = op.Where(hit, op.CumSum(ones, 0) - 1, length.cast(INT32))
        table = op.ScatterElements(ones.like([0]).expand(length + 1), places, op.iota(hit.dim(0), INT32))
        table = table.slice(0, 0, hit.size) if hit.is_static else table
    positions, coordinates = table.slice(0, 0, count).cast(INT64), []
    for size in reversed(x.dims(1)):
        quotient = positions / size
        coordinates.append(positions - quotient * size)
        positions = quotient
    return op.stack([positions, *reversed(coordinates)]).assume(0, op.result.range.high)


def _branch(length: int) -> ir.Graph:
    block = ir.AttrTensor("value", ir.Tensor(np.zeros(length, np.float32)))
    node = ir.Node("", "Constant", [], [block], outputs=[ir.Value(name="block")], name="block")
    return ir.Graph([], node.outputs, nodes=[node], name="bit")


def _as_size(flag: Expr) -> Expr:
    """1 or 0, read from a shape."""
    op = flag.op
    if flag.is_constant:
        return flag.cast(INT64)
    block = op.If(flag.reshape(), then_branch=_branch(2), else_branch=_branch(1))
    require(block.made_by("If"), "its size depends on the data")
    return (op.Shape(block) - 1).assume(0, 1)


def _measured(number: Expr) -> Expr:
    """The same whole number, with no path to it from the data but through shapes."""
    op, low, high = number.op, number.range.low, number.range.high
    if low >= high:
        return op.vector([low])
    if number.range.magnitude >= LONGEST_AXIS:
        low, high = max(low, -LONGEST_AXIS), min(high, LONGEST_AXIS)
    rest, size = op.Min(op.Max(number, low), high) - low, op.vector([low])
    for bit in reversed(range(int(high - low).bit_length())):
        is_set = rest > 2**bit - 1
        rest = rest - is_set.cast(INT64) * 2**bit
        size = size + _as_size(is_set) * 2**bit
    # A builder may try any length for the results, and refuses a size that then comes out negative.
    return op.Min(op.Max(size, low), high)


# These are left to the lowerings that gather: a Resize can then work at a fixed size, and the others build.
@lowering(*SIZE_OPERANDS.keys() - {"Resize", "Tile", "Pad"}, keeps_precision=True)
def size_by_branching(op: Builder, *inputs: Expr | None, **_: Any) -> list[Expr] | None:
    """For a consumer that works out all sizes before it runs, except those of an If's results."""
    operands = list(inputs)
    for index, x in enumerate(inputs):
        if index in SIZE_OPERANDS[op.node.op_type] and x is not None and depends_on_data(x.value):
            require(x.is_integer, "its size depends on floating-point data")
            parts = [element(x.reshape(-1), position).cast(INT64) for position in range(x.size)]
            sizes = [_measured(part) if depends_on_data(part.value) else part for part in parts]
            operands[index] = op.concat(sizes, 0).reshape(*x.shape).cast(x.dtype)
    if all(map(operator.is_, operands, inputs)):
        return None
    op.note("warning", _BRANCHING_NOTE)
    return op.again(*operands)
