"""M5 on rare indicators and outlying rows."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sapwood import M5Regressor
from tests.export.engines import assert_matches_predict, run_duckdb, run_sqlite


def make_unbalanced_dataset(kind, n_noise_columns):
    rng = np.random.default_rng(0)
    if kind == "one-hot":
        X = np.eye(10)[rng.integers(10, size=2000)]
        y = X @ rng.permutation(10)
    else:
        X = (rng.random((2000, 1)) < 0.15) * (
            rng.exponential(size=(2000, 1)) if kind == "amount" else 1.0
        )
        y = 100 * X[:, 0]
    return np.hstack([X, rng.normal(size=(2000, n_noise_columns))]), y + y.std() * rng.normal(
        size=2000
    ) / 20


@pytest.mark.parametrize("n_noise_columns", [0, 3])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("kind", ["flag", "one-hot", "amount"])
def test_mostly_zero_columns_are_used(kind, is_weighted, n_noise_columns):
    X, y = make_unbalanced_dataset(kind, n_noise_columns)
    weights = 1 + is_weighted * (np.arange(1000) % 3)
    assert M5Regressor().fit(X[:1000], y[:1000], weights).score(X[1000:], y[1000:]) > 0.95
    if not n_noise_columns:
        assert M5Regressor.m5p().fit(X[:1000], y[:1000], weights).score(X[1000:], y[1000:]) < 0.01


@pytest.mark.parametrize("run_query", [run_duckdb, run_sqlite])
def test_prediction_is_clamped_near_the_leaf_target_range(run_query):
    """Large slopes on correlated columns cancel, until one input is an outlier."""
    rng = np.random.default_rng(0)
    a, y = rng.uniform(0, 100, 300), rng.random(300)
    X, outliers = pd.DataFrame({"a": a, "b": a + y}), pa.table({"a": [90.0, 0.0], "b": [0.0, 90.0]})
    model = M5Regressor().fit(X, y)
    assert model.score(X, y) > 0.95
    assert (np.abs(model.predict(outliers) - 0.5) <= 1.5).all()
    assert (np.abs(M5Regressor(clamp="inputs").fit(X, y).predict(outliers)) > 10).any()
    assert_matches_predict(run_query, model, outliers)
    leaf = model.apply(outliers)[0]
    assert model.to_dict()["nodes"][leaf]["prediction"]["low"] == model.equations_[leaf].low
    assert "the prediction is held within" in model.to_text()
