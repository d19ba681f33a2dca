"""Cost-complexity pruning by `cp` matches naive implementations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix
from sklearn.base import clone, is_classifier
from sklearn.model_selection import RepeatedKFold, ShuffleSplit
from sklearn.utils import _safe_indexing

from sapwood import CARTClassifier, CARTRegressor
from tests.assertions import SUMMATION_TOLERANCE, assert_trees_equal
from tests.datasets import make_correlated_dataset

COSTS = np.array([[0, 1, 4], [2, 0, 1], [0.5, 3, 0]])
MODELS = {
    "gini": CARTClassifier(),
    "costs": CARTClassifier(costs=COSTS, criterion="entropy"),
    "surrogates": CARTClassifier(missing="surrogate", min_samples_leaf=3),
    "best first": CARTClassifier(max_leaf_nodes=12),
    "squared": CARTRegressor(missing="surrogate", min_samples_leaf=3),
    "absolute": CARTRegressor(criterion="absolute_error", min_weight_fraction_leaf=0.03),
    "poisson": CARTRegressor(criterion="poisson", min_samples_leaf=3),
    "monotonic": CARTRegressor(monotonic_cst=[1, -1, 0, 0, 0, 0], min_samples_leaf=3),
}


def make_dataset(model, seed):
    X, y = make_correlated_dataset(seed, 90, 3 * is_classifier(model))
    weights = np.random.default_rng(seed).uniform(0.2, 3, len(y)) if seed else np.ones(len(y))
    return X, y if is_classifier(model) else np.exp(y / 2), weights


def compute_node_errors(model, value, y):
    """Return each row's error at each node."""
    if is_classifier(model):
        costs = 1 - np.eye(3) if model.costs is None else model.costs
        return costs[y][:, (value[:, 0] @ costs).round(12).argmin(axis=1)]
    y, value = y[:, None], value[:, 0, 0]
    if model.criterion == "poisson":
        return y * np.log(y / value) - y + value
    return np.abs(y - value) ** (2 if model.criterion == "squared_error" else 1)


class NaivePruner:
    """An unpruned tree, and its optimal subtree for any `alpha`."""

    def __init__(self, model, X, y, weights):
        self.model = clone(model).fit(X, y, weights)
        self.tree = self.model.tree_
        self.risk = weights @ self.compute_path_errors(X, y)

    def compute_path_errors(self, X, y):
        return (
            compute_node_errors(self.model, self.tree.value, y)
            * self.model.decision_path(X).toarray()
        )

    def find_optimal_leaves(self, alpha):
        optimal_subtrees = {}
        for node in reversed(range(self.tree.node_count)):
            optimal_subtrees[node] = self.risk[node] + alpha, [node]
            if (left := self.tree.left[node]) >= 0:
                cost = optimal_subtrees[left][0] + optimal_subtrees[left + 1][0]
                if cost < optimal_subtrees[node][0] - 1e-11 * self.risk[0]:
                    optimal_subtrees[node] = (
                        cost,
                        optimal_subtrees[left][1] + optimal_subtrees[left + 1][1],
                    )
        return optimal_subtrees[0][1]


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", MODELS)
def test_each_row_is_the_optimal_subtree_over_its_cp_interval(name, seed):
    model, cp = MODELS[name], [0, 0.004, 0.02][seed]
    X, y, weights = make_dataset(model, seed)
    pruner = NaivePruner(model, X, y, weights)
    fitted = clone(model).set_params(cp=cp).fit(X, y, weights)
    table, root_risk = fitted.cp_table_, pruner.risk[0]
    assert table["cp"][-1] == cp
    assert table["n_splits"][-1] + 1 == fitted.get_n_leaves() > 2
    for row, previous_cp in zip(table, [2, *table["cp"]], strict=False):
        for row_cp in row["cp"], previous_cp * (1 - 1e-6):
            leaves = pruner.find_optimal_leaves(row_cp * root_risk)
            assert len(leaves) == row["n_splits"] + 1 == fitted.pruned(row_cp).get_n_leaves()
            assert row["rel_error"] == pytest.approx(pruner.risk[leaves].sum() / root_risk)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", MODELS)
def test_xerror_matches_separately_fitted_folds(name, seed):
    model = MODELS[name]
    X, y, weights = make_dataset(model, seed)
    fold_ids = np.arange(len(y)) % 3
    table = (
        clone(model).set_params(cv=fold_ids, cp=0.01 if seed else None).fit(X, y, weights).cp_table_
    )
    cps = [10 * table["cp"][0], *np.sqrt(table["cp"][1:] * table["cp"][:-1])]
    root_risk, errors = NaivePruner(model, X, y, weights).risk[0], np.empty((len(table), len(y)))
    for is_test in fold_ids == np.arange(3)[:, None]:
        fold = NaivePruner(model, X[~is_test], y[~is_test], weights[~is_test])
        node_errors, fraction = (
            fold.compute_path_errors(X[is_test], y[is_test]),
            weights[~is_test].sum() / weights.sum(),
        )
        errors[:, is_test] = [
            node_errors[:, fold.find_optimal_leaves(cp * root_risk * fraction)].sum(axis=1)
            for cp in cps
        ]
    squared_deviations = (errors - np.average(errors, 1, weights)[:, None]) ** 2 @ weights
    assert_allclose(table["xerror"], errors @ weights / root_risk)
    assert_allclose(table["xstd"], np.sqrt(squared_deviations * weights.mean()) / root_risk)


def assert_cp_tables_close(actual, expected):
    for name in actual.cp_table_.dtype.names:
        assert_allclose(actual.cp_table_[name], expected.cp_table_[name], rtol=1e-9)


@pytest.mark.parametrize("scale", [1e-200, 0.1, 1e100])
def test_cp_table_is_invariant_to_weight_and_target_scale(scale):
    X, y, weights = make_dataset(CARTRegressor(), 1)
    model = CARTRegressor(prune="1se", missing="surrogate")
    baseline = clone(model).fit(X, y, weights)
    assert_cp_tables_close(baseline, clone(model).fit(X, y * scale, weights))
    assert_cp_tables_close(baseline, model.fit(X, y, weights * scale))
    assert_trees_equal(
        baseline.tree_,
        model.tree_,
        **SUMMATION_TOLERANCE,
        ignore=["weighted_n_node_samples", "surrogates.gain"],
    )


def test_row_of_weight_zero_is_dropped_from_the_folds():
    X, y, weights = make_dataset(CARTClassifier(), 1)
    retained_rows = np.flatnonzero(weights > 1)
    model = CARTClassifier.rpart(minsplit=5)
    filtered = clone(model).fit(
        _safe_indexing(X, retained_rows), y[retained_rows], weights[retained_rows]
    )
    assert_cp_tables_close(filtered, model.fit(X, y, weights * (weights > 1)))


def test_sparse_rows_and_repeated_outputs_give_the_same_table():
    X, y = make_correlated_dataset(0, n_classes=3)
    X, model = X.select_dtypes("number").to_numpy(), CARTClassifier.rpart(minsplit=5)
    baseline = clone(model).fit(X, y)
    assert_cp_tables_close(baseline, model.fit(csr_matrix(X), y))
    assert_cp_tables_close(baseline, model.fit(X, np.c_[y, y]))


def test_cv_accepts_fold_ids_indices_masks_and_splitters():
    X, y = make_correlated_dataset(0)
    fold_ids = np.arange(len(y)) % 4
    pairs = [(np.flatnonzero(fold_ids != k), np.flatnonzero(fold_ids == k)) for k in range(4)]
    masks = [(fold_ids != k, fold_ids == k) for k in range(4)]
    expected = CARTRegressor(cv=fold_ids).fit(X, y)
    for cv in pairs, masks, iter(pairs), pairs * 3, list("abcd") * 30:
        assert_cp_tables_close(expected, CARTRegressor(cv=cv).fit(X, y))
    for cv in RepeatedKFold(n_repeats=2, random_state=0), ShuffleSplit(9, random_state=0):
        assert CARTRegressor(cv=cv).fit(X, y).cp_table_["xerror"][0] == pytest.approx(1, abs=0.25)


def test_integer_cv_shuffles_and_stratifies_with_a_fixed_seed():
    x = np.arange(60)[:, None]
    table = CARTClassifier(cv=3).fit(x, np.repeat([0, 1, 2], [30, 15, 15])).cp_table_
    assert table["xerror"][0] == 1
    assert table["xerror"][-1] < 0.15
    X, y = make_correlated_dataset(0)
    unseeded, seed_zero, seed_one = (
        CARTRegressor(cv=5, random_state=seed).fit(X, y) for seed in (None, 0, 1)
    )
    assert_cp_tables_close(unseeded, seed_zero)
    assert seed_zero.cp_table_["xerror"][0] != seed_one.cp_table_["xerror"][0]


@pytest.mark.parametrize("model", [CARTClassifier(prune="1se"), CARTRegressor(prune="min")])
def test_constant_target_gives_a_one_row_cp_table(model):
    table = model.fit(np.arange(20)[:, None], [4] * 20).cp_table_
    assert table.tolist() == [(0, 0, 1, 1, 0)]


def test_pruning_handles_depth_2999():
    x = np.arange(3000)
    model = CARTRegressor(prune="min", cv=2).fit(x[:, None], x % 2)
    assert model.cp_table_["n_splits"][-1] == model.pruned(cp=0).get_depth() == 2999


def test_cp_allows_no_split_without_gain():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * 5, [0, 1, 1, 0] * 5
    assert CARTClassifier(cp=0).fit(X, y).get_n_leaves() == 1
    assert_array_equal(CARTClassifier(prune="min", cv=5).fit(X, y).predict(X), y)
