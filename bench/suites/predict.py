"""Prediction: in batches, one row per call, and in a new process."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import pandas as pd

from bench.baselines import ONNXRUNTIME, make_onnx_session
from bench.case import Case, CaseGroup, CustomWorkload, Implementation, RunContext, Target, Workload
from bench.datasets import CLASS_COUNTS, DEPTH_PARAMS, make_continuous
from bench.estimators import (
    SAPWOOD,
    SKLEARN,
    fit_estimator,
    make_sapwood_estimator,
    make_sklearn_estimator,
    summarize_model,
)
from tests.conformance.datasets import TableCatalog

_LOAD_AND_PREDICT = """import numpy, sapwood
sapwood.load_model("model").predict(numpy.zeros((1, 20), "float32"))"""


def make_groups(catalog: TableCatalog) -> Iterator[CaseGroup]:
    cases = [
        Case(
            f"{task} {depth}",
            make_continuous(200_000, n_classes, n_test=200_000),
            params,
            "predict",
        )
        for task, n_classes in CLASS_COUNTS.items()
        for depth, params in DEPTH_PARAMS.items()
    ]
    targets = [Target([SKLEARN], min_speedup=3), Target([ONNXRUNTIME], min_speedup=2)]
    title, quick = "Predicting 200,000 rows", ["regression depth 8"]
    yield CaseGroup("batch", title, cases, [SKLEARN, ONNXRUNTIME], targets, quick)

    cart, spec = SAPWOOD.make_variant("sapwood's CART", algorithm="CART"), cases[0].data
    cases = [
        Case(f"{algorithm} depth {depth}", spec, {"max_depth": depth}, "predict", algorithm)
        for algorithm, depth in product(("ID3", "C45", "C50"), (8, 24))
    ]
    targets = [Target([cart], max_slowdown=2, is_worst_case=True)]
    title = "Predicting 200,000 rows with ID3, C4.5 and C5.0"
    yield CaseGroup("quinlan", title, cases, [cart], targets, ["C45 depth 8"])

    onnx = Implementation(
        "onnxruntime", partial(_prepare_rows, "onnx"), "one", ONNXRUNTIME.required_modules
    )
    sklearn, cases = Implementation("scikit-learn", partial(_prepare_rows, "sklearn")), []
    for interface, task, depth in product(("dict", "array"), CLASS_COUNTS, DEPTH_PARAMS):
        name, spec = (
            f"{interface} {task} {depth}",
            make_continuous(20_000, CLASS_COUNTS[task], n_test=1000),
        )
        subject = Implementation("sapwood", partial(_prepare_rows, interface))
        cases.append(Case(name, spec, DEPTH_PARAMS[depth], implementation=subject))
    targets = [
        Target([onnx], min_speedup=1, is_worst_case=True, pattern="dict"),
        Target([sklearn], min_speedup=20, is_worst_case=True, pattern="dict"),
        Target([sklearn], min_speedup=5, is_worst_case=True, pattern="array"),
    ]
    title = "Predicting 1,000 rows of 20 columns, one per call; the baselines get arrays"
    yield CaseGroup("serving", title, cases, [sklearn, onnx], targets, quick)

    numpy = Implementation("import numpy", partial(_prepare_script, "import numpy"))
    subject = Implementation("sapwood", partial(_prepare_script, _LOAD_AND_PREDICT))
    spec, params = make_continuous(20_000, 2), DEPTH_PARAMS["depth 8"]
    cases = [Case("import, load_model and predict", spec, params, implementation=subject)]
    title = "The first prediction in a new process"
    yield CaseGroup("startup", title, cases, [numpy], [Target([numpy], max_slowdown=2)])


def _prepare_rows(interface: str, context: RunContext) -> Workload:
    """Predict each test row in a separate call of `interface`: dict, array, sklearn or onnx."""
    data = context.data
    make_estimator = (
        make_sapwood_estimator if interface in ("dict", "array") else make_sklearn_estimator
    )
    if interface == "dict":
        data = data.map_features(lambda X: pd.DataFrame(X).add_prefix("column "))
    model = fit_estimator(make_estimator(context), data)
    if interface == "dict":
        predict, rows = model.predict_one, data.X_test.to_dict("records")
    elif interface == "onnx":
        session = make_onnx_session(model, data.X)
        predict = partial(session.run, [session.get_outputs()[0].name])
        rows = [{"X": row} for row in data.X_test[:, None]]
    else:
        predict, rows = model.predict, list(data.X_test[:, None])
    return Workload(lambda: [predict(row) for row in rows], lambda _: summarize_model(data, model))


def _prepare_script(code: str, context: RunContext) -> Workload:
    """Time `code` in a new interpreter, excluding that interpreter's own start and exit."""
    directory = context.output_directory
    fit_estimator(make_sapwood_estimator(context), context.data).save(directory / "model")
    script = f"import time\nstart = time.perf_counter()\n{code}\nprint(time.perf_counter() - start)"

    def measure_script(_: Any) -> tuple[float, None]:
        return float(subprocess.check_output([sys.executable, "-c", script], cwd=directory)), None

    measure_script(None)  # Fills the bytecode and page caches.
    return CustomWorkload(measure_script)
