"""If, Loop and Scan, with bodies that read values from the graph around them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import onnx
from onnx import helper

from passes.fuzzing.case import Tensor, all_nodes
from passes.fuzzing.draft import Draft, Rejected
from passes.fuzzing.recipes.registry import RECIPES, recipe

_MOST_STEPS = 9


def _declare(name: str, like: Tensor, without_axis: int | None = None) -> onnx.ValueInfoProto:
    declaration = like.declaration()
    declaration.name = name
    if without_axis is not None:
        del declaration.type.tensor_type.shape.dim[without_axis]
    return declaration


def _update(d: Draft, left: str, right: str, result: str) -> list[onnx.NodeProto]:
    return [
        helper.make_node(d.choose("Add", "Sub", "Mul"), [left, right], [f"{result}_sum"]),
        helper.make_node(d.choose("Tanh", "Neg", "Abs", "Sigmoid"), [f"{result}_sum"], [result]),
    ]


@recipe()
def branch(d: Draft) -> None:
    x = d.pick("f")
    other = d.partner(x)
    if d.chance(0.6):
        test = d.add("Greater", d.add("ReduceSum", x, keepdims=0), d.constant(0, x.dtype))
    else:
        test = d.weight([], "bool", runtime=0.6)

    def arm(label: str) -> onnx.GraphProto:
        result = f"{label}{len(d.nodes)}"
        return helper.make_graph(_update(d, x.name, other.name, result), label, [], [_declare(result, x)])

    d.add("If", test, then_branch=arm("then"), else_branch=arm("else"))


@recipe()
def loop(d: Draft) -> None:
    x = d.pick("f")
    step, go, again, state, updated, row = (
        f"{name}{len(d.nodes)}" for name in ("step", "go", "again", "state", "updated", "row")
    )
    nodes = [helper.make_node("Identity", [go], [again]), *_update(d, state, d.partner(x).name, updated)]
    scalar = helper.make_tensor_value_info
    inputs = [
        scalar(step, onnx.TensorProto.INT64, []),
        scalar(go, onnx.TensorProto.BOOL, []),
        _declare(state, x),
    ]
    outputs = [scalar(again, onnx.TensorProto.BOOL, []), _declare(updated, x)]
    if d.chance():
        nodes.append(helper.make_node("Neg", [state], [row]))
        outputs.append(_declare(row, x))
    body = helper.make_graph(nodes, "body", inputs, outputs)
    d.add_many("Loop", len(outputs) - 1, d.constant(d.integer(1, 4)), d.constant(True), x, body=body)


@recipe()
def scan(d: Draft) -> None:
    x = d.pick("f", range(1, 5))
    axis = d.choose(*(axis for axis in range(x.rank) if x.shape[axis] <= _MOST_STEPS))
    names = state, item, updated, row = [
        f"{name}{len(d.nodes)}" for name in ("state", "item", "updated", "row")
    ]
    declarations = [_declare(name, x, without_axis=axis) for name in names]
    nodes = [*_update(d, state, item, updated), helper.make_node("Neg", [updated], [row])]
    d.add_many(
        "Scan",
        2,
        d.weight([*x.shape[:axis], *x.shape[axis + 1 :]], x.dtype),
        x,
        body=helper.make_graph(nodes, "body", declarations[:2], declarations[2:]),
        num_scan_inputs=1,
        scan_input_axes=[axis],
        scan_input_directions=[d.choose(0, 1)],
    )


@recipe(3)
def anything_in_a_branch(d: Draft) -> None:
    """Another recipe's nodes, behind a test of the data or one that keeps them from an empty tensor."""
    count, x = len(d.nodes), d.pick("fi", range(1, 5))
    d.choose(*RECIPES)(d)
    inner, d.nodes = d.nodes[count:], d.nodes[:count]
    if not inner:
        raise Rejected
    result, made = d.tensors[inner[-1].output[0]], {name for node in inner for name in node.output}
    read = [d.tensors[name] for name in inner[0].input if name and d.tensors[name].origin != "constant"]
    for name in made:
        d.tensors[name] = replace(d.tensors[name], origin="hidden")
    for node in all_nodes(inner):
        for names in (node.input, node.output):
            names[:] = [f"{name}_inner" if name in made else name for name in names]
    if d.chance(0.7):
        test = d.add("Greater", d.add("Size", read[0] if read else x), d.constant(0))
    else:
        test = d.weight([], "bool", runtime=1)

    def arm(nodes: list[onnx.NodeProto]) -> onnx.GraphProto:
        output = helper.make_tensor_value_info(nodes[-1].output[0], result.element_type, [None] * result.rank)
        return helper.make_graph(nodes, "arm", [], [output])

    fill = onnx.numpy_helper.from_array(np.ones_like(result.array))
    otherwise = helper.make_node("Constant", [], [f"{result.name}_otherwise"], value=fill)
    d.add("If", test, then_branch=arm(inner), else_branch=arm([otherwise]))
