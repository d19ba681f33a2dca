import json
from math import inf

import pytest

from tests.describe import models
from tests.describe.models import DURATIONS, MODEL_FACTORIES, TIMES, make_boundary_rows


def export_checked_dict(model):
    exported = model.to_dict()
    assert json.loads(json.dumps(exported, allow_nan=False)) == exported
    return exported


def is_met(condition, row, levels):
    value, known_levels = row[condition["column"]], levels[condition["column"]]
    if value is None or value != value or (known_levels is not None and value not in known_levels):
        return condition["missing"]
    if "levels" in condition:
        return value in condition["levels"]
    return condition.get("above", -inf) < value <= condition.get("at_most", inf)


def iterate_leaves(exported, row):
    """Yield the leaves and fractions of `row`, by the traversal that the manual documents."""
    nodes, levels = exported["nodes"], {c["name"]: c.get("levels") for c in exported["columns"]}
    stack = [(nodes[0], 1.0)]
    while stack:
        node, fraction = stack.pop()
        if "children" not in node:
            yield node, fraction
            continue
        tests = node["tests"]
        pairs = (pair for test in tests for pair in zip(node["children"], test, strict=True))
        child = next((child for child, test in pairs if is_met(test, row, levels)), node["default"])
        if child is not None:
            stack.append((nodes[child], fraction))
        else:
            children = [nodes[child] for child in node["children"]]
            stack += [(branch, fraction * branch["weight"] / node["weight"]) for branch in children]


@pytest.mark.parametrize("kind", ["binary", "multiway", "surrogates"])
@pytest.mark.parametrize("seed", range(3))
def test_dict_traversal_matches_predict(kind, seed):
    model = MODEL_FACTORIES[kind](seed)
    exported, rows = export_checked_dict(model), make_boundary_rows(model)
    predicted = [next(iterate_leaves(exported, row))[0]["prediction"] for row in rows.to_pylist()]
    assert predicted == model.predict(rows).tolist()


def test_dict_traversal_matches_fractional_predict_proba():
    model = MODEL_FACTORIES["fractional"](0)
    exported, rows = export_checked_dict(model), make_boundary_rows(model)
    probabilities = [
        sum(leaf["probabilities"][1] * fraction for leaf, fraction in iterate_leaves(exported, row))
        for row in rows.to_pylist()
    ]
    assert probabilities == pytest.approx(model.predict_proba(rows)[:, 1])


def test_equation_terms_include_their_bounds():
    model = models.make_model_tree(0)
    leaf, equation = next(iter(model.equations_.items()))
    exported = export_checked_dict(model)["nodes"][leaf]["prediction"]
    assert exported["intercept"] == equation.intercept
    expected = {"column": "it's", "fill": 0.3, "low": -1, "high": 0.5, "origin": 0.25}
    assert exported["terms"][0] == expected | {"slope": equation.terms[0].slope}


def test_time_columns_are_json_serializable():
    model = models.make_regressor(0, 30, TIMES | DURATIONS)
    columns = export_checked_dict(model)["columns"]
    assert columns[2] == {"name": "zoned", "kind": "datetime", "time_zone": "Asia/Tokyo"}
    assert columns[3]["levels"] == ["2024-01-01", "2024-05-01"]


def test_dict_supports_depth_3000():
    assert len(export_checked_dict(models.make_chain(3000))["nodes"]) == 6001
