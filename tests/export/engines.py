"""Run a model's exports on an Arrow table, in real engines."""

import sqlite3
import sys
from contextlib import closing
from datetime import date

import duckdb
import onnx
import pyarrow as pa
import pytest


def quote_identifier(name):
    return '"' + name.replace('"', '""') + '"'


def run_duckdb(model, rows):
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as database:
        database.register("source", rows)
        database.execute("CREATE TABLE t AS FROM source")
        return database.execute(f"SELECT {model.to_sql('duckdb')} FROM t").fetchall()


def run_sqlite(model, rows):
    records = [
        [value.isoformat() if isinstance(value, date) else value for value in row.values()]
        for row in rows.to_pylist()
    ]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE t ({', '.join(map(quote_identifier, rows.column_names))})")
        database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * rows.num_columns)})", records)
        # A subquery, as users' statements have, uses part of the parser's stack.
        query = f"SELECT * FROM (SELECT {model.to_sql('sqlite')} FROM t)"
        return database.execute(query).fetchall()


def import_onnxruntime():
    """Skip only where onnxruntime has no build; elsewhere its absence fails the test."""
    if sys.version_info >= (3, 15):
        return pytest.importorskip("onnxruntime", reason="onnxruntime has no build for Python 3.15")
    import onnxruntime

    return onnxruntime


def make_session(model):
    exported = model.to_onnx()
    onnx.checker.check_model(exported, full_check=True)
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported.SerializeToString(), options)


def to_onnx_input(column):
    if column.type in (pa.string(), pa.large_string()):
        return column.fill_null("not a level").to_numpy()
    return column.cast(pa.float64()).to_numpy()


def run_onnx(model, rows):
    inputs = {name: to_onnx_input(rows[name]) for name in rows.column_names}
    return make_session(model).run(None, inputs)


def assert_matches_predict(run, model, rows):
    expected = model.predict(rows).reshape(rows.num_rows, -1).tolist()
    assert list(map(list, run(model, rows))) == expected
