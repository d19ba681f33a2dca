"""Validate and convert y and `sample_weight`."""

from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood._common.warnings import emit_warning
from sapwood._data.column import RawColumn, make_dtype_error
from sapwood._data.column_kernels import factorize_array, is_missing, remap_codes
from sapwood._data.detection import has_masked_values, has_type, is_series, is_sparse
from sapwood._data.encode import find_used_levels
from sapwood._data.schema import Kind
from sapwood._data.source import convert_to_array, open_frame, read_column
from sapwood._data.times import decode_time

MAX_CLASSES = 65_535  # The grower stores a row's class index in 16 bits.

Codes = NDArray[np.int32]


def _open_columns(data: Any, column_label: str) -> tuple[tuple[int, ...], Sequence[Any]]:
    """Return the shape of y or of the weights, and their columns."""
    if type(data) is not np.ndarray:
        if has_type(data, "narwhals", "Series"):
            data = data.to_native()
        if is_series(data):
            return (len(data),), [data]
        if frame := open_frame(data):
            return frame.shape, frame.columns()
        if is_sparse(data):
            raise TypeError(f"{column_label} must be dense, got a sparse matrix.")
        data = convert_to_array(data, column_label)
    return data.shape, data.T if data.ndim == 2 else [data]


def _split_outputs(
    y: Any, n_rows: int, is_single_output: bool, conversion_warning: type[Warning]
) -> Sequence[Any]:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    shape, outputs = _open_columns(y, "y")
    if len(shape) not in (1, 2) or len(outputs) == 0:
        raise ValueError(f"y must have shape (n_rows,) or (n_rows, n_outputs), got {shape}.")
    if shape[0] != n_rows:
        raise ValueError(f"Number of labels={shape[0]} does not match number of samples={n_rows}")
    if is_single_output and len(outputs) > 1:
        raise ValueError(f"This estimator takes one target, but y has {len(outputs)} columns.")
    if is_single_output and len(shape) == 2:
        message = "A column-vector y was passed when a 1d array was expected."
        emit_warning(conversion_warning(message))
    return outputs


def _make_missing_error(name: str) -> ValueError:
    return ValueError(f"Input {name} contains NaN or another missing value.")


def _make_label_array(labels: Sequence[Any]) -> NDArray[Any]:
    """Return `labels` as a numeric or boolean array if that is exact, else as an object array."""
    objects = np.fromiter(labels, object, len(labels))
    if all(isinstance(label, Real | np.bool_) for label in labels):
        numbers = np.array(labels)
        # NumPy falls back on floats for integers that no single integer dtype holds.
        if numbers.dtype.kind != "f" or not all(isinstance(label, int) for label in labels):
            return numbers if numbers.tolist() == list(labels) else objects
    return objects


def _factorize_labels(output: Any) -> tuple[Codes, NDArray[Any]]:
    """Return codes and their unsorted labels. The codes are invalid above `MAX_CLASSES` labels."""
    if not isinstance(output, np.ndarray):
        column = read_column(output, "y", as_levels=True)
        if column.has_levels:
            codes, first_rows = factorize_array(column.values, MAX_CLASSES)
            levels = [column.levels[i] if i >= 0 else None for i in column.values[first_rows]]
            return codes, _make_label_array(levels)
        if column.values.dtype.kind == "f" and np.isnan(column.values).any():
            raise _make_missing_error("y")
        # NumPy has no time zones, so such labels become Python datetimes.
        if column.time_zone is not None and column.get_exact_values() is None:
            codes, first_rows = factorize_array(column.values, MAX_CLASSES)
            times = [decode_time(column.kind, x, True) for x in column.values[first_rows]]
            return codes, _make_label_array(times)
    elif has_masked_values(output):
        raise _make_missing_error("y")
    values = np.asarray(output)
    if values.dtype.kind in "cV":
        raise make_dtype_error(values.dtype, "y")
    try:
        codes, first_rows = factorize_array(values, MAX_CLASSES)
    except TypeError as error:
        raise ValueError(f"Unknown label type: a label in y is not hashable ({error}).") from None
    labels = values[first_rows]
    return codes, _make_label_array(labels.tolist()) if labels.dtype.hasobject else labels


def _check_classes(labels: NDArray[Any]) -> None:
    """Raise unless `labels`, the distinct values of y, are valid classes."""
    if labels.dtype.kind in "fmMO":
        items = labels.tolist()
        if any(map(is_missing, items)):
            raise _make_missing_error("y")
        numbers = np.array([x for x in items if isinstance(x, float | np.floating | Decimal)], "d")
        _check_finite(numbers, "y")
        if (numbers != numbers.round()).any():
            raise ValueError(
                "Unknown label type: continuous. A classifier needs classes, but y has "
                "fractions; use a regressor."
            )
    if len(labels) > MAX_CLASSES:
        raise ValueError(
            f"y has more than {MAX_CLASSES} classes, which is the limit. For a continuous "
            "target use a regressor."
        )


def _sort_labels(labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Return the sorted classes, and each label's class index."""
    try:
        order = labels.argsort()
    except TypeError:
        types = sorted({type(label).__name__ for label in labels})
        if len(types) > 1:
            raise ValueError(f"Unknown label type: y mixes {' and '.join(types)}.") from None
        order = np.argsort([str(label) for label in labels])  # Such as the members of an Enum.
    ordered = labels[order]
    is_new = np.ones(len(labels), bool)  # Labels can repeat: 0.0 and -0.0, or two Arrow chunks.
    is_new[1:] = ordered[1:] != ordered[:-1]
    class_indices = np.empty(len(labels), np.intp)
    class_indices[order] = is_new.cumsum() - 1
    return ordered[is_new], class_indices


def _is_plain_string(label: Any) -> bool:
    return type(label) in (str, np.str_) and not label.endswith("\0")


def read_labels(
    y: Any,
    n_rows: int,
    is_single_output: bool = False,
    conversion_warning: type[Warning] = UserWarning,
) -> tuple[Codes, list[NDArray[Any]]]:
    """Return class codes of shape (n_rows, n_outputs), and each output's sorted classes."""
    all_codes, all_classes = [], []
    for output in _split_outputs(y, n_rows, is_single_output, conversion_warning):
        codes, labels = _factorize_labels(output)
        _check_classes(labels)
        classes, class_indices = _sort_labels(labels)
        remap_codes(codes, class_indices)
        if isinstance(y, list | tuple) and all(map(_is_plain_string, classes)):
            classes = classes.astype(str)  # As in scikit-learn.
        all_codes.append(codes)
        all_classes.append(classes)
    return all_codes[0][:, None] if len(all_codes) == 1 else np.stack(all_codes, 1), all_classes


def warn_if_many_classes(classes: list[NDArray[Any]], n_rows: int) -> None:
    """Issue scikit-learn's warning, on its condition, if training labels rarely repeat."""
    n_classes = max(map(len, classes))
    if n_rows > 20 and n_classes > round(n_rows / 2):
        message = (
            "The number of unique classes is greater than 50% of the number of samples. "
            f"y has {n_classes} classes in {n_rows} rows; for a quantity, use a regressor."
        )
        emit_warning(UserWarning(message))


def _read_numbers(data: Any, column_label: str) -> NDArray[Any]:
    """Return one column's real numbers, with NaN for missing ones."""
    if type(data) is np.ndarray and data.dtype.kind in "biuf":
        return data
    column = read_column(data, column_label)
    if column.has_levels:
        return _read_numeric_levels(column, column_label)
    if column.kind not in (Kind.NUMBER, Kind.BOOLEAN):
        raise ValueError(f"{column_label} must hold numbers, but holds a {column.kind}.")
    return column.values


def _read_numeric_levels(column: RawColumn, column_label: str) -> NDArray[np.float64]:
    numbers = np.full(len(column.levels) + 1, np.nan)
    for index in find_used_levels(column):
        level = column.levels[index]
        if isinstance(level, Real | Decimal):
            numbers[index] = level
        elif not is_missing(level):
            raise ValueError(f"{column_label} must hold numbers, but holds {level!r}.")
    return np.asarray(numbers.take(column.values))


def _check_finite(numbers: NDArray[np.float64], name: str) -> None:
    if not np.isfinite(numbers).all():
        if np.isnan(numbers).any():
            raise _make_missing_error(name)
        raise ValueError(f"Input {name} contains infinity or a value too large for float64.")


def read_regression_targets(
    y: Any,
    n_rows: int,
    is_single_output: bool = False,
    conversion_warning: type[Warning] = UserWarning,
) -> NDArray[np.float64]:
    """Return finite targets of shape (n_rows, n_outputs), as a new C-contiguous array."""
    columns = _split_outputs(y, n_rows, is_single_output, conversion_warning)
    outputs = [_read_numbers(column, "y") for column in columns]
    matrix = outputs[0][:, None] if len(outputs) == 1 else np.stack(outputs, 1, dtype=np.float64)
    # Copy, so that another thread cannot invalidate the checks that the kernels rely on.
    targets = np.array(matrix, np.float64, order="C")
    _check_finite(targets, "y")
    return targets


def read_weights(sample_weight: Any, n_rows: int) -> NDArray[np.float64] | None:
    """Return finite, non-negative weights that are not all zero; always a new array."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, float(sample_weight))
    shape, columns = _open_columns(sample_weight, "sample_weight")
    if shape != (n_rows,):
        raise ValueError(f"sample_weight.shape == {shape}, expected {(n_rows,)}.")
    weights = np.array(_read_numbers(columns[0], "sample_weight"), np.float64)
    min_weight, max_weight = weights.min(), weights.max()
    _check_finite(np.array([min_weight, max_weight]), "sample_weight")
    if min_weight < 0:
        raise ValueError("Negative values in data passed to sample_weight.")
    if max_weight == 0:
        raise ValueError("Every sample_weight is zero; at least one must be positive.")
    return weights
