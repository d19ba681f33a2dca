"""Surrogate splits match a naive search."""

from math import nan

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csc_matrix

from sapwood import CARTClassifier, CARTRegressor
from sapwood._data.read import read_training_table
from sapwood._model.validation import check_tree
from tests.assertions import assert_trees_equal
from tests.datasets import make_correlated_dataset, to_float_matrix
from tests.training.naive_splitter import NaiveSplitter, is_tied_with_best

pytestmark = pytest.mark.usefixtures("instruction_set")


def evaluate_condition(x, conditions, condition_index):
    """Return the branch of each value of `x` under a stored condition, or -1 if undecided."""
    if not np.isnan(threshold := conditions.threshold[condition_index]):
        flipped = hasattr(conditions, "flipped") and conditions.flipped[condition_index]
        return np.where(np.isnan(x), -1, (x > threshold) != flipped)
    level_range = slice(*conditions.levels.start[condition_index : condition_index + 2])
    branch_by_level = dict(
        zip(conditions.levels.code[level_range], conditions.levels.branch[level_range], strict=True)
    )
    return np.array([branch_by_level.get(value, -1) for value in x])


def find_best_agreement(x, branches, weights, is_categorical):
    """Return the maximum weight on which a split of `x` matches `branches`, and its threshold."""
    is_known = (branches >= 0) & ~np.isnan(x)
    values = np.unique(x[~np.isnan(x)])
    x, branches, weights = x[is_known], branches[is_known], weights[is_known]
    if is_categorical:
        weight_difference = np.array(
            [weights[x == value] @ (2 * branches[x == value] - 1) for value in x]
        )
        conditions = [
            (
                np.where(
                    weight_difference == 0, weights @ (2 * branches - 1) >= 0, weight_difference > 0
                ),
                nan,
            )
        ]
    else:
        thresholds = values[:-1] / 2 + values[1:] / 2
        conditions = [
            ((x > threshold) != flipped, threshold)
            for threshold in thresholds
            for flipped in (False, True)
        ]
    candidates = [
        (weights @ (predicted_branches == branches), threshold)
        for predicted_branches, threshold in conditions
        if 2 <= predicted_branches.sum() <= len(x) - 2
    ]
    return max(candidates, key=lambda candidate: candidate[0], default=(0, nan))


def assert_best_surrogates(model, X, y, weights):
    tree, surrogates = model.tree_, model.tree_.surrogates
    check_tree(tree)
    node_membership = model.decision_path(X).toarray().astype(bool) & (weights > 0)[:, None]
    assert_array_equal(node_membership.sum(axis=0), tree.n_node_samples)
    table, _ = read_training_table(X)
    X = to_float_matrix(table)
    for node in np.flatnonzero(tree.left >= 0):
        rows, primary_feature = np.flatnonzero(node_membership[:, node]), tree.feature[node]
        branches, node_weights = (
            evaluate_condition(X[rows, primary_feature], tree, node),
            weights[rows],
        )
        left_weight, right_weight = (
            node_weights[branches == 0].sum(),
            node_weights[branches == 1].sum(),
        )
        assert tree.missing[node] == (right_weight >= left_weight)
        candidates = [
            (*find_best_agreement(X[rows, j], branches, node_weights, table.n_levels[j] > 0), j)
            for j in range(X.shape[1])
            if j != primary_feature
        ]
        candidates = sorted(
            (
                candidate
                for candidate in candidates
                if candidate[0] > max(left_weight, right_weight)
            ),
            key=lambda candidate: -candidate[0],
        )
        agreement_weights, thresholds, features = np.reshape(
            candidates[: model.max_surrogates], (-1, 3)
        ).T
        surrogate_range = slice(*surrogates.start[node : node + 2])
        assert_array_equal(surrogates.feature[surrogate_range], features)
        assert_array_equal(surrogates.threshold[surrogate_range], thresholds)
        assert_allclose(
            surrogates.agreement[surrogate_range], agreement_weights / (left_weight + right_weight)
        )
        assert_allclose(
            surrogates.adjusted[surrogate_range],
            (agreement_weights - max(left_weight, right_weight)) / min(left_weight, right_weight),
        )
        for condition_index, weight in zip(
            range(surrogate_range.start, surrogate_range.stop), agreement_weights, strict=True
        ):
            predicted_branches = evaluate_condition(
                X[rows, surrogates.feature[condition_index]], surrogates, condition_index
            )
            assert node_weights @ ((predicted_branches == branches) & (branches >= 0)) == weight
    return X, node_membership


@pytest.mark.parametrize("seed", range(12))
def test_surrogates_maximize_agreement_by_sample_weight(seed):
    X, y = make_correlated_dataset(seed, n_classes=seed % 3 * 2)
    weights = np.random.default_rng(seed).integers(0, 4, len(y)) if seed % 2 else np.ones(len(y))
    model = CARTClassifier(costs={(0, 1): 7}) if seed % 3 else CARTRegressor()
    model.set_params(missing="surrogate", max_surrogates=seed % 5 + 1, min_samples_leaf=2)
    assert_best_surrogates(model.fit(X, y, weights), X, y, weights)
    assert len(model.tree_.surrogates.feature) > 5


@pytest.mark.parametrize("seed", range(4))
def test_primary_split_is_selected_on_non_missing_rows(seed):
    X, y = make_correlated_dataset(seed, 60, 3)
    model = CARTClassifier(missing="surrogate", max_depth=3).fit(X, y)
    X, node_membership = assert_best_surrogates(model, X, y, np.ones(len(y)))
    splitter, tree = NaiveSplitter("gini", y, None), model.tree_
    for node in np.flatnonzero(tree.left >= 0):
        gains = []
        for j, x in enumerate(X.T):
            known_rows = np.flatnonzero(node_membership[:, node] & ~np.isnan(x))
            candidate = (
                len(known_rows)
                and splitter.find_best_split_by_feature(
                    X[:, [j]], known_rows, 1, [0] * (j in (2, 5))
                )[0]
            )
            gains.append(candidate[0] if candidate else 0)
        assert tree.feature[node] == [is_tied_with_best(gain, max(gains)) for gain in gains].index(
            True
        )
        assert tree.surrogates.gain[node] == pytest.approx(float(max(gains)))


@pytest.mark.parametrize("seed", range(6))
def test_sparse_columns_give_the_same_surrogates(seed):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(90, 1)) + rng.normal(size=(90, 6)) * 0.7).round(1) * [1, -1, 1, 1, -1, 1]
    y, weights = X[:, 0] + X[:, 3] ** 2, rng.integers(1, 2 + seed % 2 * 2, 90)
    X[(np.abs(X) < 0.6) | (X * [0, 0, 1, -1, 0, 0] > 0)] = 0
    X[rng.random(X.shape) < 0.1] = nan
    model = CARTRegressor(missing="surrogate").fit(csc_matrix(X), y, weights)
    assert_best_surrogates(model, X, y, weights)


@pytest.mark.parametrize(
    "options",
    [
        {"splitter": "random"},
        {"max_features": 2},
        {"max_leaf_nodes": 9},
        {"criterion": "absolute_error"},
        {"monotonic_cst": [1, -1, 0, 0, 0, 0]},
        {"max_surrogates": 0},
    ],
)
def test_surrogates_are_optimal_under_other_options(options):
    X, y = make_correlated_dataset(1, missing_fraction=0.3)
    model = CARTRegressor(missing="surrogate", random_state=0, **options).fit(X, y)
    assert_best_surrogates(model, X, y, np.ones(len(y)))


def test_threads_do_not_change_the_tree():
    X, y = make_correlated_dataset(0, 200_000)
    serial, threaded = (
        CARTRegressor.rpart(xval=2).set_params(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2)
    )
    assert_trees_equal(serial.tree_, threaded.tree_)
    assert_array_equal(serial.cp_table_, threaded.cp_table_)


def test_duplicate_columns_have_equal_importance():
    X, y = make_correlated_dataset(0, missing_fraction=0)
    X = X[["kind"]].assign(copy=X["kind"])
    model = CARTRegressor(missing="surrogate").fit(X, y)
    assert_allclose(model.feature_importances_, [0.5, 0.5])
    assert_array_equal(model.predict(X.assign(kind=None)), model.predict(X))


@pytest.mark.parametrize(("on_threshold", "expected"), [("left", 0), ("right", 1)])
def test_on_threshold_applies_to_surrogates(on_threshold, expected):
    X = [[1, 10], [2, 20], [3, 30], [4, 40]]
    model = CARTClassifier(missing="surrogate", on_threshold=on_threshold).fit(X, [0, 0, 1, 1])
    assert model.predict([[2.5, nan], [nan, 25]]).tolist() == [expected] * 2
