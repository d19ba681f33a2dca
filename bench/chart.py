"""Plot the times from `python -m bench --json` as a bar chart with one panel per case."""

import argparse
import json
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.case import matches_any
from bench.report import format_quantity
from bench.runner import Result


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.chart", description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("image", type=Path, help="the suffix sets the format: .svg, .png or .pdf")
    parser.add_argument("--suite", default="continuous")
    parser.add_argument("--case", nargs="+", default=[""], metavar="PATTERN")
    options = parser.parse_args(arguments)
    record = json.loads(options.results.read_text(encoding="utf-8"))
    panels = defaultdict(list)
    for result in map(Result.from_json, record["suites"].get(options.suite, [])):
        if result.measurement.value is not None and matches_any(result.case, options.case):
            panels[result.case].append(result)
    if not panels:
        parser.error(f"{options.results} has no matching results for --suite {options.suite}")

    n_columns = min(len(panels), 2)
    n_rows = math.ceil(len(panels) / n_columns)
    height = 0.5 + 0.26 * max(map(len, panels.values()))
    figure = Figure(figsize=(5 * n_columns, n_rows * height + 0.3), layout="constrained")
    for index, results in enumerate(panels.values(), start=1):
        _draw_panel(figure.add_subplot(n_rows, n_columns, index), results)
    figure.supxlabel(f"Shorter is faster. {record['machine'].partition(';')[0]}", fontsize="small")
    figure.savefig(options.image, dpi=150)


def _draw_panel(axes: Axes, results: Sequence[Result]) -> None:
    for _, name, n_threads, measurement in sorted(results, key=lambda r: -r.measurement.value):
        label = f"{name}, {n_threads} thread{'s' * (n_threads > 1)}"
        bar = axes.barh(
            label, measurement.value, color="#2e7d32" if name == "sapwood" else "#b0b7bd"
        )
        duration = "> " * measurement.stopped + format_quantity(measurement.value, "seconds")
        axes.bar_label(bar, [duration], padding=3)
    axes.set_title(results[0].case, loc="left", fontweight="bold")
    axes.margins(x=0.22)
    axes.xaxis.set_visible(False)
    axes.tick_params(left=False)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


if __name__ == "__main__":
    main()
