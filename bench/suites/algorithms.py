"""C4.5, C5.0 and M5, against the reference programs and against sapwood's CART."""

from collections.abc import Iterator
from dataclasses import replace

from bench.baselines import C50, CUBIST, J48, M5P
from bench.case import Case, CaseGroup, Implementation, RunContext, Target, Workload
from bench.datasets import bin_first_column, load_table, make_continuous, to_pandas
from bench.estimators import SAPWOOD, fit_estimator, make_sapwood_estimator
from tests.conformance.datasets import TableCatalog, add_missing_values, remove_level_order


def make_groups(catalog: TableCatalog) -> Iterator[CaseGroup]:
    specs = {"50k": make_continuous(50_000, 2), "200k": make_continuous(200_000, 2)}
    for name in catalog.select_names("adult", "letter"):
        if catalog.load(name).is_classification:
            specs[name] = load_table(catalog, name).pipe(remove_level_order)
    specs["20k, 15% missing"] = make_continuous(20_000, 2).pipe(add_missing_values, 0.15)

    cases = [Case(name, spec, algorithm="C45", threads=(2,)) for name, spec in specs.items()]
    targets = [Target([J48], min_speedup=30, n_threads=2)]
    yield CaseGroup("c45", "Fitting C4.5", cases, [J48], targets, ["letter"])

    models = {"tree": {}, "10 trials": {"trials": 10}, "rules": {"use_rules": True}}
    cases = [
        Case(f"{model}: {name}", spec, params, algorithm="C50", threads=(2,))
        for name, spec in specs.items()
        for model, params in models.items()
    ]
    targets = [
        Target([C50], min_speedup, n_threads=2, pattern=f"{model}:")
        for model, min_speedup in {"tree": 20, "10 trials": 10, "rules": 5}.items()
    ]
    yield CaseGroup("c50", "Fitting C5.0", cases, [C50], targets, ["tree: letter"])
    yield _make_m5(catalog)


def _prepare_cart_of_equal_depth(context: RunContext) -> Workload:
    depth = fit_estimator(make_sapwood_estimator(context), context.data).get_depth()
    case = replace(context.case, algorithm="CART", params={"max_depth": depth})
    return SAPWOOD.prepare(context._replace(case=case))


def _make_m5(catalog: TableCatalog) -> CaseGroup:
    programs = [M5P, CUBIST]
    full_cart = [replace(SAPWOOD.make_variant("full CART", algorithm="CART"), threads="max")]
    equal_cart = [Implementation("CART of equal depth", _prepare_cart_of_equal_depth, "max")]
    diamonds = load_table(catalog, "diamonds") if "diamonds" in catalog.names else None
    array = make_continuous(200_000, 0, n_test=200_000)
    cases = [
        Case(name, spec, {}, "predict" if "predict" in name else "fit", "M5", (2,), baselines)
        for name, spec, baselines in [
            ("references 10k × 20", make_continuous(10_000, 0), programs),
            ("references 50k × 20", make_continuous(50_000, 0), programs),
            ("references diamonds", diamonds, programs),
            ("large 1M × 20", make_continuous(1_000_000, 0), full_cart),
            ("wide 10k × 500", make_continuous(10_000, 0, 500), full_cart),
            ("500 levels 50k", make_continuous(50_000, 0).pipe(bin_first_column, 500), full_cart),
            ("predict array", array, equal_cart),
            ("predict frame", array.pipe(to_pandas), equal_cart),
            ("predict diamonds", diamonds, equal_cart),
        ]
        if spec
    ]
    targets = [
        Target(programs, min_speedup=100, n_threads=2, pattern="references"),
        Target(full_cart, max_slowdown=10, n_threads=2, pattern="large"),
        Target(equal_cart, max_slowdown=3, n_threads=2, is_worst_case=True, pattern="predict"),
    ]
    return CaseGroup("m5", "M5 model trees", cases, [], targets, ["predict array"])
