"""scikit-learn's cost-complexity pruning, which measures a leaf by its weighted impurity."""

import numpy as np

from sapwood._common.tolerances import TIE_TOLERANCE
from sapwood._model.tree import LEAF, Floats, Tree
from sapwood._pruning.pruning_kernels import find_weakest_links

ALPHA_TIE_FACTOR = 1 + TIE_TOLERANCE


def compute_impurity_risks(tree: Tree) -> Floats:
    """Return each node's impurity times its fraction of the weight."""
    weights = tree.weighted_n_node_samples
    return np.asarray(tree.impurity * (weights / weights[0]))


def prune_by_impurity(tree: Tree, alpha: float) -> Tree:
    """Return the smallest subtree that minimises impurity plus `alpha` for each leaf."""
    alphas, _ = find_weakest_links(tree.left, tree.right, compute_impurity_risks(tree))
    return tree.prune_nodes(alphas > alpha * ALPHA_TIE_FACTOR)


def compute_impurity_path(tree: Tree) -> tuple[Floats, Floats]:
    """Return 0 and the alpha of each weakest link, and the leaves' impurity at each."""
    risks = compute_impurity_risks(tree)
    alphas, added_risks = find_weakest_links(tree.left, tree.right, risks)
    links = np.flatnonzero(~np.isnan(added_risks))
    links = links[np.argsort(alphas[links], kind="stable")]
    impurities = np.cumsum(np.concatenate([[risks[tree.left == LEAF].sum()], added_risks[links]]))
    return np.concatenate([[0.0], alphas[links]]), impurities
