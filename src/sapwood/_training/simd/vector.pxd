# The vector interface. `vector.h` selects its implementation for one instruction set.
#
# A mask has one bit for each lane, lowest first. Lanes outside `mask` are taken from `other` if
# there is such a parameter, and are otherwise 0; masked loads and stores do not access them.

from libc.stdint cimport uint32_t


cdef extern from "vector.h" nogil:
    enum:
        PREFETCH_DISTANCE  # In 32-bit items of a sequential read.

    ctypedef struct IntVector:  # N_LANES of int32, or N_SHORT_LANES of uint16.
        pass
    ctypedef struct FloatVector:  # N_LANES.
        pass
    ctypedef struct LongVector:  # N_DOUBLE_LANES of int64.
        pass
    ctypedef struct DoubleVector:  # N_DOUBLE_LANES.
        pass

    unsigned mask_first_lanes(Py_ssize_t n_lanes)  # At most N_LANES.
    unsigned mask_low_bits(unsigned bits, unsigned n_bits)
    unsigned duplicate_bits(unsigned mask)  # Bit i becomes bits 2 i and 2 i + 1.
    int count_bits(unsigned bits)
    int find_first_bit(unsigned bits)

    IntVector load_ints(const void* source)
    IntVector load_ints_masked(unsigned mask, const void* source)
    IntVector load_bytes_as_ints(unsigned mask, const void* source)
    void store_ints(void* destination, IntVector a)
    void store_ints_masked(void* destination, unsigned mask, IntVector a)
    IntVector broadcast_int(int value)
    IntVector broadcast_invariant(int value)  # The same, but it stays outside a following loop.
    IntVector broadcast_last_int(IntVector a)
    IntVector broadcast_bit_count(unsigned mask)
    IntVector get_lane_indices()
    IntVector add_ints(IntVector a, IntVector b)
    IntVector subtract_ints(IntVector a, IntVector b)
    IntVector subtract_ints_masked(IntVector other, unsigned mask, IntVector a, IntVector b)
    IntVector or_ints(IntVector a, IntVector b)
    IntVector and_not_ints(IntVector a, IntVector b)  # ~a & b
    IntVector shift_left(IntVector a, unsigned n_bits)
    IntVector shift_right(IntVector a, unsigned n_bits)
    IntVector shift_right_signed(unsigned mask, IntVector a, unsigned n_bits)
    IntVector shift_left_by_lane(IntVector a, IntVector n_bits)
    IntVector shift_right_by_lane(IntVector a, IntVector n_bits)
    IntVector blend_ints(unsigned mask, IntVector other, IntVector a)
    IntVector keep_ints(unsigned mask, IntVector a)
    IntVector compress_ints(unsigned mask, IntVector a)  # Moves the masked lanes to the front.
    IntVector expand_ints(IntVector other, unsigned mask, IntVector a)  # The inverse.
    IntVector prefix_sum_ints(IntVector a)  # Inclusive.
    IntVector count_bits_by_lane(IntVector a)
    IntVector count_earlier_bits(unsigned mask)  # Lane i: the bits of `mask` below bit i.
    IntVector count_earlier_equal(IntVector a)  # Lane i: the lower lanes that equal lane i.
    IntVector count_values(IntVector values, int first)  # Lane i: those equal to first + i < 255.
    unsigned test_bits(IntVector a, IntVector bits)
    unsigned test_no_bits(unsigned mask, IntVector a, IntVector bits)
    unsigned test_int_signs(IntVector a)
    unsigned compare_ints_ge(IntVector a, IntVector b)
    unsigned compare_ints_eq(unsigned mask, IntVector a, IntVector b)
    unsigned compare_unsigned_le(unsigned mask, IntVector a, IntVector b)

    # These index the lanes of `low` and then `high`, by the low bits of `indices`.
    IntVector lookup_ints(IntVector low, IntVector indices, IntVector high)
    LongVector lookup_longs(LongVector low, LongVector indices, LongVector high)
    DoubleVector lookup_doubles(DoubleVector low, LongVector indices, DoubleVector high)
    # These index a table of `size` 32-bit items, and may read two vectors beyond its end.
    bint is_small_table(Py_ssize_t size)  # Whether `lookup_small_table` is the faster one.
    IntVector lookup_small_table(const void* table, Py_ssize_t size, IntVector indices)
    # The indices are `first_keys >> shift`, where `first_keys` was loaded from `keys[:n_keys]`.
    IntVector lookup_table(
        const void* table, Py_ssize_t size, int shift, const uint32_t* keys, Py_ssize_t n_keys,
        IntVector first_keys,
    )

    IntVector compress_shorts(unsigned mask, IntVector a)
    unsigned match_bytes(const void* source, char value)  # Of N_SHORT_LANES bytes.

    LongVector load_longs(const void* source)
    LongVector load_longs_masked(unsigned mask, const void* source)
    void store_longs_masked(void* destination, unsigned mask, LongVector a)
    LongVector broadcast_long(long long value)
    LongVector add_longs(LongVector a, LongVector b)
    LongVector keep_longs(unsigned char mask, LongVector a)
    LongVector compress_longs(unsigned mask, LongVector a)
    unsigned char test_long_bits(LongVector a, LongVector bits)
    unsigned char test_long_signs(LongVector a)

    FloatVector cast_to_floats(IntVector a)  # Reinterprets the bits.
    FloatVector convert_to_floats(IntVector a)
    FloatVector broadcast_float(float value)
    FloatVector broadcast_last_float(FloatVector a)
    FloatVector add_floats(FloatVector a, FloatVector b)
    FloatVector subtract_floats(FloatVector a, FloatVector b)
    FloatVector multiply_floats(FloatVector a, FloatVector b)
    FloatVector multiply_add(FloatVector a, FloatVector b, FloatVector c)  # Fused.
    FloatVector approximate_reciprocal(FloatVector a)  # To the header's RECIPROCAL_BITS.
    FloatVector max_floats(FloatVector a, FloatVector b)  # Each maximum is `b` if either is NaN.
    FloatVector max_floats_masked(FloatVector other, unsigned mask, FloatVector a, FloatVector b)
    FloatVector keep_floats(unsigned mask, FloatVector a)
    FloatVector prefix_sum_floats(FloatVector a)  # Inclusive, with LOG2_LANES roundings.
    FloatVector shift_floats_up(FloatVector a)  # Lane i gets lane i - 1, and lane 0 gets 0.
    FloatVector get_exponents(FloatVector a)  # floor(log2(a)), for a normal a > 0.
    FloatVector get_mantissas(FloatVector a)  # In [1, 2).
    float reduce_max_floats(FloatVector a)

    DoubleVector load_doubles(const double* source)
    void store_doubles(double* destination, DoubleVector a)
    DoubleVector broadcast_double(double value)
    DoubleVector add_doubles(DoubleVector a, DoubleVector b)
    DoubleVector subtract_doubles(DoubleVector a, DoubleVector b)
    DoubleVector multiply_doubles(DoubleVector a, DoubleVector b)
    DoubleVector divide_doubles_masked(
        DoubleVector other, unsigned char mask, DoubleVector a, DoubleVector b
    )
    DoubleVector max_doubles_masked(
        DoubleVector other, unsigned char mask, DoubleVector a, DoubleVector b
    )
    DoubleVector blend_doubles(unsigned char mask, DoubleVector other, DoubleVector a)
    DoubleVector keep_doubles(unsigned char mask, DoubleVector a)
    unsigned char compare_doubles_ge(DoubleVector a, DoubleVector b)  # False for NaN.
    double reduce_add_doubles(DoubleVector a)
    double reduce_max_doubles(DoubleVector a)
