from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from sapwood._data.table import Table
from sapwood._model.tree import Floats, Ints, Mask, Tree

class ErrorMetric(IntEnum):
    MISCLASSIFICATION = 0
    SQUARED = 1
    ABSOLUTE = 2
    DEVIANCE = 3
    BRIER = 4

def sum_errors(
    parent: Ints,
    y_pred: Floats,
    leaves: NDArray[np.intp],
    y_true: Floats,
    weights: Floats,
    factors: Floats,
    kind: ErrorMetric,
    costs: Floats | None = None,
    is_relative: bool = False,
) -> Floats: ...
def sum_over_leaves(
    left: Ints, effective_alphas: Floats, alphas: Floats, values: Floats
) -> Floats: ...
def find_weakest_links(left: Ints, right: Ints, risk: Floats) -> tuple[Floats, Floats]: ...
def select_splits_by_cost(left: Ints, right: Ints, cost: Floats) -> Mask: ...
def select_splits_by_budget(tree: Tree, errors: Floats, budget: float) -> Mask: ...
def mark_reachable_levels(tree: Tree) -> Mask: ...
def compute_branch_ranges(tree: Tree, is_ordered: NDArray[np.uint8]) -> tuple[Floats, Floats]: ...
def fit_fuzzy_intervals(
    tree: Tree,
    table: Table,
    labels: Ints,
    weights: Floats,
    is_number: NDArray[np.uint8],
    leaf_errors: Floats,
    cancel_flag: NDArray[np.uint8],
) -> Floats: ...
