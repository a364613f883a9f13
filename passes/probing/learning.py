"""From the observations of one operator to its description: what was not seen to work is illegal."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from ir_tools.schemas import Schema, find_schema
from passes.probing.evidence import Observation
from passes.probing.facts import NEIGHBOUR, TYPE, Fact

_MOST_FACTS = 3
_MOST_CANDIDATES = 60


@dataclass(frozen=True)
class Finding:
    when: str
    examples: Sequence[Observation] = ()
    """None for a form that was never tried."""


@dataclass(frozen=True)
class Lesson:
    types: dict[str, list[ir.DataType]]
    constant: list[str]
    findings: list[Finding]
    unsupported: Sequence[Observation]
    """The failures that `types` and `constant` account for."""


def learn(operator: str, observations: Sequence[Observation]) -> Lesson | None:
    """None if it never worked."""
    schema, right = find_schema(operator), [each for each in observations if each.is_right]
    if schema is None or not right:
        return None
    types = {pair for each in right for pair in each.types}
    types -= {pair for pair in types if _is_right_by_luck(pair, observations)}
    if not (right := [each for each in right if each.types <= types]):
        return None
    seen = {fact.text for each in right for fact in each.facts}
    constant = [
        formal.name
        for formal in schema.inputs[1:]
        if _about(formal.name, ".constant", seen) and not _about(f"not {formal.name}", ".constant", seen)
    ]
    failures, unsupported = list[Observation](), list[Observation]()
    for each in (each for each in observations if not each.is_right):
        texts = {fact.text for fact in each.facts}
        is_covered = not each.types <= types or any(
            _about(f"not {name}", ".constant", texts) for name in constant
        )
        (unsupported if is_covered else failures).append(each)
    findings = []
    for when, facts in _unseen(schema, seen):
        examples = [each for each in failures if any(fact.text in facts for fact in each.facts)]
        failures = [each for each in failures if each not in examples]
        findings.append(Finding(when, examples))
    by_variable: dict[str, list[ir.DataType]] = {}
    for variable, dtype in sorted(types):
        by_variable.setdefault(variable, []).append(dtype)
    return Lesson(by_variable, constant, [*findings, *_explained(failures, right)], unsupported)


def _is_right_by_luck(pair: tuple[str, ir.DataType], observations: Sequence[Observation]) -> bool:
    """A float64 that is computed in float32 is right for round numbers."""
    words = [each.verdict.word for each in observations if pair in each.types]
    return pair[1] == ir.DataType.DOUBLE and words.count("wrong") >= words.count("right")


def _about(subject: str, field: str, texts: set[str]) -> bool:
    name = subject.removeprefix("not ")
    return not texts.isdisjoint((subject + field, f"{name} and {subject}{field}"))


def _unseen(schema: Schema, seen: set[str]) -> Iterator[tuple[str, Container[str]]]:
    """The options that never worked, each with the facts that show it in a failure."""
    for formal in (*schema.inputs, *schema.outputs):
        if formal.optional and formal.name not in seen:
            yield formal.name, {formal.name}
    for name, type_ in schema.attribute_types.items():
        changed = f"{name} != {schema.defaults.get(name)!r}"
        if type_ == ir.AttributeType.STRING and name != "equation" and changed in seen:
            values = sorted(text.partition(" == ")[2] for text in seen if text.startswith(f"{name} == "))
            yield f"{name} not in [{', '.join(values)}]", _Others(f"{name} == ", seen)
        elif type_ in (ir.AttributeType.INT, ir.AttributeType.FLOAT, ir.AttributeType.STRING):
            if changed not in seen:
                yield changed, {changed}
        elif type_.name.endswith("S") and f"len({name}) > 0" not in seen:
            yield f"len({name}) > 0", {f"len({name}) > 0"}
    first = "inputs[0]" if schema.inputs[0].variadic else schema.inputs[0].name
    if f"not {first}.static" not in seen:
        yield f"not {first}.static", {f"not {first}.static"}


class _Others:
    """Every fact with that beginning, but those that were seen to work."""

    def __init__(self, beginning: str, seen: set[str]) -> None:
        self._beginning, self._seen = beginning, seen

    def __contains__(self, text: object) -> bool:
        return str(text).startswith(self._beginning) and text not in self._seen


def _explained(failures: Sequence[Observation], right: Sequence[Observation]) -> Iterator[Finding]:
    """For each failure that is left, the few facts which take in least that worked and most that failed."""
    in_right, in_failed = _masks(right), _masks(failures)
    left = (1 << len(failures)) - 1
    while left:
        failure = failures[(left & -left).bit_length() - 1]
        facts = sorted(failure.facts, key=lambda fact: (in_right.get(fact, 0).bit_count(), fact))
        neighbours = [fact for fact in facts if fact.sort == NEIGHBOUR]
        own = [fact for fact in facts if fact.sort != NEIGHBOUR][:_MOST_CANDIDATES]
        # A node that is right on its own must not be blamed without its neighbour.
        starts: list[tuple[Fact, ...]] = [(fact,) for fact in neighbours] or [()]
        best: tuple[tuple[int, ...], tuple[Fact, ...], int] | None = None
        for count in range(not neighbours, _MOST_FACTS + 1 - bool(neighbours)):
            for start, more in itertools.product(starts, itertools.combinations(own, count)):
                harmed, covered = -1, left
                for fact in (chosen := start + more):
                    harmed, covered = harmed & in_right.get(fact, 0), covered & in_failed[fact]
                rank = harmed.bit_count(), -covered.bit_count(), sum(1 + fact.sort for fact in chosen)
                best = (rank, chosen, covered) if best is None or rank < best[0] else best
            if best is not None and best[0][0] == 0:
                break
        assert best is not None
        _, chosen, covered = best
        if failure.verdict.word == "wrong" and any(fact.by_luck for fact in chosen):
            # That such elements once came through does not clear them, at some rank or size.
            chosen = tuple(fact for fact in chosen if fact.by_luck or fact.sort <= TYPE)
            covered = functools.reduce(int.__and__, (in_failed[fact] for fact in chosen), left)
        left &= ~covered
        parts = dict.fromkeys(part for fact in sorted(chosen) for part in _conjuncts(fact.text))
        yield Finding(" and ".join(parts), [each for n, each in enumerate(failures) if covered >> n & 1])


def _conjuncts(text: str) -> list[str]:
    return [text] if text.startswith("any(") else text.split(" and ")


def _masks(observations: Sequence[Observation]) -> dict[Fact, int]:
    """For each fact, a bit for each observation that has it."""
    masks: dict[Fact, int] = {}
    for number, observation in enumerate(observations):
        for fact in observation.facts:
            masks[fact] = masks.get(fact, 0) | 1 << number
    return masks
