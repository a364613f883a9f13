"""A pipeline as a pass of onnx-ir."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace

import onnx_ir as ir

from ir_tools.saving import SerializedModel
from ir_tools.stored_tensors import external_tensors
from passes.errors import PassesError, UsageError
from passes.pipeline.conversion import Conversion, Stage, read_model
from passes.pipeline.inputs import Declarations, is_bound
from passes.pipeline.pass_specs import built_in_class, name_of_class
from passes.pipeline.pipeline_files import LEGALIZE, Recipe, Step
from passes.rewriting.rule import Rule

_FIXED_AXES = "passes.fixed_axes"
_FIX_CACHE, _FIX_SIZES, _PAD_OUTPUTS = "fix-cache", "fix-sizes", "pad-outputs"
_NEED_PADDING = (_FIX_SIZES, "narrow-int64", "to-float16", LEGALIZE)


class Pipeline(ir.passes.InPlacePass):
    """Passes in order, for one target. If it raises, the model is as it was. Made by `load_pipeline`."""

    def __init__(self, recipe: Recipe, lowerings: Sequence[Rule], declared: Declarations) -> None:
        self.name = recipe.name
        self.target = recipe.target
        self.stages = tuple(map(_instantiate, recipe.steps))
        self.files = (*recipe.files, *(self.target.files if self.target else ()))
        self.lowerings = tuple(lowerings)
        self.declared = declared

    def __call__(self, model_or_result: ir.Model | ir.passes.PassResult, /) -> ir.passes.PassResult:
        if not isinstance(model_or_result, ir.Model | ir.passes.PassResult):
            given = type(model_or_result).__name__
            raise UsageError(
                f"a pass takes an onnx_ir.Model, not {given}. Use passes.run for a proto or a path"
            )
        return super().__call__(model_or_result)

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        # A pass manager repeats its passes, and a fixed axis has lost its name by the second round.
        fixed = model.graph.meta.get(_FIXED_AXES, {})
        dims = {name: size for name, size in self.declared.dims.items() if fixed.get(name) != size}
        loaded = read_model(model)
        before = SerializedModel(loaded.model)
        conversion = Conversion(self, loaded, replace(self.declared, dims=dims))
        after = conversion.run()
        # One pass may put back what another took out, and a pass manager must still see the model settle.
        modified = conversion.modified and not after.equals(before)
        # onnx-ir would save the caller's external tensors as they are. The result has none.
        modified |= bool(self.target and self.target.single_file and external_tensors(model))
        if modified:
            result = conversion.model
            result.graph.meta[_FIXED_AXES] = fixed | {n: d for n, d in dims.items() if not is_bound(d)}
            model.graph, model.ir_version = result.graph, result.ir_version
            model.functions.clear()
            model.functions.update(result.functions)
            model.doc_string = result.doc_string
            model.metadata_props.clear()
            model.metadata_props.update(result.metadata_props)
        return ir.passes.PassResult(model, modified)

    def asking(self, declared: Declarations, cache_length: int | None, pad_outputs: int | None) -> Pipeline:
        """The same with other declarations, and with the passes for those lengths."""
        other, stages = copy.copy(self), list(self.stages)
        if cache_length is not None:
            stages = [
                _built_in(_FIX_CACHE, length=cache_length),
                *(s for s in stages if s.name != _FIX_CACHE),
            ]
        if pad_outputs is not None:
            stages = [stage for stage in stages if stage.name != _PAD_OUTPUTS]
            place = next((i for i, stage in enumerate(stages) if stage.name in _NEED_PADDING), len(stages))
            lacks_fixing = self.target is not None and all(stage.name != _FIX_SIZES for stage in stages)
            stages[place:place] = [
                _built_in(_PAD_OUTPUTS, rows=pad_outputs),
                *[_built_in(_FIX_SIZES)] * lacks_fixing,
            ]
        other.declared, other.stages = declared, tuple(stages)
        return other

    def __repr__(self) -> str:
        return f"<Pipeline {self.name}: {', '.join(stage.name for stage in self.stages)}>"


def _built_in(name: str, **options: int) -> Stage:
    return Stage(name, built_in_class(name)(**options))


def _instantiate(step: Step | ir.passes.PassBase) -> Stage:
    if not isinstance(step, Step):
        return Stage(name_of_class(type(step)), step)
    cls = step.spec.load()
    try:
        return Stage(step.spec.name, cls(**step.options))
    except PassesError:
        raise
    except (TypeError, ValueError) as error:
        raise UsageError(f"pass {step.spec.name} refuses its options: {error}") from error
