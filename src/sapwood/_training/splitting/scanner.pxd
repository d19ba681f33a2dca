# The state that one thread needs to scan the columns of a node.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from sapwood._common.buffers cimport ByteBuffer, reserve_bytes
from sapwood._common.memory cimport prefetch
from sapwood._common.tolerances cimport get_tie_tolerance
from sapwood._data.table cimport COLUMNS, ColumnView, TableView, get_value
from sapwood._training.histogram cimport find_bin, get_histogram
from sapwood._training.node cimport (
    NodeColumn, OpenNode, SortedEntry, SplitCandidate, SplitRecord, compute_margin,
    compute_midpoint, get_value_by_rank, is_categorical, is_histogram, make_sorted_column,
)
from sapwood._training.splitting.logs cimport ApplyXLog2X
from sapwood._training.splitting.node_targets cimport NodeTargets
from sapwood._training.target_data cimport TargetView


cdef struct SplitConstraints:
    # Which splits are candidates. Weights and gains are in the policy's units.
    int32_t min_rows  # In each child.
    double min_weight
    double margin  # A lower position wins if its gain is within this, plus the tie tolerance.
    bint ignores_missing  # Whether to score known rows only, or try missing rows in each child.
    bint needs_all_candidates  # Whether a feature is needed even if an earlier one beats it.
    int32_t max_exhaustive_levels
    uint64_t seed  # If not 0, only one random split of each feature is tried.
    bint keeps_ties  # Whether a feature is needed even if an earlier one ties with it.
    double min_score  # If not 0, a feature whose gain minus penalty is lower may be skipped.
    const uint8_t* is_penalized  # By feature: whether it has a level penalty. NULL if none has.


cdef struct ScanRange:
    # Consecutive entries of a column. Split position i sends `entries[:i]` and all rows before
    # them to the left child.
    const SortedEntry* entries
    Py_ssize_t n_entries
    const double* left  # The statistics of the rows before the range,
    const double* right  # after it,
    const double* total  # and of all rows.
    Py_ssize_t n_before
    Py_ssize_t n_rows  # Before, in and after the range.
    Py_ssize_t min_left  # The valid row counts of the left child, inclusive.
    Py_ssize_t max_left


cdef struct Level:
    # A run of a categorical column.
    double key
    int32_t start  # Its first entry, or its bin in a histogram.
    int32_t n_rows
    int32_t index  # Among the runs of the column.
    int32_t branch


cdef struct ScanScratch:
    ByteBuffer arrays  # Holds the `ScanArrays`.
    ByteBuffer blocks
    ByteBuffer rotated_entries
    ByteBuffer dense_entries
    ByteBuffer reordered_entries
    ByteBuffer levels
    ByteBuffer level_statistics
    ByteBuffer child_states
    ByteBuffer bound_tables


cdef struct ScanArrays:
    Py_ssize_t capacity  # Exceeds the length of any `ScanRange`.
    Py_ssize_t n_statistics
    # By split position in the last range. All but `gains` are temporaries of the accumulators.
    double* gains  # NaN where the position is invalid.
    double* right_scores
    double* left_weights
    double* right_weights
    double* left_values
    double* right_values
    double* right_scales
    # Two for each split position.
    double* scales  # See `claim_scales`.
    double* child_weights
    double* child_terms
    # By statistic.
    double* zero_statistics
    double* left_statistics
    double* right_statistics
    double* parent_statistics
    double* known_statistics  # Of the rows whose value is not missing.
    int64_t* left_counts
    int64_t* total_counts
    double* partial_sums  # Four for each statistic.
    double* class_terms  # Three for each statistic.


cdef struct AdjacentRows:
    # The table rows on either side of a split whose threshold has not been read yet.
    bint is_set
    uint32_t low
    uint32_t high


cdef struct PendingThreshold:
    # The two values beside a threshold are rarely in cache, so they are read a few nodes after
    # they are prefetched (bench: continuous, fully grown regression).
    SplitRecord* split_record
    AdjacentRows adjacent_rows


# Store an upper bound in the gain of each of `candidates`, or return 0 if none is available.
ctypedef int (*ComputeGainBounds)(
    Scanner* scanner, const ScanRange* node_range, bint ignores_missing, const NodeColumn* columns,
    Py_ssize_t n_columns, SplitCandidate* candidates,
) except -1 nogil


cdef struct Scanner:
    const TableView* table_view
    const TargetView* targets
    const uint8_t* cancel_flag  # Once it is set, scans return early with arbitrary results.
    ComputeGainBounds compute_gain_bounds  # NULL without SIMD kernels.
    ApplyXLog2X apply_x_log2_x
    bint defers_thresholds  # Whether `resolve_split` may set `adjacent_rows` and no threshold.
    AdjacentRows adjacent_rows
    const OpenNode* node
    const NodeTargets* node_targets
    ScanScratch scratch
    ScanArrays arrays
    ScanRange scaled_range  # The range for which `arrays.scales` was last filled.
    # The rest is set for each search, in the accumulator's units.
    double min_weight
    double margin
    double noise_gain  # A gain up to this is rounding error.
    int direction  # The monotonic constraint of the current feature.


cdef inline double update_max(double candidate, double maximum) noexcept nogil:
    """Return the greater argument, or `maximum` if `candidate` is NaN."""
    return candidate if candidate > maximum else maximum


cdef inline void add_statistics(
    const double* first, const double* second, double* total, Py_ssize_t n_statistics
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(n_statistics):
        total[k] = first[k] + second[k]


cdef inline double compute_tie_threshold(const Scanner* scanner, double gain) noexcept nogil:
    """Return the minimum gain that ties with `gain`."""
    if gain > scanner.noise_gain:
        return gain * (1 - get_tie_tolerance()) - scanner.margin
    return -INFINITY


cdef inline bint is_imprecise_gain(double gain, double loss, Py_ssize_t n_rows) noexcept nogil:
    """Return whether the error of a running residual sum, about 1e-16 n √loss, can break a tie."""
    return get_tie_tolerance() * loss < gain < 1e-7 * n_rows * n_rows * loss


cdef inline bint claim_scales(Scanner* scanner, const ScanRange* scan_range) noexcept nogil:
    """Assign `arrays.scales` to `scan_range`, and return whether the caller must fill it.

    It holds what depends on the split position alone, so the columns of a node share it.
    `scales[2 i + 1]` serves position i if its entry starts a run, and `scales[2 i]`, NaN, if not.
    """
    cdef ScanRange* previous = &scanner.scaled_range
    if (
        previous.n_entries == scan_range.n_entries and previous.n_before == scan_range.n_before
        and previous.n_rows == scan_range.n_rows
        and previous.min_left == scan_range.min_left and previous.max_left == scan_range.max_left
    ):
        return False
    previous[0] = scan_range[0]
    return True


cdef inline int densify_column(
    Scanner* scanner, const NodeColumn* sparse, NodeColumn* dense
) except -1 nogil:
    """Make `dense` a copy of `sparse` that also lists the implicit zeros."""
    cdef Py_ssize_t i, n_rows = scanner.node.n_rows, end = sparse.n_negative
    cdef SortedEntry* entries = <SortedEntry*>reserve_bytes(
        &scanner.scratch.dense_entries, (n_rows + 1) * (sizeof(SortedEntry) + 1)
    )
    cdef char* is_zero = <char*>(entries + n_rows + 1)
    memset(is_zero, 1, n_rows)
    for i in range(sparse.n_entries):
        is_zero[sparse.entries[i] >> 1] = 0
    memcpy(entries, sparse.entries, end * sizeof(SortedEntry))
    for i in range(n_rows):
        entries[end] = <SortedEntry>i << 1
        end += is_zero[i]
    entries[sparse.n_negative] |= 1
    memcpy(
        entries + end, sparse.entries + sparse.n_negative,
        (sparse.n_entries - sparse.n_negative) * sizeof(SortedEntry),
    )
    dense[0] = make_sorted_column(
        entries, sparse.feature, is_categorical(sparse), <int32_t>n_rows,
        <int32_t>(n_rows - sparse.n_entries + sparse.n_known), 0, sparse.n_runs + 1,
    )
    return 0


cdef inline uint32_t get_table_row(
    const OpenNode* node, const NodeColumn* column, Py_ssize_t index
) noexcept nogil:
    """Return a table row with the value of entry `index` of a dense column, or of that bin."""
    if is_histogram(column):
        return get_histogram(column).representative_rows[index]
    return node.rows[column.entries[index] >> 1].index


cdef inline AdjacentRows find_rows_by_rank(
    const OpenNode* node, const NodeColumn* column, Py_ssize_t low_rank, Py_ssize_t high_rank
) noexcept nogil:
    """Return table rows with the values at two ranks of a dense column."""
    if is_histogram(column):
        low_rank = find_bin(get_histogram(column), low_rank)
        high_rank = find_bin(get_histogram(column), high_rank)
    return AdjacentRows(
        True, get_table_row(node, column, low_rank), get_table_row(node, column, high_rank)
    )


cdef inline void read_values_by_rank(
    const TableView* table_view, const OpenNode* node, const NodeColumn* column, int32_t low_rank,
    int32_t high_rank, double* low, double* high,
) noexcept nogil:
    """Store the values at two ranks among the known values of a column of any layout."""
    if table_view.layout > COLUMNS:
        low[0] = get_value_by_rank(table_view, node, column, low_rank)
        high[0] = get_value_by_rank(table_view, node, column, high_rank)
        return
    cdef AdjacentRows rows = find_rows_by_rank(node, column, low_rank, high_rank)
    low[0] = get_value(table_view, rows.low, column.feature)
    high[0] = get_value(table_view, rows.high, column.feature)


cdef inline void prefetch_values(
    const TableView* table_view, int32_t feature, AdjacentRows rows
) noexcept nogil:
    cdef const ColumnView* column = &table_view.columns[feature]
    prefetch(column.data + rows.low * column.stride)
    prefetch(column.data + rows.high * column.stride)


cdef inline void resolve_threshold(
    const TableView* table_view, const PendingThreshold* pending
) noexcept nogil:
    cdef SplitRecord* split_record = pending.split_record
    cdef double low = get_value(table_view, pending.adjacent_rows.low, split_record.feature)
    cdef double high = get_value(table_view, pending.adjacent_rows.high, split_record.feature)
    split_record.threshold = compute_midpoint(low, high)
    split_record.margin = compute_margin(split_record.threshold, low, high)
    if split_record.details != NULL:
        split_record.details.condition.threshold = split_record.threshold
