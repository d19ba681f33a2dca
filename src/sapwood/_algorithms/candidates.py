"""List the splits that a model's split policy evaluates at one of its nodes."""

from collections.abc import Iterator
from math import inf, isnan, nan
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from sapwood._algorithms.results import TrainingInputs
from sapwood._common.parameters import is_integer, make_parameter_error
from sapwood._common.threads import Pool
from sapwood._common.tolerances import TIE_TOLERANCE, round_to_tolerance
from sapwood._data.schema import Schema
from sapwood._data.table import Table
from sapwood._describe.candidates import Candidate, Candidates
from sapwood._describe.column import ColumnFormatter
from sapwood._describe.condition import Condition, make_threshold_conditions
from sapwood._describe.thresholds import Threshold
from sapwood._describe.tree import list_columns
from sapwood._model.model import BaseModel
from sapwood._model.model_kernels import TreePredictor
from sapwood._model.outputs import make_leaf_value_output
from sapwood._model.tree import Floats, Tree
from sapwood._pruning.error_based.float32_thresholds import raise_thresholds
from sapwood._pruning.error_based.pruner import snap_thresholds
from sapwood._training.candidates import CandidateCollector, GainEvaluator
from sapwood._training.ordinal_encoding import needs_level_tests
from sapwood._training.scheduler import grow_tree

MAX_LISTED_LEVELS = 12  # They have 2,047 partitions in two.
_NO_BRANCH = -1


def _compute_row_fractions(tree: Tree, node: int, table: Table) -> Floats:
    """Return the fraction of each row that reaches `node`."""
    is_ancestor, ancestor = np.zeros(tree.node_count, bool), node
    while (ancestor := tree.parent[ancestor]) >= 0:
        is_ancestor[ancestor] = True
    is_node = (tree.find_reachable_nodes(is_ancestor) == node).astype(np.float64)
    output = make_leaf_value_output(TreePredictor(tree.prune_nodes(is_ancestor)), is_node[:, None])
    return output.compute(table.to_row_layout(), n_jobs=1)[:, 0]


class NodeCandidates:
    """The rows at one node of a model's first tree, and their candidate splits."""

    def __init__(self, model: BaseModel, node: int, inputs: TrainingInputs, pool: Pool) -> None:
        weights = _compute_row_fractions(model.tree, node, inputs.table)
        if inputs.weights is not None:
            weights = weights * inputs.weights
        if not weights.any():
            raise ValueError(f"No row of X reaches node {node}.")
        self.inputs, self.weights, self.schema = inputs, weights, model.schema
        self.columns, self.tested_feature = list_columns(model.schema), model.tree.feature[node]
        self.rows, self.weight = np.flatnonzero(weights), float(weights.sum())
        self.evaluator = GainEvaluator(inputs.sorted_index.table, inputs.target_data, weights)
        self.collector = CandidateCollector(inputs.policy)
        grow_tree(inputs.sorted_index, inputs.target_data, self.collector, pool, weights)

    def _get_name(self, feature: int) -> str | None:
        return self.columns[feature].name if feature >= 0 else None

    def rank_candidates(self, feature: int | None) -> Candidates:
        """Return each feature's best split or, given a `feature`, all of its splits; best first."""
        if feature is not None and not self.inputs.sorted_index.table.n_levels[feature]:
            candidates = list(self._list_thresholds(feature))
        elif feature is None or self.inputs.is_multiway:
            candidates = list(self._list_best_splits(feature))
        else:
            candidates = list(self._list_level_partitions(feature))
        # Gain selects a feature's threshold, even if the features are compared by gain ratio.
        uses_gain_ratio = self.inputs.uses_gain_ratio and feature is None

        def compute_score(each: Candidate) -> float:
            return round_to_tolerance(
                each.gain_ratio if uses_gain_ratio else each.gain - each.price
            )

        scores: dict[str | None, float] = {each.column: compute_score(each) for each in candidates}
        chosen, tested = map(self._get_name, (self.collector.selected_feature, self.tested_feature))
        # A tie depends on the path and on the ranges at the root, so the tree's own choice is used.
        if chosen in scores and tested in scores and scores[tested] == scores[chosen]:
            chosen = tested

        def make_sort_key(each: Candidate) -> tuple[Any, ...]:
            threshold = 0.0 if feature is None or isnan(each.threshold) else each.threshold
            return each.column != chosen, -compute_score(each), threshold

        return Candidates(sorted(candidates, key=make_sort_key))

    def _get_values(self, feature: int) -> Floats:
        return np.asarray(self.inputs.sorted_index.table.get_column(feature)[self.rows], np.float64)

    def _make_threshold_split(
        self, feature: int, cut: Threshold, missing: int
    ) -> tuple[float, list[Condition]]:
        """Return a threshold and its branches as the fitted tree would have them."""
        inputs, column = self.inputs, self.columns[feature]
        if inputs.ordinal_inputs is not None and len(
            ranks := inputs.ordinal_inputs.get_ranks(feature)
        ):
            first = cut.value - cut.margin + 1
            missing = int(inputs.ordinal_inputs.fill[feature] >= first)
            sides = _make_level_conditions(
                column, dict(enumerate((ranks >= first).tolist())), missing
            )
            on_levels = needs_level_tests(self.schema.features[feature], ranks)
            return (nan if on_levels else first - 0.5), sides
        if inputs.ordinal_inputs is not None:
            missing = int(inputs.ordinal_inputs.fill[feature] > cut.value)
        if inputs.uses_gain_ratio and (column.levels is None or cut.value % 1):
            features = np.array([feature], np.int32)
            value = snap_thresholds(inputs.sorted_index, features, np.array([cut.value]))
            threshold = raise_thresholds(value, features, inputs.sorted_index, self.schema).item()
            cut = Threshold(threshold, offset=threshold - value.item())
        return cut.value, make_threshold_conditions(column, cut, missing)

    def _make_candidate(
        self,
        split: tuple[float, list[Condition]],
        weights: list[float],
        parent_loss: float,
        removed_loss: float,
        penalty: float = 0.0,
    ) -> Candidate:
        """Describe a split that removes `removed_loss` from the `parent_loss` of its known rows."""
        threshold, branches = split
        weight_unit, unit = self.inputs.weight_unit, self.inputs.impurity_unit
        undecided_weight = self.weight - sum(weights)
        parts = [
            *weights,
            undecided_weight if undecided_weight > TIE_TOLERANCE * self.weight else 0,
        ]
        information = float(entr(np.divide(parts, self.weight)).sum() / np.log(2))
        # What remains of a cancellation is rounding.
        removed_loss, penalty = (
            loss if loss > TIE_TOLERANCE * parent_loss else 0.0 for loss in (removed_loss, penalty)
        )
        child_loss = (
            parent_loss - removed_loss
            if parent_loss - removed_loss > TIE_TOLERANCE * parent_loss
            else 0.0
        )
        gain, penalty = removed_loss / self.weight * unit, penalty / self.weight * unit
        return Candidate(
            branches[0].column.name,
            threshold,
            tuple(branches),
            tuple(weight * weight_unit for weight in weights),
            child_loss / sum(weights) * unit,
            child_loss * weight_unit * unit,
            gain,
            penalty,
            information,
            (gain - penalty) / information if information else 0.0,
        )

    def _evaluate_branches(
        self, split: tuple[float, list[Condition]], branch: NDArray[Any], net_gain: float = inf
    ) -> Candidate:
        """Describe a split, given each row's branch and its gain net of the policy's penalty."""
        order = np.argsort(branch, kind="stable")
        starts = np.searchsorted(branch[order], np.arange(len(split[1])))
        groups = np.split(self.rows[order], starts)[1:]
        parent_loss = self.evaluator.compute_loss(self.rows[branch != _NO_BRANCH])
        removed_loss = parent_loss - sum(map(self.evaluator.compute_loss, groups))
        penalty = max(removed_loss - net_gain, 0.0)
        weights = [float(self.weights[group].sum()) for group in groups]
        return self._make_candidate(split, weights, parent_loss, removed_loss, penalty)

    def _evaluate_level_split(
        self, feature: int, branch_by_code: dict[int, int], missing: int, net_gain: float = inf
    ) -> Candidate:
        column = self.columns[feature]
        by_code = np.full(len(column.all_codes) + 1, missing)
        by_code[list(branch_by_code)] = list(branch_by_code.values())
        codes = np.nan_to_num(self._get_values(feature), nan=-1).astype(np.intp)
        sets = _make_level_conditions(column, branch_by_code, missing)
        return self._evaluate_branches((nan, sets), by_code[codes], net_gain)

    def _list_best_splits(self, feature_index: int | None = None) -> Iterator[Candidate]:
        """Yield the policy's best split of each feature that has one."""
        for (
            feature,
            gain,
            penalty,
            threshold,
            margin,
            branch_by_code,
            missing,
        ) in self.collector.splits:
            net_gain = gain - penalty if penalty or self.inputs.uses_gain_ratio else inf
            missing = _NO_BRANCH if self.collector.ignores_missing else max(missing, _NO_BRANCH)
            if feature_index not in (None, feature):
                continue
            if branch_by_code:
                yield self._evaluate_level_split(feature, branch_by_code, missing, net_gain)
                continue
            values = self._get_values(feature)
            branch = np.where(np.isnan(values), missing, values > threshold)
            yield self._evaluate_branches(
                self._make_threshold_split(feature, Threshold(threshold, margin), missing),
                branch,
                net_gain,
            )

    def _list_level_partitions(self, feature: int) -> Iterator[Candidate]:
        """Yield every partition of a feature's levels in two; missing may count as a level."""
        values = self._get_values(feature)
        codes = np.unique(values[~np.isnan(values)]).astype(int).tolist()
        if len(codes) > MAX_LISTED_LEVELS:
            raise ValueError(
                f"Column {self.columns[feature].name!r} has {len(codes)} levels at this node, but "
                f"the limit for listing every split is {MAX_LISTED_LEVELS}."
            )
        separates_missing = bool(np.isnan(values).any()) and not self.collector.ignores_missing
        for subset_bits in range(2, 2 ** (len(codes) + separates_missing), 2):
            branch_by_code = {code: subset_bits >> k & 1 for k, code in enumerate(codes)}
            missing = subset_bits >> len(codes) if separates_missing else _NO_BRANCH
            yield self._evaluate_level_split(feature, branch_by_code, missing)

    def _list_thresholds(self, feature: int) -> Iterator[Candidate]:
        """Yield every threshold of a feature, with its missing rows in each allowed branch."""
        values = self._get_values(feature)
        order = np.argsort(values, kind="stable")
        values = values[order][: np.count_nonzero(~np.isnan(values))]
        known_rows, missing_rows = np.split(self.rows[order], [len(values)])
        cuts = np.flatnonzero(values[1:] > values[:-1]) + 1
        low, high = values[cuts - 1], values[cuts]
        middle = low / 2 + high / 2
        middle = np.where(middle < high, middle, low)
        thresholds = list(
            map(
                Threshold,
                middle.tolist(),
                np.minimum(middle - low, high - middle).tolist(),
                strict=True,
            )
        )
        orders = [(_NO_BRANCH, known_rows, cuts)]
        if len(missing_rows) and len(known_rows) and not self.collector.ignores_missing:
            thresholds.append(Threshold(inf))  # It separates the known rows from the missing ones.
            orders = [
                (1, np.concatenate([known_rows, missing_rows]), np.append(cuts, len(known_rows))),
                (0, np.concatenate([missing_rows, known_rows]), cuts + len(missing_rows)),
            ]
        for missing, rows, split_positions in orders:
            weights, parent_loss = self.weights[rows], self.evaluator.compute_loss(rows)
            sides = np.column_stack(
                [
                    weights.cumsum()[split_positions - 1],
                    weights[::-1].cumsum()[-1 - split_positions],
                ]
            )
            gains = self.evaluator.compute_gains(rows, split_positions)
            for cut, pair, removed_loss in zip(
                thresholds, sides.tolist(), gains.tolist(), strict=False
            ):
                yield self._make_candidate(
                    self._make_threshold_split(feature, cut, missing),
                    pair,
                    parent_loss,
                    removed_loss,
                )


def _make_level_conditions(
    column: ColumnFormatter, branch_by_code: dict[int, int], missing: int
) -> list[Condition]:
    sets: list[list[int]] = [[] for _ in range(max(missing, *branch_by_code.values()) + 1)]
    for code, branch in branch_by_code.items():
        sets[branch].append(code)
    return [Condition(column, codes=tuple(c), missing=b == missing) for b, c in enumerate(sets)]


def find_feature_index(feature: Any, schema: Schema) -> int:
    """Return the index of a feature that is given by name or by index."""
    names = list(map(schema.name, range(len(schema.features))))
    if isinstance(feature, str) and feature in names:
        return names.index(feature)
    if is_integer(feature) and 0 <= feature < len(names):
        return int(feature)
    raise make_parameter_error("feature", feature, "the name or position of a column, or None")
