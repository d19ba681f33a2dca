"""Compare `C45Classifier` with Weka's J48."""

import numpy as np

from sapwood import C45Classifier
from tests.conformance._quinlan import (
    MAX_ROWS_FOR_OPTIONS,
    add_weights,
    is_same_tree,
    load_classification_datasets,
    make_job,
    parse_j48_nodes,
    read_sapwood_nodes,
)
from tests.conformance.datasets import Dataset, TableCatalog, remove_level_order
from tests.conformance.references import Fit, run_jobs
from tests.conformance.report import Check, Report, format_fraction

# By name: sapwood's parameters, and J48's options.
SETTINGS = {
    "default": ({}, {}),
    "unpruned": ({"prune": False}, {"-U": True}),
    "no raising, Laplace": (
        {"subtree_raising": False, "confidence": 0.1, "min_cases": 5, "laplace": True},
        {"-S": True, "-C": 0.1, "-M": 5, "-A": True},
    ),
    "least pruning": ({"min_cases": 1, "confidence": 0.5}, {"-M": 1, "-C": 0.5}),
    "weights": ({}, {}),
}


def prepare_case(data: Dataset, setting: str) -> Dataset:
    """Return the data for `setting`, in a form that Weka can represent."""
    return remove_level_order(add_weights(data) if setting == "weights" else data)


def is_same_model(data: Dataset, setting: str, fit: Fit) -> bool:
    """Return whether sapwood's tree and test probabilities equal those of J48's `fit`."""
    model = C45Classifier(**SETTINGS[setting][0]).fit(data.X, data.y, data.weights)
    return (
        model.get_n_leaves() == fit.size
        and is_same_tree(read_sapwood_nodes(model), parse_j48_nodes(fit.text))
        and np.allclose(model.predict_proba(data.X_test), fit.probabilities, rtol=0, atol=1e-9)
    )


def compare_models(catalog: TableCatalog) -> Report:
    """Fit every dataset with the defaults, and the smaller ones with all settings."""
    cases = [
        (name, setting, prepare_case(data, setting))
        for name, data in load_classification_datasets(catalog)
        for setting in SETTINGS
        if setting == "default" or len(data.y) <= MAX_ROWS_FOR_OPTIONS
    ]
    fits = run_jobs(make_job("J48", data, SETTINGS[setting][1]) for _, setting, data in cases)
    results: dict[str, dict[str, bool]] = {}
    for (name, setting, data), fit in zip(cases, fits, strict=True):
        results.setdefault(setting, {})[name] = not fit.error and is_same_model(data, setting, fit)
    rows = [
        {
            "Setting": setting,
            "Same tree and probabilities": format_fraction(sum(matches.values()), len(matches)),
            "Different": "; ".join(name for name, is_same in matches.items() if not is_same),
        }
        for setting, matches in results.items()
    ]
    n_same, n_datasets = sum(results["default"].values()), len(results["default"])
    fraction, is_met = format_fraction(n_same, n_datasets), n_same / n_datasets >= 0.95
    return Report(
        "C4.5 and J48", rows, [Check("default tree and probabilities", "≥ 95%", fraction, is_met)]
    )
