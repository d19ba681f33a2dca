"""Train CART."""

from typing import Any

from sapwood._algorithms.cart.config import CartConfig
from sapwood._algorithms.cart.problem import CartProblem, make_cart_problem
from sapwood._algorithms.cart.pruning import SharedIndex, prune_cart_tree
from sapwood._algorithms.results import RunOptions, TrainingInputs, TrainingResult
from sapwood._common.progress import Progress
from sapwood._common.threads import Pool, get_n_threads
from sapwood._data.schema import Schema
from sapwood._data.table import Table
from sapwood._training.scheduler import build_sorted_index


def train_cart(table: Table, problem: CartProblem, options: RunOptions) -> TrainingResult:
    """Grow and prune a tree."""
    n_trees = 1 + len(problem.folds)
    n_values = table.n_rows * table.n_features * n_trees
    progress = Progress(options.verbose, table.n_rows, problem.config.max_depth, n_trees=n_trees)
    n_threads = get_n_threads(options.n_jobs, n_values)
    with Pool(n_threads, n_values + problem.estimate_level_work(), progress) as pool:
        sorted_index = problem.build_index(table, problem.schema, pool)
        tree = problem.grow_unpruned_tree(sorted_index, pool, in_place=not problem.folds)
        return prune_cart_tree(problem, tree, SharedIndex(sorted_index, pool))


def make_cart_inputs(
    config: CartConfig, table: Table, schema: Schema, y: Any, sample_weight: Any, pool: Pool
) -> TrainingInputs:
    """Return the inputs of a search of every feature, without the stopping rules on gain."""
    config = config._replace(uses_random_thresholds=False, max_features=None, cv=None, prune=None)
    problem = make_cart_problem(config, schema, table.n_rows, y, sample_weight)
    return TrainingInputs(
        table,
        build_sorted_index(table, schema, pool),
        problem.make_target_data(),
        problem.replace_limits(min_gain=0.0, needs_gain=False, accuracy=0.0).make_policy(table),
        problem.weights,
        problem.weight_unit,
        problem.targets.impurity_unit,
    )
