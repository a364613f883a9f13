"""Spells a node, given in its form at the newest opset, in an older opset."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir

from ir_tools import operators
from ir_tools.constants import array_of
from ir_tools.dtypes import FLOAT_TYPES, type_name
from ir_tools.schemas import HIGHEST_OPSET, NEWEST_OPSET, Schema, attribute_values, find_schema
from ir_tools.symbolic import dims_of, divide, element_count, multiply
from passes.declined import Declined, require

BECAME_INPUTS: dict[str, tuple[int, tuple[str | None, ...]]] = {
    **dict.fromkeys(operators.REDUCTIONS, (18, ("axes",))),
    "ReduceSum": (13, ("axes",)),
    "Squeeze": (13, ("axes",)),
    "Unsqueeze": (13, ("axes",)),
    "Split": (13, ("split",)),
    "Clip": (11, ("min", "max")),
    "Pad": (11, ("pads", "value")),
    "Slice": (10, ("starts", "ends", "axes")),
    "TopK": (10, ("k",)),
    "Dropout": (12, ("ratio",)),
    "DFT": (20, (None, "axis")),
    "Reshape": (5, ("shape",)),
    "Upsample": (9, ("scales",)),
}
"""Attributes that became the inputs after the first, and the opset at which they did."""

EVEN_SPLIT = "passes.even_split"
"""Marks, in `node.meta`, a Split from an opset in which its parts had to be equal."""

SOFTMAXES = ("Softmax", "LogSoftmax", "Hardmax")
OLD_GRID_MODES = {"linear": "bilinear", "cubic": "bicubic"}

_ATTRIBUTE_VALUES_SINCE: dict[tuple[str, str, Any], int] = {
    ("Pad", "mode", "wrap"): 19,
    ("Resize", "coordinate_transformation_mode", "half_pixel_symmetric"): 19,
    **{
        (scatter, "reduction", reduction): since
        for scatter in ("ScatterElements", "ScatterND")
        for reduction, since in (("max", 18), ("min", 18), ("mean", 29))
    },
}

Spelling = tuple[list[ir.Value | np.ndarray | None], dict[str, Any]]


@functools.cache
def is_unchanged(op_type: str, opset: int) -> bool:
    """Whether every node of a standard operator is spelled there as at the newest opset."""
    newest, old = find_schema(op_type), find_schema(op_type, opset)
    if newest is None or old is None or old.raw.deprecated or op_type == "Resize":
        return False
    return old.raw.since_version == newest.raw.since_version and HIGHEST_OPSET == NEWEST_OPSET


def spell(node: ir.Node, opset: int) -> Spelling:
    """The inputs and attributes that mean the same at `opset`. Declines when there are none."""
    inputs: list[ir.Value | np.ndarray | None] = list(node.inputs)
    attributes = attribute_values(node, None)
    op_type, newest, old = node.op_type, find_schema(node.op_type), find_schema(node.op_type, opset)
    if node.domain or newest is None:
        return inputs, attributes
    if old is None or old.raw.deprecated:
        raise Declined(f"opset {opset} has no {op_type}")
    require(
        attributes.get("coordinate_transformation_mode") != "tf_half_pixel_for_nn" or opset < 13,
        "the mode was withdrawn",
    )
    # An older onnx package does not know which operators have changed since.
    if old.raw.since_version == newest.raw.since_version and HIGHEST_OPSET == NEWEST_OPSET:
        return inputs, attributes
    require(_means_the_same(node, opset, attributes), f"opset {opset} cannot express this form of {op_type}")
    _adapt(node, opset, inputs, attributes)
    if op_type == "MeanVarianceNormalization":  # ONNX's checker expands its older body with no default.
        attributes.setdefault("axes", newest.defaults["axes"])
    if op_type in BECAME_INPUTS and opset < BECAME_INPUTS[op_type][0]:
        _inputs_to_attributes(node, old, inputs, attributes)
    while inputs and inputs[-1] is None:
        inputs.pop()
    require(len(inputs) <= old.raw.max_input, f"{op_type} has fewer inputs in opset {opset}")
    require(len(node.outputs) <= old.raw.max_output, f"{op_type} has fewer outputs in opset {opset}")
    for name in (attributes.keys() | old.defaults.keys()) - old.attribute_types.keys():
        default = newest.defaults.get(name)
        require(
            attributes.pop(name, default) == old.defaults.get(name, default),
            f"{op_type} has no {name} in opset {opset}",
        )
    _check_types(node, old, inputs, opset)
    return inputs, attributes


def respell(node: ir.Node, opset: int, constant: Callable[[np.ndarray], ir.Value]) -> None:
    """Changes the node into its spelling at `opset`."""
    if is_unchanged(node.op_type, opset) and None not in node.inputs:
        return
    if node.domain or opset >= NEWEST_OPSET or (schema := find_schema(node.op_type, opset)) is None:
        require(
            node.domain or opset >= NEWEST_OPSET or not find_schema(node.op_type),
            f"opset {opset} has no {node.op_type}",
        )
        return
    inputs, attributes = spell(node, opset)
    set_inputs(node, [constant(value) if isinstance(value, np.ndarray) else value for value in inputs])
    current = attribute_values(node, None)
    for name in current.keys() - attributes.keys():
        del node.attributes[name]
    for name, value in attributes.items():
        if name not in current or (current[name] is not value and current[name] != value):
            node.attributes[name] = ir.Attr(name, schema.attribute_types[name], value)


def set_inputs(node: ir.Node, inputs: list[ir.Value | None]) -> None:
    while inputs and inputs[-1] is None:
        inputs = inputs[:-1]
    if tuple(inputs) != tuple(node.inputs):
        node.resize_inputs(len(inputs))
        for index, value in enumerate(inputs):
            node.replace_input_with(index, value)


def _rank(value: ir.Value | None) -> int | None:
    return None if value is None or value.shape is None else len(value.shape)


def _means_the_same(node: ir.Node, opset: int, attributes: dict[str, Any]) -> bool:
    """False for the forms that an older schema accepts, or seems to, with another meaning."""
    op_type, first = node.op_type, node.inputs[0] if node.inputs else None
    for name, value in attributes.items():
        if isinstance(value, str) and opset < _ATTRIBUTE_VALUES_SINCE.get((op_type, name, value), 0):
            return False
    if opset < 11 and (op_type in ("Resize", "Scan") or attributes.get("axis", 0) < 0):
        return False
    if opset < 7 and (
        op_type in operators.BROADCASTING or op_type in ("Gemm", "BatchNormalization", "PRelu")
    ):
        return False
    if op_type in SOFTMAXES and opset < 13:
        return attributes.get("axis", -1) in (-1, (_rank(first) or 0) - 1)
    if op_type == "Gemm":
        return (
            _rank(first) in (2, None)
            and _rank(node.inputs[1]) in (2, None)
            and (opset >= 11 or len(node.inputs) > 2)
        )
    if op_type == "Mod":
        return bool(attributes.get("fmod")) or first is None or first.dtype not in FLOAT_TYPES
    if op_type == "GridSample" and opset < 20:
        return _rank(first) == 4
    if op_type in ("QuantizeLinear", "DequantizeLinear") and opset < 13:
        return node.inputs[1] is not None and element_count(node.inputs[1]) == 1
    if attributes.get("ceil_mode") and opset < 22:
        return not _drops_last_window(node, attributes)
    return True


def _drops_last_window(node: ir.Node, attributes: dict[str, Any]) -> bool:
    source = node.inputs[0]
    dims, result = source and dims_of(source), dims_of(node.outputs[0])
    if not dims or not result or attributes.get("auto_pad", "NOTSET") != "NOTSET":
        return False
    count = len(dims) - 2
    pads = attributes.get("pads") or [0] * 2 * count
    strides, dilations = (attributes.get(name) or [1] * count for name in ("strides", "dilations"))
    for axis, (size, kernel) in enumerate(zip(dims[2:], attributes["kernel_shape"], strict=True)):
        if isinstance(size, int):
            room = size + pads[axis] + pads[axis + count] - (kernel - 1) * dilations[axis] - 1
            if -(-room // strides[axis]) + 1 != result[axis + 2]:
                return True
    return False


def _adapt(node: ir.Node, opset: int, inputs: list[Any], attributes: dict[str, Any]) -> None:
    op_type = node.op_type
    if op_type in SOFTMAXES and opset < 13:
        attributes["axis"] = (_rank(inputs[0]) or 0) - 1
    elif op_type == "Split" and opset < 18 and attributes.pop("num_outputs", None):
        inputs[1:] = [] if EVEN_SPLIT in node.meta else _uneven_parts(node, opset, attributes.get("axis", 0))
    elif op_type == "Reshape" and opset < 14 and (shape := array_of(inputs[1])) is not None and shape.all():
        attributes.pop("allowzero", None)
    elif op_type == "Resize" and opset < 13:
        inputs += [None] * (3 - len(inputs))
        inputs[1:3] = [np.zeros(0, np.float32) if value is None else value for value in inputs[1:3]]
    elif op_type == "GridSample" and opset < 20 and "mode" in attributes:
        attributes["mode"] = OLD_GRID_MODES.get(attributes["mode"], attributes["mode"])
    elif op_type == "DFT" and opset < 20:
        attributes["axis"] = (_rank(inputs[0]) or 0) - 2
    elif op_type in ("Cast", "CastLike") and (dtype := node.outputs[0].dtype) and "FLOAT8" not in dtype.name:
        attributes.pop("saturate", None)
        attributes.pop("round_mode", None)
    elif op_type in ("QuantizeLinear", "DequantizeLinear") and opset < 13:
        attributes.pop("axis", None)


def _uneven_parts(split: ir.Node, opset: int, axis: int) -> list[np.ndarray]:
    """The operand that a Split by count needs where, without one, its parts would have to be equal."""
    dims, count = split.inputs[0] and dims_of(split.inputs[0]), len(split.outputs)
    length = dims[axis] if dims else None
    if count == 1 or (length is not None and multiply(divide(length, count) or 0, count) == length):
        return []
    if not isinstance(length, int):
        raise Declined(f"opset {opset} cannot split a dynamic axis unevenly by count")
    edges = np.minimum(np.arange(count + 1, dtype=np.int64) * -(-length // count), length)
    return [np.diff(edges)]


def _inputs_to_attributes(node: ir.Node, old: Schema, inputs: list[Any], attributes: dict[str, Any]) -> None:
    for index, name in enumerate(BECAME_INPUTS[node.op_type][1], start=1):
        if name is None or index >= len(inputs) or inputs[index] is None:
            continue
        array = inputs[index] if isinstance(inputs[index], np.ndarray) else array_of(inputs[index])
        if array is None:
            raise Declined(f"its {name} must be constant")
        inputs[index] = None
        if array.size:
            is_list = old.attribute_types[name] in (ir.AttributeType.INTS, ir.AttributeType.FLOATS)
            attributes[name] = array.ravel().tolist() if is_list else array.item()
    if "axes" in attributes:
        attributes.pop("noop_with_empty_axes", None)


def _check_types(node: ir.Node, old: Schema, inputs: list[Any], opset: int) -> None:
    bound: dict[str, ir.DataType] = {}
    present = [(old.input(i), value) for i, value in enumerate(inputs) if isinstance(value, ir.Value)]
    for formal, value in present + [(old.output(i), value) for i, value in enumerate(node.outputs)]:
        if isinstance(value.type, ir.TensorType) and (dtype := value.type.dtype):
            agrees = not formal.homogeneous or bound.setdefault(formal.variable, dtype) == dtype
            require(
                dtype in formal.dtypes and agrees,
                f"{node.op_type} takes no {type_name(dtype)} there in opset {opset}",
            )
