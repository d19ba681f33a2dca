"""Single trees from other libraries and programs, configured as close to CART as each allows.

A library is imported only in the process that measures it.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bench.case import (
    Case,
    CustomWorkload,
    Implementation,
    ModelSummary,
    RunContext,
    Workload,
    skip_unless,
)
from bench.datasets import to_pandas
from bench.estimators import fit_estimator, make_sklearn_estimator, summarize_predictions
from tests.conformance.datasets import Dataset
from tests.conformance.references import Fit, Job, TimerCallback, nest_rpart_parms, run_jobs

_UNLIMITED_DEPTH = 1000  # XGBoost's exact method requires a finite `max_depth`.
_N_WARM_UP_ROWS = 2_000
# scikit-learn's stopping rules, except that rpart's `maxdepth` is at most 30.
_RPART_AS_CART = {"minsplit": 2, "minbucket": 1, "cp": 0, "maxdepth": 30}
_RPART_AS_CART |= {"xval": 0, "maxsurrogate": 0, "maxcompete": 0}


def _get_max_depth(context: RunContext, is_booster: bool = False) -> int | None:
    """Return `max_depth`. Skip any case other than a CART fit on an array."""
    case, data = context.case, context.data
    skip_unless((case.operation, case.algorithm) == ("fit", "CART"), "only a CART fit is timed")
    skip_unless(set(case.params) <= {"max_depth"}, "only max_depth is translated")
    skip_unless(isinstance(data.X, np.ndarray) and data.y.ndim == 1, "only arrays are passed")
    if is_booster and data.is_classification:
        # Squared error on the labels 0 and 1 ranks splits as Gini does.
        skip_unless(data.y.max() <= 1, "more than two classes require one tree per class")
    return case.params.get("max_depth")


def _prepare_ydf(context: RunContext) -> Workload:
    import ydf

    max_depth, data = _get_max_depth(context), context.data
    ydf.verbose(0)
    target_columns = {"y": data.y} | ({} if data.weights is None else {"weight": data.weights})

    def to_columns(X: Any) -> dict[str, Any]:
        return {f"x{index}": column for index, column in enumerate(X.T)}

    def fit() -> Any:
        return ydf.CartLearner(
            label="y",
            weights=None if data.weights is None else "weight",
            task=ydf.Task.CLASSIFICATION if data.is_classification else ydf.Task.REGRESSION,
            max_depth=-1 if max_depth is None else max_depth + 1,  # YDF's root has depth 1.
            min_examples=1,
            validation_ratio=0.0,  # Disables pruning.
            num_threads=context.n_threads,
        ).train(to_columns(data.X) | target_columns)

    def summarize(model: Any) -> ModelSummary:
        predict = model.predict_class if data.is_classification else model.predict
        y_pred = predict(to_columns(data.X_test)).astype(data.y.dtype)
        return summarize_predictions(data, (model.num_nodes() + 1) // 2, y_pred)

    return Workload(fit, summarize)


def _summarize_booster(data: Dataset, n_leaves: int, means: Any) -> ModelSummary:
    y_pred = (means > 0.5).astype(int) if data.is_classification else means
    return summarize_predictions(data, n_leaves, y_pred)


def _prepare_xgboost(context: RunContext) -> Workload:
    import xgboost

    max_depth, data = _get_max_depth(context, is_booster=True), context.data
    params = {"tree_method": "exact", "eta": 1, "lambda": 0, "min_child_weight": 0}
    params |= {"max_depth": max_depth or _UNLIMITED_DEPTH, "nthread": context.n_threads}

    def fit() -> Any:
        matrix = xgboost.DMatrix(data.X, data.y, weight=data.weights, nthread=context.n_threads)
        return xgboost.train(params, matrix, num_boost_round=1)

    def summarize(model: Any) -> ModelSummary:
        n_leaves = model.get_dump()[0].count("leaf=")
        return _summarize_booster(data, n_leaves, model.inplace_predict(data.X_test))

    return Workload(fit, summarize)


def _prepare_lightgbm(context: RunContext) -> Workload:
    import lightgbm

    max_depth, data = _get_max_depth(context, is_booster=True), context.data
    skip_unless(max_depth is not None and max_depth <= 17, "num_leaves requires max_depth <= 17")
    # Without `force_col_wise`, LightGBM also times both histogram layouts.
    params = {"learning_rate": 1, "min_data_in_leaf": 1, "force_col_wise": True, "verbose": -1}
    params |= {"max_depth": max_depth, "num_leaves": 2**max_depth, "num_threads": context.n_threads}

    def fit() -> Any:
        dataset = lightgbm.Dataset(data.X, data.y, weight=data.weights)
        return lightgbm.train(params, dataset, num_boost_round=1)

    def summarize(model: Any) -> ModelSummary:
        n_leaves = model.dump_model()["tree_info"][0]["num_leaves"]
        return _summarize_booster(data, n_leaves, model.predict(data.X_test))

    return Workload(fit, summarize)


def _prepare_onedal(context: RunContext) -> Workload:
    from sklearnex import config_context
    from sklearnex.ensemble import RandomForestClassifier, RandomForestRegressor

    max_depth, data = _get_max_depth(context), context.data
    skip_unless(not np.isnan(data.X).any(), "missing values fall back to scikit-learn")
    factory = RandomForestClassifier if data.is_classification else RandomForestRegressor
    params = {"bootstrap": False, "max_features": None, "max_depth": max_depth, "random_state": 0}

    def fit() -> Any:
        with config_context(allow_sklearn_after_onedal=False):
            return fit_estimator(factory(n_estimators=1, n_jobs=context.n_threads, **params), data)

    def summarize(model: Any) -> ModelSummary:
        n_leaves = model.estimators_[0].get_n_leaves()
        return summarize_predictions(data, n_leaves, model.predict(data.X_test))

    return Workload(fit, summarize)


def make_onnx_session(model: Any, X: Any, n_threads: int = 1) -> Any:
    """Return an onnxruntime session for a fitted scikit-learn tree. Its input is named "X"."""
    import onnxruntime
    from sklearn import linear_model

    # skl2onnx 1.20 imports two classes that scikit-learn 1.10 removed. Trees use neither.
    for name in "PassiveAggressiveClassifier", "PassiveAggressiveRegressor":
        vars(linear_model).setdefault(name, type(name, (), {}))
    from skl2onnx import to_onnx

    # With `zipmap`, a classifier returns its probabilities as one dict per row.
    options = {"zipmap": False} if hasattr(model, "classes_") else None
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = n_threads
    graph = to_onnx(model, X[:1], options=options).SerializeToString()
    return onnxruntime.InferenceSession(graph, settings, providers=["CPUExecutionProvider"])


def _prepare_onnxruntime(context: RunContext) -> Workload:
    data, operation = context.data, context.case.operation
    skip_unless(operation in ("predict", "predict_proba"), "only prediction is timed")
    skip_unless(isinstance(data.X, np.ndarray) and data.X.dtype == "f4", "X is not a float32 array")
    skip_unless(not np.isnan(data.X_test).any(), "the converted tree misroutes missing values")
    model = fit_estimator(make_sklearn_estimator(context), data)
    session = make_onnx_session(model, data.X, context.n_threads)
    label_output, inputs = session.get_outputs()[0].name, {"X": data.X_test}
    outputs = [label_output if operation == "predict" else "probabilities"]

    def summarize(_: Any) -> ModelSummary:
        y_pred = session.run([label_output], inputs)[0].ravel()
        return summarize_predictions(data, model.get_n_leaves(), y_pred)

    return Workload(lambda: session.run(outputs, inputs), summarize)


def _translate_params(case: Case, **option_names: str) -> dict[str, Any]:
    """Return `case.params` under a program's `option_names`. Skip the case if one is unknown."""
    unknown = case.params.keys() - option_names.keys()
    skip_unless(not unknown, f"no translation for {', '.join(sorted(unknown))}")
    return {option_names[name]: value for name, value in case.params.items()}


def _get_rpart_options(case: Case) -> Mapping[str, Any]:
    if case.algorithm == "CART.rpart":
        return nest_rpart_parms(case.params)
    return _RPART_AS_CART | _translate_params(case, max_depth="maxdepth")


def _make_program_baseline(program: str, get_options: Callable[[Case], Mapping]) -> Implementation:
    """Return a baseline that reports the duration of the fit call inside R or Java."""

    def prepare(context: RunContext) -> Workload:
        skip_unless(context.case.operation == "fit", "only the fit is timed")
        is_supported = isinstance(context.data.X, np.ndarray | pd.DataFrame)
        skip_unless(is_supported, "only arrays and pandas frames are passed")
        skip_unless(context.data.y.ndim == 1, "y has several outputs")
        data, y, options = (
            to_pandas(context.data),
            np.asarray(context.data.y),
            get_options(context.case),
        )
        job = Job(
            program, data.X, y, data.is_classification, options, data.X_test, data.weights, False
        )
        # The warm-up fit loads R's packages, and lets the JIT compile Java's hot loops.
        rows = slice(None, None, max(1, len(y) // _N_WARM_UP_ROWS))
        warm_up_job = replace(job, X=data.X.iloc[rows], y=y[rows], X_test=None, weights=None)

        def measure_fit(timer_callback: TimerCallback) -> tuple[float, Fit]:
            _, fit = run_jobs([warm_up_job, job], timer_callback=timer_callback)
            if fit.error:
                raise RuntimeError(f"{program}: {fit.error}")
            return fit.seconds, fit

        return CustomWorkload(
            measure_fit, lambda fit: summarize_predictions(data, fit.size, fit.predictions)
        )

    return Implementation(program, prepare)


_J48_OPTIONS = {"confidence": "-C", "min_cases": "-M", "laplace": "-A"}
_C50_OPTIONS = {"confidence": "CF", "min_cases": "minCases", "trials": "trials", "winnow": "winnow"}
_C50_OPTIONS |= {"use_rules": "rules", "subsets": "subset", "fuzzy": "fuzzyThreshold"}
_C50_OPTIONS |= {"early_stopping": "earlyStopping"}

YDF = Implementation("YDF", _prepare_ydf, "max", ("ydf",))
XGBOOST = Implementation("XGBoost exact", _prepare_xgboost, "max", ("xgboost",))
LIGHTGBM = Implementation("LightGBM", _prepare_lightgbm, "max", ("lightgbm",))
ONEDAL = Implementation("oneDAL", _prepare_onedal, "max", ("sklearnex",))
ONNXRUNTIME = Implementation(
    "onnxruntime", _prepare_onnxruntime, "each", ("onnxruntime", "skl2onnx")
)
RPART = _make_program_baseline("rpart", _get_rpart_options)
J48 = _make_program_baseline("J48", partial(_translate_params, **_J48_OPTIONS))
C50 = _make_program_baseline("C5.0", partial(_translate_params, **_C50_OPTIONS))
M5P = _make_program_baseline("M5P", _translate_params)
CUBIST = _make_program_baseline("Cubist", _translate_params)
