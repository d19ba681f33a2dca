"""The feature-parallel training protocol, run in one process."""

import numpy as np
import pytest

from sapwood import CARTClassifier, CARTRegressor
from sapwood._algorithms.cart.problem import make_cart_problem
from sapwood._algorithms.cart.pruning import prune_cart_tree
from sapwood._common.threads import Pool, split_range
from sapwood._data.read import read_training_table
from sapwood._data.table import Table
from sapwood._training.feature_shard import FeatureShard
from sapwood._training.grower import select_split_messages
from tests.assertions import assert_trees_equal


def grow_sharded_trees(model, X, y, weights=None, n_shards=2, n_threads=1):
    """Return the tree that each feature shard builds."""
    table, schema = read_training_table(X, model.categorical_features)
    problem = make_cart_problem(model._make_config(), schema, table.n_rows, y, weights)
    shards = []
    for start, end in split_range(table.n_features, n_shards):
        shard_table = Table(
            [table.get_column(j) for j in range(start, end)], table.n_levels[start:end]
        )
        sorted_index = problem.build_index(shard_table, schema, Pool(1))
        shard_arguments = (
            problem.make_target_data(),
            problem.make_policy(shard_table, start),
            problem.weights,
            n_threads,
            np.zeros(1, np.uint8),
        )
        shards.append(FeatureShard(sorted_index, *shard_arguments))
    while shards[0].remaining_work:
        messages = select_split_messages([shard.find_best_splits() for shard in shards])
        for shard in shards:
            shard.apply_splits(messages)
    return [
        prune_cart_tree(problem, shard.build_tree(table.n_features)).model.tree for shard in shards
    ]


def make_edge_case_dataset(rng, n_rows):
    """Return continuous, tied, constant, categorical, incomplete and duplicate columns, and y."""
    X = rng.normal(size=(n_rows, 9))
    X[:, 1:3] = 7
    X[:, 3] = X[:, 3].round()
    X[:, 4] = rng.integers(rng.choice([3, 30, 200]), size=n_rows)
    X[:, 5] = -X[:, 0]
    X[:, 6] = X[:, 6] > 0
    X[:, 7] = X[:, 4] % 5
    X[:, [3, 4, 8]] = np.where(rng.random((n_rows, 3)) < 0.2, np.nan, X[:, [3, 4, 8]])
    return X, np.nan_to_num(X[:, [0, 3, 7, 8]]).sum(axis=1) + rng.normal(size=n_rows)


@pytest.mark.parametrize("seed", range(48))
def test_every_shard_builds_the_local_tree(seed):
    rng = np.random.default_rng(seed)
    n_rows = int(rng.choice([1, 2, 9, 150, 700, 5000]))
    X, y = make_edge_case_dataset(rng, n_rows)
    options = {
        "categorical_features": [4, 7],
        "max_depth": rng.choice([None, None, 4]),
        "min_samples_leaf": rng.choice([1, 1, 5]),
        "min_impurity_decrease": rng.choice([0, 0, 1e-3]),
        "cp": rng.choice([None, None, 0.0, 0.01]),
        "on_threshold": rng.choice(["left", "right"]),
        "tie_break": rng.choice(["margin", "margin", "first"]),
    }
    if seed % 2:
        model = CARTClassifier(criterion=rng.choice(["gini", "entropy"]), **options)
        y = y.round() % rng.choice([2, 5])
    else:
        criterion = rng.choice(["squared_error", "squared_error", "poisson", "absolute_error"])
        model, y = CARTRegressor(criterion=criterion, **options), np.abs(y)
    if seed % 7 == 0:
        y = np.column_stack([y, y[::-1]])
    weights = [None, rng.random(n_rows), (np.arange(n_rows) + 1) % 3][seed % 3]
    expected = model.fit(X, y, weights).tree_
    for tree in grow_sharded_trees(model, X, y, weights, rng.choice([2, 4, 9]), rng.choice([1, 3])):
        assert_trees_equal(tree, expected)


@pytest.mark.parametrize("n_shards", [1, 2, 4])
def test_ties_are_relative_to_the_best_gain_of_all_shards(n_shards):
    """Features 0 and 1 tie, and so do 1 and 2, but 0 and 2 do not: 1 wins."""
    X = np.eye(40, 4)
    y = np.zeros(40)
    y[:3] = 1 + 3e-13 * np.arange(3)
    model = CARTRegressor(max_depth=1, tie_break="first")
    assert model.fit(X, y).tree_.feature[0] == 1
    assert grow_sharded_trees(model, X, y, None, n_shards)[0].feature[0] == 1
