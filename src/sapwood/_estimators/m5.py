"""The estimator of M5 model trees."""

import math
from typing import Any, Self

import numpy as np
from sklearn.exceptions import DataConversionWarning

from sapwood._algorithms.m5 import M5Config, make_m5_inputs, read_regression_data, train_m5
from sapwood._algorithms.results import TrainingInputs, TrainingResult
from sapwood._common.parameters import (
    check_boolean,
    check_option,
    check_optional_integer,
    check_real,
    make_parameter_error,
)
from sapwood._common.threads import Pool
from sapwood._data.schema import Schema
from sapwood._data.table import Table
from sapwood._describe.equation import Equation
from sapwood._describe.leaf_models import build_equations
from sapwood._estimators.base import BaseTreeEstimator, TreeRegressorMixin
from sapwood._model.leaf_models import LeafModels
from sapwood._pruning.linear_leaves.model_tree import LinearLeafConfig

_EXPONENTS = {"fifth_root": 0.2, "standard_deviation": 0.5}  # Of the variance.


def _check_real_or_boolean(name: str, value: Any, if_false: float, if_true: float) -> float:
    if value is None or isinstance(value, bool | np.bool_):
        return if_true if value else if_false
    return check_real(name, value, 0)


class M5Regressor(TreeRegressorMixin, BaseTreeEstimator):
    """An M5 model tree: a regression tree with a linear equation in each leaf.

    It follows Quinlan (1992) and Wang and Witten (1997). `M5Regressor.m5p()` behaves as Weka's
    M5P does; the defaults here are safer on correlated columns and on outlying rows.

    Parameters
    ----------
    criterion : {"fifth_root", "standard_deviation"}, default="fifth_root"
        What a split reduces: the fifth root of the variance, as in M5P, or its square root, as
        in the papers.
    min_samples_split : int or float, default=4
        The fewest cases in a node that is split; never under 4. A float is a fraction of all.
    max_depth : int, default=None
        The maximum number of tests on a path. A node at this depth is a leaf with its own equation.
    prune : bool, default=True
        Whether to replace a subtree by its root's equation where that should err no more.
    smoothing : bool or float, default=True
        Whether to blend each leaf's equation with those above it. A number is how many cases a
        parent's equation counts as; True means 15.
    clamp : bool or "inputs", default=True
        Whether an equation holds each input, and its result, near their ranges in the leaf's
        training rows. "inputs" leaves the result free.
    collinearity_cap : bool or float, default=False
        Whether to drop columns from an equation while a standardised slope exceeds a cap. A
        number is the cap; True means 1.5.
    keep_order : bool, default=True
        Whether an ordered category keeps its order, or is ranked by mean target like any other.
    unbalanced_splits : bool, default=True
        Whether a split may leave under a fifth of a node on one side, if it gains four times as
        much as any other. Without it a rare flag or a one-hot column may never be used.
    level_penalty : bool, default=True
        Whether a column of more than 32 levels that is ranked by mean target competes with its
        gain minus the gain that as many random levels would have.
    categorical_features : "from_dtype", None, or names, positions or a mask of columns
        The columns to split into sets of levels. By default, text and categorical ones.
    n_jobs : int, default=None
        The number of threads; None for all usable cores. The model does not depend on it.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    model_ : Model
        The immutable fitted model.
    tree_ : Tree
        The nodes, as read-only arrays. Its `value` is a node's mean target.
    equations_ : dict
        Each leaf's equation.
    leaf_models_ : LeafModels
        The same equations, as read-only arrays.
    """

    __module__ = "sapwood"

    criterion: str
    min_samples_split: float
    max_depth: int | None
    prune: bool
    smoothing: bool | float
    clamp: bool | str
    collinearity_cap: bool | float
    keep_order: bool
    unbalanced_splits: bool
    level_penalty: bool

    def __init__(
        self,
        *,
        criterion: str = "fifth_root",
        min_samples_split: float = 4,
        max_depth: int | None = None,
        prune: bool = True,
        smoothing: bool | float = True,
        clamp: bool | str = True,
        collinearity_cap: bool | float = False,
        keep_order: bool = True,
        unbalanced_splits: bool = True,
        level_penalty: bool = True,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())

    @classmethod
    def m5p(cls, **parameters: Any) -> Self:
        """Return an estimator that behaves as Weka's M5P.

        It has a `collinearity_cap`, and no `clamp`, `keep_order`, `unbalanced_splits` or
        `level_penalty`.

        Parameters
        ----------
        **parameters
            Any of the constructor's.

        Returns
        -------
        M5Regressor
        """
        disabled = dict.fromkeys(
            ["clamp", "keep_order", "unbalanced_splits", "level_penalty"], False
        )
        weka: dict[str, Any] = disabled | {"collinearity_cap": True}
        return cls(**weka | parameters)

    def _make_config(self) -> M5Config:
        is_inputs_only = isinstance(self.clamp, str) and self.clamp == "inputs"
        if not (is_inputs_only or isinstance(self.clamp, bool | np.bool_)):
            raise make_parameter_error("clamp", self.clamp, "True, False or 'inputs'")
        max_depth = check_optional_integer("max_depth", self.max_depth, 1)
        return M5Config(
            exponent=_EXPONENTS[check_option("criterion", self.criterion, _EXPONENTS)],
            min_samples_split=self.min_samples_split,
            keep_order=check_boolean("keep_order", self.keep_order),
            unbalanced_splits=check_boolean("unbalanced_splits", self.unbalanced_splits),
            level_penalty=check_boolean("level_penalty", self.level_penalty),
            leaves=LinearLeafConfig(
                should_prune=check_boolean("prune", self.prune),
                max_depth=min(max_depth or 2**30, 2**30),
                max_slope=_check_real_or_boolean(
                    "collinearity_cap", self.collinearity_cap, math.inf, 1.5
                ),
                smoothing=_check_real_or_boolean("smoothing", self.smoothing, 0, 15),
                should_clamp_inputs=bool(self.clamp),
                should_clamp_output=bool(self.clamp) and not is_inputs_only,
            ),
        )

    def _train(
        self, X: Any, table: Table, schema: Schema, y: Any, sample_weight: Any
    ) -> TrainingResult:
        table, data = read_regression_data(table, y, sample_weight, DataConversionWarning)
        return train_m5(table, schema, data, self._make_config(), self._run_options)

    def _make_training_inputs(
        self, table: Table, y: Any, sample_weight: Any, pool: Pool
    ) -> TrainingInputs:
        table, data = read_regression_data(table, y, sample_weight, DataConversionWarning)
        return make_m5_inputs(table, self.schema_, data, self._make_config(), pool)[0]

    @property
    def leaf_models_(self) -> LeafModels:
        """The equations, as read-only arrays."""
        leaf_models = self._get_model().members[0].leaf_models
        assert leaf_models is not None
        return leaf_models

    @property
    def equations_(self) -> dict[int, Equation]:
        """By leaf index, as `apply` gives it: the `intercept`, `slopes` by name, and `terms`."""
        model = self._get_model()
        assert model.members[0].leaf_models is not None
        return build_equations(model.members[0].leaf_models, model.tree, model.schema)
