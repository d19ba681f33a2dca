"""Every estimator and operation, on distributions and containers that no constant was tuned on.

Each distribution is fitted and predicted as a C-ordered float32 array, and each container is used
with the default distribution. The whole suite takes hours; filter with `--case` and `--baseline`.
"""

from collections.abc import Iterator
from itertools import product

from bench import datasets
from bench.baselines import (
    C50,
    CUBIST,
    J48,
    LIGHTGBM,
    M5P,
    ONEDAL,
    ONNXRUNTIME,
    RPART,
    XGBOOST,
    YDF,
)
from bench.case import Case, CaseGroup, Target
from bench.datasets import DatasetSpec, format_count, make_continuous
from bench.estimators import SKLEARN
from tests.conformance.datasets import TableCatalog, add_missing_values

# By estimator: the algorithm, the class count, and the baselines of its fit besides scikit-learn.
_ESTIMATORS = {
    "CARTClassifier": ("CART", 3, (YDF, XGBOOST, LIGHTGBM, ONEDAL, RPART)),
    "CARTRegressor": ("CART", 0, (YDF, XGBOOST, LIGHTGBM, ONEDAL, RPART)),
    "ID3Classifier": ("ID3", 3, ()),
    "C45Classifier": ("C45", 3, (J48,)),
    "C50Classifier": ("C50", 3, (C50,)),
    "M5Regressor": ("M5", 0, (M5P, CUBIST)),
}
_DISTRIBUTIONS = {
    "sorted": (datasets.sort_rows,),
    "constant columns": (datasets.make_columns_constant,),
    "binary columns": (datasets.binarize_columns,),
    "heavy tails": (datasets.add_heavy_tails,),
    "50% missing": (add_missing_values, 0.5),
    "10k levels": (datasets.bin_first_column, 10_000),
}
_CONTAINERS = {
    "Fortran": datasets.to_fortran,
    "float64": datasets.to_float64,
    "pandas": datasets.to_pandas,
    "polars": datasets.to_polars,
    "pyarrow": datasets.to_pyarrow,
    "sparse": datasets.to_sparse,
}
_MAX_UNTIMED_ROWS = 50_000  # Bounds the duration of the fit that precedes a prediction.


def _make_specs(operation: str, n_rows: int, n_classes: int) -> dict[str, DatasetSpec]:
    is_prediction = operation.startswith("predict")
    n_train, n_test = (min(n_rows, _MAX_UNTIMED_ROWS), n_rows) if is_prediction else (n_rows, 1_000)
    base = make_continuous(n_train, n_classes, 14, n_test)
    specs = {"plain": base}
    if operation not in ("export", "save", "load"):  # These do not read X.
        specs |= {name: base.pipe(convert) for name, convert in _CONTAINERS.items()}
    if operation in ("fit", "predict"):
        specs |= {name: base.pipe(*transform) for name, transform in _DISTRIBUTIONS.items()}
        if n_classes:
            specs["100 classes"] = make_continuous(n_train, 100, 14, n_test)
            specs["99:1"] = make_continuous(n_train, 0, 14, n_test).pipe(
                datasets.to_imbalanced_classes
            )
    return specs


def make_groups(catalog: TableCatalog) -> Iterator[CaseGroup]:
    cases = []
    for n_rows, estimator in product((100, 10_000, 1_000_000), _ESTIMATORS):
        algorithm, n_classes, fit_baselines = _ESTIMATORS[estimator]
        operations = {"fit": fit_baselines, "predict": (ONNXRUNTIME,)}
        operations |= {"predict_proba": (ONNXRUNTIME,)} if n_classes else {}
        operations |= {"prune": ()} if algorithm == "CART" else {}
        operations |= dict.fromkeys(("search", "export", "save", "load"), ())
        for operation, baselines in operations.items():
            for variant, spec in _make_specs(operation, n_rows, n_classes).items():
                name = f"{estimator} {operation} {format_count(n_rows)} rows {variant}"
                cases.append(Case(name, spec, {}, operation, algorithm, (2,), baselines))
    targets = [
        Target([SKLEARN], min_speedup=1, n_threads=2, is_worst_case=True, pattern=pattern)
        for pattern in ("CART* fit ", " predict")
    ]
    title = "Untuned distributions and containers, lowest ratio first"
    yield CaseGroup("", title, cases, [SKLEARN], targets, is_sorted_by_ratio=True)
