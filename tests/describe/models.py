"""Seeded random models with every kind of split, and rows at their decision boundaries."""

from datetime import UTC, date, datetime, timedelta
from functools import partial
from math import inf, nan, nextafter

import numpy as np
import pyarrow as pa
from numpy.random import default_rng

from sapwood import CARTClassifier, CARTRegressor, M5Regressor, Model
from sapwood._data.column_kernels import RowEncoder
from sapwood._data.schema import Feature, Kind, Schema
from sapwood._model.decision import DecisionRule
from sapwood._model.leaf_models import Inputs, LeafModels
from sapwood._model.member import Member
from sapwood._model.tree import ALL_BRANCHES, LevelTables, Surrogates, Tree

SPECIAL_STRINGS = ("it's", 'a"b', 'a\\"b', "R&D <5", "$x^$", "木", "a`b\\", "&amp; %s", "x\ny")
LABELS = SPECIAL_STRINGS[:3]
TEXT_LEVELS = tuple(sorted(("", "nan", "a ", "a,b", *SPECIAL_STRINGS)))
NOON = datetime(2024, 2, 29, 12)
TICK = timedelta(microseconds=1)
# By column: its feature, and the values among which its thresholds lie.
COLUMNS = {
    "it's": (Feature(), [0.1, 0.2, 0.7, -3.0, 1 + 2**-52, 2e-11, 1.2e308, 5e-324, 1e22 / 3]),
    'a\\"b': (Feature(), default_rng(0).normal(size=12).tolist()),
    "R&D <5": (Feature(Kind.CATEGORY, TEXT_LEVELS), None),
    "木 $x^$": (Feature(Kind.ORDERED, ("low", "mid", "high", "it's top")), None),
    "a`b\\": (Feature(Kind.CATEGORY, (-1, 2, 3, 40, 1000)), None),
    "prediction": (Feature(Kind.BOOLEAN), [False, True]),
}
TIMES = {
    "day": (Feature(Kind.DATE), [date(1969, 12, 31), date(2024, 2, 28), date(2024, 2, 29)]),
    "at": (Feature(Kind.DATETIME), [NOON - TICK, NOON, NOON + TICK, datetime(1950, 1, 1, 0, 0, 1)]),
    "zoned": (
        Feature(Kind.DATETIME, time_zone="Asia/Tokyo"),
        [(NOON + k * 999_999 * TICK).replace(tzinfo=UTC) for k in range(4)],
    ),
    "holiday": (Feature(Kind.CATEGORY, (date(2024, 1, 1), date(2024, 5, 1))), None),
}
DURATIONS = {
    "wait": (Feature(Kind.DURATION), [-TICK, TICK, timedelta(40), timedelta(40) + TICK]),
    "term": (Feature(Kind.CATEGORY, (-TICK, timedelta(30, 5))), None),
}


def make_schema(columns):
    return Schema(tuple(feature for feature, _ in columns.values()), tuple(columns))


def _encode_values(feature, values):
    if values is None:
        return np.arange(len(feature.levels), dtype=float)
    encoder = RowEncoder(Schema((feature,)), "test")
    return np.sort([encoder.encode([value])[0] for value in values])


def _make_random_test(rng, columns, max_branches):
    """Return a feature, a threshold, level codes, their branches, and the number of branches."""
    j = int(rng.integers(len(columns)))
    feature, values = list(columns.values())[j]
    if feature.kind is Kind.CATEGORY:
        n_levels = len(feature.levels)
        codes = np.sort(rng.choice(n_levels, rng.integers(2, n_levels + 1), replace=False))
        n_branches = int(rng.integers(2, min(max_branches, len(codes)) + 1))
        return j, nan, codes, rng.permutation(len(codes)) % n_branches, n_branches
    known = _encode_values(feature, values)
    k = rng.integers(len(known) - 1)
    midpoint = known[k] / 2 + known[k + 1] / 2
    choices = [midpoint, nextafter(midpoint, -inf), known[k], inf]
    return j, rng.choice(choices, p=[0.5, 0.2, 0.25, 0.05]), [], [], 2


def _make_level_tables(tests):
    start = np.cumsum([0, *(len(test[2]) for test in tests)])
    parts = ([item for test in tests for item in test[k]] for k in (2, 3))
    return LevelTables(start, *(np.array(part, np.int32) for part in parts))


def make_random_tree(rng, columns, n_splits, shape, missing="learn", max_branches=2):
    """Return a random tree; `missing` is "learn", "surrogate" or "fractional"."""
    leaf = (-2, -2.0, [], [], 0)
    tests, left, leaves = [leaf], [-1], [0]
    for _ in range(n_splits):
        node = leaves.pop(rng.integers(len(leaves)))
        tests[node], left[node] = _make_random_test(rng, columns, max_branches), len(tests)
        leaves += range(len(tests), len(tests) + tests[node][4])
        left += [-1] * tests[node][4]
        tests += [leaf] * tests[node][4]
    left, n_branches = np.array(left, np.int32), np.array([test[4] for test in tests], np.int32)
    counts = rng.integers(0, 3, (len(tests), *shape)).astype(float)  # Small, for frequent ties.
    counts[:, :, 0] += counts.sum(axis=2) == 0
    weight = counts[:, 0].sum(axis=1)
    for node in np.flatnonzero(left >= 0)[np.argsort(-left[left >= 0])]:
        children = slice(left[node], left[node] + n_branches[node])
        if n_branches[node] > 2 and left[left[node]] < 0:
            weight[left[node]] = 0  # An empty leaf.
        counts[node], weight[node] = counts[children].sum(axis=0), weight[children].sum()
    default = rng.integers(np.maximum(n_branches, 1))
    if missing == "fractional":
        default = np.where((left >= 0) & (rng.random(len(left)) < 0.9), ALL_BRANCHES, default)
    return Tree(
        n_features=len(columns),
        feature=np.array([test[0] for test in tests], np.int32),
        threshold=np.array([test[1] for test in tests]),
        left=left,
        right=np.where(left < 0, left, left + n_branches - 1),
        missing=default.astype(np.int32),
        value=counts / counts.sum(2, keepdims=True)
        if shape[1] > 1
        else rng.normal(size=counts.shape),
        impurity=weight / weight[0],
        n_node_samples=weight.astype(np.int32),
        weighted_n_node_samples=weight,
        levels=_make_level_tables(tests),
        surrogates=_make_random_surrogates(rng, columns, left) if missing == "surrogate" else None,
    )


def _make_random_surrogates(rng, columns, left):
    start = np.cumsum([0, *np.where(left >= 0, rng.integers(0, 4, len(left)), 0)])
    tests = [_make_random_test(rng, columns, 2) for _ in range(start[-1])]
    threshold = np.array([test[1] for test in tests], float)
    return Surrogates(
        start=start,
        gain=np.zeros(len(left)),
        margin=np.zeros(len(tests)),
        feature=np.array([test[0] for test in tests], np.int32),
        threshold=threshold,
        flipped=(rng.random(len(tests)) < 0.5) & ~np.isnan(threshold),
        agreement=np.ones(len(tests)),
        adjusted=np.ones(len(tests)),
        levels=_make_level_tables(tests),
    )


def wrap_in_estimator(estimator_class, schema, member, decision_rule=None):
    return estimator_class(n_jobs=1)._set_fitted_model(Model(schema, (member,), decision_rule), {})


def make_classifier(
    seed, n_splits=25, columns=COLUMNS, classes=LABELS, costs=None, is_c50=False, **options
):
    tree = make_random_tree(default_rng(seed), columns, n_splits, (1, len(classes)), **options)
    rule = DecisionRule((np.array(classes),), costs, is_c50=is_c50)
    return wrap_in_estimator(CARTClassifier, make_schema(columns), Member(tree), rule)


def make_regressor(seed, n_splits=25, columns=COLUMNS, n_outputs=1, **options):
    tree = make_random_tree(default_rng(seed), columns, n_splits, (n_outputs, 1), **options)
    return wrap_in_estimator(CARTRegressor, make_schema(columns), Member(tree))


MODEL_FACTORIES = {
    "binary": make_classifier,
    "multiway": partial(make_classifier, max_branches=6, classes=(3, 7)),
    "surrogates": partial(make_regressor, missing="surrogate"),
    "fractional": partial(make_classifier, missing="fractional", max_branches=5),
    "fractional, two classes": partial(
        make_classifier, missing="fractional", classes=(False, True)
    ),
    "regression": make_regressor,
}


def make_model_tree(seed, n_splits=8):
    """Return a model tree whose leaves have one to five terms, on each type of PLAIN column."""
    rng, constant = default_rng(seed), make_regressor(seed, n_splits)
    tree, n_levels = constant.tree_, [len(feature.levels) for feature, _ in COLUMNS.values()]
    ranks = [np.isin(range(n_levels[2]), (0, 2, 5)), range(n_levels[3]), range(n_levels[4])]
    fill = np.array([0.3, 0.1, seed % 2, 1, 0, 0.25])
    inputs = Inputs(fill, np.cumsum([0, *n_levels]), np.concatenate(ranks).astype(np.int32))
    # By term: its feature, `low`, `high` and `origin`.
    all_terms = [(0, -1, 0.5, 0.25), (1, -inf, inf, -2.5), (2, 0, 1, 0), (3, 1, 2, 1)]
    all_terms += [(5, -inf, inf, 0)]
    counts = np.where(tree.left < 0, 1 + np.arange(tree.node_count) % 5, 0)
    feature, low, high, origin = np.array([term for n in counts for term in all_terms[:n]]).T.copy()
    leaf_models = LeafModels(
        inputs,
        rng.normal(size=tree.node_count),
        np.cumsum([0, *counts]),
        feature.astype(np.int32),
        rng.normal(size=len(feature)),
        low,
        high,
        origin,
        constant.feature_importances_,
    )
    return wrap_in_estimator(M5Regressor, constant.schema_, Member(tree, leaf_models=leaf_models))


def make_chain(depth):
    """Return a tree that splits off the values 0, 1, 2, ... of one column, one at each depth."""
    nodes = np.arange(2 * depth + 1, dtype=np.int32)
    inner = (nodes % 2 == 0) & (nodes < 2 * depth)
    counts = np.where(nodes % 2 == 0, depth + 1 - nodes // 2, 1).astype(np.int32)
    tree = Tree(
        n_features=1,
        feature=np.where(inner, 0, -2).astype(np.int32),
        threshold=np.where(inner, nodes / 2 + 0.5, -2),
        left=np.where(inner, nodes + 1, -1),
        right=np.where(inner, nodes + 2, -1),
        missing=inner.astype(np.int32),
        value=(nodes // 2).astype(float).reshape(-1, 1, 1),
        impurity=np.zeros(len(nodes)),
        n_node_samples=counts,
        weighted_n_node_samples=counts.astype(float),
    )
    return wrap_in_estimator(CARTRegressor, Schema((Feature(),), ("x",)), Member(tree))


def make_boundary_rows(model, columns=COLUMNS, n_rows=300, complete=False):
    """Return an Arrow table of thresholds, their neighbours, unseen levels and missing values."""
    rng, tree, data = default_rng(1), model.tree_, {}
    for j, (name, (feature, values)) in enumerate(columns.items()):
        candidates = list(values or feature.levels)
        if feature.kind is Kind.NUMBER:
            thresholds = tree.threshold[(tree.feature == j) & np.isfinite(tree.threshold)].tolist()
            candidates += [nextafter(t, end) for t in thresholds for end in (-inf, t, inf)]
        if not complete:
            unseen = {str: ["yew"], int: [5], float: [nan]}.get(type(candidates[0]), [])
            candidates += [None, *unseen] * (1 + len(candidates) // 10)
        data[name] = [candidates[k] for k in rng.integers(len(candidates), size=n_rows)]
    return pa.table(data)
