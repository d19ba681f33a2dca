"""Error-based pruning, with subtree raising, of a tree's records before they are flattened.

The traversal is post-order. Each node is kept, becomes a leaf, or is replaced by its heaviest
child, whichever has the fewest estimated errors.
"""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from sapwood._common.buffers cimport ByteBuffer, append_bytes, free_buffers, reset_bytes
from sapwood._common.cancellation cimport is_cancelled
from sapwood._common.memory cimport get_data_pointer
from sapwood._data.table cimport Table
from sapwood._pruning.error_based.distribution cimport (
    BranchStatistics, NodeDistribution, RowDistributor, compute_branch_statistics, enter_branch,
    get_branch, leave_branch, reorder_rows,
)
from sapwood._pruning.error_based.estimate cimport (
    ConfidenceBound, compute_added_errors, estimate_leaf_errors,
)
from sapwood._training.node cimport NodeRecord, SplitRecord, get_child
from sapwood._training.records cimport (
    RecordTree, TraversalEntry, WeightedRow, count_errors, list_records,
)
from sapwood._training.target_data cimport TargetData, TargetView, finalize_class_statistics

import numpy as np

cdef enum:
    # A subtree that is pruned in parallel has at most an eighth of the weight. There are few, since
    # each gets a copy of its rows. Their selection does not depend on the number of threads.
    MAX_PARALLEL_SUBTREES = 64
    MIN_PARALLEL_ROWS = 256
    MAX_MEAN_COPIES = 12  # Of a row: one with missing values is in many subtrees.


cdef enum PruningMode:
    COLLECT  # List the subtrees that are to be pruned in parallel.
    PRUNE  # Prune all except those.
    REPRUNE  # Prune without regrowing.
    ESTIMATE  # Modify no record, and sum the estimated errors for the given rows.
    ESTIMATE_COMBINED  # The same, for the given rows together with those of the records.


cdef inline bint is_estimating(PruningMode mode) noexcept nogil:
    return mode == ESTIMATE or mode == ESTIMATE_COMBINED


cdef struct PruningRules:
    bint raises_subtrees
    bint regrows_subtrees
    double min_branch_weight  # A branch of lower weight is empty.
    double min_unpooled_weight  # A node's branches of lower weight are estimated as one leaf.
    # A subtree collapses if its training errors are at least its root's * factor - tolerance.
    double collapse_factor
    double collapse_tolerance
    bint recounts_collapsed_errors  # Whether its ancestors then count its errors as a leaf.
    # A child is heavier than an earlier one if its weight exceeds that one's * factor - tolerance.
    double heavier_factor
    double heavier_tolerance
    double min_raised_fraction  # Of the parent's weight.
    bint skips_unraisable_children  # Leaves, and splits on the parent's numeric feature.


cdef struct SubtreeEstimate:
    # The annotation of each record, valid once the node is pruned.
    double errors
    bint has_partial_rows  # Whether some row is not in the subtree's leaves with its whole weight.


ANNOTATION_SIZE = sizeof(SubtreeEstimate)


cdef struct StackFrame:
    NodeDistribution node
    NodeRecord* record
    PruningMode mode
    int32_t depth
    int32_t branch_index  # The branch that is being visited.


cdef struct PrunerScratch:
    ByteBuffer stack
    ByteBuffer raised_rows
    ByteBuffer pooled_class_weights
    ByteBuffer traversal


cdef class Subtree:
    """A record and the rows that reach it."""

    cdef NodeRecord* record
    cdef int32_t depth
    cdef object rows
    cdef readonly Py_ssize_t n_rows


cdef Subtree allocate_subtree(NodeRecord* record, int32_t depth, Py_ssize_t n_rows):
    cdef Subtree subtree = Subtree.__new__(Subtree)
    subtree.record, subtree.depth, subtree.n_rows = record, depth, n_rows
    subtree.rows = np.empty(n_rows * sizeof(WeightedRow), np.uint8)
    return subtree


def estimate_added_errors(ConfidenceBound bound, double weight, double errors):
    """Return the errors that `bound` adds to a leaf's training `errors`."""
    return compute_added_errors(&bound, weight, errors)


@cython.final
cdef class Pruner:
    """One thread's part in pruning a tree whose records have ANNOTATION_SIZE more bytes.

    `regrower` supplies a RecordTree. `bound` and `rules` map the fields of their structs to values.
    """

    cdef RecordTree tree
    cdef const TargetView* targets
    cdef const uint8_t* is_ordered
    cdef const uint8_t* cancel_flag
    cdef object keep_alive
    cdef ConfidenceBound bound
    cdef PruningRules rules
    cdef RowDistributor distributor
    cdef PrunerScratch scratch
    cdef list parallel_subtrees
    cdef (const NodeRecord*)[MAX_PARALLEL_SUBTREES] parallel_records
    cdef Py_ssize_t n_parallel, min_parallel_rows, n_copies_left

    def __cinit__(
        self, regrower, Table table, TargetData target_data, is_ordered, ConfidenceBound bound,
        PruningRules rules, cancel_flag,
    ):
        self.keep_alive = regrower, table, target_data, is_ordered, cancel_flag
        self.tree = (<RecordTree*>PyCapsule_GetPointer(regrower.get_capsule(), "RecordTree"))[0]
        self.targets = self.distributor.targets = &target_data.targets
        self.is_ordered = <const uint8_t*>get_data_pointer(is_ordered)
        self.cancel_flag = <const uint8_t*>get_data_pointer(cancel_flag)
        self.bound, self.rules, self.distributor.table_view = bound, rules, &table.view
        self.distributor.statistics_size = (
            sizeof(BranchStatistics) + self.targets.n_classes * sizeof(double)
        )

    def __dealloc__(self):
        free_buffers(<ByteBuffer*>&self.scratch, sizeof(PrunerScratch) // sizeof(ByteBuffer))
        free_buffers(&self.distributor.statistics, 1)
        free_buffers(&self.distributor.row_branches, 1)
        free_buffers(&self.distributor.copied_rows, 1)

    cdef inline StackFrame* get_top_frame(self) noexcept nogil:
        return <StackFrame*>(self.scratch.stack.data + self.scratch.stack.size) - 1

    cdef inline SubtreeEstimate* get_estimate(self, const NodeRecord* record) noexcept nogil:
        return <SubtreeEstimate*>(&record.value[0] + self.targets.n_classes)

    cdef inline double estimate_leaf(
        self, const double* class_weights, double weight
    ) noexcept nogil:
        return estimate_leaf_errors(&self.bound, self.targets, class_weights, weight)

    cdef int collapse_subtree(self, NodeRecord* root, bint keeps_root) except -1 nogil:
        """Remove the splits that do not reduce the training errors."""
        cdef Py_ssize_t i, n_records = list_records(root, &self.scratch.traversal)
        cdef TraversalEntry* entries = <TraversalEntry*>self.scratch.traversal.data
        cdef double leaf_errors, errors
        for i in range(n_records - 1, keeps_root - 1, -1):
            leaf_errors = count_errors(entries[i].record, self.targets.n_classes)
            errors = entries[i].subtree_sum if entries[i].record.split_record else leaf_errors
            if errors >= self.rules.collapse_factor * leaf_errors - self.rules.collapse_tolerance:
                entries[i].record.split_record = NULL
                errors = leaf_errors if self.rules.recounts_collapsed_errors else errors
            if i:
                entries[entries[i].parent].subtree_sum += errors
        return 0

    cdef void update_child(
        self, const NodeDistribution* node, const BranchStatistics* branch, NodeRecord* child
    ) noexcept nogil:
        """Copy the statistics of `branch` to `child`, and estimate its errors if it is a leaf."""
        cdef bint is_empty = branch.weight < self.rules.min_branch_weight
        cdef Py_ssize_t k
        for k in range(self.targets.n_classes):
            child.value[k] = 0.0 if is_empty else branch.class_weights[k]
        child.weight = 0.0 if is_empty else branch.weight
        child.n_rows = 0 if is_empty else <int32_t>(branch.n_known + node.n_missing)
        if is_empty or child.split_record == NULL:
            child.split_record = NULL
            self.get_estimate(child)[0] = SubtreeEstimate(
                self.estimate_leaf(child.value, child.weight), is_empty and branch.n_known > 0
            )

    cdef int push_frame(
        self, NodeRecord* record, WeightedRow* rows, Py_ssize_t n_rows, PruningMode mode,
        int32_t depth,
    ) except -1 nogil:
        """Begin the visit of an internal node, and distribute its `rows`."""
        cdef StackFrame* frame = <StackFrame*>append_bytes(&self.scratch.stack, sizeof(StackFrame))
        cdef NodeDistribution* node = &frame.node
        cdef NodeRecord* child
        cdef BranchStatistics* branch
        cdef Py_ssize_t i
        cdef bint visits_any = False
        cdef double min_weight = max(self.rules.min_branch_weight, self.rules.min_unpooled_weight)
        frame[0] = StackFrame(
            NodeDistribution(record.split_record, rows, n_rows, 0, 0), record, mode, depth, -1
        )
        compute_branch_statistics(&self.distributor, node, mode == ESTIMATE_COMBINED)
        for i in range(node.split_record.n_branches):
            branch, child = get_branch(&self.distributor, node, i), get_child(node.split_record, i)
            if not is_estimating(mode):
                self.update_child(node, branch, child)
            branch.is_visited = child.split_record != NULL and (
                not is_estimating(mode)
                or branch.weight >= min_weight and branch.n_known + node.n_missing > 0
            )
            visits_any |= branch.is_visited
        return reorder_rows(&self.distributor, node) if visits_any else 0

    cdef void pop_frame(self) noexcept nogil:
        self.distributor.statistics.size = self.get_top_frame().node.statistics_offset
        self.scratch.stack.size -= sizeof(StackFrame)

    cdef double sum_branch_errors(self, const StackFrame* frame) except -1 nogil:
        """Sum the estimated errors of the branches, except those that an estimate will visit."""
        cdef Py_ssize_t i, k, n_classes = self.targets.n_classes
        cdef double* pooled = <double*>reset_bytes(
            &self.scratch.pooled_class_weights, n_classes * sizeof(double)
        )
        cdef double errors = 0, pooled_weight = 0
        cdef const BranchStatistics* branch
        for i in range(frame.node.split_record.n_branches):
            branch = get_branch(&self.distributor, &frame.node, i)
            if branch.weight < self.rules.min_branch_weight:
                continue
            if branch.weight < self.rules.min_unpooled_weight:
                for k in range(n_classes):
                    pooled[k] = branch.class_weights[k] + (pooled[k] if pooled_weight else 0.0)
                pooled_weight += branch.weight
            elif not is_estimating(frame.mode) or branch.n_known + frame.node.n_missing == 0:
                errors += self.get_estimate(get_child(frame.node.split_record, i)).errors
            elif not branch.is_visited:
                errors += self.estimate_leaf(&branch.class_weights[0], branch.weight)
        return errors + self.estimate_leaf(pooled, pooled_weight)

    cdef int visit_next_child(self) except -1 nogil:
        """Push a frame for the top node's next visited branch, or return 0 if there is none."""
        cdef RowDistributor* distributor = &self.distributor
        cdef StackFrame* frame = self.get_top_frame()
        cdef NodeDistribution* node = &frame.node
        cdef const BranchStatistics* branch
        cdef NodeRecord* child
        cdef WeightedRow* rows
        cdef Py_ssize_t n_rows
        while True:
            if frame.branch_index >= 0:
                leave_branch(distributor, node, get_branch(distributor, node, frame.branch_index))
            frame.branch_index += 1
            while frame.branch_index < node.split_record.n_branches and (
                not get_branch(distributor, node, frame.branch_index).is_visited
            ):
                frame.branch_index += 1
            if frame.branch_index == node.split_record.n_branches:
                return 0
            branch = get_branch(distributor, node, frame.branch_index)
            child = get_child(node.split_record, frame.branch_index)
            rows, n_rows = enter_branch(node, branch), branch.n_known + node.n_missing
            if frame.mode != COLLECT:
                if n_rows < MIN_PARALLEL_ROWS or frame.mode != PRUNE or not self.is_parallel(child):
                    break
            elif 8 * branch.weight > self.tree.root.weight:
                break
            elif n_rows >= self.min_parallel_rows:
                with gil:
                    self.add_parallel_subtree(child, frame.depth + 1, rows, n_rows)
        self.push_frame(child, rows, n_rows, frame.mode, frame.depth + 1)
        return 1

    cdef add_parallel_subtree(
        self, NodeRecord* record, int32_t depth, const WeightedRow* rows, Py_ssize_t n_rows
    ):
        if self.n_parallel < MAX_PARALLEL_SUBTREES and n_rows <= self.n_copies_left:
            subtree = allocate_subtree(record, depth, n_rows)
            memcpy(get_data_pointer(subtree.rows), rows, n_rows * sizeof(WeightedRow))
            self.parallel_subtrees.append(subtree)
            self.parallel_records[self.n_parallel] = record
            self.n_parallel, self.n_copies_left = self.n_parallel + 1, self.n_copies_left - n_rows

    cdef bint is_parallel(self, const NodeRecord* record) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.n_parallel):
            if self.parallel_records[i] == record:
                return True
        return False

    cdef double estimate_raised_errors(self, int32_t index, double limit) except -1 nogil:
        """Estimate the errors of child `index` on all the top node's rows; stop above `limit`."""
        cdef NodeDistribution node = self.get_top_frame().node
        cdef NodeRecord* child = get_child(node.split_record, index)
        cdef const BranchStatistics* branch = get_branch(&self.distributor, &node, index)
        # Whole rows stay in their leaves, so only those of the other branches need to be routed.
        cdef bint combines = node.n_missing == 0 and not self.get_estimate(child).has_partial_rows
        cdef Py_ssize_t start = branch.start if combines else 0
        cdef Py_ssize_t n_skipped = branch.n_known if combines else 0
        cdef Py_ssize_t n_rows = node.n_rows - n_skipped
        cdef WeightedRow* rows = <WeightedRow*>reset_bytes(
            &self.scratch.raised_rows, n_rows * sizeof(WeightedRow)
        )
        cdef size_t stack_size = self.scratch.stack.size
        memcpy(rows, node.rows, start * sizeof(WeightedRow))
        memcpy(rows + start, node.rows + start + n_skipped, (n_rows - start) * sizeof(WeightedRow))
        self.push_frame(child, rows, n_rows, ESTIMATE_COMBINED if combines else ESTIMATE, 0)
        cdef double errors = self.sum_branch_errors(self.get_top_frame())
        while self.scratch.stack.size > stack_size:
            if errors <= limit and not is_cancelled(self.cancel_flag) and self.visit_next_child():
                errors += self.sum_branch_errors(self.get_top_frame())
            else:
                self.pop_frame()
        return errors

    cdef int32_t find_branch_to_raise(self, const NodeRecord* record) noexcept nogil:
        """Return the branch whose subtree may replace `record`, or -1."""
        cdef const PruningRules* rules = &self.rules
        cdef const SplitRecord* split = record.split_record
        cdef const NodeRecord* child
        cdef int32_t i, best = -1
        cdef double max_weight = 0
        cdef bint is_numeric = split.details == NULL and not self.is_ordered[split.feature]
        for i in range(split.n_branches):
            child = get_child(split, i)
            if rules.skips_unraisable_children and (
                not child.split_record or is_numeric and child.split_record.feature == split.feature
            ):
                continue
            if child.weight > max_weight * rules.heavier_factor - rules.heavier_tolerance and (
                child.weight >= rules.min_raised_fraction * record.weight
            ):
                best, max_weight = i, child.weight
        return best if best >= 0 and get_child(split, best).split_record != NULL else -1

    cdef int prune_top_node(self) except -1 nogil:
        """Pop the top node, whose children are pruned. If a child is raised, push it again."""
        cdef StackFrame frame = self.get_top_frame()[0]
        cdef NodeRecord* record = frame.record
        cdef SubtreeEstimate* estimate = self.get_estimate(record)
        cdef const NodeRecord* child
        cdef double tolerance = 0.1 + 1e-6, raised_errors = INFINITY
        cdef double subtree_errors = self.sum_branch_errors(&frame)
        cdef double leaf_errors = self.estimate_leaf(record.value, record.weight)
        cdef int32_t index = self.find_branch_to_raise(record) if self.rules.raises_subtrees else -1
        if index >= 0:
            raised_errors = self.estimate_raised_errors(index, subtree_errors + tolerance)
        self.pop_frame()
        if leaf_errors <= min(subtree_errors, raised_errors) + tolerance or subtree_errors == 0:
            record.split_record, estimate[0] = NULL, SubtreeEstimate(leaf_errors, False)
            return 0
        if raised_errors > subtree_errors + tolerance:
            estimate[0] = SubtreeEstimate(subtree_errors, frame.node.n_missing > 0)
            for index in range(record.split_record.n_branches):
                child = get_child(record.split_record, index)
                estimate.has_partial_rows |= self.get_estimate(child).has_partial_rows
            return 0
        child = get_child(record.split_record, index)
        record.split_record = child.split_record
        if self.rules.regrows_subtrees and frame.mode != REPRUNE and (
            child.weight < 0.95 * record.weight
        ):
            self.tree.regrow_subtree(
                self.tree.context, record, frame.depth, frame.node.rows, frame.node.n_rows
            )
            self.collapse_subtree(record, True)
        return self.push_frame(record, frame.node.rows, frame.node.n_rows, REPRUNE, frame.depth)

    cdef traverse_subtree(self, Subtree subtree, PruningMode mode):
        cdef WeightedRow* rows = <WeightedRow*>get_data_pointer(subtree.rows)
        if subtree.record.split_record == NULL:
            return
        with nogil:
            self.push_frame(subtree.record, rows, subtree.n_rows, mode, subtree.depth)
            while self.scratch.stack.size and not is_cancelled(self.cancel_flag):
                if self.visit_next_child():
                    continue
                if mode == COLLECT:
                    self.pop_frame()
                else:
                    self.prune_top_node()

    def collapse_tree(self):
        with nogil:
            self.collapse_subtree(self.tree.root, False)

    def find_split_features(self):
        """Return a mask of the features that the tree splits on."""
        cdef Py_ssize_t i, n_records = list_records(self.tree.root, &self.scratch.traversal)
        cdef const TraversalEntry* entries = <const TraversalEntry*>self.scratch.traversal.data
        mask = np.zeros(self.distributor.table_view.n_features, bool)
        cdef char* is_used = <char*>get_data_pointer(mask)
        for i in range(n_records):
            if entries[i].record.split_record != NULL:
                is_used[entries[i].record.split_record.feature] = True
        return mask

    def make_root_subtree(self, weights):
        """Return the root with the rows of positive weight, which may be more than it grew from."""
        cdef NodeRecord* root = self.tree.root
        cdef Subtree tree = allocate_subtree(root, 0, self.distributor.table_view.n_rows)
        cdef WeightedRow* rows = <WeightedRow*>get_data_pointer(tree.rows)
        cdef const double* row_weights = <const double*>get_data_pointer(weights)
        cdef Py_ssize_t i, n_rows = 0
        memset(root.value, 0, self.targets.n_classes * sizeof(double))
        for i in range(tree.n_rows):
            rows[n_rows] = WeightedRow(
                1.0 if row_weights == NULL else row_weights[i], <uint32_t>i, self.targets.labels[i]
            )
            root.value[rows[n_rows].label] += rows[n_rows].weight
            n_rows += rows[n_rows].weight > 0
        tree.n_rows, root.n_rows = n_rows, <int32_t>n_rows
        finalize_class_statistics(self.targets, root)
        return tree

    def collect_parallel_subtrees(self, Subtree tree):
        """Return subtrees that any pruners may prune in parallel, before this one prunes `tree`."""
        self.parallel_subtrees, self.n_parallel = [], 0
        self.min_parallel_rows = max(tree.n_rows >> 7, <Py_ssize_t>MIN_PARALLEL_ROWS)
        self.n_copies_left = MAX_MEAN_COPIES * tree.n_rows
        if tree.n_rows >= 8 * MIN_PARALLEL_ROWS:
            self.traverse_subtree(tree, COLLECT)
        return self.parallel_subtrees

    def prune_subtree(self, Subtree subtree):
        self.traverse_subtree(subtree, PRUNE)
        subtree.rows = None

    def finalize_records(self):
        """Undo any scaling by costs, update the impurities, and return the number of nodes."""
        cdef Py_ssize_t i, k, n_records = list_records(self.tree.root, &self.scratch.traversal)
        cdef const TraversalEntry* entries = <const TraversalEntry*>self.scratch.traversal.data
        cdef const double* scales = self.targets.class_scales
        with nogil:
            for i in range(n_records):
                for k in range(self.targets.n_classes if scales != NULL else 0):
                    entries[i].record.value[k] *= scales[k]
                finalize_class_statistics(self.targets, entries[i].record)
        return n_records
