"""Builds one random graph from a seed."""

from __future__ import annotations

import numpy as np

from passes.fuzzing.case import BATCH, OTHER_BATCH, Case
from passes.fuzzing.draft import Draft, Rejected
from passes.fuzzing.recipes import RECIPES

FEWEST_NODES, MOST_NODES = 3, 15
# Every opset, and more often those that exporters write.
_OPSETS = (*range(7, 29), 11, 12, 13, 13, 14, 17, 17, 18, 18, 20, 21, 23)


def generate(
    seed: int, *, dynamic: bool = False, inner: bool = False, tiny: bool = False, opset: int | None = None
) -> Case:
    """The same seed gives the same graph. With `dynamic`, inputs have a symbolic batch axis.

    With `inner` the symbolic axis is a later one, such as a length or a height, which operators change.
    With `tiny`, most axes have length 1 and many tensors are scalars, which kernels treat apart.
    """
    random = np.random.default_rng(seed)
    float_type = "float16" if random.random() < 0.12 else "float32"
    draft = Draft(random, opset or int(random.choice(_OPSETS)), float_type, dynamic=dynamic or inner)
    draft.tiny = tiny
    if inner:
        size = draft.choose(1, 4, 5, 6, 7, 8)
        draft.inner_sizes = size, size + draft.choose(3, 4, 6)
    wanted = draft.integer(FEWEST_NODES, MOST_NODES - 2)
    while len(draft.nodes) < wanted:
        nodes, tensors = list(draft.nodes), dict(draft.tensors)
        try:
            draft.choose(*RECIPES)(draft)
            if len(draft.nodes) > MOST_NODES:
                raise Rejected
        except Rejected:
            draft.nodes, draft.tensors = nodes, tensors
    drawn = (name for node in draft.nodes for name in node.output if draft.chance(0.15))
    exposed = frozenset(name for name in drawn if draft.tensors[name].origin != "hidden")
    sizes = draft.inner_sizes or (BATCH, OTHER_BATCH)
    return Case(draft.opset, draft.nodes, draft.tensors, exposed, sizes, declares_ranges=draft.chance(0.9))


def generate_any(seed: int, *, may_be_dynamic: bool) -> Case:
    """Takes each kind of graph in turn."""
    kinds = [{}, {}, {}, {"tiny": True}, *[{"dynamic": True}, {"inner": True}] * 2 * may_be_dynamic]
    return generate(seed, **kinds[seed % len(kinds)])
