"""ONNX Runtime may give a Shape the memory of an earlier one, and then frees it while a view still has it."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from ir_tools import operators
from ir_tools.graphs import all_nodes, producer
from ir_tools.ranges.sizes import SizeBounds
from ir_tools.symbolic import static_dims
from passes.rewriting.rewriter import Rewriter
from passes.targets.hazards import HazardSettings
from passes.workarounds.base import Hazard
from passes.workarounds.writer import Writer


def viewed_sizes(graph: ir.Graph, settings: HazardSettings, sizes: SizeBounds) -> Iterator[Hazard]:
    for node in all_nodes(graph):
        if node.op_type in operators.VIEWS and producer(node.inputs[0], "Shape"):
            yield Hazard(node, functools.partial(_copy_instead, node))


def _copy_instead(view: ir.Node, rewriter: Rewriter) -> None:
    write, measured, (result,) = Writer(rewriter, view), view.inputs[0], view.outputs
    assert measured is not None
    if (shape := static_dims(result)) is None:
        view.replace_input_with(0, write.copy(measured, 0))
        write.graph.insert_before(view, write.nodes)
        return
    places = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    write.take_over(result, write.unfoldable("Gather", measured, places), list(result.uses()))
    write.graph.remove(view, safe=True)
