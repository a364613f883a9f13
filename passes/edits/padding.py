"""`--pad-outputs`: gives an output a fixed size and a count."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import onnx_ir as ir

from ir_tools.dtypes import INT32, INT64
from passes.context import Context
from passes.edits.records import PADDED, record
from passes.errors import UsageError
from passes.lowerings.layout import filled
from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr
from passes.rewriting.names import values_of
from passes.rewriting.simplifier import Simplifier


def pad_outputs(model: ir.Model, rows: int, axes: Mapping[str, Sequence[int]]) -> None:
    """Those axes of those outputs get `rows` elements. The counts come after all the outputs."""
    graph, rewriter = model.graph, Simplifier(model, Context(), [], share=False)
    rewriter.inference.infer_graph(graph)
    outputs, op = list(graph.outputs), Builder(rewriter, graph[-1])
    names = [str(value.name) for value in outputs]
    for index, value in enumerate(list(outputs)):
        if (name := names[index]) not in axes:
            continue
        if f"{name}_count" in (*names, *(each.name for each in graph.inputs)):
            raise UsageError(f"the count of output {name!r} needs the name '{name}_count', which is taken")
        padded = x = Expr(op, value)
        for axis in axes[name]:
            positions, count = op.iota(rows, INT64), x.dim(axis)
            with_zeros = op.concat([padded, filled(padded, 0, axis, 1)], axis)
            is_row = positions.cast(ir.DataType.FLOAT) < count.cast(
                ir.DataType.FLOAT
            )  # As old opsets compare.
            padded = with_zeros.take(op.Where(is_row, positions, count), axis)
        outputs[index] = padded.value
        outputs.append(op.vector([x.dim(axis) for axis in axes[name]]).cast(INT32).value)
        names.append(f"{name}_count")
    changed = {name for name, value in zip(names, outputs, strict=True) if value.name != name}
    for value in list(values_of(graph)):
        if value.name in changed:
            value.name = rewriter.names.fresh(str(value.name))
    for name, value in zip(names, outputs, strict=True):
        value.name = name
    graph.outputs.clear()
    graph.outputs.extend(outputs)
    rewriter.place_draft(None, "pad")
    record(model, PADDED, {"rows": rows, "axes": dict(axes)})
