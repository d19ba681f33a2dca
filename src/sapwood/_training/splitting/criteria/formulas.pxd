# Dispatch each operation of a criterion to its file. Nothing else tests a `CriterionKind`.
#
# A new criterion needs a branch in `configure_criterion` and `gather_targets`. For classes it
# also needs one in `compute_class_loss`, and for regression in `summarize_output` and
# `compute_score`. The other operations have defaults that are correct for any criterion.

from libc.math cimport INFINITY, M_LOG2E, NAN

from sapwood._common.buffers cimport ByteBuffer
from sapwood._training.node cimport NodeRecord, OpenNode
from sapwood._training.splitting.criteria cimport (
    ABSOLUTE_ERROR, DEVIATION, ENTROPY, GINI, GOODMAN_KRUSKAL, PAL, POISSON, SQUARED_ERROR,
    BlockStatistics, CriterionKind, CriterionSpec,
)
from sapwood._training.splitting.criteria.absolute_error cimport (
    gather_absolute_error, summarize_median,
)
from sapwood._training.splitting.criteria.class_statistics cimport (
    ClassSummary, gather_generic_classes, summarize_classes,
)
from sapwood._training.splitting.criteria.deviation cimport (
    bound_deviation_gain, compute_deviation_loss, configure_deviation,
    convert_to_deviation_fraction, estimate_deviation_gains, gather_deviation, summarize_deviation,
)
from sapwood._training.splitting.criteria.divergence cimport compute_gain_in_nats, score_in_bits
from sapwood._training.splitting.criteria.entropy cimport (
    bound_entropy_gain, compute_entropy_loss, compute_separable_entropy_loss, configure_entropy,
    gather_entropy,
)
from sapwood._training.splitting.criteria.gini cimport (
    bound_gini_gain, compute_gini_loss, compute_separable_gini_loss, gather_gini,
)
from sapwood._training.splitting.criteria.goodman_kruskal cimport compute_goodman_kruskal_loss
from sapwood._training.splitting.criteria.mean_statistics cimport summarize_mean
from sapwood._training.splitting.criteria.pal cimport compute_pal_loss
from sapwood._training.splitting.criteria.poisson cimport (
    bound_poisson_gain, compute_pearson_term, configure_poisson, gather_poisson,
    is_valid_poisson_child, score_poisson, summarize_poisson,
)
from sapwood._training.splitting.criteria.squared_error cimport (
    bound_squared_error_gain, compute_squared_error_gain, configure_squared_error,
    gather_squared_error, score_squared_error,
)
from sapwood._training.splitting.node_targets cimport NodeTargets, NodeTargetsScratch
from sapwood._training.splitting.scanner cimport ScanRange, Scanner, add_statistics
from sapwood._training.target_data cimport TargetView


cdef inline int configure_criterion(CriterionSpec* spec, str accumulator) except -1:
    """Set the kind and flags of a zeroed `spec` from the `accumulator` of a `Criterion`."""
    if accumulator == "gini":
        spec.criterion = GINI
    elif accumulator == "entropy":
        configure_entropy(spec)
    elif accumulator == "pal":
        spec.criterion = PAL
    elif accumulator == "goodman_kruskal":
        spec.criterion = GOODMAN_KRUSKAL
    elif accumulator == "squared_error":
        configure_squared_error(spec)
    elif accumulator == "poisson":
        configure_poisson(spec)
    elif accumulator == "deviation":
        configure_deviation(spec)
    elif accumulator == "absolute_error":
        spec.criterion = ABSOLUTE_ERROR
    else:
        raise NotImplementedError("configure_criterion has no branch for " + accumulator)
    return 0


cdef inline int gather_targets(
    const TargetView* targets, const OpenNode* node, NodeTargetsScratch* scratch,
    NodeTargets* node_targets,
) except -1 nogil:
    """Select the accumulator of `node`, and lay out its targets and totals for it."""
    cdef CriterionKind criterion = targets.spec.criterion
    if criterion == SQUARED_ERROR:
        return gather_squared_error(targets, node, scratch, node_targets)
    if criterion == GINI:
        return gather_gini(targets, node, scratch, node_targets)
    if criterion == ENTROPY:
        return gather_entropy(targets, node, scratch, node_targets)
    if criterion == PAL or criterion == GOODMAN_KRUSKAL:
        return gather_generic_classes(targets, node, scratch, node_targets)
    if criterion == POISSON:
        return gather_poisson(targets, node, scratch, node_targets)
    if criterion == DEVIATION:
        return gather_deviation(targets, node, scratch, node_targets)
    if criterion == ABSOLUTE_ERROR:
        return gather_absolute_error(targets, node, scratch, node_targets)
    raise NotImplementedError("gather_targets has no branch for this criterion.")


cdef inline double compute_class_loss(
    CriterionKind criterion, const double* class_weights, Py_ssize_t n_classes
) noexcept nogil:
    """Return the loss of one output. It is exactly 0 for one class, and accurate near that."""
    cdef ClassSummary summary = summarize_classes(class_weights, n_classes)
    if summary.minority_weight == 0:
        return 0.0
    if criterion == GINI:
        return compute_gini_loss(summary)
    if criterion == ENTROPY:
        return compute_entropy_loss(class_weights, n_classes, summary)
    if criterion == PAL:
        return compute_pal_loss(class_weights, n_classes, summary)
    if criterion == GOODMAN_KRUSKAL:
        return compute_goodman_kruskal_loss(summary)
    return NAN


cdef inline double summarize_output(
    const TargetView* targets, const OpenNode* node, Py_ssize_t output, ByteBuffer* scratch
) except? -1 nogil:
    """Store a regression output's value, open the record if it varies, and return its loss."""
    if targets.spec.criterion == SQUARED_ERROR:
        return summarize_mean(targets, node, output)
    if targets.spec.criterion == POISSON:
        return summarize_poisson(targets, node, output)
    if targets.spec.criterion == DEVIATION:
        return summarize_deviation(targets, node, output)
    if targets.spec.criterion == ABSOLUTE_ERROR:
        return summarize_median(targets, node, output, scratch)
    raise NotImplementedError("summarize_output has no branch for this criterion.")


cdef inline double compute_score(
    const CriterionSpec* spec, const double* statistics
) noexcept nogil:
    if spec.criterion == GINI or spec.criterion == SQUARED_ERROR:
        return score_squared_error(statistics, spec.n_statistics)
    if spec.criterion == ENTROPY:
        return score_in_bits(statistics, spec.n_statistics)
    if spec.criterion == POISSON:
        return score_poisson(statistics, spec.n_statistics)
    if spec.criterion == DEVIATION:
        return -compute_deviation_loss(statistics, spec.exponent)
    return -compute_class_loss(spec.criterion, statistics + 1, spec.n_statistics - 1)


cdef inline double compute_gain(
    const Scanner* scanner, const double* left, const double* right
) noexcept nogil:
    """Return the exact gain. A formula that does not cancel gives nearly full precision."""
    cdef const CriterionSpec* spec = &scanner.node_targets.spec
    if spec.criterion == GINI or spec.criterion == SQUARED_ERROR:
        return compute_squared_error_gain(left, right, spec.n_statistics)
    if spec.criterion == ENTROPY:
        return compute_gain_in_nats(left, right, spec.n_statistics) * M_LOG2E
    if spec.criterion == POISSON:
        return compute_gain_in_nats(left, right, spec.n_statistics)
    cdef double* parent = scanner.arrays.parent_statistics
    add_statistics(left, right, parent, spec.n_statistics)
    return compute_score(spec, left) + compute_score(spec, right) - compute_score(spec, parent)


cdef inline bint is_valid_child(const CriterionSpec* spec, const double* statistics) noexcept nogil:
    return spec.criterion != POISSON or is_valid_poisson_child(statistics, spec.n_statistics)


cdef inline double bound_generic_gain(
    const NodeTargets* node_targets, const BlockStatistics* sums
) noexcept nogil:
    cdef CriterionKind criterion = node_targets.spec.criterion
    cdef Py_ssize_t n_statistics = node_targets.spec.n_statistics
    if criterion == SQUARED_ERROR:
        return bound_squared_error_gain(node_targets, sums, n_statistics, True, True)
    if criterion == POISSON:
        return bound_poisson_gain(node_targets, sums)
    if criterion == GINI:
        return bound_gini_gain(sums, n_statistics)
    if criterion == ENTROPY:
        return bound_entropy_gain(sums, n_statistics)
    if criterion == DEVIATION:
        return bound_deviation_gain(node_targets, sums)
    return INFINITY


cdef inline bint try_batched_estimates(
    Scanner* scanner, const ScanRange* scan_range, double* best_gain
) noexcept nogil:
    """Run the criterion's own `estimate_gains` for GENERIC_SUMS; return False if it has none."""
    if scanner.node_targets.spec.criterion != DEVIATION:
        return False
    best_gain[0] = estimate_deviation_gains(scanner, scan_range)
    return True


cdef inline double compute_separable_loss(
    const TargetView* targets, const NodeRecord* record
) noexcept nogil:
    """Return the loss of which k random levels explain (k - 1) / (n - 1) in one binary split.

    A split separates classes along one direction only. With many classes, a level penalty on the
    loss of all directions would exceed every possible gain, even that of a perfect predictor.
    """
    if targets.spec.criterion == ENTROPY:
        return compute_separable_entropy_loss(record)
    if targets.spec.criterion == GINI:
        return compute_separable_gini_loss(targets, record)
    return record.impurity * record.weight


cdef inline double compute_chance_variance(
    const CriterionSpec* spec, double squared_residual, double value
) noexcept nogil:
    """Return a row's contribution to the gain of random levels."""
    if spec.criterion == POISSON:
        return compute_pearson_term(squared_residual, value)
    return squared_residual


cdef inline double convert_variance_fraction(
    const CriterionSpec* spec, double fraction
) noexcept nogil:
    """Return the fraction of the loss removed by a split that explains `fraction` of variance."""
    if spec.criterion == DEVIATION:
        return convert_to_deviation_fraction(fraction, spec.exponent)
    return fraction
