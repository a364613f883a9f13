"""Tells which lowerings multiply work, memory, nodes or file size, and what the user can do about it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import onnx_ir as ir

from ir_tools import operators
from ir_tools.constants import tensor_of
from ir_tools.costs import cost_of
from passes.remedy import Action, Flag, Remedy
from passes.rewriting.names import operator_name
from passes.targets.files import fallback_target
from passes.targets.target import Target
from passes.wording import format_bytes

_MANY_NODES, _TOO_MANY_NODES = 200, 1000
_WORK, _MEMORY, _FILE = (30, 20_000_000), (16, 4_000_000), (4, 1_000_000)
"""The factor from which each is worth a line, and the amount below which it never is."""


class Price(NamedTuple):
    weight: int
    text: str
    """What follows the operator's name."""
    is_steep: bool
    """Whether another stage would be cheaper."""


def price_of(node: ir.Node, replacement: Sequence[ir.Node], steps: int) -> Price | None:
    """None for a replacement that costs about what the node did. `steps` are those that it writes out."""
    after = cost_of(replacement)
    before, parts = cost_of([node]), []
    if after.nodes >= _MANY_NODES:
        parts.append(f"is unrolled over {steps:,} steps, into" if steps > 1 else "becomes")
        parts[0] += f" {after.nodes:,} nodes"
    is_steep = after.nodes >= _TOO_MANY_NODES
    if _multiplies(before.work, after.work, *_WORK):
        parts.append(f"takes about {after.work // max(before.work, 1):,} times the work")
        is_steep = True
    if _multiplies(before.largest, after.largest, *_MEMORY):
        parts.append(f"needs a tensor of {after.largest:,} elements")
        is_steep = True
    if _multiplies(_stored_bytes(node), after.file_bytes, *_FILE):
        parts.append(f"adds {format_bytes(after.file_bytes)} to the file")
    return Price(after.weight, " and ".join(parts), is_steep) if parts else None


def _multiplies(before: int, after: int, factor: int, least: int) -> bool:
    return after >= max(before * factor, least)


def _stored_bytes(node: ir.Node) -> int:
    lists = (a.value for a in node.attributes.values() if isinstance(a.value, list | tuple))
    tensors = (tensor_of(value) for value in node.inputs)
    return 4 * sum(map(len, lists)) + sum(tensor.nbytes for tensor in tensors if tensor is not None)


class Bill:
    """One line for each operator, about the costliest of its nodes."""

    def __init__(self) -> None:
        self._prices: dict[str, list[Price]] = {}

    def add(self, node: ir.Node, price: Price) -> None:
        self._prices.setdefault(operator_name(node), []).append(price)

    def lines(self, target: Target, *, is_padded: bool) -> Iterator[str]:
        could_loop = target.has("Loop") and not is_padded
        for operator, prices in self._prices.items():
            which = f", in the costliest of {len(prices):,}" if len(prices) > 1 else ""
            yield f"{operator} {max(prices).text}{which}. {_remedy(operator, target, could_loop)}"


def _remedy(operator: str, target: Target, could_loop: bool) -> str:
    if operator in operators.DATA_DEPENDENT_SIZES and could_loop:
        return f"{Remedy(Action.PAD_OUTPUTS, (Flag('--pad-outputs', 'N'),))} It can then be a Loop."
    if operator in fallback_target(target).operators:
        return "With --partition it can run on the CPU."
    return "With --cut-at the model can end before it."
