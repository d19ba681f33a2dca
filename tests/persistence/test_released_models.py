"""Models that a release saved or pickled still load, and predict as they did.

Each directory of `models/` has the results of the code that wrote it, in `expected.json`. Commit
0eaa484 wrote `version-1`. Never write the files of a released format version again.
"""

import json
import pickle

import joblib
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import sapwood
from tests.persistence.examples import EXAMPLES, VERSION_1_DIRECTORY, VERSION_2_DIRECTORY, X

LOADERS = {
    "sapwood": sapwood.load,
    "pickle": lambda path: pickle.loads(path.read_bytes()),
    "joblib": joblib.load,
}


def load_version_1(name, suffix):
    return LOADERS[suffix](VERSION_1_DIRECTORY / f"{name}.{suffix}")


def assert_recorded_results(model, expected):
    assert_array_equal(model.predict(X), expected["predict"])
    assert_array_equal(model.apply(X), expected["apply"])
    assert_allclose(model.feature_importances_, expected["feature_importances"], rtol=1e-14)
    if "predict_proba" in expected:
        assert_allclose(model.predict_proba(X), expected["predict_proba"], rtol=1e-14)
    assert [model.predict_one(row) for row in X.to_dict("records")] == expected["predict"]


@pytest.mark.parametrize("suffix", LOADERS)
@pytest.mark.parametrize("name", EXAMPLES)
@pytest.mark.parametrize("directory", [VERSION_1_DIRECTORY, VERSION_2_DIRECTORY], ids=["1", "2"])
def test_stored_model_predicts_as_recorded(directory, name, suffix, tmp_path):
    model = LOADERS[suffix](directory / f"{name}.{suffix}")
    expected = json.loads((directory / "expected.json").read_text(encoding="utf-8"))[name]
    assert type(model) is type(EXAMPLES[name][0])
    assert_recorded_results(model, expected)
    model.save(tmp_path / "again.sapwood")
    assert_recorded_results(sapwood.load(tmp_path / "again.sapwood"), expected)


@pytest.mark.parametrize("suffix", LOADERS)
@pytest.mark.parametrize("name", EXAMPLES)
def test_version_1_parameters_reproduce_the_fit(name, suffix):
    model = load_version_1(name, suffix)
    assert model.get_params().keys() == EXAMPLES[name][0].get_params().keys()
    refitted = clone(model).fit(X, EXAMPLES[name][1])
    assert_array_equal(refitted.tree_.feature, model.tree_.feature)
    assert_allclose(refitted.tree_.value, model.tree_.value)


@pytest.mark.parametrize("suffix", LOADERS)
def test_version_1_model_reports_the_old_defaults(suffix):
    cart = {"tie_break": "first", "level_penalty": False}
    for name, expected in {
        "cart-regressor": cart,
        "cart-classifier": cart | {"prune_metric": "misclassification"},
        "m5-regressor": {"clamp": "inputs", "unbalanced_splits": False, "level_penalty": False},
    }.items():
        assert load_version_1(name, suffix).get_params().items() >= expected.items()
    pruned = load_version_1("cart-rpart", suffix).pruned(rule="min")
    assert pruned.prune_metric == pruned.prune_metric_ == "misclassification"


def test_version_1_parameters_whose_meaning_changed_are_translated():
    state = load_version_1("cart-regressor", "pickle").__getstate__() | {
        "format_version": 1,
        "cv": 5,
        "categorical_features": ["wood", "grade"],
        "monotonic_cst": pd.Series([1, 0, 0, 0, 0], index=X.columns[::-1]),
    }
    model = sapwood.CARTRegressor()
    model.__setstate__(state)
    assert (model.cp, model.categorical_features) == (0, [1])
    assert_array_equal(model.monotonic_cst, [1, 0, 0, 0, 0], strict=True)
    assert type(model.monotonic_cst) is not pd.Series
