from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood._data.column_kernels import RowEncoder
from sapwood._data.table import Table
from sapwood._model.leaf_models import LeafModels
from sapwood._model.ruleset import Ruleset
from sapwood._model.tree import Floats, Ints, Offsets, Tree

def compute_parents(left: Ints, right: Ints) -> Ints: ...
def compute_depths(left: Ints, right: Ints) -> Ints: ...
def mark_reachable(left: Ints, right: Ints, is_split: NDArray[np.uint8]) -> NDArray[np.uint8]: ...
def list_postorder(left: Ints, right: Ints) -> Ints: ...
def list_paths(parent: Ints, leaves: NDArray[np.intp], starts: NDArray[np.intp]) -> Ints: ...
def check_nodes(
    left: Ints,
    right: Ints,
    feature: Ints,
    threshold: Floats,
    missing: Ints,
    weight: Floats,
    n_features: int,
) -> None: ...

class TreePredictor:
    has_fractional_routing: bool
    def __init__(self, tree: Tree) -> None: ...
    def find_single_leaves(self, table: Table, start: int, leaves: NDArray[np.intp]) -> None: ...
    def find_leaves(self, table: Table, start: int, leaves: NDArray[np.intp]) -> None: ...

def compute_left_fraction(
    x: float, low: float, threshold: float, offset: float, high: float
) -> float: ...
def sum_leaf_values(
    predictor: TreePredictor,
    table: Table,
    rows: NDArray[np.intp],
    values: Floats,
    fuzzy_intervals: Floats | None = None,
    min_fraction: float = 0.0,
    masked_feature: int = -1,
    cancel_flag: NDArray[np.uint8] | None = None,
) -> Floats: ...

class LinearLeafPredictor:
    def __init__(self, models: LeafModels) -> None: ...
    def evaluate(
        self, table: Table, start: int, leaves: NDArray[np.intp], predictions: Floats
    ) -> None: ...

class RuleMatcher:
    def __init__(self, ruleset: Ruleset, n_features: int, n_classes: int) -> None: ...
    def count_votes(self, table: Table, start: int, end: int) -> tuple[Offsets, Ints, Ints]: ...

def find_leaf(predictor: TreePredictor, encoder: RowEncoder, row: Any) -> int: ...
def select_row_branch(predictor: TreePredictor, node: int, table: Table) -> int: ...
