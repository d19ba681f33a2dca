"""Run many jobs in one R or Java process.

The protocol: the program takes job directories as arguments, and writes `fit.json` in each, in
order. It prints "@fit_start" and "@fit_end" around each fit call, or "@missing_package NAME".
"""

import argparse
import os
import subprocess
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.conformance.references import r, weka
from tests.conformance.references.job import Fit, Job, ProgramNotFoundError

# Called with True when a timed call starts, and with False when it ends.
type TimerCallback = Callable[[bool], None]

_BACKENDS = {program: backend for backend in (r, weka) for program in backend.PROGRAMS}


def run_jobs(
    jobs: Iterable[Job], timer_callback: TimerCallback = lambda is_running: None
) -> list[Fit]:
    """Return one `Fit` per job, in order. A job that fails or crashes sets only its own `error`.

    Raises `ProgramNotFoundError` if a job's program is not installed.
    """
    with TemporaryDirectory() as root:
        jobs_by_directory = {Path(root, str(index)): job for index, job in enumerate(jobs)}
        fits = {}
        for backend in dict.fromkeys(_BACKENDS[job.program] for job in jobs_by_directory.values()):
            command, queue = backend.get_command(), deque()
            for directory, job in jobs_by_directory.items():
                if _BACKENDS[job.program] is backend:
                    directory.mkdir()
                    job.write_rows(directory)
                    backend.write_settings(job, directory)
                    queue.append(directory)
            while queue:
                exit_message = _run_process([*command, *queue], timer_callback)
                while queue and (queue[0] / "fit.json").exists():
                    directory = queue.popleft()
                    fits[directory] = jobs_by_directory[directory].read_fit(directory)
                if queue:  # The process crashed on this job. Restart it for the remaining ones.
                    directory = queue.popleft()
                    fits[directory] = Fit(jobs_by_directory[directory].encoding, error=exit_message)
        return [fits[directory] for directory in jobs_by_directory]


def _run_process(command: Sequence[str | Path], timer_callback: TimerCallback) -> str:
    """Run `command` until it exits, and return the error message for an unfinished job."""
    last_lines = deque(maxlen=10)
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, errors="replace", **pipes) as process:
        try:
            for line in process.stdout:
                match line.split():
                    case ["@missing_package", package]:
                        raise ProgramNotFoundError(f"R's {package} is not installed")
                    case ["@fit_start"]:
                        timer_callback(True)
                    case ["@fit_end"]:
                        timer_callback(False)
                    case _:
                        last_lines.append(line)
            process.wait()
        finally:
            process.kill()
    return f"exited with status {process.returncode}: {''.join(last_lines).strip()}"


class _SetEnvironmentVariable(argparse.Action):
    def __call__(self, parser, namespace, value, option_string=None) -> None:
        os.environ[self.dest] = value


def add_program_options(parser: argparse.ArgumentParser) -> None:
    """Add `--rscript` and `--weka-jar`, which set the variables RSCRIPT and WEKA_JAR."""
    for option, name in (("--rscript", "RSCRIPT"), ("--weka-jar", "WEKA_JAR")):
        parser.add_argument(
            option,
            dest=name,
            action=_SetEnvironmentVariable,
            metavar="PATH",
            help=f"overrides ${name}",
        )
