"""What the user can do about an obstacle, as data. Its text is made last."""

from __future__ import annotations

import enum
import shlex
from dataclasses import dataclass, replace


class Action(enum.StrEnum):
    """The values are stable. docs/codes.md lists them."""

    FIX_AXES = "fix-axes"
    BOUND_AXES = "bound-axes"
    DECLARE_RANGE = "declare-range"
    NARROW_RANGE = "narrow-range"
    RAISE_LIMIT = "raise-limit"
    FIX_INPUT = "fix-input"
    PAD_OUTPUTS = "pad-outputs"
    CUT_OFF = "cut-off"
    KEEP = "keep"
    SPLIT_OFF = "split-off"
    ADD_LOWERING = "add-lowering"
    REPORT_BUG = "report-bug"
    ADVICE = "advice"


STATED_BY_TARGETS = (
    Action.FIX_AXES,
    Action.BOUND_AXES,
    Action.DECLARE_RANGE,
    Action.SPLIT_OFF,
    Action.ADD_LOWERING,
)
"""Those that a fault's `remedy` can name."""


@dataclass(frozen=True)
class Flag:
    name: str
    value: str
    """With capitals where the user must put a number."""

    def __str__(self) -> str:
        return f"{self.name} {shlex.quote(self.value)}"


TRACEBACK_VARIABLE = "PASSES_TRACEBACK"

_WORDING = {
    Action.FIX_AXES: "Add {flags}.",
    Action.BOUND_AXES: "Add {flags}.",
    Action.DECLARE_RANGE: "Add {flags}.",
    Action.NARROW_RANGE: "Declare a narrower {flags}, or compute this value outside the model.",
    Action.RAISE_LIMIT: "Raise the limit with {flags}.",
    Action.FIX_INPUT: "If it is the same in every run, add {flags}.",
    Action.PAD_OUTPUTS: "Add {flags} for outputs of N rows, each with its count.",
    Action.CUT_OFF: "Add {flags} to end the model before it.",
    Action.KEEP: "If your runtime has a kernel for it, such as a plugin, add {flags}.",
    Action.SPLIT_OFF: "Move this part out of the model, or run it on another backend.",
    Action.ADD_LOWERING: "Export the model without this operator, or add a lowering for it with a plugin.",
    Action.REPORT_BUG: f"Please report it, with the output of a run that has {TRACEBACK_VARIABLE}=1 set.",
}


@dataclass(frozen=True)
class Remedy:
    code: Action
    flags: tuple[Flag, ...] = ()
    """What to add to the command line."""
    advice: str = ""
    """A rule's or a target's own words, in place of the usual ones."""
    otherwise: Remedy | None = None
    """For whom this one does not suit."""

    @property
    def declares_something(self) -> bool:
        return self.code in (Action.FIX_AXES, Action.BOUND_AXES, Action.DECLARE_RANGE)

    def choices(self) -> list[Remedy]:
        return [self, *(self.otherwise.choices() if self.otherwise else ())]

    def __str__(self) -> str:
        own = self.advice or _WORDING[self.code].format(flags=" ".join(map(str, self.flags)))
        return f"{own} Or {(rest := str(self.otherwise))[0].lower()}{rest[1:]}" if self.otherwise else own


def first_of(*remedies: Remedy | None) -> Remedy | None:
    """One remedy that offers the others in turn."""
    chain = None
    for remedy in reversed([choice for each in remedies if each for choice in each.choices()]):
        chain = replace(remedy, otherwise=chain)
    return chain


def advice(text: Remedy | str | None) -> Remedy | None:
    return (Remedy(Action.ADVICE, advice=text) if text else None) if isinstance(text, str) else text


def raise_limit(option: str, value: object = "MORE") -> Remedy:
    return Remedy(Action.RAISE_LIMIT, (Flag("--set", f"legalize.{option}={value}"),))
