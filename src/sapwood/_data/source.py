"""Detect the container type of an input, and open it as a matrix or as columns."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sapwood._data.column import RawColumn, has_large_values, read_array_column
from sapwood._data.detection import has_masked_values, has_type, is_sparse

_PANDAS_LIKE_MODULES = ("modin.pandas", "cudf", "fireducks.pandas")


class Source(NamedTuple):
    """An opened table. `columns()` returns its columns, as arguments for `read_column`."""

    shape: tuple[int, ...]
    columns: Callable[[], Any]
    labels: Sequence[Any] | None = None
    matrix: Any = None  # The whole table, if it is sparse or one array of real numbers.


def read_column(data: Any, column_label: str, as_levels: bool = False) -> RawColumn:
    """Read a 1-D array or a series. Each library's reader is imported on first use."""
    if isinstance(data, np.ndarray):
        return read_array_column(data, column_label, as_levels)
    if has_type(data, "polars", "Series"):
        from sapwood._data.from_polars import read_polars_column

        return read_polars_column(data, column_label, as_levels)
    if has_type(data, "pyarrow", "Array", "ChunkedArray"):
        from sapwood._data.from_arrow import read_arrow_column

        return read_arrow_column(data, column_label)
    from sapwood._data.from_pandas import read_pandas_column

    return read_pandas_column(data, column_label, as_levels)


def open_frame(data: Any) -> Source | None:
    """Open a frame of pandas, polars or pyarrow; return None for anything else.

    A narwhals frame is unwrapped, and a Dask frame or another library's is converted.
    """
    if has_type(data, "narwhals", "DataFrame", "LazyFrame"):
        data = data.to_native()
    if has_type(data, "dask.dataframe", "DataFrame"):
        data = data.compute()
    if has_type(data, "pandas", "DataFrame"):
        from sapwood._data.from_pandas import get_pandas_matrix

        return Source(
            data.shape,
            lambda: [series for _, series in data.items()],
            data.columns.tolist(),
            None if data.empty else get_pandas_matrix(data),
        )
    if has_type(data, "polars", "DataFrame"):
        return Source(data.shape, data.get_columns, data.columns)
    if has_type(data, "pyarrow", "Table", "RecordBatch"):
        return Source(data.shape, lambda: data.columns, data.column_names)
    if any(has_type(data, module_name, "DataFrame") for module_name in _PANDAS_LIKE_MODULES):
        import narwhals as nw

        return open_frame(nw.from_native(data, eager_only=True).to_pandas())
    return None


def convert_to_array(data: Any, column_label: str) -> NDArray[Any]:
    """Convert nested lists, or any array-like, to an array without changing any value."""
    if not isinstance(data, list | tuple):
        return data if has_masked_values(data) else np.asarray(data)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"The rows of {column_label} differ in length.") from error
    # NumPy coerces numbers mixed with text to text, and integers mixed with floats to floats.
    if array.dtype.kind in "USmM" or (array.dtype.kind == "f" and has_large_values(array)):
        if all(isinstance(row, np.ndarray) and row.dtype.kind == array.dtype.kind for row in data):
            return array
        return np.array(data, object)
    return array


def open_table(X: Any) -> Source:
    """Open any X, and raise unless it has two dimensions."""
    if type(X) is not np.ndarray:
        if frame := open_frame(X):
            return frame
        if not is_sparse(X):
            original, X = X, convert_to_array(X, "X")
            if X.ndim == 0:
                raise TypeError(
                    "X must be a 2-D array, a list of rows, a sparse matrix, or a frame of "
                    f"pandas, polars or pyarrow held in memory, got {type(original).__name__}."
                )
    if X.ndim != 2:
        raise ValueError(
            f"X must have two dimensions, got shape {X.shape}. Reshape your data: one feature "
            "with X.reshape(-1, 1), or one row with X.reshape(1, -1)."
        )
    is_matrix = (type(X) is np.ndarray and X.dtype.kind in "biuf") or is_sparse(X)
    return Source(X.shape, lambda: X.T, None, X if is_matrix else None)
