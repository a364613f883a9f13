"""What stays illegal is the diagnosis."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator

import onnx_ir as ir

from ir_tools import operators
from ir_tools.graphs import all_nodes, is_used, subgraphs, values_read
from ir_tools.inference import keeping_declared_outputs
from ir_tools.origin import origin_of
from ir_tools.ranges.backward import index_bounds
from ir_tools.schemas import NEWEST_OPSET
from ir_tools.symbolic import static_dims
from passes.context import Context
from passes.legalization import boundary
from passes.legalization.driver import Legalizer
from passes.legalization.failures import Failure
from passes.legalization.ways_out import WaysOut
from passes.obstacle import Code, Obstacle
from passes.opsets.upgrade import upgrade
from passes.remedy import Action, Remedy, first_of
from passes.rewriting.names import label, operator_name
from passes.targets.objection import Objection
from passes.targets.opset_spans import at_own_opset
from passes.targets.target import Target
from passes.wording import describe_span
from passes.workarounds import WORKAROUNDS, Hazard

_AT_EDGE = (Code.ELEMENT_TYPE, Code.DYNAMIC_SIZE)
"""What a node inherits from the values that reach it."""
_ABOUT_INPUTS = (Action.DECLARE_RANGE, Action.NARROW_RANGE, Action.FIX_INPUT)
_DRASTIC = (Action.CUT_OFF, Action.KEEP, Action.FIX_INPUT)


def to_newest_opset(legalizer: Legalizer) -> None:
    model = legalizer.model
    opset = legalizer.inference.opset
    legalizer.inference.infer_graph(model.graph)
    for value, interval in index_bounds(model.graph).items():
        legalizer.ranges.assume(value, interval)
    legalizer.failures.outdated = upgrade(model.graph, opset, lambda stem: legalizer.names.fresh(stem))
    model.opset_imports[""] = NEWEST_OPSET


def hazards(legalizer: Legalizer) -> Iterator[tuple[str, str, list[Hazard]]]:
    """Each workaround's name and reason, with the places that need it once the earlier ones are applied."""
    for name, settings in legalizer.target.hazards.items():
        places = WORKAROUNDS[name](legalizer.model.graph, settings, legalizer.derivable.sizes)
        yield name, settings.reason or name, list(places)


def obstacle(node: ir.Node, code: Code, reason: str, fix: Remedy | None = None, detail: str = "") -> Obstacle:
    name, operator = label(node), operator_name(node)
    return Obstacle(
        node=name, operator=operator, code=code, reason=reason, detail=detail, fix=fix, origin=origin_of(node)
    )


def _explain(node: ir.Node, failure: Failure, legalizer: Legalizer, ways_out: WaysOut) -> Obstacle:
    objection, declined = failure.objection, failure.declined
    code, reason, remedy = objection.code, objection.reason, declined.remedy if declined else None
    detail = "" if declined is None or declined.root == objection else declined.reason
    asks_for_input = remedy is not None and remedy.code in _ABOUT_INPUTS
    if code == Code.DYNAMIC_SIZE and not asks_for_input:
        reason = f"its sizes depend on the data, and {legalizer.target.name} needs fixed ones"
        code, detail, remedy = Code.SIZE_FROM_DATA, "", Remedy(Action.SPLIT_OFF)
    elif node.op_type in operators.DATA_DEPENDENT_SIZES and remedy is None:
        detail, remedy = "", objection.remedy or Remedy(Action.SPLIT_OFF)
    if code == Code.SIZE_FROM_DATA:
        detail = legalizer.context.why_unpadded
    fix = ways_out.for_node(node, objection, remedy or objection.remedy or Remedy(Action.ADD_LOWERING))
    return obstacle(node, code, reason, fix, "" if detail == reason else detail)


def hopeless_obstacles(legalizer: Legalizer) -> Iterator[Obstacle]:
    """The nodes whose operator the target lacks and no rule knows. No size or range will help those."""
    nodes = [node for node in all_nodes(legalizer.model.graph) if legalizer.is_hopeless(node)]
    ways_out = WaysOut(legalizer, set(nodes))
    for node in nodes:
        objection = legalizer.legality.missing_operator(node)
        fix = ways_out.for_node(node, objection, Remedy(Action.ADD_LOWERING))
        yield obstacle(node, objection.code, objection.reason, fix)


def hardest_first(obstacles: Iterable[Obstacle]) -> list[Obstacle]:
    """What no flag removes, or costs a part of the model, comes before what a declaration removes."""
    return sorted(
        obstacles, key=lambda each: bool(each.fix and each.fix.flags and each.fix.code not in _DRASTIC)
    )


def _is_a_cause(node: ir.Node, failure: Failure, tainted: list[ir.Value]) -> bool:
    """`tainted` holds the operands that come from a node which failed."""
    if node.op_type in operators.DATA_DEPENDENT_SIZES or (node.domain and failure.declined is None):
        return True
    if tainted and (node.op_type == "Cast" or failure.objection.code in (*_AT_EDGE, Code.NEEDS_CONSTANT)):
        return False
    return all(static_dims(value) is not None for value in tainted)


def remaining_obstacles(legalizer: Legalizer) -> list[Obstacle]:
    """The causes of failure, without the nodes that fail only because another one did."""
    graph, failures = legalizer.model.graph, legalizer.failures.of_nodes
    found, tainted, stranded = [], set[ir.Value](), set[ir.Graph]()
    edge = list(boundary.obstacles(legalizer, legalizer.target))
    unfit = {o.node for o in edge if o.operator == "output"}
    ways_out = WaysOut(legalizer, {*failures, *(value for value in graph.outputs if value.name in unfit)})
    for node in all_nodes(graph):
        failure = failures.get(node)
        is_seam = (
            failure is not None and node.op_type == "Cast" and failure.objection.code == Code.TARGET_FAULT
        )
        may_vanish = is_seam or node in legalizer.provisional
        if may_vanish and any(user in failures for user in node.outputs[0].consumers()):
            failure = None  # It would have gone, had its user been rewritten.
        read = [value for value in values_read(node) if value in tainted]
        if failure is not None or read:
            tainted.update(node.outputs)
        if node in failures or node.graph in stranded:
            stranded.update(subgraphs(node))
        at_edge = failure is not None and failure.objection.code in _AT_EDGE
        if node.graph in stranded and (at_edge or node.op_type.startswith("Sequence")):
            continue  # A body that is not written out cannot have its inputs and outputs converted.
        if failure is None:
            continue
        if is_hopeless := legalizer.is_hopeless(node):
            failure = Failure(legalizer.legality.missing_operator(node))
        elif failure.declined is not None and not legalizer.target.static_shapes:
            is_hopeless = ways_out.asks_in_vain(node, failure.declined.remedy)
        if is_hopeless or _is_a_cause(node, failure, read):
            explained = _explain(node, failure, legalizer, ways_out)
            found.append(
                dataclasses.replace(explained, node=legalizer.failures.labels.get(node, label(node)))
            )
    outputs = {value.name for value in graph.outputs if value in tainted}
    edge = [
        _with_cut(o, ways_out) if o.operator == "output" else o
        for o in edge
        if o.operator == "input" or o.node not in outputs
    ]
    return hardest_first(edge + found + legalizer.failures.of_hazards)


def _with_cut(output: Obstacle, ways_out: WaysOut) -> Obstacle:
    if output.fix and output.fix.flags:
        return output
    return dataclasses.replace(output, reason=output.cause, fix=first_of(ways_out.cut, output.fix))


def diagnose(model: ir.Model, context: Context, target: Target) -> list[Obstacle]:
    """Everything that the target objects to in the model as it stands. Changes nothing."""
    found = [
        Obstacle(
            node=function.name,
            operator="function",
            code=Code.LOCAL_FUNCTION,
            reason=f"{target.name} does not call local functions",
        )
        for function in model.functions.values()
    ]
    found += (
        Obstacle(node=model.graph.name or "", operator="graph", code=Code.OPSET, reason=reason)
        for reason in _wrong_versions(model, target)
    )
    target = at_own_opset(target, model)
    declared = Context(input_ranges=context.input_ranges, axis_bounds=context.axis_bounds)
    legalizer = Legalizer(model.clone(), declared, target)
    graph = legalizer.model.graph
    with keeping_declared_outputs(graph):
        to_newest_opset(legalizer)
        legalizer.inference.infer_graph(graph)
        found += boundary.obstacles(legalizer, target)
        if any(boundary.unfixed_inputs(graph, target)):  # Said once, not again at every node.
            legalizer.legality.sizes_pending = True
        for node in all_nodes(graph):
            objection = _objection(legalizer, node)
            if objection is not None:
                found.append(obstacle(node, objection.code, objection.reason, objection.remedy))
        for _, reason, places in hazards(legalizer):
            found += [_hazard_obstacle(place, reason) for place, _ in places]
    return found


def _wrong_versions(model: ir.Model, target: Target) -> Iterator[str]:
    if (opset := model.opset_imports.get("", NEWEST_OPSET)) not in target.opsets:
        yield f"it has opset {opset}, and {target.name} is described for opset {describe_span(target.opsets)}"
    if target.max_ir_version is not None and model.ir_version > target.max_ir_version:
        yield f"it has IR version {model.ir_version}, and {target.name} loads {target.max_ir_version} at most"


def _hazard_obstacle(place: ir.Node | ir.Value, reason: str) -> Obstacle:
    if isinstance(place, ir.Node):
        return obstacle(place, Code.HAZARD, reason)
    return Obstacle(node=place.name or "", operator="input", code=Code.HAZARD, reason=reason)


def _objection(legalizer: Legalizer, node: ir.Node) -> Objection | None:
    if node.op_type == "Constant" and "value" in node.attributes and is_used(node.outputs[0]):
        return legalizer.invalidity(node)
    return legalizer.invalidity(node) or legalizer.legality.objection(node)
