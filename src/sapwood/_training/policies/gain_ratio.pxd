# The statistics of a column's known values that the gain ratio needs, besides the best gain.

from libc.stdint cimport int32_t

from sapwood._common.buffers cimport reserve_bytes
from sapwood._training.node cimport (
    NodeColumn, OpenNode, SortedEntry, find_run_end, get_entry_value, get_row_weight,
)
from sapwood._training.splitting.criteria cimport compute_x_log2_x
from sapwood._training.splitting.criteria.formulas cimport compute_class_loss
from sapwood._training.splitting.scanner cimport Scanner, densify_column
from sapwood._training.splitting.search cimport sum_class_weights
from sapwood._training.workspace cimport Workspace


cdef struct KnownValues:
    # The known values of a numeric column in ascending order. Each entry is an element, and the
    # implicit zeros of a sparse column together are one more.
    const SortedEntry* entries
    const double* row_weights  # NULL if all are 1.
    Py_ssize_t n_elements
    Py_ssize_t zero_index  # The element of the zeros, or `n_elements` if there are none.
    Py_ssize_t n_zeros
    Py_ssize_t n_runs
    double zero_weight
    double weight
    double missing_weight


cdef struct LevelStatistics:
    # The `n_levels` levels that occur in a node, in ascending order. Each has `n_statistics`: its
    # weight, then that of each class that occurs.
    double* statistics
    double* totals  # Over all levels.
    int32_t* first_entries
    Py_ssize_t n_levels
    Py_ssize_t n_statistics
    int32_t n_feature_levels  # Including those that do not occur.
    double missing_weight


cdef inline double sum_weights(
    const double* weights, const SortedEntry* entries, Py_ssize_t n_entries
) noexcept nogil:
    cdef double even = 0, odd = 0
    cdef Py_ssize_t i
    if weights == NULL:
        return n_entries
    for i in range(n_entries >> 1):
        even += weights[entries[2 * i] >> 1]
        odd += weights[entries[2 * i + 1] >> 1]
    return even + odd + (weights[entries[n_entries - 1] >> 1] if n_entries & 1 else 0.0)


cdef inline const double* get_row_weights(const Scanner* scanner) noexcept nogil:
    return NULL if scanner.node_targets.counts_rows else scanner.node.weights


cdef inline KnownValues describe_known_values(
    const Scanner* scanner, const NodeColumn* column
) noexcept nogil:
    cdef KnownValues known
    cdef const double* weights = get_row_weights(scanner)
    cdef Py_ssize_t n_missing = column.n_entries - column.n_known
    known.entries, known.row_weights = column.entries, weights
    known.missing_weight = sum_weights(weights, column.entries + column.n_known, n_missing)
    known.weight = scanner.node.record.weight - known.missing_weight
    known.n_zeros, known.zero_weight = scanner.node.n_rows - column.n_entries, 0
    known.n_elements = known.zero_index = column.n_known
    known.n_runs = column.n_runs - (n_missing > 0)
    if known.n_zeros:
        known.n_elements, known.n_runs = known.n_elements + 1, known.n_runs + 1
        known.zero_index = column.n_negative
        known.zero_weight = known.weight - sum_weights(weights, column.entries, column.n_known)
    return known


cdef inline bint add_element_weight(
    const KnownValues* known, Py_ssize_t index, double* weight
) noexcept nogil:
    """Add the weight of element `index` to `weight`, and return whether it starts a run."""
    if index == known.zero_index:
        weight[0] += known.zero_weight
        return True
    cdef SortedEntry entry = known.entries[index - (index > known.zero_index)]
    weight[0] += 1.0 if known.row_weights == NULL else known.row_weights[entry >> 1]
    return entry & 1


cdef inline Py_ssize_t count_thresholds(const KnownValues* known, double min_weight) noexcept nogil:
    """Count the thresholds that have `min_weight`, which is positive, on each side."""
    cdef Py_ssize_t n_thresholds = known.n_runs, start = 0, end = known.n_elements
    cdef double weight = 0
    cdef bint starts_run
    while start < end and weight < min_weight:
        n_thresholds -= add_element_weight(known, start, &weight)
        start += 1
    weight = 0
    while start < end:
        end -= 1
        starts_run = add_element_weight(known, end, &weight)
        if weight >= min_weight:
            return n_thresholds
        n_thresholds -= starts_run
    return 0


cdef inline double compute_left_weight(const KnownValues* known, Py_ssize_t n_left) noexcept nogil:
    """Return the weight of the `n_left` rows with the lowest values, which end a run."""
    cdef Py_ssize_t end = known.n_elements - (known.n_zeros > 0), start = n_left - known.n_zeros
    if n_left <= (known.zero_index if known.n_zeros else end >> 1):
        return sum_weights(known.row_weights, known.entries, n_left)
    return known.weight - sum_weights(known.row_weights, known.entries + start, end - start)


cdef inline double compute_weight_log(const Scanner* scanner, double weight) noexcept nogil:
    """Return weight * log2(weight), for the `weight` of some of the node's rows."""
    if scanner.node_targets.uses_count_logs:
        return scanner.targets.count_logs[<Py_ssize_t>weight]
    return compute_x_log2_x(weight)


cdef inline double compute_loss(
    const Scanner* scanner, const double* statistics, Py_ssize_t size
) noexcept nogil:
    """Return the weighted impurity of the `size` statistics of a level or a group of levels."""
    cdef const double* logs = scanner.targets.count_logs
    cdef double loss = 0
    cdef Py_ssize_t k
    if not scanner.node_targets.uses_count_logs:
        return compute_class_loss(scanner.node_targets.spec.criterion, statistics + 1, size - 1)
    for k in range(1, size):
        loss += logs[<Py_ssize_t>statistics[k]]
    return logs[<Py_ssize_t>statistics[0]] - loss


cdef inline void sum_two_classes(
    const OpenNode* node, const SortedEntry* entries, Py_ssize_t n_entries, double* statistics
) noexcept nogil:
    cdef Py_ssize_t i, position, class_index
    statistics[1] = statistics[2] = 0
    for i in range(n_entries):
        position = entries[i] >> 1
        class_index = node.rows[position].label != node.rows[0].label
        statistics[1 + class_index] += get_row_weight(node, position)
    statistics[0] = statistics[1] + statistics[2]


cdef inline int compute_level_statistics(
    Workspace* workspace, const NodeColumn* column, LevelStatistics* levels
) except -1 nogil:
    cdef Scanner* scanner = &workspace.scanner
    cdef NodeColumn dense
    if column.n_entries < scanner.node.n_rows:
        densify_column(scanner, column, &dense)
        column = &dense
    cdef const SortedEntry* entries = column.entries
    cdef Py_ssize_t level, k, end, start = 0, n_missing = column.n_entries - column.n_known
    cdef Py_ssize_t size = (
        scanner.node_targets.spec.n_statistics if scanner.node_targets.has_class_weights else 3
    )
    levels.n_levels, levels.n_statistics = column.n_runs - (n_missing > 0), size
    levels.n_feature_levels = scanner.table_view.n_levels[column.feature]
    levels.missing_weight = sum_weights(
        get_row_weights(scanner), entries + column.n_known, n_missing
    )
    cdef double* statistics = <double*>reserve_bytes(
        &workspace.policy_scratch.level_statistics,
        (levels.n_levels + 1) * (size + 1) * sizeof(double),
    )
    cdef double* totals = statistics + levels.n_levels * size
    levels.statistics, levels.totals = statistics, totals
    levels.first_entries = <int32_t*>(totals + size)
    for k in range(size):
        totals[k] = 0
    for level in range(levels.n_levels):
        end = find_run_end(entries, start, column.n_known)
        if scanner.node_targets.has_class_weights:
            sum_class_weights(scanner, entries + start, end - start, statistics)
        else:
            sum_two_classes(scanner.node, entries + start, end - start, statistics)
        for k in range(size):
            totals[k] += statistics[k]
        levels.first_entries[level] = entries[start]
        statistics += size
        start = end
    return 0


cdef inline int32_t get_level_code(
    const Scanner* scanner, const NodeColumn* column, const LevelStatistics* levels, int32_t level
) noexcept nogil:
    cdef SortedEntry entry = levels.first_entries[level]
    return <int32_t>get_entry_value(scanner.table_view, scanner.node, column, entry)
