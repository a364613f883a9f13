"""Gemm, MatMul, Einsum and Det."""

from __future__ import annotations

import itertools
import math
from collections import Counter

import numpy as np

from ir_tools.dtypes import FLOAT32
from ir_tools.einsum import axis_labels
from passes.declined import require
from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr
from passes.rewriting.rule import lowering

_LARGEST_DETERMINANT = 6


def _operands(a: Expr, b: Expr, trans_a: int, trans_b: int) -> tuple[Expr, Expr]:
    return a.move_axis(-1, -2) if trans_a and a.rank > 1 else a, b.transpose(1, 0) if trans_b else b


@lowering("Gemm", keeps_precision=True)
def plain_gemm(
    op: Builder, a: Expr, b: Expr, c: Expr | None, *, alpha: float, beta: float, transA: int, transB: int
) -> Expr | None:
    if not (transA or transB) or alpha != 1 or beta != 1 or a.rank != 2:
        return None
    return op.Gemm(*_operands(a, b, transA, transB), c)


@lowering("Gemm", keeps_precision=True)
def gemm_by_matmul(
    op: Builder, a: Expr, b: Expr, c: Expr | None, *, alpha: float, beta: float, transA: int, transB: int
) -> Expr:
    require(a.is_float or (alpha == int(alpha) and beta == int(beta)), "it scales integers by a fraction")
    if alpha != 1 and a.dtype.bitwidth == 16:  # The product may overflow before it is scaled.
        wide = [None if x is None else x.cast(FLOAT32) for x in (a, b, c)]
        return op.again(*wide)[0].cast(a.dtype, exact=True)
    product = op.MatMul(*_operands(a, b, transA, transB)) * alpha
    return product if c is None or beta == 0 else product + c * beta


@lowering("MatMul", keeps_precision=True)
def matmul_of_matrices(op: Builder, a: Expr, b: Expr) -> Expr | None:
    if a.sizes[-1] == 0:
        return a.like(np.zeros(op.result.shape))
    if a.rank == 1:
        return (a.unsqueeze(0) @ b).squeeze(-2 if b.rank > 1 else 0)
    return (a @ b.unsqueeze(1)).squeeze(-1) if b.rank == 1 else None


@lowering("MatMul", keeps_precision=True)
def matmul_with_one_batch_axis(op: Builder, a: Expr, b: Expr) -> Expr | None:
    if (
        min(a.rank, b.rank) < 2
        or max(a.rank, b.rank) == 2
        or (a.rank == b.rank == 3 and a.sizes[0] == b.sizes[0])
    ):
        return None
    if b.rank == 2:
        return (a.reshape(-1, a.dim(-1)) @ b).reshape(*a.dims(0, -1), b.dim(1))
    batch = [op.result.length(axis) for axis in range(op.result.rank - 2)]
    left, right = (x.expand(*batch, *x.dims(-2)).reshape(math.prod(batch), *x.dims(-2)) for x in (a, b))
    return (left @ right).reshape(*batch, a.dim(-2), b.dim(-1))


@lowering("MatMul")
def integer_matmul(op: Builder, a: Expr, b: Expr) -> Expr | None:
    """Every product at once: exact in any integer type, at the price of memory."""
    if a.is_float or min(a.rank, b.rank) < 2:
        return None
    return (a.unsqueeze(-1) * b.unsqueeze(-3)).sum(-2, keepdims=False)


Labelled = tuple[Expr, list[str]]


def _arranged(operand: Labelled, order: list[str]) -> Expr:
    x, labels = operand
    return x.transpose(*(labels.index(label) for label in order))


def _diagonals(operand: Labelled) -> Labelled:
    x, labels = operand
    while repeated := next((label for label in labels if labels.count(label) > 1), None):
        first = labels.index(repeated)
        second, length = labels.index(repeated, first + 1), x.length(first)
        rest = [axis for axis in range(x.rank) if axis not in (first, second)]
        flat = x.transpose(*rest, first, second).reshape(*(x.dim(axis) for axis in rest), length * length)
        x, labels = (
            flat.take(np.arange(length) * (length + 1), -1),
            [*(labels[axis] for axis in rest), repeated],
        )
    return x, labels


def _summed(operand: Labelled, keep: set[str]) -> Labelled:
    x, labels = operand
    return x.sum([a for a, label in enumerate(labels) if label not in keep], keepdims=False), [
        s for s in labels if s in keep
    ]


def _contracted(left: Labelled, right: Labelled, keep: set[str]) -> Labelled:
    left, right = _summed(left, keep | set(right[1])), _summed(right, keep | set(left[1]))
    shared = [label for label in left[1] if label in right[1]]
    batch, inner = [s for s in shared if s in keep], [s for s in shared if s not in keep]
    rows, columns = ([s for s in side[1] if s not in shared] for side in (left, right))
    a, b = _arranged(left, batch + rows + inner), _arranged(right, batch + inner + columns)
    row_dims, column_dims = a.dims(len(batch), len(batch) + len(rows)), b.dims(len(batch) + len(inner))
    product = a.reshape(*a.dims(0, len(batch)), math.prod(row_dims), -1) @ b.reshape(
        *b.dims(0, len(batch)), -1, math.prod(column_dims)
    )
    return product.reshape(*product.dims(0, len(batch)), *row_dims, *column_dims), batch + rows + columns


@lowering("Einsum")
def einsum(op: Builder, *tensors: Expr, equation: str) -> Expr:
    terms, arrow, result = equation.replace(" ", "").partition("->")
    operands = [(x, axis_labels(term, x.rank)) for x, term in zip(tensors, terms.split(","), strict=True)]
    counts = Counter(label for _, labels in operands for label in labels)
    if not arrow:
        result = "..." + "".join(
            sorted(label for label, count in counts.items() if count == 1 and label[0] != ".")
        )
    wanted = axis_labels(result, len(result.replace("...", "")) + sum(label[0] == "." for label in counts))
    longer = {
        label for x, labels in operands for label, size in zip(labels, x.sizes, strict=True) if size != 1
    }
    for index, operand in enumerate(operands):  # An axis of one that broadcasts is as good as absent.
        x, labels = _diagonals(operand)
        operands[index] = _summed(
            (x, labels), {s for s, size in zip(labels, x.sizes, strict=True) if size != 1 or s not in longer}
        )
    current, *waiting = operands
    while waiting:
        other = waiting.pop(0)
        current = _contracted(
            current, other, {*wanted, *(label for _, labels in waiting for label in labels)}
        )
    return _arranged(_summed(current, set(wanted)), wanted)


@lowering("Det")
def determinant(op: Builder, x: Expr) -> Expr:
    """Leibniz's formula, a signed product for each permutation."""
    n = x.length(-1)
    require(n <= _LARGEST_DETERMINANT, f"it is written out only up to {_LARGEST_DETERMINANT} rows")
    orders = np.array(list(itertools.permutations(range(n))))
    signs = [(-1) ** sum(a > b for a, b in itertools.combinations(order, 2)) for order in orders]
    factors = x.reshape(*x.dims(0, -2), n * n).take(orders + n * np.arange(n), -1)
    return (factors.reduce("ReduceProd", -1, keepdims=False) * signs).sum(-1, keepdims=False)
