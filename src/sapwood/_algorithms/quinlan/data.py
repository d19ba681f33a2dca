"""The training data of ID3, C4.5 and C5.0, whose rows weigh one case on average."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sapwood._algorithms.results import RunOptions, TrainingInputs, TrainingResult
from sapwood._api.model import Model
from sapwood._common.progress import Progress
from sapwood._common.threads import Pool, get_n_threads
from sapwood._data.schema import Kind, Schema
from sapwood._data.table import Table
from sapwood._data.targets import read_labels, read_weights, warn_if_many_classes
from sapwood._model.decision import DecisionRule
from sapwood._model.member import Member
from sapwood._model.tree import Floats, Ints, Mask
from sapwood._pruning.error_based.pessimistic import GrowthInputs
from sapwood._training.sorted_index import SortedIndex
from sapwood._training.target_data import TargetData

# Fractional rows can make a fit this many times longer than its table suggests, and the caller
# must stay free to handle Ctrl-C.
_MAX_WORK_PER_VALUE = 100
_RELATIVE_SORT_WORK = 0.3  # These trees take about three times as long to grow as CART's.


@dataclass(frozen=True, eq=False)
class ClassificationData:
    """A table and its classes. `weights` is None if all are 1."""

    table: Table
    schema: Schema
    labels: Ints
    classes: NDArray[Any]
    weights: Floats | None
    weight_unit: float | None = None  # Converts unequal `weights` to the user's.

    def take_rows(self, rows: NDArray[np.intp]) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, table=self.table.take(rows), labels=self.labels[rows], weights=weights)

    @cached_property
    def row_major_table(self) -> Table:
        """The table in a layout that prediction reads."""
        return self.table.to_row_layout()

    @cached_property
    def n_present_classes(self) -> int:
        return int(np.count_nonzero(np.bincount(self.labels)))

    @cached_property
    def n_levels(self) -> NDArray[np.intp]:
        """By feature, the number of levels, ordered or not."""
        return np.array([len(feature.levels) for feature in self.schema.features])

    @cached_property
    def is_ordered(self) -> Mask:
        return np.array([feature.kind is Kind.ORDERED for feature in self.schema.features])

    @cached_property
    def is_numerical(self) -> Mask:
        return np.array([not feature.has_levels for feature in self.schema.features])

    def mark_many_valued(self, n_branches: NDArray[Any]) -> Mask:
        """Mark the categorical features with a branch for 30% of the rows, unless all have."""
        is_marked = ~self.is_numerical & (n_branches >= 0.3 * len(self.labels) - 1e-6)
        return np.asarray(is_marked & ~is_marked.all())

    def make_target_data(self, criterion: str = "entropy") -> TargetData:
        return TargetData(criterion, self.labels[:, None], len(self.classes))

    def get_policy_arguments(self, sorted_index: SortedIndex) -> dict[str, Any]:
        """Return what every `QuinlanPolicy` needs to know of the table."""
        return {
            "n_features": self.table.n_features,
            "n_classes": self.n_present_classes,
            "has_fractional_routing": bool(sorted_index.count_missing().any()),
        }

    def make_inputs(
        self, sorted_index: SortedIndex, growth: GrowthInputs, uses_gain_ratio: bool = True
    ) -> TrainingInputs:
        return TrainingInputs(
            self.table, sorted_index, *growth, is_multiway=True, uses_gain_ratio=uses_gain_ratio
        )

    def make_pool(self, options: RunOptions, max_depth: int | None, n_trees: float = 1) -> Pool:
        """Return the threads for a fit that takes as long as growing `n_trees`."""
        n_rows, n_values = self.table.n_rows, self.table.n_rows * self.table.n_features
        progress = Progress(
            options.verbose, n_rows, max_depth, n_trees=n_trees, n_sorts=_RELATIVE_SORT_WORK
        )
        n_threads = get_n_threads(options.n_jobs, n_values)
        return Pool(n_threads, n_values * _MAX_WORK_PER_VALUE, progress)

    def make_result(
        self, members: tuple[Member, ...], rule: DecisionRule, **attributes: Any
    ) -> TrainingResult:
        return TrainingResult(Model(self.schema, members, rule, self.weight_unit), attributes)


def read_classification_data(
    table: Table, schema: Schema, y: Any, sample_weight: Any, conversion_warning: type[Warning]
) -> ClassificationData:
    """Read the user's classes and weights, and drop the rows of weight zero."""
    codes, classes = read_labels(y, table.n_rows, True, conversion_warning)
    warn_if_many_classes(classes, table.n_rows)
    # Growing and pruning read a value several times and index buffers by the result, so no other
    # thread may change it.
    data = ClassificationData(table.copy(), schema, codes[:, 0], classes[0], None)
    if (weights := read_weights(sample_weight, table.n_rows)) is None:
        return data
    max_weight = float(weights.max())
    weights = weights / max_weight
    if not weights.all():
        data, weights = data.take_rows(np.flatnonzero(weights)), weights[weights > 0]
    if weights.min() == 1:
        return data
    mean_weight = float(weights.mean())
    return replace(data, weights=weights / mean_weight, weight_unit=max_weight * mean_weight)
