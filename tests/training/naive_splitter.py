"""Brute-force split search in rational arithmetic, with 60-digit logarithms."""

from decimal import Decimal, getcontext
from fractions import Fraction
from functools import cache
from itertools import combinations

import numpy as np

from sapwood._model.validation import check_tree

getcontext().prec = 60


@cache
def compute_x_log_x(x):
    decimal_x = Decimal(x.numerator) / x.denominator
    return x * Fraction(decimal_x.ln()) if x else Fraction(0)


def merge_statistics(statistics, increment):
    """Return `statistics` plus `increment`. Target sums are keyed by output, class or row."""
    statistics = dict(statistics)
    for key, value in increment.items():
        statistics[key] = statistics.get(key, 0) + value
    return statistics


class NaiveSplitter:
    """Scores sets of rows. A split's gain is its children's scores minus its parent's."""

    def __init__(self, criterion, y, weights):
        self.criterion = criterion
        self.y = np.asarray(y).reshape(len(y), -1)
        self.weights = [Fraction(w) for w in (np.ones(len(y)) if weights is None else weights)]
        self.row_statistics = [
            self.compute_row_statistics(row_index) for row_index in range(len(y))
        ]

    def compute_row_statistics(self, row_index):
        weight, targets = self.weights[row_index], enumerate(self.y[row_index].tolist())
        if self.criterion in ("gini", "entropy"):
            return {"weight": weight, "rows": 1} | dict.fromkeys(targets, weight)
        if self.criterion == "absolute_error":
            return {"weight": weight, "rows": 1, (row_index,): weight}
        return {"weight": weight, "rows": 1} | {(k,): weight * Fraction(t) for k, t in targets}

    def sum_statistics(self, rows):
        statistics = {}
        for row_index in rows:
            statistics = merge_statistics(statistics, self.row_statistics[row_index])
        return statistics

    def compute_score(self, statistics):
        weight = statistics["weight"]
        target_sums = {key: value for key, value in statistics.items() if isinstance(key, tuple)}
        if self.criterion in ("gini", "squared_error"):
            return sum(target_sum * target_sum for target_sum in target_sums.values()) / weight
        if self.criterion == "absolute_error":
            return -sum(
                self.compute_absolute_error(column, target_sums, weight) for column in self.y.T
            )
        log_weight = compute_x_log_x(weight) / weight
        return sum(
            compute_x_log_x(target_sum) - target_sum * log_weight
            for target_sum in target_sums.values()
        )

    def compute_absolute_error(self, column, target_sums, weight):
        pairs = sorted(
            (Fraction(column[row_index].item()), target_sum)
            for (row_index,), target_sum in target_sums.items()
        )
        cumulative_weights = np.cumsum([target_sum for _, target_sum in pairs])
        median = pairs[np.argmax(2 * cumulative_weights >= weight)][0]
        return sum(target_sum * abs(target - median) for target, target_sum in pairs)

    def is_valid_child(self, statistics, min_rows):
        is_positive = all(value > 0 for value in statistics.values())
        return statistics.get("rows", 0) >= min_rows and (
            self.criterion != "poisson" or is_positive
        )

    def enumerate_splits(self, x, rows, is_categorical):
        """Yield both children's statistics and the value gap (or None), by ascending threshold."""
        missing_statistics = self.sum_statistics(rows[np.isnan(x[rows])])
        values = [value for value in np.unique(x[rows]) if value == value]
        groups = [self.sum_statistics(rows[x[rows] == value]) for value in values]
        if is_categorical:
            groups += [missing_statistics] if missing_statistics else []
            for size in range(1, len(groups)):
                for left_groups in combinations(range(1, len(groups)), size):
                    left, right = {}, {}
                    for group_index, group in enumerate(groups):
                        if group_index in left_groups:
                            left = merge_statistics(left, group)
                        else:
                            right = merge_statistics(right, group)
                    yield left, right, None
            return
        prefix_sums, suffix_sums = [{}], [{}]
        for low, high in zip(groups, groups[::-1], strict=True):
            prefix_sums.append(merge_statistics(prefix_sums[-1], low))
            suffix_sums.append(merge_statistics(suffix_sums[-1], high))
        gaps = [*np.diff(values), None][: len(values)]
        for left, right, gap in zip(prefix_sums[1:], suffix_sums[-2::-1], gaps, strict=True):
            yield left, merge_statistics(right, missing_statistics), gap
            if missing_statistics:
                yield merge_statistics(left, missing_statistics), right, gap

    def find_best_split_by_feature(self, X, rows, min_rows=1, categorical=()):
        """Return (gain, left row count, value gap) for each feature, or None if it has no split."""
        parent_score, candidates = self.compute_score(self.sum_statistics(rows)), []
        for feature, x in enumerate(X.T):
            gains = [
                (
                    self.compute_score(left) + self.compute_score(right) - parent_score,
                    left["rows"],
                    gap,
                )
                for left, right, gap in self.enumerate_splits(x, rows, feature in categorical)
                if self.is_valid_child(left, min_rows) and self.is_valid_child(right, min_rows)
            ]
            best_gain = max((gain for gain, *_ in gains), default=None)
            candidates.append(
                next(
                    (
                        candidate
                        for candidate in gains
                        if is_tied_with_best(candidate[0], best_gain)
                    ),
                    None,
                )
            )
        return candidates


def is_tied_with_best(gain, best_gain):
    return gain >= best_gain * (1 - Fraction(1, 10**12)) - Fraction(1, 10**45)


def compute_relative_gap(x, gap):
    """Return `gap` over the range of `x`; 1 for a categorical or missing-value split (None)."""
    return 1.0 if gap is None else gap / (np.nanmax(x) - np.nanmin(x))


def assert_best_splits(
    model, X, y, weights=None, categorical=(), max_nodes=None, should_check_ties=True
):
    """Assert that each internal node has the best split, and each leaf has a stopping reason."""
    tree = model.tree_
    check_tree(tree)
    splitter = NaiveSplitter(model.criterion, y, weights)
    node_membership = model.decision_path(X).toarray().astype(bool)
    X = X.toarray() if hasattr(X, "toarray") else X
    if weights is not None:
        node_membership[weights == 0] = False
    assert node_membership.sum(axis=0).tolist() == tree.n_node_samples.tolist()
    for node in np.argsort(-tree.n_node_samples, kind="stable")[:max_nodes]:
        rows = np.flatnonzero(node_membership[:, node])
        if (splitter.y[rows] == splitter.y[rows[0]]).all() or tree.depth[node] == model.max_depth:
            assert tree.left[node] == -1
            continue
        candidates = splitter.find_best_split_by_feature(
            X, rows, model.min_samples_leaf, categorical
        )
        best_gain = max((candidate[0] for candidate in candidates if candidate), default=None)
        assert (tree.left[node] == -1) == (best_gain is None)
        if best_gain is None:
            continue
        left, right = (
            np.flatnonzero(node_membership[:, child])
            for child in (tree.left[node], tree.right[node])
        )
        scores = [
            splitter.compute_score(splitter.sum_statistics(child_rows))
            for child_rows in (left, right, rows)
        ]
        loss = Fraction(tree.impurity[node]) * Fraction(tree.weighted_n_node_samples[node])
        if best_gain < loss * Fraction(1, 10**11):
            continue  # Every candidate has zero gain, so all are tied.
        assert is_tied_with_best(scores[0] + scores[1] - scores[2], best_gain)
        if not should_check_ties:
            continue
        feature = tree.feature[node]
        tied_features = [
            j
            for j, candidate in enumerate(candidates)
            if candidate and is_tied_with_best(candidate[0], best_gain)
        ]
        if model.tie_break == "first":
            assert feature == tied_features[0]
        else:
            gaps = {
                j: compute_relative_gap(X[node_membership[:, 0], j], candidates[j][2])
                for j in tied_features
            }
            assert gaps[feature] >= max(gaps.values()) * (1 - 1e-9)
        assert feature in categorical or len(left) == candidates[feature][1]
