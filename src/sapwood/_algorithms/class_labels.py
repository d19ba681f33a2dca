"""Match labels that the user gives with a classifier's classes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood._data.column_kernels import normalize_text


def format_classes(classes: NDArray[Any]) -> str:
    """Write the classes for an error message, shortened if there are many."""
    return np.array2string(classes, separator=", ", threshold=20)


def _make_label_error(name: str, label: Any, classes: NDArray[Any]) -> ValueError:
    label = label.item() if isinstance(label, np.number | np.str_) else label
    return ValueError(
        f"{name} names the label {label!r}, which is not among the classes "
        f"{format_classes(classes)}."
    )


def find_class_indices(name: str, labels: Iterable[Any], classes: NDArray[Any]) -> NDArray[np.intp]:
    """Return each label's index in `classes`, or -1. Raise if only one side is text."""
    index_of = {
        label: k for listed in (classes, classes.tolist()) for k, label in enumerate(listed)
    }
    indices = []
    for label in labels:
        indices.append(index_of.get(label, -1))
        if indices[-1] < 0 and isinstance(label, str) != isinstance(classes[0], str):
            raise _make_label_error(name, label, classes)
    return np.array(indices, np.intp)


def check_label_spelling(name: str, label: Any, classes: NDArray[Any]) -> None:
    """Raise if a label that is no class is another spelling of one."""
    if normalize_text(str(label)) in {normalize_text(str(each)) for each in classes}:
        raise _make_label_error(name, label, classes)
