"""Run the reference programs: rpart, C5.0 and Cubist in R; Id3, J48 and M5P in Weka."""

from tests.conformance.references.job import Fit, Job, ProgramNotFoundError
from tests.conformance.references.r import nest_rpart_parms
from tests.conformance.references.runner import TimerCallback, add_program_options, run_jobs

__all__ = [
    "Fit",
    "Job",
    "ProgramNotFoundError",
    "TimerCallback",
    "add_program_options",
    "nest_rpart_parms",
    "run_jobs",
]
