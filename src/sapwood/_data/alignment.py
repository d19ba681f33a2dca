"""Detect pandas objects whose rows are in another order than those of X."""

from typing import Any

from sapwood._common.warnings import DataWarning, emit_warning
from sapwood._data.detection import has_type


def warn_if_misaligned(X: Any, **arguments: Any) -> None:
    """Warn for each argument that has the index labels of X in another order."""
    if not has_type(X, "pandas", "DataFrame"):
        return
    for name, data in arguments.items():
        if not has_type(data, "pandas", "Series", "DataFrame") or data.index.equals(X.index):
            continue
        if len(data) == len(X) and X.index.unique().symmetric_difference(data.index).empty:
            message = (
                f"The index of {name} has the labels of X's index in another order. Rows are "
                f"matched by position; to match them by label, pass {name}.loc[X.index]."
            )
            emit_warning(DataWarning(message))
