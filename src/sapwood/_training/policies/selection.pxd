# Select one of a node's candidates: by score, which is gain minus penalty, and then by a tie key.
#
# Under tie_break="margin" the key is the distance between the two values beside the threshold, as a
# fraction of the feature's range at the root. A hash of the node's path and the feature index
# raises it by a relative 1e-9 at most, which decides between equal distances without index bias.

from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, NAN, fabs
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

from sapwood._common.tolerances cimport get_tie_tolerance
from sapwood._data.table cimport TableView, get_value
from sapwood._training.node cimport NodeColumn, OpenNode, SplitCandidate, count_known, next_random
from sapwood._training.splitting.scanner cimport read_values_by_rank


cdef struct TieBreak:
    bint uses_margin  # Otherwise the first of the tied features wins.
    int32_t first_feature  # The index in the whole table of this feature shard's feature 0.


cdef inline double get_max_tie_factor() noexcept nogil:
    return 1 + 2.0 ** -30


cdef inline double get_score(const SplitCandidate* candidate) noexcept nogil:
    return candidate.gain - candidate.penalty if candidate.gain >= 0 else -INFINITY


cdef inline double compute_min_tied_score(
    const SplitCandidate* candidates, Py_ssize_t n_candidates, double tolerance
) noexcept nogil:
    """Return the lowest score that ties with the best, or infinity if no candidate is valid."""
    cdef double score, best_score, best_gain = -1
    cdef Py_ssize_t i
    cdef bint has_penalty = False
    for i in range(n_candidates):
        has_penalty |= candidates[i].penalty != 0
        best_gain = candidates[i].gain if candidates[i].gain > best_gain else best_gain
    if best_gain < 0:
        return INFINITY
    best_score = -INFINITY if has_penalty else best_gain
    for i in range(n_candidates if has_penalty else 0):
        if get_score(&candidates[i]) > best_score:
            best_score, best_gain = get_score(&candidates[i]), candidates[i].gain
    score = best_score - get_tie_tolerance() * best_gain - tolerance
    return score if best_score < 0 else max(score, 0.0)


cdef inline Py_ssize_t find_first_best(
    const SplitCandidate* candidates, Py_ssize_t n_candidates, double tolerance
) noexcept nogil:
    """Return the index of the first candidate that ties with the best, or -1 if none is valid."""
    cdef double min_score = compute_min_tied_score(candidates, n_candidates, tolerance)
    cdef Py_ssize_t i
    for i in range(n_candidates):
        if get_score(&candidates[i]) >= min_score:
            return i
    return -1


cdef inline void compute_inverse_ranges(
    const TableView* table_view, const OpenNode* root, double* inverse_ranges
) noexcept nogil:
    """Store 2 / (max - min) for each non-constant feature. Halved values cannot overflow."""
    cdef const NodeColumn* column
    cdef double low, high
    cdef Py_ssize_t i
    for i in range(root.n_columns):
        column = &root.columns[i]
        read_values_by_rank(table_view, root, column, 0, count_known(root, column) - 1, &low, &high)
        inverse_ranges[column.feature] = min(1 / (high * 0.5 - low * 0.5), DBL_MAX)


cdef inline double compute_relative_distance(
    const OpenNode* node, const NodeColumn* column, double first, double second
) noexcept nogil:
    """Return |first - second| / range, or a binary feature's 1 for levels and missing values."""
    if column.is_categorical or first != first or second != second:
        return 1.0
    return fabs(first * 0.5 - second * 0.5) * node.inverse_ranges[column.feature]


cdef inline double compute_tie_key(
    TieBreak tie_break, uint64_t path_hash, int32_t feature, double relative_distance
) noexcept nogil:
    cdef uint64_t state = path_hash + <uint64_t>(tie_break.first_feature + feature)
    cdef double fraction = <uint32_t>next_random(&state) * 2.0 ** -32
    return max(relative_distance, DBL_MIN) * (1 + fraction * (get_max_tie_factor() - 1))


cdef inline double compute_candidate_key(
    TieBreak tie_break, const TableView* table_view, const OpenNode* node, Py_ssize_t column_index,
    const SplitCandidate* candidate,
) noexcept nogil:
    cdef const NodeColumn* column = &node.columns[column_index]
    cdef int32_t n_left = candidate.n_left
    cdef double low = 0, high = NAN
    if not column.is_categorical and n_left < count_known(node, column):
        read_values_by_rank(table_view, node, column, n_left - 1, n_left, &low, &high)
    cdef double distance = compute_relative_distance(node, column, low, high)
    return compute_tie_key(tie_break, node.path_hash, column.feature, distance)


cdef inline Py_ssize_t find_best_candidate(
    TieBreak tie_break, const TableView* table_view, const OpenNode* node,
    const SplitCandidate* candidates, double tolerance,
) noexcept nogil:
    """Return the index of the best candidate, or -1. The table is read only if several tie."""
    if not tie_break.uses_margin:
        return find_first_best(candidates, node.n_columns, tolerance)
    cdef double key, best_key = -1
    cdef double min_score = compute_min_tied_score(candidates, node.n_columns, tolerance)
    cdef Py_ssize_t i, best = -1
    for i in range(node.n_columns):
        if get_score(&candidates[i]) < min_score:
            continue
        if best < 0:
            best = i
            continue
        if best_key < 0:
            best_key = compute_candidate_key(tie_break, table_view, node, best, &candidates[best])
        key = compute_candidate_key(tie_break, table_view, node, i, &candidates[i])
        best = i if key > best_key else best
        best_key = key if key > best_key else best_key
    return best


cdef inline Py_ssize_t find_best_two_row_column(
    TieBreak tie_break, const TableView* table_view, const OpenNode* node, uint64_t path_hash,
    uint32_t first_row, uint32_t second_row, const uint8_t* is_penalized,
) noexcept nogil:
    """Return the index of the best column of `node` that separates two rows, or -1 if none does.

    All features that separate two rows have the same gain, so no scan is needed.
    """
    cdef const NodeColumn* column
    cdef double first, second, distance, key, best_key = -INFINITY
    cdef Py_ssize_t i, best = -1
    for i in range(node.n_columns):
        column = &node.columns[i]
        first = get_value(table_view, first_row, column.feature)
        second = get_value(table_view, second_row, column.feature)
        if first == second:
            continue
        distance = compute_relative_distance(node, column, first, second)
        key = compute_tie_key(tie_break, path_hash, column.feature, distance)
        if is_penalized != NULL and is_penalized[column.feature]:
            key = -1 / key  # Negative, as the score is, with the order preserved.
        best = i if key > best_key else best
        best_key = key if key > best_key else best_key
    return best
