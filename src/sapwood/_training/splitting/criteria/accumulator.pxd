# The accumulator interface of the scan driver.
#
# A function that takes an `Accumulator*` is compiled once for each member, so its tests on the type
# cost nothing at run time. `GenericSums` serves any criterion through `formulas.pxd`; the other
# members are faster special cases. The pointer is always NULL.

from libc.math cimport INFINITY, NAN, sqrt

from sapwood._common.tolerances cimport get_tie_tolerance
from sapwood._training.node cimport NodeColumn, SortedEntry
from sapwood._training.splitting.criteria cimport (
    AbsoluteError, BinaryGini, BlockStatistics, ChildState, Entropy, GenericSums, Gini,
    SquaredError, WeightedEntropy, WeightedGini, WeightedSquaredError,
)
from sapwood._training.splitting.criteria.absolute_error cimport (
    add_median_row, assign_median_keys, compute_child_median, make_median_child,
    score_median_child, score_unweighted_median_children,
)
from sapwood._training.splitting.criteria.class_statistics cimport (
    add_class_row, count_classes, sum_weights_by_class,
)
from sapwood._training.splitting.criteria.entropy cimport (
    bound_entropy_gain, estimate_entropy_gains, score_weighted_entropy_children,
)
from sapwood._training.splitting.criteria.formulas cimport (
    bound_generic_gain, compute_score, is_valid_child, try_batched_estimates,
)
from sapwood._training.splitting.criteria.gini cimport (
    add_weighted_gini_row, bound_gini_gain, count_minority_rows, estimate_gini_gains,
    sum_grouped_weights,
)
from sapwood._training.splitting.criteria.mean_statistics cimport sum_weighted_targets
from sapwood._training.splitting.criteria.squared_error cimport (
    add_weighted_residual, bound_squared_error_gain, compute_max_residual_gain,
    estimate_residual_gains, sum_residuals, sum_weighted_residuals,
)
from sapwood._training.splitting.legality cimport (
    compute_bounded_mean, has_min_weight, is_monotonic, mask_invalid_positions, mask_out_of_bounds,
)
from sapwood._training.splitting.node_targets cimport NodeTargets
from sapwood._training.splitting.scanner cimport (
    Level, ScanRange, Scanner, add_statistics, is_imprecise_gain, update_max,
)

ctypedef fused Accumulator:
    GenericSums
    SquaredError
    WeightedSquaredError
    BinaryGini
    Gini
    Entropy
    WeightedGini
    WeightedEntropy
    AbsoluteError

# Those that add rows to each child separately, because a difference of weighted sums could cancel.
ctypedef fused ChildAccumulator:
    GenericSums
    WeightedSquaredError
    WeightedGini
    AbsoluteError


cdef inline Py_ssize_t get_n_statistics(
    Accumulator* accumulator, const NodeTargets* node_targets
) noexcept nogil:
    if Accumulator is SquaredError or Accumulator is BinaryGini:
        return 2
    elif Accumulator is WeightedSquaredError:
        return 2
    else:
        return node_targets.spec.n_statistics


cdef inline bint has_additive_statistics(Accumulator* accumulator) noexcept nogil:
    """Return whether the gain is a function of the statistics, so that blocks can be summed."""
    return Accumulator is not AbsoluteError


cdef inline Py_ssize_t get_max_unblocked_rows(
    Accumulator* accumulator, const NodeTargets* node_targets
) noexcept nogil:
    """Return the row count up to which block bounds do not save time (bench: continuous)."""
    if Accumulator is SquaredError or Accumulator is BinaryGini:
        return 384
    elif Accumulator is GenericSums and node_targets.has_costly_estimates:
        return 48
    else:
        return 128 + 8 * get_n_statistics(accumulator, node_targets)


cdef inline double sum_rows(
    Accumulator* accumulator, const Scanner* scanner, const SortedEntry* entries,
    Py_ssize_t n_entries, double* statistics,
) noexcept nogil:
    """Store the statistics of `entries`, and return their `BlockStatistics.absolute_sum`."""
    cdef const NodeTargets* node_targets = scanner.node_targets
    cdef const double* rows = node_targets.row_statistics
    cdef double* partial_sums = scanner.arrays.partial_sums
    cdef double weight = 0, absolute_sum = 0
    cdef Py_ssize_t i
    for i in range(get_n_statistics(accumulator, node_targets)):
        statistics[i] = 0
    if Accumulator is SquaredError:
        absolute_sum = sum_residuals(rows, entries, n_entries, statistics)
    elif Accumulator is BinaryGini:
        statistics[0] = n_entries
        statistics[1] = count_minority_rows(node_targets, entries, n_entries)
    elif Accumulator is Gini or Accumulator is Entropy:
        count_classes(node_targets, entries, n_entries, statistics, partial_sums)
    elif Accumulator is WeightedSquaredError:
        if node_targets.class_boundary and node_targets.weight_scale == 1:
            sum_grouped_weights(node_targets, scanner.node.weights, entries, n_entries, statistics)
        else:
            absolute_sum = sum_weighted_residuals(rows, entries, n_entries, statistics)
    elif Accumulator is AbsoluteError:
        for i in range(n_entries):
            weight += rows[entries[i] >> 1]
        statistics[0] = weight
    elif Accumulator is GenericSums and not node_targets.has_class_weights:
        absolute_sum = sum_weighted_targets(node_targets, entries, n_entries, statistics)
    else:
        sum_weights_by_class(node_targets, rows, entries, n_entries, statistics, partial_sums)
    return absolute_sum


cdef inline double bound_gain(
    Accumulator* accumulator, const NodeTargets* node_targets, const double* left,
    const double* block, const double* right, const double* total, double absolute_sum,
) noexcept nogil:
    """Return an upper bound on the gain of every split position in a block.

    The block's rows limit how far the left residual sum can move within it, and the product of the
    children's weights is minimal at one of its ends.
    """
    cdef Py_ssize_t n_statistics = get_n_statistics(accumulator, node_targets)
    cdef BlockStatistics sums = BlockStatistics(
        left, block, right, total, absolute_sum,
        min(left[0] * (block[0] + right[0]), (left[0] + block[0]) * right[0]),
    )
    if sums.min_weight_product <= 0:
        return INFINITY
    if Accumulator is SquaredError:
        return bound_squared_error_gain(node_targets, &sums, n_statistics, False, False)
    elif Accumulator is WeightedSquaredError:
        if node_targets.is_binary:
            return bound_gini_gain(&sums, n_statistics)
        return bound_squared_error_gain(node_targets, &sums, n_statistics, False, True)
    elif Accumulator is BinaryGini or Accumulator is Gini or Accumulator is WeightedGini:
        return bound_gini_gain(&sums, n_statistics)
    elif Accumulator is Entropy or Accumulator is WeightedEntropy:
        return bound_entropy_gain(&sums, n_statistics)
    else:
        return bound_generic_gain(node_targets, &sums)


cdef inline double compute_max_gain(
    Accumulator* accumulator, const Scanner* scanner
) noexcept nogil:
    """Return a gain that no split of the node exceeds. In a tiny node, a feature often has it."""
    if Accumulator is SquaredError and scanner.node.n_rows <= 5:
        return compute_max_residual_gain(scanner)
    return scanner.node_targets.loss


cdef inline bint assign_level_keys(
    Accumulator* accumulator, Scanner* scanner, const NodeColumn* column, Level* levels,
    Py_ssize_t n_levels, double* statistics,
) except -1 nogil:
    """Set the sort keys of `levels` and return True, unless they are to be ordered by mean."""
    if Accumulator is AbsoluteError:
        assign_median_keys(scanner, column, levels, n_levels, statistics)
    return Accumulator is AbsoluteError


cdef inline bint needs_exact_gains(
    Accumulator* accumulator, const Scanner* scanner, Py_ssize_t n_rows, double best_gain,
    double* error_bound,
) noexcept nogil:
    """Return whether rounding in the estimates could decide a tie; if so, set `error_bound`."""
    cdef const NodeTargets* node_targets = scanner.node_targets
    if Accumulator is SquaredError or Accumulator is BinaryGini:
        if not is_imprecise_gain(best_gain, node_targets.loss, n_rows):
            return False
        error_bound[0] = 1e-15 * n_rows * sqrt(best_gain * node_targets.loss)
        return True
    elif Accumulator is AbsoluteError:
        return False
    else:
        error_bound[0] = node_targets.error_bound
        return best_gain > -INFINITY and (
            error_bound[0] > 0.3 * (get_tie_tolerance() * best_gain + scanner.margin)
        )


cdef inline ChildState make_child(
    ChildAccumulator* accumulator, const Scanner* scanner, const double* initial, bint is_right
) noexcept nogil:
    cdef ChildState child = ChildState(initial[0], 0, scanner.arrays.left_statistics)
    cdef Py_ssize_t k
    if is_right:
        child.statistics = scanner.arrays.right_statistics
    if ChildAccumulator is WeightedSquaredError:
        child.running_sum = initial[1]
    elif ChildAccumulator is AbsoluteError:
        child = make_median_child(scanner, is_right)
    else:
        child.statistics[0] = initial[0]
        for k in range(1, scanner.node_targets.spec.n_statistics):
            child.statistics[k] = initial[k]
            if ChildAccumulator is WeightedGini:
                child.running_sum += initial[k] * initial[k]
    return child


cdef inline void add_row(
    ChildAccumulator* accumulator, const Scanner* scanner, ChildState* child, SortedEntry entry
) noexcept nogil:
    cdef const NodeTargets* node_targets = scanner.node_targets
    cdef Py_ssize_t position = entry >> 1
    cdef const double* row
    if ChildAccumulator is WeightedSquaredError:
        add_weighted_residual(node_targets, child, position)
    elif ChildAccumulator is WeightedGini:
        add_weighted_gini_row(node_targets, child, position)
    elif ChildAccumulator is AbsoluteError:
        add_median_row(scanner, child, position)
    elif node_targets.has_class_weights:
        add_class_row(node_targets, child, position)
    else:
        row = node_targets.row_statistics + position * node_targets.spec.n_statistics
        add_statistics(child.statistics, row, child.statistics, node_targets.spec.n_statistics)
        child.weight += row[0]


cdef inline double score_child(
    ChildAccumulator* accumulator, const Scanner* scanner, ChildState* child
) noexcept nogil:
    """Return the score, or NaN for an invalid child. Sums of squares are not yet divided by the
    weight, so that `combine_child_scores` needs one division for both children.
    """
    if ChildAccumulator is WeightedSquaredError:
        return child.running_sum * child.running_sum
    elif ChildAccumulator is WeightedGini:
        return child.running_sum
    elif ChildAccumulator is AbsoluteError:
        return score_median_child(scanner, child)
    else:
        child.statistics[0] = child.weight
        if not is_valid_child(&scanner.node_targets.spec, child.statistics):
            return NAN
        return compute_score(&scanner.node_targets.spec, child.statistics)


cdef inline double compute_child_value(
    ChildAccumulator* accumulator, const Scanner* scanner, const ChildState* child
) noexcept nogil:
    """Return the prediction of a child just scored, or NaN if it is outside the node's bounds."""
    if ChildAccumulator is AbsoluteError:
        return mask_out_of_bounds(scanner, compute_child_median(scanner, child))
    else:
        return compute_bounded_mean(scanner, child.statistics)


cdef inline double score_children(
    ChildAccumulator* accumulator, Scanner* scanner, const ScanRange* scan_range
) noexcept nogil:
    """Store both children's weights, scores and values by position; return the parent's score.

    The left scores go to `arrays.gains`. Values are stored only under a monotonic constraint.
    """
    cdef const SortedEntry* entries = scan_range.entries
    cdef Py_ssize_t i, j, n_entries = scan_range.n_entries
    cdef double* left_scores = scanner.arrays.gains
    cdef double* right_scores = scanner.arrays.right_scores
    cdef double* left_weights = scanner.arrays.left_weights
    cdef double* right_weights = scanner.arrays.right_weights
    cdef ChildState left = make_child(accumulator, scanner, scan_range.left, False)
    cdef ChildState right = make_child(accumulator, scanner, scan_range.right, True)
    cdef double[2] factor_by_run_start = [NAN, 1.0]
    cdef Py_ssize_t first = scan_range.min_left - scan_range.n_before
    cdef Py_ssize_t last = scan_range.max_left - scan_range.n_before
    for i in range(n_entries):
        j = n_entries - 1 - i
        add_row(accumulator, scanner, &right, entries[j])
        left_weights[i], right_weights[j] = left.weight, right.weight
        if ChildAccumulator is WeightedSquaredError or ChildAccumulator is WeightedGini:
            left_scores[i] = (
                score_child(accumulator, scanner, &left) * factor_by_run_start[entries[i] & 1]
            )
            right_scores[j] = score_child(accumulator, scanner, &right)
        else:  # A score costs more than a branch, so invalid positions are skipped.
            left_scores[i] = right_scores[j] = NAN
            if entries[i] & 1 and first <= i <= last:
                left_scores[i] = score_child(accumulator, scanner, &left)
                if scanner.direction:
                    scanner.arrays.left_values[i] = compute_child_value(accumulator, scanner, &left)
            if entries[j] & 1 and first <= j <= last:
                right_scores[j] = score_child(accumulator, scanner, &right)
                if scanner.direction:
                    scanner.arrays.right_values[j] = compute_child_value(
                        accumulator, scanner, &right
                    )
        add_row(accumulator, scanner, &left, entries[i])
    if ChildAccumulator is AbsoluteError:
        return score_child(accumulator, scanner, &left)
    else:
        return compute_score(&scanner.node_targets.spec, scan_range.total)


cdef inline double combine_child_scores(
    Accumulator* accumulator, Scanner* scanner, const ScanRange* scan_range, double parent_score
) noexcept nogil:
    """Turn the output of `score_children` into gains, and return the maximum."""
    cdef Py_ssize_t i, n_entries = scan_range.n_entries
    cdef double* gains = scanner.arrays.gains
    cdef const double* right_scores = scanner.arrays.right_scores
    cdef const double* left_weights = scanner.arrays.left_weights
    cdef const double* right_weights = scanner.arrays.right_weights
    cdef double score, left, right, best_gain = -INFINITY, min_weight = scanner.min_weight
    for i in range(n_entries):
        left, right = left_weights[i], right_weights[i]
        if Accumulator is WeightedSquaredError or Accumulator is WeightedGini:
            score = (gains[i] * right + right_scores[i] * left) / (left * right)
        else:
            score = gains[i] + right_scores[i]
        gains[i] = score - parent_score if has_min_weight(left, right, min_weight) else NAN
    mask_invalid_positions(scan_range, gains, 1)
    for i in range(n_entries if scanner.direction else 0):
        if not is_monotonic(scanner, scanner.arrays.left_values[i], scanner.arrays.right_values[i]):
            gains[i] = NAN
    for i in range(n_entries):
        best_gain = update_max(gains[i], best_gain)
    return best_gain


cdef inline double estimate_gains(
    Accumulator* accumulator, Scanner* scanner, const ScanRange* scan_range
) noexcept nogil:
    """Fill `arrays.gains` by split position, and return the maximum, or -inf if none is valid.

    An invalid position gets NaN, which loses every comparison and so needs no branch.
    """
    cdef double result
    if Accumulator is SquaredError or Accumulator is BinaryGini:
        return estimate_residual_gains(accumulator, scanner, scan_range)
    elif Accumulator is Gini:
        return estimate_gini_gains(scanner, scan_range)
    elif Accumulator is Entropy:
        return estimate_entropy_gains(scanner, scan_range)
    else:
        if Accumulator is GenericSums and try_batched_estimates(scanner, scan_range, &result):
            return result
        if Accumulator is WeightedEntropy:
            result = score_weighted_entropy_children(scanner, scan_range)
        elif Accumulator is AbsoluteError and not scanner.node_targets.is_weighted:
            result = score_unweighted_median_children(scanner, scan_range)
        else:
            result = score_children(accumulator, scanner, scan_range)
        return combine_child_scores(accumulator, scanner, scan_range, result)
