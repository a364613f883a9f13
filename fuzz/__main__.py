"""Compares a pipeline's results on the real consumer with ONNX Runtime's, over random graphs."""

from __future__ import annotations

import argparse
import collections
import contextlib
import math
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import passes
from fuzz.command import (
    add_pipeline_arguments,
    converter,
    exit_with,
    open_consumers,
    pipeline_of,
    suited_to,
    summary,
)
from fuzz.remedies import dead_end
from fuzz.trial import Converter, Outcome, Runtime, run_trial, shrink, try_converted
from passes.consumers import open_consumer
from passes.fuzzing import Case, generate, generate_any

_SECONDS_TO_SHRINK = 20
"""A graph that took longer hangs, and so would each of the many steps of shrinking it."""
_LONG_LITERAL = re.compile(r"\{([-+\w.,]{80})[-+\w.,]+\}")


def _seeds(text: str) -> range:
    first, _, stop = text.partition(":")
    return range(int(first), int(stop or int(first) + 1))


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m fuzz", description=__doc__)
    add_pipeline_arguments(parser)
    parser.add_argument("--seeds", type=_seeds, default=range(200), metavar="FIRST[:STOP]")
    parser.add_argument("--dynamic", action="store_true", help="give the inputs a symbolic batch axis")
    parser.add_argument("--inner", action="store_true", help="make a later axis the symbolic one")
    parser.add_argument("--tiny", action="store_true", help="make mostly scalars and axes of length 1")
    parser.add_argument("--shrink-refusals", action="store_true", help="show refused graphs too")
    parser.add_argument("--save", type=Path, metavar="DIR", help="keep each shrunk graph and its inputs")
    return parser.parse_args()


def _show(
    seed: int, case: Case, outcome: Outcome, convert: Converter, consumers: list[Runtime], folder: Path | None
) -> None:
    if outcome.seconds < _SECONDS_TO_SHRINK:
        verdict = outcome.verdict
        case = shrink(case, lambda smaller: try_converted(smaller, convert, consumers).verdict == verdict)
        outcome = run_trial(case, convert, *consumers)
    print(f"seed {seed} {outcome}")
    print(_LONG_LITERAL.sub(r"{\1...}", onnx.printer.to_text(case.proto())), end="\n\n", flush=True)
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(case.proto(), folder / f"{seed}.onnx")
        np.savez(folder / f"{seed}.npz", allow_pickle=False, **case.feeds)


def _dead_end(case: Case, pipeline: str) -> passes.Obstacle | None:
    def convert(asked: dict[str, Any]) -> None:
        ranges = case.input_ranges | asked.get("input_ranges", {})
        passes.run(case.model(), passes.load_pipeline(pipeline, **asked | {"input_ranges": ranges}))

    try:
        convert({})
    except passes.ConversionError as error:
        return dead_end(convert, error)
    return None


def main() -> int:
    options = _parse_arguments()
    pipeline, tally = pipeline_of(options), collections.Counter[str]()
    convert = converter(pipeline)
    kind = {"dynamic": options.dynamic, "inner": options.inner, "tiny": options.tiny}
    may_be_dynamic = not (pipeline and pipeline.target and pipeline.target.static_shapes)
    with contextlib.ExitStack() as stack:
        consumers = open_consumers(options, pipeline, stack)
        if consumers[0].name == "tvm":  # It runs what ONNX forbids, such as a Reshape to another size.
            consumers.append(stack.enter_context(open_consumer("cpu")))
        for seed in options.seeds:
            case = (
                generate(seed, **kind)
                if any(kind.values())
                else generate_any(seed, may_be_dynamic=may_be_dynamic)
            )
            case = suited_to(pipeline, case)
            outcome = run_trial(case, convert, *consumers)
            if outcome.verdict == "refused" and (stuck := _dead_end(case, options.pipeline)):
                outcome = Outcome("dead end", str(stuck), seconds=math.inf)
            tally[outcome.verdict] += 1
            if outcome.breaks_promise or (outcome.verdict == "refused" and options.shrink_refusals):
                _show(seed, case, outcome, convert, consumers, options.save)
            elif outcome.verdict == "refused":
                print(f"seed {seed} {' '.join(str(outcome).split())[:240]}", flush=True)
    return summary(tally, f"graphs on {consumers[0].name}")


if __name__ == "__main__":
    sys.exit(exit_with(main))
