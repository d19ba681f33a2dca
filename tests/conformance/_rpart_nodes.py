"""A common representation of rpart's trees and sapwood's."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tests.conformance.references import Fit

NO_BRANCH = -1


@dataclass
class Condition:
    """A split or a surrogate.

    If `levels` is set, it maps level codes to branches. Otherwise `x < threshold` selects
    `low_branch`.
    """

    feature: int
    threshold: float = math.nan
    low_branch: int = 0
    levels: dict[int, int] | None = None
    agreement: float = 1.0
    adjusted: float = 1.0

    def select_branches(self, x: NDArray[Any]) -> NDArray[Any]:
        """Return each value's branch, or `NO_BRANCH` for a missing value or an unknown level."""
        if self.levels is not None:
            return np.array([self.levels.get(code, NO_BRANCH) for code in x.tolist()], int)
        return np.where(np.isnan(x), NO_BRANCH, (x >= self.threshold) ^ self.low_branch)


@dataclass(eq=False)
class Node:
    """A node and its training rows. `conditions` holds its split, then its surrogates."""

    rows: NDArray[np.intp]
    risk: float
    value: NDArray[np.float64]
    prediction: float
    gain: float = 0.0
    conditions: list[Condition] = field(default_factory=list)
    children: list[Node] = field(default_factory=list)
    default_branch: int = NO_BRANCH  # sapwood only.
    node_id: int = 0  # rpart only: the children of node n are 2n and 2n + 1.
    has_tied_competitor: bool = False  # rpart only.

    def select_branch(self, row: NDArray[Any]) -> int:
        """Return the branch from the first condition that applies to `row`, or `NO_BRANCH`."""
        for condition in self.conditions:
            if (branch := int(condition.select_branches(row[[condition.feature]])[0])) != NO_BRANCH:
                return branch
        return NO_BRANCH

    def list_subtree(self) -> list[Node]:
        """Return this node and its descendants in breadth-first order."""
        nodes = [self]
        for node in nodes:
            nodes += node.children
        return nodes

    def find_optimal_splits(self, alpha: float) -> set[Node]:
        """Return the splits of the smallest subtree that minimizes risk + `alpha` × leaf count."""
        costs, splits = {}, set()
        for node in reversed(self.list_subtree()):
            costs[node] = node.risk + alpha
            split_cost = sum(costs[child] for child in node.children)
            if node.children and split_cost < costs[node] - 1e-11 * self.risk:
                costs[node] = split_cost
                splits.add(node)
        reachable = [self]
        for node in reachable:
            reachable += node.children if node in splits else []
        return splits.intersection(reachable)


def _read_rpart_condition(record: Any, csplit: Any, is_surrogate: bool) -> Condition:
    condition = Condition(int(record["var"][1:]))
    if abs(record["ncat"]) == 1:
        condition.threshold, condition.low_branch = record["index"], int(record["ncat"] > 0)
    else:
        # `csplit` holds 1 for left, 3 for right, and 2 for a level that the node lacks.
        directions = csplit[int(record["index"]) - 1][: int(record["ncat"])]
        condition.levels = {
            code: int(direction == 3) for code, direction in enumerate(directions) if direction != 2
        }
    if is_surrogate:
        condition.agreement, condition.adjusted = record["improve"], record["adj"]
    return condition


def read_rpart(fit: Fit, is_entropy: bool) -> Node:
    """Return the root of rpart's tree. If `is_entropy`, convert its gains from nats to bits."""
    frame, n_classes = fit.details["frame"], len(fit.encoding.classes)
    records = iter(pd.DataFrame(fit.details["splits"]).to_dict("records"))
    final_ids = np.array(frame["node"], np.int64)[np.array(fit.details["where"]) - 1]
    final_depths = np.log2(final_ids + 0.5).astype(int)
    nodes: dict[int, Node] = {}
    for index, node_id in enumerate(map(int, frame["node"])):
        rows = nodes[node_id // 2].rows if node_id > 1 else np.arange(len(final_ids))
        distances = final_depths[rows] - node_id.bit_length() + 1
        rows = rows[(distances >= 0) & (final_ids[rows] >> distances.clip(0) == node_id)]
        value = frame["yval2"][index][1 + n_classes : -1] if n_classes else [frame["yval"][index]]
        prediction = frame["yval"][index] - bool(n_classes)
        node = Node(rows, frame["dev"][index], np.array(value), prediction, node_id=node_id)
        nodes[node_id] = node
        if node_id > 1:
            nodes[node_id // 2].children.append(node)
        if frame["var"][index] != "<leaf>":
            split = next(records)
            competitors = [next(records) for _ in range(frame["ncompete"][index])]
            surrogates = [next(records) for _ in range(frame["nsurrogate"][index])]
            node.gain = (
                split["improve"] * (1 if n_classes else node.risk) / math.log(2) ** is_entropy
            )
            node.has_tied_competitor = any(
                math.isclose(competitor["improve"], split["improve"]) for competitor in competitors
            )
            node.conditions = [
                _read_rpart_condition(record, fit.details["csplit"], record is not split)
                for record in (split, *surrogates)
            ]
    return nodes[1]


def read_rpart_alphas(fit: Fit) -> dict[int, float]:
    """Return, by node id, the effective alpha at which rpart reports that each split is pruned."""
    frame = fit.details["frame"]
    return {
        node_id: complexity * frame["dev"][0]
        for node_id, feature, complexity in zip(
            frame["node"], frame["var"], frame["complexity"], strict=True
        )
        if feature != "<leaf>"
    }


def _read_sapwood_condition(splits: Any, index: int) -> Condition:
    """Read entry `index` of `splits`, which is `tree_` or `tree_.surrogates`."""
    condition = Condition(int(splits.feature[index]), np.nextafter(splits.threshold[index], np.inf))
    if math.isnan(condition.threshold):
        entries = slice(*splits.levels.start[index : index + 2])
        codes, branches = splits.levels.code[entries], splits.levels.branch[entries]
        condition.levels = dict(zip(codes.tolist(), branches.tolist(), strict=True))
    if hasattr(splits, "flipped"):
        condition.low_branch = int(splits.flipped[index])
        condition.agreement, condition.adjusted = splits.agreement[index], splits.adjusted[index]
    return condition


def read_sapwood(model: Any, X: pd.DataFrame) -> Node:
    """Return the root of `model`, which must have been fitted on `X` with surrogates."""
    tree, paths = model.tree_, model.decision_path(X).tocsc()
    values = tree.value[:, 0]
    risks, predictions = tree.impurity, values[:, 0]
    if hasattr(model, "classes_"):
        expected_costs = values @ getattr(model, "costs_", 1 - np.eye(values.shape[1]))
        risks = expected_costs.min(axis=1)
        predictions = (expected_costs <= risks[:, None] * (1 + 1e-12)).argmax(axis=1)
    risks = risks * tree.weighted_n_node_samples
    rows = np.split(paths.indices, paths.indptr[1:-1])
    nodes = list(map(Node, rows, risks, values, predictions, tree.surrogates.gain, strict=True))
    for index in np.flatnonzero(tree.left >= 0):
        node = nodes[index]
        node.conditions = [_read_sapwood_condition(tree, index)] + [
            _read_sapwood_condition(tree.surrogates, surrogate_index)
            for surrogate_index in range(*tree.surrogates.start[index : index + 2])
        ]
        node.children = nodes[tree.left[index] : tree.right[index] + 1]
        node.default_branch = tree.missing[index]
    return nodes[0]
