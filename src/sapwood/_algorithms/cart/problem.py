"""All that a CART fit derives from its config and y, before it reads a value of X."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sapwood._algorithms.cart.config import CartConfig, count_searched_features, draw_seed
from sapwood._algorithms.cart.folds import (
    DEFAULT_FOLDS,
    Fold,
    RowIndices,
    list_folds,
    make_shuffled_folds,
)
from sapwood._algorithms.cart.targets import (
    EncodedTargets,
    encode_targets,
    read_monotonic_directions,
)
from sapwood._algorithms.results import TrainingResult
from sapwood._api.model import Model
from sapwood._common.parameters import check_row_count, is_integer
from sapwood._common.threads import Pool
from sapwood._common.tolerances import TIE_TOLERANCE
from sapwood._data.schema import Schema
from sapwood._data.table import Table
from sapwood._data.targets import read_weights
from sapwood._model.member import Member
from sapwood._model.tree import Floats, Mask, Tree
from sapwood._pruning.cost_complexity.loss import Loss
from sapwood._training.many_levels import find_penalized_features
from sapwood._training.policies.split_policies import CartPolicy
from sapwood._training.scaling import (
    compute_class_factors,
    remove_class_factors,
    scale_weights,
    unscale_tree,
)
from sapwood._training.scheduler import build_sorted_index, grow_tree
from sapwood._training.sorted_index import SortedIndex
from sapwood._training.target_data import TargetData


class PolicyLimits(NamedTuple):
    """The arguments of `CartPolicy` that depend on the rows, in the grower's units."""

    min_rows_to_split: int
    min_rows: int
    min_weight: float
    min_gain: float
    needs_gain: bool
    accuracy: float
    min_loss: float
    cp: float
    min_risk: float = 0.0
    has_missing_values: Mask | None = None


class CartProblem(NamedTuple):
    """One tree to grow. It can be pickled.

    `case_weights` are the user's, over `weight_unit`. The grower's `weights` are those times two
    factors by class: `prior_factors`, which the tree keeps, and `cost_factors`, which it does not.
    """

    config: CartConfig
    schema: Schema
    targets: EncodedTargets
    case_weights: Floats | None
    weight_unit: float
    weights: Floats | None
    prior_factors: Floats | None
    cost_factors: Floats | None
    directions: NDArray[np.int8] | None
    max_features: int
    can_stop_by_cp: bool  # Whether growth can stop at the nodes that `cp` would prune.
    limits: PolicyLimits
    seed: int
    folds: list[Fold]

    @property
    def loss(self) -> Loss:
        """The loss that `cp` applies to."""
        if self.config.prune_metric == "brier":
            return Loss("brier")
        return Loss(self.config.criterion.pruning_loss, self.targets.scaled_costs)

    def estimate_level_work(self) -> int:
        """Estimate the root's search of levels, in values read. The rows do not bound it."""
        n_statistics: int = self.targets.values.shape[1] * max(self.targets.n_classes, 1)
        if n_statistics < 2 or self.schema.is_numeric:
            return 0
        counts = [feature.n_levels for feature in self.schema.features if feature.n_levels]
        limit = self.config.max_exhaustive_levels
        return n_statistics * sum(1 << count if count <= limit else 32 * count for count in counts)

    def replace_limits(self, **limits: Any) -> Self:
        """Return a copy with other `PolicyLimits`."""
        return self._replace(limits=self.limits._replace(**limits))

    def expand_to_all_rows(self, rows: RowIndices, n_rows: int) -> Self:
        """Return the same problem on a table of `n_rows`, in which only `rows` have weight."""

        def scatter(array: Any) -> Any:
            expanded = np.zeros((n_rows, *array.shape[1:]), array.dtype)
            expanded[rows] = array
            return expanded

        return self._replace(
            targets=self.targets._replace(values=scatter(self.targets.values)),
            weights=scatter(np.ones(len(rows)) if self.weights is None else self.weights),
            case_weights=None if self.case_weights is None else scatter(self.case_weights),
        )

    def build_index(self, table: Table, schema: Schema, pool: Pool) -> SortedIndex:
        """Sort `table`, which may have only some of the features, in the fastest layouts."""
        config, first_output = self.config, self.targets.values[:, 0]
        can_use_histograms = (
            config.criterion.supports_histograms
            and self.targets.values.shape[1] == 1
            and self.directions is None
            and config.max_surrogates is None
            and not config.uses_random_thresholds
            and (self.weights is None or ((self.weights == 1) | (self.weights == 0)).all())
        )
        return build_sorted_index(
            table,
            schema,
            pool,
            labels=first_output if self.targets.n_classes else None,
            targets=first_output if can_use_histograms else None,
            n_classes=self.targets.n_classes,
        )

    def make_target_data(self) -> TargetData:
        name, targets = self.config.criterion_name, self.targets
        return TargetData(name, targets.values, targets.n_classes, self.directions)

    def make_policy(self, table: Table, first_feature: int = 0) -> CartPolicy:
        """Return the policy for `table`, whose columns are the features from `first_feature`."""
        config, costs = self.config, self.targets.scaled_costs
        is_penalized = (
            find_penalized_features(table, self.weights) if config.level_penalty else None
        )
        return CartPolicy(
            n_features=len(self.schema.features),
            max_features=self.max_features,
            uses_random_thresholds=config.uses_random_thresholds,
            is_constrained=self.directions is not None,
            max_depth=config.max_depth,
            tie_break=config.tie_break,
            needs_positive_score=config.prunes_by_cp,
            threshold_goes_right=config.threshold_goes_right,
            max_exhaustive_levels=config.max_exhaustive_levels,
            max_surrogates=config.max_surrogates,
            n_classes=0 if config.prune_metric == "brier" else self.targets.n_classes,
            n_outputs=self.targets.values.shape[1],
            costs=None
            if costs is None or self.cost_factors is None
            else costs / self.cost_factors[:, None],
            case_weights=self.case_weights,
            is_penalized=is_penalized,
            first_feature=first_feature,
            **self.limits._asdict(),
        )

    def grow_unpruned_tree(
        self, sorted_index: SortedIndex, pool: Pool, in_place: bool = False
    ) -> Tree:
        """Return the tree in the grower's units, with `cost_factors` still in it."""
        return grow_tree(
            sorted_index,
            self.make_target_data(),
            self.make_policy(sorted_index.table),
            pool,
            self.weights,
            in_place=in_place,
            seed=self.seed,
            max_leaves=self.config.max_leaf_nodes,
            has_surrogates=self.config.max_surrogates is not None,
        )

    def remove_cost_factors(self, tree: Tree) -> Tree:
        """Return a grown tree with the class fractions and weights that it has without costs."""
        return tree if self.cost_factors is None else remove_class_factors(tree, self.cost_factors)

    def convert_to_user_units(self, tree: Tree) -> Tree:
        return unscale_tree(tree, self.weight_unit, self.targets.unit, self.targets.impurity_unit)

    def make_result(self, tree: Tree, **attributes: Any) -> TrainingResult:
        """Return the model of a finished tree, which is in the user's units."""
        model = Model(self.schema, (Member(tree),), self.targets.decision_rule)
        return TrainingResult(model, {"max_features_": self.max_features, **attributes})


def _make_folds(
    config: CartConfig, targets: EncodedTargets, weights: Floats | None, X: Any
) -> list[Fold]:
    cv, y = DEFAULT_FOLDS if config.cv is None else config.cv, targets.values
    if not is_integer(cv):
        return list_folds(cv, X, y)
    seed = 0 if config.random_state is None else draw_seed(config.random_state, True)
    return make_shuffled_folds(cv, len(y), weights, y[:, 0] if targets.n_classes else None, seed)


def make_cart_problem(
    config: CartConfig, schema: Schema, n_rows: int, y: Any, sample_weight: Any, X: Any = None
) -> CartProblem:
    """Check `y`, the weights and the parameters that depend on them. Only a splitter sees `X`."""
    targets = encode_targets(config, y, read_weights(sample_weight, n_rows), n_rows)
    directions = read_monotonic_directions(config.monotonic_cst, schema, targets)
    max_features = count_searched_features(config.max_features, len(schema.features))
    case_weights, weight_unit = scale_weights(targets.weights)
    weights, prior_factors, cost_factors = case_weights, None, None
    if targets.priors is not None or targets.scaled_costs is not None:
        labels = targets.values[:, 0]
        prior_factors, cost_factors = compute_class_factors(
            np.bincount(labels, case_weights, targets.n_classes),
            targets.priors,
            targets.scaled_costs,
        )
        factors = prior_factors * (1.0 if cost_factors is None else cost_factors)
        weights = factors[labels] * (1.0 if case_weights is None else case_weights)

    total_weight = n_rows if weights is None else float(weights.sum())
    # Converts the user's impurities, which are per unit of the total weight, to the grower's.
    loss_unit = min(total_weight / max(targets.impurity_unit, 1e-300), 1e308)
    # No subtree removes more than its root's risk, so growth can stop where pruning would cut. That
    # needs a node's record to give its risk, and leaving it unsplit to change no other node.
    is_risk_recorded = config.prune_metric != "brier" or (
        config.criterion.accumulator == "gini" and targets.scaled_costs is None
    )
    can_stop_by_cp = is_risk_recorded and config.max_leaf_nodes is None and directions is None
    can_stop_by_alpha = config.ccp_alpha and config.max_leaf_nodes is None
    limits = PolicyLimits(
        min_rows_to_split=check_row_count("min_samples_split", config.min_samples_split, 2, n_rows),
        min_rows=check_row_count("min_samples_leaf", config.min_samples_leaf, 1, n_rows),
        # A child that weighs exactly the limit must not fail by rounding.
        min_weight=config.min_weight_fraction_leaf * total_weight * (1 - TIE_TOLERANCE),
        min_gain=config.min_impurity_decrease * loss_unit,
        needs_gain=config.cp is not None,
        accuracy=config.regression_accuracy / targets.unit,
        min_loss=config.ccp_alpha * loss_unit if can_stop_by_alpha else -1.0,
        cp=config.cp if config.cp and can_stop_by_cp else 0.0,
    )
    is_random = config.uses_random_thresholds or max_features < len(schema.features)
    return CartProblem(
        config,
        schema,
        targets,
        case_weights,
        weight_unit,
        weights,
        prior_factors,
        cost_factors,
        directions,
        max_features,
        can_stop_by_cp,
        limits,
        draw_seed(config.random_state, is_random),
        _make_folds(config, targets, weights, X) if config.has_folds else [],
    )
