"""What holds of every pass and pipeline, on seeded random graphs."""

import onnx_ir as ir
import pytest

import passes
from fuzz.trial import run_trial
from passes.fuzzing import generate
from tests.support import consumer

PASSES = [
    passes.RepairTypesPass,
    passes.InferTypesPass,
    passes.FoldConstantsPass,
    passes.CanonicalizeBatchNormPass,
    passes.SimplifyPass,
    passes.NarrowInt64Pass,
    passes.ShortenNamesPass,
]


def serialized(model):
    return ir.to_proto(model).SerializeToString(deterministic=True)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("make", PASSES)
def test_a_pass_keeps_the_model_valid_and_its_values_equal_and_then_settles(make, dynamic):
    def convert(case):
        manager = ir.passes.PassManager([make()])
        model = manager(case.model()).model
        assert not manager(model).modified, "a second run changed the model"
        return model

    for seed in range(40):
        outcome = run_trial(generate(seed, dynamic=dynamic), convert, consumer("cpu"))
        assert outcome.verdict == "ok", (seed, outcome)


@pytest.mark.parametrize(
    ("pipeline", "dynamic"), [("webgl", False), ("tvm", False), ("tvm", True), ("tensorrt-strong", False)]
)
def test_a_pipeline_is_repeatable_and_idempotent(pipeline, dynamic):
    loaded, converted = passes.load_pipeline(pipeline), 0
    for seed in range(60, 100) if dynamic else range(40):
        case = generate(seed, dynamic=dynamic, inner=dynamic and seed % 2 == 1)
        try:
            once = passes.run(case.model(), loaded, input_ranges=case.input_ranges).model
        except passes.ConversionError:
            continue
        converted += 1
        assert serialized(
            passes.run(case.model(), loaded, input_ranges=case.input_ranges).model
        ) == serialized(once), seed
        assert serialized(passes.run(once, loaded, input_ranges=case.input_ranges).model) == serialized(
            once
        ), seed
    assert converted >= 35


def test_a_result_is_left_alone_only_by_the_same_pipeline_and_until_it_changes(tmp_path):
    def is_converted_again(model, pipeline, **arguments):
        return any(record.modified for record in passes.run(model, pipeline, **arguments).report.passes)

    once = passes.run(generate(81, dynamic=True, inner=True).model(), "tvm")
    (path,) = once.save(tmp_path / "once.onnx")
    assert not is_converted_again(path, "tvm")
    assert is_converted_again(path, "tvm", target="tvm@0.27")
    assert is_converted_again(path, passes.load_pipeline("tvm", skip=["infer-types"]))
    once.model.graph[0].name = "edited"
    assert is_converted_again(once.model, "tvm")


def test_random_graphs_give_the_right_values_in_the_browser():
    webgl = passes.load_pipeline("webgl")

    def convert(case):
        return passes.run(case.model(), webgl, input_ranges=case.input_ranges).model

    cases = {seed: generate(seed, tiny=seed >= 45) for seed in range(60)}
    outcomes = {seed: run_trial(case, convert, consumer("webgl")) for seed, case in cases.items()}
    assert {seed: outcome for seed, outcome in outcomes.items() if outcome.breaks_promise} == {}
    assert sum(outcome.verdict == "ok" for outcome in outcomes.values()) >= 54


@pytest.mark.parametrize(("name", "target"), [("tvm", "tvm"), ("tensorrt-strong", "tensorrt")])
def test_random_graphs_give_the_right_values_on_the_native_targets(name, target):
    pipeline = passes.load_pipeline(name)

    def convert(case):
        return passes.run(case.model(), pipeline, input_ranges=case.input_ranges).model

    cases = {seed: generate(seed, dynamic=seed % 2 == 1) for seed in range(24)}
    outcomes = {seed: run_trial(case, convert, consumer(target)) for seed, case in cases.items()}
    assert {seed: outcome for seed, outcome in outcomes.items() if outcome.breaks_promise} == {}
    assert sum(outcome.verdict == "ok" for outcome in outcomes.values()) >= 20
