"""The exact thing to type next."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable

import onnx_ir as ir

from ir_tools import operators
from ir_tools.dependence import is_measure
from ir_tools.dtypes import kind
from ir_tools.graphs import producer, values_read
from ir_tools.ranges.analysis import RangeAnalysis
from ir_tools.ranges.sizes import LONGEST_AXIS, SizeBounds
from ir_tools.symbolic import Polynomial, dims_of, element_count, static_dims
from passes.remedy import Action, Flag, Remedy

MAIN_GRAPH = "passes.main"
"""Marks it, in `graph.meta`."""

_MOST_VALUES_SEARCHED = 300
_MOST_TO_TYPE = 8
_BOUNDED_ANYWAY = operators.COMPARISONS | {"Shape", "Size", "ArgMax", "ArgMin", "NonZero"}
_GROW_WITH_AN_AXIS = operators.REDUCTIONS | operators.names(
    "Shape Size ArgMax ArgMin NonZero TopK CumSum MatMul"
)


def fix_axes(graph: ir.Graph, *, bounds_will_do: bool = False) -> Remedy | None:
    """The flags that give a size, or bounds, to each dynamic axis of the inputs."""
    flags: list[Flag] = []
    for value in graph.inputs:
        if static_dims(value) is not None:
            continue
        dims = dims_of(value)
        names = [size.name for size in dims or () if not isinstance(size, int)]
        if names and all(names):
            flags += [Flag("--dim", f"{name}={'LOW..HIGH' if bounds_will_do else 'SIZE'}") for name in names]
        else:
            sizes = (
                ["SIZE", "..."] if dims is None else [str(s) if isinstance(s, int) else "SIZE" for s in dims]
            )
            flags.append(Flag("--input-shape", f"{value.name}:{','.join(sizes)}"))
    action = Action.BOUND_AXES if bounds_will_do else Action.FIX_AXES
    return Remedy(action, tuple(dict.fromkeys(flags))) if flags else None


def _behind(values: Iterable[ir.Value], is_end: Callable[[ir.Node], bool]) -> set[ir.Value] | None:
    """The values and what they depend on, short of those nodes. None if the way is long."""
    waiting = list(values)
    seen = set(waiting)
    while waiting:
        if len(seen) > _MOST_VALUES_SEARCHED:
            return None
        node = waiting.pop().producer()
        fresh = set() if node is None or is_end(node) else set(values_read(node)) - seen
        seen |= fresh
        waiting += fresh
    return seen


def _inputs_behind(values: Iterable[ir.Value], is_end: Callable[[ir.Node], bool]) -> set[ir.Value] | None:
    return None if (found := _behind(values, is_end)) is None else set(filter(_is_fed, found))


def _is_fed(value: ir.Value) -> bool:
    """The input of a loop's body is nothing that a flag can name."""
    return value.is_graph_input() and value.graph is not None and MAIN_GRAPH in value.graph.meta


def _all_inputs_behind(values: Iterable[ir.Value]) -> set[ir.Value]:
    """Without the search: every input of the model."""
    for value in values:
        while (node := value.producer()) is not None and (sources := values_read(node)):
            if node.graph is not None and MAIN_GRAPH in node.graph.meta:
                return set(node.graph.inputs)
            value = next((source for source in sources if source.producer()), sources[0])
    return set()


def fix_values(values: Iterable[ir.Value]) -> Remedy | None:
    """The flags that make the values constants, if they follow from inputs of a few numbers."""
    inputs = _inputs_behind(values, is_measure)
    if not inputs or not all(0 < (element_count(value) or 0) <= _MOST_TO_TYPE for value in inputs):
        return None
    given = sorted(f"{value.name}:{','.join(['VALUE'] * (element_count(value) or 0))}" for value in inputs)
    return Remedy(Action.FIX_INPUT, tuple(Flag("--input-value", text) for text in given))


def _open_sizes(value: ir.Value, sizes: SizeBounds) -> set[Polynomial]:
    formulas = (size for size in dims_of(value) or () if isinstance(size, Polynomial))
    return {size for size in formulas if sizes.length(size).high >= LONGEST_AXIS}


def _bound_counted_axes(nodes: Iterable[ir.Node], sizes: SizeBounds) -> Remedy | None:
    """The flags that bound the inputs' axes which the nodes measure or sum along."""
    names = set[str]()
    for node in nodes:
        if node.op_type not in _GROW_WITH_AN_AXIS or (data := node.inputs[0]) is None:
            continue
        kept = set() if node.op_type == "CumSum" else _open_sizes(node.outputs[0], sizes)
        if counted := _open_sizes(data, sizes) - kept:
            inputs = _inputs_behind([data], lambda _: False) or _all_inputs_behind([data])
            named = {size.name for value in inputs for size in _open_sizes(value, sizes) if size.name}
            # A size such as a strided length does not show which axis it follows from.
            names |= named.intersection(atom for size in counted for atom in size.atoms) or named
    flags = tuple(Flag("--dim", f"{name}=LOW..HIGH") for name in sorted(names))
    return Remedy(Action.BOUND_AXES, flags) if flags else None


def _truncates_a_layer(values: Iterable[ir.Value], ranges: RangeAnalysis) -> bool:
    """Whether an integer among them is cast from a float that no declaration bounds."""
    casts = (producer(value, "Cast") for value in values if kind(value.dtype) == "int")
    floats = (x for cast in casts if cast and (x := cast.inputs[0]) and math.isinf(ranges[x].magnitude))
    return any(_inputs_behind([x], ranges.loses_bounds) == set() for x in floats)


def declare_ranges(values: Iterable[ir.Value], ranges: RangeAnalysis) -> Remedy:
    """The flags that bound what the values are computed from: integer inputs, then floats, then axes."""
    bounded, values = ranges.facts, list(values)
    found = _behind(values, lambda node: node.op_type in _BOUNDED_ANYWAY or ranges.loses_bounds(node))
    behind = [v for v in (_all_inputs_behind(values) if found is None else found) if v.name and _is_fed(v)]
    inputs = [value for value in behind if kind(value.dtype) == "int"]
    if all(value in bounded for value in inputs):
        inputs += [value for value in behind if kind(value.dtype) == "float"]
    open_ended = [value for value in inputs if value not in bounded]
    readers = (user for value in values for user in value.consumers())
    on_the_way = itertools.chain(readers, filter(None, map(ir.Value.producer, found or ())))
    if not open_ended and (axes := _bound_counted_axes(on_the_way, ranges.sizes)):
        return axes
    if not inputs or (not open_ended and _truncates_a_layer(found or (), ranges)):
        return Remedy(Action.ADVICE, advice="Bound the value with a Clip, or compute it outside the model.")
    names = sorted(str(value.name) for value in open_ended or inputs)
    flags = tuple(Flag("--input-range", f"{name}:LOW,HIGH") for name in names)
    return Remedy(Action.DECLARE_RANGE if open_ended else Action.NARROW_RANGE, flags)
