"""The nodes that a provider of ONNX Runtime leaves to the CPU without stalling its device."""

from __future__ import annotations

from collections.abc import Callable

import onnx_ir as ir

from ir_tools import operators
from ir_tools.dependence import Dependence, Dependences, is_measure
from ir_tools.dtypes import FLOAT16
from passes.obstacle import Code
from passes.targets.objection import Objection

NO_KERNEL = (Code.MISSING_OPERATOR, Code.ELEMENT_TYPE)
"""With any other objection the provider takes the node, and fails or goes wrong."""


class CpuShare:
    def __init__(self, *, has_sizes: bool, objection_of_cpu: Callable[[ir.Node], Objection | None]) -> None:
        self._has_sizes, self._objection_of_cpu = has_sizes, objection_of_cpu
        self.dependences = Dependences()

    def takes(self, node: ir.Node, objection: Objection) -> bool:
        """`objection` is the provider's."""
        if objection.code in (Code.OPSET, Code.DYNAMIC_SIZE, Code.SIZE_FROM_DATA):
            return False
        dependence = self.dependences.of_node(node)
        if dependence == Dependence.CONSTANTS:
            return _is_folded(node) and self._objection_of_cpu(node) is None
        if dependence == Dependence.DATA or not self._has_sizes or objection.code not in NO_KERNEL:
            return False
        if any(value.dtype == FLOAT16 for value in node.outputs):  # The provider would take its readers.
            return False
        return not self._measures_a_result(node) and self._objection_of_cpu(node) is None

    def _measures_a_result(self, node: ir.Node) -> bool:
        """The whole tensor would be fetched from the device, only to be measured."""
        measured = node.inputs[0] if is_measure(node) else None
        return bool(measured and measured.producer() and self.dependences[measured] == Dependence.DATA)


def _is_folded(node: ir.Node) -> bool:
    """When the model is loaded. That takes a kernel for the very type, and few have one for float16."""
    has_halves = any(value is not None and value.dtype == FLOAT16 for value in (*node.inputs, *node.outputs))
    return not has_halves or node.op_type in ("Cast", "Transpose", "Slice", "Concat", *operators.VIEWS)
