"""Every split is optimal by brute-force search, and ties follow `tie_break`."""

import numpy as np
import pytest
from scipy import sparse

from sapwood import CARTClassifier, CARTRegressor
from tests.training.naive_splitter import assert_best_splits

pytestmark = pytest.mark.usefixtures("instruction_set")

TASKS = [
    ("gini", 2, 1),
    ("gini", 5, 1),
    ("gini", 13, 1),
    ("gini", 3, 2),
    ("entropy", 2, 1),
    ("entropy", 5, 1),
    ("entropy", 3, 2),
    ("squared_error", 0, 1),
    ("squared_error", 0, 2),
    ("poisson", 0, 1),
    ("absolute_error", 0, 1),
    ("absolute_error", 0, 2),
]
WEIGHTINGS = ["none", "integer", "wide_range"]


def make_case(rng, task, n_rows, weighting, n_values=(3, 9, 40, 10**6), missing_fraction=0.0):
    criterion, n_classes, n_outputs = task
    X = np.stack([rng.integers(0, n, n_rows) / n - 0.3 for n in n_values], axis=1)
    signal = X @ rng.normal(size=(X.shape[1], n_outputs)) + rng.normal(size=(n_rows, n_outputs)) / 2
    y = np.round(signal * 4).astype(int) % n_classes if n_classes else np.round(signal * 8) / 8
    X[rng.random(X.shape) < missing_fraction] = np.nan
    weights = {
        "none": None,
        "integer": rng.integers(0, 4, n_rows).astype(float),
        "wide_range": 2.0 ** rng.integers(-30, 30, n_rows),
    }[weighting]
    estimator_class = CARTClassifier if n_classes else CARTRegressor
    return (
        estimator_class(criterion=criterion),
        X,
        y.clip(0) if criterion == "poisson" else y,
        weights,
    )


@pytest.mark.parametrize("tie_break", ["margin", "first"])
@pytest.mark.parametrize("missing_fraction", [0.0, 0.2])
@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize("task", TASKS, ids=str)
def test_splits_are_optimal_on_small_tables(task, weighting, missing_fraction, tie_break):
    rng = np.random.default_rng(
        [TASKS.index(task), WEIGHTINGS.index(weighting), int(missing_fraction * 10)]
    )
    model, X, y, weights = make_case(rng, task, 24, weighting, missing_fraction=missing_fraction)
    model.set_params(min_samples_leaf=int(rng.choice([1, 1, 3])), tie_break=tie_break)
    assert_best_splits(model.fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize(
    ("weighting", "missing_fraction"), [("none", 0), ("none", 0.1), ("integer", 0.1)]
)
@pytest.mark.parametrize("task", TASKS[:10], ids=str)
def test_splits_are_optimal_across_scan_blocks(task, weighting, missing_fraction):
    rng = np.random.default_rng([TASKS.index(task), int(missing_fraction * 10)])
    n_values = (3, 40) if task[0] in ("entropy", "poisson") else (3, 40, 10**6)
    model, X, y, weights = make_case(rng, task, 700, weighting, n_values, missing_fraction)
    model.set_params(max_depth=2)
    assert_best_splits(model.fit(X, y, weights), X, y, weights, max_nodes=2)


@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize("task", TASKS, ids=str)
def test_splits_are_optimal_on_sparse_tables(task, weighting):
    rng = np.random.default_rng([TASKS.index(task), WEIGHTINGS.index(weighting), 7])
    model, X, y, weights = make_case(rng, task, 24, weighting, missing_fraction=0.1)
    X = sparse.csr_array(np.where(rng.random(X.shape) < 0.5, 0, X))
    assert_best_splits(model.fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize("task", TASKS[:10], ids=str)
def test_categorical_splits_are_optimal(task, weighting):
    rng = np.random.default_rng([TASKS.index(task), WEIGHTINGS.index(weighting), 8])
    model, X, y, weights = make_case(rng, task, 30, weighting, (5, 9, 4), missing_fraction=0.1)
    y = y + 1 if task[0] == "poisson" else y  # Level sorting is exact only if all splits are valid.
    X = np.round((X + 0.3) * [5, 9, 4])
    model.set_params(categorical_features=[0, 2])
    assert_best_splits(model.fit(X, y, weights), X, y, weights, categorical=(0, 2))


@pytest.mark.parametrize("scale", [1, 0.1, 0.3, 7, 1e-5])
def test_order_of_equal_mean_levels_is_invariant_to_weight_scale(scale):
    counts = [0, 5, 2, 2, 1, 1, 41, 31]
    X = np.repeat(np.arange(8) // 2, counts)[:, None]
    y = np.repeat(np.arange(8) % 2, counts)
    model = CARTClassifier(max_depth=1, min_samples_leaf=7, categorical_features=[0])
    model.fit(X, y, np.where(y, 0.7, 1.9) * scale)
    assert model.tree_.n_node_samples.tolist() == [83, 9, 74]


@pytest.mark.parametrize(("n_rows", "offset"), [(14, 1e-5), (370, 1e-3), (3000, 1e-3)])
def test_small_gain_ties_with_the_mirrored_feature(n_rows, offset):
    """One split is last in its scan, with accumulated rounding error; the other is first."""
    for seed in range(30):
        y = np.random.default_rng(seed).integers(-4, 5, n_rows) / 3
        y[:2] = y[2:].mean() + offset
        x = np.arange(n_rows) < 2
        for X in np.column_stack([x, ~x]), np.column_stack([~x, x]):
            assert CARTRegressor(max_depth=1, tie_break="first").fit(X, y).tree_.feature[0] == 0
        # The same value gap in twice the range.
        wide_range = ~x + (np.arange(n_rows) == n_rows - 1) * 1.0
        model = CARTRegressor(max_depth=1, min_samples_leaf=2)
        assert model.fit(np.column_stack([wide_range, x]), y).tree_.feature[0] == 1
        assert model.fit(np.column_stack([x, wide_range]), y).tree_.feature[0] == 0
