"""The terms of an Einsum's equation."""

from __future__ import annotations


def axis_labels(term: str, rank: int) -> list[str]:
    """One label for each axis. Those of an ellipsis count from its end, as they broadcast."""
    head, ellipsis, tail = term.partition("...")
    count = rank - len(head) - len(tail) if ellipsis else 0
    return [*head, *(f".{n}" for n in reversed(range(count))), *tail]
