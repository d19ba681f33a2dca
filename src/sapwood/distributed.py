"""Fit CART on a Dask cluster, and get the same tree as a local fit."""

from contextlib import ExitStack
from typing import Any

from sapwood._common.extras import import_extra
from sapwood._common.progress import Progress
from sapwood._common.threads import get_n_threads
from sapwood._estimators.base_cart import BaseCART

__all__ = ["fit"]

# Parameters that need more than one exchange per depth, with the values that disable them.
_UNSUPPORTED_PARAMETERS = {
    "max_leaf_nodes": None,
    "cv": None,
    "prune": None,
    "missing": "learn",
    "splitter": "best",
    "max_features": None,
    "monotonic_cst": None,
}


def _check_estimator(estimator: Any) -> None:
    """Validate `estimator` before any data is transferred."""
    if not isinstance(estimator, BaseCART):
        raise TypeError(
            "sapwood.distributed.fit takes a CARTClassifier or a CARTRegressor, got "
            f"{type(estimator).__name__}."
        )
    parameters = estimator.get_params()
    unsupported = [
        f"{name}={parameters[name]!r}"
        for name, default in _UNSUPPORTED_PARAMETERS.items()
        if not (isinstance(parameters[name], type(default)) and parameters[name] == default)
    ]
    if unsupported:
        raise ValueError(f"sapwood.distributed.fit does not support {', '.join(unsupported)}.")
    get_n_threads(estimator.n_jobs, 0)
    Progress(estimator.verbose)


def fit[Estimator: BaseCART](
    estimator: Estimator, X: Any, y: Any, client: Any = None, *, sample_weight: Any = None
) -> Estimator:
    """Fit a CART estimator on a table distributed over a Dask cluster. Needs the extra `dask`.

    Each worker gets a range of whole columns, y and the weights, and sorts its columns once. After
    that the workers exchange only their best splits and one bit per row, once per depth.

    Parameters
    ----------
    estimator : CARTClassifier or CARTRegressor
        It is fitted in place. Its `n_jobs` limits the threads on each worker.
    X : Dask array or Dask DataFrame of shape (n_rows, n_features)
    y : Dask array, series or frame, or an array-like in memory
        Its rows are matched with those of X by position, however they are partitioned.
    client : distributed.Client, optional
        By default the current client or, if there is none, a cluster of processes on this
        machine that lasts for the call.
    sample_weight : Dask array or series, or an array-like in memory, optional

    Returns
    -------
    estimator
        In the state that `estimator.fit` produces from the computed X, y and weights.

    Raises
    ------
    ValueError
        Before any work, if `max_leaf_nodes`, `cv`, `prune`, `missing="surrogate"`,
        `splitter="random"`, `max_features` or `monotonic_cst` is set.
    RuntimeError
        If a worker is lost, together with its columns.
    MemoryError
        If Dask pauses a worker because of memory pressure, and it does not resume.
    """
    _check_estimator(estimator)
    distributed = import_extra("distributed", "dask")
    from sapwood._distributed.coordinator import Job, run_job
    from sapwood._distributed.local_cluster import start_local_client

    config, options = estimator._make_config(), estimator._run_options
    job = Job(config, options, estimator.categorical_features, X, y, sample_weight)
    with ExitStack() as stack:
        try:
            client = client or distributed.get_client()
        except ValueError:
            client = stack.enter_context(start_local_client(job.n_features))
        return estimator._set_fitted_model(*run_job(client, job))
