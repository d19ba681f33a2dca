# Allocation for kernels. A failure raises MemoryError, with or without the GIL.

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdlib cimport malloc

cdef enum:
    CACHE_LINE_BYTES = 64
    PAGE_BYTES = 4096
    MIN_HUGE_PAGE_BYTES = 1 << 22  # NumPy's threshold.


cdef extern from *:
    """
    #if defined(__GNUC__)
    #define sapwood_prefetch(address) __builtin_prefetch(address)
    #else
    #define sapwood_prefetch(address) ((void)0)
    #endif
    #if defined(__linux__)
    #include <sys/mman.h>
    #endif
    #if defined(MADV_HUGEPAGE)
    #define sapwood_madvise_huge(address, n_bytes) ((void)madvise(address, n_bytes, MADV_HUGEPAGE))
    #else
    #define sapwood_madvise_huge(address, n_bytes) ((void)0)
    #endif
    """
    bint unlikely(bint condition) noexcept nogil  # Cython's own macro.
    void prefetch "sapwood_prefetch"(const void* address) noexcept nogil
    void madvise_huge "sapwood_madvise_huge"(void* address, size_t n_bytes) noexcept nogil


cdef inline void* allocate(size_t n_bytes) except NULL nogil:
    cdef void* memory = malloc(n_bytes if n_bytes else 1)
    if memory == NULL:
        with gil:
            raise MemoryError(f"Unable to allocate {n_bytes} bytes.")
    return memory


cdef inline void* align_pointer(const void* pointer, size_t alignment) noexcept nogil:
    """Round `pointer` up to a multiple of `alignment`, which is a power of two."""
    return <void*>((<size_t>pointer + alignment - 1) & ~(alignment - 1))


cdef inline void advise_huge_pages(void* memory, size_t n_bytes) noexcept nogil:
    """Request huge pages for a large allocation on Linux, as NumPy does for its arrays."""
    if n_bytes >= MIN_HUGE_PAGE_BYTES:
        madvise_huge(align_pointer(memory, PAGE_BYTES), n_bytes - PAGE_BYTES)


cdef inline void* get_data_pointer(object array) except? NULL:
    """Return the address of `array`'s first element, or NULL for None. It is a borrowed pointer."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef void* data = view.buf
    PyBuffer_Release(&view)
    return data
