"""The rewriter that folds, applies simplifications, and shares equal nodes."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import onnx_ir as ir

from ir_tools import operators
from ir_tools.constants import constant_value, tensor_of
from ir_tools.graphs import all_graphs, is_used, subgraphs
from ir_tools.inference.by_schema import attribute_key
from passes.context import Context
from passes.rewriting.expr import EXACT_CAST, KEEP
from passes.rewriting.folding import fold
from passes.rewriting.rewriter import Replacement, Rewriter
from passes.rewriting.rule import Rule, by_operator


class Simplifier(Rewriter):
    absorbs_constants = False
    """Whether every Constant node is to become an initializer, so that `rewrite` need not be asked."""

    def __init__(self, model: ir.Model, context: Context, rules: Sequence[Rule], *, share: bool) -> None:
        super().__init__(model, context)
        self._rules, self._share = by_operator(rules), share
        self._seen: dict[Hashable, ir.Node] = {}
        self._first_of_their_kind: set[ir.Value] = set()
        self._last_key: tuple[ir.Node | None, Hashable | None] = None, None
        """A node that has no twin is most often the next to be kept."""

    def rewrite(self, node: ir.Node) -> Replacement | None:
        is_kept = KEEP in node.meta.data or KEEP in node.metadata_props
        if is_kept or node in self.inference.malformed or self.only_names_an_output(node):
            return None
        if replacement := fold(self, node):
            return replacement
        rules = self._rules.get((node.domain, node.op_type))
        return (rules and self.first_match(rules, node, "a smaller form exists")) or self._twin(node)

    def only_names_an_output(self, node: ir.Node) -> bool:
        if node.op_type not in ("Identity", "Cast") or not (output := node.outputs[0]).is_graph_output():
            return False
        source = node.inputs[0] if node.inputs else None
        return source is not None and source.dtype == output.dtype and not self.can_take_name(source)

    def _key(self, node: ir.Node) -> Hashable | None:
        if not self._share or node.domain or node.op_type in operators.RANDOM or subgraphs(node):
            return None
        present = tuple([value.name != "" for value in node.outputs])
        return (
            id(self.graph),
            node.op_type,
            node.inputs,
            attribute_key(node),
            present,
            EXACT_CAST in node.meta.data,
        )

    def _twin(self, node: ir.Node) -> Replacement | None:
        self._last_key = node, (key := self._key(node))
        twin = self._seen.get(key)
        # A node that was removed or discarded has lost its inputs.
        if twin is None or twin is node or not node.inputs or twin.inputs != node.inputs:
            return None
        if any(value.is_graph_output() for value in node.outputs) and not all(
            map(self.can_take_name, twin.outputs)
        ):
            return None
        return Replacement(list(twin.outputs), "common-subexpression", "an equal node comes before it")

    def kept(self, node: ir.Node) -> None:
        (keyed, key), self._last_key = self._last_key, (None, None)
        if (key := key if keyed is node else self._key(node)) is not None:
            self._seen[key] = node

    def visit(self, node: ir.Node) -> None:
        if self.shares_constants():
            self._share_constants(node)
        if not (node.op_type == "Constant" and self.absorbs_constants and self._absorb(node)):
            super().visit(node)

    def _absorb(self, node: ir.Node) -> bool:
        """Makes a Constant an initializer, without a draft: half the nodes of some exports are Constants."""
        old = node.outputs[0]
        tensor = tensor_of(old)
        if tensor is None or old.is_graph_output() or not is_used(old) or KEEP in node.meta:
            return False
        new = constant_value(tensor)
        new.name, new.doc_string = old.name, old.doc_string
        new.metadata_props.update(old.metadata_props)
        self.register(new, "const")
        old.replace_all_uses_with(new)
        self.graph.remove(node)
        self.modified = True
        return True

    def shares_constants(self) -> bool:
        return self._share

    def _share_constants(self, node: ir.Node) -> None:
        for index, value in enumerate(node.inputs):
            if value is None or value in self._first_of_their_kind:
                continue
            if not value.is_initializer() or value.graph is not self.graph or KEEP in value.meta:
                continue
            tensor = tensor_of(value)
            if (
                tensor is not None
                and len(tensor.shape) < 2
                and (array := self.inference.known(value)) is not None
            ):
                first = self.shared(value, array)
                if first is not value:
                    node.replace_input_with(index, first)
                    self.modified = True
                else:
                    self._first_of_their_kind.add(value)

    def forget_constants(self) -> None:
        super().forget_constants()
        self._first_of_their_kind.clear()

    def share_all_constants(self) -> None:
        """Leaves one of each small constant, the one that is used first."""
        self.forget_constants()
        for graph in all_graphs(self.model.graph):
            self.graph = graph
            for node in graph:
                self._share_constants(node)
        self.graph = self.model.graph

    def run(self) -> bool:
        self._seen.clear()
        super().run()
        self.drop_unused()
        return self.modified
