"""Changes one thing about a sample at a time, as its operator's schema allows.

Many of the results are not valid. ONNX Runtime sorts those out.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx_ir as ir

from ir_tools import operators
from passes.legalization.legality import is_index
from passes.probing.samples import Sample

TYPES = "float32 float16 float64 int64 int32 int16 int8 uint8 bool"
_RARE_TYPES = "uint16 uint32 uint64"
"""They are tried in Casts alone, which is enough for an input or an output to have them."""
_LARGE_INTEGERS = {"int32": (2**26,), "int64": (2**26, 2**35)}
_ANY_RANK = ("Add", "Relu", "Reshape", "Transpose")
_MOST_AXES, _USUAL_AXES = 8, 6


def _changed(sample: Sample, **changes: Any) -> Sample:
    return replace(sample, expected=None, **changes)


def _with_inputs(sample: Sample, arrays: Mapping[int, np.ndarray | None]) -> Sample:
    inputs = [arrays.get(index, array) for index, array in enumerate(sample.inputs)]
    while inputs and inputs[-1] is None:
        inputs.pop()
    return _changed(sample, inputs=tuple(None if x is None else np.asarray(x, order="C") for x in inputs))


def with_attribute(sample: Sample, name: str, value: Any) -> Sample:
    attribute = ir.convenience.convert_attribute(name, value, sample.schema.attribute_types[name])
    excluded = "pads" if name == "auto_pad" else None  # ONNX forbids both, and ONNX Runtime does not check.
    kept = {key: each for key, each in sample.attributes.items() if key != excluded}
    return _changed(sample, attributes={**kept, name: attribute})


def _present(sample: Sample) -> dict[int, np.ndarray]:
    return {index: array for index, array in enumerate(sample.inputs) if array is not None}


def simpler(sample: Sample) -> Iterator[Sample]:
    """Without one attribute or optional operand, which shows which of them a failure hangs on."""
    for name in sample.attributes:
        if not sample.schema.raw.attributes[name].required:
            yield _changed(sample, attributes={key: a for key, a in sample.attributes.items() if key != name})
    for index in _present(sample):
        if sample.schema.input(index).optional:
            yield _with_inputs(sample, {index: None})
    if len(sample.outputs) > 1 and sample.schema.output(1).optional:
        yield _changed(sample, outputs=(True,))


def attribute_settings(sample: Sample, others: Sequence[Sample]) -> Iterator[tuple[str, Any]]:
    """Each other value that a flag or an axis can have, and those of the operator's other samples."""
    for name, type_ in sample.schema.attribute_types.items():
        default = sample.schema.defaults.get(name)
        seen = [other.attributes[name].value for other in others if name in other.attributes]
        own = sample.attributes[name].value if name in sample.attributes else default
        values: list[Any] = []
        if name == "to":
            continue
        if type_ == ir.AttributeType.FLOAT:
            values = [(own or 0) * 2 + 0.25]
        elif type_ == ir.AttributeType.STRING:
            described = sample.schema.raw.attributes[name].description
            values = [*seen, *re.findall(r"\b(?:SAME_\w+|VALID)\b", described)]
        elif type_ == ir.AttributeType.INT:
            is_flag = default in (0, 1) and {*seen} <= {0, 1} and "type" not in name
            values = [0, 1, -1] if "axis" in name else [0, 1] if is_flag else seen[:2]
        yield from ((name, value) for value in dict.fromkeys(values) if value != own)


def with_both_signs(sample: Sample) -> Sample:
    x = _present(sample)[0]
    is_one_sided = x.dtype.kind == "f" and not (x < 0).any()
    return _with_inputs(sample, {0: x * _every_other(np.ones_like(x), -1)}) if is_one_sided else sample


def of_lengths(sample: Sample) -> Iterator[Sample]:
    """Sequences that end before their axis does."""
    for index, formal in enumerate(sample.schema.inputs):
        if formal.name == "sequence_lens" and formal.optional and not sample.attributes.get("layout"):
            steps, batch = _present(sample)[0].shape[:2]
            padded = _changed(sample, inputs=sample.inputs + (None,) * (index + 1 - len(sample.inputs)))
            if steps > 1:
                yield _with_inputs(padded, {index: np.resize(np.array([1, steps], np.int32), batch)})


def of_constness(sample: Sample) -> Iterator[Sample]:
    for index in _present(sample):
        yield replace(sample, constants=sample.constants ^ {index})
    yield replace(sample, constants=frozenset(range(1, len(sample.inputs))))


def _retyped(array: np.ndarray, dtype: np.dtype, dice: np.random.Generator, *, is_data: bool) -> np.ndarray:
    """Data fills a narrow integer type, to see it wrap, and float64 has more digits than float32 holds."""
    if dtype.kind == "b":
        return array > np.median(array.astype(float))
    if not is_data or not array.size:
        return array.astype(dtype)
    if dtype.kind == "f":
        return array.astype(dtype) * (1 - dice.random(array.shape) * 1e-4).astype(dtype)
    most = np.iinfo(dtype).max if dtype.itemsize < 4 else 9
    signs = dice.choice([1, -1], array.shape) if dtype.kind == "i" else 1
    return np.asarray(dice.integers(1, most, array.shape) * signs, dtype)


def of_types(sample: Sample, dice: np.random.Generator) -> Iterator[Sample]:
    """Each type of each type variable, and integers past what float32 and int32 hold."""
    groups: dict[str, dict[int, np.ndarray]] = {}
    for index, array in _present(sample).items():
        groups.setdefault(sample.schema.input(index).variable, {})[index] = array
    is_cast = sample.operator == "Cast"
    names = f"{TYPES} {_RARE_TYPES * is_cast}".split()
    for group in groups.values():
        first = min(group)
        formal = sample.schema.input(first)
        for dtype in map(np.dtype, names):
            if ir.DataType.from_numpy(dtype) not in formal.dtypes or len(formal.dtypes) == 1:
                continue
            is_data = not is_index(formal) and (first == 0 or sample.operator == "Where")
            arrays = {index: _retyped(x, dtype, dice, is_data=is_data) for index, x in group.items()}
            variants = [arrays]
            for size in _LARGE_INTEGERS.get(dtype.name, ()) if is_data else ():
                # Neighbours, which a narrower type cannot tell apart.
                shifted = {i: x + dtype.type(size) for i, x in arrays.items()}
                variants.append(
                    shifted if sample.operator in operators.COMPARISONS else arrays | {first: shifted[first]}
                )
            if is_data and dtype == np.int64 and sample.operator in (*operators.ORDERINGS, "Cast", "NonZero"):
                # In 32 bits, it is 0 where that matters, and otherwise the least element.
                large = 2**35 - 100 * (sample.operator not in ("Equal", "Cast", "NonZero"))
                variants.append({i: _every_other(x, large * (i == first)) for i, x in arrays.items()})
            for variant in (_with_inputs(sample, each) for each in variants):
                yield from _to_each_type(variant) if is_cast else [variant]


def _every_other(array: np.ndarray, number: int) -> np.ndarray:
    return np.where(np.indices(array.shape).sum(0) % 2, number, array)


def _to_each_type(cast: Sample) -> Iterator[Sample]:
    x = _present(cast)[0]
    # What does not fit its new type is undefined, unless both are integers.
    cast = _with_inputs(cast, {0: np.abs(np.nan_to_num(x)) % 100}) if x.dtype.kind == "f" else cast
    is_rare, is_large = x.dtype.name in _RARE_TYPES, x.dtype.itemsize > 1 and np.abs(x).max() > 2**11
    for name in ("float32 int32 int64 bool" if is_rare or is_large else f"{TYPES} {_RARE_TYPES}").split():
        if name not in _RARE_TYPES or x.dtype.name in ("float32", "int32", "int64"):
            yield with_attribute(cast, "to", int(ir.DataType.from_numpy(np.dtype(name))))


def of_magnitudes(sample: Sample, dice: np.random.Generator) -> Iterator[Sample]:
    """Masked scores, whose exponential overflows or vanishes, numbers of the other sign, and NaN."""
    x = _present(sample)[0]
    if x.dtype == np.float32 and sample.operator not in operators.MOVES:
        yield _with_inputs(sample, {0: -x})
        yield _with_inputs(sample, {0: x + dice.choice(np.array([0, 0, 100, -1e4], x.dtype), x.shape)})
        if sample.operator in ("Pow", "Mod"):  # With other operands than whole ones, a negative is NaN.
            yield _with_inputs(
                sample, {i: np.round(y % 4) - 2 * (i == 0) + (i > 0) for i, y in _present(sample).items()}
            )
        if sample.operator in (*operators.UNARY, *operators.BROADCASTING, "Clip"):
            yield _with_inputs(sample, {0: x + np.resize(np.array([np.nan, 0], x.dtype), x.shape)})


def of_ranks(sample: Sample) -> Iterator[Sample]:
    x = _present(sample)[0]
    alike = {
        i: y
        for i, y in _present(sample).items()
        if i == 0 or (y.ndim == x.ndim and i not in sample.constants)
    }
    for rank in range(1 + (_MOST_AXES if sample.operator in _ANY_RANK else _USUAL_AXES)):
        if rank > x.ndim:
            arrays = {i: np.stack([y, np.flip(y)])[(None,) * (rank - x.ndim - 1)] for i, y in alike.items()}
        elif rank < x.ndim and all(y.size for y in alike.values()):
            arrays = {i: y[(0,) * (x.ndim - rank)] for i, y in alike.items()}
        else:
            continue
        changed = _with_inputs(sample, arrays)
        if sample.operator == "Transpose" and rank:
            changed = with_attribute(changed, "perm", np.roll(range(rank), 1).tolist())
        yield _with_inputs(changed, {1: np.array([-1])}) if sample.operator == "Reshape" else changed


def of_broadcasting(sample: Sample) -> Iterator[Sample]:
    arrays = _present(sample)
    if sample.operator not in (*operators.BROADCASTING, "PRelu") or len(arrays) < 2:
        return
    first, last = (np.resize(arrays[index], (2, 3, 4)) for index in (0, max(arrays)))
    full = {index: np.resize(array, (2, 3, 4)) for index, array in arrays.items()}
    pairs = [(first, last[0, 0, 0]), (first, last[0, 0]), (first, last[:1, :, :1])]
    both_ways = [(first[0], last), (first[:, :1], last[:1, :, :1])]
    for a, b in pairs if sample.operator == "PRelu" else pairs[:2] + both_ways:
        changed = _with_inputs(sample, full | {0: a, max(arrays): b})
        yield from (replace(changed, constants=frozenset(fixed)) for fixed in ([], [max(arrays)]))


def of_stretched_axes(sample: Sample) -> Iterator[Sample]:
    """A dynamic axis of 1 that has to be broadcast."""
    arrays = _present(sample)
    if sample.operator in (*operators.BROADCASTING, "MatMul", "Expand") and len(arrays) > 1:
        others = {index: np.stack([y, np.flip(y)]) for index, y in arrays.items()}
        others = {1: np.insert(arrays[1], 0, 2)} if sample.operator == "Expand" else others
        changed = _with_inputs(sample, others | {0: arrays[0][None]})
        yield replace(changed, constants=sample.constants - {0}, dynamic=frozenset({(0, 0)}))


def of_dynamic_axes(sample: Sample) -> Iterator[Sample]:
    """The batch, the last axes, and a batch that is empty. Weights keep their sizes."""
    fed = {
        index: array
        for index, array in _present(sample).items()
        if index not in sample.constants and sample.schema.input(index).name.upper() not in ("W", "R")
    }
    if not fed:
        return
    x = fed[min(fed)]

    def everywhere(axes: Sequence[int]) -> frozenset[tuple[int, int]]:
        alike = (i for i, y in fed.items() if y.ndim == x.ndim)
        return frozenset((i, axis) for i in alike for axis in axes if fed[i].shape[axis] == x.shape[axis])

    if x.ndim:
        yield replace(sample, dynamic=(batch := everywhere([0])))
        yield replace(_with_inputs(sample, {index: fed[index][:0] for index, _ in batch}), dynamic=batch)
    if x.ndim > 1:
        yield replace(sample, dynamic=everywhere([0, *range(min(2, x.ndim - 1), x.ndim)]))
