"""The comparison of a converted model with its original."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import numpy as np
import onnx_ir as ir

from passes.consumers import Consumer, ConsumerError, Execution, Feeds, as_file, open_consumer
from passes.consumers.rounding import ROUNDED, with_rounding
from passes.edits.replay import with_edits_of
from passes.errors import UsageError
from passes.interface_map import Interface, InterfaceMap
from passes.recorded import as_metadata, recorded_bounds, recorded_ranges
from passes.verification.comparison import Comparison, compare, default_tolerance, uses_half_precision
from passes.verification.conditioning import RoundingProbe
from passes.verification.decoding import Decoding
from passes.verification.feeds import check_declarations, check_feeds
from passes.verification.sampling import InputSampler
from passes.verification.trials import Original, Trial, is_faint, is_only_zeros
from passes.wording import FEWEST_TO_GROUP, counted

_IF_VALUES_DIFFER = (
    "If this is only rounding, try real data with --inputs FILE.npz, or a wider --tolerance. "
    "If a pass is named, convert with --skip PASS, and report it."
)
_IF_IT_DOES_NOT_RUN = "Convert the original with the pipeline for this runtime. If you did, report it."
_IF_UNSTEADY = "Give inputs on which the model is steady with --inputs FILE.npz, or a wider --tolerance."
_IF_NOTHING_SHOWS = "Give inputs on which an output holds numbers, with --inputs FILE.npz."


@dataclass(frozen=True)
class Verification:
    ok: bool
    lines: list[str]
    """What was compared and how it came out, for people."""

    feeds: Feeds = field(default_factory=dict)
    """The inputs that were used. Pass them to `first_difference`."""

    remedy: str = ""
    """What to try after a failure."""

    is_traceable: bool = False
    """Whether the original ran and the converted model did not match it, so that there is a cause to find."""

    is_unsteady: bool = False
    """Whether they differ only where rounding moves the original as much."""


def verify(
    original: ir.Model,
    converted: ir.Model,
    *,
    consumer: str | None = None,
    feeds: Feeds | None = None,
    input_ranges: Mapping[str, tuple[float, float]] | None = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    dims: Mapping[str, int | tuple[int, int]] | None = None,
    tolerance: float | None = None,
    runner: Callable[[Feeds], Execution] | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Verification:
    """Run `original` on the CPU and `converted` on `consumer` (by default the CPU too), and compare.

    Without `feeds`, valid inputs are made up, within what is declared here or in the metadata of `converted`.
    A missing consumer or unfit feeds raise UsageError. `progress` is told of each step as it starts.
    A `runner` computes the values in place of `consumer`, and `converted` then only describes the interface.
    """
    original = with_edits_of(converted, original)
    in_half = uses_half_precision(converted)
    if tolerance is None:
        tolerance = default_tolerance(original, converted, by_rms=in_half)
    elif not 0 <= tolerance < np.inf:
        raise UsageError(f"the tolerance must be zero or a positive number, not {tolerance}")
    interface = InterfaceMap.between(Interface.of(original), converted)
    if mismatch := _interface_mismatch(original, converted, interface):
        return Verification(False, [mismatch], remedy="Give the original first, and then its conversion.")
    converted = _with_declarations(converted, dims or {}, input_ranges or {})
    bounds, ranges = recorded_bounds(converted.metadata_props), recorded_ranges(converted.metadata_props)
    with ExitStack() as stack:
        progress("starting")
        cpu = stack.enter_context(open_consumer("cpu"))
        target = (
            cpu if consumer is None or consumer == "cpu" else stack.enter_context(open_consumer(consumer))
        )
        reference = Original(cpu, original, stack.enter_context(as_file(original)), progress, in_half=in_half)
        decoding = Decoding.between(original, converted)
        pad = decoding.padded if decoding else lambda feeds: feeds
        try:
            if feeds is None:
                inputs = "made-up inputs"
                remedy = "If it needs particular inputs, give them with --inputs FILE.npz."
                sampler = InputSampler(original, converted, ranges, input_shapes or {}, bounds)
                if decoding:
                    trials = list(decoding.trials(reference, sampler))
                else:
                    trials = reference.telling_trials(sampler)
                    trials += reference.with_common_ids(sampler, trials[0]) if in_half else []
            else:
                check_feeds(original, feeds, "original")
                check_feeds(converted, interface.for_converted(pad(feeds)), "converted")
                check_declarations(original, feeds, ranges, bounds)
                inputs, remedy = "these inputs", "Check the values in --inputs."
                trials = [reference.trial(feeds)]
        except ConsumerError as error:
            problem = f"nothing was compared, because the original model does not run on {inputs}"
            remedy += " A model with an operator that ONNX Runtime lacks cannot be verified."
            return Verification(False, [problem, str(error)], feeds or {}, remedy)
        judge = _Judge(cpu, original, tolerance, progress, by_rms=in_half)
        to_run = with_rounding(converted) if in_half and target is cpu and not runner else converted
        where = "" if runner else f" on {target.name}"
        for trial in trials:
            progress(f"running the converted model{where}")
            fed = interface.for_converted(pad(trial.feeds))
            try:
                actual = runner(fed) if runner else target.execute(to_run, fed)
                actual = decoding.trimmed(actual, trial.expected.outputs) if decoding else actual
            except ConsumerError as error:
                problem = f"the converted model does not run{where}: {error}"
                return Verification(
                    False, [problem], trial.feeds, _IF_IT_DOES_NOT_RUN, is_traceable=not decoding
                )
            if to_run is not converted:
                actual = replace(actual, runtime=f"{actual.runtime} {ROUNDED}")
            if failure := judge.failure_in(trial, actual):
                return replace(failure, is_traceable=False) if decoding else failure
    outcome = judge.conclusion(trials[-1], actual, inputs if feeds is not None else f"all {inputs}")
    if decoding and feeds is None:
        outcome.lines[0] += f", over {counted(len(trials), 'step')} from an empty cache to a full one"
    return outcome


def _with_declarations(
    model: ir.Model, dims: Mapping[str, int | tuple[int, int]], ranges: Mapping[str, tuple[float, float]]
) -> ir.Model:
    """The metadata is where a consumer finds them too, as TensorRT does for its profile."""
    bounds = {name: size if isinstance(size, tuple | list) else (size, size) for name, size in dims.items()}
    if (record := as_metadata(bounds, ranges)).items() <= model.metadata_props.items():
        return model
    model = model.clone()
    model.metadata_props.update(record)
    return model


def _interface_mismatch(original: ir.Model, converted: ir.Model, interface: InterfaceMap) -> str | None:
    before, after = (Interface.of(model).outputs for model in (original, converted))
    if before != [interface.results[name] for name in after]:
        return f"the converted model has the outputs {after}, and the original has {before}"
    if added := set(interface.feeds.values()) - {value.name for value in original.graph.inputs}:
        return f"the converted model needs inputs that the original lacks: {sorted(added)}"
    return None


class _Judge:
    """Compares the trials one by one, and keeps for each output the comparison that says the most."""

    def __init__(
        self,
        cpu: Consumer,
        original: ir.Model,
        tolerance: float,
        progress: Callable[[str], None],
        *,
        by_rms: bool,
    ) -> None:
        self._by_rms = by_rms
        self._cpu, self._original, self._tolerance, self._progress = cpu, original, tolerance, progress
        self._names = [value.name for value in original.graph.outputs]
        self._best: dict[int, tuple[float, Comparison]] = {}

    def failure_in(self, trial: Trial, actual: Execution) -> Verification | None:
        if len(actual.outputs) != len(self._names):
            problem = f"{actual.runtime} gave {len(actual.outputs)} of {len(self._names)} outputs"
            return Verification(False, [problem], trial.feeds, _IF_IT_DOES_NOT_RUN)
        expected, random = trial.expected.outputs, trial.random
        comparisons = [
            compare(
                got,
                wanted,
                self._tolerance,
                is_random=name in random,
                random_axes=random.get(name, ()),
                by_rms=self._by_rms,
            )
            for name, got, wanted in zip(self._names, actual.outputs, expected, strict=True)
        ]
        probe = RoundingProbe(self._cpu, self._original, trial.feeds, expected, self._tolerance)
        if not all(comparison.same for comparison in comparisons):
            self._progress("measuring how rounding moves the original")
        wrong, unsteady = [], []
        for output, (name, comparison) in enumerate(zip(self._names, comparisons, strict=True)):
            worth = trial.worth[output]
            if not comparison.same and output in trial.faint and is_faint(actual.outputs[output] / 2):
                comparisons[output] = Comparison(True, "probabilities that are all near zero in both")
            elif not comparison.same:
                if name in random or not probe.explains(output, comparison):
                    wrong.append(name)
                elif probe.is_noise(output, comparison):
                    worth, comparisons[output] = 0, Comparison(True, "only rounding noise in both")
                else:
                    unsteady.append(repr(name))
            if output not in self._best or worth > self._best[output][0]:
                self._best[output] = worth, comparisons[output]
        if not wrong and not unsteady:
            return None
        lines = self._lines("differs from", trial, actual, comparisons)
        if unsteady:
            lines.append(
                f"the original itself moves as much in {', '.join(unsteady)} under a rounding-size change "
                f"of its {probe.subject}, so no pass is to blame there"
            )
        remedy = _IF_VALUES_DIFFER if wrong else _IF_UNSTEADY
        return Verification(
            False, lines, trial.feeds, remedy, is_traceable=bool(wrong), is_unsteady=not wrong
        )

    def conclusion(self, trial: Trial, actual: Execution, inputs: str) -> Verification:
        """For when no trial has failed. `trial` is the last."""
        worths, comparisons = zip(*self._best.values(), strict=True)
        lines = self._lines("matches", trial, actual, comparisons)
        has_answers = not trial.random and all(map(is_only_zeros, trial.expected.outputs))
        if not any(worths) and not has_answers:
            lines[0] = f"nothing could be compared: on {inputs}, every output is empty, NaN, random or zero"
            return Verification(False, lines, trial.feeds, _IF_NOTHING_SHOWS)
        return Verification(True, lines, trial.feeds)

    def _lines(
        self, verb: str, trial: Trial, actual: Execution, comparisons: Sequence[Comparison]
    ) -> list[str]:
        return [
            f"the converted model on {actual.runtime} {verb} the original on {trial.expected.runtime}, "
            f"at tolerance {self._tolerance:g}",
            *_by_output(self._names, comparisons),
            *([actual.caveat] if actual.caveat else []),
        ]


def _by_output(names: Sequence[str | None], comparisons: Sequence[Comparison]) -> list[str]:
    """Outputs that agree, and whose names differ only in numbers, share the line of the worst."""
    groups: dict[tuple[str, bool], list[tuple[str | None, Comparison]]] = {}
    for name, comparison in zip(names, comparisons, strict=True):
        pattern = re.sub(r"\d+", "*", name or "") if comparison.same else name or ""
        groups.setdefault((pattern, comparison.same), []).append((name, comparison))
    lines = []
    for (pattern, _), members in groups.items():
        if len(members) < FEWEST_TO_GROUP:
            lines += [f"{name}: {comparison.text}" for name, comparison in members]
        else:
            worst = max((comparison for _, comparison in members), key=lambda each: each.largest)
            lines.append(f"{pattern} ({len(members):,} times): {worst.text}")
    return lines
