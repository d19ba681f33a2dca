"""Convert the input X to a `Table`, for training or for prediction."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood._data import matching
from sapwood._data.column import convert_to_table_dtype, may_round_in_float64, read_array_column
from sapwood._data.column_kernels import FeatureReader, RowEncoder, build_feature_readers
from sapwood._data.detection import is_sparse
from sapwood._data.encode import check_float64_collisions, encode_column, learn_feature
from sapwood._data.schema import MAX_FEATURES, MAX_ROWS, Feature, Kind, Schema
from sapwood._data.source import Source, open_table, read_column
from sapwood._data.sparse import convert_to_canonical
from sapwood._data.table import Table

type FeatureReaders = Mapping[int, FeatureReader]

_NUMERIC_FEATURE = Feature()


def _format_column_label(schema: Schema, feature: int) -> str:
    return f"Column {schema.name(feature)!r}"


def _is_sparse_matrix(source: Source) -> bool:
    """Return whether X is a sparse matrix, as opposed to a frame of sparse columns."""
    return source.labels is None and is_sparse(source.matrix)


def _make_matrix_table(matrix: Any, sparse_format: str) -> Table:
    if isinstance(matrix, np.ndarray):
        return Table(convert_to_table_dtype(matrix))
    return Table(convert_to_canonical(matrix, sparse_format))


def _read_training_matrix(matrix: Any, schema: Schema) -> Table:
    table = _make_matrix_table(matrix, "csc")
    stored = table.data.data if table.is_sparse else matrix
    if may_round_in_float64(stored):
        for index in range(table.n_features):
            key = slice(*table.data.indptr[index : index + 2]) if table.is_sparse else (..., index)
            column = read_array_column(stored[key], "X")
            check_float64_collisions(column, _format_column_label(schema, index))
    return table


def _mark_empty_columns(matrix: Any, schema: Schema) -> Schema:
    if not isinstance(matrix, np.ndarray) or not (is_missing := np.isnan(matrix[0])).any():
        return schema
    features, empty_feature = list(schema.features), Feature(is_empty=True)
    for index in np.flatnonzero(is_missing).tolist():
        if np.isnan(matrix[:, index]).all():
            features[index] = empty_feature
    return replace(schema, features=tuple(features))


def check_size(n_rows: int, n_features: int) -> None:
    """Raise if a training table is empty, or exceeds `MAX_ROWS` or `MAX_FEATURES`."""
    if 0 in (shape := (n_rows, n_features)):
        raise ValueError(
            f"Found array with 0 {'feature' if n_rows else 'sample'}(s) (shape={shape}) "
            "while a minimum of 1 is required."
        )
    if n_rows > MAX_ROWS:
        raise ValueError(f"X has {n_rows} rows, but the limit is {MAX_ROWS}.")
    if n_features > MAX_FEATURES:
        raise ValueError(f"X has {n_features} features, but the limit is {MAX_FEATURES}.")


def read_training_table(X: Any, categorical_features: Any = "from_dtype") -> tuple[Table, Schema]:
    """Return X as a table, and the schema that encodes later inputs in the same way."""
    source = open_table(X)
    n_rows, n_features = source.shape
    check_size(n_rows, n_features)
    schema = Schema((_NUMERIC_FEATURE,) * n_features, *matching.split_column_labels(source.labels))
    categorical_indices = matching.find_categorical_indices(categorical_features, schema)
    if (matrix := source.matrix) is not None and not categorical_indices:
        return _read_training_matrix(matrix, schema), _mark_empty_columns(matrix, schema)
    if _is_sparse_matrix(source):
        raise ValueError("categorical_features cannot be used with a sparse X; make it dense.")
    return read_columns(source.columns(), schema, categorical_indices)


def read_columns(
    columns: Iterable[Any], initial_schema: Schema, categorical_indices: set[int]
) -> tuple[Table, Schema]:
    """Read training columns in turn. Only the names and labels of `initial_schema` are used."""
    features, encoded_columns = [], []
    for index, data in enumerate(columns):
        column_label = _format_column_label(initial_schema, index)
        column = read_column(data, column_label, index in categorical_indices)
        feature, values = learn_feature(column, column_label, index in categorical_indices)
        features.append(_NUMERIC_FEATURE if feature == _NUMERIC_FEATURE else feature)
        encoded_columns.append(values)
    table = Table(encoded_columns, [feature.n_levels for feature in features])
    return table, Schema(tuple(features), initial_schema.names, initial_schema.labels)


def _open_labelled_rows(rows: Any, schema: Schema, encoder: RowEncoder) -> Source:
    """Open labelled rows, such as a database cursor's, in the feature order of `schema`."""
    shape = len(rows), len(schema.features)
    values = chain.from_iterable(map(encoder.get_values, rows))
    matrix = np.fromiter(values, object, math.prod(shape)).reshape(shape)
    return Source(shape, lambda: matrix.T, matching.get_expected_labels(schema))


def encode_with_schema(
    X: Any,
    schema: Schema,
    estimator_name: str,
    is_tested: NDArray[np.bool_] | None = None,
    readers: FeatureReaders | None = None,
) -> Table:
    """Return X as a table with the features of `schema`. Errors mention `estimator_name`.

    `is_tested` marks the features that the model reads; by default, all. `readers` is the result
    of `build_feature_readers(schema)`, which a caller can cache.
    """
    if readers is None:
        readers = build_feature_readers(schema)
    if isinstance(X, list | tuple) and (not X or matching.get_row_labels(X[0]) is not None):
        source = _open_labelled_rows(X, schema, RowEncoder(schema, estimator_name, None, readers))
    else:
        source = open_table(X)
    if source.labels is None:
        matching.check_column_count(source.shape[1], schema, estimator_name)
        matching.warn_about_positions(None, schema, estimator_name)
        column_indices: Any = range(source.shape[1])
    else:
        column_indices = matching.match_columns(source.labels, schema, estimator_name)
    matrix = source.matrix
    if matrix is not None and schema.is_numeric and isinstance(column_indices, range):
        return _make_matrix_table(matrix, "csr")
    if is_sparse(matrix) and schema.is_numeric:
        return Table(convert_to_canonical(matrix.tocsc()[:, column_indices], "csr"))
    if _is_sparse_matrix(source):
        return _encode_sparse_matrix(convert_to_canonical(matrix, "csr"), schema, readers)
    columns, encoded = source.columns(), []
    for index, feature in enumerate(schema.features):
        column_label = _format_column_label(schema, index)
        column = read_column(columns[column_indices[index]], column_label, feature.has_levels)
        should_check = is_tested is None or is_tested[index]
        encoded.append(encode_column(column, column_label, feature, readers[index], should_check))
    return Table(encoded, [feature.n_levels for feature in schema.features])


def _encode_sparse_matrix(matrix: Any, schema: Schema, readers: FeatureReaders) -> Table:
    """Encode a sparse matrix for a schema that is not all numeric; only booleans are valid."""
    for index, feature in enumerate(schema.features):
        if feature.kind not in (Kind.NUMBER, Kind.BOOLEAN):
            raise readers[index].make_type_error("the numbers of a sparse matrix; make X dense")
    is_boolean = np.array([feature.kind is Kind.BOOLEAN for feature in schema.features])
    is_invalid = is_boolean[matrix.indices] & ~np.isin(matrix.data, (0, 1)) & ~np.isnan(matrix.data)
    if is_invalid.any():
        raise readers[int(matrix.indices[is_invalid.argmax()])].make_type_error("numbers")
    return Table(matrix)
