from libc.stdint cimport int8_t, int32_t, uint32_t

from sapwood._common.buffers cimport ByteBuffer
from sapwood._training.node cimport NodeRecord, NodeRow, OpenNode
from sapwood._training.splitting.criteria cimport CriterionSpec


cdef struct TargetView:
    CriterionSpec spec
    Py_ssize_t n_classes  # The maximum over the outputs; 0 for regression.
    Py_ssize_t n_values  # The length of `NodeRecord.value`.
    const int32_t* labels  # By table row and output; NULL for regression.
    const double* regression_targets  # Likewise; NULL for classification.
    const int8_t* directions  # By feature: the monotonic constraint. NULL if there are none.
    const double* count_logs  # n log2(n) by n, if `spec.needs_count_logs`.
    const double* class_scales  # By class: the cases for each unit of weight. NULL if all are 1.


cdef class TargetData:
    cdef TargetView targets
    cdef readonly object y
    cdef object directions, count_logs, class_scales


# Set the weight, impurity and `is_open` of `record` from its class weights.
cdef void finalize_class_statistics(const TargetView* targets, NodeRecord* record) noexcept nogil

# Fill `node.record` from the rows of `node`, as a leaf that is open if it is impure.
cdef int compute_node_statistics(
    const TargetView* targets, const OpenNode* node, ByteBuffer* scratch
) except -1 nogil


cdef inline NodeRow make_row(const TargetView* targets, Py_ssize_t index) noexcept nogil:
    cdef Py_ssize_t offset = index * targets.spec.n_outputs
    return NodeRow(
        targets.regression_targets[offset] if targets.regression_targets else 0.0, <uint32_t>index,
        targets.labels[offset] if targets.labels else 0,
    )


cdef inline double get_target(
    const TargetView* targets, const NodeRow* row, Py_ssize_t output
) noexcept nogil:
    if output == 0:
        return row.target
    return targets.regression_targets[row.index * targets.spec.n_outputs + output]


cdef inline int32_t get_label(
    const TargetView* targets, const NodeRow* row, Py_ssize_t output
) noexcept nogil:
    if output == 0:
        return row.label
    return targets.labels[row.index * targets.spec.n_outputs + output]
