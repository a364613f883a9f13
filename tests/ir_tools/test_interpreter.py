"""What is measured on NumPy is what ONNX Runtime computes."""

import numpy as np

from ir_tools.interpreter import Interpreter
from passes.fuzzing import generate_any
from passes.verification.comparison import rms_error
from tests.support import operators, parse

ONLY_AS_LARGE = {"RoiAlign", "DeformConv", "GridSample"}
"""Their kernels read other places than the operator does, or blend them more simply."""


def differences(seeds):
    computed, wrong = 0, {}
    for seed in seeds:
        case = generate_any(seed, may_be_dynamic=True)
        if ONLY_AS_LARGE.isdisjoint(operators(model := case.model())):
            for actual, tensor in zip(Interpreter(model).run(case.feeds), case.outputs, strict=True):
                computed += actual is not None
                if actual is not None and not rms_error(actual, tensor.array) < 0.01:
                    wrong[seed] = tensor.name
    return computed, wrong


def test_random_graphs_agree_with_onnx_runtime():
    computed, wrong = differences(range(100))
    assert wrong == {} and computed > 200


def test_a_node_that_cannot_be_computed_spoils_only_its_readers():
    model = parse("""<ir_version: 10, opset_import: ["": 21, "acme": 1]>
        g (float[2] x) => (float[2] y, float[2] z) { [odd] a = acme.Odd(x)  y = Relu(a)  z = Neg(x) }""")
    interpreter = Interpreter(model)
    y, z = interpreter.run({"x": np.ones(2)})
    assert (y, z.tolist(), [node.name for node in interpreter.failures]) == (None, [-1, -1], ["odd"])
