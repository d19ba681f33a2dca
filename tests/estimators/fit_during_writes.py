"""Fit every estimator while another thread overwrites the data; print the name of each.

It runs in its own process, because the failure that it tests for is a crash.
"""

import sys
import threading
import time
from contextlib import suppress

import numpy as np
from sklearn.base import is_classifier

from tests.datasets import make_numeric_dataset
from tests.estimators.estimator_cases import ESTIMATOR_FACTORIES, VARIANT_FACTORIES


def overwrite_until(is_done, X, y, weights, is_y_numeric):
    rng = np.random.default_rng(0)
    while not is_done.is_set():
        X[:] = np.where(
            rng.random(X.shape) < rng.choice([0, 0.3]), np.nan, rng.normal(size=X.shape)
        )
        weights[:] = rng.integers(2, size=len(weights)) * rng.random(len(weights))
        if is_y_numeric:
            y[:] = rng.normal(size=len(y))
        time.sleep(0.001)


def main(n_fits):
    for name, make_estimator in (ESTIMATOR_FACTORIES | VARIANT_FACTORIES).items():
        X, y = make_numeric_dataset(make_estimator(), 4000)
        weights, is_done = np.ones(len(y)), threading.Event()
        arguments = is_done, X, y, weights, not is_classifier(make_estimator())
        writer = threading.Thread(target=overwrite_until, args=arguments, daemon=True)
        writer.start()
        for index in range(n_fits):
            with suppress(ValueError, RuntimeError):
                make_estimator().fit(X, y, weights if index % 3 == 2 else None).predict(X)
        is_done.set()
        writer.join()
        print(name, flush=True)


if __name__ == "__main__":
    sys.setswitchinterval(1e-4)
    main(int(sys.argv[1]))
