cdef class RowEncoder:
    cdef list readers
    cdef list is_tested
    cdef tuple names
    cdef object schema
    cdef str estimator_name
    cdef readonly Py_ssize_t n_features

    cdef int encode_into(self, row, double* out) except -1
    cpdef list get_values(self, row)
