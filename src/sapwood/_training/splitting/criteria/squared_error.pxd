# Squared error. Gini impurity is the squared error of class indicators, so it uses these too.
#
# With weights l and r in the children, and a left residual sum d, the gain is d² (1/l + 1/r).

from libc.math cimport INFINITY, NAN, fabs, sqrt
from libc.stdint cimport int64_t, uint16_t

from sapwood._common.buffers cimport reserve_bytes
from sapwood._common.memory cimport prefetch
from sapwood._training.histogram cimport FixedPointSum, Histogram, decode_count, get_bin_sums
from sapwood._training.node cimport OpenNode, SortedEntry
from sapwood._training.splitting.criteria cimport (
    SQUARED_ERROR, UNWEIGHTED_SQUARED_ERROR, WEIGHTED_SQUARED_ERROR, BinaryGini, BlockStatistics,
    ChildState, CriterionSpec, SquaredError,
)
from sapwood._training.splitting.criteria.mean_statistics cimport (
    bound_residual_change, bound_residual_rounding, compute_middle_residual,
    gather_weighted_targets,
)
from sapwood._training.splitting.legality cimport is_valid_position, mask_invalid_positions
from sapwood._training.splitting.node_targets cimport (
    NodeTargets, NodeTargetsScratch, count_gathered_rows,
)
from sapwood._training.splitting.scanner cimport ScanRange, Scanner, claim_scales, update_max
from sapwood._training.target_data cimport TargetView

ctypedef fused SingleSum:
    SquaredError
    BinaryGini


cdef inline void configure_squared_error(CriterionSpec* spec) noexcept nogil:
    spec.criterion = SQUARED_ERROR
    spec.has_signed_statistics = spec.supports_small_subtree = True


cdef inline int gather_squared_error(
    const TargetView* targets, const OpenNode* node, NodeTargetsScratch* scratch,
    NodeTargets* node_targets,
) except -1 nogil:
    cdef bint is_generic = targets.spec.n_outputs > 1 or targets.directions != NULL
    if is_generic or node_targets.is_weighted:
        gather_weighted_targets(targets, node, scratch, node_targets, True)
        node_targets.has_costly_estimates = is_generic
        if not is_generic:
            node_targets.accumulator_kind = WEIGHTED_SQUARED_ERROR
        return 0
    cdef double* residuals = <double*>reserve_bytes(
        &scratch.row_statistics, node.n_rows * sizeof(double)
    )
    cdef double residual, center = node.record.value[0], total = 0, max_residual = 0
    cdef Py_ssize_t i
    for i in range(count_gathered_rows(node, node_targets)):
        residuals[i] = residual = node.rows[i].target - center
        total += residual
        max_residual = update_max(max_residual, fabs(residual))
    node_targets.accumulator_kind, node_targets.counts_rows = UNWEIGHTED_SQUARED_ERROR, True
    node_targets.row_statistics, node_targets.spec.n_statistics = residuals, 2
    node_targets.center, node_targets.max_residual = center, max_residual
    node_targets.totals[1] = total
    return 0


cdef inline double score_squared_error(
    const double* statistics, Py_ssize_t n_statistics
) noexcept nogil:
    cdef double squares = 0
    cdef Py_ssize_t k
    for k in range(1, n_statistics):
        squares += statistics[k] * statistics[k]
    return squares / statistics[0]


cdef inline double compute_squared_error_gain(
    const double* left, const double* right, Py_ssize_t n_statistics
) noexcept nogil:
    cdef double mean_difference, squares = 0
    cdef Py_ssize_t k
    for k in range(1, n_statistics):
        mean_difference = (left[k] * right[0] - right[k] * left[0]) / left[0] / right[0]
        squares += mean_difference * mean_difference
    return squares * (left[0] / (left[0] + right[0]) * right[0])


cdef inline double compute_gain_per_row(
    double residual, double n_left, double n_rows
) noexcept nogil:
    return residual * residual / (n_left * (n_rows - n_left))


cdef inline double bound_residual_gain(const BlockStatistics* sums, double squares) noexcept nogil:
    """Bound the gain within a block, given a bound on the squared left residual sum."""
    return squares * sums.total[0] / sums.min_weight_product


cdef inline double bound_squared_error_gain(
    const NodeTargets* node_targets, const BlockStatistics* sums, Py_ssize_t n_statistics,
    bint is_generic, bint is_weighted,
) noexcept nogil:
    cdef double change = bound_residual_change(node_targets, sums, n_statistics, is_generic)
    cdef double residual, squares = 0
    cdef Py_ssize_t k
    if is_weighted:
        change += bound_residual_rounding(node_targets, sums)
    for k in range(1, n_statistics):
        residual = compute_middle_residual(sums, k)
        squares += residual * residual
    residual = sqrt(squares) + change
    return bound_residual_gain(sums, residual * residual)


cdef inline double compute_max_residual_gain(const Scanner* scanner) noexcept nogil:
    """Return the gain of the best split by the target itself, which no feature can exceed."""
    cdef const double* residuals = scanner.node_targets.row_statistics
    cdef double total, n_left, best_gain = 0, n_rows = scanner.node.n_rows
    cdef Py_ssize_t i, j
    for i in range(scanner.node.n_rows):
        total = n_left = 0
        for j in range(scanner.node.n_rows):
            total += residuals[j] * (residuals[j] < residuals[i])
            n_left += residuals[j] < residuals[i]
        total -= n_left * scanner.node_targets.totals[1] / n_rows
        best_gain = update_max(compute_gain_per_row(total, n_left, n_rows), best_gain)
    return best_gain * n_rows


cdef inline double bound_fixed_point_gain(
    const Histogram* histogram, const ScanRange* scan_range, int64_t total, FixedPointSum left
) noexcept nogil:
    """Bound a histogram's gain in units of the high words. `left` precedes the first bin."""
    cdef const FixedPointSum* sums = get_bin_sums(histogram)
    cdef double n_rows = scan_range.n_rows, mean = total / n_rows, best_gain = 0, residual, n_left
    cdef double error_bound = 2 * n_rows + 8192  # For the low words, and for rounding the high.
    cdef Py_ssize_t bin_index
    for bin_index in range(histogram.n_values - histogram.has_missing):
        left = FixedPointSum(left.high + sums[bin_index].high, left.low + sums[bin_index].low)
        if is_valid_position(scan_range, decode_count(left, histogram.scale)):
            n_left = decode_count(left, histogram.scale)
            residual = fabs(left.high - n_left * mean) + error_bound
            best_gain = update_max(compute_gain_per_row(residual, n_left, n_rows), best_gain)
    return best_gain * n_rows


cdef inline double sum_residuals(
    const double* residuals, const SortedEntry* entries, Py_ssize_t n_entries, double* statistics
) noexcept nogil:
    """Fill `statistics` for unweighted rows, and return the sum of absolute residuals."""
    # Four independent sums hide the latency of addition.
    cdef double[4] totals = [0, 0, 0, 0]
    cdef double[4] magnitudes = [0, 0, 0, 0]
    cdef Py_ssize_t i, k, n_groups = n_entries >> 2
    for i in range(n_groups):
        prefetch(entries + 4 * i + 512)
        for k in range(4):
            totals[k] += residuals[entries[4 * i + k] >> 1]
            magnitudes[k] += fabs(residuals[entries[4 * i + k] >> 1])
    statistics[0], statistics[1] = n_entries, (totals[0] + totals[1]) + (totals[2] + totals[3])
    cdef double absolute_sum = (magnitudes[0] + magnitudes[1]) + (magnitudes[2] + magnitudes[3])
    for i in range(4 * n_groups, n_entries):
        statistics[1] += residuals[entries[i] >> 1]
        absolute_sum += fabs(residuals[entries[i] >> 1])
    return absolute_sum


cdef inline double sum_weighted_residuals(
    const double* rows, const SortedEntry* entries, Py_ssize_t n_entries, double* statistics
) noexcept nogil:
    """Fill `statistics` for WEIGHTED_SQUARED_ERROR, and return the sum of absolute residuals."""
    cdef const double* row
    cdef double weight = 0, total = 0, absolute_sum = 0
    cdef Py_ssize_t i
    for i in range(n_entries):
        row = rows + (entries[i] & ~1U)
        weight += row[0]
        total += row[1]
        absolute_sum += fabs(row[1])
    statistics[0], statistics[1] = weight, total
    return absolute_sum


cdef inline void add_weighted_residual(
    const NodeTargets* node_targets, ChildState* child, Py_ssize_t position
) noexcept nogil:
    child.weight += node_targets.row_statistics[2 * position]
    child.running_sum += node_targets.row_statistics[2 * position + 1]


cdef inline void fill_residual_scales(Scanner* scanner, const ScanRange* scan_range) noexcept nogil:
    cdef double* scales = scanner.arrays.scales
    cdef double n_left, n_rows = scan_range.n_rows
    cdef int i, n_before = <int>scan_range.n_before, n_entries = <int>scan_range.n_entries
    for i in range(n_entries):
        n_left = n_before + i
        scales[2 * i], scales[2 * i + 1] = NAN, n_rows / (n_left * (n_rows - n_left))
    mask_invalid_positions(scan_range, scales + 1, 2)


cdef inline double estimate_residual_gains(
    SingleSum* accumulator, Scanner* scanner, const ScanRange* scan_range
) noexcept nogil:
    """Estimate the gains of one unweighted output from the running sum of its residuals."""
    if claim_scales(scanner, scan_range):
        fill_residual_scales(scanner, scan_range)
    cdef const SortedEntry* entries = scan_range.entries
    cdef const double* residuals = scanner.node_targets.row_statistics
    cdef const uint16_t* is_minority = scanner.node_targets.class_indices
    cdef const double* scales = scanner.arrays.scales
    cdef const double* total = scan_range.total
    cdef double* gains = scanner.arrays.gains
    cdef double gain, best_gain = -INFINITY, mean = total[1] / total[0], residual = 0
    cdef double[2] class_residuals = [-mean, 1 - mean]
    cdef Py_ssize_t i
    if scan_range.n_before:
        residual = (scan_range.left[1] * total[0] - total[1] * scan_range.left[0]) / total[0]
    for i in range(scan_range.n_entries):
        gains[i] = gain = residual * residual * scales[2 * i + (entries[i] & 1)]
        best_gain = update_max(gain, best_gain)
        if SingleSum is BinaryGini:
            residual += class_residuals[is_minority[entries[i] >> 1]]
        else:
            residual += residuals[entries[i] >> 1] - mean
    return best_gain
