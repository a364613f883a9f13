"""Converts conformance cases for seeded random targets, and compares the values on ONNX Runtime."""

from __future__ import annotations

import argparse
import collections
import json
import random
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

import passes
from fuzz.command import converter, exit_with, summary
from fuzz.trial import try_model
from passes.consumers import Feeds, as_file, cpu
from passes.consumers.worker import fit_feeds
from passes.fuzzing.runs import Run
from passes.probing.conformance import NodeTest, node_tests

ESSENTIAL = ("Add", "Mul", "MatMul", "Reshape")
_COMMON = """
    Abs And ArgMax ArgMin AveragePool BatchNormalization Cast Ceil Clip Concat ConstantOfShape Conv
    ConvTranspose Cos CumSum DepthToSpace Div Einsum Elu Equal Erf Exp Expand Flatten Floor Gather
    GatherElements GatherND Gelu Gemm GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual HardSigmoid
    HardSwish Identity InstanceNormalization IsNaN LayerNormalization LeakyRelu Less LessOrEqual Log
    LogSoftmax Max MaxPool Min Mod Neg Not Or PRelu Pad Pow Range Reciprocal ReduceMax ReduceMean ReduceMin
    ReduceProd ReduceSum Relu Resize Round ScatterElements ScatterND Shape Sigmoid Sign Sin Slice Softmax
    Softplus Split Sqrt Squeeze Sub Sum Tanh Tile TopK Transpose Trilu Unsqueeze Where Xor
"""
_OPSETS = (13, 17, 21, [11, 23])
_RUNTIMES_OWN = "kept, and as wrong unconverted"


def random_target(seed: int) -> dict[str, Any]:
    """The essential operators and half of the common ones, at an opset that ONNX Runtime has."""
    draw, common = random.Random(seed), _COMMON.split()
    operators = [*ESSENTIAL, *sorted(draw.sample(common, len(common) // 2))]
    return {"name": f"random-{seed}", "opset": draw.choice(_OPSETS), "operators": operators}


class _InThisProcess:
    name = "cpu"

    def run(self, model: ir.Model, feeds: Feeds) -> list[np.ndarray]:
        with as_file(model) as path:
            return cpu.run(path, fit_feeds(path, feeds)).outputs


def outcomes(seed: int, tests: Sequence[NodeTest]) -> Iterator[tuple[str, str]]:
    """The verdict on each, and the particulars."""
    target = random_target(seed)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "target.yaml")).write_text(json.dumps(target))
        convert = converter(passes.load_pipeline("tvm", target=path))
    return (_outcome(test, convert, target["operators"]) for test in tests)


def _outcome(test: NodeTest, convert: Callable[[NodeTest], ir.Model], legal: list[str]) -> tuple[str, str]:
    original, written = test.model(), set[str]()

    def converted() -> ir.Model:
        written.update(_operators(model := convert(test)))
        return model

    trial = [Run.of_everything(test.feeds, test.expected)], [_InThisProcess()]
    outcome = try_model(original, converted, *trial)
    if strays := written - {*legal}:
        return "invalid", f"the result holds {sorted(strays)}"
    is_kept = outcome.verdict in ("wrong", "fails") and written == _operators(original)
    if is_kept and try_model(original, test.model, *trial).verdict == outcome.verdict:
        return _RUNTIMES_OWN, outcome.detail
    return outcome.verdict, outcome.detail


def _operators(model: ir.Model) -> set[str]:
    return {node.op_type for node in model.graph.all_nodes()}


def main() -> int:
    parser = argparse.ArgumentParser("python -m conformance.random_targets", description=__doc__)
    parser.add_argument("--seeds", default="0:200", metavar="FIRST:END", help="one for each target")
    parser.add_argument("--cases", type=int, default=30, help="how many are drawn for each target")
    parser.add_argument("--show", type=int, metavar="SEED", help="print that target's file, and stop")
    options = parser.parse_args()
    if options.show is not None:
        print(json.dumps(random_target(options.show)))
        return 0
    seeds = range(*map(int, options.seeds.split(":")))
    tests, tally = list(node_tests()), collections.Counter[str]()
    for seed in seeds:
        drawn = random.Random(f"cases {seed}").sample(tests, min(options.cases, len(tests)))
        for test, (verdict, detail) in zip(drawn, outcomes(seed, drawn), strict=True):
            tally[verdict] += 1
            if verdict not in ("ok", "refused"):
                print(f"seed {seed}: {test.name} {verdict}:", " ".join(detail.split())[:300], flush=True)
    if aside := tally.pop(_RUNTIMES_OWN, 0):
        print(f"{aside} left out: {_RUNTIMES_OWN}")
    return summary(tally, f"conversions for {len(seeds)} targets")


if __name__ == "__main__":
    sys.exit(exit_with(main))
