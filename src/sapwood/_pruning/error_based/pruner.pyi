from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from sapwood._data.table import Table
from sapwood._model.tree import Floats, Ints, Mask
from sapwood._training.grower import SubtreeRegrower
from sapwood._training.sorted_index import SortedIndex
from sapwood._training.target_data import TargetData

ANNOTATION_SIZE: int

class Subtree:
    n_rows: int

class Pruner:
    def __init__(
        self,
        regrower: SubtreeRegrower,
        table: Table,
        target_data: TargetData,
        is_ordered: Mask,
        bound: Mapping[str, float],
        rules: Mapping[str, float],
        cancel_flag: NDArray[np.uint8],
    ) -> None: ...
    def collapse_tree(self) -> None: ...
    def find_split_features(self) -> Mask: ...
    def make_root_subtree(self, weights: Floats | None) -> Subtree: ...
    def collect_parallel_subtrees(self, tree: Subtree) -> list[Subtree]: ...
    def prune_subtree(self, subtree: Subtree) -> None: ...
    def finalize_records(self) -> int: ...

def estimate_added_errors(bound: Mapping[str, float], weight: float, errors: float) -> float: ...
def snap_thresholds(sorted_index: SortedIndex, features: Ints, thresholds: Floats) -> Floats: ...
