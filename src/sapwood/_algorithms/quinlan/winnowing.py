"""C5.0's feature selection, which trains on one half of the rows and tests on the other."""

from dataclasses import replace

import numpy as np

from sapwood._algorithms.quinlan.c50_trainer import C50Config, C50Trainer
from sapwood._algorithms.quinlan.data import ClassificationData
from sapwood._common.threads import Pool
from sapwood._model.classifiers import SmoothedTreePredictor
from sapwood._model.tree import LEAF, Mask, Tree


def _split_in_half(data: ClassificationData) -> tuple[ClassificationData, ClassificationData]:
    """Assign each class's rows to the two halves alternately, then equalize their sizes."""
    order = np.argsort(data.labels, kind="stable")
    sorted_labels = data.labels[order]
    is_second = np.empty(len(order), bool)
    is_second[order] = (np.arange(len(order)) - sorted_labels.searchsorted(sorted_labels)) % 2
    rows = np.concatenate([np.flatnonzero(~is_second), np.flatnonzero(is_second)[::-1]])
    return data.take_rows(rows[: len(rows) // 2]), data.take_rows(rows[len(rows) // 2 :])


def find_winnowed_features(data: ClassificationData, config: C50Config, pool: Pool) -> Mask:
    """Return a mask of the features that a tree does not use, or that increase its test errors."""
    is_harmful = np.zeros(data.table.n_features, bool)
    if len(data.labels) < 2:
        return is_harmful
    training, test = _split_in_half(data)
    config = replace(config, min_cases=max(config.min_cases / 2, 2))
    trainer = C50Trainer(training, config, pool, is_harmful.copy())

    def count_test_errors(tree: Tree, masked_feature: int = -1) -> float:
        output = SmoothedTreePredictor(tree, trainer.decision_rule).make_training_vote_output(
            data.is_numerical, pool.cancel_flag, masked_feature
        )
        y_pred, costs = trainer.collect_votes(output, test)[0], config.costs
        return float((y_pred != test.labels if costs is None else costs[test.labels, y_pred]).sum())

    grown = trainer.grow_tree(trainer.make_growth(trainer.weights, has_min_gain=False))
    is_unused = ~grown.find_split_features()
    tree = grown.prune(trainer.weights)
    baseline_errors = count_test_errors(tree)
    for feature in np.unique(tree.feature[tree.left != LEAF]).tolist():
        is_harmful[feature] = count_test_errors(tree, feature) < baseline_errors
    if is_harmful.any():
        trainer.is_excluded = is_harmful
        grown = trainer.grow_tree(trainer.make_growth(trainer.weights, has_min_gain=False))
        if count_test_errors(grown.prune(trainer.weights)) > baseline_errors:
            return is_unused
    return is_unused | is_harmful
