"""Bring the attributes of an estimator that was stored in format version 1 up to date."""

from typing import Any

import numpy as np

from sapwood._data.detection import is_series
from sapwood._data.matching import find_categorical_indices
from sapwood._data.schema import Kind


def _migrate_cart(state: dict[str, Any]) -> None:
    state.update(tie_break="first", level_penalty=False)
    if state.get("cv") is not None and state.get("cp") is state.get("prune") is None:
        state["cp"] = 0.0  # `cv` alone pruned at this cp.
    if is_series(state.get("monotonic_cst")):  # It was read by position.
        state["monotonic_cst"] = np.asarray(state["monotonic_cst"])
    if "class_weight" in state:
        state["prune_metric"] = "misclassification"
        if "cp_table_" in state:
            state["prune_metric_"] = "misclassification"


def _migrate_categorical_features(state: dict[str, Any]) -> None:
    """Stop naming ordered columns, which stayed ordered in version 1."""
    features = state["schema_"].features
    if not any(feature.kind is Kind.ORDERED for feature in features):
        return
    try:
        indices = sorted(
            find_categorical_indices(state.get("categorical_features"), state["schema_"])
        )
    except ValueError:  # The parameter was set to this after the fit.
        return
    if (unordered := [j for j in indices if features[j].kind is not Kind.ORDERED]) != indices:
        state["categorical_features"] = unordered


def migrate_version_1(state: dict[str, Any]) -> None:
    """Set, in place, the parameters that describe how version 1 fitted. Subclasses are covered.

    A file may lack a parameter, which then has its default.
    """
    state.pop("_derived", None)  # An empty cache.
    if "splitter" in state:
        _migrate_cart(state)
    elif "clamp" in state:
        clamp = "inputs" if state["clamp"] else False
        state.update(clamp=clamp, unbalanced_splits=False, level_penalty=False)
    elif "tree_" in state:
        tree = state["tree_"]  # Without sample weights, fractional rows only lower a weight.
        if (tree.weighted_n_node_samples > tree.n_node_samples * (1 + 1e-9)).any():
            state["weight_unit_"] = 1.0
    if "schema_" in state:
        _migrate_categorical_features(state)
