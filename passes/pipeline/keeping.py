"""`--keep`: marks the nodes that stay as they are, on the user's word."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from ir_tools.graphs import all_nodes, subgraphs
from ir_tools.schemas import standard_operators
from passes.context import Context
from passes.errors import UsageError
from passes.report import survey
from passes.rewriting.expr import AS_GIVEN
from passes.rewriting.names import label, operator_name
from passes.suggestions import unknown_name
from passes.wording import first_few

_PLUGIN_DOMAIN = "custom"
_MOST_NAMED = 5


def keep(model: ir.Model, names: Sequence[str], context: Context) -> None:
    """A name is that of an operator, of a node, or of a node's output."""
    if not names:
        return
    named: dict[str, list[ir.Node]] = {}
    for node in survey.all_nodes(model):
        for name in {operator_name(node), node.op_type, node.name, *(value.name for value in node.outputs)}:
            named.setdefault(name or "", []).append(node)
    named.pop("", None)
    for name in names:
        if name not in named:
            raise unknown_name(name, sorted(named), "operator or node")
    by_operator: dict[str, list[str]] = {}
    for node in dict.fromkeys(node for name in names for node in named[name]):
        if node.op_identifier() in model.functions:
            raise UsageError(f"{label(node)!r} calls a function of the model, which is always written out")
        by_operator.setdefault(operator_name(node), []).append(repr(label(node)))
        for each in (node, *(inner for body in subgraphs(node) for inner in all_nodes(body))):
            each.metadata_props[AS_GIVEN] = "1"
        if not node.domain and node.op_type not in standard_operators():
            node.domain = _PLUGIN_DOMAIN
            model.opset_imports.setdefault(_PLUGIN_DOMAIN, 1)
            context.note(
                "repair",
                f"{node.op_type} is now in the domain {_PLUGIN_DOMAIN!r}, as ONNX has no such operator",
            )
    for operator, labels in by_operator.items():
        context.note("kept", f"{operator} is outside the promise, at {first_few(labels, _MOST_NAMED)}")


def unmark(model: ir.Model) -> None:
    """A later run must be told again."""
    for node in survey.all_nodes(model):
        node.metadata_props.pop(AS_GIVEN, None)
