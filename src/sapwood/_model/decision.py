"""How class fractions become probabilities and a predicted class."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood._common.tolerances import TIE_TOLERANCE
from sapwood._model.tree import Floats

type ClassIndices = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class DecisionRule:
    """The part of a classifier that is not in its members.

    Attributes
    ----------
    classes : tuple of ndarray
        The sorted labels of each output.
    costs : ndarray or None
        By (true, predicted) class. The class of least expected cost is then predicted.
    pseudocount : float
        The weight that is added to each class of a leaf, as by C4.5's Laplace correction.
    is_c50 : bool
        Whether C5.0's rules apply: the root's class fractions are added to a row's leaves with
        weight 1, and costs choose only among the classes in those leaves.
    """

    classes: tuple[NDArray[Any], ...]
    costs: Floats | None = None
    pseudocount: float = 0.0
    is_c50: bool = False


def select_min_cost_class(probabilities: Floats, costs: Floats | None) -> ClassIndices:
    """Return the first class of least expected cost; the classes are on the last axis."""
    if costs is None:
        return np.asarray(probabilities.argmax(axis=-1))
    expected_costs = probabilities @ costs
    is_tied = expected_costs <= expected_costs.min(axis=-1, keepdims=True) * (1 + TIE_TOLERANCE)
    return np.asarray(is_tied.argmax(axis=-1))


def compute_cost_scores(fractions: Sequence[Any], costs: Floats) -> list[Any]:
    """Return, by class, a constant minus its expected cost; 0 for a class whose fraction is 0.

    It uses arithmetic operators only, so `fractions` may hold arrays or SQL expressions.
    """
    benefits = (2 - costs / (costs.max() or 1.0)).T.tolist()
    scores = []
    for fraction, by_true_class in zip(fractions, benefits, strict=True):
        terms = [each * benefit for each, benefit in zip(fractions, by_true_class, strict=True)]
        scores.append(reduce(add, terms) * (fraction / (fraction + 1e-300)))
    return scores


def select_present_class(fractions: Floats, costs: Floats | None) -> ClassIndices:
    """Return each row's class of least expected cost, among those with a positive fraction."""
    if costs is not None:
        fractions = np.stack(compute_cost_scores(list(fractions.T), costs), axis=1)
    return np.asarray(fractions.argmax(axis=1))
