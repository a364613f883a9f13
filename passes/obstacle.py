"""What stands between a model and a target, as data."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from passes.remedy import Remedy


class Code(enum.StrEnum):
    """The values are stable. docs/codes.md lists them."""

    MISSING_OPERATOR = "missing-operator"
    ELEMENT_TYPE = "element-type"
    NEEDS_CONSTANT = "needs-constant"
    DYNAMIC_SIZE = "dynamic-size"
    SIZE_FROM_DATA = "size-from-data"
    TARGET_FAULT = "target-fault"
    HAZARD = "hazard"
    COSTLY = "costly"
    OPSET = "opset"
    LOCAL_FUNCTION = "local-function"
    NOT_A_TENSOR = "not-a-tensor"
    INVALID_NODE = "invalid-node"
    INVALID_RESULT = "invalid-result"
    CACHE = "cache"
    FILE_TOO_LARGE = "file-too-large"
    VERIFICATION_FAILED = "verification-failed"
    INTERNAL_ERROR = "internal-error"


@dataclass(frozen=True, kw_only=True)
class Obstacle:
    """One node, input or output that the target cannot take."""

    node: str
    """The node's name, or the value's name when `operator` is "input" or "output"."""
    operator: str
    reason: str
    remedy: str = ""
    origin: str = ""
    """The source module that the exporter recorded for the node, if any."""
    code: Code = Code.TARGET_FAULT
    detail: str = ""
    """What holds of this node alone, such as why no lowering helped. It is added to the reason."""
    fix: Remedy | None = None
    """The remedy as data, from which its text is made."""

    def __post_init__(self) -> None:
        if self.detail:
            object.__setattr__(self, "reason", f"{self.cause}; {self.detail}")
        if self.fix is not None:
            object.__setattr__(self, "remedy", str(self.fix))

    @property
    def cause(self) -> str:
        """The part of the reason that like obstacles share."""
        return self.reason.removesuffix(f"; {self.detail}")

    def __str__(self) -> str:
        remedy = f" {self.remedy}" if self.remedy else ""
        return f"{self.operator} {self.node!r}: {self.reason}.{remedy}"


@dataclass(frozen=True)
class Cause:
    """Obstacles that share an operator and a cause."""

    operator: str
    reason: str
    obstacles: Sequence[Obstacle]

    def particulars(self, obstacle: Obstacle) -> str:
        """Where the obstacle came from, and what its reason adds to the shared one."""
        origin = f", from {obstacle.origin}" if obstacle.origin else ""
        return f"{origin}: {obstacle.detail}" if obstacle.reason != self.reason else origin


def group_by_cause(obstacles: Iterable[Obstacle]) -> list[Cause]:
    groups: dict[tuple[str, str], list[Obstacle]] = {}
    for obstacle in obstacles:
        groups.setdefault((obstacle.operator, obstacle.cause), []).append(obstacle)
    return [
        Cause(operator, members[0].reason if len({m.reason for m in members}) == 1 else cause, members)
        for (operator, cause), members in groups.items()
    ]
