# The grower's data structures.
#
# An open node holds its rows, and for each feature a column that orders those rows by value. A
# column identifies a row by its position in the node, not by its index in the table, so the arrays
# that a scan indexes halve with each depth and soon fit in cache.

from libc.stdint cimport int32_t, uint16_t, uint32_t, uint64_t

from sapwood._common.memory cimport CACHE_LINE_BYTES
from sapwood._data.table cimport TableView, get_value
from sapwood._model.routing cimport SplitCondition
from sapwood._training.scratch cimport Block

# A row's position times two, plus one if it starts a run: if its value differs from that of the
# previous entry. Split positions lie between runs, so a scan never reads the table.
ctypedef uint32_t SortedEntry

cdef enum:
    ENTRIES_PER_CACHE_LINE = CACHE_LINE_BYTES // 4
    UNSEEN = -2  # As a candidate's `missing` branch: no value is missing, or they were ignored.


cdef enum ColumnLayout:
    # `entries` lists the known values in ascending order, then the missing ones as one run. A
    # sparse column omits its zeros, which belong after the first `n_negative` entries.
    SORTED_LAYOUT
    # The memory of `entries` holds a Histogram; see histogram.pxd. The column is dense.
    HISTOGRAM_LAYOUT


cdef struct NodeColumn:
    SortedEntry* entries
    int32_t feature
    int32_t n_entries
    int32_t n_known
    int32_t n_negative
    int32_t n_runs
    uint16_t layout  # A ColumnLayout. Narrow fields keep the struct at half a cache line.
    uint16_t is_categorical  # Whether the feature has unordered levels.


cdef struct NodeRow:
    double target  # The first output, so that most fits never read y again.
    uint32_t index  # In the table.
    int32_t label


cdef struct Surrogate:
    SplitCondition condition
    double margin
    double agreement
    double adjusted_agreement


cdef struct SplitDetails:
    # The fields that only categorical splits and splits with surrogates need.
    SplitCondition condition
    double gain
    Surrogate* surrogates
    int32_t n_surrogates


cdef struct SplitRecord:
    # A node's split. The records of its children, of `record_size` bytes each, follow it in memory.
    double threshold
    double margin
    SplitDetails* details
    int32_t feature
    int32_t n_branches
    int32_t missing  # The branch of missing values, or ALL_BRANCHES.
    int32_t record_size


cdef struct NodeRecord:
    # The part of a node that the tree keeps. `value` is a flexible array, by output and class, of
    # class weights rather than fractions. A pruner's annotation may follow it; see `Worker`.
    SplitRecord* split_record  # NULL in a leaf.
    double weight
    double impurity
    int32_t n_rows
    bint is_open  # Whether the node is impure, and no stopping rule applies.
    double[1] value


cdef struct OpenNode:
    # A node that may still be split, or a range of the branches of one that has been.
    NodeRecord* record
    NodeRow* rows
    double* weights  # NULL if all are 1.
    NodeColumn* columns  # By ascending feature, without the features that are constant here.
    Block* block  # Holds `columns` and, unless `in_root_arrays`, the rows, weights and entries.
    bint in_root_arrays
    bint has_significant_ancestor  # Whether some ancestor's gain was at least its penalty.
    bint is_ordered_by_class
    int32_t n_rows
    int32_t n_columns
    int32_t depth
    int32_t first_branch
    int32_t n_branches  # 0 unless this represents several branches of `record.split_record`.
    uint64_t seed  # Depends only on the path, so the order of growth cannot affect the tree.
    uint64_t path_hash  # Of the branches from the root; independent of `random_state`.
    const double* inverse_ranges  # By feature, for tie_break="margin"; shared by the whole tree.
    double lower_bound  # Of the node's value, under monotonic constraints.
    double upper_bound
    double policy_state  # Infinite at the root. The policy may set it; children inherit it.


cdef struct SplitCandidate:
    # The best split of a node by one feature.
    double gain  # The decrease in weighted impurity; negative if there is no split that can win.
    int32_t column_index
    int32_t n_left  # Rows with known values in the left child.
    int32_t missing  # The branch of missing values, ALL_BRANCHES or UNSEEN.
    int32_t n_branches
    double split_information  # For policies that select by gain ratio.
    double penalty  # Subtracted from `gain` when features are compared, and only then.


cdef inline SplitCandidate make_empty_candidate(Py_ssize_t column, int32_t missing) noexcept nogil:
    return SplitCandidate(-1, <int32_t>column, -1, missing, 2, 0, 0)


cdef inline NodeRecord* get_child(const SplitRecord* split, Py_ssize_t branch) noexcept nogil:
    return <NodeRecord*>(<char*>split + sizeof(SplitRecord) + branch * split.record_size)


cdef inline SplitCondition get_condition(const SplitRecord* split) noexcept nogil:
    if split.details != NULL:
        return split.details.condition
    return SplitCondition(split.threshold, NULL, NULL, 0, split.feature, False)


cdef inline double get_row_weight(const OpenNode* node, Py_ssize_t position) noexcept nogil:
    return 1.0 if node.weights == NULL else node.weights[position]


cdef inline int32_t count_runs(const SortedEntry* entries, Py_ssize_t n_entries) noexcept nogil:
    cdef SortedEntry n_runs = 0
    cdef Py_ssize_t i
    for i in range(n_entries):
        n_runs += entries[i] & 1
    return n_runs


cdef inline Py_ssize_t find_run_end(
    const SortedEntry* entries, Py_ssize_t start, Py_ssize_t n_entries
) noexcept nogil:
    cdef Py_ssize_t end = start + 1, step = ENTRIES_PER_CACHE_LINE
    while end + step <= n_entries and count_runs(entries + end, step) == 0:
        end += step
    while end < n_entries and not entries[end] & 1:
        end += 1
    return end


cdef inline NodeColumn make_sorted_column(
    SortedEntry* entries, int32_t feature, bint is_categorical, int32_t n_entries, int32_t n_known,
    int32_t n_negative, int32_t n_runs,
) noexcept nogil:
    return NodeColumn(
        entries, feature, n_entries, n_known, n_negative, n_runs, SORTED_LAYOUT, is_categorical
    )


cdef inline void set_layout(NodeColumn* column, ColumnLayout layout) noexcept nogil:
    """Set the layout of a dense column."""
    column.layout, column.n_negative = layout, 0


cdef inline bint is_categorical(const NodeColumn* column) noexcept nogil:
    return column.is_categorical


cdef inline bint is_histogram(const NodeColumn* column) noexcept nogil:
    return column.layout == HISTOGRAM_LAYOUT


cdef inline bint has_distinct_values(const NodeColumn* column, int32_t n_rows) noexcept nogil:
    """Return whether `column` is not constant. Missing values count as one value."""
    return column.n_runs + (column.n_entries < n_rows) > 1


cdef inline int32_t count_known(const OpenNode* node, const NodeColumn* column) noexcept nogil:
    """Count the rows whose value is not missing, including a sparse column's zeros."""
    return node.n_rows - (column.n_entries - column.n_known)


cdef inline double get_entry_value(
    const TableView* table_view, const OpenNode* node, const NodeColumn* column, SortedEntry entry
) noexcept nogil:
    return get_value(table_view, node.rows[entry >> 1].index, column.feature)


cdef inline double get_value_by_rank(
    const TableView* table_view, const OpenNode* node, const NodeColumn* column, int32_t rank
) noexcept nogil:
    """Return the value of a sorted column that has `rank` known values before it."""
    cdef int32_t n_zeros = node.n_rows - column.n_entries
    if rank >= column.n_negative:
        if rank < column.n_negative + n_zeros:
            return 0.0
        rank -= n_zeros
    return get_entry_value(table_view, node, column, column.entries[rank])


cdef inline double compute_midpoint(double low, double high) noexcept nogil:
    """Return the threshold nearest to the midpoint that satisfies low <= threshold < high."""
    cdef double middle = low / 2 + high / 2
    return middle if low <= middle < high else low


cdef inline double compute_margin(double threshold, double low, double high) noexcept nogil:
    return min(threshold - low, high - threshold)


cdef inline uint64_t next_random(uint64_t* state) noexcept nogil:
    """SplitMix64 (Steele, Lea and Flood 2014)."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t bits = state[0]
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


cdef inline uint64_t hash_branch(uint64_t path_hash, Py_ssize_t branch) noexcept nogil:
    """Return the `path_hash` of a child, given its parent's."""
    cdef uint64_t state = ~path_hash - <uint64_t>branch
    return next_random(&state)


cdef inline double next_uniform(uint64_t* state) noexcept nogil:
    return (next_random(state) >> 11) / 9007199254740992.0
