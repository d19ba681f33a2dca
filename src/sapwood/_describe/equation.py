"""The linear equation in a leaf of a model tree."""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from sapwood._describe.column import TIME_KINDS, ColumnFormatter
from sapwood._describe.condition import Condition
from sapwood._describe.thresholds import format_number


class Term(NamedTuple):
    """`slope * (clamp(x, low, high) - origin)`.

    x is a column's encoded value, or `fill` if that is missing; or, if `source` is a
    condition, 1 where it is met and otherwise 0.
    """

    source: ColumnFormatter | Condition
    slope: float
    fill: float = 0.0
    low: float = -inf
    high: float = inf
    origin: float = 0.0

    @property
    def column(self) -> ColumnFormatter:
        """The column that the term reads."""
        return self.source.column if isinstance(self.source, Condition) else self.source

    def format_input(self, digits: int | None, max_levels: int | None = None) -> str:
        """Format the input that `slope` multiplies."""
        if isinstance(self.source, Condition):
            text = f"[{self.source.format(max_levels=max_levels)}]"
        elif self.source.kind in TIME_KINDS:
            text = f"microseconds({self.source.label})"
        else:
            text = self.source.label
        if not self.origin:
            return text
        sign = "-" if self.origin > 0 else "+"
        return f"({text} {sign} {format_number(abs(self.origin), digits)})"

    def format_limits(self, digits: int | None) -> str:
        """Format the bounds and the imputed value; empty if neither applies."""
        notes = []
        is_indicator = isinstance(self.source, Condition)
        min_input, max_input = (0, 1) if is_indicator else (-inf, inf)
        if self.low > min_input or self.high < max_input:
            low, high = (format_number(bound, digits) for bound in (self.low, self.high))
            notes.append(f"held within [{low}, {high}]")
        if not is_indicator:
            notes.append(f"{format_number(self.fill, digits)} if missing")
        name = self._replace(origin=0.0).format_input(digits)
        return f"{name} is {', and '.join(notes)}" if notes else ""


@dataclass(frozen=True)
class Equation:
    """An intercept plus a sum of terms. The sum is clamped to `low` and `high`."""

    intercept: float
    terms: tuple[Term, ...]
    low: float = -inf
    high: float = inf

    @property
    def slopes(self) -> dict[str, float]:
        """The slopes by column name; an indicator's is under its condition, in brackets."""
        return {
            term.source.name
            if isinstance(term.source, ColumnFormatter)
            else f"[{term.source}]": term.slope
            for term in self.terms
        }

    def format_terms(self, digits: int | None, max_levels: int | None = None) -> list[str]:
        """Format the intercept, then each term with its sign."""
        return [format_number(self.intercept, digits)] + [
            f"{'-' if term.slope < 0 else '+'} {format_number(abs(term.slope), digits)} "
            f"* {term.format_input(digits, max_levels)}"
            for term in self.terms
        ]

    def format_limits(self, digits: int | None) -> list[str]:
        """Return a line for each clamp and each imputed value."""
        lines = [line for term in self.terms if (line := term.format_limits(digits))]
        if self.terms and self.high < inf:
            low, high = (format_number(bound, digits) for bound in (self.low, self.high))
            lines.append(f"the prediction is held within [{low}, {high}]")
        return lines

    def __str__(self) -> str:
        return " ".join(self.format_terms(None))
