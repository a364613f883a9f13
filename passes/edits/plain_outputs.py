"""A classifier's maps and string labels, as tensors of numbers."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from ir_tools.constants import array_of, constant_value
from ir_tools.graphs import remove_unused
from ir_tools.operators import CLASSICAL
from passes.edits.records import LABELS, PLAIN_OUTPUTS, record, recorded
from passes.rewriting.names import Names

_COPIES = ("Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten")
_NUMBERED_LABELS = {
    "TreeEnsembleClassifier": "classlabels_int64s",
    "LinearClassifier": "classlabels_ints",
    "SVMClassifier": "classlabels_ints",
}


def make_outputs_plain(model: ir.Model) -> list[str]:
    """Gives a sentence on each output that changed. The labels go into the metadata."""
    graph, earlier = model.graph, recorded(model, LABELS)
    labels, said = earlier if isinstance(earlier, dict) else {}, []
    for output in graph.outputs if CLASSICAL in model.opset_imports else ():
        *copies, source = _back_to_source(output)
        if (node := source.producer()) is None:
            continue
        if node.op_type == "ZipMap" and (found := _unzip(node)) is not None:
            dtype, what = ir.DataType.FLOAT, "a tensor of probabilities, with a column for each label"
        elif output.dtype == ir.DataType.STRING and (found := _number(node, Names(graph))) is not None:
            dtype, what = ir.DataType.INT64, "the index of a label"
        else:
            continue
        for value in (*copies, source):
            value.type, value.shape = (
                ir.TensorType(dtype),
                ir.Shape([None, len(found)]) if dtype == ir.DataType.FLOAT else value.shape,
            )
            if (cast := value.producer()) is not None and cast.op_type == "Cast":
                cast.attributes["to"] = ir.AttrInt64("to", int(dtype))
        labels[output.name] = found
        said.append(f"output {output.name!r} is now {what}. The labels are in the metadata, as {LABELS}")
    if said:
        remove_unused(graph)
        record(model, LABELS, labels)
        record(model, PLAIN_OUTPUTS, True)
    return said


def _back_to_source(value: ir.Value) -> Iterator[ir.Value]:
    """Through copies, for as long as nothing else reads them."""
    yield value
    while (node := value.producer()) is not None and node.op_type in _COPIES and not node.domain:
        source = node.inputs[0]
        if source is None or len(source.uses()) > 1 or source.is_graph_output():
            return
        yield (value := source)


def _texts(labels: object) -> list[object]:
    return [x.decode(errors="replace") if isinstance(x, bytes) else x for x in np.ravel(labels).tolist()]  # type: ignore[call-overload]


def _unzip(node: ir.Node) -> list[object] | None:
    given = node.attributes.get("classlabels_strings") or node.attributes.get("classlabels_int64s")
    if given is None or node.domain != CLASSICAL:
        return None
    node.domain, node.op_type = "", "Identity"
    node.attributes.clear()
    return _texts(given.value)


def _number(node: ir.Node, names: Names) -> list[object] | None:
    """Makes the node give the position of each label that it gave."""
    if len(node.outputs[0].uses()) + node.outputs[0].is_graph_output() > 1:
        return None
    if node.op_type in _NUMBERED_LABELS and "classlabels_strings" in node.attributes:
        labels, name = (
            _texts(node.attributes.pop("classlabels_strings").value),
            _NUMBERED_LABELS[node.op_type],
        )
        node.attributes[name] = ir.AttrInt64s(name, list(range(len(labels))))
        return labels
    if (
        node.op_type in ("ArrayFeatureExtractor", "Gather")
        and (table := array_of(node.inputs[0])) is not None
    ):
        positions = constant_value(
            ir.Tensor(np.arange(table.size).reshape(table.shape)), names.fresh("labels")
        )
        assert node.graph is not None
        node.graph.register_initializer(positions)
        node.replace_input_with(0, positions)
        return _texts(table)
    return None
