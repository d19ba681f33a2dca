# `tolerances.py` has the same value for Python code.


cdef inline double get_tie_tolerance() noexcept nogil:
    return 1e-12
