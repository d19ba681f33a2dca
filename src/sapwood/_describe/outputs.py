"""The predictions of a tree's nodes, for one target."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sapwood._describe.column import format_name
from sapwood._describe.equation import Equation
from sapwood._describe.thresholds import format_number
from sapwood._model.model import convert_to_python
from sapwood._model.tree import Floats

FITTED_DIGITS = 15  # Further digits of a mean or a slope are rounding error.


def format_percentage(fraction: float) -> str:
    """Format `fraction` as a percentage, which is 0% or 100% only if it is exactly 0 or 1."""
    if fraction in (0, 1):
        return "100%" if fraction else "0%"
    return "<0.1%" if fraction < 0.001 else ">99.9%" if fraction > 0.999 else f"{fraction:.1%}"


class ClassScorer(NamedTuple):
    """How the class of a fractionally routed row is selected.

    The rows of `by_node` are summed, weighted by the row's fractions. `scores` maps the sums to
    one score per class, and the first maximum wins. It receives symbolic expressions,
    so it may use only `+`, `-`, `*` and `/`, in the order in which `predict` does.
    """

    by_node: Floats
    scores: Callable[[list[Any]], list[Any]] = list


@dataclass(frozen=True, eq=False)
class ClassOutput:
    """A class and its probability. With costs, the decision may not be the most probable one."""

    classes: NDArray[Any]
    probabilities: Floats  # By node and class.
    decisions: NDArray[np.intp]  # By node.
    scorer: ClassScorer

    @cached_property
    def labels(self) -> list[Any]:
        """The classes as Python values."""
        return convert_to_python(self.classes)

    @cached_property
    def _names(self) -> list[str]:
        return list(map(format_name, self.labels))

    @cached_property
    def predictions(self) -> list[Any]:
        """Each node's class."""
        return [self.labels[decision] for decision in self.decisions.tolist()]

    @cached_property
    def confidences(self) -> list[float]:
        """The probability of each node's class."""
        return list(self.probabilities[np.arange(len(self.decisions)), self.decisions].tolist())

    def format(self, node: int, digits: int | None) -> str:
        """Format a node's prediction."""
        name = self._names[self.decisions.item(node)]
        return f"{name} ({format_percentage(self.confidences[node])})"


@dataclass(frozen=True, eq=False)
class RegressionOutput:
    """A number, or in a model tree's leaves an equation."""

    values: Floats  # By node.
    equations: Callable[[], Mapping[int, Equation]] | None = None  # Builds them, by leaf.

    @cached_property
    def predictions(self) -> Sequence[float | Equation]:
        """Each node's equation, or else its number."""
        predictions: list[float | Equation] = self.values.tolist()
        for leaf, equation in self.equations().items() if self.equations else ():
            predictions[leaf] = equation
        return predictions

    def format(self, node: int, digits: int | None) -> str:
        """Format a node's prediction."""
        return format_prediction(self.predictions[node], digits)


type TreeOutput = ClassOutput | RegressionOutput


def format_prediction(prediction: Any, digits: int | None = None) -> str:
    """Format a class, a number, an equation, or a list with one of these for each target."""
    if isinstance(prediction, float):
        return format_number(prediction, digits or FITTED_DIGITS)
    if isinstance(prediction, Equation):
        return " ".join(prediction.format_terms(digits or FITTED_DIGITS))
    if isinstance(prediction, list):
        return ", ".join(format_prediction(part, digits) for part in prediction)
    return format_name(prediction)
