import numpy as np
import onnx_ir as ir
import pytest

import passes
from passes import ToFloat16Pass, UsageError
from passes.fuzzing import generate
from tests.lowerings.harness import normal
from tests.support import assert_valid, consumer, operators, parse, run_cpu, run_rounded, with_weights

BLOCK = """g (float[1, 8, 64] x, float[1, 1, 8] seen, float[64, 64] q, float[64, 64] v, float[64] gain)
    => (float[1, 8, 64] y) <float one = {1}, float lowest = {-3.4028235e38}, float scale = {0.002}> {
    [norm] n = LayerNormalization(x, gain)
    [query] a = MatMul(n, q)  t = Transpose<perm = [0, 2, 1]>(a)  [scores] s = MatMul(a, t)
    scaled = Mul(s, scale)  hidden = Sub(one, seen)  mask = Mul(hidden, lowest)
    [masking] m = Add(scaled, mask)  [softmax] p = Softmax(m)
    [value] b = MatMul(n, v)  [mix] y = MatMul(p, b) }"""


def block():
    return with_weights(BLOCK, 21, q=(64, 64), v=(64, 64), gain=(64,))


def halved(model, **options):
    result = ToFloat16Pass(**options)(model.clone()).model
    assert_valid(result)
    return result


def in_half(model):
    """The nodes that have a name in the original. Those that the pass adds have a slash in theirs."""
    nodes = (node for node in model.graph.all_nodes() if node.name and "/" not in node.name)
    return {node.name for node in nodes if node.outputs[0].dtype == ir.DataType.FLOAT16}


def assert_close(actual, expected):
    for got, want in zip(actual, expected, strict=True):
        error = got.astype(np.float64) - want
        assert np.sqrt(np.mean(error**2)) <= 0.02 * np.sqrt(np.mean(np.square(want, dtype=np.float64)))


def cast_pairs(model):
    casts = [node for node in model.graph.all_nodes() if node.op_type == "Cast"]
    return [node for node in casts if node.inputs[0].producer() in casts]


def test_layers_are_halved_and_statistics_softmax_and_masks_are_not():
    model = halved(block())
    assert in_half(model) == {"query", "scores", "value", "mix"}
    assert [value.dtype for value in (*model.graph.inputs, *model.graph.outputs)] == [ir.DataType.FLOAT] * 3
    assert cast_pairs(model) == []
    assert not ToFloat16Pass()(model).modified


@pytest.mark.parametrize("seen", [[1] * 8, [1] * 3 + [0] * 5, [0] * 8])
def test_the_engine_builds_and_even_a_fully_masked_row_keeps_its_values(seen):
    feeds = {"x": normal(1, 8, 64), "seen": [[seen]]}
    result = passes.run(block(), "tensorrt-strong-fp16")
    assert result.report.after.bytes < 0.55 * result.report.before.bytes
    assert_close(consumer("tensorrt").run(result.model, feeds), run_cpu(block(), feeds))


def test_inputs_and_outputs_are_halved_on_request():
    model = halved(block(), keep_io_types=False)
    assert {value.dtype for value in (*model.graph.inputs, *model.graph.outputs)} == {ir.DataType.FLOAT16}
    assert cast_pairs(model) == []


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ({"keep_nodes": ["query", "sc*"]}, {"value", "mix"}),
        ({"keep_nodes": "mix"}, {"query", "scores", "value"}),
        ({"keep_operators": ["MatMul"]}, set()),
    ],
)
def test_pinned_nodes_stay_in_float32(options, left):
    assert in_half(halved(block(), **options)) == left


@pytest.mark.parametrize(
    ("options", "meant"), [({"keep_nodes": ["qeury"]}, "query"), ({"keep_operators": ["Matmul"]}, "MatMul")]
)
def test_a_misspelled_pin_suggests_the_right_one(options, meant):
    with pytest.raises(UsageError, match=f"Did you mean '{meant}'"):
        halved(block(), **options)


@pytest.mark.parametrize(
    "body",
    [
        "<float k = {1e6}> { a = Mul(x, k)  b = Relu(a)  y = Div(b, k) }",
        "<float k = {1e-9}> { a = Mul(x, k)  b = Relu(a)  y = Div(b, k) }",
        "{ a = Mul(x, x)  s = ReduceSum(a)  r = Sqrt(s)  y = Div(x, r) }",
        "{ a = Abs(x)  s = ReduceSum(a)  t = Add(s, s)  y = Div(a, t) }",
        "<float k = {0.05}> { a = Mul(x, k)  e = Exp(a)  t = Add(e, e)  y = Log(t) }",
        "<float k = {3}> { a = Mul(x, k)  y = Sin(a) }",
    ],
    ids=["a large constant", "a tiny constant", "a norm", "a long sum", "an exponential", "an angle"],
)
def test_what_float16_cannot_hold_keeps_its_values(body):
    model, feeds = parse(f"g (float[64, 64] x) => (float[64, 64] y) {body}"), {"x": normal(64, 64) * 300}
    assert_close(run_rounded(halved(model), feeds), run_cpu(model, feeds))


def test_attention_reaches_tensorrt_whole_and_a_finite_mask_stays_finite():
    model = parse(
        """g (float[1, 2, 8, 16] q, float[1, 2, 8, 16] k, float[1, 2, 8, 16] v, float[8, 8] mask)
        => (float[1, 2, 8, 16] y) { y = Attention(q, k, v, mask) }""",
        23,
    )
    feeds = {name: normal(1, 2, 8, 16, seed=seed) for seed, name in enumerate("qkv")}
    feeds["mask"] = np.triu(np.full((8, 8), -1e9), 1)
    converted = passes.run(model, "tensorrt-strong-fp16", input_ranges=dict.fromkeys("qkv", (-5, 5))).model
    assert "Attention" in operators(converted)
    assert_close(consumer("tensorrt").run(converted, feeds), run_cpu(model, feeds))


@pytest.mark.parametrize("seed", range(30))
def test_random_graphs_stay_valid(seed):
    case = generate(seed, dynamic=seed % 2 == 1)
    model = halved(case.model())
    assert [value.dtype for value in model.graph.outputs] == [v.dtype for v in case.model().graph.outputs]


def test_attention_with_pytorchs_guard_against_nan_builds():
    model = parse("""g (float[1, 8, 16, 32] q, float[1, 8, 32, 16] k, float[1, 8, 16, 32] v)
        => (float[1, 8, 16, 32] y) <float zero = {0}> {
        s = MatMul(q, k)  p = Softmax(s)  bad = IsNaN(p)  w = Where(bad, zero, p)  y = MatMul(w, v) }""")
    feeds = {value.name: normal(*value.shape, seed=n) for n, value in enumerate(model.graph.inputs)}
    converted = passes.run(model, "tensorrt-strong-fp16").model
    assert_close(consumer("tensorrt").run(converted, feeds), run_cpu(model, feeds))
