"""Translate rpart's parameters into CART's parameters."""

from typing import Any

import numpy as np

from sapwood._algorithms.cart.folds import make_group_folds
from sapwood._common.parameters import (
    check_integer,
    check_real,
    make_parameter_error,
)
from sapwood._data.detection import is_series


def _check_whole_number(name: str, value: Any, min_value: int) -> int:
    """R has no separate syntax for integers, so 20.0 will do."""
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return check_integer(name, int(value) if is_whole else value, min_value)


def translate_rpart_control(
    minsplit: Any, minbucket: Any, cp: Any, maxdepth: Any, xval: Any, maxsurrogate: Any
) -> dict[str, Any]:
    """Return the parameters that `rpart.control` stands for."""
    if minbucket is not None:
        minbucket = _check_whole_number("minbucket", minbucket, 0)
    if minsplit is None:
        minsplit = 20 if minbucket is None else 3 * minbucket
    minsplit = _check_whole_number("minsplit", minsplit, 0)
    if np.ndim(xval):
        make_group_folds("xval", xval)
        cv: Any = xval if is_series(xval) else np.array(xval)  # A series keeps its index.
    elif (cv := _check_whole_number("xval", xval, 0) or None) == 1:
        raise make_parameter_error("xval", xval, "0, at least 2, or each row's fold")
    return {
        "min_samples_split": max(minsplit, 2),
        "min_samples_leaf": max(round(minsplit / 3) if minbucket is None else minbucket, 1),
        "cp": check_real("cp", cp, 0),
        "max_depth": _check_whole_number("maxdepth", maxdepth, 1),
        "cv": cv,
        "missing": "surrogate",
        "max_surrogates": _check_whole_number("maxsurrogate", maxsurrogate, 0),
        "on_threshold": "right",
        "tie_break": "first",
        "level_penalty": False,
    }
