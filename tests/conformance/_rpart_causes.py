"""Attribute each difference between two trees to a tie or a known defect of rpart, if possible.

Throughout, `actual` is sapwood's and `expected` is rpart's.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tests.conformance._rpart_nodes import NO_BRANCH, Condition, Node

TIE = "tie"
UNEXPLAINED = "UNEXPLAINED"
# rpart's known differences, under their names in docs/migration.md.
CATEGORICAL_SURROGATE = "categorical surrogate"
ROUTING = "routing"
UNROUTED_ROWS = "stranded rows"
LOW_WEIGHT_CLASS = "light class"
COMPLEXITY = "complexity"
MANY_LEVELS = "many levels"
NOISE = "noise"

_MAX_SURROGATES = 5
_MAX_EXHAUSTIVE_LEVELS = 12

type NodePair = tuple[Node, Node]


def is_close(first: Any, second: Any, atol: float = 1e-11) -> bool:
    """Return whether two numbers or arrays have one shape and are equal up to rounding."""
    return np.shape(first) == np.shape(second) and np.allclose(first, second, rtol=1e-8, atol=atol)


class NodeDifference(NamedTuple):
    """The cause of the difference between two nodes in each aspect, or "" if there is none.

    `children` pairs the children of the two nodes, if they hold the same rows.
    """

    value: str = ""
    split: str = ""
    surrogates: str = ""
    rows: str = ""
    children: tuple[NodePair, ...] = ()


def _find_orientation(actual: Condition, expected: Condition) -> int | None:
    """Return 0 for equal conditions, 1 if only their branches are swapped, and otherwise None."""
    if actual.feature != expected.feature:
        return None
    if expected.levels is None:
        return (
            actual.low_branch ^ expected.low_branch
            if actual.threshold == expected.threshold
            else None
        )
    codes = np.array(sorted({*expected.levels, *(actual.levels or ())}), float)
    codes = codes[codes != actual.threshold]  # An ordered level on the threshold is `ROUTING`.
    branches, expected_branches = actual.select_branches(codes), expected.select_branches(codes)
    return next((flip for flip in (0, 1) if (branches == expected_branches ^ flip).all()), None)


@dataclass
class TreePair:
    """The roots of both trees, and their encoded training rows. `X` is (n_features, n_rows)."""

    actual: Node
    expected: Node
    X: NDArray[np.float64]
    y: NDArray[Any]
    weights: NDArray[np.float64]
    has_low_weight_class: bool
    rpart_alphas: dict[int, float] = field(default_factory=dict)  # From `read_rpart_alphas`.
    _difference_cache: dict[Node, NodeDifference] = field(default_factory=dict)
    _splits_cache: dict[tuple[Node, float], set[Node]] = field(default_factory=dict)

    def _select_branches(self, condition: Condition, node: Node) -> NDArray[Any]:
        return condition.select_branches(self.X[condition.feature, node.rows])

    def _is_program_specific(self, surrogate: Condition, node: Node, is_sapwood: bool) -> bool:
        """Return whether a categorical surrogate fails the other program's minimum row count."""
        if surrogate.levels is None:
            return False
        primary = self._select_branches(node.conditions[0], node)
        branches = self._select_branches(surrogate, node)
        is_known = (primary != NO_BRANCH) & (branches != NO_BRANCH)
        if is_sapwood:
            return np.sum(primary[is_known] != branches[is_known]) < 2
        return np.bincount(branches[is_known], minlength=2).min() < 2

    def _compare_surrogates(self, actual: Node, expected: Node, flip: int) -> str:
        surrogate_lists = actual.conditions[1:], expected.conditions[1:]
        counts = list(map(len, surrogate_lists))
        if counts[0] == counts[1] and all(
            _find_orientation(first, second) == flip
            and is_close([first.agreement, first.adjusted], [second.agreement, second.adjusted])
            for first, second in zip(*surrogate_lists, strict=True)
        ):
            return ""
        agreements = [
            [
                surrogate.agreement
                for surrogate in node.conditions[1:]
                if not self._is_program_specific(surrogate, node, is_sapwood=node is actual)
            ]
            for node in (actual, expected)
        ]
        # A list of `_MAX_SURROGATES` may be truncated before the other list's last entries.
        n_comparable = min(
            (len(agreements[index]) for index in (0, 1) if counts[index] == _MAX_SURROGATES),
            default=None,
        )
        if not is_close(agreements[0][:n_comparable], agreements[1][:n_comparable]):
            return UNEXPLAINED
        return TIE if sum(map(len, agreements)) == sum(counts) else CATEGORICAL_SURROGATE

    def _compare_values(self, actual: Node, expected: Node) -> str:
        if not is_close(actual.risk, expected.risk, 1e-11 * self.actual.risk):
            return UNEXPLAINED
        if not is_close(actual.value, expected.value):
            return LOW_WEIGHT_CLASS if self.has_low_weight_class else UNEXPLAINED
        # The risks are equal, so different predictions are tied.
        return "" if is_close(actual.prediction, expected.prediction) else TIE

    def _has_tied_levels(self, node: Node) -> bool:
        """Return whether the split separates levels of equal mean.

        The order of such levels determines which splits are candidates.
        """
        split, rows = node.conditions[0], node.rows
        if split.levels is None or len(node.value) > 2:
            return False
        means: list[list[float]] = [[], []]
        for code, branch in split.levels.items():
            if len(level_rows := rows[self.X[split.feature, rows] == code]):
                means[branch].append(np.average(self.y[level_rows], 0, self.weights[level_rows]))
        return any(is_close(left, right) for left in means[0] for right in means[1])

    def _compare_gains(self, actual: Node, expected: Node) -> str:
        if max(actual.gain, expected.gain) <= 1e-9 * max(self.actual.gain, self.expected.gain):
            return NOISE
        best_node = actual if actual.gain > expected.gain else expected
        if is_close(actual.gain, expected.gain, 0) or self._has_tied_levels(best_node):
            return TIE
        n_levels = len(expected.conditions[0].levels or ()) if expected.conditions else 0
        is_heuristic = len(actual.value) > 2 and n_levels > _MAX_EXHAUSTIVE_LEVELS
        return MANY_LEVELS if is_heuristic and expected.gain > actual.gain else UNEXPLAINED

    def _has_equal_branch_weights(self, node: Node) -> bool:
        branches, weights = self._select_branches(node.conditions[0], node), self.weights[node.rows]
        return is_close(weights @ (branches == 0), weights @ (branches == 1))

    def compare_nodes(self, actual: Node, expected: Node) -> NodeDifference:
        """Compare two nodes with the same rows. `split` is undefined if pruning made one a leaf."""
        if actual not in self._difference_cache:
            self._difference_cache[actual] = self._compute_difference(actual, expected)
        return self._difference_cache[actual]

    def _compute_difference(self, actual: Node, expected: Node) -> NodeDifference:
        value = self._compare_values(actual, expected)
        if not (actual.conditions and expected.conditions):
            has_split = actual.conditions or expected.conditions
            split = self._compare_gains(actual, expected) if has_split else ""
            return NodeDifference(value, split, rows=split)
        flip = _find_orientation(actual.conditions[0], expected.conditions[0])
        if flip is None:
            split, surrogates = self._compare_gains(actual, expected), ""
        else:
            has_equal_gain = is_close(actual.gain, expected.gain, 1e-11 * self.actual.gain)
            split = "" if has_equal_gain else UNEXPLAINED
            surrogates = self._compare_surrogates(actual, expected, flip)
        for expected_children in expected.children, expected.children[::-1]:
            children = tuple(zip(actual.children, expected_children, strict=True))
            if all(np.array_equal(first.rows, second.rows) for first, second in children):
                return NodeDifference(value, split, surrogates, "", children)
        has_unrouted_rows = sum(len(child.rows) for child in expected.children) < len(expected.rows)
        rows = split or (UNROUTED_ROWS if has_unrouted_rows else surrogates or UNEXPLAINED)
        return NodeDifference(value, split, surrogates, rows)

    def match_nodes(self, actual: Node, expected: Node) -> list[NodePair]:
        """Return the pairs of nodes with equal rows in the subtrees of `actual` and `expected`."""
        pairs = [(actual, expected)]
        for pair in pairs:
            pairs += self.compare_nodes(*pair).children
        return pairs

    def find_optimal_splits(self, root: Node, alpha: float) -> set[Node]:
        """Return `root.find_optimal_splits(alpha)`, cached."""
        if (root, alpha) not in self._splits_cache:
            self._splits_cache[root, alpha] = root.find_optimal_splits(alpha)
        return self._splits_cache[root, alpha]

    def predict_pruned(self, X: NDArray[Any], alpha: float) -> NDArray[np.float64]:
        """Predict `X`, which is (n_rows, n_features), with sapwood's tree pruned at `alpha`."""
        splits, y_pred = self.find_optimal_splits(self.actual, alpha), np.empty(len(X))
        queue = [(self.actual, np.arange(len(X)))]
        for node, rows in queue:
            y_pred[rows] = node.prediction
            if node in splits and len(rows):
                branches = np.full(len(rows), node.default_branch)
                for condition in reversed(node.conditions):
                    selected = condition.select_branches(X[rows, condition.feature])
                    branches = np.where(selected == NO_BRANCH, branches, selected)
                for branch, child in enumerate(node.children):
                    queue.append((child, rows[branches == branch]))
        return y_pred

    def explain_pruning(self, path: list[NodePair]) -> set[str]:
        """Return why the unpruned trees differ below the deepest pair of `path` where they do."""
        for root_pair in reversed(path):
            pairs = self.match_nodes(*root_pair)
            if causes := {self.compare_nodes(*pair).rows for pair in pairs} - {""}:
                return causes
        return {UNEXPLAINED}

    def _route_row(self, actual: Node, expected: Node, row: NDArray[Any]) -> NodePair | str:
        """Return the pair of children that `row` goes to, or the cause if the trees disagree."""
        difference = self.compare_nodes(actual, expected)
        if difference.rows:
            return difference.rows
        branch, expected_branch = actual.select_branch(row), expected.select_branch(row)
        pair = difference.children[actual.default_branch if branch == NO_BRANCH else branch]
        if expected_branch != NO_BRANCH and expected.children[expected_branch] is pair[1]:
            return pair
        if branch == expected_branch == NO_BRANCH:
            # rpart's majority branch is by row count or by weight, depending on the phase.
            has_more_rows = 2 * len(pair[0].rows) > len(actual.rows)
            return pair if has_more_rows and not self._has_equal_branch_weights(actual) else ROUTING
        if any(row[condition.feature] == condition.threshold for condition in actual.conditions):
            return ROUTING
        return difference.split or difference.surrogates or UNEXPLAINED

    def explain_prediction(
        self, row: NDArray[Any], alpha: float, rpart_prediction: float, is_refit: bool = False
    ) -> set[str]:
        """Return why `rpart_prediction` differs from that of the trees pruned at `alpha`.

        If `is_refit`, the prediction came from another fit, which may have broken ties differently.
        """
        actual_splits = self.find_optimal_splits(self.actual, alpha)
        expected_splits = self.find_optimal_splits(self.expected, alpha)
        path = [(self.actual, self.expected)]
        while True:
            actual, expected = path[-1]
            if (actual in actual_splits) != (expected in expected_splits):
                return self.explain_pruning(path)
            if actual not in actual_splits:
                break
            pair_or_cause = self._route_row(actual, expected, row)
            if isinstance(pair_or_cause, str):
                return {pair_or_cause}
            path.append(pair_or_cause)
        if cause := self.compare_nodes(actual, expected).value:
            return {cause}
        pruned = [node for _, node in path[:-1] if self.rpart_alphas.get(node.node_id, 0) <= alpha]
        if pruned and is_close(pruned[0].prediction, rpart_prediction):
            return {COMPLEXITY}
        is_tied = is_refit and any(node.has_tied_competitor for _, node in path)
        return {TIE if is_tied else UNEXPLAINED}
