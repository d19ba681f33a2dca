"""Exporting a tree as text, rules, a dict and SQL; saving and loading it."""

import json
import pickle
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

from bench.case import Case, CaseGroup, Implementation, RunContext, Target, Workload, scale_workload
from bench.datasets import CLASS_COUNTS, format_count, make_continuous
from bench.estimators import SKLEARN, fit_estimator, make_sapwood_estimator, summarize_model
from tests.conformance.datasets import TableCatalog

_EXPORTERS: dict[str, Callable[[Any], str]] = {
    "text": lambda model: model.to_text(),
    "rules": lambda model: str(model.rules()),
    "dict": lambda model: json.dumps(model.to_dict()),
    "SQL": lambda model: model.to_sql("duckdb"),
}


def _prepare_export(name: str, context: RunContext) -> Workload:
    """Export an unpickled copy each time, which has no caches from an earlier call."""
    model = fit_estimator(make_sapwood_estimator(context), context.data)
    pickled, summary = pickle.dumps(model), summarize_model(context.data, model)
    _EXPORTERS[name](model)  # Excludes imports from the timing.
    return Workload(_EXPORTERS[name], lambda _: summary, setup=lambda: (pickle.loads(pickled),))


def _prepare_per_megabyte(name: str, context: RunContext) -> Workload:
    return scale_workload(_prepare_export(name, context), lambda text: 1e6 / len(text))


def make_groups(catalog: TableCatalog) -> Iterator[CaseGroup]:
    export_text, cases = SKLEARN.make_variant("export_text", operation="export"), []
    subject = Implementation("sapwood", partial(_prepare_export, "text"))
    for n_rows, task in product((2_000, 40_000), CLASS_COUNTS):
        name, spec = (
            f"to_text {task} {format_count(n_rows)} rows",
            make_continuous(n_rows, CLASS_COUNTS[task]),
        )
        cases.append(Case(name, spec, baselines=[export_text], implementation=subject))
    for exporter in _EXPORTERS:
        subject = Implementation("sapwood", partial(_prepare_per_megabyte, exporter))
        small_model = subject.make_variant("sapwood, 2k rows", data=make_continuous(2_000, 0))
        name, spec = f"{exporter} per MB, 40k rows", make_continuous(40_000, 0)
        cases.append(Case(name, spec, baselines=[small_model], implementation=subject))
    targets = [
        Target([export_text], min_speedup=1, is_worst_case=True, pattern="to_text"),
        Target([small_model], max_slowdown=2, is_worst_case=True, pattern="per MB"),
    ]
    quick = ["to_text regression 2k"]
    yield CaseGroup("formats", "Exporting a fully grown tree", cases, [], targets, quick)

    # A fully grown regression tree has one leaf per row. Five features keep the untimed fit short.
    spec = make_continuous(500_000, 0, n_features=5)
    cases = [Case(operation, spec, operation=operation) for operation in ("save", "load")]
    baselines = [SKLEARN.make_variant("pickle of scikit-learn's tree")]
    targets = [Target(baselines, max_slowdown=2, is_worst_case=True)]
    yield CaseGroup("files", "Saving and loading a million nodes", cases, baselines, targets)
