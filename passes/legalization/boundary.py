"""Makes a graph's inputs and outputs ones that the target can exchange with its caller."""

from __future__ import annotations

from collections.abc import Iterator

import onnx_ir as ir

from ir_tools import operators
from ir_tools.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, holds_all, kind, type_name
from ir_tools.graphs import is_used, producer
from ir_tools.ranges.interval import of_type
from ir_tools.symbolic import static_dims
from passes.lowerings.casts import FLOAT64_NOTE
from passes.obstacle import Code, Obstacle
from passes.remedy import advice
from passes.rewriting import remedies
from passes.rewriting.expr import EXACT_CAST
from passes.rewriting.interface import retype_input, retype_output
from passes.rewriting.rewriter import Rewriter
from passes.targets.target import Target


def _lacks_type(value: ir.Value, target: Target) -> bool:
    return isinstance(value.type, ir.TensorType) and value.dtype not in target.interface_types


def _stand_in(rewriter: Rewriter, value: ir.Value, target: Target) -> ir.DataType | None:
    dtype = value.dtype
    assert dtype is not None
    if kind(dtype) == "float":
        if dtype == FLOAT64 and FLOAT32 in target.interface_types:
            rewriter.context.note("approximation", FLOAT64_NOTE)
        return next((t for t in (FLOAT32, FLOAT64) if t in target.interface_types), None)
    cast = producer(value, "Cast")
    source = cast.inputs[0] if cast is not None and EXACT_CAST in cast.meta else None
    for candidate in (INT32, INT64, FLOAT32) if kind(dtype) != "other" else ():
        proven = holds_all(candidate, dtype) or not is_used(value) or rewriter.ranges[value].fits(candidate)
        is_other = candidate in target.interface_types and candidate != dtype
        if is_other and (proven or (source is not None and source.dtype == candidate)):
            return candidate
    return _only_type_read(value, target) if value.is_graph_input() else None


def _only_type_read(value: ir.Value, target: Target) -> ir.DataType | None:
    """The type that an input is cast to before anything looks at it. The caller can as well do that Cast."""
    wanted, waiting = set(), [value]
    while waiting:
        current = waiting.pop()
        for user, index in current.uses():
            if user.op_type == "Cast":
                wanted.add(FLOAT32 if user.outputs[0].dtype == BOOL else user.outputs[0].dtype)
            elif user.op_type in operators.SELECTIONS and index == 0 and not user.domain:
                waiting.extend(user.outputs)
            elif user.op_type not in ("Shape", "Size"):
                return None
        if current.is_graph_output():
            return None
    dtype = wanted.pop() if len(wanted) == 1 else None
    return dtype if dtype in (INT32, FLOAT32) and dtype in target.interface_types else None


def adapt_inputs(rewriter: Rewriter, target: Target) -> None:
    for value in rewriter.model.graph.inputs:
        if _lacks_type(value, target):
            give_other_type(rewriter, value, target)


def give_other_type(rewriter: Rewriter, value: ir.Value, target: Target) -> None:
    """To an input, if one will do."""
    dtype = _stand_in(rewriter, value, target)
    if dtype is None:
        return
    if kind(value.dtype) == "int" and kind(dtype) == "float":
        remedy = remedies.declare_ranges([value], rewriter.ranges)
        text = f"input {value.name!r} has no proven range, so it is now the float that it was cast to"
        rewriter.context.note("warning", f"{text}. {remedy} That keeps it an integer.")
    retype_input(rewriter, value, dtype)


def adapt_outputs(rewriter: Rewriter, target: Target) -> None:
    for index, value in enumerate(list(rewriter.model.graph.outputs)):
        if _lacks_type(value, target) and (dtype := _stand_in(rewriter, value, target)):
            retype_output(rewriter, index, dtype, exact=True)


def separate_outputs(rewriter: Rewriter) -> None:
    """Gives each output a node of its own: consumers refuse one that is an input, a constant or listed
    twice.
    """
    graph, seen = rewriter.model.graph, set()
    for index, value in enumerate(list(graph.outputs)):
        if value.producer() is None or value in seen:
            name = value.name or ""
            if value.is_graph_input() or value in seen:
                name = rewriter.names.fresh(name)
                rewriter.context.note(
                    "warning", f"output {value.name!r} shared its name, and is now {name!r}"
                )
            else:
                value.name = rewriter.names.fresh(name)
            copy = ir.Value(name=name, type=value.type, shape=value.shape)
            graph.append(
                ir.Node(
                    "", "Identity", [value], outputs=[copy], name=rewriter.names.fresh(f"{name}/Identity")
                )
            )
            graph.outputs[index] = copy
            rewriter.modified = True
        seen.add(value)


def not_a_tensor(value: ir.Value, role: str, exchanger: str) -> Obstacle:
    reason, fix = (
        f"{exchanger} only tensors, and this is a {value.type}",
        advice("Export it as separate tensors."),
    )
    return Obstacle(node=str(value.name), operator=role, code=Code.NOT_A_TENSOR, reason=reason, fix=fix)


def obstacles(rewriter: Rewriter, target: Target) -> Iterator[Obstacle]:
    graph = rewriter.model.graph
    for role, values in (("input", graph.inputs), ("output", graph.outputs)):
        for value in values:
            name = value.name or ""
            if value.is_initializer():
                continue
            if value.type is not None and not isinstance(value.type, ir.TensorType):
                yield not_a_tensor(value, role, f"{target.name} exchanges")
            elif _lacks_type(value, target):
                reason, detail = f"{target.name} has no {type_name(value.dtype)} {role}s", ""
                fix = advice("Export it in another type.")
                if kind(value.dtype) == "int":
                    span = rewriter.ranges[value]
                    detail = "its range is " + ("not known" if span == of_type(value.dtype) else str(span))
                    fix = remedies.declare_ranges([value], rewriter.ranges)
                yield Obstacle(
                    node=name, operator=role, code=Code.ELEMENT_TYPE, reason=reason, detail=detail, fix=fix
                )
    yield from unfixed_inputs(graph, target)


def unfixed_inputs(graph: ir.Graph, target: Target) -> Iterator[Obstacle]:
    for value in graph.inputs:
        tensor = isinstance(value.type, ir.TensorType)
        if tensor and (value.shape is None or (target.static_shapes and static_dims(value) is None)):
            reason = (
                f"{target.name} needs fixed sizes, and it has a dynamic axis"
                if value.shape
                else "its rank is unknown"
            )
            yield Obstacle(
                node=value.name or "",
                operator="input",
                code=Code.DYNAMIC_SIZE,
                reason=reason,
                fix=remedies.fix_axes(graph),
            )
