"""The DNN module of OpenCV 4 and 5, on the CPU."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import onnx

from passes.consumers.protocol import ConsumerError, Execution, Feeds, Runner


@contextlib.contextmanager
def start() -> Iterator[Runner]:
    yield run


def run(path: Path, feeds: Feeds) -> Execution:
    names = [value.name for value in onnx.load(path, load_external_data=False).graph.output]
    net = cv2.dnn.readNetFromONNX(str(path))
    for name, array in feeds.items():
        net.setInput(cv2.Mat(array, wrap_channels=False), name)  # Or three axes are taken for an image.
    started = time.perf_counter()
    outputs = list(net.forward(names))
    if any(output is None for output in outputs):
        raise ConsumerError("it gave None for an empty output")
    return Execution(outputs, f"OpenCV {cv2.__version__}", time.perf_counter() - started)
