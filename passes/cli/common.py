"""What the commands that take a model and a pipeline share."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path
from typing import Any

from ir_tools.loading import LoadedModel
from passes.api import load_pipeline
from passes.errors import InvalidModelError, UsageError
from passes.pipeline.conversion import Conversion, read_model
from passes.pipeline.inputs import Declarations
from passes.pipeline.runnable import Pipeline

STANDARD_STREAM = "-"
_ONLY_WHEN_CONVERTING = ("cache_length", "pad_outputs", "input_values", "cut_at", "keep")


def pipeline_of(arguments: argparse.Namespace) -> Pipeline:
    options: dict[str, dict[str, Any]] = {}
    for name, option, value in getattr(arguments, "set", ()):
        options.setdefault(name, {})[option] = value
    requests: dict[str, Any] = {name: getattr(arguments, name, None) for name in _ONLY_WHEN_CONVERTING}
    return load_pipeline(
        arguments.pipeline,
        target=arguments.target,
        skip=getattr(arguments, "skip", ()),
        options=options,
        input_shapes=arguments.input_shape,
        dims=arguments.dim,
        input_ranges=arguments.input_range,
        **requests,
    )


def declarations_of(arguments: argparse.Namespace) -> Declarations:
    return Declarations(
        input_shapes=arguments.input_shape, dims=arguments.dim, input_ranges=arguments.input_range
    )


def read_source(source: str | bytes) -> LoadedModel:
    try:
        return read_model(source, lazy=True)
    except InvalidModelError as error:
        if isinstance(source, str):
            raise
        raise InvalidModelError(f"the piped input: {error}") from None


def conversion_of(pipeline: Pipeline, source: str | bytes, inputs: Path | None = None) -> Conversion:
    conversion = Conversion(pipeline, read_source(source))
    conversion.report.source = source if isinstance(source, str) else None
    conversion.context.samples = [] if inputs is None else [str(inputs)]
    return conversion


def source_of(model: str | None, arguments: argparse.Namespace) -> str | bytes:
    """The model's path, or its bytes when it comes through a pipe, which can be read only once."""
    if model is not None and model != STANDARD_STREAM:
        if os.path.exists(model) and not os.path.isfile(model) and not os.path.isdir(model):
            with open(model, "rb") as pipe:
                return pipe.read()
        return model
    if sys.stdin is None or sys.stdin.isatty():
        arguments.parser.print_usage(sys.stderr)
        raise UsageError("give a MODEL, or pipe one to standard input")
    if not (data := sys.stdin.buffer.read()):
        raise InvalidModelError("standard input is empty. Give a MODEL, or pipe one in")
    return data


def advice_on(conversion: Conversion, pipeline: Pipeline) -> list[str]:
    """The lines that end a refusal which `--partition` would avoid."""
    if conversion.report.ok:
        return []
    from passes.partition.fallback import partition_advice

    advice = partition_advice(conversion.model, pipeline.target, conversion.report)
    return ["", f"help: {advice}"] if advice else []
