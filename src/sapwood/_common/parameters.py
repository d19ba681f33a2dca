"""Check an estimator's parameters, with errors that name them."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def make_parameter_error(name: str, value: Any, expected: str) -> ValueError:
    """Return the error for a parameter that is not what is `expected`."""
    return ValueError(f"The {name!r} parameter must be {expected}. Got {value!r} instead.")


def is_integer(value: Any) -> bool:
    """Return whether a value is an integer, and not a boolean."""
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def check_integer(name: str, value: Any, min_value: int, max_value: float = math.inf) -> int:
    """Return an integer parameter that lies in a closed range."""
    if not (is_integer(value) and min_value <= value <= max_value):
        limit = (
            f"of at least {min_value}"
            if max_value == math.inf
            else f"from {min_value} to {max_value}"
        )
        raise make_parameter_error(name, value, f"an integer {limit}")
    return int(value)


def check_optional_integer(name: str, value: Any, min_value: int) -> int | None:
    """Return an integer parameter of at least `min_value`, or None."""
    return None if value is None else check_integer(name, value, min_value)


def check_real(name: str, value: Any, min_value: float, max_value: float = math.inf) -> float:
    """Return a finite real parameter that lies in a closed range."""
    is_real = type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))
    # A NumPy float32 would overflow in the comparison with a large limit.
    comparable = float(value) if isinstance(value, np.floating) else value
    if not (is_real and min_value <= comparable <= min(max_value, 1e308)):
        limit = (
            f"of at least {min_value}"
            if max_value == math.inf
            else f"from {min_value} to {max_value}"
        )
        raise make_parameter_error(name, value, f"a finite number {limit}")
    return float(value)


def check_option(name: str, value: Any, options: Collection[str | None]) -> Any:
    """Return a parameter that is one of `options`."""
    if not ((value is None or isinstance(value, str)) and value in options):
        raise make_parameter_error(name, value, "one of " + ", ".join(map(repr, options)))
    return value


def check_boolean(name: str, value: Any) -> bool:
    """Return a boolean parameter."""
    if not isinstance(value, bool | np.bool_):
        raise make_parameter_error(name, value, "True or False")
    return bool(value)


def check_row_count(name: str, value: Any, min_value: int, n_rows: int) -> int:
    """Return a number of rows, given as an integer or as a fraction of them all."""
    if is_integer(value):
        return check_integer(name, value, min_value)
    if not (isinstance(value, float | np.floating) and 0 < value <= 1):
        raise make_parameter_error(
            name, value, f"an integer of at least {min_value}, or a fraction in (0, 1]"
        )
    return max(min_value, math.ceil(value * n_rows))
