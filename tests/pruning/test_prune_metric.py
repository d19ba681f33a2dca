"""Pruning by the Brier score matches separately fitted folds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

from sapwood import CARTClassifier, CARTRegressor
from tests.assertions import SUMMATION_TOLERANCE, assert_trees_equal
from tests.datasets import make_numeric_dataset


def compute_brier_errors(model, X, y):
    return ((model.predict_proba(X) - (y[:, None] == model.classes_)) ** 2).sum(axis=1)


def test_imbalanced_classes_keep_their_splits():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 4))
    y = rng.random(20_000) < 0.02 + 0.15 * (X[:, 0] > 1) + 0.05 * (X[:, 1] > 0)
    model = CARTClassifier(prune="1se").fit(X[::2], y[::2])
    assert model.prune_metric_ == "brier"
    assert roc_auc_score(y[1::2], model.predict_proba(X[1::2])[:, 1]) > 0.68
    model.set_params(prune_metric="misclassification").fit(X[::2], y[::2])
    assert model.get_n_leaves() == 1


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({"prune": "min"}, "brier"),
        ({"prune": "1se", "cp": 0.0}, "misclassification"),
        ({"prune": "1se", "costs": {(0, 1): 2}}, "misclassification"),
        ({"cv": 3}, "misclassification"),
        ({"cp": 0.01, "prune_metric": "brier", "costs": {(0, 1): 2}}, "brier"),
    ],
)
def test_auto_resolves_and_pruned_records_the_metric(parameters, expected):
    X, y = make_numeric_dataset(CARTClassifier())
    model = CARTClassifier(**parameters).fit(X, y)
    pruned_model = model.pruned(n_leaves=4)
    assert model.prune_metric_ == pruned_model.prune_metric == expected
    assert_trees_equal(
        clone(pruned_model).fit(X, y).tree_, pruned_model.tree_, **SUMMATION_TOLERANCE
    )


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_brier_table_matches_refitted_folds(criterion, is_weighted):
    X, y = make_numeric_dataset(CARTClassifier(), 240)
    weights = 1.0 + is_weighted * (np.arange(240) % 5)
    fold_ids = np.arange(240) % 3
    model = CARTClassifier(criterion=criterion, prune="1se", cv=fold_ids).fit(X, y, weights)
    table, root_risk = model.cp_table_, weights @ compute_brier_errors(model.pruned(cp=1), X, y)
    for row in table:
        risk = weights @ compute_brier_errors(model.pruned(cp=row["cp"]), X, y)
        assert_allclose(row["rel_error"], risk / root_risk, atol=1e-12)
    cps = np.append(10 * table["cp"][0], np.sqrt(table["cp"][:-1] * table["cp"][1:]))
    errors = np.empty((len(table), 240))
    for is_test in fold_ids == np.arange(3)[:, None]:
        train = X[~is_test], y[~is_test], weights[~is_test]
        fold = CARTClassifier(criterion=criterion, cp=0.0, prune_metric="brier").fit(*train)
        fold_risk = train[2] @ compute_brier_errors(fold.pruned(cp=1), *train[:2])
        scale = root_risk * train[2].sum() / weights.sum() / fold_risk
        for index, cp in enumerate(cps):
            errors[index, is_test] = compute_brier_errors(
                fold.pruned(cp=cp * scale), X[is_test], y[is_test]
            )
    errors *= weights.sum() / root_risk
    xerror = np.average(errors, axis=1, weights=weights)
    assert_allclose(table["xerror"], xerror)
    best_index = xerror.argmin()
    variances = [
        np.cov(row - errors[best_index], aweights=weights, ddof=0)
        for row in errors[: best_index + 1]
    ]
    paired_xstd = np.sqrt(np.array(variances) / 240)
    assert_allclose(model.paired_xstd_[: best_index + 1], paired_xstd, atol=1e-9)
    selected_index = np.argmax(xerror[: best_index + 1] <= xerror[best_index] + paired_xstd)
    assert model.cp_ == model.pruned(rule="1se").cp == table["cp"][selected_index]


@pytest.mark.parametrize("make_estimator", [CARTClassifier, CARTRegressor])
def test_cv_without_prune_fills_cp_table_and_keeps_the_tree(make_estimator):
    X, y = make_numeric_dataset(make_estimator(), 600)
    model = make_estimator(max_leaf_nodes=40, cv=5).fit(X, y)
    assert_trees_equal(model.tree_, make_estimator(max_leaf_nodes=40).fit(X, y).tree_)
    assert np.isfinite(model.cp_table_["xerror"]).all()
    assert model.pruned(cp=0).get_n_leaves() == model.cp_table_["n_splits"][-1] + 1


@pytest.mark.parametrize("make_estimator", [CARTClassifier, CARTRegressor])
@pytest.mark.parametrize("n_rows", [1, 2, 4])
def test_default_fold_count_is_at_most_the_row_count(make_estimator, n_rows):
    X, y = np.arange(n_rows)[:, None], np.arange(n_rows) % 2
    for model in make_estimator(prune="1se"), make_estimator.rpart():
        assert np.isfinite(model.fit(X, y).cp_table_["xerror"]).all()
