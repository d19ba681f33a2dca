from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood._data.table import Table
from sapwood._model.tree import Floats, Ints, Mask, Tree

TERM: np.dtype[Any]

class LinearFitContext:
    start: Ints
    order: Ints
    intercept: Floats
    is_split: Mask
    def __init__(
        self,
        table: Table,
        y: Floats,
        weights: Floats | None,
        tree: Tree,
        leaves: NDArray[np.intp],
        terms: NDArray[Any],
        node_terms: Ints,
        is_forced_leaf: Mask,
        cancel_flag: NDArray[np.uint8],
        *,
        max_slope: float,
        min_error: float,
        should_prune: bool,
    ) -> None: ...

class Subtree:
    slopes: NDArray[Any]

def fit_subtree(context: LinearFitContext, node: int, children: list[Subtree]) -> Subtree: ...
def is_single_tile(context: LinearFitContext, node: int) -> bool: ...
