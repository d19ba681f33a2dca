"""Check a model that was stored. The kernels have no bounds checks, and rely on all of this.

A `check_<record>` function needs only its record, whose fields must have the annotated types.
`check_model` then checks the records against each other.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood._data.column_kernels import normalize_levels
from sapwood._data.schema import MAX_FEATURES, MAX_LEVELS, Feature, Kind, Schema
from sapwood._model.decision import DecisionRule
from sapwood._model.leaf_models import Inputs, LeafModels
from sapwood._model.member import Member
from sapwood._model.model import BaseModel
from sapwood._model.model_kernels import check_nodes
from sapwood._model.ruleset import Conditions, Ruleset
from sapwood._model.tree import LEAF, Floats, LevelTables, Mask, Offsets, Surrogates, Tree


def check_condition(condition: Any, message: str) -> None:
    """Raise ValueError with `message` unless `condition` is true."""
    if not condition:
        raise ValueError(message)


def _check_offsets(start: Offsets, n_ranges: int, *arrays: NDArray[Any]) -> NDArray[Any]:
    """Check that `start` splits the 1-D `arrays` into `n_ranges`; return each range's length."""
    check_condition(start.shape == (n_ranges + 1,), "An array of offsets has the wrong length.")
    check_condition(
        start[0] == 0
        and (start[1:] >= start[:-1]).all()
        and all(array.shape == (start[-1],) for array in arrays),
        "An array of offsets does not fit its items.",
    )
    return np.diff(start)


def _check_level_tables(tables: LevelTables, n_branches: NDArray[Any]) -> Mask:
    """Check the tables of tests with `n_branches` each; return which are tests on levels."""
    counts = _check_offsets(tables.start, len(n_branches), tables.code, tables.branch)
    tests = np.repeat(np.arange(len(counts)), counts)
    is_ascending = (tables.code[1:] > tables.code[:-1]) | (tests[1:] != tests[:-1])
    check_condition(
        is_ascending.all() and (tables.code >= 0).all(), "A test lists its levels out of order."
    )
    check_condition(
        ((tables.branch >= 0) & (tables.branch < n_branches[tests])).all(),
        "A level leads to a branch that its node lacks.",
    )
    return np.asarray(counts > 0)


def _check_surrogates(surrogates: Surrogates, tree: Tree) -> None:
    feature, threshold = surrogates.feature, surrogates.threshold
    arrays = feature, threshold, surrogates.flipped, surrogates.agreement, surrogates.adjusted
    counts = _check_offsets(surrogates.start, tree.node_count, surrogates.margin, *arrays)
    check_condition(
        surrogates.gain.shape == (tree.node_count,), "Surrogates.gain has the wrong length."
    )
    check_condition(
        (tree.right - tree.left == 1)[counts > 0].all(),
        "A node without two children has surrogates.",
    )
    check_condition(
        ((feature >= 0) & (feature < tree.n_features)).all(),
        "A surrogate tests a feature that the table lacks.",
    )
    check_condition(
        not (threshold == -np.inf).any(), "A surrogate's threshold lies below every value."
    )
    is_on_levels = _check_level_tables(surrogates.levels, np.full(len(feature), 2))
    check_condition(
        np.array_equal(is_on_levels, np.isnan(threshold)),
        "A surrogate must have either a threshold or levels.",
    )


def check_tree(tree: Tree) -> None:
    """Raise ValueError unless the arrays describe a tree."""
    check_condition(tree.left.ndim == 1 and 0 < len(tree.left) < 2**31 - 1, "The tree has no root.")
    check_condition(
        0 < tree.n_features <= MAX_FEATURES, "The tree's number of features is impossible."
    )
    for name, array in vars(tree).items():
        if isinstance(array, np.ndarray):
            n_axes = 3 if name == "value" else 1
            check_condition(
                array.ndim == n_axes and len(array) == tree.node_count and array.size > 0,
                f"Tree.{name} has the wrong shape.",
            )
    weights = tree.weighted_n_node_samples
    check_nodes(
        tree.left, tree.right, tree.feature, tree.threshold, tree.missing, weights, tree.n_features
    )
    check_condition(np.isfinite(tree.value).all(), "A node's value is not finite.")
    check_condition(not np.isnan(tree.impurity).any(), "A node's impurity is not a number.")
    check_condition(
        weights[0] > 0 and tree.n_node_samples.min() >= 0, "A node's size is impossible."
    )
    check_condition(
        tree.margin is None or tree.margin.min() >= 0, "A threshold's margin is impossible."
    )
    if (offset := tree.threshold_offset) is not None:
        check_condition(
            ((offset >= 0) & (offset < 2.0**105)).all(),  # The widest spacing of float32.
            "A threshold_offset is negative, or larger than rounding to float32 explains.",
        )
    check_condition(not (tree.threshold == -np.inf).any(), "A threshold lies below every value.")
    is_on_levels: Any = False
    if tree.levels is not None:
        n_children = np.where(tree.left < 0, 0, tree.right - tree.left + 1)
        is_on_levels = _check_level_tables(tree.levels, n_children)
    check_condition(
        (np.isnan(tree.threshold) == is_on_levels).all(),
        "A test must have either a threshold or levels.",
    )
    if tree.surrogates is not None:
        _check_surrogates(tree.surrogates, tree)


def check_inputs(inputs: Inputs) -> None:
    """Raise ValueError unless the arrays fit each other."""
    check_condition(
        inputs.fill.ndim == 1 and np.isfinite(inputs.fill).all(), "An imputed value is not finite."
    )
    _check_offsets(inputs.start, len(inputs.fill), inputs.ranks)


def check_leaf_models(models: LeafModels) -> None:
    """Raise ValueError unless the arrays describe equations."""
    check_condition(models.intercept.ndim == 1, "The intercepts have the wrong shape.")
    by_term = models.feature, models.slope, models.low, models.high, models.origin
    _check_offsets(models.start, len(models.intercept), *by_term)
    check_condition(
        models.importance.shape == models.inputs.fill.shape
        and ((models.feature >= 0) & (models.feature < len(models.importance))).all(),
        "An equation reads a feature that the table lacks.",
    )
    finite_arrays = models.intercept, models.slope, models.origin, models.importance
    check_condition(
        all(np.isfinite(each).all() for each in finite_arrays) and all(models.low <= models.high),
        "An equation holds an impossible number.",
    )
    if (bounds := models.output_bounds) is not None:
        check_condition(
            bounds.shape == (len(models.intercept), 2)
            and ((bounds[:, 0] <= bounds[:, 1]) & (bounds != [np.inf, -np.inf]).all(1)).all(),
            "output_bounds must hold an ordered pair for each node.",
        )


def check_rule_conditions(conditions: Conditions) -> None:
    """Raise ValueError unless the arrays describe conditions."""
    feature, low, high = conditions.feature, conditions.low, conditions.high
    check_condition(
        feature.ndim == 1 and feature.shape == low.shape == high.shape,
        "The conditions' arrays differ in length.",
    )
    check_condition((feature >= 0).all(), "A condition tests no feature.")
    check_condition((low < high).all(), "A condition's range is empty.")
    _check_level_tables(conditions.levels, np.ones(len(feature), np.int32))


def check_ruleset(rules: Ruleset) -> None:
    """Raise ValueError unless the arrays describe rules."""
    check_condition(
        rules.label.ndim == 1
        and rules.label.shape == rules.vote.shape == rules.cover.shape
        and (rules.n_rows is None or rules.n_rows.shape == rules.label.shape),
        "The rules' arrays differ in length.",
    )
    _check_offsets(rules.start, len(rules), rules.conditions.feature)
    check_condition(
        rules.default >= 0
        and ((rules.label >= 0) & (rules.vote >= 0) & (rules.vote <= 1000)).all()
        and (np.isfinite(rules.cover) & (rules.cover > 0)).all(),
        "A rule's class, vote or cover is impossible.",
    )


def check_member(member: Member) -> None:
    """Raise ValueError unless the fuzzy intervals, the rules and the equations fit the tree."""
    tree = member.tree
    if (bands := member.bands) is not None:
        check_condition(bands.shape == (tree.node_count, 2), "The bands have the wrong shape.")
        is_around = (bands[:, 0] <= tree.threshold) & (tree.threshold < bands[:, 1])
        is_valid = np.isfinite(bands).all(1) & is_around & (tree.left != LEAF)
        check_condition(
            (np.isnan(bands).all(1) | is_valid).all(), "A band does not hold its threshold."
        )
    if (rules := member.ruleset) is not None:
        check_condition(
            max(rules.default, int(rules.label.max(initial=0))) < tree.value.shape[2]
            and (rules.conditions.feature < tree.n_features).all(),
            "A rule names a class or a feature that the table lacks.",
        )
    if (models := member.leaf_models) is not None:
        check_condition(
            len(models.intercept) == tree.node_count, "The equations do not fit the tree."
        )


def _check_feature(feature: Feature) -> None:
    check_condition(
        len(feature.levels) <= (MAX_LEVELS if feature.has_levels else 0)
        and (feature.time_zone is None or feature.kind is Kind.DATETIME)
        and (not feature.is_binary or any(isinstance(level, str) for level in feature.levels)),
        "A column's levels or time zone do not suit its kind.",
    )
    normalized = dict(filter(None, normalize_levels(feature.levels, "A column")))
    check_condition(
        [(type(level), level) for level in normalized.values()]
        == [(type(level), level) for level in feature.levels],
        "A column's levels are not distinct, plain values.",
    )


def _check_schema(schema: Schema) -> None:
    for feature in {id(feature): feature for feature in schema.features}.values():
        _check_feature(feature)
    for names in schema.names, schema.labels:
        check_condition(
            names is None or len(schema.features) == len(names) == len(set(names)),
            "The columns do not have one name each.",
        )


def _check_tests_against_schema(
    schema: Schema, features: NDArray[Any], thresholds: Floats, tables: LevelTables | None
) -> None:
    """Check that valid tests suit their columns; a negative feature stands for no test."""
    if tables is None and schema.is_numeric:
        return
    is_unordered = np.array([each.kind is Kind.CATEGORY for each in schema.features])
    check_condition(
        not is_unordered[features[(features >= 0) & np.isfinite(thresholds)]].any(),
        "A threshold is applied to an unordered category.",
    )
    if tables is not None:
        n_levels = [2 if f.kind is Kind.BOOLEAN else len(f.levels) for f in schema.features]
        check_condition(
            (tables.code < np.take(n_levels, features.repeat(np.diff(tables.start)))).all(),
            "A test lists a level that its column lacks.",
        )


def check_width(tree: Tree, schema: Schema) -> None:
    """Check `tree.n_features`, which no array of the tree bounds, but which sizes buffers."""
    check_condition(
        tree.n_features == len(schema.features), "The tree and its schema differ in width."
    )


def check_against_schema(member: Member, schema: Schema) -> None:
    """Raise ValueError unless a valid member tests only what the columns of `schema` hold."""
    check_width(tree := member.tree, schema)
    for tests in tree, tree.surrogates:
        if tests is not None:
            _check_tests_against_schema(schema, tests.feature, tests.threshold, tests.levels)
    if member.bands is not None:
        is_fuzzy = ~np.isnan(member.bands[:, 0])
        bands, features = member.bands[is_fuzzy], tree.feature[is_fuzzy]
        has_levels = np.array([each.has_levels for each in schema.features])[features]
        is_boolean = np.array([each.kind is Kind.BOOLEAN for each in schema.features])[features]
        check_condition(
            np.where(is_boolean, (bands == [0, 1]).all(1), ~has_levels).all(),
            "A band does not suit its column.",
        )
    if member.ruleset is not None:
        conditions = member.ruleset.conditions
        thresholds = np.where(np.diff(conditions.levels.start) > 0, np.nan, 0)
        _check_tests_against_schema(schema, conditions.feature, thresholds, conditions.levels)
    if (models := member.leaf_models) is not None:
        n_levels = np.diff(models.inputs.start)
        check_condition(
            n_levels.tolist() == [len(feature.levels) for feature in schema.features],
            "The equations do not fit the columns.",
        )
        low, high, origin = models.low, models.high, models.origin
        is_indicator = (low == origin) & (high == low + 1) & (low == low.round())
        check_condition(
            is_indicator[n_levels[models.feature] > 0].all(),
            "A term on a category is not an indicator.",
        )


def _check_decision_rule(rule: DecisionRule) -> None:
    for labels in rule.classes:
        check_condition(
            isinstance(labels, np.ndarray)
            and labels.ndim == 1
            and 0 < len(labels) == len(set(labels.tolist())),
            "The classes are not arrays of distinct labels.",
        )
    n_classes = len(rule.classes[0])
    check_condition(
        rule.costs is None
        or (rule.costs.shape == (n_classes,) * 2 and np.isfinite(rule.costs).all()),
        "The costs do not fit the classes.",
    )
    check_condition(0 <= rule.pseudocount < np.inf, "added_cases_ is negative or not finite.")


def _check_node_values(values: Floats, rule: DecisionRule | None) -> None:
    if rule is None:
        check_condition(values.shape[2] == 1, "A regression tree holds class fractions.")
        return
    counts = [len(labels) for labels in rule.classes]
    check_condition(
        values.shape[1:] == (len(counts), max(counts))
        and not any(values[:, output, count:].any() for output, count in enumerate(counts)),
        "The tree's values do not fit the classes.",
    )
    check_condition(
        values.min() >= -1e-9 and values.max() <= 1 + 1e-9,
        "A class fraction is not between 0 and 1.",
    )


def check_model(model: BaseModel, other_trees: list[Tree]) -> None:
    """Raise ValueError unless the valid records of `model`, and `other_trees`, fit each other."""
    _check_schema(model.schema)
    if model.decision_rule is not None:
        _check_decision_rule(model.decision_rule)
    for member in *model.members, *map(Member, other_trees):
        check_against_schema(member, model.schema)
        _check_node_values(member.tree.value, model.decision_rule)
