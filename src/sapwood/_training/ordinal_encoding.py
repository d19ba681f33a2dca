"""M5's encoding of a table: missing values are imputed, and levels are replaced by their ranks.

A categorical feature's indicators "rank k or more" partition the rows as thresholds on its ranks
do, so the grower sees one numeric column for any number of levels.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sapwood._common.threads import Pool
from sapwood._common.tolerances import TIE_TOLERANCE
from sapwood._data.column_kernels import summarize_columns
from sapwood._data.schema import Feature, Kind, Schema
from sapwood._data.table import Table
from sapwood._model.leaf_models import Inputs
from sapwood._model.tree import LEAF, Floats, Ints, LevelTables, Mask, Tree
from sapwood._training.many_levels import has_many_levels


@dataclass(frozen=True)
class OrdinalEncoding:
    """A training table encoded by `inputs`, with each column's minimum and maximum."""

    table: Table
    inputs: Inputs
    low: Floats
    high: Floats
    is_penalized: Mask  # Whether the feature has a level penalty.


def _impute_mode(codes: Floats, weights: Floats | None) -> tuple[Ints, int]:
    """Return `codes` with missing values imputed, and the mode, which is the first on a tie."""
    is_missing = np.isnan(codes)
    imputed = np.where(is_missing, -1, codes).astype(np.int32)
    level_weights = np.bincount(imputed + 1, weights, 2)[1:]
    mode = int(np.argmax(level_weights >= level_weights.max() * (1 - TIE_TOLERANCE)))
    imputed[is_missing] = mode
    return imputed, mode


def _rank_by_mean(
    codes: Ints, mode: int, feature: Feature, y: Floats, weights: Floats | None
) -> Ints:
    """Rank levels by their mean target.

    A level without rows gets the overall mean if `feature` is ordered, and so declares it.
    Otherwise it counts as missing, and gets the rank of `mode`.
    """
    offsets, n_levels = y - y[0], len(feature.levels)
    weight = np.bincount(codes, weights, n_levels)
    total = np.bincount(codes, offsets if weights is None else offsets * weights, n_levels)
    overall_means = np.full(n_levels, total.sum() / weight.sum())
    means = np.divide(total, weight, out=overall_means, where=weight > 0)
    ranked_levels = np.flatnonzero((weight > 0) | (feature.kind is Kind.ORDERED))
    ranks = np.full(n_levels, -1, np.int32)
    ranks[ranked_levels[np.argsort(means[ranked_levels], kind="stable")]] = np.arange(
        len(ranked_levels)
    )
    return np.where(ranks < 0, ranks[mode], ranks)


def _is_mostly_noise(codes: Ints, y: Floats, weights: Floats | None) -> bool:
    """Return whether random levels would explain at least half of what `codes` explain of y.

    Such ranks mostly leak the training targets, so splits and linear models would overfit them.
    `splitting/level_penalty.pxd` derives the fraction that chance explains.
    """
    weights = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    residuals = y - weights @ y
    level_weights = np.bincount(codes, weights)
    is_present = level_weights > 0
    level_sums = np.bincount(codes, weights * residuals)[is_present]
    explained = (level_sums**2 / level_weights[is_present]).sum()
    variance = max(weights @ residuals**2, len(y) * (weights**2 @ residuals**2))
    return bool(explained <= 2 * variance * (is_present.sum() - 1) / (len(y) - 1))


def encode_ordinal(
    table: Table,
    schema: Schema,
    y: Floats,
    weights: Floats | None,
    keeps_order: bool,
    has_level_penalty: bool,
    pool: Pool,
) -> OrdinalEncoding:
    """Impute numeric features by their mean and the others by their mode, then rank the levels.

    With `has_level_penalty`, a column of many levels whose ranks are mostly noise is dropped,
    unless all other columns are constant.
    """
    [(fill, low, high, missing)] = pool.map(
        lambda data: summarize_columns(data, weights, pool.cancel_flag), [table]
    )
    n_levels = np.array([len(feature.levels) for feature in schema.features])
    start = np.concatenate([[0], np.cumsum(n_levels)])
    all_ranks = np.empty(start[-1], np.int32)
    is_penalized, is_unreliable = np.zeros((2, table.n_features), bool)
    if table.is_sparse:
        matrix = table.data
        if missing.any():
            matrix = matrix.astype(np.float64)
            is_missing = np.isnan(matrix.data)
            matrix.data[is_missing] = fill.repeat(np.diff(matrix.indptr))[is_missing]
        return OrdinalEncoding(
            Table(matrix), Inputs(fill, start, all_ranks), low, high, is_penalized
        )

    def encode_column(j: int) -> Floats | Ints:
        kind, column = schema.features[j].kind, table.get_column(j)
        if not n_levels[j] and not missing[j]:
            return column
        if not n_levels[j] and kind is not Kind.BOOLEAN:
            return np.where(np.isnan(column), fill[j], column.astype(np.float64, copy=False))
        codes, mode = _impute_mode(column, weights)
        if kind is Kind.BOOLEAN:
            fill[j] = mode
            return codes
        ranks = np.arange(n_levels[j], dtype=np.int32)
        if kind is Kind.CATEGORY or not keeps_order:
            ranks = _rank_by_mean(codes, mode, schema.features[j], y, weights)
            if has_level_penalty and has_many_levels(np.count_nonzero(np.bincount(codes)), len(y)):
                is_penalized[j], is_unreliable[j] = True, _is_mostly_noise(codes, y, weights)
        all_ranks[start[j] : start[j + 1]] = ranks
        fill[j], low[j], high[j] = ranks[mode], 0, ranks.max()
        return ranks[codes]

    if n_levels.any() or missing.any():
        columns = pool.map(encode_column, range(table.n_features))
        if (~is_unreliable & (low < high)).any():
            for j in np.flatnonzero(is_unreliable).tolist():  # A constant column is never used.
                columns[j][:] = all_ranks[start[j] : start[j + 1]] = fill[j] = high[j] = 0
        table = Table(columns)
    return OrdinalEncoding(table, Inputs(fill, start, all_ranks), low, high, is_penalized)


def find_first_right_ranks(tree: Tree, inputs: Inputs) -> Ints:
    """Return each node's k in "rank k or more", or 0 if it does not split on ranks.

    If some ranks do not occur in a node, several k are equivalent; this is the lowest.
    """
    assert tree.margin is not None
    splits_on_ranks = (tree.left != LEAF) & (np.diff(inputs.start)[tree.feature.clip(0)] > 0)
    first_ranks = np.zeros(tree.node_count, np.int32)
    first_ranks[splits_on_ranks] = (
        tree.threshold[splits_on_ranks] - tree.margin[splits_on_ranks] + 1
    )
    return first_ranks


def needs_level_tests(feature: Feature, ranks: Ints) -> bool:
    """Return whether a threshold on `ranks` has no equivalent threshold on the level codes."""
    return feature.has_levels and (
        feature.kind is Kind.CATEGORY or not np.array_equal(ranks, np.arange(len(ranks)))
    )


def decode_ordinal_splits(tree: Tree, schema: Schema, inputs: Inputs) -> Tree:
    """Convert a `tree` that was grown on ranks to one that routes the unencoded table."""
    assert tree.margin is not None
    first_ranks, is_split = find_first_right_ranks(tree, inputs), tree.left != LEAF
    threshold = np.where(first_ranks > 0, first_ranks - 0.5, tree.threshold)
    margin = np.where(first_ranks > 0, 0.5, tree.margin)
    missing = (is_split & (inputs.fill[tree.feature.clip(0)] > threshold)).astype(np.int32)
    needs_levels = [
        needs_level_tests(feature, inputs.get_ranks(j)) for j, feature in enumerate(schema.features)
    ]
    is_level_split = is_split & np.array(needs_levels)[tree.feature.clip(0)]
    threshold[is_level_split], margin[is_level_split] = np.nan, 0
    levels = (
        _build_level_tables(tree, inputs, first_ranks, is_level_split)
        if is_level_split.any()
        else None
    )
    return replace(tree, threshold=threshold, margin=margin, missing=missing, levels=levels)


def _build_level_tables(
    tree: Tree, inputs: Inputs, first_ranks: Ints, is_level_split: Mask
) -> LevelTables:
    """List at each categorical split the levels that can pass its ancestors' splits."""
    split_nodes = np.flatnonzero(is_level_split)
    feature = tree.feature[split_nodes]
    low, end = np.zeros(len(split_nodes), np.int32), np.diff(inputs.start)[feature]
    node: NDArray[np.integer] = split_nodes
    while node.any():
        parent = tree.parent[node].clip(0)
        is_same_feature = (node > 0) & (tree.feature[parent] == feature)
        is_left = tree.left[parent] == node
        low = np.where(is_same_feature & ~is_left, np.maximum(low, first_ranks[parent]), low)
        end = np.where(is_same_feature & is_left, np.minimum(end, first_ranks[parent]), end)
        node = parent
    # Levels in the order of their feature and rank, so that those of a split are consecutive.
    offset = inputs.start[:-1].repeat(np.diff(inputs.start))
    keys = offset + inputs.ranks
    order = np.argsort(keys, kind="stable")
    starts, ends = np.searchsorted(keys[order], inputs.start[feature] + [low, end])
    counts = np.zeros(tree.node_count, np.int64)
    counts[split_nodes] = ends - starts
    start = np.concatenate([[0], np.cumsum(counts)])
    entry_nodes = split_nodes.repeat(ends - starts)
    level_indices = order[
        np.arange(start[-1]) + (starts - start[split_nodes]).repeat(ends - starts)
    ]
    level_indices = level_indices[np.lexsort((level_indices, entry_nodes))]
    branch = inputs.ranks[level_indices] >= first_ranks[entry_nodes]
    return LevelTables(
        start, (level_indices - offset[level_indices]).astype(np.int32), branch.astype(np.int32)
    )
