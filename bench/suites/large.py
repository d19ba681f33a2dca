"""Large tables, in one process and on Dask. Needs Linux, 24 GiB and 7 GB of temporary files."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from math import log
from typing import Any, NamedTuple

import numpy as np

import sapwood
from bench import datasets
from bench.case import (
    Case,
    CaseGroup,
    CustomWorkload,
    Implementation,
    RunContext,
    Target,
    TimerCallback,
    Workload,
    make_constant_baseline,
    scale_workload,
)
from bench.datasets import compute_target, format_count, make_block, make_continuous, prefault_pages
from bench.estimators import (
    SAPWOOD,
    make_sapwood_estimator,
    read_peak_memory,
    reset_peak_memory,
    summarize_model,
)
from bench.suites.cart import MEMORY_BOUND
from tests.conformance.datasets import Dataset, TableCatalog, add_missing_values

_TASKS = {"2 classes": True, "regression": False}
_MAX_CACHE_SLOWDOWN = 1.5  # The allowance for cache misses on ten times the rows.
_N_PARTITIONS = 20
_WORKER_MEMORY_LIMIT = 2e9
# Substrings of the keys of the tasks whose results are split messages, as opposed to table chunks.
_SPLIT_TASK_KEYS = ("-initialize_root", "-descend", "select_split_messages")


def make_groups(catalog: TableCatalog) -> Iterator[CaseGroup]:
    fits = [(f"50M × 20 {task} depth 12", _make_mapped(50_000_000, task), 12) for task in _TASKS]
    fits += [(f"10M × 20 {task} full", _make_mapped(10_000_000, task), None) for task in _TASKS]
    wide = datasets.make_mapped_uint8(1_100_000, 2_000).pipe(prefault_pages)
    fits.append(("1.1M × 2,000 uint8, over 2³¹ values", wide, None))
    cases = [Case(name, spec, {"max_depth": depth}, threads=(2,)) for name, spec, depth in fits]
    yield CaseGroup("fit", "Fitting large memory-mapped tables", cases)

    cases = [replace(case, operation="memory") for case in cases]
    targets = [Target([MEMORY_BOUND], max_slowdown=1, n_threads=2, is_worst_case=True)]
    title = "Peak memory of large fits, beyond the input and the tree"
    yield CaseGroup("memory", title, cases, [MEMORY_BOUND], targets, unit="bytes")
    yield from (_make_visits(), _make_growth(), _make_cluster(), _make_cluster_bytes())


def _make_mapped(n_rows: int, task: str) -> datasets.DatasetSpec:
    return datasets.make_mapped(n_rows, _TASKS[task]).pipe(prefault_pages)


def _prepare_per_visit(context: RunContext) -> Workload:
    """Measure seconds per billion visits. A visit is one row of one feature at one node."""

    def count_visits(model: Any) -> float:
        tree = model.tree_
        return tree.n_node_samples[tree.left >= 0].sum(dtype=float) * model.n_features_in_

    return scale_workload(SAPWOOD.prepare(context), lambda model: 1e9 / count_visits(model))


def _make_visits() -> CaseGroup:
    subject, cases = Implementation("sapwood", _prepare_per_visit, "each"), []
    for task in _TASKS:
        baselines = [subject.make_variant("1M rows", data=_make_mapped(1_000_000, task))]
        for depth, params in {"depth 12": {"max_depth": 12}, "full": {}}.items():
            name, spec = f"{task} {depth}", _make_mapped(10_000_000, task)
            cases.append(Case(name, spec, params, "fit", "CART", (1, 2), baselines, subject))
    target = Target(baselines, max_slowdown=_MAX_CACHE_SLOWDOWN, is_worst_case=True)
    title = "Time per billion visits at 10,000,000 × 20, sorting included"
    return CaseGroup("visits", title, cases, targets=[target, replace(target, n_threads=2)])


def _prepare_extrapolation(context: RunContext) -> Workload:
    n_rows = len(context.data.X)
    return scale_workload(SAPWOOD.prepare(context), lambda _: 10 * log(10 * n_rows) / log(n_rows))


def _make_growth() -> CaseGroup:
    baseline = Implementation("n log n from a tenth of the rows", _prepare_extrapolation, "each")
    regression, binary = (
        partial(make_continuous, n_classes=0),
        partial(make_continuous, n_classes=2),
    )

    def make_missing(n_rows: int) -> datasets.DatasetSpec:
        return binary(n_rows).pipe(add_missing_values, 0.15)

    cases = []
    for label, n_rows, make_spec, algorithm, params in [
        ("M5", 500_000, regression, "M5", {}),
        ("C4.5 15% missing", 500_000, make_missing, "C45", {}),
        ("C5.0 15% missing", 500_000, make_missing, "C50", {}),
        ("C4.5", 2_000_000, binary, "C45", {}),
        ("C5.0", 2_000_000, binary, "C50", {}),
        ("C5.0 rules", 500_000, binary, "C50", {"use_rules": True}),
        ("surrogates 15% missing", 2_000_000, make_missing, "CART", {"missing": "surrogate"}),
        ("predict, full tree", 2_000_000, lambda n: regression(n, n_test=n), "CART", {}),
    ]:
        name, operation = (
            f"{label} {format_count(n_rows)}",
            "predict" if "predict" in label else "fit",
        )
        baselines = [baseline.make_variant(baseline.name, data=make_spec(n_rows // 10))]
        cases.append(Case(name, make_spec(n_rows), params, operation, algorithm, (2,), baselines))
    target = Target([baseline], max_slowdown=_MAX_CACHE_SLOWDOWN, n_threads=2, is_worst_case=True)
    return CaseGroup("growth", "Scaling with the number of rows", cases, targets=[target])


def _start_cluster(n_workers: int, memory_limit: float | None = None) -> Any:
    """Return the client of local one-thread workers, which have imported all that a fit needs."""
    import dask.array as da
    from distributed import Client

    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": logging.ERROR,
    }
    client = Client(n_workers=n_workers, threads_per_worker=1, memory_limit=memory_limit, **options)
    sapwood.distributed.fit(sapwood.CARTRegressor(), da.eye(n_workers), np.ones(n_workers), client)
    return client


def _make_cluster_fit(context: RunContext, client: Any, X: Any, y: Any) -> Workload:
    return Workload(
        lambda: sapwood.distributed.fit(make_sapwood_estimator(context), X, y, client),
        partial(summarize_model, context.data),
    )


def _prepare_from_array(context: RunContext) -> Workload:
    """Fit row blocks that are already in the workers' memory."""
    import dask.array as da

    client, arrays = _start_cluster(context.n_threads), []
    for array in context.data.X, context.data.y:
        blocks = np.array_split(np.asarray(array), _N_PARTITIONS)
        pairs = zip(client.scatter(blocks, hash=False), map(np.shape, blocks), strict=True)
        arrays.append(da.concatenate([da.from_delayed(*pair, array.dtype) for pair in pairs]))
    return _make_cluster_fit(context, client, *arrays)


def _prepare_from_parquet(context: RunContext) -> Workload:
    """Fit Dask frames whose Parquet files are read during the timed call."""
    import dask.dataframe as dd

    frame, directory = (
        datasets.to_pandas(context.data).X.assign(y=context.data.y),
        context.output_directory,
    )
    for index, rows in enumerate(np.array_split(np.arange(len(frame)), _N_PARTITIONS)):
        frame.iloc[rows].to_parquet(directory / f"{index:02}.parquet", use_dictionary=False)
    table, client = dd.read_parquet(directory / "*.parquet"), _start_cluster(context.n_threads)
    return _make_cluster_fit(context, client, table.drop(columns="y"), table["y"])


def _make_cluster() -> CaseGroup:
    sources, cases = {"array": _prepare_from_array, "Parquet": _prepare_from_parquet}, []
    for task, source in product(_TASKS, sources):
        subject = Implementation("sapwood", sources[source], required_modules=("distributed",))
        name, spec = f"{source} {task}", _make_mapped(5_000_000, task)
        cases.append(Case(name, spec, {"max_depth": 10}, threads=(2,), implementation=subject))
    baselines = [SAPWOOD.make_variant("one process")]
    targets = [Target(baselines, max_slowdown=3, n_threads=2, is_worst_case=True)]
    title = "Fitting 5,000,000 × 20 to depth 10 on Dask, with one worker per thread"
    return CaseGroup("cluster", title, cases, baselines, targets)


class _LazyTable(NamedTuple):
    """The description of a table that only the workers generate."""

    n_rows: int
    n_features: int
    dtype: str
    is_classification: bool

    def count_bytes(self) -> int:
        return self.n_rows * self.n_features * np.dtype(self.dtype).itemsize

    def make_dask_arrays(self) -> tuple[Any, Any]:
        import dask.array as da

        n_blocks = self.count_bytes() // 20_000_000
        shape, dtype = (self.n_rows // n_blocks, self.n_features), self.dtype
        X = da.arange(1, n_blocks + 1, chunks=1)[:, None].map_blocks(
            lambda seed: make_block(seed.item(), *shape, dtype),
            chunks=shape,
            meta=np.empty((0, 0), dtype),
        )
        return X, X.map_blocks(
            compute_target, self.is_classification, drop_axis=1, meta=np.empty(0)
        )


@datasets.defer
def _make_lazy_dataset(table: _LazyTable) -> Dataset:
    X_test = make_block(0, 10_000, table.n_features, table.dtype)
    y_test = compute_target(X_test, table.is_classification)
    return Dataset(table, None, X_test, y_test, table.is_classification)


def _count_received_bytes(dask_worker: Any) -> int:
    return sum(
        transfer["total"]
        for transfer in dask_worker.transfer_incoming_log
        if any(key in str(transfer["keys"]) for key in _SPLIT_TASK_KEYS)
    )


def _prepare_worker_bytes(metric: str, context: RunContext) -> Workload:
    client = _start_cluster(context.n_threads, _WORKER_MEMORY_LIMIT if metric == "peak" else None)
    fit = _make_cluster_fit(context, client, *context.data.X.make_dask_arrays())

    def measure_bytes(timer_callback: TimerCallback) -> tuple[float, Any]:
        initial_bytes = client.run(reset_peak_memory)
        _, model = fit.measure(timer_callback)
        peak_bytes = client.run(read_peak_memory)
        metrics = {
            "peak": max(peak_bytes.values()),
            "added": max(peak_bytes[worker] - initial_bytes[worker] for worker in peak_bytes),
            "transferred": sum(client.run(_count_received_bytes).values()) / model.get_depth(),
        }
        if not metrics["transferred"]:
            raise RuntimeError(
                f"no transfer has a task key that contains one of {_SPLIT_TASK_KEYS}"
            )
        return metrics[metric], model

    return CustomWorkload(measure_bytes, fit.summarize, is_repeatable=False)


def _make_cluster_bytes() -> CaseGroup:
    binary, regression = (_LazyTable(5_000_000, 20, "float32", flag) for flag in (True, False))
    wide = _LazyTable(1_500_000, 200, "float64", True)
    limit, cases = make_constant_baseline("memory_limit", lambda X: _WORKER_MEMORY_LIMIT), []
    for label, table, n_workers, metric in [
        ("memory added to a worker, 5M × 20 2 classes", binary, 2, "added"),
        ("memory added to a worker, 5M × 20 regression", regression, 2, "added"),
        ("memory added to a worker, 5M × 20 regression", regression, 4, "added"),
        ("transferred per depth, 5M × 20", binary, 2, "transferred"),
        ("transferred per depth, 5M × 20", binary, 4, "transferred"),
        ("peak of a limited worker, 1.5M × 200 float64", wide, 4, "peak"),
    ]:
        prepare = partial(_prepare_worker_bytes, metric)
        subject = Implementation("sapwood", prepare, required_modules=("distributed",))
        case = Case(f"{label}, {n_workers} workers", _make_lazy_dataset(table), {"max_depth": 10})
        baselines = [limit] if metric == "peak" else []
        cases.append(
            replace(case, threads=(n_workers,), baselines=baselines, implementation=subject)
        )
    baselines = [make_constant_baseline("table size", _LazyTable.count_bytes)]
    targets = [Target([limit], max_slowdown=1, n_threads=4, is_worst_case=True)]
    title = "Bytes in a fit to depth 10 on Dask, with one worker per thread"
    return CaseGroup("cluster_bytes", title, cases, baselines, targets, unit="bytes")
