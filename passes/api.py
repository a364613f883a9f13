"""The library's entry points."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import onnx_ir as ir

from ir_tools.loading import ModelSource
from ir_tools.saving import SerializedModel
from ir_tools.schemas import use_signatures
from ir_tools.source_files import NO_FILES, SourceFiles
from passes.destinations import check_model_destination, weights_destination
from passes.errors import ConversionError, UsageError
from passes.pipeline.catalog import Catalog, as_rules
from passes.pipeline.conversion import Conversion, check_conversion, read_model
from passes.pipeline.inputs import Declarations
from passes.pipeline.pass_lists import recipe_of
from passes.pipeline.pipeline_files import read_recipe
from passes.pipeline.runnable import Pipeline
from passes.remedy import Action
from passes.report.report import Report
from passes.suggestions import suggestion

if TYPE_CHECKING:
    from passes.partition.result import Partition

PipelineSource = str | os.PathLike[str] | Sequence[ir.passes.PassBase] | ir.passes.PassBase

_ARGUMENTS_FOR_FLAGS = {
    "--dim": "dims={AXIS: SIZE}",
    "--input-shape": "input_shapes={NAME: SIZES}",
    "--input-range": "input_ranges={NAME: (LOW, HIGH)}",
    "--input-value": "input_values={NAME: VALUES}",
    "--cut-at": "cut_at=[VALUE]",
    "--keep": "keep=[NAME]",
    "--pad-outputs": "pad_outputs=N",
    "--set": "load_pipeline(..., options={PASS: {OPTION: VALUE}})",
}


class Requests(TypedDict, total=False):
    """The keyword arguments that stand for flags of the command line."""

    input_shapes: Mapping[str, Sequence[int]] | None
    """Fixes the shapes of inputs."""
    dims: Mapping[str, int | tuple[int, int]] | None
    """Fixes named axes everywhere, or bounds them by a pair."""
    input_ranges: Mapping[str, tuple[float, float]] | None
    """The inclusive bounds of inputs."""
    input_values: Mapping[str, Any] | None
    """These inputs become constants."""
    cut_at: Iterable[str] | None
    """These values become the outputs."""
    keep: Iterable[str] | None
    """Operators and nodes that stay as they are."""
    pad_outputs: int | None
    """The size of each axis of an output that would depend on the data."""
    cache_length: int | None
    """The fixed length of a decoder's key-value cache."""


@dataclass(frozen=True)
class Result:
    """A model that the target runs, and the record of how it was made."""

    model: ir.Model
    report: Report
    sources: SourceFiles = NO_FILES
    """The files of the input, which `save` leaves alone. Only the model's own may be replaced."""

    def save(
        self, path: str | os.PathLike[str], *, weights: str | os.PathLike[str] | None = None
    ) -> list[Path]:
        """Writes the model atomically, with external data if it is too large. Gives the files written.

        `weights` names a file beside it for that data, which other results can share.
        """
        check_model_destination(Path(path), self.sources)
        shared = None if weights is None else weights_destination(Path(weights), Path(path), self.sources)
        try:
            return SerializedModel(self.model).save(path, self.sources, weights=shared)
        except FileNotFoundError as error:
            if not Path(path).parent.is_dir():
                error.filename = os.fspath(path)  # Not the hidden name that it is first written under.
            raise

    def __repr__(self) -> str:
        # A notebook would otherwise print the whole graph and every rewrite.
        return f"<Result of {self.report.pipeline}: {self.report.after.nodes:,} nodes>"


def load_pipeline(
    pipeline: PipelineSource,
    *,
    target: str | os.PathLike[str] | None = None,
    skip: Iterable[str] = (),
    options: Mapping[str, Mapping[str, Any]] | None = None,
    lowerings: Iterable[Any] = (),
    **requests: Unpack[Requests],
) -> Pipeline:
    """The pipeline with this name, in this YAML file or of these passes, as a pass of onnx-ir.

    `skip` names passes to leave out, and `options` maps a pass's name to values for its options.
    `lowerings` are tried before those of plugins and the built-in ones. The rest is as for `run`.
    """
    if not isinstance(target, str | os.PathLike | None):
        raise UsageError(f"a target is a name or the path of a YAML file, not {type(target).__name__}")
    skipped = _one_or_more(skip)
    if not all(isinstance(name, str) for name in skipped):
        raise UsageError("skip takes the names of passes, such as ['simplify']")
    example = "{'fold-constants': {'max_bytes': 1000}}"
    settings = _by_name(options, "options", example)
    settings = {name: _by_name(values, "options", example) for name, values in settings.items()}
    catalog = Catalog.discover()
    use_signatures(catalog.signatures)
    if isinstance(pipeline, str | os.PathLike):
        recipe = read_recipe(pipeline, catalog, skipped, settings, target)
    elif skipped or settings:
        raise UsageError("`skip` and `options` are for a named pipeline. Change the list of passes itself")
    else:
        recipe = recipe_of(pipeline, catalog, target)
    rules = [*as_rules(_one_or_more(lowerings)), *(entry.rule for entry in catalog.lowerings)]
    return _asked(Pipeline(recipe, rules, Declarations()), requests)


def run(
    model: ModelSource,
    pipeline: PipelineSource,
    *,
    target: str | os.PathLike[str] | None = None,
    consumer: str | None = None,
    **requests: Unpack[Requests],
) -> Result:
    """Converts a copy of `model` for the pipeline's target.

    `target` replaces that: a name such as `tvm@0.27`, or a YAML file.
    `Requests` has the other keywords, such as `dims`. Raises ConversionError if the model cannot be
    converted, InvalidModelError if it cannot be read, and UsageError for a wrong argument.
    With `consumer`, a name or 'FILE.py:FUNCTION', the result must also give the original's values there.
    """
    conversion = _start(model, _loaded(pipeline, target, requests))
    with _flags_translated():
        conversion.run()
    if consumer is not None:
        from passes.pipeline.verifying import require_same_values

        require_same_values(conversion, model, consumer)
    return Result(conversion.model, conversion.report, conversion.sources)


def check(
    model: ModelSource,
    pipeline: PipelineSource,
    *,
    target: str | os.PathLike[str] | None = None,
    explain: str | None = None,
    **requests: Unpack[Requests],
) -> Report:
    """What stands between `model` and the target: the report's `fixable` and its `obstacles`.

    Takes the arguments of `run`, which succeeds exactly when the report is `ok`. `explain` names a node
    for the report's `explanation`.
    """
    conversion = _start(model, _loaded(pipeline, target, requests))
    return check_conversion(conversion, explain)


def split(
    model: ModelSource,
    pipeline: PipelineSource,
    *,
    target: str | os.PathLike[str] | None = None,
    **requests: Unpack[Requests],
) -> Partition:
    """Like `run`, but what the target cannot run goes into stages of its own, for ONNX Runtime."""
    from passes.partition.splitting import split_model

    pipeline = _loaded(pipeline, target, requests)
    with _flags_translated():
        return split_model(_start(model, pipeline), pipeline)


def value_ranges(
    model: ModelSource,
    *,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    dims: Mapping[str, int | tuple[int, int]] | None = None,
    input_ranges: Mapping[str, tuple[float, float]] | None = None,
) -> dict[str, tuple[float, float]]:
    """Inclusive bounds on every tensor of `model`, by its name there. The arguments are those of `run`.

    They hold for every input that the model accepts within the declarations. A float may also be NaN.
    """
    from passes.pipeline.ranges import ranges_by_name

    use_signatures(Catalog.discover().signatures)
    declared = _declare(
        Declarations(), Requests(input_shapes=input_shapes, dims=dims, input_ranges=input_ranges)
    )
    return ranges_by_name(read_model(model).model, declared)


def _loaded(pipeline: PipelineSource, target: str | os.PathLike[str] | None, requests: Requests) -> Pipeline:
    if not isinstance(pipeline, Pipeline):
        return load_pipeline(pipeline, target=target, **requests)
    if target is not None:
        raise UsageError("a Pipeline has its target already. Give `target` to load_pipeline")
    return _asked(pipeline, requests)


def _asked(pipeline: Pipeline, requests: Requests) -> Pipeline:
    if unknown := requests.keys() - Requests.__annotations__.keys():
        name = min(unknown)
        raise TypeError(f"unexpected keyword {name!r}.{suggestion(name, Requests.__annotations__)}")
    declared = _declare(pipeline.declared, requests)
    return pipeline.asking(declared, requests.get("cache_length"), requests.get("pad_outputs"))


def _start(model: ModelSource, pipeline: Pipeline) -> Conversion:
    conversion = Conversion(pipeline, read_model(model))
    conversion.report.source = os.fspath(model) if isinstance(model, str | os.PathLike) else None
    return conversion


def _declare(earlier: Declarations, requests: Requests) -> Declarations:
    def merged(argument: str, example: str) -> dict[str, Any]:
        return {**getattr(earlier, argument), **_by_name(requests.get(argument), argument, example)}

    def names(argument: str) -> list[str]:
        given = _one_or_more(requests.get(argument))
        if not all(isinstance(name, str) for name in given):
            raise UsageError(f"{argument} takes a list of names")
        return given

    return Declarations(
        input_shapes=merged("input_shapes", "{'ids': [1, 16]}"),
        dims=merged("dims", "{'batch': 1}"),
        input_ranges=merged("input_ranges", "{'ids': (0, 99)}"),
        input_values=merged("input_values", "{'size': [480, 640]}"),
        cut_at=names("cut_at") or earlier.cut_at,
        keep=[*earlier.keep, *names("keep")],
    )


def _by_name(value: object, argument: str, example: str) -> dict[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise UsageError(f"{argument} takes a dict whose keys are names, such as {example}")
    return dict(value)


def _one_or_more(value: object) -> list[Any]:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(value)
    return [] if value is None else [value]


@contextlib.contextmanager
def _flags_translated() -> Iterator[None]:
    """Remedies name flags of the command line. This tells a caller in Python what to pass for them."""
    try:
        yield
    except ConversionError as error:
        fixes = [fix for obstacle in error.obstacles if obstacle.fix for fix in obstacle.fix.choices()]
        for name, code in dict.fromkeys((flag.name, fix.code) for fix in fixes for flag in fix.flags):
            is_bound = name == "--dim" and code == Action.BOUND_AXES
            argument = "dims={AXIS: (LOW, HIGH)}" if is_bound else _ARGUMENTS_FOR_FLAGS[name]
            error.add_note(f"In Python, {name} is {argument}.")
        raise
