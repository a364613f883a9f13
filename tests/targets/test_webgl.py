"""The backend's faults between nodes, its limits, and the problems that users came with, in a browser."""

import numpy as np
import onnx_ir as ir
import pytest

import passes
from ir_tools.symbolic import element_count
from passes.consumers import ConsumerError
from tests.lowerings.harness import Const, convert, normal, single_node
from tests.support import assert_equivalent, operators, parse, with_weights


def feeds_for(model):
    return {value.name: normal(*value.shape, seed=index) for index, value in enumerate(model.graph.inputs)}


WRONG_UNCONVERTED = {
    "a unary operator after a view": with_weights(
        "g (float[2, 6] x) => (float[4, 3] y) <int64[2] s = {4, 3}> { r = Reshape(x, s)  y = Tanh(r) }"
    ),
    "equal shapes after a view": with_weights(
        "g (float[2, 3, 2] x, float[2, 6] z) => (float[2, 6] y) { r = Flatten(x)  y = Sub(r, z) }"
    ),
    "a fused output before one that is read": with_weights(
        """g (float[1, 1, 3, 3] x, float[2, 1, 1, 1] w) => (float[1, 2, 3, 3] a, float[1, 1, 3, 3] b,
            float[1, 1, 3, 3] c) {
            v = Conv<kernel_shape = [1, 1]>(x, w)  a = Relu(v)  b = Tanh(x)  c = Neg(b) }""",
        w=(2, 1, 1, 1),
    ),
    "two Gemms": with_weights(
        """g (float[3, 3] x, float[3, 3] w, float[3] c) => (float[3, 3] a, float[3, 3] b) {
            a = Gemm(x, w, c)  b = Gemm<transB = 1, alpha = 2.0>(x, w, c) }""",
        w=(3, 3),
    ),
    "two Convs, one fused": with_weights(
        """g (float[1, 2, 4, 4] x, float[2, 2, 1, 1] w) => (float[1, 2, 4, 4] y) {
            a = Conv<kernel_shape = [1, 1]>(x, w)  r = Relu(a)  y = Conv<kernel_shape = [1, 1]>(r, w) }""",
        w=(2, 2, 1, 1),
    ),
    "a fused Conv that is an output": with_weights(
        """g (float[1, 2, 4, 4] x, float[2, 2, 1, 1] w) => (float[1, 2, 4, 4] a, float[1, 2, 4, 4] r) {
            a = Conv<kernel_shape = [1, 1]>(x, w)  r = Relu(a) }""",
        w=(2, 2, 1, 1),
    ),
    "a Conv weight with another reader": with_weights(
        """g (float[1, 2, 3, 3] x, float[3, 2, 3, 3] w) => (float[1, 3, 1, 1] a, float[3, 2, 3, 3] b) {
            a = Conv<kernel_shape = [3, 3]>(x, w)  b = Mul(x, w) }""",
        w=(3, 2, 3, 3),
    ),
    "one shader for two types": with_weights(
        """g (float[4] x) => (float[4] y) {
            t = Tanh(x)  f = Floor(t)  i = Cast<to = 6>(f)  j = Add(i, i)
            k = Cast<to = 1>(j)  y = Add(k, x) }"""
    ),
    "a very negative maximum": with_weights(
        """g (float[1, 1, 4, 4] x) => (float[1, 1, 3, 3] y) <float k = {1e6}> {
            low = Sub(x, k)  y = MaxPool<kernel_shape = [2, 2]>(low) }"""
    ),
}


@pytest.mark.parametrize("name", WRONG_UNCONVERTED)
def test_a_fault_is_real_and_is_routed_around(name):
    model = WRONG_UNCONVERTED[name]
    feeds = feeds_for(model)
    with pytest.raises(
        (AssertionError, ConsumerError), match=r"Not equal to tolerance|Failed to compile shader"
    ):
        assert_equivalent(model, model, feeds, on="webgl")
    assert_equivalent(model, passes.run(model, "webgl").model, feeds, on="webgl")


def test_outputs_that_are_constants_inputs_or_read_again():
    model = parse("""g (float[3] x) => (float[3] same, int64[1] size, float[3] a, float[3] b, float[3] c) {
        same = Identity(x)  size = Shape(x)  a = Neg(x)  b = Identity(a)  c = Exp(b) }""")
    assert_equivalent(model, passes.run(model, "webgl").model, feeds_for(model), on="webgl")


def test_seven_axes_are_merged_away():
    model = parse("""g (float[4, 96] x) => (float[384] y)
        <int64[7] s = {2, 2, 2, 3, 2, 4, 2}, int64[1] flat = {-1}, float[2, 1] k = {1, 2}> {
        r = Reshape(x, s)  t = Transpose<perm = [6, 1, 0, 3, 5, 2, 4]>(r)
        m = Mul(t, k)  y = Reshape(m, flat) }""")
    assert_equivalent(model, passes.run(model, "webgl").model, feeds_for(model), on="webgl")


@pytest.mark.parametrize(
    ("operator", "operands", "attributes"),
    [
        ("Gather", [Const(normal(700, 9)), np.array([0, 699, -3])], {}),
        ("Gather", [Const(normal(9001)), np.array([0, 9000, 4500, 4499, -2])], {}),
        ("Gemm", [normal(2, 9), Const(normal(1500, 9))], {"transB": 1}),
        ("Conv", [normal(1, 4, 30, 30), Const(normal(2, 4, 3, 3))], {"pads": [1] * 4}),
    ],
)
def test_what_exceeds_a_texture_is_split(operator, operands, attributes):
    model, feeds = single_node(operator, *operands, **attributes)
    converted = passes.run(
        model, passes.load_pipeline("webgl", options={"legalize": {"max_texture_size": 64}})
    ).model
    values = [*converted.graph.initializers.values(), *(v for node in converted.graph for v in node.outputs)]
    assert max(map(element_count, values)) <= 64 * 64
    assert len(converted.graph) > 2
    assert_equivalent(model, converted, feeds, on="webgl")


def test_a_resize_needs_no_larger_texture_than_its_result():
    model, feeds = single_node(
        "Resize", normal(1, 4, 16, 16), None, Const([1, 1, 2, 2], np.float32), mode="cubic"
    )
    small = passes.load_pipeline("webgl", options={"legalize": {"max_texture_size": 64}})
    assert_equivalent(model, passes.run(model, small).model, feeds, on="webgl")


def test_hard_swish_gives_its_factor_to_the_layer_before():
    model = with_weights(
        """g (float[1, 2, 4, 4] x, float[3, 2, 1, 1] w) => (float[1, 3, 4, 4] y) {
            c = Conv(x, w)  y = HardSwish(c) }""",
        14,
        w=(3, 2, 1, 1),
    )
    converted = passes.run(model, "webgl").model
    assert operators(converted) == ["Conv", "Clip", "Clip", "Add", "Mul"]
    assert_equivalent(model, converted, {"x": normal(1, 2, 4, 4) * 3}, on="webgl")


@pytest.mark.parametrize(
    "reader",
    [
        "i = ArgMax<keepdims = 0>(x)  y = Gather(w, i)",
        "i = ArgMax<keepdims = 0>(x)  e = Gather(x, i)  y = Mul(x, e)",
        *(f"y = {operator}(x, s)" for operator in ("Add", "Div", "Max", "PRelu")),
        "y = Sub(s, x)",
        "t = Abs(s)  e = Exp(x)  y = Pow(e, t)",
        "i = Cast<to = 9>(s)  j = Cast<to = 9>(x)  k = And(i, j)  y = Cast<to = 1>(k)",
        "t = ReduceMax(s)  y = Add(x, t)",
        "c = Less(x, s)  y = Where(c, s, x)",
        "t = Exp(s)  u = Add(t, s)  y = Mul(x, u)",
        "t = Shape(x)  y = Expand(s, t)",
    ],
)
def test_a_tensor_that_was_reshaped_to_a_scalar_can_be_read(reader):
    text = f"""g (float[3] x, float[1] one, float[3, 3] w) => (float[3] y) {{ s = Squeeze(one)  {reader} }}"""
    model = with_weights(text, 14, w=(3, 3))
    assert_equivalent(model, passes.run(model, "webgl").model, feeds_for(model), on="webgl")


def test_an_axis_longer_than_any_texture():
    model = parse("""g (float[1, 50257] x) => (float[1, 50257] p, int64[1, 1] best) {
        p = Softmax(x)  best = ArgMax<axis = 1>(x) }""")
    assert_equivalent(model, passes.run(model, "webgl").model, feeds_for(model), on="webgl")


@pytest.mark.parametrize(
    ("operator", "operands"),
    [
        ("CumSum", [normal(4096), Const(0)]),
        ("Trilu", [normal(700, 700)]),
        ("Where", [normal(700, 700) > 0, normal(700, 700), normal(700, 1)]),
        ("Resize", [normal(1, 1, 400, 400), None, Const([1, 1, 2, 2], np.float32)]),
    ],
)
def test_constants_stay_linear_in_an_axis(operator, operands):
    converted = convert(*single_node(operator, *operands)).model
    assert ir.to_proto(converted).ByteSize() < 60_000


def test_a_generator_with_int64_leftovers():
    model = with_weights(
        """g (float[1, 2, 4, 4] x, float[2] scale, float[2] bias, float[2] mean) => (float[1, 128] y)
        <int64 num_batches_tracked = {390000}, float[2] var = {1, 2}, float[4] scales = {1, 1, 2, 2},
         int64 zero = {0}, int64[1] axes = {0}, int64[1] rest = {-1}> {
            n = BatchNormalization(x, scale, bias, mean, var)
            up = Resize<mode = "linear">(n, "", scales)
            shape = Shape(up)  batch = Gather(shape, zero)  first = Unsqueeze(batch, axes)
            wanted = Concat<axis = 0>(first, rest)  y = Reshape(up, wanted) }""",
        opset=13,
        scale=(2,),
        bias=(2,),
        mean=(2,),
    )
    converted = passes.run(model, "webgl").model
    assert "num_batches_tracked" not in converted.graph.initializers
    assert_equivalent(model, converted, feeds_for(model), on="webgl")


def test_a_detection_grid_whose_expand_says_minus_one():
    text = """g (float[3, 4] x) => (float[3, 4] y)
        <int64 zero = {0}, int64 one = {1}, int64[2] wanted = {3, %d}> {
        shape = Shape(x)  width = Gather(shape, one)  columns = Range(zero, width, one)
        grid = Expand(columns, wanted)  offsets = Cast<to = 1>(grid)  y = Add(x, offsets) }"""
    result, valid = passes.run(parse(text % -1), "webgl"), parse(text % 1)
    assert any("keep this axis" in note.text for note in result.report.notes)
    assert operators(result.model) == ["Add"]
    assert_equivalent(valid, result.model, feeds_for(valid), on="webgl")


def test_a_size_that_depends_on_data_is_refused_by_its_cause_alone():
    model = parse("""g (float[5] x) => (float[1, n] y) {
        [find] where = NonZero(x)  picked = Gather(x, where)  y = Erf(picked) }""")
    with pytest.raises(passes.ConversionError) as refusal:
        passes.run(model, "webgl")
    assert [(o.operator, o.node) for o in refusal.value.obstacles] == [("NonZero", "find")]


@pytest.mark.parametrize(
    ("shape", "flag"), [("batch, 3", "--dim batch=SIZE"), ("?, 3", "--input-shape x:SIZE,3")]
)
def test_a_dynamic_axis_is_refused_with_the_flag_to_add(shape, flag):
    with pytest.raises(passes.ConversionError, match=flag):
        passes.run(parse(f"g (float[{shape}] x) => (float[{shape}] y) {{ y = Relu(x) }}"), "webgl")


def test_token_ids_and_a_mask_need_no_declared_range():
    model = with_weights(
        """g (int64[1, 3] ids, int64[1, 3] mask, float[50, 4] table) => (float[1, 3, 4] y)
            <int64[1] last = {2}> {
            e = Gather(table, ids)  column = Unsqueeze(mask, last)
            m = Cast<to = 1>(column)  y = Mul(e, m) }""",
        opset=13,
        table=(50, 4),
    )
    converted = passes.run(model, "webgl").model
    assert [value.dtype for value in converted.graph.inputs] == [ir.DataType.INT32, ir.DataType.FLOAT]
    assert_equivalent(model, converted, {"ids": [[49, 0, -1]], "mask": [[1, 0, 1]]}, on="webgl")


def test_nodes_may_share_a_name():
    text = "g (float[3] x) => (float[3] y) { [%s] a = Neg(x)  [twin] y = Exp(a) }"
    valid = parse(text % "other")
    assert_equivalent(valid, passes.run(parse(text % "twin"), "webgl").model, feeds_for(valid), on="webgl")


def test_zero_to_a_small_power_is_zero():
    model = parse("g (float[3] x) => (float[3] y) <float p = {0.01}> { r = Relu(x)  y = Pow(r, p) }")
    assert_equivalent(model, passes.run(model, "webgl").model, {"x": [-1, 0, 2]}, on="webgl")


def test_a_window_of_fixed_length_may_start_where_the_data_says():
    model = parse("""g (float[9, 2] x, int64 at) => (float[?, 2] rows, int64[?] positions)
        <int64 one = {1}, int64 three = {3}, int64[1] axes = {0}> {
        stop = Add(at, three)  first = Unsqueeze(at, axes)  last = Unsqueeze(stop, axes)
        rows = Slice(x, first, last, axes)  positions = Range(at, stop, one) }""")
    converted = passes.run(model, "webgl", input_ranges={"at": (0, 6)}).model
    assert_equivalent(model, converted, {"x": normal(9, 2), "at": 6}, on="webgl")
    with pytest.raises(passes.ConversionError, match="may be cut short"):
        passes.run(model, "webgl", input_ranges={"at": (0, 7)})


def with_quantized_weights():
    model = parse("""g (float[600, 600] x, int8[600, 600] w) => (float[600, 600] y) <float scale = {0.01}> {
        t = Tanh(x)  d = DequantizeLinear(w, scale)  y = Add(t, d) }""")
    weight = model.graph.inputs.pop()
    weight.const_value = ir.tensor(np.random.default_rng(0).integers(-128, 128, (600, 600), np.int8))
    model.graph.register_initializer(weight)
    return model


@pytest.mark.parametrize(
    "model",
    [
        parse("g (float[2] x) => (float[2] y, float[2] k) <float[2] k = {5, 7}> { y = Tanh(x) }"),
        parse("g (float[1] x) => (float[1] y, int64 count) { y = Tanh(x)  count = Size(x) }"),
        parse("""g (float[1] x) => (float[1] y, float k, bool[2] b) <float k = {3}, bool[2] b = {0, 1}> {
            y = Tanh(x) }"""),
        with_quantized_weights(),
    ],
    ids=["a constant output", "a size", "a scalar and booleans", "quantized weights"],
)
def test_a_constant_outlasts_the_first_run(model):
    converted, shape = passes.run(model, "webgl").model, model.graph.inputs[0].shape
    for seed in range(3):
        assert_equivalent(model, converted, {"x": normal(*shape, seed=seed)}, on="webgl")
    assert ir.to_proto(passes.run(converted, "webgl").model) == ir.to_proto(converted)
