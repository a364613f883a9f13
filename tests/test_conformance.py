import re
import sys

from conformance import random_targets
from conformance.__main__ import main
from passes.probing.conformance import node_tests


def test_the_subset_has_its_parameters_frozen_and_its_ranges_from_the_data():
    tests = {test.name: test for test in node_tests()}
    assert len(tests) >= 1240 and not any("_expanded" in name for name in tests)
    assert list(tests["test_reshape_one_dim"].feeds) == ["data"]
    assert tests["test_gather_elements_0"].input_ranges == {"indices": (0, 1)}


def test_the_command_scores_a_pipeline(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["conformance", "--pipeline", "webgl", "--only", "test_non[zx]*"])
    assert main() == 0
    assert "test_nonzero_example refused" in capsys.readouterr().out
    monkeypatch.setattr(sys, "argv", ["conformance", "--consumer", "webgl", "--only", "test_erf"])
    assert main() == 1
    assert "1 fails" in capsys.readouterr().out


def test_a_random_target_has_the_essential_operators_and_others_by_its_seed():
    first, second = (set(random_targets.random_target(seed)["operators"]) for seed in (0, 1))
    assert random_targets.random_target(0) == random_targets.random_target(0)
    assert first != second and len(first) == len(second) and first & second >= {*random_targets.ESSENTIAL}


def test_random_targets_give_right_values_or_refusals(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["random_targets", "--seeds", "0:6", "--cases", "25"])
    status, out = random_targets.main(), capsys.readouterr().out
    assert status == 0, out
    assert int(re.search(r"(\d+) ok", out)[1]) >= 50


def test_a_circle_through_the_loop_in_a_definition_ends():
    (test,) = (test for test in node_tests() if test.name == "test_compress_1")
    assert [verdict for verdict, _ in random_targets.outcomes(224, [test])] == ["refused"]
