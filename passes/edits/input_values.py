"""`--input-value`: makes an input a constant."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from ir_tools.dtypes import exact_integers, kind, type_name
from passes.edits.records import INPUT_VALUES, record, recorded
from passes.errors import UsageError
from passes.suggestions import unknown_name


def fix_inputs(model: ir.Model, given: Mapping[str, Any]) -> dict[str, Any]:
    """Gives those that were not fixed already, as lists."""
    graph, earlier = model.graph, recorded(model, INPUT_VALUES)
    earlier = earlier if isinstance(earlier, dict) else {}
    inputs, fixed = {str(value.name): value for value in graph.inputs}, {}
    for name, numbers in given.items():
        if name not in inputs:
            if np.array_equal(np.ravel(earlier.get(name, ())), np.ravel(numbers)):
                continue  # A pass manager repeats its passes.
            raise unknown_name(name, inputs, "input")
        value, fixed[name] = inputs[name], np.asarray(numbers).tolist()
        array = _shaped(value, _typed(value, numbers))
        graph.inputs.remove(value)
        value.const_value, value.shape = ir.Tensor(array, name=name), ir.Shape(array.shape)
        graph.initializers[name] = value
    if fixed:
        model.ir_version = max(model.ir_version, 4)  # Before, each initializer had to be an input.
        record(model, INPUT_VALUES, earlier | fixed)
    return fixed


def _typed(value: ir.Value, numbers: Any) -> np.ndarray:
    what, dtype = f"input {value.name!r}", value.dtype
    if not isinstance(value.type, ir.TensorType) or dtype is None or kind(dtype) == "other":
        raise UsageError(f"{what} is no tensor of numbers, so it cannot be given a value")
    try:
        floats = np.asarray(numbers, np.float64)
    except (TypeError, ValueError):
        raise UsageError(f"the value of {what} must be numbers, not {numbers!r:.60}") from None
    if kind(dtype) != "float":
        least, most = (0, 1) if dtype == ir.DataType.BOOL else exact_integers(dtype)
        if not np.all((floats == np.round(floats)) & (floats >= least) & (floats <= most)):
            raise UsageError(
                f"{what} is {type_name(dtype)}, which holds whole numbers from {least} to {most}"
            )
    return np.asarray(numbers).astype(dtype.numpy())


def _shaped(value: ir.Value, array: np.ndarray) -> np.ndarray:
    """A flat list fills the input's shape, and one number fills all of it."""
    if value.shape is None:
        return array
    sizes = [size if isinstance(size, int) and size >= 0 else -1 for size in value.shape]
    if array.ndim == len(sizes) and all(n in (-1, own) for n, own in zip(sizes, array.shape, strict=True)):
        return array
    if array.size == 1:
        return np.full(np.abs(sizes).astype(int), array.reshape(()))
    count = abs(math.prod(sizes))
    if (
        array.ndim == 1
        and count
        and (array.size % count == 0 if sizes.count(-1) == 1 else array.size == count)
    ):
        return array.reshape(sizes if sizes.count(-1) == 1 else np.abs(sizes))
    raise UsageError(
        f"input {value.name!r} has the shape {value.shape}, which {array.size} numbers do not fill"
    )
