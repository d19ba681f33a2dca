"""Load a saved estimator."""

from typing import Any

from sapwood._api.model import Model
from sapwood._common.threads import get_n_threads
from sapwood._estimators.cart import CARTClassifier, CARTRegressor
from sapwood._estimators.m5 import M5Regressor
from sapwood._estimators.quinlan import C45Classifier, C50Classifier, ID3Classifier
from sapwood._model.validation import check_condition
from sapwood._persistence.container import FileOrPath
from sapwood._persistence.decoder import StoredEstimator
from sapwood._persistence.files import build_checked_model, load_file

_ESTIMATOR_CLASSES: dict[str, Any] = {
    "C45Classifier": C45Classifier,
    "C50Classifier": C50Classifier,
    "CARTClassifier": CARTClassifier,
    "CARTRegressor": CARTRegressor,
    "ID3Classifier": ID3Classifier,
    "M5Regressor": M5Regressor,
}


def _build_estimator(stored: StoredEstimator) -> Any:
    cls = _ESTIMATOR_CLASSES[stored.class_name]
    estimator = cls(**stored.parameters)
    model, attributes = build_checked_model(Model, stored)
    for name in attributes:
        check_condition(not hasattr(cls, name), f"{name!r} is not a fitted attribute.")
    get_n_threads(estimator.n_jobs, 0)  # `predict` uses it, so it must fail now if at all.
    return estimator._set_fitted_model(model, attributes)


def load(path: FileOrPath) -> Any:
    """Read an estimator that `save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str, path-like or binary file object
        A file object is read from its current position to the end of the model.

    Returns
    -------
    estimator
        Fitted, and of the class that was saved.

    Raises
    ------
    ValueError
        If the file is not a model, is truncated or damaged, or is in a later format version.
    """
    return load_file(path, _build_estimator)
