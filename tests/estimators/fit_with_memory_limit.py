"""Fit every estimator under increasing limits on the address space (`RLIMIT_AS`).

Print each estimator's number of failed fits as JSON. Any error but MemoryError ends the process.
"""

import json
import resource
import sys

import psutil

from tests.assertions import assert_trees_equal
from tests.datasets import make_numeric_dataset
from tests.estimators.estimator_cases import ESTIMATOR_FACTORIES, VARIANT_FACTORIES


def try_fit(extra_bytes, model, X, y):
    _, hard_limit = original_limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(
        resource.RLIMIT_AS, (psutil.Process().memory_info().vms + extra_bytes, hard_limit)
    )
    try:
        model.fit(X, y)
    except MemoryError:
        return False
    finally:
        resource.setrlimit(resource.RLIMIT_AS, original_limits)
    return True


def count_failures(make_estimator, n_jobs, n_rows, growth_factor):
    """Raise the limit until the fit succeeds, check its tree, and return the number of failures."""
    X, y = make_numeric_dataset(make_estimator(), n_rows, 8, missing_fraction=0.05)
    expected = make_estimator(n_jobs=n_jobs, max_depth=8).fit(X, y).tree_
    model, extra_bytes, n_failures = make_estimator(n_jobs=n_jobs, max_depth=8), 0, 0
    while not try_fit(extra_bytes, model, X, y):
        assert not hasattr(model, "tree_")
        extra_bytes, n_failures = int(extra_bytes * growth_factor) + 100_000, n_failures + 1
    assert_trees_equal(model.tree_, expected)
    return n_failures


if __name__ == "__main__":
    n_rows, growth_factor = int(sys.argv[1]), float(sys.argv[2])
    failures = {
        f"{name}, n_jobs={n_jobs}": count_failures(make_estimator, n_jobs, n_rows, growth_factor)
        for n_jobs in (1, 2)
        for name, make_estimator in (ESTIMATOR_FACTORIES | VARIANT_FACTORIES).items()
    }
    print(json.dumps(failures))
