# Find the best split of a node of a `SmallSubtree`, with one feature in each lane. The gains are
# those of `estimate_residual_gains`, and ties are broken as in the portable search.

from libc.float cimport DBL_MIN
from libc.math cimport NAN
from libc.stdint cimport uint64_t

from sapwood._common.tolerances cimport get_tie_tolerance
from sapwood._training.policies.selection cimport compute_tie_key, get_max_tie_factor
from sapwood._training.simd.dispatch cimport (
    MAX_SUBTREE_ROWS, NEEDS_EXACT_SCAN, NO_SPLIT, SmallSubtree, SubtreeSplit,
)
from sapwood._training.simd.lanes cimport ALL_DOUBLE_LANES, N_DOUBLE_LANES
from sapwood._training.simd.vector cimport (
    DoubleVector, LongVector, add_doubles, add_longs, blend_doubles, broadcast_double,
    broadcast_long, compare_doubles_ge, count_bits, divide_doubles_masked, find_first_bit,
    keep_doubles, keep_longs, load_doubles, load_longs, lookup_doubles, lookup_longs,
    max_doubles_masked, multiply_doubles, reduce_add_doubles, reduce_max_doubles, store_doubles,
    subtract_doubles, test_long_bits, test_long_signs,
)
from sapwood._training.splitting.scanner cimport is_imprecise_gain


cdef struct NodeTables:
    # By position: the residual of a row, and 1. Both are 0 for a row that is not in the node.
    DoubleVector[2] residuals
    LongVector[2] counts
    DoubleVector[2] scales  # By the left child's row count; NaN where that is invalid.


cdef inline void fill_node_tables(
    NodeTables* tables, const SmallSubtree* subtree, unsigned row_mask, double mean
) noexcept nogil:
    cdef double[MAX_SUBTREE_ROWS] counts = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]
    cdef DoubleVector n_left, n_right, n_rows = broadcast_double(count_bits(row_mask))
    cdef DoubleVector min_rows = broadcast_double(subtree.min_rows)
    cdef int half, start
    for half in range(2):
        start = N_DOUBLE_LANES * half
        tables.counts[half] = keep_longs(row_mask >> start, broadcast_long(1))
        tables.residuals[half] = keep_doubles(
            row_mask >> start,
            subtract_doubles(load_doubles(&subtree.targets[start]), broadcast_double(mean)),
        )
        n_left = load_doubles(&counts[start])
        n_right = subtract_doubles(n_rows, n_left)
        tables.scales[half] = divide_doubles_masked(
            broadcast_double(NAN),
            compare_doubles_ge(n_left, min_rows) & compare_doubles_ge(n_right, min_rows),
            n_rows, multiply_doubles(n_left, n_right),
        )
    mean = reduce_add_doubles(add_doubles(tables.residuals[0], tables.residuals[1]))
    mean /= count_bits(row_mask)
    for half in range(2):  # Remove the mean that rounding has left in the residuals.
        tables.residuals[half] = keep_doubles(
            row_mask >> N_DOUBLE_LANES * half,
            subtract_doubles(tables.residuals[half], broadcast_double(mean)),
        )


cdef inline DoubleVector scan_feature_group(
    const NodeTables* tables, const SmallSubtree* subtree, Py_ssize_t start, DoubleVector min_gains,
    unsigned char* masks_by_rank, DoubleVector* value_gaps,
) noexcept nogil:
    """Return the best gain of each feature of the group at `start`, or -1 if it has no split.

    Unless they are NULL, `masks_by_rank` gets the features that reach `min_gains` at each rank, and
    `value_gaps` the difference between the values beside each feature's first such split.
    """
    cdef DoubleVector gains, values, sums = broadcast_double(0), best_gains = broadcast_double(-1)
    cdef DoubleVector previous_values = broadcast_double(0)
    cdef LongVector entries, counts, n_left = broadcast_long(0)
    cdef unsigned char reaches_min, is_in_node, has_reached_min = 0, is_gap_final = 0
    cdef Py_ssize_t rank, offset
    for rank in range(subtree.n_rows):
        offset = start * MAX_SUBTREE_ROWS + N_DOUBLE_LANES * rank
        entries = load_longs(subtree.entries + offset)
        counts = lookup_longs(tables.counts[0], entries, tables.counts[1])
        gains = multiply_doubles(
            multiply_doubles(sums, sums), lookup_doubles(tables.scales[0], n_left, tables.scales[1])
        )
        best_gains = max_doubles_masked(best_gains, test_long_signs(entries), gains, best_gains)
        reaches_min = test_long_signs(entries) & compare_doubles_ge(gains, min_gains)
        if masks_by_rank != NULL:
            masks_by_rank[rank] = reaches_min
        if value_gaps != NULL:  # A gap is final at the node's first row after the split.
            values = load_doubles(subtree.values + offset)
            is_in_node = test_long_bits(counts, counts)
            has_reached_min |= reaches_min
            value_gaps[0] = blend_doubles(
                is_gap_final, subtract_doubles(values, previous_values), value_gaps[0]
            )
            previous_values = blend_doubles(is_in_node, previous_values, values)
            is_gap_final |= has_reached_min & is_in_node
        sums = add_doubles(sums, lookup_doubles(tables.residuals[0], entries, tables.residuals[1]))
        n_left = add_longs(n_left, counts)
    return best_gains


cdef inline DoubleVector broadcast_tie_threshold(double gain, double noise_gain) noexcept nogil:
    return broadcast_double(gain * (1 - get_tie_tolerance()) if gain > noise_gain else 0.0)


cdef inline Py_ssize_t break_tie_by_margin(
    const NodeTables* tables, const SmallSubtree* subtree, uint64_t path_hash,
    DoubleVector min_gain, double noise_gain, Py_ssize_t best_index,
) noexcept nogil:
    """Return the feature with the greatest tie key, of those that gain `min_gain`.

    `best_index` is one of them. It is returned if all gaps are NaN because X changed in the fit.
    """
    cdef DoubleVector gains, gaps, thresholds, max_gaps = broadcast_double(0)
    cdef Py_ssize_t index, start = 0
    cdef double key, best_key = -1
    cdef unsigned is_tied
    while start < subtree.n_features:
        gains, gaps = load_doubles(subtree.gains + start), broadcast_double(-1)
        if is_tied := compare_doubles_ge(gains, min_gain):
            thresholds = keep_doubles(
                ~compare_doubles_ge(broadcast_double(noise_gain), gains),
                multiply_doubles(gains, broadcast_double(1 - get_tie_tolerance())),
            )
            scan_feature_group(tables, subtree, start, thresholds, NULL, &gaps)
            gaps = multiply_doubles(gaps, load_doubles(subtree.inverse_ranges + start))
            gaps = blend_doubles(is_tied, broadcast_double(-1), gaps)
            max_gaps = max_doubles_masked(max_gaps, ALL_DOUBLE_LANES, gaps, max_gaps)
        store_doubles(subtree.relative_gaps + start, gaps)
        start += N_DOUBLE_LANES
    thresholds = broadcast_double(reduce_max_doubles(max_gaps) / get_max_tie_factor() - DBL_MIN)
    start = 0
    while start < subtree.n_features:
        is_tied = compare_doubles_ge(load_doubles(subtree.relative_gaps + start), thresholds)
        while is_tied:
            index, is_tied = start + find_first_bit(is_tied), is_tied & is_tied - 1
            key = compute_tie_key(
                subtree.tie_break, path_hash, subtree.columns[index].feature,
                subtree.relative_gaps[index],
            )
            if key > best_key:
                best_index, best_key = index, key
        start += N_DOUBLE_LANES
    return best_index


cdef inline SubtreeSplit find_subtree_split(
    const SmallSubtree* subtree, unsigned row_mask, uint64_t path_hash, double mean, double loss
) noexcept nogil:
    cdef NodeTables tables
    cdef DoubleVector gains, best_gains = broadcast_double(-1)
    cdef DoubleVector max_gain = broadcast_double(loss * (1 - 0.1 * get_tie_tolerance()))
    cdef Py_ssize_t rank, start = 0, index = -1, n_tied = 0
    cdef unsigned is_tied, ranks = 0
    cdef unsigned char[MAX_SUBTREE_ROWS] masks_by_rank
    fill_node_tables(&tables, subtree, row_mask, mean)
    while start < subtree.n_features:
        gains = scan_feature_group(&tables, subtree, start, best_gains, NULL, NULL)
        store_doubles(subtree.gains + start, gains)
        best_gains = max_doubles_masked(best_gains, ALL_DOUBLE_LANES, gains, best_gains)
        if not subtree.tie_break.uses_margin and compare_doubles_ge(gains, max_gain):
            break  # No later feature can gain more, as in every node of two rows.
        start += N_DOUBLE_LANES
    cdef double best_gain = reduce_max_doubles(best_gains), noise_gain = get_tie_tolerance() * loss
    if best_gain < 0:
        return SubtreeSplit(NO_SPLIT, 0)
    if is_imprecise_gain(best_gain, loss, count_bits(row_mask)):
        return SubtreeSplit(NEEDS_EXACT_SCAN, 0)
    cdef DoubleVector threshold = broadcast_tie_threshold(best_gain, noise_gain)
    start = 0
    while start < subtree.n_features:
        is_tied = compare_doubles_ge(load_doubles(subtree.gains + start), threshold)
        n_tied += count_bits(is_tied)
        if is_tied and index < 0:
            index = start + find_first_bit(is_tied)
            if not subtree.tie_break.uses_margin:
                break
        start += N_DOUBLE_LANES
    if n_tied > 1 and subtree.tie_break.uses_margin:
        index = break_tie_by_margin(&tables, subtree, path_hash, threshold, noise_gain, index)
    threshold = broadcast_tie_threshold(subtree.gains[index], noise_gain)
    scan_feature_group(&tables, subtree, index & -N_DOUBLE_LANES, threshold, masks_by_rank, NULL)
    for rank in range(subtree.n_rows):
        ranks |= (masks_by_rank[rank] >> (index & (N_DOUBLE_LANES - 1)) & 1) << rank
    return SubtreeSplit(<int>index, find_first_bit(ranks))
