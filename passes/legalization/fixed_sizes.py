"""Removes every size that depends on the data, by legalizing for a target that objects to nothing else."""

from __future__ import annotations

import copy
import dataclasses

import onnx_ir as ir

from ir_tools import operators
from ir_tools.data_dependence import data_axes, has_data_sizes
from ir_tools.graphs import all_nodes
from ir_tools.inference import Inference
from ir_tools.schemas import standard_operators
from passes.context import Context
from passes.errors import ConversionError
from passes.legalization.algorithm import legalize
from passes.legalization.goal import Goal
from passes.lowerings import padding_rules
from passes.rewriting.expr import AS_GIVEN
from passes.rewriting.names import label, operator_name
from passes.targets.conditions import Condition
from passes.targets.target import Fault, Support, Target

_VARIES = Fault("its size depends on the data", Condition("size_from_data or sizes_vary_inside"))


def needs_fixed_sizes(model: ir.Model, target: Target | None) -> bool:
    if target is None or target.static_shapes:
        return has_data_sizes(model.graph) and not _has_varying_outputs(model)
    sources = (node for node in model.graph if node.op_type in operators.DATA_DEPENDENT_SIZES)
    is_lacking = any(not target.has(node.op_type) and AS_GIVEN not in node.metadata_props for node in sources)
    return is_lacking and not _has_varying_outputs(model)


def _has_varying_outputs(model: ir.Model) -> bool:
    if all(value.shape is not None and value.shape.is_static() for value in model.graph.outputs):
        return False
    twin = model.clone()  # The outputs keep the names that their axes were declared with.
    Inference(twin).infer_graph(twin.graph)
    return bool(data_axes(twin.graph))


def fix_sizes(model: ir.Model, context: Context, goal: Goal) -> bool:
    """Leaves the model as it is unless every size can be fixed."""
    names = {*standard_operators(), *map(operator_name, all_nodes(model.graph))}
    lenient = Target(
        name="a model of fixed sizes", operators=dict.fromkeys(names, Support()), faults=[_VARIES]
    )
    twin = model.clone()
    own = dataclasses.replace(context, rewrites=[], notes=[], fold_budget=copy.copy(context.fold_budget))
    try:
        legalize(twin, own, lenient, goal.lowerings, goal.limits, strict=True, eventual=goal.target)
    except ConversionError as error:
        context.why_unpadded = _why(twin, error)
        return False
    model.graph, model.ir_version = twin.graph, twin.ir_version
    model.functions.clear()
    context.rewrites += own.rewrites
    for note in own.notes:
        context.note(note.kind, note.text)
    return True


def _why(model: ir.Model, error: ConversionError) -> str:
    first = error.obstacles[0]
    node = next((node for node in all_nodes(model.graph) if label(node) == first.node), None)
    readers = node.outputs[0].consumers() if node is not None and node.op_type == "Slice" else ()
    for reader in readers:
        if (reader.domain, reader.op_type) not in padding_rules() or reader is readers[-1]:
            return f"{operator_name(reader)} {label(reader)!r} cannot work on padded rows"
    return f"it cannot be padded, as {first.detail}" if first.detail else ""
