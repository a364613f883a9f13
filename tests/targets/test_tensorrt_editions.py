"""Classic TensorRT cannot be installed, so its results run on ONNX Runtime. What RTX has too is built."""

import ml_dtypes
import numpy as np
import onnx_ir as ir
import pytest

import passes
from passes.consumers import ConsumerError
from tests.lowerings.harness import Const, floats, normal, single_node
from tests.support import assert_equivalent, assert_valid, consumer, operators, parse

CLASSIC = ("11", "10.13", "10.6")
BOXES = np.abs(normal(2, 9, 4))
LIMITS = Const([3]), Const([0.3], np.float32)
FLOAT8 = ml_dtypes.float8_e4m3fn


def convert(model, edition, **declared):
    return passes.run(model, "tensorrt-strong", target=f"tensorrt@{edition}".rstrip("@"), **declared).model


def attributes(model, operator):
    (node,) = (node for node in model.graph if node.op_type == operator)
    return {name: attribute.value for name, attribute in node.attributes.items()}


ONLY_CLASSIC = {
    "NonZero": single_node("NonZero", floats(0, 1, 0, 2).reshape(2, 2)),
    "NonMaxSuppression": single_node(
        "NonMaxSuppression", BOXES, normal(2, 1, 9), *LIMITS, Const([0], np.float32)
    ),
    "RoiAlign": single_node(
        "RoiAlign", normal(1, 2, 5, 5), floats(0, 0, 3, 4)[None], np.zeros(1, int), sampling_ratio=2, opset=21
    ),
    "DeformConv": single_node(
        "DeformConv", normal(1, 2, 3, 3), Const(normal(1, 2, 2, 2)), normal(1, 8, 2, 2)
    ),
    "ScatterElements": single_node(
        "ScatterElements", normal(3), np.array([-1, 2]), normal(2), reduction="max"
    ),
}


@pytest.mark.parametrize("name", ONLY_CLASSIC)
def test_classic_keeps_what_rtx_lacks(name):
    model, feeds = ONLY_CLASSIC[name]
    for edition in CLASSIC:
        converted = convert(model, edition)
        assert operators(converted).count(name) == 1
        assert_equivalent(model, converted, feeds)
    for edition in ("rtx", ""):
        report = passes.check(model, "tensorrt-strong", target=f"tensorrt@{edition}".rstrip("@"))
        assert name in [obstacle.operator for obstacle in report.fixable]


def test_suppression_reaches_classic_as_one_class_with_a_threshold():
    scores = normal(2, 3, 9)
    scores[0, 1] = [-np.inf] * 8 + [-3]
    model, feeds = single_node("NonMaxSuppression", BOXES, scores, *LIMITS)
    converted = convert(model, "11")
    (node,) = (node for node in converted.graph if node.op_type == "NonMaxSuppression")
    assert (node.inputs[1].shape, node.inputs[4].const_value.numpy()) == ([6, 1, 9], 0)  # Scores are ranks.
    assert_equivalent(model, converted, feeds)


def test_finite_scores_reach_classic_as_they_are():
    model, feeds = single_node("NonMaxSuppression", BOXES, -np.abs(normal(2, 1, 9)), *LIMITS)
    converted = passes.run(model, "tensorrt-strong", target="tensorrt@11", input_ranges={"x1": (-9, 9)}).model
    (node,) = converted.graph
    assert node.inputs[4].const_value.numpy() == -np.inf
    assert_equivalent(model, converted, feeds)


def test_more_boxes_than_classic_considers_stay_native_only_if_the_user_says_so():
    model, _ = single_node("NonMaxSuppression", normal(1, 8400, 4), normal(1, 1, 8400), *LIMITS)
    assert "NonMaxSuppression" not in operators(convert(model, "11"))
    options = {"legalize": {"max_nms_boxes": 8400}}
    raised = passes.load_pipeline("tensorrt-strong", target="tensorrt@11", options=options)
    assert "NonMaxSuppression" in operators(passes.run(model, raised).model)


@pytest.mark.parametrize(
    ("edition", "opset"), [("rtx", 26), ("", 25), ("11", 25), ("10.13", 23), ("10.6", 22)]
)
def test_an_edition_has_its_own_opsets_and_operators(edition, opset):
    model = parse(
        "g (float[2, 4] x, float[4] w) => (float[2, 4] y) { n = RMSNormalization(x, w)  y = Swish(n) }", 26
    )
    converted = convert(model, edition)
    assert converted.opset_imports[""] == opset
    assert (operators(converted) == ["RMSNormalization", "Swish"]) == (opset > 23)
    assert "RMSNormalization" not in operators(converted) or opset > 23
    feeds = {"x": normal(2, 4), "w": normal(4)}
    assert_equivalent(model, converted, feeds, on="cpu" if edition in CLASSIC else "tensorrt")


def test_defaults_are_spelled_as_the_parser_needs_them():
    assert attributes(convert(single_node("Trilu", normal(3, 3))[0], ""), "Trilu") == {"upper": 1}
    for opset, mode in ((18, "bilinear"), (22, "linear")):
        sampling, _ = single_node(
            "GridSample", normal(1, 1, 3, 3), normal(1, 2, 2, 2), mode=mode, opset=opset
        )
        converted = convert(sampling, "")
        assert attributes(converted, "GridSample") == {}
        assert not passes.LegalizePass(target="tensorrt")(converted).modified
    scatter, _ = single_node("ScatterND", normal(3), np.array([[1]]), normal(1), reduction="none")
    assert attributes(convert(scatter, "10.6"), "ScatterND") == {}


def exported(body, **weights):
    """As ModelOpt writes it: at an opset that has no narrow floats, and with uint8 declared for them."""
    model = parse(f"""<ir_version: 10, opset_import: ["": 21, "trt": 1]>
        g (float16[4, 64] x) => (float16[4, 64] y) <float16 s = {{11878}}, float f = {{0.1}}, uint8[4, 64] q>
        {{ {body}  y = MatMul(a, b) }}""")
    for node in model.graph:
        for value in (value for value in node.inputs if value.name in weights and not value.is_initializer()):
            value.const_value = ir.tensor(weights[value.name], name=value.name)
            model.graph.register_initializer(value)
    return model


MODELOPT = {
    "fp8": exported(
        """q = trt.TRT_FP8QuantizeLinear(x, s)  a = trt.TRT_FP8DequantizeLinear(q, s)
        k = trt.TRT_FP8QuantizeLinear(w, s)  b = trt.TRT_FP8DequantizeLinear(k, s)""",
        w=normal(64, 64).astype(np.float16),
    ),
    "int4": exported(
        "a = Relu(x)  b = trt.TRT_INT4DequantizeLinear<axis = 0, block_size = 64>(w, ws)",
        w=np.ones((64, 64), ml_dtypes.int4),
        ws=np.ones((1, 64), np.float16),
    ),
    "int4 under ONNX's name": exported(
        "a = Relu(x)  b = trt.DequantizeLinear<axis = 0, block_size = 64>(w, ws)",
        w=np.ones((64, 64), ml_dtypes.int4),
        ws=np.ones((1, 64), np.float16),
    ),
    "mxfp8": exported(
        """q, e = trt.TRT_MXFP8DynamicQuantize<axis = -1, block_size = 32, output_dtype = 17>(x)
        a = trt.TRT_MXFP8DequantizeLinear<axis = -1, block_size = 32, output_dtype = 10>(q, e)
        b = trt.TRT_MXFP8DequantizeLinear<axis = 0, block_size = 32, output_dtype = 10>(w, ws)""",
        w=normal(64, 64).astype(FLOAT8),
        ws=np.full((2, 64), 127, np.uint8),
    ),
    "nvfp4": exported(
        """q, e = trt.TRT_FP4DynamicQuantize<axis = -1, block_size = 16, scale_type = 17>(x, f)
        qs = DequantizeLinear(e, s)  a = DequantizeLinear<axis = -1, block_size = 16>(q, qs)
        ks = DequantizeLinear(ws, s)  b = DequantizeLinear<axis = 0, block_size = 16>(w, ks)""",
        w=normal(64, 64).astype(ml_dtypes.float4_e2m1fn),
        ws=np.ones((4, 64), FLOAT8),
    ),
}


@pytest.mark.parametrize("name", MODELOPT)
def test_modelopts_operators_pass_through(name):
    model = MODELOPT[name]
    for edition in ("", "10.13"):
        converted = convert(model, edition)
        assert operators(converted) == operators(model)
        assert_valid(converted)
    # The engine builds, and then there is nothing to compute its values on.
    with pytest.raises(ConsumerError, match=r"^(?!the (parser|builder) refused).*trt"):
        consumer("tensorrt").run(converted, {"x": normal(4, 64)})
    assert passes.check(model, "tensorrt-strong", target="tensorrt@10.6").ok == (
        name not in ("mxfp8", "nvfp4")
    )
