"""Upper bounds on sizes that depend on the data, so that a loop over them can be written out."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from ir_tools import operators
from ir_tools.graphs import producer, subgraphs
from ir_tools.ranges.analysis import RangeAnalysis
from ir_tools.ranges.interval import Interval
from ir_tools.ranges.sizes import LONGEST_AXIS
from ir_tools.symbolic import Size, dims_of, element_count, is_nonnegative, symbol


class LengthBounds:
    """Is shown the typed nodes in order, and tells `ranges` the bounds of the values that hold sizes."""

    def __init__(self, ranges: RangeAnalysis, contents: Callable[[ir.Value], np.ndarray | None]) -> None:
        self._ranges, self._contents = ranges, contents
        self._bounds: dict[Size, float] = {}
        self._found_at: dict[ir.Node, list[Size]] = {}

    @property
    def found_any(self) -> bool:
        return bool(self._bounds)

    def visit(self, node: ir.Node) -> None:
        for value in node.outputs:
            for axis, size in enumerate(dims_of(value) or ()):
                if self._bound(size) == math.inf and (most := self._derive(node, value, axis)) < math.inf:
                    self._bounds[size] = most
                    self._found_at.setdefault(node, []).append(size)
            elements = self._contents(value)
            if elements is None or elements.dtype != object or not elements.size:
                continue
            if all(size is not None and is_nonnegative(size) for size in elements.flat):
                most = max(map(self._bound, elements.flat))
                if most < math.inf:
                    self._ranges.assume(value, Interval(0, int(most)))

    def forget(self, node: ir.Node) -> None:
        for size in self._found_at.pop(node, ()):
            del self._bounds[size]

    def _bound(self, size: Size) -> float:
        if isinstance(size, int):
            return size
        if size in self._bounds:
            return self._bounds[size]
        if (declared := self._ranges.sizes[size].high) < LONGEST_AXIS:
            return declared
        return sum(
            factor * _product([self._bounds.get(symbol(atom), math.inf) ** power for atom, power in monomial])
            for monomial, factor in size.terms.items()
            if factor > 0
        )

    def _lengths(self, value: ir.Value | None) -> list[float]:
        dims = None if value is None else dims_of(value)
        return [math.inf] if dims is None else [self._bound(size) for size in dims]

    def _derive(self, node: ir.Node, value: ir.Value, axis: int) -> float:
        op_type, inputs = "" if node.domain else node.op_type, node.inputs
        if op_type == "If":
            return max(self._lengths(body.outputs[value.index() or 0])[axis] for body in subgraphs(node))
        if op_type in operators.BROADCASTING:
            return max(length for operand in inputs for length in self._lengths(operand))
        if op_type in ("NonZero", "NonMaxSuppression", "Compress", *operators.VIEWS):
            total = _product(self._lengths(inputs[op_type == "NonMaxSuppression"]))
            fixed = math.prod(size for size in dims_of(value) or () if isinstance(size, int))
            return total // fixed if op_type in operators.VIEWS and fixed and total < math.inf else total
        if op_type == "TopK" and len(inputs) > 1 and inputs[1] is not None:
            is_cut = axis == node.attributes.get_int("axis", -1) % len(dims_of(value) or ())
            return self._ranges[inputs[1]].high if is_cut else math.inf
        if op_type in ("ConstantOfShape", "Expand") and (shape := inputs[-1]) is not None:
            from_end = axis - len(dims_of(value) or ())
            own = self._lengths(inputs[0])[from_end:][:1] if op_type == "Expand" else []
            most = max([self._entry(shape, from_end), *own])
            return most if most < LONGEST_AXIS else math.inf
        if op_type == "Range":
            start, limit, step = (self._ranges[operand] for operand in filter(None, inputs))
            return max(math.ceil(min(limit.high - start.low, 2**63)), 0) if step.low >= 1 else math.inf
        if op_type == "Slice" and (source := dims_of(inputs[0])) is not None:  # type: ignore[arg-type]
            is_cut = (dims_of(value) or ())[axis] != source[axis]
            return min(self._bound(source[axis]), self._furthest_end(node) if is_cut else math.inf)
        return math.inf

    def _entry(self, vector: ir.Value, from_end: int) -> float:
        """A bound on one element, which is closer for sizes that were put together."""
        concat = producer(vector, "Concat")
        for part in reversed(concat.inputs) if concat is not None else ():
            if part is None or (count := element_count(part)) is None:
                break
            if from_end >= -count:
                return self._entry(part, from_end)
            from_end += count
        return self._ranges[vector].high

    def _furthest_end(self, cut: ir.Node) -> float:
        """Of a Slice that counts from the start and goes forward."""
        ends, steps = cut.inputs[2], cut.inputs[4] if len(cut.inputs) > 4 else None
        if ends is None or self._ranges[ends].low < 0 or (steps is not None and self._ranges[steps].low < 1):
            return math.inf
        return self._ranges[ends].high if dims_of(ends) == (1,) else math.inf


def _product(lengths: list[float]) -> float:
    return 0 if 0 in lengths else math.prod(lengths)
