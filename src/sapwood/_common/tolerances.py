"""The tolerance within which two computed values tie. `tolerances.pxd` has it for the kernels."""

TIE_TOLERANCE = 1e-12  # Relative.


def round_to_tolerance(value: float) -> float:
    """Round to the digits of TIE_TOLERANCE, so that rounding errors do not order tied sort keys."""
    return float(f"{value:.11e}")
