"""Reading tables, and writing them for the reference programs. No program is started."""

import json

import numpy as np
import pandas as pd

from tests.conformance.datasets import TableCatalog
from tests.conformance.references import Job


def test_catalog_without_index_uses_last_column_as_target(tmp_path):
    (tmp_path / "classes.csv").write_text("a,b,label\n1,x,0\n2,y,1\n3,x,\n")
    pd.DataFrame({"a": [1, 2], "amount": [0.5, 2.0]}).to_parquet(tmp_path / "amounts.parquet")
    catalog = TableCatalog(tmp_path)
    assert catalog.select_names("amounts", "unknown") == ["amounts"]
    assert catalog.select_names("unknown") == ["amounts", "classes"]
    X, y, is_classification = catalog.load("classes")
    assert (list(X), list(y), X["b"].dtype) == (["a", "b"], [0, 1], "category")
    assert is_classification
    assert not catalog.load("amounts").is_classification


def test_catalog_applies_datasets_json(tmp_path):
    (tmp_path / "t.txt").write_text("y;id;code;size\n0;1;7;large\n1;2;9;small\n")
    entry = {
        "file": "t.txt",
        "read": {"sep": ";"},
        "target": "y",
        "task": "regression",
        "drop": ["id"],
        "categorical": ["code", "size"],
        "ordered": {"size": ["small", "large"]},
    }
    (tmp_path / "datasets.json").write_text(json.dumps({"t": entry}))
    X, _, is_classification = TableCatalog(tmp_path).load("t")
    assert not is_classification
    assert {name: list(X[name].cat.codes) for name in X} == {"code": [0, 1], "size": [1, 0]}


def test_write_rows_preserves_precision_and_level_order(tmp_path):
    X = pd.DataFrame(
        {
            "number": [0.1 + 0.2, np.nan],
            'a "name"': pd.Categorical(["b", "a"], ["unused", "b", "a"]),
            "rank": pd.Categorical(["high", None], ["low", "high"], ordered=True),
        }
    )
    X_test = pd.DataFrame({"rank": ["low"], "number": [5.0], 'a "name"': ["unused"]})
    Job("rpart", X, ["yes", "no"], True, X_test=X_test, weights=[2, 3]).write_rows(tmp_path)
    expected = [[0.1 + 0.2, np.nan], [1, 0], [1, np.nan], [1, 0], [2, 3], [5, np.nan, 0]]
    actual = np.fromfile(tmp_path / "rows.bin", "<f8")
    np.testing.assert_array_equal(actual, np.concatenate(expected))
