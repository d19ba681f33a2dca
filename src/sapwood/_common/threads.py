"""Run kernels that release the GIL on a pool of threads that lives for one call.

A pool per call, unlike OpenMP or a module-level pool, still works after a fork. It uses plain
threads because `concurrent.futures` refuses work once the main thread has ended.
"""

import mmap
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from numbers import Integral
from queue import Empty, SimpleQueue
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sapwood._common.progress import Progress

# Below this many values, starting threads costs more than they save (bench: real).
MIN_THREADED_VALUES = 40_000
BLOCK_ROWS = 1 << 15  # The leaf indices of a block stay in cache until their values are looked up.
_MAX_UNINTERRUPTIBLE_VALUES = 4_000_000
_THREAD_BYTES = 10 << 20  # A thread's usual stack of 8 MiB, and the memory for its first frames.


def get_n_threads(n_jobs: int | None, n_values: int) -> int:
    """Return the number of threads for a job that reads `n_values` values."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer, got {n_jobs!r}.")
    if n_values < MIN_THREADED_VALUES:
        return 1
    max_threads = n_values * 2 // MIN_THREADED_VALUES
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), max_threads)
    from joblib import cpu_count  # Its import would double the time to load and run a model.

    n_cores: int = cpu_count()
    # joblib passes each worker process its number of cores in this variable, which may list a
    # count for each level of nesting.
    omp_threads = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if omp_threads.isdecimal() and int(omp_threads) > 0:
        n_cores = min(n_cores, int(omp_threads))
    return max(1, min(n_cores + 1 + (n_jobs or -1), max_threads))


def split_range(n_items: int, n_ranges: int) -> list[tuple[int, int]]:
    """Split `range(n_items)` into at most `n_ranges` even, half-open (start, end) pairs."""
    n_ranges = max(1, min(n_ranges, n_items))
    return [(n_items * i // n_ranges, n_items * (i + 1) // n_ranges) for i in range(n_ranges)]


def run_in_blocks(n_rows: int, pool: Pool, function: Callable[[int, int], object]) -> None:
    """Call `function(start, end)` on blocks of at most BLOCK_ROWS rows that cover `n_rows`."""
    n_blocks = pool.n_threads * (n_rows // (BLOCK_ROWS * pool.n_threads) + 1)
    pool.map(lambda block: function(*block), split_range(n_rows, n_blocks))


class Pool:
    """Threads for the duration of a `with` block.

    A long task polls `cancel_flag`, which is set after Ctrl-C or when another task has failed.
    The caller is one of the threads, unless the job has so many `n_values` that the caller must
    stay free to handle Ctrl-C. The pool opens and closes its `progress`.
    """

    def __init__(
        self,
        n_threads: int,
        n_values: int = 0,
        progress: Progress | None = None,
        cancel_flag: NDArray[np.uint8] | None = None,
    ) -> None:
        self.progress = progress or Progress()
        self.n_threads = n_threads
        self.cancel_flag = np.zeros(1, np.uint8) if cancel_flag is None else cancel_flag
        self._is_caller_worker = n_values <= _MAX_UNINTERRUPTIBLE_VALUES
        self._n_workers = n_threads - self._is_caller_worker
        self._threads: list[threading.Thread] = []
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()

    def make_serial_pool(self) -> Pool:
        """Return a pool for use within a task: it runs in the caller, with this `cancel_flag`."""
        return Pool(1, progress=self.progress, cancel_flag=self.cancel_flag)

    def check_cancelled(self) -> None:
        """Raise if `cancel_flag` is set, since kernels then leave their work unfinished."""
        if self.cancel_flag[0]:
            raise InterruptedError("The fit was cancelled.")

    def __enter__(self) -> Self:
        self.progress.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        if error[0] is not None:
            self.cancel_flag[0] = 1
        self._jobs.put(None)
        for thread in self._threads:
            thread.join()
        self.progress.__exit__(*error)

    def _run_jobs(self, job: Callable[[], None] | None) -> None:
        while job := job or self._jobs.get():
            job()
            job = None  # It holds the arrays of a finished stage.
        self._jobs.put(None)  # This ends the next thread.

    def _start_threads(self, first_job: Callable[[], None]) -> None:
        """Start all threads before any works: Python hangs on one that starts without memory.

        The last thread has no other to wait for, and so begins with `first_job`.
        """
        try:
            mmap.mmap(-1, self._n_workers * _THREAD_BYTES).close()
            for job in [None] * (self._n_workers - 1) + [first_job]:
                thread = threading.Thread(target=self._run_jobs, args=(job,))
                thread.start()
                self._threads.append(thread)
        except (OSError, RuntimeError) as error:
            raise MemoryError("There is no memory left to start a thread.") from error

    def map[Task, Result](
        self, function: Callable[[Task], Result], tasks: Iterable[Task]
    ) -> list[Result]:
        """Return each task's result, in the order of the tasks. Do not call it from a task."""
        if not self._n_workers:
            return [function(task) for task in tasks]
        pending = iter(indexed_tasks := list(enumerate(tasks)))
        results: dict[int, Result] = {}
        errors: list[BaseException] = []

        def run_tasks() -> None:
            try:
                for index, task in pending:
                    self.check_cancelled()
                    results[index] = function(task)
            except BaseException as error:
                errors.append(error)
                self.cancel_flag[0] = 1

        finished: SimpleQueue[None] = SimpleQueue()

        def run_job() -> None:
            run_tasks()
            finished.put(None)

        n_busy_threads = min(self.n_threads, len(indexed_tasks))
        n_jobs = n_unqueued = max(n_busy_threads - self._is_caller_worker, 0)
        if n_jobs and not self._threads:
            self._start_threads(run_job)
            n_unqueued -= 1
        for _ in range(n_unqueued):
            self._jobs.put(run_job)
        if self._is_caller_worker:
            run_tasks()
            with suppress(Empty):  # No task is left for the jobs that have not begun.
                while True:
                    self._jobs.get_nowait()
                    n_jobs -= 1
        for _ in range(n_jobs):
            finished.get()
        if errors:
            raise errors[0]
        return [results[index] for index, _ in indexed_tasks]
