"""`assert_trees_equal` detects a difference in any field."""

from dataclasses import replace

import numpy as np
import pytest

from sapwood import CARTRegressor
from tests.assertions import SUMMATION_TOLERANCE, assert_trees_equal
from tests.datasets import make_correlated_dataset


@pytest.fixture(scope="module")
def tree():
    result = CARTRegressor(missing="surrogate").fit(*make_correlated_dataset(0)).tree_
    return replace(result, threshold_offset=np.zeros(result.node_count))


def transform_field(instance, dotted_name, transform):
    name, _, nested_name = dotted_name.partition(".")
    value = getattr(instance, name)
    value = transform_field(value, nested_name, transform) if nested_name else transform(value)
    return replace(instance, **{name: value})


@pytest.mark.parametrize(
    "name", ["value", "margin", "threshold_offset", "levels.code", "surrogates.levels.branch"]
)
def test_changed_field_is_reported_unless_ignored(tree, name):
    changed = transform_field(tree, name, lambda array: array + 1)
    with pytest.raises(AssertionError, match=name):
        assert_trees_equal(changed, tree, **SUMMATION_TOLERANCE)
    assert_trees_equal(changed, tree, ignore=[name])


@pytest.mark.parametrize("name", ["levels", "surrogates", "margin", "threshold_offset"])
def test_absent_field_is_reported(tree, name):
    incomplete = replace(tree, **{name: None})
    for actual, expected in (incomplete, tree), (tree, incomplete):
        with pytest.raises(AssertionError, match=name):
            assert_trees_equal(actual, expected)


def test_tolerance_is_optional_and_excludes_thresholds(tree):
    rounded = replace(tree, value=np.nextafter(tree.value, np.inf))
    assert_trees_equal(rounded, tree, **SUMMATION_TOLERANCE)
    with pytest.raises(AssertionError, match="value"):
        assert_trees_equal(rounded, tree)
    shifted = replace(tree, threshold=np.nextafter(tree.threshold, np.inf))
    with pytest.raises(AssertionError, match="threshold"):
        assert_trees_equal(shifted, tree, **SUMMATION_TOLERANCE)
