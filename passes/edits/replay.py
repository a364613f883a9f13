"""The original of a conversion, with the inputs and outputs that the conversion was asked for."""

from __future__ import annotations

import onnx_ir as ir

from ir_tools.inference import infer_model
from ir_tools.loading import load_model
from passes.edits.cutting import cut_at
from passes.edits.input_values import fix_inputs
from passes.edits.padding import pad_outputs
from passes.edits.plain_outputs import make_outputs_plain
from passes.edits.records import CUT_AT, INPUT_VALUES, PADDED, PLAIN_OUTPUTS, recorded
from passes.errors import UsageError


def with_edits_of(converted: ir.Model, original: ir.Model) -> ir.Model:
    """A copy, unless there is nothing to change."""
    keys = (INPUT_VALUES, CUT_AT, PLAIN_OUTPUTS, PADDED)
    edits = {
        key: made for key in keys if (made := recorded(converted, key)) not in (None, recorded(original, key))
    }
    if not edits:
        return original
    model = load_model(original).model
    try:
        fix_inputs(model, edits.get(INPUT_VALUES, {}))
        cut_at(model, edits.get(CUT_AT, ()))
        if PLAIN_OUTPUTS in edits and make_outputs_plain(model):
            infer_model(model)
        if PADDED in edits:
            pad_outputs(model, **edits[PADDED])
    except (AttributeError, IndexError, TypeError, UsageError) as error:
        raise UsageError(f"the converted model's metadata does not fit the original: {error}") from None
    return model
