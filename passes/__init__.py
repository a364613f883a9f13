"""Make an ONNX model run on the runtime it must be deployed to."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ir_tools.signatures import Signature
    from passes.api import Result, check, load_pipeline, run, split, value_ranges
    from passes.context import Context
    from passes.declined import require
    from passes.errors import ConversionError, InvalidModelError, PassesError, UsageError
    from passes.obstacle import Obstacle
    from passes.partition.result import Partition
    from passes.pipeline.runnable import Pipeline
    from passes.plugins import Plugin, PluginWarning
    from passes.report.report import Report
    from passes.rewriting.builder import Builder
    from passes.rewriting.expr import Expr
    from passes.rewriting.rule import lowering
    from passes.transforms.base import Transform, option
    from passes.transforms.canonicalize_batchnorm import CanonicalizeBatchNormPass
    from passes.transforms.fix_cache import FixCachePass
    from passes.transforms.fix_sizes import FixSizesPass
    from passes.transforms.fold_constants import FoldConstantsPass
    from passes.transforms.infer_types import InferTypesPass
    from passes.transforms.legalize import LegalizePass
    from passes.transforms.narrow_int64 import NarrowInt64Pass
    from passes.transforms.pad_outputs import PadOutputsPass
    from passes.transforms.repair_types import RepairTypesPass
    from passes.transforms.shorten_names import ShortenNamesPass
    from passes.transforms.simplify import SimplifyPass
    from passes.transforms.to_float16 import ToFloat16Pass

__version__ = "0.1.0"

__all__ = [
    "Builder",
    "CanonicalizeBatchNormPass",
    "Context",
    "ConversionError",
    "Expr",
    "FixCachePass",
    "FixSizesPass",
    "FoldConstantsPass",
    "InferTypesPass",
    "InvalidModelError",
    "LegalizePass",
    "NarrowInt64Pass",
    "Obstacle",
    "PadOutputsPass",
    "Partition",
    "PassesError",
    "Pipeline",
    "Plugin",
    "PluginWarning",
    "RepairTypesPass",
    "Report",
    "Result",
    "ShortenNamesPass",
    "Signature",
    "SimplifyPass",
    "ToFloat16Pass",
    "Transform",
    "UsageError",
    "check",
    "load_pipeline",
    "lowering",
    "option",
    "require",
    "run",
    "split",
    "value_ranges",
]

# Names are imported at first use, so that `--help` and `list` start without NumPy and ONNX.
_EXPORTS = {
    "api": ("Result", "check", "load_pipeline", "run", "split", "value_ranges"),
    "context": ("Context",),
    "errors": ("ConversionError", "InvalidModelError", "PassesError", "UsageError"),
    "obstacle": ("Obstacle",),
    "partition.result": ("Partition",),
    "pipeline.runnable": ("Pipeline",),
    "plugins": ("Plugin", "PluginWarning"),
    "report.report": ("Report",),
    "rewriting.builder": ("Builder",),
    "rewriting.expr": ("Expr",),
    "rewriting.rule": ("lowering",),
    "declined": ("require",),
    "transforms.base": ("Transform", "option"),
}


def _find(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(importlib.import_module(f"passes.{module}"), name)
    if name == "Signature":
        return importlib.import_module("ir_tools.signatures").Signature
    if name.endswith("Pass"):
        from passes.pipeline.pass_specs import BUILT_IN_CLASSES, built_in_class

        for pass_name, class_name in BUILT_IN_CLASSES.items():
            if class_name == name:
                return built_in_class(pass_name)
    raise AttributeError(f"module 'passes' has no attribute {name!r}")


if not TYPE_CHECKING:  # A type checker that saw this would accept any name.
    __getattr__ = _find


def __dir__() -> list[str]:
    return __all__
