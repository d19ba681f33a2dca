"""Convert a tree's branches to rule conditions, and compute their description lengths in bits."""

from math import lgamma, log, log2

import numpy as np
from scipy.special import entr

from sapwood._data.schema import Kind, Schema
from sapwood._data.table import Table
from sapwood._model.ruleset import Conditions
from sapwood._model.tree import LevelTables, Mask, Tree
from sapwood._pruning.pruning_kernels import compute_branch_ranges


def build_branch_conditions(tree: Tree, is_ordered: Mask) -> Conditions:
    """Return, by node, the condition of the branch that leads to it; a placeholder for the root."""
    low, high = compute_branch_ranges(tree, is_ordered.view(np.uint8))
    child = code = np.zeros(0, np.int32)
    if tree.levels is not None:
        child = np.repeat(tree.left, np.diff(tree.levels.start)) + tree.levels.branch
        code = tree.levels.code[np.argsort(child, kind="stable")]
    start = np.concatenate([[0], np.bincount(child, minlength=tree.node_count).cumsum()])
    levels = LevelTables(start, code, np.zeros_like(code))
    return Conditions(tree.feature[tree.parent.clip(0)].clip(0), low, high, levels)


class ConditionBits:
    """Computes the description length of conditions from the values of the training table."""

    def __init__(self, table: Table, schema: Schema, n_usable_features: int, subsets: bool) -> None:
        self._table, self._schema, self._subsets = table, schema, subsets
        self._feature_bits = log2(max(n_usable_features, 1))
        self._cache: dict[int, tuple[float, int]] = {}

    def _compute_feature_bits(self, feature: int) -> tuple[float, int]:
        """Return the bits of a single-valued condition, and the level count if subsets apply."""
        spec = self._schema.features[feature]
        if spec.kind is Kind.ORDERED and len(spec.levels) > 2:
            return 1 + log2(len(spec.levels)) / 2, 0
        values = self._table.get_column(feature)
        _, counts = np.unique(values[values == values], return_counts=True)
        if not spec.has_levels:
            return (1 + log2(len(counts) - 1) / 2 if len(counts) > 2 else 0.0), 0
        has_subsets = self._subsets and spec.n_levels > 2
        return float(entr(counts / len(values)).sum()) / log(2), len(counts) * has_subsets

    def compute_length(self, feature: int, n_listed: int) -> float:
        """Return the bits of a condition on `feature` that lists `n_listed` levels."""
        if feature not in self._cache:
            self._cache[feature] = self._compute_feature_bits(feature)
        bits, n_seen = self._cache[feature]
        if n_seen and n_listed > 1:
            n_listed = min(n_listed, n_seen - 1)
            nats = lgamma(n_seen + 1) - lgamma(n_listed + 1) - lgamma(n_seen - n_listed + 1)
            bits = nats / log(2)
        return self._feature_bits + bits
