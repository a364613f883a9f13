"""IREE: its ONNX importer, its compiler for this processor, and its runtime."""

from __future__ import annotations

import contextlib
import importlib.metadata
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import iree.runtime
import numpy as np
import onnx
from iree.compiler import CompilerToolError, compile_file
from iree.compiler.tools.import_onnx.__main__ import main as import_onnx
from iree.compiler.tools.import_onnx.__main__ import parse_arguments

from passes.consumers.protocol import ConsumerError, Execution, Feeds, Runner

_FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
]


@contextlib.contextmanager
def start() -> Iterator[Runner]:
    yield run


def _compiled(path: Path) -> bytes:
    with tempfile.TemporaryDirectory(prefix="passes-") as folder:
        import_onnx(parse_arguments([str(path), "-o", mlir := f"{folder}/model.mlir"]))
        try:
            return compile_file(mlir, extra_args=_FLAGS)
        except CompilerToolError as error:
            said = str(error).replace(folder, "")
            raise ConsumerError(f"iree-compile: {said[max(said.find('error:'), 0) :]}") from None


def run(path: Path, feeds: Feeds) -> Execution:
    config = iree.runtime.Config("local-task")
    module = iree.runtime.VmModule.copy_buffer(config.vm_instance, _compiled(path))
    entry = next(name for name in module.function_names if not name.startswith("__") and "$" not in name)
    function, started = iree.runtime.load_vm_module(module, config)[entry], time.perf_counter()
    results = function(*feeds.values())
    arrays = [
        np.array(each.to_host()) for each in (results if isinstance(results, tuple | list) else [results])
    ]
    seconds = time.perf_counter() - started
    declared = (
        value.type.tensor_type.elem_type for value in onnx.load(path, load_external_data=False).graph.output
    )
    types = map(onnx.helper.tensor_dtype_to_np_dtype, declared)
    # Its integers have no sign.
    outputs = [x.view(dtype) if dtype.kind == "u" else x for x, dtype in zip(arrays, types, strict=True)]
    return Execution(outputs, f"IREE {importlib.metadata.version('iree-base-compiler')}", seconds)
