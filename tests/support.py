"""Helpers that the tests share: graphs as text, the consumers, and comparisons of values."""

from __future__ import annotations

import atexit
import functools
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from fuzz.rough_gpu import RoughGpu
from passes.consumers import Consumer
from passes.consumers.browser import RENDERER_VARIABLE
from passes.consumers.rounding import with_rounding


def parse(text: str, opset: int = 21) -> ir.Model:
    """A model from ONNX's text syntax. Without a `<...>` header it imports `opset`."""
    if not text.lstrip().startswith("<"):
        ir_version = max(8, onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)]))
        text = f'<ir_version: {ir_version}, opset_import: ["": {opset}]>\n{text}'
    return ir.from_onnx_text(text)


def with_weights(text: str, opset: int = 12, **shapes: tuple[int, ...]) -> ir.Model:
    """The graph, with those of its inputs that are named here turned into random initializers."""
    model = parse(text, opset)
    for value in list(model.graph.inputs):
        if value.name in shapes:
            model.graph.inputs.remove(value)
            shape = shapes[value.name]
            weights = np.random.default_rng([len(value.name), *shape]).standard_normal(shape)
            value.const_value = ir.tensor(weights.astype(np.float32), name=value.name)
            model.graph.register_initializer(value)
    return model


_VARIANTS = {"mesa": "webgl", "tvm-0.25": "tvm", "opencv-4": "opencv"}


class _Variant(Consumer):
    """A consumer on another renderer, or in another version."""

    def __init__(self, variant: str) -> None:
        super().__init__(_VARIANTS[variant], timeout=120)

    def start(self) -> None:
        with pytest.MonkeyPatch.context() as patch:
            if self.name == "webgl":
                patch.setenv(RENDERER_VARIABLE, "mesa")
            else:
                patch.setattr(sys, "path", [os.environ[f"PASSES_TEST_OLD_{self.name.upper()}"], *sys.path])
            super().start()


@functools.cache
def consumer(name: str) -> Consumer:
    """The one runner of this name that all tests in the process share."""
    if name.startswith("rough-gpu"):
        return RoughGpu(consumer("cpu"), int(f"{name[-1]}1"))
    runner = _Variant(name) if name in _VARIANTS else Consumer(name, timeout=120)
    atexit.register(runner.close)
    return runner


def run_cpu(model: ir.Model, feeds: Mapping[str, Any] | None = None) -> list[np.ndarray]:
    """The model's outputs on ONNX Runtime. Feeds may be lists: they are cast to the input types."""
    return consumer("cpu").run(model, feeds or {})


def run_rounded(model: ir.Model, feeds: Mapping[str, Any]) -> list[np.ndarray]:
    """The same, rounded after each half-precision node. ONNX Runtime alone would hide an overflow."""
    return run_cpu(with_rounding(model), feeds)


def operators(model: ir.Model) -> list[str]:
    """The operators of the main graph and its subgraphs, in order."""
    return [node.op_type for node in model.graph.all_nodes()]


def assert_valid(model: ir.Model) -> None:
    onnx.checker.check_model(ir.to_proto(model), full_check=True)


def assert_same(actual: Any, expected: Any, *, rtol: float | None = None, atol: float | None = None) -> None:
    """Two arrays, or two lists of outputs, have equal shapes and values. Their types may differ.

    Integers must be exact. Floats default to 1e-4 relative and 1e-5 absolute, or 1e-2 and 1e-3 in 16 bits.
    """
    if isinstance(actual, Sequence):
        assert len(actual) == len(expected), f"{len(actual)} outputs, expected {len(expected)}"
        for one, other in zip(actual, expected, strict=True):
            assert_same(one, other, rtol=rtol, atol=atol)
        return
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, f"shape {actual.shape}, expected {expected.shape}"
    if expected.dtype.kind in "iubOUS":
        np.testing.assert_array_equal(actual, expected)
        return
    is_half = min(actual.dtype.itemsize, expected.dtype.itemsize) <= 2
    np.testing.assert_allclose(
        actual.astype(np.float64),
        expected.astype(np.float64),
        rtol=(1e-2 if is_half else 1e-4) if rtol is None else rtol,
        atol=(1e-3 if is_half else 1e-5) if atol is None else atol,
    )


def assert_equivalent(
    original: ir.Model,
    converted: ir.Model,
    feeds: Mapping[str, Any] | None = None,
    *,
    on: str = "cpu",
    rtol: float | None = None,
    atol: float | None = None,
) -> None:
    """`converted` is valid ONNX, and gives on the consumer `on` what `original` gives on ONNX Runtime."""
    assert_valid(converted)
    expected = run_cpu(original, feeds)
    for _ in range(2 if on == "webgl" else 1):  # A session keeps textures from one run to the next.
        assert_same(consumer(on).run(converted, feeds or {}), expected, rtol=rtol, atol=atol)
