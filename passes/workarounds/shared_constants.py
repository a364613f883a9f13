"""The hazard of a consumer in which one reader of a constant changes what the others see."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import onnx_ir as ir

from ir_tools.constants import constant_value
from ir_tools.ranges.sizes import SizeBounds
from passes.rewriting.expr import KEEP
from passes.rewriting.rewriter import Rewriter
from passes.targets.hazards import HazardSettings
from passes.workarounds.base import Hazard


def shared_constants(graph: ir.Graph, settings: HazardSettings, sizes: SizeBounds) -> Iterator[Hazard]:
    for value in graph.initializers.values():
        if len(uses := list(value.uses())) > 1:
            yield Hazard(uses[1].node, functools.partial(_one_for_each_reader, value))


def _one_for_each_reader(value: ir.Value, rewriter: Rewriter) -> None:
    assert value.const_value is not None
    for node, index in list(value.uses())[1:]:
        copy = constant_value(ir.Tensor(value.const_value.numpy()))
        copy.meta[KEEP] = True
        rewriter.register(copy, value.name or "const")
        node.replace_input_with(index, copy)
