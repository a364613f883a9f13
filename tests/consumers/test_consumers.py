import importlib.util
import os
import signal
import urllib.error
import urllib.request

import numpy as np
import onnx_ir as ir
import pytest

from passes.consumers import CONSUMERS, ConsumerError, browser, open_consumer
from passes.errors import UsageError
from tests.support import assert_same, consumer, parse

DIFFERENCE = """
g (float[2] a, float[2] b) => (float[2] d, bool[2] less) {
    d = Sub(a, b)
    less = Less(a, b)
}"""
FEEDS = {"b": np.array([1, 5]), "a": np.array([4, 2]), "unused": np.array(0)}
EXPECTED = [np.array([3.0, -3.0]), np.array([False, True])]

ENDLESS = """
g (bool go, float x) => (float y) {
    y = Loop("", go, x) <body = b (int64 i, bool c, float v) => (bool again, float w) {
        again = Identity(c)
        w = Neg(v)
    }>
}"""


@pytest.mark.parametrize("name", CONSUMERS)
def test_a_consumer_reports_a_refusal_and_then_runs_the_next_model(name):
    unknown = '<ir_version: 8, opset_import: ["": 12, "x": 1]> g (float[2] a) => (float[2] y) {y = x.Odd(a)}'
    with pytest.raises(ConsumerError, match=r"Odd|(?i:plugin)"):
        consumer(name).run(parse(unknown), FEEDS)
    execution = consumer(name).execute(parse(DIFFERENCE, opset=12 if name == "webgl" else 13), FEEDS)
    assert_same(execution.outputs, EXPECTED)
    assert [output.dtype for output in execution.outputs] == [np.float32, np.bool_]
    assert execution.seconds > 0


def test_tensorrt_says_whether_the_engine_ran():
    model = parse("g (float[N] a) => (float[N] y) {y = Neg(a)}")
    execution = consumer("tensorrt").execute(model, FEEDS)
    assert_same(execution.outputs, [[-4, -2]])
    assert "on the GPU" in execution.runtime or "no GPU" in execution.caveat


def test_the_reference_evaluator_runs_what_onnx_runtime_cannot():
    model = parse("g (bfloat16[2] a) => (bfloat16[2] y) {y = Neg(a)}")
    execution = consumer("cpu").execute(model, FEEDS)
    assert "reference" in execution.runtime
    assert_same(execution.outputs, [[-4.0, -2.0]])


def test_external_weights_reach_the_consumer_and_stay_external(tmp_path):
    model = parse("g (float[2] a) => (float[2] y) <float[2] w = {1, 2}> {y = Add(a, w)}")
    ir.save(model, tmp_path / "m.onnx", external_data="m.data", size_threshold_bytes=0)
    model = ir.load(tmp_path / "m.onnx")
    assert_same(consumer("cpu").run(model, FEEDS), [[5, 4]])
    assert isinstance(model.graph.initializers["w"].const_value, ir.ExternalTensor)


@pytest.mark.parametrize(
    ("kind", "body", "expected"),
    [
        ("uint8", "y = MatMulInteger(x, w)", 4 * 255 * 127),
        ("uint8", 'y = MatMulInteger(x, w, "", one)', 4 * 255 * 126),
        ("int8", "y = MatMulInteger(x, w)", 4 * 127 * 127),
        ("uint8", "q = QLinearMatMul(x, s, zero, w, s, one, large, zero)  y = Cast<to = 6>(q)", 129),
        ("float", "f = com.microsoft.DynamicQuantizeMatMul(x, w, s)  y = Cast<to = 6>(f)", 4 * 255 * 127),
    ],
)
def test_integer_products_do_not_saturate_on_the_cpu(tmp_path, kind, body, expected):
    model = parse(f"""<ir_version: 8, opset_import: ["": 13, "com.microsoft": 1]>
        g ({kind}[1,4] x) => (int32[1,1] y)
        <int8[4,1] w = {{127, 127, 127, 127}}, int8 one = {{1}}, uint8 zero = {{0}}, float s = {{1}},
         float large = {{1000}}> {{ {body} }}""")
    ir.save(model, tmp_path / "m.onnx", external_data="m.data", size_threshold_bytes=0)
    execution = consumer("cpu").execute(
        tmp_path / "m.onnx", {"x": np.full((1, 4), 127 if kind == "int8" else 255)}
    )
    assert (execution.runtime.startswith("ONNX Runtime"), execution.outputs[0].item()) == (True, expected)


def test_a_missing_feed_is_named():
    with pytest.raises(ConsumerError, match="input 'b'"):
        consumer("cpu").run(parse(DIFFERENCE), {"a": FEEDS["a"]})


def test_a_hang_and_a_crash_each_cost_one_model():
    with open_consumer("cpu", timeout=1) as cpu:
        with pytest.raises(ConsumerError, match="no answer in 1 s"):
            cpu.run(parse(ENDLESS), {"go": True, "x": 1})
        cpu.timeout = 60
        cpu.start()
        os.kill(cpu._worker.pid, signal.SIGTERM)
        with pytest.raises(ConsumerError, match="crashed"):
            cpu.run(parse(DIFFERENCE), FEEDS)
        assert_same(cpu.run(parse(DIFFERENCE), FEEDS), EXPECTED)


def test_a_missing_consumer_gives_its_install_command(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match="pip install apache-tvm"), open_consumer("tvm"):
        pass


def test_a_missing_npm_package_gives_its_install_command(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv(browser.PACKAGE_VARIABLE, raising=False)
    with pytest.raises(UsageError, match=f"npm install --prefix {tmp_path}"), open_consumer("webgl"):
        pass


def test_the_server_gives_out_only_the_mounted_folder(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "main.mjs").write_text("export {}")
    (tmp_path / "private").write_text("no")
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    with browser.serve({"site": tmp_path / "site"}) as url:
        with fetch(f"{url}site/main.mjs") as response:
            assert response.headers["Content-Type"] == "text/javascript"
        for address in (f"{url}site/../private", f"{url[:-2]}/site/main.mjs"):
            with pytest.raises(urllib.error.HTTPError, match="404") as refusal:
                fetch(address)
            refusal.value.close()
