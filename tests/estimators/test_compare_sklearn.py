"""On real float32 datasets, CART grows scikit-learn's tree, except for how ties are broken."""

from functools import cache

import numpy as np
import pytest
from sklearn import datasets
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.class_weight import compute_sample_weight

from sapwood import CARTClassifier, CARTRegressor
from tests.training.naive_splitter import NaiveSplitter, is_tied_with_best

pytestmark = pytest.mark.usefixtures("instruction_set")


@cache
def load_dataset(name):
    base, _, variant = name.partition("+")
    X, y = getattr(datasets, f"load_{base}")(return_X_y=True)
    X, y = X[:500].astype(np.float32), y[:500]
    if variant == "missing":
        X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    elif variant == "output":
        second_output = (
            X[:, 2] * 1000.0 + 200 if base == "diabetes" else X[:, 0] > np.median(X[:, 0])
        )
        X, y = X[:, 3:], np.column_stack([y, second_output])
    return X, y


def fit_both(name, weights=None, **parameters):
    is_regression = name.startswith("diabetes")
    actual = (CARTRegressor if is_regression else CARTClassifier)(**parameters)
    expected = (DecisionTreeRegressor if is_regression else DecisionTreeClassifier)(**parameters)
    expected.set_params(random_state=0)
    return actual.fit(*load_dataset(name), weights), expected.fit(*load_dataset(name), weights)


def get_children(tree, node):
    return [tree.children_left[node], tree.children_right[node]]


def compute_left_mask(tree, node, X):
    x = X[:, tree.feature[node]].astype(float)
    return np.where(np.isnan(x), tree.missing_go_to_left[node] == 1, x <= tree.threshold[node])


def compute_child_loss(tree, node):
    return sum(
        tree.impurity[child] * tree.weighted_n_node_samples[child]
        for child in get_children(tree, node)
    )


def fit_sklearn_subtree(expected, X, y, weights, rows, depth):
    """Return scikit-learn's subtree for `rows`, under the limits of the whole tree."""
    weight_fraction = weights[rows].sum() / weights.sum()
    limits = {
        "class_weight": None,
        "max_depth": expected.max_depth and max(1, expected.max_depth - depth),
        "min_weight_fraction_leaf": min(0.5, expected.min_weight_fraction_leaf / weight_fraction),
        "min_impurity_decrease": expected.min_impurity_decrease / weight_fraction,
    }
    for name in "min_samples_split", "min_samples_leaf":
        if isinstance(fraction := getattr(expected, name), float):
            limits[name] = int(np.ceil(fraction * len(y)))
    model = clone(expected)
    model.set_params(**{name: limits[name] for name in limits.keys() & model.get_params()})
    return model.fit(X[rows], y[rows], weights[rows]).tree_


def assert_exact_tie(criterion, y, weights, is_left, other_is_left):
    """Assert that two partitions of the same rows have tied gains in rational arithmetic."""
    splitter = NaiveSplitter("entropy" if criterion == "log_loss" else criterion, y, weights)

    def compute_score(mask):
        return splitter.compute_score(splitter.sum_statistics(np.flatnonzero(mask)))

    parent_score = compute_score(np.ones(len(y), bool))
    gains = [
        compute_score(mask) + compute_score(~mask) - parent_score
        for mask in (is_left, other_is_left)
    ]
    assert is_tied_with_best(min(gains), max(gains)), [float(gain) for gain in gains]


def compare_nodes(actual, expected, X, y, weights=None):
    """Assert that each node matches or has a tied partition, and return the number of such ties.

    Below a tie, scikit-learn is refitted on the rows of each child of `actual`.
    """
    weights = np.ones(len(y)) if weights is None else weights
    if getattr(actual, "class_weight", None):
        weights = weights * compute_sample_weight(actual.class_weight, y)
    tree, n_ties = actual.tree_, 0
    stack = [(0, expected.tree_, 0, np.flatnonzero(weights))]
    while stack:
        node, expected_tree, expected_node, rows = stack.pop()
        assert tree.n_node_samples[node] == expected_tree.n_node_samples[expected_node] == len(rows)
        assert np.isclose(
            tree.weighted_n_node_samples[node], expected_tree.weighted_n_node_samples[expected_node]
        )
        assert np.isclose(tree.impurity[node], expected_tree.impurity[expected_node], 1e-7, 1e-7)
        # A refitted subtree has only the classes of its own rows.
        values = tree.value[node], expected_tree.value[expected_node]
        assert np.allclose(*(value[value > 1e-12] for value in values), 1e-9, 0)
        if tree.left[node] < 0:
            is_pure = (y[rows] == y[rows[0]]).all()  # scikit-learn may split a pure node.
            assert (
                expected_tree.children_left[expected_node] < 0
                or is_pure
                or tree.depth[node] == actual.max_depth
            )
            continue
        assert expected_tree.children_left[expected_node] >= 0
        is_left, expected_is_left = (
            compute_left_mask(tree, node, X[rows]),
            compute_left_mask(expected_tree, expected_node, X[rows]),
        )
        child_rows, expected_children = (
            [rows[is_left], rows[~is_left]],
            get_children(expected_tree, expected_node),
        )
        if (is_left == expected_is_left).all():
            if tree.feature[node] == expected_tree.feature[expected_node]:
                assert np.isclose(
                    tree.threshold[node], expected_tree.threshold[expected_node], 1e-15, 0
                )
        elif (is_left != expected_is_left).all():
            expected_children.reverse()
        else:
            assert np.isclose(
                compute_child_loss(tree, node),
                compute_child_loss(expected_tree, expected_node),
                1e-9,
                1e-7,
            )
            assert_exact_tie(actual.criterion, y[rows], weights[rows], is_left, expected_is_left)
            n_ties += 1
            for child, subtree_rows in zip(get_children(tree, node), child_rows, strict=True):
                subtree = fit_sklearn_subtree(
                    expected, X, y, weights, subtree_rows, tree.depth[child]
                )
                stack.append((child, subtree, 0, subtree_rows))
            continue
        stack += zip(
            get_children(tree, node),
            [expected_tree] * 2,
            expected_children,
            child_rows,
            strict=True,
        )
    return n_ties


@pytest.mark.parametrize(
    ("name", "criterion"),
    [
        *((name, "gini") for name in ("iris", "wine", "breast_cancer", "digits", "wine+output")),
        *((name, "entropy") for name in ("wine", "digits", "breast_cancer+missing", "wine+output")),
        ("digits+missing", "gini"),
        ("breast_cancer", "log_loss"),
        *((f"diabetes{variant}", "squared_error") for variant in ("", "+missing", "+output")),
        ("diabetes", "poisson"),
        ("diabetes", "absolute_error"),
    ],
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_tree_matches_sklearn_for_each_criterion(name, criterion, is_weighted):
    X, y = load_dataset(name)
    weights = np.random.default_rng(1).integers(0, 9, len(y)) / 4 if is_weighted else None
    depth = 6 if name.startswith("diabetes") and criterion != "squared_error" else None
    actual, expected = fit_both(name, weights, criterion=criterion, max_depth=depth)
    assert compare_nodes(actual, expected, X, y, weights) < actual.get_n_leaves() / 2


@pytest.mark.parametrize(
    "parameters",
    [
        {"max_depth": 3},
        {"min_samples_split": 25},
        {"min_samples_split": 0.11},
        {"min_samples_leaf": 7},
        {"min_samples_leaf": 0.033},
        {"min_weight_fraction_leaf": 0.027},
        {"min_impurity_decrease": 0.003},
    ],
    ids=str,
)
@pytest.mark.parametrize("name", ["digits", "breast_cancer+missing", "diabetes"])
def test_tree_matches_sklearn_for_each_growth_limit(name, parameters):
    X, y = load_dataset(name)
    weights = np.random.default_rng(2).uniform(0.5, 2, len(y))
    if name == "diabetes" and "min_impurity_decrease" in parameters:
        parameters = {"min_impurity_decrease": 20.0}
    actual, expected = fit_both(name, weights, **parameters)
    compare_nodes(actual, expected, X, y, weights)
    assert 1 < actual.get_n_leaves() < type(actual)().fit(X, y, weights).get_n_leaves()


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3, 1: 0.25}, {1: 7}], ids=str)
def test_tree_matches_sklearn_with_class_weight(class_weight):
    X, y = load_dataset("breast_cancer")
    weights = np.random.default_rng(3).uniform(0.5, 2, len(y))
    actual, expected = fit_both("breast_cancer", weights, class_weight=class_weight)
    assert compare_nodes(actual, expected, X, y, weights) < actual.get_n_leaves() / 2


# Random weights and large leaves prevent ties, so whole trees can be compared.
TIE_FREE_CASES = [
    ("diabetes", {"min_samples_leaf": 8}),
    ("diabetes", {"min_samples_leaf": 8, "criterion": "poisson"}),
    ("wine", {"max_depth": 2}),
    ("digits", {"min_samples_leaf": 25, "criterion": "entropy"}),
]


def make_random_weights(name):
    return np.random.default_rng(4).uniform(0.5, 2, len(load_dataset(name)[1]))


@pytest.mark.parametrize(("name", "parameters"), TIE_FREE_CASES, ids=str)
def test_importances_and_predictions_match_sklearn(name, parameters):
    actual, expected = fit_both(name, make_random_weights(name), **parameters)
    np.testing.assert_allclose(
        actual.feature_importances_, expected.feature_importances_, atol=1e-12
    )
    rng = np.random.default_rng(5)
    X = rng.permuted(load_dataset(name)[0], axis=0)
    X[rng.random(X.shape) < 0.1] = np.nan
    for method in "predict", "predict_proba":
        if hasattr(expected, method):
            np.testing.assert_allclose(getattr(actual, method)(X), getattr(expected, method)(X))
    assert (actual.get_depth(), actual.get_n_leaves()) == (
        expected.get_depth(),
        expected.get_n_leaves(),
    )


@pytest.mark.parametrize(("name", "parameters"), TIE_FREE_CASES, ids=str)
def test_pruning_path_and_its_trees_match_sklearn(name, parameters):
    (X, y), weights = load_dataset(name), make_random_weights(name)
    path, expected_path = (
        model.cost_complexity_pruning_path(X, y, weights)
        for model in fit_both(name, weights, **parameters)
    )
    np.testing.assert_allclose(path.ccp_alphas, expected_path.ccp_alphas, rtol=1e-8)
    np.testing.assert_allclose(path.impurities, expected_path.impurities, rtol=1e-8)
    for alpha in path.ccp_alphas[1::3] * 1.000001:
        assert (
            compare_nodes(*fit_both(name, weights, ccp_alpha=alpha, **parameters), X, y, weights)
            == 0
        )


@pytest.mark.parametrize("n_leaves", [2, 3, 7, 12, 1000])
@pytest.mark.parametrize(("name", "parameters"), TIE_FREE_CASES, ids=str)
def test_best_first_growth_matches_sklearn(name, parameters, n_leaves):
    weights = make_random_weights(name)
    actual, expected = fit_both(name, weights, max_leaf_nodes=n_leaves, **parameters)
    assert compare_nodes(actual, expected, *load_dataset(name), weights) == 0


def test_monotonic_constraints_match_sklearn():
    weights = make_random_weights("diabetes")
    directions = [1, 0, 1, 1, -1, 0, -1, 0, 1, -1]
    actual, expected = fit_both("diabetes", weights, monotonic_cst=directions, min_samples_leaf=8)
    assert compare_nodes(actual, expected, *load_dataset("diabetes"), weights) == 0


@pytest.mark.parametrize(
    ("actual", "expected"),
    [(CARTClassifier(), DecisionTreeClassifier()), (CARTRegressor(), DecisionTreeRegressor())],
)
def test_every_sklearn_parameter_has_the_same_default(actual, expected):
    defaults = expected.get_params() | {"categorical_features": "from_dtype"}
    assert defaults.items() <= actual.get_params().items()


def test_categorical_columns_are_marked():
    X, y = [[0, 1], [1, 0]], [0, 1]
    assert CARTClassifier().fit(X, y).is_categorical_ is None
    model = CARTClassifier(categorical_features=[1]).fit(X, y)
    assert model.is_categorical_.tolist() == [False, True]
