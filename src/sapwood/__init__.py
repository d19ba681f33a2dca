"""Fast, exact decision trees: CART, ID3, C4.5, C5.0 and M5."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sapwood._persistence.legacy_pickle import register_former_modules

if TYPE_CHECKING:
    from sapwood._api.model import Model as Model
    from sapwood._api.model import load_model as load_model
    from sapwood._common.warnings import DataWarning as DataWarning
    from sapwood._estimators.candidates import candidate_splits as candidate_splits
    from sapwood._estimators.cart import CARTClassifier as CARTClassifier
    from sapwood._estimators.cart import CARTRegressor as CARTRegressor
    from sapwood._estimators.loading import load as load
    from sapwood._estimators.m5 import M5Regressor as M5Regressor
    from sapwood._estimators.quinlan import C45Classifier as C45Classifier
    from sapwood._estimators.quinlan import C50Classifier as C50Classifier
    from sapwood._estimators.quinlan import ID3Classifier as ID3Classifier
    from sapwood._estimators.search import TreeSearchCV as TreeSearchCV
    from sapwood._persistence.records import restore_record as restore_record

# scikit-learn takes a second to import, so a name is imported from its module on first use.
_MODULES = {
    "C45Classifier": "_estimators.quinlan",
    "C50Classifier": "_estimators.quinlan",
    "CARTClassifier": "_estimators.cart",
    "CARTRegressor": "_estimators.cart",
    "DataWarning": "_common.warnings",
    "ID3Classifier": "_estimators.quinlan",
    "M5Regressor": "_estimators.m5",
    "Model": "_api.model",
    "TreeSearchCV": "_estimators.search",
    "candidate_splits": "_estimators.candidates",
    "load": "_estimators.loading",
    "load_model": "_api.model",
    "restore_record": "_persistence.records",
}

__all__ = list(_MODULES)

register_former_modules()


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("sapwood")
    if name in ("distributed", "impurity"):
        return import_module(f"sapwood.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'sapwood' has no attribute {name!r}")
    return getattr(import_module(f"sapwood.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_MODULES, "__version__"]
