"""Assign codes to the distinct values of an array by hashing, in order of first occurrence."""

# 2**64 over the golden ratio (Fibonacci hashing).
cdef uint64_t HASH_MULTIPLIER = 0x9E3779B97F4A7C15

ctypedef fused Word:
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    char  # Selects the generic path, for an item of any other size.


cdef struct Bucket:
    uint64_t key
    int32_t code  # -1 if the bucket is empty.


cdef inline uint64_t compute_key(const Word* item, Py_ssize_t size) noexcept nogil:
    """Return the bits of `item` if it is one word, or else a hash of its `size` bytes."""
    cdef uint64_t key = 0, word
    cdef Py_ssize_t start = 0
    if Word is not char:
        return item[0]
    else:
        while start + 8 <= size:
            memcpy(&word, item + start, 8)
            key = ((key ^ word) * HASH_MULTIPLIER) ^ (key >> 29)
            start += 8
        while start < size:
            key = (key ^ <uint8_t>item[start]) * HASH_MULTIPLIER
            start += 1
        return key


cdef inline size_t hash_key(uint64_t key, int n_bits) noexcept nogil:
    return ((key ^ (key >> 32)) * HASH_MULTIPLIER) >> (64 - n_bits)


cdef Bucket* rehash(const Bucket* old_buckets, size_t n_old_buckets, int n_bits) except NULL nogil:
    cdef size_t i, index, mask = (<size_t>1 << n_bits) - 1
    cdef Bucket* buckets = <Bucket*>allocate((mask + 1) * sizeof(Bucket))
    memset(buckets, -1, (mask + 1) * sizeof(Bucket))
    for i in range(n_old_buckets):
        if old_buckets[i].code >= 0:
            index = hash_key(old_buckets[i].key, n_bits)
            while buckets[index].code >= 0:
                index = (index + 1) & mask
            buckets[index] = old_buckets[i]
    return buckets


cdef Py_ssize_t factorize_items(
    const Word* items, Py_ssize_t size, Py_ssize_t n_rows, Py_ssize_t limit,
    int32_t* codes, Py_ssize_t* first_rows,
) except -1 nogil:
    cdef const char* data = <const char*>items
    cdef int n_bits = 8
    cdef size_t index, mask = (1 << n_bits) - 1
    cdef Bucket* buckets = rehash(NULL, 0, n_bits)
    cdef Bucket* new_buckets
    cdef Py_ssize_t row, n_codes = 0
    cdef uint64_t key
    cdef int32_t code
    try:
        for row in range(n_rows):
            key = compute_key(<const Word*>(data + row * size), size)
            index = hash_key(key, n_bits)
            while True:
                code = buckets[index].code
                if code < 0 or buckets[index].key == key and (
                    Word is not char
                    or memcmp(data + row * size, data + first_rows[code] * size, size) == 0
                ):
                    break
                index = (index + 1) & mask
            if unlikely(code < 0):
                code = <int32_t>n_codes
                buckets[index], first_rows[code] = Bucket(key, code), row
                n_codes += 1
                if n_codes > limit:
                    break
                if <size_t>n_codes * 4 > mask:
                    new_buckets = rehash(buckets, mask + 1, n_bits + 1)
                    free(buckets)
                    buckets, n_bits, mask = new_buckets, n_bits + 1, 2 * mask + 1
            codes[row] = code
    finally:
        free(buckets)
    return n_codes


cdef Py_ssize_t factorize_objects(
    values, Py_ssize_t limit, int32_t* codes, Py_ssize_t* first_rows
) except -1:
    cdef dict code_by_value = {}
    cdef PyObject* existing_code
    cdef Py_ssize_t row, n_codes = 0
    for row, value in enumerate(values):
        if isinstance(value, float) and value != value:
            value = None  # Each NaN object would otherwise be a distinct key.
        existing_code = PyDict_GetItemWithError(code_by_value, value)
        if existing_code != NULL:
            codes[row] = <object>existing_code
            continue
        code_by_value[value], codes[row], first_rows[n_codes] = n_codes, n_codes, row
        n_codes += 1
        if n_codes > limit:
            break
    return n_codes


def factorize_array(values, Py_ssize_t limit):
    """Return a code for each item of a 1-D array, and the first row that has each code.

    Objects are compared by equality, and other values bitwise. The search stops at
    `limit + 1` distinct values, and the codes are then invalid.
    """
    cdef Py_ssize_t n_codes, n_rows = len(values), size = values.itemsize
    code_array = np.empty(n_rows, np.int32)
    first_row_array = np.empty(min(n_rows, limit + 1), np.intp)
    if n_rows == 0:
        return code_array, first_row_array
    cdef int32_t[::1] code_view = code_array
    cdef Py_ssize_t[::1] first_row_view = first_row_array
    cdef int32_t* codes = &code_view[0]
    cdef Py_ssize_t* first_rows = &first_row_view[0]
    if values.dtype.hasobject:
        return code_array, first_row_array[:factorize_objects(values, limit, codes, first_rows)]
    if not (values.flags.c_contiguous and values.flags.aligned):
        values = values.copy()
    cdef const uint8_t[::1] byte_view = values.view(np.uint8)
    cdef const uint8_t* data = &byte_view[0]
    cdef bint is_aligned = <size_t>data % size == 0  # Strings are aligned only to a character.
    with nogil:
        if size == 1:
            n_codes = factorize_items(data, 1, n_rows, limit, codes, first_rows)
        elif size == 2 and is_aligned:
            n_codes = factorize_items(<const uint16_t*>data, 2, n_rows, limit, codes, first_rows)
        elif size == 4 and is_aligned:
            n_codes = factorize_items(<const uint32_t*>data, 4, n_rows, limit, codes, first_rows)
        elif size == 8 and is_aligned:
            n_codes = factorize_items(<const uint64_t*>data, 8, n_rows, limit, codes, first_rows)
        else:
            n_codes = factorize_items[char](<char*>data, size, n_rows, limit, codes, first_rows)
    return code_array, first_row_array[:n_codes]


def remap_codes(int32_t[::1] codes, const Py_ssize_t[::1] new_codes):
    """Replace, in place, each code from `factorize_array` by its entry in `new_codes`."""
    cdef Py_ssize_t row
    with nogil:
        for row in range(codes.shape[0]):
            codes[row] = <int32_t>new_codes[codes[row]]
