"""A tree as indented text."""

from functools import cache

from sapwood._describe.equation import Equation
from sapwood._describe.outputs import FITTED_DIGITS, format_percentage
from sapwood._describe.tree import TreeDescription, format_count
from sapwood._model.tree import ALL_BRANCHES, LEAF

_INDENT = "|   "


def format_missing_route(description: TreeDescription, node: int, digits: int | None) -> str:
    """Format how an internal node routes missing values; empty if its conditions show it."""
    steps = [
        f"first branch if {test[0].format(digits)}, second if {test[1].format(digits)}"
        for test in description.get_surrogates(node)
    ]
    missing = description.tree.missing.item(node)
    if missing == ALL_BRANCHES:
        fractions = (description.get_fraction(i, node) for i in description.get_children(node))
        steps.append("spread as " + ", ".join(map(format_percentage, fractions)))
    elif steps:
        steps.append("second branch" if missing else "first branch")
    else:
        return ""
    return f"if {description.get_column(node).label} is missing: " + "; else ".join(steps)


def to_text(description: TreeDescription, max_depth: int | None, digits: int | None) -> str:
    """Return one line for each node down to `max_depth`, indented by depth."""
    lines, format_size, counts = [], cache(format_count), description.counts
    weights = description.display_weights
    has_routes = description.has_fractional_routing or description.tree.surrogates is not None
    left = description.tree.left.tolist()
    stack = [(0, 0, "all")]
    while stack:
        node, depth, condition = stack.pop()
        line = f"{_INDENT * depth}{condition}: {format_size(counts[node], weights[node])}"
        if left[node] == LEAF:
            lines.append(f"{line} -> {description.format_output(node, digits)}")
            equation = description.has_equations and description.get_prediction(node)
            if isinstance(equation, Equation):
                limits = equation.format_limits(digits or FITTED_DIGITS)
                lines += [f"{_INDENT * (depth + 1)}({note})" for note in limits]
        elif depth == max_depth:
            output = description.format_output(node, digits)
            lines.append(f"{line} -> {output} overall, split further")
        else:
            lines.append(line)
            if has_routes and (route := format_missing_route(description, node, digits)):
                lines.append(f"{_INDENT * (depth + 1)}({route})")
            if description.bands is not None and (bounds := description.get_fuzzy_interval(node)):
                low, high = map(description.get_column(node).format_value, bounds)
                lines.append(f"{_INDENT * (depth + 1)}(fuzzy between {low} and {high})")
            branches = description.format_branches(node, digits)
            while branches:
                stack.append((left[node] + len(branches) - 1, depth + 1, branches.pop()))
    return "\n".join(lines + description.notes)
