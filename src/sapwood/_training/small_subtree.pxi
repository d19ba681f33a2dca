"""Grow the whole subtree of a small, unweighted regression node with a SIMD kernel.

Most nodes of a fully grown tree are this small, and partitioning their columns costs more than
scanning them (bench: continuous). So all nodes of a small subtree read the columns of its root,
and each is a bit mask of the root's rows.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from sapwood._common.buffers cimport reserve_bytes
from sapwood._common.memory cimport CACHE_LINE_BYTES, align_pointer
from sapwood._data.table cimport TableView
from sapwood._training.branch_selection cimport gather_values
from sapwood._training.node cimport (
    NodeColumn, NodeRecord, NodeRow, OpenNode, SortedEntry, SplitRecord, get_child, hash_branch,
)
from sapwood._training.policies.selection cimport TieBreak, find_best_two_row_column
from sapwood._training.policies.split_policies cimport SplitPolicy
from sapwood._training.simd.dispatch cimport (
    MAX_SUBTREE_ROWS, N_DOUBLE_LANES, NO_SPLIT, NEEDS_EXACT_SCAN, SmallSubtree, SubtreeSplit,
)
from sapwood._training.splitting.scanner cimport (
    AdjacentRows, PendingThreshold, prefetch_values, resolve_threshold,
)
from sapwood._training.target_data cimport compute_node_statistics
from sapwood._training.workspace cimport SplitInfo, Workspace, make_empty_split


cdef struct MaskedNode:
    NodeRecord* record
    unsigned row_mask
    int32_t depth
    uint64_t path_hash


cdef inline bint has_complete_numeric_columns(const OpenNode* node) noexcept nogil:
    """Return whether no column has levels, missing values or implicit zeros."""
    cdef Py_ssize_t i
    for i in range(node.n_columns):
        if node.columns[i].n_known < node.n_rows or node.columns[i].is_categorical:
            return False
    return True


cdef inline Py_ssize_t get_lane_offset(size_t column_index) noexcept nogil:
    """Return the offset of a column in an array by vector of columns, rank and lane."""
    cdef size_t lane = column_index % N_DOUBLE_LANES
    return (column_index - lane) * MAX_SUBTREE_ROWS + lane


cdef inline Py_ssize_t count_padded_columns(const OpenNode* node) noexcept nogil:
    return (node.n_columns + N_DOUBLE_LANES - 1) & -<Py_ssize_t>N_DOUBLE_LANES


cdef int transpose_entries(
    Workspace* workspace, const OpenNode* node, SmallSubtree* subtree
) except -1 nogil:
    """Allocate `subtree`, and fill its entries and targets. The unused lanes are zero."""
    cdef Py_ssize_t i, rank, n_padded = count_padded_columns(node)
    cdef const SortedEntry* entries
    cdef int64_t* lanes
    cdef size_t n_bytes = n_padded * (2 * MAX_SUBTREE_ROWS + 3) * sizeof(double) + CACHE_LINE_BYTES
    cdef void* buffer = reserve_bytes(&workspace.scratch.small_subtree, n_bytes)
    subtree.entries = <int64_t*>align_pointer(buffer, CACHE_LINE_BYTES)
    subtree.gains = <double*>(subtree.entries + n_padded * MAX_SUBTREE_ROWS)
    subtree.n_rows, subtree.n_features = node.n_rows, node.n_columns
    lanes = subtree.entries + (n_padded - N_DOUBLE_LANES) * MAX_SUBTREE_ROWS
    memset(lanes, 0, sizeof(int64_t) * N_DOUBLE_LANES * MAX_SUBTREE_ROWS)
    for i in range(node.n_columns):
        entries, lanes = node.columns[i].entries, subtree.entries + get_lane_offset(i)
        for rank in range(node.n_rows):
            lanes[N_DOUBLE_LANES * rank] = <uint64_t>entries[rank] << 63 | entries[rank] >> 1
    for i in range(MAX_SUBTREE_ROWS):
        subtree.targets[i] = node.rows[i if i < node.n_rows else 0].target
    return 0


cdef void transpose_values(
    const TableView* table_view, const OpenNode* node, SmallSubtree* subtree
) noexcept nogil:
    """Fill the fields of `subtree` that tie_break="margin" needs, after `transpose_entries`."""
    cdef Py_ssize_t i, rank, n_padded = count_padded_columns(node)
    cdef const char* rows = <char*>&node.rows.index
    cdef const NodeColumn* column
    cdef double[MAX_SUBTREE_ROWS] values
    subtree.inverse_ranges = subtree.gains + n_padded
    subtree.relative_gaps = subtree.gains + 2 * n_padded
    subtree.values, subtree.columns = subtree.gains + 3 * n_padded, node.columns
    cdef double* lanes = subtree.values + (n_padded - N_DOUBLE_LANES) * MAX_SUBTREE_ROWS
    memset(lanes, 0, sizeof(double) * N_DOUBLE_LANES * MAX_SUBTREE_ROWS)
    memset(subtree.inverse_ranges + n_padded - N_DOUBLE_LANES, 0, sizeof(double) * N_DOUBLE_LANES)
    for i in range(node.n_columns):
        column, lanes = &node.columns[i], subtree.values + get_lane_offset(i)
        subtree.inverse_ranges[i] = node.inverse_ranges[column.feature]
        gather_values(table_view, column.feature, rows, sizeof(NodeRow), node.n_rows, values)
        for rank in range(node.n_rows):
            lanes[N_DOUBLE_LANES * rank] = values[column.entries[rank] >> 1] * 0.5


cdef inline SubtreeSplit find_two_row_split(
    const TableView* table_view, const OpenNode* root, TieBreak tie_break, MaskedNode node
) noexcept nogil:
    """Return the split of a node of two rows under tie_break="margin"."""
    cdef uint32_t[3] rows
    cdef int i, rank = root.n_rows - 1, n_rows = 0
    for i in range(root.n_rows):
        rows[n_rows] = root.rows[i].index
        n_rows += node.row_mask >> i & 1
    i = <int>find_best_two_row_column(
        tie_break, table_view, root, node.path_hash, rows[0], rows[1], NULL
    )
    if i < 0:
        return SubtreeSplit(NO_SPLIT, 0)
    while not node.row_mask >> (root.columns[i].entries[rank] >> 1) & 1:
        rank -= 1
    return SubtreeSplit(i, rank)


cdef inline unsigned compute_left_mask(
    const OpenNode* root, SubtreeSplit split, unsigned row_mask, AdjacentRows* adjacent_rows
) noexcept nogil:
    """Return the rows of `row_mask` that go left, and store the two rows beside the threshold."""
    cdef const SortedEntry* entries = root.columns[split.column_index].entries
    cdef Py_ssize_t rank
    cdef unsigned left_mask = 0, low = 0, high = 0, position, mirrored, is_left
    for rank in range(root.n_rows):  # Branchless, with one trip count for the whole subtree.
        position, mirrored = entries[rank] >> 1, entries[root.n_rows - 1 - rank] >> 1
        is_left = row_mask >> position & (rank < split.rank)
        left_mask |= is_left << position
        low ^= (low ^ position) & -is_left
        high ^= (high ^ mirrored) & -(row_mask >> mirrored & (root.n_rows - rank > split.rank))
    adjacent_rows[0] = AdjacentRows(True, root.rows[low].index, root.rows[high].index)
    return left_mask


cdef inline int record_masked_node(
    Workspace* workspace, SplitPolicy policy, const OpenNode* root, MaskedNode masked
) except -1 nogil:
    """Fill `masked.record`, and return whether the node is open."""
    cdef NodeRow[MAX_SUBTREE_ROWS + 1] rows
    cdef OpenNode node
    cdef Py_ssize_t i, n_rows = 0
    for i in range(root.n_rows):
        rows[n_rows] = root.rows[i]
        n_rows += masked.row_mask >> i & 1
    node.record, node.rows, node.weights, node.n_rows = masked.record, rows, NULL, <int32_t>n_rows
    compute_node_statistics(
        workspace.scanner.targets, &node, &workspace.targets_scratch.sort_buffer
    )
    return masked.record.is_open and not policy.should_stop(masked.record, masked.depth)


cdef int grow_small_subtree(
    Workspace* workspace, SplitPolicy policy, const OpenNode* root
) except -1 nogil:
    """Grow the subtree of `root` and return 1, or return 0 if it needs the general path."""
    if root.weights != NULL or not has_complete_numeric_columns(root):
        return 0
    cdef const TableView* table_view = workspace.scanner.table_view
    cdef SmallSubtree subtree
    cdef MaskedNode[MAX_SUBTREE_ROWS] stack
    cdef PendingThreshold[MAX_SUBTREE_ROWS] pending
    cdef Py_ssize_t i, n_splits = 0, n_open = 1
    cdef MaskedNode node
    cdef SubtreeSplit best
    cdef SplitInfo split = make_empty_split()
    cdef SplitRecord* record
    cdef unsigned[2] child_masks
    split.candidate.n_branches, subtree.min_rows = 2, policy.constraints.min_rows
    subtree.tie_break, subtree.values = policy.tie_break, NULL
    if root.n_rows > 2 or not subtree.tie_break.uses_margin:
        transpose_entries(workspace, root, &subtree)
        if subtree.tie_break.uses_margin:
            transpose_values(table_view, root, &subtree)
    stack[0] = MaskedNode(root.record, (1 << root.n_rows) - 1, root.depth, root.path_hash)
    while n_open:
        n_open -= 1
        node = stack[n_open]
        if subtree.tie_break.uses_margin and node.record.n_rows == 2:
            best = find_two_row_split(table_view, root, subtree.tie_break, node)
        else:
            best = workspace.simd_kernels.find_subtree_split(
                &subtree, node.row_mask, node.path_hash, node.record.value[0],
                node.record.impurity * node.record.weight,
            )
        if best.column_index == NEEDS_EXACT_SCAN:
            workspace.n_records -= 2 * n_splits
            root.record.split_record = NULL
            return 0
        if best.column_index == NO_SPLIT:
            continue
        split.condition.feature = root.columns[best.column_index].feature
        pending[n_splits].split_record = record = add_split_record(workspace, node.record, &split)
        child_masks[0] = compute_left_mask(
            root, best, node.row_mask, &pending[n_splits].adjacent_rows
        )
        child_masks[1] = node.row_mask ^ child_masks[0]
        prefetch_values(table_view, record.feature, pending[n_splits].adjacent_rows)
        n_splits += 1
        for i in range(1, -1, -1):
            stack[n_open] = MaskedNode(
                get_child(record, i), child_masks[i], node.depth + 1, hash_branch(node.path_hash, i)
            )
            n_open += record_masked_node(workspace, policy, root, stack[n_open])
        record.missing = get_child(record, 1).n_rows >= get_child(record, 0).n_rows
    for i in range(n_splits):
        resolve_threshold(table_view, &pending[i])
    return 1
