"""`RawColumn`, the library-independent form of an input column, and its NumPy reader."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sapwood._data.column_kernels import check_all_text, factorize_array, read_objects
from sapwood._data.detection import has_type
from sapwood._data.schema import MAX_LEVELS, Kind
from sapwood._data.table import DTYPES
from sapwood._data.times import encode_times, get_time_kind

EXACT_INTEGER_LIMIT = 2**53  # float64 represents every integer of smaller magnitude.
_EXACT_DIGITS = 15  # Decimals with this many digits stay distinct as float64.


class RawColumn(NamedTuple):
    """A column before a schema is applied to it.

    For the categorical kinds, `values` are indices into `levels`, or -1 for a missing value;
    `levels` may hold repeated, unused and missing values. For the other kinds, `values` are the
    numbers for a `Table`, and `get_exact_values()` returns the original values by row, or None if
    distinct values are certain to stay distinct as float64. It is called only when required.
    """

    kind: Kind
    values: NDArray[Any]
    levels: Sequence[Any] = ()
    time_zone: str | None = None
    get_exact_values: Callable[[], NDArray[Any] | None] = lambda: None
    is_text: bool = False  # Whether the levels come from plain text, not a categorical dtype.
    dictionary_starts: Sequence[int] = ()  # Each Arrow dictionary's first index in `levels`.

    @property
    def has_levels(self) -> bool:
        """Whether the column is categorical, ordered or not."""
        return self.kind in (Kind.CATEGORY, Kind.ORDERED)


def make_dtype_error(dtype: Any, column_label: str) -> Exception:
    """Return the error for an unsupported `dtype`; `column_label` names the column."""
    if getattr(dtype, "kind", None) == "c":
        return ValueError(f"Complex data not supported: {column_label} has dtype {dtype}.")
    return TypeError(f"{column_label} has the unsupported dtype {dtype}.")


def has_large_values(numbers: NDArray[Any], limit: float = EXACT_INTEGER_LIMIT) -> bool:
    """Return whether any of `numbers` has an absolute value of at least `limit`."""
    return numbers.size > 0 and bool(
        np.fmax.reduce(numbers, axis=None) >= limit or np.fmin.reduce(numbers, axis=None) <= -limit
    )


def may_round_in_float64(numbers: NDArray[Any]) -> bool:
    """Return whether `numbers` are wider than float64, or are integers that it may round."""
    is_int64 = numbers.dtype.kind in "iu" and numbers.itemsize == 8
    return numbers.itemsize > 8 or (is_int64 and has_large_values(numbers))


def convert_to_table_dtype(numbers: NDArray[Any]) -> NDArray[Any]:
    """Return `numbers` aligned and with one of `DTYPES`, without a copy if possible."""
    if numbers.dtype in DTYPES and numbers.flags.aligned:
        return numbers
    dtype = numbers.dtype.newbyteorder("=")
    if dtype not in DTYPES:
        dtype = np.dtype(np.float32 if dtype.itemsize < 4 else np.float64)
    return numbers.astype(dtype)


def make_empty_column(n_rows: int) -> RawColumn:
    """Return an untyped column of `n_rows` missing values."""
    return RawColumn(Kind.CATEGORY, np.full(n_rows, -1, np.int8))


def make_rounded_column(
    floats: NDArray[Any], get_exact: Callable[[], NDArray[Any]], limit: float = EXACT_INTEGER_LIMIT
) -> RawColumn:
    """Return a numeric column whose `floats` may merge distinct values from `limit` on."""

    def get_exact_values() -> NDArray[Any] | None:
        return get_exact() if has_large_values(floats, limit) else None

    return RawColumn(Kind.NUMBER, floats, get_exact_values=get_exact_values)


def make_decimal_column(floats: NDArray[Any], scale: int, to_list: Callable[[], Any]) -> RawColumn:
    """Return a column of decimals with `scale` fractional digits; `to_list` returns them exact."""
    limit = 10.0 ** (_EXACT_DIGITS - scale)
    return make_rounded_column(floats, lambda: np.array(to_list(), object), limit)


def mask_missing_values(column: RawColumn, is_missing: NDArray[np.bool_]) -> RawColumn:
    """Return a column with missing values in the rows that `is_missing` marks."""
    if not is_missing.any():
        return column
    dtype = np.promote_types(column.values.dtype, np.int8 if column.has_levels else np.float32)
    values = column.values.astype(dtype)
    values[is_missing] = -1 if column.has_levels else np.nan
    return column._replace(values=values)


def check_level_count(n_levels: int, column_label: str) -> None:
    """Raise if `n_levels` exceeds `MAX_LEVELS`."""
    if n_levels > MAX_LEVELS:
        raise ValueError(f"{column_label} has more than {MAX_LEVELS} levels, which is the limit.")


def factorize_column(values: NDArray[Any], column_label: str) -> RawColumn:
    """Return a categorical column whose levels are the distinct `values`."""
    try:
        codes, first_rows = factorize_array(values, MAX_LEVELS + 1)  # One more for a missing value.
    except TypeError as error:
        raise TypeError(
            f"{column_label} holds a value that cannot be a level ({error}); each value in the "
            "argument must be a string, a number, a boolean, a date, a datetime or a duration."
        ) from None
    check_level_count(len(first_rows) - 1, column_label)
    return RawColumn(Kind.CATEGORY, codes, values[first_rows].tolist(), is_text=True)


def _read_object_column(values: NDArray[Any], column_label: str) -> RawColumn:
    kind, has_time_zone, numbers = read_objects(values, column_label)
    if kind is None:
        return make_empty_column(len(values))
    if kind is Kind.CATEGORY:
        column = factorize_column(values, column_label)
        check_all_text(column.levels, column_label)
        return column

    def get_exact_values() -> NDArray[Any] | None:
        has_builtin_types = set(map(type, values)) <= {float, int, bool, type(None)}
        return None if has_builtin_types and not has_large_values(numbers) else values

    return RawColumn(kind, numbers, (), "UTC" if has_time_zone else None, get_exact_values)


def _read_time_column(times: NDArray[Any], column_label: str) -> RawColumn:
    kind = get_time_kind(times.dtype)
    if kind is None:
        raise make_dtype_error(times.dtype, column_label)
    numbers = encode_times(times)

    def get_exact_values() -> NDArray[Any] | None:
        is_rounded = np.datetime_data(times.dtype)[0] in (
            "ns",
            "ps",
            "fs",
            "as",
        ) and not np.array_equal(times, times.astype(f"{times.dtype.kind}8[us]"), True)
        return times if is_rounded or has_large_values(numbers) else None

    return RawColumn(kind, numbers, get_exact_values=get_exact_values)


def read_array_column(
    values: NDArray[Any], column_label: str, as_levels: bool = False
) -> RawColumn:
    """Read a 1-D array. Objects may have mixed types only if `as_levels` is true."""
    if type(values) is not np.ndarray and has_type(values, "numpy.ma", "MaskedArray"):
        is_missing = np.ma.getmaskarray(values)
        data = np.asarray(values)
        data = np.where(is_missing, np.array(None), data) if data.dtype == object else data
        return mask_missing_values(read_array_column(data, column_label, as_levels), is_missing)
    dtype_kind = values.dtype.kind
    if dtype_kind in "biuf":
        return RawColumn(
            Kind.BOOLEAN if dtype_kind == "b" else Kind.NUMBER,
            convert_to_table_dtype(values),
            get_exact_values=lambda: values if may_round_in_float64(values) else None,
        )
    if dtype_kind in "mM":
        return _read_time_column(values, column_label)
    if dtype_kind in "UST" or (dtype_kind == "O" and as_levels):
        return factorize_column(values, column_label)
    if dtype_kind == "O":
        return _read_object_column(values, column_label)
    raise make_dtype_error(values.dtype, column_label)
