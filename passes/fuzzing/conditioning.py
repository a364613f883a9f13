"""Keeps values well-conditioned, so that a mismatch is a fault and not rounding.

Each tensor is also computed with rounding errors, once added and once subtracted. A near-tie flips in one of
the two, and cancellation magnifies the error in both.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx

from ir_tools import operators
from ir_tools.dtypes import FLOAT32_TINY
from passes.fuzzing.case import all_nodes

# By the size of the float type, in bytes.
_ROUNDING_ERROR = {2: 1e-3, 4: 1e-5}
_ALLOWED_DRIFT = {2: 8e-3, 4: 3e-4}
_LARGEST_FLOAT = 2e3
_LARGEST_INTEGER = 2**20
_SMALLEST_TYPICAL_FLOAT = 1e-2
_SENTINEL = 1e4

_EXACT_OPERATORS = frozenset(
    {"Abs", "Ceil", "Clip", "Floor", "Max", "Min", "Neg", "Relu", "Round", "Sign", "Where", "Trilu", "TopK"}
    | {"Concat", "Expand", "Flatten", "Identity", "Pad", "Reshape", "Slice", "Split", "Squeeze", "Tile"}
    | {"Gather", "GatherElements", "GatherND", "Transpose", "Unsqueeze", "ReduceMax", "ReduceMin", "MaxPool"}
)
_DEFINED_AT_EXTREMES = (
    _EXACT_OPERATORS
    | operators.MOVES
    | operators.ORDERINGS
    | operators.UNARY
    | operators.names("Add Sub Mul Div Mod Shape Size IsInf IsNaN BitwiseAnd BitwiseOr BitwiseXor Cast If")
    | operators.names("Softmax LogSoftmax ReduceLogSumExp Hardmax PRelu")
) - {"MaxPool", "GlobalMaxPool"}
"""In any other, the order of a sum decides whether it overflows. ONNX Runtime's pools never give -inf."""


def nudge(
    random: np.random.Generator, up: np.ndarray, down: np.ndarray, epsilon: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    if up.dtype.kind != "f":
        return up, down
    size = np.where(np.isfinite(up), np.abs(up), 0) + _typical(up) / 4
    # Errors of unequal size, so that two equal values do not move together.
    weights = random.uniform(0.6, 1.6, up.shape) * random.choice([-1, 1], up.shape)
    error = size * weights * max(_ROUNDING_ERROR[up.itemsize], epsilon)
    with np.errstate(over="ignore"):
        return np.asarray(up + error, up.dtype), np.asarray(down - error, up.dtype)


def is_tame(array: np.ndarray, nudged: tuple[np.ndarray, np.ndarray], *, is_masked: bool) -> bool:
    if any(other.shape != array.shape for other in nudged):
        return False
    if array.dtype.kind != "f":
        is_small = np.abs(array.astype(np.float64)).max() <= _LARGEST_INTEGER
        return is_small and all(np.array_equal(other, array) for other in nudged)
    checked = array[np.isfinite(array)] if is_masked else array
    typical, drift = _typical(array), _ALLOWED_DRIFT[array.itemsize]
    return (
        bool(np.all(np.abs(checked) <= _LARGEST_FLOAT))  # NaN fails this too.
        and typical >= _SMALLEST_TYPICAL_FLOAT
        and all(
            np.allclose(other, array.astype(np.float32), drift, drift * typical, is_masked)
            for other in nudged
        )
    )


def _typical(array: np.ndarray) -> float:
    finite = array[np.abs(array) < _SENTINEL].astype(np.float64)
    return float(np.sqrt(np.square(finite).sum() / max(finite.size, 1)))


def rounds(operator: str, result: np.ndarray) -> bool:
    return result.dtype == np.float16 if operator == "Cast" else operator not in _EXACT_OPERATORS


def agrees(exact: np.ndarray, up: np.ndarray, down: np.ndarray, epsilon: float = 0) -> np.ndarray:
    """Which elements are numbers that rounding does not change."""
    if exact.dtype.kind != "f":
        return (up == exact) & (down == exact)
    drift, wide = max(_ALLOWED_DRIFT[exact.itemsize], 8 * epsilon), exact.astype(np.float64)
    margin = drift * _typical(exact)
    return np.isclose(up, wide, drift, margin) & np.isclose(down, wide, drift, margin)


def is_defined_on(
    node: onnx.NodeProto, operands: Sequence[np.ndarray], results: Sequence[np.ndarray]
) -> bool:
    """Whether all correct runtimes agree, but for rounding, on the node's results."""
    floats = [array for array in operands if array.dtype.kind == "f"]
    if any(np.isnan(array).any() for array in floats):
        return False
    if node.op_type == "Cast" and floats and results[0].dtype.kind == "b":
        # A runtime may flush a subnormal number, which a nudge of either sign leaves true.
        return not np.any((floats[0] != 0) & (np.abs(floats[0]) < np.float32(FLOAT32_TINY)))
    if node.op_type == "Cast" and floats and results[0].dtype.kind in "iu":
        limits = np.iinfo(results[0].dtype)
        return bool(np.all((floats[0] > limits.min) & (floats[0] < limits.max)))
    is_half = results[0].dtype == np.float16 and rounds(node.op_type, results[0]) and node.op_type != "Cast"
    if is_half and np.isinf(results[0]).any():  # Computed in float32, it need not overflow.
        return False
    return {each.op_type for each in all_nodes([node])} <= _DEFINED_AT_EXTREMES | {"Constant"} or all(
        (
            np.abs(array.astype(np.float64)) <= (_SENTINEL if array.dtype.kind == "f" else _LARGEST_INTEGER)
        ).all()
        for array in (*operands, *results)
    )
