"""Naive implementations of ID3 growth, entropy-loss pruning and rule matching."""

import numpy as np


def _compute_loss(y, weights, criterion):
    fractions = np.bincount(y, weights) / weights.sum()
    fractions = fractions[fractions > 0]
    impurity = {
        "entropy": -(fractions * np.log2(fractions)).sum(),
        "pal": (fractions * np.exp(1 - fractions)).sum(),
        "gini": (fractions * (1 - fractions)).sum(),
        "goodman_kruskal": 1 - fractions.max(),
    }
    return weights.sum() * impurity[criterion]


def grow_id3_leaves(columns, is_categorical, y, weights, criterion, path=()):
    """Return (features on the path, weight) for each non-empty leaf, in depth-first order."""
    best_gain, best_split = 1e-6 * weights.sum(), None
    for feature, x in enumerate(columns):
        is_known = ~np.isnan(x) & (weights > 0)
        values = np.unique(x[is_known])
        splits = [[x <= value, x > value] for value in values[:-1]]
        for branch_masks in (
            [[x == value for value in values]] if is_categorical[feature] else splits
        ):
            if sum(weights[mask].sum() >= 1 - 1e-6 for mask in branch_masks) >= 2:
                child_loss = sum(
                    _compute_loss(y[mask], weights[mask], criterion) for mask in branch_masks
                )
                gain = _compute_loss(y[is_known], weights[is_known], criterion) - child_loss
                if gain > best_gain + 1e-11:
                    best_gain, best_split = gain, (feature, branch_masks, weights[is_known].sum())
    if best_split is None:
        return [(path, weights.sum())]
    feature, branch_masks, known_weight = best_split
    leaves = []
    for mask in branch_masks:
        fractions = np.where(np.isnan(columns[feature]), weights[mask].sum() / known_weight, mask)
        leaves += grow_id3_leaves(
            columns, is_categorical, y, weights * fractions, criterion, (*path, feature)
        )
    return leaves


def compute_min_cost(tree, alpha, node=0):
    """Return the minimum over all subtrees of the loss plus `alpha` per non-empty leaf."""
    weight = tree.weighted_n_node_samples[node]
    leaf_cost = weight * tree.impurity[node] + alpha * (weight > 0)
    if tree.left[node] < 0:
        return leaf_cost
    children = range(tree.left[node], tree.right[node] + 1)
    return min(leaf_cost, sum(compute_min_cost(tree, alpha, child) for child in children))


def compute_rule_coverage(rule, columns):
    """Return a mask of the encoded rows that satisfy every condition of `rule`."""
    condition_masks = [
        list(map(condition.holds, columns[condition.column.position]))
        for condition in rule.conditions
    ]
    return np.all(condition_masks, axis=0)
