"""What `verify` and `run --verify` tell someone whose comparison fails, or proves nothing."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import onnx_ir as ir
import pytest

from tests.support import parse, with_weights

pytestmark = pytest.mark.usefixtures("workspace")


def save(name, body):
    ir.save(parse(f"g (float[4] x) => (float[4] y) {{ {body} }}", 17), name)


@pytest.fixture
def pair(workspace):
    for name, operator in (("good.onnx", "Relu"), ("bad.onnx", "Abs")):
        save(name, f"a = Neg(x)  b = {operator}(a)  y = Exp(b)")


def test_the_first_wrong_value_is_found_without_a_pipeline(cli, pair):
    status, _, err = cli("verify good.onnx bad.onnx")
    assert status == 1
    assert "the first to differ is the value 'b' (from Relu)" in err
    assert err.splitlines()[-1].startswith("  help: ")


def test_an_original_from_a_pipe_is_read_once(cli, pair):
    reader, writer = os.pipe()
    os.write(writer, Path("good.onnx").read_bytes())
    os.close(writer)
    status, _, err = cli(f"verify /dev/fd/{reader} bad.onnx --pipeline examples/my-npu.yaml")
    os.close(reader)
    assert (status, "the value 'b'" in err) == (1, True)


def test_a_difference_on_the_target_alone_is_told_from_a_wrong_pass(cli):
    ir.save(parse("g (float16[64] x) => (float16[64] y) { y = Softmax(x) }", 17), "half.onnx")
    status, _, err = cli("verify half.onnx half.onnx --pipeline tvm --tolerance 0")
    assert (status, "look for the cause in tvm" in err) == (1, True)


def test_a_failure_gives_the_finding_and_then_a_remedy_that_fits_it(cli):
    np.savez("inputs.npz", ids=np.full((1, 6), 40))
    status, _, err = cli("run -p tvm model.onnx --verify --inputs inputs.npz --report r.json --report r.html")
    heading, finding, _, remedy, *_ = err.splitlines()
    assert (status, heading) == (1, "error: verification failed, so the result of tvm was not written")
    assert "the original model does not run on these inputs" in finding
    assert remedy.startswith("  help: Check the values in --inputs.")
    assert json.loads(Path("r.json").read_text())["ok"] is False
    assert '<h1 class="refused">tvm: verification failed' in Path("r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "body",
    [
        "a = Cosh(x)  n = Neg(a)  y = Sqrt(n)",
        "y = RandomUniformLike(x)",
        "a = Abs(x)  n = Neg(a)  y = Relu(n)",
    ],
)
def test_a_comparison_that_could_not_fail_is_a_failure(cli, body):
    save("same.onnx", body)
    status, _, err = cli("verify same.onnx same.onnx")
    assert (status, err.startswith("error: nothing could be compared"), "--inputs" in err) == (1, True, True)


@pytest.mark.parametrize(
    ("inputs", "start", "subject"),
    [
        ("float[64] x", "", "inputs"),
        ("int64[64] ids, float[999] table", "x = Gather(table, ids)", "weights"),
        (
            "int64[64] ids, float[64] style, float[999] table",
            "e = Gather(table, ids)  s = Div(style, k)  x = Add(e, s)",
            "inputs and weights",
        ),
    ],
)
def test_a_model_that_magnifies_rounding_blames_no_pass(cli, inputs, start, subject):
    body = f"{start}  h = Sigmoid(x)  large = Mul(h, k)  y = Sin(large)"
    text = f"g ({inputs}) => (float[64] y) <float k = {{1e6}}> {{ {body} }}"
    ir.save(with_weights(text, 17, table=(999,)), "wild.onnx")
    Path("mine.yaml").write_text("target: {operators: [Gather, Add, Sub, Mul, Div, Neg, Exp, Tanh, Sin]}")
    status, _, err = cli("run -p mine.yaml wild.onnx --verify")
    assert status == 1
    assert f"the original itself moves as much in 'y' under a rounding-size change of its {subject}" in err
    assert "the pass" not in err and "--skip" not in err


def test_an_unsteady_output_does_not_hide_a_wrong_one(cli):
    text = """g (float[64] x) => (float[64] wild, float[64] y) <float k = {{{}}}> {{
        large = Mul(x, k)  wild = Sin(large)  y = {}(x)
    }}"""
    ir.save(parse(text.format("1000000.0", "Relu")), "good.onnx")
    ir.save(parse(text.format("1000000.06", "Abs")), "bad.onnx")
    status, _, err = cli("verify good.onnx bad.onnx")
    assert (status, "as much in 'wild' under" in err, "first to differ is the value 'y'" in err) == (
        1,
        True,
        True,
    )


@pytest.mark.parametrize("words", ["run -p tvm absent.onnx --verify", "verify absent.onnx absent.onnx"])
def test_without_onnx_runtime_it_warns_before_any_work(cli, monkeypatch, words):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    first = cli(words).err.splitlines()[0]
    assert first.startswith("warning: ") and "slow" in first and "pip install onnxruntime" in first


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"arr_0": np.zeros((1, 6))}, "numpy.savez(path, **{'ids': array})"),
        ({"ids": np.zeros((1, 6), complex)}, "does not fit"),
        ({"ids": np.full((1, 6), 4)}, "'ids' holds 4, outside its declared range of 0 to 2"),
    ],
)
def test_unfit_inputs_are_bad_usage(cli, arrays, message):
    np.savez("inputs.npz", **arrays)
    status, _, err = cli("run -p tvm model.onnx --input-range ids:0,2 --verify --inputs inputs.npz")
    assert (status, message in err) == (2, True)
