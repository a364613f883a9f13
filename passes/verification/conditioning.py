"""Tells a wrong value from one that the original itself does not hold steady under rounding."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np
import onnx_ir as ir

from ir_tools.constants import shape_of
from ir_tools.stored_tensors import WEIGHT_BYTES, replace_tensors
from passes.consumers import Consumer, ConsumerError, Feeds
from passes.verification.comparison import Comparison, compare, typical_size

_NUDGES = 4
_LARGEST_NUDGE = 2
"""In epsilons of the type, which is what a few operations in a row lose."""
_SLACK = 4
"""Two draws of the same rounding noise differ by up to about this factor."""
_NOISE = 1e-6
"""Of the inputs' typical size: what is left of values that cancel in float32."""


class RoundingProbe:
    """Runs a model again with the last digits of its float inputs changed, when first asked.

    Where an input holds no fractions, as with token ids, its weights are changed too.
    """

    def __init__(
        self, cpu: Consumer, model: ir.Model, feeds: Feeds, expected: Sequence[Any], tolerance: float
    ) -> None:
        self._cpu, self._model, self._expected, self._tolerance = cpu, model, expected, tolerance
        self._feeds = feeds
        types = {value.name: value.dtype for value in model.graph.inputs}
        fitted = {
            name: np.asarray(feed).astype(dtype.numpy())
            for name, feed in feeds.items()
            if (dtype := types.get(name)) and dtype.is_floating_point() and not isinstance(feed, list | dict)
        }
        self._inexact = {name: feed for name, feed in fitted.items() if _has_fractions(feed)}
        self._nudges_weights = not self._inexact or len(self._inexact) < len(feeds)
        self.subject = " and ".join(["inputs"] * bool(self._inexact) + ["weights"] * self._nudges_weights)

    def explains(self, output: int, difference: Comparison) -> bool:
        """Whether the original's output moves as far, and in as many places."""
        return any(
            not moved.same
            and moved.count * _SLACK >= difference.count
            and moved.distance * _SLACK >= difference.distance
            for moved in (run[output] for run in self._movements)
        )

    def is_noise(self, output: int, difference: Comparison) -> bool:
        """Whether the output is only what rounding leaves of a zero, such as the mean of centred values."""
        scale = max(map(typical_size, self._inexact.values()), default=1)
        return difference.distance <= _NOISE * scale and self.explains(output, difference)

    @functools.cached_property
    def _movements(self) -> list[list[Comparison]]:
        runs = []
        for seed in range(_NUDGES):
            model = _with_nudged_weights(self._model, seed) if self._nudges_weights else self._model
            random = np.random.default_rng(seed)
            nudged = {name: _nudged(feed, random) for name, feed in self._inexact.items()}
            with contextlib.suppress(ConsumerError):
                pairs = zip(self._cpu.run(model, {**self._feeds, **nudged}), self._expected, strict=True)
                runs.append([compare(moved, steady, self._tolerance) for moved, steady in pairs])
        return runs


def _has_fractions(array: np.ndarray) -> bool:
    """Whole numbers, as in a mask, were never rounded, and a model may rely on that."""
    values = array.astype(np.float64)
    return bool(np.any(np.isfinite(values) & (values != np.round(values))))


def _nudged(array: np.ndarray, random: np.random.Generator) -> np.ndarray:
    most = _LARGEST_NUDGE * float(ml_dtypes.finfo(array.dtype).eps)
    return np.asarray(array.astype(np.float64) * (1 + random.uniform(-most, most, array.shape)), array.dtype)


def _with_nudged_weights(model: ir.Model, seed: int) -> ir.Model:
    def nudge(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        if tensor.dtype not in (ir.DataType.FLOAT, ir.DataType.DOUBLE) or tensor.nbytes < WEIGHT_BYTES:
            return tensor

        def values() -> ir.Tensor:
            array = tensor.numpy()
            return ir.Tensor(_nudged(array, np.random.default_rng(seed)) if _has_fractions(array) else array)

        return ir.LazyTensor(values, tensor.dtype, shape_of(tensor), name=tensor.name)

    replace_tensors(model := model.clone(), nudge)
    return model
