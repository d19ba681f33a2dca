"""A C5.0 ruleset as flat, read-only arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sapwood._model.tree import Floats, Ints, LevelTables, Offsets, ReadOnlyArrays


@dataclass(frozen=True, eq=False)
class Conditions(ReadOnlyArrays):
    """Conditions on one feature each. A missing value satisfies none.

    Condition c requires one of its `levels`, if it lists any, and otherwise `low < x <= high`.
    """

    feature: Ints
    low: Floats
    high: Floats
    levels: LevelTables  # Every branch is 0.

    def select(self, indices: NDArray[np.intp]) -> Conditions:
        """Return some of the conditions."""
        levels = self.levels.select(indices, np.ones(len(indices), bool))
        return Conditions(self.feature[indices], self.low[indices], self.high[indices], levels)


@dataclass(frozen=True, eq=False)
class Ruleset(ReadOnlyArrays):
    """Rules that vote. Rule r has the conditions `start[r]:start[r + 1]`.

    Attributes
    ----------
    start : ndarray of int64
    conditions : Conditions
    label : ndarray of int32
        The class that each rule votes for, as an index.
    vote : ndarray of int32
        Its confidence, in thousandths.
    cover : ndarray of float64
        The training weight that meets its conditions.
    default : int
        The class of a row that meets no rule.
    n_rows : ndarray of int32, or None
        The training rows that meet each rule's conditions, if their weights are not all 1.
    """

    start: Offsets
    conditions: Conditions
    label: Ints
    vote: Ints
    cover: Floats
    default: int
    n_rows: Ints | None = None

    def __len__(self) -> int:
        return len(self.label)
