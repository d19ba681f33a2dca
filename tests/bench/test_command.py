import json
import os
import time

import pytest

from bench import __main__ as command
from bench import chart
from bench.baselines import RPART
from bench.case import Case, CaseGroup, CustomWorkload, Implementation, Target, Workload
from bench.datasets import load_iris
from bench.estimators import SKLEARN
from bench.runner import Result
from bench.suites import SUITES
from tests.conformance.datasets import TableCatalog

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="the runner requires os.fork"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning"),
]


def make_fake(seconds, name="baseline", threads="one"):
    """Return an implementation that reports `seconds / n_threads` and runs nothing."""

    def prepare(context):
        return CustomWorkload(lambda timer_callback: (seconds / context.n_threads, None))

    return Implementation(name, prepare, threads)


@pytest.fixture
def run_suite(monkeypatch, capsys):
    """Run a one-case suite in which sapwood takes one second on one thread."""

    def run_command(baselines, targets=(), *arguments):
        case = Case("iris", load_iris(), threads=(1, 2), implementation=make_fake(1))
        group = CaseGroup("", "Fake", [case], baselines, targets)
        monkeypatch.setattr(command, "SUITES", {"fake": lambda catalog: [group]})
        status = command.main(["--min-duration", "0", *arguments])
        return status, " ".join(capsys.readouterr().out.split())

    return run_command


def test_case_is_measured_saved_and_plotted(tmp_path, capsys):
    json_path, image_path = tmp_path / "results.json", tmp_path / "chart.svg"
    arguments = ["cart", "--case", "extremes:*iris", "--min-duration", "0"]
    assert command.main([*arguments, "--json", str(json_path)]) == 0
    assert "extremes: tiny iris" in capsys.readouterr().out
    results = map(Result.from_json, json.loads(json_path.read_text())["suites"]["cart"])
    leaf_counts = {(result.implementation, result.measurement.n_leaves) for result in results}
    assert leaf_counts == {("sapwood", 9), ("scikit-learn", 9)}
    chart.main([str(json_path), str(image_path), "--suite", "cart"])
    assert "scikit-learn, 1 thread" in image_path.read_text(encoding="utf-8")


def test_uninstalled_baselines_are_skipped(run_suite, monkeypatch):
    monkeypatch.setenv("RSCRIPT", "no-such-Rscript")
    library = Implementation("library", SKLEARN.prepare, required_modules=("no_such_module",))
    status, output = run_suite([library, RPART, SKLEARN])
    assert status == 0
    assert "library skipped: no_such_module is not installed" in output
    assert "rpart skipped: no-such-Rscript is not installed" in output
    assert "| iris | 9; 1.000 |" in output


def test_target_uses_fastest_baseline_with_no_more_threads(run_suite):
    baselines = [make_fake(10, "serial"), make_fake(8, "parallel", "max")]
    targets = [
        Target(baselines, min_speedup=10),
        Target(baselines, min_speedup=10, n_threads=2),
        Target(baselines, max_slowdown=0.2),
    ]
    _, output = run_suite(baselines, targets)
    assert "| iris | 1 | 1 s | 10× (10 s, 1t) | |" in output
    assert "| iris | 2 | 500 ms | 20× (10 s, 1t) | 8× (4 s, 2t) |" in output
    assert "| ≥ 10× | 10× | met |" in output
    assert "| ≥ 10× | 8× | **missed** |" in output
    assert "| ≤ 0.2 times | 0.1 times | met |" in output


def test_baseline_timeout_gives_inconclusive_lower_bound(run_suite):
    slow = Implementation("slow", lambda context: Workload(lambda: time.sleep(60)))
    _, output = run_suite([slow], [Target([slow], min_speedup=2)], "--timeout", "0.1")
    assert "| ≥ 2× | > 0.1× | |" in output


def test_crash_is_reported_and_sets_exit_status(run_suite):
    status, output = run_suite([Implementation("crash", lambda context: os._exit(3)), make_fake(2)])
    assert status == 1
    assert "crash **failed**: process exited with status 3" in output
    assert "2× (2 s, 1t)" in output


@pytest.mark.parametrize("suite", SUITES)
def test_case_names_are_unique_and_targets_match_cases(suite):
    groups = list(SUITES[suite](TableCatalog()))
    names = [case.name for group in groups for case in group.select_cases()]
    assert len(set(names)) == len(names)
    for group in groups:
        for target in group.targets:
            cases = group.select_cases([target.pattern])
            assert any(target.n_threads in case.threads for case in cases)
            available = {baseline.name for case in cases for baseline in case.baselines}
            assert {baseline.name for baseline in target.baselines} <= available
