"""Coordinate one fit from the client, which receives no data except the fitted model."""

from collections.abc import Sequence
from itertools import chain, count
from math import isnan
from operator import getitem
from typing import Any
from uuid import uuid4
from weakref import WeakSet

import numpy as np
from distributed import Client, Future

from sapwood._algorithms.cart.config import CartConfig
from sapwood._algorithms.results import RunOptions, TrainingResult
from sapwood._common.progress import Progress
from sapwood._common.threads import split_range
from sapwood._common.warnings import emit_warning
from sapwood._data.matching import find_categorical_indices, split_column_labels
from sapwood._data.read import check_size
from sapwood._data.schema import Feature, Schema
from sapwood._distributed import shard_actor
from sapwood._distributed.chunks import HIGH_PRIORITY, describe_table, start_computing
from sapwood._distributed.shard_actor import Assignment, ShardActor, call_actor, make_problem
from sapwood._distributed.worker_monitor import WorkerMonitor
from sapwood._training.grower import select_split_messages

_SORTS_PER_LOAD = 2  # Transferring the columns takes about as long as this many sorts.


class Job:
    """The arguments of a fit, after all validation that needs no cluster."""

    def __init__(
        self,
        config: CartConfig,
        options: RunOptions,
        categorical_features: Any,
        X: Any,
        y: Any,
        sample_weight: Any,
    ) -> None:
        self.config, self.options, self.data = config, options, (X, y, sample_weight)
        self.n_features, labels = describe_table(X)
        # A frame's row count is unknown until it is read; the progress bar needs only an estimate.
        self.n_rows = X.shape[0] if labels is None and not isnan(X.shape[0]) else 1_000_000
        check_size(self.n_rows, self.n_features)
        self.name_schema = Schema((Feature(),) * self.n_features, *split_column_labels(labels))
        self.categorical_indices = find_categorical_indices(categorical_features, self.name_schema)
        self.is_matrix = labels is None and X.dtype.kind in "biuf" and not self.categorical_indices

    def make_assignment(self, start: int, end: int, n_threads: int) -> Assignment:
        """Assign the columns from `start` to `end` to a worker that has `n_threads`."""
        n_jobs, schema = self.options.n_jobs or -1, self.name_schema
        return Assignment(
            uuid4().hex,
            start,
            Schema(schema.features[start:end], tuple(map(schema.name, range(start, end)))),
            {feature - start for feature in self.categorical_indices if start <= feature < end},
            self.is_matrix,
            int(np.clip(n_jobs if n_jobs > 0 else n_threads + 1 + n_jobs, 1, n_threads)),
        )


class Coordinator:
    """Runs one job on the workers that hold its shards, which are in column order."""

    def __init__(self, client: Client, job: Job) -> None:
        self._client, self._job = client, job
        thread_counts = client.nthreads()
        if not thread_counts:
            raise RuntimeError("The Dask cluster has no workers; call client.wait_for_workers.")
        self._ranges = split_range(job.n_features, len(thread_counts))
        self._addresses = sorted(thread_counts)[: len(self._ranges)]
        self._assignments = [
            job.make_assignment(*column_range, thread_counts[address])
            for column_range, address in zip(self._ranges, self._addresses, strict=True)
        ]
        self._monitor = WorkerMonitor(client, self._addresses)
        self._futures: WeakSet[Future] = WeakSet()

    def _submit(self, shard: int, function: Any, *arguments: Any, **options: Any) -> Future:
        workers = [self._addresses[shard]]
        future = self._client.submit(
            function, *arguments, workers=workers, pure=False, priority=HIGH_PRIORITY, **options
        )
        self._futures.add(future)
        return future

    def _call(self, shard: int, method: str, *arguments: Any) -> Future:
        actor_key, task_key = self._assignments[shard].key, f"sapwood-{method}-{uuid4()}"
        return self._submit(shard, call_actor, actor_key, method, *arguments, key=task_key)

    def _call_all(self, method: str, *arguments: Any) -> list[Future]:
        return [self._call(shard, method, *arguments) for shard in range(len(self._addresses))]

    def fit(self, progress: Progress) -> TrainingResult:
        """Return the fitted model, and release all its data on the cluster."""
        try:
            actors = [
                self._submit(shard, ShardActor, assignment, actor=True)
                for shard, assignment in enumerate(self._assignments)
            ]
            for actor in actors:
                self._monitor.wait_for(actor)
            problem = self._load_table(progress)
            messages = self._grow_tree(problem, progress)
            future = self._call(0, "build_result", problem, messages[0])
            result: TrainingResult = self._monitor.wait_for(future)
            return result
        except KeyboardInterrupt:
            keys, workers = [assignment.key for assignment in self._assignments], self._addresses
            self._client.run(shard_actor.cancel_actors, keys, workers=workers, on_error="ignore")
            raise
        finally:
            # A traceback that the user keeps would otherwise keep the table in the cluster.
            for future in list(self._futures):
                future.release()

    def _send_chunks(self) -> tuple[list[list[Future]], list[list[Any]]]:
        """Return each shard's transfer tasks, and the chunks of X's index, y and the weights.

        No future of a chunk of X outlives this call, so Dask drops each once it is received.
        """
        by_shard, other_chunks = start_computing(self._client, *self._job.data, self._ranges)
        transfers = []
        for shard, (chunks, address) in enumerate(zip(by_shard, self._addresses, strict=True)):
            options = {"workers": [address], "priority": HIGH_PRIORITY, "pure": False}
            options["actor_key"] = self._assignments[shard].key
            indices = range(len(chunks))
            transfers.append(self._client.map(shard_actor.receive, indices, chunks, **options))
        self._futures.update(chain(*transfers, filter(None, chain(*other_chunks))))
        return transfers, other_chunks

    def _load_table(self, progress: Progress) -> Future:
        """Transfer the columns to their shards, which encode them. Return the CartProblem."""
        transfers, other_chunks = self._send_chunks()
        summaries = [self._call(shard, "read_table", sent) for shard, sent in enumerate(transfers)]
        problem_and_warnings = self._submit(
            0, make_problem, self._job.config, self._job.name_schema, summaries, *other_chunks
        )
        reported = 0.0

        def report_progress() -> None:
            nonlocal reported
            done = _SORTS_PER_LOAD * sum(map(_compute_done_fraction, transfers)) / len(transfers)
            progress.advance_sort(done - reported)
            reported = done

        warnings = self._submit(0, getitem, problem_and_warnings, 1)
        for warning in self._monitor.wait_for(warnings, report_progress):
            emit_warning(warning)
        return self._submit(0, getitem, problem_and_warnings, 0)

    def _grow_tree(self, problem: Future, progress: Progress) -> list[Future]:
        """Grow the tree one depth at a time, and return the last split messages."""
        messages = self._call_all("initialize_root", problem)
        self._monitor.wait_for(self._submit(0, bool, messages))  # Sorting may reject the data.
        progress.advance_sort(1)
        reported = 1.0
        for depth in count():
            remaining_future = self._call(0, "get_remaining_fraction", depth, messages[0])
            # Submit the next depth before this one finishes, so that no worker is idle.
            best_splits = self._submit(0, select_split_messages, messages)
            messages = self._call_all("descend", depth, best_splits)
            remaining = self._monitor.wait_for(remaining_future)
            progress.advance(reported - remaining)
            reported = remaining
            if remaining == 0:
                break
        return messages


def _compute_done_fraction(futures: Sequence[Future]) -> float:
    return sum(future.done() for future in futures) / len(futures)


def run_job(client: Client, job: Job) -> TrainingResult:
    """Train the job's model on the workers of `client`."""
    verbose, max_depth = job.options.verbose, job.config.max_depth
    with Progress(verbose, job.n_rows, max_depth, n_sorts=_SORTS_PER_LOAD + 1) as progress:
        return Coordinator(client, job).fit(progress)
