"""Numerical and structural edge cases. Tests that take `make_estimator` cover every algorithm."""

import pickle

import joblib
import numpy as np
import pytest
from sklearn.base import is_classifier

from sapwood import CARTClassifier, CARTRegressor, M5Regressor
from sapwood._model.validation import check_tree
from tests.assertions import SUMMATION_TOLERANCE, assert_arrays_identical, assert_trees_equal
from tests.datasets import make_numeric_dataset
from tests.estimators.estimator_cases import (
    disable_cross_validation,
    parametrize_cart,
    parametrize_classifiers,
    parametrize_estimators,
    parametrize_regressors,
)

nan, inf = np.nan, np.inf
MAX_FLOAT = np.finfo(float).max
STEP_TARGET = np.array([0, 0, 1, 1])
WEIGHT_UNIT_FIELDS = ["weighted_n_node_samples", "surrogates.gain"]  # They scale with the weights.


def to_matrix(x):
    return np.asarray(x).reshape(len(x), -1)


def fit_repeated_rows(make_estimator, x, y, weights=None):
    """Fit on 20 copies of each row, to satisfy any minimum leaf size; default CART needs one."""
    n_copies = 1 if make_estimator in (CARTClassifier, CARTRegressor) else 20
    weights = None if weights is None else np.repeat(weights, n_copies)
    model = make_estimator()
    if isinstance(model, M5Regressor):  # Otherwise a linear model would replace the split.
        model.set_params(prune=False, smoothing=False)
    model.fit(to_matrix(x).repeat(n_copies, axis=0), np.repeat(y, n_copies), weights)
    check_tree(model.tree_)
    return model


def assert_predicts(model, x, y):
    assert model.predict(to_matrix(x)).tolist() == np.asarray(y).tolist()


def assert_single_split(model, x, y):
    assert model.get_n_leaves() == 2
    assert model.tree_.n_node_samples.min() > 0
    assert_predicts(model, x, y)


EXTREME_VALUE_PAIRS = [
    [900000001, 900000002],
    [2**53 - 1, 2**53],
    [2e-11, 5e-11],
    [1e-300, 2e-300],
    [0, 5e-324],
    [-5e-324, 0],
    [5e-324, 1e-323],
    [1, 1 + 2**-52],
    [1 + 2**-52, 1 + 2**-51],
    [-1 - 2**-51, -1 - 2**-52],
    [1.2e308, 1.6e308],
    [-1.6e308, -1.2e308],
    [-MAX_FLOAT, MAX_FLOAT],
    [np.nextafter(MAX_FLOAT, 0), MAX_FLOAT],
    np.array([1, 1 + 2**-23], np.float32),
    np.array([1 + 2**-23, 1 + 2**-22], np.float32),
    np.array([3e38, 3.4e38], np.float32),
    np.array([2**63, 2**63 + 2048], np.uint64),
]


@parametrize_estimators
def test_any_two_distinct_values_split(make_estimator):
    for x in EXTREME_VALUE_PAIRS:
        model = fit_repeated_rows(make_estimator, x, [0, 1])
        assert_single_split(model, x, [0, 1])
        assert float(x[0]) <= model.tree_.threshold[0] < float(x[1])


@pytest.mark.parametrize("make_estimator", [M5Regressor, M5Regressor.m5p])
def test_model_tree_fits_any_two_distinct_values(make_estimator):
    for x in EXTREME_VALUE_PAIRS:
        rows = to_matrix(x).repeat(20, axis=0), np.repeat([0, 1], 20)
        if float(x[1]) - float(x[0]) < 1 / MAX_FLOAT:
            with pytest.raises(ValueError, match="no float holds a slope"):
                make_estimator().fit(*rows)
            continue
        model = make_estimator().fit(*rows)
        np.testing.assert_allclose(model.predict(to_matrix(x)), [0, 1], atol=0.25, err_msg=str(x))


RAMP = np.arange(60.0)


@pytest.mark.parametrize("make_estimator", [M5Regressor, M5Regressor.m5p])
@pytest.mark.parametrize(
    "columns",
    [
        [RAMP + 1e9],
        [RAMP - 1e14],
        [RAMP * 1e-9],
        [RAMP, 2 * RAMP, RAMP**0],
        [RAMP / 3, 1e6 - RAMP, RAMP * 0.7],
    ],
)
def test_model_tree_recovers_a_line_from_offset_or_collinear_columns(make_estimator, columns):
    X, y = np.column_stack(columns), 3 * RAMP + 1
    np.testing.assert_allclose(make_estimator().fit(X, y).predict(X), y, atol=1e-5)


@parametrize_estimators
@pytest.mark.parametrize("x", [[0.1, 0.2], [-7.3, 1e-9], [1e15, 3e17]])
def test_value_on_the_stored_threshold_goes_left(make_estimator, x):
    model = fit_repeated_rows(make_estimator, x, [0, 1])
    threshold = model.tree_.threshold[0]
    assert model.apply([[threshold], [np.nextafter(threshold, inf)]]).tolist() == [1, 2]


@parametrize_cart
def test_on_threshold_selects_the_branch_of_the_midpoint(make_estimator):
    for side, leaf in ("left", 1), ("right", 2):
        model = make_estimator(on_threshold=side).fit([[1], [2]], [0, 1])
        assert model.apply([[1.4999999999], [1.5], [1.5000000001]]).tolist() == [1, leaf, 2]
        for x in EXTREME_VALUE_PAIRS:
            assert_single_split(
                make_estimator(on_threshold=side).fit(to_matrix(x), [0, 1]), x, [0, 1]
            )


@parametrize_estimators
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_signed_zeros_are_one_value(make_estimator, dtype):
    assert (
        fit_repeated_rows(make_estimator, np.array([-0.0, 0.0], dtype), [0, 1]).get_n_leaves() == 1
    )
    signed_zeros = np.tile(np.array([-0.0, 0.0], dtype), 600)
    assert (
        make_estimator().fit(to_matrix(signed_zeros), np.signbit(signed_zeros) * 1).get_n_leaves()
        == 1
    )


@parametrize_estimators
@pytest.mark.parametrize("x", [[2**53, 2**53 + 1], [-(2**62) - 1, -(2**62)]])
def test_integers_that_collide_as_float64_raise(make_estimator, x):
    with pytest.raises(ValueError, match="Column 'x0'"):
        fit_repeated_rows(make_estimator, x, [0, 1])


@parametrize_estimators
@pytest.mark.parametrize("value", [inf, -inf])
def test_infinity_raises_with_the_column_name(make_estimator, value):
    with pytest.raises(ValueError, match=r"infinit.*'x1'"):
        fit_repeated_rows(make_estimator, [[0, 1], [1, value]], [0, 1])


@parametrize_estimators
def test_timestamps_split_in_any_unit(make_estimator):
    x = np.array(["2024-02-29T12:00:00", "2024-02-29T12:00:01"], "M8[s]")
    model = fit_repeated_rows(make_estimator, x, [0, 1])
    assert_single_split(model, x.astype("M8[ns]"), [0, 1])
    assert model.apply(np.array([["NaT"]], "M8[ms]")) == fit_repeated_rows(
        make_estimator, [0, 1], [0, 1]
    ).apply([[nan]])


@parametrize_regressors
@pytest.mark.parametrize(
    ("offset", "scale"), [(1e12, 1), (-1e15, 1), (1, 2**-40), (0, 1e-12), (0, 1e-150), (0, 1e100)]
)
def test_split_is_invariant_to_target_offset_and_scale(make_estimator, offset, scale):
    x, y = [1, 1, 2, 2], offset + scale * STEP_TARGET
    model = fit_repeated_rows(make_estimator, x, y)
    assert_single_split(model, x, y)
    assert (model.tree_.impurity >= 0).all()


@pytest.mark.parametrize(
    ("criterion", "impurity"), [("squared_error", 0.25), ("absolute_error", 0.5)]
)
@pytest.mark.parametrize("offset", [1e12, -1e15])
def test_impurities_have_no_cancellation_error(criterion, impurity, offset):
    model = CARTRegressor(criterion=criterion).fit(to_matrix([1, 2, 3, 4]), offset + STEP_TARGET)
    assert model.tree_.impurity.tolist() == [impurity, 0, 0]


@parametrize_regressors
@pytest.mark.parametrize("scale", [1e200, -MAX_FLOAT])
def test_targets_whose_squares_overflow_raise(make_estimator, scale):
    with pytest.raises(ValueError, match="y holds"):
        fit_repeated_rows(make_estimator, [1, 2, 3, 4], scale * STEP_TARGET)


@parametrize_regressors
@pytest.mark.parametrize("target", [1234.56, 0.1, -1e12 / 3, 1e-200])
def test_constant_target_gives_one_leaf(make_estimator, target):
    for weights in None, np.linspace(0.1, 3, 100):
        model = make_estimator().fit(to_matrix(range(100)), np.full(100, target), weights)
        assert model.get_n_leaves() == 1
        assert model.predict([[7]]) == target


@parametrize_estimators
def test_xor_gives_a_valid_tree_and_cart_fits_it(make_estimator):
    x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    model = fit_repeated_rows(make_estimator, x, y)
    if make_estimator in (CARTClassifier, CARTRegressor):
        assert model.get_n_leaves() == 4
        assert_predicts(model, x, y)


@parametrize_classifiers
@pytest.mark.parametrize("label", [4, "oak", False])
def test_single_class_gives_one_leaf(make_estimator, label):
    model = fit_repeated_rows(make_estimator, [1, 2, 3, 4], [label] * 4)
    assert model.get_n_leaves() == 1
    assert model.predict([[0]]).tolist() == [label]
    assert model.predict_proba([[0]]).tolist() == [[1]]


@parametrize_estimators
def test_single_row_predicts_its_target(make_estimator):
    assert disable_cross_validation(make_estimator()).fit([[1.5, nan]], [3]).predict(
        [[0, 0]]
    ).tolist() == [3]


@parametrize_estimators
@pytest.mark.parametrize("weight", [0.1, 0.3, 7, 1e-200, 1e200])
def test_tree_is_invariant_to_uniform_weight_scale(make_estimator, weight):
    X, y = make_numeric_dataset(make_estimator(), missing_fraction=0.05)
    weighted_tree = make_estimator().fit(X, y, np.full(len(y), weight)).tree_
    assert_trees_equal(
        weighted_tree,
        make_estimator().fit(X, y).tree_,
        **SUMMATION_TOLERANCE,
        ignore=WEIGHT_UNIT_FIELDS,
    )


@parametrize_estimators
@pytest.mark.parametrize("scale", [0.1, 1 / 3, 1e-200, 1e200])
def test_tree_is_invariant_to_nonuniform_weight_scale(make_estimator, scale):
    X, y = make_numeric_dataset(make_estimator(), missing_fraction=0.05)
    weights = np.random.default_rng(0).integers(1, 4, len(y))
    actual, expected = (make_estimator().fit(X, y, weights * factor).tree_ for factor in (scale, 1))
    assert_trees_equal(actual, expected, **SUMMATION_TOLERANCE, ignore=WEIGHT_UNIT_FIELDS)


@parametrize_classifiers
@pytest.mark.parametrize(
    "weights", [0.3, 1e-7, np.tile([0.1, 0.7], 50)], ids=["0.3", "1e-7", "two"]
)
def test_weighted_pure_node_is_a_leaf(make_estimator, weights):
    x, y = np.arange(100), np.arange(100) // 50
    assert_single_split(make_estimator().fit(to_matrix(x), y, np.full(100, weights)), x, y)


@parametrize_cart
@pytest.mark.parametrize("weights", [[0.1] * 10, [0.7] * 13, [0.1, 0.2, 0.3], [1 / 3, 0.7] * 300])
def test_child_weight_may_equal_the_minimum(make_estimator, weights):
    x, y = np.arange(2 * len(weights)), np.repeat([0, 1], len(weights))
    model = make_estimator(min_weight_fraction_leaf=0.5).fit(
        to_matrix(x), y, weights + weights[::-1]
    )
    assert_single_split(model, x, y)


@parametrize_estimators
@pytest.mark.parametrize("weights", [[1e18, 1, 1], [1, 1, 1e18], [1, 1e30, 1], [1e-90, 1e-40, 1]])
def test_rows_with_tiny_relative_weights_are_not_lost(make_estimator, weights):
    model = fit_repeated_rows(make_estimator, [1, 2, 3], [0, 1, 0], weights)
    if make_estimator in (CARTClassifier, CARTRegressor):
        assert_predicts(model, [1, 2, 3], [0, 1, 0])


@parametrize_estimators
def test_row_of_weight_zero_is_dropped(make_estimator):
    model = fit_repeated_rows(make_estimator, [0, 2, 10], [0, 1, 1], [1, 0, 1])
    assert_trees_equal(
        model.tree_, fit_repeated_rows(make_estimator, [0, 10], [0, 1]).tree_, **SUMMATION_TOLERANCE
    )
    if make_estimator in (CARTClassifier, CARTRegressor):
        assert model.tree_.threshold[0] == 5
    X, y = make_numeric_dataset(model, missing_fraction=0.05)
    weights = np.random.default_rng(0).integers(0, 3, len(y))
    is_retained = weights > 0
    zero_weighted, filtered = (
        make_estimator().fit(X, y, weights),
        make_estimator().fit(X[is_retained], y[is_retained], weights[is_retained]),
    )
    assert_trees_equal(zero_weighted.tree_, filtered.tree_, **SUMMATION_TOLERANCE)
    np.testing.assert_allclose(zero_weighted.predict(X), filtered.predict(X), rtol=1e-9)


@pytest.mark.parametrize(
    ("weights", "median"),
    [([1, 1, 5], 9), ([5, 1, 1], 1), ([1, 1, 2], 5.5), ([0.1, 0.2, 0.3], 5.5), ([1, 0, 1], 5)],
)
def test_absolute_error_predicts_the_weighted_median(weights, median):
    model = CARTRegressor(criterion="absolute_error").fit([[0]] * 3, [1, 2, 9], weights)
    assert model.predict([[0]]) == median


@parametrize_estimators
def test_choice_among_identical_columns_is_deterministic(make_estimator):
    x = np.arange(40).repeat(2).reshape(-1, 2) // 20
    root_features = {int(make_estimator().fit(x, x[:, 0]).tree_.feature[0]) for _ in range(50)}
    assert len(root_features) == 1
    if make_estimator in (CARTClassifier, CARTRegressor):
        assert make_estimator(tie_break="first").fit(x, x[:, 0]).tree_.feature[0] == 0


@parametrize_estimators
@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([4, nan], [0, 1]),
        ([nan, -1e308, 1e308], [0, 1, 1]),
        ([1, nan, nan, 8, 9], [0, 0, 0, 1, 1]),
        ([1, nan, 2, 3, 9], [0, 1, 0, 0, 1]),
    ],
)
def test_missing_value_branch_is_learned(make_estimator, x, y):
    model = fit_repeated_rows(make_estimator, x, y)
    leaves = model.apply(to_matrix(x))
    assert model.decision_path(to_matrix(x))[range(len(x)), leaves].all()
    assert (pickle.loads(pickle.dumps(model)).apply(to_matrix(x)) == leaves).all()
    assert [model.predict_one([value]) for value in x] == model.predict(to_matrix(x)).tolist()
    if make_estimator in (CARTClassifier, CARTRegressor):
        assert_single_split(model, x, y)


@parametrize_cart
@pytest.mark.parametrize(("y", "side"), [([0, 0, 0, 1], 0), ([0, 1, 1, 1], 1), ([0, 0, 1, 1], 1)])
def test_missing_value_unseen_in_training_goes_to_the_larger_child(make_estimator, y, side):
    assert fit_repeated_rows(make_estimator, [1, 2, 3, 9], y).predict([[nan]]) == side


@parametrize_estimators
@pytest.mark.parametrize("fill_value", [nan, 7.0])
def test_empty_or_constant_column_is_ignored(make_estimator, fill_value):
    for x in [[fill_value, 1], [fill_value, 2]], [[1, fill_value], [2, fill_value]]:
        assert_single_split(fit_repeated_rows(make_estimator, x, [0, 1]), x, [0, 1])
    assert fit_repeated_rows(make_estimator, [fill_value, fill_value], [0, 1]).get_n_leaves() == 1


@parametrize_estimators
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("missing_fraction", [0, 0.1])
def test_read_only_input_fits(make_estimator, dtype, missing_fraction, tmp_path):
    X, y = make_numeric_dataset(make_estimator(), missing_fraction=missing_fraction)
    arrays = X.astype(dtype), y, np.linspace(1, 2, len(y), dtype=dtype)
    joblib.dump(arrays, tmp_path / "data")
    mapped = joblib.load(tmp_path / "data", mmap_mode="r")
    assert_trees_equal(make_estimator().fit(*mapped).tree_, make_estimator().fit(*arrays).tree_)
    for array, mapped_array in zip(arrays, mapped, strict=True):
        np.testing.assert_array_equal(array, mapped_array)


@parametrize_estimators
def test_tree_with_one_split_per_row_is_usable(make_estimator):
    X, y = to_matrix(range(3000)), np.arange(3000) % 2
    model = pickle.loads(pickle.dumps(make_estimator().fit(X, y)))
    assert model.decision_path(X[:5]).shape == (5, model.tree_.node_count)
    assert np.isfinite(model.feature_importances_).all()
    if make_estimator in (CARTClassifier, CARTRegressor):
        assert model.get_depth() == 2999
        assert_predicts(model, X, y)
        alphas = model.cost_complexity_pruning_path(X, y).ccp_alphas
        assert make_estimator(ccp_alpha=alphas[-1]).fit(X, y).get_n_leaves() == 1
        assert make_estimator(ccp_alpha=1e-9).fit(X, y).get_depth() == 2999


@parametrize_estimators
@pytest.mark.parametrize("n_levels", [40, 300])
def test_many_levels_fit_without_exhaustive_search(make_estimator, n_levels):
    levels = np.arange(20 * n_levels) % n_levels
    y = np.random.default_rng(0).permutation(n_levels)[levels] % 3
    assert (
        make_estimator(categorical_features=[0])
        .fit(to_matrix(levels), y)
        .score(to_matrix(levels), y)
        > 0.95
    )


def test_absolute_error_stump_selects_the_lowest_tied_split():
    x = np.arange(50_000.0)
    model = CARTRegressor(criterion="absolute_error", max_depth=1).fit(to_matrix(x), x)
    # Splits after 24,999, 25,000 and 25,001 rows tie exactly.
    assert model.tree_.value.ravel().tolist() == [24999.5, 12499, 37499]


RANKS = np.arange(48_000)
ORDERS = {
    "three values": RANKS % 3,
    "sorted": RANKS,
    "reversed": RANKS[::-1],
    "organ pipe": np.minimum(RANKS, RANKS[::-1]),
    "one outlier": np.append(1 + RANKS * 7919 % 48_000 * 2.0**-52, 1e300),
    "every magnitude": (-1.0) ** RANKS * 1.014 ** (RANKS - 24_000.0),
}


@pytest.mark.parametrize("order", ORDERS)
def test_worst_case_orders_are_sorted_correctly(order):
    x = ORDERS[order]
    y = (x > np.quantile(x, 0.4, method="lower")) * 1
    assert_single_split(CARTClassifier().fit(to_matrix(x), y), x, y)


@parametrize_estimators
def test_limits_above_int32_do_not_overflow(make_estimator):
    X, y = make_numeric_dataset(make_estimator())
    baseline = make_estimator(max_depth=1000).fit(X, y).tree_
    for limit in 2**31, 2**32 + 1, 10**10, 2**70:
        assert_trees_equal(make_estimator(max_depth=limit).fit(X, y).tree_, baseline)
        assert_trees_equal(make_estimator(max_depth=1000, n_jobs=limit).fit(X, y).tree_, baseline)
        for name in {"min_samples_split", "min_samples_leaf", "min_cases"} & {
            *make_estimator().get_params()
        }:
            assert make_estimator(**{name: limit}).fit(X, y).get_n_leaves() == 1


@parametrize_cart
def test_extreme_cart_limits_do_not_overflow(make_estimator):
    X, y = make_numeric_dataset(make_estimator())
    n_leaves = make_estimator().fit(X, y).get_n_leaves()
    assert make_estimator(max_leaf_nodes=2**70).fit(X, y).get_n_leaves() == n_leaves
    assert make_estimator(max_features=2**70).fit(X, y).get_n_leaves() == n_leaves
    assert make_estimator(min_impurity_decrease=1e308).fit(X, y).get_n_leaves() == 1
    assert make_estimator(ccp_alpha=1e308).fit(X, y).get_n_leaves() == 1


@parametrize_estimators
def test_memory_mapped_model_predicts(make_estimator, tmp_path):
    X, y = make_numeric_dataset(make_estimator(), missing_fraction=0.1)
    model = make_estimator().fit(X, y)
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    method = "predict_proba" if is_classifier(model) else "predict"
    assert_arrays_identical(getattr(mapped, method)(X), getattr(model, method)(X))
