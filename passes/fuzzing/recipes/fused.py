"""ONNX Runtime's own operators, with the attributes and optional inputs that its CPU kernels take."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from passes.fuzzing.case import Tensor
from passes.fuzzing.draft import Draft, Rejected
from passes.fuzzing.recipes.registry import recipe

_ACTIVATIONS = (
    *("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "LeakyRelu", "HardSigmoid", "Elu", "Selu"),
    *("ScaledTanh", "ParametricSoftplus"),
)


def _fused(d: Draft, operator: str, *inputs: Tensor | None, count: int = 1, **attributes: Any) -> Tensor:
    return d.add_many(f"com.microsoft.{operator}", count, *inputs, **attributes)[0]


def _maybe(d: Draft, shape: list[int], like: Tensor) -> Tensor | None:
    return d.weight(shape, like.dtype) if d.chance() else None


def _rows(d: Draft, ranks: tuple[int, ...] = (2, 3)) -> Tensor:
    """Their last axis is fixed, as a model's width is."""
    x = d.pick("f", ranks)
    if x.shape[-1] != x.rebatched.shape[-1]:
        raise Rejected
    return x


def _projected(d: Draft, x: Tensor, width: int) -> Tensor:
    return d.add("MatMul", x, d.weight([x.shape[-1], width], x.dtype, x.shape[-1] ** -0.5, runtime=0))


def _bytes(d: Draft, *shape: int) -> Tensor:
    return d.constant(d.random.integers(0, 256, shape), np.uint8)


@recipe()
def fused_activation(d: Draft) -> None:
    x = _rows(d, (1, 2, 3))
    operator = d.choose("Gelu", "BiasGelu", "FastGelu", "QuickGelu")
    has_bias = operator == "BiasGelu" or (operator == "FastGelu" and d.chance())
    alpha = d.choose(None, 1.0) if operator == "QuickGelu" else None
    _fused(d, operator, x, d.weight(x.shape[-1:], x.dtype) if has_bias else None, alpha=alpha)


@recipe()
def fused_product(d: Draft) -> None:
    x, flipped, columns = _rows(d), d.choose(0, 1), d.integer(1, 6)
    shape = [columns, x.shape[-1]] if flipped else [x.shape[-1], columns]
    operands = x, d.weight(shape, x.dtype, x.shape[-1] ** -0.5)
    settings: dict[str, Any] = {"transB": flipped, "alpha": d.choose(None, 0.5)}
    if x.rank == 2 and d.chance():
        settings |= {"activation_alpha": 0.3, "activation_beta": 0.6, "activation_gamma": 1.2}
        bias = _maybe(d, [columns], x)
        _fused(d, "FusedGemm", *operands, bias, activation=d.choose(*_ACTIVATIONS), **settings)
    else:
        _fused(d, "FusedMatMul", *operands, **settings)


@recipe()
def skip_normalization(d: Draft) -> None:
    x = _rows(d)
    width = [x.shape[-1]]
    operands = x, d.add("Tanh", x), d.weight(width, x.dtype), _maybe(d, width, x)
    settings: dict[str, Any] = {"count": d.choose(1, 4), "epsilon": d.choose(1e-3, 0.1)}
    if d.chance():
        _fused(d, "SkipLayerNormalization", *operands, _maybe(d, width, x), **settings)
    else:
        _fused(d, "SkipSimplifiedLayerNormalization", *operands, **settings)


def _key_mask(d: Draft, keys: Tensor) -> Tensor | None:
    """It has the batch and the length of the keys, even where those are dynamic."""
    if d.chance(0.4):
        return None
    first = d.add("Gather", keys, d.constant(0), axis=2)
    return d.add("Cast", d.add("Greater", first, d.constant(-0.5, keys.dtype)), to=6)


def _scoring(d: Draft) -> dict[str, Any]:
    # Beside the default of -10000, a row that is all masked loses its digits.
    return {"unidirectional": d.choose(None, 1), "scale": d.choose(None, 0.3), "mask_filter_value": -20.0}


@recipe()
def fused_attention(d: Draft) -> None:
    x, heads = _rows(d, (3,)), d.integer(1, 3)
    width = heads * d.choose(2, 4)
    if d.chance():
        weight = d.weight([x.shape[2], 3 * width], x.dtype, x.shape[2] ** -0.5, runtime=0)
        operands = x, weight, d.weight([3 * width], x.dtype), _key_mask(d, x)
        _fused(d, "Attention", *operands, num_heads=heads, count=d.choose(1, 2), **_scoring(d))
        return
    memory = d.add("Concat", x, d.add("Neg", x), axis=1) if d.chance() else x
    qkv = (_projected(d, source, width) for source in (x, memory, memory))
    operands = *qkv, _maybe(d, [3 * width], x), _key_mask(d, memory)  # type: ignore[assignment]
    _fused(d, "MultiHeadAttention", *operands, num_heads=heads, count=d.choose(1, 3), **_scoring(d))


def _angles(d: Draft, width: int, like: Tensor) -> list[Tensor]:
    angles = d.random.uniform(-3, 3, (64, width))
    return [d.constant(function(angles), like.dtype) for function in (np.cos, np.sin)]


@recipe()
def rotary_embedding(d: Draft) -> None:
    x, heads = _rows(d, (3,)), d.integer(1, 2)
    turned = d.choose(None, 4)
    _fused(
        d,
        "RotaryEmbedding",
        _projected(d, x, heads * 8),
        d.input([1], "int64", (0, 9)),
        *_angles(d, (turned or 8) // 2, x),
        num_heads=heads,
        rotary_embedding_dim=turned,
        interleaved=d.choose(None, 1),
    )


@recipe()
def grouped_attention(d: Draft) -> None:
    """A prompt, or one token after a past. The lengths follow from the shapes, as in an exported decoder."""
    x, groups = _rows(d, (3,)), d.integer(1, 2)
    heads, rotates = groups * d.integer(1, 2), d.choose(None, 1)
    packed = _projected(d, x, (heads + 2 * groups) * 16)
    count, past, window = x.shape[1], None, d.choose(None, 1, 3)
    if x.shape != x.rebatched.shape:
        sizes = d.add("Cast", d.add("Shape", x), to=6)
        total = d.add("Gather", sizes, d.constant([1]))
        batch = d.add("Gather", d.add("Shape", x), d.constant([0]))
        last = d.add("Expand", d.add("Sub", total, d.constant(1, np.int32)), batch)
    else:
        rows = d.integer(0, 4) if 1 in x.shape[:2] else 0
        past = d.input([x.shape[0], groups, rows, 16], x.dtype) if rows else None
        total = d.constant(rows + count, np.int32)
        # Kernels disagree on a query in the padding that has no key left in its window.
        last = d.input(x.shape[:1], "int32", (count - 1 if rows or window else 0, rows + count - 1))
    angles = _angles(d, 8, x) if rotates else [None, None]
    _fused(
        d,
        "GroupQueryAttention",
        *(packed, None, None, past, past, last, total, *angles, None, None, _maybe(d, [heads], x)),
        count=3,
        num_heads=heads,
        kv_num_heads=groups,
        do_rotary=rotates,
        softcap=d.choose(None, None, 2.0),
        local_window_size=window,
    )
    # What a present holds beyond a sequence's length is not defined, and never read.
    if last.origin == "input":
        for name in d.nodes[-1].output[1:]:
            present = d.tensors[name]
            places = d.constant(np.arange(present.shape[2]).reshape(-1, 1), np.int32)
            is_padding = d.add("Greater", places, d.add("Reshape", last, d.constant([-1, 1, 1, 1])))
            d.add("Where", is_padding, d.constant(0, x.dtype), present)
            d.tensors[name] = replace(present, origin="hidden")


@recipe()
def block_quantized(d: Draft) -> None:
    bits, rows = d.choose(2, 4, 4, 8), d.integer(1, 6)
    x = _rows(d)
    blocks = -(-x.shape[-1] // 16)
    scales = d.constant(d.random.normal(0, 2.0**-bits, (rows, blocks)), x.dtype)
    zeros = _bytes(d, rows, -(-blocks * bits // 8)) if d.chance() else None
    if d.chance():
        operands = x, _bytes(d, rows, blocks, 2 * bits), scales, zeros, None, _maybe(d, [rows], x)
        _fused(d, "MatMulNBits", *operands, K=x.shape[-1], N=rows, bits=bits, block_size=16)
    else:
        indices = d.input([2, 3], d.choose("int32", "int64"), (-rows - 1, rows), batched=d.dynamic)
        table = _bytes(d, rows, blocks * 2 * bits)
        _fused(d, "GatherBlockQuantized", table, indices, scales, zeros, bits=bits, block_size=16)


@recipe()
def quantized_layer(d: Draft) -> None:
    """Scales are powers of two, so the arithmetic is exact and every runtime meets the same ties."""
    dtype = d.choose("uint8", "int8")
    shape = [d.integer(1, 3), d.integer(1, 3), 4, 4]
    x = d.input(shape, dtype, (-128, 255), batched=d.dynamic and not d.inner_sizes)

    def grid() -> list[Tensor]:
        return [d.constant(2.0 ** -d.integer(2, 4), np.float32), d.constant(d.integer(0, 99), dtype)]

    output = grid()
    operator = d.choose("Add", "Mul", "LeakyRelu", "AveragePool", "GlobalAveragePool", "Concat")
    if operator in ("Add", "Mul"):
        y = _fused(d, f"QLinear{operator}", x, *grid(), d.weight([4], dtype), *grid(), *output)
    elif operator == "Concat":
        y = _fused(d, "QLinearConcat", *output, x, *grid(), x, *grid(), axis=d.axis(4))
    else:
        settings: dict[str, dict[str, Any]] = {
            "LeakyRelu": {"alpha": 0.25},
            "AveragePool": {"kernel_shape": [2, 2], "pads": d.choose(None, [1] * 4), "strides": [1, 2]},
        }
        y = _fused(d, f"QLinear{operator}", x, *grid(), *output, **settings.get(operator, {}))
    _fused(d, "DequantizeLinear", y, *output)
