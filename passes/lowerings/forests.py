"""The trees of ai.onnx.ml as arrays, from either of the two ways in which they are written."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from passes.declined import Declined, require

MODES = ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER", "LEAF")
"""In the order of their numbers in TreeEnsemble."""
LEQ, LT, GTE, GT, EQ, NEQ, MEMBER, LEAF = range(len(MODES))


@dataclass(frozen=True)
class Forest:
    """The nodes of all trees, leaves included, share one numbering."""

    roots: np.ndarray
    modes: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    nan_is_true: np.ndarray
    if_true: np.ndarray
    if_false: np.ndarray
    members: Mapping[int, tuple[float, ...]]
    """For each node that tests for a set."""
    leaves: np.ndarray
    """With `targets` and `weights`, one entry for each thing that a leaf adds."""
    targets: np.ndarray
    weights: np.ndarray


def numbers(given: Mapping[str, Any], name: str) -> np.ndarray:
    """An attribute that is a list, or a tensor under that name or its twin."""
    found = given.get(f"{name}_as_tensor") or given.get(name)
    return np.ravel(found.numpy() if isinstance(found, ir.TensorProtocol) else found or ())


def _nan_is_true(given: Mapping[str, Any], count: int) -> np.ndarray:
    flags = numbers(given, "nodes_missing_value_tracks_true")
    return np.pad(flags == 1, (0, max(count - len(flags), 0)))


def from_node_lists(given: Mapping[str, Any], stem: str) -> Forest:
    """Of TreeEnsembleClassifier and TreeEnsembleRegressor, whose leaves are listed under that stem."""
    trees, ids = numbers(given, "nodes_treeids"), numbers(given, "nodes_nodeids")
    require(len(trees) and len(ids) == len(trees), "it lists no nodes")
    span = int(ids.max()) + 1
    order = np.argsort(keys := trees * span + ids)

    def find(of_trees: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        found = order[np.minimum(np.searchsorted(keys[order], of_trees * span + wanted), len(keys) - 1)]
        require(np.array_equal(ids[found], wanted), "it names a node that its tree lacks")
        return np.asarray(found)

    numbering = {name if name == "LEAF" else f"BRANCH_{name}": mode for mode, name in enumerate(MODES)}
    if unknown := set(given["nodes_modes"]) - (numbering.keys() - {"BRANCH_MEMBER"}):
        raise Declined(f"the mode {min(unknown)!r} is not handled")
    modes = np.array([numbering[name] for name in given["nodes_modes"]])
    if_true, if_false = (
        find(trees, np.where(modes == LEAF, ids, numbers(given, f"nodes_{side}nodeids")))
        for side in ("true", "false")
    )
    leaves = find(numbers(given, f"{stem}_treeids"), numbers(given, f"{stem}_nodeids"))
    counts = modes[leaves] == LEAF  # Old converters gave weights to inner nodes too.
    return Forest(
        np.flatnonzero(np.diff(trees, prepend=trees[0] - 1)),
        modes,
        numbers(given, "nodes_featureids"),
        numbers(given, "nodes_values"),
        _nan_is_true(given, len(modes)),
        if_true,
        if_false,
        {},
        leaves[counts],
        numbers(given, f"{stem}_ids")[counts],
        numbers(given, f"{stem}_weights")[counts],
    )


def from_splits(given: Mapping[str, Any]) -> Forest:
    """Of TreeEnsemble, which numbers its leaves apart."""
    modes, weights = numbers(given, "nodes_modes").astype(int), numbers(given, "leaf_weights")
    splits, leaves = len(modes), len(modes) + np.arange(len(weights))

    def children(side: str) -> np.ndarray:
        inner = numbers(given, f"nodes_{side}nodeids") + numbers(given, f"nodes_{side}leafs") * splits
        require(0 <= inner.min() <= inner.max() <= leaves[-1], "it names a node that it lacks")
        return np.append(inner, leaves)

    values = numbers(given, "membership_values").astype(np.float64)
    sets = (tuple(part[~np.isnan(part)]) for part in np.split(values, np.flatnonzero(np.isnan(values))))
    return Forest(
        numbers(given, "tree_roots"),
        np.pad(modes, (0, len(leaves)), constant_values=LEAF),
        np.pad(numbers(given, "nodes_featureids"), (0, len(leaves))),
        np.pad(numbers(given, "nodes_splits"), (0, len(leaves))),
        _nan_is_true(given, splits + len(leaves)),
        children("true"),
        children("false"),
        dict(zip(np.flatnonzero(modes == MEMBER).tolist(), sets, strict=False)),
        leaves,
        numbers(given, "leaf_targetids"),
        weights,
    )
