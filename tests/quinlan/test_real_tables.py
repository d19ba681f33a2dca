"""ID3, C4.5 and C5.0 on float32 data, many levels and weights."""

import io
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sapwood
from sapwood import C45Classifier, C50Classifier, ID3Classifier, candidate_splits
from tests.export.engines import assert_matches_predict, run_duckdb, run_sqlite

Y = np.repeat([0, 1], 30)
FACTORIES = {
    "C4.5": C45Classifier,
    "C5.0": C50Classifier,
    "fuzzy": partial(C50Classifier, fuzzy=True),
    "rules": partial(C50Classifier, use_rules=True),
    "boosted": partial(C50Classifier, trials=3, early_stopping=False),
}
MULTIWAY_FACTORIES = {"ID3": ID3Classifier, "C4.5": C45Classifier} | {
    name: partial(FACTORIES[name], subsets=False) for name in ("C5.0", "fuzzy", "rules", "boosted")
}


@pytest.mark.parametrize("make_estimator", FACTORIES.values(), ids=FACTORIES)
@pytest.mark.parametrize("low", [0.1, 0.7, -0.1, 1 / 3, 1e-40, 2**24 + 3])
@pytest.mark.parametrize("dtypes", [("f8", "f4"), ("f4", "f8")])
def test_classes_do_not_depend_on_the_float_width(make_estimator, low, dtypes):
    X = np.repeat([low, low + 8 * abs(low)], 30)[:, None]
    model = make_estimator().fit(X.astype(dtypes[0]), Y)
    assert_array_equal(model.predict(X.astype(dtypes[1])), Y)
    assert_allclose(
        model.predict_proba(X.astype(dtypes[1])),
        model.predict_proba(X.astype(dtypes[0])),
        atol=1e-4,
    )


@pytest.mark.parametrize("make_estimator", FACTORIES.values(), ids=FACTORIES)
def test_text_prints_the_training_value(make_estimator):
    X = np.repeat([0.1234567890123456, 0.9], 30)[:, None]
    model = make_estimator().fit(X, Y)
    for text in (
        model.to_text(),
        str(model.rules()),
        str(model.explain([0.0])),
        str(candidate_splits(model, X, Y)),
    ):
        assert "x0 <= 0.1234567890123456" in text
    assert (
        X[0, 0]
        < model.tree_.threshold[0]
        == candidate_splits(model, X, Y)[0].threshold
        < 0.12345680
    )


@pytest.mark.parametrize("make_estimator", FACTORIES.values(), ids=FACTORIES)
def test_threshold_never_passes_the_next_training_value(make_estimator):
    X = np.repeat([0.1, 0.1 + 1e-12], 30)[:, None]
    assert_array_equal(make_estimator().fit(X, Y).predict(X), Y)


def make_many_level_dataset(n_rows, n_levels, missing_fraction):
    rng = np.random.default_rng(0)
    codes, x = rng.integers(n_levels, size=n_rows), rng.normal(size=n_rows).round(2)
    y = np.where(rng.random(n_rows) < 0.9, codes % 3, x > 0)
    codes[rng.random(n_rows) < missing_fraction] = -1
    return pd.DataFrame(
        {"c": pd.Categorical.from_codes(codes, [f"v{k}" for k in range(n_levels)]), "x": x}
    ), y


@pytest.mark.parametrize("make_estimator", MULTIWAY_FACTORIES.values(), ids=MULTIWAY_FACTORIES)
@pytest.mark.parametrize("missing_fraction", [0, 0.3])
def test_high_cardinality_split_has_a_missing_value_branch(make_estimator, missing_fraction):
    X, y = make_many_level_dataset(6000, 300, missing_fraction)
    file = io.BytesIO()
    make_estimator().fit(X, y).save(file)
    model = sapwood.load(io.BytesIO(file.getvalue()))
    tree = model.tree_
    assert tree.feature[0] == 0
    assert tree.missing[0] >= 0
    assert tree.node_count < len(y)
    assert_array_equal(np.asarray(model.decision_path(X).sum(axis=0))[0], tree.n_node_samples)
    is_correct = tree.value[model.apply(X), 0].argmax(axis=1) == y
    assert is_correct[X["c"].notna()].mean() > 0.85
    assert model.predict_one({"c": "new", "x": 0}) == model.predict_one({"c": None, "x": 0})
    assert "missing" in model.to_text() or model.use_rules


@pytest.mark.parametrize("run_query", [run_duckdb, run_sqlite])
def test_sql_follows_the_branch_for_missing_values(run_query):
    X, y = make_many_level_dataset(3000, 300, 0.3)
    assert_matches_predict(
        run_query, ID3Classifier(max_depth=1).fit(X, y), pa.table(X.astype({"c": "str"})[:200])
    )


@pytest.mark.parametrize(
    "make_estimator", [ID3Classifier, C45Classifier, C50Classifier, FACTORIES["rules"]]
)
def test_text_and_rules_show_row_counts_and_weights(make_estimator):
    model = make_estimator().fit(Y[:, None], Y, 1 + 8 * Y)
    for text in model.to_text(), str(model.rules()):
        assert "30 rows, weight 30" in text
        assert "30 rows, weight 270" in text
    assert "30 rows, weight 270" in str(model.explain([1]))
    frame = model.rules().to_frame()
    assert frame["n_rows"].tolist() == [30, 30]
    assert_allclose(frame["weight"], [30, 270])
    assert "weight" not in make_estimator().fit(Y[:, None], Y).to_text()
