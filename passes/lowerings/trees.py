"""Tree ensembles as gathers: every sample goes down every tree, one level with each step.

The tables grow with the number of nodes, and the graph with the depth.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ir_tools.dtypes import FLOAT32, INT32
from ir_tools.operators import CLASSICAL
from passes.declined import require
from passes.lowerings import forests
from passes.lowerings.forests import EQ, GT, GTE, LEAF, LT, MEMBER, NEQ, Forest, numbers
from passes.lowerings.scores import as_rows, best_label, label_at, numbered, transformed, two_classes
from passes.rewriting.builder import Builder
from passes.rewriting.expr import Expr
from passes.rewriting.rule import lowering

_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
"""Both in the order of their numbers in TreeEnsemble."""


class _Tests(NamedTuple):
    """Every node asks whether one of the columns exceeds its threshold."""

    columns: Expr
    column: np.ndarray
    threshold: np.ndarray
    if_above: np.ndarray
    otherwise: np.ndarray


def _tests(x: Expr, forest: Forest) -> _Tests:
    """A column is a feature or its negative with an infinity for NaN, or 1 where a feature is in a set."""
    op, modes, is_inner = x.op, forest.modes, forest.modes != LEAF
    require(forest.features[is_inner].min(initial=0) >= 0, "it reads a negative column")
    signs, above_is_true = np.where(np.isin(modes, (LT, GTE)), -1, 1), np.isin(modes, (LT, GT, EQ, MEMBER))
    threshold = forest.thresholds.astype(x.dtype.numpy()) * signs
    nan_is_above = ((forest.nan_is_true | (modes == NEQ)) == above_is_true) & x.range.nan
    # Nothing exceeds infinity, so there only a NaN goes that way: the set is empty.
    by_set = np.isin(modes, (EQ, NEQ, MEMBER)) | (is_inner & nan_is_above & (threshold == np.inf))
    by_size, column, parts = is_inner & ~by_set, np.zeros(len(modes), int), []

    def chosen(features: np.ndarray) -> Expr:
        return x.take(features, 1)

    if by_size.any():
        wanted = np.stack([forest.features, signs, nan_is_above], 1)[by_size]
        kinds, column[by_size] = np.unique(wanted, axis=0, return_inverse=True)
        values = chosen(kinds[:, 0]) * kinds[:, 1]
        fills = np.where(kinds[:, 2], np.inf, -np.inf)
        # A comparison with NaN is false, but a GPU need not know that.
        parts.append(op.Where(op.IsNaN(chosen(kinds[:, 0])), fills, values) if x.range.nan else values)
    sets: dict[tuple[int, bool, tuple[float, ...]], int] = {}
    for node in np.flatnonzero(by_set).tolist():
        own = (forest.thresholds[node],) if modes[node] in (EQ, NEQ) else forest.members.get(node, ())
        key = forest.features[node], nan_is_above[node], own
        column[node] = sets.setdefault(key, len(sets)) + (parts[0].length(1) if parts else 0)
    if sets:
        features, takes_nan, members = zip(*sets, strict=True)
        width = max(1, *map(len, members))
        table = np.array([np.resize(each or (0,), width) for each in members])
        values = chosen(np.array(features))
        is_member = values.unsqueeze(2).equals(table).cast(x.dtype).max(2, keepdims=False)
        is_member = is_member * np.array([bool(each) for each in members])
        parts.append(op.Where(op.IsNaN(values), np.array(takes_nan), is_member) if x.range.nan else is_member)
    sides = np.where(above_is_true, [forest.if_true, forest.if_false], [forest.if_false, forest.if_true])
    columns = op.concat(parts, 1) if parts else chosen(np.zeros(1))
    return _Tests(columns, column, np.where(by_set, 0.5, np.where(is_inner, threshold, 0)), *sides)


def _levels(op: Builder, forest: Forest) -> tuple[int, np.ndarray]:
    """The depth of the deepest tree, and the tree that each node is in."""
    tree, front, depth = np.zeros(len(forest.modes), int), forest.roots, 0
    tree[front] = np.arange(len(front))
    while len(front := front[forest.modes[front] != LEAF]):
        op.check_unroll(depth := depth + 1)
        tree[forest.if_true[front]] = tree[forest.if_false[front]] = tree[front]
        front = np.union1d(forest.if_true[front], forest.if_false[front])
    return depth, tree


def _leaves_reached(x: Expr, forest: Forest, depth: int) -> Expr:
    """[samples, trees]. A leaf leads to itself."""
    op, tests = x.op, _tests(x, forest)
    children = op.const(np.stack([tests.otherwise, tests.if_above], 1).ravel(), INT32)
    columns, thresholds = op.const(tests.column, INT32), x.like(tests.threshold)
    is_above = tests.columns.take(tests.column[forest.roots], 1) > tests.threshold[forest.roots]
    node = children.take(is_above.cast(INT32) + 2 * forest.roots)
    for _ in range(depth - 1):
        is_above = op.GatherElements(tests.columns, columns.take(node), axis=1) > thresholds.take(node)
        node = children.take(node + node + is_above.cast(INT32))
    return node


class _Votes:
    """The leaf of each tree for each sample, and what those leaves add up to."""

    def __init__(self, x: Expr, forest: Forest, count: int) -> None:
        require(
            len(forest.targets) and 0 <= forest.targets.min() <= forest.targets.max() < count,
            "its targets do not fit",
        )
        x = as_rows(x if x.is_float else x.cast(FLOAT32))
        self._forest, self._count, self._like = forest, count, x.like
        depth, self._tree = _levels(x.op, forest)
        self._reached = _leaves_reached(x, forest, depth)

    def _table(self, weights: np.ndarray, combine: np.ufunc, blank: float) -> Expr:
        """[samples, trees, targets]."""
        leaves, rows = np.unique(self._forest.leaves, return_inverse=True)
        table, row_of = np.full((len(leaves) + 1, self._count), blank), np.full(len(self._tree), len(leaves))
        combine.at(table, (rows, self._forest.targets), weights)
        row_of[leaves] = np.arange(len(leaves))
        return self._like(table).take(self._reached.op.const(row_of, INT32).take(self._reached))

    def total(self, weights: np.ndarray) -> Expr:
        forest, trees = self._forest, self._tree[self._forest.leaves]
        target_of = np.zeros(len(forest.roots), int)
        target_of[trees] = forest.targets
        if not np.array_equal(target_of[trees], forest.targets):
            return self._table(weights, np.add, 0.0).sum(1, keepdims=False)
        # Each tree has one target, as in boosting, so a table of all targets would be mostly zeros.
        own = self._like(np.bincount(forest.leaves, weights, len(self._tree))).take(self._reached)
        return own.sum(1) if self._count == 1 else own @ np.eye(self._count)[target_of]

    def sums(self) -> Expr:
        """Equal votes are counted, so that classes with as many tie, however the target adds."""
        weights = self._forest.weights
        if len(distinct := np.unique(weights[weights != 0])) != 1:
            return self.total(weights)
        counts = self.total((weights != 0).astype(float))
        most = len(self._forest.roots) * np.bincount(self._forest.leaves, weights != 0).max()
        running = np.cumsum(np.append(0, np.full(int(most), distinct[0])), dtype=counts.dtype.numpy())
        return self._like(running).take(counts.assume(0, int(most)).cast(INT32, exact=True))

    def are_given(self) -> Expr:
        """Whether any tree has a weight for each target."""
        return self.total(np.ones(len(self._forest.weights))) > 0

    def aggregated(self, how: str) -> Expr:
        if how in ("SUM", "AVERAGE"):
            return self.sums() / (len(self._forest.roots) if how == "AVERAGE" else 1)
        weights, op = self._forest.weights, self._reached.op
        combine, blank = (np.minimum, weights.max()) if how == "MIN" else (np.maximum, weights.min())
        extreme = self._table(weights, combine, blank).reduce(f"Reduce{how.title()}", 1, keepdims=False)
        return op.Where(self.are_given(), extreme, 0)


def _with_base(scores: Expr, base: np.ndarray) -> Expr:
    return scores + base if len(base) == scores.length(1) else scores


@lowering("TreeEnsembleRegressor", domain=CLASSICAL)
def tree_regressor(
    op: Builder, x: Expr, *, n_targets: int, aggregate_function: str, post_transform: str, **given: Any
) -> Expr:
    forest, base = forests.from_node_lists(given, "target"), numbers(given, "base_values")
    votes = _Votes(x, forest, n_targets)
    scores = _with_base(votes.aggregated(aggregate_function), base)
    if base.any() and _fewest_weights(forest) < n_targets:
        scores = op.Where(votes.are_given(), scores, 0)  # ONNX Runtime gives such a target no base either.
    return transformed(scores.cast(FLOAT32), post_transform)


@lowering("TreeEnsemble", domain=CLASSICAL)
def tree_ensemble(
    op: Builder, x: Expr, *, n_targets: int, aggregate_function: int, post_transform: int, **given: Any
) -> Expr:
    scores = _Votes(x, forests.from_splits(given), n_targets).aggregated(_AGGREGATES[aggregate_function])
    return transformed(scores, _TRANSFORMS[post_transform])


@lowering("TreeEnsembleClassifier", domain=CLASSICAL)
def tree_classifier(
    op: Builder, x: Expr, *, classlabels_int64s: list[int] | None, post_transform: str, **given: Any
) -> list[Expr]:
    labels, forest = numbered(classlabels_int64s), forests.from_node_lists(given, "class")
    votes, base = _Votes(x, forest, len(labels)), numbers(given, "base_values")
    if len(labels) == 2:
        return _of_two_classes(votes.sums(), forest, labels, base, post_transform)
    require(len(labels) > 2 and len(base) in (0, len(labels)), "its base values do not fit its labels")
    ranked = scores = _with_base(votes.sums(), base)
    if not len(base) and forest.weights.min() <= 0 and _fewest_weights(forest) < len(labels):
        ranked = op.Where(votes.are_given(), scores, -np.inf)  # A class that no leaf names cannot win.
    return [best_label(ranked, labels), transformed(scores.cast(FLOAT32), post_transform)]


def _fewest_weights(forest: Forest) -> int:
    return int(np.bincount(forest.leaves)[forest.leaves].min())


def _of_two_classes(
    sums: Expr, forest: Forest, labels: Sequence[int], base: np.ndarray, how: str
) -> list[Expr]:
    """Exporters give weights to the first class, and mean the second. The other forms are the kernel's."""
    classes, is_probability = set(forest.targets), bool((forest.weights >= 0).all())
    if len(classes) == 2:
        require(_fewest_weights(forest) == 2, "some leaves lack one of its two classes")
        if len(base) == 2:
            sums = (sums.slice(1, 0, 1) + base[1]) * np.array([-1, 1])
        elif len(base) == 1:
            sums = sums + np.append(base, 0)
        return [label_at(sums.take(1, 1) > 0, [0, 1]), transformed(sums.cast(FLOAT32), how)]
    (own,) = classes
    require(len(base) < 2 - own, "versions of ONNX Runtime disagree on its base values")
    score = _with_base(sums.slice(1, int(own), int(own) + 1), base).cast(FLOAT32)
    label = label_at(score.squeeze(1) > 0.5 * is_probability, labels)
    return [
        label,
        transformed(sums.cast(FLOAT32), how)
        if own
        else two_classes(score, how, is_probability=is_probability and how != "LOGISTIC"),
    ]
