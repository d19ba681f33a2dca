import sys

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from sapwood import CARTClassifier
from sapwood._data.schema import Feature, Kind
from tests.describe import models
from tests.describe.models import COLUMNS, MODEL_FACTORIES, make_boundary_rows
from tests.export.engines import make_session, run_onnx, to_onnx_input


@pytest.mark.parametrize("kind", ["binary", "multiway", "regression"])
@pytest.mark.parametrize(("seed", "n_splits"), [(0, 0), (1, 1), (2, 8), (3, 25), (4, 300)])
def test_onnx_matches_predict(kind, seed, n_splits):
    model = MODEL_FACTORIES[kind](seed, n_splits=n_splits)
    rows = make_boundary_rows(model, n_rows=1000)
    actual = run_onnx(model, rows)
    assert_array_equal(actual[0], model.predict(rows))
    if kind != "regression":
        assert_array_equal(actual[1], model.predict_proba(rows))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("n_levels", [4, 33, 70, 300])
def test_onnx_matches_predict_for_any_level_count(seed, n_levels):
    feature = Feature(Kind.CATEGORY, tuple(range(n_levels)))
    columns = {"c": (feature, None), "x": COLUMNS['a\\"b']}
    model = models.make_regressor(seed, 30, columns, max_branches=4)
    rows = make_boundary_rows(model, columns, 1000)
    assert_array_equal(run_onnx(model, rows)[0], model.predict(rows))


@pytest.mark.parametrize("names", [["it's", 'a\\"b'], ["it's", "a`b\\"], ['a\\"b', "R&D <5"]])
def test_a_model_without_names_takes_one_matrix(names):
    columns = {name: COLUMNS[name] for name in names}
    model = models.make_regressor(0, 20, columns)
    rows = make_boundary_rows(model, columns)
    expected, matrix = model.predict(rows), np.stack(list(map(to_onnx_input, rows)), axis=1)
    model.feature_names_in_ = None
    if matrix.dtype == object:
        matrix = matrix.astype(str).astype(object)
    assert_array_equal(make_session(model).run(None, {"X": matrix})[0], expected)


def test_output_names_are_per_target_and_differ_from_input_names():
    model = models.make_regressor(0, n_outputs=2)
    rows = make_boundary_rows(model)
    assert_array_equal(np.stack(run_onnx(model, rows), axis=1), model.predict(rows))
    assert [out.name for out in model.to_onnx().graph.output] == ["prediction_0", "prediction_1"]
    assert models.make_regressor(0).to_onnx().graph.output[0].name == "prediction_"


def test_integer_levels_above_2_53_use_an_int64_input():
    levels = (2**53, 2**53 + 1, 2**53 + 2)
    model = models.make_regressor(0, 5, {"id": (Feature(Kind.CATEGORY, levels), None)})
    ids = np.array([*levels, 0])
    expected = model.predict(pa.table({"id": ids}))
    assert_array_equal(make_session(model).run(None, {"id": ids})[0], expected)


def test_onnx_supports_depth_3000():
    x = np.arange(3001.0)
    assert_array_equal(run_onnx(models.make_chain(3000), pa.table({"x": x}))[0], x)


@pytest.mark.parametrize(
    ("make_model", "message"),
    [
        (MODEL_FACTORIES["surrogates"], "surrogate splits"),
        (MODEL_FACTORIES["fractional"], "fractional rows"),
        (models.make_model_tree, "leaf equations"),
    ],
)
def test_unsupported_models_raise(make_model, message):
    with pytest.raises(ValueError, match=message):
        make_model(0).to_onnx()


def test_missing_extra_raises_with_install_hint(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"sapwood\[onnx\]"):
        models.make_chain(1).to_onnx()


def test_float_levels_match_as_float32_and_float64():
    x = np.array([0.1, 0.3, 0.7])
    model = CARTClassifier(categorical_features=["x"]).fit(pa.table({"x": x}), [0, 1, 2])
    assert run_onnx(model, pa.table({"x": x.astype("f4")}))[0].tolist() == [0, 1, 2]
