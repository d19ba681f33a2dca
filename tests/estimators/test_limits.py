"""Memory and size limits raise errors before, or instead of, exhausting memory."""

import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from tests.estimators.estimator_cases import (
    ESTIMATOR_FACTORIES,
    VARIANT_FACTORIES,
    parametrize_classifiers,
    parametrize_estimators,
)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces RLIMIT_AS.")
def test_memory_limit_raises_memory_error_and_the_process_stays_usable():
    # Otherwise glibc would serve a limited fit from memory that earlier fits have freed.
    allocator_environment = {"MALLOC_MMAP_THRESHOLD_": "16384", "MALLOC_ARENA_MAX": "1"}
    result = subprocess.run(
        [sys.executable, "-m", "tests.estimators.fit_with_memory_limit", "20000", "2"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=300,
        env=os.environ | allocator_environment,
    )
    assert (result.returncode, result.stderr) == (0, "")
    failures = json.loads(result.stdout)
    assert len(failures) == 2 * len(ESTIMATOR_FACTORIES | VARIANT_FACTORIES)
    assert min(failures.values()) > 0, failures


def measure_peak_bytes_until_error(model, X, y, message):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            model.fit(X, y)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@parametrize_estimators
@pytest.mark.parametrize(("shape", "unit"), [((2**30, 2), "rows"), ((2, 2**31), "features")])
def test_oversized_table_raises_before_allocating(make_estimator, shape, unit):
    X, y = np.broadcast_to(np.float16(0), shape), np.broadcast_to(0, shape[0])
    assert measure_peak_bytes_until_error(make_estimator(), X, y, f"{unit}, but the limit is") < 1e6


@parametrize_classifiers
@pytest.mark.parametrize(("step", "message"), [(1, "65535 classes"), (0.37, "use a regressor")])
def test_continuous_target_raises_before_the_table_is_sorted(make_estimator, step, message):
    X = np.broadcast_to(np.float32(0), (70_000, 10_000))  # Sorting it would take 2.8 GB.
    assert (
        measure_peak_bytes_until_error(make_estimator(), X, np.arange(len(X)) * step, message) < 5e7
    )
