"""Invariants that hold for any fit."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

from sapwood import CARTClassifier, CARTRegressor
from tests.assertions import SUMMATION_TOLERANCE, assert_arrays_identical, assert_trees_equal
from tests.datasets import make_numeric_dataset
from tests.estimators.estimator_cases import (
    parametrize_cart,
    parametrize_classifiers,
    parametrize_estimators,
    parametrize_variants,
)
from tests.model.layouts import iterate_layouts

CRITERIA = [
    *(CARTClassifier(criterion=criterion) for criterion in ("gini", "entropy")),
    *(
        CARTRegressor(criterion=criterion)
        for criterion in ("squared_error", "absolute_error", "poisson")
    ),
]


@parametrize_estimators
@pytest.mark.parametrize("missing_fraction", [0, 0.1])
@pytest.mark.parametrize("n_rows", [60, 900])
def test_tree_is_invariant_to_dtype_and_memory_layout(make_estimator, n_rows, missing_fraction):
    X, y = make_numeric_dataset(make_estimator(), n_rows, missing_fraction=missing_fraction)
    X = np.round(np.abs(X) * 9)
    expected = make_estimator(max_depth=5).fit(X, y).tree_
    for X_variant in iterate_layouts(X):
        tolerance = SUMMATION_TOLERANCE if sparse.issparse(X_variant) else {}
        assert_trees_equal(
            make_estimator(max_depth=5).fit(X_variant, y).tree_, expected, **tolerance
        )


@parametrize_variants
def test_targets_and_weights_may_have_any_dtype_and_stride(make_estimator):
    X, y = make_numeric_dataset(make_estimator())
    y, weights = np.round(np.abs(y)), np.arange(len(y)) % 3 + 1.0
    expected = make_estimator().fit(X, y, weights).tree_
    for dtype in "u1", "i8", "f4", ">f8", object:
        arrays = (np.repeat(array, 2).astype(dtype)[::2] for array in (y, weights))
        assert_trees_equal(make_estimator().fit(X, *arrays).tree_, expected)


@parametrize_classifiers
def test_tree_is_invariant_to_label_type(make_estimator):
    X, codes = make_numeric_dataset(make_estimator(), missing_fraction=0.1)
    baseline = make_estimator().fit(X, codes)
    for labels in ["ash", "oak", "yew"], [-5, 0, 2**40], np.arange(3).astype("M8[D]"):
        model = make_estimator().fit(X, np.array(labels)[codes])
        assert_trees_equal(model.tree_, baseline.tree_)
        assert model.predict(X).tolist() == np.array(labels)[baseline.predict(X)].tolist()


@parametrize_classifiers
def test_prediction_is_the_most_probable_class(make_estimator):
    X, y = make_numeric_dataset(make_estimator(), missing_fraction=0.2)
    model = make_estimator(max_depth=4).fit(X[:100], y[:100])
    probabilities = model.predict_proba(X)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_allclose(np.exp(model.predict_log_proba(X)), probabilities)
    assert_arrays_identical(model.predict(X), model.classes_[probabilities.argmax(axis=1)])


@parametrize_estimators
def test_max_depth_holds_and_importances_are_normalized(make_estimator):
    X, y = make_numeric_dataset(make_estimator(), 600)
    X[:, 2] = 1
    for depth in 1, 3:
        model = make_estimator(max_depth=depth).fit(X, y)
        assert model.get_depth() <= depth
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_importances_.min() == model.feature_importances_[2] == 0


@pytest.mark.parametrize("model", CRITERIA, ids=repr)
@pytest.mark.parametrize(("n_rows", "missing_fraction"), [(30, 0), (60, 0.2), (700, 0), (700, 0.1)])
def test_integer_weights_equal_repeated_rows(model, n_rows, missing_fraction):
    X, y = make_numeric_dataset(model, n_rows, missing_fraction=missing_fraction)
    y, counts = np.abs(y), np.random.default_rng(0).integers(0, 4, n_rows)
    weighted = clone(model).fit(X, y, counts)
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    # A node without missing values selects its `missing` branch by row count, as in scikit-learn.
    row_count_fields = ["missing", "n_node_samples"]
    assert_trees_equal(weighted.tree_, repeated.tree_, rtol=1e-12, ignore=row_count_fields)
    assert_arrays_identical(
        weighted.tree_.weighted_n_node_samples, repeated.tree_.weighted_n_node_samples
    )
    assert_arrays_identical(weighted.apply(X[counts > 0]), repeated.apply(X[counts > 0]))


@pytest.mark.parametrize("model", CRITERIA, ids=repr)
def test_tree_is_invariant_to_row_order(model):
    X, y = make_numeric_dataset(model, 700, missing_fraction=0.1)
    order = np.random.default_rng(0).permutation(len(y))
    trees = (clone(model).fit(X[rows], np.abs(y)[rows]).tree_ for rows in (order, np.sort(order)))
    assert_trees_equal(*trees, **SUMMATION_TOLERANCE)


@pytest.mark.parametrize("model", CRITERIA, ids=repr)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_leaf_nodes": 30},
        {"splitter": "random", "random_state": 0},
        {"max_features": 2, "random_state": 0},
        {"ccp_alpha": 0.002},
        {"categorical_features": [3]},
    ],
    ids=str,
)
@pytest.mark.parametrize("missing_fraction", [0, 0.15])
def test_monotonic_constraints_hold(model, options, missing_fraction):
    X, y = make_numeric_dataset(model, 600, missing_fraction=missing_fraction)
    y = y.clip(0, 1) if isinstance(model, CARTClassifier) else np.abs(y)
    weights = np.random.default_rng(0).random(len(y)) if missing_fraction else None
    model = clone(model).set_params(monotonic_cst=[-1, 1, 0, 0], **options).fit(X, y, weights)
    for feature, direction in (0, -1), (1, 1):
        grid = np.linspace(-9, 9, 181)
        rows = X[:60].repeat(len(grid), axis=0)
        rows[:, feature] = np.tile(grid, 60)
        predictions = (
            model.predict_proba(rows)[:, 1] if y.dtype.kind == "i" else model.predict(rows)
        )
        steps = np.diff(predictions.reshape(60, -1)) * direction
        assert steps.min() >= 0
        assert steps.max() > 0


@parametrize_cart
@pytest.mark.parametrize("options", [{"max_features": 1}, {"splitter": "random"}], ids=str)
def test_random_tree_is_determined_by_its_seed_and_fits_every_row(make_estimator, options):
    X, y = make_numeric_dataset(make_estimator(), missing_fraction=0.05)
    X = np.column_stack([X, np.ones((len(y), 5))])
    for make_random_state in int, np.random.RandomState, np.random.default_rng:
        first, same_seed, other_seed = (
            make_estimator(random_state=make_random_state(seed), **options).fit(X, y)
            for seed in (1, 1, 2)
        )
        assert_trees_equal(first.tree_, same_seed.tree_)
        assert first.tree_.threshold.tolist() != other_seed.tree_.threshold.tolist()
        assert_arrays_identical(first.predict(X), y)


@parametrize_cart
def test_seed_does_not_affect_a_deterministic_tree(make_estimator):
    X, y = make_numeric_dataset(make_estimator())
    assert_trees_equal(*(make_estimator(random_state=seed).fit(X, y).tree_ for seed in (1, 2)))


@pytest.mark.parametrize(
    ("max_features", "expected_count"),
    [(None, 30), (7, 7), (0.5, 15), (0.01, 1), ("sqrt", 5), ("log2", 4)],
)
def test_max_features_resolves_as_in_sklearn(max_features, expected_count):
    assert (
        CARTRegressor(max_features=max_features).fit(np.eye(30), range(30)).max_features_
        == expected_count
    )


def fit_stumps(X, y, **options):
    return [
        CARTRegressor(max_depth=1, random_state=seed, **options).fit(X, y) for seed in range(1000)
    ]


@pytest.mark.parametrize(
    ("max_features", "expected_fractions"), [(1, [1 / 4] * 4), (2, [1 / 2, 1 / 3, 1 / 6, 0])]
)
def test_best_of_uniformly_sampled_features_is_selected(max_features, expected_fractions):
    y = np.repeat([0, 1], 20)
    X = np.column_stack([np.roll(y, shift) for shift in range(4)])  # From best to worst.
    root_features = [
        model.tree_.feature[0] for model in fit_stumps(X, y, max_features=max_features)
    ]
    np.testing.assert_allclose(
        np.bincount(root_features, minlength=4) / 1000, expected_fractions, atol=0.05
    )


def test_random_thresholds_are_uniform_over_the_value_range():
    x = 10 + np.linspace(0, 1, 50)[:, None] ** 4
    models = fit_stumps(x, range(50), splitter="random")
    thresholds = np.sort([model.tree_.threshold[0] for model in models])
    np.testing.assert_allclose(thresholds, np.linspace(10, 11, 1000), atol=0.06)
    for model in models:
        assert model.tree_.n_node_samples[1] == (x <= model.tree_.threshold[0]).sum()


@parametrize_cart
def test_random_splits_respect_min_samples_leaf(make_estimator):
    X, y = make_numeric_dataset(make_estimator(), 700, missing_fraction=0.1)
    model = make_estimator(splitter="random", min_samples_leaf=9, random_state=0).fit(X, y)
    assert_arrays_identical(
        model.decision_path(X).sum(axis=0).A1, model.tree_.n_node_samples.astype(int)
    )
    assert model.tree_.n_node_samples.min() == 9
