"""Draw a tree on matplotlib."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from sapwood._common.extras import import_extra
from sapwood._describe.diagram import DiagramNode, DiagramStyle, build_diagram, format_legend
from sapwood._describe.layout import LABEL_OFFSET, Layout, compute_layout
from sapwood._describe.tree import TreeDescription
from sapwood._model.tree import LEAF, Floats

MAX_LEAVES = 64  # More are drawn only if `max_depth` is given.
MAX_DEPTH = 20
MAX_NODES = 1500  # Beyond this, no figure that matplotlib can render holds readable text.
_FONT_SIZE, _MIN_FONT_SIZE = 9.0, 5.0
_LINE_HEIGHT = 1.25 * _FONT_SIZE
_PAD = 4.0
_MAX_WIDTH = 900.0  # In points. A wider tree is drawn from left to right.
_GREY, _TEXT_COLOUR, _HIGHLIGHT = "#b4b4b4", "#1a1a1a", "#d55e00"
# Feature names and levels must not be parsed as TeX.
PLAIN_TEXT = {"parse_math": False, "usetex": False}


def create_axes(width: float, height: float) -> Any:
    """Return the axes of a new figure, whose size is given in inches."""
    pyplot = import_extra("matplotlib.pyplot", "plot")
    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def _measure_text(text: str, weight: str = "normal") -> tuple[float, float]:
    """Return a text's width and height in points."""
    font_manager = import_extra("matplotlib.font_manager", "plot")
    font = font_manager.FontProperties(size=_FONT_SIZE, weight=weight)
    measure = import_extra("matplotlib.textpath", "plot").text_to_path.get_text_width_height_descent
    lines = text.split("\n")
    # Hinting makes text on a screen a little wider than its outline.
    return 1.06 * max(measure(line, font, False)[0] for line in lines), _LINE_HEIGHT * len(lines)


@dataclass(frozen=True)
class _PlotLayout:
    """A laid-out diagram; sizes are (width, height) in points, and y runs down."""

    nodes: list[DiagramNode]
    horizontal: bool
    details: list[str]
    labels: Floats
    title_sizes: Floats
    boxes: Floats
    layout: Layout
    notes: list[str]
    size: tuple[float, float]

    def to_xy(self, offset: float, depth: float) -> tuple[float, float]:
        if self.horizontal:
            return depth + _PAD, offset
        return offset + (self.size[0] - self.layout.breadth) / 2, depth + _PAD

    def compute_scale(self, axes_size: Floats) -> float:
        return float(min(*(axes_size / self.size), 1.3))


def _lay_out_plot(
    description: TreeDescription, depth: int, digits: int | None, n_branches: int, horizontal: bool
) -> _PlotLayout:
    length = 44 if horizontal else 28
    style = DiagramStyle(
        digits, max_levels=5, max_terms=6, max_branches=n_branches, max_lines=6, line_length=length
    )
    nodes = build_diagram(description, depth, style)
    details = [(", " if horizontal else "\n").join(item.caption[1:]) for item in nodes]
    labels = np.array([_measure_text(item.edge) for item in nodes]) + _PAD
    title_sizes, detail_sizes = np.zeros((2, len(nodes), 2))
    for i, item in enumerate(nodes):
        if item.caption:
            title_sizes[i] = _measure_text(item.caption[0], "bold")
            detail_sizes[i] = _measure_text(details[i])
    widths, heights = np.maximum(title_sizes, detail_sizes).T
    if horizontal:
        title_sizes[:, 0] = title_sizes[:, 0].max() + 2 * _PAD
        boxes = np.c_[title_sizes[:, 0] + detail_sizes[:, 0].max(), heights + _PAD]
    else:
        boxes = np.c_[widths, (title_sizes + detail_sizes)[:, 1] + 2 * _PAD]
    boxes[:, 0] += 2 * _PAD
    axes = slice(None, None, -1 if horizontal else 1)
    layout = compute_layout([item.parent for item in nodes], labels[:, axes], boxes[:, axes])
    truncation, missing = format_legend(description, nodes)
    legend = [f"○ {missing}", "Line width: share of rows"] * (len(nodes) > 1)
    if description.class_outputs:
        legend.append("p: probability of the class")
    notes = list(filter(None, [truncation, *description.notes, *legend]))
    width, height = [layout.breadth, layout.length + 2 * _PAD][axes]
    if notes and _measure_text(joined := "     ".join(notes))[0] < width:
        notes = [joined]
    note_width, note_height = _measure_text("\n".join(notes)) if notes else (0, 0)
    size = max(width, note_width + 2 * _PAD), height + note_height + 2 * _PAD
    return _PlotLayout(nodes, horizontal, details, labels, title_sizes, boxes, layout, notes, size)


def _count_leaves_by_depth(description: TreeDescription, n_branches: int) -> Floats:
    """Return, for each depth, an upper bound on the leaves of a diagram truncated there."""
    tree = description.tree
    is_internal = tree.left != LEAF
    n_added = np.minimum(tree.right - tree.left, n_branches - 1)[is_internal]
    return np.cumsum([1, *np.bincount(tree.depth[is_internal], n_added)])


def _select_layout(
    description: TreeDescription, max_depth: int | None, digits: int | None, size: Floats | None
) -> _PlotLayout:
    """Return the deepest readable plot, in the orientation that fits the axes' `size` better."""
    n_branches = MAX_LEAVES
    n_leaves = _count_leaves_by_depth(description, n_branches)
    if max_depth is None:
        depth = min(int(np.count_nonzero(n_leaves <= MAX_LEAVES)) - 1, MAX_DEPTH)
    else:
        depth = min(max_depth, int(np.count_nonzero(2 * n_leaves <= MAX_NODES)) - 1, 5 * MAX_DEPTH)
    while True:
        plots = [_lay_out_plot(description, depth, digits, n_branches, h) for h in (False, True)]
        if size is None:
            return plots[int(plots[0].size[0] > _MAX_WIDTH)]
        plot = max(plots, key=lambda plot: min(plot.compute_scale(size), 0.85))
        if max_depth is not None or plot.compute_scale(size) * _FONT_SIZE >= _MIN_FONT_SIZE:
            return plot
        if depth > 1:
            depth -= 1
        elif n_branches > 4:
            n_branches //= 2
        else:
            return plot


def _draw_edge(ax: Any, plot: _PlotLayout, i: int, scale: float, highlight: bool) -> None:
    item, layout = plot.nodes[i], plot.layout
    offset, start = layout.offset[i], layout.start[i]
    middle = start + LABEL_OFFSET + plot.labels[i, 0 if plot.horizontal else 1] / 2
    elbow = [(layout.offset[item.parent], start), (offset, start)] if i else [(offset, middle)]
    corners = [plot.to_xy(*corner) for corner in [*elbow, (offset, layout.end[i])]]
    colour, zorder = (_HIGHLIGHT, 1.5) if highlight else (_GREY, 1.0)
    width = (0.8 + 6 * item.fraction) * scale
    line_style = {"solid_capstyle": "butt", "solid_joinstyle": "round"}
    ax.plot(*zip(*corners, strict=True), color=colour, lw=width, zorder=zorder, **line_style)
    if item.takes_missing:
        marker_style = {"ms": 5.5 * scale, "mew": 0.9 * scale, "mec": _TEXT_COLOUR, "mfc": "white"}
        ax.plot(*plot.to_xy(offset, start + 0.6 * LABEL_OFFSET), "o", zorder=2, **marker_style)
    background = {"boxstyle": "square,pad=0.15", "fc": "white", "ec": "none"}
    _draw_text(ax, plot.to_xy(offset, middle), item.edge, scale, ha="center", bbox=background)


def _draw_leaf(ax: Any, plot: _PlotLayout, i: int, scale: float, highlight: bool) -> None:
    item, (width, height), title_size = plot.nodes[i], plot.boxes[i], plot.title_sizes[i]
    x, y = plot.to_xy(plot.layout.offset[i], plot.layout.end[i])
    if plot.horizontal:
        corner, align = (x, y - height / 2), "left"
        anchors = (x + _PAD, y), (x + _PAD + title_size[0], y)
    else:
        corner, align = (x - width / 2, y), "center"
        anchors = (x, y + _PAD + title_size[1] / 2), (x, y + (title_size[1] + height) / 2)
    colour, line_width = (_HIGHLIGHT, 2.2) if highlight else ("#555555", 0.6)
    border = {"ec": colour, "lw": line_width * scale}
    box = import_extra("matplotlib.patches", "plot").FancyBboxPatch
    shape = "round,pad=0,rounding_size=3"
    ax.add_patch(box(corner, width, height, shape, fc=item.colour, zorder=2, **border))
    _draw_text(ax, anchors[0], item.caption[0], scale, ha=align, weight="bold")
    _draw_text(ax, anchors[1], plot.details[i], scale, ha=align)


def _draw_text(ax: Any, xy: tuple[float, float], text: str, scale: float, **style: Any) -> None:
    style |= {"color": _TEXT_COLOUR, "va": "center", **PLAIN_TEXT}
    ax.text(*xy, text, size=_FONT_SIZE * scale, **style)


def plot_tree(
    description: TreeDescription,
    ax: Any,
    max_depth: int | None,
    digits: int | None,
    highlighted_nodes: Collection[int] = (),
) -> Any:
    """Draw the tree with `highlighted_nodes` in colour, and return the axes."""
    axes_size = None if ax is None else ax.bbox.size * 72 / ax.figure.dpi
    plot = _select_layout(description, max_depth, digits, axes_size)
    if axes_size is None:
        axes_size = np.array(plot.size)
        pyplot = import_extra("matplotlib.pyplot", "plot")
        ax = pyplot.figure(figsize=axes_size / 72).add_axes((0, 0, 1, 1))
    scale = plot.compute_scale(axes_size)
    for i, item in enumerate(plot.nodes):
        highlight = any(node in highlighted_nodes for node in item.merged_nodes or [item.node])
        _draw_edge(ax, plot, i, scale, highlight)
        if item.caption:
            _draw_leaf(ax, plot, i, scale, highlight)
    if plot.notes:
        xy = _PAD, plot.size[1] - _PAD - _LINE_HEIGHT * len(plot.notes) / 2
        _draw_text(ax, xy, "\n".join(plot.notes), 0.9 * scale, ha="left", alpha=0.75)
    margin_x, margin_y = (axes_size / scale - plot.size) / 2
    ax.set(xlim=(-margin_x, plot.size[0] + margin_x), ylim=(plot.size[1] + margin_y, -margin_y))
    ax.set_axis_off()
    return ax
