# Monotonic constraints. A split on a constrained feature sets a bound between its children, which
# holds for their whole subtrees. A record keeps its unclipped value until its node is finalized.

from sapwood._training.node cimport OpenNode
from sapwood._training.target_data cimport TargetView


cdef inline double compute_clipped_value(
    const TargetView* targets, const OpenNode* node
) noexcept nogil:
    cdef double value = node.record.value[0]
    if targets.n_classes == 2:
        value = node.record.value[1] / node.record.weight
    return min(max(value, node.lower_bound), node.upper_bound)


cdef inline void bound_children(
    const TargetView* targets, const OpenNode* parent, OpenNode* left, OpenNode* right
) noexcept nogil:
    cdef int direction = targets.directions[parent.record.split_record.feature]
    cdef double midpoint = (
        compute_clipped_value(targets, left) / 2 + compute_clipped_value(targets, right) / 2
    )
    if direction > 0:
        left.upper_bound = right.lower_bound = midpoint
    elif direction < 0:
        left.lower_bound = right.upper_bound = midpoint


cdef inline void clip_value(const TargetView* targets, const OpenNode* node) noexcept nogil:
    cdef double value = compute_clipped_value(targets, node)
    if targets.n_classes == 2:
        node.record.value[0], node.record.value[1] = 1 - value, value
    else:
        node.record.value[0] = value
