"""Turn the selected candidate into a split condition."""

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t

from sapwood._data.table cimport COLUMNS, get_value
from sapwood._model.routing cimport SplitCondition
from sapwood._training.node cimport (
    NodeColumn, OpenNode, SplitCandidate, compute_margin, compute_midpoint, count_known,
    is_categorical,
)
from sapwood._training.scratch cimport Arena, allocate_from_arena
from sapwood._training.splitting.scanner cimport (
    Level, Scanner, SplitConstraints, densify_column, find_rows_by_rank, get_table_row,
    prefetch_values, read_values_by_rank,
)


cdef int store_level_branches(
    Scanner* scanner, const SplitConstraints* constraints, const NodeColumn* column, Arena* arena,
    SplitCondition* condition,
) except -1 nogil:
    """Copy the branches that `scan_levels` left in `scratch.levels` to `condition`."""
    cdef const Level* levels = <const Level*>scanner.scratch.levels.data
    cdef NodeColumn dense
    if column.n_entries < scanner.node.n_rows:
        densify_column(scanner, column, &dense)
        column = &dense
    cdef bint has_missing = column.n_known < column.n_entries
    cdef int32_t i, n_levels = column.n_runs - has_missing
    cdef int32_t* codes = <int32_t*>allocate_from_arena(arena, 2 * n_levels * sizeof(int32_t))
    cdef int32_t* branches = codes + n_levels
    condition.codes, condition.branches = codes, branches
    condition.n_levels, condition.threshold = n_levels, NAN
    for i in range(n_levels + (has_missing and not constraints.ignores_missing)):
        if levels[i].index < n_levels:
            codes[levels[i].index] = <int32_t>get_value(
                scanner.table_view, get_table_row(scanner.node, column, levels[i].start),
                column.feature,
            )
            branches[levels[i].index] = levels[i].branch
    return 0


cdef int resolve_split(
    Scanner* scanner, const SplitConstraints* constraints, SplitCandidate* candidate, Arena* arena,
    SplitCondition* condition, double* margin,
) except -1 nogil:
    cdef const OpenNode* node = scanner.node
    cdef Py_ssize_t index = candidate.column_index, n_left = candidate.n_left
    cdef const NodeColumn* column = &node.columns[index]
    cdef SplitCandidate repeated
    cdef double low, high
    condition[0] = SplitCondition(INFINITY, NULL, NULL, 0, column.feature, False)
    if is_categorical(column):  # A candidate does not keep the branches, so repeat its search.
        start_search(scanner, constraints, index, index + 1, &repeated, True)
        if repeated.gain < 0:
            candidate.gain = -1  # Only if the fit has been cancelled.
            return 0
        candidate.n_left, candidate.missing = repeated.n_left, repeated.missing
        return store_level_branches(scanner, constraints, column, arena, condition)
    if n_left == count_known(node, column):
        return 0
    if scanner.defers_thresholds and scanner.table_view.layout <= COLUMNS and not constraints.seed:
        scanner.adjacent_rows = find_rows_by_rank(node, column, n_left - 1, n_left)
        prefetch_values(scanner.table_view, column.feature, scanner.adjacent_rows)
        return 0
    read_values_by_rank(
        scanner.table_view, node, column, candidate.n_left - 1, candidate.n_left, &low, &high
    )
    condition.threshold = compute_midpoint(low, high)
    if constraints.seed:
        condition.threshold = draw_threshold(
            scanner, column, make_column_seed(constraints, column), &n_left
        )
    margin[0] = compute_margin(condition.threshold, low, high)
    return 0
