"""Prepare the targets of a node, and a scanner's scratch, for the search."""

from libc.math cimport frexp, ldexp
from libc.stdint cimport int64_t

from sapwood._common.buffers cimport reserve_bytes
from sapwood._training.histogram cimport MIN_HISTOGRAM_ROWS, convert_histograms_to_sorted
from sapwood._training.node cimport NodeRecord, OpenNode
from sapwood._training.simd.lanes cimport N_DOUBLE_LANES
from sapwood._training.splitting.criteria.formulas cimport gather_targets
from sapwood._training.splitting.node_targets cimport (
    NodeTargets, NodeTargetsScratch, clear_optional_fields,
)
from sapwood._training.splitting.scanner cimport ScanArrays, Scanner
from sapwood._training.target_data cimport TargetView


cdef int gather_node_targets(
    const TargetView* targets, const OpenNode* node, NodeTargetsScratch* scratch,
    NodeTargets* node_targets,
) except -1 nogil:
    cdef const NodeRecord* record = node.record
    cdef Py_ssize_t i = 0, n_outputs = targets.spec.n_outputs
    cdef int exponent
    # Fractional routing leaves most nodes with unit weights, which need no weighted accumulator.
    while node.weights != NULL and i < node.n_rows and node.weights[i] == 1:
        i += 1
    node_targets.is_weighted = node.weights != NULL and i < node.n_rows
    node_targets.spec, node_targets.weight_scale, node_targets.n_histograms = targets.spec, 1, 0
    clear_optional_fields(node_targets)
    if node.n_rows >= MIN_HISTOGRAM_ROWS:
        node_targets.n_histograms = convert_histograms_to_sorted(node, &scratch.row_bins)
    if record.weight < 1e-9:
        frexp(record.weight, &exponent)
        node_targets.weight_scale = ldexp(1, min(-exponent, 1000))
    node_targets.totals = <double*>reserve_bytes(
        &scratch.totals, (targets.n_values + 2 + targets.spec.n_extra_statistics) * sizeof(double)
    )
    node_targets.totals[0] = record.weight * node_targets.weight_scale
    node_targets.gain_unit = 1 / (node_targets.weight_scale * n_outputs)
    node_targets.loss = record.impurity * node_targets.totals[0] * n_outputs
    gather_targets(targets, node, scratch, node_targets)
    if node_targets.is_weighted and node_targets.loss < 1e-120:  # Squares may underflow.
        node_targets.error_bound += node_targets.loss
    return 0


cdef inline double* take_doubles(double** cursor, Py_ssize_t length) noexcept nogil:
    cursor[0] += length
    return cursor[0] - length


cdef int allocate_arrays(
    Scanner* scanner, Py_ssize_t capacity, Py_ssize_t n_statistics
) except -1 nogil:
    cdef ScanArrays* arrays = &scanner.arrays
    cdef double* cursor = <double*>reserve_bytes(
        &scanner.scratch.arrays,
        (6 * capacity + 14 * n_statistics + N_DOUBLE_LANES) * sizeof(double)
    )
    arrays.capacity, arrays.n_statistics = capacity, n_statistics
    arrays.gains = take_doubles(&cursor, capacity)
    # Arrays that no accumulator uses together share memory.
    arrays.scales = arrays.child_terms = cursor
    arrays.left_values = take_doubles(&cursor, capacity)
    arrays.right_values = take_doubles(&cursor, capacity)
    arrays.right_scales = arrays.child_weights = cursor
    arrays.left_weights = take_doubles(&cursor, capacity)
    arrays.right_weights = take_doubles(&cursor, capacity)
    arrays.right_scores = take_doubles(&cursor, capacity)
    arrays.zero_statistics = take_doubles(&cursor, n_statistics)
    arrays.left_statistics = take_doubles(&cursor, n_statistics)
    arrays.right_statistics = take_doubles(&cursor, n_statistics)
    arrays.parent_statistics = take_doubles(&cursor, n_statistics)
    arrays.known_statistics = take_doubles(&cursor, n_statistics)
    arrays.left_counts = <int64_t*>take_doubles(&cursor, n_statistics)
    arrays.total_counts = <int64_t*>take_doubles(&cursor, n_statistics)
    arrays.partial_sums = take_doubles(&cursor, 4 * n_statistics)
    arrays.class_terms = take_doubles(&cursor, 3 * n_statistics + N_DOUBLE_LANES)
    return 0


cdef int bind_scanner(
    Scanner* scanner, const OpenNode* node, const NodeTargets* node_targets
) except -1 nogil:
    cdef Py_ssize_t k, n_statistics = node_targets.spec.n_statistics
    cdef Py_ssize_t capacity = max(node_targets.max_range_rows, 512) + 8 * n_statistics
    scanner.node, scanner.node_targets, scanner.scaled_range.n_entries = node, node_targets, -1
    if (
        capacity != scanner.arrays.capacity or n_statistics != scanner.arrays.n_statistics
        or scanner.scratch.arrays.data == NULL
    ):
        allocate_arrays(scanner, capacity, n_statistics)
        for k in range(n_statistics):
            scanner.arrays.zero_statistics[k] = 0
    if node_targets.child_state_size:
        reserve_bytes(
            &scanner.scratch.child_states, 2 * node_targets.child_state_size * sizeof(double)
        )
    return 0
