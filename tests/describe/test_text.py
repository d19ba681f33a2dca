from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from math import inf, nextafter

import numpy as np
import pytest

from sapwood._data.column_kernels import RowEncoder
from sapwood._data.schema import Feature, Kind, Schema
from sapwood._describe.column import ColumnFormatter
from sapwood._describe.condition import make_threshold_conditions
from sapwood._describe.thresholds import Threshold, format_number
from tests.describe import models
from tests.describe.models import MODEL_FACTORIES


def format_split(feature, threshold, missing=None):
    column = ColumnFormatter(0, "x", feature)
    return list(map(str, make_threshold_conditions(column, Threshold(threshold), missing)))


def compute_midpoint(feature, a, b):
    encoder = RowEncoder(Schema((feature,)), "test")
    return float(encoder.encode([a])[0] + encoder.encode([b])[0]) / 2


def test_text_has_one_indented_line_per_node():
    assert models.make_chain(2).to_text().splitlines() == [
        "all: 3 rows",
        "|   x <= 0.5: 1 row -> 0",
        "|   x > 0.5 or missing: 2 rows",
        "|   |   x <= 1.5: 1 row -> 1",
        "|   |   x > 1.5 or missing: 1 row -> 2",
    ]
    assert models.make_chain(2).to_text(max_depth=1).endswith("2 rows -> 1 overall, split further")


def test_infinite_threshold_is_formatted_as_known_or_missing():
    assert format_split(Feature(), inf, missing=1) == ["x is known", "x is missing"]


def test_ordered_and_boolean_thresholds_are_formatted_as_levels():
    grades = Feature(Kind.ORDERED, ("fair", "good", "fine", "ideal"))
    assert format_split(grades, 1.5) == format_split(grades, 1.0) == ["x <= good", "x >= fine"]
    assert format_split(grades, nextafter(1, 0)) == ["x = fair", "x >= good"]
    assert format_split(Feature(Kind.BOOLEAN), 0.5, 0) == ["x = False or missing", "x = True"]


@pytest.mark.parametrize(
    ("kind", "zone", "a", "b", "left", "right"),
    [
        (Kind.DATE, None, date(1969, 1, 1), date(1969, 1, 2), "<= 1969-01-01", "<= 1969-01-01"),
        (Kind.DATE, None, date(2024, 1, 1), date(2024, 1, 3), "<= 2024-01-02", "< 2024-01-02"),
        (
            Kind.DATETIME,
            None,
            datetime(2024, 1, 1),
            datetime(2024, 1, 1, 0, 0, 1),
            "<= 2024-01-01 00:00:00.500000",
            "< 2024-01-01 00:00:00.500000",
        ),
        (
            Kind.DATETIME,
            "Asia/Tokyo",
            datetime(2024, 1, 1, tzinfo=UTC),
            datetime(2024, 1, 2, tzinfo=UTC),
            "<= 2024-01-01 21:00:00+09:00",
            "< 2024-01-01 21:00:00+09:00",
        ),
        (Kind.DURATION, None, timedelta(hours=-3), timedelta(0), "<= -1:30:00", "< -1:30:00"),
    ],
)
def test_time_thresholds_are_formatted_as_times(kind, zone, a, b, left, right):
    feature = Feature(kind, time_zone=zone)
    midpoint = compute_midpoint(feature, a, b)
    assert format_split(feature, midpoint)[0] == f"x {left}"
    assert format_split(feature, nextafter(midpoint, -inf))[0] == f"x {right}"


def test_out_of_range_times_are_formatted_in_days():
    value = -(2**40) * 86_400e6
    assert format_split(Feature(Kind.DATE), value)[0] == "x <= 1970-01-01 + -1099511627776.0 days"
    assert format_split(Feature(Kind.DURATION), value)[0] == "x <= -1099511627776.0 days"


def test_the_last_nanosecond_that_goes_left_is_printed():
    feature, timestamp = Feature(Kind.DATETIME), np.datetime64("2024-01-01T00:00:00.000000300")
    threshold = compute_midpoint(feature, timestamp, timestamp)
    assert format_split(feature, threshold)[0].endswith("00:00:00.000000374")


def test_ambiguous_levels_are_quoted_or_escaped():
    levels = ("", " ", "a", "a ", "a,b", "missing", "x\ny", "it's")
    text = ColumnFormatter(0, "x", Feature(Kind.CATEGORY, levels)).format_levels(range(8))
    assert text == '{"", " ", a, "a ", "a,b", "missing", x\\ny, it\'s}'


def test_levels_that_cannot_reach_a_split_are_not_listed():
    columns = {"c": (Feature(Kind.CATEGORY, tuple(range(30))), None)}
    model = models.make_regressor(0, 30, columns)
    tree = model._get_description().first_tree
    for node, unseen_levels in tree.unseen_levels.items():
        if parent := model.tree_.parent[node] + 1:
            incoming = tree.get_branches(parent - 1)[node - model.tree_.left[parent - 1]]
            assert unseen_levels <= set(incoming.codes)
    assert any(tree.unseen_levels.values())


@pytest.mark.parametrize(
    ("value", "digits", "text"),
    [
        (0.12345, 3, "0.123"),
        (900000001.6, 3, "900000002"),
        (-0.0, None, "0"),
        (1.26e-9, 2, "1.3e-09"),
    ],
)
def test_digits_preserve_the_integer_part(value, digits, text):
    assert format_number(value, digits) == text


def test_missing_routes_are_shown():
    model = MODEL_FACTORIES["fractional"](0, n_splits=1)
    fraction = model.tree_.weighted_n_node_samples[1] / model.tree_.weighted_n_node_samples[0]
    assert f"is missing: spread as {fraction:.1%}".replace(" 0.0%", " 0%") in model.to_text()
    model = MODEL_FACTORIES["surrogates"](0)
    assert model.to_text().count("first branch if") == len(model.tree_.surrogates.feature)


def test_equations_are_shown_with_bounds_and_imputed_values():
    model = models.make_model_tree(0, 0)
    leaf_models = replace(model.leaf_models_, intercept=np.array([1.5]), slope=np.array([-2.0]))
    members = (replace(model.model_.members[0], leaf_models=leaf_models),)
    model.model_ = replace(model.model_, members=members)
    assert model.to_text().endswith(
        "-> 1.5 - 2 * (it's - 0.25)\n|   (it's is held within [-1, 0.5], and 0.3 if missing)"
    )


def test_text_supports_depth_3000():
    assert models.make_chain(3000).to_text().count("\n") == 6000
