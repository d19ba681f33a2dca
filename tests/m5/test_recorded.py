"""Ten-fold results, compared with those recorded from Weka 3.6.14's M5P and from Cubist."""

import json
from functools import cache
from statistics import geometric_mean, median

import pytest
from numpy.testing import assert_allclose

from sapwood import M5Regressor
from tests.conformance._regression import break_ties, load_classic_table
from tests.conformance.m5 import compute_rmse, cross_validate
from tests.m5.record import DATASET_NAMES, N_RECORDED_PREDICTIONS, RECORDING_PATH

pytestmark = pytest.mark.usefixtures("instruction_set")

RECORDED = json.loads(RECORDING_PATH.read_text(encoding="utf-8"))
load_dataset = cache(load_classic_table)


def compute_cv_rmse(model, name):
    X, y = load_dataset(name)
    return compute_rmse(cross_validate(model, X, y), y)


@pytest.mark.parametrize("name", DATASET_NAMES)
def test_m5p_matches_weka_without_ties(name):
    X, y = load_dataset(name)
    actual = cross_validate(M5Regressor.m5p(), X, break_ties(y))
    assert actual.sizes == RECORDED[name]["untied leaves"]
    first_predictions = [predictions[:N_RECORDED_PREDICTIONS] for predictions in actual.predictions]
    # The untied targets have a standard deviation of 100,000.
    assert_allclose(first_predictions, RECORDED[name]["untied predictions"], rtol=0, atol=1)


@pytest.mark.parametrize("name", DATASET_NAMES)
def test_m5p_rmse_is_within_two_percent_of_weka(name):
    expected = RECORDED[name]["rmse"]["M5P"]
    assert compute_cv_rmse(M5Regressor.m5p(), name) == pytest.approx(expected, rel=0.02)


def test_default_rmse_is_lower_than_weka():
    ratios = [
        compute_cv_rmse(M5Regressor(), name) / RECORDED[name]["rmse"]["M5P"]
        for name in DATASET_NAMES
    ]
    assert max(ratios) < 1.01
    assert geometric_mean(ratios) < 0.8


def test_default_median_rmse_is_within_three_percent_of_cubist():
    ratios = [
        compute_cv_rmse(M5Regressor(), name) / RECORDED[name]["rmse"]["Cubist"]
        for name in DATASET_NAMES
    ]
    assert median(ratios) < 1.03
