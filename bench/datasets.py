"""Seeded datasets, and transforms for `DatasetSpec.pipe`, which never modify their input."""

import tempfile
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import lru_cache, wraps
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import datasets

from tests.conformance.datasets import Dataset, TableCatalog

CLASS_COUNTS = {"2 classes": 2, "7 classes": 7, "regression": 0}
DEPTH_PARAMS = {"depth 8": {"max_depth": 8}, "full": {}}
_VALUES_PER_BLOCK = 5_000_000
_N_TEST_ROWS = 10_000


@dataclass(frozen=True)
class DatasetSpec:
    """A dataset that is created only when a case runs. Equal specs give equal data."""

    generate: Callable[..., Dataset]
    arguments: tuple[Hashable, ...]
    transforms: tuple[tuple[Callable[..., Dataset], tuple[Hashable, ...]], ...] = ()

    def pipe(self, transform: Callable[..., Dataset], *arguments: Hashable) -> Self:
        """Return a spec that also applies `transform(data, *arguments)`."""
        return replace(self, transforms=(*self.transforms, (transform, arguments)))

    def load_base(self) -> Dataset:
        """Return the untransformed data. It is cached, so that forked processes share it."""
        return _generate_cached(self.generate, self.arguments)

    def load(self) -> Dataset:
        data = self.load_base()
        for transform, arguments in self.transforms:
            data = transform(data, *arguments)
        return data


@lru_cache(maxsize=2)
def _generate_cached(generate: Callable[..., Dataset], arguments: tuple) -> Dataset:
    return generate(*arguments)


def defer(generate: Callable[..., Dataset]) -> Callable[..., DatasetSpec]:
    """Decorate `generate`, so that a call with positional arguments returns its `DatasetSpec`."""
    return wraps(generate)(lambda *arguments: DatasetSpec(generate, arguments))


def format_count(n_rows: int) -> str:
    """Return `n_rows` as it appears in case names: 100, 200k, 1M."""
    if n_rows % 10**6 == 0:
        return f"{n_rows // 10**6}M"
    return f"{n_rows // 10**3}k" if n_rows % 10**3 == 0 else str(n_rows)


def make_continuous(n_rows: int, n_classes: int, n_features=20, n_test=_N_TEST_ROWS) -> DatasetSpec:
    """Return C-ordered float32 features without repeated values. `n_classes=0` is regression."""
    return DatasetSpec(_generate_continuous, (n_rows, n_classes, n_features, n_test))


def _generate_continuous(n_rows: int, n_classes: int, n_features: int, n_test: int) -> Dataset:
    if n_classes:
        options = {"n_informative": 10, "n_classes": n_classes, "flip_y": 0.05, "random_state": 0}
        X, y = datasets.make_classification(n_rows + n_test, n_features, **options)
    else:
        X, y = datasets.make_friedman1(n_rows + n_test, n_features, noise=1, random_state=0)
    X = np.ascontiguousarray(X, np.float32)
    return Dataset(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:], n_classes > 0)


@defer
def make_sparse(n_rows: int, n_features: int, density: float) -> Dataset:
    """Return a CSC matrix and two classes that depend on a tenth of its columns."""
    rng = np.random.default_rng(0)
    shape = (n_rows + n_rows // 10, n_features)
    X = sparse.random_array(shape, density=density, format="csr", dtype=np.float32, rng=rng)
    y = X @ (rng.normal(size=n_features) * (rng.random(n_features) < 0.1))
    y += rng.normal(scale=0.1 * y.std(), size=len(y))
    y = y.argsort().argsort() * 2 // len(y)
    return Dataset(X[:n_rows].tocsc(), y[:n_rows], X[n_rows:], y[n_rows:], True)


@defer
def load_iris() -> Dataset:
    """Return the 150 iris rows as both the training and the test set."""
    X, y = datasets.load_iris(return_X_y=True)
    return Dataset(X, y, X, y, True)


@defer
def load_table(catalog: TableCatalog, name: str) -> Dataset:
    """Return a real table as pandas frames, with every tenth row in the test set."""
    X, y, is_classification = catalog.load(name)
    is_test = np.arange(len(y)) % 10 == 1
    return Dataset(X[~is_test], y[~is_test], X[is_test], y[is_test], is_classification)


def make_block(seed: int, n_rows: int, n_features: int = 20, dtype: str = "float32") -> np.ndarray:
    """Return uniform features: in [0, 1), or in [0, 255] if `dtype` is uint8."""
    rng, shape = np.random.default_rng(seed), (n_rows, n_features)
    return (
        rng.integers(256, size=shape, dtype=dtype) if dtype == "uint8" else rng.random(shape, dtype)
    )


def compute_target(X: np.ndarray, is_classification: bool) -> np.ndarray:
    """Return Friedman #1 of five evenly spaced columns, thresholded for classification.

    The noise is derived from the low digits of `X`, so that blocks can be computed independently.
    """
    a, b, c, d, e = X[:, np.linspace(0, X.shape[1] - 1, 5, dtype=int)].T.astype(np.float64)
    noise = np.sqrt(12) * ((a + b) * 1_234_567.891 % 1 - 0.5)
    y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + noise
    return (y > 14.4).astype(np.int8) if is_classification else y


def _make_memmap(n_rows: int, n_features: int, dtype: str) -> np.ndarray:
    """Write the features block by block, which bounds the memory that generation takes."""
    n_blocks = max(n_rows * n_features // _VALUES_PER_BLOCK, 1)
    bounds = (n_rows * index // n_blocks for index in range(n_blocks + 1))
    with tempfile.TemporaryFile() as file:
        for seed, (start, end) in enumerate(pairwise(bounds), start=1):
            make_block(seed, end - start, n_features, dtype).tofile(file)
        return np.memmap(file, dtype, "r", shape=(n_rows, n_features))


@defer
def make_mapped(n_rows: int, is_classification: bool) -> Dataset:
    """Return 20 memory-mapped float32 features."""
    X, X_test = _make_memmap(n_rows, 20, "float32"), make_block(0, _N_TEST_ROWS)
    y = np.concat([compute_target(block, is_classification) for block in np.array_split(X, 200)])
    return Dataset(X, y, X_test, compute_target(X_test, is_classification), is_classification)


@defer
def make_mapped_uint8(n_rows: int, n_features: int) -> Dataset:
    """Return memory-mapped uint8 features. The last two determine the class exactly."""
    X = _make_memmap(n_rows, n_features, "uint8")
    X_test = make_block(0, _N_TEST_ROWS, n_features, "uint8")
    y, y_test = ((rows[:, -1] > 99) & (rows[:, -2] > 49) for rows in (X, X_test))
    return Dataset(X, y, X_test, y_test, True)


def prefault_pages(data: Dataset) -> Dataset:
    """Read a mapped `X` once, so that its pages count as input and not as the fit's memory."""
    data.X.max()
    return data


def to_float64(data: Dataset) -> Dataset:
    """Convert to float64 and randomize the added mantissa bits, as in measured values."""
    rng = np.random.default_rng(1)
    return data.map_features(lambda X: X * (1 + 1e-8 * rng.random(X.shape)))


def to_fortran(data: Dataset) -> Dataset:
    return data.map_features(np.asfortranarray)


def to_pandas(data: Dataset) -> Dataset:
    """Convert arrays to pandas frames with the columns x0, x1, ..."""
    if isinstance(data.X, pd.DataFrame):
        return data
    return data.map_features(lambda X: pd.DataFrame(X).add_prefix("x"))


def to_polars(data: Dataset) -> Dataset:
    import polars

    return to_pandas(data).map_features(polars.from_pandas)


def to_pyarrow(data: Dataset) -> Dataset:
    from pyarrow import Table

    return to_pandas(data).map_features(lambda X: Table.from_pandas(X, preserve_index=False))


def to_sparse(data: Dataset) -> Dataset:
    """Keep the largest tenth of each column: `X` as CSC, and `X_test` as CSR."""
    thresholds = np.quantile(data.X, 0.9, axis=0)
    data = data.map_features(lambda X: sparse.csr_array(np.where(thresholds < X, X, 0)))
    return replace(data, X=data.X.tocsc())


def encode_levels(X: pd.DataFrame) -> pd.DataFrame:
    """Replace each categorical column by its level codes, and keep missing values."""
    return X.apply(lambda x: x.cat.codes.where(x.notna()) if x.dtype == "category" else x)


def to_codes(data: Dataset) -> Dataset:
    """Convert frames to float32 arrays, with levels and class labels as integer codes."""
    data = data.map_features(lambda X: np.ascontiguousarray(encode_levels(X), np.float32))
    y = np.concatenate([data.y, data.y_test])
    y = pd.factorize(y, sort=True)[0] if data.is_classification else y.astype(float)
    return replace(data, y=y[: len(data.y)], y_test=y[len(data.y) :])


def sort_rows(data: Dataset) -> Dataset:
    """Sort the training rows by column 0, then sort every fourth column independently."""
    order = data.X[:, 0].argsort()
    X = data.X[order]
    X[:, ::4] = np.sort(X[:, ::4], axis=0)
    return replace(data, X=X, y=data.y[order])


def make_columns_constant(data: Dataset) -> Dataset:
    """Set every second column to 1."""
    return data.map_features(lambda X: np.where(np.arange(X.shape[1]) % 2, 1, X))


def binarize_columns(data: Dataset) -> Dataset:
    medians = np.median(data.X, axis=0)
    return data.map_features(lambda X: (medians < X).astype(X.dtype))


def add_heavy_tails(data: Dataset) -> Dataset:
    """Scale the features over many orders of magnitude; add Cauchy noise to a regression `y`."""
    mean, deviation = data.X.mean(axis=0), data.X.std(axis=0)
    data = data.map_features(lambda X: np.sinh(5 * (X - mean) / deviation))
    noise = np.random.default_rng(3).standard_cauchy(len(data.y))
    return data if data.is_classification else replace(data, y=data.y + noise)


def bin_first_column(data: Dataset, n_levels: int) -> Dataset:
    """Convert arrays to frames whose first column is binned into `n_levels` unordered levels."""
    edges = np.quantile(data.X[:, 0], np.linspace(0, 1, n_levels + 1)[1:-1])
    levels = [f"level {code}" for code in np.random.default_rng(4).permutation(n_levels)]
    return to_pandas(data).map_features(
        lambda X: X.assign(x0=pd.Categorical.from_codes(edges.searchsorted(X["x0"]), levels))
    )


def add_weights(data: Dataset) -> Dataset:
    return replace(data, weights=np.random.default_rng(5).uniform(0.5, 1.5, len(data.y)))


def to_imbalanced_classes(data: Dataset) -> Dataset:
    """Threshold a regression target at its 99th percentile."""
    y, y_test = ((y > np.quantile(data.y, 0.99)).astype(int) for y in (data.y, data.y_test))
    return replace(data, y=y, y_test=y_test, is_classification=True)


def to_poisson_counts(data: Dataset) -> Dataset:
    rng = np.random.default_rng(6)
    y, y_test = (rng.poisson(np.abs(y) / 4).astype(float) for y in (data.y, data.y_test))
    return replace(data, y=y, y_test=y_test)


def add_two_outputs(data: Dataset) -> Dataset:
    pairs = (data.X, data.y), (data.X_test, data.y_test)
    y, y_test = (np.column_stack([y, y * X[:, 5], y + 10 * X[:, 6]]) for X, y in pairs)
    return replace(data, y=y, y_test=y_test)


def reuse_training_rows(data: Dataset) -> Dataset:
    """Use the training rows as the test set, for tables whose test set is too small to time."""
    return replace(data, X_test=data.X, y_test=data.y)
