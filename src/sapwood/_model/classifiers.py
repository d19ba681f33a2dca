"""The outputs of a classifier: one tree, one ruleset, or an ensemble of either.

A *vote* is a row's class index and the confidence in it, as two floats.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood._data.table import Table
from sapwood._model.decision import (
    ClassIndices,
    DecisionRule,
    compute_cost_scores,
    select_min_cost_class,
    select_present_class,
)
from sapwood._model.member import Member
from sapwood._model.model_kernels import RuleMatcher, TreePredictor
from sapwood._model.outputs import (
    FractionalRouting,
    Output,
    Transform,
    make_block_output,
    make_leaf_value_output,
)
from sapwood._model.ruleset import Ruleset
from sapwood._model.tree import Floats, Mask, Tree

type Decoder = Callable[[ClassIndices], NDArray[Any]]  # Maps (n_rows, n_outputs) indices to labels.

_TIE_FACTOR = 1 + 1e-9  # Breaks a tie between probabilities without changing them visibly.
_MIN_TRAINING_FRACTION = 0.01
_EXAMPLE_VOTE = np.empty(2)


def _get_smoothing_weights(tree: Tree) -> Floats:
    """Return each node's weight or, for an empty leaf, its parent's."""
    weights = tree.weighted_n_node_samples
    return np.where(weights > 0, weights, weights[tree.parent])


def _make_votes(class_indices: ClassIndices, confidences: NDArray[Any]) -> Floats:
    rows = np.arange(len(class_indices))
    return np.column_stack([class_indices, confidences[rows, class_indices]])


def _normalize_rows(scores: NDArray[Any]) -> Floats:
    return np.asarray(scores / scores.sum(axis=1, keepdims=True))


class TreeClassPredictor:
    """A tree whose leaves hold probabilities, as in CART, ID3 and C4.5.

    A row's *sums* are `node_values`, averaged over its leaves by fraction.
    """

    fuzzy_intervals: Floats | None = None

    def __init__(self, tree: Tree, rule: DecisionRule) -> None:
        self.tree, self.rule, self.tree_predictor = tree, rule, TreePredictor(tree)

    @cached_property
    def node_values(self) -> Floats:
        """One row for each node."""
        values, pseudocount = self.tree.value, self.rule.pseudocount
        if pseudocount:
            weights = _get_smoothing_weights(self.tree)[:, None, None]
            values = (values * weights + pseudocount) / (weights + pseudocount * values.shape[2])
        return values.reshape(len(values), -1)

    def compute_probabilities(self, sums: Floats) -> Floats:
        """Return probabilities of shape (n_rows, n_outputs, n_classes)."""
        return sums.reshape(len(sums), *self.tree.value.shape[1:])

    def select_classes(self, sums: Floats) -> ClassIndices:
        """Return class indices of shape (n_rows, n_outputs)."""
        return select_min_cost_class(self.compute_probabilities(sums), self.rule.costs)

    def compute_scores(self, sums: Sequence[Any]) -> list[Any]:
        """Return scores whose first maximum is the class, given one output's columns of sums.

        It uses arithmetic operators only, in the order of `select_classes`, for the SQL export.
        """
        return list(sums)

    def _make_output(self, transform: Transform) -> Output:
        routing = FractionalRouting(self.fuzzy_intervals)
        is_fuzzy = self.fuzzy_intervals is not None
        return make_leaf_value_output(
            self.tree_predictor, self.node_values, transform, routing, is_fuzzy
        )

    def make_probability_output(self) -> Output:
        return self._make_output(self.compute_probabilities)

    def make_label_output(self, decode: Decoder) -> Output:
        return self._make_output(lambda sums: decode(self.select_classes(sums)))


class SmoothedTreePredictor(TreeClassPredictor):
    """A C5.0 tree. A row's sums are its class fractions, followed by the weight of its leaves."""

    def __init__(
        self, tree: Tree, rule: DecisionRule, fuzzy_intervals: Floats | None = None
    ) -> None:
        super().__init__(tree, rule)
        self.fuzzy_intervals, self.prior = fuzzy_intervals, tree.value[0, 0]
        self.default_class = int(self.prior.argmax())

    @cached_property
    def node_values(self) -> Floats:
        return np.column_stack([self.tree.value[:, 0], _get_smoothing_weights(self.tree)])

    def _add_prior(self, sums: Floats) -> Floats:
        return np.asarray(sums[:, -1:] * sums[:, :-1] + self.prior)

    def compute_probabilities(self, sums: Floats) -> Floats:
        return _normalize_rows(self._add_prior(sums))[:, None]

    def select_classes(self, sums: Floats) -> ClassIndices:
        if self.rule.costs is None:
            return super().select_classes(sums)
        return select_present_class(sums[:, :-1], self.rule.costs)[:, None]

    def compute_scores(self, sums: Sequence[Any]) -> list[Any]:
        *fractions, weight = sums
        if self.rule.costs is not None:
            return compute_cost_scores(fractions, self.rule.costs)
        pairs = zip(fractions, self.prior.tolist(), strict=True)
        return [weight * fraction + prior for fraction, prior in pairs]

    def _compute_votes(self, sums: Floats) -> Floats:
        fractions = sums[:, :-1].copy()
        fractions[:, self.default_class] *= _TIE_FACTOR
        confidences = self._add_prior(sums) / (sums[:, -1:] + 1)
        return _make_votes(select_present_class(fractions, self.rule.costs), confidences)

    @cached_property
    def vote_output(self) -> Output:
        """The votes of this tree in an ensemble."""
        return self._make_output(self._compute_votes)

    def make_training_vote_output(
        self, is_numerical: Mask, cancel_flag: NDArray[np.uint8], masked_feature: int = -1
    ) -> Output:
        """Return the votes as C5.0 computes them in training, with `masked_feature` missing.

        Nothing is smoothed, and a fraction below 0.01 ends at a test on a numerical feature.
        """
        tree, intervals = self.tree, self.fuzzy_intervals
        if intervals is None:
            thresholds = np.where(is_numerical[tree.feature.clip(0)], tree.threshold, np.nan)
            intervals = np.column_stack([thresholds, thresholds])
        return make_leaf_value_output(
            self.tree_predictor,
            self.node_values,
            lambda sums: _make_votes(select_present_class(sums[:, :-1], self.rule.costs), sums),
            FractionalRouting(intervals, _MIN_TRAINING_FRACTION, masked_feature, cancel_flag),
            is_every_row_fractional=self.fuzzy_intervals is not None or masked_feature >= 0,
        )


class BlockClassPredictor:
    """A classifier of one output whose results are not a function of a row's leaves."""

    n_classes: int

    def predict_probabilities(self, table: Table, start: int, end: int) -> Floats:
        raise NotImplementedError

    def predict_classes(self, table: Table, start: int, end: int) -> ClassIndices:
        raise NotImplementedError

    def make_probability_output(self) -> Output:
        return make_block_output(
            lambda *block: self.predict_probabilities(*block)[:, None],
            np.empty((1, self.n_classes)),
        )

    def make_label_output(self, decode: Decoder) -> Output:
        return make_block_output(
            lambda *block: decode(self.predict_classes(*block)[:, None]),
            decode(np.zeros((1, 1), np.intp))[0, ...],
        )


class RulesetPredictor(BlockClassPredictor):
    """A ruleset. The class with the most votes wins; on a tie, the default class."""

    def __init__(self, ruleset: Ruleset, n_features: int, n_classes: int) -> None:
        self._matcher = RuleMatcher(ruleset, n_features, n_classes)
        self.n_classes, self.default_class = n_classes, ruleset.default
        self.vote_output = make_block_output(self._compute_votes, _EXAMPLE_VOTE)

    def _match_rules(
        self, table: Table, start: int, end: int
    ) -> tuple[ClassIndices, Floats, Floats, Mask]:
        """Return the winning classes, two confidences by class, and whether no rule matches.

        The first confidence is the class's votes divided by the number of matching rules. The
        second is that of its matching rule of least cover.
        """
        votes, narrowest_votes, n_matches = self._matcher.count_votes(table, start, end)
        mean_confidences = votes / (1000.0 * n_matches.clip(1)[:, None])
        votes *= 2
        votes[:, self.default_class] += 1
        winners = votes.argmax(axis=1)
        is_unmatched = votes[np.arange(end - start), winners] <= 1
        return winners, mean_confidences, narrowest_votes / 1000, is_unmatched

    def predict_classes(self, table: Table, start: int, end: int) -> ClassIndices:
        return self._match_rules(table, start, end)[0]

    def predict_probabilities(self, table: Table, start: int, end: int) -> Floats:
        winners, means, narrowest, is_unmatched = self._match_rules(table, start, end)
        scores, winner_index = np.minimum(means, narrowest), (np.arange(end - start), winners)
        scores[winner_index] = np.maximum(means[winner_index], narrowest[winner_index])
        scores[is_unmatched] = 1
        scores[winner_index] *= _TIE_FACTOR
        return _normalize_rows(scores)

    def _compute_votes(
        self, table: Table, start: int, end: int, is_training: bool = False
    ) -> Floats:
        winners, means, narrowest, is_unmatched = self._match_rules(table, start, end)
        confidences = narrowest if is_training else np.maximum(means, narrowest)
        return _make_votes(winners, np.where(is_unmatched[:, None], 0.5, confidences))

    def make_training_vote_output(
        self, is_numerical: Mask, cancel_flag: NDArray[np.uint8]
    ) -> Output:
        """Return the votes as in training: with the confidence of the rule of least cover."""
        return make_block_output(partial(self._compute_votes, is_training=True), _EXAMPLE_VOTE)


class EnsemblePredictor(BlockClassPredictor):
    """Boosted members. Each votes for one class, with its confidence as the weight.

    Reweighting evens out the costs from trial to trial, so they are applied to the votes too.
    """

    def __init__(
        self, members: Sequence[SmoothedTreePredictor | RulesetPredictor], rule: DecisionRule
    ) -> None:
        self._members, self._costs, self.n_classes = members, rule.costs, len(rule.classes[0])

    def predict_probabilities(self, table: Table, start: int, end: int) -> Floats:
        totals = np.zeros((end - start, self.n_classes))
        row_offsets = np.arange(0, totals.size, self.n_classes)
        for member in self._members:
            class_indices, confidences = member.vote_output.compute_block(table, start, end).T
            totals.ravel()[row_offsets + class_indices.astype(np.intp)] += confidences
        totals[:, self._members[0].default_class] *= _TIE_FACTOR
        return _normalize_rows(totals)

    def predict_classes(self, table: Table, start: int, end: int) -> ClassIndices:
        return select_present_class(self.predict_probabilities(table, start, end), self._costs)


def make_voting_predictor(
    member: Member, rule: DecisionRule
) -> SmoothedTreePredictor | RulesetPredictor:
    """Return the predictor of one C5.0 trial. A ruleset has the costs built in."""
    if member.ruleset is None:
        return SmoothedTreePredictor(member.tree, rule, member.bands)
    return RulesetPredictor(member.ruleset, member.tree.n_features, len(rule.classes[0]))
