"""A fitted tree as flat, read-only arrays. It knows no estimator and no column names."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood._model import model_kernels

Ints = NDArray[np.int32]
Offsets = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

LEAF = -1  # In `left` and `right`.
UNUSED = -2  # In a leaf's `feature` and `threshold`, as in scikit-learn.
ALL_BRANCHES = -1  # In `missing`: go down every branch, in proportion to the children's weights.


def _select_ranges(
    start: Offsets, ranges: NDArray[np.intp], is_kept: Mask
) -> tuple[Offsets, Offsets]:
    """Return new offsets, and the indices to take, for `ranges`; empty unless `is_kept`."""
    counts = np.where(is_kept, start[ranges + 1] - start[ranges], 0)
    new_start = np.concatenate([[0], np.cumsum(counts)])
    indices = np.arange(new_start[-1]) + np.repeat(start[ranges] - new_start[:-1], counts)
    return new_start, indices


@dataclass(frozen=True, eq=False)
class ReadOnlyArrays:
    """A frozen dataclass that also makes its arrays read-only."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)


@dataclass(frozen=True, eq=False)
class LevelTables(ReadOnlyArrays):
    """The branch of each level, for tests on unordered categories.

    Test t has the entries `start[t]:start[t + 1]`, by ascending `code`; a threshold test has
    none. A level that is not listed counts as missing.
    """

    start: Offsets
    code: Ints
    branch: Ints

    def select(self, tests: NDArray[np.intp], is_kept: Mask) -> LevelTables:
        """Return the tables of `tests`, empty unless `is_kept`."""
        start, indices = _select_ranges(self.start, tests, is_kept)
        return LevelTables(start, self.code[indices], self.branch[indices])


@dataclass(frozen=True, eq=False)
class Surrogates(ReadOnlyArrays):
    """Tests to try in turn when a node's own test cannot decide a row.

    Node n has the surrogates `start[n]:start[n + 1]`, best first.
    """

    start: Offsets
    gain: Floats  # By node: the weighted impurity that its own test removes from its known rows.
    feature: Ints
    threshold: Floats  # NaN for a test on levels.
    margin: Floats  # As `Tree.margin`.
    flipped: Mask  # Whether `x <= threshold` goes right.
    agreement: Floats
    adjusted: Floats  # The agreement beyond the majority's, from 0 to 1.
    levels: LevelTables  # By surrogate.

    def select(self, nodes: NDArray[np.intp], is_kept: Mask) -> Surrogates:
        """Return the surrogates of `nodes`, with none unless `is_kept`."""
        start, indices = _select_ranges(self.start, nodes, is_kept)
        return Surrogates(
            start,
            np.where(is_kept, self.gain[nodes], 0.0),
            self.feature[indices],
            self.threshold[indices],
            self.margin[indices],
            self.flipped[indices],
            self.agreement[indices],
            self.adjusted[indices],
            self.levels.select(indices, np.ones(len(indices), bool)),
        )


@dataclass(frozen=True, eq=False)
class Tree(ReadOnlyArrays):
    """A decision tree, as read-only arrays indexed by node.

    Node 0 is the root. A node's children are the consecutive nodes `left..right`, which come
    after it; child `left + b` is its branch b. A row takes the branch that the node's test
    gives, or else that of the first surrogate that can decide, or else branch `missing`.

    Attributes
    ----------
    n_features : int
        The number of columns in the training table.
    feature : ndarray of int32
        The column that the node tests; -2 in a leaf.
    threshold : ndarray of float64
        `x <= threshold` takes branch 0, and a greater value branch 1. It is infinite where the
        node separates known values from missing ones, NaN for a test on levels, and -2 in a leaf.
    left, right : ndarray of int32
        The first and last child; -1 in a leaf.
    missing : ndarray of int32
        The branch of a row that no test decides, or -1 for all branches, by weight.
    value : ndarray of float64, shape (node_count, n_outputs, n_classes or 1)
        Class fractions, or the predicted target.
    impurity : ndarray of float64
        The criterion's value, per unit of weight.
    n_node_samples : ndarray of int32
        The number of training rows that reached the node.
    weighted_n_node_samples : ndarray of float64
        Their weight.
    levels : LevelTables or None
        By node; None if no column is an unordered category.
    surrogates : Surrogates or None
    margin : ndarray of float64, or None
        No training value at the node is nearer than this to its threshold. It tells how far
        the threshold may be rounded for people to read.
    threshold_offset : ndarray of float64, or None
        For C4.5 and C5.0: how far the threshold lies above the training value that text shows, so
        that this value goes left as float32 and as float64.
    """

    n_features: int
    feature: Ints
    threshold: Floats
    left: Ints
    right: Ints
    missing: Ints
    value: Floats
    impurity: Floats
    n_node_samples: Ints
    weighted_n_node_samples: Floats
    levels: LevelTables | None = None
    surrogates: Surrogates | None = None
    margin: Floats | None = None
    threshold_offset: Floats | None = None

    @property
    def node_count(self) -> int:
        """The number of nodes."""
        return len(self.left)

    @property
    def n_leaves(self) -> int:
        """The number of leaves."""
        return int(np.count_nonzero(self.left == LEAF))

    @property
    def n_outputs(self) -> int:
        """The number of targets."""
        return int(self.value.shape[1])

    @property
    def max_depth(self) -> int:
        """The number of tests on the longest path."""
        return int(self.depth.max())

    @property
    def children_left(self) -> Ints:
        """scikit-learn's name for `left`."""
        return self.left

    @property
    def children_right(self) -> Ints:
        """scikit-learn's name for `right`."""
        return self.right

    @property
    def missing_go_to_left(self) -> NDArray[np.uint8]:
        """scikit-learn's view of `missing`."""
        return np.asarray((self.missing == 0) & (self.left != LEAF), np.uint8)

    @cached_property
    def parent(self) -> Ints:
        """Each node's parent; -1 for the root."""
        return model_kernels.compute_parents(self.left, self.right)

    @cached_property
    def depth(self) -> Ints:
        """Each node's distance from the root."""
        return model_kernels.compute_depths(self.left, self.right)

    def find_reachable_nodes(self, is_split: Mask) -> NDArray[np.intp]:
        """Return the nodes that remain if only those marked in `is_split` keep their children."""
        return np.flatnonzero(
            model_kernels.mark_reachable(self.left, self.right, is_split.view(np.uint8))
        )

    def prune_nodes(self, is_split: Mask) -> Tree:
        """Return the tree of `find_reachable_nodes(is_split)`, in the same order."""
        nodes = self.find_reachable_nodes(is_split)
        is_kept = is_split[nodes] & (self.left[nodes] != LEAF)
        new_index = np.zeros(self.node_count, np.int32)
        new_index[nodes] = np.arange(len(nodes))

        def mask_leaves(array: NDArray[Any], leaf_value: int) -> NDArray[Any]:
            return np.where(is_kept, array, array.dtype.type(leaf_value))

        return replace(
            self,
            feature=mask_leaves(self.feature[nodes], UNUSED),
            threshold=mask_leaves(self.threshold[nodes], UNUSED),
            left=mask_leaves(new_index[self.left[nodes]], LEAF),
            right=mask_leaves(new_index[self.right[nodes]], LEAF),
            missing=mask_leaves(self.missing[nodes], 0),
            value=self.value[nodes],
            impurity=self.impurity[nodes],
            n_node_samples=self.n_node_samples[nodes],
            weighted_n_node_samples=self.weighted_n_node_samples[nodes],
            levels=self.levels and self.levels.select(nodes, is_kept),
            surrogates=self.surrogates and self.surrogates.select(nodes, is_kept),
            margin=None if self.margin is None else mask_leaves(self.margin[nodes], 0),
            threshold_offset=None
            if self.threshold_offset is None
            else mask_leaves(self.threshold_offset[nodes], 0),
        )
