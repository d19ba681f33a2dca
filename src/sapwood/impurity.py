"""The impurity measures that select splits, for checking a calculation by hand.

`y` is the target. `by` has one value for each row, and the rows with equal values form a branch:
pass a categorical column as it is, or a comparison such as `x <= 75`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sapwood._common.parameters import check_option
from sapwood._data.detection import is_series
from sapwood._data.encode import learn_feature
from sapwood._data.source import convert_to_array, read_column
from sapwood._data.targets import read_labels, read_regression_targets, read_weights
from sapwood._model.tree import Floats
from sapwood._training.candidates import compute_group_losses
from sapwood._training.criteria import CRITERIA
from sapwood._training.scaling import scale_targets, scale_weights
from sapwood._training.target_data import TargetData

__all__ = [
    "conditional_entropy",
    "entropy",
    "gain_ratio",
    "gini",
    "information_gain",
    "split_information",
    "sse",
]

_ENTROPY_CRITERIA = [name for name, row in CRITERIA.items() if "id3" in row.estimators]


class _SplitLosses(NamedTuple):
    """Weight times impurity, of the rows whose branch is known, in units of `unit`."""

    before: float
    after: float
    known_weight: float
    weight: float
    unit: float


def _encode_branches(by: Any, n_rows: int) -> Floats:
    """Return each row's branch, or NaN."""
    if by is None:
        return np.zeros(n_rows)
    data = by if is_series(by) else convert_to_array(by, "by")
    if getattr(data, "ndim", 1) != 1 or len(data) != n_rows:
        raise ValueError(f"by must have one value for each of the {n_rows} rows.")
    return np.asarray(learn_feature(read_column(data, "by", True), "by", True)[1], np.float64)


def _count_rows(values: Any, name: str) -> int:
    if not hasattr(values, "__len__") or len(values) == 0:
        raise ValueError(f"{name} must be a sequence of at least one value.")
    return len(values)


def _compute_losses(criterion: str, y: Any, by: Any, sample_weight: Any) -> _SplitLosses:
    n_rows, n_classes, unit = _count_rows(y, "y"), 0, 1.0
    targets: Any
    if criterion == "squared_error":
        targets, unit = scale_targets(read_regression_targets(y, n_rows, is_single_output=True))
    else:
        targets, [classes] = read_labels(y, n_rows, is_single_output=True)
        n_classes = len(classes)
    weights, weight_unit = scale_weights(read_weights(sample_weight, n_rows))
    weights = np.ones(n_rows) if weights is None else weights
    branches = _encode_branches(by, n_rows)
    rows = np.flatnonzero(~np.isnan(branches) & (weights > 0))
    if len(rows) == 0:
        raise ValueError("by is missing in every row.")
    rows = rows[np.argsort(branches[rows], kind="stable")]
    starts = np.flatnonzero(np.diff(branches[rows], prepend=-1, append=-1))
    target_data, known_weights = TargetData(criterion, targets[rows], n_classes), weights[rows]
    before, after = (
        compute_group_losses(target_data, ends, known_weights).sum()
        for ends in (starts[[0, -1]], starts)
    )
    totals = before, after, known_weights.sum(), weights.sum(), weight_unit * unit**2
    return _SplitLosses(*map(float, totals))


def entropy(
    y: ArrayLike, *, criterion: str = "entropy", sample_weight: ArrayLike | None = None
) -> float:
    """Return the entropy of the class labels `y`.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
    criterion : {"entropy", "pal", "gini", "goodman_kruskal"}, default="entropy"
        With class proportions p: -Σ p·log₂ p, Σ p·exp(1 - p), Σ p·(1 - p), or 1 - max p.
    sample_weight : array-like of shape (n_rows,), optional

    Returns
    -------
    float
    """
    return conditional_entropy(y, None, criterion=criterion, sample_weight=sample_weight)


def conditional_entropy(
    y: ArrayLike,
    by: ArrayLike | None,
    *,
    criterion: str = "entropy",
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the mean of the branches' entropies, weighted by their size.

    Parameters
    ----------
    y, by : array-like of shape (n_rows,)
        Rows whose `by` is missing are excluded.
    criterion, sample_weight
        As for `entropy`.

    Returns
    -------
    float
    """
    check_option("criterion", criterion, _ENTROPY_CRITERIA)
    losses = _compute_losses(criterion, y, by, sample_weight)
    return losses.after / losses.known_weight + (criterion == "pal")  # Trees omit Pal's offset.


def information_gain(
    y: ArrayLike,
    by: ArrayLike,
    *,
    criterion: str = "entropy",
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the entropy that a split removes.

    Parameters
    ----------
    y, by : array-like of shape (n_rows,)
        As in C4.5, the gain on the rows whose `by` is known is multiplied by their fraction.
    criterion, sample_weight
        As for `entropy`.

    Returns
    -------
    float
    """
    check_option("criterion", criterion, _ENTROPY_CRITERIA)
    losses = _compute_losses(criterion, y, by, sample_weight)
    return max(losses.before - losses.after, 0.0) / losses.weight


def split_information(by: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Return the entropy of the branches' sizes, in bits.

    Parameters
    ----------
    by : array-like of shape (n_rows,)
        The rows in which it is missing count as one more branch.
    sample_weight : array-like of shape (n_rows,), optional

    Returns
    -------
    float
    """
    branches = np.nan_to_num(_encode_branches(by, _count_rows(by, "by")), nan=-1)
    return entropy(branches, sample_weight=sample_weight)


def gain_ratio(y: ArrayLike, by: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Return `information_gain` over `split_information`, or 0 if there is one branch.

    Parameters
    ----------
    y, by : array-like of shape (n_rows,)
    sample_weight : array-like of shape (n_rows,), optional

    Returns
    -------
    float
    """
    gain = information_gain(y, by, sample_weight=sample_weight)
    return gain / (split_information(by, sample_weight=sample_weight) or np.inf)


def gini(
    y: ArrayLike, by: ArrayLike | None = None, *, sample_weight: ArrayLike | None = None
) -> float:
    """Return the Gini impurity of the labels `y`, or its mean over the branches of a split.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
    by : array-like of shape (n_rows,), optional
        Rows in which it is missing are excluded.
    sample_weight : array-like of shape (n_rows,), optional

    Returns
    -------
    float
    """
    return conditional_entropy(y, by, criterion="gini", sample_weight=sample_weight)


def sse(
    y: ArrayLike, by: ArrayLike | None = None, *, sample_weight: ArrayLike | None = None
) -> float:
    """Return the sum of the squared deviations of `y` from the mean of their branch.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
    by : array-like of shape (n_rows,), optional
        By default all rows are in one branch. Rows in which it is missing are excluded.
    sample_weight : array-like of shape (n_rows,), optional

    Returns
    -------
    float
    """
    losses = _compute_losses("squared_error", y, by, sample_weight)
    return losses.after * losses.unit
