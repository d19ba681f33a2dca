"""Choose the value that is displayed for a threshold."""

from math import inf, nextafter, ulp
from typing import NamedTuple

import numpy as np


class Threshold(NamedTuple):
    """A stored threshold. No training value at its node is nearer to it than `margin`.

    The displayed value is `value - offset`.
    """

    value: float
    margin: float = 0.0
    offset: float = 0.0


BELOW_ALL = Threshold(-inf)
ABOVE_ALL = Threshold(inf)
_BELOW_ZERO = nextafter(0.0, -inf)


def format_number(value: float, digits: int | None = None) -> str:
    """Format `value` exactly, or to `digits` significant digits but with its integer part."""
    if digits is not None:
        text = f"{value + 0.0:.{min(digits, 17)}g}"
        return f"{value:.0f}" if "e+" in text and abs(value) < 1e15 else text
    return repr(value + 0.0).removesuffix(".0")


def _is_float32_midpoint(value: float) -> bool:
    """Return whether `value` or the next float has at most 32 significant bits."""
    return (value / ulp(value) + 1) % 2**21 <= 1 and abs(value) < 1e38


def round_threshold(threshold: Threshold) -> float:
    """Return a finite `threshold` with its rounding error removed.

    The result stays strictly inside the margin, so it partitions the training values identically.
    Without a margin only the next float is valid: `x < next` is equivalent to `x <= value`.
    """
    value, margin = threshold.value - threshold.offset, threshold.margin
    magnitude = abs(value) + margin  # The larger neighbour's ulp bounds the error.
    tolerance = min(magnitude * 2.0**-51, margin / 2)
    if abs(value) <= tolerance or value == _BELOW_ZERO:
        return 0.0
    rounded = float(f"{value:.13g}")
    if abs(rounded - value) <= tolerance or rounded == nextafter(value, inf):
        return rounded
    if margin and _is_float32_midpoint(value):
        rounded = float(f"{value:.6g}")
        if abs(rounded - value) <= min(magnitude * 2.0**-24, margin / 2):
            # The printed value must take the same branch as a float32 and as a float64.
            return rounded if (rounded <= value) == (float(np.float32(rounded)) <= value) else value
    return value


def format_threshold(threshold: Threshold, digits: int | None) -> tuple[str, bool]:
    """Return a finite `threshold` as text, and whether the printed value goes left."""
    rounded = round_threshold(threshold)
    text = format_number(rounded, digits)
    return text, (rounded if digits is None else float(text)) <= threshold.value
