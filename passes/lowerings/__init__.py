"""Lowerings, by operator family. Each rewrites one operator into simpler ones, and knows no target.

Where an operator has several, they are tried in the order they are written, cheapest first.
"""

from __future__ import annotations

import functools
import importlib

from passes.rewriting.rule import RuleTable, by_operator, rules_in

_FAMILIES = (
    *("subnormals", "not_numbers", "other_operands", "casts", "integers", "last_bits", "elementwise"),
    *("elementary", "trigonometry", "activations", "selection", "layout", "indexing"),
    *("scatter", "reductions", "ordering", "linear_algebra", "normalization", "convolution", "pooling"),
    *(
        "resize",
        "sampling",
        "regions",
        "recurrent",
        "growing_loops",
        "counted_loops",
        "control_flow",
        "loop_forms",
    ),
    *("quantization", "signal", "text", "oversize", "layers"),
    *("unpooling", "withdrawn", "trees", "linear_models", "features"),
    *("fused", "fused_attention", "fused_decoding", "fused_quantized", "fused_blocks", "fused_experts"),
)
_FAMILIES_OF_VARYING_SIZES = ("suppression", "data_dependent", "run_time_shapes", "run_time_axes")


@functools.cache
def builtin_rules(*, varying_sizes: bool = True) -> RuleTable:
    """Imported on first use, as a model that is already legal needs none of it."""
    families = _FAMILIES + (_FAMILIES_OF_VARYING_SIZES if varying_sizes else ())
    return by_operator(rules_in(*(importlib.import_module(f"{__name__}.{family}") for family in families)))


@functools.cache
def padding_rules() -> RuleTable:
    """These apply to legal nodes too, once an operand's size depends on the data."""
    return by_operator(rules_in(importlib.import_module(f"{__name__}.trimming")))


@functools.cache
def weight_rules() -> RuleTable:
    """For a Cast of a constant, which is otherwise folded."""
    return by_operator(rules_in(importlib.import_module(f"{__name__}.packed_weights")))
