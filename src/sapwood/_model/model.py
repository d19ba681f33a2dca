"""The immutable fitted model, and its predictions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sapwood._data.column_kernels import RowEncoder, build_feature_readers
from sapwood._data.read import encode_with_schema
from sapwood._data.schema import Schema
from sapwood._data.table import Table
from sapwood._model.classifiers import (
    BlockClassPredictor,
    EnsemblePredictor,
    RulesetPredictor,
    SmoothedTreePredictor,
    TreeClassPredictor,
    make_voting_predictor,
)
from sapwood._model.decision import ClassIndices, DecisionRule
from sapwood._model.importance import compute_impurity_importances
from sapwood._model.member import Member
from sapwood._model.model_kernels import TreePredictor, find_leaf
from sapwood._model.outputs import (
    Output,
    make_leaf_index_output,
    make_leaf_value_output,
    make_linear_leaf_output,
)
from sapwood._model.tree import Floats, Mask, Tree


def convert_to_python(values: NDArray[Any]) -> list[Any]:
    """Return an array as nested lists of Python's own types."""
    if values.dtype.kind in "mM":  # In nanoseconds, `tolist` would give integers.
        values = values.astype(values.dtype.kind + "8[us]")
    elif values.dtype.kind == "O":
        items = (item.item() if isinstance(item, np.generic) else item for item in values.flat)
        values = np.fromiter(items, object, values.size).reshape(values.shape)
    return list(values.tolist())


@dataclass(frozen=True, eq=False, repr=False)
class BaseModel:
    """All that a prediction depends on. Each cache is a `cached_property` of these fields.

    Attributes
    ----------
    schema : Schema
        The training columns.
    members : tuple of Member
        Several members are aggregated by C5.0's weighted vote.
    decision_rule : DecisionRule or None
        None for a regressor.
    weight_unit : float or None
        The sample weight that the members count as 1, if descriptions are to show weights.
    estimator_name : str
        The name of the model in error messages.
    """

    schema: Schema
    members: tuple[Member, ...]
    decision_rule: DecisionRule | None = None
    weight_unit: float | None = None
    estimator_name: str = "Model"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of a {self.estimator_name}>"

    @property
    def tree(self) -> Tree:
        """The tree of the first member."""
        return self.members[0].tree

    def _get_decision_rule(self) -> DecisionRule:
        if self.decision_rule is None:
            raise AttributeError(f"The model of a {self.estimator_name} has no classes.")
        return self.decision_rule

    @property
    def classes(self) -> Any:
        """A classifier's sorted labels; a list of such arrays if there are several outputs."""
        classes = self._get_decision_rule().classes
        return classes[0] if len(classes) == 1 else list(classes)

    @property
    def feature_importances(self) -> Floats:
        """Each feature's fraction of the loss that the model removes, averaged over the members."""
        if (leaf_models := self.members[0].leaf_models) is not None:
            return leaf_models.importance.copy()
        importances = [compute_impurity_importances(member.tree) for member in self.members]
        if self.decision_rule is None or not self.decision_rule.is_c50:
            return importances[0]
        totals: Floats = np.sum(importances, axis=0)
        return totals / (totals.sum() or 1.0)

    @cached_property
    def _is_tested(self) -> Mask:
        """By feature, whether a prediction can read it."""
        is_tested = np.zeros(len(self.schema.features), bool)
        for member in self.members:
            for part in member.tree, member.tree.surrogates, member.leaf_models:
                if part is not None:
                    is_tested[part.feature[part.feature >= 0]] = True
        return is_tested

    @cached_property
    def _feature_readers(self) -> Any:
        return build_feature_readers(self.schema)

    @cached_property
    def _row_encoder(self) -> RowEncoder:
        return RowEncoder(self.schema, self.estimator_name, self._is_tested, self._feature_readers)

    def _encode_table(self, X: Any) -> Table:
        if isinstance(X, Table):
            return X
        return encode_with_schema(
            X, self.schema, self.estimator_name, self._is_tested, self._feature_readers
        )

    @cached_property
    def _voting_predictors(self) -> list[SmoothedTreePredictor | RulesetPredictor]:
        return [make_voting_predictor(each, self._get_decision_rule()) for each in self.members]

    @cached_property
    def _class_predictor(self) -> TreeClassPredictor | BlockClassPredictor:
        if not (rule := self._get_decision_rule()).is_c50:
            return TreeClassPredictor(self.tree, rule)
        predictors = self._voting_predictors
        return predictors[0] if len(predictors) == 1 else EnsemblePredictor(predictors, rule)

    @cached_property
    def _tree_predictor(self) -> TreePredictor:
        if self.decision_rule and isinstance(self._class_predictor, TreeClassPredictor):
            return self._class_predictor.tree_predictor
        return TreePredictor(self.tree)

    @cached_property
    def _output_labels(self) -> tuple[NDArray[Any], ...]:
        """The classes by output, as objects if stacking them would change their types."""
        classes = self._get_decision_rule().classes
        if len({labels.dtype.kind for labels in classes}) == 1:
            return classes
        return tuple(np.fromiter(convert_to_python(each), object, len(each)) for each in classes)

    @cached_property
    def _prediction_output(self) -> Output:
        if self.decision_rule is not None:
            labels = self._output_labels

            def decode_classes(indices: ClassIndices) -> NDArray[Any]:
                columns = [each.take(indices[:, output]) for output, each in enumerate(labels)]
                return columns[0] if len(columns) == 1 else np.stack(columns, axis=1)

            return self._class_predictor.make_label_output(decode_classes)
        if (leaf_models := self.members[0].leaf_models) is not None:
            return make_linear_leaf_output(self._tree_predictor, leaf_models)
        return make_leaf_value_output(
            self._tree_predictor,
            self.tree.value[:, :, 0],
            lambda sums: sums[:, 0] if sums.shape[1] == 1 else sums,
        )

    @cached_property
    def _probability_output(self) -> Output:
        return self._class_predictor.make_probability_output()

    @cached_property
    def _leaf_predictions(self) -> list[Any] | None:
        by_leaf = self._prediction_output.by_leaf
        return None if by_leaf is None else convert_to_python(by_leaf)

    def predict(self, X: ArrayLike, *, n_jobs: int | None = None) -> NDArray[Any]:
        """Return each row's class or predicted target.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_rows, n_features)
        n_jobs : int, optional
            The number of threads; None for all usable cores.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
        """
        return self._prediction_output.compute(self._encode_table(X), n_jobs)

    def predict_proba(self, X: ArrayLike, *, n_jobs: int | None = None) -> Floats | list[Floats]:
        """Return each row's class probabilities, in the order of `classes`.

        Parameters
        ----------
        X, n_jobs
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or a list of them if there are several outputs
        """
        classes = self._get_decision_rule().classes
        probabilities = self._probability_output.compute(self._encode_table(X), n_jobs)
        outputs = [probabilities[:, output, : len(each)] for output, each in enumerate(classes)]
        return outputs[0] if len(outputs) == 1 else outputs

    def apply(self, X: ArrayLike, *, n_jobs: int | None = None) -> NDArray[np.intp]:
        """Return the index of the leaf of `tree` that each row reaches.

        Parameters
        ----------
        X, n_jobs
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_rows,)
            A row that reaches several leaves gets the one with its largest fraction.
        """
        return make_leaf_index_output(self._tree_predictor).compute(self._encode_table(X), n_jobs)

    def predict_one(self, row: Any) -> Any:
        """Return the prediction for one row, without the cost of building a table.

        Parameters
        ----------
        row : mapping or sequence
            Values by column name, or in the order of the columns. None, NaN and a level
            unseen in training are missing. Other keys of a mapping are ignored.

        Returns
        -------
        object
            What `predict` gives, as a plain Python value; a list for several targets.
        """
        by_leaf, encoder = self._leaf_predictions, self._row_encoder
        if by_leaf is not None and (leaf := find_leaf(self._tree_predictor, encoder, row)) >= 0:
            return by_leaf[leaf]
        table = Table(encoder.encode(row)[None])
        return convert_to_python(self._prediction_output.compute_block(table, 0, 1))[0]
