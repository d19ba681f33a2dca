"""Reading of class labels, regression targets and sample weights."""

from datetime import UTC, date, datetime
from enum import Enum

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from sapwood._data.targets import MAX_CLASSES, read_labels, read_regression_targets, read_weights

LABEL_PAIRS = [
    ("ash", "oak"),
    (False, True),
    (-7, 2**60 + 1),
    (1.0, 2.0),
    (date.min, date(2020, 1, 1)),
]


def make_container_variants(values):
    array = pa.array(values)
    yield from (values, tuple(values), np.array(values, object), [[value] for value in values])
    yield from (pd.Series(values, dtype=object), pd.array(values), pd.Series(pd.array(values)))
    yield pd.Series(values, dtype=object).astype("category")
    yield pd.Series(pd.arrays.ArrowExtensionArray(array))
    yield from (pl.Series(values), pl.DataFrame({"y": values}), array, pa.table({"y": array}))
    yield pa.chunked_array([array[:2].dictionary_encode(), array[2:].dictionary_encode()])


@pytest.mark.parametrize(("low", "high"), LABEL_PAIRS)
def test_classes_are_sorted_and_keep_their_type(low, high):
    for y in *make_container_variants([high, low, high]), np.array([high, low, high]):
        codes, [classes] = read_labels(y, 3)
        assert codes.dtype == np.int32
        assert_array_equal(codes, [[1], [0], [1]])
        assert classes.tolist() == [low, high]
        assert [type(label) for label in classes.tolist()] == [type(low)] * 2


@pytest.mark.parametrize(("low", "high"), LABEL_PAIRS)
def test_missing_label_raises(low, high):
    for y in *make_container_variants([high, None, low]), [high, np.nan, low]:
        with pytest.raises(ValueError, match="y contains NaN"):
            read_labels(y, 3)


def test_declared_categories_are_sorted_and_unused_ones_dropped():
    order = ["c", "b", "a"]
    for y in pd.Categorical(["c", "a"], order, True), pl.Series(["c", "a"], dtype=pl.Enum(order)):
        codes, [classes] = read_labels(y, 2)
        assert (codes.tolist(), classes.tolist()) == ([[1], [0]], ["a", "c"])


def test_unusual_labels_keep_their_values_and_types():
    for labels in ["a", "a\0"], [-1, 2**63 + 1], [-1, 2**63]:
        assert repr(read_labels(labels, 2)[1][0].tolist()) == repr(labels)
    noon = datetime(2020, 1, 1, 12, tzinfo=UTC)
    for y in make_container_variants([noon] * 3):
        assert read_labels(y, 3)[1][0].tolist() == [noon]
    Wood = Enum("Wood", ["OAK", "ASH"])
    assert read_labels([Wood.OAK, Wood.ASH], 2)[1][0].tolist() == [Wood.ASH, Wood.OAK]
    assert_array_equal(read_labels(np.array([0.0, -0.0]), 2)[0], [[0], [0]])
    assert read_labels(np.array([3, 1], np.uint8), 2)[1][0].dtype == np.uint8


def test_each_output_has_its_own_classes():
    for y in pd.DataFrame({"a": ["y", "x"], "b": [1, 2]}), [["y", 1], ["x", 2]]:
        codes, classes = read_labels(y, 2)
        assert codes.tolist() == [[1, 0], [0, 1]]
        assert [output_classes.tolist() for output_classes in classes] == [["x", "y"], [1, 2]]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0.5, 1.0], "continuous"),
        (np.linspace(0, 1, 10**5), "Unknown label type: continuous"),
        ([np.inf, 1.0], "infinity"),
        (["a", 1], "mixes int and str"),
        (pd.Series([[1], [2]]), "cannot be a level|hashable"),
        (np.array(["NaT", "2020"], "M8[D]"), "NaN"),
        (np.ma.masked_equal([0, 1], 0), "NaN"),
        (np.arange(MAX_CLASSES + 1), "more than 65535 classes"),
        ([1j, 2j], "Complex"),
        (np.ones((2, 1, 1)), "shape"),
        (np.ones((2, 0)), "shape"),
    ],
    ids=range(11),
)
def test_invalid_labels_raise(y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read_labels(y, len(y))


@pytest.mark.parametrize("read_target", [read_labels, read_regression_targets])
def test_y_must_be_dense_and_match_the_row_count(read_target):
    with pytest.raises(ValueError, match="requires y to be passed"):
        read_target(None, 2)
    with pytest.raises(ValueError, match="Number of labels=3 does not match"):
        read_target([1, 2, 3], 2)
    with pytest.raises(TypeError, match="y must be dense"):
        read_target(sparse.eye(2), 2)


def test_regression_targets_are_read_from_any_container():
    for y in make_container_variants([2, 0, 5]):
        assert_array_equal(read_regression_targets(y, 3), np.array([[2.0], [0], [5]]), strict=True)
    y = np.arange(6.0).reshape(2, 3).T
    assert read_regression_targets(y, 3).flags.c_contiguous
    assert_array_equal(read_regression_targets(pl.DataFrame(y), 3), y)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.0, None, 2.0], "contains NaN"),
        ([1.0, np.inf, 2.0], "contains infinity"),
        (["a", "b", "c"], "must hold numbers"),
        ([date(2020, 1, 1)] * 3, "must hold numbers"),
    ],
)
def test_invalid_regression_targets_and_weights_raise(values, message):
    for y in make_container_variants(values):
        with pytest.raises(ValueError, match=f"y {message}"):
            read_regression_targets(y, 3)
    with pytest.raises(ValueError, match=f"sample_weight {message}"):
        read_weights(values, 3)


def test_weights_are_converted_and_validated():
    assert read_weights(None, 2) is None
    for weights in 2, [2, 2], pd.Series([2, 2], dtype="Int8"), pl.Series([2, 2]), pa.array([2, 2]):
        assert_array_equal(read_weights(weights, 2), np.array([2.0, 2.0]), strict=True)
    for weights, message in ([1, -1], "Negative"), ([0, 0], "zero"), ([[1], [1]], "shape"):
        with pytest.raises(ValueError, match=message):
            read_weights(weights, 2)
