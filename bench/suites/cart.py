"""CART training: the suites `continuous`, `real` and `cart`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle, product

import numpy as np

from bench import datasets
from bench.baselines import LIGHTGBM, ONEDAL, RPART, XGBOOST, YDF
from bench.case import (
    Case,
    CaseGroup,
    CustomWorkload,
    Implementation,
    RunContext,
    Target,
    TimerCallback,
    Workload,
    make_constant_baseline,
)
from bench.datasets import CLASS_COUNTS, DEPTH_PARAMS, format_count, load_table, make_continuous
from bench.estimators import (
    SAPWOOD,
    SAPWOOD_LIBRARY,
    SKLEARN,
    SKLEARN_LIBRARY,
    Library,
    prepare_search,
)
from tests.conformance.datasets import TableCatalog, add_missing_values

MEMORY_BOUND = make_constant_baseline(
    "6 B a value + 64 B a row", lambda X: 6 * X.size + 64 * len(X)
)

_CONTINUOUS_CASES = [
    Case(
        f"{format_count(n_rows)} {task} {depth}",
        make_continuous(n_rows, n_classes),
        params,
        threads=(1, 2),
    )
    for n_rows in (200_000, 1_000_000)
    for task, n_classes in CLASS_COUNTS.items()
    for depth, params in DEPTH_PARAMS.items()
]


def make_continuous_groups(catalog: TableCatalog) -> Iterator[CaseGroup]:
    """Numeric arrays without repeated values."""
    exact, binned = (SKLEARN, RPART, YDF, XGBOOST), (LIGHTGBM, ONEDAL)
    targets = [
        Target([SKLEARN], min_speedup=35),
        Target([SKLEARN], min_speedup=15, is_worst_case=True),
        Target([SKLEARN], min_speedup=60, n_threads=2),
        Target([SKLEARN], min_speedup=100, n_threads=2),
        Target(exact, min_speedup=8, n_threads=2),
        Target(binned, min_speedup=3, n_threads=2),
    ]
    title, quick = (
        "Fitting 20 continuous features",
        ["200k 2 classes depth 8", "200k regression depth 8"],
    )
    yield CaseGroup("", title, _CONTINUOUS_CASES, exact + binned, targets, quick)


def make_real_groups(catalog: TableCatalog) -> Iterator[CaseGroup]:
    """Real tables, whose values repeat, as arrays with levels encoded as integers."""
    cases = [
        Case(
            f"{name} {depth}",
            load_table(catalog, name).pipe(datasets.to_codes),
            params,
            threads=(1, 2),
        )
        for name in catalog.select_names("flights", "fremtpl2", "adult", "letter", "diamonds")
        for depth, params in DEPTH_PARAMS.items()
    ]
    targets = [Target([SKLEARN], min_speedup=10), Target([SKLEARN], min_speedup=25, n_threads=2)]
    quick = ["adult", "letter", "diamonds"]
    yield CaseGroup("", "Fitting real tables, as codes", cases, [SKLEARN], targets, quick)


def make_groups(catalog: TableCatalog) -> Iterator[CaseGroup]:
    """Other inputs, parameters and costs."""
    yield from (_make_variants(), _make_extremes(), _make_options(), _make_frames(catalog))
    yield from (_make_rpart(catalog), _make_overheads(), _make_memory())


def _make_variants() -> CaseGroup:
    cases = []
    for case in _CONTINUOUS_CASES:
        overrides = {
            "float64": {"data": case.data.pipe(datasets.to_float64)},
            "weights": {"data": case.data.pipe(datasets.add_weights)},
            "10% NaN": {"data": case.data.pipe(add_missing_values, 0.1)},
        }
        if "classes" in case.name:
            overrides["entropy"] = {"params": {**case.params, "criterion": "entropy"}}
        baseline = SAPWOOD.make_variant("default fit", data=case.data, params=case.params)
        for name, fields in overrides.items():
            cases.append(replace(case, name=f"{case.name} {name}", baselines=[baseline], **fields))
    targets = [
        Target([baseline], max_slowdown=2, n_threads=n_threads, is_worst_case=True, pattern=name)
        for name, n_threads in product(("float64", "weights", "10% NaN", "entropy"), (1, 2))
    ]
    return CaseGroup("variants", "Variants of the continuous fit", cases, targets=targets)


def _make_extremes() -> CaseGroup:
    specs = {
        f"wide 2k × 2k {task}": make_continuous(2_000, n_classes, 2_000, n_test=1_000)
        for task, n_classes in CLASS_COUNTS.items()
    } | {"tiny iris": datasets.load_iris()}
    cases = [Case(name, spec, threads=(1, 2)) for name, spec in specs.items()]
    targets = [
        Target([SKLEARN], min_speedup=10, is_worst_case=True, pattern="wide"),
        Target([SKLEARN], min_speedup=2, is_worst_case=True, pattern="tiny"),
    ]
    return CaseGroup(
        "extremes", "Fitting wide and tiny tables", cases, [SKLEARN], targets, ["tiny"]
    )


def _make_options() -> CaseGroup:
    regression, binary = make_continuous(100_000, 0), make_continuous(100_000, 2)
    cases, targets = [], []
    for name, spec, params, min_speedup in [
        ("absolute_error", regression, {"criterion": "absolute_error"}, 5),
        ("poisson", regression.pipe(datasets.to_poisson_counts), {"criterion": "poisson"}, 5),
        ("three outputs", regression.pipe(datasets.add_two_outputs), {}, 5),
        ("monotonic", regression, {"monotonic_cst": [0, 0, 0, 1, 1] + [0] * 15}, 5),
        ("max_features sqrt", binary, {"max_features": "sqrt", "random_state": 0}, 2),
        ("random splitter", binary, {"splitter": "random", "random_state": 0}, None),
        ("sparse 50k × 5k", datasets.make_sparse(50_000, 5_000, 0.01), {}, 2),
    ]:
        for depth, depth_params in DEPTH_PARAMS.items():
            cases.append(Case(f"{name} {depth}", spec, params | depth_params))
        targets.append(Target([SKLEARN], min_speedup, is_worst_case=True, pattern=name))
    return CaseGroup("options", "Other parameters, at 100,000 × 20", cases, [SKLEARN], targets)


def _make_frames(catalog: TableCatalog) -> CaseGroup:
    pipeline, cases = SKLEARN.make_variant("OrdinalEncoder + scikit-learn"), []
    for depth, params in DEPTH_PARAMS.items():
        for name in catalog.select_names("flights", "adult"):
            spec = load_table(catalog, name)
            cases.append(Case(f"fit {name} {depth}", spec, params))
            spec = spec.pipe(datasets.reuse_training_rows)
            cases.append(Case(f"predict {name} {depth}", spec, params, "predict"))
    targets = [
        Target([pipeline], min_speedup=8, pattern="fit "),
        Target([pipeline], min_speedup=5, pattern="predict "),
    ]
    return CaseGroup(
        "frames", "Real tables as frames", cases, [pipeline], targets, ["adult depth 8"]
    )


def _prepare_large_search(library: Library, context: RunContext) -> Workload:
    """Search 1,000 candidates in ten folds. Each `min_samples_split` requires its own trees."""
    root_impurity = 1.0 if context.data.is_classification else float(np.var(context.data.y))
    cps = [0, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5]
    shared = {"max_depth": list(range(1, 11)), "ccp_alpha": [cp * root_impurity for cp in cps]}
    grids = [
        {"min_samples_split": [size], "min_samples_leaf": [round(size / 3)], **shared}
        for size in range(5, 51, 5)
    ]
    return prepare_search(library, context, grids, cv=10, n_jobs=context.n_threads)


def _make_rpart(catalog: TableCatalog) -> CaseGroup:
    unpruned_fit = SAPWOOD.make_variant("unpruned fit", params={})
    tree_search = Implementation("sapwood", partial(_prepare_large_search, SAPWOOD_LIBRARY))
    prepare_grid_search = partial(_prepare_large_search, SKLEARN_LIBRARY)
    grid_search = Implementation("GridSearchCV + scikit-learn", prepare_grid_search, "max")
    growth_only = {"maxdepth": 8, "cp": 0, "xval": 0, "maxsurrogate": 0}
    specs = {
        "200k classes": make_continuous(200_000, 2),
        "200k regression": make_continuous(200_000, 0),
    }
    specs |= {name: load_table(catalog, name) for name in catalog.select_names("flights", "adult")}
    cases = []
    for name, spec in specs.items():
        cases += [
            Case(f"defaults {name}", spec, {}, "fit", "CART.rpart", (2,), [RPART]),
            Case(f"depth 8 {name}", spec, growth_only, "fit", "CART.rpart", (2,), [RPART]),
            Case(f"1se {name}", spec, {"prune": "1se"}, "fit", "CART", (2,), [unpruned_fit]),
        ]
    name = catalog.select_names("skillcraft", "concrete")[0]
    spec = load_table(catalog, name).pipe(datasets.to_codes)
    cases.append(Case(f"search {name}", spec, {}, "fit", "CART", (2,), [grid_search], tree_search))
    targets = [
        Target([RPART], min_speedup=20, n_threads=2, pattern="defaults"),
        Target([RPART], min_speedup=15, n_threads=2, pattern="depth 8"),
        Target([unpruned_fit], max_slowdown=10, n_threads=2, is_worst_case=True, pattern="1se"),
        Target([grid_search], min_speedup=100, n_threads=2, pattern="search"),
    ]
    title = "rpart's defaults, pruning and parameter search"
    return CaseGroup("rpart", title, cases, [], targets, ["defaults adult"])


def _make_interleaved(**case_overrides: object) -> Implementation:
    """Measure a case's duration over its duration with `case_overrides`.

    A machine's speed drifts by more than these differences, so the calls alternate in one process.
    """

    def prepare(context: RunContext) -> Workload:
        baseline = SAPWOOD.make_variant("baseline", **case_overrides)
        workloads = [
            SAPWOOD.prepare(context),
            baseline.make_workload(context.case, context.n_threads, context.output_directory),
        ]
        orders = cycle([(0, 1), (1, 0)])

        def measure_ratio(timer_callback: TimerCallback) -> tuple[float, None]:
            # Results are discarded: keeping one would make the next call allocate new pages.
            seconds = {index: workloads[index].measure(timer_callback)[0] for index in next(orders)}
            return seconds[0] / seconds[1], None

        return CustomWorkload(measure_ratio)

    return Implementation("sapwood", prepare)


def _make_overheads() -> CaseGroup:
    array, large = make_continuous(200_000, 2, n_test=200_000), make_continuous(1_000_000, 0)
    frames = {
        "pandas": datasets.to_pandas,
        "polars": datasets.to_polars,
        "pyarrow": datasets.to_pyarrow,
    }
    over_array, cases = _make_interleaved(data=array), []
    for depth, params in DEPTH_PARAMS.items():
        case = Case(
            f"verbose 1M regression {depth}", large, params | {"verbose": True}, threads=(1, 2)
        )
        cases.append(replace(case, implementation=_make_interleaved(params=params)))
        for operation, library in product(("fit", "predict"), frames):
            name, spec = f"{operation} {library} {depth}", array.pipe(frames[library])
            cases.append(Case(name, spec, params, operation, implementation=over_array))
    baselines = [make_constant_baseline("no overhead", lambda X: 1)]
    targets = [
        *(Target(baselines, max_slowdown=1.02, n_threads=n, pattern="verbose ") for n in (1, 2)),
        Target(baselines, max_slowdown=1.2, is_worst_case=True, pattern="fit "),
        Target(baselines, max_slowdown=1.2, is_worst_case=True, pattern="predict "),
    ]
    title = "Time with a progress bar or a numeric frame, over the time without"
    return CaseGroup("overheads", title, cases, baselines, targets, unit="times")


def _make_memory() -> CaseGroup:
    specs = {
        task: make_continuous(1_000_000, n_classes) for task, n_classes in CLASS_COUNTS.items()
    }
    weighted = specs["regression"].pipe(datasets.to_float64).pipe(datasets.add_weights)
    specs["regression float64 weights NaN"] = weighted.pipe(add_missing_values, 0.1)
    cases = [
        Case(f"1M {name} {depth}", spec, params, "memory", threads=(1, 2))
        for name, spec in specs.items()
        for depth, params in DEPTH_PARAMS.items()
    ]
    targets = [
        Target([MEMORY_BOUND], max_slowdown=1, n_threads=n, is_worst_case=True) for n in (1, 2)
    ]
    title = "Peak memory beyond the input and the tree"
    return CaseGroup("memory", title, cases, [MEMORY_BOUND], targets, unit="bytes")
