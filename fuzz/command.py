"""What the commands that score a pipeline share."""

from __future__ import annotations

import argparse
import collections
import contextlib
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Protocol

import numpy as np
import onnx_ir as ir

import passes
from fuzz.rough_gpu import RoughGpu
from fuzz.trial import KEPT_PROMISES, Runtime
from passes.consumers import CONSUMERS, open_consumer
from passes.fuzzing.case import Case
from passes.precision.formats import FORMATS

_ROUGH_GPU = "rough-gpu"
_SECONDS_PER_MODEL = 60


class Sample(Protocol):
    @property
    def input_ranges(self) -> Mapping[str, tuple[int, int]]: ...

    def model(self) -> ir.Model: ...


def add_pipeline_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--pipeline", help="a name or a file; without one, models run unconverted")
    parser.add_argument("--consumer", choices=[*CONSUMERS, _ROUGH_GPU], help="default: the target's, or cpu")


def pipeline_of(options: argparse.Namespace) -> passes.Pipeline | None:
    return passes.load_pipeline(options.pipeline) if options.pipeline else None


def converter(pipeline: passes.Pipeline | None) -> Callable[[Sample], ir.Model]:
    def convert(sample: Sample) -> ir.Model:
        if pipeline is None:
            return sample.model()
        return passes.run(sample.model(), pipeline, input_ranges=sample.input_ranges).model

    return convert


def suited_to(pipeline: passes.Pipeline | None, case: Case) -> Case:
    """For half precision, float inputs get no range, a close one, or one that calls for rescaling."""
    for stage in pipeline.stages if pipeline else ():
        if isinstance(stage.transform, passes.ToFloat16Pass):
            epsilon = float(FORMATS[stage.transform.dtype].limits.eps)
            return replace(case, epsilon=epsilon, float_range=(None, 1, 1, 1000)[len(case.tensors) % 4])
    return case


def open_consumers(
    options: argparse.Namespace, pipeline: passes.Pipeline | None, stack: contextlib.ExitStack
) -> list[Runtime]:
    name = options.consumer or (pipeline and pipeline.target and pipeline.target.consumer) or "cpu"
    consumer = stack.enter_context(open_consumer("cpu" if name == _ROUGH_GPU else name, _SECONDS_PER_MODEL))
    return [RoughGpu(consumer, 1), RoughGpu(consumer, -1)] if name == _ROUGH_GPU else [consumer]


def summary(tally: collections.Counter[str], what: str) -> int:
    """Prints the tally, and gives the exit status."""
    print(f"{tally.total()} {what}:", ", ".join(f"{n} {verdict}" for verdict, n in tally.most_common()))
    return int(not tally or bool(tally.keys() - set(KEPT_PROMISES)))


def exit_with(main: Callable[[], int]) -> int:
    try:
        with np.errstate(all="ignore"):  # Extreme values overflow on purpose.
            return main()
    except passes.UsageError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
