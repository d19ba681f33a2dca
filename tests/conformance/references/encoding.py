"""The numeric encoding of a frame for the reference programs, with names that need no quoting."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pandas.api.types import is_numeric_dtype


@dataclass(frozen=True)
class Encoding:
    """The mapping from a frame to the names in a reference program's model.

    Column k is named `x{k}`, and the target `y`. Level k of a column is `v{k}`, and class k is
    `c{k}`. These indices start at 0, whereas R's own level and class codes start at 1.

    Attributes
    ----------
    names : list
        The frame's column names.
    levels : list of Index
        By column: empty if numeric, the declared levels if ordered, else the sorted observed ones.
    is_ordered : list of bool
    classes : Index
        Sorted, and empty in regression.
    """

    names: list[Any]
    levels: list[pd.Index]
    is_ordered: list[bool]
    classes: pd.Index

    @classmethod
    def from_training_data(cls, X: pd.DataFrame, y: ArrayLike, is_classification: bool) -> Self:
        columns = [column for _, column in X.items()]
        return cls(
            list(X.columns),
            [_find_levels(column) for column in columns],
            [_is_ordered(column) for column in columns],
            _find_distinct_values(pd.Series(y)) if is_classification else pd.Index([]),
        )

    @property
    def n_levels(self) -> list[int]:
        """The level count of each column and then of the target; 0 if it is numeric."""
        return [*map(len, self.levels), len(self.classes)]

    def encode_features(self, X: pd.DataFrame) -> NDArray[np.float64]:
        """Return an (n_features, n_rows) array. Missing values and unknown levels are NaN."""
        pairs = zip(self.names, self.levels, strict=True)
        return np.array([_encode_column(X[name], levels) for name, levels in pairs])

    def encode_target(self, y: ArrayLike) -> NDArray[np.float64]:
        return _encode_column(pd.Series(y), self.classes)


def _is_ordered(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype) and bool(column.dtype.ordered)


def _find_distinct_values(column: pd.Series) -> pd.Index:
    return pd.Index(sorted(column.dropna().unique()))


def _find_levels(column: pd.Series) -> pd.Index:
    if is_numeric_dtype(column):
        return pd.Index([])
    return column.cat.categories if _is_ordered(column) else _find_distinct_values(column)


def _encode_column(column: pd.Series, levels: pd.Index) -> NDArray[np.float64]:
    if is_numeric_dtype(column) and levels.empty:
        return column.to_numpy(np.float64, na_value=np.nan)
    codes = levels.get_indexer(column)
    return np.where(codes < 0, np.nan, codes)
