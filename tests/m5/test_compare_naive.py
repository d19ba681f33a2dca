"""M5Regressor matches the naive implementation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sapwood import M5Regressor
from sapwood._model.validation import check_tree
from tests.datasets import make_mixed_regression_dataset
from tests.m5.naive_m5 import NaiveM5, compute_variance, find_best_split, find_repetitive_columns

pytestmark = pytest.mark.usefixtures("instruction_set")

PARAMETER_PAIRS = [
    ({}, {}),
    ({"clamp": False, "collinearity_cap": True}, {"clamp": False, "collinearity_cap": 1.5}),
    ({"criterion": "standard_deviation"}, {"exponent": 0.5}),
    ({"prune": False, "smoothing": 4.0}, {"prune": False, "smoothing": 4}),
    (
        {"smoothing": False, "max_depth": 2, "collinearity_cap": 0.6},
        {"smoothing": 0, "max_depth": 2, "collinearity_cap": 0.6},
    ),
    ({"clamp": "inputs", "unbalanced_splits": False},) * 2,
]


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("variant", range(len(PARAMETER_PAIRS)))
def test_leaf_count_and_predictions_match_naive(variant, is_weighted):
    parameters, naive_parameters = PARAMETER_PAIRS[variant]
    X, y = make_mixed_regression_dataset(2 * variant + is_weighted, 120)
    weights = np.random.default_rng(variant).uniform(0.3, 2, len(y)) if is_weighted else None
    model, naive_model = (
        M5Regressor(**parameters).fit(X, y, weights),
        NaiveM5(**naive_parameters).fit(X, y, weights),
    )
    check_tree(model.tree_)
    X_test, _ = make_mixed_regression_dataset(99)
    X_test.loc[::7, "wood"] = "teak"
    X_test.loc[::5, ["a", "b"]] *= 30
    assert model.get_n_leaves() == naive_model.root.n_leaves > 1
    assert_allclose(model.predict(X_test), naive_model.predict(X_test), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("criterion", "exponent"), [("fifth_root", 0.2), ("standard_deviation", 0.5)]
)
@pytest.mark.parametrize("seed", range(6))
def test_block_bounds_never_skip_the_best_split(seed, criterion, exponent):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(700, 2)).round(1 + seed % 3)
    y = rng.standard_t(2, 700) * np.where(X[:, 0] > 0.3, 1, seed) + (seed > 3) * X[:, 1]
    y *= 10.0 ** (25 * seed - 18)
    weights = rng.exponential(size=700) if seed % 2 else np.ones(700)
    weights /= weights.mean()
    tree = M5Regressor(criterion=criterion, prune=False).fit(X, y, weights).tree_
    allows_unbalanced = find_repetitive_columns(X, np.arange(2))
    feature, threshold = find_best_split(
        X, y, weights, exponent, 1e-9 * compute_variance(y, weights) ** exponent, allows_unbalanced
    )
    assert (tree.feature[0], tree.threshold[0]) == (feature, pytest.approx(threshold))
    assert tree.impurity[0] == pytest.approx(
        compute_variance(y, weights) ** exponent, rel=1e-13, abs=0
    )


def test_leaves_of_several_tiles_match_naive():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(2, size=(500, 3)).astype(float))
    y = X.to_numpy() @ [1, 2, 3] + 4 * X[0].to_numpy() * X[1].to_numpy() + rng.normal(size=500)
    assert_allclose(M5Regressor().fit(X, y).predict(X), NaiveM5().fit(X, y).predict(X), atol=1e-8)
