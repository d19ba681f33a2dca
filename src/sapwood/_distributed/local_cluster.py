"""A cluster on this machine, for calls without a client."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

from distributed import Client, LocalCluster
from joblib import cpu_count

_MAX_WORKERS = 4  # Each has its own copy of y, so further cores become their threads.


@contextmanager
def start_local_client(n_features: int) -> Iterator[Client]:
    """Start worker processes that listen on loopback only."""
    with (
        # Dask sets OMP_NUM_THREADS=1 in this process, which would slow every later local fit.
        patch.dict(os.environ),
        LocalCluster(
            n_workers=min(max(cpu_count(), 2), n_features, _MAX_WORKERS),
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
