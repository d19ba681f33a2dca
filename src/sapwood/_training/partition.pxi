"""Partition an open node into two children.

The steps are `partition_rows`, `allocate_child`, `partition_node_columns` and `finish_partition`.
"""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from sapwood._common.buffers cimport reserve_bytes
from sapwood._common.memory cimport CACHE_LINE_BYTES, align_pointer
from sapwood._data.table cimport SPARSE_COLUMNS, TableView, get_value
from sapwood._model.routing cimport UNDECIDED, evaluate_condition
from sapwood._training.column_partition cimport (
    ChildCounts, Partition, partition_columns, partition_entries,
)
from sapwood._training.counting_sort cimport MAX_DISTINCT_VALUES
from sapwood._training.histogram cimport (
    MIN_HISTOGRAM_ROWS, Histogram, HistogramPartition, find_bin, get_bin_count, get_histogram,
    get_row_bins,
)
from sapwood._training.node cimport (
    ENTRIES_PER_CACHE_LINE, UNSEEN, NodeColumn, NodeRecord, NodeRow, OpenNode, SortedEntry,
    SplitDetails, SplitRecord, find_run_end, get_child, get_entry_value, hash_branch, is_histogram,
    next_random,
)
from sapwood._training.policies.split_policies cimport SplitPolicy
from sapwood._training.scratch cimport acquire_block, allocate_from_arena, release_block
from sapwood._training.simd.dispatch cimport N_LANES
from sapwood._training.splitting.monotonic cimport bound_children, clip_value
from sapwood._training.target_data cimport (
    TargetView, compute_node_statistics, finalize_class_statistics,
)
from sapwood._training.workspace cimport NO_BRANCH, NodePartition, SplitInfo, Workspace

cdef enum:
    # A node of up to this many entries moves from the root's arrays to a compact block of its own.
    SMALL_NODE_ENTRIES = 1 << 14


cdef SplitRecord* add_split_record(
    Workspace* workspace, NodeRecord* record, const SplitInfo* split
) except NULL nogil:
    """Attach `split` to `record`, and allocate the uninitialized records of its children."""
    cdef int32_t n_branches = split.candidate.n_branches
    cdef SplitRecord* result = <SplitRecord*>allocate_from_arena(
        &workspace.arena, sizeof(SplitRecord) + <size_t>n_branches * workspace.record_size
    )
    result[0] = SplitRecord(
        split.condition.threshold, split.margin, NULL, split.condition.feature, n_branches,
        split.candidate.missing, workspace.record_size,
    )
    if split.condition.n_levels or split.keeps_gain:
        result.details = <SplitDetails*>allocate_from_arena(&workspace.arena, sizeof(SplitDetails))
        result.details[0] = SplitDetails(
            split.condition, split.candidate.gain, split.surrogates, split.n_surrogates
        )
        workspace.has_split_details = True
    workspace.n_records += n_branches
    record.split_record = result
    return result


cdef inline void assign_branch(
    const SortedEntry* entries, Py_ssize_t start, Py_ssize_t end, uint8_t branch,
    uint8_t* branch_indices,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(start, end):
        branch_indices[entries[i] >> 1] = branch


cdef void assign_branches_by_bin(
    const TableView* table_view, const NodeColumn* column, const SplitInfo* split, uint8_t missing,
    uint8_t* branch_indices,
) noexcept nogil:
    cdef const Histogram* histogram = get_histogram(column)
    cdef const uint16_t* row_bins = get_row_bins(histogram)
    cdef uint16_t last_left_bin, n_known_bins = histogram.n_values - histogram.has_missing
    cdef uint8_t[MAX_DISTINCT_VALUES] bin_branches
    cdef Py_ssize_t i, n_rows = column.n_entries
    cdef double level
    if split.condition.n_levels == 0:
        last_left_bin = find_bin(histogram, split.candidate.n_left - 1)
        for i in range(n_rows):
            branch_indices[i] = (
                missing if row_bins[i] == n_known_bins else row_bins[i] > last_left_bin
            )
        return
    bin_branches[histogram.n_values - 1] = missing
    for i in range(n_known_bins):
        if get_bin_count(histogram, i):
            level = get_value(table_view, histogram.representative_rows[i], column.feature)
            bin_branches[i] = evaluate_condition(&split.condition, level)
    for i in range(n_rows):
        branch_indices[i] = bin_branches[row_bins[i]]


cdef uint8_t* compute_branch_indices(
    Workspace* workspace, const OpenNode* node, const SplitInfo* split
) except NULL nogil:
    """Return each row's branch, by position, under a two-way split on a column of `node`."""
    cdef const TableView* table_view = workspace.scanner.table_view
    cdef const NodeColumn* column = &node.columns[split.candidate.column_index]
    cdef const SortedEntry* entries = column.entries
    cdef uint8_t* result = <uint8_t*>reserve_bytes(&workspace.scratch.branch_indices, node.n_rows)
    cdef int32_t branch = split.candidate.missing
    cdef uint8_t missing = branch if branch >= 0 else <uint8_t>NO_BRANCH
    cdef Py_ssize_t end, start = 0, n_left = split.candidate.n_left
    cdef Py_ssize_t n_zeros = node.n_rows - column.n_entries
    cdef double level
    if is_histogram(column):
        assign_branches_by_bin(table_view, column, split, missing, result)
        return result
    if split.condition.n_levels:
        if n_zeros:
            branch = evaluate_condition(&split.condition, 0.0)
            memset(result, missing if branch == UNDECIDED else branch, node.n_rows)
        while start < column.n_entries:
            end = find_run_end(entries, start, column.n_entries)
            level = get_entry_value(table_view, node, column, entries[start])
            branch = evaluate_condition(&split.condition, level)
            assign_branch(entries, start, end, missing if branch == UNDECIDED else branch, result)
            start = end
        return result
    # One memset assigns the branch of the implicit zeros or, without any, of the majority.
    branch = n_left <= (column.n_negative if n_zeros else column.n_known >> 1)
    memset(result, branch, node.n_rows)
    if branch:
        assign_branch(entries, 0, n_left, 0, result)
    else:
        assign_branch(entries, n_left - n_zeros, column.n_known, 1, result)
    assign_branch(entries, column.n_known, column.n_entries, missing, result)
    return result


cdef int partition_rows(
    Workspace* workspace, const OpenNode* node, const uint8_t* branch_indices, int copied_branches,
    bint preserves_parent, NodePartition* partition,
) except -1 nogil:
    """Initialize `partition`. Rows whose branch is a set bit of `copied_branches` are copied."""
    # Buffers are sized for the worst case; pages that are never written cost nothing.
    cdef Py_ssize_t i, is_copied, n_copied = 0, n_rows = node.n_rows
    cdef SortedEntry* position_map = <SortedEntry*>reserve_bytes(
        &workspace.scratch.position_map, n_rows * sizeof(SortedEntry)
    )
    cdef NodeRow* copied_rows = <NodeRow*>reserve_bytes(
        &workspace.scratch.copied_rows, (n_rows + 1) * sizeof(NodeRow)
    )
    cdef const NodeRow* rows = node.rows
    cdef NodeRow* in_place_rows = node.rows
    cdef double* copied_weights = NULL
    cdef double* in_place_weights = node.weights
    cdef Py_ssize_t index_mask = -1
    cdef NodeRow row, ignored_row
    cdef double weight, ignored_weight
    if preserves_parent:
        in_place_rows, in_place_weights, index_mask = &ignored_row, &ignored_weight, 0
    if workspace.simd_kernels != NULL and n_rows >= N_LANES and not preserves_parent:
        n_copied = workspace.simd_kernels.partition_rows(
            in_place_rows, n_rows, branch_indices, copied_branches, copied_rows, position_map
        )
    else:
        for i in range(n_rows):
            is_copied = copied_branches >> branch_indices[i] & 1
            row = rows[i]
            in_place_rows[(i - n_copied) & index_mask] = copied_rows[n_copied] = row
            position_map[i] = 2 * (i - n_copied) + ((4 * n_copied - 2 * i + 1) & -is_copied)
            n_copied += is_copied
    if node.weights != NULL:
        copied_weights = <double*>reserve_bytes(
            &workspace.scratch.copied_weights, (n_rows + 1) * sizeof(double)
        )
        n_copied = 0
        for i in range(n_rows):
            weight = node.weights[i]
            in_place_weights[(i - n_copied) & index_mask] = copied_weights[n_copied] = weight
            n_copied += position_map[i] & 1
    partition.parent = partition.in_place_child = partition.copied_child = node[0]
    partition.in_place_child.n_rows = <int32_t>(n_rows - n_copied)
    partition.copied_child.n_rows, partition.copied_child.block = <int32_t>n_copied, NULL
    partition.copied_child.rows, partition.copied_child.weights = copied_rows, copied_weights
    partition.branch_indices, partition.copied_branches = branch_indices, copied_branches
    partition.position_map, partition.preserves_parent = position_map, preserves_parent
    partition.in_place_is_open = partition.copied_is_open = False
    partition.max_columns = ChildCounts(node.n_columns, node.n_columns)
    return 0


cdef inline Py_ssize_t compute_dense_capacity(const OpenNode* node) noexcept nogil:
    """Return the entries to allocate for each dense column of `node`.

    A column fills whole cache lines, or a vector load would stall on a store to its neighbour.
    """
    return (<Py_ssize_t>node.n_rows + ENTRIES_PER_CACHE_LINE) & -<Py_ssize_t>ENTRIES_PER_CACHE_LINE


cdef int allocate_child(Workspace* workspace, NodePartition* partition) except -1 nogil:
    """Allocate the memory of `partition.copied_child`, once it is known to be open or not."""
    if not partition.copied_is_open:
        return 0
    cdef const OpenNode* parent = &partition.parent
    cdef OpenNode* child = &partition.copied_child
    cdef size_t n_rows = child.n_rows, n_bytes = parent.n_columns * sizeof(NodeColumn)
    cdef size_t n_entries = parent.n_columns * compute_dense_capacity(child)
    cdef Py_ssize_t i
    if workspace.scanner.table_view.layout == SPARSE_COLUMNS:
        n_entries = 1
        for i in range(parent.n_columns):
            n_entries += min(parent.columns[i].n_entries, child.n_rows)
    cdef NodeRow* rows = parent.rows + partition.in_place_child.n_rows
    cdef double* weights = (
        parent.weights + partition.in_place_child.n_rows if child.weights else NULL
    )
    cdef size_t row_bytes = sizeof(NodeRow) + (weights != NULL) * sizeof(double)
    child.in_root_arrays &= not partition.preserves_parent and n_entries > SMALL_NODE_ENTRIES
    if not child.in_root_arrays:
        n_bytes += n_rows * row_bytes + n_entries * sizeof(SortedEntry) + CACHE_LINE_BYTES
    child.block = acquire_block(&workspace.block_pool, n_bytes)
    child.columns, partition.copied_entries = <NodeColumn*>(child.block + 1), NULL
    if not child.in_root_arrays:
        rows = <NodeRow*>(child.columns + parent.n_columns)
        if weights != NULL:
            weights = <double*>(rows + n_rows)
        partition.copied_entries = <SortedEntry*>align_pointer(
            <char*>rows + n_rows * row_bytes, CACHE_LINE_BYTES
        )
    child.rows = <NodeRow*>memcpy(rows, child.rows, n_rows * sizeof(NodeRow))
    if weights != NULL:
        child.weights = <double*>memcpy(weights, child.weights, n_rows * sizeof(double))
    return 0


cdef inline bint apply_stopping_rules(
    SplitPolicy policy, NodeRecord* record, int32_t depth
) noexcept nogil:
    """Update and return `record.is_open`."""
    record.is_open = record.is_open and not policy.should_stop(record, depth)
    return record.is_open


cdef int begin_binary_split(
    Workspace* workspace, SplitPolicy policy, const OpenNode* node, const SplitInfo* split,
    const uint8_t* branch_indices, NodePartition* partition,
) except -1 nogil:
    """Record a two-way split and its children, partition the rows, and allocate the copied one."""
    cdef const TargetView* targets = workspace.scanner.targets
    cdef OpenNode* in_place = &partition.in_place_child
    cdef OpenNode* copied = &partition.copied_child
    cdef SplitRecord* split_record = add_split_record(workspace, node.record, split)
    cdef uint64_t random_state = node.seed
    cdef Py_ssize_t i
    cdef int32_t n_right = 0
    for i in range(node.n_rows):
        n_right += branch_indices[i]
    if split_record.missing == UNSEEN:
        split_record.missing = n_right >= node.n_rows - n_right
    cdef int copied_branch = n_right < node.n_rows - n_right
    partition_rows(workspace, node, branch_indices, 1 << copied_branch, False, partition)
    in_place.record = get_child(split_record, 1 - copied_branch)
    copied.record = get_child(split_record, copied_branch)
    in_place.depth = copied.depth = node.depth + 1
    in_place.seed = next_random(&random_state)
    copied.seed = next_random(&random_state)
    if split.candidate.gain >= split.candidate.penalty:
        in_place.has_significant_ancestor = copied.has_significant_ancestor = True
    in_place.path_hash = hash_branch(node.path_hash, 1 - copied_branch)
    copied.path_hash = hash_branch(node.path_hash, copied_branch)
    compute_node_statistics(targets, copied, &workspace.targets_scratch.sort_buffer)
    if targets.n_classes and node.weights == NULL:  # Class counts subtract exactly.
        in_place.record.split_record, in_place.record.n_rows = NULL, in_place.n_rows
        for i in range(targets.n_values):
            in_place.record.value[i] = node.record.value[i] - copied.record.value[i]
        finalize_class_statistics(targets, in_place.record)
    else:
        compute_node_statistics(targets, in_place, &workspace.targets_scratch.sort_buffer)
    partition.in_place_is_open = apply_stopping_rules(policy, in_place.record, in_place.depth)
    partition.copied_is_open = apply_stopping_rules(policy, copied.record, copied.depth)
    if targets.directions != NULL:
        bound_children(
            targets, node, in_place if copied_branch else copied,
            copied if copied_branch else in_place,
        )
    if policy.can_skip_two_row_features and not (
        policy.tie_break.uses_margin or policy.constraints.is_penalized != NULL
    ):
        partition.max_columns.in_place_child = 1 if in_place.n_rows == 2 else node.n_columns
        partition.max_columns.copied_child = 1 if copied.n_rows == 2 else node.n_columns
    return allocate_child(workspace, partition)


cdef int partition_node_columns(
    Workspace* workspace, const NodePartition* partition, Py_ssize_t start, Py_ssize_t end,
    ChildCounts* n_columns,
) except -1 nogil:
    """Partition the columns `start:end`, and store each child's `n_columns` from index `start`.

    Several threads may partition disjoint ranges, but only for a dense table.
    """
    cdef const OpenNode* parent = &partition.parent
    cdef const OpenNode* copied = &partition.copied_child
    cdef bint is_sparse = workspace.scanner.table_view.layout == SPARSE_COLUMNS
    cdef Partition task
    cdef HistogramPartition histogram_partition
    task.histogram_partition = &histogram_partition
    if parent.n_rows >= MIN_HISTOGRAM_ROWS:
        histogram_partition = HistogramPartition(
            partition.branch_indices, partition.copied_branches >> 1 & 1, copied.rows, NULL,
            <char*>reserve_bytes(&workspace.scratch.histogram, <size_t>parent.n_rows * 4 + 128),
            partition.preserves_parent,
        )
        if workspace.simd_kernels != NULL:
            histogram_partition.partition_bins = workspace.simd_kernels.partition_bins
    task.sources, task.n_sources = parent.columns + start, end - start
    task.position_map, task.cancel_flag = partition.position_map, workspace.scanner.cancel_flag
    task.in_place_columns = partition.in_place_child.columns + start
    task.copied_columns = copied.columns + start
    task.n_rows = ChildCounts(partition.in_place_child.n_rows, copied.n_rows)
    task.max_columns = ChildCounts(
        partition.max_columns.in_place_child if partition.in_place_is_open else 0,
        partition.max_columns.copied_child if partition.copied_is_open else 0,
    )
    task.alignment_mask = 0 if is_sparse else ENTRIES_PER_CACHE_LINE - 1
    task.discarded_entries = NULL
    task.rank_bitmap = <SortedEntry*>reserve_bytes(
        &workspace.scratch.rank_bitmap, parent.n_rows // 2
    )
    if partition.preserves_parent:
        task.discarded_entries = <SortedEntry*>reserve_bytes(
            &workspace.scratch.discarded_entries,
            (partition.in_place_child.n_rows + 1) * sizeof(SortedEntry),
        )
    task.copies_back = not partition.copied_is_open or partition.copied_entries == NULL
    if task.copies_back:
        task.copied_entries = <SortedEntry*>reserve_bytes(
            &workspace.scratch.copied_entries, (copied.n_rows + 1) * sizeof(SortedEntry)
        )
    else:
        task.copied_entries = partition.copied_entries + start * compute_dense_capacity(copied)
    if workspace.simd_kernels != NULL:
        n_columns[0] = workspace.simd_kernels.partition_columns(&task)
    else:
        n_columns[0] = partition_columns(&task, partition_entries)
    return 0


cdef int finish_partition(
    Workspace* workspace, NodePartition* partition, ChildCounts n_columns, OpenNode* children
) noexcept nogil:
    """Store the open children in `children`, the in-place one first, and return their number."""
    cdef int n_children = 0
    partition.in_place_child.n_columns = n_columns.in_place_child
    partition.copied_child.n_columns = n_columns.copied_child
    if workspace.scanner.targets.directions != NULL and partition.parent.record != NULL:
        clip_value(workspace.scanner.targets, &partition.parent)
    if partition.in_place_is_open:
        children[0], n_children = partition.in_place_child, 1
    elif not partition.preserves_parent:
        finalize_leaf(workspace, &partition.in_place_child)
    if partition.copied_is_open:
        children[n_children] = partition.copied_child
        n_children += 1
    else:
        finalize_leaf(workspace, &partition.copied_child)
    partition.parent.block = partition.copied_child.block = NULL
    return n_children


cdef void finalize_leaf(Workspace* workspace, OpenNode* node) noexcept nogil:
    """Apply the monotonic bounds to a node that is not partitioned, and release its block."""
    if workspace.scanner.targets.directions != NULL and node.record != NULL:
        clip_value(workspace.scanner.targets, node)
    release_block(&workspace.block_pool, node.block)
    node.block = NULL
