# Shannon entropy, in bits. Its score and exact gain are those of `divergence.pxd`.

from libc.math cimport INFINITY, M_LOG2E, NAN, fabs, log1p, log2
from libc.stdint cimport int64_t, uint16_t
from libc.string cimport memcpy

from sapwood._training.node cimport NodeRecord, OpenNode, SortedEntry
from sapwood._training.splitting.criteria cimport (
    ENTROPY, UNWEIGHTED_ENTROPY, WEIGHTED_ENTROPY, BlockStatistics, CriterionSpec,
)
from sapwood._training.splitting.criteria.class_statistics cimport (
    ClassSummary, bound_class_residual, gather_class_indices, index_present_classes,
)
from sapwood._training.splitting.criteria.divergence cimport bound_divergence
from sapwood._training.splitting.legality cimport mask_invalid_positions
from sapwood._training.splitting.node_targets cimport NodeTargets, NodeTargetsScratch
from sapwood._training.splitting.scanner cimport ScanRange, Scanner, claim_scales, update_max
from sapwood._training.target_data cimport TargetView


cdef inline void configure_entropy(CriterionSpec* spec) noexcept nogil:
    spec.criterion, spec.needs_count_logs = ENTROPY, True


cdef inline double compute_entropy_loss(
    const double* class_weights, Py_ssize_t n_classes, ClassSummary summary
) noexcept nogil:
    cdef double fraction, other_fraction, loss = 0
    cdef Py_ssize_t k
    for k in range(n_classes):
        if class_weights[k] > 0:
            fraction = class_weights[k] / summary.weight
            if fraction > 0.75:  # Rounding in `fraction` would dominate its logarithm.
                other_fraction = summary.minority_weight / summary.weight
                loss -= class_weights[k] * log1p(-other_fraction) * M_LOG2E
            else:
                loss -= class_weights[k] * log2(fraction)
    return loss


cdef inline double compute_separable_entropy_loss(const NodeRecord* record) noexcept nogil:
    """A split gains at most one bit a row. By Wilks' theorem, each random level gains half a nat,
    however low the node's entropy.
    """
    return min(max(record.impurity * record.weight, record.weight * M_LOG2E / 2), record.weight)


cdef inline int gather_entropy(
    const TargetView* targets, const OpenNode* node, NodeTargetsScratch* scratch,
    NodeTargets* node_targets,
) except -1 nogil:
    index_present_classes(targets, node, scratch, node_targets)
    gather_class_indices(
        targets, node, scratch, node_targets, UNWEIGHTED_ENTROPY, WEIGHTED_ENTROPY,
        4 * (4 + fabs(log2(node_targets.totals[0]))),
    )
    node_targets.uses_count_logs = node_targets.counts_rows
    return 0


cdef inline double bound_entropy_gain(
    const BlockStatistics* sums, Py_ssize_t n_statistics
) noexcept nogil:
    cdef double fraction, bound = 0, inverse_weight = 1 / sums.total[0]
    cdef Py_ssize_t k
    for k in range(1, n_statistics):
        fraction = sums.total[k] * inverse_weight
        if fraction > 0:
            bound += bound_divergence(sums, k, fraction, bound_class_residual(sums, k, fraction))
    return bound * M_LOG2E if bound == bound else INFINITY


cdef inline double estimate_entropy_gain(
    const Scanner* scanner, const double* left, const double* class_counts, Py_ssize_t n_classes,
    double n_rows,
) noexcept nogil:
    """Return the gain of a left child with `left[0]` rows, and `left[1 + k]` of class k."""
    cdef const double* logs = scanner.targets.count_logs
    cdef double total = 0
    cdef Py_ssize_t k
    for k in range(n_classes):
        total += logs[<int>left[1 + k]] + logs[<int>(class_counts[k] - left[1 + k])]
    return total + (scanner.node_targets.loss - logs[<int>left[0]] - logs[<int>(n_rows - left[0])])


cdef inline void fill_entropy_scales(Scanner* scanner, const ScanRange* scan_range) noexcept nogil:
    cdef double* scales = scanner.arrays.scales
    cdef const double* logs = scanner.targets.count_logs
    cdef int i, n_before = <int>scan_range.n_before, n_entries = <int>scan_range.n_entries
    for i in range(n_entries):
        scales[2 * i] = NAN
        scales[2 * i + 1] = logs[n_before + i] + logs[scan_range.n_rows - n_before - i]
    mask_invalid_positions(scan_range, scales + 1, 2)


cdef inline double estimate_entropy_gains(
    Scanner* scanner, const ScanRange* scan_range
) noexcept nogil:
    """An unweighted row changes one count in each child, and so one term of each score."""
    if claim_scales(scanner, scan_range):
        fill_entropy_scales(scanner, scan_range)
    cdef const SortedEntry* entries = scan_range.entries
    cdef const uint16_t* class_indices = scanner.node_targets.class_indices
    cdef const double* scales = scanner.arrays.scales
    cdef const double* logs = scanner.targets.count_logs
    cdef double* gains = scanner.arrays.gains
    cdef int64_t* left_counts = scanner.arrays.left_counts
    cdef int64_t* total_counts = scanner.arrays.total_counts
    cdef int64_t left, right
    cdef double gain, best_gain = -INFINITY, initial_score = 0, score_change = 0
    cdef Py_ssize_t i, k
    for k in range(1, scanner.node_targets.spec.n_statistics):
        left_counts[k] = left = <int64_t>scan_range.left[k]
        total_counts[k] = <int64_t>scan_range.total[k]
        initial_score += logs[left] + logs[total_counts[k] - left] - logs[total_counts[k]]
    initial_score += logs[scan_range.n_rows]
    for i in range(scan_range.n_entries):
        k = class_indices[entries[i] >> 1]
        left = left_counts[k]
        right = total_counts[k] - left
        left_counts[k] = left + 1
        gain = initial_score - scales[2 * i + (entries[i] & 1)] + score_change
        score_change += (logs[left + 1] - logs[left]) - (logs[right] - logs[right - 1])
        gains[i] = gain
        best_gain = update_max(gain, best_gain)
    return best_gain


cdef inline double score_weighted_entropy_children(
    Scanner* scanner, const ScanRange* scan_range
) noexcept nogil:
    """Do what `score_children` does, with the logarithms of all positions taken in one call."""
    cdef const NodeTargets* node_targets = scanner.node_targets
    cdef const SortedEntry* entries = scan_range.entries
    cdef const double* weights = node_targets.row_statistics
    cdef const uint16_t* class_indices
    cdef Py_ssize_t i, j, k, output, n_entries = scan_range.n_entries
    cdef Py_ssize_t n_statistics = node_targets.spec.n_statistics
    cdef Py_ssize_t n_outputs = node_targets.spec.n_outputs
    cdef double* left_scores = scanner.arrays.gains
    cdef double* right_scores = scanner.arrays.right_scores
    cdef double* left_sums = scanner.arrays.left_statistics
    cdef double* right_sums = scanner.arrays.right_statistics
    # The arguments of each call of `apply_x_log2_x` are contiguous.
    cdef double* left_terms = scanner.arrays.child_terms  # By entry.
    cdef double* right_terms = left_terms + n_entries
    cdef double* left_logs = scanner.arrays.class_terms  # By statistic.
    cdef double* right_logs = left_logs + n_statistics
    cdef double* total_logs = right_logs + n_statistics
    cdef double left = scan_range.left[0], right = scan_range.right[0], parent_score
    cdef double[2] factor_by_run_start = [NAN, -n_outputs]
    for i in range(n_entries):
        j = n_entries - 1 - i
        right += weights[entries[j] >> 1]
        scanner.arrays.left_weights[i], scanner.arrays.right_weights[j] = left, right
        left += weights[entries[i] >> 1]
    memcpy(left_terms, scanner.arrays.left_weights, n_entries * sizeof(double))
    memcpy(right_terms, scanner.arrays.right_weights, n_entries * sizeof(double))
    scanner.apply_x_log2_x(left_terms, 2 * n_entries)
    for i in range(n_entries):
        left_scores[i] = factor_by_run_start[entries[i] & 1] * left_terms[i]
        right_scores[i] = -n_outputs * right_terms[i]
    for k in range(n_statistics):
        left_sums[k] = left_logs[k] = scan_range.left[k]
        right_sums[k] = right_logs[k] = scan_range.right[k]
        total_logs[k] = scan_range.total[k]
    scanner.apply_x_log2_x(left_logs, 3 * n_statistics)
    left, right, parent_score = 0, 0, -n_outputs * total_logs[0]
    for k in range(1, n_statistics):
        left, right = left + left_logs[k], right + right_logs[k]
        parent_score += total_logs[k]
    for output in range(n_outputs):
        class_indices = node_targets.class_indices + output
        for i in range(n_entries):
            j = n_entries - 1 - i
            k = class_indices[(entries[i] >> 1) * n_outputs]
            left_sums[k] = left_terms[i] = left_sums[k] + weights[entries[i] >> 1]
            k = class_indices[(entries[j] >> 1) * n_outputs]
            right_sums[k] = right_terms[j] = right_sums[k] + weights[entries[j] >> 1]
        scanner.apply_x_log2_x(left_terms, 2 * n_entries)
        for i in range(n_entries):
            j = n_entries - 1 - i
            left_scores[i] += left
            k = class_indices[(entries[i] >> 1) * n_outputs]
            left, left_logs[k] = left + (left_terms[i] - left_logs[k]), left_terms[i]
            k = class_indices[(entries[j] >> 1) * n_outputs]
            right, right_logs[k] = right + (right_terms[j] - right_logs[k]), right_terms[j]
            right_scores[j] += right
        left = right = 0
    return parent_score
