"""A grid search that shares trees between CART's settings."""

from collections.abc import Callable, Mapping
from copy import copy
from inspect import signature
from numbers import Real
from time import perf_counter
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.stats import rankdata
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, ParameterGrid, check_cv
from sklearn.utils import _safe_indexing, indexable

from sapwood._algorithms.cart.grid_search import (
    CartGridSearch,
    FitFailure,
    Scores,
    group_candidates,
    report_as_fit_failure,
)
from sapwood._algorithms.results import RunOptions, TrainingResult
from sapwood._common.parameters import (
    check_boolean,
    check_integer,
    make_parameter_error,
)
from sapwood._data.alignment import warn_if_misaligned
from sapwood._data.read import read_training_table
from sapwood._estimators.cart import CARTClassifier, CARTRegressor

type Candidates = list[dict[str, Any]]


class Metric(NamedTuple):
    """A value of `scoring`, and its scorer."""

    scoring: Any
    scorer: Callable[..., Any]


class TreeSearchCV(GridSearchCV):
    """`GridSearchCV`, with the same scores, at the cost of a few fits.

    For CART, it sorts X once, and grows one tree for each fold and each setting that changes the
    splits. Every `max_depth`, `min_samples_split`, `cp` and `ccp_alpha` is then pruned from that
    tree. Settings with `max_leaf_nodes`, `prune`, `max_features` or a random splitter, other
    estimators, and searches with callbacks are fitted one by one.

    Parameters
    ----------
    estimator : estimator
    param_grid : dict or list of dict
        The values to try for each parameter.
    scoring : str, callable, list or dict, default=None
        Accuracy, R² and squared error need no predictions. Any other scorer is called once for
        each distinct tree, so its result must depend on the tree and not on the parameters.
    n_jobs : int, default=None
        The threads that grow shared trees; by default the estimator's `n_jobs`. For settings
        that are fitted one by one, it is the number of processes, as in `GridSearchCV`.
    refit, cv, verbose, pre_dispatch, error_score, return_train_score
        As in `GridSearchCV`.

    Attributes
    ----------
    cv_results_ : dict
        As in `GridSearchCV`. Settings that share a tree share its time equally.
    best_estimator_, best_params_, best_score_, best_index_, scorer_, n_splits_, refit_time_
        As in `GridSearchCV`.
    """

    __module__ = "sapwood"

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score every setting on every fold, and fit the best on all rows.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_rows, n_features)
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        **params
            `sample_weight`, which weighs the scores too, and `groups` for the splitter.

        Returns
        -------
        self
        """
        warn_if_misaligned(X, y=y, **params)
        if (
            hasattr(self, "_skl_callbacks")  # They are called for each setting and fold.
            or type(self.estimator) not in (CARTClassifier, CARTRegressor)
            or y is None
            or params.keys() - {"sample_weight", "groups"}
            or (params and get_config()["enable_metadata_routing"])
        ):
            super().fit(X, y, **params)
            return self
        metrics = self._read_metrics()
        groups = params.pop("groups", None)
        X, y, groups = indexable(X, y, groups)
        splitter = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = list(splitter.split(X, y, groups))
        candidates = list(ParameterGrid(self.param_grid))
        if not (splits and candidates):
            raise ValueError("No fits were performed: cv gives no fold, or param_grid no setting.")
        try:
            scores = self._score_by_shared_trees(X, y, params, splits, candidates, metrics)
        except FitFailure:  # `error_score` decides what follows, which takes ordinary fits.
            scores = None
        if scores is None:
            scores = self._score_by_separate_fits(X, y, params, splits, candidates)
        names = [name for subset, name in scores if subset == "test"]
        is_named = isinstance(self.scoring, list | tuple | set | Mapping)
        self.multimetric_ = is_named or names != ["score"]
        scorers = {name: metric.scorer for name, metric in metrics.items()}
        self.scorer_ = scorers if is_named else scorers["score"]
        self.n_splits_, self.cv_results_ = len(splits), _build_cv_results(candidates, scores)
        self._select_best_candidate(names)
        if self.refit:
            self._refit_best(X, y, params)
        return self

    def _read_metrics(self) -> dict[str, Metric]:
        if not (isinstance(self.refit, bool | np.bool_ | str) or callable(self.refit)):
            raise make_parameter_error(
                "refit", self.refit, "True, False, a metric's name or a callable"
            )
        if not (isinstance(self.error_score, Real) or self.error_score == "raise"):
            raise make_parameter_error("error_score", self.error_score, "'raise' or a number")
        check_boolean("return_train_score", self.return_train_score)
        check_scoring(self.estimator, self.scoring)
        scorings = self.scoring
        if isinstance(scorings, list | tuple | set):
            scorings = {name: name for name in scorings}
        elif not isinstance(scorings, Mapping):
            scorings = {"score": scorings}
        return {
            name: Metric(scoring, check_scoring(self.estimator, scoring))
            for name, scoring in scorings.items()
        }

    def _score_by_shared_trees(
        self,
        X: Any,
        y: Any,
        params: dict[str, Any],
        splits: list[Any],
        candidates: Candidates,
        metrics: dict[str, Metric],
    ) -> Scores | None:
        """Return all scores, or None if no trees can be shared."""
        estimator, weights = self.estimator, params.get("sample_weight")
        if weights is not None and not all(
            _accepts_weights(each.scorer) for each in metrics.values()
        ):
            return None
        rows = np.arange(X.shape[0] if hasattr(X, "shape") else len(X))
        folds = [{"train": rows[train], "test": rows[test]} for train, test in splits]
        groups = group_candidates(
            estimator.get_params(deep=False), candidates, is_classifier(estimator)
        )
        # A row that is drawn twice counts twice towards a node's size, which no weight can do.
        if not groups or any(np.bincount(fold["train"]).max() > 1 for fold in folds):
            return None
        subsets = ["test", "train"] if self.return_train_score else ["test"]
        keys = [("fit", "time"), ("score", "time")]
        keys += [(subset, name) for name in metrics for subset in subsets]
        scores = {key: np.full((len(candidates), len(folds)), np.nan) for key in keys}
        with report_as_fit_failure():
            table, schema = read_training_table(X, estimator.categorical_features)
        scorings = {name: metric.scoring for name, metric in metrics.items()}
        data = table, schema, y, weights, is_classifier(estimator)
        search = CartGridSearch(*data, folds, subsets, scorings, _safe_indexing)

        def make_scorer(changes: dict[str, Any], fold_index: int) -> Any:
            template, arguments = clone(estimator).set_params(**changes), {}
            for subset in subsets:
                rows = folds[fold_index][subset]
                options = {} if search.weights is None else {"sample_weight": search.weights[rows]}
                arguments[subset] = (_safe_indexing(X, rows), _safe_indexing(y, rows)), options

            def score_model(result: TrainingResult) -> dict[tuple[str, str], float]:
                fitted = copy(template)._set_fitted_model(*result)
                with report_as_fit_failure(Exception):
                    return {
                        (subset, name): float(metrics[name].scorer(fitted, *data, **options))
                        for name in metrics.keys() - search.formulas.keys()
                        for subset, (data, options) in arguments.items()
                    }

            return score_model

        n_jobs = estimator.n_jobs if self.n_jobs is None else self.n_jobs
        search.fill_scores(groups, scores, make_scorer, RunOptions(n_jobs, self.verbose))
        if len(others := np.flatnonzero(np.isnan(scores["fit", "time"][:, 0]))):
            other_scores = self._score_by_separate_fits(
                X, y, params, splits, [candidates[k] for k in others]
            )
            for key, matrix in other_scores.items():
                scores.setdefault(key, np.full_like(scores["fit", "time"], np.nan))[others] = matrix
        return scores

    def _score_by_separate_fits(
        self, X: Any, y: Any, params: dict[str, Any], splits: list[Any], candidates: Candidates
    ) -> Scores:
        grid = [{name: [value] for name, value in candidate.items()} for candidate in candidates]
        arguments = self.get_params(deep=False) | {"param_grid": grid, "cv": splits, "refit": False}
        results = GridSearchCV(**arguments).fit(X, y, **params).cv_results_
        scores = {}
        for subset in "fit", "score":  # GridSearchCV reports no time by fold.
            scores[subset, "time"] = results[f"mean_{subset}_time"][:, None].repeat(len(splits), 1)
            scores[subset, "time_std"] = results[f"std_{subset}_time"][:, None].repeat(
                len(splits), 1
            )
        for column in results:
            if column.startswith("split0_"):
                _, subset, name = column.split("_", 2)
                by_fold = [results[f"split{k}_{subset}_{name}"] for k in range(len(splits))]
                scores[subset, name] = np.stack(by_fold, axis=1)
        return scores

    def _select_best_candidate(self, names: list[str]) -> None:
        results, name = self.cv_results_, self.refit if self.multimetric_ else "score"
        if callable(self.refit):
            last = len(results["params"]) - 1
            self.best_index_ = check_integer("refit's result", self.refit(results), 0, last)
        elif name in names:
            self.best_index_ = results[f"rank_test_{name}"].argmin()
            self.best_score_ = results[f"mean_test_{name}"][self.best_index_]
        elif self.refit:
            raise make_parameter_error("refit", self.refit, f"False, a callable or one of {names}")
        else:
            return
        self.best_params_ = results["params"][self.best_index_]

    def _refit_best(self, X: Any, y: Any, params: dict[str, Any]) -> None:
        start_time = perf_counter()
        best = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
        self.best_estimator_ = best.fit(X, y, **params)
        self.refit_time_ = perf_counter() - start_time
        if hasattr(best, "feature_names_in_"):
            self.feature_names_in_ = best.feature_names_in_


def _accepts_weights(scorer: Any) -> bool:
    is_builtin = type(scorer).__module__.startswith("sklearn.")  # These raise if they cannot.
    return is_builtin or "sample_weight" in signature(scorer).parameters


def _build_parameter_column(candidates: Candidates, name: str) -> Any:
    present = np.array([name in candidate for candidate in candidates])
    values = np.fromiter((candidate[name] for candidate in candidates if name in candidate), object)
    if all(isinstance(value, Real) for value in values):
        values = np.array(values.tolist())
    column = np.ma.MaskedArray(np.empty(len(candidates), values.dtype), mask=True)
    column[present] = values
    return column


def _build_cv_results(candidates: Candidates, scores: Scores) -> dict[str, Any]:
    """Return `cv_results_`."""
    results: dict[str, Any] = {}
    for (subset, name), matrix in scores.items():
        is_score = subset in ("test", "train")
        if name == "time_std" and not is_score:  # NaN for the settings that shared their trees.
            deviations = results[f"std_{subset}_time"]
            np.copyto(deviations, matrix[:, 0], where=~np.isnan(matrix[:, 0]))
            continue
        if is_score:
            results |= {f"split{k}_{subset}_{name}": fold for k, fold in enumerate(matrix.T)}
        means = results[f"mean_{subset}_{name}"] = matrix.mean(axis=1)
        results[f"std_{subset}_{name}"] = matrix.std(axis=1)
        if subset == "test":
            ranks = rankdata(-np.where(np.isnan(means), -np.inf, means), method="min")
            results[f"rank_test_{name}"] = ranks.astype(np.int32)
        elif subset == "score":  # GridSearchCV's order: times, parameters, scores.
            for parameter in dict.fromkeys(key for candidate in candidates for key in candidate):
                results[f"param_{parameter}"] = _build_parameter_column(candidates, parameter)
            results["params"] = candidates
    return results
