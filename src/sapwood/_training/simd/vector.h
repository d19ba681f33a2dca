/* Select the implementation of the vector interface that `vector.pxd` declares.

   A header for another instruction set defines the same names, and is selected with
   -DSAPWOOD_VECTOR_HEADER='"vector_avx2.h"'. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "vector_lanes.h"

/* Vectors stay in registers only if every operation is inlined. */
#define VECTOR_INLINE static inline __attribute__((always_inline))

#ifndef SAPWOOD_VECTOR_HEADER
#define SAPWOOD_VECTOR_HEADER "vector_avx512.h"
#endif
#include SAPWOOD_VECTOR_HEADER

#if RECIPROCAL_BITS < 11
#error "gain_bounds.pxd requires a relative error of at most 2**-11 in approximate_reciprocal."
#endif
