import sqlite3
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import sqlglot

from sapwood import C45Classifier, CARTClassifier
from sapwood._data.schema import Feature, Kind
from sapwood._export import sql
from sapwood._export.dialects import SQLite
from tests.describe import models
from tests.describe.models import COLUMNS, DURATIONS, MODEL_FACTORIES, TIMES, make_boundary_rows
from tests.export.engines import assert_matches_predict, run_duckdb, run_sqlite

parametrize_engines = pytest.mark.parametrize("run", [run_duckdb, run_sqlite])


@parametrize_engines
@pytest.mark.parametrize("kind", MODEL_FACTORIES)
@pytest.mark.parametrize(("seed", "n_splits"), [(0, 0), (1, 2), (2, 8), (3, 25)])
def test_sql_matches_predict(run, kind, seed, n_splits):
    model = MODEL_FACTORIES[kind](seed, n_splits=n_splits)
    assert_matches_predict(run, model, make_boundary_rows(model))


@parametrize_engines
@pytest.mark.parametrize("seed", range(2))
def test_equations_are_bit_identical_to_predict(run, seed):
    model = models.make_model_tree(seed)
    assert_matches_predict(run, model, make_boundary_rows(model))


@pytest.mark.parametrize(("run", "columns"), [(run_duckdb, TIMES | DURATIONS), (run_sqlite, TIMES)])
def test_times_match_predict_to_the_microsecond(run, columns):
    model = models.make_regressor(0, 40, columns)
    assert_matches_predict(run, model, make_boundary_rows(model, columns))


def test_duckdb_reads_nanoseconds():
    times = np.arange(-1500, 1500, 250).astype("datetime64[ns]")
    model = models.make_regressor(0, 20, {"at": (Feature(Kind.DATETIME), list(times))})
    assert_matches_predict(run_duckdb, model, pa.table({"at": times}))


@parametrize_engines
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_float32_and_int64_columns_are_compared_as_doubles(run, dtype):
    values = np.array([0.1, 0.15, 0.2, 2**53, 2**53 + 1, 2**53 + 2, 2**53 + 3]).astype(dtype)
    values[-3:] += 1
    model = models.make_regressor(0, 20, {"x": (Feature(), [0.1, 0.2, 2.0**53, 2.0**53 + 2, 1e17])})
    assert_matches_predict(run, model, pa.table({"x": values}))


@parametrize_engines
def test_several_targets_give_one_column_each(run):
    model = models.make_regressor(0, n_outputs=3)
    assert_matches_predict(run, model, make_boundary_rows(model))


@parametrize_engines
def test_deep_chain_uses_one_case_expression(run):
    model = models.make_chain(1200)
    assert model.to_sql("sqlite").count("CASE\n") == 1
    assert_matches_predict(run, model, pa.table({"x": [None, 0.0, 0.5, 700.0, 1199.0, 1e9]}))


@parametrize_engines
@pytest.mark.parametrize("kind", ["multiway", "surrogates"])
def test_subtrees_past_the_nesting_limit_are_flattened(run, kind, monkeypatch):
    monkeypatch.setattr(sql, "MAX_NESTING", 1)
    model = MODEL_FACTORIES[kind](0, n_splits=40)
    assert " THEN CASE" not in model.to_sql("sqlite")
    assert_matches_predict(run, model, make_boundary_rows(model))


@parametrize_engines
@pytest.mark.parametrize("costs", [None, np.array([[0, 3, 1], [1, 0, 2], [5, 1, 0.0]])])
def test_fractional_rows_are_scored_by_the_decision_rule(run, costs):
    model = models.make_classifier(0, 8, missing="fractional", costs=costs, is_c50=True)
    assert_matches_predict(run, model, make_boundary_rows(model))


@parametrize_engines
def test_columns_named_true_and_false_match_predict(run):
    columns = {"true": COLUMNS["a`b\\"], "false": COLUMNS["it's"]}
    model = models.make_regressor(0, 10, columns, missing="surrogate")
    assert_matches_predict(run, model, make_boundary_rows(model, columns))


@parametrize_engines
def test_booleans_stored_as_floats_match_predict(run):
    for seed in range(4):
        model = models.make_regressor(seed, 1, {"flag": COLUMNS["prediction"]})
        assert_matches_predict(run, model, pa.table({"flag": [0.0, 1.0, np.nan, None]}))


def test_sqlite_reads_every_number_exactly():
    rng, dialect, database = np.random.default_rng(0), SQLite(), sqlite3.connect(":memory:")
    numbers = rng.normal(size=3000) * 10.0 ** rng.integers(-320, 308, 3000)
    for number in [*numbers.tolist(), 0.0, -2.5, 5e-324, 2.0**70, np.inf, -np.inf]:
        assert database.execute(f"SELECT 0-{dialect.format_float(number)}").fetchone() == (-number,)
    database.close()


def test_sqlite_raises_on_an_absent_column():
    with pytest.raises(sqlite3.OperationalError, match="no such column: x"):
        run_sqlite(models.make_chain(2), pa.table({"y": [1.0]}))


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgres"])
def test_sqlglot_parses_the_result(dialect):
    parsed = sqlglot.parse_one(MODEL_FACTORIES["surrogates"](0).to_sql(dialect), dialect)
    assert {column.name for column in parsed.find_all(sqlglot.exp.Column)} == set(COLUMNS)


@pytest.mark.parametrize(
    ("columns", "dialect", "message"),
    [
        (COLUMNS, "oracle", "dialect must be one of"),
        (DURATIONS, "sqlite", "no type for.* durations"),
        ({"a": COLUMNS["it's"], "A": COLUMNS["it's"]}, "duckdb", r"columns \['a', 'A'\]"),
        ({"": COLUMNS["it's"]}, "sqlite", "cannot name the column ''"),
        ({"木" * 22: COLUMNS["it's"]}, "postgres", "63 bytes"),
        ({"c": (Feature(Kind.CATEGORY, ("\0", "\0a")), None)}, "duckdb", "NUL"),
        ({"c": (Feature(Kind.CATEGORY, (1, "1")), None)}, "duckdb", "mixed type in 'c'"),
    ],
)
def test_unsupported_columns_and_dialects_raise(columns, dialect, message):
    with pytest.raises(ValueError, match=message):
        models.make_regressor(0, 5, columns).to_sql(dialect)


def test_fractional_tree_above_max_terms_raises():
    with pytest.raises(ValueError, match="fractional rows in a tree this large"):
        models.make_classifier(0, 1500, missing="fractional").to_sql("sqlite")


def test_duckdb_supports_a_large_fractional_tree():
    columns = dict(zip(["factors", "path", "leaf", "a", "b", "x"], COLUMNS.values(), strict=True))
    model = models.make_classifier(0, 600, columns, missing="fractional", max_branches=4)
    assert_matches_predict(run_duckdb, model, make_boundary_rows(model, columns))


@parametrize_engines
def test_many_classes_are_compared_in_groups(run):
    model = models.make_classifier(0, 2, classes=tuple(range(140)), missing="fractional")
    assert_matches_predict(run, model, make_boundary_rows(model, n_rows=50))


def test_unsupported_component_raises():
    tree = models.make_classifier(0)._get_description().first_tree
    with pytest.raises(ValueError, match="SQL cannot express boosting"):
        sql.to_sql(replace(tree, unsupported_component="boosting"), "duckdb")


def test_missing_extra_raises_with_install_hint(monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    with pytest.raises(ImportError, match=r"sapwood\[sql\]"):
        models.make_chain(1).to_sql("duckdb")


@parametrize_engines
@pytest.mark.parametrize("dtypes", [("f4", "f8"), ("f8", "f4")])
@pytest.mark.parametrize("categorical_features", [None, ["x"]])
def test_float_width_does_not_change_the_class(run, dtypes, categorical_features):
    x, y = np.repeat([0.1, 0.7, 0.9], 30), np.repeat([0, 1, 2], 30)
    training, test_rows = (pa.table({"x": x.astype(dtype)}) for dtype in dtypes)
    model = C45Classifier(categorical_features=categorical_features).fit(training, y)
    assert [row[0] for row in run(model, test_rows)] == y.tolist()


@parametrize_engines
def test_bytes_levels_match_a_blob_column(run):
    rows = pa.table({"x": ["a\\b'é".encode(), b"c", None]})
    assert_matches_predict(run, CARTClassifier().fit(rows, [0, 1, 2]), rows)
    with pytest.raises(ValueError, match="not UTF-8"):
        CARTClassifier().fit(pa.table({"x": [b"\xff", b"\xfe"]}), [0, 1]).to_sql("duckdb")


@pytest.mark.parametrize("values", [[0.0, 5.0, None], [False, True, None]])
def test_text_in_a_numeric_sqlite_column_is_missing(values):
    model = CARTClassifier().fit(pa.table({"x": values}), ["zero", "other", "missing"])
    number = str(float(values[1]))
    result = run_sqlite(model, pa.table({"x": ["", "n/a", "5x", "0", number]}))
    assert [row[0] for row in result] == ["missing"] * 3 + ["zero", "other"]
