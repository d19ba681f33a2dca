"""Lay out a tree's labels so that none overlap.

Coordinates are in points: `depth` runs from the root to the leaves, and `offset` is perpendicular
to it. Each subtree owns an interval of offsets that is wide enough for all its labels, and within
an interval each label is deeper than its parent's.
"""

from typing import NamedTuple

import numpy as np

from sapwood._model.tree import Floats

LABEL_OFFSET = 16.0  # From a split to a label; it holds the missing-value marker.
LABEL_PADDING = 9.0  # From a label to the next split or the leaf.
_SUBTREE_SPACING = 7.0  # Between the intervals of adjacent subtrees.


class Layout(NamedTuple):
    """By diagram node: its offset, and the depths at which its edge starts and ends."""

    offset: Floats
    start: Floats
    end: Floats  # Equal for all leaves, which aligns them.
    breadth: float
    length: float


def compute_layout(parents: list[int], labels: Floats, boxes: Floats) -> Layout:
    """Lay out nodes in preorder, from the (offset, depth) extents of their labels and boxes."""
    n_nodes = len(parents)
    children: list[list[int]] = [[] for _ in parents]
    for node in range(1, n_nodes):
        children[parents[node]].append(node)
    node_width = np.maximum(labels[:, 0], boxes[:, 0]) + _SUBTREE_SPACING
    # Each interval's extent on both sides of its node, and the node's offset from its parent.
    before, after, offset = node_width / 2, node_width / 2, np.zeros(n_nodes)
    for node in reversed(range(n_nodes)):
        if indices := children[node]:
            interval_ends = np.cumsum(before[indices] + after[indices])
            centers = interval_ends - after[indices]
            middle = (centers[0] + centers[-1]) / 2
            offset[indices] = centers - middle
            before[node] = max(before[node], middle)
            after[node] = max(after[node], interval_ends[-1] - middle)
    offset[0] = before[0]
    start, end = np.zeros(n_nodes), LABEL_OFFSET + labels[:, 1] + LABEL_PADDING
    start[0], end[0] = -LABEL_OFFSET, end[0] - LABEL_OFFSET
    for node in range(1, n_nodes):
        offset[node] += offset[parents[node]]
        start[node] = end[parents[node]]
        end[node] += start[node]
    end[[not indices for indices in children]] = end.max()
    return Layout(offset, start, end, before[0] + after[0], end.max() + boxes[:, 1].max())
