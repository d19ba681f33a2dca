"""The Dask actor that holds one shard of the columns, and the tasks that call it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from sapwood._algorithms.cart.config import CartConfig
from sapwood._algorithms.cart.problem import CartProblem, make_cart_problem
from sapwood._algorithms.cart.pruning import prune_cart_tree
from sapwood._algorithms.results import TrainingResult
from sapwood._common.threads import Pool, get_n_threads
from sapwood._common.warnings import collect_warnings
from sapwood._data.alignment import warn_if_misaligned
from sapwood._data.read import check_size, read_columns
from sapwood._data.schema import Feature, Schema
from sapwood._distributed.chunks import concatenate_rows, copy_chunk, drain_columns
from sapwood._training.feature_shard import FeatureShard, SplitMessages

# Dask never moves, spills or recomputes an actor, and frees it when the client releases it or
# exits. Actor calls would be routed through the client, so ordinary tasks do the work, and look
# the actor up here by its key.
_ACTORS: WeakValueDictionary[str, ShardActor] = WeakValueDictionary()


@dataclass(frozen=True)
class Assignment:
    """The columns that one worker owns. `schema` has only their names; indices are local."""

    key: str
    first_feature: int
    schema: Schema
    categorical_indices: set[int]
    is_matrix: bool  # Whether a local fit would read all of X as one matrix of numbers.
    n_jobs: int


@dataclass(frozen=True)
class ShardSummary:
    """The row count, features and warnings from reading one shard."""

    n_rows: int
    features: tuple[Feature, ...]
    warnings: list[Warning]


class ShardActor:
    """One shard of whole columns. Its methods are called in order of definition."""

    def __init__(self, assignment: Assignment) -> None:
        self._assignment = assignment
        self._chunks: dict[int, Any] = {}
        self.cancel_flag = np.zeros(1, np.uint8)
        _ACTORS[assignment.key] = self

    def receive(self, index: int, chunk: Any) -> None:
        """Store the rows of one partition."""
        self._chunks[index] = copy_chunk(chunk)

    def read_table(self, received: Sequence[None]) -> ShardSummary:
        """Read the columns, once every chunk has been `received`."""
        assignment = self._assignment
        chunks = [self._chunks.pop(index) for index in range(len(received))]
        n_rows = sum(len(chunk[0] if isinstance(chunk, list) else chunk) for chunk in chunks)
        check_size(n_rows, len(assignment.schema.features))
        with collect_warnings() as warnings:
            table, schema = read_columns(
                drain_columns(chunks), assignment.schema, assignment.categorical_indices
            )
        self._table, self._schema = table, schema
        features = schema.features
        if assignment.is_matrix:
            features = tuple(Feature(is_empty=feature.is_empty) for feature in features)
        return ShardSummary(n_rows, features, warnings)

    def initialize_root(self, problem: CartProblem) -> SplitMessages:
        """Sort the columns, and return the split messages for the root."""
        table = self._table
        n_threads = get_n_threads(self._assignment.n_jobs, table.n_rows * table.n_features)
        with Pool(n_threads, cancel_flag=self.cancel_flag) as pool:
            sorted_index = problem.build_index(table, self._schema, pool)
        self._shard = FeatureShard(
            sorted_index,
            problem.make_target_data(),
            problem.make_policy(table, self._assignment.first_feature),
            problem.weights,
            n_threads,
            self.cancel_flag,
        )
        self._work_by_depth = [self._shard.remaining_work]
        return self._shard.find_best_splits()

    def descend(self, depth: int, messages: SplitMessages) -> SplitMessages:
        """Partition the nodes at `depth`, and return the split messages for their children."""
        if depth != len(self._work_by_depth) - 1:
            raise RuntimeError("Dask repeated a step of the fit, as after losing a worker.")
        self._shard.apply_splits(messages)
        self._work_by_depth.append(self._shard.remaining_work)
        return self._shard.find_best_splits()

    def get_remaining_fraction(self, depth: int, _messages: SplitMessages) -> float:
        """Return the fraction of the work that remained at `depth`, once `_messages` are ready."""
        return self._work_by_depth[depth] and self._work_by_depth[depth] / self._work_by_depth[0]

    def build_result(self, problem: CartProblem, _messages: SplitMessages) -> TrainingResult:
        """Return the fitted model, once the last `_messages` are ready."""
        return prune_cart_tree(problem, self._shard.build_tree(len(problem.schema.features)))


def _get_actor(key: str) -> ShardActor:
    if (actor := _ACTORS.get(key)) is None:
        raise RuntimeError("A Dask worker was restarted during the fit, and lost its columns.")
    return actor


def call_actor(key: str, method: str, *arguments: Any) -> Any:
    """Call a method of the actor `key` in this process."""
    actor = _get_actor(key)
    try:
        return getattr(actor, method)(*arguments)
    except BaseException:
        # The traceback references the actor until garbage collection, so free its columns now.
        vars(_ACTORS.pop(key)).clear()
        raise


def cancel_actors(keys: Sequence[str]) -> None:
    """Cancel the running step of each actor of `keys` that is in this process."""
    for key in keys:
        if (cancel_flag := getattr(_ACTORS.get(key), "cancel_flag", None)) is not None:
            cancel_flag[0] = 1


def receive(index: int, chunk: Any, actor_key: str) -> None:
    """Call `ShardActor.receive`, in the form that `Client.map` needs."""
    _get_actor(actor_key).receive(index, chunk)


def make_problem(
    config: CartConfig,
    names: Schema,
    summaries: Sequence[ShardSummary],
    indexes: Sequence[Any],
    y: Sequence[Any],
    weights: Sequence[Any],
) -> tuple[CartProblem, list[Warning]]:
    """Return the problem and the warnings of a local fit, given each shard's summary.

    The last three are in chunks; `indexes` are frames with the index of X and no columns.
    """
    features = tuple(feature for summary in summaries for feature in summary.features)
    schema = Schema(features, names.names, names.labels)
    targets, sample_weight = concatenate_rows(y), concatenate_rows(weights)
    with collect_warnings() as warnings:
        warn_if_misaligned(concatenate_rows(indexes), y=targets, sample_weight=sample_weight)
        problem = make_cart_problem(config, schema, summaries[0].n_rows, targets, sample_weight)
    return problem, [warning for summary in summaries for warning in summary.warnings] + warnings
