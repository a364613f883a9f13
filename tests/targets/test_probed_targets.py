"""IREE, OpenCV and OpenVINO themselves: on faults that they have, and on a sample of random graphs."""

import numpy as np
import pytest

import passes
from fuzz.command import converter
from fuzz.trial import run_trial
from passes.consumers.protocol import ConsumerError
from passes.fuzzing import generate_any
from tests.support import assert_equivalent, consumer, parse

CONSTANTS = """float two = {2}, float half = {0.5}, float one = {1}, float root = {1.4142135},
    float[2,2] square = {1, 2, 3, 4}, float[3,1] column = {1, 2, 3}, float[3] row = {1, 2, 3}"""


def pipeline_for(on):
    return passes.load_pipeline("opencv", target="opencv@4") if on == "opencv-4" else passes.load_pipeline(on)


def check(on, model, feeds, **requests):
    """The runtime fails on the original, so the fault is real, and is right on the result."""
    with pytest.raises((AssertionError, ConsumerError)):
        assert_equivalent(model, model, feeds, on=on, rtol=1e-3, atol=1e-4)
    converted = passes.run(model, pipeline_for(on), **requests).model
    assert_equivalent(model, converted, feeds, on=on, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("on", ["opencv", "opencv-4"])
@pytest.mark.parametrize(
    "body",
    [
        "s = HardSigmoid<alpha = 0.16666667, beta = 0.5>(a)  y = Mul(b, s)",
        "p = Softplus(a)  s = Tanh(p)  y = Mul(b, s)",
        "d = Div(a, root)  f = Erf(d)  s = Add(f, one)  m = Mul(b, s)  y = Mul(m, half)",
        "n = ReduceL2<axes = [1]>(a)  y = Div(b, n)",
        "x = Exp(a)  s = Add(x, two)  l = Log(s)  y = Sub(l, b)",
        "k = MatMul(a, column)  s = Add(k, row)  y = Sub(s, b)",
    ],
)
def test_opencv_fuses_nothing_that_only_looks_like_a_pattern(on, body):
    model = parse(
        f"g (float[1,4,3,3] a, float[1,4,3,3] b) => (float[1,4,3,3] y) <{CONSTANTS}> {{ {body} }}", 13
    )
    a, b = np.random.default_rng(0).normal(size=(2, 1, 4, 3, 3)).astype(np.float32)
    check(on, model, {"a": a, "b": b})


@pytest.mark.parametrize("divisor", [1, 3, 40, -7, 2**24 + 1, 2**31 - 1])
def test_openvino_divides_large_integers_exactly(divisor):
    model = parse(f"""g (int32[n] x) => (int32[n] q, int32[n] r) <int32 d = {{{divisor}}}> {{
        q = Div(x, d)  r = Mod(x, d) }}""")
    most, dice = 2**31 - 1, np.random.default_rng(0)
    multiples = dice.integers(-most, most, 300) // divisor * divisor
    x = np.concatenate([multiples - 1, multiples, multiples + 1, [0, most, -most]]).clip(-most, most)
    converted = passes.run(model, "openvino", input_ranges={"x": (-most, most)}).model
    assert_equivalent(model, converted, {"x": x.astype(np.int32)}, on="openvino")


def test_openvino_divides_by_the_lowest_integer():
    model, lowest = parse("g (int32[4] a, int32[4] b) => (int32[4] y) { y = Div(a, b) }"), -(2**31)
    feeds = {"a": [5, 2**30, lowest, lowest], "b": [lowest, lowest, 3, lowest]}
    assert_equivalent(model, passes.run(model, "openvino").model, feeds, on="openvino")


def test_openvino_reads_a_shared_weight_both_ways():
    model = parse(f"""g (float[1,2] x) => (float[1,2] y, float[1,2] z) <{CONSTANTS}> {{
        y = Gemm<transB = 1>(x, square)  z = Gemm(x, square) }}""")
    check("openvino", model, {"x": np.array([[0.5, -2]], np.float32)})


def test_openvino_refuses_an_int64_that_would_wrap():
    model = parse("g (int64[2] x) => (int64[2] y) { y = Mul(x, x) }")
    with pytest.raises(passes.ConversionError, match="--input-range"):
        passes.run(model, "openvino", input_ranges={"x": (0, 10**6)})


def test_iree_raises_a_negative_base_to_a_power_given_at_run_time():
    model = parse("g (float[4] x, float[1] p) => (float[4] y) { y = Pow(x, p) }")
    check("iree", model, {"x": np.array([-2, -0.5, 0, 3], np.float32), "p": np.array([3], np.float32)})


def test_iree_normalizes_an_image_of_any_size():
    model = parse(f"""g (float[n,3,h,w] x) => (float[n,3,h,w] y) <{CONSTANTS}> {{
        y = InstanceNormalization(x, row, row) }}""")
    check("iree", model, {"x": np.random.default_rng(0).normal(size=(2, 3, 5, 4)).astype(np.float32)})


@pytest.mark.parametrize(
    ("on", "count", "least"), [("opencv", 30, 24), ("opencv-4", 40, 4), ("openvino", 30, 24), ("iree", 6, 4)]
)
def test_random_graphs_give_the_right_values(on, count, least):
    pipeline = pipeline_for(on)
    cases = {seed: generate_any(seed, may_be_dynamic=on != "opencv-4") for seed in range(count)}
    outcomes = {seed: run_trial(case, converter(pipeline), consumer(on)) for seed, case in cases.items()}
    assert {seed: outcome for seed, outcome in outcomes.items() if outcome.breaks_promise} == {}
    assert sum(outcome.verdict == "ok" for outcome in outcomes.values()) >= least


def test_openvino_takes_a_length_that_is_computed_in_floats():
    model = parse("""g (float[2] x) => (bool[2,n] mask)
        <int64 zero = {0}, int64 one = {1}, int64[1] last = {1}> {
        r = Relu(x)  lengths = Cast<to = 7>(r)  longest = ReduceMax<keepdims = 0>(lengths)
        places = Range(zero, longest, one)  column = Unsqueeze(lengths, last)
        mask = Less(places, column) }""")
    assert_equivalent(model, passes.run(model, "openvino").model, {"x": [2.5, 4]}, on="openvino")


@pytest.mark.parametrize("node", ["Equal(x, z)", "Less(x, z)", "Cast<to = 9>(x)", "ArgMax(x)", "NonZero(x)"])
def test_openvino_compares_no_int64_that_it_would_cut_short(node):
    model = parse(f"""g (int64[2] x, int64[2] z) => (float y) {{
        r = {node}  f = Cast<to = 1>(r)  y = ReduceSum<keepdims = 0>(f) }}""")
    try:
        converted = passes.run(model, "openvino").model
    except passes.ConversionError as error:
        assert "--input-range" in str(error)
    else:
        for x in ([0, 2**32], [2**35, 2**35 + 1], [5, 2**35 - 100]):
            assert_equivalent(model, converted, {"x": x, "z": [0, 0]}, on="openvino")


@pytest.mark.parametrize(
    "body",
    [
        "e = Equal(x, x)  y = Cast<to = 1>(e)",
        "c = Conv<strides = [2]>(w, k)  n = IsNaN(x)  y = Where(n, c, x)",
    ],
)
def test_iree_keeps_a_nan_and_convolves_a_single_window(body):
    model = parse(f"g (float[1,1,2] x, float[1,1,4] w, float[1,1,3] k) => (float[1,1,2] y) {{ {body} }}")
    x, w = np.array([[[np.nan, 1]]], np.float32), np.ones((1, 1, 4), np.float32)
    check("iree", model, {"x": x, "w": w, "k": w[..., :3]})
