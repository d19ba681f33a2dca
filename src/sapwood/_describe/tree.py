"""A read-only description of one fitted tree: the input of all formatters and exports."""

from dataclasses import dataclass
from functools import cached_property
from math import inf, isnan
from typing import Any

import numpy as np

from sapwood._data.schema import Schema
from sapwood._describe.column import ColumnFormatter
from sapwood._describe.condition import OR_MISSING, Condition, make_threshold_conditions
from sapwood._describe.outputs import ClassOutput, RegressionOutput, TreeOutput
from sapwood._describe.thresholds import Threshold, format_number
from sapwood._model.tree import ALL_BRANCHES, LEAF, Floats, LevelTables, Tree


def list_columns(schema: Schema) -> list[ColumnFormatter]:
    """Return the columns of a schema."""
    names = map(schema.name, range(len(schema.features)))
    return [ColumnFormatter(j, name, schema.features[j]) for j, name in enumerate(names)]


@dataclass(frozen=True, eq=False)
class TreeDescription:
    """A tree, its columns, and its nodes' predictions for each target.

    `unsupported_component` names any part of `predict` other than the traversal of this tree,
    such as "boosting". Exports that must equal `predict` then raise ValueError.
    """

    tree: Tree
    schema: Schema
    outputs: tuple[TreeOutput, ...]
    unsupported_component: str | None = None
    bands: Floats | None = None  # The fuzzy intervals, as in a Member.
    weight_unit: float | None = None  # If set, node weights are displayed, multiplied by this.

    @cached_property
    def columns(self) -> list[ColumnFormatter]:
        """The columns, in training order."""
        return list_columns(self.schema)

    @cached_property
    def has_fractional_routing(self) -> bool:
        """Whether some node sends a row with a missing value down all its branches."""
        return bool(np.any((self.tree.missing == ALL_BRANCHES) & (self.tree.left != LEAF)))

    @cached_property
    def has_equations(self) -> bool:
        """Whether leaves hold equations."""
        return isinstance(output := self.outputs[0], RegressionOutput) and bool(output.equations)

    @cached_property
    def class_outputs(self) -> list[ClassOutput]:
        """The outputs of a classifier; empty for a regressor."""
        return [output for output in self.outputs if isinstance(output, ClassOutput)]

    @property
    def notes(self) -> list[str]:
        """The notes to append to a description that shows only this tree."""
        component = self.unsupported_component
        return [f"Predictions also depend on {component}."] if component else []

    def check_single_tree(self, export: str) -> None:
        """Raise ValueError, naming `export`, if the model has an unsupported component."""
        if self.unsupported_component:
            raise ValueError(f"{export} cannot express {self.unsupported_component}.")

    def get_fuzzy_interval(self, node: int) -> tuple[float, float] | None:
        """Return the bounds of a node's fuzzy interval, or None if its threshold is hard."""
        if self.bands is None or isnan(self.bands.item(node, 0)):
            return None
        return self.bands.item(node, 0), self.bands.item(node, 1)

    def get_children(self, node: int) -> range:
        """Return a node's children; none for a leaf."""
        left = self.tree.left.item(node)
        return range(0) if left == LEAF else range(left, self.tree.right.item(node) + 1)

    def get_column(self, node: int) -> ColumnFormatter:
        """Return the column that an internal node tests."""
        return self.columns[self.tree.feature.item(node)]

    def get_branches(self, node: int) -> list[Condition]:
        """Return the condition on the node's own column for each branch of an internal node.

        Together they cover every value that can reach it, unless it has surrogates or routes
        fractionally; those then handle missing values and the levels that are not listed.
        """
        tree, column, missing = self.tree, self.get_column(node), self._get_missing_branch(node)
        if not isnan(tree.threshold.item(node)):
            return make_threshold_conditions(column, self.get_threshold(node), missing)
        branches = _make_level_conditions(column, tree.levels, node, len(self.get_children(node)))
        if missing != ALL_BRANCHES:
            codes = tuple(sorted((*(branches[missing].codes or ()), *self.unseen_levels[node])))
            branches[missing] = Condition(column, codes=codes, missing=True)
        return branches

    def format_branches(self, node: int, digits: int | None) -> list[str]:
        """Format the conditions of `get_branches`."""
        column = self.get_column(node)
        if column.levels is not None or self.tree.threshold.item(node) == inf:
            return [condition.format(digits) for condition in self.get_branches(node)]
        # The common case: building Condition objects would double the time of `to_text`.
        texts = column.format_branches(self.get_threshold(node), digits)
        if (missing := self._get_missing_branch(node)) != ALL_BRANCHES:
            texts[missing] += OR_MISSING
        return texts

    @cached_property
    def unseen_levels(self) -> dict[int, frozenset[int]]:
        """By categorical split: the levels that can reach it but did not in training."""
        tree, result = self.tree, {}
        stack: list[tuple[int, dict[ColumnFormatter, frozenset[int]]]] = [(0, {})]
        while stack:
            node, reachable = stack.pop()
            children = self.get_children(node)
            if not children or not isnan(tree.threshold.item(node)):
                stack += [(child, reachable) for child in children]
                continue
            column = self.get_column(node)
            branches = _make_level_conditions(column, tree.levels, node, len(children))
            code_sets = [condition.codes or () for condition in branches]
            node_codes = reachable.get(column, column.all_codes)
            unseen = result[node] = node_codes.difference(*code_sets)
            missing = self._get_missing_branch(node)
            for branch, (child, codes) in enumerate(zip(children, code_sets, strict=True)):
                if tree.left.item(child) != LEAF:
                    takes_unseen = missing in (branch, ALL_BRANCHES)
                    child_codes = unseen.union(codes) if takes_unseen else frozenset(codes)
                    stack.append((child, reachable | {column: child_codes}))
        return result

    def _get_missing_branch(self, node: int) -> int:
        """Return the branch that every missing value takes, or ALL_BRANCHES if there is none."""
        if self.tree.surrogates is not None and self._get_surrogate_range(node):
            return ALL_BRANCHES
        return self.tree.missing.item(node)

    def get_surrogates(self, node: int) -> list[list[Condition]]:
        """Return the node's surrogates, best first, each as a condition for each branch."""
        result, table = [], self.tree.surrogates
        for index in self._get_surrogate_range(node):
            assert table is not None
            column, threshold = self.columns[table.feature.item(index)], table.threshold.item(index)
            if isnan(threshold):
                result.append(_make_level_conditions(column, table.levels, index, 2))
            else:
                with_margin = Threshold(threshold, table.margin.item(index))
                branches = make_threshold_conditions(column, with_margin)
                result.append(branches[::-1] if table.flipped[index] else branches)
        return result

    def get_threshold(self, node: int) -> Threshold:
        """Return the threshold of a node that has one."""
        margin, offset = self.tree.margin, self.tree.threshold_offset
        return Threshold(
            self.tree.threshold.item(node),
            0.0 if margin is None else margin.item(node),
            0.0 if offset is None else offset.item(node),
        )

    def _get_surrogate_range(self, node: int) -> range:
        table = self.tree.surrogates
        return range(0) if table is None else range(*table.start[node : node + 2].tolist())

    def get_weight(self, node: int) -> float:
        """Return the training weight that reached a node."""
        return self.tree.weighted_n_node_samples.item(node)

    def get_fraction(self, node: int, ancestor: int = 0) -> float:
        """Return the fraction of the training weight of `ancestor` that reached `node`."""
        return self.get_weight(node) / self.get_weight(ancestor)

    @cached_property
    def counts(self) -> list[float]:
        """By node, its training row count, which is fractional in an unweighted fractional fit."""
        tree, is_fractional = self.tree, self.has_fractional_routing and self.weight_unit is None
        counts = tree.weighted_n_node_samples if is_fractional else tree.n_node_samples
        return list(counts.tolist())

    @cached_property
    def display_weights(self) -> list[float] | list[None]:
        """By node, the weight to display with its row count, or None."""
        if self.weight_unit is None:
            return [None] * self.tree.node_count
        return list((self.tree.weighted_n_node_samples * self.weight_unit).tolist())

    def format_size(self, node: int) -> str:
        """Format a node's row count and, if it is displayed, its weight."""
        return format_count(self.counts[node], self.display_weights[node])

    def get_prediction(self, node: int) -> Any:
        """Return a node's class, number or equation; a list of them for several targets."""
        if len(self.outputs) == 1:
            return self.outputs[0].predictions[node]
        return [output.predictions[node] for output in self.outputs]

    def format_output(self, node: int, digits: int | None = None) -> str:
        """Format a node's prediction."""
        if len(self.outputs) == 1:
            return self.outputs[0].format(node, digits)
        return ", ".join([output.format(node, digits) for output in self.outputs])


def format_count(count: float, weight: float | None = None) -> str:
    """Format a row count, which may be fractional, and `weight` if it is given."""
    text = f"{count:,}" if isinstance(count, int) else f"{count:,.2f}".rstrip("0").rstrip(".")
    text = "1 row" if text == "1" else text + " rows"
    return text if weight is None else f"{text}, weight {format_number(weight, 4)}"


def _make_level_conditions(
    column: ColumnFormatter, tables: LevelTables | None, test: int, n_branches: int
) -> list[Condition]:
    assert tables is not None
    entries = slice(*tables.start[test : test + 2])
    code_sets: list[list[int]] = [[] for _ in range(n_branches)]
    codes, branches = tables.code[entries].tolist(), tables.branch[entries].tolist()
    for code, branch in zip(codes, branches, strict=True):
        code_sets[branch].append(code)
    return [Condition(column, codes=tuple(codes)) for codes in code_sets]
