"""The hazard of a consumer that drops an input which nothing reads, and then refuses to be given it."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import onnx_ir as ir

from ir_tools.graphs import is_used
from ir_tools.ranges.sizes import SizeBounds
from passes.rewriting.rewriter import Rewriter
from passes.targets.hazards import HazardSettings
from passes.workarounds.base import Hazard


def unread_inputs(graph: ir.Graph, settings: HazardSettings, sizes: SizeBounds) -> Iterator[Hazard]:
    for value in graph.inputs:
        if not is_used(value):
            yield Hazard(value, functools.partial(_drop, graph, value))


def _drop(graph: ir.Graph, value: ir.Value, rewriter: Rewriter) -> None:
    graph.inputs.remove(value)
