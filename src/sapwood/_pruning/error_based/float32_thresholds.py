"""Make thresholds that lie on training values independent of the float width of later data.

A training value of 0.1 is 0.10000000149 as float32, which a threshold of exactly 0.1 sends right.
"""

from dataclasses import replace

import numpy as np

from sapwood._data.float32 import MAX_EXACT_INTEGER, find_rounding_limit
from sapwood._data.schema import Kind, Schema
from sapwood._model.member import Trial
from sapwood._model.tree import Floats, Ints, Tree
from sapwood._pruning.error_based.pruner import snap_thresholds
from sapwood._training.sorted_index import SortedIndex


def raise_thresholds(
    values: Floats, features: Ints, sorted_index: SortedIndex, schema: Schema
) -> Floats:
    """Raise each training value to the last float64 that rounds to the same float32.

    A value is unchanged if it is an exact float32 integer, or would pass another training value.
    """
    is_number = np.array([feature.kind is Kind.NUMBER for feature in schema.features])
    limits = find_rounding_limit(values, np.inf)
    is_integer = (values == values.round()) & (np.abs(values) < MAX_EXACT_INTEGER)
    indices = np.flatnonzero(
        (features >= 0) & is_number[features.clip(0)] & np.isfinite(limits) & ~is_integer
    )
    indices = indices[
        snap_thresholds(sorted_index, features[indices], limits[indices]) == values[indices]
    ]
    thresholds = values.copy()
    thresholds[indices] = limits[indices]
    return thresholds


def raise_tree_thresholds(tree: Tree, sorted_index: SortedIndex, schema: Schema) -> Tree:
    """Apply `raise_thresholds` to a tree, and record by how much each threshold rose."""
    threshold = raise_thresholds(tree.threshold, tree.feature, sorted_index, schema)
    offset = np.nan_to_num(threshold - tree.threshold)  # Exact by Sterbenz's lemma.
    return replace(tree, threshold=threshold, threshold_offset=offset) if offset.any() else tree


def raise_trial_thresholds(trial: Trial, sorted_index: SortedIndex, schema: Schema) -> Trial:
    """Apply `raise_thresholds` to the tree and the rules of a trial."""
    ruleset = trial.ruleset
    if ruleset is not None:
        conditions = ruleset.conditions
        low, high = (
            raise_thresholds(bound, conditions.feature, sorted_index, schema)
            for bound in (conditions.low, conditions.high)
        )
        ruleset = replace(ruleset, conditions=replace(conditions, low=low, high=high))
    return Trial(raise_tree_thresholds(trial.tree, sorted_index, schema), trial.bands, ruleset)
