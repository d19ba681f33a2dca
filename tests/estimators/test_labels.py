"""Labelled parameters, rows and columns are matched by label."""

import io
import sqlite3
import warnings
from collections import namedtuple
from contextlib import closing
from datetime import date
from enum import Enum

import dask.dataframe as dd
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import TimeSeriesSplit, cross_val_score

import sapwood
from sapwood import C50Classifier, CARTClassifier, CARTRegressor, DataWarning, TreeSearchCV
from tests.assertions import assert_trees_equal
from tests.datasets import make_numeric_dataset
from tests.estimators.estimator_cases import parametrize_classifiers, parametrize_estimators

pytestmark = pytest.mark.filterwarnings("error")


def make_frame(model, columns="abcd"):
    X, y = make_numeric_dataset(model)
    return pd.DataFrame(X, columns=list(columns)), y


def refit_after_saving(model, X, y):
    file = io.BytesIO()
    model.save(file)
    file.seek(0)
    return clone(sapwood.load(file)).fit(X, y)


COSTS = pd.DataFrame([[0, 9], [1, 0]])
MASK = pd.Series({"d": True, "c": False, "b": False, "a": False})


@pytest.mark.parametrize(
    ("name", "labelled", "positional"),
    [
        ("priors", pd.Series({1: 0.9, 0: 0.1}), [0.1, 0.9]),
        ("priors", pd.Series([0.1, 0.9]), [0.1, 0.9]),
        ("costs", COSTS.loc[[1, 0], [1, 0]], COSTS.to_numpy()),
        ("costs", COSTS.loc[[1, 0]], COSTS.to_numpy()),
        ("costs", COSTS[[1, 0]], COSTS.to_numpy()),
        ("costs", pl.DataFrame({"0": [0, 1], "1": [9, 0]}), COSTS.to_numpy()),
        ("class_weight", pd.Series({1: 5, 0: 1}), {0: 1, 1: 5}),
        ("monotonic_cst", pd.Series({"b": -1, "a": 1}), [1, -1, 0, 0]),
        ("monotonic_cst", {"d": 1}, [0, 0, 0, 1]),
        ("monotonic_cst", pd.Series([0, 0, 0, 1]), [0, 0, 0, 1]),
        ("categorical_features", MASK, [3]),
        ("categorical_features", pd.Series(["d"], index=[7]), [3]),
    ],
)
def test_labelled_parameter_is_read_and_saved_by_label(name, labelled, positional):
    X, y = make_frame(CARTClassifier())
    expected = CARTClassifier(max_depth=4, **{name: positional}).fit(X, y > 0).tree_
    model = CARTClassifier(max_depth=4, **{name: labelled}).fit(X, 1 * (y > 0))
    assert_trees_equal(model.tree_, expected)
    assert_trees_equal(refit_after_saving(model, X, 1 * (y > 0)).tree_, expected)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"monotonic_cst": {"z": 1}}, "monotonic_cst names columns that X lacks: 'z'"),
        ({"monotonic_cst": pd.Series([1, 1], ["a", "a"])}, "more than once"),
        ({"costs": pd.DataFrame({"yes": [1, 0], "no": [0, 5]})}, "ambiguous"),
        ({"costs": pl.DataFrame({"yes": [1, 0], "no": [0, 5]})}, "ambiguous"),
        ({"costs": pd.DataFrame([[1, 0], [0, 5]], ["yes", "no"])}, "columns need them too"),
        ({"costs": {("Yes", "no"): 2}}, "label 'Yes'"),
        ({"costs": {(1, 0): 2}}, "label 1"),
        ({"priors": {"yes ": 0.5, "no": 0.5}}, "label 'yes '"),
    ],
)
def test_wrong_or_ambiguous_labels_raise(parameters, message):
    X, y = make_frame(CARTClassifier())
    with pytest.raises(ValueError, match=message):
        CARTClassifier(**parameters).fit(X, np.where(y > 0, "yes", "no"))


@pytest.mark.parametrize(
    "model",
    [
        CARTClassifier(costs={(2, 0): 5, (0, 1): 2}),
        CARTClassifier(priors={0: 0.2, 1: 0.3, 2: 0.5}),
        CARTClassifier(priors=pd.Series([0.2, 0.3, 0.5])),
        C50Classifier(costs=pd.DataFrame(1 - np.eye(3))),
    ],
)
def test_fold_without_a_named_class_fits_with_a_warning(model):
    X, y = make_numeric_dataset(model)
    y[:100] %= 2
    with pytest.warns(DataWarning, match=r"names \[2\]"):
        scores = cross_val_score(model, X, y, cv=TimeSeriesSplit(3), error_score="raise")
    assert len(scores) == 3


def test_priors_of_the_present_classes_keep_their_ratio():
    with pytest.warns(DataWarning):
        model = CARTClassifier(priors={2: 0.5, 1: 0.4, 0: 0.1}).fit([[0], [0]], [0, 1])
    assert_allclose(model.predict_proba([[0]]), [[0.2, 0.8]])


def fetch_sqlite_rows(X):
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql("t", database, index=False)
        database.row_factory = sqlite3.Row
        return database.execute("SELECT * FROM t").fetchall()


@parametrize_estimators
def test_labelled_rows_and_frames_match_by_name(make_estimator):
    X, y = make_frame(make_estimator())
    model, reordered = make_estimator().fit(X, y), X[["d", "a", "c", "b"]][:20]
    expected = model.predict(X[:20]).tolist()
    Row = namedtuple("Row", reordered.columns)
    for rows in (
        fetch_sqlite_rows(reordered),
        [Row(*values) for values in reordered.to_numpy()],
        list(reordered.to_records(index=False)),
        reordered.to_dict("records"),
        [row for _, row in reordered.iterrows()],
    ):
        assert [model.predict_one(row) for row in rows] == expected
        assert model.predict(rows).tolist() == expected
    for frame in dd.from_pandas(reordered, 2), nw.from_native(pl.from_pandas(reordered)):
        assert model.predict(frame).tolist() == expected
        assert make_estimator().fit(frame, y[:20]).feature_names_in_.tolist() == list("dacb")
    with pytest.raises(ValueError, match=r"missing columns .* 'b'"):
        model.predict_one(fetch_sqlite_rows(reordered.rename(columns={"b": "z"}))[0])


def test_multiindex_with_a_changed_label_raises():
    X, y = make_frame(CARTRegressor())
    X.columns = pd.MultiIndex.from_product([["p", "q"], ["u", "v"]])
    model = CARTRegressor().fit(X, y)
    assert_array_equal(model.predict(X.iloc[:, ::-1]), y)
    with pytest.raises(ValueError, match=r"missing columns .*'q', 'u'"):
        model.predict(X.rename(columns={"q": "r"}))


@parametrize_estimators
def test_names_on_one_side_only_give_the_scikit_learn_warning(make_estimator):
    X, y = make_frame(make_estimator())
    with pytest.warns(UserWarning, match="X does not have valid feature names") as record:
        make_estimator().fit(X, y).predict(X.to_numpy())
    assert record[0].filename == __file__
    with pytest.warns(UserWarning, match="X has feature names, but"):
        make_estimator().fit(X.to_numpy(), y).predict(X)
    make_estimator().fit(X.to_numpy(), y).predict(pd.DataFrame(X.to_numpy()))


@parametrize_estimators
def test_index_in_another_order_warns_and_rows_match_by_position(make_estimator):
    X, y = make_frame(make_estimator())
    shuffled = pd.Series(y, index=X.index[::-1])
    with pytest.warns(DataWarning, match="index of y"):
        model = make_estimator().fit(X, shuffled)
    assert_trees_equal(model.tree_, make_estimator().fit(X, y).tree_)
    with pytest.warns(DataWarning, match="index of y"):
        model.score(X, shuffled)
    with pytest.warns(DataWarning, match="index of sample_weight"):
        make_estimator().fit(X, y, shuffled * 0 + 1)
    make_estimator().fit(X, pd.Series(y, index=X.index + 1))


def test_search_warns_about_an_index_in_another_order():
    X, y = make_frame(CARTRegressor())
    search = TreeSearchCV(CARTRegressor(), {"max_depth": [1, 2]}, refit=False)
    with pytest.warns(DataWarning, match="index of y"):
        search.fit(X, pd.Series(y, index=X.index[::-1]))


class Colour(Enum):
    RED = 1
    BLUE = 2


@parametrize_classifiers
@pytest.mark.parametrize(
    "labels",
    [
        [date(2020, 1, 1), date(2021, 1, 1)],
        pd.to_datetime(["2020", "2021"]).as_unit("ns"),
        pd.interval_range(0, 2),
        list(Colour),
    ],
)
def test_score_accepts_every_label_type(make_estimator, labels):
    X, y = np.arange(60)[:, None], pd.Series(labels).repeat(30)
    model = make_estimator().fit(X, y)
    assert model.score(X, y) == 1
    assert model.score(X[:40], y[-40:], sample_weight=[3] * 10 + [1] * 30) == pytest.approx(2 / 3)
    with pytest.raises(ValueError, match="y names the label 'a'"):
        model.score(X, ["a"] * 60)


def test_labels_of_several_outputs_keep_their_types():
    X, y = [[0], [1]], [[1, "v", True], [2, "w", False]]
    model = CARTClassifier().fit(X, y)
    assert repr(model.predict(X).tolist()) == repr(y)
    assert repr(model.predict_one([0])) == repr(y[0])
    assert model.score(X, [y[0], [2, "v", False]]) == 0.5


@parametrize_classifiers
def test_rarely_repeated_labels_give_the_scikit_learn_warning(make_estimator):
    X = np.arange(50)[:, None]
    with pytest.warns(UserWarning, match="number of unique classes is greater than 50%"):
        make_estimator().fit(X, X[:, 0] % 40)
    with warnings.catch_warnings(action="error"):
        make_estimator().fit(X, X[:, 0] % 25)


@parametrize_estimators
def test_feature_names_can_be_assigned(make_estimator):
    X, y = make_frame(make_estimator())
    model = make_estimator().fit(X, y)
    expected = model.predict(X)
    model.feature_names_in_ = list("wxyz")
    assert_array_equal(model.predict(X.set_axis(list("wxyz"), axis=1).iloc[:, ::-1]), expected)
    model.feature_names_in_ = None  # As shap's KernelExplainer does on its copy.
    assert_array_equal(model.predict(X.to_numpy()), expected)
    with pytest.raises(ValueError, match="4 distinct names"):
        model.feature_names_in_ = list("wwyz")
