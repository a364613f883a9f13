"""The descriptions of TVM and TensorRT against the consumers themselves, with no lowering in between."""

from dataclasses import replace

import pytest

from fuzz.trial import run_trial
from ir_tools.inference import infer_model
from passes.context import Context
from passes.fuzzing import Case, generate
from passes.legalization.driver import Legalizer
from passes.targets.files import load_target
from passes.targets.target import Target
from passes.workarounds import WORKAROUNDS
from tests.support import consumer


def legal_part(case: Case, target: Target) -> Case:
    """The case without the nodes that the pipeline would lower, fold, retype or work around."""
    while True:
        model = case.model()
        infer_model(model)
        legality = Legalizer(model, Context(), target).legality
        workarounds = (
            WORKAROUNDS[name](model.graph, settings, legality.ranges.sizes)
            for name, settings in target.hazards.items()
        )
        hazardous = {hazard.place for found in workarounds for hazard in found}
        kept = [
            proto
            for proto, node in zip(case.nodes, model.graph, strict=True)
            if not legality.objection(node)
            and node not in hazardous
            and not all(value.is_initializer() for value in node.inputs if value)
            and all(value.dtype in target.interface_types for value in (*node.inputs, *node.outputs) if value)
        ]
        if len(kept) == len(case.nodes):
            return case
        case = replace(case, nodes=kept)


@pytest.mark.parametrize("name", ["tvm", "tensorrt"])
def test_what_a_target_calls_legal_runs_unconverted(name):
    target = load_target(name)
    cases = [legal_part(generate(seed, dynamic=seed % 2 == 1, opset=23), target) for seed in range(20)]
    assert sum(len(case.nodes) for case in cases) > 100
    for seed, case in enumerate(cases):
        outcome = run_trial(case, Case.model, consumer(name))
        assert outcome.verdict == "ok", (seed, outcome)
