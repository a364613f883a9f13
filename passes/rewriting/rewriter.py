"""One forward sweep over a model: type each node, and replace it if a rule applies.

A rule builds in a draft, beside the graph. Every node it makes is rewritten in turn before the rule goes
on, so recursion follows the depth of the rules and never that of the graph. A draft that is declined leaves
no trace.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import onnx_ir as ir

from ir_tools.graphs import all_nodes, detach, is_used, remove_unused, subgraphs, values_read
from ir_tools.inference import keeping_declared_outputs
from ir_tools.needs import Needs
from ir_tools.schemas import NEWEST_OPSET, Schema, attribute_values, find_schema
from ir_tools.symbolic import static_dims
from passes.context import Rewrite
from passes.declined import Declined, require
from passes.opsets.older_forms import BECAME_INPUTS, respell
from passes.rewriting.builder import Builder
from passes.rewriting.expr import AS_GIVEN, Expr
from passes.rewriting.names import label, operator_name, values_of
from passes.rewriting.rule import Rule
from passes.rewriting.workbench import Draft, Step, Workbench
from passes.targets.objection import Objection

_MOST_NESTED_RULES = 40
_MOST_USES_OF_ONE_RULE = 10


@dataclass(frozen=True)
class Replacement:
    values: list[ir.Value | None]
    rule: str
    reason: str = ""


class Mark(NamedTuple):
    """How far everything that a rule can change had got."""

    nodes: int
    notes: int
    rules: int
    unrolled: int
    facts: tuple[int, int]
    fold_budget: int


def _signature(node: ir.Node) -> Hashable:
    """A rule that meets the same signature inside its own draft is going round in a circle."""
    operands = tuple(value and (value.dtype, static_dims(value)) for value in (*node.inputs, *node.outputs))
    return node.op_type, operands, tuple(node.attributes)


@functools.cache
def _defaults(schema: Schema | None, domain: str) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
    """Those of the operator's newest form, and the same under this form's own."""
    newest = schema and find_schema(schema.raw.name, domain=domain)
    gained = newest.defaults if newest else {}
    return gained, {**gained, **(schema.defaults if schema else {})}


def _nothing_simpler(node: ir.Node) -> Declined:
    return Declined(f"the target has nothing simpler to build {node.op_type} from")


class Rewriter(Workbench):
    """A subclass says, in `rewrite`, what to do with a node."""

    checks_replacements = True
    """Whether a replacement must have the type and shape that were inferred for the node."""

    def rewrite(self, node: ir.Node) -> Replacement | None:
        """What should replace a typed node, be it of the graph or of the draft."""
        raise NotImplementedError

    def kept(self, node: ir.Node) -> None:
        """Called for each node that stays."""

    def run(self) -> bool:
        """Sweeps the model once, and tells whether it has changed."""
        self.needs = Needs(self.model.graph, self.derivable)
        with keeping_declared_outputs(self.model.graph):
            self.sweep(self.model.graph)
        return self.modified

    def sweep(self, graph: ir.Graph) -> None:
        outer, self.graph = self.graph, graph
        self.inference.enter(graph)
        for node in graph:
            self.visit(node)
        self.graph = outer

    def visit(self, node: ir.Node) -> None:
        self.inference.infer(node)
        self.visiting = node
        is_open = any(map(is_used, node.outputs)) and AS_GIVEN not in node.metadata_props
        if is_open and (replacement := self.rewrite(node)) is not None:
            self.commit(node, replacement)
            return
        if (inner := subgraphs(node)) and self.enter(node):
            for graph in inner:
                self.sweep(graph)
            self.inference.infer(node)
        self.kept(node)

    def enter(self, node: ir.Node) -> bool:
        """Called before the subgraphs of a node that stays are swept. Tells whether they are to be."""
        return True

    def drop_unused(self) -> None:
        self.modified |= remove_unused(self.model.graph)

    # Drafting

    def settle(self, node: ir.Node, *, newest_form: bool) -> list[ir.Value | None]:
        try:
            if newest_form and self.inference.opset < NEWEST_OPSET:
                respell(node, self.inference.opset, self.constant)
            self.inference.infer(node)
            if newest_form and node in self.inference.malformed:
                raise Declined(f"it would need a malformed {node.op_type}: {self.inference.malformed[node]}")
            replacement = None if AS_GIVEN in node.metadata_props else self.rewrite(node)
        except Exception:
            detach(node)
            raise
        if replacement is not None:
            detach(node)
            return replacement.values
        self.draft.nodes.append(node)
        self.kept(node)
        return list(node.outputs)

    def apply(
        self, rule: Rule, node: ir.Node, reason: str = "", objection: Objection | None = None
    ) -> Replacement | None:
        """Tries the rule aside. Raises Declined, or returns None, with everything as it was."""
        if self.steps and self.is_repeating(rule, node):
            raise _nothing_simpler(node)
        mark, values = self.mark(), None
        self.steps.append(Step(rule, node, objection))
        try:
            values = self._call(rule, node)
        finally:
            self.steps.pop()
            if values is None and self.mark() != mark:
                self.roll_back(mark)
        if values is None:
            return None
        self.draft.rules.append(rule)
        for old, new in zip(node.outputs, values, strict=True):
            # What holds inside a branch need not hold of a value from outside it.
            if new is not None and new.graph in (None, self.graph):
                self.inherit(old, new)
        return Replacement(values, rule.name, reason)

    def steps_since_body(self, node: ir.Node) -> list[Step]:
        """Bodies end, so a rule that has copied one out of another has made progress, and is in no circle.

        That does not hold of the Loop in an operator's definition, which can be had again and again.
        """
        nodes = [*self.being_replaced(), node]
        for index in range(len(nodes) - 1, 0, -1):
            if nodes[index] in self.originals and subgraphs(nodes[index]) and subgraphs(nodes[index - 1]):
                return self.steps[index:]
        return self.steps

    def is_repeating(self, rule: Rule, node: ir.Node) -> bool:
        steps = self.steps_since_body(node) if self.originals else self.steps
        uses = [_signature(step.node) for step in steps if step.rule is rule]
        is_deep = len(steps) >= _MOST_NESTED_RULES or len(uses) >= _MOST_USES_OF_ONE_RULE
        return is_deep or (bool(uses) and _signature(node) in uses)

    def mark(self) -> Mark:
        draft = self.draft
        budget = self.context.fold_budget.total
        lengths = len(draft.nodes), len(draft.notes), len(draft.rules), len(draft.unrolled)
        return Mark(*lengths, self.ranges.mark(), budget)

    def roll_back(self, mark: Mark) -> None:
        draft = self.draft
        self.discard(draft.nodes[mark.nodes :])
        del draft.nodes[mark.nodes :], draft.notes[mark.notes :], draft.rules[mark.rules :]
        del draft.unrolled[mark.unrolled :]
        self.ranges.roll_back(mark.facts)
        self.context.fold_budget.total = mark.fold_budget

    @contextlib.contextmanager
    def tentatively(self) -> Iterator[None]:
        mark = self.mark()
        try:
            yield
        except Declined:
            self.roll_back(mark)
            raise

    def first_match(self, rules: Iterable[Rule], node: ir.Node, reason: str = "") -> Replacement | None:
        for rule in rules:
            try:
                if (replacement := self.apply(rule, node, reason)) is not None:
                    return replacement
            except Declined:
                continue
        return None

    def inherit(self, old: ir.Value, new: ir.Value) -> None:
        """Hands what is known of a value to its replacement."""
        if (fact := self.ranges.facts.get(old)) is not None:
            self.ranges.assume(new, fact)

    def _call(self, rule: Rule, node: ir.Node) -> list[ir.Value | None] | None:
        op = Builder(self, node)
        schema = self.inference.schema(node)
        inputs, attributes = op.operands(node), attribute_values(node, schema)
        since, moved = BECAME_INPUTS.get(node.op_type, (0, ()))
        if self.inference.opset < since and not node.domain:
            require(node.op_type not in ("Clip", "Pad", "DFT", "Upsample"), "its form is too old")
            inputs += [op.const(attributes.pop(name)) if name in attributes else None for name in moved]
        newest, defaults = _defaults(schema, node.domain)
        arguments, keywords = rule.bind(inputs, {**newest, **attributes}, defaults)
        result: Any = rule.function(op, *arguments, **keywords)
        if result is None:
            return None
        results = [result] if isinstance(result, Expr) else list(result)
        results += [None] * (len(node.outputs) - len(results))
        values = [None if new is None else new.value for new in results[: len(node.outputs)]]
        for index, (old, new) in enumerate(zip(node.outputs, values, strict=True)):
            if new is None:
                require(not op.wants(index), f"its output {index} is not handled")
            elif schema is not None and node not in self.inference.malformed and self.checks_replacements:
                shapes = {static_dims(old), static_dims(new)} - {None}
                require(
                    len(shapes) < 2 and old.dtype in (None, new.dtype), f"the rule {rule.name} changes a type"
                )
        return values

    # Committing

    def can_take_name(self, value: ir.Value) -> bool:
        """Whether the value can stand as an output of the current graph under another name."""
        node = value.producer()
        return node is not None and node.graph in (None, self.graph) and not value.is_graph_output()

    def commit(self, node: ir.Node, replacement: Replacement) -> None:
        """Puts the draft in the node's place."""
        graph, drafted = self.graph, self.draft.nodes
        for old, new in zip(node.outputs, replacement.values, strict=True):
            if new is None or not is_used(old):
                continue
            if old.is_graph_output() and not self.can_take_name(new):
                drafted.append(ir.Node("", "Identity", [new]))
                self.inference.infer(drafted[-1])
                new = drafted[-1].outputs[0]
            if new.name is None or old.is_graph_output():
                new.name, new.doc_string = old.name, old.doc_string
                new.metadata_props.update(old.metadata_props)
            self.register(new, old.name or "")
            old.replace_all_uses_with(new, replace_graph_outputs=True)
        added = self.place_draft(node, label(node))
        if heir := next((new for new in reversed(added) if new.op_type == node.op_type), added and added[-1]):
            heir.name, heir.doc_string = node.name or heir.name, node.doc_string
            heir.metadata_props.update(node.metadata_props)
        if node.op_type != "Constant":
            record = Rewrite(
                label(node), operator_name(node), replacement.rule, replacement.reason, len(added)
            )
            self.context.rewrites.append(record)
        self._remove(node, graph)

    def place_draft(self, before: ir.Node | None, stem: str) -> list[ir.Node]:
        """Names the drafted nodes that are used, and inserts them before a node or at the graph's end."""
        added: list[ir.Node] = []
        for node in reversed(self.draft.nodes):
            if any(map(is_used, node.outputs)):
                added.append(node)
            else:
                detach(node)
        added.reverse()
        for node in added:
            name = self.names.fresh(node.name or f"{stem}/{node.op_type}")
            node.name = name
            for value in node.outputs:
                value.name = self.names.fresh(name) if value.name is None else value.name
            for inner in subgraphs(node):  # A copied body must not shadow the names around it.
                for value in values_of(inner):
                    value.name = value.name and self.names.fresh(value.name)
                for copied in all_nodes(inner):
                    copied.name = copied.name and self.names.fresh(copied.name)
            for value in values_read(node):
                self.register(value, "const")
        if before is None:
            self.graph.extend(added)
        elif added:
            self.graph.insert_before(before, added)
        for kind, text in self.draft.notes:
            self.context.note(kind, text)
        for rule in self.draft.rules:
            if rule.approximation:
                self.context.note("approximation", rule.approximation)
        self.draft = Draft()
        self.originals.clear()
        self.ranges.commit()
        self.modified = True
        return added

    def register(self, value: ir.Value, stem: str) -> None:
        """Makes a drafted constant an initializer. Any other value is left alone."""
        if value.producer() is None and value.const_value is not None and not value.is_initializer():
            value.name = value.name or self.names.fresh(stem)
            self.graph.register_initializer(value)

    def _remove(self, node: ir.Node, graph: ir.Graph) -> None:
        """Removes the node and whatever only it needed, so that replaced weights are freed at once."""
        waiting = [node]
        while waiting:
            dead = waiting.pop()
            if dead.graph is not graph or any(map(is_used, dead.outputs)):
                continue
            read = values_read(dead)
            detach(dead)
            graph.remove(dead)
            for value in read:
                if (source := value.producer()) is not None:
                    waiting.append(source)
                elif (
                    value.graph is graph
                    and value.is_initializer()
                    and not (is_used(value) or value.is_graph_input())
                ):
                    del graph.initializers[value.name or ""]
