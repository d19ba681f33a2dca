"""One thread's part in growing a tree: whole subtrees, or a range of a large node's columns."""

from cpython.ref cimport PyObject
from libc.math cimport INFINITY, log2
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memmove, memset

from sapwood._common.buffers cimport ByteBuffer, append_bytes, free_buffers, reserve_bytes
from sapwood._common.cancellation cimport is_cancelled
from sapwood._common.memory cimport get_data_pointer
from sapwood._data.table cimport COLUMNS, Table
from sapwood._model.routing cimport ALL_BRANCHES
from sapwood._training.column_partition cimport ChildCounts
from sapwood._training.node cimport (
    NodeColumn, NodeRecord, NodeRow, OpenNode, SplitCandidate, SplitRecord, has_distinct_values,
    is_histogram,
)
from sapwood._training.policies.selection cimport compute_inverse_ranges
from sapwood._training.policies.split_policies cimport SplitPolicy
from sapwood._training.scratch cimport acquire_block, allocate_from_arena, free_block_pool
from sapwood._training.simd.dispatch cimport MAX_SUBTREE_ROWS, get_simd_kernels
from sapwood._training.sorted_index cimport SortedIndex
from sapwood._training.splitting.logs cimport apply_x_log2_x
from sapwood._training.splitting.scanner cimport PendingThreshold, Scanner, resolve_threshold
from sapwood._training.splitting.search cimport bind_scanner, gather_node_targets
from sapwood._training.target_data cimport TargetData, TargetView, compute_node_statistics, make_row
from sapwood._training.workspace cimport SplitInfo, Workspace, make_empty_split

import numpy as np

cdef enum:
    MIN_TRANSFER_COST = 4000  # A node of lower cost is split before another thread could wake.
    N_PENDING_THRESHOLDS = 4


cdef class OpenNodeHandle:
    """An open node that is not on a worker's stack. It owns its block until a worker takes it."""

    cdef OpenNode node
    cdef SplitInfo split  # Set by `Worker.select_split`.

    def __dealloc__(self):
        free(self.node.block)

    @property
    def n_rows(self):
        return self.node.n_rows

    @property
    def n_columns(self):
        return self.node.n_columns

    @property
    def n_histograms(self):
        return sum([is_histogram(&self.node.columns[i]) for i in range(self.node.n_columns)])

    @property
    def is_branch_range(self):
        """Whether this represents several branches of a split, so that there is none to find."""
        return self.node.n_branches > 0


cdef list make_handles(const OpenNode* nodes, Py_ssize_t n_nodes):
    handles = [OpenNodeHandle.__new__(OpenNodeHandle) for _ in range(n_nodes)]
    cdef Py_ssize_t i
    for i in range(n_nodes):
        (<OpenNodeHandle>handles[i]).node = nodes[i]
    return handles


cdef double estimate_subtree_work(
    const OpenNode* nodes, Py_ssize_t n_nodes, SplitPolicy policy
) noexcept:
    """Estimate the row visits below `nodes`. Children's estimates sum to at most their parent's."""
    cdef double total = 0, max_depth = policy.max_depth
    cdef Py_ssize_t i
    for i in range(n_nodes):
        total += nodes[i].n_rows * min(log2(nodes[i].n_rows), max_depth - nodes[i].depth)
    return total


cdef inline Py_ssize_t estimate_split_cost(const OpenNode* node) noexcept nogil:
    """Return the number of entries of `node`, plus overheads for each row and column."""
    return (node.n_rows + 8) * (<Py_ssize_t>node.n_columns + 4)


cdef inline OpenNode* get_top_node(Worker worker) noexcept nogil:
    return <OpenNode*>(worker.stack.data + worker.stack.size) - 1


cdef inline int push_node(Worker worker, const OpenNode* node) except -1 nogil:
    (<OpenNode*>append_bytes(&worker.stack, sizeof(OpenNode)))[0] = node[0]
    return 0


cdef inline void replace_pending_threshold(
    const Scanner* scanner, PendingThreshold* pending, SplitRecord* split_record
) noexcept nogil:
    """Resolve the threshold in `pending`, if any, and store that of `split_record` in it."""
    if pending.split_record != NULL:
        resolve_threshold(scanner.table_view, pending)
    pending.split_record, pending.adjacent_rows = split_record, scanner.adjacent_rows


cdef int prepare_node(Worker worker, const OpenNode* node) except -1 nogil:
    """Allocate the candidates of `node`, gather its targets, and bind the scanner to it."""
    cdef Workspace* workspace = &worker.workspace
    worker.candidates = <SplitCandidate*>reserve_bytes(
        &workspace.scratch.candidates, node.n_columns * sizeof(SplitCandidate)
    )
    gather_node_targets(
        workspace.scanner.targets, node, &workspace.targets_scratch, &workspace.node_targets
    )
    return bind_scanner(&workspace.scanner, node, &workspace.node_targets)


cdef int begin_split(Worker worker, OpenNode* node, SplitInfo* split) except -1 nogil:
    """Return 1 if `worker.partition` has begun, or 0 if `node` now represents its branches."""
    cdef Workspace* workspace = &worker.workspace
    cdef const NodeColumn* column = &node.columns[split.candidate.column_index]
    if split.candidate.n_branches > 2 or (
        split.candidate.missing == ALL_BRANCHES and column.n_known < column.n_entries
    ):
        begin_multiway_split(workspace, worker.policy, node, split)
        return 0
    cdef uint8_t* branch_indices = compute_branch_indices(workspace, node, split)
    worker.policy.assign_missing_rows(workspace, node, split, branch_indices)
    begin_binary_split(workspace, worker.policy, node, split, branch_indices, &worker.partition)
    return 1


cdef inline int split_node(Worker worker, OpenNode* node, OpenNode* children) except -1 nogil:
    """Split, bisect or finalize `node`. Store up to two open `children`; return their number."""
    cdef Workspace* workspace = &worker.workspace
    cdef SplitInfo split = make_empty_split()
    cdef ChildCounts n_columns
    if node.n_columns == 0 and node.n_branches == 0 or (
        node.n_rows <= worker.max_subtree_rows and node.n_columns
        and grow_small_subtree(workspace, worker.policy, node)
    ):
        finalize_leaf(workspace, node)
        return 0
    if node.n_branches == 0:
        prepare_node(worker, node)
        worker.policy.find_candidates(workspace, 0, node.n_columns, worker.candidates)
        if not worker.policy.select_split(workspace, worker.candidates, &split):
            finalize_leaf(workspace, node)
            return 0
        if begin_split(worker, node, &split):
            partition_node_columns(workspace, &worker.partition, 0, node.n_columns, &n_columns)
            return finish_partition(workspace, &worker.partition, n_columns, children)
    return bisect_branches(workspace, node, children)


cdef int split_top_node(Worker worker) except -1 nogil:
    """Replace the top node by its open children. After an error it stays, to be freed."""
    cdef OpenNode[2] children
    cdef int i, n_children = split_node(worker, get_top_node(worker), children)
    worker.stack.size -= sizeof(OpenNode)
    for i in range(n_children):
        push_node(worker, &children[i])
    return 0


cdef void free_workspace(Worker worker) noexcept:
    cdef Workspace* workspace = &worker.workspace
    while worker.stack.size:
        free(get_top_node(worker).block)
        worker.stack.size -= sizeof(OpenNode)
    free(worker.partition.copied_child.block)
    worker.partition.copied_child.block = NULL
    free_block_pool(&workspace.block_pool)
    free_buffers(&worker.stack, 1)
    free_scratch(&workspace.scratch, sizeof(workspace.scratch))
    free_scratch(&workspace.policy_scratch, sizeof(workspace.policy_scratch))
    free_scratch(&workspace.targets_scratch, sizeof(workspace.targets_scratch))
    free_scratch(&workspace.scanner.scratch, sizeof(workspace.scanner.scratch))


cdef void free_scratch(void* scratch, size_t n_bytes) noexcept:
    free_buffers(<ByteBuffer*>scratch, n_bytes // sizeof(ByteBuffer))


cdef class Worker:
    """A workspace, a stack of open nodes, and the records of the nodes that this thread has split.

    Each record has `annotation_size` more bytes after its `value`, which the grower does not read.
    """

    def __cinit__(
        self, Table table, TargetData target_data, SplitPolicy policy, cancel_flag,
        size_t annotation_size=0,
    ):
        cdef Workspace* workspace = &self.workspace
        cdef const TargetView* targets = &target_data.targets
        self.policy, self.keep_alive = policy, (table, target_data, cancel_flag)
        self.arena_chunks = []
        workspace.scanner.table_view, workspace.scanner.targets = &table.view, targets
        workspace.scanner.cancel_flag = <const uint8_t*>get_data_pointer(cancel_flag)
        workspace.arena.chunks = <PyObject*>self.arena_chunks
        workspace.record_size = sizeof(NodeRecord) + (targets.n_values - 1) * sizeof(double)
        workspace.record_size += annotation_size
        workspace.simd_kernels = get_simd_kernels()
        workspace.scanner.apply_x_log2_x = apply_x_log2_x
        if workspace.simd_kernels != NULL:
            workspace.scanner.apply_x_log2_x = workspace.simd_kernels.apply_x_log2_x
            workspace.scanner.compute_gain_bounds = workspace.simd_kernels.compute_gain_bounds
        if (
            policy.is_unconstrained and table.view.layout <= COLUMNS
            and targets.spec.supports_small_subtree and targets.n_values == 1
        ):  # Under tie_break="margin", a node of two rows needs no SIMD kernel.
            self.max_subtree_rows = (
                MAX_SUBTREE_ROWS if workspace.simd_kernels else 2 * policy.tie_break.uses_margin
            )

    def __dealloc__(self):
        free_workspace(self)

    @property
    def n_open_nodes(self):
        return self.stack.size // sizeof(OpenNode)

    def release_workspace(self):
        """Free everything except the records."""
        free_workspace(self)
        self.root_arrays = None

    def initialize_root(self, SortedIndex sorted_index, weights, uint64_t seed, bint in_place):
        """Record the root of the rows of positive weight. Return it, or None if it is a leaf.

        With `in_place`, the entries of `sorted_index` are partitioned without a copy. `policy` is
        replaced by the result of its `bind_root`, which the tree's other workers must be given.
        """
        cdef Workspace* workspace = &self.workspace
        cdef const TargetView* targets = workspace.scanner.targets
        cdef Py_ssize_t i, n_rows = sorted_index.table.view.n_rows
        cdef Py_ssize_t n_features = sorted_index.table.view.n_features
        cdef const NodeColumn* columns = sorted_index.columns
        cdef OpenNodeHandle root = OpenNodeHandle.__new__(OpenNodeHandle)
        cdef OpenNode* node = &root.node
        cdef OpenNode unfiltered
        cdef const uint8_t* dropped_mask = NULL
        cdef double* inverse_ranges
        sorted_index.check_unconsumed()
        sorted_index.is_consumed = in_place
        if weights is not None and sorted_index.order is not None:
            weights = weights[sorted_index.order]
        is_dropped = np.zeros(n_rows, bool) if weights is None else weights == 0
        if not in_place or is_dropped.any():
            dropped_mask = <const uint8_t*>get_data_pointer(is_dropped)
        if weights is not None:
            is_unweighted = ((weights == 1) | is_dropped).all()
            weights = None if is_unweighted else np.array(weights, np.float64, order="C")
        if weights is None and self.policy.has_fractional_routing:
            weights = np.ones(n_rows)
        rows = np.empty(n_rows * sizeof(NodeRow), np.uint8)
        self.root_arrays = (sorted_index, rows, weights) if in_place else None
        node.rows = <NodeRow*>get_data_pointer(rows)
        node.weights = <double*>get_data_pointer(weights)
        node.n_rows, node.in_root_arrays, node.seed = <int32_t>n_rows, True, seed
        node.lower_bound, node.upper_bound, node.policy_state = -INFINITY, INFINITY, INFINITY
        node.is_ordered_by_class = sorted_index.row_indices != NULL
        with nogil:
            for i in range(n_rows):
                node.rows[i] = make_row(
                    targets, sorted_index.row_indices[i] if sorted_index.row_indices else i
                )
            node.block = acquire_block(&workspace.block_pool, n_features * sizeof(NodeColumn))
            node.columns = <NodeColumn*>(node.block + 1)
            for i in range(n_features):
                node.columns[node.n_columns] = columns[i]
                node.n_columns += has_distinct_values(&columns[i], node.n_rows)
            if dropped_mask != NULL:
                unfiltered = node[0]
                filter_rows(workspace, &unfiltered, dropped_mask, 0, 1.0, not in_place, node)
                finalize_leaf(workspace, &unfiltered)
            self.root = <NodeRecord*>allocate_from_arena(&workspace.arena, workspace.record_size)
            node.record = self.root
            workspace.n_records += 1
            if self.policy.tie_break.uses_margin:
                inverse_ranges = <double*>allocate_from_arena(
                    &workspace.arena, n_features * sizeof(double)
                )
                compute_inverse_ranges(workspace.scanner.table_view, node, inverse_ranges)
                node.inverse_ranges = inverse_ranges
            compute_node_statistics(targets, node, &workspace.targets_scratch.sort_buffer)
        self.policy = self.policy.bind_root(self.root)
        return root if apply_stopping_rules(self.policy, self.root, 0) else None

    # Whole subtrees.

    def push_node(self, OpenNodeHandle handle):
        push_node(self, &handle.node)
        handle.node.block = NULL

    def pop_oldest_node(self):
        """Remove and return the bottom node, the largest because smaller children grow first."""
        [handle] = make_handles(<OpenNode*>self.stack.data, 1)
        self.stack.size -= sizeof(OpenNode)
        memmove(self.stack.data, self.stack.data + sizeof(OpenNode), self.stack.size)
        return handle

    def estimate_work(self, OpenNodeHandle handle=None):
        """Estimate the remaining work below `handle` or, by default, below the whole stack."""
        if handle is not None:
            return estimate_subtree_work(&handle.node, 1, self.policy)
        return estimate_subtree_work(<OpenNode*>self.stack.data, self.n_open_nodes, self.policy)

    def grow_subtrees(self, Py_ssize_t budget, idle_flag):
        """Grow the nodes on the stack, depth first, until their split costs exceed `budget`.

        While `idle_flag[0]` is set, return as soon as two nodes are large enough for a thread.
        """
        cdef const volatile uint8_t* has_idle_worker = <const uint8_t*>get_data_pointer(idle_flag)
        cdef Scanner* scanner = &self.workspace.scanner
        cdef PendingThreshold[N_PENDING_THRESHOLDS] pending  # A ring buffer.
        cdef size_t i, n_deferred = 0
        cdef NodeRecord* record
        memset(pending, 0, sizeof(pending))
        with nogil:
            scanner.defers_thresholds = self.policy.ignores_thresholds
            while self.stack.size and budget > 0 and not is_cancelled(scanner.cancel_flag):
                budget -= estimate_split_cost(get_top_node(self))
                record, scanner.adjacent_rows.is_set = get_top_node(self).record, False
                split_top_node(self)
                if scanner.adjacent_rows.is_set:
                    i, n_deferred = n_deferred % N_PENDING_THRESHOLDS, n_deferred + 1
                    replace_pending_threshold(scanner, &pending[i], record.split_record)
                if has_idle_worker[0] and self.stack.size > sizeof(OpenNode) and (
                    estimate_split_cost(<OpenNode*>self.stack.data + 1) > MIN_TRANSFER_COST
                ):
                    break
            for i in range(N_PENDING_THRESHOLDS):
                replace_pending_threshold(scanner, &pending[i], NULL)
            scanner.defers_thresholds = False

    # One node in stages. Any workers may run `find_candidates` and `partition_columns` at once, on
    # disjoint ranges of the columns of the node that `main_worker` has prepared.

    def prepare_node(self, OpenNodeHandle handle):
        with nogil:
            prepare_node(self, &handle.node)

    def find_candidates(self, Worker main_worker, Py_ssize_t start, Py_ssize_t end):
        cdef const Workspace* main = &main_worker.workspace
        with nogil:
            bind_scanner(&self.workspace.scanner, main.scanner.node, &main.node_targets)
            self.policy.find_candidates(&self.workspace, start, end, main_worker.candidates)

    def select_split(self, OpenNodeHandle handle):
        """Store the node's split in `handle` and return its gain, or finalize it as a leaf."""
        cdef int has_split
        handle.split = make_empty_split()
        with nogil:
            has_split = self.policy.select_split(&self.workspace, self.candidates, &handle.split)
        return handle.split.candidate.gain if has_split else self.finalize_leaf(handle)

    def finalize_leaf(self, OpenNodeHandle handle):
        finalize_leaf(&self.workspace, &handle.node)

    def begin_split(self, OpenNodeHandle handle):
        """Return whether `partition_columns` must follow, rather than `bisect_branches`."""
        cdef bint is_binary
        with nogil:
            is_binary = begin_split(self, &handle.node, &handle.split)
        return is_binary

    def partition_columns(self, Worker main_worker, Py_ssize_t start, Py_ssize_t end):
        cdef ChildCounts n_columns
        with nogil:
            partition_node_columns(&self.workspace, &main_worker.partition, start, end, &n_columns)
        return start, n_columns.in_place_child, n_columns.copied_child

    def finish_partition(self, OpenNodeHandle handle, column_ranges):
        """Join the results of `partition_columns`, in column order; return the open children."""
        cdef OpenNode[2] children
        cdef ChildCounts total = ChildCounts(0, 0)
        cdef NodeColumn* in_place = self.partition.in_place_child.columns
        cdef NodeColumn* copied = self.partition.copied_child.columns
        cdef int32_t start, n_in_place, n_copied, size = sizeof(NodeColumn)
        for start, n_in_place, n_copied in column_ranges:
            memmove(in_place + total.in_place_child, in_place + start, <size_t>n_in_place * size)
            memmove(copied + total.copied_child, copied + start, <size_t>n_copied * size)
            total = ChildCounts(total.in_place_child + n_in_place, total.copied_child + n_copied)
        handle.node.block = NULL
        cdef int n_children = finish_partition(&self.workspace, &self.partition, total, children)
        return make_handles(children, n_children)

    def bisect_branches(self, OpenNodeHandle handle):
        """Return the open halves of a range of branches."""
        cdef OpenNode[2] halves
        cdef int n_halves
        with nogil:
            n_halves = bisect_branches(&self.workspace, &handle.node, halves)
        return make_handles(halves, n_halves)
