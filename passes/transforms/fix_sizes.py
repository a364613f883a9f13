"""The `fix-sizes` pass."""

from __future__ import annotations

from dataclasses import dataclass

import onnx_ir as ir

from passes.context import Context
from passes.legalization.fixed_sizes import fix_sizes, needs_fixed_sizes
from passes.legalization.goal import goal_of
from passes.transforms.base import Transform


@dataclass(kw_only=True)
class FixSizesPass(Transform):
    """Does at its largest size, with a mask, the work whose size depends on the data.

    It acts only if no such size is then left, and the target needs that or lacks the operator behind one.
    """

    name = "fix-sizes"

    def transform(self, model: ir.Model, context: Context) -> bool:
        goal = goal_of(model)
        return needs_fixed_sizes(model, goal.target) and fix_sizes(model, context, goal)
