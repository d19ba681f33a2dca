"""Rebuild stored values from a file's JSON and arrays. Nothing is imported or run by name."""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from sapwood._model.validation import check_condition
from sapwood._persistence.arrays import ArrayReader
from sapwood._persistence.migration import migrate_version_1
from sapwood._persistence.records import restore_record

ESTIMATOR_NAMES = (
    "C45Classifier",
    "C50Classifier",
    "CARTClassifier",
    "CARTRegressor",
    "ID3Classifier",
    "M5Regressor",
)
_TEXT_PARSERS: dict[str, Callable[[str], Any]] = {
    "float": float,
    "decimal": Decimal,
    "bytes": bytes.fromhex,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
}


class StoredEstimator(NamedTuple):
    """What a file holds of an estimator. The names of fitted `attributes` end in an underscore."""

    class_name: str
    parameters: dict[str, Any]
    attributes: dict[str, Any]


def split_state(state: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split an estimator's state into its parameters and its fitted attributes."""
    parameters = state.copy()
    return parameters, {name: parameters.pop(name) for name in state if name[-1:] == "_"}


def _build_structured_array(columns: dict[str, Any]) -> Any:
    [shape] = {column.shape for column in columns.values()}
    array = np.empty(shape, [(name, column.dtype) for name, column in columns.items()])
    for name, column in columns.items():
        array[name] = column
    return array


class Decoder[Result]:
    """Reads what an `Encoder` wrote. A malformed value may raise any ordinary exception."""

    def __init__(
        self, arrays: ArrayReader, version: int, build: Callable[[StoredEstimator], Result]
    ) -> None:
        self._arrays, self._version, self._build = arrays, version, build

    def decode_estimator(self, stored: dict[str, Any]) -> Result:
        """Return `build` of an estimator, migrated to the current format version."""
        class_name = stored["class"]
        check_condition(
            class_name in ESTIMATOR_NAMES, f"{class_name!r} is not one of sapwood's estimators."
        )
        state = self._decode_fields(stored["parameters"])
        for name, value in self._decode_fields(stored["fitted"]).items():
            check_condition(
                name.endswith("_") and not name.startswith("_"),
                f"{name!r} is not a fitted attribute.",
            )
            state[name] = value
        if self._version == 1:
            migrate_version_1(state)
        return self._build(StoredEstimator(class_name, *split_state(state)))

    def _decode_fields(self, stored: dict[str, Any]) -> dict[str, Any]:
        return {name: self._decode_value(value) for name, value in stored.items()}

    def _decode_value(self, stored: Any) -> Any:
        if isinstance(stored, list):
            return [self._decode_value(item) for item in stored]
        if not isinstance(stored, dict):
            return stored
        [(tag, content)] = stored.items()
        match tag:
            case "array":
                return self._arrays.read_array(**content)
            case "scalar":
                return self._decode_value(content).reshape(())[()]
            case "objects":
                items = self._decode_value(content["items"])
                return np.fromiter(items, object, len(items)).reshape(content["shape"])
            case "columns":
                return _build_structured_array(self._decode_fields(content))
            case "tuple":
                return tuple(self._decode_value(content))
            case "repeated":
                items, indices = self._decode_value(content)
                check_condition(indices.ndim == 1, "An array has the wrong shape.")
                return tuple(items[index] for index in indices.tolist())
            case "set":
                return set(self._decode_value(content))
            case "dict":
                return dict(self._decode_value(content))
            case "timedelta":
                return timedelta(*content)
            case "record":
                fields = self._decode_fields(content["fields"])
                return restore_record(self._version, content["class"], fields)
            case "estimator":
                return self.decode_estimator(content)
        check_condition(
            tag in _TEXT_PARSERS and isinstance(content, str), f"The tag {tag!r} is unknown."
        )
        return _TEXT_PARSERS[tag](content)
