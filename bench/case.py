"""The types in which suites are defined: workloads, implementations, cases, targets and groups."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter
from typing import Any, Literal, NamedTuple, Self

from bench.datasets import DatasetSpec
from tests.conformance.datasets import Dataset
from tests.conformance.references import ProgramNotFoundError, TimerCallback


class SkipBenchmark(Exception):
    """An implementation is not installed, or cannot run the same workload as the others."""


SKIP_ERRORS = (SkipBenchmark, ProgramNotFoundError)


def skip_unless(condition: bool, reason: str) -> None:
    if not condition:
        raise SkipBenchmark(reason)


class ModelSummary(NamedTuple):
    """A model's size and test score, which show that two implementations did the same work."""

    n_leaves: int | None = None
    score: float | None = None


@dataclass(frozen=True)
class Workload:
    """A timed `call(*setup())`. `setup` and `summarize(result)` are not timed."""

    call: Callable[..., Any]
    summarize: Callable[[Any], ModelSummary] = lambda result: ModelSummary()
    setup: Callable[[], tuple] = tuple
    is_repeatable: bool = True

    def measure(self, timer_callback: TimerCallback) -> tuple[float, Any]:
        """Run once, and return the value and the result. The timeout applies only to `call`."""
        arguments = self.setup()
        timer_callback(True)
        start_time = perf_counter()
        result = self.call(*arguments)
        seconds = perf_counter() - start_time
        timer_callback(False)
        return seconds, result


class CustomWorkload(Workload):
    """A workload whose `call(timer_callback)` returns its own value and its result."""

    def measure(self, timer_callback: TimerCallback) -> tuple[float, Any]:
        return self.call(timer_callback)


def scale_workload(workload: Workload, get_factor: Callable[[Any], float]) -> Workload:
    """Return a workload whose value is that of `workload` times `get_factor(result)`."""

    def measure_scaled(timer_callback: TimerCallback) -> tuple[float, Any]:
        value, result = workload.measure(timer_callback)
        return value * get_factor(result), result

    return CustomWorkload(measure_scaled, workload.summarize)


class RunContext(NamedTuple):
    """The input of an implementation: one case at one thread count."""

    case: Case
    data: Dataset
    n_threads: int
    output_directory: Path


@dataclass(frozen=True)
class Implementation:
    """One library or program, in one configuration."""

    name: str
    prepare: Callable[[RunContext], Workload]  # Not timed. May raise `SkipBenchmark`.
    threads: Literal["one", "max", "each"] = "one"  # Which of `Case.threads` it runs at.
    required_modules: tuple[str, ...] = ()
    case_overrides: Mapping[str, Any] = field(default_factory=dict)

    def make_variant(self, name: str, **case_overrides: Any) -> Self:
        """Return a copy named `name` that overrides the given fields of each case."""
        return replace(self, name=name, case_overrides={**self.case_overrides, **case_overrides})

    def make_workload(self, case: Case, n_threads: int, output_directory: Path) -> Workload:
        for module in self.required_modules:
            skip_unless(find_spec(module) is not None, f"{module} is not installed")
        case = replace(case, **self.case_overrides)
        return self.prepare(RunContext(case, case.data.load(), n_threads, output_directory))


def make_constant_baseline(name: str, get_value: Callable[[Any], float]) -> Implementation:
    """Return a baseline that runs nothing, and whose value is `get_value(X)`."""

    def prepare(context: RunContext) -> Workload:
        return CustomWorkload(lambda _: (get_value(context.data.X), None), is_repeatable=False)

    return Implementation(name, prepare)


@dataclass(frozen=True)
class Case:
    """One operation on one dataset, which sapwood and each baseline run."""

    name: str
    data: DatasetSpec
    params: Mapping[str, Any] = field(default_factory=dict)  # Baselines translate them, or skip.
    operation: str = "fit"  # A key of `bench.estimators.OPERATIONS`.
    algorithm: str = "CART"  # A class name's prefix and an optional constructor: "CART.rpart".
    threads: tuple[int, ...] = (1,)  # sapwood's thread counts.
    baselines: Sequence[Implementation] = ()  # In addition to those of the group.
    implementation: Implementation | None = None  # Measures sapwood, in place of `operation`.


@dataclass(frozen=True)
class Target:
    """A bound on sapwood's ratio to the fastest of `baselines`. Without one, it only reports."""

    baselines: Sequence[Implementation]
    min_speedup: float | None = None  # The baseline's value over sapwood's.
    max_slowdown: float | None = None  # sapwood's value over the baseline's.
    n_threads: int = 1
    is_worst_case: bool = False  # Otherwise the bound applies to the geometric mean.
    pattern: str = ""  # Selects the cases by name.


@dataclass(frozen=True)
class CaseGroup:
    """One table of results. `name`, unless empty, prefixes the name of each case."""

    name: str
    title: str
    cases: Sequence[Case]
    baselines: Sequence[Implementation] = ()
    targets: Sequence[Target] = ()
    quick_patterns: Sequence[str] = ()  # Select the cases that `--quick` runs.
    unit: Literal["seconds", "bytes", "times"] = "seconds"
    is_sorted_by_ratio: bool = False

    def select_cases(self, patterns: Iterable[str] = ("",), is_quick: bool = False) -> list[Case]:
        """Return the matching cases, with their full names and all their baselines."""
        prefix = f"{self.name}: " if self.name else ""
        return [
            replace(case, name=prefix + case.name, baselines=(*self.baselines, *case.baselines))
            for case in self.cases
            if matches_any(prefix + case.name, patterns)
            and (not is_quick or matches_any(case.name, self.quick_patterns))
        ]


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    """Return whether `name` contains one of `patterns`, ignoring case. `*` matches any text."""
    return any(fnmatchcase(name.lower(), f"*{pattern.lower()}*") for pattern in patterns)
