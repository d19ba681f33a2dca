"""Let pickles of format version 1 find the private names that they hold.

No other code knows these paths. Later pickles hold public names only.
"""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

# By former module, the names that a pickle may hold. `_estimators.m5` and `_estimators.search`
# still exist, and still have those names.
_FORMER_MODULES = {
    "_columns": "",
    "_columns.schema": "Feature Kind Schema",
    "_estimators.cart.estimators": "CARTClassifier CARTRegressor",
    "_estimators.quinlan.c45": "C45Classifier",
    "_estimators.quinlan.c50": "C50Classifier",
    "_estimators.quinlan.id3": "ID3Classifier",
    "_save": "",
    "_save.records": "NotSaved",
    "_tree": "",
    "_tree.leaf_models": "Inputs LeafModels",
    "_tree.restore": "unpickle",
    "_tree.ruleset": "Conditions Ruleset",
    "_tree.tree": "LevelTables Surrogates Tree",
    "_tree.trial": "Trial",
}


def _resolve_name(names: list[str], name: str) -> Any:
    if name not in names:
        raise AttributeError(name)
    records = import_module("sapwood._persistence.records")
    if name in records.RECORD_TYPES:
        return records.RECORD_TYPES[name].cls
    if name == "unpickle":
        return lambda cls, version, fields: records.restore_record(
            version, records.RECORD_TAGS[cls], fields
        )
    return getattr(import_module("sapwood._data.schema" if name == "Kind" else "sapwood"), name)


def register_former_modules() -> None:
    """Add an empty module for each former path, which imports a name when it is asked for."""
    for path, names in _FORMER_MODULES.items():
        module = sys.modules[f"sapwood.{path}"] = ModuleType(f"sapwood.{path}")
        vars(module)["__getattr__"] = partial(_resolve_name, names.split())
