# Distribute a node's rows to its branches, in place.
#
# After `reorder_rows`, the order is [missing | first visited branch | second | ... | unvisited].
# The rows with missing values join each visited branch with scaled weights, and then move past it.

from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from sapwood._common.buffers cimport ByteBuffer, append_bytes, reset_bytes
from sapwood._data.table cimport TableView
from sapwood._model.routing cimport UNDECIDED
from sapwood._training.branch_selection cimport (
    compute_unscaled_weight, distribute_missing_weight, select_branches,
)
from sapwood._training.node cimport NodeRecord, SplitRecord, get_child
from sapwood._training.records cimport WeightedRow
from sapwood._training.target_data cimport TargetView


cdef struct BranchStatistics:
    # `class_weights` is a flexible array. Branch UNDECIDED, which is -1, holds the missing values.
    double weight
    double fraction  # Of each row with a missing value.
    Py_ssize_t n_known
    Py_ssize_t start  # The offset of its rows with known values, if it is visited.
    bint is_visited
    double[1] class_weights


cdef struct NodeDistribution:
    const SplitRecord* split_record
    WeightedRow* rows
    Py_ssize_t n_rows
    Py_ssize_t n_missing
    size_t statistics_offset  # In `RowDistributor.statistics`.


cdef struct RowDistributor:
    const TableView* table_view
    const TargetView* targets
    size_t statistics_size  # Of one BranchStatistics.
    ByteBuffer statistics  # A stack with the branches of each node that is being visited.
    ByteBuffer row_branches
    ByteBuffer copied_rows


cdef inline BranchStatistics* get_branch(
    const RowDistributor* distributor, const NodeDistribution* node, Py_ssize_t index
) noexcept nogil:
    cdef size_t offset = node.statistics_offset + (index + 1) * distributor.statistics_size
    return <BranchStatistics*>(distributor.statistics.data + offset)


cdef inline void update_weight(BranchStatistics* branch, Py_ssize_t n_classes) noexcept nogil:
    cdef double weight = 0
    cdef Py_ssize_t k
    for k in range(n_classes):
        weight += branch.class_weights[k]
    branch.weight = weight


cdef inline const int32_t* route_rows(
    RowDistributor* distributor, const SplitRecord* split, const WeightedRow* rows, size_t n_rows
) except NULL nogil:
    cdef int32_t* out = <int32_t*>reset_bytes(&distributor.row_branches, n_rows * sizeof(int32_t))
    select_branches(distributor.table_view, split, &rows.row, sizeof(WeightedRow), n_rows, out)
    return out


cdef inline int compute_branch_statistics(
    RowDistributor* distributor, NodeDistribution* node, bint includes_records
) except -1 nogil:
    """Push the statistics of each branch. With `includes_records`, add those of its record."""
    cdef const TargetView* targets = distributor.targets
    cdef Py_ssize_t i, k, n_branches = node.split_record.n_branches
    cdef Py_ssize_t size = distributor.statistics_size, n_bytes = (n_branches + 1) * size
    cdef const WeightedRow* rows = node.rows
    cdef const int32_t* row_branches = route_rows(distributor, node.split_record, rows, node.n_rows)
    cdef const NodeRecord* child
    cdef BranchStatistics* branch
    cdef double total_weight = 0
    node.statistics_offset = distributor.statistics.size
    memset(append_bytes(&distributor.statistics, n_bytes), 0, n_bytes)
    cdef char* first_branch = <char*>get_branch(distributor, node, 0)
    cdef BranchStatistics* missing = get_branch(distributor, node, UNDECIDED)
    for i in range(node.n_rows):
        branch = <BranchStatistics*>(first_branch + row_branches[i] * size)
        branch.class_weights[rows[i].label] += rows[i].weight
        branch.n_known += 1
    node.n_missing = missing.n_known
    for i in range(n_branches):
        branch, child = get_branch(distributor, node, i), get_child(node.split_record, i)
        for k in range(targets.n_classes if includes_records else 0):
            branch.class_weights[k] += child.value[k]
        update_weight(branch, targets.n_classes)
        total_weight += compute_unscaled_weight(targets, branch.class_weights, branch.weight)
    for i in range(n_branches if node.n_missing and total_weight > 0 else 0):
        branch = get_branch(distributor, node, i)
        branch.fraction = distribute_missing_weight(
            targets, branch.class_weights, branch.weight, total_weight, missing.class_weights
        )
        update_weight(branch, targets.n_classes)
    return 0


cdef inline int reorder_rows(
    RowDistributor* distributor, const NodeDistribution* node
) except -1 nogil:
    """Order the rows by branch, directly after `compute_branch_statistics` and `is_visited`."""
    cdef Py_ssize_t i, end = node.n_missing, size = distributor.statistics_size
    cdef const int32_t* row_branches = <const int32_t*>distributor.row_branches.data
    cdef size_t n_bytes = node.n_rows * sizeof(WeightedRow)
    cdef WeightedRow* ordered = <WeightedRow*>reset_bytes(&distributor.copied_rows, n_bytes)
    cdef char* first_branch = <char*>get_branch(distributor, node, 0)
    cdef BranchStatistics* branch
    cdef int is_visited
    for is_visited in range(1, -1, -1):
        for i in range(node.split_record.n_branches):
            branch = get_branch(distributor, node, i)
            if branch.is_visited == is_visited:
                branch.start, end = end, end + branch.n_known
    for i in range(node.n_rows):
        branch = <BranchStatistics*>(first_branch + row_branches[i] * size)
        ordered[branch.start] = node.rows[i]
        branch.start += 1
    for i in range(node.split_record.n_branches):
        branch = get_branch(distributor, node, i)
        branch.start -= branch.n_known
    memcpy(node.rows, ordered, n_bytes)
    return 0


cdef inline WeightedRow* enter_branch(
    const NodeDistribution* node, const BranchStatistics* branch
) noexcept nogil:
    """Scale the rows with missing values for the next visited `branch`, and return its rows."""
    cdef WeightedRow* rows = node.rows + branch.start - node.n_missing
    cdef Py_ssize_t i
    for i in range(node.n_missing):
        rows[i].weight *= branch.fraction
    return rows


cdef inline int leave_branch(
    RowDistributor* distributor, const NodeDistribution* node, const BranchStatistics* branch
) except -1 nogil:
    """Undo `enter_branch`, after a visit that has permuted the branch's rows."""
    if node.n_missing == 0:
        return 0
    cdef WeightedRow* rows = node.rows + branch.start - node.n_missing
    cdef WeightedRow* missing = <WeightedRow*>reset_bytes(
        &distributor.copied_rows, (node.n_missing + 1) * sizeof(WeightedRow)
    )
    cdef Py_ssize_t i, n_missing = 0, n_rows = node.n_missing + branch.n_known
    cdef const int32_t* row_branches = route_rows(distributor, node.split_record, rows, n_rows)
    cdef WeightedRow row
    for i in range(n_rows):
        row = rows[i]
        rows[i - n_missing] = missing[n_missing] = row
        n_missing += row_branches[i] == UNDECIDED
    for i in range(n_missing):
        row = missing[i]
        rows[branch.n_known + i] = WeightedRow(row.weight / branch.fraction, row.row, row.label)
    return 0
