"""What the algorithms take and return, besides their data and their config."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from sapwood._api.model import Model
from sapwood._common.threads import Pool
from sapwood._data.table import Table
from sapwood._model.leaf_models import Inputs
from sapwood._model.tree import Floats, Tree
from sapwood._training.policies.split_policies import SplitPolicy
from sapwood._training.scheduler import grow_tree
from sapwood._training.sorted_index import SortedIndex
from sapwood._training.target_data import TargetData


class RunOptions(NamedTuple):
    """The parameters that do not affect the model."""

    n_jobs: int | None = None
    verbose: Any = False


class TrainingResult(NamedTuple):
    """A model, and the fitted attributes that report on its training, such as `cp_table_`."""

    model: Model
    attributes: dict[str, Any]


@dataclass(frozen=True)
class TrainingInputs:
    """The arguments of `grow_tree` for an algorithm's first tree, and the units of its gains."""

    table: Table  # The rows of `sorted_index`, with their values as the fitted tree routes them.
    sorted_index: SortedIndex
    target_data: TargetData
    policy: SplitPolicy
    weights: Floats | None
    weight_unit: float = 1.0
    impurity_unit: float = 1.0
    ordinal_inputs: Inputs | None = None  # Set if `sorted_index` holds ranks instead of levels.
    is_multiway: bool = False
    uses_gain_ratio: bool = False  # Such a policy also puts thresholds on training values.

    def grow_in_place(self, pool: Pool) -> Tree:
        """Grow the tree, which consumes `sorted_index`."""
        return grow_tree(
            self.sorted_index, self.target_data, self.policy, pool, self.weights, in_place=True
        )
