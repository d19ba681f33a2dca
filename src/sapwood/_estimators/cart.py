"""CART estimators."""

import warnings
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED

from sapwood._common.parameters import (
    check_option,
)
from sapwood._estimators.base import TreeClassifierMixin, TreeRegressorMixin
from sapwood._estimators.base_cart import BaseCART
from sapwood._estimators.rpart import translate_rpart_control
from sapwood._model.tree import Floats

_PARAMETERS = """splitter : {"best", "random"}, default="best"
        Whether to try every threshold of a feature, or one drawn at random.
    max_depth : int, default=None
        The maximum number of tests on a path; None for no limit.
    min_samples_split : int or float, default=2
        The minimum number of rows in a node that is split. A float is a fraction of all rows.
    min_samples_leaf : int or float, default=1
        The minimum number of rows in each child. A float is a fraction of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The minimum fraction of the total weight in each child.
    max_features : int, float, {"sqrt", "log2"}, default=None
        How many features, drawn at random, to search at each node; None for all.
    random_state : int, RandomState or Generator, default=None
        Seeds `splitter="random"`, `max_features` and the folds. Ties never depend on it.
    max_leaf_nodes : int, default=None
        Grow best first, up to this many leaves.
    min_impurity_decrease : float, default=0.0
        The minimum impurity that a split must remove, weighted by its fraction of the rows.
    ccp_alpha : float, default=0.0
        Prune to the smallest tree that minimises impurity plus this much for each leaf.
    monotonic_cst : array-like, dict or series of {-1, 0, 1}, default=None
        For each feature, whether the prediction must fall or rise with it. A dict or a series is
        keyed by column name, and leaves the other columns free.
    missing : {"learn", "surrogate"}, default="learn"
        Whether each split learns a side for missing values, as in scikit-learn, or is chosen on
        the known values and passes the other rows to splits on similar columns, as in rpart.
    max_surrogates : int, default=5
        The maximum number of surrogates at a split. A row that none decides takes the majority.
    on_threshold : {"left", "right"}, default="left"
        Where a value goes if it lies exactly halfway between two training values.
    tie_break : {"margin", "first"}, default="margin"
        Which of several features with equal gain is used. "margin" takes the one with the widest
        gap at its threshold, relative to its range; "first" takes the lowest column index.
    level_penalty : bool, default=True
        Whether an unordered column of more than 32 levels competes with its gain minus the gain
        that as many random levels would have. It keeps identifiers from taking over the tree.
    cp : float, default=None
        Prune the splits that save no more than this fraction of the root's error, and make none
        without gain. For classes, `prune_metric` sets the error.
    prune : {"min", "1se"}, default=None
        Prune to the smallest tree with the least cross-validated error, or within a standard
        error of it.
    cv : int, splitter, list of (train, test) rows, or each row's fold, default=None
        The folds for `cp_table_`; 10 if `prune` is set, else none. A count shuffles the rows, by
        `random_state` or else by seed 0, and is stratified by class. It prunes nothing.
    max_exhaustive_levels : int, default=12
        With three or more classes, or several outputs, every split of this many levels is
        tried. More are put in order by their first principal component. At most 24.
    categorical_features : "from_dtype", None, or names, positions or a mask of columns
        The columns to split into sets of levels. By default, text and categorical ones.
    n_jobs : int, default=None
        The number of threads; None for all usable cores. The tree does not depend on it.
    verbose : bool, default=False
        Whether to show a progress bar."""

_ATTRIBUTES = """model_ : Model
        The immutable fitted model.
    tree_ : Tree
        The nodes, as read-only arrays.
    max_features_ : int
    cp_table_ : structured ndarray
        After a fit with `cp`, `cv` or `prune`: `cp`, `n_splits`, `rel_error`, `xerror` and `xstd`
        for each pruning, from the root alone to the largest tree.
    cp_ : float
        The cp at which `tree_` is pruned.
    full_tree_ : Tree
        The largest tree of the table, if `prune` chose a smaller one.
    node_cp_ : ndarray
        By node of the largest tree, the cp at which its split is pruned; 0 in a leaf."""


class CARTClassifier(TreeClassifierMixin, BaseCART):
    __doc__ = f"""An exact CART classifier, with scikit-learn's parameters and defaults.

    Parameters
    ----------
    criterion : {{"gini", "entropy", "log_loss"}}, default="gini"
        The impurity to reduce. The last two are both Shannon entropy, in bits.
    class_weight : "balanced", dict or list of dict, default=None
        Multiplies each row's weight by its class's; a list has one dict for each output.
    priors : array-like or dict, default=None
        Each class's fraction of the population, in the order of `classes_` or by label.
    costs : array-like or dict, default=None
        The cost of each error, by (true, predicted) class; those that a dict omits cost 1.
        Costs change the splits and `predict`, and leave `predict_proba` undistorted.
    prune_metric : {{"auto", "misclassification", "brier"}}, default="auto"
        The error that `cp`, `prune` and `cp_table_` measure: the cost of misclassifications, or the
        squared error of the probabilities. "auto" means "brier" if `prune` is set and neither
        `cp` nor `costs` is.
    {_PARAMETERS}

    Attributes
    ----------
    classes_ : ndarray, or a list of them if there are several outputs
    costs_ : ndarray of shape (n_classes, n_classes)
        Present if `costs` was given.
    prune_metric_ : {{"misclassification", "brier"}}
        The error in `cp_table_`, if there is one.
    paired_xstd_ : ndarray
        With folds and "brier": by row of `cp_table_`, the standard error of the difference between
        its `xerror` and the lowest. It is NaN for the larger trees.
    {_ATTRIBUTES}
    """

    __module__ = "sapwood"
    __metadata_request__predict_proba: ClassVar = {"check_input": UNUSED}

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        priors: Any = None,
        costs: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: ArrayLike | Mapping[Any, int] | None = None,
        missing: str = "learn",
        max_surrogates: int = 5,
        on_threshold: str = "left",
        tie_break: str = "margin",
        level_penalty: bool = True,
        cp: float | None = None,
        prune: str | None = None,
        prune_metric: str = "auto",
        cv: Any = None,
        max_exhaustive_levels: int = 12,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())

    @classmethod
    def rpart(
        cls,
        *,
        minsplit: int | None = None,
        minbucket: int | None = None,
        cp: float = 0.01,
        maxdepth: int = 30,
        xval: ArrayLike = 10,
        maxsurrogate: int = 5,
        split: str = "gini",
        prior: Any = None,
        loss: Any = None,
    ) -> Self:
        """Return a classifier that does what rpart does, given its parameter names and defaults.

        Parameters
        ----------
        minsplit : int, default=None
            The minimum rows in a node that is split: 20, or three times `minbucket` if only that
            is given.
        minbucket : int, default=None
            The minimum rows on each side of a split; a third of `minsplit` by default.
        cp : float, default=0.01
            The fraction of the root's error that a split must save.
        maxdepth : int, default=30
            The maximum number of tests on a path. It may exceed 30.
        xval : int or array-like, default=10
            The number of folds for `cp_table_`, 0 for none, or each row's fold.
        maxsurrogate : int, default=5
            The maximum number of surrogates at each split.
        split : {"gini", "information"}, default="gini"
        prior, loss : array-like or dict, default=None
            As `priors` and `costs`.

        Returns
        -------
        CARTClassifier
            An ordinary, unfitted estimator; `set_params` takes its own parameters.
        """
        is_gini = check_option("split", split, ("gini", "information")) == "gini"
        control = translate_rpart_control(minsplit, minbucket, cp, maxdepth, xval, maxsurrogate)
        return cls(criterion="gini" if is_gini else "entropy", priors=prior, costs=loss, **control)

    @property
    def costs_(self) -> Floats:
        """The matrix of `costs`; present only if they were given."""
        if (costs := self._get_model()._get_decision_rule().costs) is None:
            raise AttributeError("The model was fitted without costs.")
        return costs

    def predict_proba(self, X: ArrayLike, check_input: bool = True) -> Floats | list[Floats]:
        return super().predict_proba(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class CARTRegressor(TreeRegressorMixin, BaseCART):
    __doc__ = f"""An exact CART regressor, with scikit-learn's parameters and defaults.

    Parameters
    ----------
    criterion : {{"squared_error", "absolute_error", "poisson"}}, default="squared_error"
        The loss to reduce. Leaves predict the median under "absolute_error", else the mean.
    regression_accuracy : float, default=0.0
        A node is not split if all its absolute residuals are smaller than this.
    {_PARAMETERS}

    Attributes
    ----------
    {_ATTRIBUTES}
    """

    __module__ = "sapwood"

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        regression_accuracy: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: ArrayLike | Mapping[Any, int] | None = None,
        missing: str = "learn",
        max_surrogates: int = 5,
        on_threshold: str = "left",
        tie_break: str = "margin",
        level_penalty: bool = True,
        cp: float | None = None,
        prune: str | None = None,
        cv: Any = None,
        max_exhaustive_levels: int = 12,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        if isinstance(criterion, str) and criterion == "friedman_mse":
            criterion = "squared_error"
            warnings.warn(
                'The criterion "friedman_mse" is deprecated, as in scikit-learn. It grows the same '
                'tree as "squared_error", which is used in its place.',
                FutureWarning,
                stacklevel=2,
            )
        self._store_parameters(locals())

    @classmethod
    def rpart(
        cls,
        *,
        minsplit: int | None = None,
        minbucket: int | None = None,
        cp: float = 0.01,
        maxdepth: int = 30,
        xval: ArrayLike = 10,
        maxsurrogate: int = 5,
    ) -> Self:
        """Return a regressor that does what rpart's "anova" does, given its parameter names.

        Parameters
        ----------
        minsplit, minbucket, cp, maxdepth, xval, maxsurrogate
            As for `CARTClassifier.rpart`.

        Returns
        -------
        CARTRegressor
            An ordinary, unfitted estimator; `set_params` takes its own parameters.
        """
        return cls(**translate_rpart_control(minsplit, minbucket, cp, maxdepth, xval, maxsurrogate))
