# M5's criterion: weight times variance ** exponent, where the exponent is 0.5 or 0.2.
#
# It has one output. Its extra statistic is the weighted sum of squared residuals.

from libc.math cimport INFINITY, NAN, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from sapwood._training.node cimport OpenNode, SortedEntry
from sapwood._training.splitting.criteria cimport DEVIATION, BlockStatistics, CriterionSpec
from sapwood._training.splitting.criteria.mean_statistics cimport (
    gather_weighted_targets, summarize_mean,
)
from sapwood._training.splitting.legality cimport has_min_weight
from sapwood._training.splitting.node_targets cimport NodeTargets, NodeTargetsScratch
from sapwood._training.splitting.scanner cimport ScanRange, Scanner, update_max
from sapwood._training.target_data cimport TargetView


cdef struct DeviationSums:
    double weight
    double total
    double squares


cdef inline void configure_deviation(CriterionSpec* spec) noexcept nogil:
    spec.criterion, spec.n_extra_statistics, spec.has_signed_statistics = DEVIATION, 1, True


cdef inline double compute_fifth_root(double x) noexcept nogil:
    """Return x ** 0.2 to within 1e-15. Unlike `pow`, it vectorizes and is platform-independent."""
    # The bits of a float approximate its logarithm, which gives x ** -0.2 to within 4%.
    cdef uint64_t bits
    cdef double inverse
    memcpy(&bits, &x, sizeof(bits))
    bits = (bits >> 3) + (bits >> 4)  # These four lines divide by 5.
    bits += bits >> 4
    bits += bits >> 8
    bits += bits >> 16
    bits = 0x4CB8BC6A00000000ULL - bits
    memcpy(&inverse, &bits, sizeof(bits))
    # Two binomial series in the error e = 1 - x inverse⁵: of (1 - e) ** -0.2, then ** -0.8.
    cdef double square = inverse * inverse, e = 1 - (x * inverse) * (square * square)
    inverse *= (1 + 0.2 * e) + (e * e) * (0.12 + 0.088 * e)
    square = inverse * inverse
    cdef double root = x * (square * square)
    e = 1 - root * inverse
    return root + (root * e) * ((0.8 + 0.72 * e) + (e * e) * (0.672 + 0.6384 * e))


cdef inline double compute_root(double variance, double exponent) noexcept nogil:
    return sqrt(variance) if exponent == 0.5 else compute_fifth_root(variance)


cdef inline DeviationSums load_sums(const double* statistics) noexcept nogil:
    return DeviationSums(statistics[0], statistics[1], statistics[2])


cdef inline double compute_scaled_variance(DeviationSums sums) noexcept nogil:
    """Return the variance times the squared weight."""
    cdef double scaled_variance = sums.weight * sums.squares - sums.total * sums.total
    # A root magnifies rounding error, so the remainder of a cancellation counts as zero.
    return scaled_variance if scaled_variance > 1e-12 * (sums.weight * sums.squares) else 0.0


cdef inline double compute_deviation_loss(const double* statistics, double exponent) noexcept nogil:
    cdef double weight = statistics[0]
    return weight * compute_root(
        compute_scaled_variance(load_sums(statistics)) / (weight * weight), exponent
    )


cdef inline double summarize_deviation(
    const TargetView* targets, const OpenNode* node, Py_ssize_t output
) noexcept nogil:
    cdef double variance = summarize_mean(targets, node, output) / node.record.weight
    return node.record.weight * compute_root(variance, targets.spec.exponent)


cdef inline int gather_deviation(
    const TargetView* targets, const OpenNode* node, NodeTargetsScratch* scratch,
    NodeTargets* node_targets,
) except -1 nogil:
    cdef double* rows = gather_weighted_targets(targets, node, scratch, node_targets, True)
    cdef double squares = 0, center = node_targets.center
    cdef Py_ssize_t i
    for i in range(node.n_rows):
        rows[3 * i + 2] = rows[3 * i + 1] * (node.rows[i].target - center)
        squares += rows[3 * i + 2]
    node_targets.totals[2] = squares
    node_targets.error_bound += 2e-15 * node_targets.loss  # Twice the error of a fifth root.
    return 0


cdef inline double bound_deviation_gain(
    const NodeTargets* node_targets, const BlockStatistics* sums
) noexcept nogil:
    """More rows cannot lower a child's squared error. With that fixed, the loss is concave in the
    child's weight, and so is minimal when the weight of the whole block joins one child.
    """
    cdef double left = sums.left[0], block = sums.block[0], right = sums.right[0]
    cdef double[2] errors = [
        compute_scaled_variance(load_sums(sums.left)) / left,
        compute_scaled_variance(load_sums(sums.right)) / right,
    ]
    cdef double[4] losses = [left + block, right, left, right + block]  # At first, the weights.
    cdef int k
    if node_targets.spec.exponent == 0.5:
        for k in range(4):
            losses[k] = sqrt(errors[k & 1] * losses[k])
    else:
        for k in range(4):
            losses[k] *= compute_fifth_root(errors[k & 1] / losses[k])
    return (
        compute_deviation_loss(sums.total, node_targets.spec.exponent) + node_targets.error_bound
        - min(losses[0] + losses[1], losses[2] + losses[3])
    )


cdef inline double convert_to_deviation_fraction(double fraction, double exponent) noexcept nogil:
    """Return the fraction of the loss that goes with `fraction` of the variance."""
    return 1 - compute_root(1 - fraction, exponent) if fraction < 1 else fraction


cdef inline void add_deviation_row(
    DeviationSums* sums, const double* rows, SortedEntry entry
) noexcept nogil:
    cdef const double* row = rows + 3 * <Py_ssize_t>(entry >> 1)
    sums.weight += row[0]
    sums.total += row[1]
    sums.squares += row[2]


cdef inline double estimate_deviation_gains(
    Scanner* scanner, const ScanRange* scan_range
) noexcept nogil:
    """Roots dominate the cost, so list the valid children and take their roots in one loop."""
    cdef const SortedEntry* entries = scan_range.entries
    cdef const double* rows = scanner.node_targets.row_statistics
    cdef Py_ssize_t i, k = 0, n_entries = scan_range.n_entries
    cdef Py_ssize_t start = min(max(scan_range.min_left - scan_range.n_before, 0), n_entries)
    cdef Py_ssize_t end = max(min(scan_range.max_left - scan_range.n_before + 1, n_entries), start)
    cdef DeviationSums left = load_sums(scan_range.left), right = load_sums(scan_range.right)
    # Indices 2 k and 2 k + 1 are the children of the k-th split, from 1. Index 1 is the parent.
    cdef double* weights = scanner.arrays.child_weights
    cdef double* losses = scanner.arrays.child_terms
    cdef double* gains = scanner.arrays.gains
    for i in range(start):
        add_deviation_row(&left, rows, entries[i])
        gains[i] = NAN
    for i in range(n_entries - 1, end - 1, -1):
        add_deviation_row(&right, rows, entries[i])
        gains[i] = NAN
    for i in range(start, end):
        weights[k + 2] = left.weight
        losses[k + 2] = compute_scaled_variance(left)
        k += 2 * (entries[i] & 1)
        add_deviation_row(&left, rows, entries[i])
    cdef Py_ssize_t n_losses = k + 2
    for i in range(end - 1, start - 1, -1):
        add_deviation_row(&right, rows, entries[i])
        weights[k + 1] = right.weight
        losses[k + 1] = compute_scaled_variance(right)
        k -= 2 * (entries[i] & 1)
    weights[0] = weights[1] = scan_range.total[0]
    losses[0] = losses[1] = compute_scaled_variance(load_sums(scan_range.total))
    if scanner.node_targets.spec.exponent == 0.5:
        for k in range(n_losses):
            losses[k] = sqrt(losses[k])
    else:
        for k in range(n_losses):
            losses[k] = weights[k] * compute_fifth_root(losses[k] / (weights[k] * weights[k]))
    cdef double[2] parent_loss_by_validity = [NAN, losses[1]]
    cdef double gain, best_gain = -INFINITY, min_weight = scanner.min_weight
    cdef int is_valid
    k = 0
    for i in range(start, end):
        k += 2 * (entries[i] & 1)
        is_valid = entries[i] & has_min_weight(weights[k], weights[k + 1], min_weight)
        gains[i] = gain = parent_loss_by_validity[is_valid] - (losses[k] + losses[k + 1])
        best_gain = update_max(gain, best_gain)
    return best_gain
