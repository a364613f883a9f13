"""A whole probe, from the first trial to the files."""

from __future__ import annotations

import collections
import datetime
import io
import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ir_tools.atomic_files import write_atomically
from ir_tools.schemas import HIGHEST_OPSET, standard_operators
from passes.consumers import CONSUMERS
from passes.errors import UsageError
from passes.fuzzing import generate_any
from passes.pipeline.runnable import Pipeline
from passes.probing.comparison import differences
from passes.probing.conformance import NodeTest, node_tests
from passes.probing.description import Description
from passes.probing.evidence import Evidence
from passes.probing.laboratory import Laboratory
from passes.probing.rehearsal import Outcome, Piece, Rehearsal
from passes.probing.seeds import seeds_by_operator
from passes.probing.survey import Survey, interface_types, without_false_float64
from passes.suggestions import unknown_name
from passes.targets.target import OLDEST_OPSET, Target
from passes.wording import counted, printable

_GRAPHS_PER_SEED = 1_000_000
_EXAMPLE = re.compile(r"(\w+|between-nodes)-\d+\.(onnx|npz)")


@dataclass(frozen=True, kw_only=True)
class Plan:
    consumer: str
    output: Path
    operators: Collection[str] = ()
    """All, if there are none."""
    opset: int | None = None
    against: Target | None = None
    seed: int = 0
    jobs: int = 1
    seconds: float = 30
    rounds: int = 8
    graphs: int = 60
    """Random ones, in each round."""

    @property
    def examples(self) -> Path:
        return self.output.with_name(f"{self.output.stem}-faults")

    @property
    def journal(self) -> Path:
        return self.output.with_name(f"{self.output.name}.unfinished")


class Probe:
    """`load` reads a pipeline file."""

    def __init__(self, plan: Plan, load: Callable[[Path], Pipeline]) -> None:
        if unknown := set(plan.operators) - standard_operators():
            raise unknown_name(min(unknown), sorted(standard_operators()), "operator")
        self._plan, self._load = plan, load

    def run(self) -> list[str]:
        """Writes the files, and gives the lines of a summary."""
        plan = self._plan
        try:
            with Laboratory(
                plan.consumer, jobs=plan.jobs, seconds=plan.seconds, journal=plan.journal
            ) as laboratory:
                laboratory.start()
                tests = list(node_tests())
                evidence = self._survey(laboratory, tests)
                description, lines = self._rehearse(laboratory, evidence, tests)
        except UsageError:
            plan.journal.unlink(missing_ok=True)  # Its verdicts are on a function that has to change.
            raise
        changes = list(differences(evidence, description, plan.against)) if plan.against else []
        self._write(description, laboratory.runtime)
        plan.journal.unlink()
        unexplained = [name for name in description.examples if name.startswith("between-nodes")]
        warnings = [
            f"warning: no condition expresses the fault in {plan.examples / name}.onnx"
            for name in unexplained
        ]
        return [
            f"{laboratory.runtime}: {description.summary()}",
            *(f"  {line}" for line in (*lines, *warnings, *changes)),
        ]

    def _survey(self, laboratory: Laboratory, tests: Sequence[NodeTest]) -> Evidence:
        plan = self._plan
        seeds = seeds_by_operator(tests, plan.seed)
        names = [name for name in seeds if name in (plan.operators or seeds)]
        opsets = plan.against.opsets if plan.against else range(OLDEST_OPSET, HIGHEST_OPSET + 1)
        survey = Survey(laboratory, seeds, plan.seed)
        evidence = survey.begin([plan.opset] if plan.opset else opsets, names)
        found = laboratory.threads.map(lambda name: survey.operator(name, evidence), names)
        observations = [each for some in _progress(found, len(names), "operators") for each in some]
        if not any(each.is_right for each in observations):
            said = observations[0].verdict.detail if observations else "none of them can be probed"
            raise UsageError(f"the consumer fails on every model of those operators: {said}")
        observations = without_false_float64(observations)
        for observation in observations:
            evidence.add(observation)
        evidence.interface_types = interface_types(observations)
        return evidence

    def _description(self, evidence: Evidence) -> Description:
        consumer = self._plan.consumer
        return Description(self._plan.output.stem, consumer if consumer in CONSUMERS else None, evidence)

    def _text(self, description: Description, runtime: str) -> str:
        return description.text(runtime=runtime, date=datetime.date.today().isoformat(), seed=self._plan.seed)

    def _pipeline(self, description: Description) -> Pipeline:
        with tempfile.TemporaryDirectory(prefix="passes-") as folder:
            (path := Path(folder, "probed.yaml")).write_text(self._text(description, "it"), encoding="utf-8")
            return self._load(path)

    def _rehearse(
        self, laboratory: Laboratory, evidence: Evidence, tests: Sequence[NodeTest]
    ) -> tuple[Description, list[str]]:
        """Each round has new random graphs, and again whatever failed or has an operator that changed."""
        plan, rehearsal = self._plan, Rehearsal(laboratory, evidence)
        wanted = [
            test for test in tests if not plan.operators or test.proto.graph.node[0].op_type in plan.operators
        ]
        pieces, outcomes = list(map(Piece.of_test, wanted)), dict[int, Outcome]()
        description, changed, is_settled = self._description(evidence), set[str](), False
        for number in range(1, plan.rounds + 1):
            if not plan.operators and number <= max(plan.rounds - 2, 1):
                first = (plan.seed + 1) * _GRAPHS_PER_SEED + number * plan.graphs
                seeds = range(first, first + plan.graphs)
                pieces += (
                    Piece.of_case(generate_any(n, may_be_dynamic=not evidence.static_shapes)) for n in seeds
                )
            due = [n for n in range(len(pieces)) if n not in outcomes or _is_stale(outcomes[n], changed)]
            with _progress(None, len(due), f"round {number}") as bar:
                found = list(
                    rehearsal.outcomes([pieces[n] for n in due], self._pipeline(description), bar.update)
                )
            outcomes |= zip(due, found, strict=True)
            news = [each for outcome in found for each in outcome.observations if evidence.add(each)]
            fused = {each.fused: each.smallest for each in reversed(found) if each.fused and each.smallest}
            is_settled = all(each.is_right for each in news) and fused.keys() <= evidence.false_fusions.keys()
            evidence.false_fusions = fused | evidence.false_fusions
            if is_settled:
                break
            before, description = description, self._description(evidence)
            changed = {name for name in before.lessons if before.rules(name) != description.rules(name)}
        for experiment, verdict in {
            pair[0].key: pair for each in outcomes.values() if (pair := each.smallest)
        }.values():
            description.add_unexplained(experiment, verdict)
        parts = {"conformance case": range(len(wanted)), "random graph": range(len(wanted), len(pieces))}
        lines = [_tally(noun, [outcomes[n] for n in numbers]) for noun, numbers in parts.items() if numbers]
        return description, lines + [
            f"warning: round {plan.rounds} still found faults. Allow more with --rounds"
        ] * (not is_settled)

    def _write(self, description: Description, runtime: str) -> None:
        folder, files = self._plan.examples, dict[str, bytes]()
        for name, (experiment, verdict) in description.examples.items():
            outputs = {f"expected_{n}": array for n, array in enumerate(experiment.expected)}
            np.savez(arrays := io.BytesIO(), allow_pickle=False, **experiment.feeds, **outputs)
            experiment.model.doc_string = printable(f"On {runtime}, {verdict.word}: {verdict.detail}")
            files |= {f"{name}.onnx": experiment.model.SerializeToString(), f"{name}.npz": arrays.getvalue()}
        if files:
            folder.mkdir(exist_ok=True)
        for earlier in folder.iterdir() if folder.is_dir() else ():
            if _EXAMPLE.fullmatch(earlier.name) and earlier.name not in files:
                earlier.unlink()
        contents = {folder / name: data for name, data in files.items()}
        for path, data in (contents | {self._plan.output: self._text(description, runtime).encode()}).items():
            with write_atomically(path) as file:
                file.write(data)


def _is_stale(outcome: Outcome, changed: set[str]) -> bool:
    return outcome.word in ("wrong", "refused") or not changed.isdisjoint(outcome.operators)


def _tally(noun: str, outcomes: Sequence[Outcome]) -> str:
    words = {"declined": "not converted", "refused": "failing", "skipped": "not judged"}
    counts = collections.Counter(words.get(each.word, each.word) for each in outcomes)
    return f"{counted(len(outcomes), noun)}: {', '.join(f'{n:,} {word}' for word, n in counts.most_common())}"


def _progress(items: Iterable[Any] | None, total: int, title: str) -> Any:
    return tqdm(items, title, total, leave=False, disable=None)
