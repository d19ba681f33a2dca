"""The dataclasses that files and pickles hold, by their stored tags and field names.

Tags and field names are literals here, so renaming or moving a class changes nothing stored.
"""

import copyreg
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import cache
from typing import Any, NamedTuple, TypeAliasType, Union, get_args, get_origin, get_type_hints

import numpy as np

from sapwood._data.schema import Feature, Schema
from sapwood._model import validation
from sapwood._model.leaf_models import Inputs, LeafModels
from sapwood._model.member import Trial
from sapwood._model.ruleset import Conditions, Ruleset
from sapwood._model.tree import LevelTables, Surrogates, Tree
from sapwood._model.validation import check_condition

FORMAT_VERSION = 2  # Of files and pickles. Raise it when what is stored changes after a release.


@dataclass(frozen=True)
class NotSaved:
    """Replaces a parameter that only fitting uses, such as a splitter or a random generator."""

    description: str


class RecordType(NamedTuple):
    """A class, its stored fields, and the function that validates them.

    The check raises ValueError. With `validation.check_model`, it must leave no index unchecked.
    """

    cls: type
    fields: str
    check: Callable[[Any], None] | None = None


RECORD_TYPES = {
    "NotSaved": RecordType(NotSaved, "description"),
    "Feature": RecordType(Feature, "kind levels time_zone is_empty is_binary"),
    "Schema": RecordType(Schema, "features names labels"),
    "Tree": RecordType(
        Tree,
        "n_features feature threshold left right missing value impurity n_node_samples "
        "weighted_n_node_samples levels surrogates margin threshold_offset",
        validation.check_tree,
    ),
    "LevelTables": RecordType(LevelTables, "start code branch"),
    "Surrogates": RecordType(
        Surrogates, "start gain feature threshold margin flipped agreement adjusted levels"
    ),
    "Inputs": RecordType(Inputs, "fill start ranks", validation.check_inputs),
    "LeafModels": RecordType(
        LeafModels,
        "inputs intercept start feature slope low high origin importance output_bounds",
        validation.check_leaf_models,
    ),
    "Trial": RecordType(Trial, "tree bands ruleset", validation.check_member),
    "Ruleset": RecordType(
        Ruleset, "start conditions label vote cover default n_rows", validation.check_ruleset
    ),
    "Conditions": RecordType(
        Conditions, "feature low high levels", validation.check_rule_conditions
    ),
}
RECORD_TAGS = {record_type.cls: tag for tag, record_type in RECORD_TYPES.items()}

_get_field_types = cache(get_type_hints)


def check_version(version: Any) -> None:
    """Raise ValueError unless this release can read the format `version`."""
    check_condition(
        version in range(1, FORMAT_VERSION + 1),
        f"The model is in format version {version}, but this release of sapwood reads "
        f"versions 1 to {FORMAT_VERSION}.",
    )


@cache
def _unpack_annotation(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if isinstance(origin, TypeAliasType):  # Such as NDArray.
        return _unpack_annotation(origin.__value__[arguments])
    return origin, arguments


def has_annotated_type(value: Any, annotation: Any) -> bool:
    """Return whether `value` has the type `annotation`, including its dtype and its items."""
    origin, arguments = _unpack_annotation(annotation)
    if origin is Union:
        return any(has_annotated_type(value, option) for option in arguments)
    if annotation is Any:
        return True
    if annotation is float:
        return isinstance(value, float | int | np.floating)
    if annotation is int:
        return isinstance(value, int | np.integer)
    if not isinstance(value, origin or annotation):
        return False
    if origin is np.ndarray:
        [scalar_type] = _unpack_annotation(arguments[1])[1]
        return scalar_type is Any or bool(np.issubdtype(value.dtype, scalar_type))
    if origin is tuple and arguments[0] is not Any:
        return all(isinstance(item, arguments[0]) for item in value)
    return True


def get_record_fields(record: Any) -> dict[str, Any]:
    """Return the stored fields of a record; an enum member is stored as its value."""
    names = RECORD_TYPES[RECORD_TAGS[type(record)]].fields.split()
    fields = {name: getattr(record, name) for name in names}
    return {name: each.value if isinstance(each, Enum) else each for name, each in fields.items()}


def restore_record(version: int, tag: str, fields: dict[str, Any]) -> Any:
    """Rebuild and validate one part of a stored model, such as a tree. Pickles call this.

    Parameters
    ----------
    version : int
        The format version.
    tag : str
        The class of the record, as the file format names it.
    fields : dict
        Its stored fields.

    Returns
    -------
    object
    """
    check_version(version)
    check_condition(tag in RECORD_TYPES, f"The record {tag!r} is unknown.")
    cls, field_names, check = RECORD_TYPES[tag]
    values, types = {}, _get_field_types(cls)
    for name, value in fields.items():
        check_condition(name in field_names.split(), f"{tag} has no field {name!r}.")
        if isinstance(value, np.ndarray):
            value = np.require(np.asarray(value), value.dtype.newbyteorder("="), ["C", "ALIGNED"])
        elif isinstance(types[name], type) and issubclass(types[name], Enum):
            value = types[name](value)
        check_condition(has_annotated_type(value, types[name]), f"{tag}.{name} has the wrong type.")
        values[name] = value
    record = cls(**values)
    if check is not None:
        check(record)
    return record


def _reduce_record(record: Any) -> tuple[Any, ...]:
    return restore_record, (FORMAT_VERSION, RECORD_TAGS[type(record)], get_record_fields(record))


restore_record.__module__ = "sapwood"
for _cls in RECORD_TAGS:
    copyreg.pickle(_cls, _reduce_record)
