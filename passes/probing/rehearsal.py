"""The second half of a probe: converts models with the description, and learns from each that fails."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import onnx
import onnx_ir as ir

from ir_tools.graphs import subgraphs
from ir_tools.schemas import find_schema
from passes.errors import ConversionError
from passes.fuzzing import Case
from passes.pipeline.conversion import Conversion, read_model
from passes.pipeline.inputs import Declarations
from passes.pipeline.runnable import Pipeline
from passes.probing.conformance import NodeTest
from passes.probing.evidence import Evidence, Observation
from passes.probing.experiments import RIGHT, Experiment, Verdict
from passes.probing.facts import NEIGHBOUR
from passes.probing.laboratory import Laboratory
from passes.probing.samples import in_newest_form
from passes.probing.shrinking import Dissection

_MOST_NODES = 600
"""A larger result costs much, and holds nothing that smaller ones do not."""
_MOST_NEIGHBOURS = 4
_AT_A_TIME = 24


class Piece(NamedTuple):
    """A model to convert."""

    original: Experiment
    input_ranges: Mapping[str, tuple[int, int]]
    expects_nan: bool = False
    """A conformance case may ask for a NaN that no node looks for."""

    @classmethod
    def of_test(cls, test: NodeTest) -> Piece:
        expects_nan = any(x.dtype.kind == "f" and np.isnan(x).any() for x in test.expected)
        return cls(Experiment(test.proto, test.feeds, test.expected), test.input_ranges, expects_nan)

    @classmethod
    def of_case(cls, case: Case) -> Piece:
        return cls(
            Experiment(case.proto(), case.feeds, [each.array for each in case.outputs]), case.input_ranges
        )


@dataclass
class Outcome:
    word: str
    """A verdict's, or "declined" where the conversion was refused."""
    operators: frozenset[str] = frozenset()
    """Those of the converted model."""
    observations: list[Observation] = field(default_factory=list)
    smallest: tuple[Experiment, Verdict] | None = None
    """The least part of a failing model that fails too."""
    fused: tuple[str, str] | None = None
    """The neighbours in it that must be kept apart."""


def _converted(piece: Piece, pipeline: Pipeline) -> Experiment | None:
    original = piece.original
    conversion = Conversion(
        pipeline, read_model(original.model), Declarations(input_ranges=piece.input_ranges)
    )
    try:
        conversion.run()
    except ConversionError:
        return None
    inputs = ((str(value.name), value.dtype) for value in conversion.model.graph.inputs)
    feeds = {name: original.feeds[name].astype(dtype.numpy()) for name, dtype in inputs if dtype}
    return Experiment(ir.to_proto(conversion.model), feeds, original.expected)


def _nodes(model: onnx.ModelProto) -> list[ir.Node]:
    """Those that can be described, in their newest form."""
    nodes = (node for node in in_newest_form(model).graph if not node.domain and not subgraphs(node))
    return [node for node in nodes if node.inputs and find_schema(node.op_type)]


class Rehearsal:
    def __init__(self, laboratory: Laboratory, evidence: Evidence) -> None:
        self._laboratory, self._evidence = laboratory, evidence

    def outcomes(
        self, pieces: Sequence[Piece], pipeline: Pipeline, tick: Callable[[int], object]
    ) -> Iterator[Outcome]:
        """In order. The evidence is not changed meanwhile, so that the threads cannot bear on it."""

        def of_some(some: Sequence[Piece]) -> list[Outcome]:
            converted = [_converted(piece, pipeline) for piece in some]
            fit = [each for each in converted if each and len(each.model.graph.node) <= _MOST_NODES]
            verdicts = dict(zip(fit, self._laboratory.verdicts(fit), strict=True))
            found = [
                self._outcome(piece, each, verdicts.get(each)) if each else Outcome("declined")
                for piece, each in zip(some, converted, strict=True)
            ]
            tick(len(some))
            return found

        groups = [pieces[start : start + _AT_A_TIME] for start in range(0, len(pieces), _AT_A_TIME)]
        for outcomes in self._laboratory.threads.map(of_some, groups):
            yield from outcomes

    def _outcome(self, piece: Piece, converted: Experiment, verdict: Verdict | None) -> Outcome:
        operators = frozenset(node.op_type for node in converted.model.graph.node)
        if verdict is None:
            return Outcome("skipped", operators)
        outcome = Outcome(verdict.word, operators)
        if verdict.is_right:
            nodes = _nodes(converted.model)
            outcome.observations = [Observation.of(node, converted.feeds, RIGHT, None) for node in nodes]
        elif (dissection := Dissection.of(converted, self._laboratory)) is None:
            # ONNX Runtime cannot say where it goes wrong, which leaves only a lone node to blame.
            if len(converted.model.graph.node) != 1:
                return Outcome("skipped", operators)
            outcome.smallest = converted, verdict
            outcome.observations = self._blamed(converted, verdict, converted.feeds, piece)
        elif chosen := dissection.smallest():
            smallest = dissection.part(chosen)
            verdict = self._laboratory.verdict(smallest)
            outcome.fused = self._falsely_fused(smallest)
            outcome.observations = (
                [] if outcome.fused else self._blamed(smallest, verdict, dissection.values, piece)
            )
            outcome.smallest = smallest, verdict
        else:
            outcome.smallest = converted, verdict
        return outcome

    def _falsely_fused(self, smallest: Experiment) -> tuple[str, str] | None:
        nodes = smallest.model.graph.node
        sources = {name: node.op_type for node in nodes for name in node.output if name}
        for position, reader in enumerate(nodes if len(nodes) <= _MOST_NEIGHBOURS else ()):
            for name in (name for name in reader.input if name in sources):
                if self._laboratory.verdict(smallest.with_identity(name, position)).is_right:
                    return sources[name], reader.op_type
        return None

    def _blamed(
        self, smallest: Experiment, verdict: Verdict, values: Mapping[str, np.ndarray], piece: Piece
    ) -> list[Observation]:
        """Of a few neighbours, the one with the rarest operator: others are built from the common ones."""
        if len(smallest.model.graph.node) > _MOST_NEIGHBOURS:
            return []
        nodes = _nodes(smallest.model)
        seen = [Observation.of(node, values, verdict, smallest, strictly=piece.expects_nan) for node in nodes]
        if len(smallest.model.graph.node) > 1:
            seen = [each for each in seen if any(fact.sort == NEIGHBOUR for fact in each.facts)]
        return sorted(seen, key=lambda each: self._evidence.times_right(each.operator))[:1]
