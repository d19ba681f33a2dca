# The routing rule, shared by training, pruning and prediction.

from libc.stdint cimport int32_t

from sapwood._data.table cimport find_sorted


cdef enum:
    UNDECIDED = -1  # The value is missing, or the condition does not list its level.
    ALL_BRANCHES = -1  # As a node's branch for missing values: fractional routing, by weight.


cdef struct SplitCondition:
    double threshold
    const int32_t* codes  # Ascending level codes; `branches` holds the branch of each.
    const int32_t* branches
    int32_t n_levels  # 0 for a threshold condition.
    int32_t feature
    bint flipped  # Whether values above the threshold take branch 0.


cdef inline int32_t evaluate_condition(const SplitCondition* condition, double x) noexcept nogil:
    """Return the branch that `condition` assigns to `x`, or UNDECIDED."""
    cdef Py_ssize_t level_index
    if x != x:
        return UNDECIDED
    if condition.n_levels == 0:
        return (x > condition.threshold) != condition.flipped
    if not 0 <= x <= condition.codes[condition.n_levels - 1]:
        return UNDECIDED
    level_index = find_sorted(condition.codes, condition.n_levels, <int32_t>x)
    return UNDECIDED if level_index < 0 else condition.branches[level_index]
