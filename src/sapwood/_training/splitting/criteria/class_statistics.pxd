# What the classification criteria share: the layout of class labels, and sums by class.

from libc.stdint cimport int32_t, uint16_t, uint64_t

from sapwood._common.buffers cimport reserve_bytes
from sapwood._training.node cimport OpenNode, SortedEntry
from sapwood._training.splitting.criteria cimport (
    GENERIC_SUMS, AccumulatorKind, BlockStatistics, ChildState,
)
from sapwood._training.splitting.node_targets cimport (
    NodeTargets, NodeTargetsScratch, count_gathered_rows, gather_weights,
)
from sapwood._training.target_data cimport TargetView, get_label


cdef struct ClassSummary:
    double weight
    double minority_weight  # Of all classes but the heaviest. It is summed, so it cannot cancel.
    double pair_products  # The sum of the products of the weights of all pairs of classes.


cdef inline ClassSummary summarize_classes(
    const double* class_weights, Py_ssize_t n_classes
) noexcept nogil:
    cdef ClassSummary summary = ClassSummary(0, 0, 0)
    cdef double max_weight = 0
    cdef Py_ssize_t k
    for k in range(n_classes):
        summary.pair_products += class_weights[k] * summary.weight
        summary.weight += class_weights[k]
        summary.minority_weight += min(max_weight, class_weights[k])
        max_weight = max(max_weight, class_weights[k])
    return summary


cdef inline int32_t index_present_classes(
    const TargetView* targets, const OpenNode* node, NodeTargetsScratch* scratch,
    NodeTargets* node_targets,
) except -1 nogil:
    """Give each class in `node` an index in the statistics; return the one of minimum weight."""
    cdef const double* class_weights = node.record.value
    cdef uint16_t* index_by_class = <uint16_t*>reserve_bytes(
        &scratch.index_by_class, targets.n_values * sizeof(uint16_t)
    )
    cdef Py_ssize_t k, n_statistics = 1
    cdef int32_t minority_class = 0
    cdef double min_weight = node.record.weight
    for k in range(targets.n_values):
        index_by_class[k] = <uint16_t>n_statistics
        node_targets.totals[n_statistics] = class_weights[k] * node_targets.weight_scale
        n_statistics += class_weights[k] > 0
        if 0 < class_weights[k] <= min_weight:
            min_weight, minority_class = class_weights[k], <int32_t>k
    node_targets.spec.n_statistics, node_targets.has_class_weights = n_statistics, True
    return minority_class


cdef inline int gather_class_indices(
    const TargetView* targets, const OpenNode* node, NodeTargetsScratch* scratch,
    NodeTargets* node_targets, AccumulatorKind unweighted_kind, AccumulatorKind weighted_kind,
    double error_scale,
) except -1 nogil:
    """Lay out the labels and select an accumulator. Call `index_present_classes` first.

    `error_scale` bounds the magnitude of a score for each unit of weight.
    """
    cdef Py_ssize_t i, output, n_outputs = targets.spec.n_outputs
    cdef const uint16_t* index_by_class = <const uint16_t*>scratch.index_by_class.data
    cdef uint16_t* class_indices = <uint16_t*>reserve_bytes(
        &scratch.class_indices, node.n_rows * n_outputs * sizeof(uint16_t)
    )
    node_targets.class_indices = class_indices
    for output in range(n_outputs):
        for i in range(count_gathered_rows(node, node_targets)):
            class_indices[i * n_outputs + output] = index_by_class[
                get_label(targets, &node.rows[i], output)
            ]
        index_by_class += targets.n_classes
    node_targets.error_bound = node_targets.totals[0] * n_outputs * error_scale
    if targets.directions != NULL or unweighted_kind == GENERIC_SUMS:
        node_targets.accumulator_kind = GENERIC_SUMS
    elif node_targets.is_weighted or n_outputs > 1:
        node_targets.accumulator_kind = weighted_kind
    else:
        node_targets.accumulator_kind, node_targets.counts_rows = unweighted_kind, True
        node_targets.error_bound *= 8e-16
        return 0
    node_targets.error_bound *= 1e-14
    return gather_weights(node, scratch, node_targets)


cdef inline int gather_generic_classes(
    const TargetView* targets, const OpenNode* node, NodeTargetsScratch* scratch,
    NodeTargets* node_targets,
) except -1 nogil:
    """Lay out the labels for a criterion that has no specialized accumulator."""
    index_present_classes(targets, node, scratch, node_targets)
    return gather_class_indices(targets, node, scratch, node_targets, GENERIC_SUMS, GENERIC_SUMS, 1)


cdef inline void add_class_row(
    const NodeTargets* node_targets, ChildState* child, Py_ssize_t position
) noexcept nogil:
    cdef Py_ssize_t output, n_outputs = node_targets.spec.n_outputs
    cdef double weight = node_targets.row_statistics[position]
    child.weight += weight
    for output in range(n_outputs):
        child.statistics[node_targets.class_indices[position * n_outputs + output]] += weight


cdef inline void sum_weights_by_class(
    const NodeTargets* node_targets, const double* weights, const SortedEntry* entries,
    Py_ssize_t n_entries, double* statistics, double* partial_sums,
) noexcept nogil:
    """Fill `statistics`, which must be zero. `weights` is NULL if all are 1."""
    # Additions to one class depend on each other, so a long block uses four partial sums.
    cdef Py_ssize_t i, k, position, n_statistics = node_targets.spec.n_statistics
    cdef Py_ssize_t n_outputs = node_targets.spec.n_outputs, n_groups = 0
    cdef const uint16_t* class_indices = node_targets.class_indices
    cdef const double* sums
    cdef double weight, total = 0
    if n_outputs == 1 and n_entries >= 4 * n_statistics:
        n_groups = n_entries >> 2
        for k in range(4 * n_statistics):
            partial_sums[k] = 0
        for i in range(n_groups):
            for k in range(4):
                position = entries[4 * i + k] >> 1
                weight = 1.0 if weights == NULL else weights[position]
                partial_sums[4 * class_indices[position] + k] += weight
        for k in range(1, n_statistics):
            sums = partial_sums + 4 * k
            statistics[k] = (sums[0] + sums[1]) + (sums[2] + sums[3])
            total += statistics[k]
    for i in range(4 * n_groups, n_entries):
        position = entries[i] >> 1
        weight = 1.0 if weights == NULL else weights[position]
        total += weight
        for k in range(n_outputs):
            statistics[class_indices[position * n_outputs + k]] += weight
    statistics[0] = total


cdef inline void count_classes(
    const NodeTargets* node_targets, const SortedEntry* entries, Py_ssize_t n_entries,
    double* statistics, double* partial_sums,
) noexcept nogil:
    """Fill `statistics`, which must be zero, for unweighted rows with one output."""
    cdef Py_ssize_t i, k, start = 0, n_statistics = node_targets.spec.n_statistics
    cdef const uint16_t* class_indices = node_targets.class_indices
    cdef uint64_t[9] increments  # Up to eight classes are counted in the bytes of one integer.
    cdef uint64_t counts
    if n_statistics > 9:
        sum_weights_by_class(node_targets, NULL, entries, n_entries, statistics, partial_sums)
        return
    statistics[0] = n_entries
    for k in range(8):
        increments[k + 1] = <uint64_t>1 << (8 * k)
    while start < n_entries:
        counts = 0
        for i in range(start, min(start + 255, n_entries)):
            counts += increments[class_indices[entries[i] >> 1]]
        for k in range(1, n_statistics):
            statistics[k] += <int>(counts & 255)
            counts >>= 8
        start += 255


cdef inline double bound_class_residual(
    const BlockStatistics* sums, Py_ssize_t k, double fraction
) noexcept nogil:
    """Bound |left weight of class k - fraction × left weight| over a block, with rounding."""
    cdef double residual = sums.left[k] - fraction * sums.left[0]
    return max(
        residual + (1 - fraction) * sums.block[k],
        fraction * (sums.block[0] - sums.block[k]) - residual,
    ) + 1e-13 * sums.total[0]
