"""TreeSearchCV gives GridSearchCV's results."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csc_matrix
from sklearn.base import clone
from sklearn.callback import FitCallback
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit
from sklearn.pipeline import Pipeline

from sapwood import CARTClassifier, CARTRegressor, TreeSearchCV
from sapwood._training.scheduler import TreeGrower
from tests.datasets import make_correlated_dataset

X, CODES = make_correlated_dataset(0, 150, 3)
Y_REGRESSION = make_correlated_dataset(0, 150)[1]
WEIGHTS = np.random.default_rng(0).integers(0, 4, 150) / 3
LIMIT_GRID = {"max_depth": [2, None], "min_samples_split": [2, 0.15]}
CP_GRID = LIMIT_GRID | {"cp": [None, 0, 0.02]}
ALPHA_GRID = LIMIT_GRID | {"ccp_alpha": [0, 0.02]}


@pytest.fixture
def tree_growers(monkeypatch):
    """Record each `TreeGrower` that is created: there is one per grown tree."""
    growers, initialize = [], TreeGrower.__init__

    def record_grower(grower, *args, **kwargs):
        growers.append(grower)
        initialize(grower, *args, **kwargs)

    monkeypatch.setattr(TreeGrower, "__init__", record_grower)
    return growers


def compare_with_grid_search(tree_growers, model, grid, X, y, params=None, **options):
    """Assert that the results equal GridSearchCV's, and return the number of trees grown."""
    options = {"cv": 2} | options
    actual = TreeSearchCV(model, grid, **options).fit(X, y, **params or {})
    n_trees = len(tree_growers) - bool(actual.refit)
    expected = GridSearchCV(model, grid, **options).fit(X, y, **params or {})
    assert list(actual.cv_results_) == list(expected.cv_results_)
    for name, column in expected.cv_results_.items():
        if name.startswith("param"):
            assert list(map(str, actual.cv_results_[name])) == list(map(str, column))
        elif not name.endswith("_time"):
            assert_allclose(actual.cv_results_[name], column, rtol=1e-10, atol=1e-12, err_msg=name)
    assert (
        {*vars(expected)} >= {*vars(actual)} >= {name for name in vars(expected) if name[0] != "_"}
    )
    for name in "best_index_", "best_score_", "multimetric_", "n_splits_":
        assert getattr(actual, name, None) == pytest.approx(getattr(expected, name, None))
    if actual.refit:
        assert_array_equal(pickle.loads(pickle.dumps(actual)).predict(X), expected.predict(X))
    return n_trees


@pytest.mark.parametrize("params", [{}, {"sample_weight": WEIGHTS}])
@pytest.mark.parametrize(
    ("model", "y", "grid", "n_trees"),
    [
        (CARTClassifier(), CODES, CP_GRID, 4),
        (CARTClassifier(class_weight="balanced", min_samples_leaf=0.02), CODES, ALPHA_GRID, 2),
        (CARTClassifier.rpart(loss={(0, 1): 4}, prior=[0.2, 0.3, 0.5], xval=0), CODES, CP_GRID, 4),
        (CARTClassifier(cv=2, max_depth=5), CODES, LIMIT_GRID, 2 + 2),  # The refit runs its folds.
        (CARTRegressor(missing="surrogate", min_impurity_decrease=0.005), Y_REGRESSION, CP_GRID, 4),
        (CARTRegressor(monotonic_cst=[1, -1, 0, 0, 0, 0]), Y_REGRESSION, [CP_GRID, ALPHA_GRID], 4),
        (CARTRegressor(criterion="absolute_error"), Y_REGRESSION, ALPHA_GRID, 2),
        (CARTRegressor(), np.c_[Y_REGRESSION, CODES], CP_GRID, 4),
    ],
)
def test_pruning_a_shared_tree_equals_refitting(tree_growers, model, y, grid, n_trees, params):
    assert compare_with_grid_search(tree_growers, model, grid, X, y, params) == n_trees


def select_fourth_candidate(results):
    return 3


def score_by_leaf_count(model, X, y):
    return -model.get_n_leaves()


@pytest.mark.parametrize(
    ("y", "options"),
    [
        (CODES, {"scoring": "neg_log_loss"}),
        (CODES, {"scoring": score_by_leaf_count, "refit": False}),
        (CODES, {"scoring": ["accuracy", "f1_macro"], "refit": "f1_macro"}),
        (CODES, {"cv": ShuffleSplit(2, random_state=0), "refit": select_fourth_candidate}),
        (np.sort(CODES), {"cv": KFold(2)}),  # Each fold lacks a class.
        (Y_REGRESSION, {"scoring": {"mean_error": "neg_mean_squared_error"}, "refit": False}),
        (Y_REGRESSION, {"scoring": "neg_root_mean_squared_error"}),
        (np.repeat([1.5, 2.5, 0.5], [75, 40, 35]), {}),  # A fold's targets are constant.
    ],
)
def test_scorers_and_splitters_match_grid_search(tree_growers, y, options):
    model = CARTClassifier() if y.dtype.kind == "i" else CARTRegressor()
    assert (
        compare_with_grid_search(
            tree_growers, model, ALPHA_GRID, X, y, return_train_score=True, **options
        )
        == 2
    )


def test_scorer_runs_once_for_each_distinct_tree():
    leaf_counts = []
    grid = {"max_depth": [1, 2], "min_samples_split": [2, 3, 4], "cp": [0, 1e-9, 1]}
    scoring = lambda model, X, y: leaf_counts.append(model.get_n_leaves()) or 0  # noqa: E731
    TreeSearchCV(CARTRegressor(), grid, cv=2, scoring=scoring).fit(X, Y_REGRESSION)
    assert sorted(leaf_counts) == [1, 1, 2, 2, 4, 4]


def test_sparse_input_groups_and_split_parameters_match_grid_search(tree_growers):
    sparse = csc_matrix(X.select_dtypes("number"))
    grid, groups = ALPHA_GRID | {"min_samples_leaf": [1, 5]}, {"groups": np.arange(150) % 7}
    model = CARTClassifier()
    assert (
        compare_with_grid_search(tree_growers, model, grid, sparse, CODES, groups, cv=GroupKFold(2))
        == 4
    )


def test_unsupported_parameters_are_fitted_separately(tree_growers):
    grid = [LIMIT_GRID, {"max_leaf_nodes": [3, 5]}, {"max_features": [2], "max_depth": [1, 2]}]
    assert (
        compare_with_grid_search(tree_growers, CARTRegressor(random_state=0), grid, X, Y_REGRESSION)
        == 2 + 4 + 4
    )


def test_pipelines_and_repeated_rows_are_fitted_separately(tree_growers):
    pipeline = Pipeline([("tree", CARTRegressor())])
    assert (
        compare_with_grid_search(
            tree_growers, pipeline, {"tree__max_depth": [1, 2]}, X, Y_REGRESSION
        )
        == 4
    )
    tree_growers.clear()
    bootstrap = [(np.arange(200) % 70, np.arange(70, 150))]
    assert (
        compare_with_grid_search(
            tree_growers, CARTRegressor(), LIMIT_GRID, X, Y_REGRESSION, cv=bootstrap
        )
        == 4
    )


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
def test_invalid_candidate_follows_error_score(tree_growers):
    search = TreeSearchCV(CARTRegressor(), {"max_depth": [-1, 2]}, cv=2)
    with pytest.warns(FitFailedWarning):
        compare_with_grid_search(tree_growers, search.estimator, search.param_grid, X, Y_REGRESSION)
    with pytest.raises(ValueError, match="max_depth"):
        clone(search).set_params(error_score="raise").fit(X, Y_REGRESSION)
    with pytest.raises(ValueError, match="refit"):
        TreeSearchCV(CARTRegressor(), LIMIT_GRID, scoring=["r2"]).fit(X, Y_REGRESSION)


@pytest.mark.parametrize("error", [IndexError, ValueError])
def test_bug_in_the_shared_search_is_raised(monkeypatch, error):
    def raise_error(*arguments):
        raise error("bug")

    monkeypatch.setattr("sapwood._algorithms.cart.grid_search.find_weakest_links", raise_error)
    with pytest.raises(error, match="bug"):
        TreeSearchCV(CARTRegressor(), LIMIT_GRID, cv=2).fit(X, Y_REGRESSION)


class TaskRecorder(FitCallback):
    def __init__(self):
        self.task_names = []

    def on_fit_task_end(self, estimator, context):
        self.task_names.append(context.task_name)

    def on_fit_task_begin(self, estimator, context):
        pass

    setup = teardown = on_fit_task_begin


def test_callbacks_are_called_as_in_grid_search():
    actual, expected = TaskRecorder(), TaskRecorder()
    for search_class, recorder in (TreeSearchCV, actual), (GridSearchCV, expected):
        search_class(CARTRegressor(), {"max_depth": [1, 2]}, cv=2).set_callbacks(recorder).fit(
            X, Y_REGRESSION
        )
    assert actual.task_names == expected.task_names != []


def test_refitted_settings_report_the_deviation_of_their_times():
    grid = [{"max_depth": [2]}, {"max_leaf_nodes": [3]}]
    results = TreeSearchCV(CARTRegressor(), grid, cv=3).fit(X, Y_REGRESSION).cv_results_
    assert (results["std_fit_time"] > 0).all()
    assert (results["std_score_time"] > 0).all()


@pytest.mark.parametrize("prune_metric", ["auto", "brier"])
def test_many_levels_and_prune_metric_score_as_in_grid_search(tree_growers, prune_metric):
    with_levels = X.assign(town=pd.Categorical(np.arange(len(X)) * 7 % 40))
    model = CARTClassifier(prune_metric=prune_metric)
    assert compare_with_grid_search(tree_growers, model, CP_GRID, with_levels, CODES) == 4
