import numpy as np
import pytest

from tests.describe import models
from tests.describe.models import MODEL_FACTORIES, make_boundary_rows


@pytest.mark.parametrize("kind", ["binary", "multiway", "surrogates"])
def test_steps_are_the_decision_path(kind):
    model = MODEL_FACTORIES[kind](0)
    rows = make_boundary_rows(model, n_rows=100)
    for row, path in zip(rows.to_pylist(), model.decision_path(rows), strict=True):
        steps = model.explain(row).steps
        assert [0, *(step.node for step in steps)] == path.indices.tolist()
        assert all(step.condition.holds(step.value) == (step.route == "test") for step in steps)


def test_reported_surrogate_is_the_first_applicable_one():
    model, routes = MODEL_FACTORIES["surrogates"](1), set()
    tree = model._get_description().first_tree
    for row in make_boundary_rows(model).to_pylist():
        values, explanation = model.model_._row_encoder.encode(row), model.explain(row)
        for step in explanation.steps:
            routes.add(step.route)
            tests = tree.get_surrogates(model.tree_.parent[step.node])
            sides = [side for test in tests for side in test]
            matches = [side for side in sides if side.holds(values[side.column.position])]
            if step.route == "surrogate":
                assert step.surrogate == matches[0]
                assert f"surrogate {matches[0]} is met" in str(explanation)
            elif step.route == "default":
                assert not matches
    assert routes == {"test", "surrogate", "default"}


def test_leaf_fractions_reproduce_predict_proba():
    model = MODEL_FACTORIES["fractional"](0)
    rows = make_boundary_rows(model, n_rows=100)
    explanations = [model.explain(row) for row in rows.to_pylist()]
    for explanation, expected in zip(explanations, model.predict_proba(rows), strict=True):
        leaves, fractions = zip(*explanation.leaves.items(), strict=True)
        assert np.dot(fractions, model.tree_.value[leaves, 0]) == pytest.approx(expected)
        assert len(leaves) == 1 or "fraction" in str(explanation)
    assert max(len(explanation.leaves) for explanation in explanations) > 2


def test_explanation_text_lists_steps_leaf_and_prediction():
    assert str(models.make_chain(3).explain({"x": 1.25})).splitlines() == [
        "x > 0.5 or missing  (x is 1.25)",
        "x <= 1.5  (x is 1.25)",
        "leaf 3: 1 row -> 1",
        "prediction: 1",
    ]


def test_explain_supports_depth_3000():
    assert len(models.make_chain(3000).explain([None]).steps) == 3000
