"""What the user can do about a fault that a target states."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping

import onnx_ir as ir

from ir_tools.ranges import RangeAnalysis
from passes.remedy import STATED_BY_TARGETS, Action, Remedy, advice, raise_limit
from passes.rewriting import remedies
from passes.targets.target import Fault

_MOST_DOUBLINGS = 40


def stated_remedy(fault: Fault, node: ir.Node, graph: ir.Graph, ranges: RangeAnalysis) -> Remedy | None:
    """A code gets the flags that this model needs."""
    if fault.remedy not in STATED_BY_TARGETS:
        return advice(fault.remedy)
    action = Action(fault.remedy)
    if action in (Action.FIX_AXES, Action.BOUND_AXES):
        return remedies.fix_axes(graph, bounds_will_do=action == Action.BOUND_AXES)
    if action == Action.DECLARE_RANGE:
        return remedies.declare_ranges(filter(None, node.inputs), ranges)
    return Remedy(action)


def higher_limit(
    fault: Fault, limits: Mapping[str, int], holds_with: Callable[[Mapping[str, int]], bool]
) -> Remedy | None:
    """Doubles a limit that the condition reads until the fault is gone."""
    if fault.when is None or fault.remedy in STATED_BY_TARGETS:
        return None
    for name in sorted(fault.when.names & limits.keys()):
        for limit in (max(limits[name], 1) << step for step in range(1, _MOST_DOUBLINGS)):
            if not holds_with({**limits, name: limit}):
                remedy = raise_limit(name, limit)
                words = f"If your devices allow it, raise the limit with {remedy.flags[0]}."
                return dataclasses.replace(remedy, advice=fault.remedy or words)
    return None
