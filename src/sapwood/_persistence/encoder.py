"""Describe an estimator as JSON values and a list of arrays."""

import math
from collections.abc import Iterator, Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood._data.detection import has_type, is_series
from sapwood._data.source import open_frame
from sapwood._persistence.arrays import pack_array
from sapwood._persistence.container import Bytes
from sapwood._persistence.decoder import StoredEstimator
from sapwood._persistence.records import RECORD_TAGS, NotSaved, get_record_fields


def _is_only_for_fitting(value: Any) -> bool:
    from numpy.random import BitGenerator, Generator, RandomState, SeedSequence  # A slow import.

    return (
        isinstance(value, RandomState | Generator | BitGenerator | SeedSequence | Iterator)
        or hasattr(value, "get_n_splits")
        or callable(value)
    )


def _convert_labelled(data: Any) -> Any:
    """Return a pandas parameter as a dict by label, or as an array if its labels mean nothing."""
    if data.ndim == 2:
        if data.index.tolist() == list(range(len(data))):
            return (data.sort_index(axis=1) if set(data) == set(data.index) else data).to_numpy()
        return dict(zip(product(data.index, data.columns), data.to_numpy().flat, strict=True))
    return data.to_numpy() if data.index.tolist() == list(range(len(data))) else data.to_dict()


class Encoder:
    """Writes JSON's own scalars as they are, and any other value as `{tag: content}`."""

    def __init__(self) -> None:
        self.arrays: list[Bytes] = []

    def encode_estimator(self, stored: StoredEstimator) -> dict[str, Any]:
        """Return the header of a file."""
        parameters = stored.parameters.copy()
        for name in "cv", "categorical_features":
            # Folds and column names are matched by position; a mask by its labels.
            if is_series(given := parameters.get(name)) and np.asarray(given).dtype != bool:
                parameters[name] = np.asarray(given)
        return {
            "class": stored.class_name,
            "parameters": self._encode_attributes(parameters),
            "fitted": self._encode_attributes(stored.attributes),
        }

    def _encode_attributes(self, attributes: dict[str, Any]) -> dict[str, Any]:
        encoded = {}
        for name, item in attributes.items():
            try:
                encoded[name] = self._encode_value(item)
            except TypeError as error:
                raise TypeError(f"Cannot save {name}: {error}") from None
        return encoded

    def _encode_value(self, value: Any) -> Any:
        if isinstance(value, str):
            return str.__str__(value)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, int):
            return int(value)
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else {"float": str(value)}
        if isinstance(value, np.ndarray):
            return self._encode_array(value)
        if isinstance(value, np.generic):
            return {"scalar": self._encode_array(np.asarray(value))}
        if type(value) in RECORD_TAGS:
            fields = {
                name: self._encode_value(item) for name, item in get_record_fields(value).items()
            }
            return {"record": {"class": RECORD_TAGS[type(value)], "fields": fields}}
        if isinstance(value, tuple):
            return self._encode_tuple(value)
        if isinstance(value, list | range):
            return [self._encode_value(item) for item in value]
        if isinstance(value, set | frozenset):
            return {"set": [self._encode_value(item) for item in sorted(value, key=repr)]}
        if isinstance(value, Mapping):
            return {
                "dict": [
                    [self._encode_value(key), self._encode_value(item)]
                    for key, item in value.items()
                ]
            }
        return self._encode_other(value)

    def _encode_other(self, value: Any) -> Any:
        # pandas' times are datetimes and timedeltas, and may hold more than those can.
        if not getattr(value, "nanosecond", 0) and not getattr(value, "nanoseconds", 0):
            if isinstance(value, datetime):
                return {"datetime": value.isoformat()}
            if isinstance(value, date):
                return {"date": value.isoformat()}
            if isinstance(value, timedelta):
                return {"timedelta": [value.days, value.seconds, value.microseconds]}
        if isinstance(value, Decimal):
            return {"decimal": str(value)}
        if isinstance(value, bytes):
            return {"bytes": value.hex()}
        if hasattr(type(value), "_make_stored_estimator"):
            return {"estimator": self.encode_estimator(value._make_stored_estimator())}
        if has_type(value, "pandas", "Series") or has_type(value, "pandas", "DataFrame"):
            return self._encode_value(_convert_labelled(value))
        if is_series(value) or open_frame(value):
            return self._encode_array(np.asarray(value))
        if _is_only_for_fitting(value):
            return self._encode_value(NotSaved(str(value)))
        raise TypeError(f"a value of type {type(value).__name__} cannot be stored; use pickle.")

    def _encode_tuple(self, items: tuple[Any, ...]) -> Any:
        # The schema of a wide matrix repeats one Feature, perhaps a million times.
        if len(items) > 1 and type(items[0]) in RECORD_TAGS:
            distinct = {id(item): item for item in items}
            if len(distinct) < len(items):
                index_by_id = {key: k for k, key in enumerate(distinct)}
                indices = np.array([index_by_id[id(item)] for item in items], np.int32)
                return {"repeated": self._encode_value([list(distinct.values()), indices])}
        return {"tuple": [self._encode_value(item) for item in items]}

    def _encode_array(self, array: NDArray[Any]) -> Any:
        if array.dtype.names:
            return {
                "columns": {name: self._encode_array(array[name]) for name in array.dtype.names}
            }
        if array.dtype.hasobject:
            items = [self._encode_value(item) for item in array.flat]
            return {"objects": {"items": items, "shape": list(array.shape)}}
        description, raw = pack_array(array)
        self.arrays.append(raw)
        return {"array": description}
