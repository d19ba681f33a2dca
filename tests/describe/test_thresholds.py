import operator
import re
from math import inf, nextafter

import numpy as np
import pytest

from sapwood import CARTClassifier
from sapwood._describe.thresholds import Threshold, format_threshold

OPERATORS = {"<": operator.lt, "<=": operator.le}


def fit_and_parse_split(pair, **params):
    """Fit two rows; return the model, and the operator and number of its first branch."""
    model = CARTClassifier(**params).fit(np.reshape(pair, (2, 1)), [0, 1])
    return model, *re.search(r"x0 (<=?) ([^ :]+)", model.to_text()).groups()


@pytest.mark.parametrize(
    ("pair", "side", "text"),
    [
        ([0.1, 0.2], "left", "<= 0.15"),
        ([0.1, 0.2], "right", "<= 0.15"),
        ([0.2, 0.7], "left", "< 0.45"),
        ([1, 2], "right", "< 1.5"),
        ([-1, 1], "right", "< 0"),
        ([-100.1, 100.3], "left", "<= 0.1"),
        ([1.00000001, 1.00000003], "left", "< 1.00000002"),
        ([900000001, 900000002], "left", "<= 900000001.5"),
        (np.float32([1.9, 3.0]), "left", "< 2.45"),
        # The same threshold as in the first case, but here it is a training value.
        ([0.15000000000000002, 0.15000000000000005], "left", "<= 0.15000000000000002"),
    ],
)
def test_rounding_error_is_removed_within_the_margin(pair, side, text):
    assert " ".join(fit_and_parse_split(pair, on_threshold=side)[1:]) == text


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_printed_condition_matches_predict_on_threshold_and_training_rows(side, dtype):
    rng = np.random.default_rng(0)
    for _ in range(100):
        low = dtype(round(rng.normal(), 2) * 10.0 ** rng.integers(-5, 6))
        for _ in range(rng.integers(3)):
            low = np.nextafter(low, dtype(rng.choice([-inf, inf])))
        high = low + dtype(rng.choice([0, 0, 0.1, 0.3]))
        for _ in range(rng.integers(high == low, 4)):
            high = np.nextafter(high, dtype(inf))
        model, comparison, number = fit_and_parse_split([low, high], on_threshold=side)
        values = [float(low), float(high), float(number)]
        goes_left = model.predict(np.reshape(values, (-1, 1))) == 0
        assert [OPERATORS[comparison](x, float(number)) for x in values] == goes_left.tolist()
        if len(number) < 8:
            assert (model.predict(np.full((1, 1), float(number), dtype))[0] == 0) == goes_left[2]


def test_printed_condition_is_exact_without_a_margin():
    assert format_threshold(Threshold(0.1 + 0.2), None) == ("0.30000000000000004", True)
    assert format_threshold(Threshold(nextafter(0.3, 0)), None) == ("0.3", False)
