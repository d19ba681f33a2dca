# The lane counts of `vector_lanes.h`. Unlike `vector.pxd`, any module may cimport them.

cdef extern from "vector_lanes.h":
    enum:
        LOG2_LANES
        N_LANES
        N_DOUBLE_LANES
        N_SHORT_LANES
        ALL_LANES
        ALL_DOUBLE_LANES
