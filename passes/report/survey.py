"""Reads off a model the facts that a report shows."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator

import onnx_ir as ir

from ir_tools import graphs
from ir_tools.costs import cost_of
from ir_tools.dtypes import type_name
from ir_tools.wellformed import bodies
from passes.obstacle import Obstacle
from passes.report.data import Estimate, InterfaceChange, ModelSummary, Neighbor, Neighborhood

_REACH = 2
_WIDEST_LAYER = 4
_MOST_USES = 16
_MOST_NEIGHBORHOODS = 1000

_Vertex = ir.Node | tuple[str, ir.Value]
"""A node, or the input, constant or output that a value is."""


def all_nodes(model: ir.Model) -> Iterator[ir.Node]:
    for body in bodies(model):
        yield from graphs.all_nodes(body)


def summarize(model: ir.Model, nbytes: int | None) -> ModelSummary:
    operators = Counter(_operator(node) for node in all_nodes(model))
    return ModelSummary(
        nodes=operators.total(),
        bytes=nbytes,
        operators=dict(operators.most_common()),
        inputs={
            str(value.name): _type_of(value) for value in model.graph.inputs if not value.is_initializer()
        },
        outputs={str(value.name): _type_of(value) for value in model.graph.outputs},
    )


def estimate(model: ir.Model) -> Estimate:
    cost = cost_of(list(model.graph))
    return Estimate(cost.work, cost.largest)


def interface_changes(before: ModelSummary, after: ModelSummary) -> list[InterfaceChange]:
    sides = ("input", before.inputs, after.inputs), ("output", before.outputs, after.outputs)
    return [
        InterfaceChange(kind, name, old.get(name, "absent"), new.get(name, "absent"))
        for kind, old, new in sides
        for name in {**old, **new}
        if old.get(name) != new.get(name)
    ]


def neighborhoods(model: ir.Model, obstacles: Iterable[Obstacle]) -> dict[str, Neighborhood]:
    vertices: dict[str | None, _Vertex] = {
        value.name: node for node in all_nodes(model) for value in node.outputs
    }
    vertices |= {node.name: node for node in all_nodes(model)}
    ends = {("input", value.name): value for value in model.graph.inputs}
    ends |= {("output", value.name): value for value in model.graph.outputs}
    ends |= {("constant", name): value for name, value in model.graph.initializers.items()}
    found: dict[str, Neighborhood] = {}
    for obstacle in obstacles:
        value = ends.get((obstacle.operator, obstacle.node))
        center = vertices.get(obstacle.node) if value is None else (obstacle.operator, value)
        if center is not None and obstacle.node not in found and len(found) < _MOST_NEIGHBORHOODS:
            found[obstacle.node] = _around(center)
    return found


def _around(center: _Vertex) -> Neighborhood:
    positions = {center: 0}
    nodes = [_neighbor(center, 0)]
    edges = []
    for direction, step in ((-1, _producers), (1, _consumers)):
        frontier = [center]
        for distance in range(1, _REACH + 1):
            layer: list[_Vertex] = []
            for vertex in frontier:
                for other, value in step(vertex):
                    if other not in positions:
                        if len(layer) == _WIDEST_LAYER:
                            break
                        positions[other] = len(nodes)
                        nodes.append(_neighbor(other, direction * distance))
                        layer.append(other)
                    source, sink = (vertex, other) if direction > 0 else (other, vertex)
                    edges.append((positions[source], positions[sink], _type_of(value)))
            frontier = layer
    return Neighborhood(nodes, list(dict.fromkeys(edges)))


def _producers(vertex: _Vertex) -> Iterator[tuple[_Vertex, ir.Value]]:
    values = vertex.inputs if isinstance(vertex, ir.Node) else [vertex[1]] if vertex[0] == "output" else []
    for value in values:
        if value is not None:
            producer = value.producer()
            yield (
                ("constant" if value.is_initializer() else "input", value) if producer is None else producer,
                value,
            )


def _consumers(vertex: _Vertex) -> Iterator[tuple[_Vertex, ir.Value]]:
    values = vertex.outputs if isinstance(vertex, ir.Node) else [] if vertex[0] == "output" else [vertex[1]]
    for value in values:
        if value.is_graph_output():
            yield ("output", value), value
        yield from ((use.node, value) for use in itertools.islice(value.uses(), _MOST_USES))


def _neighbor(vertex: _Vertex, layer: int) -> Neighbor:
    if isinstance(vertex, ir.Node):
        return Neighbor(vertex.name or str(vertex.outputs[0].name), _operator(vertex), layer)
    return Neighbor(str(vertex[1].name), vertex[0], layer)


def _operator(node: ir.Node) -> str:
    return f"{node.domain}.{node.op_type}" if node.domain else node.op_type


def _type_of(value: ir.Value) -> str:
    element = type_name(value.dtype)
    if value.shape is not None:
        sizes = (dim if isinstance(dim, int) else dim.value or "?" for dim in value.shape)
        element += f"[{','.join(map(str, sizes))}]"
    if isinstance(value.type, ir.SequenceType | ir.OptionalType):
        return f"{type(value.type).__name__.removesuffix('Type').lower()} of {element}"
    return element
