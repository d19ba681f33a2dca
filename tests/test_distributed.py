"""`sapwood.distributed.fit` on a local Dask cluster."""

import logging
import os
import threading
import time
from unittest.mock import patch

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone
from sklearn.tree import DecisionTreeRegressor

import sapwood
from sapwood import CARTClassifier, CARTRegressor
from sapwood._distributed import shard_actor, worker_monitor
from tests.assertions import assert_trees_equal

N_WORKERS = 2


@pytest.fixture(scope="module")
def cluster():
    with (
        patch.dict(os.environ),
        LocalCluster(
            n_workers=N_WORKERS,
            threads_per_worker=2,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit="4GB",
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(N_WORKERS)
        yield client


def make_regression_dataset(n_rows=600, n_features=7):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features)).astype(np.float32)
    return X, X[:, 0] * X[:, -1] + X[:, n_features // 2] + rng.normal(size=n_rows)


def make_mixed_frame(n_rows=900):
    """Return a frame sorted by town, so that the partitions have different levels."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "income": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows)),
            "town": np.sort(rng.choice(list("abcdefgh"), n_rows))[::-1],
            "children": pd.array(rng.choice([0, 1, 2, None], n_rows), "Int64"),
            "size": pd.Categorical(rng.choice(["S", "M", "L"], n_rows), ["S", "M", "L"], True),
            "owns": rng.random(n_rows) < 0.5,
            "since": pd.to_datetime(rng.integers(10**9, size=n_rows), unit="s"),
            "note": pd.array([None] * (n_rows - 50) + ["late", "early"] * 25, "str"),
            "weight": rng.integers(3, size=n_rows) / 3,
        }
    )
    score = frame["income"].fillna(1) + frame["town"].isin(list("bcg")) + frame["size"].cat.codes
    frame["label"] = np.where(frame["note"] == "late", "late", np.where(score > 1.5, "yes", "no"))
    return frame


def assert_matches_local_fit(model, X, y, weights=None, **options):
    local = clone(model).fit(*dask.compute(X, y, weights))
    assert sapwood.distributed.fit(model, X, y, sample_weight=weights, **options) is model
    assert model.__getstate__().keys() == local.__getstate__().keys()
    assert model.schema_ == local.schema_
    assert_trees_equal(model.tree_, local.tree_)
    for name in "classes_", "cp_table_":
        assert repr(getattr(model, name, None)) == repr(getattr(local, name, None))


def wait_until_cluster_is_empty(client):
    deadline = time.monotonic() + 10
    while state := sum(client.run(lambda: len(shard_actor._ACTORS)).values()) or client.who_has():
        assert time.monotonic() < deadline, state
        time.sleep(0.02)


@pytest.mark.parametrize("chunks", [(7_000, -1), (-1, 1)])
def test_dask_array_gives_the_local_tree(client, chunks):
    X, y = make_regression_dataset(25_000)
    model = CARTRegressor(max_depth=7, min_samples_leaf=0.001, ccp_alpha=1e-3)
    X, y = da.from_array(X, chunks), da.from_array(y, 9_999)
    assert_matches_local_fit(model, X, y, client=client)
    wait_until_cluster_is_empty(client)


def test_parquet_with_partition_specific_levels_gives_the_local_tree(client, tmp_path):
    frame = make_mixed_frame()
    for i, start in enumerate(range(0, len(frame), 300)):
        partition = frame[start : start + 300]
        partition = partition.assign(city=partition["town"].astype("category"))
        partition.to_parquet(tmp_path / f"{i}.parquet")
    table = dd.read_parquet(tmp_path)
    X = table.drop(columns=["label", "weight"])
    model = CARTClassifier(categorical_features=["children"], class_weight="balanced")
    assert_matches_local_fit(model, X, table["label"], table["weight"])
    assert model.schema_.features[-1].levels == tuple("abcdefgh")
    predicted = X.map_partitions(
        lambda partition: pd.Series(model.predict(partition), partition.index),
        meta=("label", object),
    )
    np.testing.assert_array_equal(predicted.compute(), model.predict(X.compute()))


def test_cp_priors_and_costs_give_the_local_tree(client):
    frame = make_mixed_frame()
    model = CARTClassifier(cp=0.01, priors=[0.2, 0.4, 0.4], costs={("yes", "no"): 3})
    X = dd.from_pandas(frame.drop(columns="label"), 4)
    assert_matches_local_fit(model, X, frame["label"].tolist(), frame["weight"].to_numpy())


def test_rows_stay_aligned_with_targets_after_a_shuffle(client):
    X, _ = make_regression_dataset()
    frame = pd.DataFrame(X).add_prefix("x").assign(y=X[:, 3] > 0, key=np.arange(len(X)) % 50)
    table = dd.from_pandas(frame, 6).shuffle("key")
    model = sapwood.distributed.fit(CARTClassifier(), table.drop(columns="y"), table["y"])
    assert model.tree_.feature.tolist() == [3, -2, -2]


def test_empty_partitions_and_unknown_lengths_give_the_local_tree(client):
    X, y = make_regression_dataset()
    table = dd.from_pandas(pd.DataFrame(X).assign(y=y, row=range(len(y))), 5)
    table = table[table["row"] > 250]
    model = CARTRegressor(max_depth=3)
    assert_matches_local_fit(model, table[[0, 1, 6]], table[["y", "row"]])
    assert_matches_local_fit(model, table[[0, 1, 6]].values, table["y"].values)


@pytest.mark.parametrize(("n_features", "categorical_features"), [(1, None), (3, [2])])
def test_booleans_and_fewer_columns_than_workers_give_the_local_tree(
    client, n_features, categorical_features
):
    X, y = make_regression_dataset(n_features=n_features)
    model = CARTRegressor(categorical_features=categorical_features)
    assert_matches_local_fit(model, da.from_array(X > 0, 200), y)


def test_masked_values_are_missing(client):
    X, y = make_regression_dataset()
    masked = da.ma.masked_less(da.from_array(X, 200), -1)
    assert_matches_local_fit(CARTRegressor(max_depth=3), masked, y)


def test_map_blocks_predicts_and_verbose_shows_progress(client, capsys):
    X, y = make_regression_dataset()
    blocks = da.from_array(X, (250, -1))
    model = sapwood.distributed.fit(CARTClassifier(max_depth=2, verbose=True), blocks, y > 0)
    assert "100%" in capsys.readouterr().err
    labels = blocks.map_blocks(model.predict, drop_axis=1, meta=model.classes_)
    probabilities = blocks.map_blocks(
        model.predict_proba, chunks=(blocks.chunks[0], 2), meta=np.eye(0)
    )
    np.testing.assert_array_equal(labels, model.predict(X))
    np.testing.assert_array_equal(probabilities, model.predict_proba(X))


def test_invalid_data_raises_the_local_error_and_releases_cluster_memory(client):
    X, y = make_regression_dataset()
    model = CARTClassifier()
    with pytest.raises(ValueError, match="continuous"):
        sapwood.distributed.fit(model, da.from_array(X, 200), y)
    with pytest.raises(ValueError, match="Number of labels=599"):
        sapwood.distributed.fit(model, da.from_array(X, 200), y[1:] > 0)
    X[-1, 5] = np.inf
    with pytest.raises(ValueError, match="infinity in column 'x5'") as error_info:
        sapwood.distributed.fit(model, da.from_array(X, 200), y > 0)
    assert error_info.traceback
    assert not hasattr(model, "tree_")
    wait_until_cluster_is_empty(client)


@pytest.mark.parametrize(
    "option",
    [
        {"max_leaf_nodes": 8},
        {"cv": 3},
        {"prune": "1se"},
        {"missing": "surrogate"},
        {"splitter": "random"},
        {"max_features": 2},
        {"monotonic_cst": np.ones(7)},
        {"max_depth": -1},
        {"n_jobs": 0},
        {"categorical_features": [7]},
    ],
)
def test_unsupported_options_raise_before_using_the_client(option):
    X, y = make_regression_dataset()
    with pytest.raises(ValueError, match=next(iter(option))):
        sapwood.distributed.fit(CARTRegressor(**option), da.from_array(X), y, client="unused")


@pytest.mark.parametrize(
    ("model", "X", "error", "message"),
    [
        (DecisionTreeRegressor(), da.ones((4, 2)), TypeError, "DecisionTreeRegressor"),
        (CARTRegressor(), np.ones((4, 2)), TypeError, "Dask array"),
        (CARTRegressor(), da.ones(4), ValueError, "two dimensions"),
        (CARTRegressor(), da.ones((2**30, 2)), ValueError, "limit"),
    ],
)
def test_unsupported_estimators_and_tables_raise(model, X, error, message):
    with pytest.raises(error, match=message):
        sapwood.distributed.fit(model, X, np.ones(4), client="unused")


def test_persistently_paused_worker_raises_memory_error(client, monkeypatch):
    def set_pause_fraction(fraction, dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = fraction

    monkeypatch.setattr(worker_monitor, "_PAUSE_TIMEOUT_SECONDS", 0.1)
    X, y = make_regression_dataset()
    workers = [max(client.nthreads())]
    client.run(set_pause_fraction, 1e-6, workers=workers)
    try:
        while client.scheduler_info()["workers"][workers[0]]["status"] != "paused":
            time.sleep(0.02)
        with pytest.raises(MemoryError, match="paused at its memory limit"):
            sapwood.distributed.fit(CARTRegressor(), da.from_array(X), y)
    finally:
        client.run(set_pause_fraction, 0.8, workers=workers)


def test_killed_worker_raises_promptly_and_the_next_fit_succeeds(client):
    worker_process = psutil.Process(max(client.run(os.getpid).items())[1])

    def is_growing():
        actors = shard_actor._ACTORS.values()
        return any(len(getattr(actor, "_work_by_depth", ())) > 3 for actor in actors)

    def kill_while_growing():
        while not all(client.run(is_growing).values()):
            time.sleep(0.02)
        worker_process.kill()

    rows = np.arange(3000)  # The tree's depth is the row count: the fit would take over a minute.
    start_time = time.monotonic()
    threading.Thread(target=kill_while_growing, daemon=True).start()
    with pytest.raises(RuntimeError, match="was lost"):
        sapwood.distributed.fit(CARTClassifier(), da.stack([da.asarray(rows)] * 3, 1), rows % 2)
    assert time.monotonic() - start_time < 30
    X, y = make_regression_dataset()
    assert_matches_local_fit(CARTRegressor(max_depth=2), da.from_array(X, 200), y)


def test_without_a_client_a_temporary_cluster_is_used(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    X, y = make_regression_dataset(n_features=1)
    with dask.config.set(scheduler="synchronous"):
        assert_matches_local_fit(CARTRegressor(max_depth=2), da.from_array(X, 200), y)
    with pytest.raises(ValueError, match="No clients"):
        Client.current()
    assert "OMP_NUM_THREADS" not in os.environ


def test_many_levels_give_the_local_tree_and_warnings(client):
    frame = make_mixed_frame()
    ids = [f"u{k}" for k in range(900)]
    X = frame.drop(columns=["label", "weight"]).assign(id=ids, empty=np.nan)
    y = frame["label"].set_axis(frame.index[::-1])
    model = CARTClassifier(costs={("yes", "absent"): 2})
    with pytest.warns(sapwood.DataWarning) as expected:
        local = clone(model).fit(X, y)
    with pytest.warns(sapwood.DataWarning) as actual:
        sapwood.distributed.fit(model, dd.from_pandas(X, 3), y, client)
    assert [str(item.message) for item in actual] == [str(item.message) for item in expected]
    assert len(actual) == 3
    assert model.schema_ == local.schema_
    assert_trees_equal(model.tree_, local.tree_)


def test_sigint_cancels_the_running_step_on_the_workers(client, monkeypatch):
    def count_running_steps(dask_worker):
        return sum(
            str(task.key).startswith("sapwood-initialize_root")
            for task in dask_worker.state.executing | dask_worker.state.long_running
        )

    def interrupt_once_running(self, future, on_poll=lambda: None):
        def raise_if_running():
            if sum(client.run(count_running_steps).values()):
                raise KeyboardInterrupt

        return wait_for(self, future, raise_if_running)

    wait_for = worker_monitor.WorkerMonitor.wait_for
    monkeypatch.setattr(worker_monitor.WorkerMonitor, "wait_for", interrupt_once_running)
    rng = np.random.default_rng(0)  # At the root, each column has 2**23 splits of 1,000 classes.
    X, y = rng.integers(24, size=(20_000, 40)), rng.integers(1000, size=20_000)
    model = CARTClassifier(categorical_features=range(40), max_exhaustive_levels=24)
    with pytest.raises(KeyboardInterrupt):
        sapwood.distributed.fit(model, da.from_array(X), y, client)
    deadline = time.monotonic() + 20
    while sum(client.run(count_running_steps).values()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
