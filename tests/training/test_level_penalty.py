"""A high-cardinality feature's gain is reduced by the expected gain of random levels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier

from sapwood import CARTClassifier, CARTRegressor, M5Regressor, candidate_splits
from tests.assertions import SUMMATION_TOLERANCE, assert_trees_equal
from tests.estimators.estimator_cases import parametrize_cart
from tests.training.naive_splitter import NaiveSplitter

pytestmark = pytest.mark.usefixtures("instruction_set")


def make_dataset(seed=0, n_rows=2000):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n_rows)
    return pd.DataFrame({"x": x}), x + rng.normal(size=n_rows) / 4, rng


def compute_holdout_score(model, X, y, weights=None):
    n_train = len(y) // 2
    model.fit(X[:n_train], y[:n_train], None if weights is None else weights[:n_train])
    return model.score(X[n_train:], y[n_train:])


def compute_naive_penalty(criterion, codes, y, weights):
    """Return the level penalty by the formulas in docs/data.md."""
    n_rows, total_weight = len(y), weights.sum()
    targets = np.eye(y.max() + 1)[y] if criterion in ("gini", "entropy") else y[:, None]
    mean = np.average(targets, axis=0, weights=weights)
    squares = ((targets - mean) ** 2).sum(axis=1)
    loss = weights @ squares
    if criterion == "gini":  # The gain of separating the heaviest class.
        other_class_weights = np.delete(mean, mean.argmax()) * total_weight
        loss -= (
            other_class_weights.sum()
            - other_class_weights @ other_class_weights / other_class_weights.sum()
        )
    elif criterion == "entropy":
        entropy = -sum(p * np.log2(p) for p in mean if p)
        loss = total_weight * np.clip(entropy, 1 / (2 * np.log(2)), 1)
    design_effect = max(n_rows * (weights**2 @ squares) / (total_weight * (weights @ squares)), 1)
    return loss * design_effect * (len(np.unique(codes)) - 1) / (n_rows - 1)


def compute_best_level_gain(splitter, codes, y, weights, rows):
    """Scan the levels by target mean, which is optimal for regression and for two classes."""
    levels = np.unique(codes[rows])
    means = [
        np.average(y[rows][codes[rows] == k], weights=weights[rows][codes[rows] == k])
        for k in levels
    ]
    ranks = np.zeros(len(codes))
    ranks[rows] = np.argsort(np.argsort(means))[np.searchsorted(levels, codes[rows])]
    return splitter.find_best_split_by_feature(ranks[:, None], rows)[0]


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("criterion", ["squared_error", "gini", "entropy"])
@pytest.mark.parametrize("seed", range(2))
def test_every_split_has_the_best_penalized_gain(seed, criterion, is_weighted):
    rng = np.random.default_rng(seed)
    codes, x = rng.integers(36, size=200), rng.integers(12, size=(200, 2)) * 1.0
    y = (rng.normal(size=36)[codes] + x[:, 0] / 4 + rng.normal(size=200)).round(1)
    y = y if criterion == "squared_error" else (y > 1.5) * 1
    weights = rng.integers(1, 5, 200) * 1.0 if is_weighted else np.ones(200)
    make_estimator = CARTRegressor if criterion == "squared_error" else CARTClassifier
    X = np.column_stack([codes, x])
    model = make_estimator(criterion=criterion, categorical_features=[0], max_depth=4).fit(
        X, y, weights
    )
    tree, splitter = model.tree_, NaiveSplitter(criterion, y, weights)
    node_membership = model.decision_path(X).toarray().astype(bool)
    impurity_scale = 1 / np.log(2) if criterion == "entropy" else 1
    for node in np.flatnonzero(tree.left >= 0):
        rows = np.flatnonzero(node_membership[:, node])
        splits = [
            compute_best_level_gain(splitter, codes, y, weights, rows),
            *splitter.find_best_split_by_feature(x, rows),
        ]
        gains = np.array(
            [-np.inf if split is None else float(split[0]) * impurity_scale for split in splits]
        )
        scores = gains - [
            compute_naive_penalty(criterion, codes[rows], y[rows], weights[rows]),
            0,
            0,
        ]
        assert scores[tree.feature[node]] >= scores.max() - 1e-6
        losses = tree.impurity * tree.weighted_n_node_samples
        gain = losses[node] - losses[tree.left[node]] - losses[tree.right[node]]
        assert_allclose(gain, gains[tree.feature[node]], atol=1e-9)
    assert {0, 1} <= set(tree.feature)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_candidate_splits_show_the_penalty_for_many_classes(criterion):
    rng = np.random.default_rng(0)
    X, y, weights = rng.integers(50, size=(400, 2)), rng.integers(6, size=400), rng.random(400)
    model = CARTClassifier(criterion=criterion, categorical_features=[0]).fit(X, y, weights)
    penalties = {
        candidate.column: candidate.price
        for candidate in candidate_splits(model, X, y, sample_weight=weights)
    }
    expected = compute_naive_penalty(criterion, X[:, 0], y, weights) / weights.sum()
    assert penalties == {"x0": pytest.approx(expected), "x1": 0}


MODELS = [
    CARTRegressor(),
    CARTRegressor(prune="1se"),
    CARTRegressor(criterion="poisson", max_depth=5),
    CARTRegressor(criterion="absolute_error", max_depth=5),
    CARTRegressor(missing="surrogate", tie_break="first", max_depth=5),
    CARTClassifier(),
    CARTClassifier(criterion="entropy"),
    CARTClassifier(class_weight="balanced", prune="1se"),
    M5Regressor(),
    M5Regressor(criterion="standard_deviation"),
]


@pytest.mark.filterwarnings("ignore::sapwood.DataWarning")
@pytest.mark.parametrize("rows_per_level", [1, 5])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_random_levels_barely_reduce_the_holdout_score(model, is_weighted, rows_per_level):
    X, y, rng = make_dataset()
    y = y > 1.2 if is_classifier(model) else y - y.min()
    weights = rng.exponential(size=len(y)) if is_weighted else None
    levels = [f"u{index // rows_per_level}" for index in rng.permutation(len(y))]
    expected = compute_holdout_score(model, X, y, weights)
    assert compute_holdout_score(model, X.assign(id=levels), y, weights) > expected - 0.03
    assert model.feature_importances_[0] > 2 / 3


@pytest.mark.filterwarnings("ignore::sapwood.DataWarning")
@pytest.mark.parametrize(
    "model", [CARTRegressor(prune="1se"), CARTRegressor(cp=0.002), M5Regressor()], ids=repr
)
def test_identifier_does_not_split_duplicate_rows_of_a_pruned_tree(model):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(4, size=(2000, 2)), columns=["a", "b"])
    y = X["a"] * X["b"] / 3 + rng.normal(size=2000)
    model.fit(X.assign(id=[f"u{index}" for index in range(2000)]), y)
    assert model.feature_importances_[2] == 0


@pytest.mark.parametrize(
    "model", [CARTRegressor(), CARTRegressor(cp=0.0), M5Regressor(), CARTClassifier()], ids=repr
)
def test_table_that_only_an_identifier_separates_still_fits(model):
    X = pd.DataFrame({"constant": 1, "id": pd.Categorical(range(100))})
    y = np.random.default_rng(0).integers(2, size=100)
    assert model.fit(X, y).score(X, y) > 0.99


@pytest.mark.parametrize("model", [CARTRegressor(max_depth=8), M5Regressor()], ids=repr)
def test_informative_levels_are_used(model):
    X, y, rng = make_dataset(n_rows=4000)
    codes = rng.integers(100, size=4000)
    y = y + rng.normal(size=100)[codes]
    assert compute_holdout_score(model, X.assign(town=pd.Categorical(codes)), y) > 0.88


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_levels_that_determine_many_classes_are_used(criterion):
    X, _, rng = make_dataset(n_rows=8000)
    codes = rng.integers(300, size=8000)
    X["town"] = pd.Categorical(codes)
    assert compute_holdout_score(CARTClassifier(criterion=criterion), X, codes % 50) > 0.99


@parametrize_cart
@pytest.mark.parametrize(
    ("n_levels", "n_rows", "is_penalized"),
    [(32, 320, False), (33, 330, True), (12, 24, False), (13, 65, False), (13, 52, True)],
)
def test_penalty_starts_at_the_documented_level_count(
    make_estimator, n_levels, n_rows, is_penalized
):
    X = pd.DataFrame({"level": pd.Categorical(np.arange(n_rows) % n_levels)})
    y = np.random.default_rng(0).integers(2, size=n_rows)
    assert (candidate_splits(make_estimator().fit(X, y), X, y)[0].price > 0) == is_penalized
    assert candidate_splits(make_estimator(level_penalty=False).fit(X, y), X, y)[0].price == 0


@parametrize_cart
def test_levels_of_weight_zero_do_not_count(make_estimator):
    X, y, rng = make_dataset(n_rows=600)
    X["level"], y = pd.Categorical(rng.integers(40, size=600)), y > 0
    is_retained = (X["level"].cat.codes < 30).to_numpy()
    assert_trees_equal(
        make_estimator().fit(X, y, is_retained * 1.0).tree_,
        make_estimator().fit(X[is_retained], y[is_retained]).tree_,
        **SUMMATION_TOLERANCE,
    )
