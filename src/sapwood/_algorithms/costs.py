"""Read a classifier's `costs` and `priors`, which are keyed by class."""

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood._algorithms.class_labels import (
    check_label_spelling,
    find_class_indices,
    format_classes,
)
from sapwood._common.parameters import check_real, make_parameter_error
from sapwood._common.warnings import DataWarning, emit_warning
from sapwood._data.source import open_frame
from sapwood._model.tree import Floats

MAX_CLASSES_WITH_COSTS = 4096  # The matrix is dense.


def _find_named_classes(name: str, labels: list[Any], classes: NDArray[Any]) -> NDArray[np.intp]:
    """Return the class indices of `labels`, and warn about each -1: a fold may lack a class."""
    indices = find_class_indices(name, labels, classes)
    absent = dict.fromkeys(labels[k] for k in np.flatnonzero(indices < 0))
    for label in absent:
        check_label_spelling(name, label, classes)
    if absent:
        emit_warning(
            DataWarning(
                f"{name} names {list(absent)}, but y has only the classes "
                f"{format_classes(classes)}. The others are ignored."
            )
        )
    return indices


def _is_default_axis(labels: Any, n_classes: int) -> bool:
    """Return whether the labels of an axis are just 0, 1, 2 and so on for the classes in order."""
    return list(map(repr, labels)) == list(map(repr, range(n_classes)))


def _read_cost_frame(costs: Any, classes: NDArray[Any]) -> Any:
    """Return a frame of costs as a dict by labels, or as it is if it is to be read by position."""
    if (frame := open_frame(costs)) is None:
        return costs
    assert frame.labels is not None
    if hasattr(costs, "index") and not _is_default_axis(costs.index, len(classes)):
        true_labels, predicted_labels = list(costs.index), list(frame.labels)
        if _is_default_axis(predicted_labels, len(classes)) and set(true_labels) != set(
            predicted_labels
        ):
            raise ValueError("costs has class labels in its index, so its columns need them too.")
        pairs = product(true_labels, predicted_labels)
        return dict(zip(pairs, costs.to_numpy().ravel().tolist(), strict=True))
    # The rows have no labels, so they are in the order of the classes.
    texts, class_texts = list(map(str, frame.labels)), list(map(str, classes.tolist()))
    if texts == class_texts or set(texts) != set(class_texts):
        return costs
    if _is_default_axis(classes.tolist(), len(classes)) and hasattr(costs, "index"):
        return costs.iloc[:, [texts.index(text) for text in class_texts]]
    raise ValueError(
        f"costs has the columns {list(frame.labels)} but no row labels, so the order of its rows "
        f"is ambiguous. Label the rows, or put both axes in the order {format_classes(classes)}."
    )


def _check_array(name: str, given: Any, shape: tuple[int, ...]) -> Floats:
    try:
        array = np.array(given, np.float64)
    except TypeError, ValueError:
        raise make_parameter_error(name, given, "a dict or an array of numbers") from None
    if array.shape != shape:
        raise ValueError(
            f"{name} has shape {array.shape}, but y has {shape[0]} classes, so it must have "
            f"shape {shape}."
        )
    if not (np.isfinite(array).all() and array.min() >= 0):
        raise ValueError(f"{name} must be finite and not negative.")
    return array


def read_costs(costs: Any, classes: NDArray[Any]) -> Floats | None:
    """Return the cost of each error by (true, predicted) class, or None if `costs` is None.

    `costs` is such a matrix, or a dict keyed by pairs of labels, in which other errors cost 1.
    """
    if costs is None:
        return None
    n_classes = len(classes)
    if n_classes > MAX_CLASSES_WITH_COSTS:
        raise ValueError(f"costs allows {MAX_CLASSES_WITH_COSTS} classes, but y has {n_classes}.")
    costs = _read_cost_frame(costs, classes)
    if isinstance(costs, Mapping):
        if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in costs):
            raise make_parameter_error("costs", costs, "keyed by (true, predicted) pairs of labels")
        labels = [label for pair in costs for label in pair]
        pairs = _find_named_classes("costs", labels, classes).reshape(-1, 2)
        values = np.array([check_real("costs", cost, 0) for cost in costs.values()])
        matrix, is_present = 1 - np.eye(n_classes), (pairs >= 0).all(axis=1)
        matrix[tuple(pairs[is_present].T)] = values[is_present]
    else:
        matrix = _check_array("costs", costs, (n_classes, n_classes))
    if matrix.diagonal().any():
        raise ValueError("costs must be 0 on the diagonal: a right prediction costs nothing.")
    return matrix


def read_priors(priors: Any, classes: NDArray[Any]) -> Floats | None:
    """Return each class's prior, from a list in their order or a mapping by label; or None."""
    if priors is None:
        return None
    indices = np.arange(len(classes))
    if isinstance(priors, Mapping) or (
        hasattr(priors, "keys") and not _is_default_axis(priors.keys(), len(classes))
    ):
        labels = list(priors.keys())
        indices = _find_named_classes("priors", labels, classes)
        if sorted(indices[indices >= 0]) != list(range(len(classes))):
            raise ValueError(
                f"priors names {len(labels)} classes, but must name each of "
                f"{format_classes(classes)} once."
            )
        priors = [prior for _, prior in priors.items()]
    given = _check_array("priors", priors, indices.shape)
    if abs(given.sum() - 1) > 1e-6:  # Wide enough for float32.
        raise ValueError(f"priors must sum to 1, but they sum to {given.sum():.9g}.")
    if (indices >= 0).all():
        return given[indices.argsort()]
    present = given[indices.argsort()[-len(classes) :]]
    return present / (present.sum() or 1.0)
