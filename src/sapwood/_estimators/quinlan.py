"""The estimators of ID3, C4.5 and C5.0."""

from functools import partial
from typing import Any, cast

from sklearn.exceptions import DataConversionWarning

from sapwood._algorithms.costs import read_costs
from sapwood._algorithms.quinlan.c45 import C45Config, make_c45_inputs, train_c45
from sapwood._algorithms.quinlan.c50 import make_c50_inputs, train_c50
from sapwood._algorithms.quinlan.c50_trainer import C50Config
from sapwood._algorithms.quinlan.data import ClassificationData, read_classification_data
from sapwood._algorithms.quinlan.id3 import Id3Config, make_id3_inputs, train_id3
from sapwood._algorithms.results import TrainingInputs, TrainingResult
from sapwood._common.parameters import (
    check_boolean,
    check_integer,
    check_option,
    check_optional_integer,
    check_real,
    make_parameter_error,
)
from sapwood._common.threads import Pool
from sapwood._data.schema import Schema
from sapwood._data.table import Table
from sapwood._estimators.base import BaseTreeEstimator, TreeClassifierMixin
from sapwood._model.member import Trial
from sapwood._model.tree import Floats, Mask
from sapwood._training.criteria import CRITERIA

MAX_TRIALS = 1000
_SHARED_PARAMETERS = """max_depth : int, default=None
        The maximum number of tests on a path; None for no limit.
    categorical_features : "from_dtype", None, or names, positions or a mask of columns
        The columns to split by level. By default, text and categorical ones.
    n_jobs : int, default=None
        The number of threads; None for all usable cores. The model does not depend on it.
    verbose : bool, default=False
        Whether to show a progress bar."""

_ATTRIBUTES = """Attributes
    ----------
    model_ : Model
        The immutable fitted model.
    tree_ : Tree
        The nodes, as read-only arrays.
    classes_ : ndarray
    weight_unit_ : float
        After a fit with unequal weights: their mean, which the tree counts as 1."""

_read_data = partial(read_classification_data, conversion_warning=DataConversionWarning)


def _check_confidence(confidence: Any, max_value: float) -> float:
    if check_real("confidence", confidence, 0, max_value) == 0:
        raise make_parameter_error("confidence", confidence, f"above 0 and at most {max_value}")
    return float(confidence)


class BaseQuinlanClassifier(TreeClassifierMixin, BaseTreeEstimator):
    """A classifier that sends a row with a missing value down every branch, in fractions."""

    max_depth: int | None

    @property
    def weight_unit_(self) -> float:
        """The mean sample weight, which the tree counts as 1; present only if they differed."""
        if (weight_unit := self._get_model().weight_unit) is None:
            raise AttributeError("The model was fitted without unequal sample weights.")
        return weight_unit


class ID3Classifier(BaseQuinlanClassifier):
    __doc__ = f"""Quinlan's ID3: a branch for each level of the column with the most gain.

    A number gets two branches, and a row with a missing value goes down all branches in fractions.

    Parameters
    ----------
    criterion : {{"entropy", "pal", "gini", "goodman_kruskal"}}, default="entropy"
        The impurity to reduce; "entropy" is Shannon's, in bits.
    min_gain : float, default=0.0
        The minimum gain for which a node is split.
    alpha : float, default=0.0
        Prune to the smallest tree that minimises the sum, over its leaves, of their weight times
        their impurity, plus this much for each leaf that is not empty.
    {_SHARED_PARAMETERS}

    {_ATTRIBUTES}
    """

    __module__ = "sapwood"

    criterion: str
    min_gain: float
    alpha: float

    def __init__(
        self,
        *,
        criterion: str = "entropy",
        min_gain: float = 0.0,
        alpha: float = 0.0,
        max_depth: int | None = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())

    def _make_config(self) -> Id3Config:
        criteria = [name for name, criterion in CRITERIA.items() if "id3" in criterion.estimators]
        return Id3Config(
            check_option("criterion", self.criterion, criteria),
            check_real("min_gain", self.min_gain, 0),
            check_real("alpha", self.alpha, 0),
            check_optional_integer("max_depth", self.max_depth, 1),
        )

    def _train(
        self, X: Any, table: Table, schema: Schema, y: Any, sample_weight: Any
    ) -> TrainingResult:
        data = _read_data(table, schema, y, sample_weight)
        return train_id3(data, self._make_config(), self._run_options)

    def _make_training_inputs(
        self, table: Table, y: Any, sample_weight: Any, pool: Pool
    ) -> TrainingInputs:
        data = _read_data(table, self.schema_, y, sample_weight)
        return make_id3_inputs(data, self._make_config(), pool)


class C45Classifier(BaseQuinlanClassifier):
    __doc__ = f"""Quinlan's C4.5, with the defaults of Weka's J48.

    Parameters
    ----------
    confidence : float, default=0.25
        Above 0 and at most 0.5. The lower it is, the more is pruned.
    min_cases : float, default=2
        The weight that at least two branches of a split must have.
    prune : bool, default=True
        Whether to prune by estimated errors. Splits that save no training error go either way.
    subtree_raising : bool, default=True
        Whether pruning may replace a node by its heaviest child.
    laplace : bool, default=False
        Whether to add one case of each class to a leaf before taking its probabilities.
    {_SHARED_PARAMETERS}

    {_ATTRIBUTES}
    """

    __module__ = "sapwood"

    confidence: float
    min_cases: float
    prune: bool
    subtree_raising: bool
    laplace: bool

    def __init__(
        self,
        *,
        confidence: float = 0.25,
        min_cases: float = 2,
        prune: bool = True,
        subtree_raising: bool = True,
        laplace: bool = False,
        max_depth: int | None = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())

    def _make_config(self) -> C45Config:
        return C45Config(
            _check_confidence(self.confidence, 0.5),
            check_real("min_cases", self.min_cases, 1),
            check_boolean("prune", self.prune),
            check_boolean("subtree_raising", self.subtree_raising),
            check_boolean("laplace", self.laplace),
            check_optional_integer("max_depth", self.max_depth, 1),
        )

    def _train(
        self, X: Any, table: Table, schema: Schema, y: Any, sample_weight: Any
    ) -> TrainingResult:
        data = _read_data(table, schema, y, sample_weight)
        return train_c45(data, self._make_config(), self._run_options)

    def _make_training_inputs(
        self, table: Table, y: Any, sample_weight: Any, pool: Pool
    ) -> TrainingInputs:
        data = _read_data(table, self.schema_, y, sample_weight)
        return make_c45_inputs(data, self._make_config(), pool)


class C50Classifier(BaseQuinlanClassifier):
    __doc__ = f"""Quinlan's C5.0, with the defaults of R's C50: a tree or rules, boosted or not.

    Parameters
    ----------
    confidence : float, default=0.25
        Above 0 and at most 1. The lower it is, the more is pruned.
    min_cases : float, default=2
        The weight that at least two branches of a split must have.
    trials : int, default=1
        The maximum number of models to build by boosting, up to {MAX_TRIALS}.
    use_rules : bool, default=False
        Whether to turn each tree into rules that vote.
    winnow : bool, default=False
        Whether first to drop the columns that a tree on half the rows finds useless or harmful.
    subsets : bool, default=True
        Whether a branch may take a group of levels.
    global_pruning : bool, default=True
        Whether to go on pruning until the training errors have risen by one standard error.
        A model with `costs` is never pruned in this way.
    fuzzy : bool, default=False
        Whether a value near a threshold goes down both branches. It does not affect rules.
    early_stopping : bool, default=True
        Whether boosting ends at a trial that is almost perfect, or no better than chance.
    costs : dict or array-like of shape (n_classes, n_classes), default=None
        The cost of each error, by (true, predicted) class. Those that a dict leaves out cost 1.
    {_SHARED_PARAMETERS}

    Attributes
    ----------
    model_ : Model
        The immutable fitted model.
    trials_ : tuple of Trial
        The models that vote. Each has a `tree`, and perhaps fuzzy `bands` or a `ruleset`.
    tree_ : Tree
        The first trial's tree, which `apply`, `decision_path` and `get_depth` describe.
    winnowed_ : ndarray of bool
        The columns that `winnow` dropped.
    costs_ : ndarray or None
        The costs as a matrix.
    classes_ : ndarray
    weight_unit_ : float
        After a fit with unequal weights: their mean, which the trees count as 1.
    """

    __module__ = "sapwood"

    confidence: float
    min_cases: float
    trials: int
    use_rules: bool
    winnow: bool
    subsets: bool
    global_pruning: bool
    fuzzy: bool
    early_stopping: bool
    costs: Any
    winnowed_: Mask

    def __init__(
        self,
        *,
        confidence: float = 0.25,
        min_cases: float = 2,
        trials: int = 1,
        use_rules: bool = False,
        winnow: bool = False,
        subsets: bool = True,
        global_pruning: bool = True,
        fuzzy: bool = False,
        early_stopping: bool = True,
        costs: Any = None,
        max_depth: int | None = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())

    def _make_config(self, data: ClassificationData) -> C50Config:
        return C50Config(
            confidence=_check_confidence(self.confidence, 1),
            min_cases=check_real("min_cases", self.min_cases, 1),
            trials=check_integer("trials", self.trials, 1, MAX_TRIALS),
            use_rules=check_boolean("use_rules", self.use_rules),
            winnow=check_boolean("winnow", self.winnow),
            subsets=check_boolean("subsets", self.subsets),
            global_pruning=check_boolean("global_pruning", self.global_pruning),
            fuzzy=check_boolean("fuzzy", self.fuzzy),
            early_stopping=check_boolean("early_stopping", self.early_stopping),
            costs=read_costs(self.costs, data.classes),
            max_depth=check_optional_integer("max_depth", self.max_depth, 1),
        )

    def _train(
        self, X: Any, table: Table, schema: Schema, y: Any, sample_weight: Any
    ) -> TrainingResult:
        data = _read_data(table, schema, y, sample_weight)
        return train_c50(data, self._make_config(data), self._run_options)

    def _make_training_inputs(
        self, table: Table, y: Any, sample_weight: Any, pool: Pool
    ) -> TrainingInputs:
        data = _read_data(table, self.schema_, y, sample_weight)
        return make_c50_inputs(data, self._make_config(data), pool, self.winnowed_)

    @property
    def trials_(self) -> tuple[Trial, ...]:
        """The models that vote."""
        return cast(tuple[Trial, ...], self._get_model().members)

    @property
    def costs_(self) -> Floats | None:
        """The matrix of `costs`, or None."""
        return self._get_model()._get_decision_rule().costs
