"""The table of split criteria. Python code reads a criterion's properties here, not its name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

type PruningLoss = Literal["misclassification", "squared_error", "absolute_error", "deviance"]
type TargetCheck = Callable[[NDArray[Any], NDArray[np.float64] | None], None]


def _accept_targets(y: NDArray[Any], weights: NDArray[np.float64] | None) -> None:
    """Accept any finite `y`."""


def _check_poisson_targets(y: NDArray[Any], weights: NDArray[np.float64] | None) -> None:
    if y.min() < 0:
        raise ValueError(
            "Some value(s) of y are negative which is not allowed for Poisson regression."
        )
    if not np.any(y if weights is None else y[weights > 0]):
        raise ValueError("Sum of y is not positive which is necessary for Poisson regression.")


@dataclass(frozen=True, slots=True)
class Criterion:
    """The properties of one value of the `criterion` parameter."""

    name: str
    accumulator: str  # Its file in `splitting/criteria/`, without the suffix.
    is_classification: bool
    estimators: frozenset[str]  # Which of "cart", "id3" and "m5" offer it.
    pruning_loss: PruningLoss
    impurity_power: int = 1  # Multiplying y by c multiplies the impurity by c ** impurity_power.
    supports_histograms: bool = False
    check_targets: TargetCheck = _accept_targets  # Takes y and the weights; raises ValueError.


_CART, _ID3, _M5 = frozenset({"cart"}), frozenset({"id3"}), frozenset({"m5"})

# fmt: off
CRITERIA: dict[str, Criterion] = {criterion.name: criterion for criterion in (
    Criterion("gini", "gini", True, _CART | _ID3, "misclassification", supports_histograms=True),
    Criterion("entropy", "entropy", True, _CART | _ID3, "misclassification",
              supports_histograms=True),
    Criterion("log_loss", "entropy", True, _CART, "misclassification", supports_histograms=True),
    Criterion("pal", "pal", True, _ID3, "misclassification"),
    Criterion("goodman_kruskal", "goodman_kruskal", True, _ID3, "misclassification"),
    Criterion("squared_error", "squared_error", False, _CART, "squared_error", impurity_power=2,
              supports_histograms=True),
    Criterion("absolute_error", "absolute_error", False, _CART, "absolute_error"),
    Criterion("poisson", "poisson", False, _CART, "deviance", check_targets=_check_poisson_targets),
    Criterion("deviation", "deviation", False, _M5, "squared_error"),
)}
# fmt: on


def get_criterion(name: str) -> Criterion:
    """Return the row of `CRITERIA` for `name`, or raise ValueError if there is none."""
    if name not in CRITERIA:
        raise ValueError(f"criterion must be one of {', '.join(CRITERIA)}; got {name!r}.")
    return CRITERIA[name]
