"""Scale weights and targets to a range in which the grower's sums are safe, and back."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood._model.tree import Floats, Tree

MAX_TARGET = 1e120


def _floor_power_of_two(magnitude: float) -> float:
    """Return the greatest power of two up to `magnitude`. Division by it is exact."""
    return math.ldexp(0.5, math.frexp(magnitude)[1])


def scale_weights(weights: Floats | None) -> tuple[Floats | None, float]:
    """Return weights of about 1 at most, and their unit. Equal weights become exactly 1."""
    if weights is None:
        return None, 1.0
    max_weight = float(weights.max())
    if not math.isfinite(max_weight * len(weights)):
        raise ValueError("sample_weight is so large that its sum may overflow.")
    is_uniform = ((weights == max_weight) | (weights == 0)).all()
    unit = max_weight if is_uniform else _floor_power_of_two(max_weight)
    return weights / unit, unit


def scale_targets(y: Floats) -> tuple[Floats, float]:
    """Return targets whose squares neither overflow nor underflow, and their unit."""
    magnitude = max(float(y.max()), -float(y.min()))
    if magnitude > MAX_TARGET:
        raise ValueError(f"y holds a value of magnitude {magnitude:g}, over {MAX_TARGET:g}.")
    if magnitude == 0 or magnitude > 1e-20:
        return y, 1.0
    unit = _floor_power_of_two(magnitude)
    return y / unit, unit


def scale_costs(costs: Floats) -> Floats:
    """Return costs of about 1 at most. Only their ratios matter to a tree."""
    if costs.max(axis=1).min() < costs.max() / MAX_TARGET:
        raise ValueError(f"costs differ by more than {MAX_TARGET:g} times from class to class.")
    return costs / _floor_power_of_two(float(costs.max()))


def unscale_tree(tree: Tree, weight_unit: float, target_unit: float, impurity_unit: float) -> Tree:
    """Return a tree in the user's units."""
    if weight_unit != 1:
        tree = replace(tree, weighted_n_node_samples=tree.weighted_n_node_samples * weight_unit)
    if target_unit != 1:
        tree = replace(tree, value=tree.value * target_unit, impurity=tree.impurity * impurity_unit)
    if tree.surrogates is not None:
        gain = np.asarray(tree.surrogates.gain * (weight_unit * impurity_unit))
        tree = replace(tree, surrogates=replace(tree.surrogates, gain=gain))
    return tree


def compute_class_factors(
    totals: NDArray[Any], priors: Floats | None, costs: Floats | None
) -> tuple[Floats, Floats | None]:
    """Return the factors on each class's weights for `priors` and for `costs`.

    Together they give Breiman's altered priors, and preserve the total weight.
    """
    fractions = totals / totals.sum()
    prior_factors = np.ones(len(totals))
    if priors is not None:
        prior_factors = np.divide(priors, fractions, out=np.zeros(len(totals)), where=fractions > 0)
        if not (prior_factors.any() and np.isfinite(prior_factors).all()):
            raise ValueError("priors gives all its weight to classes whose rows have zero weight.")
    if costs is None:
        return prior_factors, None
    class_costs = costs.sum(axis=1)
    return prior_factors, class_costs / (class_costs @ (fractions * prior_factors))


def remove_class_factors(tree: Tree, factors: Floats) -> Tree:
    """Divide class `factors` out of `tree`'s values and weights, preserving impurity * weight."""
    value = tree.value / factors
    weight_ratio = value.sum(axis=(1, 2))
    return replace(
        tree,
        value=value / weight_ratio[:, None, None],
        weighted_n_node_samples=tree.weighted_n_node_samples * weight_ratio,
        impurity=tree.impurity / weight_ratio,
    )
