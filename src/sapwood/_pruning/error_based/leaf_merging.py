"""Simplify C5.0's splits on levels: drop unreachable levels, and merge equivalent leaves."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from sapwood._model.tree import ALL_BRANCHES, LEAF, LevelTables, Tree
from sapwood._pruning.pruning_kernels import mark_reachable_levels


def _find_merge_targets(tree: Tree, groups: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return for each leaf its first sibling leaf in the same group; for other nodes, itself."""
    target = np.arange(tree.node_count)
    leaves = np.flatnonzero((groups >= 0) & (tree.left == LEAF))
    keys = tree.parent[leaves] * (np.int64(groups.max()) + 1) + groups[leaves]
    _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
    target[leaves] = leaves[first_indices][inverse]
    return target


def merge_equivalent_leaves(tree: Tree, groups: NDArray[np.intp]) -> Tree:
    """Merge sibling leaves with equal `groups`, and pool their rows. Group -1 never merges."""
    if tree.levels is None:
        return tree
    n_nodes, weight = tree.node_count, tree.weighted_n_node_samples
    is_level_reachable = mark_reachable_levels(tree)
    split_node = np.repeat(np.arange(n_nodes), np.diff(tree.levels.start))[is_level_reachable]
    child = tree.left[split_node] + tree.levels.branch[is_level_reachable]
    is_reached = ~np.isnan(tree.threshold[tree.parent]) | (weight > 0)
    has_missing_branch = (tree.left != LEAF) & (tree.missing != ALL_BRANCHES)
    missing_child = (tree.left + tree.missing)[has_missing_branch]
    is_reached[child] = is_reached[missing_child] = True
    target = _find_merge_targets(tree, np.where(is_reached, groups, -1))
    is_kept = is_reached & (target == np.arange(n_nodes))
    if is_kept.all() and is_level_reachable.all():
        return tree

    pooled_weight = np.bincount(target, weight, n_nodes)
    enlarged = np.flatnonzero(pooled_weight > weight)
    class_weights = np.zeros_like(tree.value)
    np.add.at(class_weights, target, tree.value * weight[:, None, None])
    value, impurity = tree.value.copy(), tree.impurity.copy()
    value[enlarged] = class_weights[enlarged] / class_weights[enlarged].sum(axis=2, keepdims=True)
    impurity[enlarged] = entr(value[enlarged]).sum(axis=(1, 2)) / np.log(2)

    new_index = np.concatenate([[0], is_kept.cumsum()]).astype(np.int32)
    is_split = tree.left != LEAF
    left = np.where(is_split, new_index[tree.left], LEAF)
    right = np.where(is_split, new_index[tree.right + 1] - 1, LEAF)
    start = np.concatenate([[0], np.bincount(split_node, minlength=n_nodes)[is_kept].cumsum()])
    missing = tree.missing.copy()
    missing[has_missing_branch] = new_index[target[missing_child]] - left[has_missing_branch]
    merged = replace(
        tree,
        feature=tree.feature[is_kept],
        threshold=tree.threshold[is_kept],
        left=left[is_kept],
        right=right[is_kept],
        missing=missing[is_kept],
        value=value[is_kept],
        impurity=impurity[is_kept],
        n_node_samples=np.bincount(target, tree.n_node_samples, n_nodes)[is_kept].astype(np.int32),
        weighted_n_node_samples=pooled_weight[is_kept],
        levels=LevelTables(
            start, tree.levels.code[is_level_reachable], new_index[target[child]] - left[split_node]
        ),
        margin=None,
    )
    has_branches = merged.right > merged.left
    return merged if (has_branches == is_split[is_kept]).all() else merged.prune_nodes(has_branches)
