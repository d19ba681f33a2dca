from sapwood._model.routing cimport SplitCondition
from sapwood._training.node cimport OpenNode, SortedEntry, SplitCandidate
from sapwood._training.scratch cimport Arena
from sapwood._training.splitting.node_targets cimport NodeTargets, NodeTargetsScratch
from sapwood._training.splitting.scanner cimport Scanner, SplitConstraints
from sapwood._training.target_data cimport TargetView

# Select the accumulator of an open node, and lay out its targets in `node_targets`.
cdef int gather_node_targets(
    const TargetView* targets, const OpenNode* node, NodeTargetsScratch* scratch,
    NodeTargets* node_targets,
) except -1 nogil

# Bind `scanner` to a node. The functions below require it.
cdef int bind_scanner(
    Scanner* scanner, const OpenNode* node, const NodeTargets* node_targets
) except -1 nogil

# Fill `candidates[start:end]` with the best split of each of those columns. Unless
# `constraints.needs_all_candidates`, a column that another one beats may get a gain of -1.
cdef int search_features(
    Scanner* scanner, const SplitConstraints* constraints, Py_ssize_t start, Py_ssize_t end,
    SplitCandidate* candidates,
) except -1 nogil

# Complete a candidate that was found under the same `constraints`. Store its `condition`, and in
# `margin` the distance from its threshold to the nearest value.
cdef int resolve_split(
    Scanner* scanner, const SplitConstraints* constraints, SplitCandidate* candidate, Arena* arena,
    SplitCondition* condition, double* margin,
) except -1 nogil

# Store in `gains` the exact gain, in the accumulator's units, of splitting before each run of
# `entries` but the first. `entries` lists all rows of the node.
cdef int evaluate_splits(
    Scanner* scanner, const SortedEntry* entries, double* gains
) except -1 nogil

# Store the weight of `entries`, then that of each class present, for a policy that scores its own
# splits. It requires `node_targets.has_class_weights`.
cdef int sum_class_weights(
    Scanner* scanner, const SortedEntry* entries, Py_ssize_t n_entries, double* statistics
) except -1 nogil
