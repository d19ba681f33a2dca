# The allocators of one worker thread: an arena for records, and a block pool for open nodes.

from cpython.ref cimport PyObject
from libc.stdlib cimport free

from sapwood._common.memory cimport allocate, unlikely

cdef enum:
    # Blocks of 64 bytes to 128 kB are pooled, since malloc costs as much as splitting a tiny node.
    MIN_BLOCK_BYTES = 64
    N_SIZE_CLASSES = 12


cdef struct Arena:
    # A bump allocator, whose memory lives until the tree is flattened.
    char* next
    size_t n_free_bytes
    size_t n_allocated_bytes
    PyObject* chunks  # A borrowed list of arrays.


cdef struct Block:
    Block* next
    Py_ssize_t size_class  # -1 if the block is too large to be pooled.


cdef struct BlockPool:
    (Block*)[N_SIZE_CLASSES] free_lists


cdef int extend_arena(Arena* arena, size_t n_bytes) except -1 with gil


cdef inline void* allocate_from_arena(Arena* arena, size_t n_bytes) except NULL nogil:
    n_bytes = (n_bytes + 7) & ~(<size_t>7)
    if unlikely(n_bytes >= arena.n_free_bytes):
        extend_arena(arena, n_bytes)
    arena.next += n_bytes
    arena.n_free_bytes -= n_bytes
    return arena.next - n_bytes


cdef inline Block* acquire_block(BlockPool* block_pool, size_t n_bytes) except NULL nogil:
    """Return a block with a capacity of `n_bytes` after its header."""
    cdef Block* block
    cdef Py_ssize_t shift, size_class = 0
    n_bytes += sizeof(Block)
    if n_bytes > <size_t>MIN_BLOCK_BYTES << (N_SIZE_CLASSES - 1):
        block = <Block*>allocate(n_bytes)
        block.size_class = -1
        return block
    for shift in range(N_SIZE_CLASSES):
        size_class += n_bytes > <size_t>MIN_BLOCK_BYTES << shift
    block = block_pool.free_lists[size_class]
    if block == NULL:
        block = <Block*>allocate(<size_t>MIN_BLOCK_BYTES << size_class)
        block.size_class = size_class
    else:
        block_pool.free_lists[size_class] = block.next
    return block


cdef inline void release_block(BlockPool* block_pool, Block* block) noexcept nogil:
    """Return `block`, which may be NULL or come from another thread's pool, to `block_pool`."""
    if block == NULL:
        return
    if block.size_class < 0:
        free(block)
    else:
        block.next = block_pool.free_lists[block.size_class]
        block_pool.free_lists[block.size_class] = block


cdef inline void free_block_pool(BlockPool* block_pool) noexcept nogil:
    cdef Block* block
    cdef Py_ssize_t size_class
    for size_class in range(N_SIZE_CLASSES):
        while block_pool.free_lists[size_class] != NULL:
            block = block_pool.free_lists[size_class]
            block_pool.free_lists[size_class] = block.next
            free(block)
