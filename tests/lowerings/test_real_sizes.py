"""The algorithms that take over at sizes where comparing all pairs, or writing each step out, is too much."""

import numpy as np
import pytest

import passes
from tests.lowerings.harness import Const, assert_lowers, floats, integers, normal, single_node
from tests.support import assert_equivalent, assert_same, consumer, operators, parse, run_cpu, with_weights


def sprinkled(x, *values):
    x, dice = x.copy(), np.random.default_rng(0)
    x.flat[dice.choice(x.size, x.size // 8)] = dice.choice(np.float32(values), x.size // 8)
    return x


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(
    ("shape", "axis", "k"),
    [((2, 3001), 1, 20), ((2500, 2), 0, 2500), ((1, 4096), 1, 1500), ((300, 130), 1, 130)],
)
def test_top_k_keeps_the_first_of_equals(shape, axis, k, largest):
    x = sprinkled(integers(-50, 50, *shape).astype(np.float32), np.inf, -np.inf)
    assert_lowers("TopK", x, Const([k]), outputs=2, axis=axis, largest=largest)


def test_a_sort_runs_on_webgl():
    assert_lowers("TopK", normal(2100).round(1), Const([2100]), outputs=2, on="webgl")


def test_a_sort_beyond_tensorrts_limit_merges_its_own():
    model, feeds = single_node("TopK", normal(2, 9000).round(1), Const([8000]), outputs=2)
    converted = passes.run(model, "tensorrt-strong").model
    assert operators(converted).count("TopK") == 1
    assert_equivalent(model, converted, feeds, on="tensorrt")


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_many_rows_are_scattered_by_sorting(reduction):
    rows = integers(-1500, 1499, 1700, 1, dtype=np.int64)
    rows[::3] = 7
    updates = sprinkled(1 + normal(1700, 3) / 100, *[np.inf] * (reduction != "mul"), 1)
    model, feeds = single_node("ScatterND", normal(1500, 3), rows, updates, reduction=reduction)
    converted = passes.run(model, "webgl", input_ranges={"x1": (-1500, 1499)})
    assert converted.report.estimates["after"].largest < 2**22
    assert_equivalent(model, converted.model, feeds)


def test_many_elements_are_scattered_by_sorting():
    indices = integers(-900, 899, 3, 1000, dtype=np.int64)
    assert_lowers("ScatterElements", normal(3, 900), indices, normal(3, 1000), axis=1, reduction="add")


MESSAGES = """g (float[n, 4] x, int64[e, 1] to, float[e, 4] m) => (float[n, 4] y) {
    wide = Shape(m)  rows = Expand(to, wide)  y = ScatterElements<reduction = "add">(x, rows, m) }"""


def test_messages_are_summed_over_a_bounded_number_of_edges():
    result = passes.run(parse(MESSAGES), "tensorrt-strong", dims={"e": (0, 2000)})
    assert "TopK" in operators(result.model)
    for nodes, edges in ((50, 2000), (9, 0), (1, 3)):
        to = integers(0, nodes - 1, edges, 1, dtype=np.int64)
        feeds = {"x": normal(nodes, 4), "to": to, "m": normal(edges, 4)}
        assert_equivalent(parse(MESSAGES), result.model, feeds, on="tensorrt" if edges > 3 else "cpu")


def test_edges_without_a_bound_get_a_cost_line():
    (note,) = passes.run(parse(MESSAGES), "tensorrt-strong").report.notes
    assert note.kind == "cost" and "--dim e=LOW..HIGH" in note.text


@pytest.mark.parametrize(
    "window",
    [
        "kernel_shape = [2, 2], strides = [2, 2]",
        "kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]",
    ],
)
def test_unpooling_after_its_own_pool_is_local(window):
    model = parse(
        f"""g (float[2, 3, 9, 8] x) => (float[2, 3, 9, 8] y) <int64 last = {{3}}> {{
        p, i = MaxPool<{window}>(x)
        r = CumSum(p, last)  s = Shape(x)  y = MaxUnpool<{window}>(r, i, s) }}"""
    )
    result = passes.run(model, "webgl")
    assert result.report.estimates["after"].largest < 2000
    assert_equivalent(model, result.model, {"x": normal(2, 3, 9, 8).round()}, on="webgl")


def test_a_maximum_that_fills_most_of_a_texture_is_halved():
    model, feeds = single_node("Max", sprinkled(normal(6, 600, 600), np.inf), normal(6, 600, 600, seed=1))
    pipeline = passes.load_pipeline("webgl", options={"legalize": {"max_texture_size": 2048}})
    assert_equivalent(model, passes.run(model, pipeline).model, feeds)


def scene(seed, classes):
    """Flipped and empty boxes on a grid, so that overlaps meet the threshold, and scores that tie."""
    boxes = integers(0, 6, 2, 40, 4, seed=seed).astype(np.float32)
    return boxes, integers(-3, 6, 2, classes, 40, seed=seed).astype(np.float32) / 4


@pytest.mark.parametrize(
    ("classes", "limits", "centred"),
    [
        (3, (9, 0.5, 0.25), 0),
        (1, (2**63 - 1, 0.25, -0.5), 0),
        (2, (30, 0.2), 1),
        (2, (5,), 0),
        (1, (7, 1.0, 0.0), 0),
    ],
)
@pytest.mark.parametrize(
    ("pipeline", "on"), [("tvm", "tvm"), ("tensorrt-strong", "tensorrt"), ("webgl", "cpu")]
)
def test_suppression(pipeline, on, classes, limits, centred):
    operands = Const(limits[:1]), *(Const([limit], np.float32) for limit in limits[1:])
    model, _ = single_node("NonMaxSuppression", *scene(0, classes), *operands, center_point_box=centred)
    converted = passes.run(model, pipeline, pad_outputs=50).model
    assert ("Loop" in operators(converted)) == (on == "tensorrt")
    assert ("NonMaxSuppression" in operators(converted)) == (on == "tvm" and 1.0 not in limits)
    for seed in range(1 if on == "tensorrt" else 3):
        boxes, scores = scene(seed, classes)
        feeds = {"x0": boxes, "x1": sprinkled(scores, -np.inf, *[np.nan] * (len(limits) == 3))}
        (rows,) = run_cpu(model, feeds)
        expected = [np.pad(rows, [(0, 50), (0, 0)])[:50], np.int32([len(rows)])]
        assert_same(consumer(on).run(converted, feeds), expected)


def test_tvm_keeps_its_kernel_behind_two_guards():
    model, _ = single_node(
        "NonMaxSuppression", *scene(0, 3), Const([9]), Const(floats(0.5)), Const(floats(0.25))
    )
    converted = passes.run(model, "tvm").model
    assert operators(converted) == ["Greater", "Where", "NonMaxSuppression"]
    assert not passes.load_pipeline("tvm")(converted).modified


def test_a_loop_over_the_kept_rows_stays_one_when_padded():
    model = parse("""g (float[20, 3] x, bool[20] mask) => (float[3] total, float[?, 3] y) <int64 zero = {0},
        float[3] start = {0, 0, 0}> {
        rows = Compress<axis = 0>(x, mask)  s = Shape(rows)  n = Gather(s, zero)
        total, y = Loop(n, "", start) <body = b (int64 i, bool c, float[3] t) =>
            (bool d, float[3] u, float[3] v) {
            d = Identity(c)  row = Gather(rows, i)  u = Add(t, row)  v = Tanh(u) }> }""")
    converted = passes.run(model, "tensorrt-strong", pad_outputs=20).model
    assert "Loop" in operators(converted)
    feeds = {"x": normal(20, 3), "mask": normal(20) > 0}
    total, y = run_cpu(model, feeds)
    assert_same(
        consumer("tensorrt").run(converted, feeds),
        [total, np.pad(y, [(0, 20 - len(y)), (0, 0)]), np.int32([len(y)])],
    )


@pytest.mark.parametrize("test", ["again = Less(next, n)", "a = GreaterOrEqual(n, next)  again = And(a, c)"])
def test_a_condition_on_a_counter_is_a_trip_count(test):
    model = parse(f"""g (float[n, 3] x) => (float[?, 3] y)
        <int64 zero = {{0}}, int64 two = {{2}}, int64 many = {{1000}}> {{
        s = Shape(x)  n = Gather(s, zero)  any = Less(zero, n)  sum = ReduceSum<keepdims = 0>(x)
        last, y = Loop(many, any, zero) <body = b (int64 i, bool c, int64 k)
            => (bool again, int64 next, float[3] v) {{
            next = Add(k, two)  {test}  row = Gather(x, i)  v = Add(row, sum) }}> }}""")
    converted = passes.run(model, "tensorrt-strong").model
    assert "Loop" in operators(converted)
    for rows in (2, 5, 6):
        assert_equivalent(model, converted, {"x": normal(rows, 3)}, on="tensorrt" if rows == 5 else "cpu")


@pytest.mark.parametrize("pipeline", ["tvm", "webgl"])
def test_a_recurrence_over_a_length_from_the_data(pipeline):
    model = with_weights(
        """g (float[6, 1, 4] x, bool[6] mask, float[2, 12, 4] w, float[2, 12, 3] r)
        => (float[2, 1, 3] h) { some = Compress<axis = 0>(x, mask)
        y, h = LSTM<hidden_size = 3, direction = "bidirectional">(some, w, r) }""",
        20,
        w=(2, 12, 4),
        r=(2, 12, 3),
    )
    converted = passes.run(model, pipeline).model
    for mask in ([1, 0, 0, 1, 1, 0], [1] * 6):
        assert_equivalent(model, converted, {"x": normal(6, 1, 4), "mask": mask}, on=pipeline, rtol=1e-3)


def test_a_scan_state_has_the_shape_that_its_body_declares():
    model = parse("""g (float[n] x) => (float[?, 4] y)
        <int64[1] a = {0}, int64[1] b = {2}, int64[2] hops = {-1, 2}> {
        head = Slice(x, a, b)  chunks = Reshape(x, hops)
        last, y = Scan(head, chunks) <num_scan_inputs = 1, body = s (float[2] old, float[2] new)
            => (float[2] kept, float[4] frame) { frame = Concat<axis = 0>(old, new)  kept = Neg(new) }> }""")
    assert_equivalent(model, passes.run(model, "tensorrt-strong").model, {"x": normal(10)}, on="tensorrt")


@pytest.mark.parametrize(
    ("operator", "operands", "attributes"),
    [
        ("ImageScaler", (), {"scale": 0.5, "bias": [1.0, 2.0]}),
        ("Affine", (), {"alpha": 2.0, "beta": 1.0}),
        ("ScaledTanh", (), {"alpha": 2.0, "beta": 0.5}),
        ("ParametricSoftplus", (), {"alpha": 2.0, "beta": 0.5}),
        ("Crop", (), {"border": [1, 2, 0, 1]}),
        ("Crop", (), {"border": [1, 2, 0, 0], "scale": [2, 3]}),
        ("DynamicSlice", (Const([1]), Const([3]), Const([2])), {}),
    ],
)
def test_withdrawn_operators(operator, operands, attributes):
    assert_lowers(operator, normal(1, 2, 5, 6), *operands, opset=9, **attributes)


def test_a_signal_of_two_axes_is_a_real_one():
    model, feeds = single_node("STFT", normal(2, 40), Const(4), Const(normal(8)), opset=17)
    assert_equivalent(model, passes.run(model, "webgl").model, feeds)
