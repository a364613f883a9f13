"""Recipes add a few nodes to a draft. They may guess, because the draft rejects bad nodes."""

from passes.fuzzing.recipes import (
    control_flow,
    edges,
    elementwise,
    fused,
    indexing,
    layers,
    layout,
    reductions,
)
from passes.fuzzing.recipes.registry import RECIPES

__all__ = [
    "RECIPES",
    "control_flow",
    "edges",
    "elementwise",
    "fused",
    "indexing",
    "layers",
    "layout",
    "reductions",
]
