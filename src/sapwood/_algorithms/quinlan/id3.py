"""Train ID3."""

from dataclasses import dataclass

from sapwood._algorithms.quinlan.data import ClassificationData
from sapwood._algorithms.results import RunOptions, TrainingInputs, TrainingResult
from sapwood._common.threads import Pool
from sapwood._model.decision import DecisionRule
from sapwood._model.member import Member
from sapwood._pruning.error_based.pessimistic import GrowthInputs
from sapwood._pruning.pruning_kernels import select_splits_by_cost
from sapwood._training.policies.split_policies import Id3Policy
from sapwood._training.scheduler import build_sorted_index


@dataclass(frozen=True)
class Id3Config:
    """The checked parameters of an `ID3Classifier`."""

    criterion: str
    min_gain: float
    alpha: float
    max_depth: int | None


def make_id3_inputs(data: ClassificationData, config: Id3Config, pool: Pool) -> TrainingInputs:
    sorted_index = build_sorted_index(data.table, data.schema, pool)
    arguments = data.get_policy_arguments(sorted_index)
    policy = Id3Policy(min_gain=config.min_gain, max_depth=config.max_depth, **arguments)
    growth = GrowthInputs(data.make_target_data(config.criterion), policy, data.weights)
    return data.make_inputs(sorted_index, growth, uses_gain_ratio=False)


def train_id3(data: ClassificationData, config: Id3Config, options: RunOptions) -> TrainingResult:
    """Grow a tree, and prune it if `config.alpha` is positive."""
    with data.make_pool(options, config.max_depth) as pool:
        tree = make_id3_inputs(data, config, pool).grow_in_place(pool)
    if config.alpha:
        weights = tree.weighted_n_node_samples
        leaf_costs = weights * tree.impurity + config.alpha * (weights > 0)
        tree = tree.prune_nodes(select_splits_by_cost(tree.left, tree.right, leaf_costs))
    return data.make_result((Member(tree),), DecisionRule((data.classes,)))
