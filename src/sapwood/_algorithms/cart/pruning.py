"""Prune a CART tree by `ccp_alpha` or `cp`, and cross-validate its cp table."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from sapwood._algorithms.cart.folds import RowIndices
from sapwood._algorithms.cart.problem import CartProblem
from sapwood._algorithms.results import TrainingResult
from sapwood._common.threads import Pool
from sapwood._data.table import Table
from sapwood._model.model_kernels import TreePredictor
from sapwood._model.outputs import make_leaf_index_output
from sapwood._model.tree import LEAF, Floats, Tree
from sapwood._pruning.cost_complexity.cp_table import (
    CP_TIE_FACTOR,
    CpTable,
    build_cp_table,
    compute_fold_cps,
    compute_node_cps,
    prune_at_cp,
    select_row,
    sum_leaves_by_cp,
)
from sapwood._pruning.cost_complexity.impurity import prune_by_impurity
from sapwood._training.sorted_index import SortedIndex


class SharedIndex:
    """A sorted table, on subsets of whose rows the tasks of `pool` grow and evaluate trees."""

    def __init__(self, sorted_index: SortedIndex, pool: Pool) -> None:
        self.sorted_index, self.pool = sorted_index, pool

    @cached_property
    def _row_major_table(self) -> Table:
        return self.sorted_index.table.to_row_layout()

    def grow_tree(self, problem: CartProblem, needs_all_surrogates: bool = False) -> Tree:
        """Grow a tree in the calling task; by default with only the surrogates these rows need."""
        if problem.config.max_surrogates is not None and not needs_all_surrogates:
            has_missing_values = self.sorted_index.count_missing() > 0
            problem = problem.replace_limits(has_missing_values=has_missing_values)
        tree = problem.grow_unpruned_tree(self.sorted_index, self.pool.make_serial_pool())
        return problem.remove_cost_factors(tree)

    def find_leaves(self, tree: Tree, rows: RowIndices) -> RowIndices:
        output = make_leaf_index_output(TreePredictor(tree))
        return output.compute(self._row_major_table.take(rows), n_jobs=1)


def _sum_node_errors(
    problem: CartProblem,
    tree: Tree,
    index: SharedIndex,
    rows: RowIndices,
    unit: float,
    is_relative: bool = False,
) -> Floats:
    """Return `Loss.sum_node_errors` of `rows`, with the errors in multiples of `unit`."""
    y_true, ones = problem.targets.values[rows], np.ones(len(rows))
    weights = ones if problem.case_weights is None else problem.case_weights[rows]
    factors = ones if problem.prior_factors is None else problem.prior_factors[y_true[:, 0]]
    leaves = index.find_leaves(tree, rows)
    return problem.loss.sum_node_errors(
        tree, leaves, y_true, weights, factors / unit, is_relative=is_relative
    )


def compute_training_risks(problem: CartProblem, tree: Tree, index: SharedIndex | None) -> Floats:
    """Return each node's weighted error on its training rows."""
    if problem.directions is None:
        return problem.loss.compute_risks(tree)
    # A monotonic constraint can move a node's value, so its risk takes a pass over the rows.
    assert index is not None
    n_rows, weights = len(problem.targets.values), problem.weights
    rows = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
    return _sum_node_errors(problem, tree, index, rows, 1.0)[:, 0].copy()


def _cross_validate(
    problem: CartProblem, index: SharedIndex, root_risk: float, cp_table: CpTable
) -> Floats | None:
    """Fill in `xerror` and `xstd`. Return `paired_xstd_` for the Brier score, or else None."""
    n_rows, folds, limits = len(problem.targets.values), problem.folds, problem.limits
    case_weights = np.ones(n_rows) if problem.case_weights is None else problem.case_weights
    total_weight, cps = float(case_weights.sum()), compute_fold_cps(cp_table)
    # Squared errors must not overflow, and a power of two leaves counts exact.
    unit = math.ldexp(1, max(math.frexp(root_risk / total_weight)[1], -1000))
    is_paired = problem.config.prune_metric == "brier"
    fold_trees: dict[int, tuple[Tree, Floats]] = {}

    def sum_fold_errors(fold_index: int) -> Floats:
        fold = folds[fold_index]
        counts = fold.count_training_uses(n_rows)
        fraction = float((counts * case_weights).sum()) / total_weight
        weights = counts if problem.weights is None else counts * problem.weights
        if not weights.any():
            raise ValueError("A fold of cv leaves no row of positive weight to train on.")
        has_repeats = fold.train is not None and counts.max() > 1
        fold_problem = problem._replace(
            weights=weights,
            case_weights=case_weights * counts.clip(1) if has_repeats else problem.case_weights,
            limits=limits._replace(
                min_weight=limits.min_weight * fraction,
                min_gain=limits.min_gain * fraction,
                min_risk=cps[-1] * root_risk * fraction if problem.can_stop_by_cp else 0.0,
                cp=0.0,
            ),
        )
        tree = index.grow_tree(fold_problem)
        risks = compute_training_risks(fold_problem, tree, index)
        node_cps = compute_node_cps(tree, risks, root_risk * fraction)
        if is_paired:
            fold_trees[fold_index] = tree, node_cps
        sums = _sum_node_errors(problem, tree, index, fold.test, unit)
        return sum_leaves_by_cp(tree, node_cps, sums, cps)

    test_weight = sum(float(case_weights[fold.test].sum()) for fold in folds)
    if test_weight == 0:
        raise ValueError("cv holds out no row of positive weight.")
    # Rows count, not weight, which has no scale; and a row that is held out twice counts once.
    n_test_rows = np.count_nonzero(case_weights) * min(test_weight / total_weight, 1)
    scale = unit * total_weight / root_risk

    def compute_mean_and_error(sum_fold: Callable[[int], Floats]) -> tuple[Floats, Floats]:
        sums = index.pool.map(sum_fold, range(len(folds)))
        mean, mean_square = np.sum(sums, axis=0).T / test_weight
        standard_error = np.sqrt((mean_square - mean * mean).clip(0) / n_test_rows)
        return mean.clip(0) * scale, standard_error * scale

    cp_table["xerror"], cp_table["xstd"] = compute_mean_and_error(sum_fold_errors)
    if not is_paired:
        return None
    best = select_row(cp_table, "min")

    def sum_fold_differences(fold_index: int) -> Floats:
        tree, node_cps = prune_at_cp(*fold_trees.pop(fold_index), cps[best])
        sums = _sum_node_errors(problem, tree, index, folds[fold_index].test, unit, True)
        return sum_leaves_by_cp(tree, node_cps, sums, cps[: best + 1])

    paired_xstd = np.full(len(cp_table), np.nan)
    paired_xstd[: best + 1] = compute_mean_and_error(sum_fold_differences)[1]
    paired_xstd[best] = 0  # Its sums cancel only up to rounding.
    return paired_xstd


def prune_cart_tree(
    problem: CartProblem, tree: Tree, index: SharedIndex | None = None
) -> TrainingResult:
    """Prune the result of `grow_unpruned_tree`. Folds and monotonic constraints need `index`."""
    config, tree = problem.config, problem.remove_cost_factors(tree)
    if config.min_cp is None:
        tree = problem.convert_to_user_units(tree)
        return problem.make_result(
            prune_by_impurity(tree, config.ccp_alpha) if config.ccp_alpha else tree
        )
    cp, risks = config.min_cp, compute_training_risks(problem, tree, index)
    root_risk = float(risks[0])
    node_cps = compute_node_cps(tree, risks, root_risk)
    kept_nodes = tree.find_reachable_nodes(node_cps > cp * CP_TIE_FACTOR)
    pruned_tree, pruned_node_cps = prune_at_cp(tree, node_cps, cp)
    last_risk = risks[kept_nodes[pruned_tree.left == LEAF]].sum()
    cp_table = build_cp_table(pruned_node_cps, cp, last_risk / root_risk if root_risk else 1.0)
    paired_xstd = full_tree = None
    if config.has_folds and root_risk == 0:
        cp_table["xerror"], cp_table["xstd"] = 1, 0
    elif config.has_folds:
        assert index is not None
        paired_xstd = _cross_validate(problem, index, root_risk, cp_table)
    cp_table.flags.writeable = False
    if config.prunes_by_cp:
        tree, node_cps = pruned_tree, pruned_node_cps
    tree = problem.convert_to_user_units(tree)
    if (
        config.prune
        and (row := select_row(cp_table, config.prune, paired_xstd)) < len(cp_table) - 1
    ):
        cp, full_tree = float(cp_table["cp"][row]), tree
        tree = prune_at_cp(full_tree, node_cps, cp)[0]
    optional = {
        "prune_metric_": config.prune_metric,
        "paired_xstd_": paired_xstd,
        "full_tree_": full_tree,
    }
    present = {name: value for name, value in optional.items() if value is not None}
    return problem.make_result(tree, cp_table_=cp_table, cp_=cp, node_cp_=node_cps, **present)
