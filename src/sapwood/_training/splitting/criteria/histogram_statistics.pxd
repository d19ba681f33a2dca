# Read and bound a histogram for the accumulators that support one: the four unweighted ones.

from libc.stdint cimport int64_t, uint32_t

from sapwood._common.buffers cimport reserve_bytes
from sapwood._training.histogram cimport (
    FixedPointSum, Histogram, get_bin_count, get_bin_sums, get_class_counts, get_histogram,
)
from sapwood._training.node cimport NodeColumn
from sapwood._training.splitting.criteria cimport BinaryGini, SquaredError
from sapwood._training.splitting.criteria.accumulator cimport Accumulator
from sapwood._training.splitting.criteria.entropy cimport estimate_entropy_gain
from sapwood._training.splitting.criteria.gini cimport estimate_gini_gain
from sapwood._training.splitting.criteria.squared_error cimport bound_fixed_point_gain
from sapwood._training.splitting.legality cimport is_valid_position
from sapwood._training.splitting.scanner cimport ScanRange, Scanner, update_max


cdef struct FixedPointDecoder:
    # Converts a `FixedPointSum` to a sum of residuals. `center` is subtracted before rounding.
    int64_t center
    double high_unit
    double low_unit


cdef inline FixedPointDecoder make_decoder(
    const Scanner* scanner, const Histogram* histogram
) noexcept nogil:
    if histogram.scale.n_classes:
        return FixedPointDecoder(0, 0, 0)
    cdef double high_unit = (<int64_t>1 << histogram.scale.n_low_bits) / histogram.scale.factor
    return FixedPointDecoder(
        <int64_t>(scanner.node_targets.center / high_unit), high_unit, 1 / histogram.scale.factor
    )


cdef inline void read_bin(
    Accumulator* accumulator, const Scanner* scanner, const Histogram* histogram,
    FixedPointDecoder decoder, Py_ssize_t bin_index, double* statistics,
) noexcept nogil:
    """Store the statistics of one bin, in the layout of `sum_rows`."""
    cdef const double* node_counts = &scanner.node.record.value[0]
    cdef const uint32_t* class_counts = get_class_counts(histogram, bin_index) + 1
    cdef Py_ssize_t k, index = 1
    cdef int64_t n_rows = get_bin_count(histogram, bin_index)
    cdef FixedPointSum total
    statistics[0] = n_rows
    if Accumulator is SquaredError:
        total = get_bin_sums(histogram)[bin_index]
        statistics[1] = (
            (<double>(total.high - n_rows * decoder.center)) * decoder.high_unit
            + <int64_t>(total.low >> histogram.scale.n_count_bits) * decoder.low_unit
        )
    elif Accumulator is BinaryGini:
        statistics[1] = class_counts[scanner.node_targets.minority_class]
    else:
        for k in range(histogram.scale.n_classes):
            if node_counts[k] > 0:
                statistics[index] = class_counts[k]
                index += 1


cdef inline double bound_class_histogram(
    const Scanner* scanner, const Histogram* histogram, const ScanRange* scan_range, double* left
) noexcept nogil:
    """`left` holds the counts that precede the first bin, and is overwritten."""
    cdef const double* node_counts = &scanner.node.record.value[0]
    cdef const uint32_t* counts
    cdef Py_ssize_t bin_index, k, n_classes = histogram.scale.n_classes
    cdef double gain, best_gain = 0, n_rows = scan_range.n_rows
    for bin_index in range(histogram.n_values - histogram.has_missing):
        counts = get_class_counts(histogram, bin_index)
        if counts[0] == 0:
            continue
        for k in range(n_classes + 1):
            left[k] += <int>counts[k]
        if not is_valid_position(scan_range, <Py_ssize_t>left[0]):
            continue
        if scanner.node_targets.uses_count_logs:
            gain = estimate_entropy_gain(scanner, left, node_counts, n_classes, n_rows)
        else:
            gain = estimate_gini_gain(left, node_counts, n_classes, n_rows)
        best_gain = update_max(gain, best_gain)
    if scanner.node_targets.is_binary:
        return best_gain / 2
    return best_gain + 2 * scanner.node_targets.error_bound


cdef inline double bound_histogram_gain(
    Scanner* scanner, const NodeColumn* column, const ScanRange* scan_range
) except -1 nogil:
    """Return a tight upper bound on the best gain of `column`, much faster than a scan."""
    cdef const Histogram* histogram = get_histogram(column)
    cdef const FixedPointSum* sums = get_bin_sums(histogram)
    cdef Py_ssize_t k, last_bin = histogram.n_values - 1, n_classes = histogram.scale.n_classes
    cdef double* left = <double*>reserve_bytes(
        &scanner.scratch.bound_tables, (n_classes + 1) * sizeof(double)
    )
    cdef double bound = 0, unit = make_decoder(scanner, histogram).high_unit
    cdef int64_t total = 0
    cdef int missing_go_left
    for k in range(0 if n_classes else histogram.n_values):
        total += sums[k].high
    for missing_go_left in range(1 + (column.n_known < column.n_entries)):
        if n_classes:
            for k in range(n_classes + 1):
                left[k] = missing_go_left * get_class_counts(histogram, last_bin)[k]
            bound = max(bound, bound_class_histogram(scanner, histogram, scan_range, left))
        else:
            bound = max(bound, unit * bound_fixed_point_gain(
                histogram, scan_range, total,
                sums[last_bin] if missing_go_left else FixedPointSum(0, 0),
            ) * unit)
    return bound * (1 + 1e-9)
