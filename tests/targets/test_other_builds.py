"""A sample on Mesa's renderer and on TVM 0.25, which have faults of their own."""

import numpy as np
import pytest

import passes
from fuzz.command import converter
from fuzz.trial import run_trial
from passes.fuzzing import generate_any
from tests.support import assert_equivalent, consumer, with_weights


@pytest.mark.parametrize(
    ("pipeline", "name"),
    [("webgl", "mesa"), ("webgl", "rough-gpu+"), ("webgl", "rough-gpu-"), ("tvm", "tvm-0.25")],
)
def test_random_graphs_give_the_right_values(pipeline, name):
    convert = converter(passes.load_pipeline(pipeline))
    cases = {seed: generate_any(seed, may_be_dynamic=pipeline == "tvm") for seed in range(100, 112)}
    outcomes = {seed: run_trial(case, convert, consumer(name)) for seed, case in cases.items()}
    assert {seed: outcome for seed, outcome in outcomes.items() if outcome.breaks_promise} == {}
    assert sum(outcome.verdict == "ok" for outcome in outcomes.values()) >= 9


def test_the_variants_are_what_they_say():
    long_sum = with_weights("g (float[70000] x) => (float[1] y) { y = ReduceSum(x) }")
    feeds = {"x": np.ones(70_000)}
    assert consumer("mesa").run(long_sum, feeds)[0] < 66_000
    assert "0.25" in consumer("tvm-0.25").execute(long_sum, feeds).runtime


@pytest.mark.parametrize(
    ("shape", "node", "weight"),
    [
        ((1, 2, 300, 300), "GlobalAveragePool(x)", (1,)),
        ((1, 1, 300, 300), "MaxPool<kernel_shape = [300, 300]>(x)", (1,)),
        ((2, 70_000), "ReduceMax<axes = [1]>(x)", (1,)),
        ((1, 70_000), "Softmax(x)", (1,)),
        ((1, 70_000), "MatMul(x, w)", (70_000, 2)),
        ((1, 3000, 10, 10), "Conv(x, w)", (1, 3000, 10, 10)),
        ((2, 4), "Clip(x, w, w)", ()),
    ],
)
def test_no_shader_loops_past_mesas_limit_or_drops_its_input(shape, node, weight):
    x, w, y = (",".join(map(str, sizes)) for sizes in (shape, weight, "?" * len(shape)))
    model = with_weights(
        f"g (float[{x}] x, float[{w}] w) => (float[{y}] y) {{ y = {node} }}".replace("[]", ""), w=weight
    )
    feeds = {"x": np.linspace(0, 2, np.prod(shape)).reshape(shape)}
    assert_equivalent(model, passes.run(model, "webgl").model, feeds, on="mesa", rtol=1e-3, atol=0)
