"""The slow path of arena allocation. NumPy allocates the chunks, since it requests huge pages."""

from sapwood._common.memory cimport get_data_pointer

import numpy as np


cdef int extend_arena(Arena* arena, size_t n_bytes) except -1 with gil:
    """Start a chunk of more than `n_bytes`. Chunk sizes grow geometrically up to 8 MB."""
    n_bytes = max(n_bytes + 8, min(10 * arena.n_allocated_bytes + (1 << 15), <size_t>1 << 23))
    chunk = np.empty(n_bytes, np.uint8)
    (<list>arena.chunks).append(chunk)
    arena.next, arena.n_free_bytes = <char*>get_data_pointer(chunk), n_bytes
    arena.n_allocated_bytes += n_bytes
    return 0
