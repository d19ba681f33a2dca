# Splits on levels as lookup tables by level code, which route a row without a search or a jump.

from libc.stdint cimport INT32_MAX, int32_t, uint8_t, uint32_t
from libc.string cimport memset

from sapwood._common.buffers cimport ByteBuffer, append_bytes
from sapwood._model.routing cimport SplitCondition

cdef enum:
    NOT_IN_LOOKUP = 255  # In place of a branch: `select_branch` must decide.


cdef struct LevelLookup:
    # A node's range of a shared buffer: the branch of each code, then that of any other value.
    # The buffer begins with the bytes 0 to 255, which the nodes with `n_codes == 0` point into.
    uint32_t start
    int32_t n_codes


cdef inline int build_level_lookup(
    ByteBuffer* buffer, const SplitCondition* condition, int default_branch, LevelLookup* lookup
) except -1 nogil:
    """Append the table of `condition` to `buffer`, unless its codes are too sparse for one."""
    cdef int32_t i, branch, n_codes = 0
    if condition.n_levels and buffer.size < INT32_MAX:
        n_codes = condition.codes[condition.n_levels - 1]
        n_codes = n_codes + 1 if n_codes // 16 < 8 + condition.n_levels else 0
    if condition.n_levels and not n_codes or not 0 <= default_branch < NOT_IN_LOOKUP:
        default_branch = NOT_IN_LOOKUP
    lookup[0] = LevelLookup(<uint32_t>buffer.size if n_codes else default_branch, n_codes)
    if n_codes:
        memset(append_bytes(buffer, n_codes + 1), default_branch, n_codes + 1)
        for i in range(condition.n_levels):
            branch = min(condition.branches[i], <int>NOT_IN_LOOKUP)
            buffer.data[lookup.start + condition.codes[i]] = <char>branch
    return 0


cdef inline uint8_t look_up_branch(const char* data, LevelLookup lookup, double x) noexcept nogil:
    cdef double n_codes = lookup.n_codes
    x = x if x < n_codes else n_codes
    x = x if x >= 0 else n_codes
    return data[lookup.start + <size_t><int32_t>x]
