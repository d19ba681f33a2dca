# Find the distinct values of a column that has few, and sort it by counting. That takes a third of
# the time of a comparison sort (bench: real).

from libc.stdint cimport int32_t, uint16_t, uint32_t
from libc.string cimport memcpy, memset

from sapwood._common.memory cimport unlikely
from sapwood._training.node cimport SortedEntry
from sapwood._training.sorting cimport KeyIndexPair, sort_pairs

cdef enum:
    HASH_BITS = 14
    MAX_DISTINCT_VALUES = 2048
    MIN_COUNTING_SORT_ROWS = 4096


cdef struct DistinctValues:
    # A value's id is its index in the order of first appearance.
    uint32_t[1 << HASH_BITS] sort_keys  # An open-addressing hash table; no value has the key 0.
    uint16_t[1 << HASH_BITS] ids
    KeyIndexPair[2 * MAX_DISTINCT_VALUES] pairs  # Sort keys and ids, then the sort's buffer.
    uint32_t[MAX_DISTINCT_VALUES] first_rows  # By id, as are the next two.
    double[MAX_DISTINCT_VALUES] values
    uint16_t[MAX_DISTINCT_VALUES] ranks
    int32_t n_values
    bint has_missing


cdef inline uint32_t make_sort_key(float value) noexcept nogil:
    """Return an integer that has the order of `value`. NaN is last, with all bits set."""
    cdef uint32_t bits
    value += <float>0  # Negative zero becomes zero.
    memcpy(&bits, &value, sizeof(bits))
    bits ^= <uint32_t>(<int32_t>bits >> 31) | 0x80000000U
    return bits | -<uint32_t>(value != value)


cdef inline Py_ssize_t get_max_distinct_values(Py_ssize_t n_rows) noexcept nogil:
    return min(n_rows >> 5, <Py_ssize_t>MAX_DISTINCT_VALUES)


cdef inline bint find_distinct_values(
    DistinctValues* result, const uint32_t* sort_keys, Py_ssize_t n_rows, uint16_t* ids
) noexcept nogil:
    """Store each row's id and each id's rank, or return False if there are too many values."""
    cdef Py_ssize_t i, n_values = 0, max_values = get_max_distinct_values(n_rows)
    cdef uint32_t key, bucket
    memset(result.sort_keys, 0, sizeof(result.sort_keys))
    for i in range(n_rows):
        key = sort_keys[i]
        bucket = (key ^ key >> 15) * 0x9E3779B1U >> (32 - HASH_BITS)
        while unlikely(result.sort_keys[bucket] != key):
            if result.sort_keys[bucket]:
                bucket = (bucket + 1) & ((1 << HASH_BITS) - 1)
            elif n_values == max_values:
                return False
            else:
                result.sort_keys[bucket], result.ids[bucket] = key, <uint16_t>n_values
                result.pairs[n_values] = KeyIndexPair(key, <uint32_t>n_values)
                result.first_rows[n_values] = <uint32_t>i
                n_values += 1
        ids[i] = result.ids[bucket]
    cdef const KeyIndexPair* ascending = sort_pairs(result.pairs, result.pairs + n_values, n_values)
    for i in range(n_values):
        result.ranks[ascending[i].position] = <uint16_t>i
    result.n_values = <int32_t>n_values
    result.has_missing = ascending[n_values - 1].value == 0xFFFFFFFFU
    return True


cdef inline Py_ssize_t sort_by_counting(
    const uint16_t* ranks, Py_ssize_t n_rows, Py_ssize_t n_values, SortedEntry* entries
) noexcept nogil:
    """Store the positions in the order of `ranks`, and return the start of the last rank."""
    # Each quarter of the rows has its own counters, so repeated values do not serialize on one.
    cdef uint32_t[4 * MAX_DISTINCT_VALUES] ends
    cdef uint32_t* end
    cdef uint32_t start = 0, last_start = 0
    cdef Py_ssize_t i, j, quarter = n_rows >> 2
    memset(ends, 0, 4 * n_values * sizeof(uint32_t))
    for i in range(quarter):
        for j in range(4):
            ends[4 * ranks[j * quarter + i] + j] += 1
    for i in range(4 * quarter, n_rows):
        ends[4 * ranks[i] + 3] += 1
    for i in range(4 * n_values):
        ends[i], start = start, start + ends[i]
    for i in range(quarter):
        for j in range(4):
            end = &ends[4 * ranks[j * quarter + i] + j]
            start = end[0]
            end[0], entries[start] = start + 1, <SortedEntry>(j * quarter + i) << 1
    for i in range(4 * quarter, n_rows):
        end = &ends[4 * ranks[i] + 3]
        entries[end[0]] = <SortedEntry>i << 1
        end[0] += 1
    entries[0] |= 1
    for i in range(n_values - 1):
        last_start = ends[4 * i + 3]
        entries[last_start if last_start < n_rows else 0] |= 1
    return last_start
