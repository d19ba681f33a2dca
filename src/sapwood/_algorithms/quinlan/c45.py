"""Train C4.5."""

from dataclasses import dataclass

from sapwood._algorithms.quinlan.data import ClassificationData
from sapwood._algorithms.results import RunOptions, TrainingInputs, TrainingResult
from sapwood._common.threads import Pool
from sapwood._model.decision import DecisionRule
from sapwood._model.member import Member
from sapwood._pruning.error_based.float32_thresholds import raise_tree_thresholds
from sapwood._pruning.error_based.pessimistic import (
    PRUNING_WORK,
    GrownTree,
    GrowthInputs,
    PruningConfig,
    snap_tree_thresholds,
)
from sapwood._training.policies.split_policies import C45Policy
from sapwood._training.scheduler import build_sorted_index
from sapwood._training.sorted_index import SortedIndex


@dataclass(frozen=True)
class C45Config:
    """The checked parameters of a `C45Classifier`."""

    confidence: float
    min_cases: float
    prune: bool
    subtree_raising: bool
    laplace: bool
    max_depth: int | None


def _prepare_growth(
    data: ClassificationData, config: C45Config, pool: Pool
) -> tuple[SortedIndex, GrowthInputs]:
    sorted_index = build_sorted_index(data.table, data.schema, pool)
    policy = C45Policy(
        min_cases=config.min_cases,
        max_depth=config.max_depth,
        many_valued=data.mark_many_valued(data.table.n_levels),
        **data.get_policy_arguments(sorted_index),
    )
    return sorted_index, GrowthInputs(data.make_target_data(), policy, data.weights)


def make_c45_inputs(data: ClassificationData, config: C45Config, pool: Pool) -> TrainingInputs:
    return data.make_inputs(*_prepare_growth(data, config, pool))


def train_c45(data: ClassificationData, config: C45Config, options: RunOptions) -> TrainingResult:
    """Grow a tree, prune it by its estimated errors, and move its thresholds to training values."""
    pruning = PruningConfig(
        config.confidence, is_c50=False, prunes=config.prune, raises=config.subtree_raising
    )
    with data.make_pool(options, config.max_depth, 1 + config.prune * PRUNING_WORK) as pool:
        sorted_index, growth = _prepare_growth(data, config, pool)
        tree = GrownTree(sorted_index, growth, pruning, pool).prune(data.weights)
    tree = snap_tree_thresholds(tree, sorted_index, data.table.n_levels == 0)
    tree = raise_tree_thresholds(tree, sorted_index, data.schema)
    rule = DecisionRule((data.classes,), pseudocount=float(config.laplace))
    return data.make_result((Member(tree),), rule)
