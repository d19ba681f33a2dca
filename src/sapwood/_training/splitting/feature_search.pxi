"""Search the columns of a node by branch and bound."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint64_t

from sapwood._common.cancellation cimport is_cancelled
from sapwood._common.tolerances cimport get_tie_tolerance
from sapwood._training.node cimport (
    NodeColumn, OpenNode, SortedEntry, SplitCandidate, count_known, count_runs, find_run_end,
    get_value_by_rank, is_categorical, is_histogram, next_random, next_uniform,
)
from sapwood._training.splitting.criteria.accumulator cimport (
    Accumulator, compute_max_gain, estimate_gains, get_max_unblocked_rows, has_additive_statistics,
)
from sapwood._training.splitting.criteria.class_statistics cimport (
    count_classes, sum_weights_by_class,
)
from sapwood._training.splitting.criteria.formulas cimport compute_gain
from sapwood._training.splitting.criteria.histogram_statistics cimport bound_histogram_gain
from sapwood._training.splitting.legality cimport make_scan_range
from sapwood._training.splitting.scanner cimport (
    ScanRange, Scanner, SplitConstraints, add_statistics, compute_tie_threshold, densify_column,
    update_max,
)


cdef struct SearchRequest:
    # The arguments of `search_features`, with `candidates` starting at column `start`; or, if
    # `constraints` is NULL, of `evaluate_splits`.
    const SplitConstraints* constraints
    Py_ssize_t start
    Py_ssize_t end
    SplitCandidate* candidates
    bint needs_all_candidates
    const SortedEntry* entries
    double* gains


cdef uint64_t make_column_seed(
    const SplitConstraints* constraints, const NodeColumn* column
) noexcept nogil:
    cdef uint64_t state = constraints.seed + <uint64_t>column.feature * 0xD1B54A32D192ED03ULL
    return next_random(&state) | 1


cdef double draw_threshold(
    const Scanner* scanner, const NodeColumn* column, uint64_t seed, Py_ssize_t* n_left
) noexcept nogil:
    """Draw a threshold uniformly from the range of the known values, and store its `n_left`."""
    cdef int32_t middle, low_rank = 0, high_rank = count_known(scanner.node, column) - 1
    cdef double low = get_value_by_rank(scanner.table_view, scanner.node, column, low_rank)
    cdef double high = get_value_by_rank(scanner.table_view, scanner.node, column, high_rank)
    cdef double fraction = next_uniform(&seed)
    cdef double threshold = low * (1 - fraction) + high * fraction
    n_left[0] = high_rank + 1
    if low == high:
        return INFINITY
    if not low <= threshold < high:
        threshold = low
    while high_rank - low_rank > 1:
        middle = low_rank + (high_rank - low_rank) // 2
        if get_value_by_rank(scanner.table_view, scanner.node, column, middle) <= threshold:
            low_rank = middle
        else:
            high_rank = middle
    n_left[0] = high_rank
    return threshold


cdef int scan_column(
    Accumulator* accumulator, Scanner* scanner, const NodeColumn* column,
    const SplitConstraints* constraints, double min_gain, ScanResult* result,
) except -1 nogil:
    cdef NodeColumn dense
    cdef Py_ssize_t forced_position = 0
    cdef uint64_t seed = make_column_seed(constraints, column) if constraints.seed else 0
    if scanner.targets.directions != NULL:
        scanner.direction = scanner.targets.directions[column.feature]
    if is_categorical(column):
        if column.n_entries < scanner.node.n_rows:
            densify_column(scanner, column, &dense)
            column = &dense
        return scan_levels(accumulator, scanner, column, constraints, seed, min_gain, result)
    if is_histogram(column):
        return scan_histogram(accumulator, scanner, column, constraints, NULL, min_gain, result)
    if seed:
        draw_threshold(scanner, column, seed, &forced_position)
    return scan_sorted_column(
        accumulator, scanner, column, constraints, forced_position, min_gain, result
    )


cdef inline double search_column(
    Accumulator* accumulator, Scanner* scanner, const SplitConstraints* constraints,
    ScanRange* node_range, Py_ssize_t column_index, double min_gain, SplitCandidate* candidate,
) except? -2 nogil:
    """Fill `candidate` if it gains `min_gain`, and return the gain in the accumulator's units."""
    cdef const NodeColumn* column = &scanner.node.columns[column_index]
    cdef ScanResult result = make_empty_result()
    if column.n_known == node_range.n_entries and not (
        is_categorical(column) or is_histogram(column)
    ):
        node_range.entries = column.entries
        result = scan_unblocked(accumulator, scanner, node_range, min_gain)
    elif not is_cancelled(scanner.cancel_flag):
        scan_column(accumulator, scanner, column, constraints, min_gain, &result)
    candidate.gain = result.gain * scanner.node_targets.gain_unit
    if result.gain <= scanner.noise_gain:
        candidate.gain = -(result.gain == -INFINITY)
    candidate.column_index, candidate.n_left = <int32_t>column_index, <int32_t>result.n_left
    candidate.missing, candidate.n_branches, candidate.penalty = result.missing_branch, 2, 0
    return result.gain


cdef double search_penalized_column(
    Accumulator* accumulator, Scanner* scanner, const SplitConstraints* constraints,
    ScanRange* node_range, Py_ssize_t column_index, double min_score, PenaltyScale* scale,
    SplitCandidate* candidate,
) except? -2 nogil:
    """Fill `candidate` if it can reach `min_score`; return the score that others must reach."""
    if scale.design_effect == 0:
        scale[0] = compute_penalty_scale(scanner.targets, scanner.node)
    cdef double penalty = compute_level_penalty(
        scanner.targets, scanner.node, &scanner.node.columns[column_index],
        constraints.ignores_missing, scale[0],
    )
    # The tie tolerance is relative to gains, which exceed scores, so this one is wider.
    cdef double tolerance = 2 * get_tie_tolerance() * scanner.node_targets.loss
    cdef double min_gain = min_score + (penalty / scanner.node_targets.gain_unit - tolerance)
    if min_gain > scanner.node_targets.loss + scanner.margin:  # As for an identifier column.
        candidate.gain = -1
        return -INFINITY
    cdef double score = search_column(
        accumulator, scanner, constraints, node_range, column_index, min_gain, candidate
    )
    score -= penalty / scanner.node_targets.gain_unit + tolerance
    candidate.penalty = penalty
    return score if score > scanner.noise_gain else -INFINITY


cdef bint bound_columns(
    Scanner* scanner, const ScanRange* node_range, bint ignores_missing, const NodeColumn* columns,
    Py_ssize_t n_columns, SplitCandidate* candidates,
) except -1 nogil:
    """Store an upper bound in the gain of each of `candidates`, or return False."""
    cdef Py_ssize_t i, n_histograms = scanner.node_targets.n_histograms
    cdef bint has_simd_bounds = (
        scanner.compute_gain_bounds != NULL and n_histograms < scanner.node.n_columns
        and scanner.compute_gain_bounds(
            scanner, node_range, ignores_missing, columns, n_columns, candidates
        )
    )
    for i in range(n_columns if n_histograms else 0):
        if is_histogram(&columns[i]) and not is_categorical(&columns[i]):
            candidates[i].gain = bound_histogram_gain(scanner, &columns[i], node_range)
        elif not has_simd_bounds:
            candidates[i].gain = INFINITY
    return has_simd_bounds or n_histograms > 0


cdef int search_columns(
    Accumulator* accumulator, Scanner* scanner, const SearchRequest* request
) except -1 nogil:
    cdef const OpenNode* node = scanner.node
    cdef const SplitConstraints* constraints = request.constraints
    cdef const uint8_t* is_penalized = constraints.is_penalized
    cdef SplitCandidate* candidates = request.candidates
    cdef Py_ssize_t i, best_bound_index = -1, start = request.start, n_columns = request.end - start
    cdef bint needs_all = request.needs_all_candidates, has_bounds = False
    cdef PenaltyScale scale = PenaltyScale(0, 0)
    cdef ScanRange node_range = make_scan_range(scanner, constraints.min_rows, node.n_rows, 0, 0)
    cdef double gain, bound, best_bound = -1, first_gain = -INFINITY
    cdef double min_gain = -INFINITY, max_gain = INFINITY
    if constraints.min_score and not needs_all:
        min_gain = compute_tie_threshold(
            scanner, constraints.min_score / scanner.node_targets.gain_unit
        )
    if n_columns > 1 and not needs_all:
        if not constraints.keeps_ties:
            max_gain = compute_max_gain(accumulator, scanner) * (1 - 0.1 * get_tie_tolerance())
        has_bounds = n_columns > 2 and node.n_rows > 3 and not constraints.seed and bound_columns(
            scanner, &node_range, constraints.ignores_missing, node.columns + start, n_columns,
            candidates,
        )
    if constraints.seed or scanner.targets.directions != NULL or (
        node.n_rows > get_max_unblocked_rows(accumulator, scanner.node_targets)
    ):
        node_range.n_entries = -1  # Disables the fast path of `search_column`.
    if has_bounds:  # The column with the highest finite bound is first; it is never penalized.
        for i in range(n_columns):
            bound = candidates[i].gain if candidates[i].gain < INFINITY else -1.0
            best_bound_index = i if bound > best_bound else best_bound_index
            best_bound = update_max(bound, best_bound)
        if best_bound_index >= 0:
            first_gain = search_column(
                accumulator, scanner, constraints, &node_range, start + best_bound_index, min_gain,
                &candidates[best_bound_index],
            )
            min_gain = max(min_gain, compute_tie_threshold(scanner, first_gain))
    for i in range(n_columns):
        if i == best_bound_index:
            gain = first_gain
        elif min_gain == INFINITY or (has_bounds and candidates[i].gain < min_gain):
            candidates[i].gain = -1
            continue
        elif is_penalized != NULL and is_penalized[node.columns[start + i].feature]:
            gain = search_penalized_column(
                accumulator, scanner, constraints, &node_range, start + i, min_gain, &scale,
                &candidates[i],
            )
        else:
            gain = search_column(
                accumulator, scanner, constraints, &node_range, start + i, min_gain, &candidates[i]
            )
        if gain == -INFINITY or needs_all:
            continue
        if constraints.keeps_ties:
            min_gain = max(min_gain, compute_tie_threshold(scanner, gain))
        elif gain >= max_gain:
            min_gain = INFINITY
        else:  # A later column must exceed this gain.
            min_gain = max(min_gain, max(gain, scanner.noise_gain))
    return 0


cdef int evaluate_run_boundaries(
    Accumulator* accumulator, Scanner* scanner, const SortedEntry* entries, double* gains
) except -1 nogil:
    cdef Py_ssize_t i, end, start = 0, n_rows = scanner.node.n_rows
    cdef Py_ssize_t n_runs = 1 + count_runs(entries + 1, n_rows - 1)
    cdef BlockList runs
    cdef ScanRange node_range
    if not has_additive_statistics(accumulator):  # Its estimates are its exact gains.
        scanner.min_weight = scanner.direction = 0
        node_range = make_scan_range(scanner, 1, n_rows, 0, 0)
        node_range.entries = entries
        estimate_gains(accumulator, scanner, &node_range)
        for i in range(n_runs - 1):
            start = find_run_end(entries, start, n_rows)
            gains[i] = scanner.arrays.gains[start]
        return 0
    cdef Py_ssize_t stride = scanner.node_targets.spec.n_statistics
    allocate_blocks(&runs, scanner, n_runs, stride)
    for i in range(n_runs):
        end = find_run_end(entries, start, n_rows)
        sum_entries(
            accumulator, scanner, entries + start, end - start, runs.statistics + i * stride
        )
        start = end
    compute_run_gains(scanner, &runs, n_runs, gains)
    return 0


cdef void compute_run_gains(
    const Scanner* scanner, BlockList* runs, Py_ssize_t n_runs, double* gains
) noexcept nogil:
    cdef Py_ssize_t i, k, stride = scanner.node_targets.spec.n_statistics
    cdef double* left = runs.prefixes
    for k in range(stride):
        left[k] = runs.suffixes[n_runs * stride + k] = 0
    for i in range(n_runs - 1, 0, -1):
        k = i * stride
        add_statistics(runs.suffixes + k + stride, runs.statistics + k, runs.suffixes + k, stride)
    for i in range(n_runs - 1):
        add_statistics(left, runs.statistics + i * stride, left, stride)
        gains[i] = compute_gain(scanner, left, runs.suffixes + (i + 1) * stride)


cdef inline int run_request(
    Accumulator* accumulator, Scanner* scanner, const SearchRequest* request
) except -1 nogil:
    if request.constraints == NULL:
        return evaluate_run_boundaries(accumulator, scanner, request.entries, request.gains)
    return search_columns(accumulator, scanner, request)


cdef inline int start_search(
    Scanner* scanner, const SplitConstraints* constraints, Py_ssize_t start, Py_ssize_t end,
    SplitCandidate* candidates, bint needs_all_candidates,
) except -1 nogil:
    cdef SearchRequest request = SearchRequest(
        constraints, start, end, candidates, needs_all_candidates, NULL, NULL
    )
    scanner.min_weight = constraints.min_weight * scanner.node_targets.weight_scale
    scanner.margin = (
        constraints.margin / scanner.node_targets.gain_unit if constraints.margin else 0.0
    )
    scanner.noise_gain, scanner.direction = get_tie_tolerance() * scanner.node_targets.loss, 0
    return dispatch_request(scanner, &request)


cdef int search_features(
    Scanner* scanner, const SplitConstraints* constraints, Py_ssize_t start, Py_ssize_t end,
    SplitCandidate* candidates,
) except -1 nogil:
    return start_search(
        scanner, constraints, start, end, candidates + start, constraints.needs_all_candidates
    )


cdef int evaluate_splits(
    Scanner* scanner, const SortedEntry* entries, double* gains
) except -1 nogil:
    cdef SearchRequest request = SearchRequest(NULL, 0, 0, NULL, False, entries, gains)
    return dispatch_request(scanner, &request)


cdef int sum_class_weights(
    Scanner* scanner, const SortedEntry* entries, Py_ssize_t n_entries, double* statistics
) except -1 nogil:
    cdef double* partial_sums = scanner.arrays.partial_sums
    cdef Py_ssize_t k
    for k in range(scanner.node_targets.spec.n_statistics):
        statistics[k] = 0
    if scanner.node_targets.counts_rows:
        count_classes(scanner.node_targets, entries, n_entries, statistics, partial_sums)
    else:
        sum_weights_by_class(
            scanner.node_targets, scanner.node_targets.row_statistics, entries, n_entries,
            statistics, partial_sums,
        )
    return 0
