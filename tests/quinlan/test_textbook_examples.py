"""Every intermediate value of the textbook examples is reproduced."""

import numpy as np
import pandas as pd
import pytest

from sapwood import C45Classifier, C50Classifier, ID3Classifier, impurity
from sapwood._pruning.error_based.pessimistic import PruningConfig
from sapwood._pruning.error_based.pruner import estimate_added_errors
from tests.datasets import COMMUTE, NUMERIC_WEATHER, PLAY, TRANSPORT, WEATHER

pytestmark = pytest.mark.usefixtures("instruction_set")

COMMUTE_ENTROPIES = {
    "entropy": [0.86312, 0.57143, 0.85714, 0.39356],
    "pal": [1.53415, 1.37070, 1.52972, 1.24842],
    "gini": [0.40816, 0.28571, 0.40476, 0.19048],
    "goodman_kruskal": [0.28571, 0.28571, 0.28571, 0.14286],
}


def approximate(expected):
    return pytest.approx(expected, abs=6e-6)


def get_rule_predictions(model):
    return {" and ".join(map(str, rule.conditions)): rule.prediction for rule in model.rules()}


@pytest.mark.parametrize("criterion", COMMUTE_ENTROPIES)
def test_commute_entropies_match_the_article(criterion):
    actual = [impurity.entropy(TRANSPORT, criterion=criterion)] + [
        impurity.conditional_entropy(TRANSPORT, COMMUTE[name], criterion=criterion)
        for name in COMMUTE
    ]
    assert actual == approximate(COMMUTE_ENTROPIES[criterion])


def test_commute_entropies_of_the_not_late_branch_match_the_article():
    rows = COMMUTE["late"] == "no"
    actual = [
        impurity.conditional_entropy(TRANSPORT[rows], COMMUTE[name][rows]) for name in COMMUTE
    ]
    assert actual[:2] == approximate([0, 0.66667])


@pytest.mark.parametrize("criterion", COMMUTE_ENTROPIES)
def test_commute_tree_splits_on_late_then_weather(criterion):
    model = ID3Classifier(criterion=criterion).fit(COMMUTE, TRANSPORT)
    assert get_rule_predictions(model) == {
        "late = no and weather = fair": "bike",
        "late = no and weather = severe": "taxi",
        "late = yes": "taxi",
    }
    assert model.predict_one({"weather": "severe", "mood": "bad", "late": "no"}) == "taxi"


@pytest.mark.parametrize(
    ("alpha", "n_leaves"), [(2.75488, 3), (2.75489, 2), (3.28695, 2), (3.28697, 1)]
)
def test_commute_tree_is_pruned_at_the_expected_alphas(alpha, n_leaves):
    assert ID3Classifier(alpha=alpha).fit(COMMUTE, TRANSPORT).get_n_leaves() == n_leaves


@pytest.mark.parametrize(("min_gain", "n_leaves"), [(0.469, 3), (0.470, 1)])
def test_commute_root_is_a_leaf_above_its_gain(min_gain, n_leaves):
    assert ID3Classifier(min_gain=min_gain).fit(COMMUTE, TRANSPORT).get_n_leaves() == n_leaves


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("outlook", [0.69354, 0.24675, 1.57741, 0.15643, 0.08225, 0.97095]),
        ("temperature", [0.91106, 0.02922, 1.55666, 0.01877, 0.00974, 0.40000]),
        ("humidity", [0.78845, 0.15184, 1.00000, 0.15184, 0.07592, 0]),
        ("windy", [0.89216, 0.04813, 0.98523, 0.04885, 0.02406, 0.95098]),
    ],
)
def test_weather_entropies_and_gains_match_the_textbook(name, expected):
    by, sunny = WEATHER[name], WEATHER["outlook"] == "sunny"
    assert impurity.entropy(PLAY) == approximate(0.94029)
    assert [
        impurity.conditional_entropy(PLAY, by),
        impurity.information_gain(PLAY, by),
        impurity.split_information(by),
        impurity.gain_ratio(PLAY, by),
        impurity.information_gain(PLAY, by) / by.nunique(),
        impurity.conditional_entropy(PLAY[sunny], by[sunny]),
    ] == approximate(expected)


def test_weather_best_gini_splits_are_overcast_then_humidity():
    actual = {
        (name, level): impurity.gini(PLAY, WEATHER[name] == level)
        for name in WEATHER
        for level in WEATHER[name].unique()
    }
    best, second = sorted(actual, key=actual.get)[:2]
    assert (best, second[0]) == (("outlook", "overcast"), "humidity")
    assert [actual[best], actual[second]] == approximate([0.35714, 0.36735])


@pytest.mark.parametrize("make_estimator", [ID3Classifier, C45Classifier, C50Classifier])
def test_weather_tree_has_five_leaves(make_estimator):
    assert get_rule_predictions(make_estimator().fit(WEATHER, PLAY)) == {
        "outlook = overcast": "yes",
        "outlook = rainy and windy = no": "yes",
        "outlook = rainy and windy = yes": "no",
        "outlook = sunny and humidity = high": "no",
        "outlook = sunny and humidity = normal": "yes",
    }


@pytest.mark.parametrize(
    ("make_estimator", "threshold"),
    [(ID3Classifier, 77.5), (C45Classifier, 75), (C50Classifier, 75)],
)
def test_numeric_humidity_threshold_follows_the_algorithm(make_estimator, threshold):
    assert f"outlook = sunny and percent <= {threshold}" in get_rule_predictions(
        make_estimator().fit(NUMERIC_WEATHER, PLAY)
    )


@pytest.mark.parametrize(
    ("weight", "errors", "expected"),
    [(6, 0, 1.2378), (16, 1, 1.4757), (14, 5, 1.7611), (3.5, 0.5, 1.1308)],
)
def test_added_errors_match_textbook_values(weight, errors, expected):
    bound = PruningConfig(0.25, is_c50=False).make_bound()
    assert [bound["z"], PruningConfig(0.25, is_c50=True).deviate] == approximate([0.67449, 0.6925])
    assert estimate_added_errors(bound, weight, errors) == pytest.approx(expected, abs=6e-5)


def test_balanced_xor_is_left_unsplit():
    X = pd.DataFrame({"a": list("0011") * 5, "b": list("0101") * 5})
    assert ID3Classifier().fit(X, X["a"] != X["b"]).get_n_leaves() == 1


def test_missing_values_reduce_the_gain_and_add_split_information():
    by = ["a", "a", "b", "b", None, None, None, None]
    y = [0, 0, 1, 1, 0, 1, 0, 1]
    assert impurity.information_gain(y, by) == approximate(0.5)
    assert impurity.split_information(by) == approximate(1.5)
    assert impurity.gain_ratio(y, [1] * 8) == 0


@pytest.mark.parametrize("offset", [0, 1e12])
def test_sse_is_exact_at_any_target_offset(offset):
    y, weights = offset + np.array([1.0, 3, 10, 14]), [1, 3, 2, 2]
    assert impurity.sse(y) == approximate(110)
    assert impurity.sse(y, y < offset + 5) == approximate(10)
    assert impurity.sse(y, y < offset + 5, sample_weight=weights) == approximate(19)


def test_impurity_with_integer_weights_equals_repeated_rows():
    counts = np.arange(14) % 3
    by = WEATHER["outlook"]
    assert impurity.gain_ratio(PLAY, by, sample_weight=counts) == pytest.approx(
        impurity.gain_ratio(PLAY.repeat(counts), by.repeat(counts))
    )


@pytest.mark.parametrize(
    ("y", "by", "options", "message"),
    [
        ([0, 1], [1], {}, "by must have one value"),
        ([], [], {}, "y must be"),
        ([0, 1], [None, None], {}, "by is missing"),
        ([0, 1], [0, 1], {"criterion": "sse"}, "criterion"),
    ],
)
def test_impurity_raises_on_invalid_input(y, by, options, message):
    with pytest.raises(ValueError, match=message):
        impurity.information_gain(y, by, **options)
