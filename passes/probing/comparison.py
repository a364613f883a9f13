"""`--against`: where the evidence contradicts an existing description."""

from __future__ import annotations

from collections.abc import Iterator

import onnx_ir as ir

from passes.context import Context
from passes.legalization.diagnosis import diagnose
from passes.obstacle import Code
from passes.probing.description import Description
from passes.probing.evidence import Evidence, Observation
from passes.probing.experiments import Experiment
from passes.probing.facts import NAN_IS_NEEDED
from passes.targets.target import Target
from passes.wording import first_few

_MOST_NAMED = 40


def _is_legal(experiment: Experiment, target: Target) -> bool:
    """With no range declared for a float, and that of its elements for an integer."""
    integers = {name: x for name, x in experiment.feeds.items() if x.dtype.kind in "iu" and x.size}
    context = Context(input_ranges={name: (int(x.min()), int(x.max())) for name, x in integers.items()})
    obstacles = diagnose(ir.from_proto(experiment.model), context, target)
    return all(each.code == Code.OPSET and each.operator == "graph" for each in obstacles)


def _lost_nan(observation: Observation) -> bool:
    """Where no node looks for it, which is not promised."""
    return any(fact.text.startswith(NAN_IS_NEEDED) for fact in observation.facts)


def differences(evidence: Evidence, description: Description, target: Target) -> Iterator[str]:
    """The failing models that `target` allows are added to the description's examples."""
    gained, is_quiet = [], True
    for operator, observations in sorted(evidence.by_operator.items()):
        tried = [(each, each.experiment) for each in observations if each.experiment]
        failed = [
            (each, experiment) for each, experiment in tried if not each.is_right and not _lost_nan(each)
        ]
        missed = [each for each, experiment in failed if _is_legal(experiment, target)]
        if missed:
            name, is_quiet = description.example(operator, missed), False
            verdict = description.examples[name][1]
            what = "gives wrong values" if verdict.word == "wrong" else "is refused"
            yield f"- {operator} {what} in a form that {target.name} allows [{name}]: {verdict.detail:.200}"
        if operator in description.lessons and not target.has(operator):
            gained.append(operator)
    if gained:
        yield f"+ {target.name} does without these, which work in some form: {first_few(gained, _MOST_NAMED)}"
    elif is_quiet:
        yield f"nothing contradicts {target.name}"
