"""The datasets and the tree representation that the comparisons with J48 and C5.0 share."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tests.conformance.datasets import Dataset, TableCatalog, add_missing_values
from tests.conformance.references import Job

MAX_ROWS_FOR_OPTIONS = 5_000  # A larger training set is fitted with the main settings only.
_MAX_BINNED_ROWS = 5_000
_MIN_ROWS_TO_SPLIT = 50  # A smaller table is scored on its training rows.


class Node(NamedTuple):
    """A node with training rows. A leaf has `feature` -1. Only a numeric split has `threshold`."""

    depth: int
    feature: int
    weight: float
    threshold: float | None


def load_classification_datasets(catalog: TableCatalog) -> Iterator[tuple[str, Dataset]]:
    """Yield each table with 30% test rows, unchanged and with 15% missing values.

    A regression table is subsampled, and its target is binned into three classes.
    """
    for name in catalog.names:
        X, y, is_classification = catalog.load(name)
        order = np.random.default_rng(0).permutation(len(y))
        if not is_classification:
            order = order[:_MAX_BINNED_ROWS]
            y = pd.Series(np.unique(y.quantile([1 / 3, 2 / 3])).searchsorted(y))
        train = test = order
        if len(order) >= _MIN_ROWS_TO_SPLIT:
            train, test = np.split(order, [round(0.7 * len(order))])
        data = Dataset(X.iloc[train], y.iloc[train], X.iloc[test], y.iloc[test], True)
        yield name, data
        yield f"{name}, 15% missing", add_missing_values(data, 0.15)


def make_job(program: str, data: Dataset, options: dict[str, Any]) -> Job:
    return Job(program, data.X, data.y, True, options, data.X_test, data.weights)


def add_weights(data: Dataset) -> Dataset:
    """Add random sample weights whose mean is 1."""
    weights = np.random.default_rng(1).uniform(0.2, 3, len(data.y))
    return replace(data, weights=weights / weights.mean())


def read_sapwood_nodes(model: Any) -> list[Node]:
    tree, features = model.tree_, model.schema_.features
    nodes = []
    for node in np.flatnonzero(tree.weighted_n_node_samples):
        feature = max(int(tree.feature[node]), -1)
        is_numeric = feature >= 0 and not features[feature].has_levels
        weight = float(tree.weighted_n_node_samples[node])
        threshold = float(tree.threshold[node]) if is_numeric else None
        nodes.append(Node(int(tree.depth[node]), feature, weight, threshold))
    return nodes


def parse_j48_nodes(text: str) -> list[Node]:
    """Parse J48's printed tree. It has weights for leaves only, so a split's `weight` is 0."""
    pattern = r"^((?:\|   )*)(?:x(\d+) (<=|>|=) (\S+?))?(?:: c\d+ \(([\d.E-]+)\S*\))?$"
    nodes, previous_depth = [], -1
    for indent, feature, operator, value, weight in re.findall(pattern, text, re.MULTILINE):
        depth = len(indent) // 4 if feature else -1
        if depth > previous_depth:
            nodes.append(Node(depth, int(feature), 0, float(value) if operator == "<=" else None))
        if weight and float(weight):
            nodes.append(Node(depth + 1, -1, float(weight), None))
        previous_depth = depth if feature else previous_depth
    return nodes


def parse_c50_nodes(text: str) -> list[Node]:
    """Parse the first tree of C5.0's model file."""
    nodes, depth_stack = [], [0]
    for line in text.splitlines():
        if line.startswith("type=") and depth_stack:
            fields, depth = dict(re.findall(r'(\w+)="([^"]*)"', line)), depth_stack.pop()
            depth_stack += [depth + 1] * int(fields.get("forks", 0))
            weight = sum(map(float, fields.get("freq", "0").split(",")))
            threshold = float(fields["cut"]) if "cut" in fields else None
            if weight >= 0.05:
                nodes.append(Node(depth, int(fields.get("att", "x-1")[1:]), weight, threshold))
    return nodes


def is_same_tree(actual: list[Node], expected: list[Node]) -> bool:
    """Compare features, leaf weights and thresholds by depth, to the precision that is printed."""

    def list_structure(nodes: list[Node]) -> list[tuple[int, int, float]]:
        return sorted(
            (depth, feature, weight if feature < 0 else 0)
            for depth, feature, weight, _ in nodes
            if feature >= 0 or weight >= 0.005
        )

    def list_thresholds(nodes: list[Node]) -> list[tuple[int, int, float]]:
        return sorted((*node[:2], node.threshold) for node in nodes if node.threshold is not None)

    actual_structure, expected_structure = list_structure(actual), list_structure(expected)
    return (
        len(actual_structure) == len(expected_structure)
        and np.allclose(actual_structure, expected_structure, rtol=1e-5, atol=0.006)
        and np.allclose(list_thresholds(actual), list_thresholds(expected), rtol=2e-7, atol=1e-6)
    )
