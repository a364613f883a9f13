"""The `pad-outputs` pass."""

from __future__ import annotations

from dataclasses import dataclass

import onnx_ir as ir

from ir_tools.data_dependence import data_axes
from ir_tools.inference import Inference
from passes.context import Context
from passes.edits.padding import pad_outputs
from passes.edits.records import PADDED
from passes.errors import UsageError
from passes.rewriting.preparation import prepare
from passes.transforms.base import Transform, option

_MOST_ROWS = 2**24


@dataclass(kw_only=True)
class PadOutputsPass(Transform):
    """Pads with zeros, or cuts, each axis of an output whose size depends on the data.

    After all the outputs comes NAME_count for each, with the true size. `--pad-outputs` adds this pass.
    """

    name = "pad-outputs"

    rows: int = option(100, "the size that each such axis gets")

    def __post_init__(self) -> None:
        if not isinstance(self.rows, int) or not 0 < self.rows <= _MOST_ROWS:
            raise UsageError(f"outputs are padded to a size from 1 to {_MOST_ROWS}, not {self.rows!r}")

    def transform(self, model: ir.Model, context: Context) -> bool:
        modified, declared = prepare(model), [value.shape for value in model.graph.outputs]
        Inference(model).infer_graph(model.graph)
        axes = data_axes(model.graph)
        for value, shape in zip(model.graph.outputs, declared, strict=True):
            value.shape = value.shape if shape is None else shape
        if axes:
            pad_outputs(model, self.rows, axes)
        elif PADDED not in model.metadata_props:
            context.note("warning", "no output was padded, as none has a size that depends on the data")
        return modified or bool(axes)
