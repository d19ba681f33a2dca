"""Format a column's name, levels, values and thresholds."""

from bisect import bisect_right
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import cached_property
from math import floor, inf, isnan, nextafter
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from sapwood._data.float32 import should_match_as_float32
from sapwood._data.schema import Feature, Kind
from sapwood._describe.thresholds import Threshold, format_number, format_threshold

TIME_KINDS = (Kind.DATE, Kind.DATETIME, Kind.DURATION)
DAY_MICROSECONDS = 86_400_000_000  # In microseconds.


def format_name(name: Any) -> str:
    """Format a name or level on one line, in quotes if it is ambiguous."""
    text = str(name)
    if not text.isprintable():
        text = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
    is_ambiguous = text in ("", "missing") or text != text.strip() or "," in text
    return f'"{text}"' if is_ambiguous else text


class ColumnFormatter:
    """One column of a model's schema; `levels` is None unless it is categorical or boolean."""

    def __init__(self, position: int, name: str, feature: Feature) -> None:
        self.position = position
        self.name = name
        self.label = format_name(name)
        self.kind = feature.kind
        self.time_zone = feature.time_zone
        self.is_binary = feature.is_binary
        self.levels: tuple[Any, ...] | None = None
        if self.kind in (Kind.CATEGORY, Kind.ORDERED):
            self.levels = feature.levels
        elif self.kind is Kind.BOOLEAN:
            self.levels = (False, True)

    def __repr__(self) -> str:
        return f"ColumnFormatter({self.name!r})"

    @cached_property
    def matches_as_float32(self) -> bool:
        """Whether values and levels are compared after rounding to float32."""
        return should_match_as_float32(self.levels or ())

    @cached_property
    def level_labels(self) -> list[str]:
        """Each level as text."""
        return [format_name(level) for level in self.levels or ()]

    @cached_property
    def all_codes(self) -> frozenset[int]:
        """The codes of all levels."""
        return frozenset(range(len(self.levels or ())))

    def format_levels(self, codes: Iterable[int], max_levels: int | None = None) -> str:
        """Format a set of levels; if there are over `max_levels + 1`, list only `max_levels`."""
        labels = [self.level_labels[code] for code in codes]
        if max_levels is not None and len(labels) > max_levels + 1:
            labels[max_levels:] = [f"and {len(labels) - max_levels} more"]
        return "{" + ", ".join(labels) + "}"

    def format_value(self, value: float, digits: int | None = None) -> str:
        """Format an encoded value."""
        if isnan(value):
            return "missing"
        if self.levels is not None:
            return self.level_labels[int(value)]
        if self.kind in TIME_KINDS:
            return self._format_time(value)
        return format_number(value, digits)

    def format_branches(self, threshold: Threshold, digits: int | None) -> list[str]:
        """Format the conditions of the left and right branches of a finite `threshold`."""
        text, goes_left = self.format_threshold(threshold, digits)
        if goes_left:
            return [f"{self.label} <= {text}", f"{self.label} > {text}"]
        return [f"{self.label} < {text}", f"{self.label} >= {text}"]

    def format_threshold(self, threshold: Threshold, digits: int | None) -> tuple[str, bool]:
        """Return a finite `threshold` as text, and whether the printed value goes left."""
        if self.kind not in TIME_KINDS:
            return format_threshold(threshold, digits)
        next_value = nextafter(threshold.value, inf)
        if next_value % (DAY_MICROSECONDS if self.kind is Kind.DATE else 1000) == 0:
            return self._format_time(next_value), False
        return self._format_time(threshold.value, is_upper_bound=not threshold.margin), True

    def _format_time(self, microseconds: float, is_upper_bound: bool = False) -> str:
        """Format a time; if `is_upper_bound`, as the last nanosecond encoded as `microseconds`."""
        if abs(microseconds) >= 2**63:  # About 290,000 years: beyond NumPy's and Python's range.
            days = f"{microseconds / DAY_MICROSECONDS!r} days"
            return days if self.kind is Kind.DURATION else f"1970-01-01 + {days}"
        whole_us = floor(microseconds)
        nanoseconds = round((microseconds - whole_us) * 1000)
        if is_upper_bound and nanoseconds:
            end = bisect_right(range(1000), microseconds, key=lambda n: whole_us + n / 1000)
            nanoseconds = end - 1
        if self.kind is Kind.DURATION:
            duration = timedelta(microseconds=abs(whole_us))
            suffix = f" + {nanoseconds} ns" if nanoseconds else ""
            return "-" * (whole_us < 0) + str(duration) + suffix
        if nanoseconds and self.kind is Kind.DATETIME:
            instant = str(np.datetime64(whole_us, "us")).replace("T", " ")
            return f"{instant}{min(nanoseconds, 999):03}" + ("+00:00" if self.time_zone else "")
        return self._format_timestamp(np.datetime64(whole_us, "us"))

    def _format_timestamp(self, instant: np.datetime64) -> str:
        if self.kind is Kind.DATE:
            return str(instant.astype("datetime64[D]"))
        timestamp = instant.item()
        if not isinstance(timestamp, datetime):  # Outside the years 1 to 9999.
            return str(instant) + ("Z" if self.time_zone else "")
        if self.time_zone is None:
            return str(timestamp).removesuffix(" 00:00:00")
        timestamp = timestamp.replace(tzinfo=UTC)
        try:
            return str(timestamp.astimezone(ZoneInfo(self.time_zone)))
        except ZoneInfoNotFoundError, ValueError, OverflowError:  # Such as a fixed offset.
            return str(timestamp)
