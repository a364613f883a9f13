"""The steps of legalization, in order."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from ir_tools.graphs import all_graphs, all_nodes, remove_unused
from ir_tools.inference import keeping_declared_outputs
from ir_tools.symbolic import dims_of
from passes.context import Context, Rewrite
from passes.declined import Declined
from passes.errors import ConversionError
from passes.legalization import boundary, diagnosis, unpacking, wide_inputs
from passes.legalization.downgrade import downgrade
from passes.legalization.driver import Legalizer
from passes.legalization.retyping import mark_float64_losses
from passes.lowerings.unpooling import mark_own_pools
from passes.obstacle import Code, Obstacle
from passes.rewriting.names import Names, label
from passes.rewriting.preparation import drop_unused_domains
from passes.rewriting.rule import Rule
from passes.rewriting.workbench import Limits
from passes.simplifications.rows import flatten_rows
from passes.targets.opset_spans import at_best_opset
from passes.targets.target import Target
from passes.workarounds import DELICATE, REPETITIVE

_MOST_SWEEPS = 12


def legalize(
    model: ir.Model,
    context: Context,
    target: Target,
    lowerings: Sequence[Rule],
    limits: Limits,
    *,
    strict: bool,
    expand_weights: bool = False,
    eventual: Target | None = None,
) -> bool:
    """Tells whether the model changed. With `strict`, raises ConversionError for what stays illegal.

    `eventual` is the real target, where this one is only a step on the way.
    """
    if strict and (unfixed := list(boundary.unfixed_inputs(model.graph, target))):
        hopeless = diagnosis.hopeless_obstacles(Legalizer(model, context, target, lowerings, limits))
        raise ConversionError([*hopeless, *unfixed])
    target = unpacking.without_packed_kernels(target) if expand_weights else target
    target = at_best_opset(target, model, lambda: not diagnosis.diagnose(model, context, target))
    legalizer = Legalizer(model, context, target, lowerings, limits)
    legalizer.eventual = eventual or target
    legalizer.drop_unused()
    opset = legalizer.inference.opset
    with keeping_declared_outputs(model.graph):
        boundary.separate_outputs(legalizer)
        _rename_duplicate_nodes(legalizer)
        nodes = model.graph.num_nodes()
        diagnosis.to_newest_opset(legalizer)
        remove_unused(model.graph)
        mark_float64_losses(legalizer)
        mark_own_pools(model.graph)
        boundary.adapt_inputs(legalizer, target)
        wide_inputs.narrow(legalizer, legalizer.legality)
        modified = legalizer.lowering = legalizer.modified or nodes != model.graph.num_nodes()
        modified |= _sweep_until_settled(legalizer)
        if modified and context.fuses and not legalizer.failures.of_nodes and flatten_rows(legalizer):
            legalizer.forget_legality()
            _sweep_until_settled(legalizer)
        if expand_weights and unpacking.expand(legalizer):
            modified = legalizer.lowering = True
            remove_unused(model.graph)
        elif modified:
            unpacking.note_cost(legalizer, target)
        obstacles = diagnosis.remaining_obstacles(legalizer)
        applied = set() if obstacles else _work_around_hazards(legalizer)
        if applied & REPETITIVE and not _tidy(legalizer):
            _work_around_hazards(legalizer)
        obstacles = diagnosis.remaining_obstacles(legalizer) if applied else obstacles
        modified |= bool(applied)
        context.has_delicate_nodes |= bool(applied & DELICATE)
        modified |= downgrade(legalizer, opset, target)
    if target.stops_at_empty and any(_may_be_empty(legalizer, value) for value in model.graph.inputs):
        context.note("assumption", f"no input is empty, at which {target.name} may stop with an error")
    for line in legalizer.bill.lines(legalizer.eventual, is_padded=eventual is not None):
        context.note("cost", line)
    if modified:
        legalizer.share_all_constants()
        drop_unused_domains(model)
    remove_unused(model.graph)
    if obstacles and strict:
        raise ConversionError(obstacles)
    return modified


def _rename_duplicate_nodes(legalizer: Legalizer) -> None:
    """ONNX's checker lets two nodes share a name; runtimes do not."""
    for graph in all_graphs(legalizer.model.graph):
        seen = set()
        for node in graph:
            if node.name and node.name in seen:
                node.name, legalizer.modified = legalizer.names.fresh(node.name), True
            seen.add(node.name)


def _sweep_until_settled(legalizer: Legalizer) -> bool:
    """Later sweeps see drafted nodes in their place, and in the end lower the Casts that did not cancel."""
    modified = False
    for sweep in range(_MOST_SWEEPS):
        legalizer.modified = False
        legalizer.run()
        boundary.adapt_inputs(legalizer, legalizer.target)  # A lowering may have found the range of one.
        wide_inputs.narrow(legalizer, legalizer.legality)
        boundary.adapt_outputs(legalizer, legalizer.target)
        modified |= legalizer.modified
        if not legalizer.modified and not legalizer.has_provisional_nodes():
            return modified
        legalizer.provisional.lenient &= legalizer.modified and sweep < _MOST_SWEEPS // 2
    legalizer.fail_illegal(all_nodes(legalizer.model.graph))
    return modified


def _may_be_empty(legalizer: Legalizer, value: ir.Value) -> bool:
    return any(legalizer.ranges.sizes[size].low <= 0 for size in dims_of(value) or ())


def _tidy(legalizer: Legalizer) -> list[Obstacle]:
    """Does now what a second conversion would, so that one finds nothing to change."""
    legalizer.lowering = True
    legalizer.share_all_constants()
    legalizer.forget_legality()
    _sweep_until_settled(legalizer)
    legalizer.names = Names(legalizer.model.graph)
    return diagnosis.remaining_obstacles(legalizer)


def _work_around_hazards(legalizer: Legalizer) -> set[str]:
    """Returns the names of the workarounds that were needed. What they leave illegal is a failure."""
    applied, before = set(), dict[ir.Node, object]()
    for name, reason, places in diagnosis.hazards(legalizer):
        if places:  # So that a fix finds the constants which are there already.
            legalizer.share_all_constants()
            before = before or {node: node.inputs for node in all_nodes(legalizer.model.graph)}
        for place, fix in places:
            subject = (
                (label(place), place.op_type) if isinstance(place, ir.Node) else (place.name or "", "input")
            )
            try:
                fix(legalizer)
            except Declined as declined:
                unfixed = Obstacle(
                    node=subject[0],
                    operator=subject[1],
                    code=Code.HAZARD,
                    reason=reason,
                    detail=declined.reason,
                    fix=declined.remedy,
                )
                legalizer.failures.of_hazards.append(unfixed)
            else:
                legalizer.context.rewrites.append(Rewrite(*subject, name, reason))
            applied.add(name)
    if applied:
        nodes, has_other_readers = all_nodes(legalizer.model.graph), legalizer.legality.depends_on_uses
        legalizer.fail_illegal(n for n in nodes if before.get(n) != n.inputs or has_other_readers(n))
    return applied
