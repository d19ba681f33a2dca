# The targets of the node being searched, by row position, in the layout of its accumulator.

from libc.stdint cimport int32_t, uint16_t, uint32_t

from sapwood._common.buffers cimport ByteBuffer, reserve_bytes
from sapwood._training.node cimport OpenNode, get_row_weight
from sapwood._training.sorting cimport KeyIndexPair
from sapwood._training.splitting.criteria cimport AccumulatorKind, CriterionSpec


cdef struct NodeTargets:
    AccumulatorKind accumulator_kind  # Its comments define the next two arrays.
    const uint16_t* class_indices
    const double* row_statistics
    CriterionSpec spec  # `n_statistics` counts only the classes that are present.
    double* totals  # The statistics of the node.
    double weight_scale  # A factor on all weights, which keeps their squares from underflowing.
    double gain_unit  # Converts the accumulator's gains to weighted impurity.
    double loss  # The node's, in the accumulator's units.
    Py_ssize_t n_histograms  # If all columns are histograms, the two arrays are not filled.
    bint is_weighted

    # The rest is 0 unless the criterion sets it.
    bint counts_rows  # Whether `statistics[0]` is a row count and the weights are never read.
    bint has_class_weights  # Whether the statistics hold a weight for each class present.
    bint uses_count_logs  # Whether the loss is a sum of entries of `TargetView.count_logs`.
    bint has_costly_estimates  # Whether short blocks save time (bench: cart).
    bint is_binary  # Whether `statistics[1]` is the weight of the lighter of two classes.
    bint is_minority_second  # If so, whether that class has the higher label.
    int32_t minority_class
    uint32_t class_boundary  # If so, and rows are grouped, the lowest entry of the second class.
    double error_bound  # Of an estimated gain, in the accumulator's units.
    double center  # What was subtracted from the first output.
    double max_residual  # The maximum absolute value in `row_statistics`, if those are residuals.
    Py_ssize_t max_range_rows  # The length of a `ScanRange`, if it may exceed that of a block.
    Py_ssize_t child_state_size  # The doubles of `ScanScratch.child_states` that a child needs.

    # For RUNNING_MEDIAN only.
    Py_ssize_t fenwick_step  # The highest power of 2 that does not exceed the row count.
    const KeyIndexPair* sorted_targets  # By output and rank.
    const int32_t* target_ranks  # By output and position.


cdef struct NodeTargetsScratch:
    ByteBuffer class_indices
    ByteBuffer row_statistics
    ByteBuffer totals
    ByteBuffer index_by_class
    ByteBuffer sort_buffer
    ByteBuffer target_ranks
    ByteBuffer row_bins


cdef inline void clear_optional_fields(NodeTargets* node_targets) noexcept nogil:
    node_targets.counts_rows = node_targets.has_class_weights = False
    node_targets.uses_count_logs = node_targets.has_costly_estimates = False
    node_targets.is_binary = node_targets.is_minority_second = False
    node_targets.minority_class = node_targets.class_boundary = 0
    node_targets.error_bound = node_targets.center = node_targets.max_residual = 0
    node_targets.max_range_rows = node_targets.child_state_size = 0


cdef inline Py_ssize_t count_gathered_rows(
    const OpenNode* node, const NodeTargets* node_targets
) noexcept nogil:
    return 0 if 0 < node_targets.n_histograms == node.n_columns else node.n_rows


cdef inline int gather_weights(
    const OpenNode* node, NodeTargetsScratch* scratch, NodeTargets* node_targets
) except -1 nogil:
    """Point `row_statistics` at the scaled weight of each row."""
    cdef Py_ssize_t i
    cdef double* weights = node.weights
    if weights == NULL or node_targets.weight_scale != 1:
        weights = <double*>reserve_bytes(&scratch.row_statistics, node.n_rows * sizeof(double))
        for i in range(node.n_rows):
            weights[i] = get_row_weight(node, i) * node_targets.weight_scale
    node_targets.row_statistics = weights
    return 0
