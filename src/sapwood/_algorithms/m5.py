"""Train an M5 model tree."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sapwood._algorithms.results import RunOptions, TrainingInputs, TrainingResult
from sapwood._api.model import Model
from sapwood._common.parameters import check_row_count
from sapwood._common.progress import Progress
from sapwood._common.threads import Pool, get_n_threads
from sapwood._data.schema import Schema
from sapwood._data.table import Table
from sapwood._data.targets import read_regression_targets, read_weights
from sapwood._model.member import Member
from sapwood._pruning.linear_leaves.model_tree import (
    LinearLeafConfig,
    RegressionData,
    estimate_linear_model_work,
    fit_leaf_models,
)
from sapwood._training.ordinal_encoding import (
    OrdinalEncoding,
    decode_ordinal_splits,
    encode_ordinal,
)
from sapwood._training.policies.split_policies import M5Policy
from sapwood._training.scaling import scale_targets, scale_weights, unscale_tree
from sapwood._training.scheduler import build_sorted_index
from sapwood._training.target_data import TargetData


@dataclass(frozen=True, kw_only=True)
class M5Config:
    """The checked parameters of an `M5Regressor`."""

    exponent: float  # The impurity is the variance to this power.
    min_samples_split: float
    keep_order: bool
    unbalanced_splits: bool
    level_penalty: bool
    leaves: LinearLeafConfig


def read_regression_data(
    table: Table, y: Any, sample_weight: Any, conversion_warning: type[Warning]
) -> tuple[Table, RegressionData]:
    """Return the rows of positive weight, and their targets."""
    targets = read_regression_targets(y, table.n_rows, True, conversion_warning)[:, 0]
    weights, _ = scale_weights(read_weights(sample_weight, table.n_rows))
    if weights is not None:
        if not weights.all():
            rows = np.flatnonzero(weights)
            table, targets, weights = table.take(rows), targets[rows], weights[rows]
        weights = None if (weights == 1).all() else weights / weights.mean()
    targets, unit = scale_targets(targets)
    residuals = targets - np.average(targets, weights=weights)
    deviation = math.sqrt(np.average(residuals**2, weights=weights))
    return table, RegressionData(targets, weights, unit, deviation)


def make_m5_inputs(
    table: Table, schema: Schema, data: RegressionData, config: M5Config, pool: Pool
) -> tuple[TrainingInputs, OrdinalEncoding]:
    """Return the inputs of the tree, and the encoding of `table` on which it is grown."""
    encoding = encode_ordinal(
        table, schema, data.y, data.weights, config.keep_order, config.level_penalty, pool
    )
    n_rows, power = table.n_rows, 2 * config.exponent
    min_cases = check_row_count("min_samples_split", config.min_samples_split, 2, n_rows)
    policy = M5Policy(
        min_cases=max(4, min(min_cases, n_rows + 1)),
        min_impurity=(0.05 * data.deviation) ** power,
        tolerance=1e-9 * data.deviation**power,
        allows_unbalanced=config.unbalanced_splits,
        is_penalized=encoding.is_penalized if encoding.is_penalized.any() else None,
        needs_positive_score=True,
    )
    inputs = TrainingInputs(
        table,
        build_sorted_index(encoding.table, schema, pool),
        TargetData("deviation", data.y[:, None], exponent=config.exponent),
        policy,
        data.weights,
        impurity_unit=math.pow(data.unit, power),
        ordinal_inputs=encoding.inputs,
    )
    return inputs, encoding


def train_m5(
    table: Table, schema: Schema, data: RegressionData, config: M5Config, options: RunOptions
) -> TrainingResult:
    """Grow a tree, fit its equations and prune it."""
    n_trees = 1 + estimate_linear_model_work(table.n_rows, schema)
    n_values = int(
        3 * n_trees * table.n_rows * table.n_features
    )  # Of a CART fit that takes as long.
    progress = Progress(options.verbose, table.n_rows, n_trees=n_trees, n_sorts=0.5)
    with Pool(get_n_threads(options.n_jobs, n_values), n_values, progress) as pool:
        inputs, encoding = make_m5_inputs(table, schema, data, config, pool)
        tree = inputs.grow_in_place(pool)
        tree, leaf_models = fit_leaf_models(tree, encoding, schema, data, config.leaves, pool)
    tree = unscale_tree(tree, 1.0, data.unit, inputs.impurity_unit)
    tree = decode_ordinal_splits(tree, schema, encoding.inputs)
    return TrainingResult(Model(schema, (Member(tree, leaf_models=leaf_models),)), {})
