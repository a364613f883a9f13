"""Types and shapes through If, Loop and Scan."""

from __future__ import annotations

from collections.abc import Callable

import onnx_ir as ir

from ir_tools.constants import array_of
from ir_tools.dtypes import BOOL, INT64
from ir_tools.inference.facts import MalformedNodeError, Typed, assign, join, typed
from ir_tools.symbolic import Size, static_dims, unnamed

InferGraph = Callable[[ir.Graph], None]


def _graph(node: ir.Node, name: str) -> ir.Graph:
    graph = node.attributes.get_graph(name)
    if graph is None:
        raise MalformedNodeError(f"it has no {name}")
    return graph


def infer_if(node: ir.Node, infer_graph: InferGraph) -> list[Typed]:
    branches = _graph(node, "then_branch"), _graph(node, "else_branch")
    for branch in branches:
        infer_graph(branch)
    return [join(typed(a), typed(b)) for a, b in zip(branches[0].outputs, branches[1].outputs, strict=True)]


def infer_loop(node: ir.Node, infer_graph: InferGraph) -> list[Typed]:
    body = _graph(node, "body")
    for value, dtype in zip(body.inputs[:2], (INT64, BOOL), strict=True):
        assign(value, Typed(ir.TensorType(dtype), typed(value).dims or ()))
    initial = [typed(value) for value in node.inputs[2:] if value is not None]
    carried = _carry(
        body, list(body.inputs[2:]), list(body.outputs[1 : 1 + len(initial)]), initial, infer_graph
    )
    count = array_of(node.inputs[0])
    length = max(int(count.item()), 0) if count is not None and runs_to_count(node) else unnamed()
    return carried + [_stacked(typed(value), length, 0) for value in body.outputs[1 + len(initial) :]]


def runs_to_count(loop: ir.Node) -> bool:
    """Whether only its trip count ends the Loop. Runtimes heed the body's condition even with none given."""
    body = _graph(loop, "body")
    again = body.outputs[0]
    while (source := again.producer()) is not None and source.op_type == "Identity" and source.inputs[0]:
        again = source.inputs[0]
    flags = [array_of(flag) for flag in (loop.inputs[1], again) if flag not in (None, body.inputs[1])]
    return all(flag is not None and flag.all() for flag in flags)


def infer_scan(node: ir.Node, infer_graph: InferGraph) -> list[Typed]:
    body, scanned = _graph(node, "body"), node.attributes.get_int("num_scan_inputs", 1)
    inputs = [typed(value) for value in node.inputs if value is not None]
    states = len(inputs) - scanned
    length: Size = unnamed()
    input_axes = node.attributes.get_ints("scan_input_axes") or [0] * scanned
    for value, fact, axis in zip(body.inputs[states:], inputs[states:], input_axes, strict=True):
        dims = None if fact.dims is None else list(fact.dims)
        length = length if dims is None else dims.pop(axis)
        assign(value, Typed(fact.type, None if dims is None else tuple(dims)))
    initial = list(map(_as_declared, inputs[:states], body.inputs))
    carried = _carry(body, list(body.inputs[:states]), list(body.outputs[:states]), initial, infer_graph)
    collected = body.outputs[states:]
    output_axes = node.attributes.get_ints("scan_output_axes") or [0] * len(collected)
    return carried + [
        _stacked(typed(v), length, axis) for v, axis in zip(collected, output_axes, strict=True)
    ]


def _as_declared(fact: Typed, formal: ir.Value) -> Typed:
    """A state of a Scan keeps its shape, so the body's word settles a size that nothing else is known of."""
    declared = static_dims(formal)
    if fact.dims is None or declared is None or len(declared) != len(fact.dims):
        return fact
    pairs = zip(fact.dims, declared, strict=True)
    return Typed(fact.type, tuple(own if isinstance(own, int) or own.name else size for own, size in pairs))


def _carry(
    body: ir.Graph,
    formals: list[ir.Value],
    results: list[ir.Value],
    facts: list[Typed],
    infer_graph: InferGraph,
) -> list[Typed]:
    """Widens the carried shapes until an iteration keeps them. Each round gives up at least one size."""
    varying: set[tuple[int, int]] = set()
    while True:
        for value, fact in zip(formals, facts, strict=True):
            assign(value, fact)
        infer_graph(body)
        widened = [join(fact, typed(value)) for fact, value in zip(facts, results, strict=True)]
        changed = {
            (index, axis)
            for index, (old, new) in enumerate(zip(facts, widened, strict=True))
            if old.dims is not None
            for axis in ([-1] if new.dims is None else range(len(old.dims)))
            if new.dims is None or old.dims[axis] != new.dims[axis]
        }
        if changed <= varying:
            return widened
        varying |= changed
        facts = widened


def _stacked(fact: Typed, length: Size, axis: int) -> Typed:
    if fact.dims is None:
        return fact
    axis %= len(fact.dims) + 1
    return Typed(fact.type, (*fact.dims[:axis], length, *fact.dims[axis:]))


RULES = {"If": infer_if, "Loop": infer_loop, "Scan": infer_scan}
