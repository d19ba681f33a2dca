"""Match column labels to the features of a schema, and resolve `categorical_features`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from sapwood._common.warnings import DataWarning, emit_warning
from sapwood._data.schema import Schema

_MAX_LISTED_LABELS = 5


def _format_labels(labels: Sequence[Any]) -> str:
    n_omitted = len(labels) - _MAX_LISTED_LABELS
    text = ", ".join(map(repr, labels[:_MAX_LISTED_LABELS]))
    return f"{text} and {n_omitted} more" if n_omitted > 0 else text


def _check_duplicates(labels: Sequence[Any], required: Iterable[Any]) -> None:
    counts = Counter(labels)
    if repeated := [label for label in dict.fromkeys(required) if counts[label] > 1]:
        raise ValueError(f"X has duplicated columns: {_format_labels(repeated)}.")


def split_column_labels(
    labels: Sequence[Any] | None,
) -> tuple[tuple[str, ...] | None, tuple[str, ...] | None]:
    """Return a schema's `names` and `labels`, given a frame's column labels."""
    if labels is None:
        return None, None
    _check_duplicates(labels, labels)
    non_strings = [label for label in labels if not isinstance(label, str)]
    if not non_strings:
        return tuple(map(str.__str__, labels)), None
    if len(non_strings) < len(labels):
        raise TypeError(
            f"X has string column names beside others: {_format_labels(non_strings)}. Make them "
            "all strings, as with X.columns = X.columns.astype(str)."
        )
    return None, tuple(map(str, labels))


def check_column_count(n_columns: int, schema: Schema, estimator_name: str) -> None:
    """Raise unless `n_columns` equals the number of features in `schema`."""
    if n_columns != len(schema.features):
        raise ValueError(
            f"X has {n_columns} features, but {estimator_name} is expecting "
            f"{len(schema.features)} features as input."
        )


def get_expected_labels(schema: Schema) -> tuple[str, ...]:
    """Return the labels to match columns against: `x0`, `x1` and so on if fit saw none."""
    return schema.names or schema.labels or tuple(map(schema.name, range(len(schema.features))))


def _is_default_range(texts: Sequence[str]) -> bool:
    """Return whether `texts` are the default column labels of pandas: "0", "1" and so on."""
    return all(text == str(index) for index, text in enumerate(texts))


def warn_about_positions(labels: Sequence[Any] | None, schema: Schema, estimator_name: str) -> None:
    """Warn if a match by position ignores labels. Two of the messages are scikit-learn's."""
    if labels is not None and any(isinstance(label, str) for label in labels):
        message = f"X has feature names, but {estimator_name} was fitted without"
        emit_warning(UserWarning(f"{message} feature names"))
    elif schema.names is not None:
        message = f"X does not have valid feature names, but {estimator_name} was fitted with"
        emit_warning(UserWarning(f"{message} feature names"))
    elif labels is not None and schema.labels is not None:
        message = (
            f"X has the column labels {_format_labels(labels)}, but {estimator_name} was "
            f"fitted on {_format_labels(schema.labels)}. Columns are matched by position."
        )
        emit_warning(DataWarning(message))


def match_columns(
    labels: Sequence[Any], schema: Schema, estimator_name: str, has_order: bool = True
) -> Sequence[int]:
    """Return the index in `labels` of each feature; a range if they are already in order.

    If `has_order` is true, as it is except for the keys of a mapping, columns are matched by
    position when `labels` and the labels of `schema` are unrelated.
    """
    n_features, expected = len(schema.features), get_expected_labels(schema)
    has_names = schema.names is not None and any(isinstance(label, str) for label in labels)
    texts = labels if has_names else [str(label) for label in labels]
    if tuple(texts) == expected:
        return range(n_features)
    index_by_label = {text: index for index, text in enumerate(texts)}
    absent = [label for label in expected if label not in index_by_label]
    if absent and not has_names:
        is_unrelated = (
            len(absent) == n_features or _is_default_range(texts) or _is_default_range(expected)
        )
        if has_order and is_unrelated:
            check_column_count(len(labels), schema, estimator_name)
            warn_about_positions(labels, schema, estimator_name)
            return range(n_features)
        if not has_order:
            format_label = str if "0" in index_by_label else schema.name
            if all(format_label(feature) in index_by_label for feature in range(n_features)):
                expected, absent = tuple(map(format_label, range(n_features))), []
    if absent:
        raise ValueError(
            f"X is missing columns that {estimator_name} was fitted on: {_format_labels(absent)}."
        )
    if len(index_by_label) < len(texts):
        _check_duplicates(texts, expected)
    return [index_by_label[label] for label in expected]


def get_row_labels(row: Any) -> Sequence[Any] | None:
    """Return the labels of a mapping, a series, a named tuple, a database row or a NumPy record."""
    if hasattr(row, "_fields"):
        return list(row._fields)
    if hasattr(row, "keys") and getattr(row, "ndim", 1) == 1:
        return list(row.keys())
    return row.dtype.names if isinstance(row, np.void) else None


def order_by_feature(name: str, parameter: Any, schema: Schema, default: Any) -> Any:
    """Convert a `parameter` that is keyed by column to a list by feature; return others as is.

    A mapping or a series has such keys, unless the series has only the default index.
    """
    if (labels := get_row_labels(parameter)) is None:
        return parameter
    n_features, texts = len(schema.features), [str(label) for label in labels]
    index_by_label = {label: feature for feature, label in enumerate(get_expected_labels(schema))}
    if schema.names is schema.labels is None:
        index_by_label |= {str(feature): feature for feature in range(n_features)}
    if unknown := [label for label in labels if str(label) not in index_by_label]:
        if not isinstance(parameter, Mapping) and _is_default_range(texts):
            return parameter
        raise ValueError(f"{name} names columns that X lacks: {_format_labels(unknown)}.")
    if len(set(texts)) < len(texts):
        raise ValueError(f"{name} names a column more than once.")
    by_feature = [default] * n_features
    values = parameter.values() if isinstance(parameter, Mapping) else parameter
    for text, value in zip(texts, values, strict=True):
        by_feature[index_by_label[text]] = value
    return by_feature


def find_categorical_indices(selection: Any, schema: Schema) -> set[int]:
    """Return the feature indices that `selection` gives as names, indices or a mask."""
    if selection is None or (isinstance(selection, str) and selection == "from_dtype"):
        return set()
    names, n_features = schema.names, len(schema.features)
    usage = "categorical_features must be 'from_dtype', or a list of names, positions or booleans"
    if isinstance(selection, Mapping) and set(map(type, selection.values())) <= {bool, np.bool_}:
        selection = order_by_feature("categorical_features", selection, schema, False)
    if isinstance(selection, str | bytes | Mapping) or not np.iterable(selection):
        raise ValueError(f"{usage}, got {selection!r}.")
    items = list(selection)
    is_boolean = [isinstance(item, bool | np.bool_) for item in items]
    if items and all(is_boolean):
        items = list(
            order_by_feature(
                "categorical_features",
                selection if hasattr(selection, "keys") else items,
                schema,
                False,
            )
        )
        if len(items) != n_features:
            raise ValueError(
                f"categorical_features is a mask of {len(items)} columns, but X has {n_features}."
            )
        return {feature for feature, is_selected in enumerate(items) if is_selected}
    if any(is_boolean) or not all(isinstance(item, str | Integral) for item in items):
        raise ValueError(f"{usage}, got {_format_labels(items)}.")
    index_by_label = {name: feature for feature, name in enumerate(names or ())}
    indices = [
        index_by_label.get(item, -1) if isinstance(item, str) else int(item) for item in items
    ]
    if absent := [
        item for item, index in zip(items, indices, strict=True) if not 0 <= index < n_features
    ]:
        raise ValueError(
            f"categorical_features lists columns that X lacks: {_format_labels(absent)}."
        )
    return set(indices)
