"""ONNX Runtime with faults put in, whose errors say nothing."""

import os
import signal
import time

import numpy as np
import onnx
import onnxruntime

__version__ = "3.1"


def run(path, feeds):
    _count_the_call()
    print("loading", path)
    model = onnx.load(path)
    found = {node.op_type for node in model.graph.node}
    if "Softsign" in found:
        os._exit(9)
    if "Tan" in found and any(x.ndim == 5 for x in feeds.values()):
        time.sleep(600)
    if "HardSigmoid" in found:
        raise RuntimeError
    for node in model.graph.node:
        if node.op_type == "LeakyRelu":
            del node.attribute[:]
        if node.op_type == "ReduceL1":  # It shows only without axes.
            for each in node.attribute:
                each.i *= each.name != "noop_with_empty_axes"
    if "Sub" in found and len({len(x) for x in feeds.values() if x.ndim > 2}) > 1 and _has_named_axes(model):
        raise RuntimeError
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    outputs = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    wraps = "Add" in found
    return [x.astype(np.int32).astype(x.dtype) if wraps and x.dtype == np.int64 else x for x in outputs]


def _has_named_axes(model):
    return any(dim.dim_param for value in model.graph.input for dim in value.type.tensor_type.shape.dim)


def _count_the_call():
    with open("calls", "ab") as calls:
        calls.write(b".")
        if calls.tell() == int(os.environ.get("INTERRUPT_AT", -1)):
            os.kill(os.getppid(), signal.SIGINT)
