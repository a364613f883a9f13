"""The operators of ai.onnx.ml that prepare features: scalers, imputers and encoders."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import onnx_ir as ir

from ir_tools.dtypes import FLOAT32, INT32, INT64
from ir_tools.operators import CLASSICAL
from passes.declined import Declined, require
from passes.lowerings.layout import pad_axis
from passes.lowerings.scores import as_rows
from passes.lowerings.searching import count_leading
from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr
from passes.rewriting.rule import lowering

_OF_STRINGS = "it works on strings", "Encode that column as numbers outside the model."


def _by_column(x: Expr, values: list[Any]) -> np.ndarray:
    require(len(values) == 1 or x.rank <= 2, "it has a value for each column, and more than two axes")
    return np.array(values)


@lowering("Scaler", domain=CLASSICAL)
def scaler(op: Builder, x: Expr, *, offset: list[float], scale: list[float]) -> Expr:
    x = x if x.is_float else x.cast(FLOAT32)
    return ((x - _by_column(x, offset)) * _by_column(x, scale)).cast(FLOAT32)


@lowering("Normalizer", domain=CLASSICAL)
def normalizer(op: Builder, x: Expr, *, norm: str) -> Expr:
    x = x.cast(FLOAT32)
    size = x.max(-1) if norm == "MAX" else abs(x).sum(-1) if norm == "L1" else op.Sqrt((x * x).sum(-1))
    return x / (size + size.equals(0).cast(FLOAT32))


@lowering("Binarizer", domain=CLASSICAL)
def binarizer(op: Builder, x: Expr, *, threshold: float) -> Expr:
    return (x > (threshold if x.is_float else math.floor(threshold))).cast(x.dtype)


@lowering("Imputer", domain=CLASSICAL)
def imputer(op: Builder, x: Expr, **given: Any) -> Expr:
    suffix = "float" if x.is_float else "int64"
    values, replaced = given.get(f"imputed_value_{suffix}s"), given[f"replaced_value_{suffix}"]
    if not values:
        raise Declined("it has no values of its input's type")
    values = values if len(values) == 1 or len(values) == x.length(-1) else values[:1]
    return op.Where(op.IsNaN(x) if math.isnan(replaced) else x.equals(replaced), _by_column(x, values), x)


@lowering("ArrayFeatureExtractor", domain=CLASSICAL, keeps_precision=True)
def chosen_features(op: Builder, x: Expr, columns: Expr) -> Expr:
    require(x.dtype != ir.DataType.STRING, *_OF_STRINGS)
    return as_rows(x).take(columns.reshape(-1), -1)


@lowering("FeatureVectorizer", domain=CLASSICAL)
def joined_features(op: Builder, *parts: Expr, inputdimensions: list[int]) -> Expr:
    def fitted(x: Expr, width: int) -> Expr:
        rows = op.Flatten(as_rows(x), axis=1).cast(FLOAT32)
        return pad_axis(rows.slice(1, 0, width), 1, 0, max(width - rows.length(1), 0))

    return op.concat([fitted(x, width) for x, width in zip(parts, inputdimensions, strict=True)], 1)


@lowering("OneHotEncoder", domain=CLASSICAL)
def one_hot_encoder(op: Builder, x: Expr, *, cats_int64s: list[int] | None, **_: Any) -> Expr:
    """Without `zeros` the original refuses any other value, so zeros will do there too."""
    require(cats_int64s and x.dtype != ir.DataType.STRING, *_OF_STRINGS)
    return x.cast(INT64).unsqueeze(x.rank).equals(np.array(cats_int64s)).cast(FLOAT32)


def _listed(given: dict[str, Any], stem: str) -> np.ndarray:
    if (tensor := given.get(f"{stem}_tensor")) is not None and tensor.dtype != ir.DataType.STRING:
        return np.asarray(tensor.numpy())
    for suffix, dtype in (("int64s", np.int64), ("floats", np.float32)):
        if given.get(f"{stem}_{suffix}"):
            return np.array(given[f"{stem}_{suffix}"], dtype)
    raise Declined(*_OF_STRINGS)


@lowering("LabelEncoder", domain=CLASSICAL)
def label_encoder(op: Builder, x: Expr, **given: Any) -> Expr:
    keys, values = _listed(given, "keys"), _listed(given, "values")
    plain = given["default_int64"] if values.dtype.kind == "i" else given["default_float"]
    default = given["default_tensor"].numpy().item() if given.get("default_tensor") else plain
    is_nan = np.isnan(keys)
    distinct, firsts = np.unique(keys[~is_nan], return_index=True)
    require(len(distinct) + is_nan.sum() == len(keys) > is_nan.sum(), "one of its keys is given twice")
    table, sorted_keys = np.append(values[~is_nan][firsts], [default, *values[is_nan]]), x.like(distinct)
    place = count_leading(op, max(len(distinct) - 1, 1), x.rank, lambda at: sorted_keys.take(at) < x)
    place = op.Min(place, len(distinct) - 1)
    place = op.Where(sorted_keys.take(place).equals(x), place, len(distinct))
    place = place + op.IsNaN(x).cast(INT32) if is_nan.any() else place
    return op.const(table.astype(values.dtype)).take(place)
