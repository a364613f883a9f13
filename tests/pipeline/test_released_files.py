"""Files that version 0.1.0 shipped or showed in its manual, kept in release_0_1/, mean what they did."""

from pathlib import Path

import pytest
from ruamel.yaml import YAML

import passes
from ir_tools.dtypes import TYPES_BY_NAME
from passes.targets.files import load_target
from tests.support import assert_equivalent, parse

RELEASE = Path(__file__).with_name("release_0_1")
COMMON = "repair-types fold-constants infer-types canonicalize-batchnorm simplify"
WEB = f"{COMMON} fix-sizes narrow-int64 legalize"
"""Those that extend a shipped pipeline gain its new passes."""
PIPELINES = {
    "webgl": ("webgl", f"{COMMON} narrow-int64 legalize"),
    "tvm": ("tvm", f"{COMMON} legalize"),
    "tensorrt-strong": ("tensorrt", f"{COMMON} legalize"),
    "tensorrt-strong-fp16": ("tensorrt", f"{COMMON} fix-sizes to-float16 legalize"),
    "my-npu": ("my-npu", f"{WEB} shorten-names"),
    "manual-float16": ("tensorrt", f"{COMMON} fix-sizes to-float16 legalize"),
    "manual-inline-target": ("my-npu", "legalize"),
    "manual-own-runtime": ("my-npu", WEB),
    "manual-short-names": ("webgl", f"{WEB} shorten-names"),
}


@pytest.mark.parametrize("path", sorted(RELEASE.glob("*.yaml")), ids=lambda path: path.stem)
def test_a_pipeline_has_the_same_target_and_passes(path):
    pipeline = passes.load_pipeline(path)
    assert (pipeline.target.name, " ".join(stage.name for stage in pipeline.stages)) == PIPELINES[path.stem]


def types(names):
    return {TYPES_BY_NAME[name] for name in names or ()}


def written_faults(owner):
    return [
        (fault.get("when"), fault["reason"].split(), fault.get("remedy", "").split())
        for fault in owner.get("faults", ())
    ]


def read_faults(owner):
    return [(each.when and each.when.text, each.reason.split(), each.remedy.split()) for each in owner.faults]


@pytest.mark.parametrize("path", sorted(RELEASE.glob("targets/*.yaml")), ids=lambda path: path.stem)
def test_a_target_holds_what_is_written(path):
    written, target = YAML(typ="safe").load(path), load_target(path)
    assert target.types == (types(written.get("types")) or set(TYPES_BY_NAME.values()))
    assert target.interface_types == (types(written.get("interface_types")) or target.named_types)
    assert target.constant_types == (types(written.get("constant_types")) or target.named_types)
    assert (target.static_shapes, target.limits) == ("static_shapes" in written, written.get("limits", {}))
    assert (target.consumer, read_faults(target)) == (written.get("consumer"), written_faults(written))
    assert list(target.hazards) == list(written.get("hazards", ()))
    assert list(target.operators) == list(written["operators"])
    for name, details in written["operators"].items() if isinstance(written["operators"], dict) else ():
        support, listed = target.operators[name], (details := details or {}).get("types")
        expected = {k: types(v) for k, v in listed.items()} if isinstance(listed, dict) else types(listed)
        assert (support.declared_types, list(support.constant)) == (expected, details.get("constant", []))
        assert read_faults(support) == written_faults(details)


@pytest.mark.parametrize("name", ["webgl", "tvm", "tensorrt"])
def test_a_released_target_converts_the_example(name, workspace):
    model = parse(Path("examples/sentiment.onnxtxt").read_text())
    result = passes.run(model, "webgl", target=RELEASE / f"targets/{name}.yaml", dims={"batch": 1})
    assert_equivalent(model, result.model, {"ids": [[0, 1, 2, 3, 4, 0]]})


def test_a_copy_of_webgl_is_still_split_for_the_browser(workspace):
    partition = passes.split("refused.onnx", "webgl", target=RELEASE / "targets/webgl.yaml")
    assert partition.web_provider == "webgl"
    assert "wasm" in {stage.backend for stage in partition.stages}


@pytest.mark.parametrize(
    "text",
    [
        "extends: tvm\npasses: [legalize: {max_texture_size: 8192}]",
        "target: {consumer: cpu, operators: [Relu]}",
        "target:\n  types:\n  faults:\n  hazards:\n  limits:\n  operators: {Relu: {constant: , faults: }}",
    ],
)
def test_what_else_was_accepted(text, tmp_path):
    (tmp_path / "mine.yaml").write_text(text)
    assert passes.check(parse("g (float[2] x) => (float[2] y) { y = Relu(x) }"), tmp_path / "mine.yaml").ok
