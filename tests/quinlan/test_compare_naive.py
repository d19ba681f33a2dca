"""Fractional rows, pruning and rules match naive implementations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sapwood import C50Classifier, ID3Classifier
from sapwood._data.read import read_training_table
from sapwood._model.validation import check_tree
from tests.datasets import make_mixed_classification_dataset, to_float_matrix
from tests.quinlan import naive_quinlan

pytestmark = pytest.mark.usefixtures("instruction_set")


def encode_columns(X):
    table, _ = read_training_table(X)
    return to_float_matrix(table).T, table.n_levels > 0


@pytest.mark.parametrize("criterion", ["entropy", "pal", "gini", "goodman_kruskal"])
@pytest.mark.parametrize("seed", range(4))
def test_id3_tree_matches_naive(criterion, seed):
    X, y = make_mixed_classification_dataset(
        seed, 40, n_classes=2 + seed % 2, missing_fraction=0.2 * (seed > 0)
    )
    weights = np.random.default_rng(seed).uniform(0.5, 2, 40) if seed == 3 else np.ones(40)
    tree = ID3Classifier(criterion=criterion).fit(X, y, weights).tree_
    check_tree(tree)
    actual, stack = [], [(0, ())]
    while stack:
        node, path = stack.pop()
        if tree.left[node] >= 0:
            children = range(tree.right[node], tree.left[node] - 1, -1)
            stack += [(child, (*path, tree.feature[node])) for child in children]
        elif weight := tree.weighted_n_node_samples[node]:
            actual.append((path, pytest.approx(weight)))
    expected = naive_quinlan.grow_id3_leaves(
        *encode_columns(X), y.to_numpy(), weights / weights.mean(), criterion
    )
    assert actual == expected


@pytest.mark.parametrize("alpha", [0.5, 2, 6, 30])
def test_entropy_loss_pruning_finds_the_minimum(alpha):
    X, y = make_mixed_classification_dataset(0, missing_fraction=0.05)
    tree = ID3Classifier(alpha=alpha).fit(X, y).tree_
    weight, is_leaf = tree.weighted_n_node_samples, tree.left < 0
    cost = (weight * tree.impurity + alpha * (weight > 0))[is_leaf].sum()
    assert cost == pytest.approx(
        naive_quinlan.compute_min_cost(ID3Classifier().fit(X, y).tree_, alpha)
    )


@pytest.mark.parametrize("seed", range(4))
def test_rule_coverage_and_votes_match_the_described_rules(seed):
    X, y = make_mixed_classification_dataset(seed, 500, missing_fraction=0.1 * (seed % 2))
    model = C50Classifier(use_rules=True, subsets=seed < 2).fit(X, y)
    columns, votes = encode_columns(X)[0], np.zeros((len(y), 3))
    assert model.get_n_leaves() == len(model.rules()) > 3
    for rule in model.rules():
        is_covered = naive_quinlan.compute_rule_coverage(rule, columns)
        assert rule.n_rows == is_covered.sum()
        confidence = ((y[is_covered] == rule.prediction).sum() + 1) / (is_covered.sum() + 2)
        assert_allclose(rule.confidence, confidence, atol=5.1e-4)
        votes[is_covered, rule.prediction] += round(1000 * rule.confidence)
    votes[:, model.trials_[0].ruleset.default] += 0.5
    assert_array_equal(model.predict(X), votes.argmax(axis=1))
