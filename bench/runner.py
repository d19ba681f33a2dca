"""Run cases, each measurement in a forked process.

A forked process shares the data without a copy, can be killed inside native code, and leaves no
thread pool or heap state that could affect the next measurement.
"""

import multiprocessing
import os
import sys
import tempfile
import traceback
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any, NamedTuple, Self

import psutil

from bench.case import SKIP_ERRORS, Case, Implementation, matches_any
from bench.estimators import SAPWOOD


class TimingConfig(NamedTuple):
    """Durations in seconds.

    A call is repeated for `min_duration` and at least three times, unless it takes over twice
    `min_duration`. It is killed after `timeout`.
    """

    min_duration: float = 1.0
    timeout: float | None = 120.0


class Measurement(NamedTuple):
    """A median, or the `reason` why there is none. The field names are keys of the JSON output."""

    value: float | None = None
    n_runs: int = 0
    stopped: bool = False  # The call timed out, so `value` is a lower bound.
    n_leaves: int | None = None
    score: float | None = None
    reason: str = ""
    failed: bool = False


class Result(NamedTuple):
    case: str
    implementation: str
    n_threads: int
    measurement: Measurement

    def to_json(self) -> dict[str, Any]:
        keys = "case", "implementation", "n_threads", "measure"
        return dict(zip(keys, (*self[:3], self.measurement._asdict()), strict=True))

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        measurement = Measurement(**record["measure"])
        return cls(record["case"], record["implementation"], record["n_threads"], measurement)


def list_runs(case: Case, baseline_patterns: Sequence[str]) -> Iterator[tuple[Implementation, int]]:
    """Yield sapwood and then each matching baseline, with each of its thread counts."""
    subject = replace(case.implementation or SAPWOOD, name=SAPWOOD.name, threads="each")
    baselines = (item for item in case.baselines if matches_any(item.name, baseline_patterns))
    thread_counts = {"one": (1,), "max": (max(case.threads),), "each": case.threads}
    for implementation in subject, *baselines:
        for n_threads in thread_counts[implementation.threads]:
            yield implementation, n_threads


def run_cases(
    cases: Iterable[Case], baseline_patterns: Sequence[str], timing: TimingConfig
) -> Iterator[Result]:
    """Measure sapwood and the matching baselines on each case. Progress goes to stderr."""
    cache: dict[Hashable, Measurement] = {}  # Several cases may share a baseline's workload.
    for case in cases:
        for implementation, n_threads in list_runs(case, baseline_patterns):
            name, effective = implementation.name, replace(case, **implementation.case_overrides)
            key = (implementation.prepare, implementation.required_modules, n_threads)
            key += (
                effective.data,
                effective.algorithm,
                effective.operation,
                repr(effective.params),
            )
            if key not in cache:
                effective.data.load_base()
                # A timeout bounds the ratio from below only if it applies to a baseline.
                config = timing._replace(timeout=None) if name == SAPWOOD.name else timing
                cache[key] = _measure_in_subprocess(implementation, case, n_threads, config)
            measurement = cache[key]
            status = measurement.reason or f"{'>' * measurement.stopped}{measurement.value:.4g}"
            print(f"{case.name} | {name} ({n_threads}): {status}", file=sys.stderr)
            yield Result(case.name, name, n_threads, measurement)
            if name == SAPWOOD.name and measurement.value is None:
                break


def _measure_in_subprocess(
    implementation: Implementation, case: Case, n_threads: int, timing: TimingConfig
) -> Measurement:
    """Return a measurement. A skip, an exception or a crash is reported in it, not raised."""

    def run_child(sender: Connection, directory: str) -> None:
        # A killed process cannot remove its temporary files or those of R; the parent does.
        tempfile.tempdir = os.environ["TMPDIR"] = directory
        try:
            workload = implementation.make_workload(case, n_threads, Path(directory))
            start_time = perf_counter()
            value, result = workload.measure(sender.send)
            values = [value]
            if workload.is_repeatable and perf_counter() - start_time < 2 * timing.min_duration:
                while len(values) < 3 or perf_counter() - start_time < timing.min_duration:
                    values.append(workload.measure(lambda is_running: None)[0])
            summary = workload.summarize(result)._asdict()
            sender.send(Measurement(median(values), len(values), **summary))
        except SKIP_ERRORS as error:
            sender.send(Measurement(reason=str(error)))
        except Exception as error:
            traceback.print_exc()
            reason = traceback.format_exception_only(error)[0].strip()
            sender.send(Measurement(reason=reason, failed=True))

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as directory, receiver:
        process = context.Process(target=run_child, args=(sender, directory))
        process.start()
        sender.close()
        try:
            message = False  # The child sends True and False around the first timed call.
            while receiver.poll(timing.timeout if message else None):
                if isinstance(message := receiver.recv(), Measurement):
                    return message
            return Measurement(timing.timeout, stopped=True)
        except EOFError:
            process.join()
            return Measurement(reason=f"process exited with status {process.exitcode}", failed=True)
        finally:
            if process.is_alive():
                child = psutil.Process(process.pid)
                for member in child, *child.children(recursive=True):
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
            process.join()
