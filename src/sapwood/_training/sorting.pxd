# A stable merge sort, for the few rows that are sorted after the SortedIndex has been built.

from libc.stdint cimport uint32_t


cdef struct KeyIndexPair:
    double value
    uint32_t position


cdef inline KeyIndexPair* sort_pairs(
    KeyIndexPair* pairs, KeyIndexPair* buffer, Py_ssize_t n_pairs
) noexcept nogil:
    """Sort by ascending `value`, and return whichever of `pairs` and `buffer` holds the result."""
    cdef Py_ssize_t i, j, k, start, middle, end, length = 8
    cdef KeyIndexPair pair
    cdef bint takes_right
    for i in range(n_pairs):  # Insertion sort of each 8 pairs.
        pair, j = pairs[i], i
        while j & 7 and pairs[j - 1].value > pair.value:
            pairs[j] = pairs[j - 1]
            j -= 1
        pairs[j] = pair
    while length < n_pairs:
        start = 0
        while start < n_pairs:
            middle, end = min(start + length, n_pairs), min(start + 2 * length, n_pairs)
            i, j, k = start, middle, start
            while i < middle and j < end:
                takes_right = pairs[j].value < pairs[i].value
                buffer[k] = pairs[i + ((j - i) & -<Py_ssize_t>takes_right)]
                i, j, k = i + (not takes_right), j + takes_right, k + 1
            j = i if i < middle else j
            for i in range(end - k):
                buffer[k + i] = pairs[j + i]
            start = end
        pairs, buffer, length = buffer, pairs, 2 * length
    return pairs


cdef inline void write_sorted_entries(
    const KeyIndexPair* pairs, Py_ssize_t n_pairs, uint32_t* entries
) noexcept nogil:
    """Store a SortedEntry for each of the ascending `pairs`."""
    cdef Py_ssize_t i
    for i in range(n_pairs):
        entries[i] = pairs[i].position << 1 | (i == 0 or pairs[i].value != pairs[i - 1].value)
