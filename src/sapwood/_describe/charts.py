"""Charts of a model's importances and of its cp table."""

from typing import Any

import numpy as np

from sapwood._describe.column import ColumnFormatter
from sapwood._describe.diagram import PALETTE, shorten_text
from sapwood._describe.plot import PLAIN_TEXT, create_axes
from sapwood._model.tree import Floats

_BLUE, _ORANGE, _GREY = PALETTE[5], PALETTE[1], PALETTE[7]


def plot_importances(
    columns: list[ColumnFormatter], importances: Floats, ax: Any, max_features: int
) -> Any:
    """Draw a bar for each of the most important columns, and return the axes."""
    order = np.argsort(-importances, kind="stable")[:max_features]
    if ax is None:
        ax = create_axes(6.4, 1 + 0.28 * len(order))
    bars = ax.barh(range(len(order)), importances[order], color=_BLUE)
    ax.bar_label(bars, fmt="{:.1%}", padding=3)
    names = [shorten_text(columns[j].label, 40) for j in order]
    ax.set_yticks(range(len(order)), names, **PLAIN_TEXT)
    suffix = f" (top {len(order)} of {len(columns):,} columns)" if len(order) < len(columns) else ""
    ax.set(xlabel=f"Importance{suffix}", ylim=(len(order) - 0.4, -0.6))
    ax.set_xlim(0, 1.15 * importances.max() or 1)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plot_cp(table: Any, xerror_limits: Floats, min_row: int, one_se_row: int, ax: Any) -> Any:
    """Draw the errors of a cp table against the number of splits, and return the axes."""
    cp, n_splits, error, xerror, xstd = (
        np.asarray(table[name]) for name in ("cp", "n_splits", "rel_error", "xerror", "xstd")
    )
    if ax is None:
        ax = create_axes(6.4, 4.2)
    marker = "o" if len(cp) <= 60 else ""
    ax.plot(n_splits, error, marker=marker, ms=3, color=_GREY, label="training")
    if np.isfinite(xerror).all():
        ax.plot(n_splits, xerror, marker=marker, ms=3, color=_BLUE, label="cross-validated, ± 1 SE")
        ax.fill_between(n_splits, xerror - xstd, xerror + xstd, color=_BLUE, alpha=0.15, lw=0)
        ax.plot(n_splits, xerror_limits, color=_BLUE, ls=":", lw=1)
        selections = ("minimum", min_row, "v"), ("1-SE rule", one_se_row, "^")
        for name, row, shape in selections:
            label = f"{name}: cp = {cp[row]:.3g}, splits = {n_splits[row]:,.0f}"
            ax.plot(n_splits[row], xerror[row], shape, ms=9, color=_ORANGE, label=label)
    if n_splits.max() > 60:  # The selected row is among the first few of a long table.
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.set_xlim(left=-0.3)
    else:
        ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="Splits", ylabel="Error, relative to the root's")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    return ax
