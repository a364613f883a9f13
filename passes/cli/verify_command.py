"""`verify`, and `run --verify`: compares values, and traces a difference to the pass that made it."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import onnx_ir as ir

from passes.cli.common import conversion_of, declarations_of, pipeline_of, read_source, source_of
from passes.cli.terminal import Progress, say
from passes.consumers import Execution, Feeds
from passes.consumers.catalog import own_function, slowness_warning
from passes.context import Context
from passes.edits.replay import with_edits_of
from passes.errors import ConversionError
from passes.pipeline.conversion import Conversion, read_model
from passes.pipeline.inputs import apply_declarations, fed_inputs
from passes.pipeline.runnable import Pipeline
from passes.pipeline.verifying import record_verification
from passes.targets.files import load_target
from passes.verification import Verification, first_difference, read_feeds, verify
from passes.verification.localization import first_unequal_value

if TYPE_CHECKING:
    from passes.partition.result import Partition


def warn_if_slow() -> None:
    if warning := slowness_warning():
        say([f"warning: {warning}"])


def execute(arguments: argparse.Namespace) -> int:
    warn_if_slow()
    pipeline = pipeline_of(arguments) if arguments.pipeline else None
    target = pipeline.target if pipeline else arguments.target and load_target(arguments.target)
    consumer = target.consumer if target and arguments.consumer is None else arguments.consumer
    source = source_of(arguments.original, arguments)
    converted = read_source(source_of(arguments.converted, arguments)).model
    with Progress(["verifying"]) as progress:
        outcome = _compare(source, converted, pipeline, consumer, arguments, progress)
    verdict, *details = outcome.lines
    details += [f"help: {outcome.remedy}"] if outcome.remedy else []
    say([f"{'ok' if outcome.ok else 'error'}: {verdict}", *(f"  {line}" for line in details)])
    return 0 if outcome.ok else 1


def verify_conversion(
    conversion: Conversion,
    pipeline: Pipeline,
    source: str | bytes,
    arguments: argparse.Namespace,
    progress: Progress,
    partition: Partition | None = None,
) -> None:
    """Adds the comparison to the conversion's report, with an obstacle if it failed."""
    consumer = arguments.consumer
    if partition is None:
        outcome = _compare(source, conversion.model, pipeline, consumer, arguments, progress)
    else:
        from passes.partition.chains import run_chain

        runner = functools.partial(run_chain, partition, consumer)
        outcome = _compare(source, partition.whole, pipeline, None, arguments, progress, runner)
    record_verification(conversion, outcome)


def _compare(
    source: str | bytes,
    converted: ir.Model,
    pipeline: Pipeline | None,
    consumer: str | None,
    arguments: argparse.Namespace,
    progress: Progress,
    runner: Callable[[Feeds], Execution] | None = None,
) -> Verification:
    given = read_source(source).model
    original = with_edits_of(converted, given)
    outcome = verify(
        original,
        converted,
        consumer=consumer,
        feeds=read_feeds(arguments.inputs) if arguments.inputs else None,
        input_ranges=arguments.input_range,
        input_shapes=_declared_shapes(given, arguments),
        dims=arguments.dim,
        tolerance=arguments.tolerance,
        runner=runner,
        progress=progress.detail,
    )
    lines = list(outcome.lines)
    feeds, tolerance = outcome.feeds, arguments.tolerance
    runtime = consumer and (own_function(consumer) or consumer)
    only_on_target = f"no value was found to differ on the CPU, so look for the cause in {runtime}"
    if outcome.is_traceable:
        progress.detail("looking for the first wrong value")
        stages = _stages(source, converted, pipeline, arguments.inputs, progress) if pipeline else None
        if stages and (culprit := first_difference(original, stages, feeds, tolerance)):
            lines.append(culprit)
        elif value := first_unequal_value(original, converted, feeds, tolerance):
            lines.append(f"on the CPU, the first to differ is {value}")
        elif consumer:
            lines.append(only_on_target)
    elif (
        outcome.is_unsteady and consumer and verify(original, converted, feeds=feeds, tolerance=tolerance).ok
    ):
        lines.append(only_on_target)
    return dataclasses.replace(outcome, lines=[part for line in lines for part in line.splitlines()])


def _declared_shapes(original: ir.Model, arguments: argparse.Namespace) -> dict[str, tuple[int, ...]]:
    """Checks the flags against the model, and gives the shapes that they fix."""
    model = read_model(original).model
    apply_declarations(model, declarations_of(arguments), Context())
    shapes = ((str(value.name), value.shape) for value in fed_inputs(model))
    return {name: shape.numpy() for name, shape in shapes if shape is not None and shape.is_static()}


def _stages(
    source: str | bytes, converted: ir.Model, pipeline: Pipeline, inputs: Path | None, progress: Progress
) -> Iterator[tuple[str, ir.Model]]:
    conversion = conversion_of(pipeline, source, inputs)
    with contextlib.suppress(ConversionError):
        for name in conversion.steps():
            progress.detail(f"comparing the model after {name}")
            yield name, with_edits_of(converted, conversion.model)
