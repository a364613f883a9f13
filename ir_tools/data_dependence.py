"""Tells numbers that follow from the sizes of the inputs from those that follow from their elements."""

from __future__ import annotations

from collections.abc import Container

import onnx_ir as ir

from ir_tools import operators
from ir_tools.constants import tensor_of
from ir_tools.dependence import is_measure
from ir_tools.dtypes import INT32, INT64
from ir_tools.graphs import all_graphs, subgraphs, values_read
from ir_tools.inference.control_flow import runs_to_count
from ir_tools.symbolic import dims_of, element_count

SIZE_OPERANDS = {
    "Range": (0, 1, 2),
    "Slice": (1, 2),
    "ConstantOfShape": (0,),
    **dict.fromkeys(("Reshape", "Expand", "Tile", "TopK", "Pad", "Split"), (1,)),
    "Resize": (3,),
}
"""The operands whose elements decide the size of the result."""

CHOOSING_OPERANDS = {**SIZE_OPERANDS, "Resize": (1, 2, 3), "If": (0,), "Loop": (0, 1), "OneHot": (1,)}
"""With those that may bear on it: scales, conditions, counts."""

_MOST_ELEMENTS = 64
_SIZE_ARITHMETIC = (
    operators.VIEWS
    | operators.UNARY
    | operators.BROADCASTING
    | {"Identity", "Cast", "Concat", "Gather", "Slice", "Split", "Transpose", "Expand", "ConstantOfShape"}
    | {"Pad", "Tile", "GatherElements", "GatherND", "ScatterElements", "ScatterND", "Clip", "Range", "CumSum"}
    | {"OneHot", "ArgMax", "ArgMin", "TopK", "MatMul", "Gemm", "Einsum", "Softmax", "IsNaN", "IsInf"}
    | operators.REDUCTIONS
)


def depends_on_data(value: ir.Value, varying: Container[ir.Value] = ()) -> bool:
    """False for plain arithmetic on constants, shapes and those inputs that are a few integers.

    `varying` holds inputs that count as data all the same, such as a loop's counter.
    """
    waiting, seen = [value], {value}
    while waiting:
        current = waiting.pop()
        node = current.producer()
        if node is None:
            count = element_count(current)
            is_few = current.dtype in (INT32, INT64) and count is not None and count <= _MOST_ELEMENTS
            if (current in varying or not is_few) and tensor_of(current) is None:
                return True
        elif (op_type := node.op_type) not in _SIZE_ARITHMETIC:
            if op_type not in ("Shape", "Size") and tensor_of(current) is None:
                return True
        elif node.domain or (element_count(current) or 0) > _MOST_ELEMENTS:
            return True
        else:
            for source in node.inputs:
                if source is not None and source not in seen:
                    seen.add(source)
                    waiting.append(source)
    return False


def measured_behind(value: ir.Value) -> list[ir.Value]:
    """The tensors whose sizes the value is computed from."""
    waiting, seen, measured = [value], {value}, list[ir.Value]()
    while waiting:
        node = waiting.pop().producer()
        sources = [] if node is None else [v for v in node.inputs if v is not None and v not in seen]
        seen.update(sources)
        (measured if node is not None and is_measure(node) else waiting).extend(sources)
    return measured


def makes_data_size(node: ir.Node, varying: Container[ir.Value] = ()) -> bool:
    """Whether the node is where a size that depends on the data comes about."""
    if node.domain:
        return False
    if node.op_type == "If":
        results = zip(*(branch.outputs for branch in subgraphs(node)), strict=False)
        return any(dims_of(one) != dims_of(other) for one, other in results)
    sizing = [value for i, value in enumerate(node.inputs) if i in SIZE_OPERANDS.get(node.op_type, ())]
    return node.op_type in operators.DATA_DEPENDENT_SIZES or any(
        value is not None and depends_on_data(value, varying) for value in sizing
    )


def has_trips_from_data(node: ir.Node) -> bool:
    """Whether it is a Loop with a scan output whose length depends on the data."""
    if node.op_type != "Loop" or len(node.outputs) <= len(node.inputs) - 2:
        return False
    return not runs_to_count(node) or (node.inputs[0] is not None and depends_on_data(node.inputs[0]))


def makes_data_size_inside(node: ir.Node) -> bool:
    graphs = [graph for body in subgraphs(node) for graph in all_graphs(body)]
    varying = {value for graph in graphs for value in graph.inputs}
    return any(makes_data_size(inner, varying) for graph in graphs for inner in graph)


def has_data_sizes(graph: ir.Graph) -> bool:
    """Leaves out the bodies of loops, whose sizes may yet turn out to be fixed."""
    branches = (branch for node in graph if node.op_type == "If" for branch in subgraphs(node))
    return any(map(makes_data_size, graph)) or any(map(has_data_sizes, branches))


def data_axes(graph: ir.Graph) -> dict[str, list[int]]:
    """For each output of an inferred graph that has any, the axes that an input's elements bear on."""
    atoms = data_atoms(graph)
    found = {str(value.name): axes_with(atoms, value) for value in graph.outputs}
    return {name: axes for name, axes in found.items() if axes}


def axes_with(atoms: set[object], value: ir.Value) -> list[int]:
    sizes = enumerate(dims_of(value) or ())
    return [axis for axis, size in sizes if not isinstance(size, int) and not atoms.isdisjoint(size.atoms)]


def data_atoms(graph: ir.Graph) -> set[object]:
    """The unknowns in the sizes of an inferred graph that an input's elements bear on."""
    # The values whose elements follow from those of an input, or from such a size.
    elements = {value for value in graph.inputs if tensor_of(value) is None}
    seen, tainted = set().union(*map(_atoms, graph.inputs)), set[object]()
    for node in graph:
        read = values_read(node)
        has_such_size = any(not tainted.isdisjoint(_atoms(value)) for value in read)
        fresh = set().union(*map(_atoms, node.outputs)) - seen
        seen |= fresh
        if has_such_size or _is_sized_by(node, elements):
            tainted |= fresh
        if (
            has_such_size
            or node.op_type in operators.RANDOM
            or (not is_measure(node) and not elements.isdisjoint(read))
        ):
            elements.update(node.outputs)
    return tainted


def _atoms(value: ir.Value) -> set[object]:
    return {atom for size in dims_of(value) or () if not isinstance(size, int) for atom in size.atoms}


def _is_sized_by(node: ir.Node, elements: Container[ir.Value]) -> bool:
    if node.op_type in operators.DATA_DEPENDENT_SIZES or (subgraphs(node) and makes_data_size_inside(node)):
        return True
    places = CHOOSING_OPERANDS.get(node.op_type, ())
    ends_early = (
        node.op_type == "Loop" and not runs_to_count(node) and any(v in elements for v in values_read(node))
    )
    return ends_early or any(value in elements for index, value in enumerate(node.inputs) if index in places)
