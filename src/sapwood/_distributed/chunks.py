"""Split Dask collections into the chunks that each worker needs, and concatenate chunks."""

from collections.abc import Iterator, Sequence
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask import is_dask_collection
from dask.array.dispatch import concatenate_lookup
from dask.dataframe.dispatch import concat
from distributed import Client, Future, futures_of

# Above that of the tasks that make partitions, so each is transferred before more are made.
HIGH_PRIORITY = 100


def describe_table(X: Any) -> tuple[int, list[Any] | None]:
    """Return the number of columns and their labels, or raise unless X can be sharded."""
    if isinstance(X, dd.DataFrame):
        return len(X.columns), X.columns.tolist()
    if not isinstance(X, da.Array):
        raise TypeError(
            f"X must be a Dask array or a Dask DataFrame, got {type(X).__name__}. For a table "
            "in memory, call the estimator's own fit."
        )
    if not isinstance(da.utils.meta_from_array(X), np.ndarray):
        raise TypeError("The chunks of X must be dense NumPy arrays.")
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, got shape {X.shape}.")
    if np.isnan(X.shape[1]):
        raise ValueError("X has an unknown number of columns; call X.compute_chunk_sizes().")
    return X.shape[1], None


def _select_columns(partition: Any, labels: Sequence[Any]) -> Any:
    return partition[labels] if labels else partition[[]].copy()


def _rechunk_by_rows(data: Any, name: str) -> Any:
    """Return y or the weights with no chunk that has only some of the columns."""
    if isinstance(data, da.Array) and data.ndim == 2:
        return data.rechunk({1: -1})
    if is_dask_collection(data) and not isinstance(data, da.Array | dd.Series | dd.DataFrame):
        raise TypeError(f"{name} must be an array, a series or a frame, got {type(data).__name__}.")
    return data


def _sort_futures(persisted: Any) -> list[Future]:
    """Return the futures in chunk order: a key is a name followed by the chunk's indices."""
    return sorted(futures_of(persisted), key=lambda future: future.key[1:])


def start_computing(
    client: Client, X: Any, y: Any, sample_weight: Any, ranges: Sequence[tuple[int, int]]
) -> tuple[list[list[Future]], list[list[Any]]]:
    """Return the chunks of each of X's `ranges` of columns, and of X's index, y and the weights.

    All are computed as one graph, as by `dask.compute`, so that rows stay aligned in a shuffle.
    Chunks are in row order.
    """
    if isinstance(X, da.Array):
        X = X.rechunk({1: tuple(end - start for start, end in ranges)})
    inputs = [X, _rechunk_by_rows(y, "y"), _rechunk_by_rows(sample_weight, "sample_weight")]
    persisted = iter(client.persist([data for data in inputs if is_dask_collection(data)]))

    def get_chunks(data: Any) -> list[Any]:
        if is_dask_collection(data):
            return _sort_futures(next(persisted))
        # Wrapped in a list, because `scatter` would split a list of labels into elements.
        return [None] if data is None else list(client.scatter([data], hash=False))

    chunks, y_chunks, weight_chunks = map(get_chunks, inputs)
    if isinstance(X, da.Array):
        by_shard = [chunks[i :: len(ranges)] for i in range(len(ranges))]
        return by_shard, [[None], y_chunks, weight_chunks]
    labels = X.columns.tolist()
    by_shard = [
        client.map(
            _select_columns, chunks, labels=labels[start:end], priority=HIGH_PRIORITY, pure=False
        )
        for start, end in ranges
    ]
    indexes = client.map(_select_columns, chunks, labels=[], priority=HIGH_PRIORITY, pure=False)
    return by_shard, [indexes, y_chunks, weight_chunks]


def copy_chunk(chunk: Any) -> Any:
    """Copy a chunk of X, so that it references no other column: an array, or a list of series."""
    if isinstance(chunk, np.ndarray):
        return chunk.copy()
    return [series.copy() for _, series in chunk.reset_index(drop=True).items()]


def concatenate_rows(chunks: Sequence[Any], ignore_index: bool = False) -> Any:
    """Concatenate `chunks` as Dask's `compute` does."""
    if len(chunks) == 1:
        return chunks[0]
    # An empty chunk may lack dtypes.
    nonempty = [chunk for chunk in chunks if len(chunk)] or chunks[:1]
    if isinstance(nonempty[0], np.ndarray):
        prototype = max(nonempty, key=lambda chunk: chunk.__array_priority__)  # Masked, if any is.
        return concatenate_lookup.dispatch(type(prototype))(nonempty)
    return concat(nonempty, uniform=True, ignore_index=ignore_index)


def drain_columns(chunks: list[Any]) -> Iterator[Any]:
    """Yield the full columns of the results of `copy_chunk`, freeing each once it is read."""
    if isinstance(chunks[0], list):
        while chunks[0]:
            yield concatenate_rows([chunk.pop(0) for chunk in chunks], ignore_index=True)
        return
    end = sum(map(len, chunks))
    prototype = concatenate_rows([chunk[:1] for chunk in chunks])
    matrix = np.empty_like(prototype, shape=(end, prototype.shape[1]), order="C")
    while chunks:
        chunk = chunks.pop()
        matrix[end - len(chunk) : end] = chunk
        end -= len(chunk)
    yield from matrix.T
