"""The flags that get a user past a node, for whom a new export is no remedy."""

from __future__ import annotations

import functools
from collections.abc import Collection

import onnx_ir as ir

from ir_tools import operators
from ir_tools.constants import tensor_of
from ir_tools.data_dependence import CHOOSING_OPERANDS, axes_with, data_atoms, data_axes, makes_data_size
from ir_tools.dependence import Dependence, Dependences
from ir_tools.graphs import all_nodes, subgraphs, values_read
from ir_tools.schemas import standard_operators
from passes.edits.records import PADDED
from passes.legalization.driver import Legalizer
from passes.obstacle import Code
from passes.remedy import Action, Flag, Remedy, first_of
from passes.rewriting import remedies
from passes.rewriting.names import operator_name
from passes.targets.objection import Objection

_HAVE_NO_PADDED_FORM = operators.DATA_DEPENDENT_SIZES - {"NonZero", "NonMaxSuppression", "Compress"}
_MOST_CUTS = 16


class WaysOut:
    def __init__(self, legalizer: Legalizer, failed: Collection[ir.Node | ir.Value]) -> None:
        self._legalizer, self._graph, self._failed = legalizer, legalizer.model.graph, failed

    def for_node(self, node: ir.Node, objection: Objection, own: Remedy | None) -> Remedy | None:
        """`own` is the remedy of the target or of a rule. One that keeps the whole model comes first."""
        if self.asks_in_vain(node, own):
            own = Remedy(Action.SPLIT_OFF)
        elif own is not None and own.code == Action.BOUND_AXES and self._has_bounds(own):
            own = remedies.fix_axes(self._graph)
        if own is not None and own.code == Action.RAISE_LIMIT and self._legalizer.target.has("Loop"):
            return first_of(self._padding(node), own)
        if own is not None and own.flags:
            is_enough = own.code not in (Action.NARROW_RANGE, Action.FIX_INPUT)
            return own if is_enough else first_of(own, self.cut)
        is_foreign = objection.code == Code.MISSING_OPERATOR and (
            bool(node.domain) or node.op_type not in standard_operators()
        )
        keeping = Remedy(Action.KEEP, (Flag("--keep", operator_name(node)),))
        is_given = any(value.name in self._legalizer.context.written_names for value in node.outputs)
        may_be_kept = is_foreign and is_given and node.domain != operators.CLASSICAL
        choices = self._fixed_inputs(node, objection), self._padding(node), keeping if may_be_kept else None
        return first_of(*choices, self.cut, own)

    def asks_in_vain(self, node: ir.Node, remedy: Remedy | None) -> bool:
        """Whether it is about the inputs' axes, and the node has a size that depends on their elements."""
        is_about_axes = remedy is not None and remedy.code in (Action.FIX_AXES, Action.BOUND_AXES)
        return is_about_axes and any(axes_with(self._data_atoms, value) for value in values_read(node))

    @functools.cached_property
    def _data_atoms(self) -> set[object]:
        return data_atoms(self._graph)

    def _has_bounds(self, remedy: Remedy) -> bool:
        return all(
            flag.value.rpartition("=")[0] in self._legalizer.context.axis_bounds for flag in remedy.flags
        )

    def _fixed_inputs(self, node: ir.Node, objection: Objection) -> Remedy | None:
        wanted = objection.constant_inputs or (() if node.domain else CHOOSING_OPERANDS.get(node.op_type, ()))
        return remedies.fix_values(value for i, value in enumerate(node.inputs) if value and i in wanted)

    def _padding(self, node: ir.Node) -> Remedy | None:
        helps = self._can_be_padded and makes_data_size(node)
        return Remedy(Action.PAD_OUTPUTS, (Flag("--pad-outputs", "N"),)) if helps else None

    @functools.cached_property
    def _can_be_padded(self) -> bool:
        if PADDED in self._legalizer.model.metadata_props or not data_axes(self._graph):
            return False
        return not any(node.op_type in _HAVE_NO_PADDED_FORM for node in all_nodes(self._graph))

    @functools.cached_property
    def cut(self) -> Remedy | None:
        """At the sound outputs, and at the last values before what failed, by the user's names for them."""
        graph, written, dependences = self._graph, self._legalizer.context.written_names, Dependences()
        lost = {value for value in self._failed if isinstance(value, ir.Value)}
        ends = dict.fromkeys(graph.outputs)
        for node in graph:
            inner = (each for body in subgraphs(node) for each in all_nodes(body))
            read = values_read(node)
            if not lost.isdisjoint((*read, *node.outputs)) or any(
                each in self._failed for each in (node, *inner)
            ):
                lost.update(node.outputs)
                ends |= dict.fromkeys(read)
        names, waiting, seen = [], list(ends)[::-1], set(lost)
        while waiting:
            value = waiting.pop()
            source = value.producer()
            if value in seen or source is None or source.graph is not graph or tensor_of(value) is not None:
                continue
            seen.add(value)
            if dependences[value] != Dependence.DATA and not value.is_graph_output():
                continue
            if value.name in written and isinstance(value.type, ir.TensorType):
                names.append(str(value.name))
            else:
                waiting += values_read(source)
        is_useful = 0 < len(names) <= _MOST_CUTS + len(graph.outputs)
        return Remedy(Action.CUT_OFF, tuple(Flag("--cut-at", name) for name in names)) if is_useful else None
