"""Invariants of ID3, C4.5 and C5.0 under every option."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csc_array
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from sapwood import C45Classifier, C50Classifier, ID3Classifier, TreeSearchCV
from sapwood._model.validation import check_tree
from tests.assertions import assert_trees_equal
from tests.datasets import PLAY, WEATHER, make_mixed_classification_dataset
from tests.export.engines import assert_matches_predict, run_duckdb, run_sqlite

COSTS = {(0, 1): 4}
SINGLE_TREE_MODELS = [
    ID3Classifier(alpha=2),
    C45Classifier(),
    C45Classifier(laplace=True, prune=False),
    C50Classifier(),
    C50Classifier(subsets=False, winnow=True),
    C50Classifier(costs=COSTS),
]
COMPOSITE_MODELS = [
    C50Classifier(trials=4),
    C50Classifier(use_rules=True),
    C50Classifier(fuzzy=True),
    C50Classifier(trials=3, fuzzy=True, costs=COSTS, early_stopping=False),
    C50Classifier(trials=3, use_rules=True, costs=COSTS),
]
parametrize_models = pytest.mark.parametrize(
    "model", SINGLE_TREE_MODELS + COMPOSITE_MODELS, ids=repr
)
parametrize_algorithms = pytest.mark.parametrize(
    "make_estimator", [ID3Classifier, C45Classifier, C50Classifier]
)


@parametrize_models
@pytest.mark.parametrize("n_classes", [2, 3])
def test_predict_agrees_with_predict_proba_and_explain(model, n_classes):
    X, y = make_mixed_classification_dataset(0, n_classes=n_classes, missing_fraction=0.15)
    model = pickle.loads(pickle.dumps(clone(model).fit(X, y)))
    rows = make_mixed_classification_dataset(0, 40, missing_fraction=0.3)[0]
    labels, probabilities = model.predict(rows), model.predict_proba(rows)
    assert_allclose(probabilities.sum(axis=1), 1)
    if getattr(model, "costs", None) is None:
        assert_array_equal(labels, probabilities.argmax(axis=1))
    assert [model.explain(row).prediction for _, row in rows.iterrows()] == labels.tolist()


@parametrize_models
def test_threads_do_not_change_the_model(model):
    X, y = make_mixed_classification_dataset(1, 9000, missing_fraction=0.02)
    serial, threaded = (
        clone(model).set_params(n_jobs=n_jobs, max_depth=7).fit(X, y) for n_jobs in (1, 3)
    )
    assert_trees_equal(serial.tree_, threaded.tree_)
    assert_array_equal(serial.predict_proba(X), threaded.predict_proba(X))


@parametrize_models
@pytest.mark.parametrize("n_rows", [1, 2, 5])
def test_tiny_tables_fit(model, n_rows):
    X, y = make_mixed_classification_dataset(0, n_rows, n_classes=2, missing_fraction=0.4)
    if n_rows > 1 or getattr(model, "costs", None) is None:
        model = clone(model).fit(X, y)
        assert set(model.predict(X)) <= set(y)
        assert model.to_text()


@parametrize_models
def test_sparse_and_dense_input_give_equal_probabilities(model):
    rng = np.random.default_rng(0)
    X = rng.integers(-9, 20, (400, 6)) * (rng.random((400, 6)) < 0.5) * 1.0
    y = (X[:, :3].sum(axis=1) + rng.normal(scale=4, size=400) > 6) * 1
    X[rng.random(X.shape) < 0.05] = np.nan
    dense, sparse = clone(model).fit(X, y), clone(model).fit(csc_array(X), y)
    assert_allclose(sparse.predict_proba(csc_array(X)), dense.predict_proba(X), atol=1e-9)


@parametrize_models
@pytest.mark.parametrize("scale", [2.0**-600, 2.0**1016])
def test_probabilities_are_invariant_to_feature_and_weight_scale(model, scale):
    X, y = make_mixed_classification_dataset(2)
    weights = 1 + np.arange(len(y)) % 3
    scaled = X.assign(size=X["size"] * scale)
    assert_allclose(
        clone(model).fit(scaled, y, weights * scale).predict_proba(scaled),
        clone(model).fit(X, y, weights).predict_proba(X),
    )


@pytest.mark.parametrize("model", SINGLE_TREE_MODELS, ids=repr)
@pytest.mark.parametrize("run_query", [run_duckdb, run_sqlite])
def test_sql_matches_predict(model, run_query):
    X, y = make_mixed_classification_dataset(3, 120, missing_fraction=0.15)
    model = clone(model).set_params(max_depth=4).fit(X, y)
    assert_matches_predict(
        run_query,
        model,
        pa.Table.from_pandas(make_mixed_classification_dataset(3, 200, missing_fraction=0.3)[0]),
    )


@pytest.mark.parametrize("model", COMPOSITE_MODELS, ids=repr)
def test_sql_export_of_composite_models_raises(model):
    with pytest.raises(ValueError, match="SQL cannot express"):
        clone(model).fit(*make_mixed_classification_dataset(0)).to_sql("duckdb")


@pytest.mark.parametrize("options", [{}, {"trials": 5}, {"use_rules": True}])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_costs_reduce_the_expensive_misclassification(options, n_classes):
    X, y = make_mixed_classification_dataset(4, 2000, n_classes)
    baseline, cost_sensitive = (
        C50Classifier(costs=costs, **options).fit(X[:600], y[:600]).predict(X[600:])
        for costs in (None, {(0, 1): 8})
    )
    is_class_zero = y[600:] == 0
    assert (cost_sensitive[is_class_zero] == 1).sum() < 0.8 * (baseline[is_class_zero] == 1).sum()


@parametrize_algorithms
def test_identifier_column_gives_at_most_one_node_per_level(make_estimator):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"id": rng.permutation(50_000), "x": rng.random(50_000)})
    y = (X["x"] > 0.5) ^ (rng.random(50_000) < 0.1)
    for rows in X, X.mask(rng.random(X.shape) < 0.5):
        tree = make_estimator(categorical_features=["id"]).fit(rows, y).tree_
        check_tree(tree)
        assert tree.node_count <= 50_002  # The root, each level, and the missing values.


@parametrize_algorithms
def test_node_count_is_linear_with_half_the_values_missing(make_estimator):
    for n_rows in 100, 400:
        assert (
            make_estimator()
            .fit(*make_mixed_classification_dataset(0, n_rows, missing_fraction=0.5))
            .tree_.node_count
            < 4 * n_rows
        )


def test_many_levels_are_grouped_by_their_class():
    rng = np.random.default_rng(0)
    codes = rng.integers(600, size=30_000)
    y = (codes % 3 == 0) ^ (rng.random(30_000) < 0.1)
    model = C50Classifier(categorical_features=[0]).fit(codes[:, None], y)
    assert model.get_n_leaves() == 2
    assert_array_equal(model.predict(np.arange(600)[:, None]), np.arange(600) % 3 == 0)


@pytest.mark.parametrize("model", [C45Classifier(), C50Classifier(use_rules=True)], ids=repr)
def test_chain_of_depth_149_fits_exactly(model):
    x = np.arange(6000)[:, None]
    y = x[:, 0] // 40 % 2
    model = clone(model).fit(x, y)
    assert model.get_depth() == 149
    assert model.score(x, y) == 1


def test_winnowing_drops_noise():
    X, y = make_mixed_classification_dataset(0, 600)
    model = C50Classifier(winnow=True).fit(X.assign(flat=1.0), y)
    assert model.winnowed_[-1]
    assert not model.winnowed_[0]
    assert not model.feature_importances_[model.winnowed_].any()


def test_ruleset_text_includes_the_default_class():
    model = C50Classifier(use_rules=True).fit(WEATHER, PLAY)
    assert model.to_text().splitlines() == [*map(str, model.rules()), "otherwise yes"]
    assert str(model.explain([None] * 4)) == "otherwise yes\nprediction: yes"


def test_boosted_model_text_lists_each_trial():
    X, y = make_mixed_classification_dataset(0)
    model = C50Classifier(trials=3).fit(X, y)
    assert model.tree_ is model.trials_[0].tree
    assert model.to_text().count("trial ") == str(model.explain(X.iloc[0])).count("vote: ") == 3
    assert len(model.rules()) == model.get_n_leaves()


def test_fuzzy_threshold_is_described_and_interpolates():
    x = np.random.default_rng(0).random((400, 1))
    y = x[:, 0] + np.random.default_rng(1).normal(scale=0.2, size=400) > 0.5
    model = C50Classifier(fuzzy=True, max_depth=1).fit(x, y)
    (low, high), threshold = model.trials_[0].bands[0], model.tree_.threshold[0]
    assert f"fuzzy between {low} and {high}" in model.to_text()
    assert model.explain([threshold]).leaves == {1: 0.5, 2: 0.5}
    assert (np.diff(model.predict_proba(np.linspace(low, high, 9)[:, None])[:, 1]) > 0).all()


@parametrize_algorithms
def test_tree_search_matches_grid_search(make_estimator):
    data, grid = make_mixed_classification_dataset(0), {"max_depth": [1, 3, None]}
    actual, expected = (
        search_class(make_estimator(), grid, cv=3).fit(*data)
        for search_class in (TreeSearchCV, GridSearchCV)
    )
    assert_allclose(actual.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])


def test_banknote_example_reads_a_file_and_reports_accuracy(tmp_path, capsys):
    X = np.random.default_rng(0).normal(size=(200, 4))
    X[:, 0] = np.sign(X[:, 0])
    np.savetxt(tmp_path / "notes.txt", np.column_stack([X, X[:, 0] > 0]), delimiter=",")
    example = runpy.run_path(Path(__file__).parents[2] / "docs/examples/banknote.py")
    example["main"](tmp_path / "notes.txt")
    assert "Test accuracy of the tree: 100.0%" in capsys.readouterr().out
