"""Explain the prediction for one row."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isnan
from typing import Any, NamedTuple

from sapwood._data.schema import Kind
from sapwood._data.table import Table
from sapwood._describe.column import ColumnFormatter
from sapwood._describe.condition import Condition
from sapwood._describe.outputs import format_percentage, format_prediction
from sapwood._describe.tree import TreeDescription
from sapwood._model.model_kernels import TreePredictor, compute_left_fraction, select_row_branch
from sapwood._model.tree import ALL_BRANCHES, Floats

_PARTIAL_ROUTES = ("fraction", "fuzzy")


class Step(NamedTuple):
    """One branch that a row takes.

    Attributes
    ----------
    node : int
        The node that the branch leads to.
    condition : Condition
        The branch's condition on the column that its parent tests.
    value : float
        The row's value in that column, or its level's code; NaN if it is missing.
    route : {"test", "surrogate", "default", "fraction", "fuzzy"}
        What chose the branch: the condition itself, a surrogate, the default for rows that no
        test decides, fractional routing over all branches, or a fuzzy threshold.
    fraction : float
        The fraction of the row that reaches `node`.
    surrogate : Condition or None
        The surrogate's condition that the row met.
    """

    node: int
    condition: Condition
    value: float
    route: str
    fraction: float
    surrogate: Condition | None = None


@dataclass(frozen=True, repr=False)
class Explanation:
    """The path of one row through a model. It prints as one line for each step.

    Attributes
    ----------
    prediction : object
        As `predict_one` gives it.
    steps : tuple of Step
        In preorder; a fractionally routed row has a step for each branch.
    leaves : dict
        The fraction of the row in each leaf that it reaches.
    lines : tuple of str
        The steps as text.
    """

    prediction: Any
    steps: tuple[Step, ...]
    leaves: dict[int, float]
    lines: tuple[str, ...]

    def __repr__(self) -> str:
        return "\n".join([*self.lines, f"prediction: {format_prediction(self.prediction)}"])


def trace_row(description: TreeDescription, predictor: TreePredictor, values: Floats) -> list[Step]:
    """Return the steps of an encoded row, parents first."""
    steps, table = [], Table(values[None])
    stack = _list_steps(description, predictor, table, 0, 1.0)
    while stack:
        steps.append(step := stack.pop())
        stack += _list_steps(description, predictor, table, step.node, step.fraction)
    return steps


def _list_steps(
    description: TreeDescription, predictor: TreePredictor, table: Table, node: int, fraction: float
) -> list[Step]:
    """Return the steps that a row takes from `node`, in reverse branch order."""
    if not (children := description.get_children(node)):
        return []
    branch, branches = select_row_branch(predictor, node, table), description.get_branches(node)
    values = table.data[0]
    value = values.item(branches[0].column.position)
    if branch == ALL_BRANCHES:
        return [
            Step(child, test, value, "fraction", fraction * description.get_fraction(child, node))
            for child, test in zip(children[::-1], branches[::-1], strict=True)
            if description.get_weight(child) > 0
        ]
    if (bounds := description.get_fuzzy_interval(node)) and bounds[0] < value < bounds[1]:
        threshold, _, offset = description.get_threshold(node)
        left_fraction = compute_left_fraction(value, bounds[0], threshold, offset, bounds[1])
        return [
            Step(children[index], branches[index], value, "fuzzy", fraction * branch_fraction)
            for index, branch_fraction in ((1, 1 - left_fraction), (0, left_fraction))
        ]
    step = Step(children[branch], branches[branch], value, "test", fraction)
    if step.condition.holds(value):
        return [step]
    for test in description.get_surrogates(node):
        if test[branch].holds(values.item(test[branch].column.position)):
            return [step._replace(route="surrogate", surrogate=test[branch])]
    return [step._replace(route="default")]


def _format_row_value(column: ColumnFormatter, values: Floats) -> str:
    value = values.item(column.position)
    if not isnan(value):
        return f"{column.label} is {column.format_value(value)}"
    is_categorical = column.kind in (Kind.CATEGORY, Kind.ORDERED)
    return f"{column.label} is missing" + " or unseen" * is_categorical


def _format_step(step: Step, values: Floats) -> str:
    reason = _format_row_value(step.condition.column, values)
    if step.route == "fuzzy":
        reason += ", near the threshold"
    elif step.route != "test" and not isnan(step.value):
        reason += ", which this split never saw"
    if step.surrogate is not None:
        value_text = _format_row_value(step.surrogate.column, values)
        reason += f"; surrogate {step.surrogate} is met, as {value_text}"
    elif step.route == "default":
        reason += "; no surrogate decides, so the default branch"
    elif step.route in _PARTIAL_ROUTES:
        reason += f"; fraction {format_percentage(step.fraction)} of the row"
    return f"{step.condition}  ({reason})"


def _format_steps(description: TreeDescription, steps: list[Step], values: Floats) -> Iterator[str]:
    indents = {0: ""}
    for step in steps:
        indent = indents[description.tree.parent.item(step.node)]
        yield indent + _format_step(step, values)
        indent = indents[step.node] = indent + "    " * (step.route in _PARTIAL_ROUTES)
        if not description.get_children(step.node):
            size, output = description.format_size(step.node), description.format_output(step.node)
            yield f"{indent}leaf {step.node}: {size} -> {output}"


def explain_row(description: TreeDescription, predictor: TreePredictor, row: Floats) -> Explanation:
    """Return the explanation of an encoded `row`, with `prediction` unset."""
    steps = trace_row(description, predictor, row)
    leaves = {step.node: step.fraction for step in steps if not description.get_children(step.node)}
    lines = (*_format_steps(description, steps, row), *description.notes)
    return Explanation(None, tuple(steps), leaves or {0: 1.0}, lines)
