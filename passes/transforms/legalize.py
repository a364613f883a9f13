"""The `legalize` pass."""

from __future__ import annotations

import dataclasses
import os
from typing import Annotated, Any

import onnx_ir as ir

from passes.context import Context
from passes.errors import UsageError
from passes.legalization.algorithm import legalize
from passes.legalization.goal import goal_of
from passes.records import Key
from passes.rewriting.workbench import Limits
from passes.suggestions import unknown_name
from passes.targets.files import load_target
from passes.targets.target import Target
from passes.transforms.base import Transform


class LegalizePass(Transform):
    """Rewrites what the target cannot run correctly into what it can, and refuses by name what is left.

    Afterwards every node, input and output is legal, the opset is one the target takes, and the target's
    faults between nodes are worked around.
    """

    name = "legalize"

    def __init__(
        self,
        *,
        target: Annotated[
            str | os.PathLike[str] | None, Key("a target's name or file, in place of the pipeline's")
        ] = None,
        max_unroll: Annotated[
            int, Key("the most steps of one loop, recurrence or sort to write out")
        ] = Limits.max_unroll,
        max_nodes: Annotated[int, Key("the most nodes that may replace one node")] = Limits.max_nodes,
        max_constant_bytes: Annotated[
            int, Key("the largest constant to make when nothing else is legal")
        ] = Limits.max_constant_bytes,
        max_tensor_bytes: Annotated[
            int, Key("the largest tensor that a lowering may add, beyond the node's own")
        ] = Limits.max_tensor_bytes,
        expand_weights: Annotated[
            bool, Key("store quantized weights as floats, for a larger file that is not unpacked in each run")
        ] = False,
        strict: Annotated[bool, Key("refuse a model that keeps an illegal node")] = True,
        **target_limits: Annotated[int | None, Key("a limit that the target names")],
    ) -> None:
        self.target, self.strict, self.expand_weights = target, strict, expand_weights
        self.limits = Limits(
            max_unroll=max_unroll,
            max_nodes=max_nodes,
            max_constant_bytes=max_constant_bytes,
            max_tensor_bytes=max_tensor_bytes,
        )
        self._target_limits = {name: limit for name, limit in target_limits.items() if limit is not None}
        for name, limit in (vars(self.limits) | self._target_limits).items():
            if limit < 1:
                raise UsageError(f"legalize: {name} must be positive")

    def transform(self, model: ir.Model, context: Context) -> bool:
        goal = goal_of(model)
        goal.target = self._target(goal.target)
        options: dict[str, Any] = {"strict": self.strict, "expand_weights": self.expand_weights}
        return legalize(model, context, goal.target, goal.lowerings, self.limits, **options)

    def _target(self, target: Target | None) -> Target:
        if self.target is not None:
            target = load_target(self.target)
        if target is None:
            raise UsageError(
                "legalize needs a target: give the pipeline a 'target', or the pass its 'target' option"
            )
        if unknown := self._target_limits.keys() - target.limits.keys():
            raise unknown_name(min(unknown), target.limits, f"limit of {target.name}:")
        return dataclasses.replace(target, limits={**target.limits, **self._target_limits})
