"""The Weka 3.6 backend."""

import os
import shutil
from pathlib import Path

from tests.conformance.references.job import Job, ProgramNotFoundError

PROGRAMS = ("Id3", "J48", "M5P")


def get_command() -> list[str]:
    """Return the command to which job directories are appended."""
    jar = os.environ.get("WEKA_JAR", "/usr/share/java/weka.jar")
    if not Path(jar).exists():
        raise ProgramNotFoundError(f"{jar} is not installed")
    if not shutil.which("javac"):  # `java` needs the compiler to run a source file.
        raise ProgramNotFoundError("a Java development kit is not installed")
    return ["java", "-Xss512m", "-cp", jar, str(Path(__file__).with_name("Fit.java"))]


def write_settings(job: Job, directory: Path) -> None:
    """Write the job's settings as Java properties."""
    flags = (
        flag if value is True else f"{flag} {value}"
        for flag, value in job.options.items()
        if value is not False
    )
    settings = {
        "program": job.program,
        "options": " ".join(flags),
        "n_rows": len(job.X),
        "n_test": job.n_test,
        "n_levels": " ".join(map(str, job.encoding.n_levels)),
        "has_details": job.has_details,
    }
    lines = (f"{name}={value}\n" for name, value in settings.items())
    (directory / "job.properties").write_text("".join(lines), encoding="utf-8")
