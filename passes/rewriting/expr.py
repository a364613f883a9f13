"""A value under construction, with the arithmetic that lets a rule read like its formula."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ir_tools import operators
from ir_tools.constants import array_of, tensor_of
from ir_tools.dtypes import FLOAT_TYPES, INTEGER_TYPES
from ir_tools.graphs import producer
from ir_tools.ranges import Interval
from ir_tools.symbolic import Dims, dims_of, static_dims
from passes.declined import Declined
from passes.rewriting import remedies

TO_THE_END = 2**63 - 1

EXACT_CAST = "passes.exact"
"""Marks, in `node.meta`, a Cast that changes no value or whose rounding may be left out."""

IF_PRESENT = "passes.if-present"
"""Marks, in `node.meta`, a drafted node that is no simpler than the one it replaces.

If the target lacks its operator, lowering it would only lead back, by a long way.
"""

ONLY_NATIVE = "passes.only-native"
"""Marks, in `node.meta`, a drafted node that is of no use unless the target takes it as it is."""

AS_GIVEN = "passes.as-given"
"""Marks, in `node.metadata_props`, a node that the user keeps. It is legal, and no rule touches it."""

KEEP = "passes.keep"
"""Marks, in `node.meta`, a drafted node that is needed though it changes nothing.

In `node.metadata_props` it is saved with the model, so that a later run does not undo a workaround.
"""


class Expr:
    """A graph value. Asking for something that is not known, such as a dynamic size, declines the rule."""

    __slots__ = ("op", "value")
    __array_ufunc__ = None  # Makes `array * expr` come here.

    def __init__(self, op: Any, value: ir.Value) -> None:
        """`op` is the Builder, whose module imports this one."""
        self.op, self.value = op, value

    # What is known about it

    @property
    def dtype(self) -> ir.DataType:
        if self.value.dtype is None:
            raise Declined("the type of an operand is unknown")
        return self.value.dtype

    @property
    def is_float(self) -> bool:
        return self.dtype in FLOAT_TYPES

    @property
    def is_integer(self) -> bool:
        return self.dtype in INTEGER_TYPES

    @property
    def sizes(self) -> Dims:
        """Numbers and symbols, to compare. Use `shape` or `dim` to build with."""
        dims = dims_of(self.value)
        if dims is None:
            raise Declined("the rank of an operand is unknown")
        return dims

    @property
    def rank(self) -> int:
        return len(self.value.shape) if self.value.shape is not None else len(self.sizes)

    @property
    def is_static(self) -> bool:
        return static_dims(self.value) is not None

    @property
    def shape(self) -> tuple[int, ...]:
        """Every size as a number."""
        dims = static_dims(self.value)
        if dims is None:
            raise self.op.needs_static_shape()
        return dims

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def length(self, axis: int) -> int:
        """One size as a number."""
        size = self.sizes[axis]
        if not isinstance(size, int):
            raise self.op.needs_static_shape()
        self.op.check_positions(size)
        return size

    def dim(self, axis: int) -> Any:
        """One size: a number, or else an int64 vector of one element that is computed at run time."""
        size = self.sizes[axis]
        return (
            size
            if isinstance(size, int)
            else self.op.Shape(self).slice(0, axis % self.rank, axis % self.rank + 1)
        )

    def dims(self, start: int = 0, stop: int | None = None) -> list[Any]:
        return [self.dim(axis) for axis in range(self.rank)[start:stop]]

    @property
    def is_constant(self) -> bool:
        return tensor_of(self.value) is not None

    @property
    def array(self) -> np.ndarray:
        """The elements of a constant."""
        array = array_of(self.value)
        if array is None:
            raise Declined(
                "an operand that must be known when converting is computed at run time",
                remedies.fix_values([self.value]) or "Export the model with that operand as a constant.",
            )
        return array

    def tolist(self) -> list[Any]:
        return list(self.array.ravel().tolist())

    def item(self) -> Any:
        return self.array.item()

    def is_all(self, number: float) -> bool:
        """Whether it is a constant with this number in every element."""
        array = array_of(self.value)
        return (
            array is not None and array.size > 0 and bool(array.flat[0] == number and (array == number).all())
        )

    @property
    def range(self) -> Interval:
        return self.op.ranges[self.value]

    def assume(self, low: float, high: float, *, integral: bool = True) -> Expr:
        """Records bounds that hold by construction, or wherever the original is defined."""
        self.op.ranges.assume(self.value, Interval(low, high, integral))
        return self

    def made_by(self, *op_types: str) -> ir.Node | None:
        node = producer(self.value, *op_types)
        return None if node is None or AS_GIVEN in node.metadata_props else node

    @property
    def behind_views(self) -> Expr:
        """What it is a Reshape or the like of, or else itself."""
        view = self.made_by(*operators.VIEWS)
        return self if view is None else self.op.operands(view)[0].behind_views

    # Types

    def cast(self, dtype: ir.DataType, *, exact: bool = False) -> Expr:
        """With `exact`, the caller vouches that no value changes, or that rounding may be left out."""
        if self.dtype == dtype:
            return self
        meta = {EXACT_CAST: True} if exact else None
        return self.op.emit("Cast", [self], {"to": int(dtype)}, meta=meta)[0]

    def like(self, data: Any) -> Expr:
        """A constant of this element type."""
        return self.op.const(data, self.dtype)

    # Layout

    def reshape(self, *sizes: Any) -> Expr:
        """Sizes are numbers or the results of `dim`. Any of them may be zero, and one may be -1."""
        if not any(isinstance(size, Expr) for size in sizes):
            if static_dims(self.value) == sizes:
                return self
            return self.op.Reshape(self, self.op.vector(sizes), allowzero=1 if 0 in sizes else None)
        return self.op.Reshape(self, self.op.vector(self.resolved(sizes)), allowzero=1)

    def resolved(self, sizes: Sequence[Any]) -> list[Any]:
        """The sizes of a reshape, with -1 worked out."""
        given = [size for size in sizes if isinstance(size, Expr) or size != -1]
        return [size if isinstance(size, Expr) or size != -1 else self._rest(given) for size in sizes]

    def _rest(self, given: list[Any]) -> Any:
        """What -1 stands for beside these sizes. Equal ones cancel, as a division would fail on a zero."""
        axes, divisors = dict(enumerate(self.sizes)), []
        for size in given:
            formula = self.op.rewriter.inference.contents(size.value) if isinstance(size, Expr) else None
            equal = (axis for axis, own in axes.items() if formula is not None and own == formula.item())
            if axes.pop(next(equal, -1), None) is None:
                divisors.append(size)
        total: Any = math.prod(self.dim(axis) for axis in axes)
        divisor = math.prod(divisors)
        return total // (self.op.Max(divisor, 1) if isinstance(divisor, Expr) else max(divisor, 1))

    def reshape_like(self, other: Expr) -> Expr:
        if other.is_static:
            return self.reshape(*other.shape)
        return self.op.Reshape(self, self.op.Shape(other), allowzero=1)

    def expand(self, *sizes: Any) -> Expr:
        return self.op.Expand(self, self.op.vector(sizes))

    def unsqueeze(self, *axes: int) -> Expr:
        return self.op.Unsqueeze(self, list(axes)) if axes else self

    def squeeze(self, *axes: int) -> Expr:
        return self.op.Squeeze(self, list(axes)) if axes else self

    def along(self, axis: int, rank: int) -> Expr:
        """A vector, shaped to broadcast along one axis of a tensor of that rank."""
        return self.reshape(-1, *[1] * (rank - 1 - axis % rank))

    def transpose(self, *order: int) -> Expr:
        return self.op.Transpose(self, perm=list(order)) if len(order) > 1 else self

    def move_axis(self, source: int, destination: int) -> Expr:
        order = [axis for axis in range(self.rank) if axis != source % self.rank]
        order.insert(destination % self.rank, source % self.rank)
        return self.transpose(*order)

    def slice(self, axis: int, start: Any, stop: Any = None, step: int = 1) -> Expr:
        size = self.sizes[axis]
        if stop is None:
            stop = -TO_THE_END if step < 0 else size if isinstance(size, int) else TO_THE_END
        bounds = (self.op.vector([start]), self.op.vector([stop]))
        return self.op.Slice(self, *bounds, [axis % self.rank], None if step == 1 else [step])

    def take(self, indices: Expr | np.ndarray | Sequence[int] | int, axis: int = 0) -> Expr:
        if not isinstance(indices, Expr):
            indices = self.op.const(indices, ir.DataType.INT32 if np.ndim(indices) else ir.DataType.INT64)
        return self.op.Gather(self, indices, axis=axis % self.rank)

    # Reductions

    def reduce(self, op_type: str, axes: int | Sequence[int], keepdims: bool = True) -> Expr:
        axes = [axis % self.rank for axis in ([axes] if isinstance(axes, int) else axes)]
        return self.op.emit(op_type, [self, axes], {"keepdims": int(keepdims)})[0] if axes else self

    def sum(self, axes: int | Sequence[int], keepdims: bool = True) -> Expr:
        return self.reduce("ReduceSum", axes, keepdims)

    def mean(self, axes: int | Sequence[int], keepdims: bool = True) -> Expr:
        return self.reduce("ReduceMean", axes, keepdims)

    def max(self, axes: int | Sequence[int], keepdims: bool = True) -> Expr:
        return self.reduce("ReduceMax", axes, keepdims)

    def min(self, axes: int | Sequence[int], keepdims: bool = True) -> Expr:
        return self.reduce("ReduceMin", axes, keepdims)

    # Arithmetic

    def clip(self, low: float, high: float) -> Expr:
        return self.op.Clip(self, low, high)

    def equals(self, other: Any) -> Expr:
        return self.op.Equal(self, other)

    def __add__(self, other: Any) -> Expr:
        return self.op.Add(self, other)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Expr:
        return self.op.Sub(self, other)

    def __rsub__(self, other: Any) -> Expr:
        return self.op.Sub(other, self)

    def __mul__(self, other: Any) -> Expr:
        return self.op.Mul(self, other)

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Expr:
        return self.op.Div(self, other)

    __floordiv__ = __truediv__  # For sizes, which may be numbers or values.

    def __rtruediv__(self, other: Any) -> Expr:
        return self.op.Div(other, self)

    def __matmul__(self, other: Any) -> Expr:
        return self.op.MatMul(self, other)

    def __neg__(self) -> Expr:
        return self.op.Neg(self)

    def __abs__(self) -> Expr:
        return self.op.Abs(self)

    def __lt__(self, other: Any) -> Expr:
        return self.op.Less(self, other)

    def __gt__(self, other: Any) -> Expr:
        return self.op.Greater(self, other)

    def __and__(self, other: Any) -> Expr:
        return self.op.And(self, other)

    def __or__(self, other: Any) -> Expr:
        return self.op.Or(self, other)

    def __invert__(self) -> Expr:
        return self.op.Not(self)
