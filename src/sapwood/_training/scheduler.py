"""Schedule the sorting of a table and the growth of a tree on the threads of a pool."""

import heapq
import threading
from collections.abc import Callable
from functools import partial
from itertools import count
from queue import SimpleQueue
from typing import Any

import numpy as np

from sapwood._common.threads import Pool, split_range
from sapwood._data.schema import Schema
from sapwood._data.table import Table
from sapwood._model.tree import Floats, Tree
from sapwood._training.grower import OpenNodeHandle, Worker, flatten
from sapwood._training.policies.split_policies import SplitPolicy
from sapwood._training.sorted_index import SortedIndex
from sapwood._training.target_data import TargetData

# Sizes are numbers of values: rows times features (bench: continuous).
_WORK_BATCH_SIZE = 500_000  # A worker returns to Python after this many, about half a millisecond.
_MIN_PARALLEL_NODE_SIZE = 200_000  # A smaller node's columns are processed by one thread.
_TRANSPOSE_TASK_SIZE = 8_000_000
_SORT_TASK_SIZE = 40_000
_HISTOGRAM_PARTITION_COST = 0.4  # Relative to a sorted column. Its search cost is negligible.
_TRANSPOSE_TIME_FRACTION = 0.2  # Of the time that `build_sorted_index` takes.


def build_sorted_index(table: Table, schema: Schema, pool: Pool, **options: Any) -> SortedIndex:
    """Return a `SortedIndex(table, **options)`; raise ValueError if a value is infinite."""
    sorted_index = SortedIndex(table, **options)
    sort_fraction = 1.0 if table.is_sparse else 1 - _TRANSPOSE_TIME_FRACTION

    def transpose_rows(start: int, end: int) -> None:
        sorted_index.transpose_rows(start, end)
        pool.progress.advance_sort(_TRANSPOSE_TIME_FRACTION * (end - start) / table.n_rows)

    n_values = table.n_rows * table.n_features
    n_tasks = 4 * pool.n_threads - 3 + n_values // _TRANSPOSE_TASK_SIZE
    row_ranges = [] if table.is_sparse else split_range(table.n_rows, n_tasks)
    tasks: list[Callable[[], None]] = [partial(transpose_rows, *rows) for rows in row_ranges]
    pool.map(lambda task: task(), [sorted_index.assign_positions, *tasks])
    feature_ranges = iter(split_range(table.n_features, n_values // _SORT_TASK_SIZE + 1))

    def sort_features(_: int) -> None:
        scratch = sorted_index.allocate_scratch()
        for start, end in feature_ranges:
            if not pool.cancel_flag[0]:
                sorted_index.sort_features(start, end, scratch)
                pool.progress.advance_sort(sort_fraction * (end - start) / table.n_features)

    # Sparse columns are short, so they are sorted with the GIL held.
    pool.map(sort_features, range(1 if table.is_sparse else pool.n_threads))
    if (feature := sorted_index.find_infinite_feature()) is not None:
        raise ValueError(f"Input X contains infinity in column {schema.name(feature)!r}.")
    return sorted_index


def _is_large(node: OpenNodeHandle, histogram_cost: float) -> bool:
    size = node.n_rows * (node.n_columns - node.n_histograms * (1 - histogram_cost))
    return size >= _MIN_PARALLEL_NODE_SIZE


class TreeGrower:
    """The workers that grow one tree. `main_worker` is the first, and holds the root."""

    def __init__(
        self,
        sorted_index: SortedIndex,
        target_data: TargetData,
        policy: SplitPolicy,
        pool: Pool,
        weights: Floats | None,
        *,
        in_place: bool = False,
        seed: int = 0,
        annotation_size: int = 0,
    ) -> None:
        def make_worker(policy: SplitPolicy) -> Worker:
            table = sorted_index.table
            return Worker(table, target_data, policy, pool.cancel_flag, annotation_size)

        self.pool = pool
        self.main_worker = main = make_worker(policy)
        self._root = main.initialize_root(sorted_index, weights, seed, in_place)
        self.workers = [main, *(make_worker(main.policy) for _ in range(pool.n_threads - 1))]
        self._n_search_threads = pool.n_threads if policy.supports_parallel_search else 1
        self._n_partition_threads = 1 if sorted_index.table.is_sparse else pool.n_threads
        self._idle_flag = np.zeros(1, np.uint8)  # Whether some worker has no node.
        self._total_work = 1.0 if self._root is None else main.estimate_work(self._root)
        self._completed_work = self._reported_work = 0.0
        self._progress_lock = threading.Lock()

    def grow(self, max_leaves: int | None = None) -> None:
        """Grow the tree, and advance the pool's progress by one tree in total."""
        if self._root is not None and max_leaves is None:
            self._grow_depth_first(self._root)
        elif self._root is not None and max_leaves is not None:
            self._grow_best_first(self._root, max_leaves)
        self._report_progress(self._total_work - self._completed_work)
        self.pool.check_cancelled()

    def release_workspaces(self) -> None:
        """Free everything except the records."""
        for worker in self.workers:
            worker.release_workspace()

    def _report_progress(self, work: float) -> None:
        """Add completed `work`. Fractional rows can make it negative; the progress then stalls."""
        with self._progress_lock:
            self._completed_work += work
            if (increment := self._completed_work - self._reported_work) > 0:
                self._reported_work = self._completed_work
                self.pool.progress.advance(increment / self._total_work)

    def _map_column_ranges[Result](
        self,
        node: OpenNodeHandle,
        stage: Callable[[Worker, Worker, int, int], Result],
        n_threads: int,
        histogram_cost: float,
    ) -> list[Result]:
        main = self.main_worker
        if not _is_large(node, histogram_cost):
            return [stage(main, main, 0, node.n_columns)]
        ranges = split_range(node.n_columns, n_threads)
        return self.pool.map(lambda i: stage(self.workers[i], main, *ranges[i]), range(len(ranges)))

    def _find_split(self, node: OpenNodeHandle) -> float | None:
        """Select the split of `node` and return its gain, or None if the node becomes a leaf."""
        main, gain = self.main_worker, None
        if node.n_columns == 0:
            main.finalize_leaf(node)
        else:
            main.prepare_node(node)
            self._map_column_ranges(node, Worker.find_candidates, self._n_search_threads, 0)
            gain = main.select_split(node)
        if gain is None and self.pool.progress.is_shown:
            self._report_progress(main.estimate_work(node))
        return gain

    def _apply_split(self, node: OpenNodeHandle) -> list[OpenNodeHandle]:
        """Partition `node` by its selected split, and return the resulting open nodes."""
        main = self.main_worker
        work = main.estimate_work(node)
        if node.is_branch_range or not main.begin_split(node):
            children = main.bisect_branches(node)
        else:
            column_ranges = self._map_column_ranges(
                node, Worker.partition_columns, self._n_partition_threads, _HISTOGRAM_PARTITION_COST
            )
            children = main.finish_partition(node, column_ranges)
        if self.pool.progress.is_shown:
            self._report_progress(work - sum(map(main.estimate_work, children)))
        return children

    def _run_work_batch(self, worker: Worker) -> None:
        work = worker.estimate_work() if self.pool.progress.is_shown else None
        worker.grow_subtrees(_WORK_BATCH_SIZE, self._idle_flag)
        if work is not None:
            self._report_progress(work - worker.estimate_work())

    def _grow_best_first(self, root: OpenNodeHandle, max_leaves: int) -> None:
        """Split the leaf of highest gain, the oldest on a tie, until there are `max_leaves`."""
        heap: list[tuple[float, int, OpenNodeHandle]] = []
        sequence_numbers = count()
        new_nodes = [root]
        for _ in range(max_leaves - 1):
            for node in new_nodes:
                if (gain := self._find_split(node)) is not None:
                    # Twelve digits, so that rounding errors do not order tied gains.
                    heapq.heappush(heap, (-float(f"{gain:.11e}"), next(sequence_numbers), node))
            if not heap:
                return
            new_nodes = self._apply_split(heapq.heappop(heap)[2])
        for node in new_nodes + [node for _, _, node in heap]:
            self.main_worker.finalize_leaf(node)

    def _grow_depth_first(self, root: OpenNodeHandle) -> None:
        """Split the top nodes with threads by feature, until the subtrees balance the load."""
        nodes = [root]
        while nodes and len(self.workers) > 1:
            nodes.sort(key=lambda node: node.n_rows)
            largest = nodes[-1]
            rows_per_worker = sum(node.n_rows for node in nodes) / len(self.workers)
            is_balanced = largest.n_rows < 1.6 * rows_per_worker
            if is_balanced or not _is_large(largest, _HISTOGRAM_PARTITION_COST):
                break
            nodes.pop()
            if largest.is_branch_range or self._find_split(largest) is not None:
                nodes += self._apply_split(largest)
        if nodes:
            self._grow_subtrees(nodes[::-1])

    def _grow_subtrees(self, nodes: list[OpenNodeHandle]) -> None:
        """Let each worker grow nodes from a queue, and add one to it whenever it is empty."""
        queue: SimpleQueue[OpenNodeHandle | None] = SimpleQueue()
        lock = threading.Lock()
        n_unfinished = 0

        def add_unfinished(increment: int) -> None:
            nonlocal n_unfinished
            with lock:
                n_unfinished += increment
                self._idle_flag[0] = n_unfinished < len(self.workers)

        add_unfinished(len(nodes))
        for node in nodes:
            queue.put(node)

        def run_worker(worker: Worker) -> None:
            try:
                while n_unfinished and (node := queue.get()) is not None:
                    worker.push_node(node)
                    while worker.n_open_nodes:
                        if self.pool.cancel_flag[0]:
                            return
                        self._run_work_batch(worker)
                        needs_node = self._idle_flag[0] or queue.empty()
                        if worker.n_open_nodes > 1 and len(self.workers) > 1 and needs_node:
                            add_unfinished(1)
                            queue.put(worker.pop_oldest_node())
                    add_unfinished(-1)
            finally:
                queue.put(None)  # Any exit, including an exception, wakes the next worker.

        self.pool.map(run_worker, self.workers)


def grow_tree(
    sorted_index: SortedIndex,
    target_data: TargetData,
    policy: SplitPolicy,
    pool: Pool,
    weights: Floats | None = None,
    *,
    in_place: bool = False,
    seed: int = 0,
    max_leaves: int | None = None,
    has_surrogates: bool = False,
) -> Tree:
    """Grow a tree on the rows of positive weight.

    Any number of trees can share `sorted_index` and `policy`, even concurrently; each copies the
    entries. With `in_place` there is no copy, and `sorted_index` is consumed.
    """
    grower = TreeGrower(
        sorted_index, target_data, policy, pool, weights, in_place=in_place, seed=seed
    )
    grower.grow(max_leaves)
    grower.release_workspaces()
    if in_place:
        sorted_index.release_entries()
    return flatten(grower.workers, has_surrogates, pool)
