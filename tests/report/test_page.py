"""The HTML report, in a real browser."""

import time
from pathlib import Path

import onnx_ir as ir
import pytest

import passes
from passes.consumers.browser import launch
from tests.support import parse

HOSTILE = "</code></svg><img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"


@pytest.fixture(scope="module")
def browser():
    with launch() as browser:
        yield browser


@pytest.fixture
def show(browser, workspace):
    page = browser.new_page()
    requests = []
    page.on("request", lambda request: requests.append(request.url))

    def show(path):
        page.goto(address := Path(path).resolve().as_uri())
        assert requests == [address], "the page must stand alone"
        return page

    yield show
    page.close()


def test_it_shows_operators_passes_rewrites_and_ranges(cli, show):
    assert cli("run -p webgl model.onnx --dim batch=1 --input-range ids:0,4 --report report.html").status == 0
    page = show("report.html")
    assert (page.title(), page.locator(".source").inner_text()) == ("webgl: converted", "model.onnx")
    before, after = page.locator("#operators tr", has_text="Gelu").locator(".bar").all()
    assert (before.inner_text(), after.inner_text()) == ("1", "0")
    assert before.locator("span").bounding_box()["width"] > after.locator("span").bounding_box()["width"]
    assert page.locator("#passes tbody tr").count() == 8
    rewrite = page.locator("#rewrites details", has_text="1 Gelu")
    rewrite.locator("summary").click()
    assert rewrite.get_by_text("activation", exact=True).is_visible()
    assert "ids" in page.locator("#proven-ranges").text_content()


def test_it_draws_an_obstacle_and_names_stay_text(cli, show):
    model = ir.load("refused.onnx")
    model.graph[1].name = model.graph.inputs[0].name = HOSTILE
    ir.save(model, "refused.onnx")
    assert cli("run -p webgl refused.onnx --report report.html").status == 1
    page = show("report.html")
    cause = page.locator("article", has_text="NonZero:")
    assert cause.locator("summary code").inner_text() == HOSTILE
    assert cause.locator("svg .obstacle .operator").text_content() == "NonZero"
    assert "output" in cause.locator("svg .neighbor .operator").all_text_contents()
    assert (page.title(), page.locator("img, script").count()) == ("webgl: refused", 0)


def test_it_stays_usable_with_10_000_obstacles(show):
    nodes = " ".join(f"[n{i}] v{i} = com.example.Unknown<seed = {i}>(x)" for i in range(10_000))
    total = f"y = Sum({', '.join(f'v{i}' for i in range(10_000))})"
    header = '<ir_version: 9, opset_import: ["": 17, "com.example": 1]>'
    report = passes.check(parse(f"{header} g (float[4] x) => (float[4] y) {{ {nodes} {total} }}"), "tvm")
    Path("report.html").write_text(report.to_html(), encoding="utf-8")
    started = time.monotonic()
    page = show("report.html")
    assert page.evaluate("document.body.scrollHeight") < 3000
    page.get_by_text("and 9,999 more").click()
    assert page.locator("article", has_text="Unknown:").locator("code").last.inner_text() == "n9999"
    assert time.monotonic() - started < 20


def test_it_stays_usable_with_10_000_rewrites(show):
    nodes = " ".join(f"[n{i}] v{i + 1} = Neg(v{i})" for i in range(10_000))
    Path("mine.yaml").write_text("target: {operators: [Mul]}")
    result = passes.run(parse(f"g (float[4] v0) => (float[4] v10000) {{ {nodes} }}"), "mine.yaml")
    Path("report.html").write_text(result.report.to_html(), encoding="utf-8")
    started = time.monotonic()
    page = show("report.html")
    assert page.evaluate("document.body.scrollHeight") < 3000
    page.get_by_text("10,000 Neg").click()
    assert page.locator("#rewrites tbody tr").count() == 10_000
    assert page.locator("#rewrites tbody tr").last.is_visible()
    assert time.monotonic() - started < 20
