"""Computes a node in another element type, between Casts. Neighbouring Casts then cancel."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any

import onnx_ir as ir

from ir_tools import operators
from ir_tools.dtypes import (
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    HALF_TYPES,
    INT32,
    INT64,
    UINT8,
    exact_integers,
    holds_all,
    kind,
)
from ir_tools.float64 import LARGE_CONSTANT, losses_in_float32
from ir_tools.graphs import all_nodes, subgraphs
from ir_tools.schemas import find_schema
from ir_tools.signatures import TYPE_ATTRIBUTES
from passes.declined import require
from passes.legalization.legality import Legality, is_index
from passes.lowerings import integers
from passes.lowerings.casts import NEEDS_FLOAT64, give_up_float64
from passes.remedy import Action, Remedy
from passes.rewriting import remedies
from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr
from passes.rewriting.names import label
from passes.rewriting.rewriter import Rewriter
from passes.rewriting.rule import Rule
from passes.targets.objection import Objection

_NEVER = frozenset({"Identity", "Cast", "CastLike", "BitCast", "Pack", "Unpack", "DequantizePacked"})
_QUANTIZED = frozenset({"QuantizeLinear", "DequantizeLinear", "QLinearMatMul", "QLinearConv"})
_OWN_INTEGER_RULES = _QUANTIZED | {"BitShift", "MatMulInteger", "ConvInteger", "DynamicQuantizeLinear"}
_PICKS = operators.MOVES | operators.ORDERINGS | {"ConstantOfShape", "EyeLike", "Shape", "Size", "Col2Im"}
_SAME_IN_FLOATS = _PICKS | {
    *("Add", "Sub", "Mul", "Sum", "MatMul", "Einsum", "CumSum", "CumProd", "ScatterElements", "ScatterND"),
    *("ReduceSum", "ReduceProd", "ReduceL1", "ReduceSumSquare"),
}


def _stand_ins(dtype: ir.DataType, op_type: str) -> list[ir.DataType]:
    """The types that could do the work of `dtype`, best first."""
    if kind(dtype) == "float":
        return (
            [t for t in (FLOAT32, FLOAT64) if t != dtype] if dtype.bitwidth >= 16 or op_type in _PICKS else []
        )
    if kind(dtype) == "other" or op_type in _OWN_INTEGER_RULES:
        return []
    if dtype == BOOL:
        # To any other operator, such as Attention, a boolean means something that a number does not.
        picks = op_type in _PICKS or op_type.startswith("Scatter")
        return [INT32, UINT8, INT64, FLOAT32, FLOAT16] if picks else []
    whole = [t for t in (INT32, INT64) if t != dtype]
    floats = [FLOAT32, FLOAT64] if op_type in _SAME_IN_FLOATS else []
    return sorted(whole + floats, key=lambda t: not holds_all(t, dtype))


def mark_float64_losses(rewriter: Rewriter) -> None:
    """Before any node is retyped, since what is then exact in float32 can no longer be told."""
    graph, ranges = rewriter.model.graph, rewriter.derivable
    if not any(value and value.dtype == FLOAT64 for node in all_nodes(graph) for value in node.inputs):
        return
    for node, (culprit, loss) in losses_in_float32(graph, ranges, rewriter.needs).items():
        subject = "" if node is culprit else f"its result goes to {culprit.op_type} {label(culprit)!r}, and "
        remedy = remedies.declare_ranges(filter(None, culprit.inputs), ranges)
        remedy = Remedy(Action.SPLIT_OFF) if loss == LARGE_CONSTANT else remedy
        node.meta[NEEDS_FLOAT64] = f"{subject}float32 cannot stand in, since {loss}", remedy


def retypings(
    node: ir.Node, legality: Legality, objection: Objection, *, widen_halves: bool = False
) -> Iterator[Rule]:
    """Rules that give each operand of a type the target lacks another one, best first."""
    schema = find_schema(node.op_type, domain=node.domain)
    if (
        node.op_type in _NEVER
        or subgraphs(node)
        or not all(isinstance(v.type, ir.TensorType | None) for v in node.outputs)
    ):
        return
    if schema is None:
        return
    options: dict[str, list[ir.DataType]] = {}
    for formal, value in schema.operands(node):
        if value.dtype is None or formal.variable in options or not isinstance(value.type, ir.TensorType):
            continue
        allowed = legality.allowed_types(node, formal, value)
        candidates = [INT32, INT64] if is_index(formal) else _stand_ins(value.dtype, node.op_type)
        if schema.signature is not None:
            # Its integers may be packed bits. Its kernel need not have the type that it is lowered in.
            candidates = candidates if is_index(formal) or kind(value.dtype) == "float" else []
            allowed |= legality.target.types - HALF_TYPES if widen_halves else set()
        if meeting := {t for t in candidates if objection.is_met_by(value.dtype, t)}:
            allowed &= meeting
        lacking = value.dtype not in allowed and len(formal.dtypes) > 1
        if node.op_type.startswith("Scatter") and node.attributes.get_string("reduction") == "mean":
            lacking &= kind(value.dtype) != "int" or is_index(formal)  # An integer mean rounds down.
        if lacking and is_index(formal) and value.producer() is node:
            continue
        if lacking or (widen_halves and value.dtype in HALF_TYPES):
            usable = [t for t in candidates if t in formal.dtypes and t in allowed]
            options |= {formal.variable: usable} if usable else {}
    for rank in range(max(map(len, options.values()), default=0)):
        yield _retyping(tuple((name, usable[min(rank, len(usable) - 1)]) for name, usable in options.items()))


@functools.cache
def _retyping(choices: tuple[tuple[str, ir.DataType], ...]) -> Rule:
    """Always the same rule for the same types, so that the search can tell when it is going round."""
    stand_ins = dict(choices)

    def retype(op: Builder, *inputs: Expr | None, **attributes: Any) -> list[Expr]:
        node = op.node
        schema = find_schema(node.op_type, domain=node.domain)
        assert schema is not None
        holder = stand_ins.get(schema.output(0).variable)
        if holder is not None and _computes_integers(op) and not holds_all(holder, op.result.dtype):
            integers.exact_span(op, holder)  # If it is too wide, the result is what the user should hear of.
        if node.op_type == "Clip" and (x := inputs[0]) and x.dtype.bitwidth == 16 and x.is_float:
            is_bounded = (len(inputs) == 3 and all(inputs)) or math.isfinite(x.range.magnitude)
            require(is_bounded, "a bound that is left out is the limit of the type")
        operands = list(inputs)
        for index, x in enumerate(inputs):
            formal = schema.input(index)
            if x is not None and formal.variable in stand_ins:
                to = stand_ins[formal.variable]
                is_position = is_index(formal) and schema.signature is None
                operands[index] = x.cast(to, exact=True) if is_position else _carried(op, x, to)
        changes: dict[str, Any] = {}
        if holder is not None:
            changes = {name: holder for name in TYPE_ATTRIBUTES if attributes.get(name)}
            if node.op_type == "ConstantOfShape":
                fill = op.const(
                    attributes["value"].numpy() if "value" in attributes else [0], op.result.dtype
                )
                changes["value"] = _carried(op, fill, holder).array
        results = op.again(*operands, **changes)
        return [
            _restored(op, new, Expr(op, old))
            for old, new in zip(node.outputs, results, strict=False)
            if old.name != ""
        ]

    return Rule(retype)


def _carried(op: Builder, x: Expr, dtype: ir.DataType) -> Expr:
    if x.is_float:
        if x.dtype == FLOAT64:
            give_up_float64(op)
        return x.cast(dtype, exact=True)
    only_compared = op.node.op_type in operators.COMPARISONS or (
        op.node.op_type in ("Clip", "Min", "Max") and op.result.range.fits(dtype)
    )
    return integers.held_in(x, dtype, saturate=only_compared)


def _computes_integers(op: Builder) -> bool:
    """Whether the result can be an integer that is not among the operands."""
    node = op.node
    if node.op_type.startswith("Scatter") and node.attributes.get_string("reduction", "none") in (
        "none",
        "max",
        "min",
    ):
        return False
    return op.result.is_integer and (node.op_type not in _PICKS or node.op_type in ("Neg", "Abs"))


def _restored(op: Builder, new: Expr, old: Expr) -> Expr:
    is_widened = not old.is_float and new.dtype != old.dtype and holds_all(new.dtype, old.dtype)
    if is_widened and op.node.op_type in ("ReduceMax", "ReduceMin") and not new.range.fits(old.dtype):
        new = new.clip(*exact_integers(old.dtype))  # Of an empty axis it is the wider type's end.
    if new.dtype == old.dtype or old.value is not op.node.outputs[0] or not _computes_integers(op):
        return new.cast(old.dtype, exact=True)
    if new.is_integer and holds_all(new.dtype, old.dtype):
        return new.cast(old.dtype)
    return integers.result_from(op, new)
