"""Finds the float64 arithmetic in which float32 would lose a difference, or leave its range."""

from __future__ import annotations

import math

import numpy as np
import onnx_ir as ir

from ir_tools import operators
from ir_tools.constants import array_of, tensor_of
from ir_tools.dtypes import FLOAT32, FLOAT32_MAX, FLOAT32_TINY, FLOAT64, holds_all, kind
from ir_tools.graphs import all_nodes, sole_consumer, subgraphs, values_read
from ir_tools.needs import Need, Needs
from ir_tools.operators import LAYERS
from ir_tools.ranges import RangeAnalysis

_LARGEST_CANCELLED = 2**11
"""Rounding numbers up to here to float32 moves their difference by about 1e-4."""
_LARGEST_COMPARED = 2**20
_SMALLEST = 1e-30

_PERIODIC = operators.names("Floor Ceil Round Mod Sin Cos Tan")
_RANKINGS = operators.names("ArgMax ArgMin TopK Hardmax Unique")
_EXPONENTIAL = operators.names("Exp Expm1 Sinh Cosh Pow ReduceProd CumProd Det")
_VANISHING = _EXPONENTIAL | operators.names("Sigmoid Softmax Softplus Mul")
_ONLY_COMPARE = operators.COMPARISONS | {"Clip", "Min", "Max"}
_STEEP_AT = {"Log1p": (-1,), "Atanh": (-1, 1)}
LARGE_CONSTANT = "one of its constants is too large for float32"
"""The loss that no range of an input takes away."""


def losses_in_float32(
    graph: ir.Graph, ranges: RangeAnalysis, needs: Needs
) -> dict[ir.Node, tuple[ir.Node, str]]:
    """For each node that must stay in float64: the one that would go wrong, itself or a later one."""
    survey = _Survey(ranges, needs)
    losses = {node: (node, loss) for node in all_nodes(graph) if (loss := survey.visit(node))}
    waiting = list(losses)
    while waiting:
        node = waiting.pop()
        for value in values_read(node):
            if value.dtype == FLOAT64 and (source := value.producer()) is not None and source not in losses:
                losses[source] = losses[node]
                waiting.append(source)
    return losses


class _Survey:
    def __init__(self, ranges: RangeAnalysis, needs: Needs) -> None:
        self._ranges, self._needs = ranges, needs
        self._exact: set[ir.Value] = set()
        """Those that float32 holds as they are."""
        self._mixed: set[ir.Value] = set()
        """Those that come from a layer, whose terms have cancelled already as they would in any type."""

    def visit(self, node: ir.Node) -> str | None:
        wide = [value for value in node.inputs if value is not None and value.dtype == FLOAT64]
        if node.op_type == "Cast" and (source := node.inputs[0]) is not None and source.dtype is not None:
            if holds_all(FLOAT32, source.dtype):
                self._exact.update(node.outputs)
        elif (
            wide and node.op_type in operators.MOVES | operators.ORDERINGS and all(map(self._is_exact, wide))
        ):
            self._exact.update(node.outputs)
        if not wide or node.domain or subgraphs(node):
            return None
        if (node.op_type in LAYERS and not _takes_differences(node)) or not self._mixed.isdisjoint(wide):
            self._mixed.update(node.outputs)
        loss = self._range_loss(node, wide)
        return loss if loss or all(map(self._is_exact, wide)) else self._digit_loss(node, wide)

    def _is_exact(self, value: ir.Value) -> bool:
        if (array := array_of(value)) is None:
            return value in self._exact or self._ranges[value].fits(FLOAT32)
        with np.errstate(over="ignore"):
            return np.array_equal(array, array.astype(np.float32), equal_nan=True)

    def _digit_loss(self, node: ir.Node, wide: list[ir.Value]) -> str | None:
        op_type, result, ranges = node.op_type, node.outputs[0], self._ranges
        raw = [value for value in wide if value not in self._mixed]
        if op_type in ("Add", "Sub", "Sum", "Mean") and self._may_cancel(node):
            if self._needs(result, Need.RELATIVE) and not self._mixed.issuperset(node.outputs):
                return "it takes a difference whose small values are magnified"
            if self._cancelled(node, wide) > _LARGEST_CANCELLED:
                return "it takes the difference of numbers that may be large and close"
        is_raw = bool(raw) and ranges[raw[0]].magnitude > _LARGEST_CANCELLED
        if is_raw and op_type in LAYERS and _takes_differences(node):
            return "it takes differences of numbers that may be large and close"
        if is_raw and op_type in ("LayerNormalization", "InstanceNormalization", "MeanVarianceNormalization"):
            return "it takes the mean off numbers that may be large and close"
        compares = op_type in operators.COMPARISONS | _RANKINGS and raw == wide
        if compares and min(ranges[value].magnitude for value in wide) > _LARGEST_COMPARED:
            return None if _meets_infinity(wide) else "it compares numbers that may be large and close"
        truncates = op_type == "Cast" and kind(result.dtype) == "int"
        if (truncates or op_type in _PERIODIC) and ranges[wide[0]].magnitude > _LARGEST_CANCELLED:
            return "it reads the last digits of a number that may be large"
        span = ranges[wide[0]] if op_type in _STEEP_AT else None
        if span and any(span.low - 0.01 < pole < span.high + 0.01 for pole in _STEEP_AT[op_type]):
            return "near the end of its domain it hangs on the last digits"
        return None

    def _may_cancel(self, node: ir.Node) -> bool:
        spans = [self._ranges[value] for value in node.inputs if value is not None]
        spans[1:] = [-span for span in spans[1:]] if node.op_type == "Sub" else spans[1:]
        same_sign = all(span.low >= 0 for span in spans) or all(span.high <= 0 for span in spans)
        return not same_sign and abs(self._ranges[node.outputs[0]]).low < 0.01

    def _cancelled(self, node: ir.Node, terms: list[ir.Value]) -> float:
        """How large the terms that cancel can be, in units of what the result is then scaled by."""
        constants = [array for value in terms if (array := array_of(value)) is not None]
        if not constants and not self._mixed.isdisjoint(terms):
            return 0
        size = sorted(self._ranges[value].magnitude for value in terms)[max(len(terms) - 2, 0)]
        scaling = sole_consumer(node.outputs[0])
        factor = array_of(scaling.inputs[1]) if scaling and scaling.op_type in ("Div", "Mul") else None
        if scaling is None or factor is None:
            return size
        with np.errstate(all="ignore"):
            sizes = np.minimum(np.abs(constants[0]), size) if constants else size
            return float(
                np.max(np.abs(sizes / factor if scaling.op_type == "Div" else sizes * factor), initial=0)
            )

    def _range_loss(self, node: ir.Node, wide: list[ir.Value]) -> str | None:
        op_type, result = node.op_type, node.outputs[0]
        for array in (np.abs(array) for value in wide if (array := array_of(value)) is not None):
            if op_type not in _ONLY_COMPARE and (np.isfinite(array) & (array > FLOAT32_MAX)).any():
                return LARGE_CONSTANT
            is_lost = ((array > 0) & (array < FLOAT32_TINY)).any()
            if (
                is_lost
                and op_type not in LAYERS
                and (op_type in ("Mul", "Div") or self._needs(result, Need.TINY))
            ):
                return "one of its constants is too small for float32"
        if result.dtype != FLOAT64 or op_type not in _VANISHING | {"Add", "Sub", "Div"}:
            return None
        span, computed = self._ranges[result], {value for value in wide if tensor_of(value) is None}
        is_square = op_type == "Pow" and self._ranges[wide[-1]].magnitude <= 2
        grows = op_type in _EXPONENTIAL and not is_square
        if span.magnitude > FLOAT32_MAX and (grows or span.magnitude < math.inf):
            return "its result may be too large for float32"
        vanishes = op_type in _VANISHING and not is_square and (op_type != "Mul" or len(computed) > 1)
        if vanishes and abs(span).low < _SMALLEST and self._needs(result, Need.TINY):
            return "its result may be too small for float32, and is then magnified"
        return None


def _takes_differences(layer: ir.Node) -> bool:
    """Whole weights of both signs, such as [1, -1], are a formula and were not learned."""
    weights = (array for value in layer.inputs[:2] if (array := array_of(value)) is not None)
    return any(w.size and w.min() < 0 < w.max() and (w == np.round(w)).all() for w in weights)


def _meets_infinity(operands: list[ir.Value]) -> bool:
    return len(set(operands)) < len(operands) or any(
        (array := array_of(value)) is not None and np.isinf(array).all() for value in operands
    )
