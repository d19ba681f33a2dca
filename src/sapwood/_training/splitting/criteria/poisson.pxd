# Half the Poisson deviance. Its statistics are not centered, and its exact gain is that of
# `divergence.pxd`.

from libc.math cimport INFINITY, M_LOG2E, fabs, log2

from sapwood._training.node cimport OpenNode, get_row_weight
from sapwood._training.splitting.criteria cimport POISSON, BlockStatistics, CriterionSpec
from sapwood._training.splitting.criteria.divergence cimport (
    bound_divergence, compute_divergence, score_in_bits,
)
from sapwood._training.splitting.criteria.mean_statistics cimport (
    bound_residual_change, bound_residual_rounding, compute_middle_residual,
    gather_weighted_targets, summarize_mean,
)
from sapwood._training.splitting.node_targets cimport NodeTargets, NodeTargetsScratch
from sapwood._training.target_data cimport TargetView, get_target


cdef inline void configure_poisson(CriterionSpec* spec) noexcept nogil:
    spec.criterion, spec.has_chance_variance = POISSON, True


cdef inline double summarize_poisson(
    const TargetView* targets, const OpenNode* node, Py_ssize_t output
) noexcept nogil:
    summarize_mean(targets, node, output)
    cdef double target, loss = 0, mean = node.record.value[output]
    cdef Py_ssize_t i
    for i in range(node.n_rows if node.record.is_open else 0):
        target = get_target(targets, &node.rows[i], output)
        loss += get_row_weight(node, i) * compute_divergence(target, mean, target - mean)
    return loss


cdef inline int gather_poisson(
    const TargetView* targets, const OpenNode* node, NodeTargetsScratch* scratch,
    NodeTargets* node_targets,
) except -1 nogil:
    gather_weighted_targets(targets, node, scratch, node_targets, False)
    cdef const double* totals = node_targets.totals
    cdef Py_ssize_t k
    node_targets.has_costly_estimates = True
    for k in range(1, node_targets.spec.n_statistics):
        if totals[k] > 0:
            node_targets.error_bound += 1e-14 * totals[k] * (4 + fabs(log2(totals[k] / totals[0])))
    return 0


cdef inline double score_poisson(const double* statistics, Py_ssize_t n_statistics) noexcept nogil:
    return score_in_bits(statistics, n_statistics) / M_LOG2E


cdef inline bint is_valid_poisson_child(
    const double* statistics, Py_ssize_t n_statistics
) noexcept nogil:
    """A mean of 0 would give any positive count an infinite deviance."""
    cdef Py_ssize_t k
    for k in range(1, n_statistics):
        if statistics[k] <= 0:
            return False
    return True


cdef inline double bound_poisson_gain(
    const NodeTargets* node_targets, const BlockStatistics* sums
) noexcept nogil:
    cdef Py_ssize_t k, n_statistics = node_targets.spec.n_statistics
    cdef double bound = 0, change = bound_residual_change(node_targets, sums, n_statistics, True)
    change += bound_residual_rounding(node_targets, sums)
    for k in range(1, n_statistics):
        bound += bound_divergence(
            sums, k, sums.total[k] * (1 / sums.total[0]),
            fabs(compute_middle_residual(sums, k)) + change,
        )
    return bound if bound == bound else INFINITY


cdef inline double compute_pearson_term(double squared_residual, double mean) noexcept nogil:
    """Return half a row's term of Pearson's statistic, which the gains of random levels follow."""
    return squared_residual / (2 * mean) if squared_residual > 0 else squared_residual
