"""OpenVINO's CPU plugin, in float32."""

from __future__ import annotations

import contextlib
import functools
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from passes.consumers.protocol import Execution, Feeds, Runner

_SETTINGS = {"INFERENCE_PRECISION_HINT": "f32"}
"""Left alone, it computes in 16 bits on processors that have them."""


@contextlib.contextmanager
def start() -> Iterator[Runner]:
    # Importing OpenVINO reports its use over the network, unless that package is missing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    yield functools.partial(_run, openvino.Core(), f"OpenVINO {openvino.get_version().partition('-')[0]}")


def _run(core: Any, runtime: str, path: Path, feeds: Feeds) -> Execution:
    compiled = core.compile_model(str(path), "CPU", _SETTINGS)
    started = time.perf_counter()
    outputs = compiled(list(feeds.values())).to_tuple()  # By position, as an input may lose its name.
    return Execution(list(outputs), runtime, time.perf_counter() - started)
