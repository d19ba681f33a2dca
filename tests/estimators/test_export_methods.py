"""The estimators' single-row prediction, description and export methods."""

import pickle

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

from sapwood import C50Classifier, CARTClassifier, CARTRegressor
from tests.describe import models
from tests.describe.models import MODEL_FACTORIES, make_boundary_rows


def make_two_output_classifier(seed):
    X = make_boundary_rows(models.make_classifier(seed))
    y = np.random.default_rng(seed).integers(2, size=(len(X), 2))
    return CARTClassifier(max_leaf_nodes=11).fit(X, np.where(y, ["a", "c"], ["b", "d"]))


def fit_identity(model, n_values):
    """Fit `model` to y = x on the integers below `n_values`."""
    return model.fit(np.arange(n_values)[:, None], np.arange(n_values))


@pytest.mark.parametrize(
    "make_model", [*MODEL_FACTORIES.values(), models.make_model_tree, make_two_output_classifier]
)
def test_predict_one_equals_predict_as_python_values(make_model):
    model = make_model(0)
    rows = make_boundary_rows(model)
    for row, expected in zip(rows.to_pylist(), model.predict(rows).tolist(), strict=True):
        for row_variant in row, list(row.values()):
            actual = model.predict_one(row_variant)
            assert (actual, type(actual)) == (expected, type(expected))


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.predict_one([1]),
        lambda model: model.explain([1]),
        lambda model: model.to_sql("duckdb"),
        *(
            lambda model, name=name: getattr(model, name)()
            for name in ("to_text", "rules", "plot", "plot_cp", "to_dot", "to_dict", "to_onnx")
        ),
    ],
)
def test_unfitted_estimator_raises_not_fitted_error(call):
    with pytest.raises(NotFittedError):
        call(CARTClassifier())


@pytest.mark.parametrize(
    ("parameters", "component"),
    [({"use_rules": True}, "a ruleset"), ({"fuzzy": True}, "fuzzy thresholds")],
)
def test_unsupported_component_is_described_and_blocks_exports(parameters, component):
    x = np.arange(40.0)
    model = C50Classifier(**parameters).fit(x[:, None], x > 19)
    assert model.predict_one([30]) is model.explain([30]).prediction is True
    assert f"Predictions also depend on {component}." in model.to_dot()
    for export in model.to_dict, model.to_onnx:
        with pytest.raises(ValueError, match=f"cannot express {component}"):
            export()


def test_boosted_model_predicts_by_vote_and_blocks_single_tree_exports():
    rng = np.random.default_rng(0)
    X = rng.random((400, 1))
    model = C50Classifier(trials=5).fit(X, X[:, 0] + rng.normal(scale=0.2, size=400) > 0.5)
    y_pred = model.predict(X)
    # A row on which the ensemble disagrees with `tree_`.
    row_index = np.flatnonzero(y_pred != model.tree_.value[model.apply(X), 0].argmax(axis=1))[0]
    row = X[row_index]
    assert model.predict_one(row) == model.explain(row).prediction == y_pred[row_index]
    assert "Predictions also depend on boosting." in model.to_dot()
    for export in model.to_dict, model.to_onnx:
        with pytest.raises(ValueError, match="cannot express boosting"):
            export()


def test_caches_are_reset_by_a_fit_and_excluded_from_pickles():
    model = fit_identity(CARTRegressor(), 2)
    size = len(pickle.dumps(model))
    assert model.predict_one([4]) == 1
    assert len(pickle.dumps(model)) == size
    assert fit_identity(model, 6).predict_one([4]) == 4


@pytest.mark.parametrize("limit", [{"max_depth": -1}, {"digits": 0}, {"max_depth": 1.5}])
def test_invalid_text_limits_raise_with_their_names(limit):
    with pytest.raises((ValueError, TypeError), match=next(iter(limit))):
        fit_identity(CARTRegressor(), 2).to_text(**limit)
