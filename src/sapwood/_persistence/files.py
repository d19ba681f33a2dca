"""Write an estimator's parameters and fitted attributes to a file, and read them back."""

import json
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from sapwood._data.table import Table
from sapwood._model.model import BaseModel
from sapwood._model.tree import Tree
from sapwood._model.validation import check_condition, check_model
from sapwood._persistence.arrays import ArrayReader
from sapwood._persistence.attributes import build_model
from sapwood._persistence.container import FileOrPath, check_file_or_path, read_file, write_file
from sapwood._persistence.decoder import Decoder, StoredEstimator
from sapwood._persistence.encoder import Encoder


def save_estimator(stored: StoredEstimator, path: FileOrPath) -> None:
    """Write a model file."""
    check_file_or_path(path, "write")
    encoder = Encoder()
    header = json.dumps(encoder.encode_estimator(stored), allow_nan=False, separators=(",", ":"))
    write_file(path, header.encode(), encoder.arrays)


def build_checked_model[Model: BaseModel](
    cls: type[Model], stored: StoredEstimator
) -> tuple[Model, dict[str, Any]]:
    """Return what `build_model` does, after all the checks that an untrusted file needs."""
    model, attributes = build_model(cls, stored.class_name, stored.attributes)
    check_condition(
        (model.decision_rule is None) == stored.class_name.endswith("Regressor"),
        f"classes_ does not suit a {stored.class_name}.",
    )
    check_model(model, [each for each in attributes.values() if isinstance(each, Tree)])
    # A model that cannot predict must fail now, and not when it is used.
    model._prediction_output.compute(Table(np.full((1, len(model.schema.features)), np.nan)), 1)
    return model, attributes


def load_file[Result](path: FileOrPath, build: Callable[[StoredEstimator], Result]) -> Result:
    """Return `build` of the estimator in a model file. Any fault in the file raises ValueError."""
    check_file_or_path(path, "read")
    name = path if isinstance(path, str | os.PathLike) else getattr(path, "name", "the file")
    try:
        version, header, data = read_file(path)
        arrays = ArrayReader(data)
        result = Decoder(arrays, version, build).decode_estimator(json.loads(header))
        check_condition(
            len(arrays.remaining) == 0, "The file holds data that its header does not describe."
        )
    except ValueError as error:
        raise ValueError(f"Cannot load {name}. {error}") from error
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError) as error:
        raise ValueError(f"Cannot load {name}. Its header is malformed: {error!r}") from error
    return result
