"""Read a tree's `cv` parameter."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sapwood._common.parameters import check_integer, make_parameter_error
from sapwood._model.tree import Floats, Ints

RowIndices = NDArray[np.intp]

DEFAULT_FOLDS = 10  # Also rpart's. A table of fewer rows gets one fold for each row.
_EXPECTED_CV = "a number of folds, a splitter, a list of (train, test) rows, or each row's fold"


class Fold(NamedTuple):
    """Held-out rows. Unless `train` lists some, all the others are for training."""

    test: RowIndices
    train: RowIndices | None = None

    def count_training_uses(self, n_rows: int) -> Floats:
        """Return how often each row is used in training."""
        if self.train is not None:
            return np.bincount(self.train, minlength=n_rows).astype(np.float64)
        counts = np.ones(n_rows)
        counts[self.test] = 0
        return counts


def make_shuffled_folds(
    count: int, n_rows: int, weights: Floats | None, labels: Ints | None, seed: int
) -> list[Fold]:
    """Shuffle the rows of positive weight into folds, stratified by `labels`."""
    if check_integer("cv", count, 2) > n_rows and count != DEFAULT_FOLDS:
        raise ValueError(f"cv asks for {count} folds, but X has only n_samples={n_rows} rows.")
    rows = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
    order = np.random.default_rng(seed).permutation(rows)
    if labels is not None:
        order = order[labels[order].astype(np.uint16).argsort(kind="stable")]
    return [Fold(np.sort(order[k::count])) for k in range(min(count, len(rows)))]


def make_group_folds(name: str, ids: Any) -> list[Fold]:
    """Return a fold for each distinct id."""
    ids = np.asarray(ids)
    if ids.ndim != 1 or ids.dtype.kind not in "biufU" or (ids != ids).any():
        raise make_parameter_error(name, ids, "a number of folds, or a number for each row")
    order = ids.argsort(kind="stable")
    starts = np.flatnonzero(ids[order][1:] != ids[order][:-1]) + 1
    if len(starts) == 0:
        raise ValueError(f"{name} must name at least two folds.")
    return [Fold(test) for test in np.split(order, starts)]


def _check_row_indices(indices: Any, n_rows: int) -> RowIndices:
    try:
        rows: RowIndices = np.arange(n_rows)[np.asarray(indices)]
        return rows.reshape(len(rows))
    except IndexError, TypeError, ValueError:
        raise ValueError(
            f"Each part of a fold in cv must list some of the {n_rows} rows, by position."
        ) from None


def list_folds(cv: Any, X: Any, y: NDArray[Any]) -> list[Fold]:
    """Return the folds of any `cv` but an integer."""
    n_rows = len(y)
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise make_parameter_error("cv", cv, _EXPECTED_CV)
    if hasattr(cv, "split"):
        cv = cv.split(np.empty((n_rows, 0)) if X is None else X, y[:, 0] if y.shape[1] == 1 else y)
    items = cv if isinstance(cv, np.ndarray) else list(cv)
    if len(items) and np.isscalar(items[0]):
        if len(items) != n_rows:
            raise ValueError(f"cv gives the fold of {len(items)} rows, but X has {n_rows}.")
        return make_group_folds("cv", items)
    if not len(items) or not all(hasattr(pair, "__len__") and len(pair) == 2 for pair in items):
        raise make_parameter_error("cv", cv, _EXPECTED_CV)
    return [
        Fold(_check_row_indices(test, n_rows), _check_row_indices(train, n_rows))
        for train, test in items
    ]
