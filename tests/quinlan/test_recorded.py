"""C4.5 and C5.0 match the recorded models of Weka 3.6.14's J48 and R's C50 0.2.0."""

import pytest

from tests.conformance import c50, j48
from tests.quinlan.record import load_recorded_fits, make_recorded_datasets

pytestmark = pytest.mark.usefixtures("instruction_set")

TABLES, FITS = make_recorded_datasets(), load_recorded_fits()
# By table and setting, why R's model differs. docs/agreement.md gives the details.
KNOWN_DIFFERENCES = {
    ("two classes", "costs"): "R breaks a tie by its float32 rounding",
    ("two classes, blanked", "fuzzy"): "R omits some leaves' errors from a band's width",
    **{
        (table, "5 trials with costs"): "sapwood applies the costs to the votes" for table in TABLES
    },
}


@pytest.mark.parametrize("setting", j48.SETTINGS)
@pytest.mark.parametrize("table", TABLES)
def test_c45_tree_and_probabilities_match_j48(table, setting):
    data = j48.prepare_case(TABLES[table], setting)
    assert j48.is_same_model(data, setting, FITS[f"J48: {table}: {setting}"])


@pytest.mark.parametrize("setting", c50.SETTINGS)
@pytest.mark.parametrize("table", TABLES)
def test_c50_model_matches_r(table, setting, request):
    if reason := KNOWN_DIFFERENCES.get((table, setting)):
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    data, params, _ = c50.prepare_case(TABLES[table], setting)
    outcome = c50.compare_fit(data, params, FITS[f"C5.0: {table}: {setting}"])
    assert outcome.is_same, outcome


def test_c50_model_matches_r_when_perturbed_costs_break_the_tie():
    data, params, _ = c50.prepare_case(TABLES["two classes"], "costs")
    params["costs"][0] *= 1 - 1e-6
    assert c50.compare_fit(data, params, FITS["C5.0: two classes: costs"]).is_same
