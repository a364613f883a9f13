"""What a pipeline converts for. Like the context, it travels in `model.meta`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import onnx_ir as ir

from passes.rewriting.rule import Rule
from passes.rewriting.workbench import Limits
from passes.targets.target import Target

GOAL_KEY = "passes.goal"


@dataclass
class Goal:
    target: Target | None = None
    """`legalize` puts here the one that it used, with the limits that its options set."""
    lowerings: Sequence[Rule] = ()
    """From plugins. They are tried before the built-in ones."""
    limits: Limits = field(default_factory=Limits)
    """Those of the pipeline's `legalize`, for the passes before it that lower nodes too."""


def goal_of(model: ir.Model) -> Goal:
    return model.meta.get(GOAL_KEY) or Goal()
