"""Shape rules that ONNX's own inference lacks: those that need symbolic arithmetic or symbolic operands."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ir_tools import symbolic
from ir_tools.evaluation import slice_range
from ir_tools.symbolic import Dims, Polynomial, Size, unnamed

Elements = list[Size | None]
Rule = Callable[..., Dims | None]
"""Takes the dims of each input, the elements of each input where known, and the attributes."""

RULES: dict[str, Rule] = {}
_TO_THE_END = 2**31 - 1


def _rule(op_type: str) -> Callable[[Rule], Rule]:
    return lambda function: RULES.setdefault(op_type, function)


def _as_dims(elements: Elements) -> Dims:
    return tuple(unnamed() if size is None else size for size in elements)


@_rule("Reshape")
def _reshape(
    dims: list[Dims | None], elements: list[Elements | None], allowzero: int = 0, **_: Any
) -> Dims | None:
    source, wanted = dims[0], elements[-1]
    if wanted is None or len(dims) < 2:
        return None
    result: Elements = []
    for axis, size in enumerate(wanted):
        if size == 0 and not allowzero:
            size = source[axis] if source is not None and axis < len(source) else None
        result.append(size if size is not None and symbolic.is_nonnegative(size) else None)
    if not allowzero and source is not None and sum(not isinstance(size, int) for size in result) > 1:
        result = [unnamed() if _may_copy(size, axis, source) else size for axis, size in enumerate(result)]
    if result.count(None) == 1 and source is not None:
        others = symbolic.product(size for size in result if size is not None)
        result[result.index(None)] = symbolic.divide(symbolic.product(source), others)
    return _as_dims(result)


def _may_copy(size: Size | None, axis: int, source: Dims) -> bool:
    """Whether it is another input's size, which can be 0 on its own and then keeps the source's axis."""
    if not isinstance(size, Polynomial) or size.name is None or axis >= len(source):
        return False
    own = [each for each in source if isinstance(each, Polynomial)]
    is_named = all(each.name for each in own)
    return bool(own) and is_named and all(size.atoms.isdisjoint(each.atoms) for each in own)


@_rule("Flatten")
def _flatten(dims: list[Dims | None], elements: list[Elements | None], axis: int) -> Dims | None:
    source = dims[0]
    return None if source is None else (symbolic.product(source[:axis]), symbolic.product(source[axis:]))


@_rule("Expand")
def _expand(dims: list[Dims | None], elements: list[Elements | None]) -> Dims | None:
    if dims[0] is None or elements[1] is None:
        return None
    return symbolic.broadcast(dims[0], _as_dims([1 if size == -1 else size for size in elements[1]]))


@_rule("ConstantOfShape")
def _fill(dims: list[Dims | None], elements: list[Elements | None], **_: Any) -> Dims | None:
    return None if elements[0] is None else _as_dims(elements[0])


@_rule("Tile")
def _tile(dims: list[Dims | None], elements: list[Elements | None]) -> Dims | None:
    if dims[0] is None or elements[1] is None:
        return None
    return tuple(map(symbolic.multiply, dims[0], _as_dims(elements[1])))


@_rule("Range")
def _range(dims: list[Dims | None], elements: list[Elements | None], **_: Any) -> Dims | None:
    start, limit, delta = (found[0] if found else None for found in elements)
    if start is None or limit is None or delta != 1:
        return None
    length = symbolic.subtract(limit, start)
    return (length,) if symbolic.is_nonnegative(length) else None


@_rule("Concat")
def _concat(dims: list[Dims | None], elements: list[Elements | None], axis: int = 1) -> Dims | None:
    parts = [part for part in dims if part is not None]
    if len(parts) < len(dims):
        return None
    result = [next((s for s in sizes if isinstance(s, int)), sizes[0]) for sizes in zip(*parts, strict=True)]
    result[axis] = functools.reduce(symbolic.add, (part[axis] for part in parts))
    return tuple(result)


@_rule("Slice")
def _slice(dims: list[Dims | None], elements: list[Elements | None], **_: Any) -> Dims | None:
    if dims[0] is None or len(dims) < 3 or not dims[1] or not isinstance(count := dims[1][0], int):
        return None
    starts, ends = (found or [None] * count for found in elements[1:3])
    axes = elements[3] if len(dims) > 3 and dims[3] is not None else list(range(count))
    steps = (elements[4] or [None] * count) if len(dims) > 4 and dims[4] is not None else [1] * count
    result = list(dims[0])
    for axis, start, end, step in zip(axes or [None] * count, starts, ends, steps, strict=True):
        if not isinstance(axis, int):
            return None
        size = result[axis]
        if (
            isinstance(size, int)
            and isinstance(start, int)
            and isinstance(end, int)
            and isinstance(step, int)
        ):
            result[axis] = len(slice_range(size, start, end, step))
        elif not (
            start == 0 and step == 1 and (end == size or (isinstance(end, int) and end >= _TO_THE_END))
        ):
            known = None not in (start, end, step)
            result[axis] = symbolic.symbol(("slice", size, start, end, step)) if known else unnamed()
    return tuple(result)


@_rule("Pad")
def _pad(dims: list[Dims | None], elements: list[Elements | None], **_: Any) -> Dims | None:
    if dims[0] is None or len(dims) < 2 or elements[1] is None or (len(dims) > 3 and dims[3] is not None):
        return None
    rank, pads = len(dims[0]), elements[1]
    return tuple(
        unnamed() if before is None or after is None else symbolic.add(size, symbolic.add(before, after))
        for size, before, after in zip(dims[0], pads[:rank], pads[rank:], strict=True)
    )


@_rule("Resize")
def _resize(
    dims: list[Dims | None], elements: list[Elements | None], axes: Any = None, **attributes: Any
) -> Dims | None:
    stretches = attributes.get("keep_aspect_ratio_policy", "stretch") == "stretch"
    return _as_dims(elements[3]) if len(dims) > 3 and elements[3] and not axes and stretches else None


@_rule("TopK")
def _top_k(dims: list[Dims | None], elements: list[Elements | None], axis: int = -1, **_: Any) -> Dims | None:
    """Along a dynamic axis, ONNX's inference forgets the other axes too."""
    if not dims[0] or len(dims) < 2 or not elements[1]:
        return None
    sizes = list(dims[0])
    (sizes[axis],) = _as_dims(elements[1])
    return tuple(sizes)
