"""A tree in Graphviz's DOT language."""

from sapwood._describe.diagram import DiagramStyle, build_diagram, format_legend
from sapwood._describe.tree import TreeDescription

# Graphviz expands backslash sequences and HTML entities even in a quoted string.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def _quote(text: str) -> str:
    """Quote line by line, because Graphviz rejects a single string of over 16 kB."""
    return '"' + text.translate(_ESCAPES).replace("\n", '\\n" + "') + '"'


def to_dot(description: TreeDescription, max_depth: int | None, digits: int | None) -> str:
    """Return a digraph whose node names are the tree's node indices."""
    nodes = build_diagram(description, max_depth, DiagramStyle(digits))
    truncation, missing = format_legend(description, nodes)
    notes = [f"Ring: {missing}."] * (len(nodes) > 1) + [truncation, *description.notes]
    lines = [
        "digraph tree {",
        f"graph [rankdir=LR, ordering=out, fontname=Helvetica, label={_quote(' '.join(notes))}];",
        'node [shape=box, style="rounded,filled", color="#555555", fontname=Helvetica];',
        'edge [color="#8a8a8a", fontname=Helvetica];',
    ]
    for item in nodes:
        if item.caption or item.parent < 0:
            label = _quote("\n".join(item.caption) or item.edge)
            lines.append(f'{item.node} [label={label}, fillcolor="{item.colour}"];')
        else:
            lines.append(f'{item.node} [shape=point, width=0.12, fillcolor="#555555"];')
        if item.parent >= 0:
            arrowhead = "odot" if item.takes_missing else "none"
            lines.append(
                f"{nodes[item.parent].node} -> {item.node} [label={_quote(item.edge)}, "
                f"penwidth={1 + 6 * item.fraction:.2f}, arrowhead={arrowhead}];"
            )
    return "\n".join([*lines, "}\n"])
