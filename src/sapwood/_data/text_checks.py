"""Detect text columns that were misread, and levels that are spelled differently than in fit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood._common.warnings import DataWarning, emit_warning
from sapwood._data.column_kernels import FeatureReader, is_missing, parse_number
from sapwood._data.schema import MANY_LEVELS

_MAX_MISSING_MARKERS = 5
_MIN_WARNED_ROWS = 20  # A smaller batch may hold mostly unseen levels by chance.


def check_numbers_as_text(levels: tuple[Any, ...], column_label: str) -> None:
    """Raise if all but a few of many `levels` are numbers; those few likely mean missing."""
    markers = []
    for level in levels:
        if parse_number(level) is None:
            markers.append(level)
            if len(markers) > _MAX_MISSING_MARKERS:
                return
    if markers and len(levels) - len(markers) > MANY_LEVELS:
        raise ValueError(
            f"{column_label} is text, but all its values are numbers except {markers}. If those "
            f"mean missing, read the file with na_values={markers} (null_values in polars and "
            "pyarrow), or convert the column with pandas.to_numeric(column, errors='coerce'). "
            "To use the text as levels, give it a categorical dtype or list it in "
            "categorical_features."
        )


def warn_if_identifiers(codes: NDArray[Any], n_levels: int, column_label: str) -> None:
    """Warn if most known values of a training column occur once; `codes` has NaN where missing."""
    n_known = int(np.count_nonzero(codes >= 0))
    if 2 * n_levels <= n_known:
        return
    n_unique = int(np.count_nonzero(np.bincount(codes[codes >= 0].astype(np.intp)) == 1))
    if 2 * n_unique > n_known:
        message = (
            f"{column_label} is text with {n_levels} levels, and {n_unique} of its {n_known} "
            "values occur once. It looks like identifiers, or like numbers or dates that were "
            "read as text. Drop it or convert it."
        )
        emit_warning(DataWarning(message))


def check_unseen_levels(
    levels: Any, codes: NDArray[Any], is_unmatched: NDArray[np.bool_], reader: FeatureReader
) -> None:
    """Raise if most known values are misspelled levels; warn if most are unseen.

    `codes` index `levels`, or are -1. `is_unmatched` is by level; a level may be a missing value.
    """
    counts = np.bincount(np.add(codes, 1, dtype=np.intp), minlength=len(levels) + 1)[1:]
    unmatched = np.flatnonzero(is_unmatched & (counts > 0)).tolist()
    unseen = [index for index in unmatched if not is_missing(levels[index])]
    n_unseen = int(counts[unseen].sum())
    n_known = int(counts[~is_unmatched].sum()) + n_unseen
    if 2 * n_unseen <= n_known:
        return
    misspelled = [index for index in unseen if reader.find_similar_level(levels[index]) is not None]
    if 2 * counts[misspelled].sum() > n_known:
        reader.check_spelling(levels[misspelled[counts[misspelled].argmax()]])
    if n_known >= _MIN_WARNED_ROWS:
        message = (
            f"Column {reader.name!r} has levels that fit did not see, such as "
            f"{levels[unseen[0]]!r}, in {n_unseen} of its {n_known} values. They count as "
            "missing."
        )
        emit_warning(DataWarning(message))
