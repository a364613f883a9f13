"""What the passes of one run share. It travels in `model.meta`, so there is no global state."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import onnx_ir as ir

    from ir_tools.inference import Inference
    from ir_tools.ranges import RangeAnalysis
    from passes.obstacle import Obstacle

CONTEXT_KEY = "passes.context"

NoteKind = Literal["assumption", "approximation", "repair", "warning", "cost", "kept", "interface"]


@dataclass(frozen=True)
class Rewrite:
    """One node that a pass replaced or removed."""

    node: str
    operator: str
    rule: str
    reason: str
    nodes_added: int = 0


@dataclass(frozen=True)
class Note:
    """Something that the user should know about the result."""

    kind: NoteKind
    text: str


@dataclass(frozen=True)
class TensorSize:
    """How large a tensor gets, and how it is held."""

    name: str
    peak: float | None
    """Its bound, or else the most that it was seen to reach. None if there is neither."""
    proven: bool
    exponent: int | None
    """It is held in half precision, divided by 2 to this power. None if it stays in float32."""
    reason: str = ""
    """Why it stays."""


@dataclass(frozen=True)
class HalfPrecision:
    """What `to-float16` made of a model."""

    dtype: str
    limit: float
    share: float
    """Of the multiplications, from 0 to 1."""
    error: float | None
    """The RMS error of the worst output, over that output's RMS. None if the model was not run."""
    inputs: str
    """What the error was measured on."""
    proven: int
    measured: int
    """With `proven`, the tensors that were put into half precision."""
    worst: Sequence[TensorSize]
    layers: Sequence[TensorSize]
    """The result of each layer, in order."""


@dataclass(frozen=True)
class CpuFallback:
    """What a provider for a device would leave to the CPU, of the model as it was given."""

    nodes: Sequence[Obstacle]
    """Those that read data."""
    size_nodes: int
    copies_to_cpu: int
    """Each makes the run wait for the device."""
    copies_to_device: int


@dataclass
class Attempt:
    """An operator that had to be lowered, with the rules that were tried; or a rule, with such operators."""

    subject: str
    outcome: str
    steps: list[Attempt] = field(default_factory=list)


@dataclass
class FoldBudget:
    """How much folding may still add to the model. Every pass of a run draws on the same budget."""

    per_fold: int = 1_000_000
    total: int = 16_000_000


@dataclass
class Context:
    """The user's declarations going in, and the record of what the passes did coming out."""

    has_target: bool = False
    input_ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    axis_bounds: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    written_names: frozenset[str | None] = frozenset()
    """Of the values in the user's model. No other name means anything to the user."""
    samples: Sequence[str] = ()
    """The .npz files of real inputs that the user gave to the whole run."""
    fold_budget: FoldBudget = field(default_factory=FoldBudget)
    fuses: bool = False
    """Whether `simplify` has fused layers, so that `legalize` is to fuse what it builds too."""
    has_delicate_nodes: bool = False
    """Whether a workaround has written nodes that a simplification would take for no-ops."""

    splits_off_costly: bool = False
    """Whether a node with a costly lowering is refused, so that it goes to another stage."""
    why_unpadded: str = ""
    """What kept `fix-sizes` from fixing every size."""

    explained: str | None = None
    """The node whose lowering is to be recorded in `explanation`."""
    explanation: list[Attempt] = field(default_factory=list)
    rewrites: list[Rewrite] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    proven_ranges: dict[str, tuple[int, int]] = field(default_factory=dict)
    half_precision: HalfPrecision | None = None

    def ranges(self, graph: ir.Graph, inference: Inference) -> RangeAnalysis:
        """An analysis that starts from the declarations."""
        from ir_tools.ranges import RangeAnalysis

        return RangeAnalysis.from_declarations(graph, inference.contents, self.input_ranges, self.axis_bounds)

    def note(self, kind: NoteKind, text: str) -> None:
        if (note := Note(kind, text)) not in self.notes:
            self.notes.append(note)
