# Partition a node's columns between two children, stably and without branching on a row's child.
#
# `position_map[position]` is the row's position in its child times two, plus 1 if that is the
# copied child. An output array needs a capacity of one entry more than it receives, and the output
# of the in-place child may alias the input.

from libc.stdint cimport int32_t
from libc.string cimport memcpy

from sapwood._common.cancellation cimport is_cancelled
from sapwood._common.memory cimport unlikely
from sapwood._training.histogram cimport HistogramPartition, partition_histogram
from sapwood._training.node cimport (
    NodeColumn, SortedEntry, count_runs, has_distinct_values, is_histogram,
)


cdef struct ChildCounts:
    int32_t in_place_child
    int32_t copied_child


cdef struct Partition:
    const NodeColumn* sources
    Py_ssize_t n_sources
    const SortedEntry* position_map
    SortedEntry* rank_bitmap  # Scratch for the SIMD kernels: half a byte for each row.
    NodeColumn* in_place_columns
    NodeColumn* copied_columns
    SortedEntry* discarded_entries  # If not NULL, the in-place output; `sources` stay unmodified.
    SortedEntry* copied_entries
    bint copies_back  # Whether `copied_entries` is scratch, to be appended to the in-place entries.
    int32_t alignment_mask  # A copied column's capacity is a multiple of this plus 1.
    ChildCounts n_rows
    ChildCounts max_columns
    const HistogramPartition* histogram_partition
    const unsigned char* cancel_flag


# Partition entries of which the first starts a run. Add to `n_runs`, and return the number copied.
ctypedef int32_t (*PartitionEntries)(
    const SortedEntry* entries, int32_t n_entries, bint are_distinct, const Partition* partition,
    SortedEntry* in_place, SortedEntry* copied, ChildCounts* n_runs,
) noexcept nogil


cdef inline int32_t partition_entries(
    const SortedEntry* entries, int32_t n_entries, bint are_distinct, const Partition* partition,
    SortedEntry* in_place, SortedEntry* copied, ChildCounts* n_runs,
) noexcept nogil:
    """Write each entry to both outputs, and advance one of them."""
    cdef const SortedEntry* position_map = partition.position_map
    cdef Py_ssize_t i, n_copied = 0
    cdef SortedEntry mapped, run_bit, in_place_run_bit = 0, copied_run_bit = 0
    if are_distinct:
        for i in range(n_entries):
            mapped = position_map[entries[i] >> 1]
            in_place[i - n_copied] = copied[n_copied] = mapped | 1
            n_copied += mapped & 1
        n_runs.in_place_child += n_entries - n_copied
        n_runs.copied_child += n_copied
        return n_copied
    # An entry starts a run in its child if any run has started since the child's previous entry.
    for i in range(n_entries):
        run_bit = entries[i] & 1
        mapped = position_map[entries[i] >> 1]
        in_place_run_bit |= run_bit
        copied_run_bit |= run_bit
        in_place[i - n_copied] = mapped + in_place_run_bit
        copied[n_copied] = mapped - 1 + copied_run_bit
        in_place_run_bit &= mapped
        copied_run_bit &= ~mapped
        n_copied += mapped & 1
    n_runs.in_place_child += count_runs(in_place, n_entries - n_copied)
    n_runs.copied_child += count_runs(copied, n_copied)
    return n_copied


cdef inline SortedEntry* partition_histogram_column(
    const Partition* partition, NodeColumn source, SortedEntry* output, ChildCounts* n_columns
) noexcept nogil:
    """Append the children's columns of `source`, and return the next copied column's `output`."""
    cdef NodeColumn in_place = source, copied = source
    in_place.n_entries = partition.n_rows.in_place_child
    copied.n_entries, copied.entries = partition.n_rows.copied_child, NULL
    if n_columns.in_place_child >= partition.max_columns.in_place_child:
        in_place.entries = NULL
    if n_columns.copied_child < partition.max_columns.copied_child:
        copied.entries = source.entries + in_place.n_entries if partition.copies_back else output
        if not partition.copies_back:
            output += (copied.n_entries + partition.alignment_mask) & ~partition.alignment_mask
    partition_histogram(partition.histogram_partition, &source, &in_place, &copied)
    if in_place.entries != NULL and has_distinct_values(&in_place, in_place.n_entries):
        partition.in_place_columns[n_columns.in_place_child] = in_place
        n_columns.in_place_child += 1
    if copied.entries != NULL and has_distinct_values(&copied, copied.n_entries):
        partition.copied_columns[n_columns.copied_child] = copied
        n_columns.copied_child += 1
    return output


cdef inline ChildCounts partition_columns(
    const Partition* task, PartitionEntries kernel
) noexcept nogil:
    """Store each child's non-constant columns, and return their numbers."""
    cdef Partition partition = task[0]
    cdef ChildCounts n_runs, n_columns = ChildCounts(0, 0)
    cdef NodeColumn source, child
    cdef SortedEntry* in_place
    cdef SortedEntry* copied = partition.copied_entries
    cdef int32_t start, end, n_copied, n_negative, n_known
    cdef bint are_distinct
    cdef Py_ssize_t i
    for i in range(partition.n_sources):
        if (
            n_columns.in_place_child >= partition.max_columns.in_place_child
            and n_columns.copied_child >= partition.max_columns.copied_child
        ):
            break
        source = partition.sources[i]
        if source.n_entries > 4096 and is_cancelled(partition.cancel_flag):
            break
        if unlikely(is_histogram(&source)):
            copied = partition_histogram_column(task, source, copied, &n_columns)
            continue
        in_place = partition.discarded_entries if partition.discarded_entries else source.entries
        are_distinct = source.n_runs - (source.n_known < source.n_entries) == source.n_known
        n_runs.in_place_child = n_runs.copied_child = 0
        start = n_copied = n_negative = n_known = 0
        if source.n_known == source.n_entries and source.n_negative == 0:
            start = source.n_entries
            n_copied = n_known = kernel(
                source.entries, start, are_distinct, &partition, in_place, copied, &n_runs
            )
        while start < source.n_entries:  # The negative values, the other known ones, the missing.
            end = source.n_known if start < source.n_known else source.n_entries
            end = source.n_negative if start < source.n_negative else end
            n_copied += kernel(
                source.entries + start, end - start, are_distinct and end <= source.n_known,
                &partition, in_place + start - n_copied, copied + n_copied, &n_runs,
            )
            n_negative = n_copied if end == source.n_negative else n_negative
            n_known = n_copied if end <= source.n_known else n_known
            start = end
        if n_columns.in_place_child < partition.max_columns.in_place_child:
            child = NodeColumn(
                in_place, source.feature, source.n_entries - n_copied, source.n_known - n_known,
                source.n_negative - n_negative, n_runs.in_place_child, source.layout,
                source.is_categorical,
            )
            partition.in_place_columns[n_columns.in_place_child] = child
            n_columns.in_place_child += has_distinct_values(&child, partition.n_rows.in_place_child)
        if n_columns.copied_child < partition.max_columns.copied_child:
            child = NodeColumn(
                copied, source.feature, n_copied, n_known, n_negative, n_runs.copied_child,
                source.layout, source.is_categorical,
            )
            if partition.copies_back:
                child.entries = in_place + source.n_entries - n_copied
                memcpy(child.entries, copied, n_copied * sizeof(SortedEntry))
            else:
                copied += (n_copied + partition.alignment_mask) & ~partition.alignment_mask
            partition.copied_columns[n_columns.copied_child] = child
            n_columns.copied_child += has_distinct_values(&child, partition.n_rows.copied_child)
    return n_columns
