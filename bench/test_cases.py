"""The suites' cases under pytest-benchmark, which can save runs and compare them."""

import pytest

from bench.case import SKIP_ERRORS, CustomWorkload


def test_case(benchmark, run, tmp_path):
    case, implementation, n_threads = run
    try:
        workload = implementation.make_workload(case, n_threads, tmp_path)
    except SKIP_ERRORS as error:
        pytest.skip(str(error))
    if isinstance(workload, CustomWorkload):
        pytest.skip("the value is not the duration of the call; use python -m bench")
    if workload.setup():
        result = benchmark.pedantic(workload.call, setup=lambda: (workload.setup(), {}), rounds=10)
    else:
        result = benchmark(workload.call)
    benchmark.extra_info.update(workload.summarize(result)._asdict())
