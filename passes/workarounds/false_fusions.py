"""The hazards of a consumer that fuses two neighbours into something which they are not."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import onnx_ir as ir

from ir_tools.dependence import Dependence, Dependences
from ir_tools.dtypes import kind
from ir_tools.graphs import all_nodes, producer
from ir_tools.operators import LAYERS
from ir_tools.ranges.sizes import SizeBounds
from ir_tools.symbolic import dims_of
from passes.rewriting.rewriter import Rewriter
from passes.targets.hazards import FalseFusions, HazardSettings
from passes.workarounds.base import Hazard
from passes.workarounds.writer import Writer


def false_fusions(graph: ir.Graph, settings: FalseFusions, sizes: SizeBounds) -> Iterator[Hazard]:
    for node in all_nodes(graph):
        for value in dict.fromkeys(filter(None, node.inputs)):
            source = maker.op_type if (maker := value.producer()) is not None else ""
            if node.op_type in settings.pairs.get(source, ()) or (
                node.op_type in settings.broadcasting_pairs.get(source, ()) and _is_no_plain_term(value, node)
            ):
                yield Hazard(node, functools.partial(_keep_apart, value, node))


def _is_no_plain_term(value: ir.Value, reader: ir.Node) -> bool:
    """Fusing would lose its broadcast or an output, or take the other operand for one number a channel."""
    shape = value.shape
    if (
        value.is_graph_output()
        or shape is None
        or shape.has_unknown_dim()
        or shape != reader.outputs[0].shape
    ):
        return True
    channels = 1 - len(shape) if producer(value, "Conv", "ConvTranspose") else -1
    others = (dims_of(other) or () for other in reader.inputs if other and other.shape != shape)
    return any(
        size != 1 and axis != channels for dims in others for axis, size in enumerate(dims, -len(dims))
    )


def fused_unpacking(graph: ir.Graph, settings: HazardSettings, sizes: SizeBounds) -> Iterator[Hazard]:
    """Behind an Identity, the weight is unpacked once, when the model loads."""
    dependences = Dependences()
    for node in all_nodes(graph):
        if node.op_type not in ("Cast", "DequantizeLinear") or (packed := node.inputs[0]) is None:
            continue
        weight = node.outputs[0]
        is_packed = packed.dtype is not None and packed.dtype.is_integer() and packed.dtype.bitwidth <= 8
        if is_packed and kind(weight.dtype) == "float" and dependences[packed] == Dependence.CONSTANTS:
            for reader in weight.consumers():
                if reader.op_type != "Identity" and not _is_integer_layer(reader, packed):
                    yield Hazard(reader, functools.partial(_keep_apart, weight, reader))


def _is_integer_layer(reader: ir.Node, weight: ir.Value) -> bool:
    """Its data is quantized already, and it runs on the consumer's 8-bit kernels."""
    is_quantized = reader.op_type in LAYERS and producer(reader.inputs[0], "DequantizeLinear") is not None
    return is_quantized and weight.dtype == ir.DataType.INT8


def _keep_apart(value: ir.Value, reader: ir.Node, rewriter: Rewriter) -> None:
    write = Writer(rewriter, reader)
    same = write.unfoldable("Identity", value)
    for index, operand in enumerate(reader.inputs):
        if operand is value:
            reader.replace_input_with(index, same)
    write.graph.insert_before(reader, write.nodes)
