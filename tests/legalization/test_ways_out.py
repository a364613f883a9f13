"""Each refusal prints the flag that fits. tests/remedies.py follows it."""

import numpy as np
import pytest

import passes
from tests.edits.test_edits import PLUGIN, RESIZED, TAIL
from tests.support import assert_equivalent, operators, parse, with_weights

NOISY = """g (float[n, 4] x) => (float[n, 4] mean, float[n, 4] sample) {
    mean = Tanh(x)  noise = RandomNormalLike(mean)  sample = Add(mean, noise) }"""


def obstacles(model, pipeline, **requests):
    with pytest.raises(passes.ConversionError) as caught:
        passes.run(model, pipeline, **requests)
    return caught.value.obstacles


def flags(obstacle):
    return [" ".join(map(str, choice.flags)) for choice in obstacle.fix.choices() if choice.flags]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (TAIL, ["--pad-outputs N", "--cut-at all --cut-at mask"]),
        (RESIZED, ["--input-value size:VALUE,VALUE"]),
        (PLUGIN, ["--keep acme.Fast", "--cut-at s"]),
    ],
    ids=["padding", "a value", "a plugin"],
)
def test_the_flags_have_their_values_filled_in(text, expected):
    assert flags(obstacles(parse(text), "webgl")[0]) == expected


def test_what_no_declaration_removes_is_named_first():
    first, second = obstacles(parse(NOISY), "webgl")
    assert (first.operator, flags(first)) == ("RandomNormalLike", ["--cut-at mean"])
    assert flags(second) == ["--dim n=SIZE"]


def test_no_axis_is_asked_for_where_a_length_depends_on_the_data():
    model = with_weights(
        """g (float[n, 1, 4] x, bool[n] mask, float[1, 16, 4] w, float[1, 16, 4] r) => (float[?, 1, 1, 4] y)
        {
        all = LSTM<hidden_size = 4>(x, w, r)  axis = Constant<value_ints = [1]>()
        flat = Squeeze(all, axis)
        some = Compress<axis = 0>(flat, mask)  [late] y = LSTM<hidden_size = 4>(some, w, r) }""",
        20,
        w=(1, 16, 4),
        r=(1, 16, 4),
    )
    first, second = obstacles(model, "tvm")
    assert (first.node, flags(first), flags(second)) == ("late", [], ["--dim n=LOW..HIGH"])


def test_a_range_is_never_asked_of_a_bodys_input():
    model = parse(
        """g (int64[2] x, int64 n) => (int64[2] y) {
            y = Loop(n, "", x) <body = b (int64 i, bool c, int64[2] s)
        => (bool d, int64[2] t) { d = Identity(c)  t = Mul(s, s) }> }"""
    )
    named = {flag.value.split(":")[0] for each in obstacles(model, "webgl") for flag in each.fix.flags}
    assert named == {"x", "n"}


def long_recurrence(steps):
    text = f"""g (float[{steps}, 1, 64] x, float[64, 64] m, float[1, 64, 64] w, float[1, 64, 64] r)
        => (float[{steps}, 1, 1, 64] y) {{ h = MatMul(x, m)  y = RNN<hidden_size = 64>(h, w, r) }}"""
    return with_weights(text, 20, m=(64, 64), w=(1, 64, 64), r=(1, 64, 64))


def test_a_costly_lowering_gets_a_line_and_a_cheap_one_none():
    report = passes.run(long_recurrence(100), "tvm").report
    (note,) = report.notes
    assert (note.kind, note.text[:38]) == ("cost", "RNN is unrolled over 100 steps, into 5")
    assert note.text.endswith("With --partition it can run on the CPU.")
    assert 0 < report.estimates["before"].work <= 2 * report.estimates["after"].work
    assert not passes.run(long_recurrence(3), "tvm").report.notes


def test_a_costly_node_goes_to_the_other_stage():
    stages = passes.split(long_recurrence(300), "tvm").stages
    assert [(stage.backend, "RNN" in operators(stage.model)) for stage in stages] == [
        ("tvm", False),
        ("cpu", True),
    ]


def test_an_intermediate_that_no_device_holds_is_refused():
    model = parse(
        """g (float[3000, 50000] x, int64[3000, 60] i, float[3000, 60] u) => (float[3000, 50000] y) {
        y = ScatterElements<axis = 1, reduction = "add">(x, i, u) }"""
    )
    (obstacle,) = obstacles(model, "tensorrt-strong")
    assert "it would need a tensor of" in obstacle.reason and "max_tensor_bytes" in obstacle.remedy


def test_extremes_that_all_lean_on_each_other_end_their_search(tmp_path):
    fault = "{faults: [{when: any(x.nan for x in inputs), reason: it drops NaN}]}"
    faulty = ", ".join(
        f"{name}: {fault}" for name in ("Max", "Min", "Clip", "Relu", "ReduceMax", "ReduceMin")
    )
    (path := tmp_path / "mine.yaml").write_text(
        f"passes: [legalize]\ntarget: {{extends: opencv, operators: {{{faulty}}}}}"
    )
    model = parse("g (float[2,2,3] x) => (float[2,1,3] y) { y = ReduceMax<axes = [1]>(x) }", 17)
    x = np.arange(12, dtype=np.float32).reshape(2, 2, 3)
    assert_equivalent(model, passes.run(model, path).model, {"x": x})


@pytest.mark.parametrize("body", ["y = ReduceSum(x)", "n = Size(x)  y = Add(x, n)"])
def test_a_count_along_an_open_axis_asks_for_its_bounds(body):
    model = parse(f"g (int64[length] x) => (int64[m] y) {{ {body} }}")
    (obstacle,) = obstacles(model, "webgpu", input_ranges={"x": (0, 9)})
    assert obstacle.remedy == "Add --dim length=LOW..HIGH."
    converted = passes.run(model, "webgpu", input_ranges={"x": (0, 9)}, dims={"length": (1, 999)}).model
    assert_equivalent(model, converted, {"x": [9, 0, 4]})


def test_no_range_is_asked_of_an_input_behind_a_layer():
    model = parse("""g (float[2, 2] x, float[1] speed) => (int64[2, 2] y, int64[2, 2] z) {
        layer = MatMul(x, x)  s = Sigmoid(layer)  d = Div(s, speed)  i = Cast<to = 7>(d)  y = Mul(i, i)
        j = Cast<to = 7>(layer)  z = Add(j, j) }""")
    remedies = {each.operator: each.remedy for each in obstacles(model, "webgpu")}
    assert remedies["Mul"] == "Add --input-range speed:LOW,HIGH."
    assert "--input-range" not in remedies["Add"] and "--cut-at" in remedies["Add"]


def test_no_narrower_range_is_asked_for_beside_a_layer():
    model = parse("""g (float[2, 2] x, int64[1] i) => (int64[2, 2] y) {
        layer = MatMul(x, x)  j = Cast<to = 7>(layer)  y = Add(i, j) }""")
    (obstacle,) = (
        each for each in obstacles(model, "webgpu", input_ranges={"i": (0, 9)}) if each.operator == "Add"
    )
    assert "--input-range" not in obstacle.remedy and "--cut-at" in obstacle.remedy
