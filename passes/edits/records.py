"""The edits in a model's metadata, as JSON."""

from __future__ import annotations

import contextlib
import json
from typing import Any

import onnx_ir as ir

CUT_AT, INPUT_VALUES, PADDED, PLAIN_OUTPUTS = (
    f"passes.{name}" for name in ("cut_at", "input_values", "padded", "plain_outputs")
)
LABELS = "passes.labels"


def record(model: ir.Model, key: str, data: Any) -> None:
    model.metadata_props[key] = json.dumps(data, ensure_ascii=False)


def recorded(model: ir.Model, key: str) -> Any:
    with contextlib.suppress(KeyError, ValueError):  # Anyone can have written the metadata.
        return json.loads(model.metadata_props[key])
    return None
