"""Measure the held-out scores of the default settings, and print Markdown tables."""

import argparse
import warnings
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from bench.datasets import encode_levels
from sapwood import CARTClassifier, CARTRegressor, DataWarning, M5Regressor
from tests.conformance.datasets import Table, TableCatalog, add_data_option
from tests.conformance.report import format_table

MIN_ROWS = 50
MAX_ROWS = 20_000


def load_tables(catalog: TableCatalog) -> Iterator[tuple[str, Table]]:
    """Yield the tables of at least MIN_ROWS rows, and scikit-learn's."""
    for name in catalog.names:
        if len((table := catalog.load(name)).y) >= MIN_ROWS:
            yield name, table
    for name in "iris", "wine", "breast_cancer", "digits", "diabetes":
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        yield f"sklearn {name}", Table(X, y, name != "diabetes")


def compute_mean_score(model, table: Table, transform: Callable = lambda X, rng: X) -> float:
    """Return the mean accuracy or R² on a quarter of the rows, over 20 to 100 random splits.

    Each split draws its own sample of at most MAX_ROWS rows.
    """
    scores = []
    for seed in range(min(max(100_000 // len(table.y), 20), 100)):
        rng = np.random.default_rng(seed)
        rows = rng.permutation(len(table.y))[:MAX_ROWS]
        X, y, n_train = transform(table.X.iloc[rows], rng), table.y.iloc[rows], len(rows) * 3 // 4
        if "random_state" in model.get_params():
            model.set_params(random_state=seed)
        model.fit(X.iloc[:n_train], y.iloc[:n_train])
        scores.append(model.score(X.iloc[n_train:], y.iloc[n_train:]))
    return float(np.mean(scores))


def prepend_column(X: pd.DataFrame, values) -> pd.DataFrame:
    return pd.concat([pd.Series(values, X.index, name="added"), X], axis=1)


def encode_without_noise(X: pd.DataFrame, rng) -> pd.DataFrame:
    return encode_levels(X)


def add_noise(X: pd.DataFrame, rng) -> pd.DataFrame:
    return prepend_column(X, rng.random(len(X)))


def encode_with_noise(X: pd.DataFrame, rng) -> pd.DataFrame:
    return encode_levels(add_noise(X, rng))


def add_identifier(X: pd.DataFrame, rng) -> pd.DataFrame:
    return prepend_column(X, [f"u{index}" for index in rng.permutation(len(X))])


def add_random_levels(X: pd.DataFrame, rng) -> pd.DataFrame:
    return prepend_column(X, [f"u{index}" for index in rng.integers(len(X) // 5, size=len(X))])


def make_cart(table: Table, **parameters):
    return (CARTClassifier if table.is_classification else CARTRegressor)(**parameters)


def compare_tie_rules(catalog: TableCatalog) -> pd.DataFrame:
    """Score full trees without and with a random first column. Levels are codes, or in a frame."""
    rows = {}
    for name, table in load_tables(catalog):
        models = {
            "margin": make_cart(table),
            "first": make_cart(table, tie_break="first"),
            "scikit-learn": DecisionTreeClassifier()
            if table.is_classification
            else DecisionTreeRegressor(),
        }
        rows[name] = {
            "margin, frame": compute_mean_score(models["margin"], table),
            "margin, frame, noise": compute_mean_score(models["margin"], table, add_noise),
        } | {
            model_name + suffix: compute_mean_score(model, table, transform)
            for suffix, transform in (("", encode_without_noise), (", noise", encode_with_noise))
            for model_name, model in models.items()
        }
    scores = pd.DataFrame(rows).T
    scores.loc["Mean"] = scores.mean()
    return scores


def measure_position_bias(catalog: TableCatalog) -> pd.DataFrame:
    """Return the importance of the first of 30 noise columns, as a multiple of 1/30."""
    importances = {}
    for kind in "continuous", "binary":
        for estimator in CARTClassifier, CARTRegressor:
            samples = []
            for seed in range(200):
                rng = np.random.default_rng(seed)
                X, y = rng.random((1000, 30)), rng.normal(size=1000)
                X, y = (
                    X > 0.5 if kind == "binary" else X,
                    y > 0 if estimator is CARTClassifier else y,
                )
                models = (estimator(tie_break=rule).fit(X, y) for rule in ("margin", "first"))
                samples.append([30 * model.feature_importances_[0] for model in models])
            importances[f"{kind}, {estimator.__name__}"] = np.mean(samples, axis=0)
    return pd.DataFrame(importances, ["margin", "first"]).T


def measure_level_costs(catalog: TableCatalog) -> pd.DataFrame:
    """Return the score lost to an identifier, and to a random level for every five rows."""
    rows = {}
    for name, table in load_tables(catalog):
        models = {"CART": make_cart(table), "1se": make_cart(table, prune="1se")}
        if not table.is_classification:
            models["M5"] = M5Regressor()
        row = rows[f"{name} ({len(table.y):,})"] = {}
        for model_name, model in models.items():
            baseline = compute_mean_score(model, table)
            for suffix, transform in ("identifier", add_identifier), ("levels", add_random_levels):
                score = compute_mean_score(model, table, transform)
                row[f"{model_name}, {suffix}"] = baseline - score
    return pd.DataFrame(rows).T


def main() -> None:
    measurements = {
        "ties": compare_tie_rules,
        "position": measure_position_bias,
        "levels": measure_level_costs,
    }
    parser = argparse.ArgumentParser(prog="python -m bench.accuracy", description=__doc__)
    parser.add_argument("names", nargs="*", choices=measurements)
    add_data_option(parser)
    options = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)
    for name in options.names or measurements:
        result = measurements[name](options.catalog).map("{:.4f}".format, na_action="ignore")
        body = result.fillna("").reset_index().to_numpy().tolist()
        print(measurements[name].__doc__, format_table(["", *result], body), sep="\n\n", end="\n\n")


if __name__ == "__main__":
    main()
