"""The backend that takes what the target cannot run."""

from __future__ import annotations

import onnx_ir as ir

from ir_tools.graphs import all_nodes
from passes.obstacle import Code
from passes.report.report import Report
from passes.rewriting.names import operator_name
from passes.targets.files import fallback_target
from passes.targets.target import Target

WASM, CPU = "wasm", "cpu"


def backend_names(target: Target) -> tuple[str, str]:
    """What a manifest calls the target and the fallback."""
    return (target.web_provider, WASM) if target.web_provider else (target.name, CPU)


def partition_advice(model: ir.Model, target: Target | None, report: Report) -> str | None:
    """What to tell someone whose model was refused, if partitioning can help and no other flag would."""
    if target is None or report.ok or report.verification:
        return None
    obstacles = report.obstacles
    if any(o.operator == "graph" or o.code in (Code.INVALID_NODE, Code.CACHE) for o in obstacles):
        return None
    if all(obstacle.fix and obstacle.fix.declares_something for obstacle in obstacles):
        return None
    if not all(
        isinstance(value.type, ir.TensorType) for value in (*model.graph.inputs, *model.graph.outputs)
    ):
        return None
    runnable = fallback_target(target).operators
    refused = {obstacle.operator for obstacle in obstacles}
    if any(name in refused and name not in runnable for name in map(operator_name, all_nodes(model.graph))):
        return None
    on_target, rest = backend_names(target)
    return f"`run --partition -o DIR` splits the model, and runs on {rest} what {on_target} cannot."
