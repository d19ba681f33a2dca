from sapwood._common.buffers cimport ByteBuffer
from sapwood._training.node cimport NodeRecord, SplitCandidate
from sapwood._training.policies.split_policies cimport SplitPolicy
from sapwood._training.workspace cimport NodePartition, Workspace


cdef class Worker:
    cdef Workspace workspace
    cdef readonly SplitPolicy policy
    cdef object keep_alive, root_arrays, arena_chunks
    cdef NodeRecord* root
    cdef ByteBuffer stack  # Of OpenNode.
    cdef SplitCandidate* candidates
    cdef NodePartition partition
    cdef int max_subtree_rows  # The limit on a small subtree's rows; 0 if there are to be none.
