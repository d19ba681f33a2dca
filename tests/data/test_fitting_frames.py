"""Data frames and memory-mapped arrays, through `fit` and `predict`."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from sapwood import CARTClassifier, CARTRegressor
from tests.assertions import assert_trees_equal


def fit_single_split(X, y):
    model = CARTClassifier().fit(X, y)
    assert model.get_n_leaves() == 2
    assert_array_equal(model.predict(X), y)
    return model


@pytest.mark.parametrize("estimator_class", [CARTClassifier, CARTRegressor])
def test_pandas_polars_and_pyarrow_give_equal_trees(estimator_class):
    rng = np.random.default_rng(0)
    converters = {
        "integer": int,
        "float": lambda k: k / 7,
        "decimal": lambda k: Decimal(k) / 100,
        "boolean": lambda k: k > 4,
        "text": lambda k: f"level {k * 7 % 10}",
        "date": lambda k: date(2020, 1, 1 + k),
        "datetime": lambda k: datetime(2020, 1, 1, 0, 0, k),
        "duration": lambda k: timedelta(milliseconds=k),
    }
    columns = {
        name: [convert(k) if k < 10 else None for k in rng.integers(0, 11, 300).tolist()]
        for name, convert in converters.items()
    }
    y = rng.integers(0, 3, 300)
    arrow = pa.table(columns)
    frames = [
        pd.DataFrame(columns),
        pd.DataFrame(columns).convert_dtypes().astype({"text": "category"}),
        arrow.to_pandas(types_mapper=pd.ArrowDtype),
        pl.DataFrame(columns),
        pl.DataFrame(columns).cast({"text": pl.Categorical}),
        pa.concat_tables([arrow[:100], arrow[100:]]),
    ]
    expected = estimator_class().fit(arrow, y)
    assert set(expected.tree_.feature) >= set(range(len(columns)))
    for X in frames:
        model = estimator_class().fit(X, y)
        assert model.schema_ == expected.schema_
        assert_trees_equal(model.tree_, expected.tree_)
        assert_array_equal(model.apply(arrow), expected.apply(X))


@pytest.mark.parametrize(
    ("values", "numpy_dtype", "dtypes"),
    [
        ([1, 2, None, 5], float, ["Int64", "Float64", "int64[pyarrow]"]),
        ([True, False, None, True], float, ["boolean", "bool[pyarrow]"]),
        (["a", "b", None, "c"], object, ["string[python]", "string[pyarrow]", "category"]),
    ],
)
def test_nullable_columns_equal_numpy_columns(values, numpy_dtype, dtypes):
    y = [0, 1, 2, 0]
    expected = CARTClassifier().fit(np.array(values, numpy_dtype)[:, None], y)
    for dtype in dtypes:
        X = pd.DataFrame({"x": pd.Series(values, dtype=dtype)})
        model = CARTClassifier().fit(X, y)
        assert_trees_equal(model.tree_, expected.tree_)
        assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("has_missing_value", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("estimator_class", [CARTClassifier, CARTRegressor])
def test_memory_mapped_input_is_only_read(estimator_class, dtype, has_missing_value, tmp_path):
    X = np.array([[3], [1], [np.nan if has_missing_value else 4], [2]], dtype)
    arrays = X, np.array([1, 0, 1, 0], dtype), np.array([1, 2, 3, 4], dtype)
    mapped = []
    for k, array in enumerate(arrays):
        np.save(tmp_path / f"{k}.npy", array)
        mapped.append(np.load(tmp_path / f"{k}.npy", mmap_mode="r"))
    model = estimator_class().fit(*mapped)
    assert_trees_equal(model.tree_, estimator_class().fit(*arrays).tree_)
    assert_array_equal(model.predict(mapped[0]), arrays[1])


def test_levels_match_by_value():
    model = fit_single_split(pd.DataFrame({"x": pd.Categorical(["ash", "oak"])}), [0, 1])
    for x in pd.Categorical(["oak"], ["oak", "ash"]), pd.Categorical(["oak"]), ["oak"]:
        assert model.predict(pd.DataFrame({"x": x})) == 1


def test_unseen_level_is_missing():
    x = pd.Categorical(["ash", "ash", "oak", "oak", None], ["ash", "oak", "yew"])
    model = CARTClassifier().fit(pd.DataFrame({"x": x}), [0, 0, 1, 1, 2])
    for unseen in pd.Categorical(["yew", None], x.categories), ["yew", "elm"]:
        assert_array_equal(model.predict(pd.DataFrame({"x": unseen})), [2, 2])


def test_unseen_declared_ordered_level_is_routed_by_rank():
    dtype = pl.Enum(["least", "low", "high", "most"])
    model = fit_single_split(pl.DataFrame({"x": pl.Series(["low", "high"], dtype=dtype)}), [0, 1])
    assert_array_equal(model.predict(pd.DataFrame({"x": ["least", "most"]})), [0, 1])


def test_numeric_categories_split_into_sets():
    fit_single_split(pd.DataFrame({"x": pd.Categorical([1, 2, 3])}), [0, 1, 0])


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_unusual_levels_and_names_are_preserved(make_frame):
    levels = ["", "?", "nan", "a", "a ", "a,b", "1", "01", "木"]
    X = make_frame({'a:"b", [c]': levels, "outcome": [0] * 9})
    model = CARTClassifier().fit(X, levels)
    assert model.schema_.features[0].levels == tuple(sorted(levels))
    assert model.feature_names_in_.tolist() == ['a:"b", [c]', "outcome"]
    assert model.predict(X).tolist() == levels


def test_reordered_columns_match_by_name():
    X = pd.DataFrame({"a": [0, 1], "b": [1, 0]})
    assert_array_equal(fit_single_split(X, [0, 1]).predict(X[["b", "a"]]), [0, 1])


def test_prediction_is_invariant_to_the_datetime_unit():
    X = pd.DataFrame({"x": pd.to_datetime(["2027-01-01 00:00:00", "2027-01-01 00:00:01", None])})
    model = fit_single_split(X.astype("M8[s]"), [0, 1, 0])
    assert_array_equal(model.predict(X.astype("M8[ns]")), [0, 1, 0])


def test_large_integers_split_unless_they_collide_as_float64():
    fit_single_split(np.array([[2**53], [2**53 + 2]]), [0, 1])
    with pytest.raises(ValueError, match="Column 'x0'"):
        CARTClassifier().fit(np.array([[2**53], [2**53 + 1]]), [0, 1])
