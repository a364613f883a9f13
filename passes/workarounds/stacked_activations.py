"""ONNX Runtime fuses an activation into a Conv that has one already, and so drops the first.

The fused form of an activation may also be less careful than its own kernel.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator

import onnx_ir as ir

from ir_tools.dependence import Dependence, Dependences
from ir_tools.graphs import all_nodes
from ir_tools.ranges.sizes import SizeBounds
from passes.targets.hazards import StackedActivations
from passes.workarounds.base import Hazard
from passes.workarounds.writer import put_views_before

# Its optimizer folds these into the Conv, or finds a Gelu or a Swish among them.
_MAY_VANISH = ("Add", "Mul", "Div", "Pow", "BatchNormalization", "Identity", "Cast")


def stacked_activations(graph: ir.Graph, settings: StackedActivations, sizes: SizeBounds) -> Iterator[Hazard]:
    dependences, layers, activated = Dependences(), dict[ir.Value, ir.Node](), set[ir.Value]()
    for node in all_nodes(graph):
        is_activation = node.op_type in settings.activations
        if node.op_type in ("Conv", "FusedConv"):
            layers[node.outputs[0]] = node
            activated.update(node.outputs if "activation" in node.attributes else ())
        elif is_activation or node.op_type in _MAY_VANISH:
            data = [value for value in node.inputs if value and dependences[value] != Dependence.CONSTANTS]
            if len({layers.get(value) for value in data}) != 1 or data[0] not in layers:
                continue
            is_activated = not activated.isdisjoint(data)
            if is_activation and (is_activated or node.op_type in settings.wrong_when_fused):
                yield Hazard(node, functools.partial(put_views_before, node, data))
            else:
                layers[node.outputs[0]] = layers[data[0]]
                activated.update(node.outputs if is_activation or is_activated else ())
