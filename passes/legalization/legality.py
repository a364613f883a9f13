"""Decides whether a target runs a node correctly, and says why not."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Hashable, Mapping, Sequence

import onnx_ir as ir

from ir_tools import operators
from ir_tools.constants import tensor_of
from ir_tools.dtypes import INT32, INT64, kind, type_name
from ir_tools.needs import Needs
from ir_tools.ranges import RangeAnalysis
from ir_tools.schemas import NEWEST_OPSET, Operand, Schema, find_schema
from ir_tools.symbolic import element_count, static_dims
from passes.declined import Declined
from passes.legalization.cpu_share import CpuShare
from passes.legalization.fault_remedies import higher_limit, stated_remedy
from passes.obstacle import Code
from passes.opsets.older_forms import is_unchanged, spell
from passes.rewriting.expr import AS_GIVEN
from passes.rewriting.names import operator_name
from passes.targets.files import fallback_target
from passes.targets.objection import Objection
from passes.targets.scope import AS_IT_IS, NODE_NAMES, NodeScope, Supposing
from passes.targets.target import Fault, Support, Target
from passes.targets.words import Types

_INDEX_TYPES = frozenset({INT32, INT64})
_NAMES_OF_KINDS = frozenset({"inputs", "outputs", "operands", "operator"})


def is_index(formal: Operand) -> bool:
    """Whether the operand is a position, a size or the like rather than data."""
    return bool(formal.dtypes) and formal.dtypes <= _INDEX_TYPES


def _operand_kinds(node: ir.Node) -> Hashable:
    """All that the check of types and constants reads, and with it many faults."""
    kinds: list[Hashable] = []
    for value in (*node.inputs, None, *node.outputs):
        if value is None or value.name == "":
            kinds.append(None)
        else:
            shape = value.shape
            kinds.append((value.dtype, None if shape is None else len(shape), tensor_of(value) is None))
    return len(node.inputs), len(set(node.inputs)), *kinds


class Legality:
    """Nodes are in their form at the newest opset.

    `ranges` holds only what can be derived from the graph itself, so that a converted model is found legal
    again.
    """

    def __init__(
        self,
        target: Target,
        graph: ir.Graph,
        ranges: RangeAnalysis,
        has_data_sizes: Callable[[], bool],
        needs: Callable[[], Needs],
    ) -> None:
        self.target, self.ranges, self._has_data_sizes = target, ranges, has_data_sizes
        self._graph, self._needs = graph, needs
        self._by_operand_kinds: dict[Hashable, tuple[Objection | None, Sequence[Fault]]] = {}
        """The objection to such operands, and the faults that they do not rule out."""
        self.sizes_pending = False
        """Whether to leave aside what hangs on sizes that the user has yet to fix."""
        self.cpu: CpuShare | None = None
        if target.on_cpu:
            self.cpu = CpuShare(has_sizes=target.on_cpu == "sizes", objection_of_cpu=self.fallback.objection)

    @functools.cached_property
    def fallback(self) -> Legality:
        """The same for ONNX Runtime's CPU kernels. Beside a provider, the model has the provider's opset."""
        kernels = fallback_target(self.target)
        kernels = dataclasses.replace(kernels, opsets=self.target.opsets) if self.target.on_cpu else kernels
        return Legality(kernels, self._graph, self.ranges, self._has_data_sizes, self._needs)

    def objection(self, node: ir.Node) -> Objection | None:
        found = None if AS_GIVEN in node.metadata_props else self.objection_of_device(node)
        return None if found and self.cpu and self.cpu.takes(node, found) else found

    def is_left_to_cpu(self, node: ir.Node) -> bool:
        """Of a legal node."""
        return self.cpu is not None and self.objection_of_device(node) is not None

    def objection_of_device(self, node: ir.Node) -> Objection | None:
        target, name = self.target, operator_name(node)
        support = target.operators.get(name)
        if target.static_shapes and (support or not node.domain) and (objection := self._dynamic(node)):
            return objection
        if support is None:
            return self.missing_operator(node)
        schema = find_schema(node.op_type, domain=node.domain)
        kinds = name, _operand_kinds(node)
        if (known := self._by_operand_kinds.get(kinds)) is None:
            found = self._operands(node, schema, support) if schema else self._unnamed_operands(node, support)
            known = self._by_operand_kinds[kinds] = found, self._open_faults(node, schema, support)
        objection, faults = known
        if objection:
            return objection
        scope = self._scope(node, schema) if faults else None
        for fault in faults:
            if (
                self.sizes_pending
                and fault.when is not None
                and not fault.when.fields.isdisjoint(("size", "bytes"))
            ):
                continue
            if fault.when is not None and fault.when.reads_uses and node.graph is None:
                continue  # The next sweep sees the node in its place.
            if fault.when is None or (scope and fault.when.holds(scope)):
                return self._objection_of(fault, node, schema)
        try:
            if target.opsets[-1] < NEWEST_OPSET and not is_unchanged(node.op_type, target.opsets[-1]):
                spell(node, target.opsets[-1])
        except Declined as declined:
            return Objection(Code.OPSET, f"{declined.reason}, and {target.name} takes nothing newer")
        return None

    def missing_operator(self, node: ir.Node) -> Objection:
        return Objection(Code.MISSING_OPERATOR, f"{self.target.name} has no {operator_name(node)} operator")

    def _scope(self, node: ir.Node, schema: Schema | None) -> NodeScope:
        return NodeScope(node, schema, self.target.limits, self.ranges, self._needs(), self._has_data_sizes)

    def _open_faults(self, node: ir.Node, schema: Schema | None, support: Support) -> list[Fault]:
        """Without those that no node with such operands can have."""
        faults = [*support.faults, *self.target.faults]
        if schema is None or len(set(node.inputs)) < len(node.inputs):  # A condition may compare operands.
            return faults
        others = {*schema.attribute_types, *schema.defaults, *NODE_NAMES.keys() - _NAMES_OF_KINDS}
        scope = self._scope(node, schema)
        return [
            fault
            for fault in faults
            if (when := fault.when) is None
            or not (when.reads_only_kinds and others.isdisjoint(when.names))
            or when.holds(scope)
        ]

    def _objection_of(self, fault: Fault, node: ir.Node, schema: Schema | None) -> Objection:
        when, limits = fault.when, self.target.limits
        remedy = stated_remedy(fault, node, self._graph, self.ranges)
        if when is None:
            return Objection(Code.MISSING_OPERATOR, fault.reason, remedy)

        def scope(limits: Mapping[str, int], supposing: Supposing = AS_IT_IS) -> NodeScope:
            return NodeScope(
                node, schema, limits, self.ranges, self._needs(), self._has_data_sizes, supposing
            )

        def still_holds(supposing: Supposing) -> bool:
            return (supposing.types is not None and when.relates_types) or when.holds(
                scope(limits, supposing)
            )

        remedy = higher_limit(fault, limits, lambda higher: when.holds(scope(higher))) or remedy
        operands = [value for value in (*node.inputs, *node.outputs) if value is not None]
        rank = max(len(value.shape or ()) for value in operands)
        actual = Supposing(rank, max(element_count(value) or 0 for value in operands), len(node.inputs))
        return Objection(Code.TARGET_FAULT, fault.reason, remedy, (), actual, still_holds)

    def depends_on_uses(self, node: ir.Node) -> bool:
        support = self.target.operators.get(operator_name(node))
        faults = (*(support.faults if support else ()), *self.target.faults)
        return any(fault.when is not None and fault.when.reads_uses for fault in faults)

    def _dynamic(self, node: ir.Node) -> Objection | None:
        if node.op_type in operators.DATA_DEPENDENT_SIZES:
            return Objection(
                Code.SIZE_FROM_DATA,
                f"its output's size depends on the data, and {self.target.name} needs fixed sizes",
            )
        for value in () if self.sizes_pending else (*node.inputs, *node.outputs):
            if value is not None and isinstance(value.type, ir.TensorType) and static_dims(value) is None:
                return Objection(
                    Code.DYNAMIC_SIZE, f"its sizes are not fixed, and {self.target.name} needs them to be"
                )
        return None

    def _operands(self, node: ir.Node, schema: Schema, support: Support) -> Objection | None:
        name = self.target.name
        operands = schema.operands(node)
        for formal, value in operands:
            if value.dtype is not None and value.dtype not in self.allowed_types(node, formal, value):
                return self._lacks_type(node, value)
        for formal, value in operands:
            if formal.name in support.constant and value.producer() is not node and tensor_of(value) is None:
                reason = f"{name} needs the {formal.name} of {node.op_type} to be constant"
                wanted = (i for i in range(len(node.inputs)) if schema.input(i).name in support.constant)
                return Objection(Code.NEEDS_CONSTANT, reason, constant_inputs=tuple(wanted))
        return None

    def _unnamed_operands(self, node: ir.Node, support: Support) -> Objection | None:
        """With no signature, an integer or a boolean may be an index or a mask, whose type is not listed."""
        listed = support.types.union(*support.types_by_variable.values()) or self.target.types
        for value in (*node.inputs, *node.outputs):
            if value is None or value.name == "" or value.dtype is None or value.dtype in listed:
                continue
            is_data = kind(value.dtype) in ("float", *map(kind, listed))
            if is_data and not (value.dtype in _INDEX_TYPES and tensor_of(value) is not None):
                return self._lacks_type(node, value)
        return None

    def _lacks_type(self, node: ir.Node, value: ir.Value) -> Objection:
        return Objection(
            Code.ELEMENT_TYPE, f"{self.target.name} has no {node.op_type} for {type_name(value.dtype)}"
        )

    def allowed_types(self, node: ir.Node, formal: Operand, value: ir.Value) -> Types:
        """The types that the target takes for this operand.

        For an operator it lacks, those it computes in.
        """
        target = self.target
        support = target.operators.get(operator_name(node))
        constant = tensor_of(value) is not None
        if support is not None and formal.variable in support.types_by_variable:
            allowed = support.types_by_variable[formal.variable]
        elif is_index(formal) and constant:
            return _INDEX_TYPES
        elif len(formal.dtypes) == 1 or is_index(formal):
            allowed = target.named_types
        else:
            allowed = (support and support.types) or target.types
        if constant and not is_index(formal):
            allowed &= target.constant_types
        old = (
            find_schema(node.op_type, target.opsets[-1]) if support is not None and not node.domain else None
        )
        for other in (*old.inputs, *old.outputs) if old else ():
            if other.name == formal.name and other.dtypes:
                return allowed & other.dtypes
        return allowed
