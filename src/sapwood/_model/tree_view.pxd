# The C view of a `Tree`, and the branch that a row takes at one of its nodes.

from libc.stdint cimport int32_t, int64_t, uint8_t

from sapwood._data.table cimport TableView, get_value
from sapwood._model.routing cimport UNDECIDED, SplitCondition, evaluate_condition


cdef enum:
    # The entries of `TreeView.fallbacks` other than the branches 0 and 1.
    GENERAL_FALLBACK = 2  # The node splits on levels or has surrogates: call `select_branch`.
    FRACTIONAL_FALLBACK = 3  # Fractional routing, at a threshold without surrogates.


cdef struct SplitArrays:
    # A tree's primary splits by node, or its surrogate splits by surrogate index.
    const int32_t* feature
    const double* threshold
    const uint8_t* flipped  # NULL if no split is flipped.
    const int64_t* level_start  # NULL if no split is on levels.
    const int32_t* level_code
    const int32_t* level_branch


cdef struct TreeView:
    SplitArrays splits
    SplitArrays surrogates
    const int64_t* surrogate_start  # NULL if there are no surrogates.
    const int32_t* left
    const int32_t* right
    const int32_t* missing
    const double* threshold_offset  # May be NULL.
    const uint8_t* fallbacks  # By node: the branch of a value that a comparison cannot route.
    const double* fractions  # By node: its part of its parent's weight, under fractional routing.


cdef inline SplitCondition load_condition(const SplitArrays* splits, Py_ssize_t i) noexcept nogil:
    cdef SplitCondition condition
    condition.feature = splits.feature[i]
    condition.threshold = splits.threshold[i]
    condition.flipped = splits.flipped != NULL and splits.flipped[i]
    condition.n_levels = 0
    condition.codes = condition.branches = NULL
    if splits.level_start != NULL:
        condition.n_levels = <int32_t>(splits.level_start[i + 1] - splits.level_start[i])
        condition.codes = splits.level_code + splits.level_start[i]
        condition.branches = splits.level_branch + splits.level_start[i]
    return condition


cdef inline bint has_surrogates(const TreeView* tree, int32_t node) noexcept nogil:
    cdef const int64_t* start = tree.surrogate_start
    return start != NULL and start[node] < start[node + 1]


cdef inline int32_t select_branch(
    const TreeView* tree, int32_t node, const TableView* table, Py_ssize_t row
) noexcept nogil:
    """Return the branch that `row` takes at the internal `node`, or ALL_BRANCHES."""
    cdef SplitCondition condition = load_condition(&tree.splits, node)
    cdef int32_t branch = evaluate_condition(&condition, get_value(table, row, condition.feature))
    cdef int64_t surrogate
    if branch != UNDECIDED:
        return branch
    if tree.surrogate_start != NULL:
        for surrogate in range(tree.surrogate_start[node], tree.surrogate_start[node + 1]):
            condition = load_condition(&tree.surrogates, surrogate)
            branch = evaluate_condition(&condition, get_value(table, row, condition.feature))
            if branch != UNDECIDED:
                return branch
    return tree.missing[node]
