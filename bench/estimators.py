"""sapwood and scikit-learn, which share an interface and so support every operation."""

import ctypes
import gc
import pickle
import re
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from sklearn import tree
from sklearn.compose import make_column_transformer
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OrdinalEncoder

import sapwood
from bench.case import (
    CustomWorkload,
    Implementation,
    ModelSummary,
    RunContext,
    Workload,
    skip_unless,
)
from tests.conformance.datasets import Dataset

_DEPTH_GRID = {"max_depth": [2, 4, 6, 8, 10]}


class Library(NamedTuple):
    """The calls in which the two libraries differ."""

    make_estimator: Callable[[RunContext], Any]
    make_search: Callable[..., Any]
    export_text: Callable[[Any], str]
    save: Callable[[Any, Path], None]
    load: Callable[[Path], Any]


def make_sapwood_estimator(context: RunContext) -> Any:
    prefix, dot, constructor = context.case.algorithm.partition(".")
    suffix = "Classifier" if context.data.is_classification else "Regressor"
    factory = attrgetter(prefix + suffix + dot + constructor)(sapwood)
    return factory(**context.case.params).set_params(n_jobs=context.n_threads)


def make_sklearn_estimator(context: RunContext) -> Any:
    """Return scikit-learn's tree, after an `OrdinalEncoder` if `X` has categorical columns."""
    X, is_classification = context.data.X, context.data.is_classification
    factory = tree.DecisionTreeClassifier if is_classification else tree.DecisionTreeRegressor
    model = factory(**{"random_state": 0, **context.case.params})
    categorical = list(X.select_dtypes(exclude="number")) if isinstance(X, pd.DataFrame) else []
    if not categorical:
        return model
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    transformer = make_column_transformer((encoder, categorical), remainder="passthrough")
    return Pipeline([("encode", transformer), ("tree", model)])


def fit_estimator(estimator: Any, data: Dataset) -> Any:
    key = "tree__sample_weight" if isinstance(estimator, Pipeline) else "sample_weight"
    return estimator.fit(data.X, data.y, **({} if data.weights is None else {key: data.weights}))


def summarize_predictions(data: Dataset, n_leaves: int, y_pred: Any) -> ModelSummary:
    score = (accuracy_score if data.is_classification else r2_score)(data.y_test, y_pred)
    return ModelSummary(int(n_leaves), float(score))


def summarize_model(data: Dataset, model: Any) -> ModelSummary:
    final_step = model[-1] if isinstance(model, Pipeline) else model
    return summarize_predictions(data, final_step.get_n_leaves(), model.predict(data.X_test))


def reset_peak_memory() -> int:
    """Reset this process's peak resident size, and return the current one. Needs glibc."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # Otherwise a fit reuses freed pages that are still resident.
    Path("/proc/self/clear_refs").write_text("5")
    return read_peak_memory()


def read_peak_memory() -> int:
    """Return this process's peak resident size in bytes."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0])


def _prepare_fit(library: Library, context: RunContext) -> Workload:
    estimator, data = library.make_estimator(context), context.data
    # A new estimator for each call: a refit would also time the deallocation of the previous tree.
    factory = partial(type(estimator), **estimator.get_params(deep=False))
    return Workload(lambda: fit_estimator(factory(), data), partial(summarize_model, data))


def _prepare_memory(library: Library, context: RunContext) -> Workload:
    """Measure a fit's peak resident bytes, less those before it and those of the pickled tree."""
    skip_unless(Path("/proc/self/clear_refs").exists(), "peak memory is measured on Linux only")
    # Code pages count as resident too, so a small fit loads them first.
    library.make_estimator(context).fit(context.data.X_test, context.data.y_test)
    fit = _prepare_fit(library, context)

    def measure_memory(_: Any) -> tuple[float, Any]:
        initial_bytes = reset_peak_memory()
        model = fit.call()
        added_bytes = read_peak_memory() - initial_bytes
        return max(added_bytes - len(pickle.dumps(model.tree_, protocol=5)), 1), model

    return CustomWorkload(measure_memory, fit.summarize, is_repeatable=False)


def _prepare_pruning_path(library: Library, context: RunContext) -> Workload:
    compute_path = library.make_estimator(context).cost_complexity_pruning_path
    return Workload(partial(compute_path, context.data.X, context.data.y))


def prepare_search(library: Library, context: RunContext, grid=_DEPTH_GRID, **options) -> Workload:
    search, data = (
        library.make_search(library.make_estimator(context), grid, **options),
        context.data,
    )
    if isinstance(search, GridSearchCV):  # `TreeSearchCV` takes its estimator's `n_jobs`.
        search.set_params(n_jobs=context.n_threads)
    return Workload(
        lambda: fit_estimator(search, data), lambda _: summarize_model(data, search.best_estimator_)
    )


def _prepare_on_fitted_model(library: Library, context: RunContext) -> Workload:
    data, operation, path = context.data, context.case.operation, context.output_directory / "model"
    model = fit_estimator(library.make_estimator(context), data)
    match operation:
        case "export":
            call = partial(library.export_text, model)
        case "save":
            call = partial(library.save, model, path)
        case "load":
            library.save(model, path)
            call = partial(library.load, path)
        case _:
            call = partial(getattr(model, operation), data.X_test)
    return Workload(call, lambda _: summarize_model(data, model))


OPERATIONS: dict[str, Callable[[Library, RunContext], Workload]] = {
    "fit": _prepare_fit,
    "memory": _prepare_memory,
    "prune": _prepare_pruning_path,
    "search": prepare_search,
} | dict.fromkeys(("predict", "predict_proba", "export", "save", "load"), _prepare_on_fitted_model)


def _save_pickle(model: Any, path: Path) -> None:
    with path.open("wb") as file:
        pickle.dump(model, file, pickle.HIGHEST_PROTOCOL)


def _load_pickle(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)


def _prepare_operation(library: Library, context: RunContext) -> Workload:
    return OPERATIONS[context.case.operation](library, context)


SAPWOOD_LIBRARY = Library(
    make_sapwood_estimator,
    sapwood.TreeSearchCV,
    export_text=lambda model: model.to_text(),
    save=lambda model, path: model.save(path),
    load=sapwood.load,
)
SKLEARN_LIBRARY = Library(
    make_sklearn_estimator,
    GridSearchCV,
    export_text=lambda model: tree.export_text(model, max_depth=model.tree_.max_depth),
    save=_save_pickle,
    load=_load_pickle,
)
SAPWOOD = Implementation("sapwood", partial(_prepare_operation, SAPWOOD_LIBRARY), "each")
SKLEARN = Implementation("scikit-learn", partial(_prepare_operation, SKLEARN_LIBRARY))
