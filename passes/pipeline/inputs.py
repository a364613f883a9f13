"""Applies what the user declares about a model's inputs: shapes, named axes and ranges."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import onnx_ir as ir

from ir_tools.axis_formulas import formulas_among, implied_sizes, substitute
from ir_tools.dtypes import kind, type_name
from ir_tools.graphs import all_graphs
from ir_tools.ranges.sizes import SizeBounds
from ir_tools.symbolic import Polynomial
from passes.context import Context
from passes.errors import UsageError
from passes.recorded import AXIS_PREFIX, as_metadata
from passes.suggestions import unknown_name

_INITIALIZERS_NEED_NO_INPUT = 4
"""The first IR version in which an initializer need not be listed as an input."""
_MAX_SIZE = 2**63 - 1
_Number = TypeVar("_Number", int, float)


@dataclass(frozen=True, kw_only=True)
class Declarations:
    input_shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    dims: Mapping[str, int | tuple[int, int]] = field(default_factory=dict)
    input_ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    input_values: Mapping[str, Any] = field(default_factory=dict)
    cut_at: Sequence[str] = ()
    keep: Sequence[str] = ()

    def without(self, inputs: Container[str]) -> Declarations:
        """An input that was given a value needs no shape or range any more."""
        return replace(
            self,
            input_shapes={name: sizes for name, sizes in self.input_shapes.items() if name not in inputs},
            input_ranges={name: ends for name, ends in self.input_ranges.items() if name not in inputs},
        )


def is_bound(size: object) -> bool:
    """Whether an entry of `dims` leaves its axis dynamic."""
    return isinstance(size, tuple | list)


def fed_inputs(model: ir.Model) -> list[ir.Value]:
    """The inputs that a caller must feed: those that have no initializer."""
    return [value for value in model.graph.inputs if not value.is_initializer()]


def apply_declarations(model: ir.Model, declared: Declarations, context: Context) -> bool:
    """Fixes the declared sizes, and records all in the context and the metadata. Tells of any change."""
    inputs = {str(value.name): value for value in fed_inputs(model)}
    for name in (*declared.input_shapes, *declared.input_ranges):
        if name not in inputs:
            raise unknown_name(name, inputs, "input")
    context.input_ranges = {name: _range(inputs[name], ends) for name, ends in declared.input_ranges.items()}
    for name, (low, high) in context.input_ranges.items():
        context.note("assumption", f"input {name!r} stays within {low} to {high}")

    modified = _replace_dims(model, {})
    shapes = {name: _shape(inputs[name], sizes) for name, sizes in declared.input_shapes.items()}
    known = {axis for value in inputs.values() for dim in value.shape or () if (axis := _name_of(dim))}
    formulas = formulas_among(sorted(known))
    known |= {str(atom) for formula in formulas.values() for atom in formula.atoms}
    if unknown := declared.dims.keys() - known:
        raise unknown_name(min(unknown), sorted(known), "axis")
    fixed = {name: size for name, size in declared.dims.items() if not is_bound(size)}
    axes = _named_axes(inputs, shapes, fixed)
    implied = implied_sizes(formulas, axes)
    axes |= implied
    context.axis_bounds = {
        name: _bounds(name, ends, axes.get(name)) for name, ends in declared.dims.items() if is_bound(ends)
    }
    renamed = _complete_formulas(formulas, axes, context)
    for name, shape in shapes.items():
        if inputs[name].shape != shape:
            inputs[name].shape = shape
            modified = True
            context.note("assumption", f"input {name!r} is fixed to the shape {list(shape.numpy())}")
    for name in (*fixed, *implied):
        context.note("assumption", f"axis {name!r} is fixed to {axes[name]}")
    for name, (low, high) in context.axis_bounds.items():
        context.note("assumption", f"axis {name!r} stays within {low} to {high}")
    record = {
        **{f"passes.input_shape.{name}": ",".join(map(str, shape)) for name, shape in shapes.items()},
        **{f"{AXIS_PREFIX}{name}": str(axes[name]) for name in fixed},
        **as_metadata(context.axis_bounds, context.input_ranges),
    }
    modified |= not record.items() <= model.metadata_props.items()
    model.metadata_props.update(record)
    return (bool(axes) and _replace_dims(model, {**axes, **renamed})) or modified


def _complete_formulas(
    formulas: Mapping[str, Polynomial], axes: Mapping[str, int | None], context: Context
) -> dict[str, str]:
    """Bounds each formula whose axes are all bounded or fixed. Gives new names to the partly fixed."""
    bounds, renamed = dict(context.axis_bounds), {}
    for name, formula in formulas.items():
        rest = substitute(formula, axes)
        if name in axes or name in bounds or not isinstance(rest, Polynomial):
            continue
        if rest != formula:
            renamed[name] = str(rest)
        span = SizeBounds(context.axis_bounds).length(rest)
        if rest.atoms <= context.axis_bounds.keys() and span.low <= span.high:
            bounds.setdefault(renamed.get(name, name), (int(span.low), int(span.high)))
    context.axis_bounds = bounds
    return renamed


def freeze_initializers(model: ir.Model, context: Context) -> bool:
    """Makes plain constants of initializers that are also inputs: a target needs to know their values."""
    is_old = model.ir_version < _INITIALIZERS_NEED_NO_INPUT
    if not (context.has_target or is_old):
        return False
    frozen = [value for value in model.graph.inputs if value.is_initializer()]
    if frozen:
        kept = fed_inputs(model)
        model.graph.inputs.clear()
        model.graph.inputs.extend(kept)
    for value in frozen:
        assert value.const_value is not None
        value.type = ir.TensorType(value.const_value.dtype)
        value.shape = ir.Shape(value.const_value.shape.numpy())
    if frozen and not is_old:
        names = ", ".join(repr(value.name) for value in frozen[:3])
        more = f" and {len(frozen) - 3} more" if frozen[3:] else ""
        context.note("assumption", f"inputs that have a default are now constants: {names}{more}")
    model.ir_version = max(model.ir_version, _INITIALIZERS_NEED_NO_INPUT)
    return is_old or bool(frozen)


def _integer(value: Any, what: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise UsageError(f"{what} must be a whole number, not {value!r}") from None


def _size(value: Any, what: str) -> int:
    if not 0 <= (size := _integer(value, what)) <= _MAX_SIZE:
        raise UsageError(f"{what} must be from 0 to {_MAX_SIZE}, not {size}")
    return size


def _real(value: Any, what: str) -> float:
    if not isinstance(value, numbers.Real) or value != value:
        raise UsageError(f"{what} must be a number, not {value!r}")
    return float(value)


def _ends(
    ends: Any, read: Callable[[Any, str], _Number], what: str, separator: str
) -> tuple[_Number, _Number]:
    if not isinstance(ends, Sequence) or len(ends) != 2:
        raise UsageError(f"{what} takes two numbers: the lowest value and the highest")
    low, high = (read(end, f"each end of {what}") for end in ends)
    if low > high:
        raise UsageError(f"{what} is backward: {low} is above {high}. Did you mean {high}{separator}{low}?")
    return low, high


def _bounds(name: str, ends: Any, fixed: int | None) -> tuple[int, int]:
    low, high = _ends(ends, _size, f"the range of axis {name!r}", "..")
    if fixed is not None and not low <= fixed <= high:
        raise UsageError(f"axis {name!r} is {low}..{high} by --dim, but {fixed} by --input-shape")
    return low, high


def _range(value: ir.Value, ends: Sequence[float]) -> tuple[float, float]:
    what, dtype = f"the range of input {value.name!r}", value.dtype or ir.DataType.UNDEFINED
    if kind(dtype) == "other":
        raise UsageError(f"a range is for an input of numbers, and {value.name!r} is {type_name(dtype)}")
    if kind(dtype) == "float":
        return _ends(ends, _real, what, ",")
    low, high = _ends(ends, _integer, what, ",")
    least, most = (0, 1) if dtype == ir.DataType.BOOL else (int(dtype.min), int(dtype.max))
    if low < least or high > most:
        raise UsageError(f"{what} does not fit in {type_name(dtype)}, which holds {least} to {most}")
    return low, high


def _shape(value: ir.Value, sizes: Sequence[int]) -> ir.Shape:
    what = f"input {value.name!r}"
    if not isinstance(value.type, ir.TensorType):
        raise UsageError(f"{what} is not a tensor, so it has no shape to fix")
    if not hasattr(sizes, "__iter__"):
        raise UsageError(f"the shape of {what} must be a list of sizes, not {sizes!r}")
    shape = ir.Shape([_size(size, f"each size of {what}") for size in sizes])
    if value.shape is None:
        return shape
    if len(value.shape) != len(shape):
        raise UsageError(f"{what} has the {len(value.shape)} axes {value.shape}, but {len(shape)} were given")
    for axis, (present, wanted) in enumerate(zip(value.shape, shape, strict=True)):
        if isinstance(present, int) and present != wanted:
            raise UsageError(
                f"axis {axis} of {what} is fixed at {present} in the model, so it cannot be {wanted}"
            )
    return shape


def _named_axes(
    inputs: Mapping[str, ir.Value], shapes: Mapping[str, ir.Shape], dims: Mapping[str, Any]
) -> dict[str, int | None]:
    """The size of each named axis that was fixed. None for a name that turns out not to be one size."""
    axes: dict[str, int | None] = {name: _size(size, f"axis {name!r}") for name, size in dims.items()}
    sources = dict.fromkeys(dims, "--dim")
    for input_name, shape in shapes.items():
        source = f"input {input_name!r}"
        for dim, size in zip(inputs[input_name].shape or (), shape.numpy(), strict=False):
            if (axis := _name_of(dim)) is None or axes.setdefault(axis, size) in (size, None):
                sources.setdefault(axis or "", source)
            elif sources[axis] == source:
                # Some exporters give every dynamic axis one name, such as "dynamic" for height and width.
                axes[axis] = None
            else:
                raise UsageError(f"axis {axis!r} is {axes[axis]} by {sources[axis]}, but {size} by {source}")
    return axes


def _name_of(dim: int | ir.SymbolicDim) -> str | None:
    return None if isinstance(dim, int) else dim.value


def _replace_dims(model: ir.Model, axes: Mapping[str, int | str | None]) -> bool:
    """Puts in the sizes of `axes`, and reads -1 and "?" as the unknown sizes that exporters mean by them."""
    sizes = {"?": None, "": None, **axes}
    modified = False
    for value in _declared_values(model):
        dims = value.shape.dims if value.shape is not None else ()
        if any(dim < 0 if isinstance(dim, int) else dim.value in sizes for dim in dims):
            replaced = (
                (dim if dim >= 0 else None) if isinstance(dim, int) else sizes.get(dim.value or "", dim)
                for dim in dims
            )
            value.shape = ir.Shape(replaced)
            modified = True
    return modified


def _declared_values(model: ir.Model) -> Iterator[ir.Value]:
    for graph in all_graphs(model.graph):
        yield from graph.inputs
        for node in graph:
            yield from node.outputs
