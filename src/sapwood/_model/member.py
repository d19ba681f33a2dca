"""One member of a model: a tree, and whatever predicts in addition to it or in its place."""

from dataclasses import dataclass

import numpy as np

from sapwood._model.leaf_models import LeafModels
from sapwood._model.ruleset import Ruleset
from sapwood._model.tree import LEAF, Floats, ReadOnlyArrays, Tree


@dataclass(frozen=True, eq=False)
class Member(ReadOnlyArrays):
    """A tree with constant or linear leaves, or the ruleset that was induced from a tree.

    Attributes
    ----------
    tree : Tree
    bands : ndarray of shape (node_count, 2), or None
        For fuzzy thresholds: a value between a node's two bounds takes both branches. NaN where
        the node does not test a numerical feature.
    ruleset : Ruleset or None
        The rules that predict instead of the tree.
    leaf_models : LeafModels or None
        The linear equations that predict instead of `tree.value`.
    """

    tree: Tree
    bands: Floats | None = None
    ruleset: Ruleset | None = None
    leaf_models: LeafModels | None = None


class Trial(Member):
    """A member of a C5.0 model, which has one for each round of boosting."""

    @property
    def size(self) -> int:
        """The number of rules, or else of the leaves that training rows reached."""
        if self.ruleset is not None:
            return len(self.ruleset)
        has_rows = self.tree.weighted_n_node_samples > 0
        return int(np.count_nonzero(has_rows & (self.tree.left == LEAF)))
