"""rpart's cp table: the nested trees of weakest-link pruning, and their errors.

A split's cp is the penalty per leaf at which it is pruned, as a fraction of the root's risk.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood._common.tolerances import TIE_TOLERANCE
from sapwood._model.tree import LEAF, Floats, Tree
from sapwood._pruning.pruning_kernels import find_weakest_links

CpTable = NDArray[np.void]

# An effective alpha is a difference of risks, so it is less exact than they are.
CP_TIE_FACTOR = 1 + 1e-10

_COLUMNS = np.dtype(
    [("cp", "f8"), ("n_splits", "i8"), ("rel_error", "f8"), ("xerror", "f8"), ("xstd", "f8")]
)


def compute_node_cps(tree: Tree, risks: Floats, root_risk: float) -> Floats:
    """Return each node's cp, given its risk as a leaf; 0 for a leaf."""
    if root_risk == 0:
        return np.zeros(tree.node_count)
    return find_weakest_links(tree.left, tree.right, risks)[0] / root_risk


def prune_at_cp(tree: Tree, node_cps: Floats, cp: float) -> tuple[Tree, Floats]:
    """Return the tree of the splits whose cp is above a limit, and the cp of its nodes."""
    is_split = (node_cps > cp * CP_TIE_FACTOR) & (tree.left != LEAF)
    return tree.prune_nodes(is_split), (node_cps * is_split)[tree.find_reachable_nodes(is_split)]


def build_cp_table(node_cps: Floats, cp: float, last_error: float) -> CpTable:
    """List the prunings of a tree that was pruned at `cp`, and whose relative error is given."""
    ascending = np.sort(node_cps[node_cps > 0])
    ends = np.flatnonzero(
        np.append(ascending[1:], np.inf)[: len(ascending)] > ascending * CP_TIE_FACTOR
    )
    table = np.empty(len(ends) + 1, _COLUMNS)
    rows = table[::-1]
    rows[0] = cp, len(ascending), last_error, np.nan, np.nan
    rows["cp"][1:] = ascending[ends]
    rows["n_splits"][1:] = len(ascending) - 1 - ends
    rows["rel_error"][1:] = last_error + ascending.cumsum()[ends]
    table["rel_error"][0] = 1
    table["xerror"] = table["xstd"] = np.nan
    return table


def compute_fold_cps(table: CpTable) -> Floats:
    """Return for each row the cp at which a fold's tree represents it, as rpart does."""
    cp = table["cp"]
    return np.append(10 * cp[0] if len(cp) > 1 else np.inf, np.sqrt(cp[:-1]) * np.sqrt(cp[1:]))


def sum_leaves_by_cp(tree: Tree, node_cps: Floats, sums: Floats, cps: Floats) -> Floats:
    """Return the totals of `sums`, which is by node, over the leaves at each descending cp."""
    split_nodes = np.flatnonzero((node_cps > cps[-1] * CP_TIE_FACTOR) & (tree.left != LEAF))
    left = tree.left[split_nodes]
    change = sums.take(left, axis=0) + sums.take(left + 1, axis=0) - sums.take(split_nodes, axis=0)
    changing = np.flatnonzero((change[:, 0] != 0) | (change[:, 1] != 0))
    keys = -node_cps[split_nodes[changing]]
    order, first_row = keys.argsort(), np.empty(len(keys), np.intp)  # Sorted, they stay in cache.
    first_row[order] = np.searchsorted(cps * -CP_TIE_FACTOR, keys[order], side="right")
    by_row = [np.bincount(first_row, column[changing], len(cps)) for column in change.T]
    return np.asarray(sums[0] + np.cumsum(by_row, axis=1).T)


def compute_xerror_limits(table: Any, paired_xstd: Floats | None) -> Floats:
    """Return, by row, the highest `xerror` that the 1-SE rule accepts."""
    best = select_row(table, "min")
    standard_errors = (
        np.full_like(table["xstd"], table["xstd"][best]) if paired_xstd is None else paired_xstd
    )
    return np.asarray(table["xerror"][best] + standard_errors)


def select_row(table: Any, rule: str, paired_xstd: Floats | None = None) -> int:
    """Return the first row with the least `xerror`, or within a standard error of it."""
    xerror = np.asarray(table["xerror"])
    limit = xerror.min()
    if rule == "1se":  # The minimum is accepted also where `paired_xstd` is NaN.
        limit = np.fmax(compute_xerror_limits(table, paired_xstd), limit)
    return int(np.argmax(xerror <= limit + TIE_TOLERANCE * xerror[0]))


def truncate_cp_table(table: CpTable, cp: float) -> CpTable:
    """Return the table of the tree pruned at `cp`, which becomes its last cp if a row goes."""
    n_larger = np.count_nonzero(table["cp"][:-1] > cp * CP_TIE_FACTOR)
    truncated = table[: n_larger + 1].copy()
    if len(truncated) < len(table):
        truncated["cp"][-1] = cp
    return truncated
