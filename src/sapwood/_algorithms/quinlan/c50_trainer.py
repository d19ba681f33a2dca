"""The stages by which C5.0 builds one trial on weighted rows."""

from dataclasses import dataclass
from functools import cached_property
from math import inf, sqrt

import numpy as np

from sapwood._algorithms.quinlan.data import ClassificationData
from sapwood._common.threads import Pool
from sapwood._model.classifiers import make_voting_predictor
from sapwood._model.decision import ClassIndices, DecisionRule, select_present_class
from sapwood._model.member import Trial
from sapwood._model.outputs import Output
from sapwood._model.tree import LEAF, Floats, Mask, Tree
from sapwood._pruning.error_based.leaf_merging import merge_equivalent_leaves
from sapwood._pruning.error_based.pessimistic import (
    GrownTree,
    GrowthInputs,
    PruningConfig,
    snap_tree_thresholds,
)
from sapwood._pruning.pruning_kernels import fit_fuzzy_intervals, select_splits_by_budget
from sapwood._pruning.rule_induction.condition_bits import ConditionBits
from sapwood._pruning.rule_induction.rulesets import RuleInducer
from sapwood._training.policies.split_policies import C50Policy
from sapwood._training.scheduler import build_sorted_index


@dataclass(frozen=True, kw_only=True)
class C50Config:
    """The checked parameters of a `C50Classifier`."""

    confidence: float
    min_cases: float
    trials: int
    use_rules: bool
    winnow: bool
    subsets: bool
    global_pruning: bool
    fuzzy: bool
    early_stopping: bool
    costs: Floats | None
    max_depth: int | None


def _compute_class_multipliers(data: ClassificationData, costs: Floats | None) -> Floats | None:
    """Return, for two classes, weights of mean 1 in proportion to each one's error cost."""
    if costs is None or len(costs) != 2:
        return None
    error_costs = costs.sum(axis=1) / (costs.max() or 1.0)
    if error_costs.min() < 1e-100:
        return None  # Such weights would drop a class, so the costs then only select the labels.
    return np.asarray(error_costs / np.average(error_costs[data.labels], weights=data.weights))


class C50Trainer:
    """Builds trials on one sorted table, without the features that `is_excluded` marks."""

    def __init__(
        self, data: ClassificationData, config: C50Config, pool: Pool, is_excluded: Mask
    ) -> None:
        self.data, self.config, self.pool, self.is_excluded = data, config, pool, is_excluded
        self.sorted_index = build_sorted_index(data.table, data.schema, pool)
        self.decision_rule = DecisionRule((data.classes,), config.costs, is_c50=True)
        self._target_data = data.make_target_data()
        self.weights = np.ones(len(data.labels)) if data.weights is None else data.weights
        self.min_multiplier = 1.0
        self._multipliers = _compute_class_multipliers(data, config.costs)
        if self._multipliers is not None:
            self._target_data.scale_classes(1 / self._multipliers)
            self.weights = self.weights * self._multipliers[data.labels]
            self.min_multiplier = float(self._multipliers.min())
        self._min_cases = config.min_cases * self.min_multiplier

    def make_growth(
        self, weights: Floats, leaves_per_case: float = inf, has_min_gain: bool = True
    ) -> GrowthInputs:
        """Return the inputs of one tree. Unless it `has_min_gain`, any gain is enough."""
        data, config, is_excluded = self.data, self.config, self.is_excluded
        penalty_fraction = min(max(len(data.labels) // data.n_present_classes / 500 - 1, 0), 1)
        if not config.subsets:
            is_excluded = is_excluded | data.mark_many_valued(data.n_levels + 1)
        policy = C50Policy(
            subsets=config.subsets,
            max_levels=int(data.table.n_levels.max()),
            mean_gain_fraction=(1 - penalty_fraction) * has_min_gain,
            penalty_fraction=0.9 * penalty_fraction * has_min_gain,
            leaves_per_case=leaves_per_case,
            min_cases=self._min_cases,
            max_depth=config.max_depth,
            ordered=data.is_ordered,
            excluded=is_excluded,
            **data.get_policy_arguments(self.sorted_index),
        )
        return GrowthInputs(self._target_data, policy, weights)

    def grow_tree(self, growth: GrowthInputs, regrows: bool = True) -> GrownTree:
        """Grow a tree that is ready to be pruned."""
        pruning = PruningConfig(self.config.confidence, is_c50=True, regrows=regrows)
        return GrownTree(self.sorted_index, growth, pruning, self.pool)

    def collect_votes(
        self, output: Output, data: ClassificationData
    ) -> tuple[ClassIndices, Floats]:
        """Return the classes and the confidences that a vote `output` gives the rows of `data`."""
        votes = output.compute_on_pool(data.row_major_table, self.pool)
        return votes[:, 0].astype(np.intp), votes[:, 1]

    def classify_training_rows(self, trial: Trial) -> tuple[ClassIndices, Floats]:
        """Return the class and the confidence of each training row."""
        predictor = make_voting_predictor(trial, self.decision_rule)
        output = predictor.make_training_vote_output(self.data.is_numerical, self.pool.cancel_flag)
        return self.collect_votes(output, self.data)

    def _label_nodes(self, tree: Tree) -> tuple[ClassIndices, Floats]:
        """Return each node's class, and the weight of its other classes."""
        classes = select_present_class(tree.value[:, 0], self.config.costs)
        accuracies = tree.value[np.arange(tree.node_count), 0, classes]
        return classes, tree.weighted_n_node_samples * (1 - accuracies)

    def _prune_globally(self, tree: Tree, weights: Floats) -> Tree:
        """Undo the weakest splits, until the errors have risen by one standard error."""
        node_errors = self._label_nodes(tree)[1]
        errors = float(node_errors[tree.left == LEAF].sum())
        if self.sorted_index.count_missing()[tree.feature[tree.left != LEAF]].any():
            y_pred, _ = self.classify_training_rows(Trial(tree))
            errors = float(weights[y_pred != self.data.labels].sum())
        budget = sqrt(max(errors * (1 - errors / len(weights)), 0))
        return tree.prune_nodes(select_splits_by_budget(tree, node_errors, budget * (1 + 1e-9)))

    def _merge_leaves(self, tree: Tree, is_first_trial: bool) -> Tree:
        """Merge sibling leaves of equal key, under a test on more than two levels; -1 is no key."""
        keys, is_empty = self._label_nodes(tree)[0], tree.weighted_n_node_samples == 0
        if not self.config.subsets:
            merges_by_class = is_first_trial and not self.config.use_rules
            keys = 2 * keys + is_empty if merges_by_class else is_empty - 1
        is_multiway = self.data.table.n_levels[tree.feature[tree.parent].clip(0)] > 2
        return merge_equivalent_leaves(tree, np.where(is_multiway & (tree.parent >= 0), keys, -1))

    @cached_property
    def _rule_inducer(self) -> RuleInducer:
        data, subsets, costs = self.data, self.config.subsets, self.config.costs
        n_usable_features = int(np.count_nonzero(~self.is_excluded))
        bits = ConditionBits(data.table, data.schema, n_usable_features, subsets)
        if costs is not None and len(costs) > 2:
            mean_cost = costs.sum() / (costs.size - len(costs))  # The diagonal is 0.
            costs = np.ascontiguousarray(costs / ((1 + mean_cost) / 2))
        else:
            costs = None
        arguments = data.table, data.schema, data.labels, bits, costs, self._multipliers
        return RuleInducer(*arguments, subsets, self._min_cases, self.pool)

    def _fit_fuzzy_intervals(self, tree: Tree, weights: Floats) -> Floats:
        data, pool, node_errors = self.data, self.pool, self._label_nodes(tree)[1]
        is_numerical = data.is_numerical.view(np.uint8)
        arguments = data.row_major_table, data.labels, weights, is_numerical, node_errors
        [intervals] = pool.map(
            lambda tree: fit_fuzzy_intervals(tree, *arguments, pool.cancel_flag), [tree]
        )
        pool.check_cancelled()
        return intervals

    def build_trial(
        self, weights: Floats, growth_weights: Floats, leaves_per_case: float = inf
    ) -> Trial:
        """Grow a tree with `growth_weights`, and prune and finish it with `weights`."""
        config, is_first = self.config, leaves_per_case == inf
        growth = self.make_growth(growth_weights, leaves_per_case)
        tree = self.grow_tree(growth, regrows=is_first).prune(weights)
        if config.global_pruning and config.costs is None:
            tree = self._prune_globally(tree, weights)
        tree = self._merge_leaves(tree, is_first)
        tree = snap_tree_thresholds(tree, self.sorted_index, self.data.is_numerical)
        if config.use_rules:
            classes = self._label_nodes(tree)[0]
            return Trial(tree, ruleset=self._rule_inducer.induce_ruleset(tree, classes, weights))
        return Trial(tree, self._fit_fuzzy_intervals(tree, weights) if config.fuzzy else None)
