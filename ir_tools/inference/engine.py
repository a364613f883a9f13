"""Infers one node at a time, so that a rewrite sees the types of what it has just built."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Hashable, Iterator

import numpy as np
import onnx_ir as ir

from ir_tools import evaluation, operators, symbolic
from ir_tools.constants import dims_of_tensor, shape_of, tensor_of
from ir_tools.dtypes import BOOL, INT32, INT64, kind, promote
from ir_tools.graphs import subgraphs
from ir_tools.inference import contents, control_flow, shapes
from ir_tools.inference.by_signature import infer_by_signature
from ir_tools.inference.cache import CACHE_KEY, Finding, InferenceCache, question
from ir_tools.inference.facts import MalformedNodeError, Typed, assign, typed
from ir_tools.schemas import NEWEST_OPSET, Schema, attribute_values, find_schema
from ir_tools.symbolic import dims_of, element_count, static_dims

# Runtimes drop a last window that starts in the padding; ONNX's inference does so only from this opset.
_POOLS, _POOL_OPSET = ("MaxPool", "AveragePool", "LpPool"), 22
# Runtimes count a negative axis from the end in any opset; before this one, ONNX's inference may skip it.
_TAKE_AXES, _NEGATIVE_AXES_OPSET = ("Squeeze", "Unsqueeze"), 11
_NORMALIZATIONS = ("GroupNormalization", "MeanVarianceNormalization", "LayerNormalization")
"""ONNX has no inference for these at some opset. Their first output is like their first input."""
_NEVER_RECALLED = frozenset({"Constant", "Split", "SplitToSequence"})
"""Their inference reads tensors of any size."""


class Inference:
    """Writes types and shapes onto values, and keeps the contents of small tensors."""

    def __init__(self, model: ir.Model) -> None:
        self._opsets, self._functions = model.opset_imports, model.functions
        self._cache: InferenceCache = model.meta.get(CACHE_KEY) or InferenceCache()
        self._contents: dict[ir.Value, np.ndarray | None] = {}
        self._calls: list[ir.OperatorIdentifier] = []
        self.malformed: dict[ir.Node, str] = {}
        """Nodes that contradict their operator, each with the reason."""

    @property
    def opset(self) -> int:
        return self._opsets.get("", NEWEST_OPSET)

    def schema(self, node: ir.Node) -> Schema | None:
        return find_schema(node.op_type, self._opsets.get(node.domain, NEWEST_OPSET), node.domain)

    def contents(self, value: ir.Value | None) -> np.ndarray | None:
        """The elements of a small tensor, as `ir_tools.inference.contents` describes them."""
        if value is None:
            return None
        if value not in self._contents:
            tensor = tensor_of(value)
            small = (
                tensor is not None
                and math.prod(dims_of_tensor(tensor)) <= contents.MOST_ELEMENTS
                and kind(tensor.dtype) != "other"
            )
            self._contents[value] = tensor.numpy() if tensor is not None and small else None
        return self._contents[value]

    def known(self, value: ir.Value | None) -> np.ndarray | None:
        """The elements of a small tensor, when all are numbers."""
        array = self.contents(value)
        return None if array is None or array.dtype.hasobject else array

    def enter(self, graph: ir.Graph) -> None:
        """Types the initializers, and gives each unnamed input axis an identity."""
        for value in graph.initializers.values():
            if (tensor := value.const_value) is not None and (
                value.type is None or not value.is_graph_input()
            ):
                if (shape := shape_of(tensor)) is not value.shape:
                    value.shape = shape
                if type(value.type) is not ir.TensorType or value.dtype != tensor.dtype:
                    value.type = ir.TensorType(tensor.dtype)
        for value in graph.inputs:
            if value.shape is not None and static_dims(value) is None:
                assign(value, typed(value))

    def infer_graph(self, graph: ir.Graph) -> None:
        self.enter(graph)
        for node in graph:
            self.infer(node)

    def infer(self, node: ir.Node) -> None:
        self.malformed.pop(node, None)
        if node.op_type == "Constant" and self._infer_constant(node.outputs[0]):
            return
        asked = self._question(node)
        if asked is not None and (finding := self._cache.recall(asked, node)):
            output = node.outputs[0]
            if type(type_ := output.type) is not ir.TensorType or type_.dtype != finding.dtype:
                output.type = ir.TensorType(finding.dtype)
            if output.shape is not finding.shape:  # onnx-ir's check of a new one is slow.
                output.shape = finding.shape
            self._contents[output] = finding.contents
        elif self._work_out(node) and asked is not None and (output := node.outputs[0]).dtype is not None:
            self._cache.keep(asked, node, Finding(output.dtype, output.shape, self._contents.get(output)))

    def _infer_constant(self, value: ir.Value) -> bool:
        if (tensor := tensor_of(value)) is None:
            return False
        value.type, value.shape = ir.TensorType(tensor.dtype), shape_of(tensor)
        self._contents.pop(value, None)
        return True

    def _question(self, node: ir.Node) -> Hashable | None:
        outputs = node.outputs
        if node.domain or node.op_type in _NEVER_RECALLED or self._functions:
            return None
        if len(outputs) != 1 or outputs[0].name == "":
            return None
        return question(node, self.opset, self.contents)

    def _work_out(self, node: ir.Node) -> bool:
        """Infers the node, and tells whether the findings follow from its inputs and attributes alone."""
        try:
            facts = self._facts(node)
        except (ValueError, IndexError, TypeError, AttributeError, ZeroDivisionError, OverflowError) as error:
            # The rules trust the node to fit its operator; one that does not trips them in these ways.
            self.malformed[node] = (
                str(error) if isinstance(error, ValueError) else "it does not fit its operator"
            )
            facts = self._guess(node)
        for value, fact in zip(node.outputs, facts, strict=False):
            if value.name != "":
                assign(value, fact if fact.type is not None else typed(value))
            self._contents.pop(value, None)
        if not node.domain and node not in self.malformed and node.op_identifier() not in self._functions:
            self._carry_contents(node)
            return all(isinstance(fact.type, ir.TensorType) for fact in facts) and self._is_described(node)
        return False

    def _is_described(self, node: ir.Node) -> bool:
        """False where ONNX has no inference, so that the output keeps what it was declared with."""
        schema = self.schema(node)
        return schema is not None and schema.raw.has_type_and_shape_inference_function and not subgraphs(node)

    def _facts(self, node: ir.Node) -> list[Typed]:
        op_type = node.op_type
        if (function := self._functions.get(node.op_identifier())) is not None:
            return self._through_call(node, function)
        if not node.domain:
            if (fact := self._elementwise(node)) is not None:
                return [fact]
            if op_type in control_flow.RULES and (op_type != "Scan" or self.opset > 8):
                return control_flow.RULES[op_type](node, self.infer_graph)
        schema = self.schema(node)
        if schema is not None and schema.signature is not None:
            return infer_by_signature(node, schema)
        untyped = any(value is not None and value.type is None for value in node.inputs)
        if (
            schema is None
            or untyped
            or subgraphs(node)
            or not schema.raw.has_type_and_shape_inference_function
        ):
            for graph in subgraphs(node):
                self.infer_graph(graph)
            facts = [typed(value) for value in node.outputs]
            if op_type in _NORMALIZATIONS and not node.domain and node.inputs[0] is not None:
                facts[0] = typed(node.inputs[0])
            return facts
        if op_type in _POOLS and self.opset < _POOL_OPSET and node.attributes.get_int("ceil_mode"):
            schema = find_schema(op_type, _POOL_OPSET) or schema
        if self.opset < _NEGATIVE_AXES_OPSET and op_type in _TAKE_AXES:
            schema = find_schema(op_type, _NEGATIVE_AXES_OPSET) or schema
        data = [self._parameter(node, index) for index in range(len(node.inputs))]
        facts = self._cache.by_schema.infer(node, schema, data)
        first = facts[0].dims
        if op_type in shapes.RULES and (first is None or not all(isinstance(size, int) for size in first)):
            dims = [None if value is None else dims_of(value) for value in node.inputs]
            elements = [self._elements(value) for value in node.inputs]
            if op_type == "Slice" and elements[2:3] == [[None]]:  # Equal cuts give equal sizes.
                elements[2] = [symbolic.symbol(node.inputs[2])]
            better = shapes.RULES[op_type](dims, elements, **attribute_values(node, schema))
            if better is not None:
                facts = [Typed(fact.type, better) for fact in facts]
        return facts

    def _parameter(self, node: ir.Node, index: int) -> np.ndarray | None:
        """The operand's elements, if they can bear on a shape."""
        value = node.inputs[index]
        if value is None or value.shape is None or len(value.shape) > 1:
            return None
        if value.dtype not in (INT32, INT64) and node.op_type not in (
            "Resize",
            "Upsample",
            "Range",
            "OneHot",
        ):
            return None
        array = self.known(value)
        if (
            array is None
            and node.op_type in ("Split", "SplitToSequence")
            and index
            and (tensor := tensor_of(value))
        ):
            return tensor.numpy()
        if array is not None and node.op_type == "Pad" and index == 3:
            return array.astype(np.int64)  # ONNX allows int32 axes, and its inference cannot read them.
        return np.abs(array) if array is not None and node.op_type == "Expand" else array

    def _elements(self, value: ir.Value | None) -> shapes.Elements | None:
        if value is None or value.dtype not in (INT32, INT64):
            return None
        if (array := self.contents(value)) is not None:
            return list(array.ravel().tolist())
        count = element_count(value)
        return [None] * count if count is not None and count <= contents.MOST_ELEMENTS else None

    def _elementwise(self, node: ir.Node) -> Typed | None:
        op_type = node.op_type
        if op_type in operators.UNARY or op_type == "Identity":
            (source,) = node.inputs
            return None if source is None else typed(source)
        if op_type not in operators.BROADCASTING:
            return None
        if "broadcast" in node.attributes:
            dims = dims_of(node.inputs[0]) if node.inputs[0] is not None else None
        else:
            operands = [dims_of(value) for value in node.inputs]  # type: ignore[arg-type]
            dims = None if None in operands else symbolic.broadcast(*operands)  # type: ignore[arg-type]
        source = node.inputs[1 if op_type == "Where" else 0]
        if source is None:
            raise MalformedNodeError("a required input is absent")
        return Typed(ir.TensorType(BOOL) if op_type in operators.COMPARISONS else source.type, dims)

    def _guess(self, node: ir.Node) -> list[Typed]:
        """Element types for a malformed node, so that its consumers can still be typed."""
        schema = self.schema(node)
        if schema is None or not schema.inputs:
            return [Typed(value.type, None) for value in node.outputs]
        facts = []
        for index, output in enumerate(node.outputs):
            variable = schema.output(index).variable
            alike = [
                v.dtype
                for i, v in enumerate(node.inputs)
                if v and v.dtype and schema.input(i).variable == variable
            ]
            facts.append(Typed(ir.TensorType(promote(*alike)) if alike else output.type, None))
        return facts

    def _through_call(self, node: ir.Node, function: ir.Function) -> list[Typed]:
        """Infers a copy of the body: the function itself may be called with other types elsewhere."""
        if function.identifier() in self._calls:
            raise MalformedNodeError("the function calls itself")
        body = function.graph.clone()
        given = {**function.attributes, **node.attributes}
        for inner in body.all_nodes():
            for name, attribute in list(inner.attributes.items()):
                if attribute.is_ref():
                    actual = given.get(attribute.ref_attr_name or "")
                    del inner.attributes[name]
                    if actual is not None and actual.value is not None:
                        inner.attributes[name] = ir.Attr(name, actual.type, actual.value)
        for index, formal in enumerate(body.inputs):
            argument = node.inputs[index] if index < len(node.inputs) else None
            if argument is None:
                for user, position in formal.uses():
                    user.replace_input_with(position, None)
            else:
                assign(formal, typed(argument))
                self._contents[formal] = self.contents(argument)
        self._calls.append(function.identifier())
        try:
            self.infer_graph(body)
        finally:
            self._calls.pop()
        return [typed(value) for value in body.outputs]

    def _carry_contents(self, node: ir.Node) -> None:
        output = node.outputs[0]
        if node.op_type in ("Shape", "Size"):
            self._contents[output] = contents.of_shape(node)
            return
        count = element_count(output)
        if count is None or count > contents.MOST_ELEMENTS or not node.inputs or len(node.outputs) > 1:
            return
        inputs = [self.contents(value) for value in node.inputs]
        present = [array for value, array in zip(node.inputs, inputs, strict=True) if value is not None]
        if all(array is None for array in present) or not evaluation.can_evaluate(node, self.opset):
            return
        if all(array is not None and array.dtype != object for array in present):
            results = evaluation.evaluate(node, inputs, self.opset)
            if results and matches(results[0], output):
                self._contents[output] = results[0]
        elif node.op_type == "Concat" or any(
            array is not None and array.dtype == object for array in present
        ):
            self._contents[output] = contents.propagate(node, inputs, self.opset)


def matches(array: np.ndarray, value: ir.Value) -> bool:
    """Whether an evaluated result agrees with what was inferred for it."""
    if value.dtype is None or kind(value.dtype) == "other" or array.dtype != value.dtype.numpy():
        return False
    return static_dims(value) in (None, array.shape)


@contextlib.contextmanager
def keeping_declared_outputs(graph: ir.Graph) -> Iterator[None]:
    """Afterwards, outputs have their declared axis names again where inference found no number."""
    declared = [value.shape for value in graph.outputs]
    try:
        yield
    finally:
        for value, shape in zip(graph.outputs, declared, strict=False):
            if shape is not None and value.shape is None:
                value.shape = shape
            elif shape is not None and value.shape is not None and len(shape) == len(value.shape):
                value.shape = ir.Shape(map(_output_dim, shape.dims, value.shape.dims))


def _output_dim(declared: int | ir.SymbolicDim, inferred: int | ir.SymbolicDim) -> int | ir.SymbolicDim:
    """A declared number is often the exporter's example, and a consumer may fold a Shape by it."""
    is_named = isinstance(declared, ir.SymbolicDim) and declared.value
    return declared if is_named and not isinstance(inferred, int) else inferred


def infer_model(model: ir.Model) -> Inference:
    """Gives every value of the model the type and shape that follow from its inputs."""
    inference = Inference(model)
    with keeping_declared_outputs(model.graph):
        inference.infer_graph(model.graph)
    return inference
