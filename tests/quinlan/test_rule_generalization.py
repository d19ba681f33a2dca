"""Generalization of paths into rules matches a version that recomputes coverage from all rows."""

from math import lgamma, log

import numpy as np
import pytest
from scipy.special import xlogy

from sapwood import C50Classifier
from sapwood._data.read import read_training_table
from sapwood._pruning.rule_induction.condition_bits import build_branch_conditions
from sapwood._pruning.rule_induction.rule_kernels import RuleGeneralizer, RuleRows
from tests.datasets import make_mixed_classification_dataset

pytestmark = pytest.mark.usefixtures("instruction_set")

CONDITION_BITS = 6.0  # The description length of any condition.


def compute_information(first_weight, second_weight):
    return (
        xlogy(first_weight + second_weight, first_weight + second_weight)
        - xlogy(first_weight, first_weight)
        - xlogy(second_weight, second_weight)
    ) / log(2)


def evaluate_condition(conditions, node, table):
    x = table.get_column(conditions.feature[node]).astype(float)
    start, end = conditions.levels.start[node : node + 2]
    if end > start:
        return np.isin(x, conditions.levels.code[start:end])
    return (conditions.low[node] < x) & (x <= conditions.high[node])


def generalize_naively(path, condition_masks, weights, is_misclassified):
    """Return the nodes whose conditions remain and the mask of covered rows, or None."""

    def compute_coverage(nodes):
        return condition_masks[nodes].all(axis=0)

    def compute_error_rate(nodes):
        return (weights @ (compute_coverage(nodes) & is_misclassified) + 1) / (
            weights @ compute_coverage(nodes) + 2
        )

    def compute_subset_information(rows):
        return compute_information(
            weights @ (rows & is_misclassified), weights @ (rows & ~is_misclassified)
        )

    while True:
        rows = compute_coverage(path)
        saved_bits = (
            compute_subset_information(rows | ~rows)
            - compute_subset_information(rows)
            - compute_subset_information(~rows)
        )
        is_worthwhile = (
            0.23 * (CONDITION_BITS * len(path) - lgamma(len(path) + 1) / log(2)) <= saved_bits
        )
        candidate_paths = [path[:index] + path[index + 1 :] for index in range(len(path))]
        best_path = min(
            candidate_paths[::-1], key=lambda nodes: round(compute_error_rate(nodes), 11)
        )
        if len(path) == 1 or (
            is_worthwhile and compute_error_rate(best_path) > compute_error_rate(path) * (1 + 1e-9)
        ):
            return (path, rows) if is_worthwhile and weights @ rows > 0.99 else None
        path = best_path


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("n_rows", [100, 1024, 2112, 3333])  # Full and partial words and tiles.
def test_rule_of_every_node_matches_naive(n_rows, is_weighted):
    X, y = make_mixed_classification_dataset(n_rows, n_rows, missing_fraction=0.03 * is_weighted)
    model = C50Classifier().fit(X, y)
    tree, order = model.tree_, np.argsort(model.apply(X))
    table, _ = read_training_table(X.iloc[order])
    labels = y.to_numpy(np.int32)[order]
    weights = np.random.default_rng(0).uniform(0.5, 2, n_rows) if is_weighted else np.ones(n_rows)
    class_weights = np.bincount(labels, weights)
    conditions = build_branch_conditions(tree, np.zeros(table.n_features, bool))
    condition_masks = np.array(
        [evaluate_condition(conditions, node, table) for node in range(tree.node_count)]
    )
    generalizer = RuleGeneralizer(
        RuleRows(labels, weights if is_weighted else None, None, len(class_weights)),
        table,
        tree,
        conditions,
        np.full(tree.node_count, CONDITION_BITS),
        np.column_stack([class_weights, class_weights.sum() - class_weights]),
        np.zeros(1, np.uint8),
    )
    paths, n_shortened = {0: []}, 0
    for node in range(1, tree.node_count):
        paths[node], label = [*paths[tree.parent[node]], node], tree.value[node, 0].argmax()
        expected = generalize_naively(paths[node], condition_masks, weights, labels != label)
        actual = generalizer.generalize_path(node, label)
        assert (actual is None) == (expected is None)
        if actual is not None:
            (nodes, covered_weight, errors, words), (expected_nodes, rows) = actual, expected
            assert nodes == expected_nodes
            assert covered_weight == pytest.approx(weights @ rows)
            assert errors == pytest.approx(weights @ (rows & (labels != label)))
            pairs = np.frombuffer(words, np.uint64).reshape(-1, 2).tolist()
            covered_rows = [
                64 * word_index + index
                for bits, word_index in pairs
                for index in range(64)
                if bits >> index & 1
            ]
            assert covered_rows == np.flatnonzero(rows).tolist()
            n_shortened += expected_nodes != paths[node]
    assert n_shortened
