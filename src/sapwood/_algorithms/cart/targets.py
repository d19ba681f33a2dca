"""Read y, and the parameters of CART that are keyed by its classes or by the features."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sapwood._algorithms.cart.config import CartConfig
from sapwood._algorithms.costs import read_costs, read_priors
from sapwood._common.parameters import check_real, make_parameter_error
from sapwood._data.matching import order_by_feature
from sapwood._data.schema import Kind, Schema
from sapwood._data.targets import read_labels, read_regression_targets, warn_if_many_classes
from sapwood._model.decision import DecisionRule
from sapwood._model.tree import Floats, Ints
from sapwood._training.scaling import scale_costs, scale_targets


class EncodedTargets(NamedTuple):
    """y as class indices, or as multiples of `unit`. `weights` include `class_weight`."""

    values: Any
    weights: Floats | None
    decision_rule: DecisionRule | None = None
    n_classes: int = 0
    priors: Floats | None = None
    scaled_costs: Floats | None = None
    unit: float = 1.0
    impurity_unit: float = 1.0


def _get_class_weights(weight_by_label: dict[Any, Any], classes: NDArray[Any]) -> Floats:
    labels = list(classes)
    absent = [label for label in labels if label not in weight_by_label]
    # A fold may lack a class, so an unknown key is an error only if some class has no key.
    if absent and len(labels) - len(absent) < len(weight_by_label):
        raise ValueError(f"The classes {np.array(absent).tolist()} are not in class_weight.")
    return np.array([check_real("class_weight", weight_by_label.get(k, 1.0), 0) for k in labels])


def _apply_class_weight(
    class_weight: Any, codes: Ints, classes: list[NDArray[Any]], weights: Floats | None
) -> Floats | None:
    """Return `weights` times the weight of each row's class."""
    if class_weight is None:
        return weights
    if isinstance(class_weight, str):
        if class_weight != "balanced":
            raise make_parameter_error(
                "class_weight", class_weight, "'balanced', a dict, a list or None"
            )
        counts = [np.bincount(column) for column in codes.T]
        by_class = [len(codes) / (len(count) * count) for count in counts]
    else:
        by_output = class_weight if isinstance(class_weight, list) else [class_weight]
        if len(by_output) != len(classes) or not all(hasattr(each, "keys") for each in by_output):
            raise ValueError(
                "The number of elements in class_weight should match number of outputs: "
                "give 'balanced', or a dict for each output."
            )
        by_class = list(map(_get_class_weights, map(dict, by_output), classes, strict=True))
    for output, factors in enumerate(by_class):
        weights = factors[codes[:, output]] * (1.0 if weights is None else weights)
    assert weights is not None
    if not (np.isfinite(weights).all() and weights.any()):
        raise ValueError("class_weight leaves every row with weight zero, or one with infinity.")
    return weights


def encode_targets(
    config: CartConfig, y: Any, weights: Floats | None, n_rows: int
) -> EncodedTargets:
    """Check `y` against the criterion, the class weights, the priors and the costs."""
    if not config.criterion.is_classification:
        values = read_regression_targets(y, n_rows)
        config.criterion.check_targets(values, weights)
        values, unit = scale_targets(values)
        impurity_unit = unit**config.criterion.impurity_power
        return EncodedTargets(values, weights, unit=unit, impurity_unit=impurity_unit)
    codes, classes = read_labels(y, n_rows)
    warn_if_many_classes(classes, n_rows)
    weights = _apply_class_weight(config.class_weight, codes, classes, weights)
    if len(classes) > 1 and (config.priors is not None or config.costs is not None):
        raise ValueError("priors and costs need a y with one output.")
    priors, costs = read_priors(config.priors, classes[0]), read_costs(config.costs, classes[0])
    if costs is None or len(costs) == 1:
        costs = None
    elif not (has_cost := costs.any(axis=1)).all():
        label = classes[0].tolist()[has_cost.argmin()]
        raise ValueError(f"costs must charge for some mistake on the true class {label!r}.")
    return EncodedTargets(
        codes,
        weights,
        DecisionRule(tuple(classes), costs),
        max(map(len, classes)),
        priors,
        None if costs is None else scale_costs(costs),
    )


def read_monotonic_directions(
    monotonic_cst: Any, schema: Schema, targets: EncodedTargets
) -> NDArray[np.int8] | None:
    """Return each feature's monotonic constraint, or None if none has one."""
    if monotonic_cst is None:
        return None
    if targets.values.shape[1] > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    if targets.n_classes > 2:
        raise ValueError(
            "Monotonicity constraints are not supported with multiclass classification"
        )
    directions = np.asarray(order_by_feature("monotonic_cst", monotonic_cst, schema, 0))
    if directions.shape != (len(schema.features),):
        raise ValueError(
            f"monotonic_cst has shape {directions.shape[0] if directions.ndim == 1 else '?'} "
            f"but the input data X has {len(schema.features)} features."
        )
    if not np.isin(directions, (-1, 0, 1)).all():
        raise ValueError(
            "monotonic_cst must be None or an array-like of -1, 0 or 1, but got "
            f"{np.unique(directions)}"
        )
    for feature in np.flatnonzero(directions).tolist():
        if schema.features[feature].kind is Kind.CATEGORY:
            raise ValueError(
                f"monotonic_cst constrains column {schema.name(feature)!r}, which has no order."
            )
    if directions.any() and targets.scaled_costs is not None:
        raise ValueError("costs cannot be used together with monotonic_cst.")
    return directions.astype(np.int8) if directions.any() else None
