"""Check that ten thousand fits and predictions leak no memory. Needs glibc.

It counts the bytes allocated by malloc and the blocks allocated by Python. Unlike the resident
size, these reveal a leak of a few bytes per fit.
"""

import argparse
import ctypes
import gc
import os
import pickle
import sys
from contextlib import suppress
from itertools import cycle, islice

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone, is_classifier

import sapwood
from sapwood import (
    C45Classifier,
    C50Classifier,
    CARTClassifier,
    CARTRegressor,
    ID3Classifier,
    M5Regressor,
)

MODELS = [
    CARTClassifier(),
    CARTClassifier(criterion="entropy", max_leaf_nodes=9, class_weight="balanced"),
    CARTClassifier(splitter="random", max_features=2, random_state=0),
    CARTRegressor(ccp_alpha=0.01),
    CARTRegressor(criterion="absolute_error"),
    CARTRegressor(criterion="poisson", monotonic_cst=[1, 0, 0, 0]),
    CARTClassifier.rpart(xval=3),
    M5Regressor(),
    ID3Classifier(alpha=0.5),
    C45Classifier(),
    C50Classifier(trials=3, winnow=True, fuzzy=True),
    C50Classifier(use_rules=True),
]
# malloc's minimum block is 32 bytes, so a leak of one block per fit of any single entry of
# `MODELS` exceeds `MAX_LEAKED_BYTES`.
MAX_LEAKED_BYTES, MAX_LEAKED_OBJECTS = 16_000, 200


class MallocInfo(ctypes.Structure):
    _fields_ = (
        ("leading_fields", ctypes.c_size_t * 4),
        ("hblkhd", ctypes.c_size_t),  # Bytes in mmapped blocks.
        ("middle_fields", ctypes.c_size_t * 2),
        ("uordblks", ctypes.c_size_t),  # Bytes in allocated heap blocks.
        ("trailing_fields", ctypes.c_size_t * 2),
    )


def measure_allocations():
    """Return the bytes allocated by malloc, and the number of blocks allocated by Python."""
    gc.collect()
    sys._clear_type_cache()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    info = mallinfo()
    return np.array([info.uordblks + info.hblkhd, sys.getallocatedblocks()])


def make_dataset(rng, input_kind, n_rows):
    X = np.round(rng.normal(size=(n_rows, 4)), 1)
    y = np.abs(X[:, 0] + X[:, 1] * X[:, 2])
    X[rng.random(X.shape) < 0.05] = np.nan
    if input_kind == "frame":
        X = pd.DataFrame(X, columns=list("abcd")).assign(d=rng.choice(list("vwxyz"), n_rows))
    elif input_kind == "sparse":
        X = sparse.csr_array(np.where(X < 0, 0, X))
    elif input_kind == "invalid":
        X[-1, -1] = np.inf  # Detected only after the sort has allocated its buffers.
    return X, y, rng.random(n_rows) if input_kind == "weighted" else None


def fit_and_predict(model, input_kind, n_rows):
    X, y, weights = make_dataset(np.random.default_rng(0), input_kind, n_rows)
    y = np.digitize(y, [0.5, 1.5]) if is_classifier(model) else y
    with suppress(*([ValueError] if input_kind == "invalid" else [])):
        model = clone(model).set_params(n_jobs=2).fit(X, y, weights)
        model.predict(X), model.decision_path(X), model.predict_one([0, 1, None, None])
        pickle.loads(pickle.dumps(model)).predict(X)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=10_000)
    n_fits = parser.parse_args().fits
    input_kinds = ["array", "weighted", "frame", "sparse"] * 10 + ["invalid"] * 4
    # The last table is large enough for a multithreaded fit.
    tables = [*((input_kind, 80) for input_kind in input_kinds), ("weighted", 11_000)]
    cases = [(model, *table) for model in MODELS for table in tables]
    allocations = []
    for n_calls in 2 * len(cases), n_fits:  # The first iteration fills all caches.
        for case in islice(cycle(cases), n_calls):
            fit_and_predict(*case)
        allocations.append(measure_allocations())
    n_bytes, n_objects = allocations[1] - allocations[0]
    print(f"sapwood {sapwood.__version__}, {n_fits} fits: {n_bytes:+} bytes, {n_objects:+} objects")
    return int(n_bytes > MAX_LEAKED_BYTES or n_objects > MAX_LEAKED_OBJECTS)


if __name__ == "__main__":
    # Freed blocks in glibc's tcache count as allocated, and it grows by 20 kB over a run.
    tunables = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    if not tunables.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | tunables)
    sys.exit(main())
