"""Score many candidate settings of CART from few trees.

A tree under tighter limits on depth and node size is the top of one under looser limits, and
pruning only removes more nodes. So candidates that differ in those alone share one tree a fold.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product
from numbers import Number
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from sapwood._algorithms.cart.config import CartConfig, check_pruning_parameters, make_cart_config
from sapwood._algorithms.cart.folds import RowIndices
from sapwood._algorithms.cart.problem import CartProblem, make_cart_problem
from sapwood._algorithms.cart.pruning import SharedIndex, compute_training_risks
from sapwood._algorithms.results import RunOptions, TrainingResult
from sapwood._common.parameters import check_row_count
from sapwood._common.progress import Progress
from sapwood._common.threads import Pool, get_n_threads
from sapwood._data.schema import Schema
from sapwood._data.table import Table
from sapwood._data.targets import read_labels, read_regression_targets, read_weights
from sapwood._model.tree import LEAF, Floats, Ints, Tree
from sapwood._pruning.cost_complexity.cp_table import CP_TIE_FACTOR
from sapwood._pruning.cost_complexity.impurity import ALPHA_TIE_FACTOR, compute_impurity_risks
from sapwood._pruning.cost_complexity.loss import Loss
from sapwood._pruning.pruning_kernels import find_weakest_links, sum_over_leaves
from sapwood._training.scheduler import build_sorted_index

# By (subset, metric), such as ("test", "score") or ("fit", "time"): a matrix by candidate and fold.
type Scores = dict[tuple[str, str], Floats]
# Given a group's `changes` and a fold, returns the function that scores one of its models. That
# returns the scores, by (subset, metric), of the metrics that have no formula.
type ScorerFactory = Callable[
    [dict[str, Any], int], Callable[[TrainingResult], dict[tuple[str, str], float]]
]
# A score from the rows' total error, total weight and total squared deviation from their mean.
type ScoreFormula = Callable[[Floats, float, float], Floats]

_TRUNCATION_PARAMETERS = ("max_depth", "min_samples_split", "cp", "ccp_alpha")
_CLASSIFICATION_FORMULAS: dict[str | None, ScoreFormula] = dict.fromkeys(
    (None, "accuracy"), lambda error, weight, _: (weight - error) / weight
)
_REGRESSION_FORMULAS: dict[str | None, ScoreFormula] = {
    **dict.fromkeys((None, "r2"), lambda error, _, total_squares: 1 - error / total_squares),
    "neg_mean_squared_error": lambda error, weight, _: -error / weight,
    "neg_root_mean_squared_error": lambda error, weight, _: -np.sqrt(error / weight),
}


class FitFailure(Exception):
    """A candidate, the data or a scorer failed as it would in an ordinary fit."""


@contextmanager
def report_as_fit_failure(errors: Any = (ValueError, TypeError)) -> Iterator[None]:
    """Wrap the checks of the user's input, so that any other error stays visible as a bug."""
    try:
        yield
    except MemoryError:
        raise
    except errors as error:
        raise FitFailure from error


class SizeLimits(NamedTuple):
    max_depth: int | None
    min_samples_split: float
    size_type: type  # Keeps a fraction apart from an equal integer in a dict.


@dataclass
class CandidateGroup:
    """Candidates that share their trees. `members` lists (candidate index, cp or alpha) pairs."""

    changes: dict[str, Any]
    config: CartConfig  # Of any member.
    members: dict[SizeLimits, list[tuple[int, float]]] = field(default_factory=dict)

    def make_superset_config(self) -> CartConfig:
        """Return the config whose tree contains those of all members, ignoring node sizes."""
        depths = [limits.max_depth for limits in self.members]
        penalty = min(penalty for listed in self.members.values() for _, penalty in listed)
        return self.config._replace(
            max_depth=None if None in depths else max(filter(None, depths)),
            min_samples_split=2,
            cv=None,
            cp=None if self.config.cp is None else penalty,
            ccp_alpha=penalty if self.config.cp is None else 0.0,
        )


def group_candidates(
    defaults: dict[str, Any], candidates: list[dict[str, Any]], is_classifier: bool
) -> list[CandidateGroup]:
    """Group the candidates that can be truncated from shared trees, and leave out the others."""
    groups: dict[Any, CandidateGroup] = {}
    for index, changes in enumerate(candidates):
        parameters = defaults | changes
        if (
            any(
                parameters[name] is not None for name in ("max_leaf_nodes", "prune", "max_features")
            )
            or parameters["splitter"] != "best"
            or "categorical_features" in changes
            or len(parameters) > len(defaults)
        ):
            continue
        shared = {k: value for k, value in changes.items() if k not in _TRUNCATION_PARAMETERS}
        key = (
            parameters["cp"] is None,
            *((k, type(v), v if isinstance(v, Number | str) else id(v)) for k, v in shared.items()),
        )
        with report_as_fit_failure():
            max_depth, cp, ccp_alpha = check_pruning_parameters(parameters)
            if key not in groups:
                groups[key] = CandidateGroup(shared, make_cart_config(parameters, is_classifier))
        size = parameters["min_samples_split"]
        limits = SizeLimits(max_depth, size, type(size))
        groups[key].members.setdefault(limits, []).append((index, cp or ccp_alpha))
    return list(groups.values())


class FoldTree(NamedTuple):
    """A group's tree on one fold, in the user's units, with the risks by which it is pruned."""

    group: CandidateGroup
    fold_index: int
    problem: CartProblem
    tree: Tree
    risks: Floats
    min_rows_to_split: list[int]  # By item of `group.members`.

    def list_truncations(self) -> Iterator[tuple[list[int], Ints, Floats, Floats]]:
        """Yield for each `SizeLimits` its candidates and their truncated tree's `left`.

        Then come each node's effective alpha, and by candidate the limit on it.
        """
        tree, members = self.tree, self.group.members
        for (limits, listed), min_rows in zip(members.items(), self.min_rows_to_split, strict=True):
            max_depth = min(limits.max_depth or tree.node_count, tree.node_count)
            is_split = (tree.depth < max_depth) & (tree.n_node_samples >= min_rows)
            left = np.where(is_split, tree.left, np.int32(LEAF))
            if self.group.config.cp is not None:
                max_alphas = [cp * CP_TIE_FACTOR * self.risks[0] for _, cp in listed]
            else:
                max_alphas = [each * ALPHA_TIE_FACTOR if each else -np.inf for _, each in listed]
            alphas, _ = find_weakest_links(left, tree.right, self.risks)
            yield [index for index, _ in listed], left, alphas, np.array(max_alphas)


def _merge_ties(totals: Floats) -> Floats:
    """Make sums equal that differ by rounding, as do those of two trees that predict alike."""
    distinct, indices = np.unique(totals, return_inverse=True)
    is_new = np.append(True, ~(distinct[1:] <= distinct[:-1] * (1 + 1e-13)))
    return np.asarray(distinct[is_new][is_new.cumsum() - 1][indices])


@dataclass
class CartGridSearch:
    """The data, folds and metrics of one search. A fold maps "train" and "test" to row indices."""

    table: Table
    schema: Schema
    y: Any
    sample_weight: Any
    is_classifier: bool
    folds: list[dict[str, RowIndices]]
    subsets: list[str]  # Those to score.
    scorings: dict[str, Any]  # By metric name, the value of scikit-learn's `scoring`.
    take_rows: Callable[[Any, RowIndices], Any]  # Indexes `y`, whatever its type.

    def __post_init__(self) -> None:
        n_rows = self.table.n_rows
        with report_as_fit_failure():
            self.weights = read_weights(self.sample_weight, n_rows)
            self._targets: Any = (
                read_labels(self.y, n_rows)[0]
                if self.is_classifier
                else read_regression_targets(self.y, n_rows)
            )
        self._totals = [
            {subset: self._compute_totals(fold[subset]) for subset in self.subsets}
            for fold in self.folds
        ]
        formulas = _CLASSIFICATION_FORMULAS if self.is_classifier else _REGRESSION_FORMULAS
        can_use_formulas = self._targets.shape[1] == 1 and all(
            min(totals) > 0 for by_subset in self._totals for totals in by_subset.values()
        )
        self.formulas = {
            name: formulas[scoring]
            for name, scoring in self.scorings.items()
            if can_use_formulas and isinstance(scoring, str | None) and scoring in formulas
        }
        self._needs_scorers = len(self.formulas) < len(self.scorings)

    def _get_weights(self, rows: RowIndices) -> Floats:
        return np.ones(len(rows)) if self.weights is None else self.weights[rows]

    def _compute_totals(self, rows: RowIndices) -> tuple[float, float]:
        """Return the last two arguments of a `ScoreFormula`."""
        weights, y = self._get_weights(rows), self._targets[rows, 0]
        if self.is_classifier or not weights.any():
            return float(weights.sum()), 1.0
        return float(weights.sum()), float(weights @ (y - np.average(y, weights=weights)) ** 2)

    def fill_scores(
        self,
        groups: list[CandidateGroup],
        scores: Scores,
        make_scorer: ScorerFactory,
        options: RunOptions,
    ) -> None:
        """Store the scores and times of the groups' candidates in `scores`."""
        tasks = list(product(groups, range(len(self.folds))))
        n_values = self.table.n_rows * self.table.n_features * len(tasks)
        progress = Progress(options.verbose, self.table.n_rows, n_trees=len(tasks))
        errors = {subset: np.full_like(scores["fit", "time"], np.nan) for subset in self.subsets}
        with Pool(get_n_threads(options.n_jobs, n_values), n_values, progress) as pool:
            labels = self._targets[:, 0] if self.is_classifier else None
            with report_as_fit_failure(ValueError):  # X may hold infinity.
                sorted_index = build_sorted_index(self.table, self.schema, pool, labels=labels)
            index = SharedIndex(sorted_index, pool)

            def run_task(task: tuple[CandidateGroup, int]) -> FoldTree | None:
                (group, fold_index), start_time = task, perf_counter()
                fold_tree = self._grow_fold_tree(index, group, fold_index)
                fit_time = perf_counter() - start_time
                if self.formulas:
                    self._sum_errors(index, fold_tree, errors)
                members = [each for listed in group.members.values() for each, _ in listed]
                score_time = perf_counter() - start_time - fit_time
                scores["fit", "time"][members, fold_index] = fit_time / len(members)
                scores["score", "time"][members, fold_index] = score_time / len(members)
                return fold_tree if self._needs_scorers else None

            # Scorers run in the caller's thread, so only a few trees are kept in memory for them.
            batch_size = 2 * pool.n_threads if self._needs_scorers else len(tasks)
            for start in range(0, len(tasks), batch_size):
                for each in filter(None, pool.map(run_task, tasks[start : start + batch_size])):
                    self._score_distinct_trees(each, scores, make_scorer)
        for subset, fold_index in product(self.subsets, range(len(self.folds))):
            total_errors = _merge_ties(errors[subset][:, fold_index])
            for name, formula in self.formulas.items():
                totals = self._totals[fold_index][subset]
                scores[subset, name][:, fold_index] = formula(total_errors, *totals)

    def _grow_fold_tree(
        self, index: SharedIndex, group: CandidateGroup, fold_index: int
    ) -> FoldTree:
        rows, config = self.folds[fold_index]["train"], group.make_superset_config()
        weights, n_rows = None if self.weights is None else self.weights[rows], len(rows)
        with report_as_fit_failure():
            y = self.take_rows(self.y, rows)
            problem = make_cart_problem(config, self.schema, n_rows, y, weights)
        min_rows = [
            min(check_row_count("min_samples_split", each.min_samples_split, 2, n_rows), n_rows + 1)
            for each in group.members
        ]
        problem = problem.expand_to_all_rows(rows, self.table.n_rows)
        problem = problem.replace_limits(min_rows_to_split=min(min_rows))
        tree = index.grow_tree(problem, needs_all_surrogates=self._needs_scorers)
        user_tree = problem.convert_to_user_units(tree)
        if config.cp is None:
            risks = compute_impurity_risks(user_tree)
        else:
            risks = compute_training_risks(problem, tree, index)
        return FoldTree(group, fold_index, problem, user_tree, risks, min_rows)

    def _sum_errors(
        self, index: SharedIndex, fold_tree: FoldTree, totals: dict[str, Floats]
    ) -> None:
        fold, tree, targets = self.folds[fold_tree.fold_index], fold_tree.tree, self._targets
        loss, fold_targets = Loss("squared_error"), fold_tree.problem.targets
        if self.is_classifier:  # A fold's class indices count only the classes that it has.
            fold_codes = np.full(targets.max() + 1, -1)
            fold_codes[targets[fold["train"]]] = fold_targets.values[fold["train"]]
            loss = Loss("misclassification", fold_targets.scaled_costs)
            targets = fold_codes[targets]
        node_errors = {}
        for subset in self.subsets:
            rows = fold[subset]
            leaves, weights = index.find_leaves(tree, rows), self._get_weights(rows)
            node_errors[subset] = loss.sum_node_errors(
                tree, leaves, targets[rows], weights, np.ones(len(rows)), applies_costs=False
            )[:, 0].copy()
        for members, left, alphas, max_alphas in fold_tree.list_truncations():
            for subset, errors in node_errors.items():
                sums = sum_over_leaves(left, alphas, max_alphas, errors)
                totals[subset][members, fold_tree.fold_index] = sums

    def _score_distinct_trees(
        self, fold_tree: FoldTree, scores: Scores, make_scorer: ScorerFactory
    ) -> None:
        tree, fold_index = fold_tree.tree, fold_tree.fold_index
        members_by_mask: dict[bytes, list[int]] = defaultdict(list)
        for members, left, alphas, max_alphas in fold_tree.list_truncations():
            for candidate_index, max_alpha in zip(members, max_alphas, strict=True):
                nodes = tree.find_reachable_nodes((left != LEAF) & (alphas > max_alpha))
                is_split = np.zeros(tree.node_count, bool)
                is_split[tree.parent[nodes[1:]]] = True
                members_by_mask[np.packbits(is_split).tobytes()].append(candidate_index)
        score_model = make_scorer(fold_tree.group.changes, fold_index)
        for mask, members in members_by_mask.items():
            start_time = perf_counter()
            bits = np.unpackbits(np.frombuffer(mask, np.uint8), count=tree.node_count)
            result = fold_tree.problem.make_result(tree.prune_nodes(bits.view(bool)))
            for key, score in score_model(result).items():
                scores[key][members, fold_index] = score
            scores["score", "time"][members, fold_index] += (perf_counter() - start_time) / len(
                members
            )
