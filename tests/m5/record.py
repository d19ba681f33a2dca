"""Record the results of M5P and Cubist on public datasets: `python -m tests.m5.record`."""

import json
from pathlib import Path

import numpy as np

from tests.conformance._regression import break_ties, load_classic_table
from tests.conformance.m5 import compute_rmse, cross_validate_program

RECORDING_PATH = Path(__file__).with_name("recorded.json")
DATASET_NAMES = ("Auto", "Boston", "chem_proc_yield", "College", "cpus", "Credit", "meats")
N_RECORDED_PREDICTIONS = 8  # Per fold.

if __name__ == "__main__":
    recorded = {}
    for name in DATASET_NAMES:
        X, y = load_classic_table(name)
        untied_fit = cross_validate_program("M5P", X, break_ties(y))
        recorded[name] = {
            "rmse": {
                program: compute_rmse(cross_validate_program(program, X, y), y)
                for program in ("M5P", "Cubist")
            },
            "untied leaves": untied_fit.sizes,
            "untied predictions": np.round(
                [fold[:N_RECORDED_PREDICTIONS] for fold in untied_fit.predictions], 1
            ).tolist(),
        }
    lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in recorded.items())
    RECORDING_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
