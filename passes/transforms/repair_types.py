"""The `repair-types` pass."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from ir_tools.constants import tensor_of
from ir_tools.dtypes import FLOAT32, FLOAT64, INT32, INT64, holds_all, kind, promote, type_name
from ir_tools.schemas import Schema
from passes.context import Context
from passes.declined import Declined
from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr
from passes.rewriting.interface import retype_output
from passes.rewriting.names import label
from passes.rewriting.rewriter import Replacement, Rewriter
from passes.transforms.base import Transform
from passes.transforms.canonicalize_batchnorm import IN_FULL_PRECISION, NORMALIZATIONS


@dataclass(kw_only=True)
class RepairTypesPass(Transform):
    """Makes operands that must have one type agree, by promotion, and reports each repair.

    Operands are cast to the narrowest type that holds them all; beside a float, an integer takes that float's
    type. A graph output keeps its declared type. A -1 in Expand's shape becomes "keep this axis".
    """

    name = "repair-types"

    def transform(self, model: ir.Model, context: Context) -> bool:
        repairer = _Repairer(model, context)
        declared = [value.type for value in model.graph.outputs]
        repairer.run()
        for index, (wanted, value) in enumerate(zip(declared, list(model.graph.outputs), strict=True)):
            if isinstance(wanted, ir.TensorType) and value.dtype not in (None, wanted.dtype) and wanted.dtype:
                text = f"output {value.name!r} is computed as {type_name(value.dtype)}"
                context.note("repair", f"{text} and was cast to its declared {type_name(wanted.dtype)}")
                retype_output(repairer, index, wanted.dtype, exact=False)
        return repairer.modified


def _wanted_types(node: ir.Node, schema: Schema) -> dict[int, ir.DataType]:
    """The type that each input needs, for those that lack it."""
    groups: dict[str, dict[int, ir.DataType]] = defaultdict(dict)
    for index, value in enumerate(node.inputs):
        formal = schema.input(index)
        if value is not None and isinstance(value.type, ir.TensorType) and formal.homogeneous:
            groups[formal.variable][index] = value.type.dtype
    wanted: dict[int, ir.DataType] = {}
    for members in groups.values():
        dtypes, allowed = set(members.values()), schema.input(next(iter(members))).dtypes
        if (len(dtypes) == 1 and dtypes <= allowed) or "other" in map(kind, dtypes):
            continue
        common = promote(*dtypes)
        if common not in allowed:
            wider = (
                t
                for t in (INT32, INT64, FLOAT32, FLOAT64)
                if kind(t) == kind(common) and holds_all(t, common)
            )
            common = next((t for t in wider if t in allowed), common)
        if allowed == {ir.DataType.BOOL} and kind(common) != "float":
            common = ir.DataType.BOOL
        if common in allowed:
            wanted |= {index: common for index, dtype in members.items() if dtype != common}
    return wanted


class _Repairer(Rewriter):
    checks_replacements = False

    def rewrite(self, node: ir.Node) -> Replacement | None:
        schema = self.inference.schema(node)
        if node is not self.visiting or schema is None or not schema.inputs:
            return None
        if node.op_type in NORMALIZATIONS and len(node.inputs) > 1 and _wanted_types(node, schema):
            return self.first_match([IN_FULL_PRECISION], node, "its operands disagree in type")
        if wanted := _wanted_types(node, schema):
            found = " and ".join(
                sorted({type_name(v.dtype) for i, v in enumerate(node.inputs) if v and i in wanted})
            )
            to = " and ".join(sorted(set(map(type_name, wanted.values()))))
            self._change_inputs(
                node, {i: _caster(dtype) for i, dtype in wanted.items()}, f"{found} promoted to {to}"
            )
        if (
            node.op_type == "Expand"
            and (shape := self.inference.contents(node.inputs[-1])) is not None
            and -1 in shape.flat
        ):
            self._change_inputs(node, {1: _keep_axes}, "-1 in its shape read as 'keep this axis'")
        if node.op_type == "STFT" and (signal := node.inputs[0]) is not None and len(signal.shape or ()) == 2:
            self._change_inputs(
                node, {0: lambda x: x.unsqueeze(2)}, "a signal of two axes read as a real one"
            )
        is_automatic = node.attributes.get_string("auto_pad", "NOTSET") not in ("NOTSET", "")
        if node.op_type.endswith("Pool") and is_automatic and node.attributes.pop("pads", None) is not None:
            self._change_inputs(node, {}, "pads beside auto_pad dropped, as ONNX Runtime ignores them")
        return None

    def _change_inputs(self, node: ir.Node, changes: dict[int, Any], what: str) -> None:
        op = Builder(self, node)
        try:
            changed = {index: change(op.operands(node)[index]).value for index, change in changes.items()}
        except Declined:  # A type that the opset lacks. The node stays as it is, and is refused by name.
            self.discard(self.draft.nodes)
            self.draft.nodes.clear()
            return
        for index, value in changed.items():
            node.replace_input_with(index, value)
        self.place_draft(node, label(node))
        for value in filter(None, node.inputs):
            self.register(value, "const")
        self.inference.infer(node)
        self.context.note("repair", f"{node.op_type} {label(node)!r}: {what}")


def _caster(dtype: ir.DataType) -> Any:
    def cast(x: Expr) -> Expr:
        tensor = tensor_of(x.value)
        return (
            x.op.const(tensor.numpy(), dtype) if tensor is not None and tensor.size <= 64 else x.cast(dtype)
        )

    return cast


def _keep_axes(shape: Expr) -> Expr:
    known = shape.op.rewriter.inference.known(shape.value)
    return abs(shape) if known is None else shape.like(np.abs(known))
