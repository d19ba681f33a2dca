"""Levels match by value, and none is silently treated as missing."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import is_classifier

from sapwood import CARTClassifier, CARTRegressor, DataWarning
from sapwood._data.schema import Kind
from tests.estimators.estimator_cases import parametrize_estimators, parametrize_variants

pytestmark = pytest.mark.filterwarnings("error")
parametrize_frame_libraries = pytest.mark.parametrize(
    "make_frame", [pd.DataFrame, pl.DataFrame, pa.table]
)
Y = np.repeat([0, 1], 30)


def fit_two_levels(make_estimator, low, high, **parameters):
    return make_estimator(**parameters).fit(pd.DataFrame({"c": [low] * 30 + [high] * 30}), Y)


def assert_predicts_y(model, X):
    assert_array_equal(model.predict(X).round(), Y)
    rows = pd.DataFrame(X).to_dict("records")
    assert np.round([model.predict_one(row) for row in rows]).tolist() == Y.tolist()


@parametrize_estimators
def test_equal_intervals_are_one_level(make_estimator):
    ages = np.repeat([25, 35], 30)
    integer_edges, float_edges = (
        pd.DataFrame({"c": pd.cut(ages, edges)}) for edges in ([20, 29, 40], [20.0, 29.0, 40.0])
    )
    assert_predicts_y(make_estimator().fit(integer_edges, Y), float_edges)
    assert_predicts_y(make_estimator().fit(float_edges, Y), integer_edges)
    with_missing = pd.DataFrame({"c": pd.cut([25, 35, np.nan], [20, 29, 40])})
    model = make_estimator().fit(integer_edges, Y)
    assert [round(model.predict_one(row)) for row in with_missing.to_dict("records")[:2]] == [0, 1]


@parametrize_estimators
@pytest.mark.parametrize("dtypes", [("f4", "f8"), ("f8", "f4")])
def test_float_levels_match_in_either_width(make_estimator, dtypes):
    training_input, prediction_input = (
        pd.DataFrame({"c": np.repeat([0.1, 1 / 3], 30).astype(dtype)}) for dtype in dtypes
    )
    assert_predicts_y(
        make_estimator(categorical_features=["c"]).fit(training_input, Y), prediction_input
    )


def test_float_levels_that_share_a_float32_stay_distinct():
    model = fit_two_levels(CARTClassifier, 0.1, 0.1 + 1e-12, categorical_features=["c"])
    assert_predicts_y(model, pd.DataFrame({"c": np.repeat([0.1, 0.1 + 1e-12], 30)}))


@parametrize_estimators
@pytest.mark.parametrize("values", [(False, True), (3, 2**40 + 1), (0.1, 0.7)])
def test_numeric_feature_accepts_categorical_dtype_at_prediction(make_estimator, values):
    prediction_input = pd.DataFrame({"c": pd.Categorical(np.repeat(values, 30))})
    model = fit_two_levels(make_estimator, *values)
    assert_predicts_y(model, prediction_input)
    assert_array_equal(model.predict(pa.table(prediction_input)).round(), Y)


@parametrize_estimators
@pytest.mark.parametrize("empty", [np.nan, None, pd.NaT])
def test_column_without_training_values_accepts_text(make_estimator, empty):
    for x in Y, Y * 1.0:
        model = make_estimator().fit(pd.DataFrame({"x": x, "note": empty}).copy(), Y)
        assert_predicts_y(model, pd.DataFrame({"x": x, "note": "text"}))


def make_ordered_table(*dictionaries):
    chunks = [
        pa.DictionaryArray.from_arrays(np.arange(len(dictionary)), dictionary, ordered=True)
        for dictionary in dictionaries
    ]
    return pa.table({"c": pa.chunked_array(chunks)})


def test_ordered_arrow_chunks_are_merged():
    X = make_ordered_table(["low", "high"], ["low", "mid", "high"])
    model = CARTRegressor().fit(X, [0, 2, 0, 1, 2])
    assert model.schema_.features[0].levels == ("low", "mid", "high")
    for second_dictionary in ["high", "low"], ["low", "mid"]:
        X = make_ordered_table(["low", "high"], second_dictionary)
        with pytest.raises(ValueError, match="'c' is ordered, but its chunks give no single order"):
            CARTRegressor().fit(X, range(4))
        assert model.predict(X)[:2].tolist() == [0, 2]


def test_naming_an_ordered_column_makes_it_unordered():
    X = pd.DataFrame({"c": pd.Categorical(["low", "mid", "high"], ["low", "mid", "high"], True)})
    model = CARTClassifier(categorical_features=["c"]).fit(X, [0, 1, 0])
    assert (model.schema_.features[0].kind, model.get_n_leaves()) == (Kind.CATEGORY, 2)


@parametrize_estimators
@parametrize_frame_libraries
@pytest.mark.parametrize("marker", ["?", " ", "", "nan"])
def test_numbers_with_a_missing_marker_raise(make_estimator, make_frame, marker):
    values = [str(index % 40 / 2) for index in range(119)] + [marker]
    with pytest.raises(
        ValueError, match=rf"'c' is text.*except \['{marker.replace('?', '.')}'\].*na_values"
    ):
        make_estimator().fit(make_frame({"c": values}), Y.repeat(2))
    make_estimator(categorical_features=["c"]).fit(make_frame({"c": values}), Y.repeat(2))
    make_estimator().fit(pd.DataFrame({"c": pd.Categorical(values)}), Y.repeat(2))
    make_estimator().fit(make_frame({"c": [*values[:-1], "01"]}), Y.repeat(2))


@parametrize_estimators
@parametrize_frame_libraries
def test_identifier_column_warns(make_estimator, make_frame):
    with pytest.warns(DataWarning, match="'id' is text with 60 levels.*identifiers"):
        model = make_estimator().fit(
            make_frame({"x": Y, "id": [f"u{index}" for index in range(60)]}), Y
        )
    if 1 not in model.tree_.feature and model.tree_.surrogates is None:
        model.predict(make_frame({"x": Y, "id": [f"U{index}" for index in range(60)]}))


@parametrize_variants
@parametrize_frame_libraries
@pytest.mark.parametrize(
    ("training_input", "prediction_input"),
    [
        ((" north", " south"), ("north", "south")),
        (("a", "b"), ("A", "B")),
        (("30", "40"), ("30.0", "4e1")),
    ],
)
def test_misspelled_levels_raise(make_estimator, make_frame, training_input, prediction_input):
    model = fit_two_levels(make_estimator, *training_input)
    message = f"'c' holds '{prediction_input[0]}', but fit saw it as '{training_input[0]}'"
    with pytest.raises(ValueError, match=message):
        model.predict(
            make_frame(
                {
                    "c": [
                        prediction_input[0],
                        prediction_input[0],
                        prediction_input[1],
                        None,
                        training_input[0],
                    ]
                }
            )
        )
    with pytest.raises(ValueError, match=message):
        model.predict_one({"c": prediction_input[0]})
    assert len(model.predict(make_frame({"c": [prediction_input[0], *training_input]}))) == 3


@parametrize_estimators
@parametrize_frame_libraries
def test_mostly_unseen_levels_warn_in_a_large_batch(make_estimator, make_frame):
    model = fit_two_levels(make_estimator, "a", "b")
    with pytest.warns(DataWarning, match="'c' has levels that fit did not see, such as 'z'"):
        result = model.predict(make_frame({"c": ["z"] * 11 + ["a"] * 9}))
    assert result[0] == model.predict_one({"c": None})
    model.predict(make_frame({"c": ["z"] * 19}))
    model.predict(make_frame({"c": ["z", "a"] * 20 + [None] * 50}))


@parametrize_frame_libraries
def test_text_in_a_numeric_feature_raises_with_the_first_non_numeric_value(make_frame):
    model = fit_two_levels(CARTClassifier, 1.5, 2.5)
    with pytest.raises(ValueError, match="held numbers in fit, but now holds text, such as 'n/a'"):
        model.predict(make_frame({"c": ["1.5", "n/a", "2.5"]}))
    with pytest.raises(ValueError, match="such as 'n/a'"):
        model.predict_one({"c": "n/a"})
    with pytest.raises(TypeError, match="such as 'n/a'"):
        model.predict(pd.DataFrame({"c": [1.5, "n/a"]}))


@parametrize_variants
@parametrize_frame_libraries
def test_no_rows_give_empty_results(make_estimator, make_frame):
    X = make_frame({"x": Y * 1.0, "c": ["a", "b"] * 30})
    model = make_estimator().fit(X, Y)
    for empty in X[:0], []:
        assert_array_equal(model.predict(empty), model.predict(X)[:0], strict=True)
        assert model.apply(empty).shape == (0,)
        assert model.decision_path(empty).shape == (0, model.tree_.node_count)
        assert not is_classifier(model) or model.predict_proba(empty).shape == (0, 2)


def test_no_rows_give_an_empty_result_with_several_outputs():
    model = CARTRegressor().fit(np.eye(3), np.eye(3)[:, :2])
    assert model.predict(np.empty((0, 3))).shape == (0, 2)
