"""A user's own runtime: a function in a Python file. Only the worker process imports this, or that file."""

from __future__ import annotations

import contextlib
import importlib.util
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from passes.consumers.catalog import OwnFunction
from passes.consumers.protocol import ConsumerError, Execution, Feeds, Runner
from passes.errors import UsageError
from passes.suggestions import suggestion

_CONTRACT = "FUNCTION(path, feeds) returns a list with one array for each output"


@contextlib.contextmanager
def start(own: OwnFunction) -> Iterator[Runner]:
    file = own.file.absolute()
    function = _imported(own, file)
    version = getattr(sys.modules["_own_consumer"], "__version__", None)
    name = f"{own} {version}" if isinstance(version, str) else str(own)

    def run(path: Path, feeds: Feeds) -> Execution:
        declared = onnx.load(path, load_external_data=False).graph.output
        started = time.perf_counter()
        try:
            returned = function(path, dict(feeds))
        except BaseException as error:  # sys.exit among them.
            raise ConsumerError(f"it raised {_described(error, file)}") from None
        seconds = time.perf_counter() - started
        if not isinstance(returned, list | tuple):
            raise ConsumerError(f"it returned {_kind(returned)}, and {_CONTRACT}")
        if len(returned) != len(declared):
            counts = f"it returned a list of {len(returned)}, where the model has {len(declared)}"
            raise ConsumerError(f"{counts}, and {_CONTRACT}")
        outputs = [
            _output(value, each.type, each.name) for value, each in zip(returned, declared, strict=True)
        ]
        return Execution(outputs, name, seconds)

    yield run


def _imported(own: OwnFunction, file: Path) -> Callable[..., Any]:
    # The file may be named after the library that it wraps, so that library comes first.
    sys.path.append(str(file.parent))
    spec = importlib.util.spec_from_file_location("_own_consumer", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        exec(compile(file.read_bytes(), str(file), "exec"), vars(module))  # Leaves no __pycache__ behind.
    except BaseException as error:
        raise UsageError(f"importing {own.file} raised {_described(error, file)}") from None
    if not callable(function := getattr(module, own.function, None)):
        functions = [name for name, value in vars(module).items() if callable(value)]
        raise UsageError(f"{own.file} has no function {own.function!r}.{suggestion(own.function, functions)}")
    return function


def _described(error: BaseException, file: Path) -> str:
    """With the last line of the user's file that was running."""
    lines = [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)
    ]
    place = f" at line {lines[-1]} of {file.name}" if lines else ""
    return f"{type(error).__name__}{place}" + (f": {error}" if str(error) else "")


def _output(value: Any, declared: onnx.TypeProto, name: str) -> Any:
    """In plain NumPy, which the client can unpickle."""
    if declared.HasField("optional_type"):
        return None if value is None else _output(value, declared.optional_type.elem_type, name)
    if declared.HasField("sequence_type") and isinstance(value, list | tuple):
        return [_output(item, declared.sequence_type.elem_type, name) for item in value]
    if declared.HasField("map_type") and isinstance(value, dict):
        return {np.asarray(key).item(): np.asarray(item).item() for key, item in value.items()}
    if declared.WhichOneof("value") in ("tensor_type", None):
        with contextlib.suppress(Exception):
            array = np.asarray(value)
            if declared.tensor_type.elem_type == onnx.TensorProto.STRING:
                if all(isinstance(item, str | bytes) for item in array.flat):
                    return array.astype(object)
            elif np.can_cast(array.dtype, np.complex128, "same_kind"):
                return array
    raise ConsumerError(f"it returned {_kind(value)} for the output {name!r}, and {_CONTRACT}")


def _kind(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype}"
    return "None" if value is None else f"a value of type {type(value).__name__}"
