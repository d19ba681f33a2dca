"""Grow a subtree again from the rows that reach it after subtree raising."""

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int32_t
from libc.string cimport memset

from sapwood._common.buffers cimport ByteBuffer, free_buffers, reserve_bytes
from sapwood._common.cancellation cimport is_cancelled
from sapwood._data.table cimport TableView, get_value
from sapwood._training.node cimport (
    NodeColumn, NodeRecord, NodeRow, OpenNode, SortedEntry, SplitRecord, count_runs, get_condition,
    has_distinct_values, make_sorted_column,
)
from sapwood._training.records cimport RecordTree, WeightedRow
from sapwood._training.scratch cimport acquire_block
from sapwood._training.sorted_index cimport SortedIndex
from sapwood._training.sorting cimport KeyIndexPair, sort_pairs, write_sorted_entries
from sapwood._training.workspace cimport SplitInfo, make_empty_split

cdef enum:
    SORT_COST = 24  # Sorting a value costs as much as filtering this many (bench: algorithms).


cdef void sort_column(
    const TableView* table_view, const OpenNode* node, KeyIndexPair* pairs, NodeColumn* column
) noexcept nogil:
    """Fill `column` by sorting the node's values. `pairs` has a capacity of two for each row."""
    cdef Py_ssize_t i, n_known = 0, n_rows = node.n_rows
    cdef SortedEntry* missing = column.entries + n_rows
    cdef double value
    for i in range(n_rows):
        value = get_value(table_view, node.rows[i].index, column.feature)
        if value == value:
            pairs[n_known] = KeyIndexPair(value, <SortedEntry>i)
            n_known += 1
        else:
            missing -= 1
            missing[0] = <SortedEntry>i << 1
    write_sorted_entries(sort_pairs(pairs, pairs + n_rows, n_known), n_known, column.entries)
    if n_known < n_rows:
        missing[0] |= 1
    column.n_entries, column.n_known = <int32_t>n_rows, <int32_t>n_known


cdef int32_t filter_entries(
    const SortedEntry* entries, Py_ssize_t start, Py_ssize_t end, const int32_t* positions,
    NodeColumn* column,
) noexcept nogil:
    """Append the `entries[start:end]` whose rows have a position; return the new `n_entries`."""
    cdef Py_ssize_t i, n_entries = column.n_entries
    cdef SortedEntry run_bit = 0, is_absent
    for i in range(start, end):
        run_bit |= entries[i] & 1
        is_absent = positions[entries[i] >> 1] < 0
        column.entries[n_entries] = <SortedEntry>positions[entries[i] >> 1] << 1 | run_bit
        run_bit &= is_absent
        n_entries += 1 - is_absent
    column.n_entries = <int32_t>n_entries
    return column.n_entries


cdef void filter_column(
    const NodeColumn* source, const int32_t* positions, NodeColumn* column
) noexcept nogil:
    cdef const SortedEntry* entries = source.entries
    column.n_negative = filter_entries(entries, 0, source.n_negative, positions, column)
    column.n_known = filter_entries(entries, source.n_negative, source.n_known, positions, column)
    filter_entries(entries, source.n_known, source.n_entries, positions, column)


cdef class SubtreeRegrower:
    """Gives a pruner the records of the tree of `main_worker`, and regrows subtrees on `worker`."""

    cdef Worker worker
    cdef SortedIndex sorted_index
    cdef RecordTree tree
    cdef ByteBuffer pairs, positions

    def __cinit__(self, Worker worker, Worker main_worker, SortedIndex sorted_index):
        sorted_index.check_row_order()
        self.worker, self.sorted_index = worker, sorted_index
        self.tree = RecordTree(main_worker.root, regrow_subtree, <void*>self)

    def __dealloc__(self):
        free_buffers(&self.pairs, 1)
        free_buffers(&self.positions, 1)

    def get_capsule(self):
        """Return a capsule of a RecordTree, which is valid while this object is alive."""
        return PyCapsule_New(&self.tree, "RecordTree", NULL)

    cdef int build_columns(
        self, OpenNode* node, SortedEntry* entries, bint filters
    ) except -1 nogil:
        """Build the node's columns in `entries`: if `filters`, from the index, else by sorting."""
        cdef const TableView* table_view = self.worker.workspace.scanner.table_view
        cdef size_t n_bytes = table_view.n_rows * sizeof(int32_t)
        cdef int32_t* positions = NULL
        cdef NodeColumn column
        cdef int32_t i
        if filters:
            positions = <int32_t*>memset(reserve_bytes(&self.positions, n_bytes), -1, n_bytes)
            for i in range(node.n_rows):
                positions[node.rows[i].index] = i
        else:
            reserve_bytes(&self.pairs, 2 * sizeof(KeyIndexPair) * node.n_rows)
        for i in range(table_view.n_features):
            if is_cancelled(self.worker.workspace.scanner.cancel_flag):
                break
            column = make_sorted_column(entries, i, table_view.n_levels[i] > 0, 0, 0, 0, 0)
            if filters:
                filter_column(&self.sorted_index.columns[i], positions, &column)
            else:
                sort_column(table_view, node, <KeyIndexPair*>self.pairs.data, &column)
            column.n_runs = count_runs(entries, column.n_entries)
            if has_distinct_values(&column, node.n_rows):
                node.columns[node.n_columns] = column
                node.n_columns += 1
                entries += column.n_entries + 1
        return 0

    cdef int build_node(
        self, OpenNode* node, const WeightedRow* rows, Py_ssize_t n_rows
    ) except -1 nogil:
        """Allocate `node`, and fill it with the `rows` of positive weight."""
        cdef Py_ssize_t i, n_features = self.worker.workspace.scanner.table_view.n_features
        cdef Py_ssize_t n_index_entries = 0, n_entries = n_features
        for i in range(n_features):
            n_index_entries += self.sorted_index.columns[i].n_entries
            n_entries += min(<Py_ssize_t>self.sorted_index.columns[i].n_entries, n_rows)
        cdef bint filters = n_rows * n_features * SORT_COST > n_index_entries
        if not filters:
            n_entries = (n_rows + 1) * n_features
        node.block = acquire_block(
            &self.worker.workspace.block_pool,
            n_features * sizeof(NodeColumn) + n_rows * (sizeof(NodeRow) + sizeof(double))
            + n_entries * sizeof(SortedEntry),
        )
        node.columns = <NodeColumn*>(node.block + 1)
        node.rows = <NodeRow*>(node.columns + n_features)
        node.weights = <double*>(node.rows + n_rows)
        for i in range(n_rows):
            node.rows[node.n_rows] = NodeRow(0, rows[i].row, rows[i].label)
            node.weights[node.n_rows] = rows[i].weight
            node.n_rows += rows[i].weight > 0
        return self.build_columns(node, <SortedEntry*>(node.weights + n_rows), filters)

    cdef int grow_branches(self, OpenNode* node) except -1 nogil:
        """Apply the existing split of `node`, which is on the stack, and grow its children."""
        cdef const SplitRecord* existing = node.record.split_record
        cdef SplitInfo split = make_empty_split()
        split.condition, split.margin = get_condition(existing), existing.margin
        split.candidate.n_branches, split.candidate.missing = existing.n_branches, existing.missing
        begin_multiway_split(&self.worker.workspace, self.worker.policy, node, &split)
        while self.worker.stack.size and not is_cancelled(
            self.worker.workspace.scanner.cancel_flag
        ):
            split_top_node(self.worker)
        return 0


cdef int regrow_subtree(
    void* regrower, NodeRecord* record, int32_t depth, const WeightedRow* rows, Py_ssize_t n_rows
) except -1 nogil:
    cdef OpenNode empty_node
    memset(&empty_node, 0, sizeof(OpenNode))
    empty_node.record, empty_node.depth = record, depth
    push_node((<SubtreeRegrower>regrower).worker, &empty_node)  # The stack frees it on an error.
    cdef OpenNode* node = get_top_node((<SubtreeRegrower>regrower).worker)
    (<SubtreeRegrower>regrower).build_node(node, rows, n_rows)
    return (<SubtreeRegrower>regrower).grow_branches(node)
