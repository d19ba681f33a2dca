# The histogram layout, for a column whose rows far outnumber its distinct values (bench: real).
#
# In place of sorted entries, the column's memory holds a `Histogram`, then the target sums of each
# bin, then the bin of each row by position. A scan reads only the sums. A partition sums the
# smaller child's rows and subtracts the result from the parent, which is exact because the sums are
# integers. A column is converted to the sorted layout once all this no longer fits in its memory.

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from sapwood._common.buffers cimport ByteBuffer
from sapwood._training.counting_sort cimport DistinctValues
from sapwood._training.node cimport NodeColumn, NodeRow, OpenNode

cdef enum:
    MIN_HISTOGRAM_ROWS = 256  # Fewer rows are partitioned faster as sorted entries.


cdef struct FixedPointScale:
    # Class labels are counted. Regression targets are multiplied by `factor` and truncated.
    double factor
    int32_t n_classes
    int16_t n_low_bits
    int16_t n_count_bits


cdef struct Histogram:
    const uint32_t* representative_rows  # By bin: a table row that has its value.
    FixedPointScale scale
    int32_t n_values  # The number of bins: the distinct values of the feature in the whole table.
    bint has_missing  # If so, missing values have the last bin.


cdef struct FixedPointSum:
    # A bin for regression. One for classes is 32-bit counts: of all its rows, then of each class.
    int64_t high
    uint64_t low  # The sum of the low bits, shifted above the row count.


# Stably partition `row_bins`, and return how many go to `copied_child`.
ctypedef Py_ssize_t (*PartitionBins)(
    const uint16_t* row_bins, Py_ssize_t n_rows, const uint8_t* branch_indices, int copied_branch,
    uint16_t* in_place_child, uint16_t* copied_child,
) noexcept nogil


cdef struct HistogramPartition:
    const uint8_t* branch_indices
    int copied_branch
    const NodeRow* copied_rows
    PartitionBins partition_bins  # For multiples of N_SHORT_LANES rows; NULL without SIMD kernels.
    char* scratch  # Four bytes for each row of the node, plus 128.
    bint preserves_parent


cdef FixedPointScale make_fixed_point_scale(double max_magnitude, Py_ssize_t n_rows) noexcept nogil

# Build a root column from the `value_ids` of the table's rows. It is a histogram if `targets` is
# not NULL and it fits. `row_positions` is NULL for the identity. `value_ids` needs a capacity of
# twice the row count, and `representative_rows` of one row for each distinct value.
cdef void build_counted_column(
    NodeColumn* column, const DistinctValues* distinct_values, uint16_t* value_ids,
    const uint32_t* row_positions, const void* targets, FixedPointScale scale,
    uint32_t* representative_rows,
) noexcept nogil

# Fill the children's columns. Each has its row count set, and `entries` is NULL if it is unneeded.
cdef void partition_histogram(
    const HistogramPartition* partition, const NodeColumn* source, NodeColumn* in_place_child,
    NodeColumn* copied_child,
) noexcept nogil

# Convert the histograms that are invalid or too imprecise for `node`; return how many remain.
cdef Py_ssize_t convert_histograms_to_sorted(
    const OpenNode* node, ByteBuffer* scratch
) except -1 nogil


cdef inline Histogram* get_histogram(const NodeColumn* column) noexcept nogil:
    return <Histogram*>((<size_t>column.entries + 15) & ~(<size_t>15))


cdef inline size_t get_sums_size(const Histogram* histogram) noexcept nogil:
    cdef size_t n_classes = histogram.scale.n_classes
    return histogram.n_values * (4 * (n_classes + 1) if n_classes else sizeof(FixedPointSum))


cdef inline FixedPointSum* get_bin_sums(const Histogram* histogram) noexcept nogil:
    return <FixedPointSum*>(histogram + 1)


cdef inline uint32_t* get_class_counts(
    const Histogram* histogram, Py_ssize_t bin_index
) noexcept nogil:
    return <uint32_t*>(histogram + 1) + bin_index * (histogram.scale.n_classes + 1)


cdef inline uint16_t* get_row_bins(const Histogram* histogram) noexcept nogil:
    return <uint16_t*>(<char*>(histogram + 1) + get_sums_size(histogram))


cdef inline int64_t decode_count(FixedPointSum total, FixedPointScale scale) noexcept nogil:
    return total.low & ((<uint64_t>1 << scale.n_count_bits) - 1)


cdef inline int32_t get_bin_count(const Histogram* histogram, Py_ssize_t bin_index) noexcept nogil:
    if histogram.scale.n_classes:
        return get_class_counts(histogram, bin_index)[0]
    return <int32_t>decode_count(get_bin_sums(histogram)[bin_index], histogram.scale)


cdef inline Py_ssize_t find_bin(const Histogram* histogram, Py_ssize_t rank) noexcept nogil:
    """Return the bin of the row that has `rank` rows before it in order of value."""
    cdef Py_ssize_t bin_index = 0
    while (rank := rank - get_bin_count(histogram, bin_index)) >= 0:
        bin_index += 1
    return bin_index
