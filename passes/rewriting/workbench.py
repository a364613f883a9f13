"""What a rule works with: the model, what is known about it, and the draft beside its graph."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ir_tools.constants import constant_value
from ir_tools.graphs import detach, values_read
from ir_tools.inference import Inference
from ir_tools.inference.contents import MOST_ELEMENTS
from ir_tools.needs import Need, Needs
from ir_tools.ranges import RangeAnalysis
from passes.context import Context, NoteKind
from passes.rewriting.names import Names
from passes.rewriting.preparation import prepare
from passes.rewriting.remedies import MAIN_GRAPH
from passes.rewriting.rule import Rule
from passes.targets.objection import Objection


@dataclass(frozen=True)
class Limits:
    max_unroll: int = 1024
    max_constant_bytes: int = 1_000_000_000
    max_nodes: int = 200_000
    max_tensor_bytes: int = 2**31


class Step(NamedTuple):
    rule: Rule
    node: ir.Node
    objection: Objection | None


@dataclass
class Draft:
    nodes: list[ir.Node] = field(default_factory=list)
    notes: list[tuple[NoteKind, str]] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    """Those whose work is in it."""
    unrolled: list[int] = field(default_factory=list)
    """The steps that they wrote out."""

    def needed_for(self, values: Iterable[ir.Value | None], first: int = 0) -> list[ir.Node]:
        """Among the nodes from that one on."""
        live, needed = set(values), []
        for node in reversed(self.nodes[first:]):
            if not live.isdisjoint(node.outputs):
                needed.append(node)
                live.update(values_read(node))
        return needed


class Workbench:
    limits = Limits()
    counting_type = ir.DataType.FLOAT
    lenient_indices = False

    def __init__(self, model: ir.Model, context: Context) -> None:
        self.model, self.context = model, context
        self.modified = prepare(model)
        model.graph.meta[MAIN_GRAPH] = True
        self.inference = Inference(model)
        self.ranges = self.new_ranges()
        self.draft = Draft()
        self.graph = model.graph
        """The graph being swept."""
        self.visiting: ir.Node | None = None
        """The node of that graph which the draft is to replace."""
        self.originals: dict[ir.Node, ir.Node] = {}
        """For each drafted copy of a node in a body, that node."""
        self.steps: list[Step] = []
        """The rules that are at work, outermost first."""
        self._constants: dict[Hashable, ir.Value] = {}
        self.derived: dict[Hashable, ir.Value] = {}
        """Constants that rules derived from weights, by how, so that tied weights stay tied."""
        self.derived_from: dict[ir.TensorProtocol | None, list[ir.Value]] = {}

    def new_ranges(self) -> RangeAnalysis:
        """An analysis that knows only what the user declared."""
        return self.context.ranges(self.model.graph, self.inference)

    @functools.cached_property
    def derivable(self) -> RangeAnalysis:
        """Without what rules vouch for, so that it says the same of the result when that is read again."""
        return self.new_ranges()

    @functools.cached_property
    def needs(self) -> Needs:
        return Needs(self.model.graph, self.derivable)

    def readers_need(self, node: ir.Node, need: Need) -> bool:
        node = self.originals.get(node, node)
        return node.graph is not None and any(self.needs(value, need) for value in node.outputs)

    @functools.cached_property
    def names(self) -> Names:
        return Names(self.model.graph)

    def has(self, operator: str) -> bool:
        """Whether the target runs some form of the operator."""
        return True

    def being_replaced(self) -> list[ir.Node]:
        """The nodes that rules are at work on, outermost first."""
        return [step.node for step in self.steps]

    def constant(self, array: np.ndarray) -> ir.Value:
        """An initializer-to-be. Equal small ones are shared within a graph."""
        array = np.asarray(array, order="C")
        if array.size > MOST_ELEMENTS:
            return constant_value(ir.Tensor(array))
        key = self._constant_key(array)
        if key not in self._constants:
            self._constants[key] = constant_value(ir.Tensor(array))
        return self._constants[key]

    def shared(self, value: ir.Value, array: np.ndarray) -> ir.Value:
        """The first small initializer of this graph that equals the given one."""
        key = self._constant_key(array)
        if key not in self._constants or not self._constants[key].is_initializer():
            self._constants[key] = value
        return self._constants[key]

    def forget_constants(self) -> None:
        self._constants.clear()

    def _constant_key(self, array: np.ndarray) -> Hashable:
        return id(self.graph), array.dtype, array.shape, array.tobytes()

    def discard(self, nodes: Sequence[ir.Node]) -> None:
        for node in nodes:
            detach(node)

    def tentatively(self) -> AbstractContextManager[None]:
        raise NotImplementedError

    def settle(self, node: ir.Node, *, newest_form: bool) -> list[ir.Value | None]:
        """Takes a new node into the draft, or whatever it rewrites to. Gives the values that stand for it."""
        raise NotImplementedError
