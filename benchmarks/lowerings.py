"""What each operator's lowering costs at a size that real models use, on ONNX Runtime."""

from __future__ import annotations

import argparse
import time
import timeit
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
import onnxruntime  # type: ignore[import-untyped]

import passes
from benchmarks.real_sizes import OPERATORS, Sample
from benchmarks.tables import print_row, start_table
from passes.errors import ConversionError

_PIPELINES = ("webgl", "webgpu-capture", "tvm", "tensorrt-strong")
_SHORTEST = 0.001
"""Below a millisecond, a ratio says little."""


class Row(NamedTuple):
    slowdown: float
    cells: tuple[str, ...]


def _seconds(model: ir.Model, feeds: dict[str, Any]) -> float:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(ir.to_proto(model).SerializeToString(), options)
    types = {str(value.name): value.dtype.numpy() for value in model.graph.inputs if value.dtype}
    fitted = {name: np.asarray(feeds[name], dtype) for name, dtype in types.items()}
    return min(timeit.repeat(lambda: session.run(None, fitted), timer=time.process_time, number=1, repeat=2))


def _row(sample: Sample, pipeline: str) -> Row | None:
    """None where the target has the operator."""
    model, feeds = sample.build()
    ranges = {name: (int(x.min()), int(x.max())) for name, x in feeds.items() if x.dtype.kind in "iu"}
    try:
        result = passes.run(model, pipeline, input_ranges=ranges, pad_outputs=sample.rows)
    except ConversionError as error:
        return Row(np.inf, (sample.name, pipeline, "refused", "", "", error.obstacles[0].code))
    report = result.report
    if report.after.operators == report.before.operators:
        return None
    try:
        slowdown = _seconds(result.model, feeds) / max(_seconds(model, feeds), _SHORTEST)
    except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented:
        slowdown = np.nan
    largest = report.estimates["after"].largest
    told = "yes" if any(note.kind == "cost" for note in report.notes) else ""
    figures = (
        "no kernel" if np.isnan(slowdown) else f"{slowdown:.1f}",
        f"{report.after.nodes:,}",
        f"{largest:,}",
    )
    return Row(np.nan_to_num(slowdown), (sample.name, pipeline, *figures, told))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.lowerings", description=__doc__)
    parser.add_argument("--pipeline", action="append", help=f"default: {', '.join(_PIPELINES)}")
    parser.add_argument("--only", default="", metavar="TEXT", help="those whose name holds it")
    options = parser.parse_args()
    samples = [sample for sample in OPERATORS if options.only in sample.name]
    rows = (_row(sample, pipeline) for sample in samples for pipeline in options.pipeline or _PIPELINES)
    start_table("Lowerings", "Operator", "Pipeline", "Slowdown", "Nodes", "Largest tensor", "Cost line")
    for row in filter(None, rows):
        print_row(*row.cells)


if __name__ == "__main__":
    main()
