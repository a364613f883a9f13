"""`--cut-at`, `--input-value`, `--pad-outputs` and `--keep`."""

import json

import numpy as np
import onnx_ir as ir
import pytest

import passes
from tests.lowerings.harness import normal
from tests.support import assert_same, assert_valid, consumer, operators, parse, run_cpu

TAIL = """g (float[6, 4] x, float[1] limit) => (float[?, 4] rows, float[6, 4] all) <int64[1] one = {1}> {
    [first] all = Tanh(x)  scores = ReduceMax<keepdims = 0>(all, one)  mask = Greater(scores, limit)
    picked = Compress<axis = 0>(all, mask)  rows = Exp(picked) }"""
RESIZED = """g (float[1, 1, 2, 2] x, int64[2] size, bool doubled) => (float[1, 1, ?, ?] y) {
    big = Resize<axes = [2, 3]>(x, "", "", size)
    y = If(doubled) <then_branch = t () => (float[1, 1, ?, ?] a) { a = Add(big, big) },
        else_branch = e () => (float[1, 1, ?, ?] b) { b = Neg(big) }> }"""
PLUGIN = """<ir_version: 9, opset_import: ["": 20, "acme": 1]>
    g (float[2, 4] x) => (float[2, 4] y) <float[2, 4] h> {
    s = Softsign(x)  [layer] h = acme.Fast(s)  [last] y = Softsign(h) }"""


def names(values):
    return [value.name for value in values]


def test_a_cut_has_the_values_in_the_order_given_and_drops_inputs_that_only_the_rest_read():
    converted = passes.run(parse(TAIL), "webgl", cut_at=["scores", "all"], consumer="cpu").model
    assert (names(converted.graph.inputs), names(converted.graph.outputs)) == (["x"], ["scores", "all"])
    x = normal(6, 4)
    assert_same(run_cpu(converted, {"x": x}), [np.tanh(x).max(1), np.tanh(x)])


def test_fixed_inputs_leave_the_interface():
    values = {"size": [4, 6], "doubled": True}
    converted = passes.run(parse(RESIZED), "webgl", input_values=values, consumer="cpu").model
    assert names(converted.graph.inputs) == ["x"]
    feeds = {"x": normal(1, 1, 2, 2)}
    assert_same(run_cpu(converted, feeds), run_cpu(parse(RESIZED), feeds | values))


@pytest.mark.parametrize(
    ("pipeline", "on"),
    [
        ("webgl", "webgl"),
        ("webgpu-capture", "webgpu-capture"),
        ("tvm", "tvm"),
        ("tensorrt-strong", "tensorrt"),
    ],
)
def test_padded_outputs_are_filled_or_cut_and_count_what_there_was(pipeline, on):
    converted = passes.run(parse(TAIL), pipeline, pad_outputs=4).model
    assert_valid(converted)
    assert names(converted.graph.outputs) == ["rows", "all", "rows_count"]
    for limit in (2, 0.8, -2):
        feeds = {"x": normal(6, 4), "limit": [limit]}
        rows, everything = run_cpu(parse(TAIL), feeds)
        expected = [np.pad(rows, [(0, 4), (0, 0)])[:4], everything, np.int32([len(rows)])]
        assert_same(consumer(on).run(converted, feeds), expected, rtol=1e-3)


def test_an_axis_that_follows_from_an_inputs_size_is_not_padded():
    model = parse("g (float[n, 4] x) => (float[?, 4] y) { y = Concat<axis = 0>(x, x) }")
    result = passes.run(model, "tvm", pad_outputs=4)
    assert names(result.model.graph.outputs) == ["y"]
    assert "no output was padded" in result.report.notes[0].text


def test_a_pass_manager_settles_on_an_edited_model():
    pipeline = passes.load_pipeline("webgl", input_values={"limit": 0.5}, cut_at=["picked"], pad_outputs=3)
    model = parse(TAIL)
    assert [pipeline(model).modified for _ in range(2)] == [True, False]


@pytest.mark.parametrize("name", ["acme.Fast", "Fast", "layer", "h"])
def test_a_kept_node_stays_and_is_outside_the_promise(name):
    result = passes.run(parse(PLUGIN), "webgl", keep=[name])
    assert "Fast" in operators(result.model) and "Softsign" not in operators(result.model)
    assert [note.text for note in result.report.notes] == ["acme.Fast is outside the promise, at 'layer'"]
    assert not passes.check(result.model, "webgl").ok


def test_keeping_one_node_keeps_no_other_of_its_operator():
    converted = passes.run(parse(PLUGIN), "webgl", keep=["layer", "last"]).model
    assert operators(converted).count("Softsign") == 1


def test_a_plugin_in_the_standard_domain_gets_one_of_its_own():
    model = parse("g (float[2] x) => (float[2] y) { y = EfficientNMS_TRT(x) }")
    assert_valid(passes.run(model, "tensorrt-strong", keep="EfficientNMS_TRT").model)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--cut-at score", "Did you mean 'scores'?"),
        ("--cut-at first", "is a node, and --cut-at takes a value. Did you mean 'all'?"),
        ("--keep Compres", "Did you mean 'Compress'?"),
        ("--input-value limt:1", "Did you mean 'limit'?"),
        ("--input-value x:1,2,3", "which 3 numbers do not fill"),
        ("--input-value limit:high", "is not of the form"),
        ("--pad-outputs 0", "from 1 to"),
    ],
)
def test_a_slip_is_bad_usage(cli, flags, said):
    ir.save(parse(TAIL), "tail.onnx")
    status, _, err = cli(f"run -p webgl tail.onnx {flags}")
    assert (status, said in err) == (2, True), err


def test_verify_makes_the_same_edits_and_still_finds_a_difference(cli):
    ir.save(parse(TAIL), "tail.onnx")
    ir.save(parse(TAIL.replace("Exp", "Abs")), "other.onnx")
    assert (
        cli("run -p webgl tail.onnx -o out.onnx --input-value limit:0.5 --pad-outputs 5 --verify").status == 0
    )
    assert json.loads(ir.load("out.onnx").metadata_props["passes.padded"]) == {
        "rows": 5,
        "axes": {"rows": [0]},
    }
    assert [cli(f"verify {name}.onnx out.onnx").status for name in ("tail", "other")] == [0, 1]
