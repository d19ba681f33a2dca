"""The R backend."""

import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tests.conformance.references.job import Job, ProgramNotFoundError

PROGRAMS = ("rpart", "C5.0", "Cubist")


def get_command() -> list[str]:
    """Return the command to which job directories are appended."""
    rscript = os.environ.get("RSCRIPT", "Rscript")
    if not shutil.which(rscript):
        raise ProgramNotFoundError(f"{rscript} is not installed")
    return [rscript, str(Path(__file__).with_name("fit.R"))]


def nest_rpart_parms(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return `options` with `split`, `prior` and `loss` moved into rpart's argument `parms`."""
    options = dict(options)
    parms = {name: options.pop(name) for name in ("split", "prior", "loss") if name in options}
    return options | ({"parms": parms} if parms else {})


def write_settings(job: Job, directory: Path) -> None:
    """Write the job's settings as an expression that `dget` reads."""
    settings = {
        "program": job.program,
        "options": job.options,
        "n_rows": len(job.X),
        "n_test": job.n_test,
        "n_levels": job.encoding.n_levels,
        "is_ordered": job.encoding.is_ordered,
        "is_weighted": job.weights is not None,
        "has_details": job.has_details,
    }
    (directory / "job.R").write_text(_to_r_literal(settings), encoding="utf-8")


def _to_r_literal(value: Any) -> str:
    if isinstance(value, Mapping):
        items = (f"{json.dumps(name)} = {_to_r_literal(item)}" for name, item in value.items())
        return f"list({', '.join(items)})"
    array = np.asarray(value)
    if array.ndim:
        return f"{'c' if array.ndim == 1 else 'rbind'}({', '.join(map(_to_r_literal, array))})"
    match array.item():
        case bool(flag):
            return str(flag).upper()
        case str(text):
            return json.dumps(text)
        case None:
            return "NULL"
        case number:
            # R may round a decimal literal differently, but parses hexadecimal exactly.
            return float(number).hex().replace("inf", "Inf")
