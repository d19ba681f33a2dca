"""Report what the grower compares at a node: each feature's best split, and any split's gain."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memset

from sapwood._common.memory cimport get_data_pointer
from sapwood._model.routing cimport SplitCondition
from sapwood._training.grower cimport Worker
from sapwood._training.node cimport NodeRecord, NodeRow, OpenNode, SortedEntry, SplitCandidate
from sapwood._training.policies.split_policies cimport SplitPolicy
from sapwood._training.splitting.search cimport bind_scanner, evaluate_splits, gather_node_targets
from sapwood._training.target_data cimport TargetView, compute_node_statistics, make_row
from sapwood._training.workspace cimport SplitInfo, Workspace

import numpy as np


cdef class CandidateCollector(SplitPolicy):
    """Runs the search of `policy` at the root, records the candidates, and makes the root a leaf.

    `splits` has a (feature, gain, penalty, threshold, margin, branch by level, missing branch) for
    each feature that has a split. `selected_feature` is the feature that `policy` selects, or -1.
    """

    cdef SplitPolicy policy
    cdef readonly bint ignores_missing
    cdef readonly int32_t selected_feature
    cdef readonly list splits

    def __init__(self, SplitPolicy policy):
        super().__init__()
        policy = policy.replace()  # Policies are shared, so only a copy may be changed.
        policy.constraints.needs_all_candidates, policy.can_skip_two_row_features = True, False
        self.tie_break = policy.tie_break
        self.policy, self.ignores_missing = policy, policy.constraints.ignores_missing
        self.selected_feature, self.splits = -1, []

    cdef int find_candidates(
        self, Workspace* workspace, Py_ssize_t start, Py_ssize_t end, SplitCandidate* candidates
    ) except -1 nogil:
        return self.policy.find_candidates(workspace, start, end, candidates)

    cdef int record_split(self, const SplitInfo* split) except -1 with gil:
        cdef SplitCondition condition = split.condition
        self.splits.append((
            condition.feature, split.candidate.gain, split.candidate.penalty, condition.threshold,
            split.margin,
            {condition.codes[i]: condition.branches[i] for i in range(condition.n_levels)},
            split.candidate.missing,
        ))
        return 0

    cdef int select_split(
        self, Workspace* workspace, SplitCandidate* candidates, SplitInfo* split
    ) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(workspace.scanner.node.n_columns):
            memset(split, 0, sizeof(SplitInfo))
            if candidates[i].gain >= 0 and self.policy.make_split(workspace, &candidates[i], split):
                self.record_split(split)
        if self.policy.select_split(workspace, candidates, split):
            self.selected_feature = split.condition.feature
        return 0


cdef class GainEvaluator:
    """Evaluates the criterion on any rows of `table`. `weights` is indexed by table row."""

    cdef Worker worker
    cdef OpenNode node
    cdef object weights, keep_alive

    def __init__(self, table, target_data, weights):
        self.worker = Worker(table, target_data, SplitPolicy(), np.zeros(1, np.uint8))
        self.weights = weights

    cdef int build_node(self, rows) except -1:
        """Make `self.node` hold `rows`, and compute its statistics."""
        cdef Workspace* workspace = &self.worker.workspace
        cdef const TargetView* targets = workspace.scanner.targets
        cdef Py_ssize_t i, n_rows = len(rows)
        rows, weights = np.ascontiguousarray(rows, np.intp), self.weights[rows]
        row_buffer = np.empty(n_rows * sizeof(NodeRow), np.uint8)
        record_buffer = np.zeros(sizeof(NodeRecord) + targets.n_values * sizeof(double), np.uint8)
        self.keep_alive = weights, row_buffer, record_buffer
        cdef const Py_ssize_t* indices = <Py_ssize_t*>get_data_pointer(rows)
        self.node.weights, self.node.n_rows = <double*>get_data_pointer(weights), <int32_t>n_rows
        self.node.rows = <NodeRow*>get_data_pointer(row_buffer)
        self.node.record = <NodeRecord*>get_data_pointer(record_buffer)
        self.node.lower_bound, self.node.upper_bound = -INFINITY, INFINITY
        for i in range(n_rows):
            self.node.rows[i] = make_row(targets, indices[i])
        return compute_node_statistics(targets, &self.node, &workspace.targets_scratch.sort_buffer)

    def compute_loss(self, rows):
        """Return the weight of `rows` times their impurity."""
        if len(rows) == 0:
            return 0.0
        self.build_node(rows)
        return self.node.record.weight * self.node.record.impurity

    def compute_gains(self, rows, positions):
        """Return the gain of splitting `rows` before each of the ascending `positions`."""
        result = np.zeros(len(positions))
        if len(positions) == 0 or self.compute_loss(rows) == 0:
            return result
        cdef Workspace* workspace = &self.worker.workspace
        gather_node_targets(
            workspace.scanner.targets, &self.node, &workspace.targets_scratch,
            &workspace.node_targets,
        )
        bind_scanner(&workspace.scanner, &self.node, &workspace.node_targets)
        entries = np.arange(len(rows), dtype=np.uint32) << 1
        entries[positions] |= 1
        evaluate_splits(
            &workspace.scanner, <SortedEntry*>get_data_pointer(entries),
            <double*>get_data_pointer(result),
        )
        return result.clip(0) * workspace.node_targets.gain_unit
