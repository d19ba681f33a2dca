"""Prediction matches a naive traversal, for every kind of split and table layout."""

import numpy as np
import pytest
from scipy import sparse

from sapwood import CARTClassifier, CARTRegressor, ID3Classifier
from sapwood._data.schema import Feature, Kind
from sapwood._data.table import Table
from sapwood._model.model_kernels import TreePredictor
from sapwood._model.outputs import make_leaf_index_output, make_leaf_value_output
from sapwood._model.tree import ALL_BRANCHES
from tests.assertions import assert_arrays_identical
from tests.datasets import make_numeric_dataset
from tests.describe.models import make_random_tree
from tests.model.layouts import iterate_layouts


def select_branch(tests, index, row):
    """Return the branch that a node's or a surrogate's test gives, or None."""
    x = row[tests.feature[index]]
    if np.isnan(x):
        return None
    if np.isnan(tests.threshold[index]):
        levels, entries = tests.levels, slice(*tests.levels.start[index : index + 2])
        return dict(zip(levels.code[entries], levels.branch[entries], strict=True)).get(x)
    return int(x > tests.threshold[index]) ^ int(hasattr(tests, "flipped") and tests.flipped[index])


def traverse_naively(tree, row):
    """Return the fraction of `row` that reaches each leaf."""
    fractions, stack = {}, [(0, 1.0)]
    while stack:
        node, fraction = stack.pop()
        if tree.left[node] < 0:
            fractions[node] = fraction
            continue
        branches = [select_branch(tree, node, row)]
        if tree.surrogates is not None:
            indices = range(*tree.surrogates.start[node : node + 2])
            branches += [select_branch(tree.surrogates, index, row) for index in indices]
        branch = next((option for option in branches if option is not None), tree.missing[node])
        if branch == ALL_BRANCHES:
            weight = tree.weighted_n_node_samples
            children = range(tree.left[node], tree.right[node] + 1)
            stack += [(child, fraction * weight[child] / weight[node]) for child in children]
        else:
            stack.append((tree.left[node] + branch, fraction))
    return fractions


def find_leaves(tree, X):
    return np.array([leaf for row in X for leaf in traverse_naively(tree, row)], np.intp)


@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize("n_rows", [1, 257, 600])
def test_every_layout_matches_naive_traversal(n_rows, missing):
    X, y = make_numeric_dataset(CARTClassifier(), 1200, 6, missing_fraction=missing)
    X = np.round(np.abs(X) * 9)
    model = CARTClassifier().fit(X[600:], y[600:])
    X = X[:n_rows]
    leaves = find_leaves(model.tree_, X)
    probabilities = model.tree_.value[leaves, 0]
    for X_variant in iterate_layouts(X):
        assert_arrays_identical(model.apply(X_variant), leaves)
        assert_arrays_identical(model.predict_proba(X_variant), probabilities)
        assert_arrays_identical(model.predict(X_variant), probabilities.argmax(axis=1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_threshold_neighbours_and_infinities_match_naive_traversal(dtype):
    X, y = make_numeric_dataset(CARTRegressor(), 100, 2, missing_fraction=0.1)
    model = CARTRegressor().fit(X, y)
    thresholds = model.tree_.threshold.astype(dtype)
    neighbours = [np.nextafter(thresholds, dtype(end)) for end in (-np.inf, np.inf)]
    values = np.concatenate([thresholds, *neighbours])
    values = np.append(values, np.array([np.inf, -np.inf, np.nan] * 20, dtype))
    rows = np.column_stack([values, np.random.default_rng(0).permutation(values)])
    assert_arrays_identical(model.apply(rows), find_leaves(model.tree_, rows.astype(float)))


def test_wide_table_and_single_leaf_match_naive_traversal():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (900, 700)).astype("i1")
    for y in rng.random(900), np.ones(900):
        model = CARTRegressor().fit(X, y)
        rows = rng.permuted(X[:300], axis=0)
        for X_variant in rows, sparse.csr_array(rows), rows.astype(float):
            assert_arrays_identical(model.apply(X_variant), find_leaves(model.tree_, rows))


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_multi_block_multi_output_prediction_matches_naive_traversal(n_jobs):
    X, y = make_numeric_dataset(CARTRegressor(), 301, missing_fraction=0.1)
    model = CARTRegressor(n_jobs=n_jobs).fit(X, np.column_stack([y, -y]))
    expected = model.tree_.value[find_leaves(model.tree_, X), :, 0]
    assert_arrays_identical(model.predict(np.tile(X, (400, 1))), np.tile(expected, (400, 1)))


def test_decision_path_runs_from_root_to_leaf():
    X, y = make_numeric_dataset(CARTRegressor(), 100, missing_fraction=0.1)
    model = CARTRegressor().fit(X, y)
    for path, leaf in zip(model.decision_path(X), find_leaves(model.tree_, X), strict=True):
        nodes = path.indices
        assert (nodes[0], nodes[-1]) == (0, leaf)
        assert (model.tree_.left[nodes[:-1]] <= nodes[1:]).all()
        assert (model.tree_.right[nodes[:-1]] >= nodes[1:]).all()


@pytest.mark.parametrize("rule", ["learn", "surrogate", "fractional"])
@pytest.mark.parametrize("seed", range(3))
def test_levels_surrogates_and_fractional_rows_match_naive_traversal(rule, seed):
    rng = np.random.default_rng(seed)
    number, category = (Feature(), range(6)), (Feature(Kind.CATEGORY, tuple(range(6))), None)
    columns = dict(zip("abcd", [number, category] * 2, strict=True))
    tree = make_random_tree(rng, columns, 25, (1, 3), rule, 2 if rule == "surrogate" else 4)
    X = np.where(rng.random((300, 4)) < 0.2, np.nan, rng.integers(0, 6, (300, 4)))
    fractions = np.zeros((len(X), tree.node_count))
    for row, by_leaf in zip(fractions, (traverse_naively(tree, row) for row in X), strict=True):
        row[list(by_leaf)] = list(by_leaf.values())
    predictor, values = TreePredictor(tree), tree.value[:, 0]
    for table in Table(X), Table(X.astype("f4")), Table(list(X.T)), Table(sparse.csr_array(X)):
        actual = make_leaf_value_output(predictor, values).compute(table, 1)
        np.testing.assert_allclose(actual, fractions @ values)
        leaves = make_leaf_index_output(predictor).compute(table, 1)
        np.testing.assert_allclose(fractions[range(len(X)), leaves], fractions.max(axis=1))


@pytest.mark.parametrize("n_levels", [3, 200, 300, 5000])
@pytest.mark.parametrize("estimator", [CARTClassifier, ID3Classifier])
def test_many_or_sparse_level_codes_match_naive_traversal(estimator, n_levels):
    rng = np.random.default_rng(n_levels)
    X = np.column_stack([rng.integers(n_levels, size=8000), rng.normal(size=8000).round(1)])
    y = (X[:, 0] % 3 + X[:, 1] + rng.normal(size=8000)) > 1
    tree = estimator(categorical_features=[0], max_depth=7).fit(X, y).tree_
    rows = np.vstack([X[:60], [[x, 0] for x in (np.nan, -1, n_levels, 1e30)], [[1, np.nan]]])
    leaves_by_row = [traverse_naively(tree, row) for row in rows]
    expected = [sum(p * tree.value[i, 0] for i, p in leaves.items()) for leaves in leaves_by_row]
    output = make_leaf_value_output(TreePredictor(tree), tree.value[:, 0])
    np.testing.assert_allclose(output.compute(Table(rows), 1), expected)


def test_fractional_prediction_is_bit_identical_in_any_batch():
    X, y = make_numeric_dataset(ID3Classifier(), 500, missing_fraction=0.4)
    model = ID3Classifier().fit(X, y)
    row_by_row = np.vstack([model.predict_proba(row[None]) for row in X[:100]])
    assert_arrays_identical(model.predict_proba(X)[:100], row_by_row)
