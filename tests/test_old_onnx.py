"""A sample on the oldest onnx that we allow, which exporters such as ModelOpt pin."""

import json
import os
import subprocess
import sys

import onnx

from passes.probing.conformance import node_tests
from tests.support import assert_same, consumer

PIPELINES = ("webgl", "tvm", "tensorrt-strong")
# What that version lacks, or defines or infers in another way.
CHANGED = ("Attention", "STFT", "GatherND", "ScatterND", "SpaceToDepth", "GroupNormalization", "Mod")
SCRIPT = """
import json, sys
import onnx, passes
assert onnx.__version__.startswith("1.21."), onnx.__version__
pipelines = [passes.load_pipeline(name) for name in sys.argv[1:]]
for index, ranges in enumerate(json.load(sys.stdin)):
    passes.run(f"{index}.onnx", pipelines[index % len(pipelines)], input_ranges=ranges).save(f"{index}.onnx")
for edition in ("rtx", "11", "10.13", "10.6"):
    passes.run("model.onnx", "tensorrt-strong-fp16", target=f"tensorrt@{edition}")
passes.split("examples/corners.onnxtxt", "webgl")
[obstacle] = passes.check("newer.onnx", "tvm").obstacles
assert "upgrade onnx" in obstacle.remedy
"""


def is_known_to_it(test):
    attributes = [attribute.name for node in test.proto.graph.node for attribute in node.attribute]
    return test.proto.opset_import[0].version <= 26 and not any("window_size" in name for name in attributes)


def test_conformance_cases_convert_and_give_the_right_values(workspace):
    known = list(filter(is_known_to_it, node_tests()))
    changed = [test for test in known if test.proto.graph.node[0].op_type in CHANGED]
    sample = (
        changed[::2] + [test for test in known if test.proto.graph.node[0].op_type in ("Conv", "Resize")][::6]
    )
    for index, test in enumerate(sample):
        onnx.save(test.proto, f"{index}.onnx")
    newer = onnx.load("model.onnx")
    newer.opset_import[0].version = 28
    onnx.save(newer, "newer.onnx")
    path = os.pathsep.join([os.environ["PASSES_TEST_OLD_ONNX"], *sys.path])
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, *PIPELINES],
        input=json.dumps([test.input_ranges for test in sample]),
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    for index, test in enumerate(sample):
        assert_same(consumer("cpu").run(f"{index}.onnx", test.feeds), test.expected)
