"""Computes intervals on demand, so that only the weights that matter are read."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from ir_tools.constants import array_of, tensor_of
from ir_tools.dtypes import kind
from ir_tools.graphs import subgraphs
from ir_tools.ranges.interval import ANYTHING, Interval, declared, of_array, of_type
from ir_tools.ranges.sizes import SizeBounds
from ir_tools.ranges.transfer import EXACT, ROUNDED, Site, later_output
from ir_tools.schemas import Schema, find_schema

_LOOP_ROUNDS = 3
_MOST_TRIPS_FOLLOWED = 256

_MOST_TO_UNPACK = 2**16
"""More codes of a few bits span their type anyway."""


class RangeAnalysis:
    """The interval of any tensor of an inferred graph. `contents` is that of the inference."""

    def __init__(
        self,
        facts: Mapping[ir.Value, Interval] | None = None,
        contents: Callable[[ir.Value], np.ndarray | None] = lambda _: None,
        sizes: SizeBounds | None = None,
    ) -> None:
        self.facts = dict(facts or {})
        self.sizes = sizes or SizeBounds()
        self._contents = contents
        self._derived: dict[ir.Value, Interval] = {}
        self._journal: list[tuple[ir.Value, Interval | None]] = []

    @classmethod
    def from_declarations(
        cls,
        graph: ir.Graph,
        contents: Callable[[ir.Value], np.ndarray | None],
        ranges: Mapping[str, tuple[float, float]],
        axes: Mapping[str, tuple[int, int]],
    ) -> RangeAnalysis:
        facts = {v: declared(v.dtype, *ranges[str(v.name)]) for v in graph.inputs if v.name in ranges}
        return cls(facts, contents, SizeBounds(axes))

    def assume(self, value: ir.Value, interval: Interval) -> None:
        earlier = self.facts.get(value)
        if (narrowed := interval if earlier is None else earlier & interval) != earlier:
            self._journal.append((value, earlier))
            self.facts[value] = narrowed

    def mark(self) -> tuple[int, int]:
        return len(self._journal), len(self._derived)

    def roll_back(self, mark: tuple[int, int]) -> None:
        """Undoes what was assumed since, and what may have followed from it for values of a graph."""
        undone = self._journal[mark[0] :]
        del self._journal[mark[0] :]
        for value, earlier in reversed(undone):
            if earlier is None:
                del self.facts[value]
            else:
                self.facts[value] = earlier
        if any(value.graph is not None for value, _ in undone):
            recent = itertools.islice(reversed(self._derived), max(len(self._derived) - mark[1], 0))
            for value in [value for value in recent if value.graph is not None]:
                del self._derived[value]

    def commit(self) -> None:
        self._journal.clear()

    def __getitem__(self, value: ir.Value) -> Interval:
        waiting = [value]
        while waiting:
            current = waiting[-1]
            if current in self._derived:
                waiting.pop()
            elif missing := [v for v in self._sources(current) if v not in self._derived and v.producer()]:
                waiting.extend(missing)
            else:
                self._derived[current] = self._derive(current)
        fact = self.facts.get(value)
        return self._derived[value] if fact is None else self._derived[value] & fact

    def before_wrapping(self, node: ir.Node) -> Interval:
        """The interval of an integer node's mathematical result, which its type may be too small for."""
        output = node.outputs[0]
        if node.domain or node.op_type not in ROUNDED:
            return self[output]
        exact = ROUNDED[node.op_type](Site(node, self.__getitem__, self.sizes))
        return self[output] if output.dtype is not None and exact.fits(output.dtype) else exact

    def loses_bounds(self, node: ir.Node) -> bool:
        """Whether a float result has no bounds however close those of the operands are, as a layer's."""
        if kind(node.outputs[0].dtype) != "float" or subgraphs(node):
            return False
        if node.domain:
            return _stated_ranges(node) is None

        def close(value: ir.Value) -> Interval:
            return self[value] if tensor_of(value) is not None else Interval(1, 2, self[value].integral)

        transfer = EXACT.get(node.op_type) or ROUNDED.get(node.op_type)
        return transfer is None or math.isinf(transfer(Site(node, close, self.sizes)).magnitude)

    def _sources(self, value: ir.Value) -> Iterable[ir.Value]:
        node = value.producer()
        if node is not None and node.domain:
            return filter(None, node.inputs) if _stated_ranges(node) else ()
        if node is None or node.op_type in ("Shape", "Size"):
            return ()
        if node.op_type == "If":
            return [branch.outputs[value.index() or 0] for branch in subgraphs(node)]
        return filter(None, node.inputs) if node.op_type in EXACT or node.op_type in ROUNDED else ()

    def _derive(self, value: ir.Value) -> Interval:
        dtype = value.dtype
        if dtype is None or kind(dtype) == "other" or not isinstance(value.type, ir.TensorType):
            return of_type(None)
        if (tensor := tensor_of(value)) is not None:
            is_packed = dtype.bitwidth < 8 and tensor.size > _MOST_TO_UNPACK
            return of_type(dtype) if is_packed else of_array(tensor.numpy(), dtype)
        array = self._contents(value)
        if array is not None and array.dtype != object:
            return of_array(array, dtype)
        transferred = self._transfer(value, dtype)
        if array is None or not array.size or None in array.flat:
            return transferred
        formulas = functools.reduce(operator.or_, (self.sizes[size] for size in array.flat))
        return transferred & formulas.stored_as(dtype)

    def _transfer(self, value: ir.Value, dtype: ir.DataType) -> Interval:
        node = value.producer()
        if node is None:
            return of_type(dtype)
        if node.domain:
            return of_type(dtype) & self._by_signature(node, value.index() or 0)
        if node.op_type == "If":
            then, otherwise = (self[source] for source in self._sources(value))
            return then | otherwise
        if node.op_type == "Loop":
            return self.enter_loop(node)[value.index() or 0]
        site = Site(node, self.__getitem__, self.sizes)
        if value.index():
            return later_output(site, value.index() or 0)
        if node.op_type in EXACT:
            return of_type(dtype) & EXACT[node.op_type](site)
        if node.op_type in ROUNDED:
            return ROUNDED[node.op_type](site).stored_as(dtype)
        return of_type(dtype)

    def _by_signature(self, node: ir.Node, index: int) -> Interval:
        if (stated := _stated_ranges(node)) is None:
            return ANYTHING
        schema, rule = stated
        spans = schema.call(rule, node, lambda value: (self[value].low, self[value].high))
        if index >= len(spans) or spans[index] is None or any(map(math.isnan, spans[index])):
            return ANYTHING
        (low, high), dtype = spans[index], node.outputs[index].dtype
        is_float = kind(dtype) == "float"  # Bounds say nothing of NaN.
        return Interval(low, high, integral=not is_float, nan=is_float).stored_as(dtype)

    def enter(self, node: ir.Node) -> None:
        """Bounds the inputs of the node's body, before values in there are asked about."""
        if node.op_type == "Loop":
            self.enter_loop(node)
        elif node.op_type == "Scan":
            (body,) = subgraphs(node)
            scanned = node.attributes.get_int("num_scan_inputs", 1)
            for formal, actual in zip(body.inputs[-scanned:], node.inputs[-scanned:], strict=True):
                if actual is not None:
                    self.assume(formal, self[actual])

    def enter_loop(self, node: ir.Node) -> list[Interval]:
        """Finds bounds that hold in every iteration, and returns those of the loop's outputs.

        A short loop with a known count is followed trip by trip. In any other, a value that keeps growing is
        given up.
        """
        (body,) = subgraphs(node)
        formals, count = list(body.inputs[2:]), array_of(node.inputs[0])
        most = self[node.inputs[0]].high if node.inputs[0] is not None else 2**63 - 1
        counter = {body.inputs[0]: Interval(0, max(most - 1, 0))}
        trips = int(count.item()) if count is not None and count.item() <= _MOST_TRIPS_FOLLOWED else None
        carried = [self[value] for value in node.inputs[2:] if value is not None]
        outer = {v: self[v] for inner in body.all_nodes() for v in inner.inputs if v and _is_outside(v, node)}
        if any(inner.op_type == "Loop" for inner in body.all_nodes()):  # Rounds within rounds multiply.
            carried = [of_type(formal.dtype) for formal in formals]
        results: list[Interval] = []
        rounds = 0
        while True:
            trip = RangeAnalysis(
                counter | dict(zip(formals, carried, strict=True)), self._contents, self.sizes
            )
            trip._derived |= outer
            results = [trip[value] for value in body.outputs[1:]]
            grown = [before | after for before, after in zip(carried, results, strict=False)]
            rounds += 1
            if grown == carried or (trips is not None and rounds >= trips):
                break
            if trips is None and rounds >= _LOOP_ROUNDS:
                grown = [
                    a if a == b else of_type(v.dtype) for a, b, v in zip(carried, grown, formals, strict=True)
                ]
            carried = grown
        for value, interval in trip.facts.items():
            self.assume(value, interval)
        return grown + results[len(carried) :]


def _stated_ranges(node: ir.Node) -> tuple[Schema, Callable[..., Any]] | None:
    schema = find_schema(node.op_type, domain=node.domain)
    return (
        (schema, schema.signature.ranges) if schema and schema.signature and schema.signature.ranges else None
    )


def _is_outside(value: ir.Value, owner: ir.Node) -> bool:
    source = value.producer()
    graph = value.graph if source is None else source.graph
    return graph is owner.graph or all(
        graph is not g for body in subgraphs(owner) for g in (body, *body.subgraphs())
    )
