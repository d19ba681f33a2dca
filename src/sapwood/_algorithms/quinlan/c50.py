"""Train C5.0."""

import numpy as np

from sapwood._algorithms.quinlan.boosting import build_trials
from sapwood._algorithms.quinlan.c50_trainer import C50Config, C50Trainer
from sapwood._algorithms.quinlan.data import ClassificationData
from sapwood._algorithms.quinlan.winnowing import find_winnowed_features
from sapwood._algorithms.results import RunOptions, TrainingInputs, TrainingResult
from sapwood._common.threads import Pool
from sapwood._model.tree import Mask
from sapwood._pruning.error_based.float32_thresholds import raise_trial_thresholds
from sapwood._pruning.error_based.pessimistic import PRUNING_WORK
from sapwood._pruning.rule_induction.rulesets import estimate_rule_work


def make_c50_inputs(
    data: ClassificationData, config: C50Config, pool: Pool, is_excluded: Mask
) -> TrainingInputs:
    trainer = C50Trainer(data, config, pool, is_excluded)
    return data.make_inputs(trainer.sorted_index, trainer.make_growth(trainer.weights))


def train_c50(data: ClassificationData, config: C50Config, options: RunOptions) -> TrainingResult:
    """Winnow the features if asked to, and build the trials."""
    trial_work = 1 + PRUNING_WORK + config.use_rules * estimate_rule_work(data.table.n_rows)
    n_trees = config.trials * trial_work + 2 * config.winnow * (1 + PRUNING_WORK)
    with data.make_pool(options, config.max_depth, n_trees) as pool:
        trainer = C50Trainer(data, config, pool, np.zeros(data.table.n_features, bool))
        if config.winnow:
            trainer.is_excluded = find_winnowed_features(data, config, pool)
        trials = build_trials(trainer)
    members = (raise_trial_thresholds(each, trainer.sorted_index, data.schema) for each in trials)
    return data.make_result(tuple(members), trainer.decision_rule, winnowed_=trainer.is_excluded)
