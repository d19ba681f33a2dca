"""Compute ratios, evaluate targets, and format the results as Markdown."""

import math
import platform
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from importlib.metadata import distributions
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import psutil
from joblib import cpu_count

from bench.case import CaseGroup, Target
from bench.estimators import SAPWOOD
from bench.runner import Result
from tests.conformance.report import format_status, format_table

_PACKAGES = "sapwood|numpy|scikit-learn(-intelex)?|ydf|xgboost(-cpu)?|lightgbm|onnxruntime"
_UNITS = {
    "seconds": ((1, "s"), (1e-3, "ms"), (1e-6, "µs")),
    "bytes": ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")),
    "times": ((1, "times"),),
}


class Ratio(NamedTuple):
    """A baseline's value over sapwood's. It is a lower bound if the baseline timed out."""

    value: float
    is_lower_bound: bool = False

    def __str__(self) -> str:
        return f"{'> ' * self.is_lower_bound}{_format_number(self.value)}×"


class Row(NamedTuple):
    """sapwood's result for one case, and those of the baselines that used no more threads."""

    result: Result
    baselines: dict[str, Result]

    def compute_ratio(self, names: Iterable[str]) -> Ratio | None:
        """Return the ratio to the fastest of the baselines in `names`, or None if none ran."""
        value = self.result.measurement.value
        others = (self.baselines[name].measurement for name in names if name in self.baselines)
        return min((Ratio(other.value / value, other.stopped) for other in others), default=None)


def describe_machine() -> str:
    """Return one line with the processor, the memory size and the installed versions."""
    installed = {item.name.lower().replace("_", "-"): item.version for item in distributions()}
    names = sorted(name for name in installed if re.fullmatch(_PACKAGES, name))
    cpuinfo = Path("/proc/cpuinfo")
    models = re.findall(r"model name.*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else []
    return (
        f"{models[0] if models else platform.machine()}, {cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB; Python {platform.python_version()}, "
    ) + ", ".join(f"{name} {installed[name]}" for name in names)


def format_group(group: CaseGroup, results: Sequence[Result]) -> str:
    rows = _make_rows(results)
    target_lines = [
        line for target in group.targets if (line := _evaluate_target(target, group, rows))
    ]
    target_header = ["Baseline", "Cases", "Threads", "Statistic", "Target", "Result", ""]
    sections = [
        f"## {group.title}",
        _format_ratios(group, rows),
        format_table(target_header, target_lines),
        _format_models(results),
        _format_skips_and_failures(results),
    ]
    return "\n\n".join(filter(None, sections))


def format_quantity(value: float, unit: str) -> str:
    """Format `value` in the largest multiple of `unit` that does not exceed it."""
    scale, symbol = next((pair for pair in _UNITS[unit] if value >= pair[0]), _UNITS[unit][-1])
    return f"{_format_number(value / scale)} {symbol}"


def _format_number(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"


def _make_rows(results: Sequence[Result]) -> list[Row]:
    measured = [result for result in results if result.measurement.value is not None]
    baselines = defaultdict(list)
    for result in sorted(measured, key=lambda result: result.n_threads):
        if result.implementation != SAPWOOD.name:
            baselines[result.case].append(result)
    rows = [Row(result, {}) for result in measured if result.implementation == SAPWOOD.name]
    for result, row_baselines in rows:
        eligible = (
            other for other in baselines[result.case] if other.n_threads <= result.n_threads
        )
        row_baselines.update((other.implementation, other) for other in eligible)
    return rows


def _compute_ratios(rows: Iterable[Row], names: Sequence[str], n_threads: int) -> list[Ratio]:
    ratios = (row.compute_ratio(names) for row in rows if row.result.n_threads == n_threads)
    return list(filter(None, ratios))


def _compute_mean(ratios: Sequence[Ratio]) -> Ratio:
    values, are_lower_bounds = zip(*ratios, strict=True)
    return Ratio(geometric_mean(values), any(are_lower_bounds))


def _format_ratios(group: CaseGroup, rows: Sequence[Row]) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row.baselines))
    if group.is_sorted_by_ratio:
        rows = sorted(rows, key=lambda row: row.compute_ratio(names) or Ratio(math.inf))
    body, values_by_threads = [], defaultdict(list)
    for row in rows:
        case, _, n_threads, measurement = row.result
        cells = dict.fromkeys(names, "")
        for name, baseline in row.baselines.items():
            quantity = format_quantity(baseline.measurement.value, group.unit)
            cells[name] = f"{row.compute_ratio([name])} ({quantity}, {baseline.n_threads}t)"
        body.append(
            [case, n_threads, format_quantity(measurement.value, group.unit), *cells.values()]
        )
        values_by_threads[n_threads].append(measurement.value)
    for n_threads, values in sorted(values_by_threads.items()):
        if len(values) > 1:
            columns = (_compute_ratios(rows, [name], n_threads) for name in names)
            means = (str(_compute_mean(ratios)) if ratios else "" for ratios in columns)
            quantity = format_quantity(geometric_mean(values), group.unit)
            body.append(["**Geometric mean**", n_threads, quantity, *means])
    return format_table(["Case", "Threads", "sapwood", *names], body)


def _evaluate_target(target: Target, group: CaseGroup, rows: Sequence[Row]) -> list | None:
    """Return the target's table line, or None if none of its cases ran."""
    names = [baseline.name for baseline in target.baselines]
    case_names = {
        case.name
        for case in group.select_cases([target.pattern])
        if any(baseline.name in names for baseline in case.baselines)
    }
    target_rows = (row for row in rows if row.result.case in case_names)
    if not (ratios := _compute_ratios(target_rows, names, target.n_threads)):
        return None
    ratio = min(ratios) if target.is_worst_case else _compute_mean(ratios)
    if target.max_slowdown:
        min_ratio, bound = 1 / target.max_slowdown, f"≤ {target.max_slowdown:g} times"
        actual = f"{'< ' * ratio.is_lower_bound}{_format_number(1 / ratio.value)} times"
    else:
        min_ratio, actual = target.min_speedup, str(ratio)
        bound = f"≥ {min_ratio:g}×" if min_ratio else ""
    # A lower bound below `min_ratio` is inconclusive.
    is_conclusive = min_ratio and (ratio.value >= min_ratio or not ratio.is_lower_bound)
    return [
        ("best of " if len(names) > 1 else "") + ", ".join(names),
        f"{target.pattern.strip() or 'all'} ({len(ratios)} of {len(case_names)})",
        target.n_threads,
        "worst case" if target.is_worst_case else "geometric mean",
        bound,
        actual,
        format_status(ratio.value >= min_ratio) if is_conclusive else "",
    ]


def _format_models(results: Sequence[Result]) -> str:
    models: dict[str, dict[str, str]] = defaultdict(dict)
    for case, name, _, measurement in results:
        if measurement.score is not None:
            size = "" if measurement.n_leaves is None else f"{measurement.n_leaves:,}; "
            models[case][name] = f"{size}{measurement.score:.3f}"
    names = list(dict.fromkeys(name for cells in models.values() for name in cells))
    body = [[case, *(cells.get(name, "") for name in names)] for case, cells in models.items()]
    return format_table(["Leaves; accuracy or R²", *names], body)


def _format_skips_and_failures(results: Sequence[Result]) -> str:
    cases_by_message = defaultdict(set)
    for case, name, _, measurement in results:
        if measurement.value is None:
            status = "**failed**" if measurement.failed else "skipped"
            cases_by_message[f"{name} {status}: {measurement.reason}"].add(case)
    return "\n".join(
        f"- {message} ({min(cases) if len(cases) == 1 else f'{len(cases)} cases'})"
        for message, cases in cases_by_message.items()
    )
