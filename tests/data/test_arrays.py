"""Reading of NumPy arrays, nested lists, sparse matrices and single rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from sapwood._data import column
from sapwood._data.column_kernels import RowEncoder, factorize_array
from sapwood._data.read import encode_with_schema, read_training_table
from sapwood._data.schema import Feature, Kind
from tests.datasets import to_float_matrix

NAN = np.nan
BINARY_MATRIX = np.array([[1, 0, 1], [0, 0, 1], [1, 1, 0], [0, 0, 0]])


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u8", "f4", "f8"])
def test_native_arrays_are_not_copied(dtype):
    for X in (
        BINARY_MATRIX.astype(dtype),
        np.asfortranarray(BINARY_MATRIX, dtype),
        BINARY_MATRIX.astype(dtype)[::-2, ::2],
    ):
        table, schema = read_training_table(X)
        assert table.data is X
        assert encode_with_schema(X, schema, "M").data is X


def test_other_arrays_are_converted():
    unaligned = (
        np.zeros(BINARY_MATRIX.size * 8 + 1, np.uint8)[1:].view(float).reshape(BINARY_MATRIX.shape)
    )
    unaligned[:] = BINARY_MATRIX
    converted_arrays = [
        BINARY_MATRIX.astype(dtype) for dtype in ("f2", ">f8", ">i4", np.longdouble, object)
    ]
    for X in (
        *converted_arrays,
        unaligned,
        BINARY_MATRIX.tolist(),
        list(BINARY_MATRIX),
        sparse.csr_matrix(BINARY_MATRIX).todense(),
    ):
        table, schema = read_training_table(X)
        assert schema.is_numeric
        assert table.get_column(0).flags.aligned
        assert_array_equal(to_float_matrix(table), BINARY_MATRIX)
        assert_array_equal(to_float_matrix(encode_with_schema(X, schema, "M")), BINARY_MATRIX)


def test_masked_values_are_missing():
    for dtype in int, object:
        X = np.ma.masked_equal(BINARY_MATRIX, 0).astype(dtype)
        assert_array_equal(
            to_float_matrix(read_training_table(X)[0]), np.where(BINARY_MATRIX, 1, NAN)
        )


def test_mixed_type_rows_keep_numeric_columns_numeric():
    rows = [["b", 10, None], ["a", 9.5, None], [NAN, None, None]]
    for X in rows, np.array(rows, object):
        table, schema = read_training_table(X)
        assert schema.features[:2] == (Feature(Kind.CATEGORY, ("a", "b")), Feature())
        assert_array_equal(to_float_matrix(table), [[1, 10, NAN], [0, 9.5, NAN], [NAN] * 3])
        assert_array_equal(
            to_float_matrix(encode_with_schema([["a", 1, "new"]], schema, "M")), [[0, 1, NAN]]
        )
    assert read_training_table([["a", 1.5]])[1].features[1] == Feature()


@pytest.mark.parametrize("dtype", ["U", "S", "T"])
def test_string_arrays_are_categories(dtype):
    table, schema = read_training_table(np.array([["oak", "x"], ["ash", "x"]], dtype))
    assert [feature.levels for feature in schema.features] == [("ash", "oak"), ("x",)]
    assert_array_equal(to_float_matrix(table), [[1, 0], [0, 0]])


@pytest.mark.parametrize(
    "categorical_features", [[1], ["b"], [False, True], np.array([1]), pd.Index(["b"])]
)
def test_categorical_features_selects_columns(categorical_features):
    X = pd.DataFrame({"a": [1.0, 2, 3, 4], "b": [30, -0.0, NAN, 0.0]})
    table, schema = read_training_table(X, categorical_features)
    assert schema.features == (Feature(), Feature(Kind.CATEGORY, (0, 30)))
    assert_array_equal(to_float_matrix(table)[:, 1], [1, 0, NAN, 0])
    assert_array_equal(
        to_float_matrix(encode_with_schema([[1, 30], [1, 7]], schema, "M"))[:, 1], [1, NAN]
    )


@pytest.mark.parametrize(
    "categorical_features", ["x0", ["a"], [3], [-1], [True], [0.5], [True, 1], 1]
)
def test_invalid_categorical_features_raise(categorical_features):
    with pytest.raises(ValueError, match="categorical_features"):
        read_training_table(BINARY_MATRIX, categorical_features)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.empty((0, 3)), r"0 sample\(s\)"),
        (pd.DataFrame(index=[0]), r"0 feature\(s\)"),
        (np.ones(3), "Reshape your data"),
        (pd.Series([1, 2]), "Reshape your data"),
        (np.ones((2, 2, 2)), "two dimensions"),
        ([[1, 2], [3]], "differ in length"),
        (BINARY_MATRIX + 1j, "Complex data not supported"),
        (np.broadcast_to(0.0, (2**30, 1)), "limit is 1073741823"),
        (np.broadcast_to(0.0, (1, 2**31)), "limit is 2147483647"),
        (np.array([[0, 2**53], [0, 2**53 + 1]]), "Column 'x1' has values too close"),
        ([[0.5, -(2**53)], [0.5, -(2**53) - 1]], "Column 'x1' has values too close"),
        (sparse.csr_array([[0, 2**53], [0, 2**53 + 1]]), "Column 'x1' has values too close"),
    ],
)
def test_invalid_tables_raise(X, message):
    with pytest.raises(ValueError, match=message):
        read_training_table(X)


def test_level_count_above_the_limit_raises(monkeypatch):
    monkeypatch.setattr(column, "MAX_LEVELS", 3)
    assert len(read_training_table([["a"], ["b"], ["c"], [None]])[1].features[0].levels) == 3
    for text in "abcd", "abcdefg":
        with pytest.raises(ValueError, match="Column 'x0' has more than 3 levels"):
            read_training_table([[letter] for letter in text])


@pytest.mark.parametrize("sparse_format", ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"])
@pytest.mark.parametrize("sparse_class", [sparse.csr_matrix, sparse.csr_array])
def test_every_sparse_format_is_read(sparse_class, sparse_format):
    X = sparse_class(BINARY_MATRIX).asformat(sparse_format)
    table, schema = read_training_table(X)
    prediction_table = encode_with_schema(X, schema, "M")
    assert (table.data.format, prediction_table.data.format) == ("csc", "csr")
    assert_array_equal(to_float_matrix(table), BINARY_MATRIX)
    assert_array_equal(to_float_matrix(prediction_table), BINARY_MATRIX)


def test_noncanonical_sparse_matrix_is_summed_in_a_copy():
    X = sparse.csc_array(([1.0, 2.0, 4.0], [1, 0, 1], [0, 3]), (2, 1))
    X.has_canonical_format = True
    assert_array_equal(read_training_table(X)[0].data.data, [2, 5])
    assert_array_equal(X.indices, [1, 0, 1])
    assert_array_equal(X.data, [1, 2, 4])


@pytest.mark.parametrize("sparse_format", ["csr", "csc", "bsr"])
@pytest.mark.parametrize(
    ("attribute", "index", "invalid_value"),
    [("indices", 0, 99), ("indices", -1, -1), ("indptr", 1, 99), ("indptr", -1, 0)],
)
def test_corrupted_sparse_indices_raise(sparse_format, attribute, index, invalid_value):
    X = sparse.csr_array(BINARY_MATRIX).asformat(sparse_format)
    _, schema = read_training_table(X)
    getattr(X, attribute)[index] = invalid_value
    with pytest.raises(ValueError, match="sparse matrix"):
        read_training_table(X)
    with pytest.raises(ValueError, match="sparse matrix"):
        encode_with_schema(X, schema, "M")


def test_sparse_matrix_holds_only_numbers_and_booleans():
    X = sparse.csr_array(BINARY_MATRIX)
    with pytest.raises(ValueError, match="categorical_features"):
        read_training_table(X, [0])
    with pytest.raises(ValueError, match="Column 'x1'"):
        encode_with_schema(X, read_training_table(BINARY_MATRIX, [1])[1], "M")
    _, boolean_schema = read_training_table(pd.DataFrame(BINARY_MATRIX).astype({2: bool}))
    assert_array_equal(to_float_matrix(encode_with_schema(X, boolean_schema, "M")), BINARY_MATRIX)
    with pytest.raises(ValueError, match="Column 'x2' held booleans"):
        encode_with_schema(2 * X, boolean_schema, "M")


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "i8", "M8[s]", "U3", "S5", "U9", object])
def test_distinct_values_are_numbered_by_first_appearance(dtype):
    values = np.random.default_rng(0).integers(0, 3000, 20_000).astype(dtype)[::2]
    codes, first_indices = factorize_array(values, 10**6)
    assert_array_equal(values[first_indices][codes], values)
    assert_array_equal(first_indices, np.sort(np.unique(values, return_index=True)[1]))
    assert len(factorize_array(values, 10)[1]) == 11


def test_row_may_be_any_mapping_or_sequence():
    X = pd.DataFrame({"n": [1.5], "s": ["a"], "t": pd.to_datetime(["1970-01-02"])})
    encoder = RowEncoder(read_training_table(X)[1], "M")
    scalars = [np.float32(1.5), np.str_("a"), np.datetime64("1970-01-02", "ns")]
    rows = [X.iloc[0], X.iloc[0, ::-1], X.to_numpy()[0], next(X.itertuples()), scalars]
    for row in *rows, tuple(scalars), X.iloc[0].to_dict() | {"extra": object()}:
        assert_array_equal(encoder.encode(row), [1.5, 0, 86_400e6])
    assert np.isnan(encoder.encode([pd.NA, "unseen", pd.NaT])).all()
    with pytest.raises(ValueError, match=r"missing columns .* 't'"):
        encoder.encode({"n": 1, "s": "a"})
    with pytest.raises(ValueError, match="X has 2 features, but M is expecting 3"):
        encoder.encode([1, "a"])
    with pytest.raises(TypeError, match="Column 'n' holds a value of type list"):
        encoder.encode([[1], "a", None])
    for row in X, "abc", None, np.ones((1, 3)):
        with pytest.raises(TypeError, match="A row must be"):
            encoder.encode(row)


def test_mapping_is_never_read_by_the_order_of_its_keys():
    encoder = RowEncoder(read_training_table([[1, 2]])[1], "M")
    for row in {1: 4, 0: 3}, {"x1": 4, "x0": 3}:
        assert_array_equal(encoder.encode(row), [3, 4])
    with pytest.raises(ValueError, match="missing columns"):
        encoder.encode({"a": 3, "b": 4})
