# Growable memory, used as a stack (`append_bytes`) or as scratch (`reserve_bytes`).
#
# A zeroed ByteBuffer is empty. Growth moves `data`, so keep offsets into it, not pointers.

from libc.stdlib cimport free
from libc.string cimport memcpy

from sapwood._common.memory cimport advise_huge_pages, allocate, unlikely

cdef enum:
    BUFFER_PADDING = 128  # SIMD kernels may access two vectors past the requested size.


cdef struct ByteBuffer:
    char* data
    size_t size
    size_t capacity


cdef inline int grow_buffer(ByteBuffer* buffer, size_t capacity) except -1 nogil:
    """Reallocate `buffer` with `capacity` bytes, preserving its first `size` bytes."""
    if buffer.size == 0:
        free_buffers(buffer, 1)  # Freeing first lowers the peak address space.
    cdef char* data = <char*>allocate(capacity + BUFFER_PADDING)
    advise_huge_pages(data, capacity)
    if buffer.size:
        memcpy(data, buffer.data, buffer.size)
    free(buffer.data)
    buffer.data, buffer.capacity = data, capacity
    return 0


cdef inline void* append_bytes(ByteBuffer* buffer, size_t n_bytes) except NULL nogil:
    """Append `n_bytes` uninitialized bytes, and return a pointer to them."""
    if unlikely(buffer.size + n_bytes >= buffer.capacity):
        grow_buffer(buffer, 2 * (buffer.size + n_bytes) + 256)
    buffer.size += n_bytes
    return buffer.data + buffer.size - n_bytes


cdef inline void* reset_bytes(ByteBuffer* buffer, size_t n_bytes) except NULL nogil:
    """Replace the contents by `n_bytes` uninitialized bytes, and return a pointer to them."""
    buffer.size = 0
    return append_bytes(buffer, n_bytes)


cdef inline void* reserve_bytes(ByteBuffer* buffer, size_t n_bytes) except NULL nogil:
    """Return `data` with a capacity above `n_bytes`. Growth discards the bytes past `size`."""
    if unlikely(n_bytes >= buffer.capacity):
        # Growth by a quarter bounds both the number of reallocations and the unused capacity.
        grow_buffer(buffer, max(n_bytes + 1, buffer.capacity + buffer.capacity // 4, <size_t>4096))
    return buffer.data


cdef inline void free_buffers(ByteBuffer* buffers, size_t n_buffers) noexcept nogil:
    cdef size_t i
    for i in range(n_buffers):
        free(buffers[i].data)
        buffers[i] = ByteBuffer(NULL, 0, 0)
