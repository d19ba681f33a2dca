from libc.stdint cimport int32_t, uint8_t

from sapwood._training.node cimport NodeRecord, OpenNode, SplitCandidate
from sapwood._training.policies.selection cimport TieBreak
from sapwood._training.splitting.scanner cimport SplitConstraints
from sapwood._training.workspace cimport SplitInfo, Workspace


cdef class SplitPolicy:
    cdef dict parameters  # The constructor's arguments, which own the arrays behind all pointers.
    cdef SplitConstraints constraints
    cdef TieBreak tie_break
    cdef int32_t max_depth, min_rows_to_split
    cdef double min_weight_to_split
    cdef bint needs_positive_score
    cdef bint has_fractional_routing  # Whether a split may send missing values to all branches.
    cdef bint can_skip_two_row_features  # Whether all features that separate two rows are equal.
    cdef bint is_unconstrained  # Whether only `should_stop` and `min_rows` reject the best split.
    cdef bint ignores_thresholds  # If so, the grower may compute them a few nodes later.
    cdef readonly bint supports_parallel_search  # Whether `find_candidates` takes any column range.

    cdef SplitPolicy bind_root(self, const NodeRecord* root)
    cdef bint should_stop(self, const NodeRecord* record, int32_t depth) noexcept nogil
    cdef SplitConstraints get_constraints(self, const OpenNode* node) noexcept nogil
    cdef int find_candidates(
        self, Workspace* workspace, Py_ssize_t start, Py_ssize_t end, SplitCandidate* candidates
    ) except -1 nogil
    cdef int select_split(
        self, Workspace* workspace, SplitCandidate* candidates, SplitInfo* split
    ) except -1 nogil
    cdef int make_split(
        self, Workspace* workspace, const SplitCandidate* candidate, SplitInfo* split
    ) except -1 nogil
    cdef int assign_missing_rows(
        self, Workspace* workspace, OpenNode* node, SplitInfo* split, uint8_t* branch_indices
    ) except -1 nogil
