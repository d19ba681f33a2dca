"""Parametrize `test_case` with the suites' cases, for `pytest bench`."""

from pathlib import Path

import pytest

from bench.runner import list_runs
from bench.suites import SUITES
from tests.conformance.datasets import TableCatalog


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("sapwood's benchmarks").addoption
    add("--data", type=Path, metavar="DIRECTORY", help="a directory of tables")
    add("--suite", action="append", choices=SUITES, help="a whole suite (default: the quick cases)")
    add("--baselines", action="store_true", help="time the baselines too")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    options = metafunc.config.option
    parameters = [
        pytest.param(
            (case, implementation, n_threads),
            id=f"{suite}-{case.name}-{implementation.name}-{n_threads}t".replace(" ", "_"),
            marks=pytest.mark.benchmark(group=f"{suite}: {case.name}"),
        )
        for suite in options.suite or SUITES
        for group in SUITES[suite](TableCatalog(options.data))
        if group.unit == "seconds"
        for case in group.select_cases(is_quick=not options.suite)
        for implementation, n_threads in list_runs(case, [""] if options.baselines else [])
    ]
    metafunc.parametrize("run", parameters)
