"""Compare CART with rpart: trees, surrogates, cp tables, importances and predictions.

If the pruned trees or their predictions differ, both programs grow the unpruned tree, also on the
folds. The first node at which those differ is attributed to a tie or to a known defect of rpart.
Throughout, `actual` is sapwood's and `expected` is rpart's.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sapwood import CARTClassifier, CARTRegressor
from tests.conformance._rpart_causes import COMPLEXITY, UNEXPLAINED, TreePair, is_close
from tests.conformance._rpart_nodes import read_rpart, read_rpart_alphas, read_sapwood
from tests.conformance.datasets import Table, TableCatalog
from tests.conformance.references import Fit, Job, nest_rpart_parms, run_jobs
from tests.conformance.report import Check, Report

_MAX_TRAINING_ROWS = 5_000  # rpart is slow to grow an unpruned tree on many more.
_MIN_ROWS = 30  # On fewer, the default `minsplit` allows no split.
_N_FOLDS = 5
_ASPECTS = ("Tree", "Surrogates", "cp table", "xerror", "Importance", "Predictions")


@dataclass(frozen=True)
class Task:
    """Training rows, the options of a fit under rpart's names, and test rows."""

    X: pd.DataFrame
    y: pd.Series
    is_classification: bool
    weights: NDArray[np.float64]
    options: dict[str, Any]
    X_test: pd.DataFrame | None = None

    @cached_property
    def job(self) -> Job:
        """rpart's job. With weights, rpart also keeps the rows whose features are all missing."""
        options = nest_rpart_parms(self.options | {"maxcompete": 1})
        return Job(
            "rpart", self.X, self.y, self.is_classification, options, self.X_test, self.weights
        )

    @cached_property
    def model(self) -> Any:
        """sapwood's fitted model. A negative `cp` disables pruning, as it does in rpart."""
        factory = (CARTClassifier if self.is_classification else CARTRegressor).rpart
        model = factory(**self.options | {"cp": max(self.options["cp"], 0)})
        if self.options["cp"] < 0:
            model.set_params(cp=None, min_impurity_decrease=1e-200)
        return model.fit(self.X, self.y, self.weights)

    @cached_property
    def targets(self) -> NDArray[Any]:
        """`y` as class codes or floats."""
        targets = self.job.encoding.encode_target(self.y)
        return targets.astype(int) if self.is_classification else targets

    @cached_property
    def prior_factors(self) -> NDArray[np.float64]:
        """The multiplier of each row's error: its class's prior over that class's frequency."""
        if "prior" not in self.options:
            return np.ones(len(self.y))
        frequencies = np.bincount(self.targets, self.weights) / self.weights.sum()
        return (self.options["prior"] / frequencies)[self.targets]

    def make_unpruned_task(self, rows: Any = slice(None)) -> Task:
        """Return the task of an unpruned tree on `rows`, with the class weights of all rows."""
        options = self.options | {"cp": -1, "xval": 0}
        if "prior" in options:
            totals = np.bincount(self.targets[rows], (self.weights * self.prior_factors)[rows])
            # rpart requires priors that sum to exactly 1, which multiples of 2⁻⁴⁸ do.
            cumulative = (totals.cumsum() / totals.sum() * 2**48).round()
            options["prior"] = np.diff(cumulative, prepend=0) / 2**48
        return Task(self.X[rows], self.y[rows], self.is_classification, self.weights[rows], options)

    def make_tree_pair(self, fit: Fit) -> TreePair:
        """Return sapwood's tree paired with the one in rpart's `fit`."""
        if fit.error:
            raise RuntimeError(f"rpart: {fit.error}")
        return TreePair(
            read_sapwood(self.model, self.X),
            read_rpart(fit, self.options.get("split") == "information"),
            fit.encoding.encode_features(self.X),
            self.targets,
            self.weights,
            self.is_classification and np.bincount(self.targets, self.weights).min() < 1,
        )

    def compute_cv_errors(self, y_pred: NDArray[Any]) -> NDArray[np.float64]:
        """Return `xerror` and `xstd` times the root's risk. `y_pred` is (n_rows, n_cp_values)."""
        if self.is_classification:
            loss = self.options.get("loss", 1 - np.eye(self.targets.max() + 1))
            errors = loss[self.targets[:, None], y_pred.astype(int)] * self.prior_factors[:, None]
        else:
            errors = (self.targets[:, None] - y_pred) ** 2
        sum_of_squares = self.weights @ (errors - np.average(errors, 0, self.weights)) ** 2
        return np.array([self.weights @ errors, np.sqrt(sum_of_squares)])


def make_tasks(table: Table) -> Iterator[tuple[str, Task]]:
    """Yield each setting's name and task. The second half of `X_test` has 20% missing values."""
    rng = np.random.default_rng(0)
    order = rng.permutation(len(table.y))
    n_rows = min(len(order) * 3 // 4, _MAX_TRAINING_ROWS)
    X, y = table.X.iloc[order[:n_rows]], table.y.iloc[order[:n_rows]]
    X_test = table.X.iloc[order[n_rows:][:500]]
    X_test = pd.concat([X_test, X_test.mask(rng.random(X_test.shape) < 0.2)])
    folds = np.empty(n_rows, int)
    folds[np.argsort(y.to_numpy(), kind="stable")] = np.arange(n_rows) % _N_FOLDS + 1
    base = Task(X, y, table.is_classification, np.ones(n_rows), {"xval": folds}, X_test)
    tasks = {"plain": base, "weights": replace(base, weights=rng.uniform(0.5, 3, n_rows))}
    if table.is_classification:
        n_classes = y.nunique()
        prior = (1 + rng.multinomial(256 - n_classes, [1 / n_classes] * n_classes)) / 256
        loss = rng.integers(1, 6, (n_classes, n_classes)) * (1 - np.eye(n_classes))
        tasks["information"] = replace(base, options=base.options | {"split": "information"})
        tasks["priors"] = replace(base, options=base.options | {"prior": prior})
        tasks["costs"] = replace(base, options=base.options | {"loss": loss})
    for cp in 0.01, 0.001:
        for name, task in tasks.items():
            yield f"{name}, cp {cp}", replace(task, options=task.options | {"cp": cp})


def _compute_cp_midpoints(cps: NDArray[Any], first_cp: float) -> NDArray[Any]:
    """Return the values at which folds are pruned: the geometric means of adjacent `cps`."""
    return np.append(first_cp, np.sqrt(cps[1:] * cps[:-1]))


class Comparison:
    """Both fits of one task. Each result is a set of causes, which is empty if the fits agree."""

    def __init__(self, task: Task, fit: Fit) -> None:
        self.task, self.fit, self.pruned = task, fit, task.make_tree_pair(fit)
        self.root_risk = self.pruned.expected.risk
        self.alpha = task.options["cp"] * self.root_risk
        self.cptable = {name: np.array(column) for name, column in fit.details["cptable"].items()}

    @cached_property
    def unpruned(self) -> TreePair:
        task = self.task.make_unpruned_task()
        trees = task.make_tree_pair(run_jobs([task.job])[0])
        return replace(trees, rpart_alphas=read_rpart_alphas(self.fit))

    def _explain_extra_split(self, rows: NDArray[Any]) -> set[str]:
        """Return why only one program splits the node that holds `rows`."""
        trees = self.unpruned
        pairs = trees.match_nodes(trees.actual, trees.expected)
        path = [pair for pair in pairs if np.isin(rows, pair[0].rows).all()]
        actual, expected = path[-1]
        is_split = actual in trees.find_optimal_splits(trees.actual, self.alpha)
        if is_split == (expected in trees.find_optimal_splits(trees.expected, self.alpha)):
            return {COMPLEXITY if is_split else UNEXPLAINED}
        return trees.explain_pruning(path)

    @cached_property
    def tree_causes(self) -> tuple[set[str], set[str]]:
        """Why the splits, rows or values differ; and why the surrogates of equal splits do."""
        causes, surrogate_causes = set(), set()
        for actual, expected in self.pruned.match_nodes(self.pruned.actual, self.pruned.expected):
            difference = self.pruned.compare_nodes(actual, expected)
            if bool(actual.conditions) != bool(expected.conditions):
                causes |= self._explain_extra_split(actual.rows)
                leaves = [node for node in actual.list_subtree() if not node.children]
                risk_decrease = actual.risk - sum(leaf.risk for leaf in leaves)
                if actual.conditions and risk_decrease <= self.alpha * (len(leaves) - 1):
                    causes.add(UNEXPLAINED)  # sapwood should have pruned this subtree.
            else:
                causes |= {difference.split, difference.rows}
            causes.add(difference.value)
            surrogate_causes.add(difference.surrogates)
        return causes - {""}, surrogate_causes - {""}

    @cached_property
    def cp_table_causes(self) -> set[str]:
        """Why the cp values, split counts or training errors differ."""
        actual, expected = self.task.model.cp_table_, self.cptable
        if is_close(actual["n_splits"], expected["nsplit"]) and (
            len(actual) == 1  # For an unsplit root, rpart reports the cp of the pruned split.
            or is_close(
                [actual["cp"], actual["rel_error"]], [expected["CP"], expected["rel error"]]
            )
        ):
            return set()
        if self.tree_causes[0]:
            return self.tree_causes[0]
        split_counts = [
            len(self.pruned.expected.find_optimal_splits(cp * self.root_risk))
            for cp in (*actual["cp"], *actual["cp"][:-1] * (1 - 1e-6))
        ]
        is_exact = split_counts == [*actual["n_splits"], *actual["n_splits"][1:]]
        return {COMPLEXITY if is_exact else UNEXPLAINED}

    def explain_xerror(self) -> set[str]:
        """Return why the cross-validated errors, or their standard errors, differ."""
        task, table = self.task, self.task.model.cp_table_
        if len(table) == len(self.cptable["CP"]) == 1:
            return set()  # rpart reports zeros for an unsplit root.
        # rpart treats weights as row counts, whereas sapwood's `xstd` ignores their scale.
        actual = np.array([table["xerror"], table["xstd"] / np.sqrt(task.weights.mean())])
        xpred = (
            np.array(self.fit.details["xpred"]).reshape(len(task.y), -1) - task.is_classification
        )
        expected = np.array([self.cptable["xerror"], self.cptable["xstd"]])
        if "loss" in task.options:  # rpart's `cptable` uses the transposed loss matrix.
            expected = task.compute_cv_errors(xpred) / self.root_risk
        if is_close(actual, expected):
            return set()
        causes, refit_predictions = self._compare_folds(xpred)
        if not is_close(actual, task.compute_cv_errors(refit_predictions) / self.root_risk):
            return {UNEXPLAINED}
        return causes | self.cp_table_causes or {UNEXPLAINED}

    def _compare_folds(self, xpred: NDArray[Any]) -> tuple[set[str], NDArray[Any]]:
        """Return why held-out predictions differ from `xpred`, and sapwood's from separate fits."""
        task, actual_cps, expected_cps = (
            self.task,
            self.task.model.cp_table_["cp"],
            self.cptable["CP"],
        )
        actual_cps = _compute_cp_midpoints(
            actual_cps, 10 * actual_cps[0] if len(actual_cps) > 1 else 1e9
        )
        expected_cps = _compute_cp_midpoints(expected_cps, 10 * expected_cps[0])
        test_masks = [task.options["xval"] == index + 1 for index in range(_N_FOLDS)]
        folds = [task.make_unpruned_task(~is_test) for is_test in test_masks]
        alpha_scales, jobs = [], []
        for is_test, fold in zip(test_masks, folds, strict=True):
            # alpha / cp scales with the fold's weight fraction and its renormalized priors.
            weight_fraction = fold.weights.sum() / task.weights.sum()
            mean_factor = np.average(task.prior_factors[~is_test], 0, fold.weights)
            alpha_scales.append(self.root_risk * weight_fraction / mean_factor)
            cp = task.options["cp"] * alpha_scales[-1] / read_sapwood(fold.model, fold.X).risk
            jobs += [fold.job, replace(fold, options=fold.options | {"cp": cp}).job]
        fits = iter(run_jobs(jobs))
        causes, y_pred = set(), np.empty((len(task.y), len(actual_cps)))
        for is_test, fold, scale in zip(test_masks, folds, alpha_scales, strict=True):
            trees = replace(
                fold.make_tree_pair(next(fits)), rpart_alphas=read_rpart_alphas(next(fits))
            )
            X = fold.job.encoding.encode_features(task.X[is_test]).T
            y_pred[is_test] = np.transpose(
                [trees.predict_pruned(X, cp * scale) for cp in actual_cps]
            )
            for alpha, expected in zip(expected_cps * scale, xpred[is_test].T, strict=True):
                is_different = ~np.isclose(trees.predict_pruned(X, alpha), expected, 1e-8, 1e-11)
                for row, prediction in zip(X[is_different], expected[is_different], strict=True):
                    causes |= trees.explain_prediction(row, alpha, prediction, is_refit=True)
        return causes, y_pred

    def explain_importances(self) -> set[str]:
        """Return why the normalized feature importances differ."""
        totals = self.fit.details["variable.importance"]
        expected = np.array([totals.get(f"x{index}", 0) for index in range(self.task.X.shape[1])])
        if is_close(self.task.model.feature_importances_, expected / (expected.sum() or 1)):
            return set()
        return set().union(*self.tree_causes) or {UNEXPLAINED}

    def explain_predictions(self) -> set[str]:
        """Return why the predictions or probabilities of the test rows differ."""
        model, fit, X = self.task.model, self.fit, self.task.X_test
        actual, expected = map(fit.encoding.encode_target, (model.predict(X), fit.predictions))
        is_different = ~np.isclose(actual, expected, 1e-8, 1e-11)
        if self.task.is_classification:
            is_different |= ~np.isclose(model.predict_proba(X), fit.probabilities, 1e-8, 1e-11).all(
                1
            )
        causes, rows = set(), fit.encoding.encode_features(X).T[is_different]
        for row, prediction in zip(rows, expected[is_different], strict=True):
            causes |= self.unpruned.explain_prediction(row, self.alpha, prediction)
        return causes

    def explain_all(self) -> dict[str, set[str]]:
        """Return the causes by aspect."""
        causes = [*self.tree_causes, self.cp_table_causes, self.explain_xerror()]
        causes += [self.explain_importances(), self.explain_predictions()]
        return dict(zip(_ASPECTS, causes, strict=True))


def compare_models(catalog: TableCatalog) -> Report:
    """Fit every setting on every table with both programs."""
    rows, all_results = [], []
    for name in catalog.names:
        table = catalog.load(name)
        if len(table.y) < _MIN_ROWS:
            continue
        tasks = [task for _, task in make_tasks(table)]
        fits = run_jobs(task.job for task in tasks)
        results = [Comparison(*pair).explain_all() for pair in zip(tasks, fits, strict=True)]
        rows.append({"Table": name, "Rows": len(tasks[0].y), **_count_causes(results)})
        all_results += results
    rows.append({"Table": "All", "Rows": "", **_count_causes(all_results)})
    fraction = np.mean([not result["Tree"] for result in all_results])
    n_unexplained = sum(UNEXPLAINED in set().union(*result.values()) for result in all_results)
    checks = [
        Check("identical trees", "≥ 90%", f"{fraction:.1%}", bool(fraction >= 0.9)),
        Check("fits with an unexplained difference", "0", str(n_unexplained), not n_unexplained),
    ]
    return Report("rpart: fits that agree, and the causes of differences", rows, checks)


def _count_causes(results: list[dict[str, set[str]]]) -> dict[str, object]:
    """Return, by aspect, the number of fits that agree and the count of each cause."""
    cells: dict[str, object] = {"Fits": len(results)}
    for aspect in _ASPECTS:
        counts = Counter(cause for result in results for cause in sorted(result[aspect]))
        causes = ", ".join(f"{cause} {count}" for cause, count in counts.most_common())
        n_equal = sum(not result[aspect] for result in results)
        cells[aspect] = f"{n_equal} ({causes})" if causes else str(n_equal)
    return cells
