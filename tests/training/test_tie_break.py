"""`tie_break="margin"` is unbiased across columns, and depends only on the data."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from sapwood import CARTClassifier, CARTRegressor, candidate_splits
from tests.assertions import SUMMATION_TOLERANCE, assert_trees_equal
from tests.datasets import make_numeric_dataset
from tests.estimators.estimator_cases import parametrize_cart
from tests.training.naive_splitter import assert_best_splits

pytestmark = pytest.mark.usefixtures("instruction_set")


@parametrize_cart
@pytest.mark.parametrize("n_rows", [2, 4, 40])
def test_widest_relative_gap_wins(make_estimator, n_rows):
    y = np.arange(n_rows) >= n_rows // 2
    ranks = np.arange(n_rows)
    X = np.column_stack([1000.0 * ranks, ranks + 100 * y, ranks + 10 * y])
    expected = 1 if n_rows > 2 else make_estimator().fit(X / X.max(axis=0), y).tree_.feature[0]
    assert make_estimator().fit(X, y).tree_.feature[0] == expected
    assert make_estimator(tie_break="first").fit(X, y).tree_.feature[0] == 0


@pytest.mark.parametrize("n_features", [3, 8, 19])
@pytest.mark.parametrize("n_values", [2, 5, 10**6])
@pytest.mark.parametrize("min_samples_leaf", [1, 2])
def test_small_regression_nodes_match_brute_force(n_features, n_values, min_samples_leaf):
    rng = np.random.default_rng([n_features, n_values])
    X = rng.integers(n_values, size=(30, n_features)) * rng.integers(1, 9, n_features) * 1.0
    y = rng.integers(max(n_values, 4), size=30) * 1.0
    assert_best_splits(CARTRegressor(min_samples_leaf=min_samples_leaf).fit(X, y), X, y)


@parametrize_cart
@pytest.mark.parametrize("is_binary", [False, True])
def test_first_noise_column_has_average_importance(make_estimator, is_binary):
    importances = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X, y = rng.random((500, 30)), rng.normal(size=500)
        model = make_estimator().fit(
            X > 0.5 if is_binary else X, y > 0 if make_estimator is CARTClassifier else y
        )
        importances.append(model.feature_importances_[0])
    assert 0.85 <= 30 * np.mean(importances) <= 1.15


@parametrize_cart
def test_tree_ignores_row_order_seed_scale_and_layout(make_estimator):
    X, y = make_numeric_dataset(make_estimator(), 600, 8)
    expected = make_estimator().fit(X, y).tree_
    order = np.random.default_rng(0).permutation(len(y))
    assert_trees_equal(
        make_estimator().fit(X[order], y[order]).tree_, expected, **SUMMATION_TOLERANCE
    )
    assert_trees_equal(make_estimator(random_state=7).fit(X, y).tree_, expected)
    assert_trees_equal(
        make_estimator().fit(sparse.csc_array(X), y).tree_, expected, **SUMMATION_TOLERANCE
    )
    assert_array_equal(
        make_estimator().fit(X * 2.0 ** np.arange(-400, 400, 100), y).tree_.feature,
        expected.feature,
    )


@parametrize_cart
def test_zero_weight_rows_do_not_affect_feature_ranges(make_estimator):
    X, y = make_numeric_dataset(make_estimator(), 300, 6)
    X[::10, 0] *= 1000
    weights = np.arange(300) % 10 > 0
    assert_trees_equal(
        make_estimator().fit(X, y, weights * 1.0).tree_,
        make_estimator().fit(X[weights], y[weights]).tree_,
        **SUMMATION_TOLERANCE,
    )


def test_candidate_splits_lists_the_tested_column_first():
    X, y = make_numeric_dataset(CARTClassifier(), 100, 6)
    model = CARTClassifier().fit(X, y)
    for node in np.flatnonzero(model.tree_.left >= 0):
        assert candidate_splits(model, X, y, node)[0].column == f"x{model.tree_.feature[node]}"
