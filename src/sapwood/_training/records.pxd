# The interface between the grower and the pruners that run before a tree is flattened.

from libc.stdint cimport int32_t, uint32_t

from sapwood._common.buffers cimport ByteBuffer, append_bytes, reset_bytes
from sapwood._training.node cimport NodeRecord, SplitRecord, get_child


cdef struct WeightedRow:
    # A row, or the fraction of it that reaches a node.
    double weight
    uint32_t row
    int32_t label


cdef struct RecordTree:
    NodeRecord* root
    # Keep the split of `record`, and grow the subtrees below it again from `rows`.
    int (*regrow_subtree)(
        void* context, NodeRecord* record, int32_t depth, const WeightedRow* rows, Py_ssize_t n_rows
    ) except -1 nogil
    void* context


cdef struct TraversalEntry:
    NodeRecord* record
    Py_ssize_t parent
    double subtree_sum  # Starts at 0; for callers that sum a quantity over leaves.


cdef inline Py_ssize_t find_majority_class(
    const double* class_weights, Py_ssize_t n_classes
) noexcept nogil:
    cdef Py_ssize_t k, majority = 0
    for k in range(1, n_classes):
        if class_weights[k] > class_weights[majority]:
            majority = k
    return majority


cdef inline double count_errors(const NodeRecord* record, Py_ssize_t n_classes) noexcept nogil:
    """Return the weight that `record` misclassifies as a leaf."""
    cdef const double* class_weights = &record.value[0]
    return max(record.weight - class_weights[find_majority_class(class_weights, n_classes)], 0.0)


cdef inline Py_ssize_t list_records(NodeRecord* root, ByteBuffer* buffer) except -1 nogil:
    """Fill `buffer` with a TraversalEntry for each node, breadth first; return their number."""
    cdef Py_ssize_t branch, n_records = 1, i = 0
    cdef const SplitRecord* split_record
    cdef TraversalEntry* entries = <TraversalEntry*>reset_bytes(buffer, sizeof(TraversalEntry))
    entries[0] = TraversalEntry(root, -1, 0)
    while i < n_records:
        split_record = (<TraversalEntry*>buffer.data)[i].record.split_record
        if split_record != NULL:
            entries = <TraversalEntry*>append_bytes(
                buffer, split_record.n_branches * sizeof(TraversalEntry)
            )
            for branch in range(split_record.n_branches):
                entries[branch] = TraversalEntry(get_child(split_record, branch), i, 0)
            n_records += split_record.n_branches
        i += 1
    return n_records
