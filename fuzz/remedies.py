"""Does what a refusal says, as a user would, to see whether that gets any further."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from passes.errors import ConversionError
from passes.obstacle import Obstacle
from passes.remedy import Flag

_SIZE, _BOUNDS, _RANGE, _ROWS = 4, (1, 8), (1, 2), 8
_MOST_ATTEMPTS = 8


def _add(flag: Flag, asked: dict[str, Any]) -> None:
    """With a small number wherever the flag asks for one."""
    name, _, text = flag.value.rpartition("=" if flag.name in ("--dim", "--set") else ":")
    if flag.name in ("--cut-at", "--keep"):
        asked.setdefault(flag.name[2:].replace("-", "_"), []).append(flag.value)
    elif flag.name == "--pad-outputs":
        asked["pad_outputs"] = _ROWS
    elif flag.name == "--set":
        step, option = name.split(".")
        asked.setdefault("options", {}).setdefault(step, {})[option] = int(text) if text.isdigit() else 10**7
    elif flag.name == "--dim":
        asked.setdefault("dims", {})[name] = _BOUNDS if ".." in text else _SIZE
    elif flag.name == "--input-shape":
        sizes = [int(size) if size.isdigit() else _SIZE for size in text.split(",")]
        asked.setdefault("input_shapes", {})[name] = sizes
    elif flag.name == "--input-range":
        asked.setdefault("input_ranges", {})[name] = _RANGE
    else:
        asked.setdefault("input_values", {})[name] = [1] * len(text.split(","))


def _places(obstacles: Sequence[Obstacle]) -> set[tuple[str, str, str]]:
    return {(each.node, each.reason, each.remedy) for each in obstacles}


def dead_end(convert: Callable[[dict[str, Any]], object], error: ConversionError) -> Obstacle | None:
    """The obstacle that comes back as it was once its remedy has been followed, if there is one.

    `convert` takes the keywords of `load_pipeline`. Remedies are followed until one has no flags.
    """
    asked: dict[str, Any] = {}
    for _ in range(_MOST_ATTEMPTS):
        first = error.obstacles[0]
        if first.fix is None or not first.fix.flags:
            return None
        if first.fix.flags[0].name == "--cut-at":
            asked.pop("cut_at", None)
        for flag in first.fix.flags:
            _add(flag, asked)
        try:
            convert(asked)
        except ConversionError as again:
            if _places([first]) <= _places(again.obstacles):
                return first
            error = again
        else:
            return None
    return error.obstacles[0]
