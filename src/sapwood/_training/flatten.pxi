"""Convert the workers' records to a Tree, whose node indices depend only on its shape.

A node's children get the next free indices when a depth-first, left-first traversal reaches it.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from sapwood._common.cancellation cimport is_cancelled
from sapwood._common.memory cimport CACHE_LINE_BYTES, PAGE_BYTES, get_data_pointer, prefetch
from sapwood._model.routing cimport SplitCondition
from sapwood._training.node cimport NodeRecord, SplitDetails, SplitRecord, Surrogate, get_child
from sapwood._training.target_data cimport TargetView

import numpy as np

from sapwood._model.tree import LEAF, UNUSED, LevelTables, Surrogates, Tree


cdef struct TreeArrays:
    int32_t* feature
    int32_t* left
    int32_t* right
    int32_t* missing
    int32_t* n_rows
    double* threshold
    double* margin
    double* impurity
    double* weight
    double* value
    const SplitDetails** details  # NULL if no split has any.
    int32_t leaf_marker
    int32_t unused_marker


cdef struct PendingSplit:
    const SplitRecord* split_record
    int32_t node


cdef inline void write_split(
    const TreeArrays* out, const SplitRecord* split_record, int32_t node, int32_t first_child
) noexcept nogil:
    out.feature[node], out.threshold[node] = split_record.feature, split_record.threshold
    out.left[node], out.right[node] = first_child, first_child + split_record.n_branches - 1
    out.missing[node], out.margin[node] = split_record.missing, split_record.margin
    if out.details != NULL:
        out.details[node] = split_record.details


cdef inline void write_leaf(const TreeArrays* out, int32_t node) noexcept nogil:
    out.feature[node], out.threshold[node] = out.unused_marker, out.unused_marker
    out.left[node], out.right[node] = out.leaf_marker, out.leaf_marker
    out.missing[node], out.margin[node] = 0, 0


cdef inline void write_statistics(
    const TreeArrays* out, const TargetView* targets, const NodeRecord* record, int32_t node,
    int32_t parent,
) noexcept nogil:
    cdef Py_ssize_t k, output, n_values = targets.n_values, n_classes = targets.n_classes
    cdef double* value = out.value + node * n_values
    cdef const double* source = &record.value[0]
    cdef double total
    out.impurity[node], out.weight[node] = record.impurity, record.weight
    out.n_rows[node] = record.n_rows
    if record.n_rows == 0:  # An empty branch predicts its parent's value.
        source = out.value + parent * n_values
    if record.n_rows == 0 or n_classes == 0:
        for k in range(n_values):
            value[k] = source[k]
        return
    for output in range(targets.spec.n_outputs):
        total = 0
        for k in range(output * n_classes, (output + 1) * n_classes):
            total += source[k]
        for k in range(output * n_classes, (output + 1) * n_classes):
            value[k] = source[k] / total


cdef class TreeWriter:
    """Writes the splits, the statistics or both, so that two threads can share a large tree."""

    cdef TreeArrays out
    cdef Worker main_worker
    cdef Py_ssize_t n_nodes
    cdef object keep_alive  # After Ctrl-C, `flatten` returns before the threads have stopped.

    def write_arrays(self, parts):
        stack_array = np.empty((self.n_nodes + 1) * sizeof(PendingSplit), np.uint8)
        cdef PendingSplit* stack = <PendingSplit*>get_data_pointer(stack_array)
        cdef bint has_splits = "splits" in parts, has_statistics = "statistics" in parts
        with nogil:
            write_nodes(self.out, self.main_worker, stack, has_splits, has_statistics)


cdef void write_nodes(
    TreeArrays out, Worker main_worker, PendingSplit* stack, bint has_splits, bint has_statistics
) noexcept nogil:
    cdef const TargetView* targets = main_worker.workspace.scanner.targets
    cdef const uint8_t* cancel_flag = main_worker.workspace.scanner.cancel_flag
    cdef const NodeRecord* record = main_worker.root
    cdef Py_ssize_t n_pending = record.split_record != NULL
    cdef int32_t node, branch, line, n_nodes = 1
    cdef size_t prefetched_address = 0
    cdef const SplitRecord* split_record
    if has_splits:
        write_leaf(&out, 0)
    if has_statistics:
        write_statistics(&out, targets, record, 0, 0)
    stack[0] = PendingSplit(record.split_record, 0)
    while n_pending and not is_cancelled(cancel_flag):
        n_pending -= 1
        split_record, node = stack[n_pending].split_record, stack[n_pending].node
        if <size_t>split_record - prefetched_address > PAGE_BYTES:  # A subtree is contiguous.
            prefetched_address = <size_t>split_record
            for line in range(96):
                prefetch(<const char*>split_record + CACHE_LINE_BYTES * line)
        if has_splits:
            write_split(&out, split_record, node, n_nodes)
        for branch in range(split_record.n_branches - 1, -1, -1):
            record = get_child(split_record, branch)
            prefetch(record.split_record)
            if has_splits:
                write_leaf(&out, n_nodes + branch)
            if has_statistics:
                write_statistics(&out, targets, record, n_nodes + branch, node)
            stack[n_pending] = PendingSplit(record.split_record, n_nodes + branch)
            n_pending += record.split_record != NULL
        n_nodes += split_record.n_branches


cdef build_level_tables(const SplitCondition** conditions, Py_ssize_t n_conditions):
    """Return the LevelTables of `conditions`, of which any may be NULL."""
    start_array = np.zeros(n_conditions + 1, np.int64)
    cdef int64_t* start = <int64_t*>get_data_pointer(start_array)
    cdef Py_ssize_t i
    for i in range(n_conditions):
        start[i + 1] = start[i] + (conditions[i].n_levels if conditions[i] != NULL else 0)
    code_array, branch_array = [np.empty(start[n_conditions], np.int32) for _ in range(2)]
    cdef int32_t* codes = <int32_t*>get_data_pointer(code_array)
    cdef int32_t* branches = <int32_t*>get_data_pointer(branch_array)
    cdef size_t n_bytes
    for i in range(n_conditions):
        if n_bytes := (start[i + 1] - start[i]) * sizeof(int32_t):
            memcpy(codes + start[i], conditions[i].codes, n_bytes)
            memcpy(branches + start[i], conditions[i].branches, n_bytes)
    return LevelTables(start_array, code_array, branch_array)


cdef build_surrogates(const SplitDetails** details, Py_ssize_t n_nodes):
    cdef int64_t[::1] start = np.zeros(n_nodes + 1, np.int64)
    cdef double[::1] gain = np.zeros(n_nodes)
    cdef Py_ssize_t node, i
    for node in range(n_nodes):
        start[node + 1] = start[node]
        if details[node] != NULL:
            start[node + 1] += details[node].n_surrogates
            gain[node] = details[node].gain
    cdef Py_ssize_t n_surrogates = start[n_nodes]
    cdef int32_t[::1] feature = np.empty(n_surrogates, np.int32)
    cdef unsigned char[::1] flipped = np.empty(n_surrogates, np.uint8)
    cdef double[::1] threshold, margin, agreement, adjusted_agreement
    threshold, margin, agreement, adjusted_agreement = [np.empty(n_surrogates) for _ in range(4)]
    pointers = np.empty(n_surrogates, np.intp)
    cdef const SplitCondition** conditions = <const SplitCondition**>get_data_pointer(pointers)
    cdef const Surrogate* surrogate
    for node in range(n_nodes):
        for i in range(start[node], start[node + 1]):
            surrogate = &details[node].surrogates[i - start[node]]
            conditions[i] = &surrogate.condition
            feature[i], threshold[i] = conditions[i].feature, conditions[i].threshold
            flipped[i], margin[i] = conditions[i].flipped, surrogate.margin
            agreement[i], adjusted_agreement[i] = surrogate.agreement, surrogate.adjusted_agreement
    return Surrogates(
        start.base, gain.base, feature.base, threshold.base, margin.base, flipped.base.view(bool),
        agreement.base, adjusted_agreement.base, build_level_tables(conditions, n_surrogates),
    )


cdef allocate_node_arrays(n_arrays, n_nodes, dtype):
    """Small arrays share an allocation to get huge pages; large ones reuse freed memory."""
    if n_nodes < 1 << 20:
        return np.empty((n_arrays, n_nodes), dtype)
    return [np.empty(n_nodes, dtype) for _ in range(n_arrays)]


def flatten(list workers, bint has_surrogates, pool=None, n_nodes=None):
    """Return the tree rooted in `workers[0]`. `n_nodes` is required if it has been pruned."""
    cdef Worker main_worker = workers[0]
    cdef const TargetView* targets = main_worker.workspace.scanner.targets
    if n_nodes is None:
        n_nodes = sum([(<Worker>worker).workspace.n_records for worker in workers])
    if n_nodes >= 2**31 - 1:
        raise MemoryError(f"The tree has {n_nodes} nodes; the limit is 2**31 - 2.")
    has_levels = any([(<Worker>worker).workspace.has_split_details for worker in workers])
    feature, left, right, missing, n_rows = integers = allocate_node_arrays(5, n_nodes, np.int32)
    threshold, margin, impurity, weight = floats = allocate_node_arrays(4, n_nodes, np.float64)
    value = np.empty((n_nodes, targets.spec.n_outputs, targets.n_values // targets.spec.n_outputs))
    details = np.zeros(n_nodes, np.intp) if has_levels or has_surrogates else None
    cdef TreeWriter writer = TreeWriter()
    writer.out = TreeArrays(
        <int32_t*>get_data_pointer(feature), <int32_t*>get_data_pointer(left),
        <int32_t*>get_data_pointer(right), <int32_t*>get_data_pointer(missing),
        <int32_t*>get_data_pointer(n_rows), <double*>get_data_pointer(threshold),
        <double*>get_data_pointer(margin), <double*>get_data_pointer(impurity),
        <double*>get_data_pointer(weight), <double*>get_data_pointer(value),
        <const SplitDetails**>get_data_pointer(details), LEAF, UNUSED,
    )
    writer.main_worker, writer.n_nodes = main_worker, n_nodes
    writer.keep_alive = workers, integers, floats, value, details
    if pool is None or pool.n_threads == 1 or n_nodes < 20_000:
        writer.write_arrays(["splits", "statistics"])
    else:
        pool.map(writer.write_arrays, [["splits"], ["statistics"]])
    if is_cancelled(main_worker.workspace.scanner.cancel_flag):
        raise InterruptedError("The fit was cancelled.")
    return Tree(
        main_worker.workspace.scanner.table_view.n_features, feature, threshold, left, right,
        missing, value, impurity, n_rows, weight,
        # `condition` is the first field of SplitDetails.
        build_level_tables(<const SplitCondition**>writer.out.details, n_nodes) if has_levels
        else None,
        build_surrogates(writer.out.details, n_nodes) if has_surrogates else None,
        margin,
    )
