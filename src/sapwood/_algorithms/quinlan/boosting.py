"""C5.0's boosting: each trial puts more weight on the rows that the previous one misclassified."""

import numpy as np

from sapwood._algorithms.quinlan.c50_trainer import C50Trainer
from sapwood._model.member import Trial

_MAX_ROWS_ALWAYS_GROWN = 4001  # In a longer table, growth skips rows that were never misclassified.


def build_trials(trainer: C50Trainer) -> list[Trial]:
    """Return up to `config.trials` trials."""
    labels, weights, config = trainer.data.labels, trainer.weights, trainer.config
    trials = [trainer.build_trial(weights, weights)]
    if config.trials == 1:
        return trials
    rows = np.arange(len(labels))
    votes = np.zeros((len(rows), len(trainer.data.classes)))
    leaves_per_case = 1.1 * Trial(trials[0].tree).size / len(rows)
    min_weight = trainer.min_multiplier  # That of a row which no trial has misclassified.
    while len(trials) < config.trials:
        y_pred, confidences = trainer.classify_training_rows(trials[-1])
        votes[rows, y_pred] += confidences
        if 2 * len(trials) > config.trials:  # Drop the rows that the other trials cannot correct.
            deficits = votes.max(axis=1) - votes[rows, labels]
            weights = np.where(deficits > config.trials - len(trials), 0.0, weights)
        is_active = weights > 0
        is_error = is_active & (y_pred != labels)
        n_active, n_errors = int(is_active.sum()), int(is_error.sum())
        error_weight, correct_weight = weights[is_error].sum(), weights[~is_error].sum()
        if correct_weight == 0 or (config.early_stopping and error_weight < 0.1):
            break
        is_single_leaf = len(trials) > 1 and trials[-1].tree.node_count == 1
        if config.early_stopping and (error_weight >= 0.49 * n_active or is_single_leaf):
            del trials[max(len(trials) - 1, 1) :]
            break
        shift = (correct_weight - error_weight) / 4
        scale = n_active / (correct_weight + error_weight)
        decay = scale * (1 - shift / correct_weight)
        increased = scale * (weights + shift / max(n_errors, 1))
        weights = np.maximum(np.where(is_error, increased, decay * weights), 0.001) * is_active
        min_weight, growth_weights = max(min_weight * decay, 0.001), weights
        if len(rows) > _MAX_ROWS_ALWAYS_GROWN and min_weight <= 0.2:
            above_minimum = weights * (weights > min_weight + 0.001)
            growth_weights = above_minimum if above_minimum.any() else weights
        trials.append(trainer.build_trial(weights, growth_weights, leaves_per_case))
    return trials[:1] if config.early_stopping and len(trials) == 2 else trials
