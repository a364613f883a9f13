"""The passes without a pipeline file, as the author of an exporter uses them."""

import math

import numpy as np
import onnx_ir as ir
import pytest
from onnx_ir.passes.common import RemoveUnusedNodesPass

import passes
from passes.fuzzing import generate_any
from tests.support import assert_equivalent, consumer, operators, parse

LOOKUP = """g (int64[N] ids, float[N] x) => (float[N] v, int64[N] next, int64[1] count, float[N] t)
    <float[3] table = {1, 2, 3}, int64 one = {1}> {
    v = Gather(table, ids)  next = Add(ids, one)  count = Shape(ids)  t = Tanh(x) }"""


def warnings(report):
    return [note.text for note in report.notes if note.kind == "warning"]


def test_ranges_run_forward_and_backward_and_leave_the_model_alone():
    model = parse(LOOKUP)
    before = ir.to_proto(model)
    ranges = passes.value_ranges(model, dims={"N": (1, 64)})
    assert ranges.keys() == {"ids", "x", "table", "one", "v", "next", "count", "t"}
    assert [ranges[name] for name in ("ids", "next", "count", "v")] == [(-3, 2), (-2, 3), (1, 64), (1, 3)]
    assert ranges["x"] == (-math.inf, math.inf)
    assert {type(end) for end in ranges["next"]} == {int}
    assert ir.to_proto(model) == before


def test_ranges_start_from_the_declarations():
    ranges = passes.value_ranges(parse(LOOKUP), input_shapes={"ids": [7]}, input_ranges={"ids": (0, 1)})
    assert (ranges["next"], ranges["count"]) == ((1, 2), (7, 7))


def test_ranges_reach_through_functions_and_into_bodies():
    model = parse("""<ir_version: 10, opset_import: ["": 21, "mine": 1]>
        g (int64 x) => (int64 y, int64[5] all) <int64 n = {5}> {
            y = mine.Square(x)
            all = Loop(n, "") <body = b (int64 i, bool go) => (bool more, int64 twice) {
                more = Identity(go)  twice = Add(i, i) }> }
        <domain: "mine", opset_import: ["": 21]> Square (v) => (w) { a = Abs(v)  w = Mul(a, a) }""")
    ranges = passes.value_ranges(model, input_ranges={"x": (-3, 2)})
    assert (ranges["y"], ranges["twice"]) == ((0, 9), (0, 8))
    assert "a" not in ranges


@pytest.mark.parametrize("seed", range(30))
def test_every_value_of_a_run_lies_in_its_range(seed):
    case = generate_any(seed, may_be_dynamic=False)
    ranges = passes.value_ranges(case.proto())
    model = ir.from_proto(case.proto())
    for value, array in zip(model.graph.outputs, consumer("cpu").run(model, case.feeds), strict=True):
        low, high = ranges[value.name]
        assert all(low <= number <= high for number in np.ravel(array).tolist() if number == number)


def test_a_list_of_passes_takes_declarations_and_gives_a_report():
    listed = [RemoveUnusedNodesPass(), passes.NarrowInt64Pass()]
    result = passes.run(parse(LOOKUP), listed, input_ranges={"ids": (0, 2)})
    assert [record.name for record in result.report.passes] == ["remove-unused-nodes", "narrow-int64"]
    assert result.report.target is None
    assert result.report.proven_ranges.keys() <= {"ids", "next", "count"}
    assert (result.report.proven_ranges["ids"], result.report.proven_ranges["next"]) == ((0, 2), (1, 3))
    assert_equivalent(parse(LOOKUP), result.model, {"ids": [0, 2], "x": [1, 2]})


@pytest.mark.parametrize(
    ("listed", "target"), [([passes.SimplifyPass()], "webgl"), ([passes.LegalizePass(target="webgl")], None)]
)
def test_a_list_of_passes_can_have_a_target(listed, target):
    result = passes.run(parse("g (float[2] x) => (float[2] y) { y = Softsign(x) }"), listed, target=target)
    assert result.report.target == "webgl"
    assert "Softsign" not in operators(result.model)


@pytest.mark.parametrize(
    ("listed", "message"),
    [([passes.SimplifyPass], r"Write SimplifyPass\(\)"), (["simplify"], "holds 'simplify'"), (3, "not int")],
)
def test_what_is_no_list_of_passes_is_named(listed, message):
    with pytest.raises(passes.UsageError, match=message):
        passes.run(parse(LOOKUP), listed)


@pytest.mark.parametrize(
    ("text", "ranges", "reason"),
    [
        ("(int64[2] x) => (int64[2] y) { y = Neg(x) }", {}, "'x' stays int64: its range is not known"),
        (
            "(int64[2] x) => (int64[2] x) {}",
            {"x": (0, 9)},
            "'x' stays int64: it is both an input and an output",
        ),
        (
            "(int64[2] x) => (int64[2] y) <int64 k = {7}> { s = Mod(x, k)  y = Neg(s) }",
            {},
            "'s' stays int64: its operand 'x' is not proven to fit",
        ),
        (
            "(int64[2] x) => (int64[2] y) { s = Mul(x, x)  y = Neg(s) }",
            {"x": (0, 10**6)},
            "'s' stays int64: its range is [0, 1000000000000]",
        ),
    ],
)
def test_the_reason_why_a_value_stays_int64_is_the_true_one(text, ranges, reason):
    result = passes.run(parse(f"g {text}"), [passes.NarrowInt64Pass()], input_ranges=ranges)
    assert any(warning.startswith(reason) for warning in warnings(result.report)), warnings(result.report)
    named = {warning.split("'")[1] for warning in warnings(result.report)}
    values = [*result.model.graph.inputs, *(node.outputs[0] for node in result.model.graph)]
    assert named <= {"x", "s", "y"} & {value.name for value in values if value.dtype == ir.DataType.INT64}


def test_shapes_that_cannot_fit_are_refused_by_name():
    model = parse("g (float[N, 4] a, float[5, 3] b) => (float[N, 3] y) { [product] y = MatMul(a, b) }")
    with pytest.raises(passes.ConversionError, match="at 'product'") as refusal:
        passes.InferTypesPass()(model)
    assert [obstacle.code for obstacle in refusal.value.obstacles] == ["invalid-node"]


def test_mixed_types_are_left_for_the_pass_that_repairs_them():
    model = parse("g (float16[2, 4] a, float[4, 3] b) => (float[2, 3] y) { y = MatMul(a, b) }")
    result = passes.run(model, [passes.InferTypesPass(), passes.RepairTypesPass()])
    assert operators(result.model) == ["Cast", "MatMul"]


@pytest.mark.parametrize(
    "body",
    ["[big] c = Tile(row, counts)", "[big] c = Add(row, column)"],
)
def test_a_fold_that_is_too_large_is_reported_with_a_remedy_that_works(body):
    ramp = ", ".join(map(str, range(600)))
    model = parse(f"""g (float[600, 600] x) => (float[600, 600] y)
        <float[1, 600] row = {{{ramp}}}, float[600, 1] column = {{{ramp}}}, int64[2] counts = {{600, 1}}> {{
        {body}  y = Mul(x, c) }}""")
    (warning,) = warnings(passes.run(model, [passes.FoldConstantsPass()]).report)
    assert all(words in warning for words in ("'big'", "1.4 MB", "max_bytes"))
    generous = passes.run(model, [passes.FoldConstantsPass(max_bytes=10**8)])
    assert (operators(generous.model), warnings(generous.report)) == (["Mul"], [])


@pytest.mark.parametrize(
    "transform",
    [
        passes.CanonicalizeBatchNormPass(),
        passes.FoldConstantsPass(),
        passes.InferTypesPass(),
        passes.LegalizePass(target="tvm", strict=False),
        passes.NarrowInt64Pass(),
        passes.RepairTypesPass(),
        passes.ShortenNamesPass(),
        passes.SimplifyPass(),
    ],
    ids=lambda transform: transform.name,
)
def test_modified_is_true_exactly_when_the_model_changed(transform):
    for seed in range(12):
        model = ir.from_proto(generate_any(seed, may_be_dynamic=True).proto())
        for _ in range(2):
            before = ir.to_proto(model)
            assert transform(model).modified == (ir.to_proto(model) != before), seed


def test_a_pass_with_nothing_to_do_writes_no_types():
    model = parse("g (float[2] x) => (float[2] y) { t = Tanh(x)  y = Exp(t) }")
    assert not passes.SimplifyPass()(model).modified
    assert passes.InferTypesPass()(model).modified
