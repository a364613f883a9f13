"""Splits a model, converts each stage, and places again whatever a backend turns out to refuse."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from ir_tools import operators
from ir_tools.costs import Costs
from ir_tools.loading import LoadedModel
from ir_tools.saving import SerializedModel
from passes.errors import ConversionError
from passes.legalization.boundary import unfixed_inputs
from passes.obstacle import Obstacle
from passes.partition.blame import blamed_nodes
from passes.partition.dataflow import Dataflow, Nodes, reach
from passes.partition.extraction import declare_outputs, extract, retype_seams
from passes.partition.placement import Group, Placement
from passes.partition.seams import Seams, is_declarable
from passes.partition.working_copy import working_copy
from passes.pipeline.conversion import Conversion, Stage
from passes.pipeline.pipeline_files import LEGALIZE
from passes.rewriting.names import operator_name
from passes.targets.files import fallback_target
from passes.targets.target import Target
from passes.transforms.legalize import LegalizePass

_MOST_REFUSALS = 40
"""After this many, a refused stage goes to the fallback whole."""


@dataclass(frozen=True)
class Part:
    """One converted stage."""

    conversion: Conversion
    serialized: SerializedModel
    on_target: bool
    arithmetic: int
    causes: Sequence[Obstacle] = ()
    """What the target refuses in it."""


class Partitioner:
    """Takes a model that is simplified but not lowered, so that the fallback keeps its native operators."""

    def __init__(self, source: ir.Model, whole: Conversion, target: Target, passes: Sequence[Stage]) -> None:
        """`whole` is the refused conversion of the whole model, and `passes` are those that remain."""
        self._whole, self._target, self._passes = whole, target, passes
        self._declared = {str(value.name): value for value in source.graph.outputs}
        self._model, inference = working_copy(source, whole.model.graph)
        self._flow = Dataflow(self._model.graph)
        self._everything = frozenset(self._flow.nodes)
        self._seams = Seams(self._flow, target, inference, whole.context)
        self._placement = Placement(self._flow, Costs(self._model), self._is_native, self._seams.can_cross)
        self._causes: dict[ir.Node, Obstacle] = {}
        self._converted: dict[Nodes, Part] = {}
        self._refusals = 0

    def split(self) -> list[Part]:
        """Raises ConversionError for nodes that neither backend runs."""
        self._refuse_forgotten_sizes()
        refused = self._whole.model.graph
        self._causes = blamed_nodes(self._flow, self._everything, refused, self._whole.report.obstacles)
        self._bar({*self._causes, *self._with_unfit_sizes(refused)})
        while True:
            groups = self._placement.plan()
            if not self._close_unfit_seams(groups) and (parts := self._convert(groups)) is not None:
                return parts

    def _is_native(self, node: ir.Node) -> bool:
        types = {value.dtype for value in node.outputs}
        return operator_name(node) in self._target.operators and types <= self._target.types

    def _bar(self, nodes: set[ir.Node]) -> None:
        self._placement.barred |= self._seams.inseparable_from(nodes, self._everything)

    def _refuse_forgotten_sizes(self) -> None:
        """A side input may stay dynamic. To move most of the work for one would hide a missing flag."""
        flow, arithmetic = self._flow, self._placement.arithmetic
        unfixed = [v for v in flow.graph.inputs if not self._seams.has_fit_shape(v)]
        readers = (node for value in unfixed for node in flow.readers[value])
        moved = arithmetic(reach(readers, flow.children, self._everything))
        if 2 * moved > arithmetic(flow.nodes) or not all(map(is_declarable, unfixed)):
            raise ConversionError(list(unfixed_inputs(flow.graph, self._target)))

    def _with_unfit_sizes(self, refused: ir.Graph) -> Iterator[ir.Node]:
        """The nodes with a size that is not fixed, and that no lowering did away with."""
        if not self._target.static_shapes:
            return
        left = {value.name for node in refused for value in node.outputs}
        left |= {value.name for value in refused.inputs}
        left.discard("")
        for node in self._flow.nodes:
            values = (value for value in (*self._flow.reads[node], *node.outputs) if value.name in left)
            if any(
                (isinstance(value.type, ir.TensorType) and not self._seams.has_fit_shape(value))
                or (node.op_type in operators.DATA_DEPENDENT_SIZES and value.producer() is node)
                for value in values
            ):
                yield node

    def _close_unfit_seams(self, groups: Sequence[Group]) -> bool:
        """Bars what puts a seam at a value that no file can declare."""
        flow, barred = self._flow, self._placement.barred
        index_of = {node: index for index, group in enumerate(groups) for node in group.nodes}
        before = len(barred)
        for index, group in enumerate(groups):
            for value in flow.inputs_of(group.nodes):
                maker = value.producer()
                if maker is None or is_declarable(value):
                    continue
                ends = {maker, *group.nodes.intersection(flow.readers[value])}
                between = {n for g in groups[index_of[maker] : index] if g.on_target for n in g.nodes}
                self._bar(ends - barred or between)
        return len(barred) > before

    def _convert(self, groups: Sequence[Group]) -> list[Part] | None:
        """None when a stage was refused, and the placement has learned from it."""
        parts = {group: self._on_target(group.nodes) for group in groups if group.on_target}
        if None in parts.values():
            return None
        rest = [group for group in groups if not group.on_target]
        graphs = [part.conversion.model.graph for part in parts.values() if part]
        types = self._seams.fallback_types([group.nodes for group in rest], graphs)
        parts |= {group: self._on_fallback(group.nodes, types) for group in rest}
        ordered = [part for group in groups if (part := parts[group])]
        return ordered if len(ordered) == len(groups) else None

    def _extract(self, nodes: Nodes) -> LoadedModel:
        loaded = extract(self._model, self._flow, nodes)
        declare_outputs(loaded.model.graph, self._declared)
        return loaded

    def _on_target(self, nodes: Nodes) -> Part | None:
        if nodes not in self._converted:
            ranges = self._seams.input_ranges(nodes)
            conversion = self._whole.continued(self._extract(nodes), self._passes, self._target, ranges)
            try:
                serialized = conversion.run()
            except ConversionError as error:
                self._refusals += 1
                blamed = self._blamed(nodes, conversion, error)
                self._causes |= blamed
                self._bar(set(blamed if blamed and self._refusals <= _MOST_REFUSALS else nodes))
                return None
            self._converted[nodes] = Part(conversion, serialized, True, self._placement.arithmetic(nodes))
        return self._converted[nodes]

    def _on_fallback(self, nodes: Nodes, types: Mapping[str, ir.DataType]) -> Part | None:
        model, nbytes, _ = self._extract(nodes)
        retype_seams(model, types)
        passes, ranges = [Stage(LEGALIZE, LegalizePass())], self._seams.input_ranges(nodes)
        kernels = fallback_target(self._target)
        conversion = self._whole.continued(LoadedModel(model, nbytes), passes, kernels, ranges)
        placement = self._placement
        try:
            serialized = conversion.run()
        except ConversionError as error:
            blamed = self._blamed(nodes, conversion, error).keys()
            if not blamed.isdisjoint(placement.barred) or blamed <= placement.required:
                raise
            placement.required.update(blamed)
            return None
        causes = [self._causes[node] for node in self._flow.ordered(nodes) if node in self._causes]
        return Part(conversion, serialized, False, placement.arithmetic(nodes), causes)

    def _blamed(
        self, nodes: Nodes, conversion: Conversion, error: ConversionError
    ) -> dict[ir.Node, Obstacle]:
        """Raises the error again if it is about the graph as a whole, as after a fault of our own."""
        if any(obstacle.operator == "graph" for obstacle in error.obstacles):
            raise error
        return blamed_nodes(self._flow, nodes, conversion.model.graph, error.obstacles)
