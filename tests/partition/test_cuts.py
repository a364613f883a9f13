"""Where the cuts go, and what the stages look like."""

import numpy as np
import onnx_ir as ir
import pytest

import passes
from passes.partition.min_cut import INSIDE, OUTSIDE, CutProblem
from tests.partition.models import DETECTOR, IN_THE_MIDDLE, KINDS, feeds_for, network
from tests.support import assert_same, consumer, operators, run_cpu


def split(text, pipeline="webgl", **declared):
    """With `fix-sizes`, the mean of a filter's result would need no stage."""
    return passes.split(network(text), passes.load_pipeline(pipeline, skip=["fix-sizes"], **declared))


def backends(partition):
    return [stage.backend for stage in partition.stages]


def types(values):
    return {value.name: value.dtype for value in values}


def test_a_legal_model_is_what_run_gives():
    text = KINDS["wholly legal"].text
    (stage,) = split(text).stages
    assert ir.to_proto(stage.model) == ir.to_proto(passes.run(network(text), "webgl").model)


def test_the_fallback_keeps_its_native_operators():
    _, tail = split("""g (float[32,32] x) => (float[2,n] y) {
        h = MatMul(x, w1)  at = NonZero(h)  f = Cast<to = 1>(at)  y = Erf(f)
    }""").stages
    assert operators(tail.model) == ["NonZero", "Cast", "Erf"]


def test_the_cut_goes_where_the_fewest_bytes_cross():
    head, tail = split("""g (float[32,32] x) => (int64[2,n] y) <int64[2] times = {4, 4}> {
        h = MatMul(x, w1)  small = ReduceMean<axes = [1]>(h)  large = Tile(small, times)  y = NonZero(large)
    }""").stages
    assert [value.name for value in head.model.graph.outputs] == ["small"]
    assert operators(tail.model) == ["Tile", "NonZero"]


def test_a_small_layer_after_a_filter_gets_no_stage_of_its_own():
    partition = split("""g (float[32,32] x) => (float[2,2] y) <float[1,2] small = {1, 2}> {
        h = MatMul(x, w1)  at = NonZero(h)  f = Cast<to = 1>(at)  m = ReduceMean<axes = [1]>(f)
        y = MatMul(m, small)
    }""")
    assert backends(partition) == ["webgl", "wasm"]


def test_work_that_can_wait_saves_a_stage():
    partition = split("""g (float[32,32] x) => (float[32,32] y) {
        early = MatMul(x, w1)  at = NonZero(x)  f = Cast<to = 1>(at)  m = ReduceMean(f)
        s = Mul(early, m)  y = MatMul(s, w2)
    }""")
    assert backends(partition) == ["wasm", "webgl"]


def test_each_stage_holds_only_its_own_weights():
    names = [{"w1", "w2"} & set(stage.model.graph.initializers) for stage in split(IN_THE_MIDDLE).stages]
    assert names == [{"w1"}, set(), {"w2"}]


def test_a_light_reader_of_a_weight_stays_with_the_heavy_one():
    partition = split("""g (float[32,32] x) => (float[32,32] y) {
        at = NonZero(x)  f = Cast<to = 1>(at)  m = ReduceMean(f)  s = Mul(w1, m)
        top = ReduceMax<axes = [0]>(s)  t = Add(x, top)  y = MatMul(t, w1)
    }""")
    assert ["w1" in stage.model.graph.initializers for stage in partition.stages] == [False, True]


@pytest.mark.parametrize("kind", ["float16", "int64 into and out of WebGL"])
def test_the_fallback_meets_the_target_in_its_types(kind):
    made = {}
    for stage in split(KINDS[kind].text).stages:
        taken = types(stage.model.graph.inputs)
        assert all(made[name] == taken[name] for name in taken.keys() & made.keys())
        made |= types(stage.model.graph.outputs)


def test_axis_names_and_metadata_are_kept():
    model = network(DETECTOR)
    model.metadata_props["license"] = "CC0"
    before = str(model)
    stages = passes.split(model, "webgl").stages
    assert str(model) == before
    assert [stage.model.metadata_props["license"] for stage in stages] == ["CC0", "CC0"]
    assert {v.name: str(v.shape) for v in stages[1].model.graph.outputs} == {
        "rows": "[n,32]",
        "found": "[1,n]",
    }


def test_the_report_gives_shares_and_causes():
    report = split(IN_THE_MIDDLE).report
    assert [stage.causes for stage in report.stages] == [[], ["Compress"], []]
    assert [round(stage.share, 1) for stage in report.stages] == [0.5, 0, 0.5]
    assert "Compress" in report.to_html()


def test_a_flag_that_would_bring_work_back_is_named():
    text = "g (int64[32,32] n) => (float[32,32] y) {m = Mul(n, n)  x = Cast<to = 1>(m)  y = MatMul(x, w1)}"
    assert "Add --input-range n:LOW,HIGH" in str(split(text).report)
    assert backends(split(text, input_ranges={"n": (0, 99)})) == ["webgl"]


def test_a_forgotten_size_is_asked_for():
    text = DETECTOR.replace("float[32,32] x", "float[batch,32] x")
    with pytest.raises(passes.ConversionError, match="--dim batch=SIZE"):
        split(text)
    assert backends(split(text, dims={"batch": 32})) == ["webgl", "wasm"]


def test_an_operator_that_neither_backend_runs_is_refused_by_name():
    model = network("g (float[32,32] x) => (float[32,32] y) {h = MatMul(x, w1)  [odd] y = acme.Warp(h)}")
    with pytest.raises(passes.ConversionError) as caught:
        passes.split(model, "webgl")
    assert [(o.node, o.operator) for o in caught.value.obstacles] == [("odd", "acme.Warp")]


def test_an_operator_that_only_the_target_runs_gets_a_stage_however_small(tmp_path):
    pipeline = tmp_path / "chip.yaml"
    pipeline.write_text("extends: webgl\ntarget: {name: chip, operators: [acme.Warp]}\n")
    partition = split(
        "g (float[4] x) => (float[4] h, int64[1,n] y) {h = acme.Warp(x)  y = NonZero(h)}", pipeline
    )
    assert [operators(stage.model) for stage in partition.stages] == [["Warp"], ["NonZero"]]


def test_a_sequence_output_is_refused():
    with pytest.raises(passes.ConversionError, match="only tensors"):
        split("g (float[4] x) => (seq(float[1]) y) {y = SplitToSequence(x)}")


def test_another_target_is_read_from_its_description_and_keeps_dynamic_axes(tmp_path):
    pipeline = tmp_path / "chip.yaml"
    pipeline.write_text("extends: webgl\ntarget: {name: chip, operators: [MatMul, Mul]}\n")
    model = network("""g (float[batch,32] x) => (float[batch,32] y) {
        h = MatMul(x, w1)  s = Sin(h)  y = MatMul(s, w2)
    }""")
    partition = passes.split(model, pipeline)
    assert backends(partition) == ["chip", "cpu", "chip"]
    assert all(stage.model.graph.inputs[0].shape == ir.Shape(["batch", 32]) for stage in partition.stages)
    values = feeds = feeds_for(model)
    for stage in partition.stages:
        names = [value.name for value in stage.model.graph.outputs]
        values = values | dict(zip(names, consumer("cpu").run(stage.model, values), strict=True))
    assert_same([values["y"]], run_cpu(model, feeds))


def test_the_minimum_cut_is_the_cheapest_of_all():
    random = np.random.default_rng(0)
    for _ in range(20):
        names = [INSIDE, OUTSIDE, *range(6)]
        charges = [(*random.choice(8, 2), int(random.integers(1, 9))) for _ in range(20)]
        problem = CutProblem()
        for inner, outer, cost in charges:
            problem.charge(names[inner], names[outer], cost)
        sides = [{INSIDE, *(n for n in range(6) if bits >> n & 1)} for bits in range(64)]
        found, *others = (
            sum(cost for a, b, cost in charges if names[a] in side and names[b] not in side)
            for side in (problem.solve(), *sides)
        )
        assert found == min(others)
