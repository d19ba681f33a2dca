"""One process's part in feature-parallel training."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sapwood._common.threads import Pool
from sapwood._model.tree import Floats, Tree
from sapwood._training.grower import Frontier, Worker, concatenate_split_messages, flatten
from sapwood._training.policies.split_policies import SplitPolicy
from sapwood._training.sorted_index import SortedIndex
from sapwood._training.target_data import TargetData

SplitMessages = tuple[NDArray[np.void], NDArray[np.uint8]]


class FeatureShard:
    """Grows the whole tree, but searches only the features of its own table.

    While `remaining_work` is positive, pass the results of `find_best_splits` from all shards to
    `select_split_messages`, and its result to `apply_splits`. `sorted_index` is consumed. Setting
    `cancel_flag` makes the current step raise.
    """

    def __init__(
        self,
        sorted_index: SortedIndex,
        target_data: TargetData,
        policy: SplitPolicy,
        weights: Floats | None,
        n_threads: int,
        cancel_flag: NDArray[np.uint8],
    ) -> None:
        make_worker = partial(Worker, sorted_index.table, target_data, cancel_flag=cancel_flag)
        main = make_worker(policy)
        self._frontier = Frontier.from_root(main.initialize_root(sorted_index, weights, 0, True))
        self._workers = [main, *(make_worker(main.policy) for _ in range(n_threads - 1))]
        self._sorted_index, self._cancel_flag = sorted_index, cancel_flag

    def _map_node_ranges[Result](self, stage: Callable[[Worker, int, int], Result]) -> list[Result]:
        """Run `stage` on a range of nodes for each thread, with about equal numbers of rows."""
        row_counts, n_threads = self._frontier.count_rows(), len(self._workers)
        midpoints = row_counts.cumsum() - row_counts / 2
        bounds = midpoints.searchsorted(np.linspace(0, row_counts.sum(), n_threads + 1)).tolist()
        with Pool(n_threads, cancel_flag=self._cancel_flag) as pool:
            results = pool.map(
                lambda i: stage(self._workers[i], bounds[i], bounds[i + 1]), range(n_threads)
            )
        pool.check_cancelled()
        return results

    @property
    def remaining_work(self) -> float:
        """An estimate of the remaining work, which is 0 only when no node is open."""
        return self._frontier.estimate_work(self._workers[0])

    def find_best_splits(self) -> SplitMessages:
        """Return this shard's best splits of the open nodes."""
        return concatenate_split_messages(self._map_node_ranges(self._frontier.find_splits))

    def apply_splits(self, selected: SplitMessages) -> None:
        """Replace the open nodes by their children under the `selected` splits."""
        children = Frontier(2 * self._frontier.n_nodes)
        self._map_node_ranges(partial(self._frontier.apply_splits, selected, children))
        children.remove_absent_nodes()
        self._frontier = children

    def build_tree(self, n_features: int) -> Tree:
        """Return the tree, given the total `n_features` of all shards."""
        for worker in self._workers:
            worker.release_workspace()
        self._sorted_index.release_entries()
        return replace(flatten(self._workers, False), n_features=n_features)
