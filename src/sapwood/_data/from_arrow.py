"""Read pyarrow columns."""

from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from sapwood._data.column import (
    RawColumn,
    make_decimal_column,
    make_dtype_error,
    make_empty_column,
    make_rounded_column,
    read_array_column,
)
from sapwood._data.schema import Kind

_STRING_TYPES = (pa.string(), pa.large_string(), pa.string_view())
_BINARY_TYPES = (pa.binary(), pa.large_binary(), pa.binary_view())


def _read_dictionary_column(column: Any) -> RawColumn:
    # Each chunk may have a dictionary of its own, and `to_numpy` would turn nulls into a level.
    codes = np.empty(len(column), np.int32)
    levels: list[Any] = []
    dictionary_starts = []
    dictionary, offset, start = None, 0, 0
    for chunk in column.chunks:
        if dictionary is None or not chunk.dictionary.equals(dictionary):
            dictionary, offset = chunk.dictionary, len(levels)
            dictionary_starts.append(offset)
            levels += dictionary.to_pylist()
        indices = chunk.indices.cast(pa.int32())
        if indices.null_count:
            indices = indices.fill_null(-1 - offset)
        np.add(indices.to_numpy(), offset, out=codes[start : start + len(chunk)])
        start += len(chunk)
    kind = Kind.ORDERED if column.type.ordered else Kind.CATEGORY
    return RawColumn(kind, codes, levels, dictionary_starts=dictionary_starts)


def read_arrow_column(column: Any, column_label: str) -> RawColumn:
    """Read an array, chunked or not."""
    if isinstance(column, pa.Array):
        column = pa.chunked_array([column])
    dtype = column.type
    if types.is_integer(dtype) and column.null_count:
        return make_rounded_column(column.to_numpy(), lambda: column.fill_null(0).to_numpy())
    if types.is_boolean(dtype) and column.null_count:
        return RawColumn(Kind.BOOLEAN, column.cast(pa.float32()).to_numpy())
    if types.is_floating(dtype) or types.is_integer(dtype) or types.is_boolean(dtype):
        return read_array_column(column.to_numpy(), column_label)
    if types.is_dictionary(dtype):
        return _read_dictionary_column(column)
    if types.is_timestamp(dtype):
        return read_array_column(column.to_numpy(), column_label)._replace(time_zone=dtype.tz)
    if types.is_date(dtype) or types.is_duration(dtype):
        times = read_array_column(column.to_numpy(), column_label)
        return times._replace(kind=Kind.DATE) if types.is_date(dtype) else times
    if types.is_decimal(dtype):
        # Only a cast through text is guaranteed to round to the nearest float.
        floats = column.cast(pa.large_string()).cast(pa.float64()).to_numpy()
        return make_decimal_column(floats, dtype.scale, column.to_pylist)
    if types.is_null(dtype):
        return make_empty_column(len(column))
    if dtype in _STRING_TYPES or dtype in _BINARY_TYPES:
        return _read_dictionary_column(column.dictionary_encode())._replace(is_text=True)
    raise make_dtype_error(dtype, column_label)
