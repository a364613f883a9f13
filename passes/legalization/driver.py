"""One sweep of legalization: it lowers illegal nodes only, and tidies what that leaves behind."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import onnx_ir as ir

from ir_tools import operators
from ir_tools.costs import fixed_bytes, largest_fixed_size
from ir_tools.dependence import Dependences, is_measure, reads_input_elements
from ir_tools.dtypes import kind
from ir_tools.graphs import all_nodes, producer, subgraphs, values_read
from ir_tools.needs import Needs
from ir_tools.symbolic import dims_of, static_dims
from passes.context import Context
from passes.declined import Declined, TooCostly, require
from passes.legalization.candidates import Candidates
from passes.legalization.failures import Failure, Failures
from passes.legalization.legality import Legality
from passes.legalization.padding import DataSizes
from passes.legalization.pricing import Bill, price_of
from passes.legalization.provisional import Provisional
from passes.legalization.search import Search
from passes.lowerings.untaken_code import GUARDS, MAY_BE_UNTAKEN, within_bounds
from passes.obstacle import Code
from passes.remedy import advice, raise_limit
from passes.rewriting.expr import AS_GIVEN, EXACT_CAST, IF_PRESENT, KEEP, ONLY_NATIVE
from passes.rewriting.folding import evaluated
from passes.rewriting.names import label, operator_name
from passes.rewriting.rewriter import Mark, Replacement
from passes.rewriting.rule import Rule
from passes.rewriting.simplifier import Simplifier
from passes.rewriting.workbench import Limits
from passes.simplifications import CLEANUP_RULES, FUSION_RULES
from passes.simplifications.sequences import CONTAINERS
from passes.targets.objection import Objection
from passes.targets.target import Target
from passes.wording import format_bytes

_MOST_ELEMENTS = 2**32
"""A larger tensor is a mistake in the model, and no lowering is started on it."""


class Legalizer(Simplifier):
    """Works on a model whose nodes are in their form at the newest opset."""

    def __init__(
        self,
        model: ir.Model,
        context: Context,
        target: Target,
        lowerings: Sequence[Rule] = (),
        limits: Limits | None = None,
    ) -> None:
        super().__init__(model, context, CLEANUP_RULES + (FUSION_RULES if context.fuses else []), share=True)
        self.target, self.limits = target, limits or Limits()
        self.eventual = target
        self.counting_type, self.lenient_indices = target.counting_type, target.lenient_indices
        self._data_sizes = DataSizes(self, can_vary=not target.static_shapes)
        self.legality = Legality(
            target, model.graph, self.derivable, self._data_sizes.exist, lambda: self.needs
        )
        self._candidates = Candidates(self.legality, lowerings)
        self._search = Search(self, self._candidates)
        self.provisional = Provisional(self, self._data_sizes)
        self.failures = Failures()
        self.bill = Bill()
        self._split_off: dict[ir.Node, Failure] = {}
        self.lowering = False
        """Until something is illegal, the model stays exactly as it is."""
        self._tidying = False
        self._cleared: dict[ir.Node, tuple[object, ...]] = {}

    def run(self) -> bool:
        if self._data_sizes.look_again():
            self.forget_legality()
        if self.legality.cpu:
            self.legality.cpu.dependences = Dependences()
        return super().run()

    def kept(self, node: ir.Node) -> None:
        super().kept(node)
        self._data_sizes.bound(node)

    def roll_back(self, mark: Mark) -> None:
        self._data_sizes.forget(self.draft.nodes[mark.nodes :])
        super().roll_back(mark)

    def visit(self, node: ir.Node) -> None:
        if (cleared := self._cleared.get(node)) is not None and cleared == _situation(node):
            super().kept(node)
            return
        is_asked = self.context.explained is not None and self.context.explained == label(node)
        self._search.start_anew(self.context.explanation if is_asked else None)
        self.failures.of_nodes.pop(node, None)
        super().visit(node)

    def _clear(self, node: ir.Node) -> None:
        """Spares later sweeps a legal node, for as long as it has the same inputs."""
        # A drafted node has yet to be seen among its users.
        if node is not self.visiting or node.op_type == "Cast" or self.legality.depends_on_uses(node):
            return
        if not subgraphs(node) and not self.legality.is_left_to_cpu(node):
            self._cleared[node] = _situation(node)

    def forget_legality(self) -> None:
        """For when nodes were changed in place."""
        self._cleared.clear()

    def has(self, operator: str) -> bool:
        return self.eventual.has(operator)

    def shares_constants(self) -> bool:
        return self.lowering

    def enter(self, node: ir.Node) -> bool:
        failure = self.failures.of_nodes.get(node)
        if failure is not None and isinstance(failure.declined, TooCostly):
            return False
        if node not in self.inference.malformed:
            self.ranges.enter(node)
        return True

    def is_hopeless(self, node: ir.Node) -> bool:
        """Whether the target lacks its operator, no rule knows it, and it will not be folded."""
        if operator_name(node) in self.target.operators or AS_GIVEN in node.metadata_props:
            return False
        if (
            (node.domain, node.op_type) in self._rules
            or node.op_type in CONTAINERS
            or self._candidates.exist(node)
        ):
            return False
        return node.op_type in operators.RANDOM or (
            not is_measure(node) and any(map(reads_input_elements, values_read(node)))
        )

    def invalidity(self, node: ir.Node) -> Objection | None:
        problem = self.failures.outdated.get(node) or self.inference.malformed.get(node)
        if problem is None:
            return None
        return Objection(Code.INVALID_NODE, f"it is not valid: {problem}", advice("Export the model again."))

    def rewrite(self, node: ir.Node) -> Replacement | None:
        if invalid := self.invalidity(node):
            return self._give_up(node, Failure(invalid))
        self._search.count_node()
        if len(self.draft.nodes) > self.limits.max_nodes:
            reason = f"its replacement would have over {self.limits.max_nodes} nodes"
            raise TooCostly(reason, raise_limit("max_nodes"))
        if node is not self.visiting:
            self._check_size(node)
        if node.meta.data.pop(MAY_BE_UNTAKEN, False) and (guarded := self._guard(node)) is not None:
            return guarded
        objection = self.legality.objection(node)
        if node is self.visiting and not self.lowering and objection is None:
            self._clear(node)
            return None
        self.lowering = True
        if (padded := self._data_sizes.padded(node, objection is not None, self.provisional)) is not None:
            return padded
        # To tidy a legal node into one that needs lowering would go round in circles.
        tidying, self._tidying = self._tidying, self._tidying or objection is None
        try:
            simpler = super().rewrite(node)
        finally:
            self._tidying = tidying
        if simpler is None and objection is None:
            self._clear(node)
        if simpler is not None or objection is None:
            return simpler
        if self.provisional.admit(node, objection, tidying=self._tidying):
            return None
        require(not self._tidying, objection.reason)
        return self._lower(node, objection)

    def _guard(self, node: ir.Node) -> Replacement | None:
        guard = GUARDS[node.op_type]
        if guard is within_bounds and self.lenient_indices:
            return None
        try:
            return self.apply(guard, node, "the original may not have run it")
        except Declined as declined:
            objection = Objection(Code.TARGET_FAULT, declined.reason, declined.remedy)
            return self._give_up(node, Failure(objection, declined))

    def _lower(self, node: ir.Node, objection: Objection) -> Replacement | None:
        if ONLY_NATIVE in node.meta or (IF_PRESENT in node.meta and objection.code == Code.MISSING_OPERATOR):
            return self._give_up(node, Failure(objection))
        if node in self._split_off:
            return self._give_up(node, self._split_off[node])
        start = self.mark()
        outcome = self._absurdity(node) or self._search.lower(node, objection)
        if isinstance(outcome, Replacement):
            return self._priced(node, outcome, start) if node is self.visiting else outcome
        # Better a larger file than a refusal.
        names_output = KEEP in node.meta or self.only_names_an_output(node)
        folded = None if names_output else evaluated(self, node, self.limits.max_constant_bytes)
        return folded or self._give_up(node, Failure(objection, outcome))

    def _priced(self, node: ir.Node, replacement: Replacement, start: Mark) -> Replacement | None:
        steps = max(self.draft.unrolled, default=0)
        if (price := price_of(node, self.draft.needed_for(replacement.values), steps)) is None:
            return replacement
        if (
            self.context.splits_off_costly
            and price.is_steep
            and self.legality.fallback.objection(node) is None
        ):
            self.roll_back(start)
            self._split_off[node] = Failure(Objection(Code.COSTLY, f"it {price.text}"))
            return self._give_up(node, self._split_off[node])
        self.bill.add(node, price)
        return replacement

    def _check_size(self, drafted: ir.Node) -> None:
        """An intermediate that no device holds would fail only when the model runs."""
        nbytes = fixed_bytes(drafted.outputs[0])
        if nbytes > self.limits.max_tensor_bytes and self.visiting is not None:
            own = (value for value in (*self.visiting.inputs, *self.visiting.outputs) if value is not None)
            reason = f"it would need a tensor of {format_bytes(nbytes)}"
            require(nbytes <= 2 * max(map(fixed_bytes, own)), reason, raise_limit("max_tensor_bytes", nbytes))

    def _absurdity(self, node: ir.Node) -> TooCostly | None:
        if (largest := largest_fixed_size(node)) > _MOST_ELEMENTS:
            reason = f"a tensor of {largest:.2g} elements is too large to rewrite it for"
            return TooCostly(reason, "Check that the model's sizes are right.")
        return None

    def _give_up(self, node: ir.Node, failure: Failure) -> Replacement | None:
        if node is self.visiting:
            self.failures.add(node, failure)
            return None
        if failure.declined is not None and failure.declined.remedy:
            raise failure.declined.with_traceback(None)
        objection = failure.objection
        raise Declined(
            f"it would need {node.op_type}, but {objection.reason}", objection.remedy, root=objection
        )

    def inherit(self, old: ir.Value, new: ir.Value) -> None:
        """An integer's range is often plain before the rewrite and lost in the arithmetic after it."""
        if kind(old.dtype) != "int" or not isinstance(old.type, ir.TensorType):
            super().inherit(old, new)
            return
        self.ranges.assume(new, self.ranges[old])
        cast = producer(new, "Cast")
        if cast is not None and EXACT_CAST in cast.meta and cast.inputs[0] is not None:
            self.ranges.assume(cast.inputs[0], self.ranges[old])

    def fail_illegal(self, nodes: Iterable[ir.Node]) -> None:
        """For nodes that no sweep will come back to."""
        self.needs = Needs(self.model.graph, self.derivable)
        for node in nodes:
            objection = self.invalidity(node) or self.legality.objection(node)
            if objection is not None and node not in self.failures.of_nodes:
                self.failures.add(node, Failure(objection))

    def has_provisional_nodes(self) -> bool:
        """Whether an illegal node was let stand, and has not been given up on since."""
        nodes = (node for node in all_nodes(self.model.graph) if node in self.provisional)
        return any(node not in self.failures.of_nodes and self.legality.objection(node) for node in nodes)


def _situation(node: ir.Node) -> tuple[object, ...]:
    """What a verdict on the node rests on. A size that is not fixed may yet be worked out."""
    if all(static_dims(value) is not None for value in node.outputs):
        return tuple(node.inputs)
    return (*node.inputs, *(value and dims_of(value) for value in node.inputs))
