"""Reading of pandas, Polars and Arrow frames."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from sapwood._data.column_kernels import RowEncoder
from sapwood._data.read import encode_with_schema, read_training_table
from sapwood._data.schema import Feature, Kind
from tests.datasets import to_float_matrix

NAN = np.nan
MICROSECONDS_PER_DAY = 86_400e6


def make_frame_variants(values, arrow_types, polars_types, pandas_types):
    """Yield a frame with the column "c" for each library and each of the given dtypes."""
    for dtype in arrow_types:
        array = pa.array(values, dtype)
        yield pa.table({"c": pa.chunked_array([array[:1], array[1:1], array[1:]])})
        yield pa.record_batch({"c": array})
        yield pd.DataFrame({"c": pd.arrays.ArrowExtensionArray(array)})
    for dtype in polars_types:
        yield pl.DataFrame({"c": pl.Series(values, dtype=dtype)})
    for dtype in [*pandas_types, object]:
        yield pd.DataFrame({"c": pd.Series(values, dtype=dtype)})


UNITS = ["ms", "us", "ns"]
COLUMN_CASES = {
    "integers": (
        [2, None, 5, 1],
        ([pa.int8(), pa.uint64()], [pl.Int8, pl.Int64, pl.Int128], ["Int64", "UInt8", "Float64"]),
        Feature(),
        [2, NAN, 5, 1],
    ),
    "floats": (
        [0.5, None, -2.0],
        ([pa.float32(), pa.float64()], [pl.Float32, pl.Float64], ["Float32", "Sparse[float]"]),
        Feature(),
        [0.5, NAN, -2],
    ),
    "decimals": (
        [Decimal("0.10"), None, Decimal("1234567.57")],
        ([pa.decimal128(12, 2), pa.decimal256(50, 9)], [pl.Decimal(38, 2)], []),
        Feature(),
        [0.1, NAN, 1234567.57],
    ),
    "booleans": (
        [True, None, False],
        ([pa.bool_()], [pl.Boolean], ["boolean"]),
        Feature(Kind.BOOLEAN),
        [1, NAN, 0],
    ),
    "text": (
        ["oak", None, "ash", "oak", "ash\0a"],
        (
            [pa.string(), pa.large_string(), pa.string_view(), pa.binary()],
            [pl.String, pl.Categorical],
            ["string[python]", "string[pyarrow]"],
        ),
        Feature(Kind.CATEGORY, ("ash", "ash\0a", "oak")),
        [2, NAN, 0, 2, 1],
    ),
    "categories": (
        ["oak", None, "ash"],
        ([pa.dictionary(pa.int8(), pa.string())], [], [pd.CategoricalDtype(["z", "oak", "ash"])]),
        Feature(Kind.CATEGORY, ("ash", "oak")),
        [1, NAN, 0],
    ),
    "dates": (
        [date(1970, 1, 3), None, date(1969, 12, 31)],
        ([pa.date32(), pa.date64()], [pl.Date], []),
        Feature(Kind.DATE),
        [2 * MICROSECONDS_PER_DAY, NAN, -MICROSECONDS_PER_DAY],
    ),
    "datetimes": (
        [datetime(2027, 1, 1, 0, 0, 1), None, datetime(1969, 12, 31, 23, 59, 59)],
        (
            [pa.timestamp(unit) for unit in ["s", *UNITS]],
            [pl.Datetime(unit) for unit in UNITS],
            [f"M8[{unit}]" for unit in ["s", *UNITS]],
        ),
        Feature(Kind.DATETIME),
        [1_798_761_601e6, NAN, -1e6],
    ),
    "zoned": (
        [datetime(1970, 1, 1, 1, tzinfo=UTC), None],
        ([pa.timestamp("ns", "UTC")], [pl.Datetime("ms", "UTC")], ["datetime64[s, UTC]"]),
        Feature(Kind.DATETIME, time_zone="UTC"),
        [3600e6, NAN],
    ),
    "durations": (
        [timedelta(seconds=-3), None, timedelta(days=1)],
        ([pa.duration("s"), pa.duration("ns")], [pl.Duration("ms")], ["m8[s]", "m8[ns]"]),
        Feature(Kind.DURATION),
        [-3e6, NAN, MICROSECONDS_PER_DAY],
    ),
}


@pytest.mark.parametrize("has_missing_value", [True, False])
@pytest.mark.parametrize("kind", COLUMN_CASES)
def test_every_container_gives_the_same_feature_and_encoding(kind, has_missing_value):
    values, dtypes, feature, encoded_values = COLUMN_CASES[kind]
    if not has_missing_value:
        values, encoded_values = [values[0], *values[2:]], [encoded_values[0], *encoded_values[2:]]
    for X in make_frame_variants(values, *dtypes):
        table, schema = read_training_table(X)
        assert schema.names == ("c",)
        assert [replace(actual_feature, is_binary=False) for actual_feature in schema.features] == [
            feature
        ]
        assert_array_equal(to_float_matrix(table)[:, 0], encoded_values)
        assert_array_equal(
            to_float_matrix(encode_with_schema(X, schema, "M"))[:, 0], encoded_values
        )
        assert list(table.n_levels) == [len(feature.levels)]
    encoder = RowEncoder(schema, "M")
    assert_array_equal([encoder.encode({"c": value})[0] for value in values], encoded_values)


@pytest.mark.parametrize("kind", COLUMN_CASES)
def test_any_column_can_be_declared_a_category(kind):
    values, dtypes, _, encoded_values = COLUMN_CASES[kind]
    ranks = pd.Series(encoded_values).rank(method="dense") - 1
    frames = list(make_frame_variants(values, *dtypes))
    _, schema = read_training_table(frames[0], ["c"])
    for X in frames:
        table, actual_schema = read_training_table(X, ["c"])
        assert replace(actual_schema.features[0], is_binary=False) == schema.features[0]
        assert_array_equal(to_float_matrix(table)[:, 0], ranks)
        assert_array_equal(to_float_matrix(encode_with_schema(X, schema, "M"))[:, 0], ranks)
    assert_array_equal([RowEncoder(schema, "M").encode([value])[0] for value in values], ranks)


@pytest.mark.parametrize("training_kind", COLUMN_CASES)
def test_changed_column_type_raises_unless_all_values_are_missing(training_kind):
    compatible_groups = [
        {"integers", "floats", "decimals", "booleans"},
        {"text", "categories"},
        {"dates", "datetimes"},
    ]
    accepted_kinds = next(
        (kinds for kinds in compatible_groups if training_kind in kinds), {training_kind}
    )
    if training_kind in ("booleans", "dates"):
        accepted_kinds = {training_kind}
    _, schema = read_training_table(
        next(make_frame_variants(COLUMN_CASES[training_kind][0], *COLUMN_CASES[training_kind][1]))
    )
    for kind, (values, dtypes, _, _) in COLUMN_CASES.items():
        X = next(make_frame_variants(values, *dtypes))
        if kind in accepted_kinds:
            assert encode_with_schema(X, schema, "M").n_rows == len(values)
            continue
        with pytest.raises(ValueError, match=r"Column 'c' held .* in fit"):
            encode_with_schema(X, schema, "M")
        with pytest.raises(ValueError, match=r"Column 'c' held .* in fit"):
            RowEncoder(schema, "M").encode(values[:1])
    for X in make_frame_variants(
        [None, None], [pa.null(), pa.string()], [pl.Null, pl.Int8], [float, "M8[s]"]
    ):
        assert np.isnan(to_float_matrix(encode_with_schema(X, schema, "M"))).all()


def test_booleans_accept_numbers_and_dates_accept_midnight_datetimes():
    _, schema = read_training_table(pl.DataFrame({"b": [True], "d": [date(2000, 1, 1)]}))
    X = pd.DataFrame({"b": [1.0, NAN], "d": pd.to_datetime(["1970-01-02", None])})
    assert_array_equal(
        to_float_matrix(encode_with_schema(X, schema, "M")), [[1, MICROSECONDS_PER_DAY], [NAN, NAN]]
    )


def test_equal_instants_encode_equally_across_time_zones():
    instant = datetime(2027, 6, 1, 12, tzinfo=ZoneInfo("Europe/Paris"))
    table, schema = read_training_table(pd.DataFrame({"c": [instant]}))
    assert schema.features[0].time_zone == "Europe/Paris"
    X_test = pl.DataFrame({"c": [instant.astimezone(ZoneInfo("Asia/Tokyo"))]})
    assert (
        to_float_matrix(table)
        == to_float_matrix(encode_with_schema(X_test, schema, "M"))
        == instant.timestamp() * 1e6
    )


def test_ordered_levels_keep_their_declared_order_even_if_unseen():
    order = ["low", "mid", "high"]
    frames = [
        pd.DataFrame({"c": pd.Categorical(["high", None, "low"], order, ordered=True)}),
        pl.DataFrame({"c": pl.Series(["high", None, "low"], dtype=pl.Enum(order))}),
        pa.table({"c": pa.DictionaryArray.from_arrays([2, None, 0], order, ordered=True)}),
    ]
    for X in frames:
        table, schema = read_training_table(X)
        assert schema.features == (Feature(Kind.ORDERED, tuple(order)),)
        assert list(table.n_levels) == [0]
        assert_array_equal(to_float_matrix(table)[:, 0], [2, NAN, 0])
        assert_array_equal(
            to_float_matrix(encode_with_schema([["mid"], ["top"]], schema, "M"))[:, 0], [1, NAN]
        )


def test_intervals_are_levels():
    X = pd.DataFrame({"c": pd.cut([1, 15, 7], [0, 5, 10, 20])})
    table, schema = read_training_table(X)
    assert schema.features[0].levels == ("(0, 5]", "(5, 10]", "(10, 20]")
    assert_array_equal(to_float_matrix(table), to_float_matrix(encode_with_schema(X, schema, "M")))
    assert RowEncoder(schema, "M").encode(X.iloc[1]) == 2


def test_arrow_chunks_may_have_their_own_dictionaries():
    chunks = [
        pa.DictionaryArray.from_arrays([0, None, 1], ["a", "b"]),
        pa.DictionaryArray.from_arrays([0, 1, None, 2], ["b", None, "c"]),
    ]
    table, schema = read_training_table(pa.table({"c": pa.chunked_array(chunks)}))
    assert schema.features[0].levels == ("a", "b", "c")
    assert_array_equal(to_float_matrix(table)[:, 0], [0, NAN, 1, 1, NAN, NAN, 2])


def test_polars_strings_with_colliding_hashes_stay_distinct(monkeypatch):
    monkeypatch.setattr(pl.Series, "hash", lambda series: series.is_null())
    table, _ = read_training_table(pl.DataFrame({"c": ["b", None, "a"]}))
    assert_array_equal(to_float_matrix(table)[:, 0], [1, NAN, 0])


def test_numeric_columns_are_not_copied():
    x = np.arange(100.0)
    for X in pd.DataFrame({"x": x, "s": "a"}), pl.DataFrame({"x": x}), pa.table({"x": x}):
        assert np.shares_memory(read_training_table(X)[0].get_column(0), X["x"].to_numpy())
    blocks = [pd.DataFrame(np.ones((9, 2))), pd.DataFrame(np.ones((9, 2)), columns=[2, 3])]
    for X in blocks[0], pd.concat(blocks, axis=1):
        assert np.shares_memory(read_training_table(X)[0].get_column(1), X[1].to_numpy())


def test_sparse_frame_stays_sparse():
    X = pd.DataFrame(np.eye(3)).astype(pd.SparseDtype(float, 0))
    table, schema = read_training_table(X)
    for encoded_table in table, encode_with_schema(X[[2, 0, 1]], schema, "M"):
        assert encoded_table.is_sparse
        assert_array_equal(to_float_matrix(encoded_table), np.eye(3))


def test_times_that_cannot_be_levels_raise():
    colliding = pd.DataFrame({"c": pd.to_datetime([1, 2], unit="ns")})
    out_of_range = np.array([["12000-01-01"]], "M8[D]")
    for X in colliding, colliding.astype("category"), colliding.astype(object), out_of_range:
        with pytest.raises(ValueError, match=r"Column .* (close|microsecond|range)"):
            read_training_table(X, [0])


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_are_matched_by_name(make_frame):
    _, schema = read_training_table(make_frame({"a": [1.0], "b": [2.0]}))
    for columns in {"b": [4.0], "a": [3.0]}, {"extra": [[0]], "b": [4.0], "a": [3.0]}:
        assert_array_equal(
            to_float_matrix(encode_with_schema(make_frame(columns), schema, "M")), [[3, 4]]
        )
    with pytest.raises(ValueError, match="missing columns that M was fitted on: 'b'"):
        encode_with_schema(make_frame({"a": [1.0], "c": [2.0]}), schema, "M")


def test_integer_column_labels_are_matched_by_value():
    X = pd.DataFrame([[1.0, 2.0]])
    _, schema = read_training_table(X)
    assert schema.names is None
    assert_array_equal(to_float_matrix(encode_with_schema(X[[1, 0]], schema, "M")), [[1, 2]])


def test_duplicate_or_mixed_type_column_names_raise():
    _, schema = read_training_table(pd.DataFrame({"a": [1.0]}))
    for X in pd.DataFrame([[1, 2]], columns=["a", "a"]), pa.table([[1], [2]], names=["a", "a"]):
        with pytest.raises(ValueError, match="duplicated columns: 'a'"):
            read_training_table(X)
        with pytest.raises(ValueError, match="duplicated columns: 'a'"):
            encode_with_schema(X, schema, "M")
    with pytest.raises(TypeError, match="string column names beside others: 7"):
        read_training_table(pd.DataFrame({"a": [1], 7: [2]}))


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"c": [[1], [2]]}),
        pd.DataFrame({"c": ["a", [2]]}),
        pd.DataFrame({"c": ["a", (2,)]}),
        pd.DataFrame({"c": ["a", 1]}),
        pd.DataFrame({"c": [1, date(2000, 1, 1)]}),
        pd.DataFrame({"c": pd.period_range("2020", periods=2, freq="M")}),
        pl.DataFrame({"c": [[1], [2]]}),
        pl.DataFrame({"c": [datetime(2000, 1, 1).time()]}),
        pa.table({"c": [{"a": 1}]}),
    ],
)
def test_unsupported_column_raises_with_its_name(X):
    with pytest.raises(TypeError, match="Column 'c'"):
        read_training_table(X)


def test_lazy_frame_raises():
    with pytest.raises(TypeError, match="held in memory, got LazyFrame"):
        read_training_table(pl.LazyFrame({"a": [1]}))


def test_values_that_collide_as_float64_raise():
    large_integer = 2**53
    dtypes = [pa.int64(), pa.decimal128(30, 0)], [pl.UInt64, pl.Int128], ["Int64"]
    for tail in [], [None]:
        for X in make_frame_variants([large_integer, large_integer + 1, *tail], *dtypes):
            with pytest.raises(ValueError, match="Column 'c' has values too close"):
                read_training_table(X)
            assert read_training_table(X, ["c"])[1].features[0].levels == (
                large_integer,
                large_integer + 1,
            )
        for X in make_frame_variants(
            [large_integer, large_integer + 2, large_integer, *tail], *dtypes
        ):
            assert_array_equal(
                to_float_matrix(read_training_table(X)[0])[:2, 0],
                [large_integer, large_integer + 2],
            )
    start = pd.Timestamp("2027-01-01")
    for dtype in "M8[ns]", object:
        colliding, distinct = ([start, start + pd.Timedelta(step, "ns"), None] for step in (1, 500))
        with pytest.raises(ValueError, match="Column 'c' has values too close"):
            read_training_table(pd.DataFrame({"c": pd.Series(colliding, dtype=dtype)}))
        table, _ = read_training_table(pd.DataFrame({"c": pd.Series(distinct, dtype=dtype)}))
        assert np.diff(to_float_matrix(table)[:2, 0]) == 0.5
