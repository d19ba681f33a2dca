"""The base class, which selects the candidate with the best score."""

from libc.stdint cimport INT32_MAX, int32_t, uint8_t

from sapwood._common.memory cimport get_data_pointer
from sapwood._training.node cimport NodeRecord, OpenNode, SplitCandidate
from sapwood._training.policies.selection cimport TieBreak, find_best_candidate, get_score
from sapwood._training.splitting.scanner cimport SplitConstraints
from sapwood._training.splitting.search cimport resolve_split, search_features
from sapwood._training.workspace cimport SplitInfo, Workspace


cdef class SplitPolicy:
    """Split by the feature with the best score, within limits on depth and size.

    `is_penalized` is a contiguous mask of the features that have a level penalty, or None. With
    `needs_positive_score`, a split whose gain is below its penalty is made only if the same holds
    for all its ancestors: it overfits so strongly that pruning would remove it last.
    """

    def __cinit__(self, *_, **parameters):
        self.parameters = parameters

    def __init__(
        self, *, max_depth=None, min_rows_to_split=2, min_rows=1, min_weight=0.0,
        max_exhaustive_levels=12, tie_break="first", first_feature=0, is_penalized=None,
        needs_positive_score=False,
    ):
        self.tie_break = TieBreak(tie_break == "margin", first_feature)
        self.constraints = SplitConstraints(
            min(min_rows, INT32_MAX), min_weight, 0, False, False, max_exhaustive_levels, 0,
            self.tie_break.uses_margin, 0, <const uint8_t*>get_data_pointer(is_penalized),
        )
        self.max_depth = INT32_MAX if max_depth is None else min(max_depth, INT32_MAX)
        self.min_rows_to_split = min(max(min_rows_to_split, 2 * min_rows), INT32_MAX)
        self.min_weight_to_split = 2 * min_weight
        self.needs_positive_score, self.supports_parallel_search = needs_positive_score, True

    def replace(self, **changes):
        """Return a new policy with `changes` to the constructor's arguments."""
        return type(self)(**self.parameters | changes)

    cdef SplitPolicy bind_root(self, const NodeRecord* root):
        """Return the policy for one tree, with any limits that are relative to `root` resolved."""
        return self

    cdef bint should_stop(self, const NodeRecord* record, int32_t depth) noexcept nogil:
        """Return whether an impure node must be a leaf."""
        return (
            depth >= self.max_depth
            or record.n_rows < self.min_rows_to_split
            or record.weight < self.min_weight_to_split
        )

    cdef SplitConstraints get_constraints(self, const OpenNode* node) noexcept nogil:
        return self.constraints

    cdef int find_candidates(
        self, Workspace* workspace, Py_ssize_t start, Py_ssize_t end, SplitCandidate* candidates
    ) except -1 nogil:
        """Fill `candidates[start:end]` for the node to which `workspace.scanner` is bound."""
        cdef SplitConstraints constraints = self.get_constraints(workspace.scanner.node)
        return search_features(&workspace.scanner, &constraints, start, end, candidates)

    cdef int select_split(
        self, Workspace* workspace, SplitCandidate* candidates, SplitInfo* split
    ) except -1 nogil:
        """Fill `split` from the `candidates` of all columns and return 1, or 0 for a leaf."""
        cdef const OpenNode* node = workspace.scanner.node
        cdef double tolerance = self.get_constraints(node).margin
        cdef Py_ssize_t best = find_best_candidate(
            self.tie_break, workspace.scanner.table_view, node, candidates, tolerance
        )
        if best < 0 or self.needs_positive_score and node.has_significant_ancestor and (
            get_score(&candidates[best]) < 0
        ):
            return 0
        return self.make_split(workspace, &candidates[best], split)

    cdef int make_split(
        self, Workspace* workspace, const SplitCandidate* candidate, SplitInfo* split
    ) except -1 nogil:
        """Fill `split` from the selected `candidate` and return 1, or 0 for a leaf."""
        cdef SplitConstraints constraints = self.get_constraints(workspace.scanner.node)
        split.candidate = candidate[0]
        resolve_split(
            &workspace.scanner, &constraints, &split.candidate, &workspace.arena, &split.condition,
            &split.margin,
        )
        return split.candidate.gain >= 0

    cdef int assign_missing_rows(
        self, Workspace* workspace, OpenNode* node, SplitInfo* split, uint8_t* branch_indices
    ) except -1 nogil:
        """Replace each NO_BRANCH in `branch_indices`, before a two-way partition of `node`."""
        return 0
