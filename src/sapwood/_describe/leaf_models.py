"""A model tree's stored equations, in terms of its columns."""

from functools import cache

import numpy as np

from sapwood._data.schema import Schema
from sapwood._describe.condition import Condition
from sapwood._describe.equation import Equation, Term
from sapwood._describe.tree import list_columns
from sapwood._model.leaf_models import LeafModels
from sapwood._model.tree import LEAF, Tree


def build_equations(models: LeafModels, tree: Tree, schema: Schema) -> dict[int, Equation]:
    """Return the equation of each leaf."""
    columns, fill = list_columns(schema), models.inputs.fill.tolist()

    @cache
    def make_indicator(feature: int, rank: float) -> Condition:
        codes = np.flatnonzero(models.inputs.get_ranks(feature) >= rank).tolist()
        return Condition(columns[feature], codes=tuple(codes), missing=fill[feature] >= rank)

    arrays = models.feature, models.slope, models.low, models.high, models.origin
    terms = [
        Term(make_indicator(feature, high), slope)
        if schema.features[feature].has_levels
        else Term(columns[feature], slope, fill[feature], low, high, origin)
        for feature, slope, low, high, origin in zip(*(a.tolist() for a in arrays), strict=True)
    ]
    start, output_bounds = models.start.tolist(), models.output_bounds
    bounds = [()] * tree.node_count if output_bounds is None else output_bounds.tolist()
    return {
        leaf: Equation(
            models.intercept.item(leaf), tuple(terms[start[leaf] : start[leaf + 1]]), *bounds[leaf]
        )
        for leaf in np.flatnonzero(tree.left == LEAF).tolist()
    }
