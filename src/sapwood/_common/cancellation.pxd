# Long kernels poll a flag that another thread sets after Ctrl-C or a failed task.

from libc.stdint cimport uint8_t


cdef inline bint is_cancelled(const uint8_t* cancel_flag) noexcept nogil:
    return (<const volatile uint8_t*>cancel_flag)[0]
