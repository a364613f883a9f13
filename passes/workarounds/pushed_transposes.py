"""ONNX Runtime pushes a Transpose through the nodes that follow it, with no regard to its element type.

It also puts one after each layer that a provider runs channels last. Where one comes to rest on booleans,
bytes or int64, it runs on the CPU. A Flatten stops it while the type is still right.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator

import onnx_ir as ir

from ir_tools import operators
from ir_tools.constants import array_of, tensor_of
from ir_tools.dtypes import BOOL, INT64, UINT8
from ir_tools.graphs import all_graphs, producer
from ir_tools.ranges.sizes import SizeBounds
from ir_tools.symbolic import static_dims
from passes.targets.hazards import HazardSettings
from passes.workarounds.base import Hazard
from passes.workarounds.writer import put_views_before

_CHANNELS_LAST = operators.names(
    "Conv FusedConv ConvTranspose MaxPool AveragePool GlobalMaxPool GlobalAveragePool BatchNormalization"
    " DepthToSpace"
)
_DROP_AXES = operators.REDUCTIONS | {"ArgMax", "ArgMin"}
_PUSHED_THROUGH = (
    operators.UNARY
    | operators.BROADCASTING
    | _DROP_AXES
    | operators.names("Cast Clip PRelu Identity Concat Split Pad Slice Tile Softmax Squeeze Unsqueeze Resize")
    | operators.names("Transpose DequantizeLinear QuickGelu")
)

Pending = dict[ir.Value, int | None]
"""The values that a Transpose is pushed to, with the axis that it moves, counted from the end, if known."""


def pushed_transposes(graph: ir.Graph, settings: HazardSettings, sizes: SizeBounds) -> Iterator[Hazard]:
    for each in all_graphs(graph):
        pending: Pending = {}
        for node in each:
            carriers = [v for v in node.inputs if v and (v in pending or _is_worth_pushing(v, node))]
            if node.op_type in _CHANNELS_LAST:
                pending[node.outputs[0]] = 1 - len(node.outputs[0].shape or ())
            elif _moves_channels(node):
                pending[node.outputs[0]] = None
            elif carriers and _is_passed(node) and not _drops_moved_axis(node, pending):
                if not _strands(node, carriers):
                    if carriers[0] in pending:
                        pending.update(dict.fromkeys(node.outputs, _axis_after(node, carriers[0], pending)))
                elif stoppable := [value for value in carriers if not _has_no_kernel(value)]:
                    yield Hazard(node, functools.partial(put_views_before, node, stoppable))


def _axis_after(node: ir.Node, carrier: ir.Value, pending: Pending) -> int | None:
    keeps_rank = len(node.outputs[0].shape or ()) == len(carrier.shape or ())
    keeps_axes = node.op_type in operators.BROADCASTING or (keeps_rank and node.op_type != "Transpose")
    return pending[carrier] if keeps_axes else None


def _has_no_kernel(value: ir.Value) -> bool:
    return value.dtype in (BOOL, UINT8, INT64)


def _moves_channels(node: ir.Node) -> bool:
    """Such a Transpose is pushed like those that layers bring."""
    order = list(node.attributes.get_ints("perm") or ()) if node.op_type == "Transpose" else []
    rank = len(order)
    return rank > 2 and order in ([0, *range(2, rank), 1], [0, rank - 1, *range(1, rank - 1)])


def _is_worth_pushing(value: ir.Value | None, node: ir.Node) -> bool:
    """Any other is pushed where that leaves fewer or smaller ones."""
    count = sum(producer(each, "Transpose") is not None for each in node.inputs)
    return producer(value, "Transpose") is not None and (count > 1 or node.op_type in _DROP_AXES)


def _is_passed(node: ir.Node) -> bool:
    if node.op_type == "Reshape":  # One that only moves axes of length 1 is taken for a Transpose.
        before, after = static_dims(node.inputs[0] or node.outputs[0]), static_dims(node.outputs[0])
        return before is not None and after is not None and sorted(before) == sorted(after)
    if node.op_type == "Gather":  # Of one place, which drops the axis.
        return (index := tensor_of(node.inputs[1])) is not None and not index.shape.dims
    return node.op_type in _PUSHED_THROUGH


def _drops_moved_axis(node: ir.Node, pending: Pending) -> bool:
    source = node.inputs[0]
    if node.op_type not in _DROP_AXES or node.attributes.get_int("keepdims") != 0 or not source:
        return False
    rank, given = len(source.shape or ()), array_of(node.inputs[1]) if len(node.inputs) > 1 else None
    axes = [node.attributes.get_int("axis", 0)] if node.op_type.startswith("Arg") else given
    dropped = range(-rank, 0) if axes is None else [axis % rank - rank for axis in axes]
    return pending.get(source) in dropped or rank - len(dropped) < 2


def _strands(node: ir.Node, carriers: list[ir.Value]) -> bool:
    """Whether pushing through it leaves a Transpose without a kernel, on another operand or further on."""
    others = (value for value in node.inputs if value and value not in carriers and tensor_of(value) is None)
    if node.op_type in operators.BROADCASTING and any(map(_has_no_kernel, others)):
        return True
    result = node.outputs[0]
    moves_on = len(result.shape or ()) > 2 and _leads_back(result)  # That of a matrix may stop halfway.
    return _has_no_kernel(result) and not moves_on


def _leads_back(value: ir.Value) -> bool:
    """Whether every reader hands the Transpose on to a type that has a kernel."""
    return not value.is_graph_output() and all(
        _leads_back(user.outputs[0])
        if user.op_type == "Not"
        else user.op_type in ("Cast", "Where") and not _has_no_kernel(user.outputs[0])
        for user in value.consumers()
    )
