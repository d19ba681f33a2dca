"""The names, types and levels of a model's training columns."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

MAX_ROWS = 2**30 - 1  # The grower keeps a row's index and a flag in a signed 32-bit integer.
MAX_FEATURES = 2**31 - 1
MAX_LEVELS = 2**24  # A level's code is a float32.
MANY_LEVELS = 32  # A column with more is checked for being misread, and gets `level_penalty`.


class Kind(StrEnum):
    """What a column holds, and so what its numbers in a `Table` mean."""

    NUMBER = "number"
    BOOLEAN = "boolean"  # 0 or 1.
    DATE = "date"  # Microseconds from 1970-01-01 to its midnight.
    DATETIME = "datetime"  # Microseconds from 1970-01-01, in UTC if it has a time zone.
    DURATION = "duration"  # Microseconds.
    CATEGORY = "category"  # The level's code; split into sets of levels.
    ORDERED = "ordered"  # The level's code; split at a threshold.


@dataclass(frozen=True)
class Feature:
    """One column. `levels` are plain Python values, for the two categorical kinds."""

    kind: Kind = Kind.NUMBER
    levels: tuple[Any, ...] = ()
    time_zone: str | None = None
    is_empty: bool = False  # Whether every training value was missing; any type may follow.
    is_binary: bool = False  # Whether the levels were bytes, which `levels` holds as text.

    @property
    def has_levels(self) -> bool:
        """Whether the column is a category, ordered or not."""
        return self.kind in (Kind.CATEGORY, Kind.ORDERED)

    @property
    def n_levels(self) -> int:
        """The number of levels of an unordered category; otherwise 0."""
        return len(self.levels) if self.kind is Kind.CATEGORY else 0


@dataclass(frozen=True)
class Schema:
    """The columns of a table; `names` is None unless it had string names.

    A frame whose columns had other labels, such as integers, leaves their text in `labels`.
    """

    features: tuple[Feature, ...]
    names: tuple[str, ...] | None = None
    labels: tuple[str, ...] | None = None

    def name(self, feature: int) -> str:
        """Return the name to show for a column."""
        return f"x{feature}" if self.names is None else self.names[feature]

    @cached_property
    def is_numeric(self) -> bool:
        """Whether a matrix of numbers needs neither translating nor checking."""
        return all(feature.kind is Kind.NUMBER for feature in self.features)
