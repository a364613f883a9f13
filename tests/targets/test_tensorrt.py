"""What TensorRT refuses, converted and built into an engine, and what must reach it whole."""

import numpy as np
import pytest

import passes
from passes.consumers import ConsumerError
from tests.lowerings.harness import Const, convert, floats, integers, normal, single_node
from tests.support import assert_equivalent, consumer, operators, parse, with_weights

BYTES, TWO = integers(0, 255, 3, 4, dtype=np.uint8), floats(1, 2)
BOXES = floats(0, 0, 2, 2, 0, 0.2, 2, 2, 3, 3, 4, 4).reshape(1, 3, 4)

REFUSED_UNCONVERTED = {
    "uint8 arithmetic": single_node("Add", BYTES, BYTES[0]),
    "an int16 table": single_node("Gather", Const([-300, 7, 900], np.int16), np.array([2, 0])),
    "an integer product": single_node("MatMul", integers(-9, 9, 2, 3), integers(-9, 9, 3, 2)),
    "a quantized product": single_node("MatMulInteger", BYTES, Const(BYTES.T), Const(7, np.uint8)),
    "dynamic quantization": single_node("DynamicQuantizeLinear", normal(3, 4), outputs=3),
    "a zero point": single_node("DequantizeLinear", BYTES, Const(0.5, np.float32), Const(9, np.uint8)),
    "training mode": single_node(
        "BatchNormalization", normal(4, 2, 3), *[Const(TWO)] * 4, training_mode=1, outputs=3
    ),
    "the statistics of a layer": single_node("LayerNormalization", normal(3, 2), Const(TWO), outputs=3),
    "a dilated pool": single_node("MaxPool", normal(1, 1, 5, 5), kernel_shape=[2, 2], dilations=[2, 2]),
    "float32 attention": single_node("Attention", *(normal(1, 2, 4, 16, seed=n) for n in range(3)), opset=23),
    "one head": single_node(
        "Attention", *(normal(1, 1, 4, 16, seed=n).astype(np.float16) for n in range(3)), opset=23
    ),
    "a fused operator": single_node(
        "com.microsoft.SkipLayerNormalization", normal(1, 3, 2), normal(1, 3, 2, seed=1), Const(TWO)
    ),
    "NonZero": single_node("NonZero", floats(0, 1, 0, 2, 3, 0).reshape(2, 3)),
    "suppression": single_node(
        "NonMaxSuppression", BOXES, floats(1, 3, 2).reshape(1, 1, 3), Const([3]), Const([0.5], np.float32)
    ),
    "a lone element": single_node("InstanceNormalization", normal(3, 2, 1), Const(TWO), Const(TWO)),
    "a recurrence before NonZero": (
        with_weights(
            """g (float[3, 1, 2] x, float[1, 8, 2] w) => (int64[4, ?] y) {
            h = LSTM<hidden_size = 2>(x, w, w)  r = Relu(h)  y = NonZero(r) }""",
            21,
            w=(1, 8, 2),
        ),
        {"x": normal(3, 1, 2)},
    ),
    "a loop that reads an If": (
        parse("""g (bool c, float[2] x) => (float[2] y) <int64 n = {2}, bool yes = {1}> {
            v = If(c) <then_branch = t () => (float[2] a) { a = Neg(x) },
                else_branch = e () => (float[2] b) { b = Exp(x) }>
            y = Loop(n, yes, x) <body = f (int64 i, bool go, float[2] s) => (bool more, float[2] r) {
                more = Identity(go)  r = Sub(s, v) }> }"""),
        {"c": np.array(True), "x": TWO},
    ),
    "a constant or a dynamic result": (
        parse("""g (bool c, bool d, float16[N, 3, 1, 1] x, float16[1, 1] z) => (float16[?, 3, 1, 1] y) {
            y = If(c) <else_branch = e () => (float16[?, ?, ?, ?] b) {
                    b = Constant<value = float16[2, 3, 1, 1] {0, 0, 0, 15360, 15360, 15360}>() },
                then_branch = t () => (float16[?, ?, ?, ?] a) { a = If(d) <
                    then_branch = u () => (float16[N, 3, 1, 1] p) { s = Add(x, z)  p = Abs(s) },
                    else_branch = v () => (float16[N, 3, 1, 1] q) { r = Sub(x, z)  q = Sigmoid(r) }> }> }"""),
        {"c": np.array(True), "d": np.array(False)}
        | {"x": normal(2, 3, 1, 1).astype(np.float16), "z": np.ones((1, 1), np.float16)},
    ),
    "interleaved rotation after a recurrence": (
        with_weights(
            """g (float[4, 1, 2] x, int64[2, 1] at, float[2, 6, 2] w, float[2, 8] m, float[9, 4] c)
                => (float[2, 1, 8] y) {
                all, h = GRU<hidden_size = 2, direction = "bidirectional">(x, w, w)  p = MatMul(h, m)
                y = RotaryEmbedding<interleaved = 1, num_heads = 1>(p, c, c, at) }""",
            23,
            w=(2, 6, 2),
            m=(2, 8),
            c=(9, 4),
        ),
        {"x": normal(4, 1, 2), "at": np.array([[3], [5]])},
    ),
    "a Scan inside a branch": (
        parse("""g (bool c, float[N, 2] x) => (float[2] y) <float[2] start = {1, 2}> {
            y = If(c) <else_branch = e () => (float[2] b) { b = Constant<value = float[2] {3, 4}>() },
                then_branch = t () => (float[2] a) { a, rows = Scan(start, x) <num_scan_inputs = 1,
                    body = f (float[2] s, float[2] item) => (float[2] next, float[2] row) {
                        next = Sub(s, item)  row = Neg(next) }> }> }"""),
        {"c": np.array(True), "x": normal(3, 2)},
    ),
    "computed axes": (
        parse("""g (float[2, 3] x) => (float[2, 1] y) <int64[1] zero = {0}, int64[1] one = {1}> {
            axes = Add(zero, one)  y = ReduceSum(x, axes) }"""),
        {"x": normal(2, 3)},
    ),
    "a sequence": (
        parse("""g (float[2, 3] x) => (float[1, 3] y) <int64 one = {1}> {
            s = SplitToSequence(x)  y = SequenceAt(s, one) }"""),
        {"x": normal(2, 3)},
    ),
}


@pytest.mark.parametrize("name", REFUSED_UNCONVERTED)
def test_what_is_refused_builds_once_converted(name):
    model, feeds = REFUSED_UNCONVERTED[name]
    with pytest.raises(ConsumerError):
        consumer("tensorrt").run(model, feeds)
    assert_equivalent(model, convert(model, feeds, "tensorrt-strong").model, feeds, on="tensorrt")


def test_statistics_given_at_run_time_get_the_type_of_the_other_operands():
    halves = TWO.astype(np.float16)
    model, feeds = single_node(
        "BatchNormalization", normal(2, 2, 3).astype(np.float16), Const(halves), Const(halves), TWO, TWO * 1e5
    )
    converted = passes.run(model, "tensorrt-strong").model
    (node,) = (node for node in converted.graph if node.op_type == "BatchNormalization")
    assert {value.dtype.numpy() for value in node.inputs} == {np.dtype(np.float32)}
    assert_equivalent(model, converted, feeds, on="tensorrt")


@pytest.mark.parametrize("zero", ["int8 zero = {0}", "uint8 zero = {128}"])
def test_a_normalization_and_a_quantization_pair_arrive_whole_with_their_dynamic_axis(zero):
    model = parse(f"""g (float[batch, 2] x) => (float[batch, 2] y)
        <float[2] gain = {{1, 2}}, float scale = {{0.03}}, {zero}> {{
        n = LayerNormalization(x, gain)  q = QuantizeLinear(n, scale, zero)
        y = DequantizeLinear(q, scale, zero) }}""")
    converted = passes.run(model, "tensorrt-strong").model
    assert operators(converted) == operators(model)
    assert converted.graph.inputs[0].shape == model.graph.inputs[0].shape
    assert_equivalent(model, converted, {"x": normal(5, 2)}, on="tensorrt")


@pytest.mark.parametrize(
    "tail",
    [
        """t = Transpose<perm = [0, 2, 1]>(rows)  c = Conv(t, kernel)  s = Shape(c)  z = ConstantOfShape(s)
        a = Add(c, z)  y = Tanh(a)""",
        """h = Tanh(x)  p, q = Split<axis = 1, num_outputs = 2>(h)
        pt = Transpose<perm = [0, 2, 1]>(p)  qt = Transpose<perm = [0, 2, 1]>(q)
        a = MatMul(rows, pt)  b = MatMul(rows, qt)
        mean = Transpose<perm = [0, 2, 1]>(a)  spread = Transpose<perm = [0, 2, 1]>(b)
        e = Exp(spread)  noise = RandomNormalLike(mean)  n = Mul(noise, e)  m = Mul(n, amount)
        y = Add(mean, m)""",
    ],
    ids=["a fill after a Conv", "products with the parts of a Split"],
)
@pytest.mark.parametrize("rows", [32, "time"])
def test_a_length_with_no_bound_does_not_crash_the_builder(tail, rows):
    text = f"""g (float[1, {rows}, 8] x, float length, float amount, float[8, 8, 1] kernel)
        => (float[1, ?, ?] y) <int64 zero = {{0}}, int64 one = {{1}}> {{
        count = Cast<to = 7>(length)  r = Range(zero, count, one)  rows = Gather<axis = 1>(x, r)  {tail} }}"""
    model, feeds = with_weights(text, 18, kernel=(8, 8, 1)), {"x": normal(1, 32, 8), "length": 3, "amount": 0}
    assert_equivalent(model, passes.run(model, "tensorrt-strong").model, feeds, on="tensorrt")


def test_a_size_that_follows_from_shapes_by_any_formula_needs_no_branching():
    model = parse("""g (float[n, 2] x) => (float[?, 2] y) <int64[1] zero = {0}> {
        s = Shape<end = 1>(x)  c = Cast<to = 1>(s)  l = Log(c)  e = Ceil(l)  count = Cast<to = 7>(e)
        y = Slice(x, zero, count, zero) }""")
    converted = passes.run(model, "tensorrt-strong").model
    assert "If" not in operators(converted)
    assert_equivalent(model, converted, {"x": normal(9, 2)}, on="tensorrt")


def test_the_logarithm_of_a_sum_takes_the_maximum_out_first():
    model, feeds = single_node("ReduceLogSumExp", normal(2, 5) + 200, Const([1]))
    converted = passes.run(model, "tensorrt-strong").model
    assert "ReduceMax" in operators(converted)
    assert_equivalent(model, converted, feeds, on="tensorrt")


def test_an_if_between_a_constant_and_a_dynamic_size_stays_whole():
    model = parse("""g (bool c, float[2, N] x) => (float[2, ?] y) {
        y = If(c) <then_branch = t () => (float[?, ?] a) { a = Relu(x) },
            else_branch = e () => (float[?, ?] b) { b = Constant<value = float[2, 2] {1, 2, 3, 4}>() }> }""")
    converted = passes.run(model, "tensorrt-strong").model
    assert [node.op_type for node in converted.graph] == ["If"]
    assert_equivalent(model, converted, {"c": np.array(False), "x": normal(2, 2)}, on="tensorrt")


def test_an_if_between_a_constant_and_a_reshaped_tensor_builds():
    model = parse("""g (bool c, float[2, N] x) => (float[2, 1, ?] y) <int64[1] one = {1}> {
        y = If(c) <then_branch = t () => (float[?, ?, ?] a) { u = Unsqueeze(x, one)  a = Relu(u) },
            else_branch = e () => (float[?, ?, ?] b) {
                b = Constant<value = float[2, 1, 2] {1, 2, 3, 4}>() }> }""")
    converted = passes.run(model, "tensorrt-strong").model
    assert_equivalent(model, converted, {"c": np.array(True), "x": normal(2, 3)}, on="tensorrt")


def test_a_weight_of_one_block_builds():
    table = Const(integers(0, 255, 1, 8, dtype=np.uint8)), np.int32([0, -1]), Const(floats(0.5)[None])
    model, feeds = single_node("com.microsoft.GatherBlockQuantized", *table, bits=4, block_size=16)
    assert_equivalent(model, convert(model, feeds, "tensorrt-strong").model, feeds, on="tensorrt")


def test_an_interleaved_rotation_builds_beside_a_longer_batch():
    text = """g (float[N, 3, 8] x, float[9, 2] c, float[1, 3, 8] k) => (float[N, 3, 8] y, float[?, 3, 8] z)
        <int64[1, 3] places = {4, 5, 6}, int64[1] three = {3}> {
        n = Shape<end = 1>(x)  s = Concat<axis = 0>(n, three)  at = Expand(places, s)
        y = RotaryEmbedding<interleaved = 1, num_heads = 1, rotary_embedding_dim = 4>(x, c, c, at)
        z = Concat<axis = 0>(x, k, k) }"""
    model = with_weights(text, 23, k=(1, 3, 8))
    feeds = {"x": normal(2, 3, 8), "c": normal(9, 2)}
    with pytest.raises(ConsumerError):
        consumer("tensorrt").run(model, feeds)
    assert_equivalent(model, passes.run(model, "tensorrt-strong").model, feeds, on="tensorrt")
