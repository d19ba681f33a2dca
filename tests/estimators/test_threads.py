"""Thread count does not change results, threads work after a fork, and SIGINT cancels a fit."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from sapwood import C50Classifier, CARTClassifier, CARTRegressor, M5Regressor
from sapwood._common.threads import get_n_threads
from sapwood._training import scheduler
from tests.assertions import assert_arrays_identical, assert_trees_equal
from tests.datasets import make_numeric_dataset
from tests.estimators.estimator_cases import (
    ESTIMATOR_FACTORIES,
    VARIANT_FACTORIES,
    parametrize_classifiers,
    parametrize_estimators,
    parametrize_variants,
)

requires_posix = pytest.mark.skipif(os.name != "posix", reason="It needs fork or POSIX signals.")


@pytest.fixture
def low_parallel_thresholds(monkeypatch):
    """Lower the size thresholds, so that small tables use feature parallelism and work stealing."""
    monkeypatch.setattr("sapwood._common.threads.MIN_THREADED_VALUES", 100)
    monkeypatch.setattr(scheduler, "_MIN_PARALLEL_NODE_SIZE", 2_000)
    monkeypatch.setattr(scheduler, "_WORK_BATCH_SIZE", 1_000)


def assert_thread_count_invariant(model, X, y, weights=None, thread_counts=(2, 3, 7)):
    tree = model.set_params(n_jobs=1).fit(X, y, weights).tree_
    predictions = model.predict(X)
    assert tree.node_count > 1
    for n_jobs in thread_counts:
        assert_trees_equal(model.set_params(n_jobs=n_jobs).fit(X, y, weights).tree_, tree)
        assert_arrays_identical(model.predict(X), predictions)


@pytest.mark.parametrize("model", [CARTClassifier(), CARTRegressor()], ids=repr)
def test_feature_parallel_growth_matches_serial_at_default_thresholds(model):
    X, y = make_numeric_dataset(
        model, 2 * scheduler._MIN_PARALLEL_NODE_SIZE // 40, 40, missing_fraction=0.01
    )
    assert_thread_count_invariant(model.set_params(min_samples_leaf=5), X, y, thread_counts=[3])


@parametrize_variants
@pytest.mark.usefixtures("low_parallel_thresholds")
@pytest.mark.parametrize("input_kind", ["dense", "weights and missing", "levels", "sparse"])
def test_tree_is_invariant_to_thread_count_for_every_estimator(make_estimator, input_kind):
    model = make_estimator(categorical_features=[1, 3] if input_kind == "levels" else None)
    X, y = make_numeric_dataset(
        model, 1200, 7, missing_fraction=0 if input_kind == "dense" else 0.05
    )
    weights = (
        np.random.default_rng(0).random(len(y)) if input_kind == "weights and missing" else None
    )
    if input_kind == "sparse":
        X = sparse.csr_array(np.where(np.abs(X) < 0.7, 0, X))
    assert_thread_count_invariant(model, X, y, weights)


@pytest.mark.usefixtures("low_parallel_thresholds")
@pytest.mark.parametrize(
    "model",
    [
        CARTClassifier(criterion="entropy", class_weight="balanced"),
        CARTClassifier(max_leaf_nodes=40),
        CARTClassifier(max_features=2, random_state=0),
        CARTClassifier(splitter="random", random_state=0),
        CARTRegressor(criterion="absolute_error", max_depth=6),
        CARTRegressor(criterion="poisson"),
        CARTRegressor(ccp_alpha=0.001),
        CARTRegressor(monotonic_cst=[0, 1, 0, -1, 0, 0, 1]),
    ],
    ids=repr,
)
def test_tree_is_invariant_to_thread_count_for_every_option(model):
    X, y = make_numeric_dataset(model, 1500, 7, missing_fraction=0.05)
    assert_thread_count_invariant(model, X, np.abs(y))


@parametrize_variants
@pytest.mark.usefixtures("low_parallel_thresholds")
def test_concurrent_first_predictions_are_correct(make_estimator):
    X, y = make_numeric_dataset(make_estimator(), 1000, missing_fraction=0.05)
    expected = make_estimator().fit(X, y).predict(X)
    model, barrier = make_estimator(n_jobs=2).fit(X, y), threading.Barrier(4)

    def predict_batches(start):
        barrier.wait()
        return [model.predict(X[start:]) for _ in range(5)], model.predict_one(X[start])

    with ThreadPoolExecutor(4) as pool:
        for start, (batches, single_prediction) in enumerate(pool.map(predict_batches, range(4))):
            assert single_prediction == pytest.approx(expected[start], rel=1e-12)
            for batch in batches:
                assert_arrays_identical(batch, expected[start:])


@parametrize_estimators
def test_concurrent_fits_on_one_table_give_equal_trees(make_estimator):
    X, y = make_numeric_dataset(make_estimator(), 1000, missing_fraction=0.05)
    with ThreadPoolExecutor(4) as pool:
        for model in pool.map(lambda _: make_estimator().fit(X, y), range(4)):
            assert_trees_equal(model.tree_, make_estimator().fit(X, y).tree_)


@requires_posix
@parametrize_estimators
@pytest.mark.usefixtures("low_parallel_thresholds")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_process_fits_and_predicts_with_threads(make_estimator):
    X, y = make_numeric_dataset(make_estimator(), 1000)
    expected = make_estimator(n_jobs=2).fit(X, y).predict(X)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_arrays_identical(
            make_estimator(n_jobs=2).fit(X, y).predict(X), expected
        ),
        daemon=True,
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def assert_sigint_cancels_fit(model, X, y, delay):
    """Send SIGINT after `delay` seconds of CPU time, which does not depend on system load."""
    tree, threads = model.fit(X[:50], y[:50]).tree_, set(threading.enumerate())
    gc.collect()  # Python discards a KeyboardInterrupt raised in another test's finalizer.
    signal_time = time.process_time() + delay

    def send_sigint():
        while time.process_time() < signal_time:
            time.sleep(0.001)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    def fit_with_signal():
        signal_thread.start()
        try:
            model.fit(X, y)
        finally:
            signal_thread.join()  # Otherwise a late signal could abort the test session.

    signal_thread = threading.Thread(target=send_sigint)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            fit_with_signal()
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert time.process_time() - signal_time < 1
    assert model.tree_ is tree
    # A thread whose start() was interrupted cannot be joined, and exits on its own.
    deadline = time.monotonic() + 10
    while set(threading.enumerate()) - threads and time.monotonic() < deadline:
        time.sleep(0.001)
    assert set(threading.enumerate()) <= threads


@requires_posix
@parametrize_estimators
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_sigint_cancels_a_fit_and_leaves_the_estimator_unchanged(make_estimator, n_jobs):
    rng = np.random.default_rng(0)
    X = rng.random((600_000, 10), np.float32)
    y = (X.sum(axis=1) * 3).astype(int)  # Every algorithm grows a large tree for this.
    assert_sigint_cancels_fit(make_estimator(n_jobs=n_jobs), X, y, delay=0.04)


@requires_posix
@pytest.mark.parametrize(
    "model",
    [
        CARTClassifier(n_jobs=1),
        CARTClassifier(n_jobs=2),
        CARTClassifier(max_leaf_nodes=10**6),
        CARTRegressor(criterion="absolute_error"),
    ],
    ids=repr,
)
def test_sigint_cancels_a_quadratic_time_fit(model):
    x = np.arange(400_000)  # Each split separates one row.
    assert_sigint_cancels_fit(model, x[:, None], x % 2, delay=0.15)


@requires_posix
@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("option", [{"trials": 100}, {"use_rules": True}], ids=str)
def test_sigint_cancels_boosting_and_rule_induction(option, n_jobs):
    X = np.random.default_rng(0).random((200_000, 6), np.float32)
    y = (X.sum(axis=1) * 3).astype(int)
    start_time = time.process_time()
    C50Classifier(n_jobs=n_jobs).fit(X, y)  # Time one tree, to send the signal after it.
    delay = 1.5 * (time.process_time() - start_time)
    assert_sigint_cancels_fit(C50Classifier(n_jobs=n_jobs, **option), X, y, delay)


@requires_posix
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_sigint_cancels_linear_model_fitting(n_jobs):
    rng = np.random.default_rng(0)  # Growth is fast, but the tree tests thousands of indicators.
    X, y = rng.integers(4000, size=(40_000, 1)), rng.normal(size=40_000)
    model = M5Regressor(categorical_features=[0], n_jobs=n_jobs)
    assert_sigint_cancels_fit(model, X, y, delay=0.2)


@pytest.mark.parametrize("value", ["1", "1,1", " 1, 4"])
def test_omp_num_threads_may_list_nested_counts(monkeypatch, value):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert get_n_threads(None, 10**9) == 1


def test_fit_and_predict_work_after_the_main_thread_has_ended():
    script = """
import threading
import numpy as np
from sapwood import CARTRegressor

def fit_after_main():
    threading.main_thread().join()
    X = np.random.default_rng(0).random((100_000, 3))
    print(CARTRegressor(n_jobs=2).fit(X, X[:, 0]).score(X, X[:, 0]))

threading.Thread(target=fit_after_main).start()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "1.0\n", result.stderr


def test_writing_the_data_during_fit_never_crashes():
    command = [sys.executable, "-m", "tests.estimators.fit_during_writes", "6"]
    root = Path(__file__).parents[2]
    result = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=120)
    assert result.stdout.split() == list(ESTIMATOR_FACTORIES | VARIANT_FACTORIES), result.stderr


@parametrize_classifiers
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_sigint_cancels_a_fit_of_many_levels_and_classes(make_estimator):
    rng = np.random.default_rng(0)
    X, y = rng.integers(5000, size=(60_000, 2)), rng.integers(3000, size=60_000)
    assert_sigint_cancels_fit(make_estimator(categorical_features=[0, 1]), X, y, delay=0.1)


def test_sigint_while_the_tree_is_flattened_does_not_crash():
    script = """
import threading
import numpy as np
from sapwood import CARTRegressor
from sapwood._common.threads import Pool

def interrupt_flatten(pool, work, tasks, run=Pool.map):
    if getattr(work, "__name__", "") != "write_arrays":
        return run(pool, work, tasks)
    threading.Timer(0.2, work, [["splits", "statistics"]]).start()  # Simulate a running worker.
    raise KeyboardInterrupt

Pool.map = interrupt_flatten
X = np.random.default_rng(0).random((300_000, 2))
try:
    CARTRegressor(n_jobs=2).fit(X, X.sum(axis=1))
except KeyboardInterrupt:
    print("interrupted")
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "interrupted\n"), result.stderr
