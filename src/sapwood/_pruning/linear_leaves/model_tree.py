"""Convert an ordinally encoded tree to a model tree: fit linear models, prune, smooth and clamp."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from sapwood._common.threads import Pool, run_in_blocks
from sapwood._data.schema import Schema
from sapwood._data.table import Table
from sapwood._model.leaf_models import LeafModels
from sapwood._model.model_kernels import TreePredictor
from sapwood._model.paths import build_path_matrix
from sapwood._model.tree import LEAF, Floats, Ints, Tree
from sapwood._pruning.linear_leaves import node_models
from sapwood._pruning.linear_leaves.node_models import TERM, LinearFitContext, is_single_tile
from sapwood._training.ordinal_encoding import OrdinalEncoding, find_first_right_ranks

MAX_TERMS = 5000  # One node's moments then take 100 MB, and its model about a minute.
_MAX_OFFSET_RATIO = 1000  # Of magnitude to range; above it, a feature's origin is its minimum.


@dataclass(frozen=True)
class LinearLeafConfig:
    """The parameters of `fit_leaf_models`. `smoothing` may be 0; the two limits may be infinite."""

    should_prune: bool
    max_depth: float
    max_slope: float
    smoothing: float
    should_clamp_inputs: bool
    should_clamp_output: bool


@dataclass(frozen=True)
class RegressionData:
    """y in multiples of `unit`, its weights, which average 1, and its standard deviation."""

    y: Floats
    weights: Floats | None
    unit: float
    deviation: float


def estimate_linear_model_work(n_rows: int, schema: Schema) -> float:
    """Estimate the time of fitting the linear models, relative to that of growing."""
    n_features = len(schema.features)
    n_terms = min(n_features + sum(len(feature.levels) for feature in schema.features), n_rows)
    return 0.35 + n_terms**2 / (400 * n_features)


def _list_terms(tree: Tree, encoding: OrdinalEncoding) -> tuple[NDArray[Any], Ints]:
    """Return the numeric and indicator terms that `tree` splits on, and each node's term index."""
    is_split = tree.left != LEAF
    start = encoding.inputs.start[:-1] + np.arange(tree.n_features)  # One key for each rank.
    keys = start[tree.feature[is_split]] + find_first_right_ranks(tree, encoding.inputs)[is_split]
    is_tested = np.bincount(keys) > 0
    node_terms = np.zeros(tree.node_count, np.int32)
    node_terms[is_split] = (np.cumsum(is_tested) - 1)[keys]
    tested = np.flatnonzero(is_tested)
    feature = np.searchsorted(start, tested, "right") - 1
    rank = tested - start[feature]
    low, high = encoding.low[feature], encoding.high[feature]
    magnitude = np.maximum(np.abs(low), np.abs(high))
    terms = np.empty(len(tested), TERM)
    terms["feature"] = feature
    terms["low"] = np.where(rank, rank - 1, -np.inf)
    terms["high"] = np.where(rank, rank, np.inf)
    has_large_offset = magnitude / (2 * _MAX_OFFSET_RATIO) > high / 2 - low / 2
    terms["origin"] = np.where(rank, rank - 1, np.where(has_large_offset, low, 0))
    # Scaled to about 1e100, squares neither overflow nor, for values 1e200 times less, underflow.
    terms["scale"] = np.ldexp(1.0, np.minimum(330 - np.frexp(magnitude)[1], 1000))
    return terms, node_terms


def _check_term_count(terms: NDArray[Any], schema: Schema) -> None:
    if len(terms) > MAX_TERMS:
        counts = np.bincount(terms["feature"])
        detail = f" Column {schema.name(int(counts.argmax()))!r} accounts for {counts.max()}."
        raise ValueError(
            f"The tree tests {len(terms)} different numeric columns and sets of levels, but the "
            f"limit for M5's equations is {MAX_TERMS}." + (detail if counts.max() > 1 else "")
        )


def _find_leaves(tree: Tree, table: Table, pool: Pool) -> NDArray[np.intp]:
    predictor, leaves = TreePredictor(tree), np.empty(table.n_rows, np.intp)
    run_in_blocks(table.n_rows, pool, lambda i, j: predictor.find_leaves(table, i, leaves[i:j]))
    # `LinearFitContext` sorts the rows by the grower's counts, without bounds checks.
    expected_counts = tree.n_node_samples * (tree.left == LEAF)
    if not np.array_equal(np.bincount(leaves, minlength=tree.node_count), expected_counts):
        raise RuntimeError("X was modified during fit.")
    return leaves


def _fit_nodes(
    context: LinearFitContext, tree: Tree, estimated_work: float, pool: Pool
) -> NDArray[Any]:
    """Fit whole subtrees in parallel, then their ancestors; return the slopes."""
    n_rows = tree.n_node_samples
    max_task_rows = n_rows[0] / max(4 * pool.n_threads - 3, 32 * pool.progress.is_shown)
    subtrees, ancestors_by_depth, nodes = [], [], [0]
    while nodes:
        large = [n for n in nodes if n_rows[n] > max_task_rows and not is_single_tile(context, n)]
        subtrees += sorted(set(nodes) - set(large))
        ancestors_by_depth.append(large)
        nodes = [int(tree.left[node]) + branch for node in large for branch in (0, 1)]
    subtrees.sort(key=lambda node: -n_rows[node])
    fitted: dict[int, node_models.Subtree] = {}

    def fit_node(node: int) -> None:
        left = int(tree.left[node])
        children = [fitted.pop(left), fitted.pop(left + 1)] if left in fitted else []
        fitted[node] = node_models.fit_subtree(context, node, children)
        pool.progress.advance(0 if children else estimated_work * n_rows[node] / n_rows[0])

    for nodes in [subtrees, *reversed(ancestors_by_depth)]:
        pool.map(fit_node, nodes)
    return fitted[0].slopes


def _compute_path_weights(tree: Tree, leaves: NDArray[np.intp], smoothing: float) -> csr_matrix:
    """Return, by leaf and node, the weight of the node's model in the leaf's smoothed model.

    A child of weight n and its parent are averaged in the ratio n to `smoothing`.
    """
    weight = tree.weighted_n_node_samples
    root_weight = weight / (weight + smoothing)  # The weight of a node's average at the root.
    root_weight[0] = 1
    for depth in range(2, tree.max_depth + 1):
        nodes = np.flatnonzero(tree.depth == depth)
        root_weight[nodes] *= root_weight[tree.parent[nodes]]
    paths = build_path_matrix(tree, leaves)
    node_weight = smoothing / (weight[np.roll(paths.indices, -1)] + smoothing)
    node_weight[paths.indptr[1:] - 1] = 1
    node_weight *= root_weight[paths.indices]
    return csr_matrix((node_weight, paths.indices, paths.indptr), paths.shape)


def _compute_leaf_ranges(
    table: Table, order: Ints, starts: Ints, leaf: Ints, feature: Ints, pool: Pool
) -> tuple[Floats, Floats]:
    """Return the minimum and maximum value for each pair of `leaf` and `feature`.

    Leaf i's rows begin at `order[starts[i]]`.
    """
    by_start = np.argsort(starts)
    run_starts, run = starts[by_start], np.argsort(by_start)[leaf]
    low, high = np.empty((2, len(leaf)))
    by_feature = np.argsort(feature, kind="stable")
    order = order.astype(np.intp)

    def compute_ranges(pairs: NDArray[np.intp]) -> None:
        values = table.get_column(feature[pairs[0]])[order]
        low[pairs] = np.minimum.reduceat(values, run_starts)[run[pairs]]
        high[pairs] = np.maximum.reduceat(values, run_starts)[run[pairs]]

    group_starts = np.flatnonzero(np.diff(feature[by_feature], prepend=-1))
    pool.map(compute_ranges, np.split(by_feature, group_starts)[1:])
    return low, high


def _compute_output_bounds(targets: RegressionData, order: Ints, starts: Ints) -> Floats:
    """Return the lowest and highest prediction of each leaf, whose rows begin at `order[starts]`.

    The range of its targets is widened by itself on both sides, and by at least the root's
    standard deviation, because smoothing legitimately shifts the prediction of a small leaf.
    """
    by_start, y = np.argsort(starts), targets.y[order]
    low, high = np.empty((2, len(starts)))
    low[by_start] = np.minimum.reduceat(y, starts[by_start])
    high[by_start] = np.maximum.reduceat(y, starts[by_start])
    widening = np.maximum(high - low, targets.deviation)
    return np.column_stack([low - widening, high + widening]) * targets.unit


def _compute_importances(tree: Tree, slopes: NDArray[Any], terms: NDArray[Any]) -> Floats:
    """Attribute to the features the variance explained by the splits and the leaf models."""
    mean, parent = tree.value[:, 0, 0], tree.parent[1:]
    split_variance = tree.weighted_n_node_samples[1:] * (mean[1:] - mean[parent]) ** 2
    leaf_slopes = slopes[tree.left[slopes["node"]] == LEAF]
    totals = np.bincount(
        np.concatenate([tree.feature[parent], terms["feature"][leaf_slopes["term"]]]),
        np.concatenate([split_variance, leaf_slopes["explained"].clip(0)]),
        tree.n_features,
    )
    return totals / (totals.sum() or 1.0)


def _unscale_slopes(
    slope: Floats, terms: NDArray[Any], target_unit: float, schema: Schema
) -> Floats:
    power = np.frexp(terms["scale"])[1] + np.frexp(target_unit)[1] - 2
    with np.errstate(over="ignore"):
        unscaled: Floats = np.ldexp(slope, power)
    is_out_of_range = np.isinf(unscaled) | (np.abs(unscaled) < 1e-318)
    if is_out_of_range.any():
        name = schema.name(terms["feature"][is_out_of_range.argmax()])
        raise ValueError(f"Column {name!r} and y differ so in size that no float holds a slope.")
    return unscaled


def fit_leaf_models(
    grown: Tree,
    encoding: OrdinalEncoding,
    schema: Schema,
    targets: RegressionData,
    config: LinearLeafConfig,
    pool: Pool,
) -> tuple[Tree, LeafModels]:
    """Return the pruned tree and the linear models of its leaves."""
    by_row = encoding.table.to_row_layout()
    terms, node_terms = _list_terms(grown, encoding)
    _check_term_count(terms, schema)
    context = LinearFitContext(
        by_row,
        targets.y,
        targets.weights,
        grown,
        _find_leaves(grown, by_row, pool),
        terms,
        node_terms,
        grown.depth >= config.max_depth,
        pool.cancel_flag,
        max_slope=config.max_slope,
        min_error=1e-5 * targets.deviation,
        should_prune=config.should_prune,
    )
    slopes = _fit_nodes(context, grown, estimate_linear_model_work(by_row.n_rows, schema), pool)
    nodes, tree = grown.find_reachable_nodes(context.is_split), grown.prune_nodes(context.is_split)
    slopes["node"] = np.searchsorted(nodes, slopes["node"])
    leaves = np.flatnonzero(tree.left == LEAF)
    smoothing_weights = _compute_path_weights(tree, leaves, config.smoothing)
    smoothed = smoothing_weights @ csr_matrix(
        (slopes["slope"], (slopes["node"], slopes["term"])), (tree.node_count, len(terms))
    )
    smoothed.sort_indices()
    leaf = np.arange(len(leaves), dtype=np.int32).repeat(np.diff(smoothed.indptr))
    slope, leaf_terms = smoothed.data, terms[smoothed.indices]
    intercepts = smoothing_weights @ context.intercept[nodes]
    starts, output_bounds = context.start[nodes[leaves]], None
    if config.should_clamp_output:
        output_bounds = np.tile([-np.inf, np.inf], (tree.node_count, 1))
        output_bounds[leaves] = _compute_output_bounds(targets, context.order, starts)
    if config.should_clamp_inputs:
        feature = leaf_terms["feature"]
        ranges = _compute_leaf_ranges(encoding.table, context.order, starts, leaf, feature, pool)
        low, high = np.clip(ranges, leaf_terms["low"], leaf_terms["high"])
        # A term that is constant in the leaf is clamped to that value: add it to the intercept.
        is_varying = low < high
        constant = slope * (leaf_terms["scale"] * (low - leaf_terms["origin"]))
        intercepts += np.bincount(leaf, np.where(is_varying, 0, constant), len(leaves))
        with np.errstate(over="ignore"):
            leaf_terms["low"] = np.maximum(leaf_terms["low"], low - (high - low))
            leaf_terms["high"] = np.minimum(leaf_terms["high"], high + (high - low))
        leaf, slope, leaf_terms = leaf[is_varying], slope[is_varying], leaf_terms[is_varying]
    intercept = tree.value[:, 0, 0].copy()
    intercept[leaves] = intercepts
    return tree, LeafModels(
        encoding.inputs,
        intercept * targets.unit,
        np.searchsorted(leaves[leaf], np.arange(tree.node_count + 1)).astype(np.int64),
        leaf_terms["feature"].astype(np.int32),
        _unscale_slopes(slope, leaf_terms, targets.unit, schema),
        leaf_terms["low"].copy(),
        leaf_terms["high"].copy(),
        leaf_terms["origin"].copy(),
        _compute_importances(tree, slopes, terms),
        output_bounds,
    )
