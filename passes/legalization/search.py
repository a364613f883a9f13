"""Finds the lowering for an illegal node: the first that ends legal, or a cheaper one if that is costly."""

from __future__ import annotations

import math
from collections.abc import Container, Hashable, Sequence
from typing import NamedTuple

import onnx_ir as ir

from ir_tools.constants import tensor_of
from ir_tools.costs import Cost, cost_of
from ir_tools.inference.by_schema import attribute_key
from ir_tools.symbolic import dims_of
from passes.context import Attempt
from passes.declined import Declined, Inexact, TooCostly
from passes.legalization.candidates import Candidates
from passes.obstacle import Code
from passes.remedy import Action
from passes.rewriting.expr import EXACT_CAST
from passes.rewriting.rewriter import Replacement, Rewriter
from passes.rewriting.rule import Rule
from passes.targets.objection import Objection

_FEW_NODES, _FEW_NODES_BY_DETOUR = 10, 2
"""What took several lowerings to reach is seldom the shortest form."""
_MODEST_GROWTH = 16
_SPARE_EFFORT = 200
"""An alternative may draft this many nodes, and up to twice as many as the first lowering did.

The more of that one's weight lies in its nodes, the fewer a cheaper one can have.
"""
_CLEAR_GAIN = 0.75
"""The estimate is rough, so the order in which rules are written decides a close call."""


class _DeadEnd(NamedTuple):
    declined: Declined | None
    circles: int
    """How many circles the search had met before, if it met one on the way here too. Otherwise -1."""


class _Outbid(Exception):
    """Ends the try of an alternative. It is no refusal, so nothing on its way out remembers it as one."""


class Search:
    def __init__(self, rewriter: Rewriter, candidates: Candidates) -> None:
        self._rewriter, self._candidates = rewriter, candidates
        self._dead_ends: dict[Hashable, _DeadEnd] = {}
        self._choices: dict[Hashable, Rule] = {}
        """For a rule that was costly on some kind of node, the one to use."""
        self._circles = self._lowerings = self._effort = 0
        self._allowance = math.inf
        self._costly: list[Rule] = []
        """Those that were, for this node of the graph."""
        self._rivals: Container[Rule] = ()
        """What made a lowering costly. An alternative that takes the same long way will be no cheaper."""
        self.explanation: list[Attempt] | None = None
        """Where to record what is tried, if anywhere."""

    def start_anew(self, explanation: list[Attempt] | None) -> None:
        """For the next node of the graph, whose readers and remedies are others."""
        self._dead_ends.clear()
        self._costly.clear()
        self.explanation = explanation

    def count_node(self) -> None:
        self._effort += 1
        if self._effort > self._allowance:
            raise _Outbid

    def lower(self, node: ir.Node, objection: Objection) -> Replacement | Declined | None:
        """The replacement, or else why the most promising rule did not help."""
        outer = self._open(Attempt(node.op_type, objection.reason))
        self._lowerings += 1
        try:
            if self._dead_ends and (known := self._dead_ends.get(self._situation(node))) is not None:
                self._record(Attempt("", "no rule helps, as found before"))
                return known.declined
            circles, remembered = self._circles, len(self._dead_ends)
            outcome = self._first_that_helps(node, objection)
        finally:
            self.explanation = outer
        if not isinstance(outcome, Replacement):
            met_circle = self._circles > circles
            self._dead_ends[self._situation(node)] = _DeadEnd(outcome, circles if met_circle else -1)
        elif len(self._dead_ends) > remembered:
            # What failed because it led back to this node may succeed, now that this node has.
            self._dead_ends = {key: end for key, end in self._dead_ends.items() if end.circles < circles}
        return outcome

    def _first_that_helps(self, node: ir.Node, objection: Objection) -> Replacement | Declined | None:
        best: Declined | None = None
        for group in self._candidates.groups(node, objection):
            for index, rule in enumerate(group):
                try:
                    if (found := self._cheapest(node, objection, rule, group[index + 1 :])) is not None:
                        return found
                except (Inexact, TooCostly) as final:
                    return final
                except Declined as declined:
                    best = declined if best is None or _helpfulness(declined) > _helpfulness(best) else best
        return best

    def _cheapest(
        self, node: ir.Node, objection: Objection, rule: Rule, others: Sequence[Rule]
    ) -> Replacement | None:
        if rule.final or not others:
            return self._apply(rule, node, objection)
        kind = rule, _kind(node), *(value and dims_of(value) for value in node.inputs)
        choice, rewriter = self._choices.get(kind), self._rewriter
        if choice is not None and choice is not rule and (found := self._try(choice, node, objection)):
            return found
        start, lowerings, effort, costly = rewriter.mark(), self._lowerings, self._effort, len(self._costly)
        found = self._apply(rule, node, objection)
        if found is None or choice is rule:
            return found
        cost = self._cost(found, start.nodes, start.rules)
        few = _FEW_NODES_BY_DETOUR if self._lowerings > lowerings + 1 else _FEW_NODES
        if cost.nodes <= few and cost.largest <= _MODEST_GROWTH * cost_of([node]).largest:
            return found
        choice, least, drafted = rule, cost.weight * _CLEAR_GAIN, rewriter.mark()
        room = min(2, least / max(cost.weight_of_nodes, 1))
        allowance = int(room * (self._effort - effort)) + _SPARE_EFFORT
        self._costly.append(rule)
        rivals = set(self._costly[costly:]).intersection([rule, *rewriter.draft.rules[start.rules :]])
        for other in others:
            alternative = self._try_within(allowance, rivals - {other}, other, node, objection)
            if alternative is not None:
                price = self._cost(alternative, start.nodes, drafted.rules)
                if price.approximations <= cost.approximations and price.weight < least:
                    choice, least = other, price.weight
                rewriter.roll_back(drafted)
        self._choices[kind] = choice
        if choice is rule:
            return found
        rewriter.roll_back(start)
        self._record(Attempt(choice.name, "is the cheapest"))
        return self._try(choice, node, objection) or self._apply(rule, node, objection)

    def _cost(self, replacement: Replacement, first_node: int, first_rule: int) -> Cost:
        draft = self._rewriter.draft
        used = draft.needed_for(replacement.values, first_node)
        return cost_of(
            used, approximations=sum(bool(rule.approximation) for rule in draft.rules[first_rule:])
        )

    def _try_within(
        self, effort: int, rivals: Container[Rule], rule: Rule, node: ir.Node, objection: Objection
    ) -> Replacement | None:
        outer, outer_rivals = self._allowance, self._rivals
        self._allowance, self._rivals = min(outer, self._effort + effort), rivals
        try:
            return self._try(rule, node, objection)
        except _Outbid:
            if self._effort > outer:
                raise
            return None
        finally:
            self._allowance, self._rivals = outer, outer_rivals

    def _try(self, rule: Rule, node: ir.Node, objection: Objection) -> Replacement | None:
        try:
            return self._apply(rule, node, objection)
        except Declined:
            return None

    def _apply(self, rule: Rule, node: ir.Node, objection: Objection) -> Replacement | None:
        attempt = Attempt(rule.name, "does not apply")
        outer, allowance = self._open(attempt), self._allowance
        if rule in self._rivals:
            self._allowance = min(allowance, self._effort + 2 * _FEW_NODES)
        try:
            if self._goes_round(rule, node, objection):
                self._circles += 1
                raise Declined(f"the target has nothing simpler to build {node.op_type} from", root=objection)
            if (found := self._rewriter.apply(rule, node, objection.reason, objection)) is not None:
                attempt.outcome = "applies"
        except Declined as declined:
            attempt.outcome = f"declined: {declined.reason}"
            raise
        except _Outbid:
            attempt.outcome = "given up: it would be no cheaper"
            raise
        finally:
            self.explanation, self._allowance = outer, allowance
        return found

    def _goes_round(self, rule: Rule, node: ir.Node, objection: Objection) -> bool:
        """Whether the rule is at work on a like node. Other sizes do not make a missing operator exist."""
        if self._rewriter.is_repeating(rule, node):
            return True
        if objection.code != Code.MISSING_OPERATOR:
            return False
        by_detour = False
        for step in reversed(self._rewriter.steps_since_body(node)):
            if by_detour and step.rule is rule and _kind(step.node) == _kind(node):
                return True
            by_detour |= step.node.op_type != node.op_type
        return False

    def _situation(self, node: ir.Node) -> Hashable:
        """All that a rule's answer hangs on."""
        rewriter = self._rewriter

        def of_operand(value: ir.Value) -> Hashable:
            source, array = value.producer(), rewriter.inference.known(value)
            contents = rewriter.ranges[value] if array is None else array.tobytes()
            return dims_of(value), contents, source and source.op_type

        operands = (value and of_operand(value) for value in node.inputs)
        return _kind(node), attribute_key(node), len(node.outputs), EXACT_CAST in node.meta, *operands

    def _open(self, attempt: Attempt) -> list[Attempt] | None:
        """Records the attempt, with what follows inside it. Gives the list to go back to."""
        outer = self.explanation
        if outer is not None:
            outer.append(attempt)
            self.explanation = attempt.steps
        return outer

    def _record(self, attempt: Attempt) -> None:
        self.explanation = self._open(attempt)


def _kind(node: ir.Node) -> Hashable:
    operands = (value and (value.dtype, tensor_of(value) is None) for value in node.inputs)
    return node.domain, node.op_type, node.outputs[0].dtype, *operands


def _helpfulness(declined: Declined) -> int:
    """A declaration is better than giving up an input, and that than a new export or no remedy."""
    if (remedy := declined.remedy) is None:
        return 0
    return 1 + bool(remedy.flags) + (bool(remedy.flags) and remedy.code != Action.FIX_INPUT)
