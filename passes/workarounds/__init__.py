"""Faults between nodes: each node is right alone, and together they are wrong.

A target names the workarounds it needs. Each one finds the places, and offers a fix for every one of them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import onnx_ir as ir

from ir_tools.ranges.sizes import SizeBounds
from passes.workarounds.axes import unnamed_axes
from passes.workarounds.base import Hazard
from passes.workarounds.constants import colliding_constants
from passes.workarounds.defaults import misread_defaults
from passes.workarounds.empty_axes import empty_outputs, empty_reductions
from passes.workarounds.false_fusions import false_fusions, fused_unpacking
from passes.workarounds.long_names import long_names
from passes.workarounds.overlaps import inclusive_overlap
from passes.workarounds.providers import inputs_beside_sizes, stale_outputs
from passes.workarounds.pushed_transposes import pushed_transposes
from passes.workarounds.recurrence import narrow_layers, sliced_states, widened_steps
from passes.workarounds.scaled_convolutions import scaled_convolutions
from passes.workarounds.shared_constants import shared_constants
from passes.workarounds.size_formulas import size_formulas
from passes.workarounds.split_factors import split_factors
from passes.workarounds.stacked_activations import stacked_activations
from passes.workarounds.textures import freed_constants, fused_activations, shared_kernels, stale_layouts
from passes.workarounds.unread_inputs import unread_inputs
from passes.workarounds.viewed_sizes import viewed_sizes

__all__ = ["DELICATE", "REPETITIVE", "WORKAROUNDS", "Hazard"]

WORKAROUNDS: dict[str, Callable[[ir.Graph, Any, SizeBounds], Iterator[Hazard]]] = {
    "freed-constants": freed_constants,
    "stale-layouts": stale_layouts,
    "fused-activations": fused_activations,
    "shared-kernels": shared_kernels,
    "empty-reductions": empty_reductions,
    "empty-outputs": empty_outputs,
    "inclusive-overlap": inclusive_overlap,
    "size-formulas": size_formulas,
    "colliding-constants": colliding_constants,
    "split-factors": split_factors,
    "scaled-convolutions": scaled_convolutions,
    "narrow-layers": narrow_layers,
    "sliced-states": sliced_states,
    "misread-defaults": misread_defaults,
    "widened-steps": widened_steps,
    "inputs-beside-sizes": inputs_beside_sizes,
    "pushed-transposes": pushed_transposes,
    "stacked-activations": stacked_activations,
    "viewed-sizes": viewed_sizes,
    "stale-outputs": stale_outputs,
    "false-fusions": false_fusions,
    "fused-unpacking": fused_unpacking,
    "shared-constants": shared_constants,
    "unnamed-axes": unnamed_axes,
    "unread-inputs": unread_inputs,
    "long-names": long_names,
}

REPETITIVE = frozenset({"size-formulas", "empty-reductions"})
"""Workarounds whose fixes compute the same things over again, for a later sweep to share."""

DELICATE = REPETITIVE | {
    "freed-constants",
    "false-fusions",
    "fused-unpacking",
    "shared-constants",
    "viewed-sizes",
}
"""Those whose nodes a simplification would take out again."""
