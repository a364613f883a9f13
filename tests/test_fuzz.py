import numpy as np
import pytest

import passes
from fuzz.command import converter, suited_to
from fuzz.trial import run_trial, shrink
from ir_tools.operators import LAYERS
from passes.fuzzing import generate, generate_any
from passes.fuzzing.draft import Draft, Rejected
from tests.support import assert_valid, consumer, operators, run_cpu


def test_a_seed_fixes_the_graph():
    assert generate(5).proto() == generate(5).proto() != generate(6).proto()


def test_graphs_are_valid_varied_and_well_conditioned():
    cases = [generate(seed) for seed in range(100)]
    for seed, case in enumerate(cases):
        assert 3 <= len(case.nodes) <= 15
        outcome = run_trial(case, lambda case: case.model(), consumer("cpu"))
        assert outcome.verdict == "ok", (seed, outcome)
    seen = {node.op_type for case in cases for node in case.nodes}
    assert len(seen) > 80 and {"If", "Loop", "Scan", "Conv"} <= seen
    assert {tensor.rank for case in cases for tensor in case.outputs} == set(range(7))


@pytest.mark.parametrize("inner", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_dynamic_graphs_run_at_another_size(seed, inner):
    case = generate(seed, dynamic=True, inner=inner)
    assert_valid(case.model())
    outputs = run_cpu(case.model(), {tensor.name: tensor.rebatched for tensor in case.inputs})
    assert [output.shape for output in outputs] == [tensor.rebatched.shape for tensor in case.outputs]


def test_near_ties_cancellation_and_nan_are_rejected():
    draft = Draft(np.random.default_rng(0), 18, "float32", dynamic=False)
    x = draft.input([20], "float32")
    same = draft.add("Log", draft.add("Exp", x))
    for operator, operands in [("Less", (same, x)), ("Sub", (same, x)), ("Sqrt", (x,))]:
        with pytest.raises(Rejected):
            draft.add(operator, *operands)


def test_a_fault_is_found_and_shrunk_to_its_node():
    def convert(case):
        model = case.model()
        for node in model.graph:
            node.op_type = "Sub" if node.op_type == "Add" else node.op_type
        return model

    def is_wrong(case):
        return run_trial(case, convert, consumer("cpu")).verdict == "wrong"

    case = next(filter(is_wrong, map(generate, range(50))))
    assert operators(shrink(case, is_wrong).model()) == ["Add"]


@pytest.mark.parametrize("name", ["tensorrt-strong-fp16", "tensorrt-strong-bf16"])
def test_half_precision_pipelines_keep_the_values_of_graphs_with_layers(name):
    pipeline = passes.load_pipeline(name)
    cases = (suited_to(pipeline, generate_any(seed, may_be_dynamic=True)) for seed in range(60))
    layered = [case for case in cases if not LAYERS.isdisjoint(operators(case.model()))]
    outcomes = [run_trial(case, converter(pipeline), consumer("cpu")) for case in layered]
    assert len(outcomes) > 8 and [str(each) for each in outcomes if each.breaks_promise] == []
