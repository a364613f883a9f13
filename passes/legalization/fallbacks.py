"""Where ONNX Runtime would place the nodes of a model as it stands, and the copies that this takes."""

from __future__ import annotations

import onnx_ir as ir

from ir_tools.dependence import Dependence, Dependences, is_measure, is_small
from ir_tools.graphs import all_nodes
from ir_tools.inference import keeping_declared_outputs
from passes.context import Context, CpuFallback
from passes.legalization.cpu_share import NO_KERNEL
from passes.legalization.diagnosis import obstacle, to_newest_opset
from passes.legalization.driver import Legalizer
from passes.legalization.function_bodies import definitions
from passes.obstacle import Code, Obstacle
from passes.rewriting.names import operator_name
from passes.targets.opset_spans import at_own_opset
from passes.targets.target import Target
from passes.workarounds.providers import is_read_on_cpu

_REMOVED_ON_LOADING = ("Identity", "Dropout")
_FOLLOWS = "its operands are on the CPU already"


def cpu_fallback(model: ir.Model, context: Context, target: Target) -> CpuFallback:
    """It follows the runtime's rules for placing nodes, and leaves out its fusions."""
    declared = Context(input_ranges=context.input_ranges, axis_bounds=context.axis_bounds)
    legalizer = Legalizer(model.clone(), declared, at_own_opset(target, model))
    with keeping_declared_outputs(legalizer.model.graph):
        to_newest_opset(legalizer)
        legalizer.inference.infer_graph(legalizer.model.graph)
        placement = _Placement(legalizer)
        for node in all_nodes(legalizer.model.graph):
            placement.place(node)
    return CpuFallback(placement.nodes, placement.size_nodes, len(placement.fetched), len(placement.sent))


class _Placement:
    def __init__(self, legalizer: Legalizer) -> None:
        self._legalizer, self._dependences = legalizer, Dependences()
        self._is_on_cpu: dict[ir.Value, bool] = {}
        """For each value that a run computes."""
        self._draws = set[ir.Value]()
        """The values on the CPU that come from a size. Only those draw their readers after them."""
        self.nodes: list[Obstacle] = []
        self.size_nodes = 0
        self.fetched, self.sent = set[ir.Value](), set[ir.Value]()

    def place(self, node: ir.Node) -> None:
        if self._is_folded(node):
            return
        if node.op_type in _REMOVED_ON_LOADING:
            if (source := node.inputs[0]) in self._is_on_cpu:
                self._is_on_cpu[node.outputs[0]] = self._is_on_cpu[source]
            if source in self._draws:
                self._draws.add(node.outputs[0])
            return
        cause = self._cause(node)
        if cause is not None and self._dependences.of_node(node) == Dependence.DATA:
            self.nodes.append(cause)
        elif cause is not None:
            self.size_nodes += 1
        for index, value in enumerate(node.inputs):
            if value is not None and value in self._is_on_cpu:
                is_wanted_on_cpu = cause is not None or is_read_on_cpu(node, index)
                if is_wanted_on_cpu != self._is_on_cpu[value]:
                    (self.fetched if is_wanted_on_cpu else self.sent).add(value)
        self._is_on_cpu.update(dict.fromkeys(node.outputs, cause is not None or is_measure(node)))
        if is_measure(node) or (cause is not None and not self._draws.isdisjoint(node.inputs)):
            self._draws.update(node.outputs)

    def _is_folded(self, node: ir.Node) -> bool:
        if is_measure(node):
            return self._legalizer.inference.known(node.outputs[0]) is not None
        is_computed = any(value in self._is_on_cpu for value in node.inputs)
        dependence = self._dependences.of_node(node)
        return dependence == Dependence.CONSTANTS or (
            dependence == Dependence.SIZES and bool(node.inputs) and not is_computed
        )

    def _cause(self, node: ir.Node) -> Obstacle | None:
        """Why the node is on the CPU, if it is."""
        objection = self._legalizer.legality.objection_of_device(node)
        # One that the CPU lacks too is replaced by its function body.
        has_home = operator_name(node) in self._legalizer.legality.fallback.target.operators
        if objection is not None and objection.code in NO_KERNEL and (has_home or not definitions(node)):
            return obstacle(node, objection.code, objection.reason)
        on_cpu = [index for index, value in enumerate(node.inputs) if value in self._draws]
        others = (value for index, value in enumerate(node.inputs) if value and index not in on_cpu)
        follows = bool(on_cpu) and not any(is_read_on_cpu(node, index) for index in on_cpu)
        if follows and all(v.is_graph_input() or (v not in self._is_on_cpu and is_small(v)) for v in others):
            return obstacle(node, Code.HAZARD, _FOLLOWS)
        return None
