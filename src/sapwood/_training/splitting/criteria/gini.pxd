# Gini impurity. Its score and exact gain are those of `squared_error.pxd`.

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t

from sapwood._common.buffers cimport reserve_bytes
from sapwood._common.memory cimport prefetch
from sapwood._training.node cimport NodeRecord, OpenNode, SortedEntry
from sapwood._training.splitting.criteria cimport (
    BINARY_GINI, UNWEIGHTED_GINI, WEIGHTED_GINI, WEIGHTED_SQUARED_ERROR, BlockStatistics,
    ChildState,
)
from sapwood._training.splitting.criteria.class_statistics cimport (
    ClassSummary, bound_class_residual, gather_class_indices, index_present_classes,
)
from sapwood._training.splitting.criteria.squared_error cimport bound_residual_gain
from sapwood._training.splitting.legality cimport mask_invalid_positions
from sapwood._training.splitting.node_targets cimport (
    NodeTargets, NodeTargetsScratch, count_gathered_rows,
)
from sapwood._training.splitting.scanner cimport ScanRange, Scanner, claim_scales, update_max
from sapwood._training.target_data cimport TargetView


cdef inline double compute_gini_loss(ClassSummary summary) noexcept nogil:
    return 2 * summary.pair_products / summary.weight


cdef inline double compute_separable_gini_loss(
    const TargetView* targets, const NodeRecord* record
) noexcept nogil:
    """Return the gain of separating the heaviest class, which no binary split can exceed.

    See Breiman (1996), Some properties of splitting criteria. For two classes it is the whole loss.
    """
    cdef const double* class_weights
    cdef Py_ssize_t k, output, majority, n_outputs = targets.spec.n_outputs
    cdef double other_weight, other_squares, loss = 0
    for output in range(n_outputs):
        class_weights = &record.value[0] + output * targets.n_classes
        majority, other_weight, other_squares = 0, 0, 0
        for k in range(targets.n_classes):
            majority = k if class_weights[k] > class_weights[majority] else majority
        for k in range(targets.n_classes):
            other_weight += class_weights[k] * (k != majority)
        for k in range(targets.n_classes):
            if k != majority and other_weight > 0:
                other_squares += (class_weights[k] / other_weight) ** 2
        loss += (
            class_weights[majority] / record.weight * other_weight * (1 + other_squares) / n_outputs
        )
    return loss


cdef inline uint32_t count_first_class(const OpenNode* node) noexcept nogil:
    """Count the rows of the first of two classes by bisection. Rows must be grouped by class."""
    cdef uint32_t half, n_rows = node.n_rows, last = 0
    while n_rows > 1:
        half = n_rows >> 1
        last += half * (node.rows[last + half].label == node.rows[0].label)
        n_rows -= half
    return last + 1


cdef inline int gather_gini(
    const TargetView* targets, const OpenNode* node, NodeTargetsScratch* scratch,
    NodeTargets* node_targets,
) except -1 nogil:
    """The loss of two classes is twice the squared error of the minority class's indicator."""
    cdef int32_t minority_class = index_present_classes(targets, node, scratch, node_targets)
    if node_targets.spec.n_statistics != 3 or targets.spec.n_outputs > 1 or targets.directions:
        return gather_class_indices(
            targets, node, scratch, node_targets, UNWEIGHTED_GINI, WEIGHTED_GINI, 1
        )
    cdef uint16_t* is_minority
    cdef double* rows
    cdef Py_ssize_t i
    node_targets.spec.n_statistics, node_targets.has_class_weights = 2, False
    node_targets.is_binary, node_targets.minority_class = True, minority_class
    node_targets.is_minority_second = (<uint16_t*>scratch.index_by_class.data)[minority_class] == 2
    node_targets.class_boundary = 2 * count_first_class(node) if node.is_ordered_by_class else 0
    node_targets.totals[1] = node.record.value[minority_class] * node_targets.weight_scale
    node_targets.gain_unit *= 2
    node_targets.loss /= 2
    if node_targets.is_weighted:
        rows = <double*>reserve_bytes(&scratch.row_statistics, 2 * sizeof(double) * node.n_rows)
        node_targets.accumulator_kind, node_targets.row_statistics = WEIGHTED_SQUARED_ERROR, rows
        node_targets.error_bound = 1e-14 * node_targets.loss
        for i in range(node.n_rows):
            rows[2 * i] = node.weights[i] * node_targets.weight_scale
            rows[2 * i + 1] = rows[2 * i] * (node.rows[i].label == minority_class)
        return 0
    is_minority = <uint16_t*>reserve_bytes(&scratch.class_indices, sizeof(uint16_t) * node.n_rows)
    node_targets.accumulator_kind, node_targets.counts_rows = BINARY_GINI, True
    node_targets.class_indices = is_minority
    for i in range(count_gathered_rows(node, node_targets)):
        is_minority[i] = node.rows[i].label == minority_class
    return 0


cdef inline double bound_gini_gain(
    const BlockStatistics* sums, Py_ssize_t n_statistics
) noexcept nogil:
    cdef double residual, squares = 0, inverse_weight = 1 / sums.total[0]
    cdef Py_ssize_t k
    for k in range(1, n_statistics):
        residual = bound_class_residual(sums, k, sums.total[k] * inverse_weight)
        squares += residual * residual
    return bound_residual_gain(sums, squares)


cdef inline double estimate_gini_gain(
    const double* left, const double* class_counts, Py_ssize_t n_classes, double n_rows
) noexcept nogil:
    """Return the gain of a left child with `left[0]` rows, and `left[1 + k]` of class k."""
    cdef double residual, squares = 0
    cdef Py_ssize_t k
    for k in range(n_classes):
        residual = left[1 + k] * n_rows - class_counts[k] * left[0]
        squares += residual * residual
    return squares / (n_rows * left[0] * (n_rows - left[0]))


cdef inline Py_ssize_t count_minority_rows(
    const NodeTargets* node_targets, const SortedEntry* entries, Py_ssize_t n_entries
) noexcept nogil:
    cdef int32_t row_count = 0, boundary = node_targets.class_boundary
    cdef Py_ssize_t i
    if boundary == 0:
        for i in range(n_entries):
            row_count += node_targets.class_indices[entries[i] >> 1]
        return row_count
    prefetch(entries + 512)
    for i in range(n_entries):
        row_count += <int32_t>entries[i] < boundary
    return n_entries - row_count if node_targets.is_minority_second else row_count


cdef inline void sum_grouped_weights(
    const NodeTargets* node_targets, const double* weights, const SortedEntry* entries,
    Py_ssize_t n_entries, double* statistics,
) noexcept nogil:
    """Sum two grouped classes from `weights`, which take half the cache of `row_statistics`."""
    cdef bint is_second = node_targets.is_minority_second
    cdef double[2] is_minority = [not is_second, is_second]
    cdef double[2] total = [0, 0]
    cdef double[2] minority = [0, 0]
    cdef Py_ssize_t i, k
    cdef SortedEntry entry, boundary = node_targets.class_boundary
    for i in range(n_entries >> 1):
        prefetch(entries + 2 * i + 512)
        for k in range(2):
            entry = entries[2 * i + k]
            total[k] += weights[entry >> 1]
            minority[k] += weights[entry >> 1] * is_minority[entry >= boundary]
    if n_entries & 1:
        entry = entries[n_entries - 1]
        total[0] += weights[entry >> 1]
        minority[0] += weights[entry >> 1] * is_minority[entry >= boundary]
    statistics[0], statistics[1] = total[0] + total[1], minority[0] + minority[1]


cdef inline void add_weighted_gini_row(
    const NodeTargets* node_targets, ChildState* child, Py_ssize_t position
) noexcept nogil:
    """Add a row, and keep `child.running_sum` equal to the sum of squared class weights."""
    cdef Py_ssize_t k, output, n_outputs = node_targets.spec.n_outputs
    cdef double previous, weight = node_targets.row_statistics[position]
    child.weight += weight
    for output in range(n_outputs):
        k = node_targets.class_indices[position * n_outputs + output]
        previous = child.statistics[k]
        child.statistics[k] = previous + weight
        child.running_sum += weight * (2 * previous + weight)


cdef inline void fill_gini_scales(Scanner* scanner, const ScanRange* scan_range) noexcept nogil:
    cdef double* scales = scanner.arrays.scales
    cdef double* right_scales = scanner.arrays.right_scales
    cdef double n_left, n_rows = scan_range.n_rows
    cdef int i, n_before = <int>scan_range.n_before, n_entries = <int>scan_range.n_entries
    for i in range(n_entries):
        n_left = n_before + i
        scales[2 * i], scales[2 * i + 1], right_scales[i] = NAN, 1 / n_left, 1 / (n_rows - n_left)
    mask_invalid_positions(scan_range, scales + 1, 2)


cdef inline double estimate_gini_gains(
    Scanner* scanner, const ScanRange* scan_range
) noexcept nogil:
    """An unweighted row changes one count in each child, and so one term of each score."""
    if claim_scales(scanner, scan_range):
        fill_gini_scales(scanner, scan_range)
    cdef const SortedEntry* entries = scan_range.entries
    cdef const uint16_t* class_indices = scanner.node_targets.class_indices
    cdef const double* scales = scanner.arrays.scales
    cdef const double* right_scales = scanner.arrays.right_scales
    cdef double* gains = scanner.arrays.gains
    cdef int64_t* left_counts = scanner.arrays.left_counts
    cdef int64_t* total_counts = scanner.arrays.total_counts
    cdef int64_t left, right, left_squares = 0, right_squares = 0, total_squares = 0
    cdef Py_ssize_t i, k
    for k in range(1, scanner.node_targets.spec.n_statistics):
        left_counts[k] = left = <int64_t>scan_range.left[k]
        total_counts[k] = <int64_t>scan_range.total[k]
        right = total_counts[k] - left
        left_squares += left * left
        right_squares += right * right
        total_squares += total_counts[k] * total_counts[k]
    cdef double gain, best_gain = -INFINITY, parent_score = total_squares / scan_range.total[0]
    for i in range(scan_range.n_entries):
        k = class_indices[entries[i] >> 1]
        left = left_counts[k]
        right = total_counts[k] - left
        left_counts[k] = left + 1
        gain = (
            left_squares * scales[2 * i + (entries[i] & 1)] + right_squares * right_scales[i]
            - parent_score
        )
        left_squares += 2 * left + 1
        right_squares -= 2 * right - 1
        gains[i] = gain
        best_gain = update_max(gain, best_gain)
    return best_gain
