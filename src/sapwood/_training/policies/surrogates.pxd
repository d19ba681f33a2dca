# Surrogate splits (Breiman et al. 1984): conditions on other features that route the most weight as
# the primary split does, and more than routing all rows to the majority branch would.
#
# A row's signed weight is positive if the primary split sends it left, negative if right, and 0 if
# it is undecided. A threshold's agreement follows from the sum of the signed weights below it.

from libc.math cimport INFINITY, NAN, nextafter, sqrt
from libc.stdint cimport int32_t, uint8_t

from sapwood._common.buffers cimport reserve_bytes
from sapwood._common.cancellation cimport is_cancelled
from sapwood._common.memory cimport unlikely
from sapwood._common.tolerances cimport get_tie_tolerance
from sapwood._data.table cimport TableView, get_value
from sapwood._model.routing cimport UNDECIDED, SplitCondition, evaluate_condition
from sapwood._training.node cimport (
    NodeColumn, OpenNode, SortedEntry, Surrogate, compute_margin, compute_midpoint, find_run_end,
    get_entry_value, get_value_by_rank,
)
from sapwood._training.scratch cimport allocate_from_arena
from sapwood._training.workspace cimport NO_BRANCH, SplitInfo, Workspace

ctypedef fused SignedWeight:
    int32_t
    double

cdef enum:
    MIN_BRANCH_ROWS = 2  # The minimum number of decided rows in each branch of a surrogate.


cdef struct SurrogateConfig:
    int32_t max_surrogates
    bint threshold_goes_right
    const double* weights  # By table row, before priors and costs; NULL if all are equal.
    const uint8_t* is_penalized  # As in SplitConstraints.


cdef struct BranchWeights:
    # Of rows that the primary split decides.
    double left
    double right
    int32_t n_rows


cdef struct SurrogateCandidate:
    # The best condition so far on one feature.
    double agreement  # A weight. It is initialized to the value that a condition must exceed.
    double tolerance
    int32_t rank  # The number of known values below the threshold, or of levels; 0 for none.
    bint flipped


cdef inline void decrement_threshold(double* threshold, double* margin) noexcept nogil:
    """Lower a midpoint `threshold` by one ulp, so that a value equal to it goes right."""
    cdef double lowered = nextafter(threshold[0], -INFINITY)
    if margin[0] > 0:
        margin[0] = max(margin[0] - (threshold[0] - lowered), 0.0)
        threshold[0] = lowered


cdef inline BranchWeights sum_branch_weights(
    const SignedWeight* weights, const SortedEntry* entries, Py_ssize_t start, Py_ssize_t end
) noexcept nogil:
    cdef SignedWeight weight, left = 0, right = 0
    cdef int32_t n_rows = 0
    cdef Py_ssize_t i
    for i in range(start, end):
        weight = weights[entries[i] >> 1]
        left += weight if weight > 0 else 0
        right -= weight if weight < 0 else 0
        n_rows += weight != 0
    return BranchWeights(left, right, n_rows)


cdef inline BranchWeights subtract_weights(BranchWeights a, BranchWeights b) noexcept nogil:
    return BranchWeights(a.left - b.left, a.right - b.right, a.n_rows - b.n_rows)


cdef inline bint is_improvement(
    const SurrogateCandidate* best, double agreement, int32_t n_branch_rows, int32_t n_rows
) noexcept nogil:
    return (
        agreement > best.agreement + best.tolerance
        and MIN_BRANCH_ROWS <= n_branch_rows <= n_rows - MIN_BRANCH_ROWS
    )


cdef inline void evaluate_threshold(
    const BranchWeights* known, double prefix_sum, int32_t n_below, Py_ssize_t rank,
    SurrogateCandidate* best,
) noexcept nogil:
    """Update `best`, given the sum of the `n_below` nonzero signed weights below a threshold."""
    cdef double agreement = max(known.right + prefix_sum, known.left - prefix_sum)
    if is_improvement(best, agreement, n_below, known.n_rows):
        best.agreement, best.rank = agreement, <int32_t>rank
        best.flipped = known.left - prefix_sum > known.right + prefix_sum


cdef inline void scan_thresholds(
    const SignedWeight* weights, const SortedEntry* entries, Py_ssize_t start, Py_ssize_t end,
    Py_ssize_t n_zeros, const BranchWeights* known, double* total, int32_t* n_total,
    SurrogateCandidate* best,
) noexcept nogil:
    """Evaluate the threshold before each run. Accumulate signed weights in `total`, `n_total`."""
    cdef SignedWeight weight, prefix_sum = <SignedWeight>total[0]
    cdef SignedWeight high = <SignedWeight>(best.agreement - known.right)
    cdef SignedWeight low = <SignedWeight>(known.left - best.agreement)
    cdef int32_t n_below = n_total[0]
    cdef Py_ssize_t i
    for i in range(start, end):
        if unlikely(prefix_sum > high or prefix_sum < low) and entries[i] & 1:
            evaluate_threshold(known, prefix_sum, n_below, i + n_zeros, best)
            high = <SignedWeight>(best.agreement - known.right)
            low = <SignedWeight>(known.left - best.agreement)
        weight = weights[entries[i] >> 1]
        prefix_sum += weight
        n_below += weight != 0
    total[0], n_total[0] = prefix_sum, n_below


cdef inline void find_numeric_surrogate(
    const SignedWeight* weights, const OpenNode* node, const NodeColumn* column,
    const BranchWeights* known, SurrogateCandidate* best,
) noexcept nogil:
    cdef const SortedEntry* entries = column.entries
    cdef Py_ssize_t start = 0, end = column.n_known, n_zeros = node.n_rows - column.n_entries
    cdef double prefix_sum = 0
    cdef int32_t n_below = 0
    cdef BranchWeights below
    if n_zeros:
        start = column.n_negative
        scan_thresholds(weights, entries, 0, start, 0, known, &prefix_sum, &n_below, best)
        evaluate_threshold(known, prefix_sum, n_below, start, best)
        below = subtract_weights(known[0], sum_branch_weights(weights, entries, start, end))
        prefix_sum, n_below = below.left - below.right, below.n_rows
    scan_thresholds(weights, entries, start, end, n_zeros, known, &prefix_sum, &n_below, best)


cdef inline void find_categorical_surrogate(
    const SignedWeight* weights, const NodeColumn* column, const BranchWeights* known,
    int32_t* levels, SurrogateCandidate* best,
) noexcept nogil:
    """Send each level to its majority branch. Fill `levels` with pairs of run start and branch."""
    cdef Py_ssize_t end, start = 0
    cdef int32_t branch, n_levels = 0, n_right = 0
    cdef double agreement = 0
    cdef BranchWeights level
    while start < column.n_known:
        end = find_run_end(column.entries, start, column.n_known)
        level = sum_branch_weights(weights, column.entries, start, end)
        if level.n_rows:
            branch = level.right > level.left
            if abs(level.right - level.left) <= get_tie_tolerance() * level.left:
                branch = known.left <= known.right + best.tolerance
            agreement += max(level.left, level.right)
            n_right += branch * level.n_rows
            levels[2 * n_levels], levels[2 * n_levels + 1] = <int32_t>start, branch
            n_levels += 1
        start = end
    if is_improvement(best, agreement, n_right, known.n_rows):
        best.agreement, best.rank = agreement, n_levels


cdef inline int make_surrogate(
    Workspace* workspace, const SurrogateConfig* config, const OpenNode* node,
    const NodeColumn* column, const SurrogateCandidate* best, const int32_t* levels,
    Surrogate* result,
) except -1 nogil:
    cdef const TableView* table_view = workspace.scanner.table_view
    cdef int32_t* codes
    cdef int32_t i, n = best.rank
    result.margin, result.agreement = 0, best.agreement
    if column.is_categorical:
        codes = <int32_t*>allocate_from_arena(&workspace.arena, 2 * sizeof(int32_t) * n)
        result.condition = SplitCondition(NAN, codes, codes + n, n, column.feature, False)
        for i in range(n):
            codes[i] = <int>get_entry_value(table_view, node, column, column.entries[levels[2 * i]])
            codes[n + i] = levels[2 * i + 1]
        return 0
    cdef double low = get_value_by_rank(table_view, node, column, best.rank - 1)
    cdef double high = get_value_by_rank(table_view, node, column, best.rank)
    cdef double threshold = compute_midpoint(low, high)
    result.margin = compute_margin(threshold, low, high)
    if config.threshold_goes_right:
        decrement_threshold(&threshold, &result.margin)
    result.condition = SplitCondition(threshold, NULL, NULL, 0, column.feature, best.flipped)
    return 0


cdef inline int find_surrogates(
    const SignedWeight* weights, Workspace* workspace, const SurrogateConfig* config,
    const OpenNode* node, BranchWeights decided, SplitInfo* split,
) except -1 nogil:
    """Store the best surrogates in `split`, by descending agreement and then ascending feature."""
    cdef int32_t index, n_kept = 0, max_kept = min(config.max_surrogates, node.n_columns - 1)
    cdef Surrogate* kept = <Surrogate*>reserve_bytes(  # Their `agreement` is a weight.
        &workspace.policy_scratch.surrogates, max_kept * sizeof(Surrogate)
    )
    cdef double total = decided.left + decided.right, majority = max(decided.left, decided.right)
    cdef double chance, known_weight, min_agreement = majority
    cdef const NodeColumn* column
    cdef int32_t* levels = NULL
    cdef BranchWeights known, missing
    cdef SurrogateCandidate best
    cdef Py_ssize_t i
    for i in range(node.n_columns if max_kept > 0 else 0):
        column = &node.columns[i]
        if i == split.candidate.column_index or is_cancelled(workspace.scanner.cancel_flag):
            continue
        missing = sum_branch_weights(weights, column.entries, column.n_known, column.n_entries)
        known = subtract_weights(decided, missing)
        known_weight = known.left + known.right
        if known_weight <= min_agreement:
            continue
        best = SurrogateCandidate(min_agreement, get_tie_tolerance() * total, 0, False)
        if config.is_penalized != NULL and config.is_penalized[column.feature]:
            # Random levels of m rows each reach an adjusted agreement of about 0.8 / √m.
            chance = sqrt(min((column.n_runs - 1.0) / max(known.n_rows - 1, 1), 1.0))
            best.agreement = max(min_agreement, majority + chance * (known_weight - majority))
        if column.is_categorical:
            levels = <int32_t*>reserve_bytes(
                &workspace.policy_scratch.surrogate_levels, 2 * sizeof(int32_t) * column.n_runs
            )
            find_categorical_surrogate(weights, column, &known, levels, &best)
        else:
            find_numeric_surrogate(weights, node, column, &known, &best)
        if best.rank == 0:
            continue
        n_kept = min(n_kept + 1, max_kept)
        index = n_kept - 1
        while index and best.agreement > kept[index - 1].agreement + best.tolerance:
            kept[index] = kept[index - 1]
            index -= 1
        make_surrogate(workspace, config, node, column, &best, levels, &kept[index])
        if n_kept == max_kept:
            min_agreement = kept[max_kept - 1].agreement
    split.surrogates = <Surrogate*>allocate_from_arena(&workspace.arena, n_kept * sizeof(Surrogate))
    split.n_surrogates = n_kept
    for i in range(n_kept):
        kept[i].adjusted_agreement = min((kept[i].agreement - majority) / (total - majority), 1.0)
        kept[i].agreement = min(kept[i].agreement / total, 1.0)
        split.surrogates[i] = kept[i]
    return 0


cdef inline int assign_with_weights(
    SignedWeight* weights, Workspace* workspace, const SurrogateConfig* config,
    const OpenNode* node, SplitInfo* split, uint8_t* branch_indices,
) except -1 nogil:
    cdef SignedWeight weight = 1, left = 0, right = 0
    cdef int32_t k, branch, n_decided = 0
    cdef const SplitCondition* condition
    cdef double value
    cdef Py_ssize_t i
    for i in range(node.n_rows):
        if SignedWeight is double:
            weight = config.weights[node.rows[i].index]
        weights[i] = weight * ((branch_indices[i] == 0) - (branch_indices[i] == 1))
        left += weight * (branch_indices[i] == 0)
        right += weight * (branch_indices[i] == 1)
        n_decided += branch_indices[i] != NO_BRANCH
    split.candidate.missing = left <= right * (1 + get_tie_tolerance())
    cdef BranchWeights decided = BranchWeights(left, right, n_decided)
    if n_decided >= 2 * MIN_BRANCH_ROWS:
        find_surrogates(weights, workspace, config, node, decided, split)
    for i in range(node.n_rows if n_decided < node.n_rows else 0):
        if branch_indices[i] != NO_BRANCH:
            continue
        branch_indices[i] = split.candidate.missing
        for k in range(split.n_surrogates):
            condition = &split.surrogates[k].condition
            value = get_value(workspace.scanner.table_view, node.rows[i].index, condition.feature)
            branch = evaluate_condition(condition, value)
            if branch != UNDECIDED:
                branch_indices[i] = branch
                break
    return 0


cdef inline int assign_by_surrogates(
    Workspace* workspace, const SurrogateConfig* config, const OpenNode* node, SplitInfo* split,
    uint8_t* branch_indices,
) except -1 nogil:
    """Give `split` its surrogates and majority branch, and route the NO_BRANCH rows by them."""
    cdef void* buffer = reserve_bytes(
        &workspace.policy_scratch.signed_weights, node.n_rows * sizeof(double)
    )
    if config.weights == NULL:
        return assign_with_weights(<int32_t*>buffer, workspace, config, node, split, branch_indices)
    return assign_with_weights(<double*>buffer, workspace, config, node, split, branch_indices)
