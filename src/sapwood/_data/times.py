"""Encode times as float64 microseconds, independently of their original unit."""

from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood._data.schema import Kind

EPOCH = datetime(1970, 1, 1)
UTC_EPOCH = EPOCH.replace(tzinfo=UTC)

_MICROSECONDS_PER_UNIT = {
    "W": 604_800e6,
    "D": 86_400e6,
    "h": 3_600e6,
    "m": 60e6,
    "s": 1e6,
    "ms": 1e3,
    "us": 1.0,
}
_UNITS_PER_MICROSECOND = {"ns": 10**3, "ps": 10**6, "fs": 10**9, "as": 10**12}


def get_time_kind(dtype: np.dtype[Any]) -> Kind | None:
    """Return the `Kind` of a NumPy time dtype; None for a duration of no fixed length."""
    unit, _ = np.datetime_data(dtype)
    if dtype.kind == "m":
        return None if unit in ("Y", "M", "generic") else Kind.DURATION
    return Kind.DATE if unit in ("Y", "M", "W", "D", "generic") else Kind.DATETIME


def encode_times(times: NDArray[Any]) -> NDArray[np.float64]:
    """Return NumPy times as microseconds, with NaN for NaT."""
    unit, _ = np.datetime_data(times.dtype)
    if unit in ("Y", "M", "generic"):
        unit = "D"
    ticks = times.astype(f"{times.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    result: Any
    if unit in _MICROSECONDS_PER_UNIT:
        result = ticks * _MICROSECONDS_PER_UNIT[unit]
    else:
        # Dividing as integers first keeps whole microseconds exact.
        scale = _UNITS_PER_MICROSECOND[unit]
        quotient = ticks // scale
        result = quotient + (ticks - quotient * scale) / scale
    result[np.isnat(times)] = np.nan
    return np.asarray(result)


def decode_time(
    kind: Kind, number: float, has_time_zone: bool = False
) -> date | datetime | timedelta:
    """Return the time that `number` encodes, to the microsecond; in UTC if `has_time_zone`."""
    delta = timedelta(microseconds=number)
    if kind is Kind.DURATION:
        return delta
    if kind is Kind.DATE:
        return (EPOCH + delta).date()
    return (UTC_EPOCH if has_time_zone else EPOCH) + delta
