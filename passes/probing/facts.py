"""What is true of a node, as conditions of a target description. A fault is some of them together."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ir_tools.constants import array_of
from ir_tools.dtypes import kind, type_name
from ir_tools.needs import Needs
from ir_tools.operators import MOVES
from ir_tools.ranges import RangeAnalysis
from ir_tools.schemas import Schema, attribute_values, find_schema
from passes.targets.conditions import Condition
from passes.targets.scope import NodeScope

OPTION, TYPE, FORM, SIZE, VALUE, NEIGHBOUR = range(6)
"""The sorts of fact, from the likeliest cause of a fault to the least likely."""
NAN_IS_NEEDED = "'nan' in outputs[0].needs"
_INTEGER_LIMITS = 2**24, 2**31 - 1
_LARGE_FLOATS = (VALUE, 80), (TYPE, 1e39)
"""Where an exponential overflows, and infinity."""


class Fact(NamedTuple):
    sort: int
    text: str
    """It can always be decided, so that facts can be joined in any order."""
    by_luck: bool = False
    """Whether it is of elements that a faulty kernel may still get right."""


def named_operands(node: ir.Node, schema: Schema) -> dict[str, ir.Value | None]:
    """By what a condition calls them. Of a list, the first two."""
    found: dict[str, ir.Value | None] = {}
    for side, formals, values in (
        ("inputs", schema.inputs, node.inputs),
        ("outputs", schema.outputs, node.outputs),
    ):
        for index, formal in enumerate(formals):
            if formal.variadic:
                found |= {
                    f"{side}[{n}]": value for n, value in enumerate(values[:2]) if n == 0 or side == "inputs"
                }
            else:
                value = values[index] if index < len(values) else None
                found[formal.name] = None if value is None or value.name == "" else value
    return found


def _guard(name: str, schema: Schema) -> str:
    if name == "inputs[1]":
        return "len(inputs) > 1 and "
    return (
        f"{name} and "
        if any(f.name == name and f.optional for f in (*schema.inputs, *schema.outputs))
        else ""
    )


def _of_attributes(node: ir.Node, schema: Schema, first: str) -> Iterator[Fact]:
    values = attribute_values(node, schema)
    for name, type_ in schema.attribute_types.items():
        value, default = values.get(name), schema.defaults.get(name)
        if type_ in (ir.AttributeType.INT, ir.AttributeType.STRING):
            is_incidental = "axis" in name or name in ("hidden_size", "equation")
            yield Fact(SIZE if is_incidental else OPTION, f"{name} == {value!r}")
        if type_ in (ir.AttributeType.INT, ir.AttributeType.STRING, ir.AttributeType.FLOAT):
            yield Fact(OPTION, f"{name} != {default!r}")
        if type_ == ir.AttributeType.INT and "axis" in name:
            yield Fact(FORM, f"{name} != None and {name} < 0")
            yield Fact(FORM, f"{name} not in [-1, {first}.rank - 1]")
        elif type_ == ir.AttributeType.INT:
            yield Fact(FORM, f"{name} != None and {name} % 2 == 0")
        elif type_ in (ir.AttributeType.INTS, ir.AttributeType.FLOATS, ir.AttributeType.STRINGS):
            yield from (Fact(FORM, f"len({name}) {test}") for test in ("> 0", "== 0"))
        if type_ == ir.AttributeType.INTS:
            yield from (Fact(OPTION, f"any(n {test} for n in {name})") for test in ("< 0", "> 0", "> 1"))
            yield Fact(FORM, f"{name}[: len({name}) // 2] != {name}[len({name}) // 2 :]")


def _of_operand(name: str, value: ir.Value, guard: str, *, is_input: bool) -> Iterator[Fact]:
    yield Fact(TYPE, f"{guard}{name}.dtype == {type_name(value.dtype)!r}")
    yield Fact(TYPE, f"{guard}{name}.kind == {kind(value.dtype)!r}")
    if is_input:
        yield from (Fact(FORM, f"{guard}{no}{name}.constant") for no in ("", "not "))
    yield Fact(FORM, f"{guard}not {name}.static")
    if value.shape is not None:
        rank = len(value.shape)
        yield from (Fact(FORM, f"{guard}{name}.rank > {n}") for n in range(rank))
        yield from (Fact(FORM, f"{guard}{name}.rank < {n}") for n in range(rank + 1, 5))
        yield Fact(SIZE, f"{guard}{name}.rank == {rank}")
        yield from (Fact(SIZE, f"{guard}{test}") for test in (f"1 in {name}.shape", f"1 not in {name}.shape"))
        yield from (Fact(SIZE, f"{guard}{name}.static and {name}.size {test}") for test in ("== 1", "> 1"))
        yield Fact(SIZE, f"{guard}{name}.least_shape[1:] != {name}.most_shape[1:]")


def _of_values(name: str, array: np.ndarray, guard: str, *, is_constant: bool) -> Iterator[Fact]:
    """From the elements that it had. Whatever range a model proves then includes them."""
    if not array.size:
        yield Fact(SIZE, f"{guard}0 in {name}.least_shape")
    elif array.dtype.kind in "if":
        if (array < 0).any():
            yield Fact(OPTION if array.dtype.kind == "i" and is_constant else VALUE, f"{guard}{name}.min < 0")
        for sort, limit in _LARGE_FLOATS if array.dtype.kind == "f" else ():
            if float(np.nanmin(array, initial=0)) < -limit:
                yield Fact(sort, f"{guard}{name}.min < -{limit}")
            if float(np.nanmax(array, initial=0)) > limit:
                yield Fact(sort, f"{guard}{name}.max > {limit}")


def _of_nan(node: ir.Node, arrays: Iterable[np.ndarray | None], *, strictly: bool) -> Iterator[Fact]:
    """A NaN that is lost counts only where a later node looks for it, or `strictly`."""
    if any(x is not None and x.dtype.kind == "f" and np.isnan(x).any() for x in arrays):
        is_float = kind(node.outputs[0].dtype) == "float"
        gate = f"{NAN_IS_NEEDED} and " if is_float and not strictly else ""
        yield Fact(OPTION, f"{gate}any(x.nan for x in inputs)", by_luck=is_float)


def _of_large_integers(data: Mapping[str, np.ndarray | None], schema: Schema) -> Iterator[Fact]:
    arrays = [x for x in data.values() if x is not None and x.size and x.dtype.kind in "iu"]
    largest = max((max(-int(x.min()), int(x.max())) for x in arrays), default=0)
    names = ", ".join(
        "inputs[-1]" if name == "inputs[1]" else name
        for name in data
        if not _guard(name, schema).startswith(name)
    )
    for limit in _INTEGER_LIMITS:
        if largest > limit:
            text = f"any(x.kind == 'int' and max(-x.min - 1, x.max) > {limit} for x in [{names}])"
            yield Fact(FORM, text, by_luck=True)


def _of_neighbours(name: str, value: ir.Value, guard: str, *, is_input: bool) -> Iterator[Fact]:
    if is_input and (source := value.producer()) is not None:
        yield Fact(NEIGHBOUR, f"{guard}{name}.producer == {source.op_type!r}")
    if not is_input:
        yield from (
            Fact(NEIGHBOUR, f"{guard}{user.op_type!r} in {name}.consumers") for user in value.consumers()
        )


@functools.cache
def _condition(text: str) -> Condition:
    return Condition(text)


def facts_of(node: ir.Node, arrays: Mapping[str, np.ndarray], *, strictly: bool = False) -> frozenset[Fact]:
    """`arrays` has, by name, what the operands held, as far as that is known."""
    schema = find_schema(node.op_type)
    assert schema is not None and isinstance(node.graph, ir.Graph)
    operands, known, possible = named_operands(node, schema), list[Fact](), list[Fact]()
    present = {name: value for name, value in operands.items() if value is not None}
    held = {name: arrays.get(value.name or "", array_of(value)) for name, value in present.items()}
    for name, value in operands.items():
        guard, is_input = _guard(name, schema), value in node.inputs
        if guard.startswith(name):
            # Lengths that are ignored give the right result for sequences that fill their axis.
            by_luck = value is not None and name == "sequence_lens"
            known.append(Fact(OPTION, name if value is not None else f"not {name}", by_luck))
        if value is not None:
            possible += _of_operand(name, value, guard, is_input=is_input)
            known += _of_neighbours(name, value, guard, is_input=is_input)
            if (array := held[name]) is not None and (is_input or not array.size):
                is_only_moved = node.op_type in MOVES and array.dtype.kind == "f" and array.size
                known += (
                    ()
                    if is_only_moved
                    else _of_values(name, array, guard, is_constant=array_of(value) is not None)
                )
    known += _of_nan(
        node, (held[name] for name, value in present.items() if value in node.inputs), strictly=strictly
    )
    first = next(iter(present))
    variables = {value: formal.variable for formal, value in schema.operands(node)}
    data = variables[present[first]], variables.get(node.outputs[0])
    known += _of_large_integers(
        {name: held[name] for name, v in present.items() if variables[v] in data}, schema
    )
    for a, b in itertools.combinations([name for name in present if present[name].shape is not None][:3], 2):
        tests = (
            f"{a}.shape != {b}.shape",
            f"{a}.rank < {b}.rank",
            f"{a}.rank > {b}.rank",
            f"{a}.dtype != {b}.dtype",
        )
        possible += (Fact(FORM, _guard(a, schema) + _guard(b, schema) + test) for test in tests)
    if any(formal.variadic for formal in (*schema.inputs, *schema.outputs)):
        possible += (
            Fact(FORM, f"len({side}) {test}")
            for side in ("inputs", "outputs")
            for test in ("== 1", "> 2", "> 8")
        )
    possible += [*_of_attributes(node, schema, first), Fact(OPTION, "broadcasts_dynamic_axis", by_luck=True)]
    ranges = RangeAnalysis()
    scope = NodeScope(node, schema, {}, ranges, Needs(node.graph, ranges), lambda: False)
    return frozenset([*known, *(fact for fact in possible if _condition(fact.text).holds(scope))])
