import numpy as np
from numpy.typing import NDArray

from sapwood._data.table import Table
from sapwood._model.ruleset import Conditions
from sapwood._model.tree import Floats, Ints, Mask, Offsets, Tree

class RuleRows:
    def __init__(
        self, labels: Ints, weights: Floats | None, costs: Floats | None, n_classes: int
    ) -> None: ...

class RuleGeneralizer:
    def __init__(
        self,
        rows: RuleRows,
        table: Table,
        tree: Tree,
        conditions: Conditions,
        bits: Floats,
        class_weights: Floats,
        cancel_flag: NDArray[np.uint8],
    ) -> None: ...
    def generalize_path(
        self, node: int, label: int
    ) -> tuple[list[int], float, float, bytes] | None: ...
    def list_covered_levels(self, words: bytes, feature: int, n_levels: int) -> tuple[int, ...]: ...

class RuleSelector:
    def __init__(
        self,
        rows: RuleRows,
        words: bytes,
        start: Offsets,
        label: Ints,
        vote: Ints,
        cancel_flag: NDArray[np.uint8],
    ) -> None: ...
    def cover_class(
        self, rules: NDArray[np.intp], uncovered_weight: float, min_cases: float
    ) -> None: ...
    def minimize_description_length(
        self, lengths: Floats, error_bits: float, correct_bits: float
    ) -> Mask: ...
    def find_uncovered_rows(self) -> Mask: ...
