"""Invalid input raises an error that names it, and a failed fit leaves the estimator unchanged."""

import copy

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

from sapwood import CARTClassifier, CARTRegressor
from tests.assertions import assert_arrays_identical, assert_trees_equal
from tests.datasets import make_numeric_dataset
from tests.estimators.estimator_cases import (
    disable_cross_validation,
    parametrize_cart,
    parametrize_estimators,
    parametrize_variants,
)

X = np.arange(8.0).reshape(4, 2)
Y = np.array([0, 0, 1, 1])

INVALID_FIT_ARGUMENTS = [
    (X[:0], Y[:0], None, "0 sample"),
    (X[:, :0], Y, None, "0 feature"),
    (X[:, 0], Y, None, "two dimensions"),
    (X[:, :, None], Y, None, "two dimensions"),
    (None, Y, None, "X must be"),
    ([[1, 2], [3], [4, 5], [6, 7]], Y, None, "rows of X differ"),
    (X + 1j, Y, None, "(?i)complex"),
    (np.where(X == 7, np.inf, X), Y, None, "infinit"),
    (X, None, None, "y is None"),
    (X, Y[:3], None, "labels=3"),
    (X, Y[:, None, None], None, "y must have shape"),
    (X, [0, np.nan, 1, 1], None, "y contains NaN"),
    (X, [0, None, 1, 1], None, "y contains NaN"),
    (X, [0, np.inf, 1, 1], None, "y contains infinity"),
    (X, Y, [1, -1, 1, 1], "Negative.*sample_weight"),
    (X, Y, [1, np.nan, 1, 1], "sample_weight contains NaN"),
    (X, Y, [1, np.inf, 1, 1], "sample_weight contains infinity"),
    (X, Y, [0, 0, 0, 0], "sample_weight is zero"),
    (X, Y, [1, 1, 1], "sample_weight.shape"),
    (X, Y, np.ones((4, 2)), "sample_weight.shape"),
    (X, Y, list("abcd"), "sample_weight must hold numbers"),
]


@parametrize_estimators
def test_invalid_data_raises_and_leaves_the_estimator_unchanged(make_estimator):
    X, y = make_numeric_dataset(make_estimator())
    unfitted, model = (
        disable_cross_validation(make_estimator()),
        disable_cross_validation(make_estimator()).fit(X, y),
    )
    tree, predictions = model.tree_, model.predict(X)
    for *data, message in INVALID_FIT_ARGUMENTS:
        for estimator in unfitted, model:
            with pytest.raises((ValueError, TypeError), match=message):
                estimator.fit(*data)
    assert vars(unfitted).keys() == vars(make_estimator()).keys()
    assert model.tree_ is tree
    assert_arrays_identical(model.predict(X), predictions)
    assert_trees_equal(unfitted.fit(X, y).tree_, tree)


@parametrize_variants
def test_refit_discards_all_state_of_the_previous_fit(make_estimator):
    X, y = make_numeric_dataset(make_estimator())
    model = make_estimator().fit(X[:, :2], y[::-1] + 5)
    model.predict(X[:, :2]), model.predict_one(X[0, :2]), model.to_text()
    model.fit(X, y)
    reference = make_estimator().fit(X, y)
    assert_arrays_identical(model.predict(X), reference.predict(X))
    assert model.predict_one(X[0]) == reference.predict_one(X[0])
    assert model.to_text() == reference.to_text()


@parametrize_variants
def test_set_params_does_not_affect_predictions_before_refit(make_estimator):
    X, y = make_numeric_dataset(make_estimator(), missing_fraction=0.1)
    method = "predict_proba" if hasattr(make_estimator(), "predict_proba") else "predict"
    unchanged, model = make_estimator().fit(X, y), make_estimator().fit(X, y)
    flags = {name: not flag for name, flag in model.get_params().items() if type(flag) is bool}
    model.set_params(
        **flags
        | ({"costs": 9 * np.tri(3, k=-1) + np.tri(3, k=-1).T} if hasattr(model, "costs") else {})
    )
    assert_arrays_identical(getattr(model, method)(X), getattr(unchanged, method)(X))
    assert_arrays_identical(model.predict(X), unchanged.predict(X))


@parametrize_estimators
def test_copy_is_not_changed_by_a_later_fit(make_estimator):
    X, y = make_numeric_dataset(make_estimator())
    model = make_estimator().fit(X, y)
    predictions, copied = model.predict(X), copy.copy(model)
    model.fit(X, y[::-1])
    assert_arrays_identical(copied.predict(X), predictions)


@parametrize_estimators
def test_every_parameter_is_validated(make_estimator):
    for name in make_estimator().get_params():
        for invalid_value in object(), "nonsense", np.nan, [[-3.5]]:
            with pytest.raises((ValueError, TypeError), match=name):
                make_estimator(**{name: invalid_value}).fit(X.repeat(9, axis=0), Y.repeat(9))


OUT_OF_RANGE = {
    "max_depth": [0, -1, 2.5],
    "min_samples_split": [1, 0.0, 1.5, None],
    "min_samples_leaf": [0, -0.1, 1.5, None],
    "min_weight_fraction_leaf": [-0.1, 0.6],
    "max_features": [0, -1, 1.5, "auto"],
    "max_leaf_nodes": [1, 2.5],
    "min_impurity_decrease": [-1e-9, np.inf],
    "ccp_alpha": [-1e-9, np.inf],
    "monotonic_cst": [[1], [0, 2], [0.5, 0]],
    "random_state": [-1, 0.5],
    "n_jobs": [0, 1.5],
}


@parametrize_cart
@pytest.mark.parametrize("name", OUT_OF_RANGE)
def test_out_of_range_parameter_raises_with_its_name(make_estimator, name):
    for value in OUT_OF_RANGE[name]:
        with pytest.raises(ValueError, match=name):
            make_estimator(**{name: value}).fit(X, Y)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (CARTClassifier(), [0.5, 1, 2, 3], "continuous"),
        (CARTClassifier(criterion="poisson"), Y, "criterion"),
        (CARTClassifier(class_weight={0: -1}), Y, "class_weight"),
        (CARTClassifier(class_weight={0: 0, 1: 0}), Y, "class_weight"),
        (CARTClassifier(class_weight={"0": 1, "1": 2}), Y, "class_weight"),
        (CARTClassifier(monotonic_cst=[1, 0]), [0, 1, 2, 2], "multiclass"),
        (CARTRegressor(monotonic_cst=[1, 0]), X, "multiple outputs"),
        (CARTRegressor(), list("abcd"), "y must hold numbers"),
        (CARTRegressor(criterion="poisson"), [-1, 1, 2, 3], "negative"),
        (CARTRegressor(criterion="poisson"), [0, 0, 0, 0], "not positive"),
    ],
)
def test_target_incompatible_with_the_parameters_raises(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


@parametrize_estimators
def test_prediction_requires_a_fit_and_matching_feature_count(make_estimator):
    fitted = disable_cross_validation(make_estimator()).fit(X, Y)
    for method in "predict", "predict_proba", "apply", "decision_path":
        if not hasattr(fitted, method):
            continue
        with pytest.raises(NotFittedError):
            getattr(make_estimator(), method)(X)
        for invalid_X, message in (X[:, :1], "1 features"), (X[0], "two dim"):
            with pytest.raises(ValueError, match=message):
                getattr(fitted, method)(invalid_X)
