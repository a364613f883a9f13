"""Types and shapes of an operator of another domain. Where its signature is silent, declared ones stay."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import onnx_ir as ir

from ir_tools.inference.facts import Typed
from ir_tools.schemas import Schema, attribute_values
from ir_tools.signatures import TYPE_ATTRIBUTES
from ir_tools.symbolic import dims_of, unnamed


def infer_by_signature(node: ir.Node, schema: Schema) -> list[Typed]:
    facts = []
    shapes = itertools.chain(_shapes(node, schema), itertools.repeat(None))
    for index, (value, sizes) in enumerate(zip(node.outputs, shapes, strict=False)):
        dtype = _element_type(node, schema, index)
        dims = dims_of(value) if sizes is None else tuple(unnamed() if s is None else s for s in sizes)
        facts.append(Typed(value.type if dtype is None else ir.TensorType(dtype), dims))
    return facts


def _shapes(node: ir.Node, schema: Schema) -> Sequence[Sequence[Any] | None]:
    rule = schema.signature.shapes if schema.signature else None
    if rule is None or any(value is not None and value.shape is None for value in node.inputs):
        return ()
    return schema.call(rule, node, dims_of)


def _element_type(node: ir.Node, schema: Schema, index: int) -> ir.DataType | None:
    formal = schema.output(index)
    if len(formal.dtypes) == 1:
        return next(iter(formal.dtypes))
    given = {
        other.variable: value.dtype
        for other, value in reversed(list(schema.operands(node)))
        if value.producer() is not node and value.dtype is not None
    }
    fallbacks = schema.signature.fallback_types if schema.signature else {}
    for variable in (formal.variable, fallbacks.get(formal.variable)):
        if variable in given:
            return given[variable]
    attributes = attribute_values(node, schema) if index == 0 else {}
    return next((ir.DataType(attributes[name]) for name in TYPE_ATTRIBUTES if attributes.get(name)), None)
