"""Convert between a model and the fitted attributes under which files and pickles store it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood._data.schema import Schema
from sapwood._model.decision import DecisionRule
from sapwood._model.leaf_models import LeafModels
from sapwood._model.member import Member, Trial
from sapwood._model.model import BaseModel
from sapwood._model.tree import Floats, Mask, Tree
from sapwood._model.validation import check_condition, check_member, check_width
from sapwood._persistence.records import has_annotated_type

_MODEL_ATTRIBUTES: dict[str, Any] = {
    "schema_": Schema,
    "tree_": Tree,
    "trials_": tuple[Trial, ...],
    "leaf_models_": LeafModels,
    "classes_": Any,
    "costs_": Floats | None,
    "added_cases_": float,
    "weight_unit_": float,
}
# What training reports besides the model. Predictions do not depend on these.
_TRAINING_ATTRIBUTES: dict[str, Any] = {
    "max_features_": int,
    "cp_": float,
    "cp_table_": NDArray[np.void],
    "node_cp_": Floats,
    "paired_xstd_": Floats,
    "prune_metric_": str,
    "full_tree_": Tree,
    "winnowed_": Mask,
}
_ATTRIBUTE_TYPES = _MODEL_ATTRIBUTES | _TRAINING_ATTRIBUTES


def get_model_attributes(model: BaseModel) -> dict[str, Any]:
    """Return the fitted attributes that store `model`."""
    attributes = {
        "schema_": model.schema,
        "tree_": model.tree,
        "leaf_models_": model.members[0].leaf_models,
        "weight_unit_": model.weight_unit,
    }
    if (rule := model.decision_rule) is not None:
        attributes |= {
            "trials_": model.members if rule.is_c50 else None,
            "classes_": model.classes,
            "costs_": rule.costs,
            "added_cases_": rule.pseudocount or None,
        }
    return {name: value for name, value in attributes.items() if value is not None}


def build_model[Model: BaseModel](
    cls: type[Model], estimator_name: str, attributes: dict[str, Any]
) -> tuple[Model, dict[str, Any]]:
    """Return the model that the stored `attributes` describe, and those that it does not hold.

    The records among `attributes` must have been validated by `restore_record`.
    """
    for name, value in attributes.items():
        check_condition(
            has_annotated_type(value, _ATTRIBUTE_TYPES.get(name, Any)),
            f"{name} has the wrong type.",
        )
    schema, rule = attributes["schema_"], None
    first_member = Member(attributes["tree_"], leaf_models=attributes.get("leaf_models_"))
    check_member(first_member)
    members = attributes.get("trials_") or (first_member,)
    for tree in first_member.tree, attributes.get("full_tree_"), *(each.tree for each in members):
        if tree is not None:
            check_width(tree, schema)
    if (classes := attributes.get("classes_")) is not None:
        rule = DecisionRule(
            tuple(classes) if isinstance(classes, list) else (classes,),
            attributes.get("costs_"),
            attributes.get("added_cases_", 0.0),
            is_c50="trials_" in attributes,
        )
    model = cls(schema, members, rule, attributes.get("weight_unit_"), estimator_name)
    others = {name: value for name, value in attributes.items() if name not in _MODEL_ATTRIBUTES}
    return model, others
