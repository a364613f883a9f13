"""Converts ONNX's conformance cases, and compares the real consumer's values with ONNX's expected ones."""

from __future__ import annotations

import argparse
import collections
import contextlib
import fnmatch
import functools
import sys

from fuzz.command import add_pipeline_arguments, converter, exit_with, open_consumers, pipeline_of, summary
from fuzz.trial import try_model
from passes.fuzzing.runs import Run
from passes.probing.conformance import node_tests


def main() -> int:
    parser = argparse.ArgumentParser("python -m conformance", description=__doc__)
    add_pipeline_arguments(parser)
    parser.add_argument("--only", default="*", metavar="PATTERN", help="such as 'test_resize_*'")
    options = parser.parse_args()
    pipeline, tally = pipeline_of(options), collections.Counter[str]()
    convert = converter(pipeline)
    with contextlib.ExitStack() as stack:
        consumers = open_consumers(options, pipeline, stack)
        for test in node_tests():
            if fnmatch.fnmatch(test.name, options.only):
                run = Run.of_everything(test.feeds, test.expected)
                outcome = try_model(test.model(), functools.partial(convert, test), [run], consumers)
                tally[outcome.verdict] += 1
                if outcome.verdict != "ok":
                    print(test.name, " ".join(str(outcome).split())[:300], flush=True)
    return summary(tally, f"cases on {consumers[0].name}")


if __name__ == "__main__":
    sys.exit(exit_with(main))
