"""Infer a `Feature` from a training column, and encode later columns for that feature."""

from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood._data.column import RawColumn, check_level_count, factorize_column, mask_missing_values
from sapwood._data.column_kernels import (
    FeatureReader,
    find_first_text,
    is_missing,
    normalize_levels,
)
from sapwood._data.schema import MANY_LEVELS, Feature, Kind
from sapwood._data.text_checks import (
    check_numbers_as_text,
    check_unseen_levels,
    warn_if_identifiers,
)
from sapwood._data.times import decode_time


def _count_distinct(values: NDArray[Any]) -> int:
    if values.dtype == object:
        return len(set(values))
    ordered = np.sort(values)
    return int(np.count_nonzero(ordered[1:] != ordered[:-1])) + (len(ordered) > 0)


def check_float64_collisions(column: RawColumn, column_label: str) -> None:
    """Raise if two different values of a column become the same float64."""
    exact_values = column.get_exact_values()
    if exact_values is None:
        return
    numbers = column.values.astype(np.float64, copy=False)
    is_known = ~np.isnan(numbers)
    if _count_distinct(numbers[is_known]) < _count_distinct(exact_values[is_known]):
        raise ValueError(
            f"{column_label} has values too close together for float64 to tell apart. Subtract an "
            "offset or round them; if they are identifiers, list the column in "
            "categorical_features."
        )


def _convert_to_categorical(column: RawColumn, column_label: str) -> RawColumn:
    """Convert a column without levels to one whose levels are its distinct values."""
    exact_values = column.get_exact_values() if column.kind is Kind.NUMBER else None
    if exact_values is not None:
        factorized = factorize_column(exact_values, column_label)
        return mask_missing_values(factorized, np.isnan(column.values))
    factorized = factorize_column(column.values, column_label)
    if column.kind is Kind.NUMBER:
        return factorized

    def decode_level(x: float) -> Any:
        if column.kind is Kind.BOOLEAN:
            return bool(x)
        return decode_time(column.kind, x, column.time_zone is not None)

    try:
        levels = [decode_level(x) if x == x else None for x in factorized.levels]
    except OverflowError:
        raise ValueError(f"{column_label} has a level outside the range of datetime.") from None
    return factorized._replace(levels=levels)


def find_used_levels(column: RawColumn) -> NDArray[np.intp]:
    """Return the indices of the levels that occur in at least one row."""
    is_used = np.zeros(len(column.levels) + 1, bool)
    is_used[column.values] = True
    return np.flatnonzero(is_used[:-1])


def _make_code_table(column: RawColumn) -> NDArray[np.float32]:
    """Return a NaN-filled array of codes by level index; its last entry serves index -1."""
    return np.full(len(column.levels) + 1, np.nan, np.float32)


def _merge_level_orders(
    orders: list[list[Any]], level_by_key: dict[Any, Any], column_label: str
) -> list[Any]:
    """Return the unique order of the keys of `level_by_key` that agrees with all `orders`."""
    sorter: TopologicalSorter[Any] = TopologicalSorter(dict.fromkeys(level_by_key, ()))
    for order in orders:
        for earlier, later in pairwise(dict.fromkeys(order)):
            sorter.add(later, earlier)
    try:
        sorter.prepare()
    except CycleError as error:
        unordered_keys = error.args[1]
    else:
        merged: list[Any] = []
        while len(unordered_keys := sorter.get_ready()) == 1:
            merged += unordered_keys
            sorter.done(*unordered_keys)
        if not unordered_keys:
            return merged
    first, second = (level_by_key[key] for key in unordered_keys[:2])
    raise ValueError(
        f"{column_label} is ordered, but its chunks give no single order for the levels "
        f"{first!r} and {second!r}. Give them one dictionary."
    )


def learn_feature(
    column: RawColumn, column_label: str, as_levels: bool
) -> tuple[Feature, NDArray[Any]]:
    """Return a training column's feature and encoded values. `as_levels` makes it unordered."""
    if not column.has_levels:
        if not as_levels:
            check_float64_collisions(column, column_label)
            # The first value usually decides, which avoids a pass over the column.
            is_empty = bool(column.values[0] != column.values[0] and np.isnan(column.values).all())
            return Feature(column.kind, (), column.time_zone, is_empty), column.values
        if column.kind in (Kind.DATETIME, Kind.DURATION):  # A level has whole microseconds.
            check_float64_collisions(column._replace(values=column.values.round()), column_label)
        column = _convert_to_categorical(column, column_label)
    is_ordered = column.kind is Kind.ORDERED and not as_levels
    level_indices = range(len(column.levels)) if is_ordered else find_used_levels(column).tolist()
    raw_levels = [column.levels[index] for index in level_indices]
    normalized = normalize_levels(raw_levels, column_label)
    level_by_key = dict(filter(None, normalized))
    check_level_count(len(level_by_key), column_label)
    keys = list(level_by_key) if is_ordered else sorted(level_by_key)
    if is_ordered and len(column.dictionary_starts) > 1:
        ranges = pairwise([*column.dictionary_starts, len(normalized)])
        orders = [[level[0] for level in normalized[start:end] if level] for start, end in ranges]
        keys = _merge_level_orders(orders, level_by_key, column_label)
    code_by_key = {key: code for code, key in enumerate(keys)}
    code_table = _make_code_table(column)
    code_table[level_indices] = [code_by_key[level[0]] if level else np.nan for level in normalized]
    levels, codes = tuple(level_by_key[key] for key in keys), code_table.take(column.values)
    if column.is_text and not as_levels and len(levels) > MANY_LEVELS:
        check_numbers_as_text(levels, column_label)
        warn_if_identifiers(codes, len(levels), column_label)
    kind = Kind.ORDERED if is_ordered else Kind.CATEGORY
    is_binary = bytes in set(map(type, raw_levels))
    return Feature(kind, levels, is_empty=not levels, is_binary=is_binary), codes


def encode_column(
    column: RawColumn, column_label: str, feature: Feature, reader: FeatureReader, is_tested: bool
) -> NDArray[Any]:
    """Return the values of `column`, encoded for a fitted `feature`.

    Unseen levels are reported only if the feature `is_tested`, since they otherwise have no effect.
    """
    if feature.is_empty:
        return np.broadcast_to(np.float32(np.nan), column.values.shape)
    if not column.has_levels:
        if not feature.has_levels:
            reader.check_kind(column.kind, column.time_zone is not None, column.values)
            return column.values
        column = _convert_to_categorical(column, column_label)
    codes, levels = _make_code_table(column), column.levels
    if not feature.has_levels or len(levels) > len(column.values):
        used_indices = find_used_levels(column)
        used_levels = [levels[index] for index in used_indices]
        if not feature.has_levels:  # Such as numbers in a categorical dtype.
            codes = codes.astype(np.float64)
            if (text := find_first_text(used_levels)) is not None:
                raise reader.make_type_error("text", text)
        codes[used_indices] = list(map(reader.read, used_levels))
    else:
        used_indices = np.arange(len(levels))
        codes[:-1] = list(map(reader.read, levels))
    unmatched = used_indices[np.isnan(codes[used_indices])].tolist() if is_tested else []
    if not all(is_missing(levels[index]) for index in unmatched):
        check_unseen_levels(levels, column.values, np.isnan(codes[:-1]), reader)
    return np.asarray(codes.take(column.values))
