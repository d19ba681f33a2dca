"""The histogram layout of low-cardinality columns gives the same trees as the sorted layout."""

import numpy as np
import pytest
from sklearn.base import clone

from sapwood import CARTClassifier, CARTRegressor
from sapwood._training import scheduler
from tests.assertions import SUMMATION_TOLERANCE, assert_trees_equal
from tests.datasets import discretize_target

pytestmark = pytest.mark.usefixtures("instruction_set")

N_ROWS = 6000


def make_dataset(seed, n_classes):
    """Return y and columns of 2 to 150 values (some redundant, one rare), plus one of 10**6."""
    rng = np.random.default_rng([seed, n_classes])
    X = np.column_stack([rng.integers(n, size=N_ROWS) for n in (2, 5, 40, 150, 9, 30, 10**6)])
    X = np.column_stack([X * 0.1, -X[:, 1], X[:, 2] // 8, rng.random(N_ROWS) < 0.002])
    effects = rng.normal(size=(X.shape[1], 151))
    y = sum(effects[j, np.unique(x, return_inverse=True)[1] % 151] for j, x in enumerate(X.T))
    y = y + X[:, :4] @ rng.normal(size=4) / 4
    y = discretize_target(y, n_classes, 2)
    if seed % 2:
        X[:, 1:7][rng.random((N_ROWS, 6)) < 0.2] = np.nan
    return X, y


def assert_histogram_matches_sorted(model, X, y, weights=None):
    """Fit `model` in the sorted layout, and return an equal clone fitted with histograms."""
    sorted_index_class, histogram_requests = scheduler.SortedIndex, []

    def make_index_without_histograms(table, **options):
        histogram_requests.append(options["targets"] is not None)
        return sorted_index_class(table, **options | {"targets": None})

    histogram_model = clone(model).fit(X, y, weights)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scheduler, "SortedIndex", make_index_without_histograms)
        model.fit(X, y, weights)
    assert histogram_requests[0]
    assert_trees_equal(histogram_model.tree_, model.tree_, **SUMMATION_TOLERANCE)
    return histogram_model


TASKS = [(0, "squared_error"), (2, "gini"), (2, "entropy"), (5, "gini"), (12, "entropy")]
OPTIONS = [
    {},
    {"categorical_features": [4, 5]},
    {"min_samples_leaf": 300, "categorical_features": [1, 4]},
    {"max_leaf_nodes": 40, "on_threshold": "right"},
    {"max_features": 3, "random_state": 0, "min_weight_fraction_leaf": 0.01},
]


@pytest.mark.parametrize("seed", range(2 * len(OPTIONS)))
@pytest.mark.parametrize(("n_classes", "criterion"), TASKS)
def test_histograms_do_not_change_the_tree(n_classes, criterion, seed):
    X, y = make_dataset(seed, n_classes)
    options = OPTIONS[seed // 2]
    for j in options.get("categorical_features", ()):
        X[:, j] = (10 * X[:, j]).round()
    estimator_class = CARTClassifier if n_classes else CARTRegressor
    weights = np.arange(N_ROWS) % 7 > 0 if seed % 3 == 0 else None
    assert_histogram_matches_sorted(estimator_class(criterion=criterion, **options), X, y, weights)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_histograms_support_folds_that_drop_or_repeat_rows(n_classes):
    X, y = make_dataset(1, n_classes)
    rows = np.arange(N_ROWS)
    folds = [(rows[500:], rows[:500]), (rows[:5000].repeat(rows[:5000] % 3), rows[5000:])]
    model = (CARTClassifier if n_classes else CARTRegressor)(cv=folds, cp=1e-3)
    histogram_model = assert_histogram_matches_sorted(model, X, y)
    np.testing.assert_allclose(histogram_model.cp_table_["xerror"], model.cp_table_["xerror"])


@pytest.mark.parametrize(
    "transform_target",
    [
        lambda y, X: y + 1e9,
        lambda y, X: y * 1e100,
        lambda y, X: y * 1e-18 - 1e-17,
        lambda y, X: y.round() / 10,
        lambda y, X: np.where(X[:, -1] > 0, 1e15, y),
        lambda y, X: np.where(X[:, 0] > 0, 1e4 * y, 1e-3 + 1e-12 * y),
    ],
)
def test_fixed_point_sums_keep_precision_at_any_target_scale(transform_target):
    X, y = make_dataset(0, 0)
    assert_histogram_matches_sorted(CARTRegressor(max_depth=7), X, transform_target(y, X))


def test_values_equal_as_float32_get_separate_bins():
    y = np.arange(N_ROWS) % 4
    model = CARTClassifier().fit((1 + y * 1e-12)[:, None], y)
    assert model.get_n_leaves() == 4


@pytest.mark.parametrize("infinity", [np.inf, -np.inf])
def test_infinity_in_a_low_cardinality_column_raises(infinity):
    X, y = make_dataset(1, 2)
    X[17, 2] = infinity
    with pytest.raises(ValueError, match="infinity in column 'x2'"):
        CARTClassifier().fit(X, y)
