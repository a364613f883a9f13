"""Both WebGPU pipelines in Chromium. Their consumers fail a node on the CPU, and replay on new values."""

import numpy as np
import pytest

import passes
from fuzz.command import converter
from fuzz.trial import run_trial
from passes.consumers import ConsumerError
from passes.fuzzing import generate_any
from tests.decoders import Generation, exact, fused_decoder
from tests.lowerings.harness import Const, integers, normal, single_node
from tests.support import assert_equivalent, assert_same, consumer, operators, parse, with_weights

X = {"x": normal(2, 3, 4) * 3}
GRAPHS = {
    "position": "(int64[2, 1, 4] y) <int64 one = {1}> { i = ArgMax<axis = 1>(x)  y = Add(i, one) }",
    "truncation": """(float[2, 3, 4] y) <float low = {-9}, float high = {9}, int64 two = {2}> {
        c = Clip(x, low, high)  i = Cast<to = 7>(c)  j = Mul(i, two)  y = Cast<to = 1>(j) }""",
    "logic": """(bool[2, 3, 4] y) <float zero = {0}, float one = {1}> {
        a = Less(x, zero)  b = Greater(x, one)  c = Or(a, b)  y = Xor(c, b) }""",
    "view": "(float[6, 4] y) <int64[2] s = {6, 4}> { r = Relu(x)  y = Reshape(r, s) }",
    "layer": """(float[2, 3, 2] y) <float[4, 2] w = {1, 2, 3, 4, 5, 6, 7, 8}, float[2] b = {1, 2}> {
        p = MatMul(x, w)  y = Add(p, b) }""",
    "reduction over nothing": "(float[2, 3, 4] y) { s = ReduceSum<noop_with_empty_axes = 1>(x)  y = Neg(s) }",
    "constant outputs": """(float[2, 3, 4] y, int64[3] sizes, bool[2] flags) <bool[2] c = {1, 0}> {
        e = Sigmoid(x)  y = Neg(e)  sizes = Shape(x)  flags = Not(c) }""",
    "scatter": """(float[2, 3, 4] y) <int64[1, 3] i = {1, 2, 3}, float[1] u = {7}> {
        y = ScatterND(x, i, u) }""",
}


@pytest.mark.parametrize("kind", GRAPHS)
@pytest.mark.parametrize("pipeline", ["webgpu", "webgpu-capture"])
def test_it_runs_wholly_on_the_gpu(pipeline, kind):
    model = parse(f"g (float[2, 3, 4] x) => {GRAPHS[kind]}")
    assert_equivalent(model, passes.run(model, pipeline).model, X, on=pipeline, atol=1e-4)


@pytest.mark.parametrize(
    ("node", "opset"), [("BatchNormalization(x, v, v, v, v)", 25), ("Gemm<alpha = 0.5>(x, w, c)", 13)]
)
def test_forms_on_which_the_runtime_falls_back_or_aborts(node, opset):
    text = f"""g (float[9, 4] x, float[4, 4] w) => (float[9, 4] y)
        <float c = {{2}}, float[4] v = {{1, 2, 3, 4}}> {{ y = {node} }}"""
    model, feeds = parse(text, opset), {"x": normal(9, 4), "w": normal(4, 4)}
    assert_equivalent(model, passes.run(model, "webgpu").model, feeds, on="webgpu")


@pytest.mark.parametrize("shape", [(4, 6, 3, 3), (8, 9, 2)], ids=str)
def test_input_channels_that_are_a_multiple_of_three(shape):
    model, feeds = single_node("Conv", normal(1, shape[1], *[5] * (len(shape) - 2)), Const(normal(*shape)))
    result = passes.run(model, "webgpu").model
    assert {"Pad", "Conv"} <= set(operators(result))
    assert_equivalent(model, result, feeds, on="webgpu", atol=1e-4)


@pytest.mark.parametrize("second", ["y = Tanh(a)", "s = Sigmoid(a)  y = Mul(a, s)"])
def test_a_conv_keeps_both_of_two_activations(second):
    text = f"""g (float[2, 3, 4] x, float[2, 3, 2] w) => (float[2, 2, 3] y) {{
        c = Conv(x, w)  a = HardSigmoid(c)  {second} }}"""
    model = with_weights(text, 21, w=(2, 3, 2))
    assert_equivalent(model, passes.run(model, "webgpu").model, X, on="webgpu", atol=1e-4)


@pytest.mark.parametrize("largest", [1, 0])
def test_top_k_gives_an_infinity_that_comes_last(largest):
    x = np.float32([-np.inf, 2, np.finfo(np.float32).min, -1, 5]) * (1 if largest else -1)
    model, feeds = single_node("TopK", x, Const([5]), largest=largest, outputs=2)
    result = passes.run(model, "webgpu").model
    assert "TopK" in operators(result)
    assert_equivalent(model, result, feeds, on="webgpu")


def test_a_tanh_after_a_conv_saturates():
    model = parse("""g (float[1, 1, 4] x) => (float[1, 1, 4] y) <float[1, 1, 1] w = {2}> {
        c = Conv(x, w)  y = Tanh(c) }""")
    assert_equivalent(model, passes.run(model, "webgpu").model, {"x": [[[-1e9, -50, 1, 50]]]}, on="webgpu")


def test_a_normalized_matrix_is_compared_on_the_gpu():
    model = parse("""g (float[1, 2] x, float[2] s, float[1, 2] z) => (float[1, 2] y)
        <float[2] v = {1, 2}, float[1] c = {7}> {
        n = BatchNormalization(x, s, v, v, v)  less = Less(n, z)  y = Where(less, n, c) }""")
    feeds = {"x": normal(1, 2), "s": normal(2), "z": [[-9, 9]]}
    assert_equivalent(model, passes.run(model, "webgpu-capture").model, feeds, on="webgpu-capture")


def test_a_present_without_a_past_has_the_type_of_the_query():
    model = parse("""g (float[1, 3, 64] x, int32[1] last) => (float[1, 3, 32] y, float[1, 1, 3, 16] z)
        <int32 total = {3}> {
        y, k, v = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(x, , , , , last, total)
        z = Softsign(k) }""")
    model.opset_imports["com.microsoft"] = 1
    feeds = {"x": normal(1, 3, 64), "last": [2]}
    assert_equivalent(model, passes.run(model, "webgpu").model, feeds, on="webgpu", atol=1e-4)


@pytest.mark.parametrize("epsilon", [0.5, 1e-6, 1e-12])
def test_two_instance_normalizations_keep_their_epsilons(epsilon):
    model = parse(f"""g (float[2, 3, 4] x) => (float[2, 3, 4] y, float[2, 3, 4] z)
        <float[3] v = {{1, 2, 3}}> {{
        y = InstanceNormalization(x, v, v)  z = InstanceNormalization<epsilon = {epsilon}>(x, v, v) }}""")
    feeds = {"x": normal(2, 3, 4) / 300}
    assert_equivalent(model, passes.run(model, "webgpu").model, feeds, on="webgpu", atol=1e-4)


def test_causal_attention_of_any_length():
    model = parse(
        "g (float[1, 2, n, 4] x) => (float[1, 2, n, 4] y) { y = Attention<is_causal = 1>(x, x, x) }", 24
    )
    assert_equivalent(
        model, passes.run(model, "webgpu").model, {"x": normal(1, 2, 3, 4)}, on="webgpu", atol=1e-4
    )


@pytest.mark.parametrize("to", [4, 5, 10, 11], ids=["uint16", "int16", "float16", "float64"])
def test_sizes_are_computed_in_types_that_the_cpu_has(to):
    model = parse(f"""g (float[n] x) => (float[n] y) {{
        s = Shape(x)  c = Cast<to = {to}>(s)  d = Add(c, c)  f = Cast<to = 1>(d)  y = Mul(x, f) }}""")
    result = passes.run(model, "webgpu", dims={"n": (1, 999)}).model
    assert_equivalent(model, result, {"x": normal(3)}, on="webgpu")


def test_a_transpose_is_stopped_behind_a_gather():
    text = """g (float[4, 7, 2, n] x, float[2, 7, 1, 1] w) => (float[4, 2, 2] y) <int64 at = {2}> {
        c = Conv(x, w)  g = Gather<axis = 3>(c, at)  y = Hardmax<axis = 1>(g) }"""
    model = with_weights(text, 21, w=(2, 7, 1, 1))
    assert_equivalent(model, passes.run(model, "webgpu").model, {"x": normal(4, 7, 2, 5)}, on="webgpu")


@pytest.mark.parametrize("view", ["Squeeze(s)", "Reshape(s, none)", "Unsqueeze(s, one)"])
def test_a_view_of_a_second_size_holds_in_every_run(view):
    model = parse(f"""g (float[n] x) => (float[] y) <int64[1] one = {{1}}, int64[0] none = {{}}> {{
        a = Relu(x)  end = Shape(a)  v = Slice(a, one, end)  s = Shape(v)  r = {view}
        twice = Add(r, r)  f = Cast<to = 1>(twice)  y = Mul(v, f) }}""")
    result = passes.run(model, "webgpu").model
    readers = {user.op_type for node in result.graph if node.op_type == "Shape" for user in node.successors()}
    assert readers == {"Slice", "Gather"}
    for length in (9, 5, 9):
        assert_equivalent(model, result, {"x": normal(length)}, on="webgpu")


@pytest.mark.parametrize(
    "form",
    [
        single_node("ConvTranspose", normal(1, 8, 3, 3), Const(normal(8, 1, 2, 2)), group=2, strides=[2, 2]),
        single_node("LayerNormalization", normal(2, 3, 4), Const(normal(3, 1)), axis=1),
        single_node("RMSNormalization", normal(2, 3, 4), Const(normal(3, 4)), opset=23),
        single_node("Einsum", normal(2, 2, 5), Const(normal(3, 1)), equation="abc,zc->zba"),
        single_node("Expand", np.uint8(7), Const([4])),
    ],
    ids=lambda form: form[0].graph[0].op_type,
)
def test_operands_that_a_kernel_does_not_take(form):
    model, feeds = form
    assert_equivalent(model, passes.run(model, "webgpu").model, feeds, on="webgpu", atol=1e-4)


def test_a_transpose_is_not_pushed_on_to_int64():
    model = parse("g (int64[2, 3, 4] x) => (int64[2, 4, 3] y) { y = Transpose<perm = [0, 2, 1]>(x) }")
    result = passes.run(model, "webgpu", input_ranges={"x": (0, 9)}).model
    assert_equivalent(model, result, {"x": integers(0, 9, 2, 3, 4)}, on="webgpu")


def test_a_quantized_layer_with_four_inputs():
    weight = Const(integers(0, 255, 4, 1, 16, dtype=np.uint8)), Const(normal(4, 1) / 99)
    form = {"K": 4, "N": 4, "bits": 8, "block_size": 16}
    model, feeds = single_node("com.microsoft.MatMulNBits", normal(5, 4), *weight, **form)
    assert_equivalent(model, passes.run(model, "webgpu").model, feeds, on="webgpu")


def test_a_table_with_packed_zero_points():
    table, zeros = (Const(integers(0, 255, 5, width, dtype=np.uint8)) for width in (16, 1))
    operands = table, np.int32([4, 0]), Const(normal(5, 2)), zeros
    model, feeds = single_node("com.microsoft.GatherBlockQuantized", *operands, block_size=16)
    assert_equivalent(model, passes.run(model, "webgpu").model, feeds, on="webgpu")


def test_unconverted_models_fall_back_or_go_stale():
    with pytest.raises(ConsumerError, match="on the CPU"):
        consumer("webgpu").run(parse(f"g (float[2, 3, 4] x) => {GRAPHS['position']}"), X)
    assert not consumer("webgpu-capture").run(parse(f"g (float[2, 3, 4] x) => {GRAPHS['view']}"), X)[0].any()


def test_a_token_id_is_data_and_a_size_is_not():
    model = parse("""g (int64[1] id, float[n, 2] x) => (int64[1] next, float[m] y) <int64[1] two = {2}> {
        next = Mul(id, two)  rows = Shape<end = 1>(x)  size = Mul(rows, two)  y = Reshape(x, size) }""")
    result = passes.run(model, "webgpu", input_ranges={"id": (0, 2**29)}).model
    for rows in (1, 3):
        assert_equivalent(model, result, {"id": [2**29 - 1], "x": normal(rows, 2)}, on="webgpu")


def test_a_model_that_is_on_the_gpu_gains_no_node():
    text = """g (float[n, 4] x, float[4, 4] w, float[4] s) => (float[n, 4] y) {
        p = MatMul(x, w)  g = Gelu(p)  l = LayerNormalization(g, s)  y = Softmax(l) }"""
    model = with_weights(text, 21, w=(4, 4), s=(4,))
    assert operators(passes.run(model, "webgpu").model) == operators(model)


def test_float16_arithmetic_needs_its_edition():
    model = parse("g (float16[2] x) => (float16[2] y) { y = Exp(x) }")
    types = [
        passes.run(model, "webgpu", target=name).model.graph[0].outputs[0].dtype
        for name in ("webgpu", "webgpu@f16")
    ]
    assert [dtype.bitwidth for dtype in types] == [32, 16]


def test_check_lists_the_nodes_on_the_cpu_and_their_copies():
    model = parse("g (float[4] x) => (float[4] y) { a = Relu(x)  b = Round(a)  y = Neg(b) }")
    found = passes.check(model, "webgpu").to_dict()["cpu_fallback"]
    assert [node["operator"] for node in found["nodes"]] == ["Round"]
    with pytest.raises(ConsumerError, match=r"on the CPU: 1 Round$"):
        consumer("webgpu").run(model, {"x": normal(4)})
    assert (found["copies_to_cpu"], found["copies_to_device"]) == (1, 1)


def test_a_decoder_keeps_its_kernels():
    result = passes.run(model := fused_decoder(), "webgpu").model
    assert {"MatMulNBits", "GroupQueryAttention", "GatherBlockQuantized"} <= set(operators(result))
    original, converted = Generation(exact(model)), Generation(result, run=consumer("webgpu").run)
    for ids in ([[1, 2, 3]], [[4]]):
        assert_same(converted.step(ids), original.step(ids), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", ["webgpu", "webgpu-capture"])
def test_random_graphs(name):
    pipeline = passes.load_pipeline(name)
    cases = (generate_any(seed, may_be_dynamic=name == "webgpu") for seed in range(5))
    with np.errstate(all="ignore"):
        outcomes = [run_trial(case, converter(pipeline), consumer(name)) for case in cases]
    assert [str(each) for each in outcomes if each.breaks_promise] == []
    assert any(each.verdict == "ok" for each in outcomes)
