"""Find the features to which `level_penalty` applies."""

from typing import Any

import numpy as np

from sapwood._data.schema import MANY_LEVELS
from sapwood._data.table import Table
from sapwood._model.tree import Floats, Mask

# In a small table, fewer than MANY_LEVELS levels also overfit (bench/accuracy.py, "levels").
_MAX_UNPENALIZED_LEVELS = 12
_MIN_ROWS_PER_LEVEL = 5


def has_many_levels(n_levels: Any, n_rows: int) -> Any:
    """Return whether an unordered feature with `n_levels`, a count or an array, is penalized."""
    has_few_rows = (n_levels > _MAX_UNPENALIZED_LEVELS) & (n_levels > n_rows / _MIN_ROWS_PER_LEVEL)
    return (n_levels > MANY_LEVELS) | has_few_rows


def find_penalized_features(table: Table, weights: Floats | None) -> Mask | None:
    """Return a mask of the features that have a level penalty, or None if none has.

    Only rows of positive weight count, so a fold is treated as a table of its own rows.
    """
    if table.n_levels.max() <= _MAX_UNPENALIZED_LEVELS:
        return None
    n_rows = table.n_rows if weights is None else int(np.count_nonzero(weights))
    is_penalized: Mask = has_many_levels(table.n_levels, n_rows)
    if weights is not None and n_rows < table.n_rows:
        for feature in np.flatnonzero(is_penalized).tolist():
            codes = table.get_column(feature)
            counts = np.bincount(codes[(weights > 0) & (codes >= 0)].astype(np.intp))
            is_penalized[feature] = has_many_levels(np.count_nonzero(counts), n_rows)
    return is_penalized if is_penalized.any() else None
