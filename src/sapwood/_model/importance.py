"""How much each feature contributes to a tree."""

import numpy as np

from sapwood._model.tree import LEAF, Floats, Tree


def compute_impurity_importances(tree: Tree) -> Floats:
    """Return each feature's fraction of the weighted impurity that the splits remove.

    A surrogate is credited with its split's gain, times its `adjusted` agreement.
    """
    weights, surrogates = tree.weighted_n_node_samples, tree.surrogates
    is_split = tree.left != LEAF
    if surrogates is None:
        risks = tree.impurity * (weights / weights[0])
        gains = risks - np.bincount(tree.parent[1:], risks[1:], tree.node_count)
    else:
        gains = surrogates.gain
    totals = np.bincount(tree.feature[is_split], gains[is_split].clip(0), tree.n_features)
    if surrogates is not None:
        surrogate_gains = gains.repeat(np.diff(surrogates.start)) * surrogates.adjusted
        totals = totals + np.bincount(surrogates.feature, surrogate_gains, tree.n_features)
    return totals / (totals.sum() or 1.0)
