"""Stably partition the rows, sorted entries and histogram bins of a node, a vector at a time.

Rows keep their order, so the position of a row in its child follows from the number of copied rows
before it. A word of `rank_bitmap` holds one bit for each of N_LANES rows, set if it is copied, and
above those the count of earlier copied rows. So the map of 3,000 rows fits in a small table, and
that of millions in cache. The count restarts in each block of 2**BLOCK_BITS rows, and the counts
before the blocks follow the words.
"""

from libc.stdint cimport int32_t, uint8_t, uint16_t

from sapwood._common.memory cimport prefetch
from sapwood._training.column_partition cimport ChildCounts, Partition, partition_columns
from sapwood._training.node cimport NodeRow, SortedEntry
from sapwood._training.simd.lanes cimport (
    ALL_DOUBLE_LANES, ALL_LANES, LOG2_LANES, N_DOUBLE_LANES, N_LANES, N_SHORT_LANES,
)
from sapwood._training.simd.vector cimport (
    IntVector, LongVector, add_ints, and_not_ints, blend_ints, broadcast_int, broadcast_invariant,
    compress_ints, compress_longs, compress_shorts, count_bits, count_bits_by_lane, duplicate_bits,
    expand_ints, get_lane_indices, is_small_table, load_bytes_as_ints, load_ints, load_ints_masked,
    load_longs_masked, lookup_small_table, lookup_table, mask_first_lanes, mask_low_bits,
    match_bytes, or_ints, shift_left_by_lane, shift_right, shift_right_by_lane, store_ints,
    store_ints_masked, store_longs_masked, subtract_ints, subtract_ints_masked, test_bits,
    test_int_signs, test_no_bits,
)

cdef enum:
    BLOCK_BITS = 32 - N_LANES
    MAX_MAPPED_ROWS = 2 * N_LANES  # Up to this, `position_map` is read without a bitmap.


# The compile-time name of each way to look up a row's new position.
cdef struct SmallMap:
    char _
cdef struct SmallBitmap:
    char _
cdef struct LargeBitmap:
    char _
cdef struct BlockedBitmap:
    char _

ctypedef fused PositionSource:
    SmallMap
    SmallBitmap
    LargeBitmap
    BlockedBitmap


cdef struct PartitionCursor:
    SortedEntry* in_place_child
    SortedEntry* copied_child
    unsigned in_place_carry  # Whether a run has started since the child's last entry.
    unsigned copied_carry
    int32_t n_in_place_ties  # Entries that start no run.
    int32_t n_copied_ties
    IntVector one  # These three are constants.
    IntVector lane_mask
    IntVector block_bits


cdef inline int32_t count_rows(const Partition* partition) noexcept nogil:
    return partition.n_rows.in_place_child + partition.n_rows.copied_child


cdef inline Py_ssize_t count_bitmap_words(Py_ssize_t n_rows) noexcept nogil:
    return (n_rows + N_LANES - 1) >> LOG2_LANES


cdef inline void build_rank_bitmap(const Partition* partition, Py_ssize_t n_rows) noexcept nogil:
    cdef SortedEntry* words = partition.rank_bitmap
    cdef SortedEntry* block_counts = words + count_bitmap_words(n_rows)
    cdef Py_ssize_t i, end, block
    cdef unsigned is_copied, n_copied = 0, n_before = 0
    for block in range((n_rows + (1 << BLOCK_BITS) - 1) >> BLOCK_BITS):
        n_before += n_copied
        block_counts[block], n_copied = n_before, 0
        i, end = block << BLOCK_BITS, min((block + 1) << BLOCK_BITS, n_rows)
        while i < end:
            is_copied = test_bits(
                load_ints_masked(mask_first_lanes(n_rows - i), partition.position_map + i),
                broadcast_int(1),
            )
            words[i >> LOG2_LANES] = n_copied << N_LANES | is_copied
            n_copied += count_bits(is_copied)
            i += N_LANES


cdef inline void partition_vector(
    PositionSource* source, PartitionCursor* cursor, const SortedEntry* table, Py_ssize_t size,
    const SortedEntry* address, Py_ssize_t n_remaining, unsigned lanes, bint are_distinct,
    IntVector entries,
) noexcept nogil:
    """Partition `entries`, loaded from `address`. `table` is `position_map` or `rank_bitmap`."""
    cdef IntVector one = cursor.one, positions = shift_right(entries, 1), ranks, words
    cdef unsigned is_copied, in_place_starts, copied_starts
    if PositionSource is SmallMap:
        words = lookup_small_table(table, MAX_MAPPED_ROWS, positions)
        is_copied = test_bits(words, one) & lanes
        positions = and_not_ints(one, words)
    else:
        if PositionSource is SmallBitmap:
            words = lookup_small_table(table, size, shift_right(entries, LOG2_LANES + 1))
        else:
            words = lookup_table(table, size, LOG2_LANES + 1, address, n_remaining, entries)
        # Shift the row's own bit to the sign, which discards the bits of later rows.
        ranks = shift_left_by_lane(
            words, or_ints(and_not_ints(positions, cursor.lane_mask), cursor.block_bits)
        )
        is_copied = test_int_signs(ranks) & lanes
        ranks = add_ints(count_bits_by_lane(ranks), shift_right(words, N_LANES))
        if PositionSource is BlockedBitmap:
            ranks = add_ints(ranks, lookup_table(
                table + size, (size >> (BLOCK_BITS - LOG2_LANES)) + 1, BLOCK_BITS + 1, address,
                n_remaining, entries,
            ))
        positions = subtract_ints_masked(subtract_ints(positions, ranks), is_copied, ranks, one)
        positions = add_ints(positions, positions)
    cdef unsigned is_in_place = lanes ^ is_copied
    cdef unsigned ties = 0 if are_distinct else test_no_bits(lanes, entries, one)
    entries = add_ints(positions, one)
    if ties == 0:
        cursor.in_place_carry = is_copied >> (N_LANES - 1)
        cursor.copied_carry = is_in_place >> (N_LANES - 1)
    else:
        # Addition carries a run start through the other child's lanes to this child's next lane.
        in_place_starts = (~ties & is_copied) + is_copied + cursor.in_place_carry
        copied_starts = (~ties & is_in_place) + is_in_place + cursor.copied_carry
        cursor.in_place_carry = in_place_starts >> N_LANES
        cursor.copied_carry = copied_starts >> N_LANES
        ties &= ~(in_place_starts & is_in_place | copied_starts & is_copied)
        cursor.n_in_place_ties += count_bits(ties & is_in_place)
        cursor.n_copied_ties += count_bits(ties & is_copied)
        entries = blend_ints(ties, entries, positions)
    if PositionSource is not SmallMap and n_remaining > N_LANES:
        # The entries that a full store overwrites have been read already.
        store_ints(cursor.in_place_child, compress_ints(is_in_place, entries))
        if PositionSource is BlockedBitmap:
            prefetch(cursor.copied_child + 128)
    else:
        store_ints_masked(
            cursor.in_place_child, mask_low_bits(ALL_LANES, count_bits(is_in_place)),
            compress_ints(is_in_place, entries),
        )
    store_ints_masked(
        cursor.copied_child, mask_low_bits(ALL_LANES, count_bits(is_copied)),
        compress_ints(is_copied, entries),
    )
    cursor.in_place_child += count_bits(is_in_place)
    cursor.copied_child += count_bits(is_copied)


cdef inline void partition_vectors(
    PositionSource* source, PartitionCursor* cursor, const SortedEntry* entries,
    Py_ssize_t n_entries, bint are_distinct, const SortedEntry* table, Py_ssize_t size,
) noexcept nogil:
    cdef Py_ssize_t i = 0, tail = (n_entries - 1) & -N_LANES
    cdef unsigned lanes = mask_first_lanes(n_entries - tail)
    # Loading the tail first keeps that masked load from stalling on the masked stores.
    cdef IntVector tail_entries = load_ints_masked(lanes, entries + tail)
    while i < tail:  # `max` tells the compiler that another vector follows.
        partition_vector(
            source, cursor, table, size, entries + i, max(n_entries - i, <Py_ssize_t>N_LANES + 1),
            ALL_LANES, are_distinct, load_ints(entries + i),
        )
        i += N_LANES
    partition_vector(
        source, cursor, table, size, entries + tail, n_entries - tail, lanes, are_distinct,
        tail_entries,
    )


cdef inline int32_t partition_entries_simd(
    PositionSource* source, const SortedEntry* entries, int32_t n_entries, bint are_distinct,
    const Partition* partition, SortedEntry* in_place_child, SortedEntry* copied_child,
    ChildCounts* n_runs,
) noexcept nogil:
    cdef PartitionCursor cursor
    cursor.in_place_child, cursor.copied_child = in_place_child, copied_child
    cursor.in_place_carry = cursor.copied_carry = cursor.n_in_place_ties = cursor.n_copied_ties = 0
    cursor.one, cursor.lane_mask = broadcast_invariant(1), broadcast_invariant(N_LANES - 1)
    cursor.block_bits = broadcast_invariant(BLOCK_BITS)
    cdef const SortedEntry* table = (
        partition.position_map if PositionSource is SmallMap else partition.rank_bitmap
    )
    cdef Py_ssize_t size = (count_rows(partition) + N_LANES - 1) >> LOG2_LANES
    if n_entries == 0:
        return 0
    if are_distinct:  # Constant arguments compile to two specialized loops.
        partition_vectors(source, &cursor, entries, n_entries, True, table, size)
    else:
        partition_vectors(source, &cursor, entries, n_entries, False, table, size)
    n_runs.in_place_child += cursor.in_place_child - in_place_child - cursor.n_in_place_ties
    n_runs.copied_child += cursor.copied_child - copied_child - cursor.n_copied_ties
    return <int32_t>(cursor.copied_child - copied_child)


cdef inline int32_t partition_entries_by_map(
    const SortedEntry* entries, int32_t n_entries, bint are_distinct, const Partition* partition,
    SortedEntry* in_place_child, SortedEntry* copied_child, ChildCounts* n_runs,
) noexcept nogil:
    return partition_entries_simd(
        <SmallMap*>NULL, entries, n_entries, are_distinct, partition, in_place_child, copied_child,
        n_runs,
    )


cdef inline int32_t partition_entries_by_bitmap(
    const SortedEntry* entries, int32_t n_entries, bint are_distinct, const Partition* partition,
    SortedEntry* in_place_child, SortedEntry* copied_child, ChildCounts* n_runs,
) noexcept nogil:
    cdef Py_ssize_t n_rows = count_rows(partition)
    if is_small_table(count_bitmap_words(n_rows)):
        return partition_entries_simd(
            <SmallBitmap*>NULL, entries, n_entries, are_distinct, partition, in_place_child,
            copied_child, n_runs,
        )
    if n_rows <= 1 << BLOCK_BITS:
        return partition_entries_simd(
            <LargeBitmap*>NULL, entries, n_entries, are_distinct, partition, in_place_child,
            copied_child, n_runs,
        )
    return partition_entries_simd(
        <BlockedBitmap*>NULL, entries, n_entries, are_distinct, partition, in_place_child,
        copied_child, n_runs,
    )


cdef ChildCounts partition_columns_simd(Partition* partition) noexcept nogil:
    cdef Py_ssize_t n_rows = count_rows(partition)
    if n_rows <= MAX_MAPPED_ROWS:
        return partition_columns(partition, partition_entries_by_map)
    build_rank_bitmap(partition, n_rows)
    return partition_columns(partition, partition_entries_by_bitmap)


cdef inline char* append_longs(char* end, unsigned mask, LongVector longs) noexcept nogil:
    store_longs_masked(
        end, mask_low_bits(ALL_DOUBLE_LANES, count_bits(mask)), compress_longs(mask, longs)
    )
    return end + sizeof(long long) * count_bits(mask)


cdef Py_ssize_t partition_rows_simd(
    NodeRow* rows, Py_ssize_t n_rows, const uint8_t* branch_indices, int copied_branches,
    NodeRow* copied_child, SortedEntry* position_map,
) noexcept nogil:
    cdef IntVector offsets = add_ints(get_lane_indices(), get_lane_indices()), positions
    cdef LongVector row_words
    cdef char* in_place_end = <char*>rows
    cdef char* copied_end = <char*>copied_child
    cdef Py_ssize_t j, i = 0, n_copied = 0, rows_per_vector = N_DOUBLE_LANES // 2
    cdef unsigned lanes, is_copied, is_in_place
    while i < n_rows:
        lanes = mask_first_lanes(n_rows - i)
        for j in range(N_LANES // rows_per_vector):
            prefetch(rows + i + 128 + rows_per_vector * j)
        is_copied = lanes & test_bits(shift_right_by_lane(
            broadcast_int(copied_branches), load_bytes_as_ints(lanes, branch_indices + i)
        ), broadcast_int(1))
        is_in_place = is_copied ^ lanes
        positions = expand_ints(
            offsets, is_in_place, add_ints(offsets, broadcast_int(2 * (i - n_copied)))
        )
        store_ints(position_map + i, expand_ints(
            positions, is_copied, add_ints(offsets, broadcast_int(2 * n_copied + 1))
        ))
        n_copied += count_bits(is_copied)
        # A `NodeRow` takes two lanes of 64 bits.
        is_copied, is_in_place = duplicate_bits(is_copied), duplicate_bits(is_in_place)
        j, i = i, i + N_LANES
        while j < min(i, n_rows):
            row_words = load_longs_masked((is_copied | is_in_place) & ALL_DOUBLE_LANES, rows + j)
            in_place_end = append_longs(in_place_end, is_in_place & ALL_DOUBLE_LANES, row_words)
            copied_end = append_longs(copied_end, is_copied & ALL_DOUBLE_LANES, row_words)
            is_copied >>= N_DOUBLE_LANES
            is_in_place >>= N_DOUBLE_LANES
            j += rows_per_vector
    return n_copied


cdef Py_ssize_t partition_bins_simd(
    const uint16_t* row_bins, Py_ssize_t n_rows, const uint8_t* branch_indices, int copied_branch,
    uint16_t* in_place_child, uint16_t* copied_child,
) noexcept nogil:
    cdef Py_ssize_t i = 0, n_copied = 0
    cdef unsigned is_copied
    cdef IntVector bins
    while i < n_rows:
        is_copied = match_bytes(branch_indices + i, copied_branch)
        bins = load_ints(row_bins + i)
        prefetch(row_bins + i + 1024)
        store_ints(in_place_child + i - n_copied, compress_shorts(~is_copied, bins))
        store_ints(copied_child + n_copied, compress_shorts(is_copied, bins))
        n_copied += count_bits(is_copied)
        i += N_SHORT_LANES
    return n_copied
