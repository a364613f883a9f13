"""`--cut-at`: ends a model at some of its values."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from ir_tools.graphs import is_used, remove_unused
from ir_tools.inference import infer_model
from passes.edits.records import CUT_AT, record, recorded
from passes.errors import UsageError
from passes.rewriting.names import values_of
from passes.rewriting.preparation import drop_unused_domains
from passes.suggestions import unknown_name


def cut_at(model: ir.Model, names: Sequence[str]) -> bool:
    """The values become the outputs. Inputs that only the rest read go with it."""
    graph, names = model.graph, list(dict.fromkeys(names))
    if not names or recorded(model, CUT_AT) == names:
        return False
    values = {str(v.name): v for v in (*graph.inputs, *(v for node in graph for v in node.outputs)) if v.name}
    for name in names:
        if name not in values:
            raise _no_such_value(graph, name, values)
    read = [value for value in graph.inputs if is_used(value)]
    graph.outputs.clear()
    graph.outputs.extend(values[name] for name in names)
    remove_unused(graph)
    for value in read:
        if not is_used(value):
            graph.inputs.remove(value)
    if not model.functions:
        drop_unused_domains(model)
    infer_model(model)
    record(model, CUT_AT, names)
    return True


def _no_such_value(graph: ir.Graph, name: str, values: dict[str, ir.Value]) -> UsageError:
    if (node := next((node for node in graph if node.name == name), None)) is not None:
        return UsageError(
            f"{name!r} is a node, and --cut-at takes a value. Did you mean {node.outputs[0].name!r}?"
        )
    if any(value.name == name for value in values_of(graph)):
        return UsageError(
            f"{name!r} is a weight or lies inside a branch or a loop, so the model cannot end there"
        )
    return unknown_name(name, values, "value")
