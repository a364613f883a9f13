"""Valid samples of each operator to start from: ONNX's conformance cases, and the nodes of random graphs."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from passes.fuzzing import generate
from passes.probing.conformance import NodeTest
from passes.probing.samples import Sample, samples_in, spelled

_GRAPHS = 150
_MOST_ELEMENTS = 20_000


def seeds_by_operator(tests: Iterable[NodeTest], seed: int) -> dict[str, list[Sample]]:
    found = [
        Sample(name, attributes, (np.zeros((2, 3), np.float32),), frozenset(), (True,))
        for name in ("RandomNormalLike", "RandomUniformLike")
        for attributes in ({}, {"dtype": ir.AttrInt64("dtype", ir.DataType.FLOAT)})
    ]
    for test in tests:
        if len(test.proto.graph.node) == 1 and len(own := list(samples_in(test.proto, test.feeds))) == 1:
            is_same = own[0].operator == test.proto.graph.node[0].op_type
            found.append(replace(own[0], expected=test.expected if is_same else None))
    for number in range(_GRAPHS):
        case = generate(seed * _GRAPHS + number, tiny=number % 5 == 0, opset=(18, 21)[number % 2])
        found += samples_in(case.proto(), {name: tensor.array for name, tensor in case.tensors.items()})
    grouped: dict[str, list[Sample]] = {}
    for sample in found:
        if sample.feeds and all(array.size <= _MOST_ELEMENTS for array in sample.feeds.values()):
            grouped.setdefault(sample.operator, []).append(sample)
    return {name: sorted(grouped[name], key=_oddness) for name in sorted(grouped)}


def _oddness(sample: Sample) -> tuple[bool, bool, int]:
    """The most ordinary come first: float32 matrices or images, with few options."""
    x = next(iter(sample.feeds.values()))
    return x.dtype != np.float32, x.ndim < 2 or x.size < 4, len(sample.attributes)


def most_varied(samples: Sequence[Sample], count: int, opset: int) -> list[Sample]:
    """Of those that the opset can express: the first, and then each time the one with most new traits."""
    traits = {sample: sample.traits() for sample in samples}
    chosen, seen = list[Sample](), set[Hashable]()
    while traits and len(chosen) < count:
        best = max(traits, key=lambda sample: len(traits[sample] - seen)) if chosen else next(iter(traits))
        if not (news := traits.pop(best) - seen):
            break
        if (model := best.model()) is not None and spelled(model, opset) is not None:
            seen |= news
            chosen.append(best)
    return chosen
