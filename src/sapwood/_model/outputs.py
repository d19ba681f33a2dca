"""The one prediction path: an `Output` fills an array, one block of rows at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sapwood._common.threads import BLOCK_ROWS, Pool, get_n_threads, run_in_blocks
from sapwood._data.table import Table
from sapwood._model.leaf_models import LeafModels
from sapwood._model.model_kernels import LinearLeafPredictor, TreePredictor, sum_leaf_values
from sapwood._model.tree import Floats

type Transform = Callable[[Floats], NDArray[Any]]


class Output(NamedTuple):
    """One result for each row. `fill(table, start, out)` stores those of the rows from `start`.

    `by_leaf` holds the result of a row that reaches a single leaf, if the leaf decides it.
    """

    fill: Callable[[Table, int, NDArray[Any]], None]
    dtype: DTypeLike = np.float64
    row_shape: tuple[int, ...] = ()
    by_leaf: NDArray[Any] | None = None

    def compute_block(self, table: Table, start: int, end: int) -> NDArray[Any]:
        """Return the results of the rows `start:end`, computed in the calling thread."""
        results = np.empty((end - start, *self.row_shape), self.dtype)
        self.fill(table, start, results)
        return results

    def compute_on_pool(self, table: Table, pool: Pool) -> NDArray[Any]:
        """Return the results of all rows."""
        results = np.empty((table.n_rows, *self.row_shape), self.dtype)
        run_in_blocks(
            table.n_rows, pool, lambda start, end: self.fill(table, start, results[start:end])
        )
        return results

    def compute(self, table: Table, n_jobs: int | None) -> NDArray[Any]:
        """Return the results of all rows, on as many threads as `n_jobs` and the size allow."""
        n_threads = get_n_threads(n_jobs, table.n_rows)
        if n_threads == 1 and table.n_rows <= BLOCK_ROWS:
            return self.compute_block(table, 0, table.n_rows)
        with Pool(n_threads) as pool:
            return self.compute_on_pool(table, pool)


class FractionalRouting(NamedTuple):
    """The options of `sum_leaf_values`, in its order."""

    fuzzy_intervals: Floats | None = None
    min_fraction: float = 0.0
    masked_feature: int = -1
    cancel_flag: NDArray[np.uint8] | None = None


def make_block_output(
    function: Callable[[Table, int, int], NDArray[Any]], example_row: NDArray[Any]
) -> Output:
    """Return the output of `function(table, start, end)`, whose rows are like `example_row`."""

    def fill(table: Table, start: int, out: NDArray[Any]) -> None:
        out[...] = function(table, start, start + len(out))

    return Output(fill, example_row.dtype, example_row.shape)


def make_leaf_index_output(predictor: TreePredictor) -> Output:
    """Return each row's leaf; for a row in several leaves, the one with its largest fraction."""
    return Output(predictor.find_leaves, np.intp)


def make_leaf_value_output(
    predictor: TreePredictor,
    node_values: Floats,
    transform: Transform = np.asarray,
    routing: FractionalRouting = FractionalRouting(),  # noqa: B008
    is_every_row_fractional: bool = False,
) -> Output:
    """Return `transform` of each row's `node_values`, averaged over its leaves by fraction.

    `node_values` has a row for each node, and `transform` works row by row. A row that reaches a
    single leaf costs one lookup, unless `is_every_row_fractional`, as under fuzzy thresholds.
    """

    def compute_fractional(table: Table, rows: NDArray[np.intp]) -> NDArray[Any]:
        return transform(sum_leaf_values(predictor, table, rows, node_values, *routing))

    if is_every_row_fractional:
        return make_block_output(
            lambda table, start, end: compute_fractional(table, np.arange(start, end)),
            transform(node_values[:1])[0, ...],
        )
    by_leaf = transform(node_values)

    def fill(table: Table, start: int, out: NDArray[Any]) -> None:
        leaves = np.empty(len(out), np.intp)
        predictor.find_single_leaves(table, start, leaves)
        by_leaf.take(leaves, axis=0, out=out, mode="clip")
        if predictor.has_fractional_routing and len(rows := np.flatnonzero(leaves == len(by_leaf))):
            out[rows] = compute_fractional(table, rows + start)

    return Output(fill, by_leaf.dtype, by_leaf.shape[1:], by_leaf)


def make_linear_leaf_output(predictor: TreePredictor, leaf_models: LeafModels) -> Output:
    """Return the value of the equation in each row's leaf."""
    linear_predictor = LinearLeafPredictor(leaf_models)

    def fill(table: Table, start: int, out: Floats) -> None:
        leaves = np.empty(len(out), np.intp)
        predictor.find_leaves(table, start, leaves)
        linear_predictor.evaluate(table, start, leaves, out)

    return Output(fill)
