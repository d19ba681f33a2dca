"""The content of a tree diagram, shared by the matplotlib and Graphviz back ends."""

import textwrap
from dataclasses import dataclass, field

import numpy as np

from sapwood._describe.column import format_name
from sapwood._describe.equation import Equation
from sapwood._describe.outputs import ClassOutput, format_percentage, format_prediction
from sapwood._describe.tree import TreeDescription, format_count
from sapwood._model.tree import ALL_BRANCHES, LEAF

# Okabe and Ito's palette for colour-blind readers, with grey for its black.
PALETTE = "#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#f0e442", "#0072b2", "#d55e00", "#999999"


@dataclass(frozen=True)
class DiagramStyle:
    """Limits on the detail of a diagram; None is no limit."""

    digits: int | None = None
    max_levels: int | None = None
    max_terms: int | None = None
    max_branches: int | None = None
    max_lines: int | None = None
    line_length: int = 40


@dataclass
class DiagramNode:
    """A node of a diagram, with the edge that leads to it."""

    node: int
    parent: int  # Its index in the diagram; -1 for the root.
    edge: str
    fraction: float  # Of the training weight.
    takes_missing: bool = False
    caption: list[str] = field(default_factory=list)  # Empty if its children are drawn.
    colour: str = "#ffffff"
    merged_nodes: tuple[int, ...] = ()  # The tree nodes that it replaces, if there are several.


def _tint_colour(colour: str, strength: float) -> str:
    return "#" + bytes(round(255 - (255 - c) * strength) for c in bytes.fromhex(colour[1:])).hex()


def shorten_text(text: str, length: int) -> str:
    """Replace the middle of `text` by an ellipsis if it is longer than `length`."""
    return text if len(text) <= length else f"{text[: length // 2]}…{text[1 - length // 2 :]}"


def wrap_label(text: str, style: DiagramStyle) -> str:
    """Break a long label into lines."""
    if len(text) <= style.line_length:
        return text
    if style.max_lines is not None:
        text = shorten_text(text, style.max_lines * style.line_length)
    return textwrap.fill(text, style.line_length, break_on_hyphens=False)


def _make_caption(description: TreeDescription, node: int, style: DiagramStyle) -> list[str]:
    """Return a node's title, then its detail lines."""
    prediction = description.get_prediction(node)
    size = description.format_size(node).replace(", ", "\n")
    if isinstance(prediction, Equation):
        terms = prediction.format_terms(style.digits, style.max_levels)
        if style.max_terms is not None and len(terms) > style.max_terms + 2:
            terms[style.max_terms + 1 :] = [f"+ {len(terms) - style.max_terms - 1} more terms"]
        lines = [terms[0]]
        for term in terms[1:]:
            if len(lines[-1]) + len(term) < style.line_length:
                lines[-1] += " " + term
            else:
                lines.append(wrap_label(term, style))
        return ["\n".join(lines), size]
    if not (outputs := description.class_outputs):
        return [wrap_label(format_prediction(prediction, style.digits), style), size]
    names = [format_name(output.predictions[node]) for output in outputs]
    confidences = [format_percentage(output.confidences[node]) for output in outputs]
    return [wrap_label(", ".join(names), style), f"p = {', '.join(confidences)}", size]


def build_diagram(
    description: TreeDescription, max_depth: int | None, style: DiagramStyle
) -> list[DiagramNode]:
    """Return the nodes down to `max_depth`, parents first."""
    tree, output = description.tree, description.outputs[0]
    leaf_values = tree.value[tree.left == LEAF, 0, 0] / 2  # Halved, so that their range is finite.
    min_value, value_range = leaf_values.min(), np.ptp(leaf_values) or 1.0
    diagram: list[DiagramNode] = []
    stack = [DiagramNode(0, -1, f"all {description.format_size(0)}", 1.0)]
    while stack:
        diagram.append(item := stack.pop())
        node, children = item.node, description.get_children(item.node)
        if item.merged_nodes:
            continue
        if children and tree.depth[node] != max_depth:
            stack += reversed(_make_children(description, node, len(diagram) - 1, style))
            continue
        item.caption = _make_caption(description, node, style) + ["split further"] * bool(children)
        if isinstance(output, ClassOutput):
            item.colour = _tint_colour(PALETTE[output.decisions[node] % len(PALETTE)], 0.55)
        else:
            intensity = np.clip((tree.value[node, 0, 0] / 2 - min_value) / value_range, 0, 1)
            item.colour = _tint_colour(PALETTE[5], 0.06 + 0.54 * intensity)
    return diagram


def _make_children(
    description: TreeDescription, node: int, parent: int, style: DiagramStyle
) -> list[DiagramNode]:
    diagram, missing = [], description.tree.missing[node]
    pairs = zip(description.get_children(node), description.get_branches(node), strict=True)
    for branch, (child, condition) in enumerate(pairs):
        known_values = condition._replace(missing=condition.is_empty)
        label = wrap_label(known_values.format(style.digits, style.max_levels), style)
        fraction = description.get_fraction(child)
        takes_missing = missing == branch or (missing == ALL_BRANCHES and fraction > 0)
        diagram.append(DiagramNode(child, parent, label, fraction, bool(takes_missing)))
    if style.max_branches is None or len(diagram) <= style.max_branches:
        return diagram
    smallest = sorted(diagram, key=lambda item: -item.fraction)[style.max_branches - 1 :]
    nodes = tuple(item.node for item in smallest)
    summary = DiagramNode(
        nodes[0],
        parent,
        f"{len(smallest):,} more branches",
        sum(item.fraction for item in smallest),
        any(item.takes_missing for item in smallest),
        ["not drawn", format_count(sum(description.counts[index] for index in nodes))],
        merged_nodes=nodes,
    )
    merged_set = set(nodes)
    return [*(item for item in diagram if item.node not in merged_set), summary]


def format_legend(description: TreeDescription, diagram: list[DiagramNode]) -> tuple[str, str]:
    """Return the truncation note, empty for a complete diagram, and the missing-value legend."""
    tree, missing = description.tree, "missing values go here"
    if description.has_fractional_routing:
        missing = "a row with a missing value is shared among these"
    elif tree.surrogates is not None:
        missing += ", unless a surrogate decides"
    if len(diagram) == tree.node_count:
        return "", missing
    depth, limit = max(tree.depth[item.node] for item in diagram), tree.max_depth
    extent = "to the largest branches" if depth == limit else f"at depth {depth} of {limit:,}"
    return f"Cut {extent}; the tree has {tree.n_leaves:,} leaves.", missing
