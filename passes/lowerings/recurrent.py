"""RNN, GRU and LSTM, written out step by step. The input's share of every step is one product."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ir_tools.dtypes import INT64
from ir_tools.ranges.sizes import LONGEST_AXIS
from passes.declined import Declined
from passes.lowerings.layout import pad_axis
from passes.lowerings.named_activations import PARAMETERS, activated
from passes.rewriting import remedies
from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr
from passes.rewriting.rule import lowering

Activation = Callable[[Expr], Expr]
Product = Callable[[Expr, Expr, int], Expr]
"""Of some rows and the weights of the direction with that number."""

_DEFAULT_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}


def _activations(op_type: str, attributes: dict[str, Any]) -> Iterator[Activation]:
    """Each takes the next alpha and the next beta, if it has any use for them."""
    given = {key: iter(attributes.get(f"activation_{key}") or ()) for key in ("alpha", "beta")}
    spellings = {name.lower(): name for name in PARAMETERS}
    for written in attributes.get("activations") or _DEFAULT_ACTIVATIONS[op_type] * 2:
        name = spellings.get(written.lower(), written)
        parameters = {key: next(given[key], None) for key in given if key in PARAMETERS.get(name, ())}
        yield functools.partial(activated, name=name, given=parameters)


@dataclass
class _Cell:
    """One direction's parameters. `step` takes the input's share and the states, and gives the next ones."""

    hidden: int
    direction: int
    products: tuple[Product, Product]
    recurrence: Expr
    late_bias: Expr | None
    peepholes: Expr | None
    activations: list[Activation]
    attributes: dict[str, Any]

    def gate(self, x: Expr, index: int, count: int = 1) -> Expr:
        return x.slice(-1, index * self.hidden, (index + count) * self.hidden)

    def activate(self, which: int, x: Expr) -> Expr:
        limit = self.attributes.get("clip")
        return self.activations[which](x.clip(-limit, limit) if limit else x)

    def rnn(self, x: Expr, h: Expr) -> list[Expr]:
        return [self.activate(0, x + h @ self.recurrence)]

    def gru(self, x: Expr, h: Expr) -> list[Expr]:
        gates = self.activate(0, self.gate(x, 0, 2) + h @ self.gate(self.recurrence, 0, 2))
        update, reset, weights = self.gate(gates, 0), self.gate(gates, 1), self.gate(self.recurrence, 2)
        if self.attributes["linear_before_reset"]:
            recalled = reset * (h @ weights if self.late_bias is None else h @ weights + self.late_bias)
        else:
            recalled = (reset * h) @ weights
        return [(1 - update) * self.activate(1, self.gate(x, 2) + recalled) + update * h]

    def lstm(self, x: Expr, h: Expr, c: Expr) -> list[Expr]:
        total = x + self.products[1](h, self.recurrence, self.direction)
        shared = self.activate(0, self.gate(total, 0, 3)) if self.peepholes is None else None

        def gate(index: int, state: Expr) -> Expr:
            if self.peepholes is None:
                return self.gate(shared, index)  # type: ignore[arg-type]
            return self.activate(0, self.gate(total, index) + self.gate(self.peepholes, index) * state)

        admit = gate(0, c)
        keep = 1 - admit if self.attributes["input_forget"] else gate(2, c)
        c = keep * c + admit * self.activate(1, self.gate(total, 3))
        return [gate(1, c) * self.activations[2](c), c]


def _share_of_input(x: Expr, w: Expr, bias: Expr | None, cell: _Cell) -> Expr:
    share = cell.products[0](x, w.transpose(1, 0), cell.direction)
    if bias is None:
        return share
    width = w.length(0)
    recurrent = bias.slice(0, width)
    if cell.attributes.get("linear_before_reset"):
        cell.late_bias = cell.gate(recurrent, 2)
        recurrent = x.op.Pad(cell.gate(recurrent, 0, 2), [0, cell.hidden])
    return share + (bias.slice(0, 0, width) + recurrent)


def _plain_product(rows: Expr, matrix: Expr, direction: int) -> Expr:
    return rows @ matrix


@lowering("RNN", "GRU", "LSTM")
def unrolled_recurrence(op: Builder, *operands: Any, **attributes: Any) -> list[Expr | None]:
    padded: list[Any] = [*operands, None, None][: max(len(operands), 5)]
    return unrolled(op, op.node.op_type, (_plain_product, _plain_product), *padded, **attributes)


def _up_to_the_bound(x: Expr, count: Expr, lengths: Expr | None) -> tuple[Expr, Expr]:
    """With as many steps as there may be, and each sample's own number of them."""
    op = x.op
    if count.range.high >= LONGEST_AXIS:
        remedy = remedies.fix_axes(op.rewriter.model.graph, bounds_will_do=True)
        raise Declined("the number of its steps has no bound", remedy)
    op.check_unroll(most := max(int(count.range.high), 1))
    return pad_axis(x, 0, 0, 1).take(op.Min(op.iota(most, INT64), count)), lengths or count


def unrolled(
    op: Builder,
    op_type: str,
    products: tuple[Product, Product],
    x: Expr,
    w: Expr,
    r: Expr,
    bias: Expr | None,
    lengths: Expr | None,
    *more: Expr | None,
    direction: str,
    layout: int,
    **attributes: Any,
) -> list[Expr | None]:
    """`products` multiply by the input's weights and, in an LSTM, by the recurrent ones."""
    hidden = r.length(2)
    *initial, peepholes = [*more, None, None, None][:3]
    initial = initial[: 2 if op_type == "LSTM" else 1]
    x = x.transpose(1, 0, 2) if layout else x
    if isinstance(count := x.dim(0), Expr):
        x, lengths = _up_to_the_bound(x, count, lengths)
    steps, activations = x.length(0), _activations(op_type, attributes)
    op.check_unroll(steps)
    if lengths is not None and lengths.range.low >= steps:
        lengths = None
    sequences, finals = [], []
    for d, backward in enumerate({"forward": [False], "reverse": [True]}.get(direction, [False, True])):
        chosen = [next(activations) for _ in _DEFAULT_ACTIVATIONS[op_type]]
        recurrence, peeps = r.take(d).transpose(1, 0), peepholes and peepholes.take(d)
        cell = _Cell(hidden, d, products, recurrence, None, peeps, chosen, attributes)
        shares = _share_of_input(x, w.take(d), bias and bias.take(d), cell)
        states = [x.like([[0]]).expand(x.dim(1), hidden) if s is None else s.take(d, layout) for s in initial]
        outputs = {}
        for t in reversed(range(steps)) if backward else range(steps):
            following = getattr(cell, op_type.lower())(shares.take(t), *states)
            outputs[t] = following[0]
            if lengths is not None:  # Past its end a sample keeps its state and puts out zeros.
                active = (lengths.assume(0, steps).cast(INT64) > t).unsqueeze(1)
                outputs[t] = op.Where(active, following[0], 0)
                following = [op.Where(active, new, old) for new, old in zip(following, states, strict=True)]
            states = following
        if lengths is not None and lengths.range.low < 1:
            states = [op.Where((lengths > 0).unsqueeze(1), state, 0) for state in states]
        finals.append(states)
        if op.wants(0):
            sequences.append(op.stack([outputs[t] for t in range(steps)], layout))
    y = op.stack(sequences, 1 + layout) if sequences else None
    y = y.slice(layout, 0, count) if y is not None and isinstance(count, Expr) else y
    return [y, *(op.stack(states, layout) for states in zip(*finals, strict=True))]
