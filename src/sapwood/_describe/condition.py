"""A branch's condition: the one representation behind text, rules, plots, SQL and ONNX."""

from bisect import bisect_right
from math import inf
from typing import Any, NamedTuple

from sapwood._data.schema import Kind
from sapwood._describe.column import ColumnFormatter
from sapwood._describe.thresholds import ABOVE_ALL, BELOW_ALL, Threshold

OR_MISSING = " or missing"


class Condition(NamedTuple):
    """A set of values of one column. `str` formats it.

    Attributes
    ----------
    column : ColumnFormatter
        Its `name` and `position` identify the column.
    low, high : Threshold
        For numbers and times: `low.value < x <= high.value`, exactly as the tree stores them.
    codes : tuple of int or None
        For levels and booleans: the ascending codes of `levels`.
    missing : bool
        Whether a missing value, or a level unseen in training, meets the condition.
    """

    column: ColumnFormatter
    low: Threshold = BELOW_ALL
    high: Threshold = ABOVE_ALL
    codes: tuple[int, ...] | None = None
    missing: bool = False

    @property
    def levels(self) -> list[Any] | None:
        """The levels that meet the condition; None for numbers and times."""
        if self.codes is None or self.column.levels is None:
            return None
        return [self.column.levels[code] for code in self.codes]

    @property
    def is_empty(self) -> bool:
        """Whether no known value meets the condition."""
        return self.codes == () or self.low.value >= self.high.value

    def holds(self, value: float) -> bool:
        """Return whether an encoded value meets the condition."""
        if value != value:
            return self.missing
        if self.codes is not None:
            return value in self.codes
        return (self.low.value < value or self.low.value == -inf) and value <= self.high.value

    def merge(self, other: Condition) -> Condition:
        """Return the intersection with `other`, a condition on the same column."""
        codes = self.codes
        if codes is not None and other.codes is not None:
            codes = tuple(sorted(set(codes).intersection(other.codes)))
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Condition(self.column, low, high, codes, self.missing and other.missing)

    def format(self, digits: int | None = None, max_levels: int | None = None) -> str:
        """Format the condition, with thresholds rounded to `digits` if that is given."""
        if self.is_empty:
            return self.column.label + (" is missing" if self.missing else " in {}")
        if self.codes is None:
            text = self._format_range(digits)
        else:
            text = self._format_levels(self.codes, max_levels)
        return text + OR_MISSING if self.missing else text

    def __str__(self) -> str:
        return self.format()

    def _format_range(self, digits: int | None) -> str:
        column, low, high, _, _ = self
        if high.value == inf:
            if low.value == -inf:
                return f"{column.label} is known"
            return column.format_branches(low, digits)[1]
        upper = column.format_branches(high, digits)[0]
        if low.value == -inf:
            return upper
        text, goes_left = column.format_threshold(low, digits)
        return f"{text} {'<' if goes_left else '<='} {upper}"

    def _format_levels(self, codes: tuple[int, ...], max_levels: int | None) -> str:
        name, labels = self.column.label, self.column.level_labels
        first, last = codes[0], codes[-1]
        if first == last:
            return f"{name} = {labels[first]}"
        if len(codes) == len(labels):
            return f"{name} is known"
        if self.column.kind is not Kind.ORDERED or last - first >= len(codes):
            return f"{name} in {self.column.format_levels(codes, max_levels)}"
        if last == len(labels) - 1:
            return f"{name} >= {labels[first]}"
        return (f"{labels[first]} <= " if first else "") + f"{name} <= {labels[last]}"


def make_threshold_conditions(
    column: ColumnFormatter, threshold: Threshold, missing: int | None = None
) -> list[Condition]:
    """Return the conditions of a threshold split; missing values take branch `missing`."""
    if column.levels is None:
        return [
            Condition(column, BELOW_ALL, threshold, None, missing == 0),
            Condition(column, threshold, ABOVE_ALL, None, missing == 1),
        ]
    n_levels = len(column.levels)
    n_left_levels = bisect_right(range(n_levels), threshold.value)
    return [
        Condition(column, codes=tuple(range(n_left_levels)), missing=missing == 0),
        Condition(column, codes=tuple(range(n_left_levels, n_levels)), missing=missing == 1),
    ]


def find_unlisted_codes(branches: list[Condition]) -> tuple[int, ...]:
    """Return the codes of the levels that none of `branches` lists."""
    listed = {code for branch in branches for code in branch.codes or ()}
    return tuple(code for code in range(len(branches[0].column.levels or ())) if code not in listed)
