# The rules that make a split valid for any criterion: row counts, weights and monotonicity.
#
# The row loops apply them to arrays, and `is_valid_split` to one pair of children.

from libc.math cimport NAN, ceil

from sapwood._training.splitting.scanner cimport ScanRange, Scanner


cdef inline ScanRange make_scan_range(
    const Scanner* scanner, Py_ssize_t min_rows, Py_ssize_t n_rows, Py_ssize_t n_leading,
    Py_ssize_t forced_position,
) noexcept nogil:
    """Return a range of `n_rows` rows, of which the first `n_leading` have missing values.

    If `forced_position` is not 0, the left child must have exactly that many known rows.
    """
    cdef ScanRange scan_range
    if scanner.node_targets.counts_rows and scanner.min_weight > min_rows:
        min_rows = <Py_ssize_t>ceil(min(scanner.min_weight, <double>n_rows))
    scan_range.left = scan_range.right = scanner.arrays.zero_statistics
    scan_range.entries, scan_range.total = NULL, scanner.node_targets.totals
    scan_range.n_before, scan_range.n_rows, scan_range.n_entries = 0, n_rows, n_rows
    scan_range.min_left, scan_range.max_left = max(min_rows, n_leading + 1), n_rows - min_rows
    if forced_position:
        scan_range.min_left = max(scan_range.min_left, n_leading + forced_position)
        scan_range.max_left = min(scan_range.max_left, n_leading + forced_position)
    return scan_range


cdef inline bint is_valid_position(const ScanRange* scan_range, Py_ssize_t n_left) noexcept nogil:
    return scan_range.min_left <= n_left <= scan_range.max_left


cdef inline void mask_invalid_positions(
    const ScanRange* scan_range, double* values, int stride
) noexcept nogil:
    """Set `values[i * stride]` to NaN for each position i that fails `is_valid_position`."""
    cdef Py_ssize_t i
    for i in range(min(scan_range.n_entries, scan_range.min_left - scan_range.n_before)):
        values[i * stride] = NAN
    for i in range(max(0, scan_range.max_left + 1 - scan_range.n_before), scan_range.n_entries):
        values[i * stride] = NAN


cdef inline bint has_min_weight(double left, double right, double min_weight) noexcept nogil:
    return min(left, right) >= min_weight


cdef inline double mask_out_of_bounds(const Scanner* scanner, double value) noexcept nogil:
    """Return `value`, or NaN if it is outside the node's monotonic bounds."""
    return value if scanner.node.lower_bound <= value <= scanner.node.upper_bound else NAN


cdef inline double compute_bounded_mean(
    const Scanner* scanner, const double* statistics
) noexcept nogil:
    """Return a child's mean, or its fraction of the second class, by `mask_out_of_bounds`."""
    cdef double total = statistics[scanner.node_targets.spec.n_statistics - 1]
    return mask_out_of_bounds(scanner, scanner.node_targets.center + total / statistics[0])


cdef inline bint is_monotonic(const Scanner* scanner, double left, double right) noexcept nogil:
    """Return whether the children's values follow `scanner.direction`, and neither is NaN."""
    return scanner.direction * (right - left) >= 0
