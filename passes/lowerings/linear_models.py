"""Linear models and support vector machines of ai.onnx.ml."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from ir_tools.dtypes import FLOAT32
from ir_tools.operators import CLASSICAL
from passes.declined import require
from passes.lowerings.bodies import Trip, repeat
from passes.lowerings.scores import best_label, float_rows, label_at, numbered, transformed, two_classes
from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr
from passes.rewriting.rule import lowering

Floats = list[float]

_WIDEST_EXPONENT = 30
"""Up to here, the squares in a distance that is multiplied out cancel to within 1e-5."""
MOST_SWEEPS = 12
_LEAST_CHANCE = 1e-7


def _linear(x: Expr, coefficients: Floats, count: int, intercepts: Any) -> Expr:
    y = float_rows(x) @ np.reshape(coefficients, (count, -1)).T
    return y + np.array(intercepts) if intercepts else y


@lowering("LinearRegressor", domain=CLASSICAL)
def linear_regressor(
    op: Builder,
    x: Expr,
    *,
    coefficients: Floats,
    intercepts: Floats | None,
    targets: int,
    post_transform: str,
) -> Expr:
    fitting = intercepts if len(intercepts or ()) == targets else None
    return transformed(_linear(x, coefficients, targets, fitting), post_transform)


@lowering("LinearClassifier", domain=CLASSICAL)
def linear_classifier(
    op: Builder,
    x: Expr,
    *,
    coefficients: Floats,
    intercepts: Floats,
    classlabels_ints: list[int] | None,
    post_transform: str,
    **_: Any,
) -> list[Expr]:
    require(intercepts, "it has no intercepts to count its classes by")
    labels, scores = numbered(classlabels_ints), _linear(x, coefficients, len(intercepts), intercepts)
    if len(intercepts) > 1:
        return [best_label(scores, labels), transformed(scores, post_transform)]
    require(len(labels) == 2, "it has one score, and not two labels")
    return [label_at(scores.squeeze(1) > 0, labels), two_classes(scores, post_transform, is_probability=True)]


def _kernel(x: Expr, vectors: np.ndarray, kind: str, parameters: Floats | None) -> Expr:
    """[samples, vectors]."""
    op, (gamma, shift, degree) = x.op, parameters or (0, 0, 0)
    if kind == "RBF":
        centre = vectors.mean(0).astype(np.float32)
        squares = ((vectors - centre) ** 2).sum(1)
        if gamma * squares.max() > _WIDEST_EXPONENT:
            apart = x.unsqueeze(1) - vectors
            return op.Exp((apart * apart).sum(2, keepdims=False) * -gamma)
        x = x - centre
        return op.Exp((x @ (2 * gamma * (vectors - centre).T)) - ((x * x).sum(1) * gamma + gamma * squares))
    products = x @ vectors.T
    if kind == "LINEAR":
        return products
    return (
        op.Pow(products * gamma + shift, float(degree))
        if kind == "POLY"
        else op.Tanh(products * gamma + shift)
    )


@lowering("SVMRegressor", domain=CLASSICAL)
def svm_regressor(
    op: Builder,
    x: Expr,
    *,
    coefficients: Floats,
    rho: Floats,
    n_supports: int,
    support_vectors: Floats | None,
    kernel_type: str,
    kernel_params: Floats | None,
    one_class: int,
    **_: Any,
) -> Expr:
    if n_supports:
        x = _kernel(
            float_rows(x), np.reshape(support_vectors or (), (n_supports, -1)), kernel_type, kernel_params
        )
    y = _linear(x, coefficients, 1, rho[:1])
    return (y > 0).cast(FLOAT32) * 2 - 1 if one_class else y


@lowering("SVMClassifier", domain=CLASSICAL)
def svm_classifier(
    op: Builder,
    x: Expr,
    *,
    coefficients: Floats,
    rho: Floats,
    vectors_per_class: list[int] | None,
    classlabels_ints: list[int] | None,
    post_transform: str,
    **given: Any,
) -> list[Expr]:
    """Each pair of classes has a decision, and the class that wins most of them is the label."""
    labels, counts = numbered(classlabels_ints), vectors_per_class or []
    if not sum(counts):
        require(len(labels) > 2, "it has two classes and no support vectors")
        scores = _linear(x, coefficients, len(labels), rho[:1])
        return [best_label(scores, labels), transformed(scores, post_transform)]
    vectors = np.reshape(given["support_vectors"], (sum(counts), -1))
    owners, duals = np.repeat(np.arange(len(counts)), counts), np.reshape(coefficients, (-1, len(vectors)))
    pairs = list(itertools.combinations(range(len(labels)), 2))
    weights = np.stack([duals[j - 1] * (owners == i) + duals[i] * (owners == j) for i, j in pairs], 1)
    similarities = _kernel(float_rows(x), vectors, given["kernel_type"], given.get("kernel_params"))
    decisions = similarities @ weights + np.array(rho[: len(pairs)])
    first, second = np.eye(len(labels))[np.transpose(pairs)]
    label = best_label((decisions > 0).cast(FLOAT32) @ (first - second) + second.sum(0), labels)
    if given.get("prob_a"):
        chances = op.Sigmoid(-(decisions * np.array(given["prob_a"]) + np.array(given["prob_b"])))
        scores = _coupled(chances.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE), first, second)
        return [label, transformed(scores, post_transform)]
    if len(labels) > 2:
        return [label, transformed(decisions, post_transform)]
    return [label, two_classes(decisions, post_transform, is_probability=post_transform != "NONE")]


def _coupled(chances: Expr, first: np.ndarray, second: np.ndarray) -> Expr:
    """The probability of each class, from the chance of each pair's first class against its second.

    It is the iteration of Wu, Lin and Weng. The kernel ends it early, at an error that shows, so the same
    sweeps are made here, and a sample that has settled is left as it is.
    """
    op, count, against = chances.op, first.shape[1], 1 - chances
    op.note("approximation", f"an SVM's probabilities are refined in at most {MOST_SWEEPS} sweeps, not 100")
    diagonal = (against * against) @ first + (chances * chances) @ second
    places = np.einsum("pi,pj->pij", first, second)
    mixed = (chances * against) @ (places + places.transpose(0, 2, 1)).reshape(len(first), -1)
    matrix = diagonal.unsqueeze(2) * np.eye(count) - mixed.reshape(-1, count, count)

    def gaps(p: Expr) -> Expr:
        pulls = (matrix * p.unsqueeze(1)).sum(2, keepdims=False)
        return (p * pulls).sum(1) - pulls

    def is_open(p: Expr) -> Expr:
        return (abs(gaps(p)).max(1) > 0.005 / count).cast(FLOAT32)

    def sweep(p: Expr) -> Trip:
        rates = is_open(p) / diagonal
        for one in np.eye(count):
            step = gaps(p) * (rates * one)
            p = (p + step) / (step.sum(1) + 1)
        return Trip([p])

    even = chances.like(1 / count).expand(chances.dim(0), count)
    return repeat(op, MOST_SWEEPS, [even], sweep, going=lambda p: is_open(p).sum([0, 1]) > 0).states[0]
