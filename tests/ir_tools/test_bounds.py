"""No value passes its bound, and the bounds are tight enough to use."""

from dataclasses import replace

import numpy as np
import pytest

from ir_tools.bounds import BoundAnalysis
from ir_tools.inference import Inference
from ir_tools.interpreter import Interpreter
from passes.context import Context
from passes.fuzzing import generate_any
from tests.precision.networks import WIDTH, network, with_constants
from tests.support import parse

ROUNDING = 1.001
SMALLEST = 1e-18
"""The square of a smaller float32 underflows."""


def bounds_of(model, **ranges):
    inference = Inference(model)
    inference.infer_graph(model.graph)
    return BoundAnalysis(model.graph, inference, Context(input_ranges=ranges).ranges(model.graph, inference))


class Checker(Interpreter):
    """Holds every float that it computes against its bound, channel by channel."""

    def __init__(self, model, **ranges):
        super().__init__(model)
        self.bounds, self.bounded, self.exceeded = bounds_of(model, **ranges), 0, []

    def compute(self, node, inputs):
        results = super().compute(node, inputs)
        for value, array in zip(node.outputs, results, strict=False):
            if getattr(array, "dtype", None) == np.float32 and self.bounds[value].peak < np.inf:
                self.bounded += 1
                if (np.abs(array) > self.bounds[value].peaks * ROUNDING + SMALLEST).any():
                    self.exceeded.append(f"{node.op_type} {value.name}")
        return results


def check_random_graph(seed):
    case = replace(generate_any(seed, may_be_dynamic=True), float_range=1)
    checker, random = Checker(case.model(), **case.input_ranges), np.random.default_rng(seed)
    checker.run(case.feeds)
    for signs in ([1], [-1], [-1, 1]):
        checker.run(
            {
                name: random.choice(signs, feed.shape) * case.input_ranges[name][1]
                if feed.dtype == np.float32 and name in case.input_ranges
                else feed
                for name, feed in case.feeds.items()
            }
        )
    return checker


def test_bounds_hold_in_random_graphs_at_the_ends_of_the_input_ranges():
    checkers = {seed: check_random_graph(seed) for seed in range(120)}
    assert {seed: each.exceeded for seed, each in checkers.items() if each.exceeded} == {}
    assert sum(each.bounded for each in checkers.values()) > 1000


def check_network(seed):
    model, random = network(seed), np.random.default_rng(seed)
    weights = [value.const_value.numpy() for value in model.graph.initializers.values()]
    # A row that points along a weight gives the largest result there is.
    aligned = [side for array in weights if array.shape == (WIDTH, WIDTH) for side in (array, array.T)]
    checker = Checker(model)
    for rows in (*aligned, np.eye(WIDTH) * 1e6, random.normal(size=(200, WIDTH))):
        checker.run({"x": rows})
    return checker


@pytest.mark.parametrize("seed", range(40))
def test_bounds_hold_after_a_normalization_whatever_the_input(seed):
    checker = check_network(seed)
    assert (checker.exceeded, checker.failures) == ([], {})
    assert checker.bounded


@pytest.mark.parametrize(
    "norm",
    [
        "n = RMSNormalization(x, gain)",
        "s = Pow(x, two)  m = ReduceMean(s, last)  e = Add(m, eps)  r = Sqrt(e)  u = Div(x, r)"
        "  n = Mul(u, gain)",
        "s = Mul(x, x)  m = ReduceMean(s, last)  e = Add(m, eps)  r = Sqrt(e)  i = Reciprocal(r)"
        "  u = Mul(x, i)  n = Mul(gain, u)",
    ],
    ids=["as an operator", "by a quotient", "by a reciprocal"],
)
def test_the_bound_of_a_layer_after_a_normalization_is_reached(norm):
    random = np.random.default_rng(0)
    w, gain = random.normal(size=(64, 32)), random.uniform(0.5, 4, 64)
    text = f"g (float[n, 64] x) => (float[n, 32] y) <int64[1] last = {{-1}}> {{ {norm}  y = MatMul(n, w) }}"
    model = with_constants(text, 23, w=w, gain=gain, two=2, eps=1e-6)
    (y,) = Interpreter(model).run({"x": w.T * gain})
    np.testing.assert_allclose(bounds_of(model)[model.graph.outputs[0]].peaks.ravel(), y.diagonal(), 2e-3)


def test_a_weighted_mean_is_no_larger_than_its_terms_at_any_length():
    model = parse("""g (float[n, n] scores, float[n, 8] v) => (float[n, 8] y) {
        p = Softmax(scores)  y = MatMul(p, v) }""")
    assert bounds_of(model, v=(-3, 3))[model.graph.outputs[0]].peak == pytest.approx(3, 2e-3)


@pytest.mark.parametrize(
    "body",
    [
        "s = Mul(x, x)  m = ReduceMean(s, last)  r = Sqrt(m)  y = Div(z, r)",
        "s = Mul(x, x)  m = ReduceMean(s, last)  y = Div(x, m)",
        "m = ReduceSum(x, last)  y = Div(x, m)",
        "s = Mul(x, x)  m = ReduceMean(s, last)  e = Add(m, z)  r = Sqrt(e)  y = Div(x, r)",
    ],
    ids=["by another's length", "by the variance", "by a sum that may cancel", "with an unknown epsilon"],
)
def test_what_only_looks_like_a_normalization_has_no_bound(body):
    model = parse(
        f"g (float[2, 8] x, float[2, 8] z) => (float[2, 8] y) <int64[1] last = {{-1}}> {{ {body} }}"
    )
    assert bounds_of(model)[model.graph.outputs[0]].peak == np.inf
