"""CART's parameters, checked as far as is possible without the data."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from sapwood._common.parameters import (
    check_boolean,
    check_integer,
    check_option,
    check_optional_integer,
    check_real,
    check_row_count,
    is_integer,
    make_parameter_error,
)
from sapwood._training.criteria import CRITERIA, Criterion

MAX_EXHAUSTIVE_LEVELS = 24  # Eight million splits at each node.
_CRITERION_NAMES = {
    is_classifier: [
        name
        for name, criterion in CRITERIA.items()
        if "cart" in criterion.estimators and criterion.is_classification == is_classifier
    ]
    for is_classifier in (False, True)
}


class CartConfig(NamedTuple):
    """The estimators' parameters. Those of type Any are checked against the data."""

    criterion_name: str
    uses_random_thresholds: bool
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    max_features: Any
    random_state: Any
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    regression_accuracy: float
    class_weight: Any
    priors: Any
    costs: Any
    monotonic_cst: Any
    max_surrogates: int | None  # None if each split learns a branch for missing values.
    threshold_goes_right: bool
    tie_break: str
    level_penalty: bool
    ccp_alpha: float
    cp: float | None
    prune: str | None
    prune_metric: str | None  # Never "auto"; None for a regressor.
    cv: Any
    max_exhaustive_levels: int

    @property
    def criterion(self) -> Criterion:
        return CRITERIA[self.criterion_name]

    @property
    def has_folds(self) -> bool:
        return self.prune is not None or self.cv is not None

    @property
    def min_cp(self) -> float | None:
        """The cp of the last row of the cp table; None if there is to be no table."""
        return 0.0 if self.cp is None and self.has_folds else self.cp

    @property
    def prunes_by_cp(self) -> bool:
        """`cv` alone fills the cp table, but prunes nothing."""
        return self.prune is not None or self.cp is not None


def _resolve_prune_metric(parameters: Mapping[str, Any]) -> str:
    options = "auto", "misclassification", "brier"
    if (metric := check_option("prune_metric", parameters["prune_metric"], options)) != "auto":
        return str(metric)
    is_brier = parameters["prune"] is not None and parameters["cp"] is parameters["costs"] is None
    return "brier" if is_brier else "misclassification"


def check_pruning_parameters(
    parameters: Mapping[str, Any],
) -> tuple[int | None, float | None, float]:
    """Check the parameters that only remove nodes; return `max_depth`, `cp` and `ccp_alpha`."""
    check_row_count("min_samples_split", parameters["min_samples_split"], 2, 1)
    cp, ccp_alpha = parameters["cp"], check_real("ccp_alpha", parameters["ccp_alpha"], 0)
    if ccp_alpha and any(parameters[name] is not None for name in ("cp", "cv", "prune")):
        raise ValueError(
            "ccp_alpha cannot be used together with cp, cv or prune: they are two ways to prune."
        )
    max_depth = check_optional_integer("max_depth", parameters["max_depth"], 1)
    return max_depth, None if cp is None else check_real("cp", cp, 0), ccp_alpha


def make_cart_config(parameters: Mapping[str, Any], is_classifier: bool) -> CartConfig:
    """Check the parameters of a CART estimator, with errors that name them."""

    def check(function: Any, name: str, *limits: Any) -> Any:
        return function(name, parameters[name], *limits)

    max_depth, cp, ccp_alpha = check_pruning_parameters(parameters)
    check(check_row_count, "min_samples_leaf", 1, 1)
    draw_seed(parameters["random_state"], is_used=False)
    max_surrogates = check(check_integer, "max_surrogates", 0)
    has_surrogates = check(check_option, "missing", ("learn", "surrogate")) == "surrogate"
    return CartConfig(
        criterion_name=check(check_option, "criterion", _CRITERION_NAMES[is_classifier]),
        uses_random_thresholds=check(check_option, "splitter", ("best", "random")) == "random",
        max_depth=max_depth,
        min_samples_split=parameters["min_samples_split"],
        min_samples_leaf=parameters["min_samples_leaf"],
        min_weight_fraction_leaf=check(check_real, "min_weight_fraction_leaf", 0, 0.5),
        max_features=parameters["max_features"],
        random_state=parameters["random_state"],
        max_leaf_nodes=check(check_optional_integer, "max_leaf_nodes", 2),
        min_impurity_decrease=check(check_real, "min_impurity_decrease", 0),
        regression_accuracy=0.0 if is_classifier else check(check_real, "regression_accuracy", 0),
        class_weight=parameters.get("class_weight"),
        priors=parameters.get("priors"),
        costs=parameters.get("costs"),
        monotonic_cst=parameters["monotonic_cst"],
        max_surrogates=max_surrogates if has_surrogates else None,
        threshold_goes_right=check(check_option, "on_threshold", ("left", "right")) == "right",
        tie_break=check(check_option, "tie_break", ("margin", "first")),
        level_penalty=check(check_boolean, "level_penalty"),
        ccp_alpha=ccp_alpha,
        cp=cp,
        prune=check(check_option, "prune", (None, "min", "1se")),
        prune_metric=_resolve_prune_metric(parameters) if is_classifier else None,
        cv=parameters["cv"],
        max_exhaustive_levels=check(
            check_integer, "max_exhaustive_levels", 2, MAX_EXHAUSTIVE_LEVELS
        ),
    )


def count_searched_features(max_features: Any, n_features: int) -> int:
    """Return the number of features that `max_features` asks to search at each node."""
    if max_features is None:
        return n_features
    if is_integer(max_features):
        return check_integer("max_features", max_features, 1)
    if isinstance(max_features, str) and max_features in ("sqrt", "log2"):
        return max(1, int((math.sqrt if max_features == "sqrt" else math.log2)(n_features)))
    if isinstance(max_features, float | np.floating) and 0 < max_features <= 1:
        return max(1, int(max_features * n_features))
    raise make_parameter_error(
        "max_features", max_features, "an integer, a fraction in (0, 1], 'sqrt', 'log2' or None"
    )


def draw_seed(random_state: Any, is_used: bool) -> int:
    """Return a seed. A generator, or NumPy's global one for None, advances only if `is_used`."""
    if random_state is None and not is_used:
        return 0
    if is_integer(random_state):
        return check_integer("random_state", random_state, 0, 2**64 - 1)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**63)) if is_used else 0
    if not (random_state is None or isinstance(random_state, np.random.RandomState)):
        raise make_parameter_error(
            "random_state", random_state, "an integer, a NumPy generator or None"
        )
    return int((random_state or np.random).randint(2**63, dtype=np.int64)) if is_used else 0
