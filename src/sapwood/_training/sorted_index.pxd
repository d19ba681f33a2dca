from libc.stdint cimport uint32_t

from sapwood._data.table cimport Table
from sapwood._training.histogram cimport FixedPointScale
from sapwood._training.node cimport NodeColumn


cdef class SortedIndex:
    cdef readonly Table table
    cdef NodeColumn* columns  # By feature.
    cdef const uint32_t* row_indices  # By position; NULL if positions equal row indices.
    cdef const uint32_t* positions  # The inverse permutation.
    cdef readonly object order  # The array behind `row_indices`, or None.
    cdef object labels, entry_array, keep_alive
    cdef object targets  # The values that histograms sum, or None.
    cdef FixedPointScale scale
    cdef uint32_t* representative_rows  # By feature and bin, for histograms.
    cdef unsigned char* is_rounded  # By feature: whether some value is inexact in float32.
    cdef readonly bint is_consumed  # Whether a grower has partitioned the entries in place.
