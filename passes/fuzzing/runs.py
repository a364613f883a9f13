"""The inputs that a case is run on: other sizes, 0 and 1 among them, and extreme values."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from passes.fuzzing.case import Case, Tensor
from passes.fuzzing.conditioning import agrees, is_defined_on, nudge, rounds
from passes.fuzzing.evaluation import NotRunnable, Values, node_runner

_EXTREME_SHARE = 0.2


@dataclass(frozen=True)
class Run:
    label: str
    feeds: Values
    expected: list[np.ndarray]
    defined: list[np.ndarray | None]
    """Which elements of each output rounding cannot change. None where not even its shape is sure."""

    @classmethod
    def of_everything(cls, feeds: Values, expected: list[np.ndarray]) -> Run:
        return cls("as drawn", feeds, expected, [np.ones(array.shape, bool) for array in expected])


def runs(case: Case) -> Iterator[Run]:
    """Those that the original accepts."""
    if not case.epsilon:
        yield Run.of_everything(case.feeds, [tensor.array for tensor in case.outputs])
    try:
        runners = [node_runner(case, node) for node in case.nodes]
    except NotRunnable:
        return
    random = np.random.default_rng(len(case.tensors))
    for label, feeds in _other_feeds(case, random):
        tracks, unsure = [dict(feeds) for _ in range(3)], set[str]()
        try:
            for node, run in zip(case.nodes, runners, strict=True):
                reads = case.reads_of(node)
                operands = [tracks[0].get(name, case.tensors[name].array) for name in reads]
                results = run(tracks[0])
                if not unsure.isdisjoint(reads) or not is_defined_on(node, operands, results):
                    unsure.update(node.output)
                    sides = [results, results]
                else:
                    sides = [run(track) for track in tracks[1:]]
                for name, exact, up, down in zip(node.output, results, *sides, strict=True):
                    if not up.shape == down.shape == exact.shape:
                        raise NotRunnable
                    moved = (
                        nudge(random, up, down, case.epsilon) if rounds(node.op_type, exact) else (up, down)
                    )
                    tracks[0][name], (tracks[1][name], tracks[2][name]) = exact, moved
        except NotRunnable:
            continue
        values = [[track[tensor.name] for track in tracks] for tensor in case.outputs]
        defined = [
            None if t.name in unsure else agrees(exact, up, down, case.epsilon)
            for t, (exact, up, down) in zip(case.outputs, values, strict=True)
        ]
        yield Run(label, feeds, [exact for exact, *_ in values], defined)


def _other_feeds(case: Case, random: np.random.Generator) -> Iterator[tuple[str, Values]]:
    inputs = case.inputs
    if case.epsilon:  # It was drawn to be steady in float32 only.
        yield "as drawn", case.feeds
    if any(tensor.shape != tensor.rebatched.shape for tensor in inputs):
        for size in {case.sizes[1], 1, 0} - {case.sizes[0]}:
            shapes = [tensor.shape_at(size, case.sizes) for tensor in inputs]
            if all(min(shape, default=0) >= 0 for shape in shapes):
                feeds = {t.name: np.resize(t.rebatched, s) for t, s in zip(inputs, shapes, strict=True)}
                yield f"at size {size}", feeds
    yield (
        "with ties",
        {t.name: np.asarray(np.round(t.array)) if t.dtype.kind == "f" else t.array for t in inputs},
    )
    if not case.epsilon:  # Half precision holds what is declared, or else what is plausible.
        yield "with extremes", {tensor.name: _with_extremes(tensor, case, random) for tensor in inputs}


def _with_extremes(tensor: Tensor, case: Case, random: np.random.Generator) -> np.ndarray:
    if tensor.dtype.kind == "f":
        largest = np.finfo(tensor.dtype).max
        extremes = [0, 90, -90, *((np.inf, -np.inf, largest, -largest) if random.random() < 0.7 else ())]
    elif tensor.dtype.kind == "b":
        return np.full(tensor.shape, random.random() < 0.5)
    else:
        limits = np.iinfo(tensor.dtype)
        extremes = [*case.input_ranges.get(tensor.name, (limits.min, limits.max))]
    drawn = random.choice(np.array(extremes, tensor.dtype), tensor.shape)
    return np.where(random.random(tensor.shape) < _EXTREME_SHARE, drawn, tensor.array)
