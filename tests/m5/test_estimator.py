"""The public behaviour of M5Regressor."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_friedman1
from sklearn.model_selection import GridSearchCV

import sapwood
from sapwood import M5Regressor, TreeSearchCV
from tests.datasets import make_mixed_regression_dataset
from tests.export.engines import assert_matches_predict, run_duckdb, run_sqlite

parametrize_presets = pytest.mark.parametrize(
    "make_estimator", [M5Regressor, M5Regressor.m5p], ids=["default", "m5p"]
)
RAMP = np.arange(60.0)


def test_piecewise_linear_function_is_recovered():
    X = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (2000, 3)), columns=["a", "b", "c"])
    y = np.where(X.a > 0, 10 + 3 * X.b, 2 * X.a - X.b)
    model = M5Regressor(smoothing=False).fit(X, y)
    left, right = model.equations_.values()
    assert left.slopes == pytest.approx({"a": 2, "b": -1})
    assert right.slopes == pytest.approx({"b": 3})
    assert (left.intercept, right.intercept) == pytest.approx((0, 10), abs=1e-8)
    assert_allclose(model.predict(X), y, atol=1e-8)


@parametrize_presets
@pytest.mark.parametrize(
    "columns",
    [
        [RAMP + 2.0**52],
        [RAMP * 1e-300],
        [(RAMP - 30) * 5e306],
        [np.full(60, np.nan), RAMP],
    ],
)
def test_line_is_recovered_from_extreme_or_empty_columns(make_estimator, columns):
    X = np.column_stack(columns)
    model = make_estimator().fit(X, 3 * RAMP + 1)
    assert model.get_n_leaves() == 1
    assert_allclose(model.predict(X), 3 * RAMP + 1, atol=1e-6)


@parametrize_presets
def test_linearly_dependent_columns_fit_accurately(make_estimator):
    rng = np.random.default_rng(0)
    X = rng.integers(100, size=(20_000, 2)) @ [[1, 0, 1, 1], [0, 1, 1, -1]]
    y_true = 2.0 * X[:, 0] + X[:, 1]
    model = make_estimator().fit(X, y_true + rng.normal(size=len(X)))
    assert np.abs(model.predict(X) - y_true).max() < 0.1


@parametrize_presets
def test_more_columns_than_rows_fit_accurately(make_estimator):
    X = np.random.default_rng(0).normal(size=(240, 500))
    y = 5 * X[:, 7] + X[:, 300] / 10
    assert make_estimator().fit(X[:40], y[:40]).score(X[40:], y[40:]) > 0.95


@parametrize_presets
@pytest.mark.parametrize(
    ("x_unit", "x_shift", "y_unit", "y_shift"),
    [(1e-9, 0, 1, 0), (1, 2**30, 1, 2**30), (1e100, 0, 1e-150, 0), (1e-100, 0, 1e100, 0)],
)
def test_predictions_are_invariant_to_affine_rescaling(
    make_estimator, x_unit, x_shift, y_unit, y_shift
):
    X, y = make_friedman1(400, noise=1, random_state=0)
    X_transformed = X * x_unit + x_shift
    y_pred = make_estimator().fit(X_transformed, y * y_unit + y_shift).predict(X_transformed)
    assert_allclose((y_pred - y_shift) / y_unit, make_estimator().fit(X, y).predict(X), atol=1e-4)


def test_slope_that_overflows_float64_raises():
    with pytest.raises(ValueError, match="'x0' and y differ so in size"):
        M5Regressor().fit(RAMP[:, None] * 1e-300, RAMP * 1e100)


@pytest.mark.parametrize("y", [[7.0], [1.0, 2.0, 6.0], [1234.56] * 100])
def test_too_few_rows_or_a_constant_give_the_mean(y):
    X = np.arange(len(y))[:, None]
    assert_allclose(M5Regressor().fit(X, y).predict(X), np.mean(y))


def test_inputs_are_clamped_to_one_range_beyond_the_training_values():
    X_outside = [[-1e6], [100], [np.inf]]
    assert_allclose(M5Regressor().fit(RAMP[:, None], RAMP).predict(X_outside), [-59, 100, 118])
    assert_allclose(M5Regressor.m5p().fit(RAMP[:, None], RAMP).predict(X_outside[:2]), [-1e6, 100])


def test_rows_of_weight_zero_are_dropped_with_their_levels():
    X, y = make_mixed_regression_dataset(1, 300)
    is_retained = (X["wood"] != "oak").to_numpy() & (np.arange(300) % 4 > 0)
    expected = M5Regressor().fit(X[is_retained], y[is_retained]).predict(X)
    assert_array_equal(M5Regressor().fit(X, y, is_retained * 2.0).predict(X), expected)


def test_n_jobs_and_verbose_do_not_change_the_model(capsys):
    X, y = make_mixed_regression_dataset(2, 20_000)
    serial = M5Regressor(n_jobs=1).fit(X, y)
    for options in {"n_jobs": 3}, {"n_jobs": 1, "verbose": True}:
        assert M5Regressor(**options).fit(X, y).to_dict() == serial.to_dict()
    assert "100%" in capsys.readouterr().err


def test_input_container_does_not_change_predictions():
    frame, y = make_mixed_regression_dataset(3)
    expected = M5Regressor().fit(frame, y).predict(frame)
    for X in pa.Table.from_pandas(frame), pl.from_pandas(frame), frame.convert_dtypes():
        assert_array_equal(M5Regressor().fit(X, y).predict(X), expected)
    dense = frame.drop(columns="wood").to_numpy(np.float32).round(1)
    expected = M5Regressor().fit(dense, y).predict(dense)
    for X in dense.astype(float), np.asfortranarray(dense), sparse.csr_array(dense):
        assert_array_equal(M5Regressor().fit(X, y).predict(X), expected)


def test_only_tested_indicators_enter_equations():
    rng = np.random.default_rng(0)
    codes, x = rng.integers(600, size=6000), rng.uniform(size=6000)
    X, y = pd.DataFrame({"town": codes.astype(str), "x": x}), 10.0 * (codes % 3) + 0.1 * x
    model = M5Regressor().fit(X, y)
    assert len(model.leaf_models_.slope) <= 2 * model.get_n_leaves() <= 6
    assert model.score(X, y) > 0.999


def test_predictions_with_many_indicators_match_the_stored_coefficients():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.integers(90, size=4000).astype(str) for name in "ac"})
    X.insert(1, "b", rng.random(4000))
    y = X["a"].astype(int) % 17 + X["c"].astype(int) % 11 * X["b"] + rng.normal(size=4000) / 9
    model = M5Regressor(clamp=False).fit(X, y)
    leaf_models, rows = model.leaf_models_, X[:300]
    inputs = rows.to_numpy()
    for j in 0, 2:
        codes = np.searchsorted(model.schema_.features[j].levels, inputs[:, j].astype(str))
        inputs[:, j] = leaf_models.inputs.get_ranks(j)[codes]
    expected = []
    for row, leaf in zip(inputs.astype(float), model.apply(rows), strict=True):
        term_range = slice(*leaf_models.start[leaf : leaf + 2])
        clamped_inputs = row[leaf_models.feature[term_range]].clip(
            leaf_models.low[term_range], leaf_models.high[term_range]
        )
        expected.append(
            leaf_models.intercept[leaf]
            + leaf_models.slope[term_range] @ (clamped_inputs - leaf_models.origin[term_range])
        )
    assert np.diff(leaf_models.start).max() > 40
    np.testing.assert_allclose(model.predict(rows), expected, atol=1e-9)


def test_too_many_terms_raise_with_the_column_name():
    rng = np.random.default_rng(0)
    codes = rng.integers(30_000, size=150_000)
    with pytest.raises(ValueError, match=r"is 5000\. Column 'x0' accounts for"):
        M5Regressor(categorical_features=[0]).fit(codes[:, None], rng.normal(size=len(codes)))


def test_ordered_category_keeps_its_order():
    grades = pd.CategoricalDtype(["a", "b", "c", "d"], ordered=True)
    X = pd.DataFrame({"grade": pd.Series(["a", "b", "d"] * 20, dtype=grades)})
    model = M5Regressor(prune=False, smoothing=False).fit(X, [0, 9, 1] * 20)
    assert model.get_n_leaves() == 3
    assert not np.isnan(model.tree_.threshold).any()
    assert [model.predict_one([grade]) for grade in ("a", "b", "c", "d", None)] == [0, 9, 1, 1, 0]


def test_m5p_ranks_an_ordered_category_by_its_means():
    grades = pd.CategoricalDtype(["a", "b", "c", "d"], ordered=True)
    X = pd.DataFrame({"grade": pd.Series(["a", "b", "d"] * 20, dtype=grades)})
    model = M5Regressor.m5p(prune=False, smoothing=False, max_depth=1).fit(X, [0, 9, 1] * 20)
    assert [str(rule.conditions[0]) for rule in model.rules()] == [
        "grade in {a, d} or missing",
        "b <= grade <= c",  # No row has c, so it takes the overall mean.
    ]


def test_tree_search_matches_grid_search():
    X, y = make_mixed_regression_dataset(5)
    grid = {"max_depth": [1, None], "smoothing": [False, True]}
    actual, expected = (
        search_class(M5Regressor(), grid, cv=3).fit(X, y)
        for search_class in (TreeSearchCV, GridSearchCV)
    )
    assert_allclose(actual.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])
    assert_array_equal(actual.predict(X), expected.predict(X))


def test_importances_include_linear_model_terms():
    X = np.random.default_rng(0).normal(size=(3000, 3))
    model = M5Regressor().fit(X, 3 * X[:, 0] + X[:, 2])
    assert model.get_n_leaves() == 1
    assert_allclose(model.feature_importances_, [0.9, 0, 0.1], atol=0.01)


@parametrize_presets
def test_descriptions_and_exports_agree_with_predict(make_estimator):
    X, y = make_mixed_regression_dataset(4, 400)
    rng = np.random.default_rng(0)
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(900, size=400), "s")
    X["flag"] = pd.array(rng.choice([True, False, None], 400), "boolean")
    X["grade"] = pd.Categorical.from_codes(rng.integers(-1, 3, 400), ["z", "y", "x"], ordered=True)
    y += (
        X["day"].dt.minute / 2
        + 3 * X["flag"].fillna(False)
        + 3 * X["b"].fillna(0)
        + 2 * X["grade"].cat.codes
    )
    model = make_estimator().fit(X[:300], y[:300].astype(float))
    X.loc[::9, "wood"], X.loc[::11, "day"] = "teak", pd.NaT
    X.loc[::5, "a"] *= 50
    rows, expected = pa.Table.from_pandas(X), model.predict(X)
    assert_array_equal([model.predict_one(row) for row in rows.to_pylist()], expected)
    for run_query in run_duckdb, run_sqlite:
        assert_matches_predict(run_query, model, rows)
    terms = [term for equation in model.equations_.values() for term in equation.terms]
    assert {term.column.name for term in terms} >= {"b", "wood", "day", "flag", "grade"}
    assert model.explain(X.iloc[0]).prediction == expected[0]
    assert len(model.rules()) == model.get_n_leaves() > 1
    assert " * [wood " in model.to_text()
    assert " * b" in model.to_dot()
    assert json.loads(json.dumps(model.to_dict(), allow_nan=False)) == model.to_dict()
    with pytest.raises(ValueError, match="ONNX cannot express"):
        model.to_onnx()


@pytest.mark.parametrize(
    ("field", "corrupt"),
    [
        ("feature", lambda array: array + 5),
        ("slope", lambda array: array[1:]),
        ("slope", lambda array: array * np.nan),
        ("start", lambda array: array[::-1]),
        ("high", lambda array: array + 0.5),
    ],
)
def test_loading_corrupted_equations_raises(tmp_path, field, corrupt):
    model = M5Regressor().fit(*make_mixed_regression_dataset(0))
    leaf_models = model.leaf_models_
    leaf_models = replace(leaf_models, **{field: corrupt(getattr(leaf_models, field))})
    members = (replace(model.model_.members[0], leaf_models=leaf_models),)
    model.model_ = replace(model.model_, members=members)
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="Cannot load"):
        sapwood.load(tmp_path / "model")


@pytest.mark.parametrize(
    "parameters",
    [
        {"criterion": "gini"},
        {"min_samples_split": 1},
        {"max_depth": 0},
        {"prune": "yes"},
        {"smoothing": -1},
        {"clamp": 2},
        {"collinearity_cap": np.nan},
    ],
)
def test_invalid_parameter_raises_with_its_name(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        M5Regressor(**parameters).fit(RAMP[:, None], RAMP)


def test_infinity_and_multiple_targets_raise():
    with pytest.raises(ValueError, match="infinity in column 'x0'"):
        M5Regressor().fit([[1], [np.inf], [-np.inf], [np.nan]], RAMP[:4])
    with pytest.raises(ValueError, match="one target"):
        M5Regressor().fit(RAMP[:, None], np.column_stack([RAMP, RAMP]))


def test_limits_above_int64_are_accepted():
    assert M5Regressor(min_samples_split=10**30).fit(RAMP[:, None], RAMP**2).get_n_leaves() == 1
    assert M5Regressor(max_depth=2**70).fit(RAMP[:, None], RAMP**2).get_n_leaves() > 1
