"""Grow a tree and prune it by its estimated errors, as C4.5 and C5.0 do."""

from dataclasses import dataclass, replace
from math import inf, log
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from sapwood._common.threads import Pool
from sapwood._model.tree import LEAF, Floats, Mask, Tree
from sapwood._pruning.error_based.pruner import ANNOTATION_SIZE, Pruner, snap_thresholds
from sapwood._training.grower import SubtreeRegrower, flatten
from sapwood._training.policies.split_policies import QuinlanPolicy
from sapwood._training.scheduler import TreeGrower
from sapwood._training.sorted_index import SortedIndex
from sapwood._training.target_data import TargetData

PRUNING_WORK = 0.6  # For progress, as a multiple of growing. The top nodes take half of it.

# C5.0 interpolates the normal deviate between these confidences.
_CONFIDENCES = (0, 0.001, 0.005, 0.01, 0.05, 0.1, 0.2, 0.4, 1)
_DEVIATES = (4, 3.09, 2.58, 2.33, 1.65, 1.28, 0.84, 0.25, 0)

# The fields of ConfidenceBound and PruningRules in which the algorithms differ: (C4.5, C5.0).
_BOUND_FIELDS = {
    "saturated_fraction": (1.0, 0.67),
    "min_errors": (0.0, 1e-6),
    "min_interpolated_weight": (-inf, 1.0),
    "max_interpolated_errors": (1.0, 0.9999),
}
_RULE_FIELDS = {
    "min_branch_weight": (1e-300, 0.05),
    "collapse_factor": (1.0, 0.999),
    "collapse_tolerance": (1e-3, 0.0),
    "recounts_collapsed_errors": (False, True),
    "heavier_factor": (1.0, 1 + 1e-7),
    "heavier_tolerance": (1e-6, 0.0),
    "min_raised_fraction": (0.0, 0.1 - 1e-8),
    "skips_unraisable_children": (False, True),
}


class GrowthInputs(NamedTuple):
    """The grower's inputs besides the sorted index."""

    target_data: TargetData
    policy: QuinlanPolicy
    weights: Floats | None


@dataclass(frozen=True)
class PruningConfig:
    """The parameters of pruning. A tree is collapsed even if `prunes` is False."""

    confidence: float
    is_c50: bool
    prunes: bool = True
    raises: bool = True
    regrows: bool = False

    @property
    def deviate(self) -> float:
        """The standard normal deviate that is exceeded with probability `confidence`."""
        if self.is_c50:
            return float(np.interp(self.confidence, _CONFIDENCES, _DEVIATES))
        return -NormalDist().inv_cdf(self.confidence)

    def make_bound(self) -> dict[str, float]:
        """Return the fields of a ConfidenceBound."""
        fields = {name: values[self.is_c50] for name, values in _BOUND_FIELDS.items()}
        return fields | {"log_confidence": log(self.confidence), "z": self.deviate}

    def make_rules(self, min_cases: float) -> dict[str, float]:
        """Return the fields of a PruningRules."""
        return {name: values[self.is_c50] for name, values in _RULE_FIELDS.items()} | {
            "raises_subtrees": self.raises,
            "regrows_subtrees": self.regrows,
            "min_unpooled_weight": min_cases * (1 - 1e-7) if self.is_c50 else 0.0,
        }


class GrownTree:
    """A collapsed tree whose records have not been flattened."""

    def __init__(
        self, sorted_index: SortedIndex, growth: GrowthInputs, pruning: PruningConfig, pool: Pool
    ) -> None:
        target_data, policy, weights = growth
        self._grower = grower = TreeGrower(
            sorted_index, target_data, policy, pool, weights, annotation_size=ANNOTATION_SIZE
        )
        grower.grow()
        self._prunes = pruning.prunes
        inputs = sorted_index.table, target_data, policy.is_ordered
        bound, rules = pruning.make_bound(), pruning.make_rules(policy.min_cases)
        regrowers = [SubtreeRegrower(w, grower.main_worker, sorted_index) for w in grower.workers]
        self._pruners = [Pruner(r, *inputs, bound, rules, pool.cancel_flag) for r in regrowers]
        self._pruners[0].collapse_tree()

    def find_split_features(self) -> Mask:
        """Return a mask of the features that the tree splits on."""
        return self._pruners[0].find_split_features()

    def prune(self, weights: Floats | None) -> Tree:
        """Prune by the rows of positive weight, and return the tree."""
        main_pruner, pool = self._pruners[0], self._grower.pool
        if self._prunes:
            root = main_pruner.make_root_subtree(weights)
            [subtrees] = pool.map(main_pruner.collect_parallel_subtrees, [root])
            queue = iter(sorted(subtrees, key=lambda subtree: -subtree.n_rows))

            def prune_subtrees(pruner: Pruner) -> None:
                for subtree in queue:
                    pruner.prune_subtree(subtree)
                    pool.progress.advance(PRUNING_WORK / 2 * subtree.n_rows / n_parallel_rows)

            if n_parallel_rows := sum(subtree.n_rows for subtree in subtrees):
                pool.map(prune_subtrees, self._pruners)
            pool.map(main_pruner.prune_subtree, [root])
            pool.check_cancelled()
            pool.progress.advance(PRUNING_WORK / (2 if subtrees else 1))
        n_nodes = main_pruner.finalize_records()
        self._grower.release_workspaces()
        return flatten(self._grower.workers, False, n_nodes=n_nodes)


def snap_tree_thresholds(tree: Tree, sorted_index: SortedIndex, is_numeric: Mask) -> Tree:
    """Lower each numeric threshold to the greatest training value that is not above it."""
    nodes = np.flatnonzero((tree.left != LEAF) & is_numeric[tree.feature.clip(0)])
    threshold = tree.threshold.copy()
    threshold[nodes] = snap_thresholds(sorted_index, tree.feature[nodes], threshold[nodes])
    return replace(tree, threshold=threshold, margin=None)
