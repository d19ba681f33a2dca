"""The scan driver: find the best split of one ordered column, for any accumulator and layout.

1. Blocks: sum a long column in blocks. A histogram's bins are blocks already.
2. Bounds: skip each block whose bound is below the best gain so far.
3. Estimates: estimate the gain at each position of the other blocks, or of a whole short column.
4. Exact gains: recompute estimates that are too close to rank, so rounding never decides a tie.

Only small functions are `inline`: the compiler limits inlining over the whole module, and the row
loops need that allowance.
"""

from libc.math cimport INFINITY, NAN, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from sapwood._common.buffers cimport reserve_bytes
from sapwood._training.histogram cimport Histogram, get_bin_count, get_histogram
from sapwood._training.node cimport UNSEEN, NodeColumn, SortedEntry, count_runs
from sapwood._training.splitting.criteria.accumulator cimport (
    Accumulator, bound_gain, estimate_gains, get_max_unblocked_rows, get_n_statistics,
    has_additive_statistics, needs_exact_gains, sum_rows,
)
from sapwood._training.splitting.criteria.formulas cimport compute_gain, is_valid_child
from sapwood._training.splitting.criteria.histogram_statistics cimport (
    FixedPointDecoder, make_decoder, read_bin,
)
from sapwood._training.splitting.legality cimport (
    compute_bounded_mean, has_min_weight, is_monotonic, is_valid_position, make_scan_range,
)
from sapwood._training.splitting.node_targets cimport NodeTargets
from sapwood._training.splitting.scanner cimport (
    Level, ScanRange, Scanner, SplitConstraints, add_statistics, compute_tie_threshold,
    densify_column, update_max,
)


cdef struct ScanResult:
    double gain  # -inf if no split reaches the `min_gain` of the scan.
    Py_ssize_t n_left
    int32_t missing_branch


cdef struct ScanBlock:
    # Consecutive known rows, a bin, the missing rows, or the implicit zeros of a sparse column.
    const SortedEntry* entries  # NULL if the block is one run, which can be split only before it.
    Py_ssize_t n_rows
    double absolute_sum
    double gain  # An upper bound until the block is scanned; NaN if it is skipped.
    Py_ssize_t n_before


cdef struct BlockList:
    # Blocks 1 to `end - 1` are the known rows. Blocks 0 and `end` are both the missing rows, and a
    # scan includes at most one of the two.
    ScanBlock* blocks
    double* statistics  # By block.
    double* prefixes  # The statistics of all blocks before each index,
    double* suffixes  # and of all blocks from it on.
    Py_ssize_t end


cdef inline ScanResult make_empty_result() noexcept nogil:
    return ScanResult(-INFINITY, 0, UNSEEN)


cdef inline ScanBlock make_run_block(Py_ssize_t n_rows) noexcept nogil:
    return ScanBlock(NULL, n_rows, 0, 0, 0)


cdef inline bint is_valid_split(
    const Scanner* scanner, const ScanRange* scan_range, Py_ssize_t n_left, const double* left,
    const double* right,
) noexcept nogil:
    return (
        is_valid_position(scan_range, n_left)
        and has_min_weight(left[0], right[0], scanner.min_weight)
        and is_valid_child(&scanner.node_targets.spec, left)
        and is_valid_child(&scanner.node_targets.spec, right)
        and (scanner.direction == 0 or is_monotonic(
            scanner, compute_bounded_mean(scanner, left), compute_bounded_mean(scanner, right)
        ))
    )


cdef void sum_entries(
    Accumulator* accumulator, const Scanner* scanner, const SortedEntry* entries,
    Py_ssize_t n_entries, double* statistics,
) noexcept nogil:
    """Call `sum_rows` without inlining it, for callers outside the block and level loops."""
    sum_rows(accumulator, scanner, entries, n_entries, statistics)


cdef double recompute_gains(
    Accumulator* accumulator, Scanner* scanner, const ScanRange* scan_range, double min_gain
) noexcept nogil:
    """Replace each estimate of at least `min_gain` by the exact gain, and return the maximum."""
    cdef Py_ssize_t i, n_statistics = get_n_statistics(accumulator, scanner.node_targets)
    cdef double* gains = scanner.arrays.gains
    cdef double* left = scanner.arrays.left_statistics
    cdef double* right = scanner.arrays.right_statistics
    cdef double best_gain = -INFINITY
    for i in range(scan_range.n_entries):
        if gains[i] >= min_gain:
            sum_entries(accumulator, scanner, scan_range.entries, i, left)
            sum_entries(
                accumulator, scanner, scan_range.entries + i, scan_range.n_entries - i, right
            )
            add_statistics(left, scan_range.left, left, n_statistics)
            add_statistics(right, scan_range.right, right, n_statistics)
            gains[i] = compute_gain(scanner, left, right)
            best_gain = update_max(gains[i], best_gain)
        else:
            gains[i] = NAN if gains[i] != gains[i] else -INFINITY
    return best_gain


cdef double compute_best_gain(
    Accumulator* accumulator, Scanner* scanner, const ScanRange* scan_range, double min_gain
) noexcept nogil:
    """Fill `arrays.gains`, and return the maximum. Below `min_gain` it is only an estimate."""
    cdef double error_bound = 0, best_gain = estimate_gains(accumulator, scanner, scan_range)
    if needs_exact_gains(accumulator, scanner, scan_range.n_rows, best_gain, &error_bound):
        if best_gain + error_bound >= min_gain:
            min_gain = compute_tie_threshold(scanner, best_gain - error_bound) - error_bound
            return recompute_gains(accumulator, scanner, scan_range, min_gain)
    return best_gain


cdef inline ScanResult find_first_best(
    const Scanner* scanner, const ScanRange* scan_range, double best_gain, double tie_threshold
) noexcept nogil:
    """Return the lowest position in `arrays.gains` whose gain is at least `tie_threshold`."""
    cdef Py_ssize_t i = 0
    tie_threshold = max(tie_threshold, -1e300)  # Excludes the gains of -inf.
    while i < scan_range.n_entries - 1 and not scanner.arrays.gains[i] >= tie_threshold:
        i += 1
    return ScanResult(best_gain, scan_range.n_before + i, UNSEEN)


cdef inline ScanResult scan_unblocked(
    Accumulator* accumulator, Scanner* scanner, const ScanRange* scan_range, double min_gain
) noexcept nogil:
    cdef double gain = compute_best_gain(accumulator, scanner, scan_range, min_gain)
    if gain < min_gain or gain == -INFINITY:
        return make_empty_result()
    return find_first_best(scanner, scan_range, gain, compute_tie_threshold(scanner, gain))


cdef double scan_block(
    Accumulator* accumulator, Scanner* scanner, ScanRange* scan_range, const ScanBlock* block,
    const double* prefix, const double* suffix, double min_gain,
) noexcept nogil:
    """Move `scan_range` to `block`, and return its best gain. `suffix` includes the block."""
    scan_range.entries, scan_range.n_before, scan_range.left = block.entries, block.n_before, prefix
    if block.entries != NULL:
        scan_range.n_entries = block.n_rows
        scan_range.right = suffix + get_n_statistics(accumulator, scanner.node_targets)
        return compute_best_gain(accumulator, scanner, scan_range, min_gain)
    scan_range.n_entries = 1
    if not is_valid_split(scanner, scan_range, block.n_before, prefix, suffix):
        return -INFINITY
    scanner.arrays.gains[0] = compute_gain(scanner, prefix, suffix)
    return scanner.arrays.gains[0]


cdef inline bint has_split_position(
    const ScanRange* scan_range, const ScanBlock* block
) noexcept nogil:
    return (
        block.n_before + block.n_rows > scan_range.min_left
        and block.n_before <= scan_range.max_left
        and (
            block.entries == NULL or block.entries[0] & 1 or count_runs(block.entries, block.n_rows)
        )
    )


cdef ScanResult scan_blocks(
    Accumulator* accumulator, Scanner* scanner, ScanRange* scan_range, const BlockList* block_list,
    Py_ssize_t start, Py_ssize_t end, double min_gain,
) noexcept nogil:
    """Find the best split of the blocks from `start` to `end`, by branch and bound."""
    cdef const NodeTargets* node_targets = scanner.node_targets
    cdef Py_ssize_t i, k, best_bound_index = -1, n_before = 0, n_blocks = end - start
    cdef Py_ssize_t stride = get_n_statistics(accumulator, node_targets)
    cdef ScanBlock* blocks = block_list.blocks + start
    cdef const double* sums = block_list.statistics + start * stride
    cdef const double* zeros = scanner.arrays.zero_statistics
    cdef bint is_run
    cdef double* prefixes = block_list.prefixes
    cdef double* suffixes = block_list.suffixes
    cdef double best_gain = -INFINITY, best_bound = -INFINITY
    cdef double threshold = compute_tie_threshold(scanner, min_gain)
    for k in range(stride):
        prefixes[k] = suffixes[n_blocks * stride + k] = 0
    for i in range(n_blocks):
        k = (n_blocks - 1 - i) * stride
        add_statistics(
            prefixes + i * stride, sums + i * stride, prefixes + (i + 1) * stride, stride
        )
        add_statistics(suffixes + k + stride, sums + k, suffixes + k, stride)
    scan_range.total = suffixes
    for i in range(n_blocks):
        k, blocks[i].n_before, blocks[i].gain = i * stride, n_before, INFINITY
        n_before += blocks[i].n_rows
        is_run = blocks[i].entries == NULL  # Its one position is bounded as an empty block.
        if not is_run or node_targets.n_histograms:
            blocks[i].gain = (1 + 1e-9) * bound_gain(
                accumulator, node_targets, prefixes + k, zeros if is_run else sums + k,
                suffixes + (k if is_run else k + stride), suffixes, blocks[i].absolute_sum,
            )
        if blocks[i].gain < threshold or not has_split_position(scan_range, &blocks[i]):
            blocks[i].gain = NAN
        elif best_bound < blocks[i].gain < INFINITY:
            best_bound, best_bound_index = blocks[i].gain, i
    # The block with the highest bound is scanned first, so that its gain excludes most others.
    for k in range(-1 if best_bound_index >= 0 else 0, n_blocks):
        i = best_bound_index if k < 0 else k
        if k != best_bound_index and blocks[i].gain >= threshold:
            blocks[i].gain = scan_block(
                accumulator, scanner, scan_range, &blocks[i], prefixes + i * stride,
                suffixes + i * stride, threshold,
            )
            best_gain = update_max(blocks[i].gain, best_gain)
            threshold = max(threshold, compute_tie_threshold(scanner, best_gain))
    if best_gain < min_gain or best_gain == -INFINITY:
        return make_empty_result()
    i = 0
    while not (blocks[i].gain >= threshold and blocks[i].gain > -INFINITY):
        i += 1
    k = i * stride
    scan_block(accumulator, scanner, scan_range, &blocks[i], prefixes + k, suffixes + k, threshold)
    return find_first_best(scanner, scan_range, best_gain, threshold)


cdef inline ScanResult select_missing_branch(
    const Scanner* scanner, ScanResult right, ScanResult left, Py_ssize_t n_missing
) noexcept nogil:
    """Select between the best splits with the missing rows in the `right` and `left` child."""
    cdef double best_gain = max(left.gain, right.gain)
    cdef double threshold = max(compute_tie_threshold(scanner, best_gain), -1e300)
    left.n_left -= n_missing
    if left.gain >= threshold and (right.gain < threshold or left.n_left < right.n_left):
        return ScanResult(best_gain, left.n_left, 0)
    return ScanResult(best_gain, right.n_left, 1)


cdef ScanResult scan_block_list(
    Accumulator* accumulator, Scanner* scanner, const SplitConstraints* constraints,
    BlockList* block_list, Py_ssize_t n_missing, Py_ssize_t forced_position, double min_gain,
) noexcept nogil:
    """Find the best split of a column's blocks. Block 0 has the statistics of any missing rows."""
    cdef Py_ssize_t n_statistics = get_n_statistics(accumulator, scanner.node_targets)
    cdef Py_ssize_t n_rows = scanner.node.n_rows, end = block_list.end
    cdef bint routes_missing = n_missing and not constraints.ignores_missing
    cdef ScanRange scan_range = make_scan_range(
        scanner, constraints.min_rows, n_rows if routes_missing else n_rows - n_missing, 0,
        forced_position,
    )
    if routes_missing:
        block_list.blocks[0] = block_list.blocks[end] = make_run_block(n_missing)
        memcpy(
            block_list.statistics + end * n_statistics, block_list.statistics,
            n_statistics * sizeof(double),
        )
    cdef ScanResult left, right = scan_blocks(
        accumulator, scanner, &scan_range, block_list, 1, end + routes_missing, min_gain
    )
    if not routes_missing:
        return right
    scan_range = make_scan_range(scanner, constraints.min_rows, n_rows, n_missing, forced_position)
    min_gain = max(min_gain, compute_tie_threshold(scanner, right.gain))
    left = scan_blocks(accumulator, scanner, &scan_range, block_list, 0, end, min_gain)
    return select_missing_branch(scanner, right, left, n_missing)


cdef int allocate_blocks(
    BlockList* block_list, Scanner* scanner, Py_ssize_t max_known_blocks, Py_ssize_t n_statistics
) except -1 nogil:
    cdef Py_ssize_t capacity = max_known_blocks + 3
    block_list.blocks = <ScanBlock*>reserve_bytes(
        &scanner.scratch.blocks, capacity * (sizeof(ScanBlock) + 3 * n_statistics * sizeof(double))
    )
    block_list.statistics = <double*>(block_list.blocks + capacity)
    block_list.prefixes = block_list.statistics + capacity * n_statistics
    block_list.suffixes, block_list.end = block_list.prefixes + capacity * n_statistics, 1
    return 0


cdef void append_blocks(
    Accumulator* accumulator, Scanner* scanner, const SortedEntry* entries, Py_ssize_t n_entries,
    Py_ssize_t block_length, BlockList* block_list,
) noexcept nogil:
    cdef Py_ssize_t start = 0, n_statistics = get_n_statistics(accumulator, scanner.node_targets)
    cdef ScanBlock* block
    while start < n_entries:
        block = &block_list.blocks[block_list.end]
        block.entries, block.n_rows = entries + start, min(block_length, n_entries - start)
        block.absolute_sum = sum_rows(
            accumulator, scanner, block.entries, block.n_rows,
            block_list.statistics + block_list.end * n_statistics,
        )
        start += block_length
        block_list.end += 1


cdef inline Py_ssize_t compute_block_length(
    const NodeTargets* node_targets, Py_ssize_t n_entries
) noexcept nogil:
    # A random residual sum grows as √n, and a block must change it by much less.
    cdef Py_ssize_t length = min(<Py_ssize_t>sqrt(<double>n_entries) // 32 * 16, 240)
    if node_targets.has_costly_estimates:
        return max(length, 8)
    return max(length, 24, 4 * node_targets.spec.n_statistics)


cdef bint derive_zero_statistics(
    const NodeTargets* node_targets, BlockList* block_list, Py_ssize_t start, Py_ssize_t zero_block
) noexcept nogil:
    """Subtract the other blocks, from `start`, from the node. Return False if that cancels."""
    cdef Py_ssize_t i, k, n_statistics = node_targets.spec.n_statistics
    cdef double* zeros = block_list.statistics + zero_block * n_statistics
    cdef double* others = block_list.prefixes
    for k in range(n_statistics):
        others[k] = 0
    for i in range(start, block_list.end):
        if i != zero_block:
            add_statistics(others, block_list.statistics + i * n_statistics, others, n_statistics)
    for k in range(n_statistics):
        zeros[k] = node_targets.totals[k] - others[k]
        if not node_targets.counts_rows and (k == 0 or not node_targets.spec.has_signed_statistics):
            if zeros[k] < 1e-3 * others[k]:
                return False
    return True


cdef bint scan_long_column(
    Accumulator* accumulator, Scanner* scanner, const NodeColumn* column,
    const SplitConstraints* constraints, Py_ssize_t forced_position, double min_gain,
    ScanResult* result,
) except -1 nogil:
    """Return False, with no result, if the implicit zeros of `column` must be listed."""
    cdef const NodeTargets* node_targets = scanner.node_targets
    cdef Py_ssize_t n_negative = column.n_negative, n_known = column.n_known
    cdef Py_ssize_t n_missing = column.n_entries - n_known
    cdef Py_ssize_t n_zeros = scanner.node.n_rows - column.n_entries
    cdef Py_ssize_t length = compute_block_length(node_targets, column.n_entries)
    cdef BlockList block_list
    allocate_blocks(
        &block_list, scanner, column.n_entries // length + 3, node_targets.spec.n_statistics
    )
    append_blocks(accumulator, scanner, column.entries, n_negative, length, &block_list)
    cdef Py_ssize_t zero_block = block_list.end
    block_list.end += n_zeros > 0
    append_blocks(
        accumulator, scanner, column.entries + n_negative, n_known - n_negative, length, &block_list
    )
    if n_missing:
        sum_entries(
            accumulator, scanner, column.entries + n_known, n_missing, block_list.statistics
        )
    if n_zeros:
        block_list.blocks[zero_block] = make_run_block(n_zeros)
        if not derive_zero_statistics(node_targets, &block_list, n_missing == 0, zero_block):
            return False
    result[0] = scan_block_list(
        accumulator, scanner, constraints, &block_list, n_missing, forced_position, min_gain
    )
    return True


cdef int scan_short_column(
    Accumulator* accumulator, Scanner* scanner, const NodeColumn* column,
    const SplitConstraints* constraints, Py_ssize_t forced_position, double min_gain,
    ScanResult* result,
) except -1 nogil:
    cdef Py_ssize_t n_known = column.n_known, n_missing = column.n_entries - n_known
    cdef bint skips_missing = n_missing and constraints.ignores_missing
    cdef ScanRange scan_range = make_scan_range(
        scanner, constraints.min_rows, n_known if skips_missing else column.n_entries, 0,
        forced_position,
    )
    scan_range.entries = column.entries
    if skips_missing:
        sum_entries(accumulator, scanner, column.entries, n_known, scanner.arrays.known_statistics)
        scan_range.total = scanner.arrays.known_statistics
    result[0] = scan_unblocked(accumulator, scanner, &scan_range, min_gain)
    if n_missing == 0 or skips_missing:
        return 0
    cdef SortedEntry* rotated = <SortedEntry*>reserve_bytes(
        &scanner.scratch.rotated_entries, column.n_entries * sizeof(SortedEntry)
    )
    memcpy(rotated, column.entries + n_known, n_missing * sizeof(SortedEntry))
    memcpy(rotated + n_missing, column.entries, n_known * sizeof(SortedEntry))
    # The split with only the missing rows on the left mirrors one already tried. Clearing its
    # run-start bit, and not raising `min_left`, lets both orders share `arrays.scales`.
    rotated[n_missing] &= ~1U
    if forced_position:
        scan_range = make_scan_range(
            scanner, constraints.min_rows, column.n_entries, n_missing, forced_position
        )
    scan_range.entries = rotated
    min_gain = max(min_gain, compute_tie_threshold(scanner, result.gain))
    result[0] = select_missing_branch(
        scanner, result[0], scan_unblocked(accumulator, scanner, &scan_range, min_gain), n_missing
    )
    return 0


cdef int scan_sorted_column(
    Accumulator* accumulator, Scanner* scanner, const NodeColumn* column,
    const SplitConstraints* constraints, Py_ssize_t forced_position, double min_gain,
    ScanResult* result,
) except -1 nogil:
    """Find the best split of `column`, if its gain is at least `min_gain`."""
    cdef NodeColumn dense
    cdef bint is_sparse = column.n_entries < scanner.node.n_rows
    if has_additive_statistics(accumulator) and (
        is_sparse or column.n_entries > get_max_unblocked_rows(accumulator, scanner.node_targets)
    ) and scan_long_column(
        accumulator, scanner, column, constraints, forced_position, min_gain, result
    ):
        return 0
    if is_sparse:
        densify_column(scanner, column, &dense)
        return scan_sorted_column(
            accumulator, scanner, &dense, constraints, forced_position, min_gain, result
        )
    return scan_short_column(
        accumulator, scanner, column, constraints, forced_position, min_gain, result
    )


cdef int scan_histogram(
    Accumulator* accumulator, Scanner* scanner, const NodeColumn* column,
    const SplitConstraints* constraints, const Level* levels, double min_gain, ScanResult* result,
) except -1 nogil:
    """Find the best split in the order of the bins or, unless it is NULL, of `levels`."""
    cdef const Histogram* histogram = get_histogram(column)
    cdef FixedPointDecoder decoder = make_decoder(scanner, histogram)
    cdef Py_ssize_t i, bin_index, n_rows
    cdef Py_ssize_t n_statistics = get_n_statistics(accumulator, scanner.node_targets)
    cdef Py_ssize_t n_missing = column.n_entries - column.n_known if levels == NULL else 0
    cdef BlockList block_list
    allocate_blocks(&block_list, scanner, column.n_runs, n_statistics)
    for i in range(histogram.n_values - histogram.has_missing if levels == NULL else column.n_runs):
        bin_index = i if levels == NULL else levels[i].start
        if n_rows := get_bin_count(histogram, bin_index):
            block_list.blocks[block_list.end] = make_run_block(n_rows)
            read_bin(
                accumulator, scanner, histogram, decoder, bin_index,
                block_list.statistics + block_list.end * n_statistics,
            )
            block_list.end += 1
    if n_missing:
        bin_index = histogram.n_values - 1
        read_bin(accumulator, scanner, histogram, decoder, bin_index, block_list.statistics)
    result[0] = scan_block_list(
        accumulator, scanner, constraints, &block_list, n_missing, 0, min_gain
    )
    return 0
