"""The list that the generator draws recipes from."""

from __future__ import annotations

from collections.abc import Callable

from passes.fuzzing.case import Tensor
from passes.fuzzing.draft import Draft

Recipe = Callable[[Draft], object]

RECIPES: list[Recipe] = []


def recipe(weight: int = 1) -> Callable[[Recipe], Recipe]:
    def register(function: Recipe) -> Recipe:
        RECIPES.extend([function] * weight)
        return function

    return register


def sometimes_twice(d: Draft, build: Callable[[], Tensor]) -> Tensor:
    """Nodes with equal shapes and other attributes show a consumer that caches kernels by shape alone."""
    if d.chance(0.3):
        build()
    return build()
