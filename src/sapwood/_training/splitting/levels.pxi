"""Find the best binary split of a categorical feature. Missing rows are one more level, unless they
are ignored.

For one regression output or two classes, the best split is a prefix in the order of the levels'
means (Breiman et al. 1984), so the runs are reordered and scanned like a numeric column.
Otherwise all splits of a few levels are tried, and many levels are ordered along the first
principal component of their means (Coppersmith, Hong and Hosking 1999).
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy

from sapwood._common.buffers cimport reserve_bytes
from sapwood._common.cancellation cimport is_cancelled
from sapwood._common.tolerances cimport get_tie_tolerance
from sapwood._training.histogram cimport Histogram, get_bin_count, get_histogram
from sapwood._training.node cimport (
    UNSEEN, NodeColumn, SortedEntry, find_run_end, is_histogram, next_uniform,
)
from sapwood._training.splitting.criteria.accumulator cimport (
    Accumulator, assign_level_keys, get_n_statistics, sum_rows,
)
from sapwood._training.splitting.criteria.formulas cimport compute_gain
from sapwood._training.splitting.criteria.histogram_statistics cimport (
    FixedPointDecoder, make_decoder, read_bin,
)
from sapwood._training.splitting.legality cimport make_scan_range
from sapwood._training.splitting.node_targets cimport NodeTargets
from sapwood._training.splitting.scanner cimport (
    Level, ScanRange, Scanner, SplitConstraints, add_statistics, compute_tie_threshold,
)


cdef int compare_levels(const void* first, const void* second) noexcept nogil:
    cdef const Level* a = <const Level*>first
    cdef const Level* b = <const Level*>second
    if a.key != b.key:
        return -1 if a.key < b.key else 1
    return a.index - b.index


cdef void sort_levels(Level* levels, Py_ssize_t n_levels) noexcept nogil:
    """Sort by key, and by index where keys differ only by rounding.

    The order of such levels decides which splits satisfy a minimum child size.
    """
    cdef Py_ssize_t i, j
    cdef Level level
    cdef bint has_ties = False
    if n_levels > 64:
        qsort(levels, n_levels, sizeof(Level), compare_levels)
    else:  # Insertion sort is several times faster on few levels (bench: cart).
        for i in range(1, n_levels):
            level, j = levels[i], i
            while j and levels[j - 1].key > level.key:
                levels[j] = levels[j - 1]
                j -= 1
            levels[j] = level
    cdef double tolerance = get_tie_tolerance() * (levels[n_levels - 1].key - levels[0].key)
    for i in range(1, n_levels):
        if 0 < levels[i].key - levels[i - 1].key <= tolerance:
            levels[i].key, has_ties = levels[i - 1].key, True
    if has_ties:
        qsort(levels, n_levels, sizeof(Level), compare_levels)


cdef void assign_component_keys(
    const Scanner* scanner, Level* levels, Py_ssize_t n_levels, double* statistics
) noexcept nogil:
    """Project the levels' means by power iteration. It overwrites `statistics`."""
    cdef Py_ssize_t i, k, _iteration, n_statistics = scanner.node_targets.spec.n_statistics
    cdef double* total = scanner.arrays.parent_statistics
    cdef double* axis = total  # `total` is not needed once the means are centered.
    cdef double* level
    cdef double norm, max_norm = -1
    for k in range(n_statistics):
        total[k] = 0
    for i in range(n_levels):
        add_statistics(total, statistics + i * n_statistics, total, n_statistics)
    for i in range(n_levels):
        level = statistics + i * n_statistics
        for k in range(1, n_statistics):
            level[k] = level[k] / level[0] - total[k] / total[0]
    for i in range(n_levels):  # Start from the level with the largest weighted norm.
        level, norm = statistics + i * n_statistics, 0
        for k in range(1, n_statistics):
            norm += level[0] * level[k] * level[k]
        if norm > max_norm:
            max_norm = norm
            memcpy(axis, level, n_statistics * sizeof(double))
    for _iteration in range(8):
        if is_cancelled(scanner.cancel_flag):
            return
        norm = 0
        for k in range(1, n_statistics):
            norm = max(norm, max(axis[k], -axis[k]))
        for i in range(n_levels):
            levels[i].key = 0
            for k in range(1, n_statistics if norm > 0 else 0):
                levels[i].key += statistics[i * n_statistics + k] * (axis[k] / norm)
        for k in range(1, n_statistics):
            axis[k] = 0
        for i in range(n_levels):
            level = statistics + i * n_statistics
            for k in range(1, n_statistics):
                axis[k] += level[0] * levels[i].key * level[k]


cdef ScanResult search_all_subsets(
    const Scanner* scanner, const SplitConstraints* constraints, Level* levels, Py_ssize_t n_levels,
    const double* statistics, double* suffixes,
) noexcept nogil:
    """Try the splits in Gray code order, in which each differs from the previous by one level.

    Pair j of the n_levels + 1 in `suffixes` holds both children's statistics over the levels from
    j on. Rebuilding the lowest pairs needs no subtraction, which could cancel.
    """
    cdef Py_ssize_t stride = scanner.node_targets.spec.n_statistics
    cdef Py_ssize_t j, k, offset, n_left = 0, n_rows = 0, changed = n_levels - 1
    cdef uint64_t step, left_mask = 0, best_mask = 0
    cdef double gain, best_gain = -INFINITY
    cdef double* pair
    for j in range(n_levels):
        n_rows += levels[j].n_rows
    cdef ScanRange scan_range = make_scan_range(scanner, constraints.min_rows, n_rows, 0, 0)
    for k in range(2 * stride):
        suffixes[n_levels * 2 * stride + k] = 0
    for step in range(<uint64_t>1 << (n_levels - 1)):
        if is_cancelled(scanner.cancel_flag):
            break
        if step:
            changed = 0
            while not step >> changed & 1:
                changed += 1
            left_mask ^= <uint64_t>1 << changed
            n_left += levels[changed].n_rows * (1 if left_mask >> changed & 1 else -1)
        for j in range(changed, -1, -1):
            pair, offset = suffixes + j * 2 * stride, (1 - (left_mask >> j & 1)) * stride
            add_statistics(
                pair + 2 * stride + offset, statistics + j * stride, pair + offset, stride
            )
            for k in range(stride - offset, 2 * stride - offset):
                pair[k] = pair[2 * stride + k]
        if is_valid_split(scanner, &scan_range, n_left, suffixes, suffixes + stride):
            gain = compute_gain(scanner, suffixes, suffixes + stride)
            if best_gain == -INFINITY or compute_tie_threshold(scanner, gain) > best_gain:
                best_gain, best_mask = gain, left_mask
    n_left = 0
    for j in range(n_levels):
        levels[j].branch = 1 - (best_mask >> j & 1)
        n_left += levels[j].n_rows * (1 - levels[j].branch)
    return ScanResult(best_gain, n_left, UNSEEN)


cdef void sum_levels(
    Accumulator* accumulator, Scanner* scanner, const NodeColumn* column, Level* levels,
    Py_ssize_t n_levels, double* statistics,
) noexcept nogil:
    """Store the first `n_levels` runs of `column` in `levels`, and their `statistics`."""
    cdef Py_ssize_t i, stride = get_n_statistics(accumulator, scanner.node_targets)
    cdef int32_t n_rows, start = 0
    cdef const Histogram* histogram = get_histogram(column)
    cdef FixedPointDecoder decoder
    if is_histogram(column):
        decoder = make_decoder(scanner, histogram)
        for i in range(n_levels):
            while (n_rows := get_bin_count(histogram, start)) == 0:
                start += 1
            levels[i] = Level(0, start, n_rows, <int32_t>i, 0)
            read_bin(accumulator, scanner, histogram, decoder, start, statistics + i * stride)
            start += 1
        return
    for i in range(n_levels):
        n_rows = <int32_t>find_run_end(column.entries, start, column.n_entries) - start
        levels[i] = Level(0, start, n_rows, <int32_t>i, 0)
        sum_rows(accumulator, scanner, column.entries + start, n_rows, statistics + i * stride)
        start += n_rows


cdef int reorder_column(
    Scanner* scanner, const NodeColumn* column, const Level* levels, Py_ssize_t n_levels,
    NodeColumn* reordered,
) except -1 nogil:
    """Copy `column` with its runs in the order of `levels`, which become its known rows."""
    cdef Py_ssize_t i, end = 0
    cdef SortedEntry* entries = <SortedEntry*>reserve_bytes(
        &scanner.scratch.reordered_entries, column.n_entries * sizeof(SortedEntry)
    )
    for i in range(n_levels):
        memcpy(
            entries + end, column.entries + levels[i].start, levels[i].n_rows * sizeof(SortedEntry)
        )
        end += levels[i].n_rows
    memcpy(entries + end, column.entries + end, (column.n_entries - end) * sizeof(SortedEntry))
    reordered[0] = column[0]
    reordered.entries, reordered.n_known = entries, <int32_t>end
    return 0


cdef int scan_levels(
    Accumulator* accumulator, Scanner* scanner, const NodeColumn* column,
    const SplitConstraints* constraints, uint64_t seed, double min_gain, ScanResult* result,
) except -1 nogil:
    """Find the best split of a dense column, or a random one if `seed` is not 0.

    Its runs, with their branches, remain in `scratch.levels`.
    """
    cdef const NodeTargets* node_targets = scanner.node_targets
    cdef Py_ssize_t i, forced_position = 0, n_before = 0
    cdef Py_ssize_t stride = get_n_statistics(accumulator, node_targets)
    cdef bint has_missing = column.n_known < column.n_entries, is_random = seed != 0
    cdef bint skips_missing = has_missing and constraints.ignores_missing
    cdef Py_ssize_t n_levels = column.n_runs - skips_missing
    cdef bint is_multivariate = (
        stride - node_targets.has_class_weights - node_targets.spec.n_extra_statistics > 2
    )
    cdef bint is_exhaustive = (
        is_multivariate and not is_random and n_levels <= constraints.max_exhaustive_levels
    )
    cdef Level* levels = <Level*>reserve_bytes(
        &scanner.scratch.levels, column.n_runs * sizeof(Level)
    )
    cdef double* statistics = <double*>reserve_bytes(
        &scanner.scratch.level_statistics,
        (3 * n_levels + 2 if is_exhaustive else n_levels) * stride * sizeof(double),
    )
    cdef NodeColumn reordered
    if n_levels < 2:
        result.gain = -INFINITY
        return 0
    sum_levels(accumulator, scanner, column, levels, n_levels, statistics)
    if is_exhaustive:
        result[0] = search_all_subsets(
            scanner, constraints, levels, n_levels, statistics, statistics + n_levels * stride
        )
    else:
        for i in range(n_levels):
            levels[i].key = statistics[i * stride + (stride > 1)] / statistics[i * stride]
            if node_targets.is_minority_second:  # Two classes are ordered by the first's fraction.
                levels[i].key = -levels[i].key
            if is_random:
                levels[i].key = next_uniform(&seed)
        if not (
            is_random
            or assign_level_keys(accumulator, scanner, column, levels, n_levels, statistics)
        ) and is_multivariate:
            assign_component_keys(scanner, levels, n_levels, statistics)
        sort_levels(levels, n_levels)
        if is_random:
            for i in range(1 + <Py_ssize_t>(next_uniform(&seed) * (n_levels - 1))):
                forced_position += levels[i].n_rows
        if is_histogram(column):
            scan_histogram(accumulator, scanner, column, constraints, levels, min_gain, result)
        else:
            reorder_column(scanner, column, levels, n_levels, &reordered)
            scan_sorted_column(
                accumulator, scanner, &reordered, constraints, forced_position, min_gain, result
            )
        for i in range(n_levels):
            levels[i].branch = n_before >= result.n_left
            n_before += levels[i].n_rows
    for i in range(n_levels if has_missing and not skips_missing else 0):
        if levels[i].index == n_levels - 1:
            result.missing_branch = levels[i].branch
    return 0
