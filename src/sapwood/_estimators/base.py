"""What every estimator shares: it holds a `Model` as `model_`, and delegates to it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from sapwood._algorithms.class_labels import find_class_indices
from sapwood._algorithms.results import RunOptions, TrainingInputs, TrainingResult
from sapwood._api.export_mixin import ExportMixin
from sapwood._api.model import Model
from sapwood._common.threads import Pool
from sapwood._data.alignment import warn_if_misaligned
from sapwood._data.read import read_training_table
from sapwood._data.schema import Schema
from sapwood._data.table import Table
from sapwood._data.targets import read_labels, read_weights
from sapwood._describe.charts import plot_cp
from sapwood._describe.model import ModelDescription
from sapwood._model.paths import build_path_matrix
from sapwood._model.tree import Floats, Tree
from sapwood._persistence.attributes import build_model, get_model_attributes
from sapwood._persistence.container import FileOrPath
from sapwood._persistence.decoder import ESTIMATOR_NAMES, StoredEstimator, split_state
from sapwood._persistence.files import save_estimator
from sapwood._persistence.migration import migrate_version_1
from sapwood._persistence.records import FORMAT_VERSION, check_version
from sapwood._pruning.cost_complexity.cp_table import compute_xerror_limits, select_row


class BaseTreeEstimator(ExportMixin, BaseEstimator):
    """An estimator whose fitted state is `model_` and the attributes that report on training.

    A method reads `model_` once, so during a refit it uses the old model or the new one.
    """

    categorical_features: Any
    n_jobs: int | None
    verbose: bool
    model_: Model

    def _train(
        self, X: Any, table: Table, schema: Schema, y: Any, sample_weight: Any
    ) -> TrainingResult:
        """Check the parameters and train on `table`, which is the encoded `X`."""
        raise NotImplementedError

    def _make_training_inputs(
        self, table: Table, y: Any, sample_weight: Any, pool: Pool
    ) -> TrainingInputs:
        """Return the inputs of this model's first tree, on a table that has its columns."""
        raise NotImplementedError

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` unchanged, as scikit-learn's protocol requires."""
        self.__dict__.update(arguments)
        del self.__dict__["self"]

    @property
    def _run_options(self) -> RunOptions:
        return RunOptions(self.n_jobs, self.verbose)

    def _set_fitted_model(self, model: Model, attributes: dict[str, Any]) -> Self:
        """Replace the fitted state in one step, so that a failed fit changes nothing."""
        fields = model.schema, model.members, model.decision_rule, model.weight_unit
        model = Model(*fields, estimator_name=type(self).__name__)
        self.__dict__ = split_state(self.__dict__)[0] | attributes | {"model_": model}
        return self

    def _get_model(self) -> Model:
        try:
            return self.model_
        except AttributeError:
            message = f"This {type(self).__name__} is not fitted yet. Call fit first."
            raise NotFittedError(message) from None

    def _get_description(self) -> ModelDescription:
        return self._get_model()._get_description()

    def __getstate__(self) -> dict[str, Any]:
        state = self.__dict__.copy()
        if (model := state.pop("model_", None)) is not None:
            state = get_model_attributes(model) | state
        return state | {"format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = state.copy()
        check_version(version := state.pop("format_version", 1))
        try:
            if version == 1:
                migrate_version_1(state)
            parameters, attributes = split_state(state)
            if "tree_" in attributes:
                model, attributes = build_model(Model, type(self).__name__, attributes)
                attributes["model_"] = model
        except (AttributeError, LookupError, TypeError) as error:
            raise ValueError(f"The pickled model is malformed: {error!r}") from error
        self.__dict__.update(parameters | attributes)

    def _make_stored_estimator(self) -> StoredEstimator:
        cls = type(self)
        if cls.__module__ != "sapwood" or cls.__name__ not in ESTIMATOR_NAMES:
            raise TypeError(
                f"Only sapwood's own estimators can be saved, not {cls.__name__}; use pickle."
            )
        attributes = split_state(self.__getstate__())[1]
        return StoredEstimator(cls.__name__, self.get_params(deep=False), attributes)

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train the model.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_rows, n_features)
            It may have missing values, but no infinite ones.
        y : array-like of shape (n_rows,), or for CART (n_rows, n_outputs)
        sample_weight : array-like of shape (n_rows,), default=None
            A row of weight zero is dropped. ID3, C4.5, C5.0 and M5 scale the weights to a mean
            of 1, and count them as cases.

        Returns
        -------
        self
        """
        table, schema = read_training_table(X, self.categorical_features)
        warn_if_misaligned(X, y=y, sample_weight=sample_weight)
        return self._set_fitted_model(*self._train(X, table, schema, y, sample_weight))

    @property
    def tree_(self) -> Tree:
        """The nodes, as read-only arrays; of the first tree if there are several."""
        return self._get_model().tree

    @property
    def schema_(self) -> Schema:
        """The names, types and levels of the columns seen in `fit`."""
        return self._get_model().schema

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen in `fit`."""
        return len(self.schema_.features)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The column names seen in `fit`; present only if all were strings.

        Assigning renames the columns. After None, as shap assigns, they match by position.
        """
        if (names := self.schema_.names) is None:
            raise AttributeError("The model was fitted without column names.")
        return np.array(names, dtype=object)

    @feature_names_in_.setter
    def feature_names_in_(self, names: Any) -> None:
        model = self._get_model()
        if names is not None:
            names, n_features = tuple(map(str, names)), len(model.schema.features)
            if not len(set(names)) == len(names) == n_features:
                raise ValueError(f"feature_names_in_ must be None or {n_features} distinct names.")
        self.model_ = replace(model, schema=Schema(model.schema.features, names))

    @property
    def is_categorical_(self) -> NDArray[np.bool_] | None:
        """Which columns are categorical, ordered or not; None if none is."""
        mask = np.array([feature.has_levels for feature in self.schema_.features])
        return mask if mask.any() else None

    @property
    def n_outputs_(self) -> int:
        """The number of targets seen in `fit`."""
        return self.tree_.n_outputs

    @property
    def feature_importances_(self) -> Floats:
        """Each column's fraction of the impurity that the splits remove.

        For C5.0 it is averaged over the trials. For M5 it includes what the equations explain.
        """
        return self._get_model().feature_importances

    def get_depth(self) -> int:
        """Return the number of tests on the longest path."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves, or of rules in a ruleset, summed over the trees."""
        members = self._get_model().members
        return sum(m.tree.n_leaves if m.ruleset is None else len(m.ruleset) for m in members)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return each row's class or predicted target. With `costs`, the class of least cost.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
        """
        return self._get_model().predict(X, n_jobs=self.n_jobs)

    def predict_one(self, row: Any) -> Any:
        return self._get_model().predict_one(row)

    predict_one.__doc__ = Model.predict_one.__doc__

    def apply(self, X: ArrayLike) -> NDArray[np.intp]:
        """Return the leaf of `tree_` that each row reaches.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,)
            Node indices. A row that reaches several leaves gets that of its largest fraction.
        """
        return self._get_model().apply(X, n_jobs=self.n_jobs)

    def decision_path(self, X: ArrayLike) -> csr_matrix | csr_array:
        """Return the nodes that each row passes on the way to its leaf.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        sparse matrix of shape (n_rows, node_count)
            1 where the row passes the node. It is a sparse array if scikit-learn's
            `sparse_interface` is "sparray".
        """
        model = self._get_model()
        paths = build_path_matrix(model.tree, model.apply(X, n_jobs=self.n_jobs))
        return csr_array(paths) if get_config()["sparse_interface"] == "sparray" else paths

    def plot_cp(self, ax: Any = None) -> Any:
        """Draw the errors in `cp_table_` against the tree's size. Needs the extra `plot`.

        Parameters
        ----------
        ax : matplotlib Axes, optional

        Returns
        -------
        matplotlib Axes
        """
        self._get_model()
        table, paired_xstd = map(self.__dict__.get, ("cp_table_", "paired_xstd_"))
        if table is None:
            raise ValueError("This model has no cp table: fit a CART tree with cp, cv or prune.")
        min_row, one_se_row = (select_row(table, rule, paired_xstd) for rule in ("min", "1se"))
        return plot_cp(table, compute_xerror_limits(table, paired_xstd), min_row, one_se_row, ax)

    def save(self, path: FileOrPath) -> None:
        """Write the fitted model to one file, which `sapwood.load` and `load_model` read.

        The file holds no pickle. If saving fails, an earlier file at `path` stays whole.

        Parameters
        ----------
        path : str, path-like or binary file object
        """
        self._get_model()
        save_estimator(self._make_stored_estimator(), path)


class TreeClassifierMixin(ClassifierMixin):
    """The methods that a classifier adds to `BaseTreeEstimator`."""

    n_jobs: int | None
    _get_model: Callable[..., Model]

    @property
    def classes_(self) -> Any:
        """The sorted labels; a list of such arrays if there are several outputs."""
        return self._get_model().classes

    @property
    def n_classes_(self) -> int | NDArray[np.intp]:
        """The number of classes, by output if there are several."""
        counts = [len(labels) for labels in self._get_model()._get_decision_rule().classes]
        return counts[0] if len(counts) == 1 else np.array(counts, np.intp)

    def predict_proba(self, X: ArrayLike) -> Floats | list[Floats]:
        """Return each row's class probabilities, in the order of `classes_`.

        Parameters
        ----------
        X : array-like, frame or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or a list of them if there are several outputs
        """
        return self._get_model().predict_proba(X, n_jobs=self.n_jobs)

    def predict_log_proba(self, X: ArrayLike) -> Floats | list[Floats]:
        """Return the natural logarithm of `predict_proba(X)`."""
        outputs = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return list(map(np.log, outputs)) if isinstance(outputs, list) else np.log(outputs)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy: the weighted fraction of rows with every output predicted correctly.

        The parameters are as for `fit`.
        """
        warn_if_misaligned(X, y=y, sample_weight=sample_weight)
        model, y_pred = self._get_model(), self.predict(X)
        if not (n_rows := len(y_pred)):
            raise ValueError("score needs at least one row, but X has none.")
        codes, label_lists = read_labels(y, n_rows)
        classes = model._get_decision_rule().classes
        if len(label_lists) != len(classes):
            raise ValueError(f"y has {len(label_lists)} outputs, but fit saw {len(classes)}.")
        is_correct = np.ones(n_rows, bool)
        for output, predictions in enumerate(y_pred.reshape(n_rows, -1).T):
            indices = find_class_indices("y", label_lists[output], classes[output])[
                codes[:, output]
            ]
            is_correct &= (indices >= 0) & (model._output_labels[output][indices] == predictions)
        return float(np.average(is_correct, weights=read_weights(sample_weight, n_rows)))


class TreeRegressorMixin(RegressorMixin):
    """The methods that a regressor adds to `BaseTreeEstimator`."""

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R², averaged over the outputs. The parameters are as for `fit`."""
        warn_if_misaligned(X, y=y, sample_weight=sample_weight)
        return float(super().score(X, y, sample_weight))
