"""Replaces nodes by their results, within a budget."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ir_tools import evaluation, operators
from ir_tools.constants import constant_value, tensor_of
from ir_tools.derived_tensors import derive
from ir_tools.dtypes import kind
from ir_tools.graphs import has_no_reader_but
from ir_tools.inference.engine import matches
from ir_tools.symbolic import element_count, static_dims
from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr
from passes.rewriting.rewriter import Replacement, Rewriter
from passes.rewriting.rule import Rule

_SMALL_BYTES = 512
"""A result this small is cheaper than the node that makes it."""
_OUTER_PRODUCT_DISCOUNT = 10
_NUMPY_TYPES = frozenset(t for t in ir.DataType if kind(t) != "other" and t.numpy().isbuiltin == 1)
_NEVER_FOLDED = ("QuantizeLinear", "DequantizeLinear")


def fold(rewriter: Rewriter, node: ir.Node) -> Replacement | None:
    if node.domain or node.op_type in _NEVER_FOLDED or node in rewriter.inference.malformed:
        return None
    if node.op_type == "If":
        known = rewriter.inference.known(node.inputs[0]) is not None
        return rewriter.first_match([_TAKEN_BRANCH], node, "its condition is constant") if known else None
    if node.op_type == "Constant":
        tensor = tensor_of(node.outputs[0])
        return None if tensor is None else Replacement([constant_value(tensor)], "constant")
    if (array := _known_result(rewriter, node)) is not None:
        return Replacement([rewriter.constant(array)], "fold", "its result is known")
    for value in node.inputs:
        if value is not None and tensor_of(value) is None:
            return None
    return evaluated(rewriter, node, _affordable(rewriter, node))


def _known_result(rewriter: Rewriter, node: ir.Node) -> np.ndarray | None:
    """The result, where shapes or ranges settle it."""
    output = node.outputs[0]
    if len(node.outputs) > 1 or not isinstance(output.type, ir.TensorType) or kind(output.dtype) == "other":
        return None
    if (array := rewriter.inference.known(output)) is not None:
        return array
    dims, dtype = static_dims(output), output.type.dtype.numpy()
    if dims is not None and 0 in dims:
        return np.zeros(dims, dtype)
    compares_integers = node.op_type in operators.COMPARISONS and all(
        v and kind(v.dtype) == "int" for v in node.inputs
    )
    if compares_integers and dims is not None and math.prod(dims) <= _SMALL_BYTES:
        interval = rewriter.ranges[output]
        return np.full(dims, interval.low, dtype) if interval.low == interval.high else None
    return None


def _affordable(rewriter: Rewriter, node: ir.Node) -> int:
    """The most bytes that the node's results may take."""
    budget = rewriter.context.fold_budget
    if node.op_type == "Cast":  # A weight that is widened at run time keeps the file small.
        tensor = tensor_of(node.inputs[0])
        return _SMALL_BYTES * 8 + (0 if tensor is None else tensor.nbytes)
    is_copy = node.op_type in operators.VIEWS or (node.op_type == "Transpose" and node.graph is not None)
    if is_copy and _is_tied(rewriter, node):
        return _SMALL_BYTES * 8  # Tied weights stay tied.
    if (
        node.op_type in operators.BROADCASTING
    ):  # A mask of rows against columns is quadratic in what makes it.
        largest = max(element_count(value) or 0 for value in node.inputs if value is not None)
        if (element_count(node.outputs[0]) or 0) > 8 * largest:
            return max(_SMALL_BYTES, min(budget.per_fold // _OUTER_PRODUCT_DISCOUNT, budget.total))
    return max(_SMALL_BYTES, _freed_bytes(rewriter, node) + min(budget.per_fold, budget.total))


def _is_tied(rewriter: Rewriter, node: ir.Node) -> bool:
    """Whether another node reads its weight, or a constant that was derived from that."""
    weight = node.inputs[0] or node.outputs[0]
    forms = rewriter.derived_from.get(tensor_of(weight), ())
    is_alone = has_no_reader_but(weight, (node, *rewriter.being_replaced()))
    return not is_alone or any(form.uses() for form in forms)


def bytes_over_budget(rewriter: Rewriter, node: ir.Node) -> int | None:
    """What the node's results would take, if only their size keeps them from being folded."""
    if node.domain or node.op_type in (*_NEVER_FOLDED, "Cast") or node in rewriter.inference.malformed:
        return None
    if not node.inputs or any(value is not None and tensor_of(value) is None for value in node.inputs):
        return None
    size = _result_bytes(node)
    is_over = size is not None and size > _affordable(rewriter, node)
    return size if is_over and evaluation.can_evaluate(node, rewriter.inference.opset) else None


def _freed_bytes(rewriter: Rewriter, node: ir.Node) -> int:
    """Of the constants that only the node reads, or besides it those that its draft is to replace."""
    leaving = node, *rewriter.being_replaced()
    tensors = (tensor_of(value) for value in set(node.inputs) if value and has_no_reader_but(value, leaving))
    return sum(tensor.nbytes for tensor in tensors if tensor is not None)


def _result_bytes(node: ir.Node) -> int | None:
    total = 0
    for output in node.outputs:
        if not isinstance(output.type, ir.TensorType) or kind(output.dtype) == "other":
            return None
        count = element_count(output)
        if count is None:
            sizes = [tensor.size for value in node.inputs if (tensor := tensor_of(value)) is not None]
            if node.op_type not in operators.DATA_DEPENDENT_SIZES:
                return None
            count = max(sizes) * (len(output.shape or ()) + 4)
        total += math.ceil(count * output.type.dtype.itemsize)
    return total


def evaluated(rewriter: Rewriter, node: ir.Node, most_bytes: int) -> Replacement | None:
    """The node's results as constants, if its inputs are constants and the results take at most so much."""
    tensors = [tensor_of(value) for value in node.inputs]
    if not tensors or any(t is None and v is not None for t, v in zip(tensors, node.inputs, strict=True)):
        return None
    opset, size = rewriter.inference.opset, _result_bytes(node)
    if size is None or size > most_bytes or not evaluation.can_evaluate(node, opset):
        return None
    values: list[ir.Value | None]
    # Each reader of a table of integers has it cast to the type that it works in, and they share the result.
    is_table = node.op_type == "Cast" and tensors[0] is not None and kind(tensors[0].dtype) == "int"
    is_shared = is_table and size > _SMALL_BYTES
    key: Any = (rewriter.graph, tensors[0], node.outputs[0].dtype) if is_shared else None
    if key in rewriter.derived:
        return Replacement([rewriter.derived[key]], "fold", "its inputs are constants")
    if size > _SMALL_BYTES and (lazy := _deferred(node, tensors, opset)) is not None:
        values = [constant_value(lazy)]
    else:
        results = evaluation.evaluate(node, [None if t is None else t.numpy() for t in tensors], opset)
        if (
            results is None
            or len(results) != len(node.outputs)
            or not all(map(matches, results, node.outputs))
        ):
            return None
        values = [rewriter.constant(result) for result in results]
    if key is not None and values[0] is not None:
        rewriter.derived[key] = values[0]
    if size > _SMALL_BYTES:
        rewriter.context.fold_budget.total -= max(size - _freed_bytes(rewriter, node), 0)
    return Replacement(values, "fold", "its inputs are constants")


def _deferred(
    node: ir.Node, tensors: Sequence[ir.TensorProtocol | None], opset: int
) -> ir.TensorProtocol | None:
    """The result of rearranging a weight that is on disk. These kernels cannot fail when they run."""
    if node.op_type not in operators.VIEWS and node.op_type not in ("Transpose", "Slice", "Concat", "Cast"):
        return None
    output, kernel = node.outputs[0], evaluation.direct_kernel(node, opset)
    dims, dtype = static_dims(output), output.dtype
    types = {dtype, *(tensor.dtype for tensor in tensors if tensor is not None)}
    if (
        kernel is None
        or dims is None
        or dtype is None
        or (node.op_type == "Cast" and not types <= _NUMPY_TYPES)
    ):
        return None
    return derive(kernel, tensors, dtype, dims)


def _taken_branch(
    op: Builder, condition: Expr, *, then_branch: ir.Graph, else_branch: ir.Graph
) -> list[Expr]:
    taken = op.rewriter.inference.known(condition.value)
    wanted = [index for index in range(len(op.node.outputs)) if op.wants(index)]
    return op.inline(then_branch if taken is not None and taken.all() else else_branch, [], wanted)


_TAKEN_BRANCH = Rule(_taken_branch)
