"""What pruning by `cp` counts as a tree's error."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood._model.decision import select_min_cost_class
from sapwood._model.tree import Floats, Tree
from sapwood._pruning.pruning_kernels import ErrorMetric, sum_errors

_ERROR_KINDS = {
    "misclassification": ErrorMetric.MISCLASSIFICATION,
    "brier": ErrorMetric.BRIER,
    "squared_error": ErrorMetric.SQUARED,
    "absolute_error": ErrorMetric.ABSOLUTE,
    "deviance": ErrorMetric.DEVIANCE,
}


@dataclass(frozen=True)
class Loss:
    """A kind of error and, for classes, perhaps its costs by true and predicted class."""

    name: str
    costs: Floats | None = None

    def compute_risks(self, tree: Tree) -> Floats:
        """Return each node's weighted error on its training rows, were it a leaf."""
        if self.name == "brier":  # As a sum over pairs of classes, it does not cancel.
            pairs = np.einsum("ijk,ijk->i", tree.value[..., 1:], tree.value[..., :-1].cumsum(-1))
            return np.asarray(2 * pairs / tree.n_outputs * tree.weighted_n_node_samples)
        if self.name != "misclassification":
            return tree.impurity * tree.weighted_n_node_samples
        if self.costs is not None:
            mean = (tree.value[:, 0] @ self.costs).min(axis=-1)
        else:  # One minus the greatest fraction would cancel in a node that is almost pure.
            others = tree.value.copy()
            np.put_along_axis(others, others.argmax(axis=-1, keepdims=True), 0, axis=-1)
            mean = np.einsum("ijk->i", others) / tree.n_outputs
        return np.asarray(mean * tree.weighted_n_node_samples)

    def sum_node_errors(
        self,
        tree: Tree,
        leaves: NDArray[np.intp],
        y_true: NDArray[Any],
        weights: Floats,
        factors: Floats,
        applies_costs: bool = True,
        is_relative: bool = False,
    ) -> Floats:
        """Return by node the weighted sums of some rows' errors and of their squares.

        Each error is first multiplied by its row's factor. Unless it `applies_costs`, they select
        the class, but every error counts as 1. If `is_relative`, each row's error in its leaf is
        subtracted from its errors.
        """
        predictions: NDArray[Any] = tree.value[:, :, 0]
        if self.name == "misclassification":
            predictions = select_min_cost_class(tree.value, self.costs)
        elif self.name == "brier":
            errors = 1 - 2 * tree.value + np.square(tree.value).sum(axis=-1, keepdims=True)
            predictions = errors.clip(0).reshape(tree.node_count, -1)
        return sum_errors(
            tree.parent,
            np.ascontiguousarray(predictions, np.float64),
            leaves,
            np.ascontiguousarray(y_true, np.float64),
            weights,
            factors,
            _ERROR_KINDS[self.name],
            self.costs if applies_costs else None,
            is_relative,
        )
