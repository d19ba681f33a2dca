import numpy as np
from numpy.typing import NDArray

from sapwood._data.table import Table
from sapwood._model.tree import Floats
from sapwood._training.policies.split_policies import SplitPolicy
from sapwood._training.target_data import TargetData

class CandidateCollector(SplitPolicy):
    ignores_missing: bool
    selected_feature: int
    splits: list[tuple[int, float, float, float, float, dict[int, int], int]]
    def __init__(self, policy: SplitPolicy) -> None: ...

class GainEvaluator:
    def __init__(self, table: Table, target_data: TargetData, weights: Floats) -> None: ...
    def compute_loss(self, rows: NDArray[np.intp]) -> float: ...
    def compute_gains(self, rows: NDArray[np.intp], positions: NDArray[np.intp]) -> Floats: ...

def compute_group_losses(
    target_data: TargetData, starts: NDArray[np.intp], weights: Floats
) -> Floats: ...
