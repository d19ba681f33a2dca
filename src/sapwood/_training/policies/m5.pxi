"""M5's policy: prefer a fifth of the node in each child, and stop at a nearly constant target."""

from libc.math cimport floor
from libc.stdint cimport int32_t

from sapwood._training.node cimport NodeRecord, OpenNode, SplitCandidate
from sapwood._training.policies.selection cimport get_score
from sapwood._training.splitting.scanner cimport SplitConstraints
from sapwood._training.splitting.search cimport search_features
from sapwood._training.workspace cimport Workspace

# Weights are counts of cases, and rounding errors must not take their sum below an integer.
cdef double ROUNDING_FACTOR = 1 + 1e-10
# The factor by which an unbalanced split must outscore the others (python -m tests.conformance m5).
cdef double UNBALANCED_FACTOR = 4


cdef inline void set_min_child_size(
    SplitConstraints* constraints, const OpenNode* node, double n_cases
) noexcept nogil:
    """Require more than `n_cases`, which is an integer, in each child."""
    if node.weights == NULL:
        constraints.min_rows = <int32_t>n_cases + 1
    else:
        constraints.min_weight = (n_cases + 0.5) / ROUNDING_FACTOR


cdef class M5Policy(SplitPolicy):
    """A node is split if it has at least `min_cases` and `min_impurity`.

    A later threshold or feature must be better by more than `tolerance`, in impurity. With
    `allows_unbalanced`, a child may have less than a fifth of the node, at a reduced score.
    """

    cdef double min_cases, min_impurity, tolerance
    cdef bint allows_unbalanced

    def __init__(self, *, min_cases, min_impurity, tolerance, allows_unbalanced, **options):
        super().__init__(**options)
        self.min_cases, self.min_impurity, self.tolerance = min_cases, min_impurity, tolerance
        self.allows_unbalanced = allows_unbalanced

    cdef bint should_stop(self, const NodeRecord* record, int32_t depth) noexcept nogil:
        return (
            record.weight * ROUNDING_FACTOR < self.min_cases or record.impurity < self.min_impurity
        )

    cdef SplitConstraints get_constraints(self, const OpenNode* node) noexcept nogil:
        cdef SplitConstraints constraints = self.constraints
        cdef double weight = node.record.weight
        constraints.margin = self.tolerance * weight
        set_min_child_size(&constraints, node, max(floor(weight * ROUNDING_FACTOR / 5), 1.0))
        return constraints

    cdef int find_candidates(
        self, Workspace* workspace, Py_ssize_t start, Py_ssize_t end, SplitCandidate* candidates
    ) except -1 nogil:
        SplitPolicy.find_candidates(self, workspace, start, end, candidates)
        if not self.allows_unbalanced:
            return 0
        cdef const OpenNode* node = workspace.scanner.node
        cdef SplitConstraints constraints = self.get_constraints(node)
        cdef SplitCandidate balanced
        cdef SplitCandidate* candidate
        cdef Py_ssize_t i
        set_min_child_size(&constraints, node, 1)
        for i in range(start, end):
            constraints.min_score = max(
                constraints.min_score, UNBALANCED_FACTOR * get_score(&candidates[i])
            )
        for i in range(start, end):
            # With more distinct values a balanced split exists, and deeper nodes reach the others.
            if node.columns[i].n_runs > 0.4 * node.n_rows + 1:
                continue
            balanced, candidate = candidates[i], &candidates[i]
            search_features(&workspace.scanner, &constraints, i, i + 1, candidates)
            candidate.penalty += max(get_score(candidate), 0.0) * (1 - 1 / UNBALANCED_FACTOR)
            if get_score(candidate) <= get_score(&balanced) + constraints.margin:
                candidate[0] = balanced
        return 0
