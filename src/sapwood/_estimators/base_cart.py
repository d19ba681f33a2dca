"""What the two CART estimators share."""

from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, csr_matrix
from sklearn.base import ClassifierMixin, MultiOutputMixin, clone
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import UNUSED

from sapwood._algorithms.cart.config import CartConfig, make_cart_config
from sapwood._algorithms.cart.problem import make_cart_problem
from sapwood._algorithms.cart.training import make_cart_inputs, train_cart
from sapwood._algorithms.results import TrainingInputs, TrainingResult
from sapwood._common.parameters import (
    check_integer,
    check_option,
    check_real,
)
from sapwood._common.threads import Pool
from sapwood._data.alignment import warn_if_misaligned
from sapwood._data.schema import Schema
from sapwood._data.table import Table
from sapwood._estimators.base import BaseTreeEstimator
from sapwood._model.member import Member
from sapwood._persistence.decoder import split_state
from sapwood._pruning.cost_complexity.cp_table import prune_at_cp, select_row, truncate_cp_table
from sapwood._pruning.cost_complexity.impurity import compute_impurity_path


class BaseCART(MultiOutputMixin, BaseTreeEstimator):
    """Its methods take scikit-learn's `check_input`, and ignore it: the input is always checked."""

    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict: ClassVar = {"check_input": UNUSED}

    def _make_config(self) -> CartConfig:
        return make_cart_config(self.__dict__, isinstance(self, ClassifierMixin))

    def _train(
        self, X: Any, table: Table, schema: Schema, y: Any, sample_weight: Any
    ) -> TrainingResult:
        config = self._make_config()
        if config.cv is not None:
            warn_if_misaligned(X, cv=config.cv)
        problem = make_cart_problem(config, schema, table.n_rows, y, sample_weight, X)
        return train_cart(table, problem, self._run_options)

    def _make_training_inputs(
        self, table: Table, y: Any, sample_weight: Any, pool: Pool
    ) -> TrainingInputs:
        return make_cart_inputs(self._make_config(), table, self.schema_, y, sample_weight, pool)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        check_input: bool = True,
    ) -> Self:
        return super().fit(X, y, sample_weight)

    def predict(self, X: ArrayLike, check_input: bool = True) -> NDArray[Any]:
        return self._get_model().predict(X, n_jobs=self.n_jobs)

    def apply(self, X: ArrayLike, check_input: bool = True) -> NDArray[np.intp]:
        return super().apply(X)

    def decision_path(self, X: ArrayLike, check_input: bool = True) -> csr_matrix | csr_array:
        return super().decision_path(X)

    def pruned(
        self, cp: float | None = None, *, n_leaves: int | None = None, rule: str | None = None
    ) -> Self:
        """Return the model of another row of `cp_table_`, without growing a tree again.

        Give exactly one of the parameters. No tree is larger than that of the table's last row.

        Parameters
        ----------
        cp : float, optional
            Keep the splits that save more than this fraction of the root's error.
        n_leaves : int, optional
            Take the largest tree of the table that has at most this many leaves.
        rule : {"min", "1se"}, optional
            Choose by the cross-validated error, as `prune` does.

        Returns
        -------
        estimator
            A new, fitted model. Its `cp` is the one chosen, and its table ends there. A
            classifier's `prune_metric` is that of the table.
        """
        self._get_model()
        attributes = split_state(self.__dict__)[1]
        model, table = attributes.pop("model_"), attributes.get("cp_table_")
        if table is None:
            raise ValueError(
                "This model has no cp table: fit it with cp, cv or prune. cp=0 will do."
            )
        if [cp, n_leaves, rule].count(None) != 2:
            raise ValueError("Give exactly one of cp, n_leaves and rule.")
        if n_leaves is not None:
            cp = table["cp"][table["n_splits"] < check_integer("n_leaves", n_leaves, 1)][-1]
        elif rule is not None:
            check_option("rule", rule, ("min", "1se"))
            if np.isnan(table["xerror"]).any():
                raise ValueError(f"The rule {rule!r} needs folds: fit the model with cv.")
            cp = table["cp"][select_row(table, rule, attributes.get("paired_xstd_"))]
        cp = max(check_real("cp", cp, 0), float(table["cp"][-1]))
        full_tree, table = attributes.pop("full_tree_", model.tree), truncate_cp_table(table, cp)
        tree, node_cps = prune_at_cp(full_tree, attributes["node_cp_"], cp)
        attributes.update(node_cp_=node_cps, cp_=cp, cp_table_=table)
        estimator: Self = copy(self).set_params(cp=cp, prune=None)
        if "paired_xstd_" in attributes:
            attributes["paired_xstd_"] = attributes["paired_xstd_"][: len(table)]
        if "prune_metric_" in attributes:
            estimator.set_params(prune_metric=attributes["prune_metric_"])
        return estimator._set_fitted_model(replace(model, members=(Member(tree),)), attributes)

    def cost_complexity_pruning_path(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Bunch:
        """Grow a tree, without changing this model, and list the ways to prune it.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        Bunch
            `ccp_alphas`, ascending from 0: the values of `ccp_alpha` at which a subtree is pruned.
            `impurities`: the weighted impurity of the leaves at each.
        """
        unpruned = clone(self).set_params(ccp_alpha=0.0, cp=None, cv=None, prune=None)
        alphas, impurities = compute_impurity_path(unpruned.fit(X, y, sample_weight).tree_)
        return Bunch(ccp_alphas=alphas, impurities=impurities)
