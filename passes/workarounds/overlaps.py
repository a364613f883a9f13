"""The hazard of a NonMaxSuppression that also drops a box exactly at its threshold."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from ir_tools.constants import array_of
from ir_tools.dtypes import FLOAT32_TINY
from ir_tools.graphs import all_nodes
from ir_tools.ranges.sizes import SizeBounds
from passes.rewriting.rewriter import Rewriter
from passes.targets.hazards import HazardSettings
from passes.workarounds.base import Hazard
from passes.workarounds.writer import Writer

_RAISED = "passes.raised_overlap"
"""In the node's metadata, as nothing else shows that it has been done."""


def inclusive_overlap(graph: ir.Graph, settings: HazardSettings, sizes: SizeBounds) -> Iterator[Hazard]:
    for node in all_nodes(graph):
        is_open = node.op_type == "NonMaxSuppression" and _RAISED not in node.metadata_props
        if is_open and node.inputs[3:] and (threshold := array_of(node.inputs[3])) is not None:
            yield Hazard(node, functools.partial(_raise, node, threshold))


def _raise(node: ir.Node, threshold: np.ndarray, rewriter: Rewriter) -> None:
    following = np.clip(np.nextafter(threshold, np.float32(2)), FLOAT32_TINY, 1)
    node.replace_input_with(3, Writer(rewriter, node).constant(following.astype(np.float32)))
    node.metadata_props[_RAISED] = "1"
