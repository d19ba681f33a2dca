# Fractional routing: a row takes several branches if its value is missing or in a fuzzy interval.
#
# A row can reach thousands of nodes, so rows are traversed in batches, depth first, and a node is
# read once for all of them. The order of a row's leaves does not depend on the other rows.

from libc.math cimport isnan
from libc.stdint cimport int32_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from sapwood._common.buffers cimport ByteBuffer, append_bytes, reset_bytes
from sapwood._common.cancellation cimport is_cancelled
from sapwood._data.table cimport COLUMNS, FLOAT32, ColumnView, TableView, get_value
from sapwood._model.routing cimport ALL_BRANCHES
from sapwood._model.tree_view cimport FRACTIONAL_FALLBACK, TreeView, select_branch


cdef struct RowFraction:
    double fraction
    int32_t index  # Into `FractionalTraversal.rows`.
    int32_t branch


cdef struct NodeBatch:
    # The `count` entries from `start` on are at `node`. Once the batch is popped, the entries from
    # `top` on are free. It also receives its fraction of the `n_shared` entries just below `top`.
    Py_ssize_t start
    Py_ssize_t top
    int32_t count
    int32_t n_shared
    int32_t node


cdef struct FractionalTraversal:
    const TreeView* tree
    const TableView* table
    const double* fuzzy_intervals  # By node, low and high; NaN if it has none. May be NULL.
    double min_fraction  # A smaller fraction is dropped at a node with a fuzzy interval.
    int32_t masked_feature  # A feature whose values all count as missing, or -1.
    const uint8_t* cancel_flag  # May be NULL.
    const Py_ssize_t* rows
    ByteBuffer entries  # Of RowFraction.
    ByteBuffer stack  # Of NodeBatch.
    ByteBuffer scratch


cdef inline FractionalTraversal make_traversal(
    const TreeView* tree, const TableView* table
) noexcept nogil:
    cdef FractionalTraversal traversal
    memset(&traversal, 0, sizeof(FractionalTraversal))
    traversal.tree, traversal.table, traversal.masked_feature = tree, table, -1
    return traversal


cdef inline void free_traversal(FractionalTraversal* traversal) noexcept nogil:
    free(traversal.entries.data)
    free(traversal.stack.data)
    free(traversal.scratch.data)


cdef inline double interpolate_left_fraction(
    double x, double low, double threshold, double offset, double high
) noexcept nogil:
    """Interpolate from 1 at `low`, through 0.5 at the threshold's training value, to 0 at `high`.

    That value is `threshold - offset`. If `offset` is not 0, every x with its float32 equals it.
    """
    threshold -= offset
    if offset and <float>x == <float>threshold:
        x = threshold
    if x <= low or x >= high:
        return x <= low
    if x <= threshold:
        return 1 - (x / 2 - low / 2) / (threshold / 2 - low / 2 or 1.0) / 2
    return (high / 2 - x / 2) / (high / 2 - threshold / 2 or 1.0) / 2


cdef inline RowFraction* reserve_entries(
    FractionalTraversal* traversal, Py_ssize_t top, Py_ssize_t count
) except NULL nogil:
    """Reserve `count` entries from index `top` on, and return a pointer to entry 0."""
    traversal.entries.size = top * sizeof(RowFraction)
    append_bytes(&traversal.entries, count * sizeof(RowFraction))
    return <RowFraction*>traversal.entries.data


cdef inline int push_batch(FractionalTraversal* traversal, NodeBatch batch) except -1 nogil:
    """Push `batch`, unless it is empty."""
    (<NodeBatch*>append_bytes(&traversal.stack, sizeof(NodeBatch)))[0] = batch
    traversal.stack.size -= sizeof(NodeBatch) * (batch.count + batch.n_shared == 0)
    return 0


cdef inline int pop_batch(FractionalTraversal* traversal, NodeBatch* batch) except -1 nogil:
    """Pop a batch, and put its fraction of the shared entries in front of its own entries."""
    traversal.stack.size -= sizeof(NodeBatch)
    batch[0] = (<NodeBatch*>(traversal.stack.data + traversal.stack.size))[0]
    if not batch.n_shared:
        return 0
    cdef int32_t i, count = batch.count + batch.n_shared
    cdef RowFraction* entries = reserve_entries(traversal, batch.top, count)
    cdef RowFraction* joined = entries + batch.top
    cdef double fraction = traversal.tree.fractions[batch.node]
    for i in range(batch.n_shared):
        joined[i] = joined[i - batch.n_shared]
        joined[i].fraction *= fraction
    memcpy(joined + batch.n_shared, entries + batch.start, batch.count * sizeof(RowFraction))
    batch[0] = NodeBatch(batch.top, batch.top + count, count, 0, batch.node)
    return 0


cdef inline int split_by_branch(FractionalTraversal* traversal, NodeBatch batch) except -1 nogil:
    """Sort `batch` stably by branch, with the shared entries last, and push its children."""
    cdef const TreeView* tree = traversal.tree
    cdef int32_t i, branch, node = batch.node, left = tree.left[node]
    cdef int32_t n_branches = tree.right[node] - left + 1, n_same_branch = 0
    cdef RowFraction* entries = reserve_entries(traversal, batch.top, batch.count) + batch.start
    cdef RowFraction* sorted = entries + batch.top - batch.start
    for i in range(batch.count):
        branch = ALL_BRANCHES
        if tree.splits.feature[node] != traversal.masked_feature:
            branch = select_branch(tree, node, traversal.table, traversal.rows[entries[i].index])
        entries[i].branch = n_branches if branch == ALL_BRANCHES else branch
        n_same_branch += branch == entries[0].branch
    if n_same_branch == batch.count:  # Avoids O(n_branches) work for a single row.
        batch.node = left + entries[0].branch
        return push_batch(traversal, batch)
    cdef size_t n_bytes = (n_branches + 3) * sizeof(int32_t)
    cdef int32_t* ends = <int32_t*>memset(reset_bytes(&traversal.scratch, n_bytes), 0, n_bytes)
    for i in range(batch.count):
        ends[entries[i].branch + 2] += 1
    for branch in range(n_branches):
        ends[branch + 2] += ends[branch + 1]
    for i in range(batch.count):
        sorted[ends[entries[i].branch + 1]] = entries[i]
        ends[entries[i].branch + 1] += 1
    cdef int32_t n_shared = batch.count - ends[n_branches]
    for branch in range(n_branches - 1, -1, -1):
        push_batch(traversal, NodeBatch(
            batch.top + ends[branch], batch.top + batch.count, ends[branch + 1] - ends[branch],
            n_shared if n_shared and tree.fractions[left + branch] > 0 else 0, left + branch,
        ))
    return 0


cdef inline const double* gather_values(
    FractionalTraversal* traversal, int32_t feature, const RowFraction* entries, Py_ssize_t count
) except NULL nogil:
    """Return the values of `entries`, in `scratch`. A separate loop overlaps the cache misses."""
    cdef double* values = <double*>reset_bytes(&traversal.scratch, count * sizeof(double))
    cdef const Py_ssize_t* rows = traversal.rows
    cdef const TableView* table = traversal.table
    cdef Py_ssize_t i
    cdef ColumnView column
    if table.layout <= COLUMNS and table.columns[feature].dtype == FLOAT32:
        column = table.columns[feature]
        for i in range(count):
            values[i] = (<const float*>(column.data + rows[entries[i].index] * column.stride))[0]
    else:
        for i in range(count):
            values[i] = get_value(table, rows[entries[i].index], feature)
    return values


cdef inline int split_at_threshold(
    FractionalTraversal* traversal, NodeBatch batch, bint is_fuzzy
) except -1 nogil:
    """Partition `batch` stably at a FRACTIONAL_FALLBACK node, without branching on the values."""
    cdef const TreeView* tree = traversal.tree
    cdef int32_t node = batch.node, left = tree.left[node], feature = tree.splits.feature[node]
    cdef RowFraction* rights = reserve_entries(traversal, batch.top, batch.count) + batch.start
    cdef RowFraction* lefts = rights + batch.top - batch.start
    cdef const double* values = gather_values(traversal, feature, rights, batch.count)
    cdef double offset = tree.threshold_offset[node] if tree.threshold_offset != NULL else 0.0
    cdef const double* interval = traversal.fuzzy_intervals + 2 * node if is_fuzzy else NULL
    cdef double x, to_left, to_right, threshold = tree.splits.threshold[node]
    cdef double[2] left_factors = [1, tree.fractions[left]]
    cdef double[2] right_factors = [1, tree.fractions[left + 1]]
    cdef double min_fraction = traversal.min_fraction
    cdef Py_ssize_t i, goes_left, goes_right, n_left = 0, n_right = 0
    cdef RowFraction entry
    for i in range(batch.count):
        entry, x = rights[i], values[i]
        goes_left, goes_right = not x > threshold, not x <= threshold
        to_left = entry.fraction * left_factors[goes_right]
        to_right = entry.fraction * right_factors[goes_left]
        if is_fuzzy:
            if (interval[0] < x) & (x < interval[1]):
                to_left = interpolate_left_fraction(x, interval[0], threshold, offset, interval[1])
                to_left, to_right = entry.fraction * to_left, entry.fraction * (1 - to_left)
                goes_left, goes_right = to_left > 0, to_right > 0
            goes_left &= (x != x) | (to_left >= min_fraction)
            goes_right &= (x != x) | (to_right >= min_fraction)
        lefts[n_left].fraction, lefts[n_left].index = to_left, entry.index
        rights[n_right].fraction, rights[n_right].index = to_right, entry.index
        n_left, n_right = n_left + goes_left, n_right + goes_right
    push_batch(traversal, NodeBatch(batch.start, batch.top, <int32_t>n_right, 0, left + 1))
    return push_batch(traversal, NodeBatch(batch.top, batch.top + n_left, <int32_t>n_left, 0, left))


cdef inline int split_batch(FractionalTraversal* traversal, NodeBatch batch) except -1 nogil:
    """Distribute `batch`, which is at an internal node, and push the batches of the children."""
    if (
        traversal.tree.fallbacks[batch.node] != FRACTIONAL_FALLBACK
        or traversal.tree.splits.feature[batch.node] == traversal.masked_feature
    ):
        return split_by_branch(traversal, batch)
    if traversal.fuzzy_intervals == NULL or isnan(traversal.fuzzy_intervals[2 * batch.node]):
        return split_at_threshold(traversal, batch, False)
    return split_at_threshold(traversal, batch, True)


cdef inline int start_traversal(
    FractionalTraversal* traversal, int32_t root, const Py_ssize_t* rows, Py_ssize_t n_rows
) except -1 nogil:
    """Place `rows` at the node `root` with fraction 1, for `advance_to_leaf`."""
    cdef RowFraction* entries = reserve_entries(traversal, 0, n_rows)
    cdef Py_ssize_t i
    for i in range(n_rows):
        entries[i] = RowFraction(1.0, <int32_t>i, 0)
    traversal.rows = rows
    return push_batch(traversal, NodeBatch(0, n_rows, <int32_t>n_rows, 0, root))


cdef inline int advance_to_leaf(
    FractionalTraversal* traversal, int32_t* leaf, const RowFraction** entries
) except -1 nogil:
    """Find the next `leaf` that has any `entries`, and return their count; 0 after the last."""
    cdef NodeBatch batch
    while traversal.stack.size:
        if traversal.cancel_flag != NULL and is_cancelled(traversal.cancel_flag):
            with gil:
                raise InterruptedError("The fit was cancelled.")
        pop_batch(traversal, &batch)
        if traversal.tree.left[batch.node] < 0:
            leaf[0], entries[0] = batch.node, <RowFraction*>traversal.entries.data + batch.start
            return batch.count
        split_batch(traversal, batch)
    return 0


cdef inline int accumulate_leaf_values(
    FractionalTraversal* traversal, int32_t root, const Py_ssize_t* rows, Py_ssize_t n_rows,
    const double* values, Py_ssize_t n_values, double* sums,
) except -1 nogil:
    """Set `sums` to each row's fraction-weighted sum of the `values` of its leaves below `root`."""
    cdef const RowFraction* entries = NULL
    cdef int32_t leaf = 0
    cdef Py_ssize_t i, k, count
    cdef double value
    memset(sums, 0, n_rows * n_values * sizeof(double))
    start_traversal(traversal, root, rows, n_rows)
    while count := advance_to_leaf(traversal, &leaf, &entries):
        for k in range(n_values):
            value = values[leaf * n_values + k]
            for i in range(count if value else 0):
                sums[entries[i].index * n_values + k] += entries[i].fraction * value
    return 0
