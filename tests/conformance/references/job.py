"""The input and the output of a reference program."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from tests.conformance.references.encoding import Encoding


class ProgramNotFoundError(Exception):
    """A reference program, or its runtime, is not installed."""


@dataclass(frozen=True)
class Fit:
    """A reference program's model. If `error` is set, the only other field set is `encoding`.

    Attributes
    ----------
    encoding : Encoding
    error : str
        The program's error message, or its exit status after a crash.
    seconds : float
        The duration of the fit call only.
    size : int
        The program's own count of leaves or rules, summed over boosting trials.
    predictions : ndarray of shape (n_test,)
        Original class labels, or floats. None where Id3 makes no prediction.
    probabilities : ndarray of shape (n_test, n_classes), optional
        In the order of `encoding.classes`. C5.0 gives none with costs.
    text : str
        The model as the program prints it.
    details : dict
        Program-specific JSON values; see `fit.R` and `Fit.java`. Missing values are NaN.
    """

    encoding: Encoding
    error: str = ""
    seconds: float | None = None
    size: int | None = None
    predictions: NDArray[Any] | None = None
    probabilities: NDArray[np.float64] | None = None
    text: str = ""
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    """One model for a reference program to fit.

    Attributes
    ----------
    program : {"rpart", "C5.0", "Cubist", "Id3", "J48", "M5P"}
    X, y : DataFrame, array-like
        Numeric and boolean columns are passed as doubles, and all others as factors.
    is_classification : bool
    options : mapping
        Under the program's names. For R, the arguments of the fit function and of its control
        function, merged; a dict becomes a list, and a sequence a vector or a matrix. For Weka,
        flags and their values: `{"-C": 0.1, "-U": True}`.
    X_test : DataFrame, optional
        Rows to predict.
    weights : array-like, optional
    has_details : bool
        Whether to set `Fit.text` and `Fit.details`, which is slow for a large tree.
    """

    program: str
    X: pd.DataFrame
    y: ArrayLike
    is_classification: bool
    options: Mapping[str, Any] = field(default_factory=dict)
    X_test: pd.DataFrame | None = None
    weights: ArrayLike | None = None
    has_details: bool = True

    @cached_property
    def encoding(self) -> Encoding:
        """The names and levels that are passed to the program."""
        return Encoding.from_training_data(self.X, self.y, self.is_classification)

    @property
    def n_test(self) -> int:
        """The number of rows to predict."""
        return 0 if self.X_test is None else len(self.X_test)

    def write_rows(self, directory: Path) -> None:
        """Write `rows.bin`: little-endian doubles in column-major order, without rounding.

        The training features come first, then the target, the weights and the test features.
        """
        weights = np.ones(len(self.X)) if self.weights is None else self.weights
        arrays = [
            self.encoding.encode_features(self.X),
            self.encoding.encode_target(self.y),
            weights,
        ]
        if self.n_test:
            arrays.append(self.encoding.encode_features(self.X_test))
        with (directory / "rows.bin").open("wb") as file:
            for array in arrays:
                np.asarray(array, "<f8").tofile(file)

    def read_fit(self, directory: Path) -> Fit:
        """Read `fit.json`, whose class codes start at 0."""
        result = json.loads((directory / "fit.json").read_text(encoding="utf-8"))
        for name in result.keys() & {"predictions", "probabilities"}:
            result[name] = np.array(result[name], np.float64)
        if self.is_classification and "predictions" in result:
            is_known = ~np.isnan(result["predictions"])
            codes = np.where(is_known, result["predictions"], 0).astype(int)
            labels = self.encoding.classes.to_numpy()[codes]
            result["predictions"] = labels if is_known.all() else np.where(is_known, labels, None)
        return Fit(self.encoding, **result)
