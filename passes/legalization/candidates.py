"""The rules to try on an illegal node, in order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import onnx_ir as ir

from ir_tools import operators
from ir_tools.constants import tensor_of
from ir_tools.dtypes import HALF_TYPES
from ir_tools.graphs import subgraphs
from ir_tools.symbolic import static_dims
from passes.legalization.function_bodies import definitions
from passes.legalization.legality import Legality
from passes.legalization.retyping import retypings
from passes.lowerings import builtin_rules, weight_rules
from passes.obstacle import Code
from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr
from passes.rewriting.onnxscript_rules import ANY_OPERATOR
from passes.rewriting.rule import Rule, by_operator
from passes.targets.objection import Objection


class Candidates:
    def __init__(self, legality: Legality, plugin_rules: Sequence[Rule]) -> None:
        self._legality, self._plugin_rules = legality, by_operator(plugin_rules)

    def exist(self, node: ir.Node) -> bool:
        """Whether any rule is for that operator."""
        key, plugins = (node.domain, node.op_type), self._plugin_rules
        return (
            key in plugins
            or ("", ANY_OPERATOR) in plugins
            or key in builtin_rules()
            or bool(definitions(node))
        )

    def groups(self, node: ir.Node, objection: Objection) -> Iterator[Sequence[Rule]]:
        """The rules of one group are alternatives, among which cost may choose."""
        key, is_dynamic = (node.domain, node.op_type), objection.code == Code.DYNAMIC_SIZE
        for rule in (*self._plugin_rules.get(key, ()), *self._plugin_rules.get(("", ANY_OPERATOR), ())):
            yield [rule]
        if objection.code == Code.SIZE_FROM_DATA:
            return
        if objection.code == Code.NEEDS_CONSTANT:
            yield [_PRECOMPUTED]
        if is_dynamic and not (subgraphs(node) or node.domain or _has_static_inputs(node)):
            return
        groups = [
            builtin_rules(varying_sizes=not is_dynamic).get(key, ()),
            definitions(node),
        ]
        if node.op_type == "Cast" and tensor_of(node.inputs[0]) is not None:
            groups = [weight_rules().get(key, ())]
        if node.domain != operators.CLASSICAL or objection.code != Code.MISSING_OPERATOR:
            yield from ([rule] for rule in retypings(node, self._legality, objection))
        halves = any(value is not None and value.dtype in HALF_TYPES for value in node.inputs)
        if halves and node.op_type not in operators.MOVES | operators.ORDERINGS and not subgraphs(node):
            # A formula spelled out in float16 would round, and may overflow, at every step.
            yield from ([rule for rule in group if rule.keeps_precision] for group in groups)
            groups = [[rule for rule in group if not rule.keeps_precision] for group in groups]
            yield from ([rule] for rule in retypings(node, self._legality, objection, widen_halves=True))
            if node.domain:  # The formulas for these are written for float32.
                return
        yield from groups


def _has_static_inputs(node: ir.Node) -> bool:
    return all(value is None or static_dims(value) is not None for value in node.inputs)


def _precomputed(op: Builder, *inputs: Expr | None, **_: Any) -> list[Expr] | None:
    """The node on constants, where its operands follow from constants alone but were too large to fold."""
    wanted = op.objection.constant_inputs
    return op.again(
        *(op.precomputed(x) if x is not None and i in wanted else x for i, x in enumerate(inputs))
    )


_PRECOMPUTED = Rule(_precomputed)
