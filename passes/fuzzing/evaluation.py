"""Runs one node of a case on ONNX Runtime."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime  # type: ignore[import-untyped]
from onnx.reference import ReferenceEvaluator

from passes.fuzzing.case import Case, all_nodes

Values = dict[str, np.ndarray]

_FRAGILE = ("RNN", "GRU", "LSTM", "Attention", "Scan", "InstanceNormalization")


class NotRunnable(Exception):
    """ONNX Runtime refuses the node, or these operands."""


def node_runner(case: Case, node: onnx.NodeProto) -> Callable[[Values], list[np.ndarray]]:
    """Its operands may have any sizes."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    model = replace(case, nodes=[node]).wrap([onnx.ValueInfoProto(name=name) for name in node.output])
    for value in model.graph.input:
        for dim in value.type.tensor_type.shape.dim:
            dim.Clear()
    names = [value.name for value in model.graph.input]
    reads = case.reads_of(node)
    hides_concat = any(each.op_type == "Concat" and each is not node for each in all_nodes([node]))
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, enable_fallback=False)
    except Exception:  # ONNX Runtime's errors share no base class.
        raise NotRunnable from None

    def run(values: Values) -> list[np.ndarray]:
        feeds = {name: np.asarray(values[name]) for name in names}
        if not _is_sound(node, [feeds.get(name, case.tensors[name].array) for name in reads]):
            raise NotRunnable
        try:
            if hides_concat and not all(array.size for array in feeds.values()):
                ReferenceEvaluator(model).run(None, feeds)  # Unlike ONNX Runtime, it checks an empty part.
            return session.run(None, feeds)
        except Exception:
            raise NotRunnable from None

    return run


def _is_sound(node: onnx.NodeProto, operands: list[np.ndarray]) -> bool:
    """On an empty operand, some kernels end the process or write nothing, and Concat takes any shape."""
    if any(_overhangs(each, array) for each in all_nodes([node]) for array in operands):
        return False
    if all(array.size for array in operands):
        return True
    if node.op_type == "Concat":
        return len({tuple(np.delete(array.shape, node.attribute[0].i)) for array in operands}) == 1
    inner = list(all_nodes([node]))
    has_no_pixels = any(0 in array.shape[2:] for array in operands)
    if has_no_pixels and any(each.op_type in ("Conv", "ConvTranspose") for each in inner):
        return False  # TensorRT refuses such a profile by itself, even for a branch that is not taken.
    return not any(each.domain or each.op_type in _FRAGILE for each in inner)


def _overhangs(node: onnx.NodeProto, image: np.ndarray) -> bool:
    """Where no window fits, ONNX has an empty result and ONNX Runtime one element."""
    settings = {attribute.name: np.array(attribute.ints) for attribute in node.attribute}
    if not node.op_type.endswith("Pool") or "kernel_shape" not in settings:
        return False
    spans = (settings["kernel_shape"] - 1) * settings.get("dilations", 1) + 1
    return image.ndim == len(spans) + 2 and bool((image.shape[2:] < spans).any())
