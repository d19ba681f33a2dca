"""Factories for every public tree estimator, and marks that parametrize a test over them."""

from functools import partial

import pytest
from sklearn.base import is_classifier

import sapwood


def _wrap_preset(preset):
    return lambda **parameters: preset().set_params(**parameters)


_ESTIMATOR_CLASSES = {
    name: exported
    for name in sapwood.__all__
    if hasattr(exported := getattr(sapwood, name), "fit") and hasattr(exported, "get_n_leaves")
}

# By name: a callable that takes estimator parameters and returns an unfitted estimator.
ESTIMATOR_FACTORIES = _ESTIMATOR_CLASSES | {
    f"{name}.{preset_name}": _wrap_preset(getattr(estimator_class, preset_name))
    for name, estimator_class in _ESTIMATOR_CLASSES.items()
    for preset_name in ("rpart", "m5p")
    if hasattr(estimator_class, preset_name)
}

# C5.0 options under which predictions depend on more than `tree_`.
VARIANT_FACTORIES = {
    "boosted": partial(sapwood.C50Classifier, trials=3, winnow=True),
    "rules": partial(sapwood.C50Classifier, use_rules=True),
    "fuzzy": partial(sapwood.C50Classifier, fuzzy=True),
}


def _make_mark(factories, predicate=lambda model: True):
    """Return a mark that sets `make_estimator` to each factory that satisfies `predicate`."""
    selected = {name: factory for name, factory in factories.items() if predicate(factory())}
    return pytest.mark.parametrize("make_estimator", selected.values(), ids=selected)


parametrize_estimators = _make_mark(ESTIMATOR_FACTORIES)
parametrize_variants = _make_mark(ESTIMATOR_FACTORIES | VARIANT_FACTORIES)
parametrize_classifiers = _make_mark(ESTIMATOR_FACTORIES, is_classifier)
parametrize_regressors = _make_mark(ESTIMATOR_FACTORIES, lambda model: not is_classifier(model))
parametrize_cart = pytest.mark.parametrize(
    "make_estimator", [sapwood.CARTClassifier, sapwood.CARTRegressor]
)


def disable_cross_validation(model):
    """Set `cv=None`, so that `model` can fit fewer rows than the rpart preset has folds."""
    return model.set_params(cv=None) if hasattr(model, "cv") else model
