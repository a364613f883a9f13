"""Rough figures for weighing choices: the arithmetic of each node, and the bytes of each value."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import onnx_ir as ir

from ir_tools import operators
from ir_tools.constants import array_of
from ir_tools.graphs import all_nodes, subgraphs
from ir_tools.inference import Inference
from ir_tools.inference.control_flow import runs_to_count
from ir_tools.symbolic import dims_of, static_dims

GUESSED_SIZE = 32
"""Stands in for each size, and each number of trips, that is not known until the model runs."""

_POOLS = ("MaxPool", "AveragePool", "LpPool")
_RECURRENCES = ("LSTM", "GRU", "RNN", "DynamicQuantizeLSTM")
_ATTENTIONS = ("Attention", "MultiHeadAttention", "GroupQueryAttention")
_FREE = operators.MOVES | {"Shape", "Size", "Constant", "ConstantOfShape", "Cast"}
_TRANSCENDENTAL = ("Exp", "Log", "Pow", "Sigmoid", "Tanh", "Erf", "Gelu", "Softmax", "Softplus", "Sin", "Cos")
_OPERATIONS_PER_TRANSCENDENTAL = 10
_SEARCHES = {"TopK": 30, "Unique": 30, "NonMaxSuppression": 30}
"""Operations for each element, as they sort."""
_CONVOLUTIONS = operators.names("Conv ConvInteger QLinearConv DeformConv FusedConv NhwcConv")
_PRODUCTS = operators.names(
    "MatMul Gemm MatMulInteger QLinearMatMul QGemm FusedMatMul FusedGemm TransposeMatMul MatMulNBits"
    " MatMulBnb4 MatMulIntegerToFloat DynamicQuantizeMatMul GemmFastGelu"
)
_CONTRACTIONS = _CONVOLUTIONS | _PRODUCTS | {"ConvTranspose", "Einsum", *_RECURRENCES, *_ATTENTIONS}
_OPERATIONS_PER_NODE = 20_000
"""Starting a kernel takes about as long."""


@dataclass(frozen=True)
class Cost:
    """Of some nodes, from their shapes alone."""

    work: int
    """Operations, and elements that are copied."""
    largest: int
    """The elements of the largest tensor."""
    file_bytes: int
    """Of the constants that are not yet in a graph."""
    nodes: int
    approximations: int

    @property
    def weight(self) -> int:
        """One figure to choose by."""
        return self.work + self.largest + self.file_bytes + self.weight_of_nodes

    @property
    def weight_of_nodes(self) -> int:
        return self.nodes * _OPERATIONS_PER_NODE


def cost_of(nodes: Sequence[ir.Node], *, approximations: int = 0) -> Cost:
    values = {value for node in nodes for value in (*node.inputs, *node.outputs) if value is not None}
    copied = (_size(node.outputs[0]) for node in nodes if node.op_type in _FREE - operators.VIEWS)
    work = sum(map(_arithmetic, nodes)) + sum(copied)
    tensors = (value.const_value for value in values if value.graph is None)
    file_bytes = sum(tensor.nbytes for tensor in tensors if tensor is not None)
    return Cost(work, max(map(_size, values), default=0), file_bytes, len(nodes), approximations)


def largest_fixed_size(node: ir.Node) -> int:
    """The elements of its largest tensor, if each dynamic axis had just one."""
    shapes = (dims_of(value) or () for value in (*node.inputs, *node.outputs) if value is not None)
    return max(math.prod(size for size in dims if isinstance(size, int)) for dims in shapes)


def fixed_bytes(value: ir.Value) -> int:
    """0 unless its type and every size are known."""
    dims = static_dims(value)
    if dims is None or value.dtype in (None, ir.DataType.STRING, ir.DataType.UNDEFINED):
        return 0
    return int(math.prod(dims) * value.dtype.itemsize)  # type: ignore[union-attr]


def unrolled_nodes(node: ir.Node) -> int:
    """At least how many nodes it is with every loop of a known count written out."""
    inner = sum(unrolled_nodes(each) for body in subgraphs(node) for each in body)
    if not subgraphs(node):
        return int(node.op_type not in ("Identity", "Constant"))
    count = array_of(node.inputs[0]) if node.op_type == "Loop" and runs_to_count(node) else None
    return inner * (1 if count is None else max(int(count.item()), 0))


def is_contraction(node: ir.Node) -> bool:
    """Whether the node sums products, as the layers that hold a network's work do."""
    inner = (each for graph in subgraphs(node) for each in graph)
    return node.op_type in _CONTRACTIONS or any(map(is_contraction, inner))


class Costs:
    """Estimates for the nodes and values of one model's main graph."""

    def __init__(self, model: ir.Model) -> None:
        guessed = _with_guessed_sizes(model)
        self.arithmetic: dict[ir.Node, int] = {}
        self.nbytes: dict[ir.Value, int] = {}
        values = list(zip(model.graph.inputs, guessed.graph.inputs, strict=True))
        for node, twin in zip(model.graph, guessed.graph, strict=True):
            self.arithmetic[node] = _arithmetic(twin)
            values += zip(node.outputs, twin.outputs, strict=True)
        for value, copy in values:
            is_sized = value.dtype not in (None, ir.DataType.STRING, ir.DataType.UNDEFINED)
            self.nbytes[value] = int(_size(copy) * (value.dtype.itemsize if value.dtype and is_sized else 8))


def multiplications(model: ir.Model) -> dict[ir.Node, int]:
    """Of each node that sums products. One in a body is counted once."""
    pairs = zip(all_nodes(model.graph), all_nodes(_with_guessed_sizes(model).graph), strict=True)
    return {node: _products(twin) for node, twin in pairs if is_contraction(node) and not subgraphs(node)}


def _with_guessed_sizes(model: ir.Model) -> ir.Model:
    """A copy with every size a number. Guessing where a size first appears lets strides act on the guess."""
    guessed = model.clone()
    inference = Inference(guessed)
    for value in guessed.graph.inputs:
        _guess(value, value.shape, GUESSED_SIZE)
    inference.enter(guessed.graph)
    for node in guessed.graph:
        known = [value.shape for value in node.outputs]
        inference.infer(node)
        is_filter = node.op_type in operators.DATA_DEPENDENT_SIZES
        guess = min(GUESSED_SIZE, _size(node.inputs[0])) if is_filter else GUESSED_SIZE
        for value, shape in zip(node.outputs, known, strict=True):
            _guess(value, shape if value.shape is None else value.shape, guess)
    return guessed


def _guess(value: ir.Value, shape: ir.Shape | None, size: int) -> None:
    if shape is not None:
        value.shape = ir.Shape(dim if isinstance(dim, int) else size for dim in shape.dims)


def _dims(value: ir.Value | None) -> tuple[int, ...]:
    if value is None or value.shape is None:
        return ()
    return static_dims(value) or tuple(d if isinstance(d, int) else GUESSED_SIZE for d in value.shape.dims)


def _size(value: ir.Value | None) -> int:
    return math.prod(_dims(value))


def _arithmetic(node: ir.Node) -> int:
    if bodies := subgraphs(node):
        # Nested bodies are counted once: a guess for each level would multiply into nonsense.
        totals = [sum(_operations(inner) for inner in all_nodes(body)) for body in bodies]
        return max(totals) * (1 if node.op_type == "If" else GUESSED_SIZE)
    return _operations(node)


def _operations(node: ir.Node) -> int:
    name, result = node.op_type, _size(node.outputs[0])
    if name in _FREE or subgraphs(node):
        return 0
    if is_contraction(node):
        return 2 * _products(node)
    if name in _POOLS:
        return result * math.prod(node.attributes.get_ints("kernel_shape", ()))
    if name in ("RoiAlign", "GridSample", "Resize"):
        return 8 * result
    if name in _SEARCHES:
        return max(map(_size, node.inputs)) * _SEARCHES[name]
    elements = max(result, _size(node.inputs[0]) if node.inputs else 0)
    return elements * (_OPERATIONS_PER_TRANSCENDENTAL if name in _TRANSCENDENTAL else 1)


def _products(node: ir.Node) -> int:
    name, result = node.op_type, _size(node.outputs[0])
    operands = [_dims(value) or (1,) for value in (*node.inputs, None, None, None, None)]
    first, second = operands[0], operands[3 if name.startswith(("QLinear", "QGemm")) else 1]
    if name == "ConvTranspose":
        return math.prod(first) * math.prod(second[1:])
    if name in _CONVOLUTIONS:
        return result * math.prod(second[1:])
    if name in _RECURRENCES:
        return math.prod(first[:2]) * (math.prod(second) + math.prod(operands[2]))
    if name in _ATTENTIONS:
        return 2 * result * second[-2:][0]
    if name == "Einsum":
        # Exact for a product of two matrices.
        return math.isqrt(math.prod(first) * math.prod(second) * result)
    return result * first[0 if node.attributes.get_int("transA") else -1]
