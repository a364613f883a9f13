"""Elementwise operators, masks, casts and quantization."""

from __future__ import annotations

import numpy as np
import onnx

from passes.fuzzing.case import Tensor
from passes.fuzzing.draft import Draft, Rejected
from passes.fuzzing.recipes.registry import recipe, sometimes_twice

_ACTIVATIONS = ("Relu", "Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "HardSwish", "Mish", "Gelu", "Erf")
_WITH_ALPHA = ("LeakyRelu", "Elu", "Selu", "Celu", "HardSigmoid", "ThresholdedRelu", "Swish")
_FUNCTIONS = (
    "Exp",
    "Sin",
    "Cos",
    "Tan",
    "Atan",
    "Sinh",
    "Cosh",
    "Asinh",
    "Floor",
    "Ceil",
    "Round",
    "Reciprocal",
)


def activate(d: Draft, x: Tensor) -> Tensor:
    if d.chance(0.25):
        return _clip(d, x)
    if d.chance(0.3):
        return d.add(d.choose(*_WITH_ALPHA), x, alpha=d.choose(None, 0.1, 0.7, 1.5))
    operator = d.choose(*_ACTIVATIONS)
    return d.add(operator, x, approximate="tanh" if operator == "Gelu" and d.chance() else None)


def _clip(d: Draft, x: Tensor) -> Tensor:
    bounds = d.choose((0, 6), (-1, 1), (0, None), (None, 1), (1, 2))
    low, high = (None if bound is None else np.asarray(bound).astype(x.dtype) for bound in bounds)
    return d.add("Clip", x, min=low, max=high)


def condition(d: Draft, x: Tensor) -> Tensor:
    if d.chance(0.4):
        return d.partner(x, "bool")
    return d.add(d.choose("Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Equal"), x, d.partner(x))


@recipe(4)
def activation(d: Draft) -> None:
    x = d.pick("f")
    sometimes_twice(d, lambda: activate(d, x))


@recipe(3)
def function(d: Draft) -> None:
    d.add(d.choose(*_FUNCTIONS), d.pick("f"))


@recipe(2)
def function_with_a_domain(d: Draft) -> None:
    x = d.pick("f")
    if d.chance():
        positive = d.add("Add", d.add("Abs", x), d.constant(1.25, x.dtype))
        d.add(d.choose("Sqrt", "Log", "Acosh", "Reciprocal"), positive)
    else:
        d.add(d.choose("Asin", "Acos", "Atanh"), d.add("Softsign", x))


@recipe(2)
def sign_or_clip(d: Draft) -> None:
    x = d.pick("fi")
    if d.chance(0.25):
        _clip(d, x)
    else:
        d.add(d.choose("Abs", "Neg", "Sign", "Relu", "Identity"), x)


@recipe(7)
def arithmetic(d: Draft) -> None:
    x = d.pick("fiu")
    operands = [x, d.partner(x)] if d.chance(0.7) else [d.partner(x), x]
    operator = d.choose("Add", "Add", "Sub", "Mul", "Mul", "Max", "Min", "Sum", "Mean", "PRelu")
    if operator in ("Max", "Min", "Sum", "Mean") and d.chance(0.3):
        operands.append(d.partner(x))
    d.add(operator, *operands)


@recipe(3)
def division(d: Draft) -> None:
    x = d.pick(d.choose("f", "iu"))
    choices = [2, 3, 7] if x.dtype.kind == "u" else [-5, -2, 2, 3, 7]
    divisor = d.constant(d.random.choice(choices, x.shape[-1:] if d.chance() else ()), x.dtype)
    if d.chance():
        d.add("Div", x, divisor)
    else:
        d.add("Mod", x, divisor, fmod=int(x.dtype.kind == "f" or d.chance()))


@recipe()
def power(d: Draft) -> None:
    x = d.pick("fi")
    if x.dtype.kind == "f" and d.chance(0.3):
        d.add("Pow", d.add("Sigmoid", x), d.partner(x))
    else:
        d.add("Pow", x, d.constant(d.choose(1, 2, 3, 4), d.choose(x.dtype, x.dtype, np.dtype("int64"))))


@recipe()
def bitwise(d: Draft) -> None:
    x = d.pick("iu")
    d.add(d.choose("BitwiseAnd", "BitwiseOr", "BitwiseXor"), x, d.partner(x))


@recipe(3)
def selection(d: Draft) -> None:
    x = d.pick("fiu")
    d.add("Where", condition(d, x), x, d.partner(x))


@recipe(2)
def logic(d: Draft) -> None:
    x = d.pick("b") if d.chance() else condition(d, d.pick("fi"))
    if d.chance(0.3):
        d.add("Not", x)
    else:
        d.add(d.choose("And", "Or", "Xor", "Equal"), x, d.partner(x))


@recipe(2)
def infinite_mask(d: Draft) -> None:
    x = d.pick("f", range(1, 5))
    keep = d.random.random(x.shape[-1]) < 0.6
    keep[0] = True
    if d.chance():
        masked = d.add("Add", x, d.constant(np.where(keep, 0, -np.inf), x.dtype))
    else:
        mask = d.constant(keep) if d.chance() else condition(d, x)
        masked = d.add("Where", mask, x, d.constant(-np.inf, x.dtype))
    match d.choose("Softmax", "Softmax", "ReduceMax", "Max", "Exp", "Sigmoid", "IsInf", "Relu"):
        case "Softmax":
            d.add("Softmax", masked, axis=x.rank - 1)
        case "ReduceMax":
            d.add("ReduceMax", masked, axes=[x.rank - 1])
        case "Max":
            d.add("Max", masked, d.partner(x))
        case operator:
            d.add(operator, masked)


@recipe(4)
def cast(d: Draft) -> None:
    x = d.pick()
    # A float outside an integer type's range is undefined, so only integers go to the small types.
    small = ("int8", "uint8", "int16") if x.dtype.kind != "f" else ()
    to = d.choose(d.float_type, d.float_type, "float32", "int32", "int64", "bool", *small)
    d.add("Cast", x, to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(to)))


@recipe()
def quantization(d: Draft) -> None:
    x = d.pick("f", range(2, 5))
    axis = d.axis(x.rank) if d.chance(0.3) else None
    shape = () if axis is None else (x.shape[axis],)
    scale = d.constant(d.random.uniform(0.01, 0.2, shape), x.dtype)
    zero = d.constant(np.full(shape, d.choose(0, 0, 5, 120)), d.choose("int8", "uint8"))
    quantized = d.add("QuantizeLinear", x, scale, zero, axis=axis)
    # Nudging cannot see this near-tie: an input is exact, and the rounding happens inside the node.
    steps = np.moveaxis(x.array, axis or 0, -1).astype(np.float64) / scale.array
    if np.abs(steps % 1 - 0.5).min() < (0.1 if x.dtype == np.float16 else 1e-3):
        raise Rejected
    d.add("DequantizeLinear", quantized, scale, zero, axis=axis)
