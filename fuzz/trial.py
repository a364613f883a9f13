"""Converts one case, runs it on the consumer, and shrinks it if that goes badly."""

from __future__ import annotations

import re
import time
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np
import onnx
import onnx_ir as ir

from passes.consumers import ConsumerError
from passes.consumers.rounding import with_rounding
from passes.errors import ConversionError
from passes.fuzzing.case import Case
from passes.fuzzing.runs import Run, runs
from passes.obstacle import Code
from passes.verification.comparison import compare, default_tolerance

Verdict = Literal["ok", "refused", "stops", "dead end", "crash", "invalid", "fails", "wrong"]
Converter = Callable[[Case], ir.Model]

KEPT_PROMISES = ("ok", "refused", "stops")
"""A graph `stops` where a kernel of the target itself throws on an empty tensor, and is right otherwise."""

_THROWS_ON_EMPTY = re.compile(
    r"Invalid dispatch group size|cannot be null or empty|Size of dimension being split is 0|divide by zero"
    r"|Required member is undefined"
)
_OUR_FAULTS = (Code.INTERNAL_ERROR, Code.INVALID_RESULT)
_NOISE = 1e-6
"""Inputs are of size 1, so a result that cancels to less than this is rounding alone."""


class Runtime(Protocol):
    name: str

    def run(self, model: ir.Model, feeds: Mapping[str, np.ndarray]) -> list[np.ndarray]: ...


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    detail: str = ""
    ran_unconverted: bool = False
    seconds: float = 0

    def __str__(self) -> str:
        return f"{self.verdict}{', though it ran unconverted' * self.ran_unconverted}: {self.detail}"

    @property
    def breaks_promise(self) -> bool:
        return self.verdict not in KEPT_PROMISES


def run_trial(case: Case, convert: Converter, *consumers: Runtime) -> Outcome:
    """A model that is refused, or goes wrong, is also tried unconverted on the first consumer."""
    started = time.monotonic()
    outcome = replace(try_converted(case, convert, consumers), seconds=time.monotonic() - started)
    if outcome.verdict in ("refused", "fails", "wrong"):
        return replace(
            outcome, ran_unconverted=try_converted(case, Case.model, consumers[:1]).verdict == "ok"
        )
    return outcome


def try_converted(case: Case, convert: Converter, consumers: Sequence[Runtime]) -> Outcome:
    return try_model(case.model(), lambda: convert(case), runs(case), consumers, in_half=bool(case.epsilon))


def try_model(
    original: ir.Model,
    convert: Callable[[], ir.Model],
    trials: Iterable[Run],
    consumers: Sequence[Runtime],
    *,
    in_half: bool = False,
) -> Outcome:
    try:
        converted = convert()
    except ConversionError as error:
        return Outcome("crash" if error.obstacles[0].code in _OUR_FAULTS else "refused", str(error))
    except Exception:
        return Outcome("crash", traceback.format_exc(limit=-3))
    try:
        onnx.checker.check_model(ir.to_proto(converted), full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return Outcome("invalid", str(error))
    tolerance = default_tolerance(original, converted, by_rms=in_half)
    outcome = Outcome("ok")
    for run in trials:
        for consumer in consumers:
            where = f"on {consumer.name}, {run.label}"
            # TensorRT's consumer rounds by itself.
            model = with_rounding(converted) if in_half and consumer.name == "cpu" else converted
            try:
                outputs = consumer.run(model, run.feeds)
            except ConsumerError as error:
                if _stops_at_empty(consumer.name, run, str(error)):
                    outcome = Outcome("stops", f"{where}: {error}")
                    continue
                return Outcome("fails", f"{where}: {error}")
            if difference := _difference(original, outputs, run, tolerance, in_half):
                return Outcome("wrong", f"{where}: {difference}")
    return outcome


def _stops_at_empty(consumer: str, run: Run, said: str) -> bool:
    if consumer == "webgpu":
        return bool(_THROWS_ON_EMPTY.search(said))
    is_empty = not all(x.size for x in (*run.feeds.values(), *run.expected))
    return is_empty and consumer in ("opencv", "iree", "openvino")


def _difference(
    original: ir.Model, outputs: Sequence[np.ndarray], run: Run, tolerance: float, by_rms: bool
) -> str | None:
    if len(outputs) != len(run.expected):
        return f"{len(outputs)} outputs, expected {len(run.expected)}"
    for value, output, expected, defined in zip(
        original.graph.outputs, outputs, run.expected, run.defined, strict=True
    ):
        if defined is None:
            continue
        if output.shape == expected.shape:
            output, expected = output[defined], expected[defined]
            if expected.dtype.kind == "f":
                output = np.where(np.isclose(output, expected, 0, _NOISE), expected, output)
        if not (comparison := compare(output, expected, tolerance, by_rms=by_rms)).same:
            return f"{value.name}: {comparison.text}"
    return None


def shrink(case: Case, still_fails: Callable[[Case], bool]) -> Case:
    """A case that still fails, and from which no single node can be taken."""
    while True:
        size = len(case.nodes)
        for index in reversed(range(size)):
            if len(case.nodes) > 1 and still_fails(smaller := case.without(index)):
                case = smaller
        if len(case.nodes) == size:
            plain = replace(case, exposed=frozenset())
            return plain if still_fails(plain) else case
