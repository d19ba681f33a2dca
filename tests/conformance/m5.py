"""Compare `M5Regressor` with Weka's M5P and with Cubist, on the same folds."""

from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import pandas as pd

from sapwood import M5Regressor
from tests.conformance._regression import (
    CLASSIC_TABLES,
    break_ties,
    load_regression_tables,
    make_folds,
)
from tests.conformance.datasets import TableCatalog
from tests.conformance.references import Job, run_jobs
from tests.conformance.report import Check, Report, format_fraction

_PREDICTION_TOLERANCE = 1e-5  # In standard deviations of the target.


class FoldResults(NamedTuple):
    """One model's leaf or rule count and test predictions, by fold."""

    sizes: list[int]
    predictions: list[np.ndarray]


def count_equal_folds(actual: FoldResults, expected: FoldResults, y: pd.Series) -> int:
    """Count the folds with equal sizes and equal predictions."""
    tolerance = _PREDICTION_TOLERANCE * y.std()
    return sum(
        size == expected_size and np.abs(y_pred - expected_y_pred).max() <= tolerance
        for size, y_pred, expected_size, expected_y_pred in zip(*actual, *expected, strict=True)
    )


def compute_rmse(results: FoldResults, y: pd.Series) -> float:
    """Return the root mean squared error over the test rows of all folds."""
    y_true = np.concatenate([y.iloc[test] for _, test in make_folds(len(y))])
    return float(np.sqrt(np.mean((np.concatenate(results.predictions) - y_true) ** 2)))


def cross_validate_program(program: str, X: pd.DataFrame, y: pd.Series) -> FoldResults:
    """Cross-validate a reference program."""
    fits = run_jobs(
        Job(program, X.iloc[train], y.iloc[train], False, X_test=X.iloc[test], has_details=False)
        for train, test in make_folds(len(y))
    )
    if errors := [fit.error for fit in fits if fit.error]:
        raise RuntimeError(f"{program}: {errors[0]}")
    return FoldResults([fit.size for fit in fits], [fit.predictions for fit in fits])


def cross_validate(model, X: pd.DataFrame, y: pd.Series) -> FoldResults:
    """Cross-validate a sapwood estimator."""
    results = FoldResults([], [])
    for train, test in make_folds(len(y)):
        model.fit(X.iloc[train], y.iloc[train])
        results.sizes.append(model.get_n_leaves())
        results.predictions.append(model.predict(X.iloc[test]))
    return results


def _compare_on_table(name: str, X: pd.DataFrame, y: pd.Series) -> tuple[dict, dict]:
    """Return the table's row of the report, and its unformatted metrics."""
    m5p = M5Regressor.m5p()
    results = {
        "M5P": cross_validate_program("M5P", X, y),
        "m5p()": cross_validate(m5p, X, y),
        "Default": cross_validate(M5Regressor(), X, y),
        "Cubist": cross_validate_program("Cubist", X, y),
    }
    errors = {model: compute_rmse(folds, y) for model, folds in results.items()}
    row = {"Table": name, "Rows": f"{len(y):,}"} | {
        model: f"{float(f'{errors[model]:.4g}'):g} ({np.mean(folds.sizes):.1f})"
        for model, folds in results.items()
    }
    n_folds = len(results["M5P"].sizes)
    n_equal = n_untied = count_equal_folds(results["m5p()"], results["M5P"], y)
    row["Same folds"] = f"{n_equal} of {n_folds}"
    if n_equal < n_folds:  # If ties cause the difference, it disappears when they are broken.
        y = break_ties(y)
        n_untied = count_equal_folds(
            cross_validate(m5p, X, y), cross_validate_program("M5P", X, y), y
        )
        row["Without ties"] = f"{n_untied} of {n_folds}"
    return row, errors | {"name": name, "folds": n_folds, "equal": n_equal, "untied": n_untied}


def compare_models(catalog: TableCatalog) -> Report:
    """Cross-validate all four models on each regression table."""
    results = [_compare_on_table(*table) for table in load_regression_tables(catalog)]
    checks = _make_checks(pd.DataFrame([metrics for _, metrics in results])) if results else ()
    return Report("M5: RMSE (leaves or rules)", [row for row, _ in results], checks)


def _make_checks(metrics: pd.DataFrame) -> list[Check]:
    checks = []
    for name, subset, column in [
        (
            "without the classic tables",
            metrics[~metrics["name"].isin(list(CLASSIC_TABLES))],
            "equal",
        ),
        ("all tables", metrics, "equal"),
        ("all tables, with ties broken", metrics, "untied"),
    ]:
        if total := subset["folds"].sum():
            count = subset[column].sum()
            checks.append(
                Check(
                    f"same folds, {name}",
                    "≥ 85%",
                    format_fraction(count, total),
                    count >= 0.85 * total,
                )
            )
    deviations = (metrics["m5p()"] / metrics["M5P"] - 1).abs()
    largest = f"{deviations.max():.1%} ({metrics['name'][deviations.idxmax()]})"
    m5p, cubist = (geometric_mean(metrics["Default"] / metrics[name]) for name in ("M5P", "Cubist"))
    return [
        *checks,
        Check("largest RMSE difference, m5p() to M5P", "≤ 2%", largest, deviations.max() <= 0.02),
        Check("default RMSE / M5P's, geometric mean", "< 1", f"{m5p:.3f}", m5p < 1),
        Check("default RMSE / Cubist's, geometric mean", "≤ 1.03", f"{cubist:.3f}", cubist <= 1.03),
    ]
