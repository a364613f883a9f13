"""The record of a run or a check. Its fields are the keys of the JSON report."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from passes.context import Attempt, CpuFallback, HalfPrecision, Note, Rewrite
from passes.obstacle import Code, Obstacle

FORMAT_VERSION = 1


@dataclass(frozen=True)
class ModelSummary:
    nodes: int
    bytes: int | None
    """The size when saved. None for a model that was refused."""
    operators: Mapping[str, int]
    inputs: Mapping[str, str]
    """The type and shape of each, such as `int64[batch,16]`."""
    outputs: Mapping[str, str]


@dataclass(frozen=True)
class Estimate:
    """From shapes alone, with a guess for each dynamic size."""

    work: int
    """Operations, and elements that are copied."""
    largest: int
    """The elements of the largest tensor."""


@dataclass(frozen=True)
class InterfaceChange:
    kind: str
    """Either "input" or "output"."""
    name: str
    before: str
    after: str


@dataclass(frozen=True)
class PassRecord:
    name: str
    seconds: float
    modified: bool
    nodes_before: int
    nodes_after: int
    rewrites: Sequence[Rewrite]


@dataclass(frozen=True)
class StageSummary:
    """One stage of a partitioned model."""

    backend: str
    nodes: int
    bytes: int
    arithmetic: int
    """An estimate, in operations."""
    share: float
    """Of the arithmetic of all stages, from 0 to 1."""
    causes: Sequence[str] = ()
    """The operators, inputs and outputs in it that the target refuses."""


@dataclass(frozen=True)
class Neighbor:
    """A node, input or output near an obstacle."""

    name: str
    operator: str
    layer: int
    """Steps from the obstacle: negative toward the inputs, positive toward the outputs."""


@dataclass(frozen=True)
class Neighborhood:
    """The graph around an obstacle, which is the first of `nodes`."""

    nodes: Sequence[Neighbor]
    edges: Sequence[tuple[int, int, str]]
    """The positions in `nodes` of a producer and a consumer, and the type of the value between them."""


@dataclass(kw_only=True)
class ReportData:
    """What a pipeline did to a model, and what stood in its way."""

    pipeline: str
    target: str | None
    source: str | None = None
    """The model's path, if it came from a file."""
    before: ModelSummary
    after: ModelSummary
    estimates: dict[str, Estimate] = field(default_factory=dict)
    """Under "before" and "after". Empty unless the pipeline has `infer-types`, and converts the model."""
    interface_changes: list[InterfaceChange] = field(default_factory=list)
    interface_map: dict[str, dict[str, str]] = field(default_factory=dict)
    """Under "feeds" and "results": for each input and output of the result, its name in the original."""
    passes: list[PassRecord] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    proven_ranges: dict[str, tuple[int, int]] = field(default_factory=dict)
    obstacles: list[Obstacle] = field(default_factory=list)
    """What the pipeline cannot fix."""
    fixable: list[Obstacle] = field(default_factory=list)
    """What the target cannot take as it is, but the pipeline fixes. Only `check` fills this in."""
    undecided: list[Obstacle] = field(default_factory=list)
    """What cannot be tried until the `obstacles` are gone. Only `check` fills this in."""
    neighborhoods: dict[str, Neighborhood] = field(default_factory=dict)
    """By the obstacle's node."""
    verification: list[str] = field(default_factory=list)
    stages: list[StageSummary] = field(default_factory=list)
    """Empty unless the model was partitioned."""
    explanation: list[Attempt] = field(default_factory=list)
    """The rules that were tried on the node that `check` was asked to explain."""
    half_precision: HalfPrecision | None = None
    cpu_fallback: CpuFallback | None = None
    """Only `check` fills this in, for a target that falls back on the CPU."""

    @property
    def ok(self) -> bool:
        return not self.obstacles

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, "ok": self.ok, **dataclasses.asdict(self)}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=1, default=int) + "\n"


def failed_verification(report: ReportData) -> Obstacle | None:
    return next(
        (obstacle for obstacle in report.obstacles if obstacle.code == Code.VERIFICATION_FAILED), None
    )
