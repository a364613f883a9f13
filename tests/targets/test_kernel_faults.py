"""Forms that a runtime gets wrong or refuses, each run before and after on the runtime itself."""

import re

import numpy as np
import onnx_ir as ir
import pytest
from onnx_ir.passes.common import RemoveUnusedNodesPass

import passes
from passes.consumers import ConsumerError
from tests.lowerings.harness import integers
from tests.support import assert_equivalent, assert_same, consumer, operators, parse, run_cpu

SIZES = {"none": 0, "one": 1, "m": 2, "n": 3, "w": 6, "h": 7}
INF = np.inf
CONSTANTS = """int64[1] first = {1}, int64[1] seven = {7}, int64 axis = {1}, int32 three = {3},
    int64[1] thirty = {30}, float half = {0.5}, float prime = {41},
    float[4] double = {1, 1, 2, 2}, float[4] channels = {1, 2, 2, 2}, int64[4] heads = {1, 4, 4, 2},
    uint8 odd = {3}, uint8 least = {100}, uint8 most = {200}, float never = {-inf}"""


def fault(on, inputs, body, **feeds):
    """Inputs with a capital letter are weights. Those without values get random ones."""
    return [pytest.param(name, inputs, body, feeds, id=f"{name}-{body[:48]}") for name in on.split()]


def built(inputs, body, given):
    outputs = ", ".join(re.findall(r"\by\d?\b(?=[\w, ]*=)", body))
    model, feeds = parse(f"g ({inputs}) => ({outputs}) <{CONSTANTS}> {{ {body} }}"), {}
    dice = np.random.default_rng(0)
    for value in list(model.graph.inputs):
        shape = [size if isinstance(size, int) else SIZES[size.value] for size in value.shape]
        drawn = dice.normal(size=shape) if value.dtype.is_floating_point() else dice.integers(0, 250, shape)
        array = np.resize(given.get(value.name, drawn), shape).astype(value.dtype.numpy())
        if value.name.isupper():
            model.graph.inputs.remove(value)
            value.const_value = ir.tensor(array, name=value.name)
            model.graph.register_initializer(value)
        else:
            feeds[value.name] = array
    RemoveUnusedNodesPass()(model)
    passes.InferTypesPass()(model)
    return model, feeds


TIES = integers(0, 2, 120)
LSTM = "float[4,2,3] x, float[1,8,3] W, float[1,8,2] R"
QUANTIZED, PADDED = "float[1,2,6,6] x, float S", "kernel_shape = [3, 3], pads = [1, 1, 1, 1]"
ROUND_TRIP = "q = QuantizeLinear(x, S, least)  d = DequantizeLinear(q, S, least)"
FAULTS = [
    *fault("iree", "float[one,n] x, float[m,n] z", "y = Add(x, z)"),
    *fault("iree", "float[one,2,3] x, float[n,3,2] z", "y = MatMul(x, z)"),
    *fault("iree", "float[one,3] x, float[n,3] z", "s = Shape(z)  y = Expand(x, s)"),
    *fault("iree", "float[m,n] x", "y = ArgMin<select_last_index = 1>(x)"),
    *fault(
        "iree",
        "float[1,2,h,w] x",
        'y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], auto_pad = "SAME_UPPER">(x)',
    ),
    *fault("iree", "float[2,2,5,5] x", "y, y1 = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)"),
    *fault("iree", "int8[1,1,3] x", "y = MaxPool<kernel_shape = [2], pads = [0, 1]>(x)", x=[-5, -9, -2]),
    *fault("iree", "float[1,4] x", "y = CumSum<exclusive = 1>(x, axis)", x=[1, 1e9, 2, -INF]),
    *fault(
        "iree",
        "float[1,4,h,w] x, float[3,4,3,3] W",
        'r = Resize<mode = "linear">(x, "", double)  y = Conv<pads = [1, 1, 1, 1]>(r, W)',
    ),
    *fault("iree", "float[2] x", 'y = Clip(x, "", half)', x=[-INF, 1]),
    *fault("iree", "float[2,none] x", "y = ReduceMean(x, first)"),
    *fault("tensorrt", "float[3,3] x, int64[3] K", "y = ReverseSequence<batch_axis = -1>(x, K)", K=[3, 1, 2]),
    *fault("iree", "float[4] x", "y = Sin(x)", x=[1e5, -3e6, 1e9, 1e20]),
    *fault("iree", "float[2] x", "s = Sinh(x)  y = Log(s)", x=[1e-9, 2]),
    *fault("iree", "uint8[6] x", "y = Clip(x, least, most)"),
    *fault("iree", "uint8[3,3] x, uint8[3,3] z", "y = MatMulInteger(x, z)"),
    *fault("iree", "float[2,3,3] x", "y = Det(x)", x=[0, 1, 0, 1, 0, 0, 0, 0, 2]),
    *fault("iree opencv", "float[2,3] x, float[2,1] z", "y = Sum(z, z, x)"),
    *fault("iree opencv", "float[3,4] x, float[4,2] z", 'y = Einsum<equation = "bc,ca">(x, z)'),
    *fault("iree opencv", f"{LSTM}, int32[2] k", 'y = LSTM<hidden_size = 2>(x, W, R, "", k)', k=[2, 4]),
    *fault("opencv openvino", LSTM, "y = LSTM<hidden_size = 2, input_forget = 1>(x, W, R)"),
    *fault("opencv openvino webgpu", "float[2,3] x", "y = ReduceL2<noop_with_empty_axes = 1>(x)"),
    *fault("opencv openvino", "float[2,3,4] x, float[4] S", "y = LayerNormalization<axis = 1>(x, S)"),
    *fault("opencv", "float[1,2,5,5] x", 'y = Resize(x, "", double)'),
    *fault("opencv webgpu", "float[1,2,5,5] x", 'y = Resize<mode = "linear">(x, "", channels)'),
    *fault("opencv", "float[4,3] x, float[3,4] W, float[4,1] C", "s = MatMul(x, W)  y = Add(s, C)"),
    *fault("opencv", "float[1,4,4,4] x, float[4,4,1,1] W, float[4] S", "s = Conv(x, W)  y = PRelu(s, S)"),
    *fault(
        "opencv",
        "float[n,2,7] x, float[2,2,3] W, float[2] S",
        "c = Conv(x, W)  y = InstanceNormalization(c, S, S)",
    ),
    *fault("opencv", "float[2,64] x, float[64] S", "y = LayerNormalization(x, S)", x=1000 + TIES / 2),
    *fault("opencv", "int32[4] x", "y = Cast<to = 3>(x)", x=[256, -1, 300, -200]),
    *fault("opencv", "float[64] x", "y = Asinh(x)", x=[3.4e38, 1]),
    *fault("openvino", "float[3,40] x", "y, y1 = TopK(x, seven)", x=TIES),
    *fault("openvino", "float[40,3] x", "y, y1 = TopK<axis = 0, largest = 0>(x, thirty)", x=TIES),
    *fault(
        "openvino",
        "float[1,4,8] x, float[1,4,2,4] k, float[1,4,4,2] v",
        """r = Reshape(x, heads)  q = Transpose<perm = [0, 2, 1, 3]>(r)
        p = MatMul(q, k)  w = Softmax(p)  y = MatMul(w, v)""",
    ),
    *fault("openvino", "float[2,n] x", "a = Neg(x)  y = IsInf(a)", x=[-INF, 1]),
    *fault("openvino", "float[3] x, float[2] C", "y = Concat<axis = 0>(C, x)  y1 = Abs(y)", C=-1),
    *fault("openvino", "float[2,1] x", "y = LpNormalization(x)", x=1e-5),
    *fault("openvino", "float[40] x", "y = Hardmax(x)", x=[0, 0, 0, 0, 0, 1, 1]),
    *fault("openvino", "float[2,2,5,4] x", "y, y1 = MaxPool<kernel_shape = [2, 2], storage_order = 1>(x)"),
    *fault("openvino", "float[1,2,5] x", "y = LpPool<kernel_shape = [2], strides = [2], ceil_mode = 1>(x)"),
    *fault("openvino", "float[3] x", "s = Softplus(x)  y = Log(s)", x=[-20, -60, 2]),
    *fault("openvino", "float[2] x", "y = ThresholdedRelu(x)  y1 = Shrink(x)", x=[-INF, 2]),
    *fault("openvino", "float[2] x", "y = ReduceMin(x)", x=INF),
    *fault("openvino", "float[2] x", "h = Cast<to = 10>(x)  f = Cast<to = 1>(h)  y = Sub(f, x)", x=1000.3),
    *fault("openvino", "uint8[2] x, uint8[2] z", 'y = BitShift<direction = "LEFT">(x, z)', x=255, z=1),
    *fault("openvino", "int32[1,3] x", "s = ReduceSum(x, first)  y = Div(s, three)", x=[1, 2, 2]),
    *fault("openvino", "float[60] x", "d = Div(x, prime)  y = Floor(d)", x=np.arange(60) * 41),
    *fault("openvino", "float[4] x", "y = QuantizeLinear(x, half, odd)", x=[0.25, 0.75, 1.25, -0.25]),
    *fault(
        "openvino",
        "uint8[2,900] x, uint8[900,2] W",
        "y = MatMulInteger(x, W, odd, odd)",
        x=TIES + 250,
        W=TIES[1:] * 7 + 201,
    ),
    *fault("openvino", "float[4,4] x", "e = Exp(x)  s = ReduceSum<keepdims = 0>(e, first)  y = Div(e, s)"),
    *fault(
        "openvino",
        "float[1,2,4] b, float[1,1,2] s",
        "y = NonMaxSuppression<center_point_box = 1>(b, s, seven, half)",
        b=[0, 0, 2, 2, 0, 0, 2, 1],
        s=[0.9, 0.8],
    ),
    *fault(
        "openvino", "float[4,64] x, uint8[64,8] W, float S", "d = DequantizeLinear(W, S)  y = MatMul(x, d)"
    ),
    *fault(
        "openvino", "int64[2] k, int8[9,8] W, float[8] S", "d = DequantizeLinear(W, S)  y = Gather(d, k)", k=1
    ),
    *fault("openvino", "float[4] x, float[4,4] W, float[4] S", "p = MatMul(W, x)  y = Mul(p, S)"),
    *fault(
        "openvino", QUANTIZED, f"{ROUND_TRIP}  y = AveragePool<{PADDED}, count_include_pad = 1>(d)", S=0.0237
    ),
    *fault(
        "openvino",
        "float[4,64] x, uint8[64,8] W, float S",
        f"{ROUND_TRIP}  w = DequantizeLinear(W, S, most)  y = MatMul(d, w)",
        S=0.0237,
    ),
    *fault("opencv", QUANTIZED, f"{ROUND_TRIP}  y = MaxPool<{PADDED}>(d)", S=0.0237),
    *fault("webgpu", "bool[2,2] c, float[2,2] x", "m = Where(c, x, never)  y = Softmax(m)", c=[0, 0, 1, 0]),
]


@pytest.mark.parametrize(("on", "inputs", "body", "given"), FAULTS)
def test_the_runtime_fails_on_the_original_and_is_right_on_the_result(on, inputs, body, given):
    model, feeds = built(inputs, body, given)
    with pytest.raises((AssertionError, ConsumerError)):
        assert_same(consumer(on).run(model, feeds), run_cpu(model, feeds), rtol=1e-3, atol=1e-3)
    ranges = {name: (int(x.min()), int(x.max())) for name, x in feeds.items() if x.dtype.kind in "iu"}
    converted = passes.run(model, on.replace("tensorrt", "tensorrt-strong"), input_ranges=ranges).model
    assert_equivalent(model, converted, feeds, on=on, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("length", "count"), [("n", 1), ("n", 300), (5000, 300), (300, 300)])
def test_a_long_top_k_keeps_its_ties_in_order_with_few_nodes(length, count):
    model = parse(f"g (float[batch,{length}] x) => (y, i) <int64[1] k = {{{count}}}> {{ y, i = TopK(x, k) }}")
    converted = passes.run(model, "openvino").model
    x = integers(0, 40, 2, 700 if length == "n" else length).astype(np.float32)
    assert len(converted.graph) < 120
    assert_equivalent(model, converted, {"x": np.where(x > 3, x, -INF).astype(np.float32)}, on="openvino")


def test_a_calibrated_quantizer_keeps_openvinos_own_kernel():
    model, _ = built("float[4] x, float S", "y = QuantizeLinear(x, S, odd)", {"S": 0.0237})
    assert operators(passes.run(model, "openvino").model) == ["QuantizeLinear"]


def test_a_quantized_layer_keeps_openvinos_own_kernel():
    body = f"{ROUND_TRIP}  w = DequantizeLinear(W, S)  y = MatMul(d, w)"
    model, feeds = built("float[4,64] x, int8[64,8] W, float S", body, {"S": 0.0237})
    converted = passes.run(model, "openvino").model
    assert "Identity" not in operators(converted)
    assert_equivalent(model, converted, feeds, on="openvino", rtol=1e-3, atol=1e-3)


def test_openvino_resizes_to_a_size_that_is_computed():
    model, feeds = built("float[1,2,h,w] x, float[1,2,n,m] z", 's = Shape(z)  y = Resize(x, "", "", s)', {})
    assert_equivalent(model, passes.run(model, "openvino").model, feeds, on="openvino")


def test_a_nan_angle_stays_inside_the_tables():
    model, feeds = built("float[3] x", "y = Cos(x)", {"x": [np.nan, 1, 1e20]})
    (y,) = consumer("opencv").run(passes.run(model, "opencv").model, feeds)
    assert_same(y[1:], np.cos(feeds["x"][1:]))


def test_an_integer_shrinks_by_a_fraction():
    model, feeds = built("int32[6] x", "y = Shrink<lambd = 1.5, bias = 1.5>(x)", {"x": [-3, -2, -1, 1, 2, 3]})
    assert_equivalent(model, passes.run(model, "webgpu", input_ranges={"x": (-3, 3)}).model, feeds)


@pytest.mark.parametrize("on", ["webgpu", "iree"])
def test_an_output_that_is_declared_with_an_example_size_has_any(on):
    model = parse("""g (float[n] x) => (float[3] y, int64[1] size) <int64[1] s = {-3}, int64[1] e = {99}> {
        c = Slice(x, s, e)  y = Neg(c)  size = Shape(y) }""")
    converted = passes.run(model, on).model
    assert_same(consumer(on).run(converted, {"x": [1, 2]}), [np.array([-1.0, -2.0]), np.array([2])])


@pytest.mark.parametrize("on", ["webgpu", "iree", "opencv", "openvino"])
def test_a_dynamic_batch_is_not_taken_to_be_resized(on):
    model, _ = built("float[n,3,h,w] x", 'y = Resize<mode = "linear">(x, "", double)', {})
    assert operators(passes.run(model, on).model) == ["Resize"]
