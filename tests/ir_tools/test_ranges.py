"""The range analysis contains every value that really occurs."""

import numpy as np
import onnx_ir as ir
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ir_tools.evaluation import evaluate
from ir_tools.inference import infer_model
from ir_tools.ranges import Interval, RangeAnalysis
from ir_tools.ranges.backward import index_bounds
from ir_tools.symbolic import static_dims
from passes.fuzzing import generate
from tests.support import parse

OPERATIONS = [
    *(
        f"{name}(a, b)"
        for name in [
            "Add",
            "Sub",
            "Mul",
            "Div",
            "Mod",
            "Min",
            "Max",
            "BitwiseAnd",
            "BitwiseOr",
            "BitwiseXor",
            "MatMul",
            "Equal",
            "Less",
        ]
    ),
    *(
        f"{name}(a)"
        for name in ["Neg", "Abs", "Sign", "BitwiseNot", "ReduceSum", "ReduceProd", "ReduceL1", "ReduceMax"]
    ),
    *(
        f"Cast<to = {int(to)}>(a)"
        for to in (ir.DataType.INT32, ir.DataType.UINT8, ir.DataType.FLOAT, ir.DataType.BOOL)
    ),
    "Mod<fmod = 1>(a, b)",
]
EDGES = [0, 2**24, 2**31, 2**32, 3037000499, 2**53, 2**62, 2**63]
NEAR_AN_EDGE = st.builds(
    lambda edge, sign, offset: min(max(sign * edge + offset, -(2**63)), 2**63 - 1),
    st.sampled_from(EDGES),
    st.sampled_from([-1, 1]),
    st.integers(-3, 3),
)
VECTOR = st.lists(NEAR_AN_EDGE, min_size=3, max_size=3).map(lambda values: np.array(values, np.int64))


def assert_contains(interval, array, what):
    values = [value for value in np.asarray(array).ravel().tolist() if value == value]
    assert interval.nan or len(values) == np.size(array), what
    assert all(interval.low <= value <= interval.high for value in values), (what, interval, values)
    assert not interval.integral or all(np.isinf(float(value)) or value == int(value) for value in values), (
        what
    )


@pytest.mark.parametrize("operation", OPERATIONS)
@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(a=VECTOR, b=VECTOR)
def test_near_the_int64_limits(operation, a, b):
    model = parse(f"g (int64[3] a, int64[3] b) => (y) {{ y = {operation} }}")
    infer_model(model)
    b = np.where(b == 0, 1, b)
    facts = {
        value: Interval(int(x.min()), int(x.max()))
        for value, x in zip(model.graph.inputs, (a, b), strict=True)
    }
    (node,) = model.graph
    (result,) = evaluate(node, [a, b][: len(node.inputs)], 21)
    assert_contains(RangeAnalysis(facts)[node.outputs[0]], result, operation)


@pytest.mark.parametrize("seed", range(0, 300, 30))
def test_in_random_graphs(seed):
    for case in map(generate, range(seed, seed + 30)):
        model = case.model()
        inference = infer_model(model)
        ranges = RangeAnalysis(index_bounds(model.graph), inference.known)
        for value in model.graph.inputs:
            array = case.tensors[value.name].array
            ranges.assume(value, Interval(array.min().item(), array.max().item(), array.dtype.kind != "f"))
        for value in (value for node in model.graph for value in node.outputs if value.name):
            array = case.tensors[value.name].array
            assert_contains(ranges[value], array, value.producer())
            assert static_dims(value) in (None, array.shape), value.producer()


def test_a_long_chain_needs_no_recursion():
    steps = " ".join(f"v{i + 1} = Add(v{i}, one)" for i in range(3000))
    model = parse(f"g (int64[1] v0) => (int64[1] v3000) <int64 one = {{1}}> {{ {steps} }}")
    infer_model(model)
    assert RangeAnalysis({model.graph.inputs[0]: Interval(0, 5)})[model.graph.outputs[0]] == Interval(
        3000, 3005
    )
