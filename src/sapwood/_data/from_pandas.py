"""Read pandas columns."""

from typing import Any

import numpy as np
import pandas as pd

from sapwood._data.column import RawColumn, make_dtype_error, mask_missing_values, read_array_column
from sapwood._data.schema import Kind


def get_pandas_matrix(frame: Any) -> Any:
    """Return a frame of numbers as one matrix, dense or sparse, if that needs no dense copy."""
    dtype, *other_dtypes = set(frame.dtypes.to_numpy())
    if isinstance(dtype, pd.SparseDtype):
        is_matrix = all(
            isinstance(column_dtype, pd.SparseDtype)
            and column_dtype.subtype == dtype.subtype
            and column_dtype.subtype.kind in "biuf"
            and pd.notna(column_dtype.fill_value)
            and column_dtype.fill_value == 0
            for column_dtype in (dtype, *other_dtypes)
        )
        return frame.sparse.to_coo() if is_matrix else None
    if other_dtypes or not isinstance(dtype, np.dtype) or dtype.kind not in "iuf":
        return None
    # `to_numpy` returns a view if pandas holds the columns as one block, and otherwise a new copy.
    first_row = frame.iloc[:1]
    is_view = np.may_share_memory(first_row.to_numpy(), first_row.to_numpy())
    return frame.to_numpy() if is_view else None


def read_pandas_column(series: Any, column_label: str, as_levels: bool) -> RawColumn:
    """Read a series, an index or an extension array."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return read_array_column(series.to_numpy(), column_label, as_levels)
    array = getattr(series, "array", series)
    if isinstance(dtype, pd.CategoricalDtype):
        kind = Kind.ORDERED if dtype.ordered else Kind.CATEGORY
        return RawColumn(kind, array.codes, dtype.categories.tolist())
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        from sapwood._data.from_arrow import read_arrow_column

        return read_arrow_column(array.__arrow_array__(), column_label)
    if isinstance(array, pd.arrays.NumpyExtensionArray | pd.arrays.SparseArray):
        return read_array_column(np.asarray(array), column_label, as_levels)
    if isinstance(dtype, pd.IntervalDtype):
        codes, levels = pd.factorize(array)
        return RawColumn(Kind.CATEGORY, codes, list(levels))
    if isinstance(dtype, pd.DatetimeTZDtype):
        in_utc = array.tz_convert(None).to_numpy()
        return read_array_column(in_utc, column_label)._replace(time_zone=str(dtype.tz))
    if isinstance(array, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray):
        filled = array.to_numpy(dtype.numpy_dtype, na_value=dtype.type(0))
        return mask_missing_values(read_array_column(filled, column_label), array.isna())
    raise make_dtype_error(dtype, column_label)
