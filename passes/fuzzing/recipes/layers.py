"""The layers of networks: products, convolution, pooling, resizing, attention and recurrence."""

from __future__ import annotations

import math

import numpy as np

from passes.fuzzing.case import Tensor
from passes.fuzzing.draft import Draft, Rejected
from passes.fuzzing.recipes.elementwise import activate
from passes.fuzzing.recipes.registry import recipe, sometimes_twice

_IMAGE_RANKS = (3, 4, 4, 4, 5)


@recipe(4)
def matmul(d: Draft) -> None:
    x = d.pick(d.choose("f", "f", "fi"), range(1, 6))
    inner = x.shape[-1]
    batch = [d.choose(size, 1) for size in x.shape[:-2]] if d.chance(0.4) else []
    shape = [inner] if d.chance(0.1) else [*batch, inner, d.integer(1, 9)]
    d.add("MatMul", x, d.weight(shape, x.dtype, inner**-0.5, runtime=0.3))


@recipe(2)
def gemm(d: Draft) -> None:
    x = d.pick("f", [2])
    transposed = d.choose(0, 0, 1)
    inner = x.shape[1 - transposed]
    columns = d.choose(inner, d.integer(1, 8))
    bias = d.weight(d.choose([columns], [1, columns], []), x.dtype) if d.opset < 11 or d.chance(0.7) else None

    def build() -> Tensor:
        flipped = d.choose(0, 1)
        weight = d.weight([columns, inner] if flipped else [inner, columns], x.dtype, inner**-0.5)
        alpha, beta = d.choose(None, 0.5), d.choose(None, 2.0)
        return d.add("Gemm", x, weight, bias, transA=transposed, transB=flipped, alpha=alpha, beta=beta)

    sometimes_twice(d, build)


@recipe()
def einsum(d: Draft) -> None:
    x = d.pick("f", range(2, 5))
    letters = "abcd"[: x.rank]
    axis = d.integer(0, x.rank - 1)
    result = "".join(d.random.permutation(list(letters.replace(letters[axis], "z"))))
    d.add(
        "Einsum", x, d.weight([3, x.shape[axis]], x.dtype), equation=f"{letters},z{letters[axis]}->{result}"
    )


def _window(d: Draft, x: Tensor, kernel: list[int], *, dilates: bool) -> dict[str, object]:
    count = len(kernel)
    strides = d.integers(1, 2, count) if d.chance() else None
    if d.chance(0.15) and min(kernel) > 1:
        return {"auto_pad": d.choose("SAME_UPPER", "SAME_LOWER"), "strides": strides}
    dilations = d.integers(1, 2, count) if dilates and d.chance(0.25) else None
    pads = [d.integer(0, size - 1) for size in kernel * 2] if d.chance(0.7) else None
    # Runtimes disagree about a dilated window that is larger than the image.
    if dilations and any(
        (k - 1) * step >= n for k, step, n in zip(kernel, dilations, x.shape[2:], strict=True)
    ):
        dilations = None
    return {"pads": pads, "strides": strides, "dilations": dilations}


def _kernel(d: Draft, x: Tensor) -> list[int]:
    return [d.integer(1, min(3, size)) for size in x.shape[2:]]


@recipe(5)
def convolution(d: Draft) -> None:
    x = d.pick("f", _IMAGE_RANKS)
    channels, kernel = x.shape[1], _kernel(d, x)
    groups = d.choose(*(count for count in (1, 1, 1, 2, channels) if channels % count == 0))
    per_group, operator = d.integer(1, 4), d.choose("Conv", "Conv", "Conv", "ConvTranspose")
    shape = [groups * per_group, channels // groups] if operator == "Conv" else [channels, per_group]
    window = _window(d, x, kernel, dilates=True)

    def build() -> Tensor:
        weight = d.weight([*shape, *kernel], x.dtype, (channels // groups * math.prod(kernel)) ** -0.5)
        bias = d.weight([groups * per_group], x.dtype) if d.chance(0.7) else None
        y = d.add(operator, x, weight, bias, group=groups, kernel_shape=d.choose(kernel, None), **window)
        return activate(d, y) if d.chance() else y

    sometimes_twice(d, build)


@recipe(3)
def pooling(d: Draft) -> None:
    x = d.pick("f", _IMAGE_RANKS)
    if d.chance(0.2):
        d.add(d.choose("GlobalAveragePool", "GlobalMaxPool"), x)
        return
    operator, kernel = d.choose("MaxPool", "MaxPool", "AveragePool", "AveragePool", "LpPool"), _kernel(d, x)

    def build() -> Tensor:
        window = _window(d, x, kernel, dilates=True)
        ceil_mode = int("pads" in window and d.chance(0.25))
        counts_padding = int(operator == "AveragePool" and d.chance())
        return d.add(
            operator, x, kernel_shape=kernel, ceil_mode=ceil_mode, count_include_pad=counts_padding, **window
        )

    sometimes_twice(d, build)


@recipe(3)
def resize(d: Draft) -> None:
    x = d.pick("f", (3, 4, 4, 4))
    scales = np.array([1, 1, *(d.choose(0.5, 1, 1.5, 2, 2, 3) for _ in x.shape[2:])], np.float32)

    def build() -> Tensor:
        mode = d.choose("nearest", "nearest", "linear", "linear", "cubic")
        # Only powers of two are exact, and at other scales nearest may round a tie either way.
        factors = np.exp2(np.round(np.log2(scales))) if mode == "nearest" else scales
        if d.opset < 11:
            return d.add("Resize" if d.opset == 10 else "Upsample", x, scales=factors, mode=mode)
        sizes = np.array(x.shape) * factors
        if np.any(sizes % 1):
            raise Rejected  # ONNX Runtime and the specification disagree about the scale then.
        transformations = ("half_pixel", "asymmetric", "pytorch_half_pixel", "align_corners")
        by_size = d.chance(0.4)
        absent = np.zeros(0, np.float32) if d.opset < 13 else None
        return d.add(
            "Resize",
            x,
            roi=absent,
            scales=absent if by_size else factors,
            sizes=sizes.astype(np.int64) if by_size else None,
            mode=mode,
            coordinate_transformation_mode=d.choose(*transformations[: 3 if mode == "nearest" else 4]),
            nearest_mode=d.choose(None, "floor", "ceil", "round_prefer_ceil"),
        )

    sometimes_twice(d, build)


@recipe()
def grid_sample(d: Draft) -> None:
    x = d.pick("f", [4])
    grid = d.weight([x.shape[0], 3, 2, 2], x.dtype, 0.7, runtime=0.6)
    padding = d.choose("zeros", "border", "reflection")
    d.add("GridSample", x, grid, padding_mode=padding, align_corners=d.choose(0, 1))


@recipe(2)
def attention(d: Draft) -> None:
    query = d.pick("f", [4])
    batch, heads, length, width = query.shape
    shape = [batch, d.choose(heads, 1), d.choose(length, 5), width]
    key, value = (query if d.chance(0.3) else d.weight(shape, query.dtype, runtime=0.7) for _ in range(2))
    mask = d.weight([length, key.shape[2]], query.dtype) if d.chance(0.4) else None
    d.add("Attention", query, key, value, mask, is_causal=int(key.shape[2] == length and d.chance()))


@recipe()
def recurrence(d: Draft) -> None:
    x = d.pick("f", [3])
    if x.shape[0] > 9:
        raise Rejected
    operator, gates = d.choose(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction, hidden = d.choose("forward", "reverse", "bidirectional"), d.integer(1, 4)
    rows = [2 if direction == "bidirectional" else 1, gates * hidden]
    weights = [d.weight([*rows, columns], x.dtype, 0.5) for columns in (x.shape[2], hidden)]
    bias = d.weight([rows[0], 2 * rows[1]], x.dtype) if d.chance() else None
    resets_late = int(operator == "GRU" and d.chance())
    d.add_many(
        operator,
        2,
        x,
        *weights,
        bias,
        hidden_size=hidden,
        direction=direction,
        linear_before_reset=resets_late,
    )
