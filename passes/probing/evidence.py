"""All that was seen of each operator."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir

from ir_tools.schemas import find_schema
from passes.probing.experiments import Experiment, Verdict
from passes.probing.facts import Fact, facts_of


@dataclass(frozen=True)
class Observation:
    operator: str
    facts: frozenset[Fact]
    types: frozenset[tuple[str, ir.DataType]]
    """Of each type variable that has a choice."""
    verdict: Verdict = field(compare=False)
    experiment: Experiment | None = field(compare=False)
    """The smallest model that shows it. None for a node among many that ran."""
    is_right: bool

    @classmethod
    def of(
        cls,
        node: ir.Node,
        arrays: Mapping[str, np.ndarray],
        verdict: Verdict,
        experiment: Experiment | None,
        *,
        strictly: bool = False,
    ) -> Observation:
        schema = find_schema(node.op_type)
        assert schema is not None
        types = {(f.variable, v.dtype) for f, v in schema.operands(node) if len(f.dtypes) > 1 and v.dtype}
        return cls(
            node.op_type,
            facts_of(node, arrays, strictly=strictly),
            frozenset(types),
            verdict,
            experiment,
            verdict.is_right,
        )


@dataclass
class Evidence:
    opset: int
    by_operator: dict[str, dict[Observation, None]] = field(default_factory=dict)
    """In the order in which they were made."""
    interface_types: set[ir.DataType] = field(default_factory=set)
    static_shapes: bool = False
    stops_at_empty: bool = False
    hazards: dict[str, str] = field(default_factory=dict)
    """With the reason for each."""
    false_fusions: dict[tuple[str, str], tuple[Experiment, Verdict]] = field(default_factory=dict)
    """Operators and their readers that are right with an Identity between them, and the model without."""

    def add(self, observation: Observation) -> bool:
        """Tells whether it is news."""
        known = self.by_operator.setdefault(observation.operator, {})
        is_new = observation not in known
        known.setdefault(observation)
        return is_new

    def times_right(self, operator: str) -> int:
        return sum(each.is_right for each in self.by_operator.get(operator, ()))
