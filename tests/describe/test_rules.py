import numpy as np
import pytest

from tests.describe import models
from tests.describe.models import MODEL_FACTORIES, make_boundary_rows


def find_matching_rules(rules, values):
    def is_met(condition):
        return condition.holds(values[condition.column.position])

    return [
        rule
        for rule in rules
        if all(map(is_met, rule.conditions))
        and all(any(map(is_met, proviso)) for proviso in rule.provisos)
    ]


@pytest.mark.parametrize("kind", ["binary", "multiway", "surrogates"])
@pytest.mark.parametrize("seed", range(5))
def test_row_matches_only_the_rule_of_its_leaf(kind, seed):
    model = MODEL_FACTORIES[kind](seed)
    rules, rows = model.rules(), make_boundary_rows(model, complete=kind == "surrogates")
    leaves, labels = model.apply(rows), model.predict(rows)
    for row, leaf, label in zip(rows.to_pylist(), leaves, labels, strict=True):
        (rule,) = find_matching_rules(rules, model.model_._row_encoder.encode(row))
        assert (rule.leaf, rule.prediction) == (leaf, label)


@pytest.mark.parametrize("kind", MODEL_FACTORIES)
def test_conditions_are_merged_by_column_and_supports_sum_to_one(kind):
    rules = MODEL_FACTORIES[kind](0).rules()
    assert sum(rule.support for rule in rules) == pytest.approx(1)
    for rule in rules:
        assert len({condition.column.name for condition in rule.conditions}) == len(rule.conditions)
    assert len(str(rules).splitlines()) == len(rules)


def test_rule_text_has_conditions_prediction_and_support():
    assert str(models.make_chain(2).rules()).splitlines() == [
        "if x <= 0.5 then 0  [1 row, support 33.3%]",
        "if 0.5 < x <= 1.5 then 1  [1 row, support 33.3%]",
        "if x > 1.5 or missing then 2  [1 row, support 33.3%]",
    ]
    assert str(models.make_chain(0).rules()) == "if true then 0  [1 row, support 100%]"


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_to_frame_holds_confidences_and_equations(backend):
    model = models.make_classifier(0)
    frame = model.rules().to_frame(backend)
    assert np.array_equal(frame["confidence"], model.tree_.value[frame["leaf"], 0].max(axis=1))
    assert "* (it's" in str(models.make_model_tree(0).rules().to_frame(backend)["prediction"][0])


def test_rules_support_depth_3000():
    rules = models.make_chain(3000).rules()
    assert len(rules) == 3001
    assert str(rules[2999]).startswith("if 2998.5 < x <= 2999.5 then 2999 ")
