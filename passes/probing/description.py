"""The evidence as a pipeline file, and the failing models that go beside it."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import onnx_ir as ir
from ruamel.yaml import YAML, CommentedMap, CommentedSeq

from ir_tools.dtypes import type_name
from passes.probing.evidence import Evidence, Observation
from passes.probing.experiments import Experiment, Verdict
from passes.probing.learning import Finding, Lesson, learn
from passes.probing.samples import ir_version_of
from passes.wording import counted, printable

_PASSES = ("repair-types", "fold-constants", "infer-types", "canonicalize-batchnorm", "simplify", "fix-sizes")
_REMEDIES = (
    (r"x\.max", "declare-range"),
    (r"0 in", "bound-axes"),
    (r"not \S+\.static|most_shape|dynamic", "fix-axes"),
)
_HEADER = """\
# Probed from {runtime} on {date}, with seed {seed}.
#
# This is evidence and not proof. What was not seen to work is illegal, but a fault that no trial met is
# missing, so convert with `--verify target`. The name after a reason is that of its smallest model.
"""


class Description:
    def __init__(self, name: str, consumer: str | None, evidence: Evidence) -> None:
        self._name, self._consumer, self._evidence = name, consumer, evidence
        self.examples: dict[str, tuple[Experiment, Verdict]] = {}
        """By the names that the reasons give."""
        self.lessons: dict[str, Lesson] = {}
        for operator, observations in sorted(evidence.by_operator.items()):
            if (lesson := learn(operator, list(observations))) is not None:
                self.lessons[operator] = lesson
        self.entries = {operator: self._entry(operator, lesson) for operator, lesson in self.lessons.items()}
        for operator, observations in sorted(evidence.by_operator.items()):
            lesson = self.lessons.get(operator)
            failures = lesson.unsupported if lesson else observations
            self.example(operator, [each for each in failures if each.verdict.word == "wrong"])

        for (source, reader), example in sorted(evidence.false_fusions.items(), key=lambda item: item[0]):
            self.examples[f"{source}_{reader}-1"] = example

    def add_unexplained(self, experiment: Experiment, verdict: Verdict) -> None:
        number = sum(name.startswith("between-nodes-") for name in self.examples) + 1
        self.examples[f"between-nodes-{number}"] = experiment, verdict

    def rules(self, operator: str) -> object:
        """What a conversion reads of an operator's entry."""
        lesson = self.lessons[operator]
        return lesson.types, lesson.constant, [finding.when for finding in lesson.findings]

    def example(self, operator: str, failures: Sequence[Observation]) -> str:
        """Wrong values make the better report, and then the smaller model."""
        shown = [(each.experiment, each.verdict) for each in failures if each.experiment]
        if not shown:
            return ""
        name = f"{operator}-{sum(name.startswith(f'{operator}-') for name in self.examples) + 1}"
        self.examples[name] = min(shown, key=lambda pair: (pair[1].word != "wrong", pair[0].model.ByteSize()))
        return name

    def _entry(self, operator: str, lesson: Lesson) -> dict[str, Any]:
        entry: dict[str, Any] = {}
        if lesson.types:
            entry["types"] = _inline({variable: _types(types) for variable, types in lesson.types.items()})
        if lesson.constant:
            entry["constant"] = _inline(lesson.constant)
        is_moot = self._evidence.static_shapes
        findings = [each for each in lesson.findings if not (is_moot and each.when.endswith(".static"))]
        return entry | (
            {"faults": [self._fault(operator, finding) for finding in findings]} if findings else {}
        )

    def _fault(self, operator: str, finding: Finding) -> CommentedMap:
        fault = CommentedMap(when=finding.when, reason="this form was not seen to work")
        if finding.examples:
            wrong = any(each.verdict.word == "wrong" for each in finding.examples)
            fault["reason"] = "this form gave wrong values" if wrong else "this form did not run"
            fault.yaml_add_eol_comment(self.example(operator, finding.examples), "reason")
        if remedy := next((code for words, code in _REMEDIES if re.search(words, finding.when)), None):
            fault["remedy"] = remedy
        return fault

    def _hazards(self) -> dict[str, Any]:
        hazards: dict[str, Any] = {name: {"reason": why} for name, why in self._evidence.hazards.items()}
        pairs: dict[str, Any] = {}
        for source, reader in sorted(self._evidence.false_fusions):
            pairs.setdefault(source, _inline([])).append(reader)
        reason = "these neighbours failed, and were right with an Identity between them"
        return hazards | ({"false-fusions": {"reason": reason, "pairs": pairs}} if pairs else {})

    def text(self, *, runtime: str, date: str, seed: int) -> str:
        evidence = self._evidence
        named = {
            dtype for lesson in self.lessons.values() for types in lesson.types.values() for dtype in types
        }
        add = self.lessons.get("Add")
        target = {
            "name": self._name,
            "description": printable(runtime),
            **({"consumer": self._consumer} if self._consumer else {}),
            "opset": evidence.opset,
            "max_ir_version": ir_version_of(evidence.opset),
            **({"static_shapes": True} if evidence.static_shapes else {}),
            **({"stops_at_empty": True} if evidence.stops_at_empty else {}),
            "types": _types(add.types["T"] if add else named or evidence.interface_types),
            "interface_types": _types(evidence.interface_types),
            **({"hazards": hazards} if (hazards := self._hazards()) else {}),
            "operators": {operator: entry or None for operator, entry in self.entries.items()},
        }
        has_whole_int64 = (
            add is not None
            and ir.DataType.INT64 in add.types["T"]
            and not any("x.max" in each.when for each in add.findings)
        )
        passes = [
            *_PASSES,
            *["narrow-int64"] * (not has_whole_int64 and ir.DataType.INT32 in named),
            "legalize",
        ]
        yaml, stream = YAML(), io.StringIO()
        yaml.width = 4096
        yaml.indent(sequence=4, offset=2)
        yaml.dump(
            {
                "description": f"For {printable(runtime)}, as probed.",
                "passes": _inline(passes),
                "target": target,
            },
            stream,
        )
        return _HEADER.format(runtime=printable(runtime), date=date, seed=seed) + stream.getvalue()

    def summary(self) -> str:
        findings = [each for lesson in self.lessons.values() for each in lesson.findings if each.examples]
        wrong = sum(verdict.word == "wrong" for _, verdict in self.examples.values())
        operators = f"{len(self.lessons):,} of {counted(len(self._evidence.by_operator), 'operator')}"
        faults = f"{counted(len(findings), 'fault')} and {counted(wrong, 'model')} with wrong values"
        return f"{operators} run at opset {self._evidence.opset}, with {faults}"


def _types(types: Iterable[ir.DataType]) -> Any:
    return _inline(sorted(map(type_name, types)))


def _inline(items: Mapping[str, Any] | Sequence[Any]) -> Any:
    collection = CommentedMap(items) if isinstance(items, Mapping) else CommentedSeq(items)
    collection.fa.set_flow_style()
    return collection
