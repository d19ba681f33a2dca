"""Induce a C5.0 ruleset from a pruned tree."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from math import lgamma, log, log2
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sapwood._common.threads import Pool, split_range
from sapwood._data.schema import Kind, Schema
from sapwood._data.table import Table
from sapwood._model import model_kernels
from sapwood._model.decision import select_present_class
from sapwood._model.model_kernels import TreePredictor
from sapwood._model.ruleset import Conditions, Ruleset
from sapwood._model.tree import LEAF, Floats, Ints, LevelTables, Tree
from sapwood._pruning.rule_induction.condition_bits import ConditionBits, build_branch_conditions
from sapwood._pruning.rule_induction.rule_kernels import RuleGeneralizer, RuleRows, RuleSelector

_WORD_BYTES = 16


def estimate_rule_work(n_rows: int) -> float:
    """Estimate rule induction time relative to growing; each rule is evaluated on every row."""
    return 0.5 + n_rows / 18_000


class _Condition(NamedTuple):
    feature: int
    low: float
    high: float
    codes: tuple[int, ...]


class _Candidate(NamedTuple):
    conditions: tuple[_Condition, ...]
    label: int
    cover: float
    errors: float
    words: bytes


def _count_rows(candidate: _Candidate) -> int:
    """Return how many rows `candidate` covers. Its words alternate bitsets and their indices."""
    return int(np.bitwise_count(np.frombuffer(candidate.words, np.uint64)[::2]).sum())


def _unpack_conditions(conditions: Conditions) -> list[_Condition]:
    codes, start = conditions.levels.code.tolist(), conditions.levels.start.tolist()
    code_lists = (tuple(codes[start[i] : start[i + 1]]) for i in range(len(start) - 1))
    columns = (array.tolist() for array in (conditions.feature, conditions.low, conditions.high))
    return list(map(_Condition, *columns, code_lists, strict=True))


def _compute_offsets(counts: list[int]) -> NDArray[np.int64]:
    return np.cumsum([0, *counts], dtype=np.int64)


def _pack_conditions(conditions: list[_Condition]) -> Conditions:
    code = np.fromiter(chain.from_iterable(clause.codes for clause in conditions), np.int32)
    offsets = _compute_offsets([len(clause.codes) for clause in conditions])
    return Conditions(
        np.array([clause.feature for clause in conditions], np.int32),
        np.array([clause.low for clause in conditions], np.float64),
        np.array([clause.high for clause in conditions], np.float64),
        LevelTables(offsets, code, np.zeros_like(code)),
    )


@dataclass(frozen=True)
class RuleInducer:
    """The inputs of rule induction that are the same in all trials.

    Misclassification costs enter as `costs`, by (true, predicted) class, for more than two
    classes. For two, they enter as `multipliers`, by class, which the row weights include.
    """

    table: Table
    schema: Schema
    labels: Ints
    bits: ConditionBits
    costs: Floats | None
    multipliers: Floats | None
    subsets: bool
    min_cases: float
    pool: Pool

    def _sort_rows_by_leaf(self, tree: Tree, weights: Floats) -> tuple[NDArray[np.intp], Table]:
        leaves = np.empty(self.table.n_rows, np.intp)
        table = self.table
        TreePredictor(tree).find_single_leaves(table.to_row_layout(), 0, leaves)
        order = np.argsort(leaves, kind="stable")
        order = order[weights[order] > 0]
        if table.is_sparse:
            return order, table.take(order)
        is_tested = np.isin(np.arange(table.n_features), tree.feature)
        unused = np.broadcast_to(np.float32(0), len(order))
        columns = [
            table.get_column(j)[order] if used else unused for j, used in enumerate(is_tested)
        ]
        return order, Table(columns, table.n_levels)

    def _restrict_levels(
        self, condition: _Condition, generalizer: RuleGeneralizer, words: bytes
    ) -> _Condition:
        """Restrict `condition` to the levels that occur in the rule's rows, `words`."""
        n_levels = len(self.schema.features[condition.feature].levels)
        if not self.subsets or n_levels < 3 or len(condition.codes) == 1:
            return condition
        codes = generalizer.list_covered_levels(words, condition.feature, n_levels)
        return _Condition(condition.feature, -np.inf, np.inf, codes)

    def _generate_candidates(
        self, tree: Tree, y_pred: list[int], rows: RuleRows, table: Table, class_weights: Floats
    ) -> list[_Candidate]:
        """Return the distinct rules that generalize the nodes' paths, in postorder."""
        is_ordered = np.array([feature.kind is Kind.ORDERED for feature in self.schema.features])
        branch_conditions = build_branch_conditions(tree, is_ordered)
        conditions = _unpack_conditions(branch_conditions)
        bits = np.array(self._compute_lengths(conditions))
        has_no_levels = np.diff(branch_conditions.levels.start) == 0
        is_missing_branch = np.isnan(tree.threshold[tree.parent]) & has_no_levels
        missing_branches = set(np.flatnonzero(is_missing_branch).tolist())
        nodes = model_kernels.list_postorder(tree.left, tree.right)[:-1]
        nodes = nodes[tree.weighted_n_node_samples[nodes] >= 1 - 1e-7]
        priors = (class_weights[:, 0] / self.table.n_rows).tolist()
        has_levels = any(feature.has_levels for feature in self.schema.features)
        estimated_work = estimate_rule_work(self.table.n_rows)
        tasks = iter(split_range(len(nodes), 16 * self.pool.n_threads))
        candidates: list[_Candidate | None] = [None] * len(nodes)

        def run_tasks(_: int) -> None:
            generalizer = RuleGeneralizer(
                rows, table, tree, branch_conditions, bits, class_weights, self.pool.cancel_flag
            )
            for start, end in tasks:
                for i, node in enumerate(nodes[start:end].tolist(), start):
                    if (rule := generalizer.generalize_path(node, y_pred[node])) is None:
                        continue
                    rule_nodes, cover, errors, words = rule
                    if not missing_branches.isdisjoint(rule_nodes):
                        continue  # No rule condition can match a missing value.
                    if (cover - errors + 1) / (cover + 2) < 0.95 * priors[y_pred[node]]:
                        continue
                    clauses = [conditions[index] for index in rule_nodes]
                    if has_levels:
                        clauses = [self._restrict_levels(c, generalizer, words) for c in clauses]
                    candidates[i] = _Candidate(tuple(clauses), y_pred[node], cover, errors, words)
                self.pool.progress.advance(estimated_work * (end - start) / max(len(nodes), 1))

        self.pool.map(run_tasks, range(self.pool.n_threads))
        distinct: dict[object, _Candidate] = {}
        for candidate in filter(None, candidates):
            distinct.setdefault((candidate.label, *sorted(candidate.conditions)), candidate)
        return list(distinct.values())

    def _compute_lengths(self, conditions: Sequence[_Condition]) -> list[float]:
        return [self.bits.compute_length(c.feature, len(c.codes)) for c in conditions]

    def _compute_rule_length(self, candidate: _Candidate) -> float:
        bits = sum(self._compute_lengths(candidate.conditions))
        return bits - lgamma(len(candidate.conditions)) / log(2)

    def _build_rows(self, labels: Ints, weights: Floats, n_classes: int) -> RuleRows:
        return RuleRows(labels, None if (weights == 1).all() else weights, self.costs, n_classes)

    def induce_ruleset(self, tree: Tree, y_pred: NDArray[np.intp], weights: Floats) -> Ruleset:
        """Return the rules of a tree whose nodes predict the classes `y_pred`."""
        # As in R's C50, `n_rows` includes the rows that boosting has given weight 0.
        n_classes, n_rows = tree.value.shape[2], self.table.n_rows
        order, table = self._sort_rows_by_leaf(tree, weights)
        labels, weights = self.labels[order], weights[order]
        # The multipliers affect which rules are selected, but not their conditions or votes.
        unscaled = weights if self.multipliers is None else weights / self.multipliers[labels]
        totals = np.bincount(labels, unscaled, n_classes)
        class_weights = np.column_stack([totals, n_rows - totals])
        rows = self._build_rows(labels, unscaled, n_classes)
        candidates = self._generate_candidates(tree, y_pred.tolist(), rows, table, class_weights)
        if self.multipliers is not None:
            rows, totals = self._build_rows(labels, weights, n_classes), totals * self.multipliers

        label = np.array([rule.label for rule in candidates], np.int32)
        cover = np.array([rule.cover for rule in candidates], np.float64)
        correct = cover - [rule.errors for rule in candidates]
        vote = np.floor(1000 * (correct + 1) / (cover + 2) + 0.5).astype(np.int32)
        start = _compute_offsets([len(rule.words) // _WORD_BYTES for rule in candidates])
        words = b"".join([rule.words for rule in candidates])
        selector = RuleSelector(rows, words, start, label, vote, self.pool.cancel_flag)
        ranked = np.lexsort((-vote, label))
        ranked = ranked[correct[ranked] >= self.min_cases * (1 - 1e-7)]
        for k in np.unique(label):
            selector.cover_class(ranked[label[ranked] == k], totals[k], self.min_cases)

        # With costs, R's C50 estimates the error rate from the root instead of the leaves.
        has_costs = self.costs is not None or self.multipliers is not None
        nodes = [0] if has_costs else np.flatnonzero(tree.left == LEAF)
        errors = (1 - tree.value[nodes, 0, y_pred[nodes]]) @ tree.weighted_n_node_samples[nodes]
        n_others = max(n_classes - 1, 1)
        rate = (errors + n_others) / (n_rows + n_others + 1)
        rate = 0.45 if rate > 0.5 else rate
        lengths = np.array([self._compute_rule_length(rule) for rule in candidates])
        task = lengths, log2(n_others / rate), -log2(1 - rate)
        [is_selected] = self.pool.map(lambda _: selector.minimize_description_length(*task), [0])
        self.pool.check_cancelled()

        uncovered = np.bincount(labels, weights * selector.find_uncovered_rows(), n_classes)
        scores = (uncovered + 1) / (uncovered.sum() + 2.001) + totals / n_rows
        [default] = select_present_class(scores[np.newaxis], self.costs)
        selected = np.lexsort((-vote, label))
        selected = selected[is_selected[selected]]
        rules = [candidates[i] for i in selected]
        return Ruleset(
            _compute_offsets([len(rule.conditions) for rule in rules]),
            _pack_conditions([clause for rule in rules for clause in rule.conditions]),
            label[selected],
            vote[selected],
            cover[selected],
            int(default),
            None if (unscaled == 1).all() else np.array(list(map(_count_rows, rules)), np.int32),
        )
