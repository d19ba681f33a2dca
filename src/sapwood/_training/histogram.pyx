"""Build and partition histogram columns, and convert them to the sorted layout."""

from libc.math cimport frexp, ldexp, sqrt
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from sapwood._common.buffers cimport ByteBuffer, reserve_bytes
from sapwood._training.counting_sort cimport DistinctValues, sort_by_counting
from sapwood._training.node cimport (
    HISTOGRAM_LAYOUT, SORTED_LAYOUT, NodeColumn, NodeRow, OpenNode, count_runs, is_histogram,
    set_layout,
)
from sapwood._training.simd.lanes cimport N_SHORT_LANES

cdef enum:
    # With this many bits for a standard deviation, a gain is within a tenth of the tie tolerance.
    MIN_PRECISION_BITS = 44


cdef FixedPointScale make_fixed_point_scale(double max_magnitude, Py_ssize_t n_rows) noexcept nogil:
    """Use as many bits for a target as let two words hold the sum and the count of `n_rows`."""
    cdef int exponent, n_count_bits
    frexp(max_magnitude, &exponent)
    frexp(n_rows, &n_count_bits)
    cdef int n_low_bits = min(n_count_bits - 1, 64 - 2 * n_count_bits)
    cdef double factor = ldexp(1, 63 - n_count_bits + n_low_bits - exponent)
    return FixedPointScale(factor, 0, <int16_t>n_low_bits, <int16_t>n_count_bits)


cdef inline void add_targets(
    Histogram* histogram, const uint16_t* bins, const char* targets, size_t stride,
    Py_ssize_t n_rows,
) noexcept nogil:
    """Add up to four rows. Converting all their targets first is faster."""
    cdef FixedPointScale scale = histogram.scale
    cdef uint64_t low_mask = (<uint64_t>1 << scale.n_low_bits) - 1
    cdef uint64_t low_unit = <uint64_t>1 << scale.n_count_bits
    cdef int64_t[4] integers
    cdef FixedPointSum* total
    cdef Py_ssize_t i
    for i in range(n_rows):
        integers[i] = <int64_t>((<const double*>(targets + i * stride))[0] * scale.factor)
    for i in range(n_rows):
        total = &get_bin_sums(histogram)[bins[i]]
        total.high += integers[i] >> scale.n_low_bits
        total.low += (integers[i] & low_mask) * low_unit + 1


cdef inline void build_histogram(
    Histogram* histogram, const uint16_t* bins, const void* first_target, size_t stride,
    Py_ssize_t n_rows,
) noexcept nogil:
    """Store the sums of `n_rows` rows, whose targets are `stride` bytes apart."""
    cdef const char* targets = <const char*>first_target
    cdef uint32_t* counts = get_class_counts(histogram, 0)
    cdef Py_ssize_t i, j, row, n_counts = histogram.scale.n_classes + 1, quarter = n_rows >> 2
    cdef uint32_t row_count
    memset(get_bin_sums(histogram), 0, get_sums_size(histogram))
    if n_counts == 1:
        for i in range(quarter):
            add_targets(histogram, bins + 4 * i, targets + 4 * i * stride, stride, 4)
        row = 4 * quarter
        add_targets(histogram, bins + row, targets + row * stride, stride, n_rows & 3)
        return
    for i in range(quarter):  # Distant rows differ in class, so their increments are independent.
        for j in range(4):
            row = j * quarter + i
            counts[bins[row] * n_counts + 1 + (<const int32_t*>(targets + row * stride))[0]] += 1
    for row in range(4 * quarter, n_rows):
        counts[bins[row] * n_counts + 1 + (<const int32_t*>(targets + row * stride))[0]] += 1
    for i in range(histogram.n_values):
        row_count = 0
        for j in range(1, n_counts):
            row_count += counts[i * n_counts + j]
        counts[i * n_counts] = row_count


cdef void subtract_histogram(Histogram* parent, const Histogram* child) noexcept nogil:
    """Subtract `child` from `parent` in place, which leaves the sibling's histogram."""
    cdef FixedPointSum* sums = get_bin_sums(parent)
    cdef uint32_t* counts = get_class_counts(parent, 0)
    cdef const uint32_t* child_counts = get_class_counts(child, 0)
    cdef Py_ssize_t i
    if parent.scale.n_classes:
        for i in range(<Py_ssize_t>get_sums_size(parent) // 4):
            counts[i] -= child_counts[i]
    else:
        for i in range(parent.n_values):
            sums[i].high -= get_bin_sums(child)[i].high
            sums[i].low -= get_bin_sums(child)[i].low


cdef inline bint fits_in_column(const Histogram* histogram, Py_ssize_t n_rows) noexcept nogil:
    cdef size_t n_free_bytes = 2 * n_rows  # An entry takes four bytes, and a bin index two.
    return n_rows >= MIN_HISTOGRAM_ROWS and (
        12 + sizeof(Histogram) + get_sums_size(histogram) <= n_free_bytes  # 12 for alignment.
    )


cdef void build_sorted_column(
    NodeColumn* column, Histogram histogram, const uint16_t* bins
) noexcept nogil:
    """Sort the rows of `column` by `bins`, which must not overlap its memory."""
    cdef Py_ssize_t last_bin_start = sort_by_counting(
        bins, column.n_entries, histogram.n_values, column.entries
    )
    column.n_known = <int32_t>last_bin_start if histogram.has_missing else column.n_entries
    column.n_runs = count_runs(column.entries, column.n_entries)
    set_layout(column, SORTED_LAYOUT)


cdef void finalize_histogram_column(NodeColumn* column) noexcept nogil:
    """Set the counts and layout of a column whose memory holds a histogram."""
    cdef const Histogram* histogram = get_histogram(column)
    cdef Py_ssize_t bin_index
    cdef int32_t n_runs = 0, n_last = get_bin_count(histogram, histogram.n_values - 1)
    for bin_index in range(histogram.n_values):
        n_runs += get_bin_count(histogram, bin_index) > 0
    column.n_known, column.n_runs = column.n_entries - histogram.has_missing * n_last, n_runs
    set_layout(column, HISTOGRAM_LAYOUT)


cdef void build_counted_column(
    NodeColumn* column, const DistinctValues* distinct_values, uint16_t* value_ids,
    const uint32_t* row_positions, const void* targets, FixedPointScale scale,
    uint32_t* representative_rows,
) noexcept nogil:
    cdef Histogram header
    header.representative_rows, header.scale = representative_rows, scale
    header.n_values, header.has_missing = distinct_values.n_values, distinct_values.has_missing
    cdef Py_ssize_t i, n_rows = column.n_entries
    cdef bint uses_histogram = targets != NULL and fits_in_column(&header, n_rows)
    cdef Histogram* histogram = get_histogram(column)
    cdef uint16_t* bins_by_position = value_ids + n_rows
    if uses_histogram:
        histogram[0] = header
        bins_by_position = get_row_bins(histogram)
    cdef uint16_t* bins_by_row = bins_by_position if row_positions == NULL else value_ids
    for i in range(n_rows):
        bins_by_row[i] = distinct_values.ranks[value_ids[i]]
    for i in range(0 if row_positions == NULL else n_rows):
        bins_by_position[row_positions[i]] = bins_by_row[i]
    if not uses_histogram:
        build_sorted_column(column, header, bins_by_position)
        return
    for i in range(distinct_values.n_values):
        representative_rows[distinct_values.ranks[i]] = distinct_values.first_rows[i]
    build_histogram(histogram, bins_by_row, targets, 4 if scale.n_classes else 8, n_rows)
    finalize_histogram_column(column)


cdef void partition_bins(
    const HistogramPartition* partition, const uint16_t* bins, Py_ssize_t n_rows,
    uint16_t* in_place_child, uint16_t* copied_child,
) noexcept nogil:
    cdef const uint8_t* branch_indices = partition.branch_indices
    cdef Py_ssize_t i, n_copied = 0
    cdef Py_ssize_t start = 0 if partition.partition_bins == NULL else n_rows & -N_SHORT_LANES
    cdef uint8_t copied_branch = partition.copied_branch
    cdef uint16_t bin_index
    if start:
        n_copied = partition.partition_bins(
            bins, start, branch_indices, copied_branch, in_place_child, copied_child
        )
    for i in range(start, n_rows):
        bin_index = bins[i]
        in_place_child[i - n_copied] = copied_child[n_copied] = bin_index
        n_copied += branch_indices[i] == copied_branch


cdef void partition_histogram(
    const HistogramPartition* partition, const NodeColumn* source, NodeColumn* in_place_child,
    NodeColumn* copied_child,
) noexcept nogil:
    cdef Histogram* parent = get_histogram(source)
    cdef Histogram* copied = <Histogram*>partition.scratch
    copied[0] = parent[0]
    cdef uint16_t* copied_bins = get_row_bins(copied)
    cdef uint16_t* in_place_bins = copied_bins + copied_child.n_entries + N_SHORT_LANES
    cdef bint is_in_place_histogram = (
        not partition.preserves_parent and fits_in_column(parent, in_place_child.n_entries)
    )
    cdef bint is_copied_histogram = (
        copied_child.entries != NULL and fits_in_column(parent, copied_child.n_entries)
    )
    if is_in_place_histogram:
        in_place_bins = get_row_bins(parent)
    partition_bins(partition, get_row_bins(parent), source.n_entries, in_place_bins, copied_bins)
    is_in_place_histogram &= in_place_child.entries != NULL
    cdef const NodeRow* rows = partition.copied_rows
    if is_in_place_histogram or is_copied_histogram:
        build_histogram(
            copied, copied_bins,
            <const void*>&rows.label if copied.scale.n_classes else <const void*>&rows.target,
            sizeof(NodeRow), copied_child.n_entries,
        )
    if is_in_place_histogram:
        subtract_histogram(parent, copied)
        finalize_histogram_column(in_place_child)
    elif in_place_child.entries != NULL:
        build_sorted_column(in_place_child, copied[0], in_place_bins)
    if is_copied_histogram:
        memcpy(
            get_histogram(copied_child), copied,
            <char*>(copied_bins + copied_child.n_entries) - partition.scratch,
        )
        finalize_histogram_column(copied_child)
    elif copied_child.entries != NULL:
        build_sorted_column(copied_child, copied[0], copied_bins)


cdef Py_ssize_t convert_histograms_to_sorted(
    const OpenNode* node, ByteBuffer* scratch
) except -1 nogil:
    cdef double min_factor = ldexp(1, MIN_PRECISION_BITS) / sqrt(node.record.impurity)
    cdef size_t n_bytes = node.n_rows * sizeof(uint16_t)
    cdef Py_ssize_t i, n_histograms = 0
    cdef const Histogram* histogram
    cdef void* bins
    for i in range(node.n_columns):
        if not is_histogram(&node.columns[i]):
            continue
        histogram = get_histogram(&node.columns[i])
        if node.weights == NULL and (
            histogram.scale.n_classes or histogram.scale.factor >= min_factor
        ):
            n_histograms += 1
        else:
            bins = memcpy(reserve_bytes(scratch, n_bytes), get_row_bins(histogram), n_bytes)
            build_sorted_column(&node.columns[i], histogram[0], <const uint16_t*>bins)
    return n_histograms
