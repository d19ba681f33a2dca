# What the regression criteria that predict a mean share: moments, and weighted sums of targets.

from libc.math cimport fabs, sqrt

from sapwood._common.buffers cimport reserve_bytes
from sapwood._training.node cimport NodeRecord, NodeRow, OpenNode, SortedEntry, get_row_weight
from sapwood._training.splitting.criteria cimport GENERIC_SUMS, BlockStatistics
from sapwood._training.splitting.node_targets cimport NodeTargets, NodeTargetsScratch
from sapwood._training.target_data cimport TargetView, get_target


cdef struct Moments:
    double total
    double squares
    double absolute_sum  # Zero only if all residuals are, even where their squares underflow.


cdef inline void add_residual(Moments* moments, double residual, double weight) noexcept nogil:
    moments.total += weight * residual
    moments.squares += weight * residual * residual
    moments.absolute_sum += fabs(residual)


cdef inline Moments compute_moments(
    const TargetView* targets, const OpenNode* node, Py_ssize_t output, double center
) noexcept nogil:
    cdef Moments even = Moments(0, 0, 0), odd = Moments(0, 0, 0)
    cdef const NodeRow* rows = node.rows
    cdef Py_ssize_t i, n_pairs = node.n_rows >> 1 if output == 0 and node.weights == NULL else 0
    for i in range(n_pairs):  # Two independent sums hide the latency of addition.
        add_residual(&even, rows[2 * i].target - center, 1)
        add_residual(&odd, rows[2 * i + 1].target - center, 1)
    for i in range(2 * n_pairs, node.n_rows):
        add_residual(&even, get_target(targets, &rows[i], output) - center, get_row_weight(node, i))
    return Moments(
        even.total + odd.total, even.squares + odd.squares, even.absolute_sum + odd.absolute_sum
    )


cdef inline double summarize_mean(
    const TargetView* targets, const OpenNode* node, Py_ssize_t output
) noexcept nogil:
    """Store the mean of `output`, open the record if it varies, and return its squared error."""
    cdef NodeRecord* record = node.record
    cdef double center = get_target(targets, node.rows, output)
    cdef Moments moments = compute_moments(targets, node, output, center)
    record.value[output] = center
    if moments.absolute_sum == 0:
        return 0.0
    cdef double shift = moments.total / record.weight
    if moments.total * shift > 0.97 * moments.squares:  # The subtraction below would cancel.
        center += shift
        moments = compute_moments(targets, node, output, center)
        shift = moments.total / record.weight
    record.is_open, record.value[output] = True, center + shift
    return max(moments.squares - moments.total * shift, 0.0)


cdef inline double* gather_weighted_targets(
    const TargetView* targets, const OpenNode* node, NodeTargetsScratch* scratch,
    NodeTargets* node_targets, bint is_centered,
) except NULL nogil:
    """Lay out rows for GENERIC_SUMS, and return them so that the caller adds extra statistics.

    If `is_centered`, the node's value is subtracted from each target.
    """
    cdef Py_ssize_t i, output, n_outputs = targets.spec.n_outputs
    cdef Py_ssize_t n_statistics = 1 + n_outputs + targets.spec.n_extra_statistics
    cdef double center, product, total
    cdef double* rows = <double*>reserve_bytes(
        &scratch.row_statistics, node.n_rows * n_statistics * sizeof(double)
    )
    node_targets.accumulator_kind, node_targets.row_statistics = GENERIC_SUMS, rows
    node_targets.spec.n_statistics = n_statistics
    node_targets.center = node.record.value[0] if is_centered else 0.0
    node_targets.error_bound = 1e-14 * node_targets.loss
    for i in range(node.n_rows):
        rows[i * n_statistics] = get_row_weight(node, i) * node_targets.weight_scale
    for output in range(n_outputs):
        center, total = node.record.value[output] if is_centered else 0.0, 0
        for i in range(node.n_rows):
            product = rows[i * n_statistics] * (get_target(targets, &node.rows[i], output) - center)
            rows[i * n_statistics + 1 + output] = product
            total += product
        node_targets.totals[1 + output] = total
        if is_centered:  # A value that rounding or a constraint has moved leaves an offset.
            node_targets.error_bound += 1e-14 * total * (total / node_targets.totals[0])
    return rows


cdef inline double sum_weighted_targets(
    const NodeTargets* node_targets, const SortedEntry* entries, Py_ssize_t n_entries,
    double* statistics,
) noexcept nogil:
    """Fill `statistics` for GENERIC_SUMS, and return the weighted sum of absolute residuals."""
    cdef Py_ssize_t i, k, n_statistics = node_targets.spec.n_statistics
    cdef const double* rows = node_targets.row_statistics
    cdef const double* row
    cdef double weight, total, mean, absolute_sum = 0
    for k in range(1, n_statistics):
        weight, total, mean = 0, 0, node_targets.totals[k] / node_targets.totals[0]
        for i in range(n_entries):
            row = rows + (entries[i] >> 1) * n_statistics
            weight += row[0]
            total += row[k]
            absolute_sum += fabs(row[k] - row[0] * mean)
        statistics[0], statistics[k] = weight, total
    return absolute_sum


cdef inline double compute_middle_residual(
    const BlockStatistics* sums, Py_ssize_t k
) noexcept nogil:
    """Return the left child's residual sum in statistic k if it has half of the block's sums."""
    cdef double mean = sums.total[k] * (1 / sums.total[0])
    return sums.left[k] + sums.block[k] / 2 - mean * (sums.left[0] + sums.block[0] / 2)


cdef inline double bound_residual_change(
    const NodeTargets* node_targets, const BlockStatistics* sums, Py_ssize_t n_statistics,
    bint is_generic,
) noexcept nogil:
    """Bound the distance, over all outputs, of the residual sums from their middle values.

    `sums.absolute_sum` is about the node's mean if `is_generic`, and about 0 otherwise.
    """
    cdef double mean_shift, change = sums.absolute_sum
    cdef Py_ssize_t k
    for k in range(1, n_statistics):
        mean_shift = sums.total[k] * (1 / sums.total[0])
        if is_generic:
            mean_shift -= node_targets.totals[k] / node_targets.totals[0]
        change += fabs(mean_shift) * sums.block[0]
    return change / 2


cdef inline double bound_residual_rounding(
    const NodeTargets* node_targets, const BlockStatistics* sums
) noexcept nogil:
    return 1e-13 * (sqrt(sums.total[0] * node_targets.loss) + fabs(sums.total[1]))
