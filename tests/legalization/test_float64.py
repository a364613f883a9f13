"""float64 is computed in float32 only where that loses no difference and leaves no range."""

import numpy as np
import pytest

import passes
from tests.support import assert_equivalent, parse

CONSTANTS = """double one = {1}, double epoch = {1.7e9}, double huge = {1e60}, double tiny = {1e-300},
    double mean = {50000}, double spread = {20000},
    double[4,4] difference = {1,-1,0,0,-1,1,0,0,0,0,1,-1,0,0,-1,1},
    double[4,4] learned = {0.3,-0.2,0.1,0.5,0.7,0.1,-0.4,0.2,0.1,0.1,0.9,-0.3,0.2,0.6,-0.1,0.4}"""


def model_of(body):
    return parse(f"g (double[4] a, double[4] b) => (double[?] y) <{CONSTANTS}> {{ {body} }}")


@pytest.mark.parametrize("pipeline", ["webgl", "tensorrt-strong"])
@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("y = Sub(a, b)", "large and close"),
        ("y = Sub(a, epoch)", "large and close"),
        ("y = MatMul(a, difference)", "large and close"),
        ("m = ReduceMean(a)  y = Sub(a, m)", "large and close"),
        ("c = Less(a, b)  y = Where(c, one, a)", "compares numbers"),
        ("s = Tanh(a)  d = Sub(one, s)  y = Log(d)", "small values are magnified"),
        ("y = Sin(a)", "last digits"),
        ("y = Exp(a)", "too large"),
        ("s = Abs(a)  f = Add(s, tiny)  y = Log(f)", "too small"),
        ("s = Sigmoid(a)  p = Mul(s, b)  y = Div(p, p)", "too small"),
    ],
)
def test_what_float32_would_lose_is_refused(pipeline, body, reason):
    with pytest.raises(passes.ConversionError, match=f"(?s){reason}.*--input-range a:LOW,HIGH"):
        passes.run(model_of(body), pipeline)


def test_no_range_is_asked_for_where_a_constant_is_too_large():
    with pytest.raises(passes.ConversionError, match=r"(?s)too large.*another backend") as raised:
        passes.run(model_of("y = Mul(a, huge)"), "webgl")
    assert "--input-range" not in str(raised.value)


@pytest.mark.parametrize(
    ("body", "bound"),
    [
        ("y = Sub(a, b)", 100),
        ("y = Exp(a)", 10),
        ("s = Sigmoid(a)  y = Log(s)", 4),
        ("d = Sub(a, mean)  y = Div(d, spread)", None),
        ("h = MatMul(a, learned)  r = Relu(h)  s = Add(r, a)  y = Softmax(s)", None),
    ],
)
def test_the_rest_is_converted(body, bound):
    model = model_of(body)
    ranges = dict.fromkeys("ab", (-bound, bound)) if bound else None
    converted = passes.run(model, "webgl", input_ranges=ranges).model
    assert_equivalent(model, converted, {"a": np.linspace(-3, 4, 4), "b": np.ones(4)}, on="webgl")


def test_a_partition_keeps_float64_all_the_way_to_the_difference():
    model = model_of("r = Relu(a)  d = Sub(r, epoch)  y = Tanh(d)")
    first = passes.split(model, "webgl").stages[0]
    assert {"Relu", "Sub"} <= {node.op_type for node in first.model.graph}
    assert first.model.graph.inputs[0].dtype.name == "DOUBLE"
