"""ONNX Runtime's own operators. A test holds the names, types and defaults to its schemas."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ir_tools.signatures.signature import Signature, like_first_input
from ir_tools.symbolic import Dims, broadcast, divide, product
from ir_tools.windows import window_positions

_TWO = "float32 float16"
_THREE = f"{_TWO} bfloat16"
_DOUBLES = f"{_TWO} float64"
_FLOATS = f"{_THREE} float64"
_BYTES = "int8 uint8"
_INTEGERS = f"{_BYTES} int16 uint16 int32 uint32 int64 uint64"
_LEVELS = f"{_BYTES} int16 uint16 int4 uint4"
_TRANSPOSED = {"alpha": 1.0, "transA": 0, "transB": 0}
_WINDOW = {"auto_pad": "NOTSET", "kernel_shape": list[int], "pads": list[int], "strides": list[int]}
_SCORING = {"num_heads": int, "scale": float, "mask_filter_value": float, "unidirectional": 0}
_BLOCKS = {"K": int, "N": int, "block_size": int}


def _each(kind: Any, names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), kind)


def _product(a: Dims, b: Dims, *_: Any, **__: Any) -> list[Any]:
    if len(a) == 1 or len(b) == 1:
        return [a[:-1] if len(b) == 1 else (*b[:-2], b[-1])]
    return [(*broadcast(a[:-2], b[:-2]), a[-2], b[-1])]


def _fused_product(a: Dims, b: Dims, **attributes: Any) -> list[Any]:
    def arranged(x: Dims, side: str) -> Dims:
        x = (*x[1:-1], x[0], x[-1]) if attributes.get(f"transBatch{side}") else x
        return (*x[:-2], x[-1], x[-2]) if attributes[f"trans{side}"] and len(x) > 1 else x

    return _product(arranged(a, "A"), arranged(b, "B"))


def _matrix(a: Dims, b: Dims, *_: Any, transA: int, transB: int, **__: Any) -> list[Any]:
    return [(a[1 if transA else 0], b[0 if transB else 1])]


def _projection(x: Dims, *_: Any, N: int, transB: int = 1, **__: Any) -> list[Any]:
    return [(*x[:-1], N) if transB else None]


def _with_skip(x: Dims, *_: Any, **__: Any) -> list[Any]:
    return [x, (*x[:-1], 1), (*x[:-1], 1), x]


def _embeddings(ids: Dims, segment_ids: Dims | None, words: Dims, *_: Any, **__: Any) -> list[Any]:
    return [(*ids, words[1]), ids[:1], (*ids, words[1])]


def _self_attention(x: Dims, weights: Dims, *_: Any, qkv_hidden_sizes: Any = None, **__: Any) -> list[Any]:
    return [(*x[:2], qkv_hidden_sizes[2] if qkv_hidden_sizes else divide(weights[1], 3))]


def _heads(query: Dims, key: Dims | None, value: Dims | None, *_: Any, **__: Any) -> list[Any]:
    return [(*query[:2], value[2]) if value is not None and len(value) == 3 else None]


def _groups(query: Dims, key: Dims | None, *_: Any, **attributes: Any) -> list[Any]:
    """The length of a present is left to what the model declares."""
    if key is not None:
        return [query]
    heads = attributes["num_heads"]
    size = divide(query[2], heads + 2 * attributes["kv_num_heads"])
    return [(*query[:2], size and product([size, heads]))]


def _lookup(table: Dims, indices: Dims, scales: Dims, *_: Any, **attributes: Any) -> list[Any]:
    """Bytes hold several codes, which shows in there being more scales than the bytes would need."""
    axis, along = (attributes[name] % len(table) for name in ("gather_axis", "quantize_axis"))
    sizes: list[Any] = list(table)
    length, blocks, block = sizes[along], scales[along], attributes["block_size"]
    if isinstance(length, int) and (attributes["bits"] == 2 or (block and -(-length // block) != blocks)):
        sizes[along] = length * 8 // attributes["bits"]
    elif attributes["bits"] != 8 and blocks == 1:
        sizes[along] = None
    return [(*sizes[:axis], *indices, *sizes[axis + 1 :])]


def _convolved(x: Dims, w: Dims, *_: Any, **attributes: Any) -> list[Any]:
    given = {name: value for name, value in attributes.items() if value is not None}
    return [(x[0], w[0], *(window_positions(x[2:], w[2:], given) or [None] * len(x[2:])))]


def _microsoft(
    name: str,
    operands: str,
    types: Mapping[str, str] | str,
    attributes: Any = None,
    shapes: Any = like_first_input,
    **more: Any,
) -> Signature:
    types = {"T": types} if isinstance(types, str) else types
    return Signature(f"com.microsoft.{name}", operands, types, attributes or {}, shapes, **more)


_ACTIVATIONS = [
    _microsoft("Gelu", "X: T -> Y: T", _FLOATS),
    _microsoft("FastGelu", "X: T, bias?: T -> Y: T", _FLOATS),
    _microsoft("BiasGelu", "A: T, B: T -> C: T", _FLOATS),
    _microsoft("QuickGelu", "X: T -> Y: T", _FLOATS, {"alpha": 1.702}),
    _microsoft("BiasAdd", "X: T, bias: T, skip: T -> Y: T", _TWO),
    _microsoft(
        "BiasSplitGelu", "X: T, bias: T -> Y: T", _TWO, shapes=lambda x, _: [(*x[:-1], divide(x[-1], 2))]
    ),
    Signature(
        "com.microsoft.BiasSoftmax",
        "data: T, bias: T -> output: T",
        {"T": _DOUBLES},
        {"axis": 1, "is_inner_broadcast": int},
        like_first_input,
        ranges=lambda *_, **__: [(0, 1)],
    ),
    _microsoft(
        "GridSample",
        "X: T1, Grid: T1 -> Y: T2",
        {"T1": f"{_DOUBLES} {_INTEGERS} string bool complex64 complex128", "T2": _DOUBLES},
        {"align_corners": 0, "padding_mode": "zeros", "mode": "bilinear"},
        lambda x, grid, **_: [(*x[:2], *grid[1:3])],
    ),
    _microsoft("Trilu", "X: T, k?: int64 -> Y: T", f"{_FLOATS} {_INTEGERS} bool", {"upper": 1}),
]
_PRODUCTS = [
    _microsoft(
        "FusedConv",
        "X: T, W: T, B?: T, Z?: T -> Y: T",
        _DOUBLES,
        {**_WINDOW, "dilations": list[int], "group": 1, "activation": str, "activation_params": list[float]},
        _convolved,
    ),
    _microsoft(
        "FusedGemm",
        "A: T, B: T, C?: T -> Y: T",
        f"{_DOUBLES} int32 uint32 int64 uint64",
        {**_TRANSPOSED, "beta": 1.0, "activation": str}
        | _each(float, "activation_alpha activation_beta activation_gamma"),
        _matrix,
    ),
    _microsoft(
        "FusedMatMul",
        "A: T, B: T -> Y: T",
        _FLOATS,
        _TRANSPOSED | _each(0, "transBatchA transBatchB"),
        _fused_product,
    ),
    _microsoft("TransposeMatMul", "A: T, B: T -> Y: T", _FLOATS, _TRANSPOSED, _fused_product),
    _microsoft("GemmFastGelu", "X: T, W: T, bias?: T -> Y: T", _THREE, shapes=_product),
    _microsoft("Inverse", "X: T -> Y: T", _DOUBLES),
    _microsoft(
        "CDist",
        "A: T, B: T -> C: T",
        "float32 float64",
        {"metric": "sqeuclidean"},
        lambda a, b, **_: [(a[0], b[0])],
    ),
]
_NORMALIZATIONS = [
    Signature(
        "SimplifiedLayerNormalization",  # ONNX Runtime put it in ONNX's own domain.
        "X: T, scale: V -> Y: V, inv_std_var?: U",
        {"T": _FLOATS, "V": _FLOATS, "U": "float32 float64"},
        {"axis": -1, "epsilon": 1e-5, "stash_type": 1},
        like_first_input,
    ),
    *(
        _microsoft(
            name,
            f"input: T, skip: T, gamma: T, {beta} bias?: T"
            " -> output: T, mean?: U, inv_std_var?: U, input_skip_bias_sum?: T",
            {"T": _THREE, "U": "float32"},
            {"epsilon": 1e-12},
            _with_skip,
        )
        for name, beta in (("SkipLayerNormalization", "beta?: T,"), ("SkipSimplifiedLayerNormalization", ""))
    ),
    _microsoft(
        "EmbedLayerNormalization",
        "input_ids: T1, segment_ids?: T1, word_embedding: T, position_embedding: T, segment_embedding?: T,"
        " gamma: T, beta: T, mask?: T1, position_ids?: T1 -> output: T, mask_index?: T1, embedding_sum?: T",
        {"T": _TWO, "T1": "int32"},
        {"epsilon": 1e-12, "mask_index_type": int},
        _embeddings,
    ),
    _microsoft(
        "GroupNorm",
        "X: T, gamma: M, beta: M -> Y: T",
        {"T": _TWO, "M": _TWO},
        {"groups": int, "activation": int, "channels_last": 1, "epsilon": 1e-5},
    ),
]
_ATTENTION = [
    _microsoft(
        "Attention",
        "input: T, weights: T, bias?: T, mask_index?: M, past?: T, attention_bias?: T,"
        " past_sequence_length?: M -> output: T, present?: T",
        {"T": _THREE, "M": "int32"},
        {**_SCORING, "qkv_hidden_sizes": list[int]}
        | _each(int, "do_rotary rotary_embedding_dim past_present_share_buffer"),
        _self_attention,
    ),
    _microsoft(
        "QAttention",
        "input: T1, weight: T2, bias: T3, input_scale: T3, weight_scale: T3, mask_index?: T4,"
        " input_zero_point?: T1, weight_zero_point?: T2, past?: T3 -> output: T3, present?: T3",
        {"T1": _BYTES, "T2": _BYTES, "T3": _TWO, "T4": "int32"},
        _SCORING | _each(int, "do_rotary past_present_share_buffer"),
        _self_attention,
    ),
    _microsoft(
        "MultiHeadAttention",
        "query: T, key?: T, value?: T, bias?: T, key_padding_mask?: M, attention_bias?: T, past_key?: T,"
        " past_value?: T, past_sequence_length?: M, cache_indirection?: M"
        " -> output: T, present_key?: T, present_value?: T, qk?: QK",
        {"T": _THREE, "QK": _THREE, "M": "int32"},
        _SCORING,
        _heads,
    ),
    _microsoft(
        "GroupQueryAttention",
        "query: T, key?: T, value?: T, past_key?: T_CACHE, past_value?: T_CACHE, seqlens_k: M,"
        " total_sequence_length: M, cos_cache?: T, sin_cache?: T, position_ids?: int64, attention_bias?: T,"
        " head_sink?: T, k_scale?: T_KV_SCALE, v_scale?: T_KV_SCALE, q_norm_weight?: T, k_norm_weight?: T,"
        " query_seqlens?: M -> output: T, present_key?: T_CACHE, present_value?: T_CACHE, output_qk?: T",
        {"T": _THREE, "T_CACHE": f"{_THREE} {_BYTES} float8e4m3fn", "T_KV_SCALE": "float32", "M": "int32"},
        {"causal": 1, "local_window_size": -1, "smooth_softmax": -1, "qk_norm_epsilon": 1e-6}
        | _each(0, "qk_output sliding_window_cache")
        | _each("NONE", "k_quant_type v_quant_type")
        | _each(int, "num_heads kv_num_heads do_rotary rotary_interleaved kv_cache_bit_width")
        | _each(float, "scale softcap q_norm_epsilon k_norm_epsilon"),
        _groups,
        fallback_types={"T_CACHE": "T"},
    ),
    _microsoft(
        "RotaryEmbedding",
        "input: T, position_ids: M, cos_cache: T, sin_cache: T -> output: T",
        {"T": _THREE, "M": "int64"},
        {"scale": float} | _each(int, "num_heads rotary_embedding_dim interleaved is_packed_batching"),
    ),
]
_ROUTING = {"k": 1, "activation_type": "relu", "activation_alpha": 1.0, "activation_beta": 0.0} | {
    "swiglu_limit": float,
    **_each(0, "use_sparse_mixer normalize_routing_weights swiglu_fusion swiglu_limit_after_activation"),
}
_EXPERTS = [
    _microsoft(
        "MoE",
        "input: T, router_probs: T, fc1_experts_weights: T, fc1_experts_bias?: T, fc2_experts_weights: T,"
        " fc2_experts_bias?: T, fc3_experts_weights?: T, fc3_experts_bias?: T -> output: T",
        _THREE,
        _ROUTING,
    ),
    _microsoft(
        "QMoE",
        "input: T, router_probs: T, fc1_experts_weights: T1, fc1_scales?: T2, fc1_experts_bias?: T,"
        " fc2_experts_weights: T1, fc2_scales?: T2, fc2_experts_bias?: T, fc3_experts_weights?: T1,"
        " fc3_scales?: T2, fc3_experts_bias?: T, fc1_zero_points?: T1, fc2_zero_points?: T1,"
        " fc3_zero_points?: T1, router_weights?: T, fc1_global_scale?: T4, fc2_global_scale?: T4,"
        " fc1_act_scale?: T4, fc2_act_scale?: T4, fc1_act_block_scale?: T2, fc2_act_block_scale?: T2"
        " -> output: T",
        {"T": _THREE, "T1": "uint8 float8e4m3fn", "T2": f"{_THREE} float8e8m0 float8e4m3fn", "T4": "float32"},
        {
            **_ROUTING,
            "quant_type": "int",
            "expert_weight_bits": 4,
            "weights_prepacked": -1,
            "accuracy_level": 0,
        }
        | _each(int, "block_size fc1_expert_weight_bits fc2_expert_weight_bits fc3_expert_weight_bits"),
    ),
]
_QUANTIZED_WEIGHTS = [
    _microsoft(
        "MatMulNBits",
        "A: T1, B: T2, scales: T1, zero_points?: T3, g_idx?: T4, bias?: T1 -> Y: T1",
        {"T1": _THREE, "T2": "uint8", "T3": f"uint8 {_THREE}", "T4": "int32"},
        {**_BLOCKS, "bits": 4, "accuracy_level": 0, "weight_prepacked": 0},
        _projection,
    ),
    _microsoft(
        "MatMulBnb4",
        "A: T1, B: T2, absmax: T1 -> Y: T1",
        {"T1": _THREE, "T2": "uint8"},
        {**_BLOCKS, "quant_type": int, "transB": 1, "training_mode": 0},
        _projection,
    ),
    _microsoft(
        "GatherBlockQuantized",
        "data: T1, indices: Tind, scales: T2, zero_points?: T1 -> output: T2",
        {
            "T1": "int4 uint4 uint8 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz float4e2m1",
            "T2": _THREE,
            "Tind": "int32 int64",
        },
        {"bits": 4, "block_size": 128, "quantize_axis": 1, "gather_axis": 0},
        _lookup,
    ),
    _microsoft(
        "DynamicQuantizeMatMul",
        "A: T1, B: T2, b_scale: T1, b_zero_point?: T2, bias?: T1 -> Y: T1",
        {"T1": "float32", "T2": _BYTES},
        shapes=_product,
    ),
    _microsoft(
        "DynamicQuantizeLSTM",
        "X: T, W: T2, R: T2, B?: T, sequence_lens?: T1, initial_h?: T, initial_c?: T, P?: T, W_scale: T,"
        " W_zero_point: T2, R_scale: T, R_zero_point: T2 -> Y?: T, Y_h?: T, Y_c?: T",
        {"T": "float32", "T1": "int32", "T2": _BYTES},
        {
            "direction": "forward",
            "hidden_size": int,
            "input_forget": 0,
            "clip": float,
            "activations": list[str],
        }
        | _each(list[float], "activation_alpha activation_beta"),
        None,
    ),
]
_QUANTIZED_VALUES = [
    _microsoft(
        "QuantizeLinear",
        "x: T1, y_scale: T1, y_zero_point?: T2 -> y: T2",
        {"T1": _TWO, "T2": _LEVELS},
        {"axis": int},
    ),
    _microsoft(
        "DequantizeLinear",
        "x: T1, x_scale: T2, x_zero_point?: T1 -> y: T2",
        {"T1": f"{_LEVELS} int32", "T2": _TWO},
        {"axis": int},
    ),
    _microsoft(
        "MatMulIntegerToFloat",
        "A: T1, B: T2, a_scale: T3, b_scale: T3, a_zero_point?: T1, b_zero_point?: T2, bias?: T3 -> Y: T3",
        {"T1": _BYTES, "T2": _BYTES, "T3": _TWO},
        shapes=_product,
    ),
    _microsoft(
        "QGemm",
        "A: TA, a_scale: T, a_zero_point: TA, B: TB, b_scale: T, b_zero_point: TB, C?: TC, y_scale?: T,"
        " y_zero_point?: TYZ -> Y: TY",
        {"T": "float32", "TC": "int32", "TY": f"float32 {_BYTES}"} | _each(_BYTES, "TA TB TYZ"),
        _TRANSPOSED,
        lambda a, a_scale, a_zero, b, *_, **attributes: _matrix(a, b, **attributes),
    ),
    *(
        _microsoft(
            name,
            "A: T, A_scale: float32, A_zero_point?: T, B: T, B_scale: float32, B_zero_point?: T,"
            " C_scale: float32, C_zero_point?: T -> C: T",
            _BYTES,
            shapes=lambda a, a_scale, a_zero, b, *_: [broadcast(a, b)],
        )
        for name in ("QLinearAdd", "QLinearMul")
    ),
    *(
        _microsoft(
            name,
            "X: T, X_scale: float32, X_zero_point?: T, Y_scale: float32, Y_zero_point?: T -> Y: T",
            _BYTES,
            attributes,
        )
        for name, attributes in (("QLinearSigmoid", {}), ("QLinearLeakyRelu", {"alpha": 0.01}))
    ),
    _microsoft(
        "QLinearSoftmax",
        "X: T, X_scale: float32, x_zero_point?: T, y_scale: float32, y_zero_point: T -> Y: T",
        _BYTES,
        {"axis": -1, "opset": int},
    ),
    _microsoft(
        "QLinearAveragePool",
        "X: T, x_scale: float32, x_zero_point?: T, y_scale: float32, y_zero_point?: T -> Y: T",
        _BYTES,
        _WINDOW | _each(0, "ceil_mode count_include_pad channels_last"),
        None,
    ),
    _microsoft(
        "QLinearGlobalAveragePool",
        "X: T, x_scale: float32, x_zero_point: T, y_scale: float32, y_zero_point: T -> Y: T",
        _BYTES,
        {"channels_last": 0},
        None,
    ),
    _microsoft(
        "QLinearConcat",
        "Y_scale: TF, Y_zero_point: T8, inputs*: TV -> Y: T8",
        {"T8": _BYTES, "TF": "float32", "TV": f"float32 {_BYTES}"},
        {"axis": int},
        None,
    ),
    _microsoft(
        "QLinearWhere",
        "condition: B, X: T, x_scale: TF, x_zero_point: T, Y: T, y_scale: TF, y_zero_point: T, z_scale: TF,"
        " z_zero_point: T -> Z: T",
        {"B": "bool", "TF": "float32", "T": _BYTES},
        shapes=None,
    ),
]

SIGNATURES = [
    *_ACTIVATIONS,
    *_PRODUCTS,
    *_NORMALIZATIONS,
    *_ATTENTION,
    *_EXPERTS,
    *_QUANTIZED_WEIGHTS,
    *_QUANTIZED_VALUES,
]
