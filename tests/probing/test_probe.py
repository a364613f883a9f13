"""`probe` finds the faults that were put into a runtime, and its file converts around them."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import passes
from passes.consumers.client import Consumer
from tests.support import assert_same, operators, parse, run_cpu

OPERATORS = "Abs,Add,Clip,Div,HardSigmoid,LeakyRelu,Max,Min,Mul,ReduceL1,Relu,Reshape,Softsign,Sub,Tan"


def probe(folder, **environment):
    shutil.copy(Path(__file__).with_name("quirky.py"), folder)
    (folder / "old.yaml").write_text("operators: [Add, LeakyRelu, Relu]\nname: old\nopset: 21")
    flags = f"--consumer quirky.py:run -o quirky.yaml --operators {OPERATORS} --seconds 3 --against old.yaml"
    return subprocess.run(
        [sys.executable, "-m", "passes", "probe", *flags.split(), "--jobs", environment.pop("jobs")],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
    )


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    done = probe(folder := tmp_path_factory.mktemp("probed"), jobs="2")
    assert done.returncode == 0, done.stderr
    return folder, done.stdout + done.stderr


def test_the_result_is_right_on_the_runtime(probed, monkeypatch):
    monkeypatch.chdir(probed[0])
    model = parse("""g (float[n,3] x) => (float[n,3] y) {
        a = LeakyRelu<alpha = 0.3>(x)
        b = Softsign(a)
        c = HardSigmoid(b)
        y = LeakyRelu(c) }""")
    converted = passes.run(model, "quirky.yaml").model
    assert operators(converted).count("LeakyRelu") == 1
    feeds, runtime = {"x": np.linspace(-3, 3, 12, dtype=np.float32).reshape(4, 3)}, Consumer("quirky.py:run")
    try:
        assert_same(runtime.run(converted, feeds), run_cpu(model, feeds))
    finally:
        runtime.close()


def test_a_hang_rules_out_its_form_alone(probed):
    def converted(shape):
        model = parse(f"g (float[{shape}] x) => (float[{shape}] y) {{ y = Tan(x) }}")
        return passes.run(model, probed[0] / "quirky.yaml").model

    assert operators(converted("2,3")) == ["Tan"]
    assert [len(n.inputs[0].shape) == 5 for n in converted("2,1,2,1,2").graph if n.op_type == "Tan"] == [
        False
    ]


def test_an_attribute_is_tried_where_it_changes_the_result(probed):
    model = parse("g (float[2,3] x) => (float[2,3] y) { y = ReduceL1<noop_with_empty_axes = 1>(x) }")
    assert operators(passes.run(model, probed[0] / "quirky.yaml").model) == ["Abs"]


def test_a_dynamic_axis_that_does_not_broadcast_is_found(probed):
    def convert(other):
        text = f"g (float[n,3] a, float[{other},3] b) => (float[?,3] y) {{ y = Sub(a, b) }}"
        return passes.run(parse(text), probed[0] / "quirky.yaml").model

    assert operators(convert("n")) == ["Sub"]
    assert "Sub" not in operators(convert("m"))


def test_an_int64_that_may_wrap_is_refused_and_one_that_cannot_is_not(probed):
    model, pipeline = parse("g (int64[2] x) => (int64[2] y) { y = Add(x, x) }"), probed[0] / "quirky.yaml"
    with pytest.raises(passes.ConversionError, match="--input-range"):
        passes.run(model, pipeline)
    assert "Add" in operators(passes.run(model, pipeline, input_ranges={"x": (0, 1000)}).model)


def test_the_file_names_the_runtime_and_each_example_is_a_true_report(probed):
    folder, said = probed
    text = (folder / "quirky.yaml").read_text()
    assert "3.1" in text.splitlines()[0] and "--verify target" in text and "# LeakyRelu-1" in text
    assert "loading" not in said
    model = onnx.load(folder / "quirky-faults/LeakyRelu-1.onnx")
    arrays = dict(np.load(folder / "quirky-faults/LeakyRelu-1.npz"))
    expected = arrays.pop("expected_0")
    assert [node.op_type for node in model.graph.node] == ["LeakyRelu"] and "wrong" in model.doc_string
    assert_same(onnxruntime.InferenceSession(model.SerializeToString()).run(None, arrays), [expected])


def test_against_says_what_changed(probed):
    assert "- LeakyRelu gives wrong values in a form that old allows" in probed[1]
    assert "+ old does without these, which work in some form: Abs, Clip" in probed[1]
    assert "- Relu" not in probed[1]


def test_it_resumes_to_the_same_file_with_any_number_of_jobs(probed, tmp_path):
    calls = (probed[0] / "calls").stat().st_size
    assert probe(tmp_path, jobs="1", INTERRUPT_AT=str(calls // 2)).returncode == 130
    assert not (tmp_path / "quirky.yaml").exists()
    assert probe(tmp_path, jobs="1").returncode == 0
    assert (tmp_path / "calls").stat().st_size < calls * 1.2
    first, second = ((folder / "quirky.yaml").read_text().splitlines() for folder in (probed[0], tmp_path))
    assert first[1:] == second[1:]  # The first line has the date.
    assert not list(tmp_path.glob("*.unfinished"))


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("import no_such_sdk", "no_such_sdk"),
        ("def run(path, feeds): raise OSError('the chip is unplugged')", "the chip is unplugged"),
    ],
)
def test_a_function_that_never_works_is_bad_usage(cli, workspace, source, error):
    (workspace / "broken.py").write_text(source)
    outcome = cli("probe --consumer broken.py:run -o broken.yaml --operators Relu --opset 17")
    assert outcome.status == 2 and error in outcome.err
    assert not list(workspace.glob("broken.yaml*"))


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        ("-o x.yaml --operators Rellu", "Relu"),
        ("-o x.onnx", "must end in .yaml"),
        ("-o no/x.yaml", "no such"),
    ],
)
def test_bad_flags_are_named(cli, flags, error):
    outcome = cli(f"probe --consumer cpu {flags}")
    assert outcome.status == 2 and error in outcome.err
