"""Which consumers exist, and what each needs installed."""

from __future__ import annotations

import importlib.util
from dataclasses import dataclass
from pathlib import Path

from passes.errors import UsageError


@dataclass(frozen=True)
class ConsumerPackage:
    runner: str
    """The module whose `start` function runs models."""

    imports: tuple[str, ...] = ()
    extra: str = ""
    requirements: str = ""
    start: str = "start"
    waits_for_programs: bool = False
    """Whether it starts programs that would outlive it."""


_BROWSER = ("playwright",), "web", "playwright"

CONSUMERS = {
    # onnx.reference is always there, so `cpu` needs nothing. It is much faster with the `verify` extra.
    "cpu": ConsumerPackage("passes.consumers.cpu"),
    "webgpu": ConsumerPackage("passes.consumers.webgpu", *_BROWSER),
    "webgpu-capture": ConsumerPackage("passes.consumers.webgpu", *_BROWSER, start="start_capturing"),
    "webgl": ConsumerPackage("passes.consumers.webgl", *_BROWSER),
    "tvm": ConsumerPackage("passes.consumers.tvm_relax", ("tvm",), "tvm", "apache-tvm"),
    "tensorrt": ConsumerPackage("passes.consumers.tensorrt", ("tensorrt_rtx",), "tensorrt", "tensorrt-rtx"),
    "iree": ConsumerPackage(
        "passes.consumers.iree_cpu",
        ("iree",),
        "iree",
        "iree-base-compiler iree-base-runtime",
        waits_for_programs=True,
    ),
    "opencv": ConsumerPackage("passes.consumers.opencv_dnn", ("cv2",), "opencv", "opencv-python-headless"),
    "openvino": ConsumerPackage("passes.consumers.openvino_cpu", ("openvino",), "openvino", "openvino"),
}


@dataclass(frozen=True)
class OwnFunction:
    """A user's own runtime, written FILE.py:FUNCTION."""

    file: Path
    function: str

    def __str__(self) -> str:
        """Without the folder, since it goes into reports."""
        return f"{self.file.name}:{self.function}"


def own_function(name: str) -> OwnFunction | None:
    file, _, function = name.rpartition(":")
    return OwnFunction(Path(file), function) if file and function.isidentifier() else None


def install_hint(extra: str, requirements: str) -> str:
    return f'run `pip install {requirements}`, or `pip install ".[{extra}]"` in a clone of this project'


def slowness_warning() -> str | None:
    """What to say before any model is run, if the CPU's values will come from the reference evaluator."""
    if importlib.util.find_spec("onnxruntime"):
        return None
    return (
        "ONNX Runtime is not installed, so verifying uses ONNX's reference evaluator and will be slow: "
        + install_hint("verify", "onnxruntime")
    )


def require(name: str) -> None:
    """Raise UsageError, with the command to type, unless the consumer's Python packages are installed."""
    if not isinstance(name, str):
        raise UsageError(f"a consumer is a name or 'FILE.py:FUNCTION', not {type(name).__name__}")
    if own := own_function(name):
        if not own.file.is_file():
            raise UsageError(f"cannot read the consumer {own.file}: no such file")
        return
    if name not in CONSUMERS:
        choices = f"choose from {', '.join(CONSUMERS)}, or give FILE.py:FUNCTION"
        raise UsageError(f"there is no consumer named '{name}'; {choices}")
    package = CONSUMERS[name]
    if not all(map(importlib.util.find_spec, package.imports)):
        raise UsageError(
            f"the {name} consumer is not installed: {install_hint(package.extra, package.requirements)}"
        )
