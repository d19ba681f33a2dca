"""Multiway splits, and rows that go to all branches with fractional weights.

The range of branches is bisected until each is a node, so the two-way partition suffices. When
both halves need the rows with missing values, the smaller is copied and the larger is filtered in
place, which bounds the live copies by a multiple of the root's size.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from sapwood._common.buffers cimport reserve_bytes
from sapwood._model.routing cimport ALL_BRANCHES
from sapwood._training.branch_selection cimport (
    compute_unscaled_weight, distribute_missing_weight, select_branches,
)
from sapwood._training.column_partition cimport ChildCounts
from sapwood._training.node cimport (
    NodeColumn, NodeRecord, NodeRow, OpenNode, SplitRecord, get_child, get_row_weight,
)
from sapwood._training.policies.split_policies cimport SplitPolicy
from sapwood._training.target_data cimport TargetView, finalize_class_statistics
from sapwood._training.workspace cimport NO_BRANCH, NodePartition, SplitInfo, Workspace

cdef enum:
    MANY_BRANCHES = 16


cdef const int32_t* find_branches(Workspace* workspace, const OpenNode* node) except NULL nogil:
    """Return each row's branch of the node's split record, or ALL_BRANCHES."""
    cdef int32_t* branches = <int32_t*>reserve_bytes(
        &workspace.scratch.multiway_branches, node.n_rows * sizeof(int32_t)
    )
    select_branches(
        workspace.scanner.table_view, node.record.split_record, &node.rows.index, sizeof(NodeRow),
        node.n_rows, branches,
    )
    return branches


cdef double compute_max_known_weight(const OpenNode* node, const int32_t* branches) noexcept nogil:
    """Return the maximum over features of the weight of the ALL_BRANCHES rows that have a value."""
    cdef const NodeColumn* column
    cdef double missing_weight, min_missing_weight = INFINITY, total_weight = 0
    cdef Py_ssize_t i, j
    for i in range(node.n_rows):
        total_weight += get_row_weight(node, i) * (branches[i] == ALL_BRANCHES)
    for j in range(node.n_columns):
        column, missing_weight = &node.columns[j], 0
        for i in range(column.n_known, column.n_entries):
            if branches[column.entries[i] >> 1] == ALL_BRANCHES:
                missing_weight += get_row_weight(node, column.entries[i] >> 1)
        min_missing_weight = min(min_missing_weight, missing_weight)
    return total_weight - min_missing_weight


cdef int begin_multiway_split(
    Workspace* workspace, SplitPolicy policy, OpenNode* node, const SplitInfo* split
) except -1 nogil:
    """Record a classifier's split and its children, and make `node` represent all its branches."""
    cdef const TargetView* targets = workspace.scanner.targets
    cdef SplitRecord* split_record = add_split_record(workspace, node.record, split)
    cdef size_t record_size = split_record.record_size
    cdef NodeRecord* missing = <NodeRecord*>reserve_bytes(
        &workspace.scratch.missing_record, record_size
    )
    cdef NodeRecord* child
    cdef Py_ssize_t i, branch
    memset(missing, 0, record_size)
    memset(get_child(split_record, 0), 0, split_record.n_branches * record_size)
    cdef const int32_t* branches = find_branches(workspace, node)
    for i in range(node.n_rows):
        child = missing if branches[i] == ALL_BRANCHES else get_child(split_record, branches[i])
        child.value[node.rows[i].label] += get_row_weight(node, i)
        child.weight += get_row_weight(node, i)
        child.n_rows += 1
    # Every open branch gets all the rows with missing values. Among many branches, most have too
    # little weight with known values to be split, and closing them here avoids quadratic work.
    cdef double fraction, known_weight, total_weight = 0, usable_weight = missing.weight
    if missing.n_rows and split_record.n_branches > MANY_BRANCHES:
        usable_weight = compute_max_known_weight(node, branches) * (1 + 1e-9)
    for branch in range(split_record.n_branches):
        child = get_child(split_record, branch)
        total_weight += compute_unscaled_weight(targets, child.value, child.weight)
    for branch in range(split_record.n_branches):
        child = get_child(split_record, branch)
        if child.n_rows:
            child.n_rows += missing.n_rows
            known_weight = child.weight
            fraction = distribute_missing_weight(
                targets, child.value, known_weight, total_weight, missing.value
            )
            finalize_class_statistics(targets, child)
            apply_stopping_rules(policy, child, node.depth + 1)
            child.is_open &= known_weight + fraction * usable_weight >= policy.min_weight_to_split
    node.first_branch, node.n_branches = 0, split_record.n_branches
    return 0


cdef int run_partition(
    Workspace* workspace, NodePartition* partition, OpenNode* children
) except -1 nogil:
    """Run the steps that follow `partition_rows`."""
    cdef ChildCounts n_columns
    allocate_child(workspace, partition)
    partition_node_columns(workspace, partition, 0, partition.parent.n_columns, &n_columns)
    return finish_partition(workspace, partition, n_columns, children)


cdef int filter_rows(
    Workspace* workspace, OpenNode* node, const uint8_t* branch_indices, int branch,
    double fraction, bint copies, OpenNode* result,
) except -1 nogil:
    """Store in `result` the rows of `branch`, and those of NO_BRANCH with weights times `fraction`.

    Unless `copies` is set, `result` takes over the memory of `node`.
    """
    cdef NodePartition partition
    cdef int mask = 1 << branch | 1 << NO_BRANCH
    cdef Py_ssize_t i
    partition_rows(workspace, node, branch_indices, mask if copies else ~mask, copies, &partition)
    partition.in_place_is_open, partition.copied_is_open = not copies, copies
    partition.parent.record = partition.in_place_child.record = partition.copied_child.record = NULL
    cdef double* weights = partition.copied_child.weights if copies else node.weights
    for i in range(node.n_rows):
        if branch_indices[i] == NO_BRANCH:
            weights[partition.position_map[i] >> 1] *= fraction
    run_partition(workspace, &partition, result)
    result.record = node.record
    if not copies:
        node.block = NULL
    return 0


cdef void set_branch_range(OpenNode* node, int32_t start, int32_t end) noexcept nogil:
    """Make `node` represent the branches `start:end`, or the child itself if there is only one."""
    node.first_branch, node.n_branches = start, end - start
    if node.n_branches == 1:
        node.record, node.n_branches = get_child(node.record.split_record, start), 0
        node.depth += 1


cdef int bisect_branches(Workspace* workspace, OpenNode* node, OpenNode* halves) except -1 nogil:
    """Store the open halves of the node's range of branches, and return their number."""
    cdef int32_t branch, start = node.first_branch
    cdef int32_t[3] bounds = [start, start + node.n_branches // 2, start + node.n_branches]
    cdef double[2] weights = [0, 0]
    cdef bint[2] is_open = [False, False]
    cdef const NodeRecord* child
    cdef int half, n_halves = 0
    for branch in range(start, bounds[2]):
        child, half = get_child(node.record.split_record, branch), branch >= bounds[1]
        weights[half] += compute_unscaled_weight(
            workspace.scanner.targets, &child.value[0], child.weight
        )
        is_open[half] |= child.is_open
    if not (is_open[0] or is_open[1]):
        finalize_leaf(workspace, node)
        return 0
    cdef uint8_t* row_halves = <uint8_t*>reserve_bytes(
        &workspace.scratch.branch_indices, node.n_rows
    )
    cdef const int32_t* branches = find_branches(workspace, node)
    cdef Py_ssize_t i, n_right = 0, n_missing = 0
    for i in range(node.n_rows):
        row_halves[i] = (branches[i] == ALL_BRANCHES) * NO_BRANCH + (branches[i] >= bounds[1])
        n_right += branches[i] >= bounds[1]
        n_missing += branches[i] == ALL_BRANCHES
    cdef int smaller = n_right < node.n_rows - n_right - n_missing
    cdef double total = weights[0] + weights[1]
    cdef NodePartition partition
    if is_open[0] and is_open[1] and n_missing == 0:
        partition_rows(workspace, node, row_halves, 1 << smaller, False, &partition)
        partition.in_place_is_open = partition.copied_is_open = True
        n_halves = run_partition(workspace, &partition, halves)
        node.block = NULL
    elif is_open[0] and is_open[1]:
        filter_rows(
            workspace, node, row_halves, smaller, weights[smaller] / total, True, &halves[1]
        )
        n_halves = 2
    half = 1 - smaller if n_halves else is_open[1]
    if node.block != NULL:
        filter_rows(workspace, node, row_halves, half, weights[half] / total, False, halves)
    set_branch_range(&halves[0], bounds[half], bounds[half + 1])
    if n_halves:
        set_branch_range(&halves[1], bounds[smaller], bounds[smaller + 1])
    return max(n_halves, 1)
