"""Comparisons of fitted trees and arrays."""

from dataclasses import fields, is_dataclass

from numpy.testing import assert_allclose, assert_array_equal

# The options of `assert_trees_equal` for two fits that sum the same rows in different orders.
SUMMATION_TOLERANCE = {"rtol": 1e-9, "atol": 1e-12}

# The fields that are computed from floating-point sums. A tolerance applies only to these.
_SUMMED_FIELDS = {
    "value",
    "impurity",
    "weighted_n_node_samples",
    "surrogates.gain",
    "surrogates.agreement",
    "surrogates.adjusted",
}


def assert_arrays_identical(actual, expected):
    """Assert that two arrays have the same shape, dtype and values."""
    assert_array_equal(actual, expected, strict=True)


def _flatten_fields(instance, prefix=""):
    """Yield the dotted name and the value of each field, descending into nested dataclasses."""
    for field in fields(instance):
        value = getattr(instance, field.name)
        if is_dataclass(value):
            yield from _flatten_fields(value, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, value


def assert_trees_equal(actual, expected, *, rtol=0.0, atol=0.0, ignore=()):
    """Assert that every field of two `Tree`s is equal, level tables and surrogates included.

    `rtol` and `atol` apply only to `_SUMMED_FIELDS`: the structure, thresholds and margins are
    always compared exactly. `ignore` lists the dotted names of fields to skip.
    """
    actual_fields, expected_fields = dict(_flatten_fields(actual)), dict(_flatten_fields(expected))
    assert list(actual_fields) == list(expected_fields), (
        f"The trees have different fields: {actual_fields.keys() ^ expected_fields.keys()}"
    )
    for name, expected_value in expected_fields.items():
        if name in ignore:
            continue
        if name in _SUMMED_FIELDS and (rtol or atol):
            assert_allclose(
                actual_fields[name], expected_value, rtol, atol, err_msg=name, strict=True
            )
        else:
            assert_array_equal(actual_fields[name], expected_value, err_msg=name, strict=True)
