"""Seeded synthetic datasets and textbook tables that several test modules share.

Recorded reference results depend on these values: keep the order of the random draws.
"""

from io import StringIO

import numpy as np
import pandas as pd
from sklearn.base import is_classifier


def to_float_matrix(table):
    """Return the encoded values of a `Table` as a dense float64 matrix."""
    return np.column_stack([table.get_column(j) for j in range(table.n_features)]).astype(float)


def discretize_target(y, n_classes, exponent):
    """Bin `y` at the quantiles `(k / n_classes) ** exponent`; return `y` if `n_classes` is 0."""
    if not n_classes:
        return y
    return np.digitize(y, np.quantile(y, np.linspace(0, 1, n_classes + 1)[1:-1] ** exponent))


def make_numeric_dataset(model, n_rows=200, n_features=4, seed=0, missing_fraction=0.0):
    """Return an array whose odd columns hold integers, and a target for the task of `model`."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    X[:, 1::2] = np.round(X[:, 1::2] * 3)
    signal = np.abs(X[:, 0]) * 2 + (X[:, 1] > 0) + X[:, -1] / 3 + rng.normal(size=n_rows) / 3
    X[rng.random(X.shape) < missing_fraction] = np.nan
    return X, np.digitize(signal, [1.5, 2.5]) if is_classifier(model) else signal


def make_correlated_dataset(seed, n_rows=120, n_classes=0, missing_fraction=0.15):
    """Return a frame of correlated numeric and categorical columns, which yield surrogates, and y.

    `y` is a regression target if `n_classes` is 0.
    """
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(2, n_rows))

    def draw_values(factor, noise=0.6):
        return latent[factor] + noise * rng.normal(size=n_rows)

    def draw_codes(factor):
        return np.digitize(draw_values(factor), [-1, -0.4, 0, 0.4, 1])

    X = pd.DataFrame(
        {
            "fine": draw_values(0),
            "coarse": -draw_values(0).round(),
            "kind": np.array(list("dafbec"))[draw_codes(0)],
            "grade": pd.Categorical.from_codes(draw_codes(1), list("uvwxyz"), ordered=True),
            "other": draw_values(1).round(1),
            "group": np.array(list("qprsnm"))[draw_codes(1)],
        }
    )
    y = draw_values(0) + np.abs(draw_values(1, 0.2))
    return X.mask(rng.random(X.shape) < missing_fraction), discretize_target(y, n_classes, 0.7)


def make_mixed_classification_dataset(seed, n_rows=300, n_classes=3, missing_fraction=0.0):
    """Return a frame of numeric, categorical and ordered columns, and balanced class labels."""
    rng = np.random.default_rng(seed)
    size, count, kind, pair, grade = (rng.integers(n, size=n_rows) for n in (1009, 7, 6, 2, 5))
    score = size / 400 + count / 4 * pair + rng.normal(size=6)[kind] + grade / 3
    score += rng.normal(scale=0.5, size=n_rows)
    X = pd.DataFrame(
        {
            "size": size / 8,
            "count": count - 2.0,
            "kind": pd.Categorical.from_codes(kind, list("abcdef")),
            "pair": pd.Categorical.from_codes(pair, ["no", "yes"]),
            "grade": pd.Categorical.from_codes(grade, list("VWXYZ"), ordered=True),
        }
    )
    y = pd.Series(score.argsort().argsort() * n_classes // n_rows)
    return X.mask(rng.random(X.shape) < missing_fraction), y


def make_mixed_regression_dataset(seed, n_rows=150):
    """Return X with levels, missing values and collinear columns, and a piecewise linear y."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, n_rows))
    wood = rng.choice(["ash", "elm", "fir", "oak", "yew"], n_rows)
    y = np.where(a > 0, 3 * b + 4, -2 * b) + 3 * np.isin(wood, ["ash", "oak"]) * (c + 1)
    X = pd.DataFrame(
        {
            "a": a,
            "wood": np.where(rng.random(n_rows) < 0.1, None, wood),
            "b": np.where(rng.random(n_rows) < 0.1, np.nan, b),
            "c": (2 * c).round(),
            "like a": a + 0.1 * rng.normal(size=n_rows),
        }
    )
    return X, y + 0.3 * rng.normal(size=n_rows)


def _parse_table(text):
    X = pd.read_csv(StringIO(text), sep=" ", skipinitialspace=True)
    return X.iloc[:, :-1], X.iloc[:, -1]


# Synthetic data from the article "Introduction to Decision Tree Algorithm".
COMMUTE, TRANSPORT = _parse_table("""weather mood late transport
fair   good no  bike
fair   good yes taxi
fair   bad  no  bike
fair   bad  yes taxi
severe good no  taxi
severe good yes taxi
severe bad  yes taxi""")

# J. R. Quinlan's synthetic data, with temperature and humidity both categorical and numeric.
_WEATHER, PLAY = _parse_table("""outlook temperature humidity windy degrees percent play
sunny    hot  high   no  85 85 no
sunny    hot  high   yes 80 90 no
overcast hot  high   no  83 86 yes
rainy    mild high   no  70 96 yes
rainy    cool normal no  68 80 yes
rainy    cool normal yes 65 70 no
overcast cool normal yes 64 65 yes
sunny    mild high   no  72 95 no
sunny    cool normal no  69 70 yes
rainy    mild normal no  75 80 yes
sunny    mild normal yes 75 70 yes
overcast mild high   yes 72 90 yes
overcast hot  normal no  81 75 yes
rainy    mild high   yes 71 91 no""")
WEATHER = _WEATHER[["outlook", "temperature", "humidity", "windy"]]
NUMERIC_WEATHER = _WEATHER[["outlook", "degrees", "percent", "windy"]]
