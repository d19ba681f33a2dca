"""Read polars columns."""

import polars as pl

from sapwood._data.column import (
    RawColumn,
    make_decimal_column,
    make_dtype_error,
    make_empty_column,
    make_rounded_column,
    read_array_column,
)
from sapwood._data.column_kernels import factorize_array
from sapwood._data.schema import Kind


def _read_categorical_column(series: pl.Series) -> RawColumn:
    # Physical codes are shared with other columns, so each is looked up where it first occurs.
    physical = series.to_physical()
    if physical.has_nulls():
        physical = physical.cast(pl.Int64).fill_null(-1)
    codes, first_rows = factorize_array(physical.to_numpy(), len(series))
    return RawColumn(Kind.CATEGORY, codes, series.gather(first_rows).to_list())


def _read_text_column(series: pl.Series, column_label: str) -> RawColumn:
    # Hashing and then comparing takes about half as long as a cast to Categorical or Enum.
    codes, first_rows = factorize_array(series.hash().to_numpy(), len(series))
    levels = series.gather(first_rows)
    if not levels.gather(codes).equals(series):  # Two strings share a hash.
        return read_array_column(series.to_numpy(), column_label)
    return RawColumn(Kind.CATEGORY, codes, levels.to_list(), is_text=True)


def read_polars_column(series: pl.Series, column_label: str, as_levels: bool) -> RawColumn:
    """Read a series."""
    dtype = series.dtype
    if dtype.is_float():
        return read_array_column(series.to_numpy(), column_label)
    if dtype.is_decimal() or (dtype.is_integer() and str(dtype).endswith("128")):
        # Only a cast through text is guaranteed to round to the nearest float.
        floats = series.cast(pl.String).cast(pl.Float64).to_numpy()
        return make_decimal_column(floats, getattr(dtype, "scale", 0), series.to_list)
    if dtype.is_integer() and series.has_nulls():
        return make_rounded_column(series.to_numpy(), lambda: series.fill_null(0).to_numpy())
    if isinstance(dtype, pl.Boolean) and series.has_nulls():
        return RawColumn(Kind.BOOLEAN, series.cast(pl.Float32).to_numpy())
    if isinstance(dtype, pl.String):
        return _read_text_column(series, column_label)
    if isinstance(dtype, pl.Categorical):
        return _read_categorical_column(series)
    if isinstance(dtype, pl.Enum):
        codes = series.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        return RawColumn(Kind.ORDERED, codes, dtype.categories.to_list())
    if isinstance(dtype, pl.Datetime):
        return read_array_column(series.to_numpy(), column_label)._replace(
            time_zone=dtype.time_zone
        )
    if isinstance(dtype, pl.Null):
        return make_empty_column(len(series))
    if dtype.is_integer() or isinstance(
        dtype, pl.Boolean | pl.Date | pl.Duration | pl.Binary | pl.Object
    ):
        return read_array_column(series.to_numpy(), column_label, as_levels)
    raise make_dtype_error(dtype, column_label)
