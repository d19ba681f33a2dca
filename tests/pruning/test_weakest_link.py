"""Weakest-link pruning matches a naive implementation in rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest

from sapwood._model.validation import check_tree
from sapwood._pruning.cost_complexity.impurity import compute_impurity_risks, prune_by_impurity
from sapwood._pruning.pruning_kernels import find_weakest_links
from tests.assertions import assert_trees_equal
from tests.datasets import make_numeric_dataset
from tests.estimators.estimator_cases import parametrize_cart


def compute_naive_alphas(left, right, risk):
    """Collapse the weakest link repeatedly, and return each split's effective alpha."""
    splits, effective_alphas = set(np.flatnonzero(left >= 0).tolist()), [Fraction(0)] * len(left)
    while splits:
        subtrees = {}  # By node: its subtree's leaf risk, leaf count and internal nodes.
        for node in reversed(range(len(left))):
            subtrees[node] = Fraction(risk[node]), 1, set()
            if node in splits:
                risks, counts, descendant_splits = zip(
                    *map(subtrees.get, range(left[node], right[node] + 1)), strict=True
                )
                subtrees[node] = sum(risks), sum(counts), {node}.union(*descendant_splits)
        effective_alpha, weakest = min(
            ((Fraction(risk[node]) - subtrees[node][0]) / (subtrees[node][1] - 1), node)
            for node in splits
        )
        for node in subtrees[weakest][2]:
            effective_alphas[node] = effective_alpha
        splits -= subtrees[weakest][2]
    return np.array(effective_alphas, float)


@pytest.mark.parametrize("max_gain", [2, 5, 1000])  # Small values give ties and zero gains.
@pytest.mark.parametrize("seed", range(8))
def test_effective_alphas_match_naive_on_multiway_trees(seed, max_gain):
    rng = np.random.default_rng(seed)
    left, right = np.full((2, 200), -1, np.int32)
    n_nodes = 1
    for _ in range(30):
        node = rng.choice(np.flatnonzero(left[:n_nodes] < 0)[-1 - 3 * seed :])
        left[node], n_nodes = n_nodes, n_nodes + rng.integers(2, 3 + seed % 3)
        right[node] = n_nodes - 1
    left, right = left[:n_nodes], right[:n_nodes]
    risk = rng.integers(max_gain, size=n_nodes).astype(float)
    for node in np.flatnonzero(left >= 0)[::-1]:
        risk[node] += risk[left[node] : right[node] + 1].sum()
    effective_alphas, risk_increases = find_weakest_links(left, right, risk)
    np.testing.assert_allclose(
        effective_alphas, compute_naive_alphas(left, right, risk), rtol=1e-12
    )
    assert np.nansum(risk_increases) == risk[0] - risk[left < 0].sum()


@parametrize_cart
@pytest.mark.parametrize("options", [{}, {"max_leaf_nodes": 15}, {"categorical_features": [1]}])
def test_each_alpha_of_the_path_gives_the_optimal_subtree(make_estimator, options):
    X, y = make_numeric_dataset(make_estimator(), 60, missing_fraction=0.1)
    unpruned_tree = make_estimator(**options).fit(X, y).tree_
    effective_alphas = compute_naive_alphas(
        unpruned_tree.left, unpruned_tree.right, compute_impurity_risks(unpruned_tree)
    )
    path = make_estimator(**options).cost_complexity_pruning_path(X, y)
    for alpha in path.ccp_alphas[1:]:
        tree = make_estimator(ccp_alpha=alpha, **options).fit(X, y).tree_
        check_tree(tree)
        assert_trees_equal(tree, prune_by_impurity(unpruned_tree, alpha))
        assert tree.n_leaves == 1 + (effective_alphas > alpha * (1 + 1e-9)).sum()
        impurity = path.impurities[path.ccp_alphas <= alpha * (1 + 1e-9)][-1]
        assert compute_impurity_risks(tree)[tree.left < 0].sum() == pytest.approx(impurity)
    assert tree.n_leaves == 1
