"""Relate float64 values to their float32 rounding, since inputs may have either dtype."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

MAX_EXACT_INTEGER = 2**24  # float32 represents every integer up to this magnitude.


def find_rounding_limit(values: ArrayLike, direction: float) -> NDArray[np.float64]:
    """Return the last float64 toward `direction`, ±inf, that rounds to the float32 of each value.

    The result is not finite for a value at or beyond the end of float32's range.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = np.asarray(values, np.float64).astype(np.float32)
        midpoint = (rounded.astype(np.float64) + np.nextafter(rounded, np.float32(direction))) / 2
        is_inside = (midpoint.astype(np.float32) == rounded) | np.isinf(midpoint)
        return np.where(is_inside, midpoint, np.nextafter(midpoint, -direction))


def should_match_as_float32(levels: Sequence[Any]) -> bool:
    """Return whether `levels` are numbers, some with fractions, that stay distinct as float32."""
    return (
        all(isinstance(level, int | float) and abs(level) < MAX_EXACT_INTEGER for level in levels)
        and any(level % 1 for level in levels)
        and len(set(np.array(levels, np.float32).tolist())) == len(levels)
    )
