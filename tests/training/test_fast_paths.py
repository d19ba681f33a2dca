"""Optimized code paths match the generic ones, at sizes too large for brute force."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.tree import DecisionTreeRegressor

from sapwood import CARTClassifier, CARTRegressor
from sapwood._training.simd import dispatch
from tests.assertions import SUMMATION_TOLERANCE, assert_trees_equal
from tests.conftest import KERNELS_BY_INSTRUCTION_SET
from tests.datasets import discretize_target

# On a CPU without SIMD kernels, the tests with this mark check that a fit is repeatable.
parametrize_simd = pytest.mark.parametrize(
    "instruction_set", list(KERNELS_BY_INSTRUCTION_SET)[1:] or ["portable"], indirect=True
)


def make_dataset(seed, n_classes, n_rows=9000):
    rng = np.random.default_rng([seed, n_classes])
    X = rng.normal(size=(n_rows, 7))
    X[:, 1], X[:, 2], X[:, 3] = X[:, 1].round(), X[:, 2].round(1), X[:, 3].round(3)
    X[:, 4] = X[:, 4].astype(np.float32).clip(0.5)
    y = X[:, :5] @ rng.normal(size=5) + np.sin(3 * X[:, 5]) + rng.standard_t(3, n_rows) / 3
    y = discretize_target(y, n_classes, 2)
    if seed % 2:
        X[rng.random(X.shape) < 0.1] = np.nan
    weights = rng.uniform(0.01, 2, n_rows) if seed >= 2 else None
    return X, y, weights


def make_estimator(n_classes, criterion, seed):
    estimator_class = CARTClassifier if n_classes else CARTRegressor
    return estimator_class(criterion=criterion, min_samples_leaf=1 + 2 * (seed == 1))


TASKS = [(0, "squared_error")] + [(n, c) for n in (2, 7, 20) for c in ("gini", "entropy")]


@parametrize_simd
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("n_classes", "criterion"), TASKS)
def test_instruction_set_does_not_change_the_tree(
    n_classes, criterion, seed, instruction_set, monkeypatch
):
    X, y, weights = make_dataset(seed, n_classes)
    model = make_estimator(n_classes, criterion, seed)
    actual = clone(model).fit(X, y, weights)
    monkeypatch.setattr(dispatch, "ACTIVE_KERNELS", None)
    assert_trees_equal(actual.tree_, model.fit(X, y, weights).tree_, **SUMMATION_TOLERANCE)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("n_classes", "criterion"), TASKS[:5])
def test_sparse_and_dense_columns_give_equal_trees(n_classes, criterion, seed):
    """Sparse columns use neither counting sort nor gain bounds."""
    X, y, weights = make_dataset(seed, n_classes, 5000)
    X[np.random.default_rng(seed).random(X.shape) < 0.3] = 0
    model = make_estimator(n_classes, criterion, seed)
    assert_trees_equal(
        clone(model).fit(X, y, weights).tree_,
        model.fit(sparse.csc_array(X), y, weights).tree_,
        **SUMMATION_TOLERANCE,
    )


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n_classes", [0, 2, 7])
def test_root_split_is_optimal_on_a_large_table(n_classes, seed):
    X, y, weights = make_dataset(seed, n_classes, 60_000)
    X, weights = np.nan_to_num(X), np.ones(len(y)) if weights is None else weights
    y = np.random.default_rng(seed).permutation(y) if seed % 2 else y  # Noise loosens the bounds.
    targets = np.eye(n_classes)[y] if n_classes else y[:, None]
    centred = weights[:, None] * (targets - np.average(targets, axis=0, weights=weights))
    gains, thresholds = [], []
    for x in X.T:
        order = np.argsort(x)
        left_weights = np.cumsum(weights[order])[:-1]
        gain = (np.cumsum(centred[order], axis=0)[:-1] ** 2).sum(axis=1) / left_weights
        gain = gain / (weights.sum() - left_weights) * (np.diff(x[order]) > 0)
        gains.append(gain.max())
        thresholds.append(x[order][gain.argmax() :][:2].mean())
    model = (CARTClassifier if n_classes else CARTRegressor)(max_depth=1).fit(X, y, weights)
    assert model.tree_.feature[0] == np.argmax(gains)
    assert model.tree_.threshold[0] == thresholds[np.argmax(gains)]


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("n_rows", [65_537, 200_000])
def test_partition_matches_sklearn_above_65536_rows(n_rows):
    rng = np.random.default_rng(n_rows)
    X = rng.random((n_rows, 3), np.float32).round(6)
    model = CARTRegressor(max_depth=4).fit(X, y := np.sin(5 * X).sum(axis=1))
    assert_trees_equal(
        model.tree_,
        CARTRegressor(max_depth=4).fit(sparse.csc_array(X), y).tree_,
        **SUMMATION_TOLERANCE,
    )
    reference = DecisionTreeRegressor(max_depth=4).fit(X, y)
    np.testing.assert_allclose(model.predict(X), reference.predict(X))


@parametrize_simd
@pytest.mark.parametrize("seed", range(24))
def test_small_subtrees_with_ties_match_portable_code(seed, instruction_set, monkeypatch):
    rng = np.random.default_rng(seed)
    X = rng.integers(rng.choice([2, 4, 50]), size=(300, rng.choice([1, 8, 9, 20])))
    y = rng.integers(3, size=300) * rng.choice([1, 0.1, 1e-170]) + rng.choice([0, 0, 1e6])
    y[0] += 1
    model = CARTRegressor(min_samples_leaf=1 + seed % 3, min_samples_split=2 + seed % 4)
    actual = clone(model).fit(X, y)
    monkeypatch.setattr(dispatch, "ACTIVE_KERNELS", None)
    assert_trees_equal(actual.tree_, model.fit(X, y).tree_)
