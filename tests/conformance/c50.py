"""Compare `C50Classifier` with R's C50."""

import re
from typing import Any, NamedTuple

import numpy as np

from sapwood import C50Classifier
from tests.conformance._quinlan import (
    MAX_ROWS_FOR_OPTIONS,
    add_weights,
    is_same_tree,
    load_classification_datasets,
    make_job,
    parse_c50_nodes,
    read_sapwood_nodes,
)
from tests.conformance.datasets import Dataset, TableCatalog
from tests.conformance.references import Fit, Job, run_jobs
from tests.conformance.report import Check, Report, format_fraction

# By name: sapwood's parameters, and R's options.
SETTINGS = {
    "tree": ({}, {}),
    "10 trials": ({"trials": 10}, {"trials": 10}),
    "rules": ({"use_rules": True}, {"rules": True}),
    "weights": ({}, {}),
    "confidence 0.1, 5 cases": ({"confidence": 0.1, "min_cases": 5}, {"CF": 0.1, "minCases": 5}),
    "no global pruning": ({"global_pruning": False}, {"noGlobalPruning": True}),
    "no subsets": ({"subsets": False}, {"subset": False}),
    "fuzzy": ({"fuzzy": True}, {"fuzzyThreshold": True}),
    "winnow": ({"winnow": True}, {"winnow": True}),
    "costs": ({}, {}),
    "5 trials of rules": ({"trials": 5, "use_rules": True}, {"trials": 5, "rules": True}),
    "5 trials with costs": ({"trials": 5}, {"trials": 5}),
    "rules with costs": ({"use_rules": True}, {"rules": True}),
}
_MAIN_SETTINGS = ("tree", "10 trials", "rules")


class FitComparison(NamedTuple):
    """One dataset under one setting. Each pair holds sapwood's value, then R's."""

    is_same: bool
    sizes: tuple[int, int]
    accuracies: tuple[float, float]


def prepare_case(data: Dataset, setting: str) -> tuple[Dataset, dict[str, Any], Job]:
    """Return the data, sapwood's parameters and R's job for `setting`."""
    params, options = SETTINGS[setting]
    if setting == "weights":
        data = add_weights(data)
    if "costs" in setting:
        costs = 1 - np.eye(data.y.nunique())
        costs[0] *= 3
        params, options = params | {"costs": costs}, options | {"costs": costs.T}
    return data, params, make_job("C5.0", data, options)


def _compute_size(fit: Fit) -> int:
    """Count the rules, or the non-empty leaves, in R's model file."""
    leaves = re.findall(r'^type="0".* freq="(.*)"', fit.details["tree"], re.MULTILINE)
    n_leaves = sum(sum(map(float, weights.split(","))) >= 0.05 for weights in leaves)
    return n_leaves + fit.details["rules"].count("conds=")


def compare_fit(data: Dataset, params: dict[str, Any], fit: Fit) -> FitComparison:
    """Fit sapwood's model with `params`, and compare it with R's `fit`."""
    model = C50Classifier(**params).fit(data.X, data.y, data.weights)
    y_pred = model.predict(data.X_test)
    sizes = sum(trial.size for trial in model.trials_), _compute_size(fit)
    is_same = sizes[0] == sizes[1]
    if not model.use_rules:
        is_same &= is_same_tree(read_sapwood_nodes(model), parse_c50_nodes(fit.details["tree"]))
    if fit.probabilities is None:
        is_same &= np.array_equal(y_pred, fit.predictions)
    else:
        is_same &= np.allclose(model.predict_proba(data.X_test), fit.probabilities, atol=2e-3)
    accuracies = [float(np.mean(labels == data.y_test)) for labels in (y_pred, fit.predictions)]
    return FitComparison(is_same, sizes, tuple(accuracies))


def _make_report(comparisons_by_setting: dict[str, list[FitComparison]]) -> Report:
    rows, checks = [], []
    for setting, comparisons in comparisons_by_setting.items():
        matches, sizes, accuracies = zip(*comparisons, strict=True)
        size, accuracy = np.mean(sizes, axis=0), 100 * np.mean(accuracies, axis=0)
        fraction = format_fraction(sum(matches), len(matches))
        rows.append(
            {
                "Setting": setting,
                "Same model": fraction,
                "Mean size": "{:.1f}, R {:.1f}".format(*size),
                "Mean accuracy": "{:.2f}%, R {:.2f}%".format(*accuracy),
            }
        )
        if setting == "tree":
            checks.append(Check("same default tree", "≥ 85%", fraction, np.mean(matches) >= 0.85))
        if setting in _MAIN_SETTINGS:
            delta, excess = accuracy[0] - accuracy[1], size[0] / size[1] - 1
            checks += [
                Check(
                    f"{setting}: accuracy", "within 0.3 points", f"{delta:+.2f}", abs(delta) <= 0.3
                ),
                Check(f"{setting}: size", "within 5%", f"{excess:+.1%}", abs(excess) <= 0.05),
            ]
    return Report("C5.0 and R's C50", rows, checks)


def compare_models(catalog: TableCatalog) -> Report:
    """Fit every dataset with the main settings, and the smaller ones with all settings."""
    cases = [
        (setting, *prepare_case(data, setting))
        for _, data in load_classification_datasets(catalog)
        for setting in SETTINGS
        if setting in _MAIN_SETTINGS or len(data.y) <= MAX_ROWS_FOR_OPTIONS
    ]
    comparisons: dict[str, list[FitComparison]] = {}
    fits = run_jobs(job for *_, job in cases)
    for (setting, data, params, _), fit in zip(cases, fits, strict=True):
        if not fit.error:
            comparisons.setdefault(setting, []).append(compare_fit(data, params, fit))
    return _make_report(comparisons)
