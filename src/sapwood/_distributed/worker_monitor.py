"""Wait for tasks that are pinned to workers; Dask alone would wait forever if one is lost."""

from collections.abc import Callable, Collection
from concurrent.futures import CancelledError
from contextlib import suppress
from time import monotonic
from typing import Any

from distributed import Client, Future, wait

_POLL_INTERVAL_SECONDS = 0.5
_FETCH_TIMEOUT_SECONDS = 5.0
_PAUSE_TIMEOUT_SECONDS = 10.0


class WorkerMonitor:
    """Raises if a worker of `addresses` is lost, or stays paused because of memory pressure."""

    def __init__(self, client: Client, addresses: Collection[str]) -> None:
        self._client = client
        self._last_active = dict.fromkeys(addresses, monotonic())

    def check_workers(self) -> None:
        """Raise RuntimeError if a worker is lost, or MemoryError if one is paused too long."""
        workers = self._client.scheduler_info(n_workers=-1)["workers"]
        for address, last_active in self._last_active.items():
            worker = workers.get(address)
            if worker is None or worker["status"] not in ("running", "paused"):
                raise RuntimeError(
                    f"The Dask worker {address} was lost during the fit, with the columns that "
                    "it owned. If it ran out of memory, use more workers or larger ones."
                )
            if worker["status"] == "running" or worker["metrics"]["task_counts"].get("executing"):
                self._last_active[address] = monotonic()
            elif monotonic() - last_active > _PAUSE_TIMEOUT_SECONDS:
                raise MemoryError(
                    f"The Dask worker {address} is paused at its memory limit: it uses "
                    f"{worker['metrics']['memory']:,} bytes, and its limit is "
                    f"{worker['memory_limit']:,}. Use more workers or larger ones."
                )

    def wait_for(self, future: Future, on_poll: Callable[[], None] = lambda: None) -> Any:
        """Return a task's result, or raise why it cannot finish. Each poll calls `on_poll`."""
        self._last_active = dict.fromkeys(self._last_active, monotonic())
        fetch_timeout = _FETCH_TIMEOUT_SECONDS
        while True:
            with suppress(TimeoutError, CancelledError), self._client.as_current():
                wait(future, _POLL_INTERVAL_SECONDS)
            on_poll()
            if future.status != "finished":
                self.check_workers()
            if future.status in ("finished", "error", "cancelled"):
                # Fetching a lost result blocks forever, but a large one is slow, so back off.
                try:
                    return future.result(fetch_timeout)
                except TimeoutError:
                    if future.status == "error":
                        raise
                    fetch_timeout *= 2
