"""CART's policy: two-way splits by the best gain, with the options of scikit-learn and rpart."""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, uint8_t, uint64_t

from sapwood._common.buffers cimport reserve_bytes
from sapwood._common.memory cimport get_data_pointer
from sapwood._common.tolerances cimport get_tie_tolerance
from sapwood._training.node cimport (
    UNSEEN, NodeRecord, OpenNode, SplitCandidate, make_empty_candidate, next_uniform,
)
from sapwood._training.policies.selection cimport find_best_two_row_column
from sapwood._training.policies.surrogates cimport (
    SurrogateConfig, assign_by_surrogates, decrement_threshold,
)
from sapwood._training.splitting.scanner cimport SplitConstraints
from sapwood._training.splitting.search cimport search_features
from sapwood._training.target_data cimport TargetView, get_target
from sapwood._training.workspace cimport SplitInfo, Workspace


cdef bint has_small_residuals(
    const TargetView* targets, const OpenNode* node, double limit
) noexcept nogil:
    """Return whether every absolute residual of a regression node is below `limit`."""
    cdef Py_ssize_t i, output
    cdef const double* value = node.record.value
    for i in range(node.n_rows):
        for output in range(targets.spec.n_outputs):
            if fabs(get_target(targets, &node.rows[i], output) - value[output]) >= limit:
                return False
    return True


cdef class CartPolicy(SplitPolicy):
    """Searches `max_features` of the `n_features` at each node.

    In weighted impurity, a split must gain `min_gain`, and a node must exceed `min_loss`. A node
    whose residuals are all below `accuracy` is a leaf.

    A node's risk must exceed `min_risk`, or `cp` times the root's risk; neither is valid if the
    tree `is_constrained`. Risk is the weighted impurity or, given `n_classes`, the misclassified
    weight times its `costs` by true and predicted class.

    Unless `max_surrogates` is None, surrogates route missing values, and weigh rows by
    `case_weights`. Given `has_missing_values` by feature, a split gets surrogates only if its
    condition can leave a row of this table undecided.
    """

    cdef Py_ssize_t n_features, max_features, n_classes, n_outputs
    cdef double min_gain, min_loss, min_risk, cp, accuracy
    cdef bint uses_random_thresholds, needs_gain, threshold_goes_right
    cdef SurrogateConfig surrogate_config
    cdef const double* costs
    cdef const uint8_t* has_missing_values

    def __init__(
        self, *, n_features, max_features=None, uses_random_thresholds=False, is_constrained=False,
        min_gain=0.0, min_loss=-1.0, threshold_goes_right=False, needs_gain=False, accuracy=0.0,
        cp=0.0, min_risk=0.0, n_classes=0, n_outputs=1, costs=None, max_surrogates=None,
        case_weights=None, has_missing_values=None, **options,
    ):
        super().__init__(**options)
        self.n_features, self.uses_random_thresholds = n_features, uses_random_thresholds
        self.max_features = n_features if max_features is None else min(max_features, n_features)
        self.threshold_goes_right = threshold_goes_right
        self.min_gain, self.min_loss = min_gain * (1 - get_tie_tolerance()), min_loss
        self.ignores_thresholds = not threshold_goes_right
        self.supports_parallel_search = self.max_features == n_features
        self.needs_gain, self.accuracy, self.min_risk = needs_gain, accuracy, min_risk
        self.cp, self.n_classes, self.n_outputs = cp, n_classes, n_outputs
        self.costs = <const double*>get_data_pointer(costs)
        self.has_missing_values = <const uint8_t*>get_data_pointer(has_missing_values)
        self.constraints.ignores_missing = max_surrogates is not None
        self.surrogate_config = SurrogateConfig(
            min(max_surrogates or 0, n_features), threshold_goes_right,
            <const double*>get_data_pointer(case_weights), self.constraints.is_penalized,
        )
        self.can_skip_two_row_features = (
            self.max_features == n_features and not is_constrained and max_surrogates is None
        )
        self.is_unconstrained = self.can_skip_two_row_features and not (
            uses_random_thresholds or threshold_goes_right or needs_gain or min_gain or accuracy
            or cp or min_risk or self.constraints.min_weight
        )

    cdef double compute_risk(self, const NodeRecord* record) noexcept nogil:
        cdef const double* class_weights = &record.value[0]
        cdef Py_ssize_t k, output, predicted, n_classes = self.n_classes
        cdef double cost, max_weight, risk = 0 if self.costs == NULL else INFINITY
        if n_classes == 0:
            return record.impurity * record.weight
        if self.costs != NULL:
            for predicted in range(n_classes):
                cost = 0
                for k in range(n_classes):
                    cost += class_weights[k] * self.costs[k * n_classes + predicted]
                risk = min(risk, cost)
            return risk
        for output in range(self.n_outputs):
            max_weight = 0
            for k in range(output * n_classes, (output + 1) * n_classes):
                risk += min(max_weight, class_weights[k])
                max_weight = max(max_weight, class_weights[k])
        return risk / self.n_outputs

    cdef SplitPolicy bind_root(self, const NodeRecord* root):
        return self.replace(cp=0.0, min_risk=self.cp * self.compute_risk(root)) if self.cp else self

    cdef bint should_stop(self, const NodeRecord* record, int32_t depth) noexcept nogil:
        return (
            record.impurity * record.weight <= self.min_loss
            or SplitPolicy.should_stop(self, record, depth)
            or self.min_risk > 0 and self.compute_risk(record) <= self.min_risk
        )

    cdef SplitConstraints get_constraints(self, const OpenNode* node) noexcept nogil:
        cdef SplitConstraints constraints = self.constraints
        if self.uses_random_thresholds:
            constraints.seed = node.seed | 1
        return constraints

    cdef int find_candidates(
        self, Workspace* workspace, Py_ssize_t start, Py_ssize_t end, SplitCandidate* candidates
    ) except -1 nogil:
        cdef const OpenNode* node = workspace.scanner.node
        cdef SplitConstraints constraints = self.get_constraints(node)
        cdef Py_ssize_t column
        if self.min_risk > 0 and node.policy_state <= self.min_risk:  # See `assign_missing_rows`.
            for column in range(start, end):
                candidates[column] = make_empty_candidate(column, UNSEEN)
            return 0
        if node.n_rows == 2 and self.tie_break.uses_margin and self.can_skip_two_row_features:
            for column in range(start, end):
                candidates[column].gain = -1
            column = find_best_two_row_column(
                self.tie_break, workspace.scanner.table_view, node, node.path_hash,
                node.rows[0].index, node.rows[1].index, constraints.is_penalized,
            )
            start, end = max(start, column), min(end, column + 1)
        if self.max_features == self.n_features:
            return search_features(&workspace.scanner, &constraints, start, end, candidates)
        # As in scikit-learn, a feature that is constant here consumes a draw, and sampling
        # continues until some feature has a valid split.
        cdef int32_t* unsampled = <int32_t*>reserve_bytes(
            &workspace.policy_scratch.unsampled_columns, end * sizeof(int32_t)
        )
        cdef uint64_t random_state = ~node.seed
        cdef Py_ssize_t index, n_choices, n_unsampled = end, n_draws = 0
        cdef bint has_split = False
        for column in range(end):
            unsampled[column] = <int32_t>column
            candidates[column] = make_empty_candidate(column, UNSEEN)
        while n_unsampled and (n_draws < self.max_features or not has_split):
            n_choices = self.n_features - n_draws if n_draws < self.max_features else n_unsampled
            index = <Py_ssize_t>(next_uniform(&random_state) * n_choices)
            n_draws += 1
            if index < n_unsampled:
                n_unsampled -= 1
                column, unsampled[index] = unsampled[index], unsampled[n_unsampled]
                search_features(&workspace.scanner, &constraints, column, column + 1, candidates)
                has_split |= candidates[column].gain >= 0
        return 0

    cdef int make_split(
        self, Workspace* workspace, const SplitCandidate* candidate, SplitInfo* split
    ) except -1 nogil:
        if candidate.gain < self.min_gain or self.needs_gain and candidate.gain <= 0:
            return 0
        if self.accuracy and has_small_residuals(
            workspace.scanner.targets, workspace.scanner.node, self.accuracy
        ):
            return 0
        SplitPolicy.make_split(self, workspace, candidate, split)
        if self.threshold_goes_right:
            decrement_threshold(&split.condition.threshold, &split.margin)
        return split.candidate.gain >= 0

    cdef int assign_missing_rows(
        self, Workspace* workspace, OpenNode* node, SplitInfo* split, uint8_t* branch_indices
    ) except -1 nogil:
        # `policy_state` bounds the risk that the splits below can remove. A subtree removes at most
        # its root's risk, and each split on a path uses `min_risk` of that.
        if self.min_risk > 0:
            node.policy_state = min(node.policy_state, self.compute_risk(node.record))
            node.policy_state -= self.min_risk
        if not self.constraints.ignores_missing:
            return 0
        cdef int32_t feature = split.condition.feature
        if self.has_missing_values != NULL and not self.has_missing_values[feature] and (
            split.condition.n_levels >= workspace.scanner.table_view.n_levels[feature]
        ):
            return 0
        split.keeps_gain = True
        return assign_by_surrogates(workspace, &self.surrogate_config, node, split, branch_indices)
