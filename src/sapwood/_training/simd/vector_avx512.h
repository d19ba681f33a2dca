/* The vector interface for AVX-512. `vector.pxd` documents each operation. */
#pragma once

#include <immintrin.h>

#define RECIPROCAL_BITS 14 /* The relative error of approximate_reciprocal is below 2**-14. */
#define PREFETCH_DISTANCE 512

typedef __m512i IntVector;
typedef __m512i LongVector;
typedef __m512 FloatVector;
typedef __m512d DoubleVector;

#define mask_low_bits _bzhi_u32
#define count_bits _mm_popcnt_u32
#define find_first_bit _tzcnt_u32
#define duplicate_bits(mask) (3 * _pdep_u32(mask, 0x55555555U))

#define load_ints _mm512_loadu_si512
#define load_ints_masked _mm512_maskz_loadu_epi32
#define load_bytes_as_ints(mask, source) _mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(mask, source))
#define store_ints _mm512_storeu_si512
#define store_ints_masked _mm512_mask_storeu_epi32
#define broadcast_int _mm512_set1_epi32
#define get_lane_indices() _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)
#define add_ints _mm512_add_epi32
#define subtract_ints _mm512_sub_epi32
#define subtract_ints_masked _mm512_mask_sub_epi32
#define or_ints _mm512_or_si512
#define and_not_ints _mm512_andnot_si512
#define shift_left _mm512_slli_epi32
#define shift_right _mm512_srli_epi32
#define shift_right_signed _mm512_maskz_srai_epi32
#define shift_left_by_lane _mm512_sllv_epi32
#define shift_right_by_lane _mm512_srlv_epi32
#define count_bits_by_lane _mm512_popcnt_epi32
#define blend_ints _mm512_mask_blend_epi32
#define keep_ints _mm512_maskz_mov_epi32
#define compress_ints _mm512_maskz_compress_epi32
#define expand_ints _mm512_mask_expand_epi32
#define lookup_ints _mm512_permutex2var_epi32
#define test_bits _mm512_test_epi32_mask
#define test_no_bits _mm512_mask_testn_epi32_mask
#define test_int_signs _mm512_movepi32_mask
#define compare_ints_ge _mm512_cmpge_epi32_mask
#define compare_ints_eq _mm512_mask_cmpeq_epi32_mask
#define compare_unsigned_le _mm512_mask_cmple_epu32_mask
#define broadcast_last_int(a) _mm512_permutexvar_epi32(broadcast_int(15), a)
#define broadcast_bit_count(mask) count_bits_by_lane(_mm512_broadcastmw_epi32(mask))
#define count_earlier_equal(a) count_bits_by_lane(_mm512_conflict_epi32(a))

#define compress_shorts _mm512_maskz_compress_epi16
#define match_bytes(source, value) \
    _mm512_cmpeq_epi8_mask(_mm512_maskz_loadu_epi8(0xFFFFFFFFU, source), _mm512_set1_epi8(value))

#define load_longs _mm512_loadu_si512
#define load_longs_masked _mm512_maskz_loadu_epi64
#define store_longs_masked _mm512_mask_storeu_epi64
#define broadcast_long _mm512_set1_epi64
#define add_longs _mm512_add_epi64
#define keep_longs _mm512_maskz_mov_epi64
#define compress_longs _mm512_maskz_compress_epi64
#define lookup_longs _mm512_permutex2var_epi64
#define test_long_bits _mm512_test_epi64_mask
#define test_long_signs _mm512_movepi64_mask

#define cast_to_floats _mm512_castsi512_ps
#define convert_to_floats _mm512_cvtepi32_ps
#define broadcast_float _mm512_set1_ps
#define add_floats _mm512_add_ps
#define subtract_floats _mm512_sub_ps
#define multiply_floats _mm512_mul_ps
#define multiply_add _mm512_fmadd_ps
#define approximate_reciprocal _mm512_rcp14_ps
#define max_floats _mm512_max_ps
#define max_floats_masked _mm512_mask_max_ps
#define keep_floats _mm512_maskz_mov_ps
#define get_exponents _mm512_getexp_ps
#define get_mantissas(a) _mm512_getmant_ps(a, 0, 0)
#define reduce_max_floats _mm512_reduce_max_ps
#define broadcast_last_float(a) cast_to_floats(broadcast_last_int(_mm512_castps_si512(a)))

#define load_doubles _mm512_loadu_pd
#define store_doubles _mm512_storeu_pd
#define broadcast_double _mm512_set1_pd
#define add_doubles _mm512_add_pd
#define subtract_doubles _mm512_sub_pd
#define multiply_doubles _mm512_mul_pd
#define divide_doubles_masked _mm512_mask_div_pd
#define max_doubles_masked _mm512_mask_max_pd
#define blend_doubles _mm512_mask_blend_pd
#define keep_doubles _mm512_maskz_mov_pd
#define lookup_doubles _mm512_permutex2var_pd
#define compare_doubles_ge(a, b) _mm512_cmple_pd_mask(b, a)
#define reduce_add_doubles _mm512_reduce_add_pd
#define reduce_max_doubles _mm512_reduce_max_pd

#define SHIFT_INTS_UP(a, n) _mm512_alignr_epi32(a, broadcast_int(0), 16 - (n))
#define SHIFT_FLOATS_UP(a, n) cast_to_floats(SHIFT_INTS_UP(_mm512_castps_si512(a), n))
#define shift_floats_up(a) SHIFT_FLOATS_UP(a, 1)

VECTOR_INLINE unsigned mask_first_lanes(ptrdiff_t n_lanes) {
    return mask_low_bits(ALL_LANES, (unsigned)(n_lanes > N_LANES ? N_LANES : n_lanes));
}

VECTOR_INLINE IntVector broadcast_invariant(int value) {
    __asm__("" : "+r"(value)); /* Otherwise GCC may repeat the broadcast in each iteration. */
    return broadcast_int(value);
}

VECTOR_INLINE IntVector prefix_sum_ints(IntVector a) {
    a = add_ints(a, SHIFT_INTS_UP(a, 1));
    a = add_ints(a, SHIFT_INTS_UP(a, 2));
    a = add_ints(a, SHIFT_INTS_UP(a, 4));
    return add_ints(a, SHIFT_INTS_UP(a, 8));
}

VECTOR_INLINE FloatVector prefix_sum_floats(FloatVector a) {
    a = add_floats(a, SHIFT_FLOATS_UP(a, 1));
    a = add_floats(a, SHIFT_FLOATS_UP(a, 2));
    a = add_floats(a, SHIFT_FLOATS_UP(a, 4));
    return add_floats(a, SHIFT_FLOATS_UP(a, 8));
}

VECTOR_INLINE IntVector count_earlier_bits(unsigned mask) {
    IntVector one = broadcast_int(1);
    IntVector earlier = subtract_ints(shift_left_by_lane(one, get_lane_indices()), one);
    return count_bits_by_lane(_mm512_and_si512(_mm512_broadcastmw_epi32(mask), earlier));
}

VECTOR_INLINE IntVector count_values(IntVector values, int first) {
    IntVector expected = add_ints(get_lane_indices(), broadcast_int(first));
    IntVector bytes = _mm512_broadcast_i32x4(_mm512_cvtepi32_epi8(values));
    IntVector matches = broadcast_int(0);
    expected = add_ints(expected, shift_left_by_lane(expected, broadcast_int(8)));
    expected = add_ints(expected, shift_left_by_lane(expected, broadcast_int(16)));
    for (int quarter = 0; quarter < 4; quarter++) { /* Each match sets a different bit. */
        IntVector four_values = _mm512_permutexvar_epi32(broadcast_int(quarter), bytes);
        matches = add_ints(matches, _mm512_maskz_mov_epi8(
            _mm512_cmpeq_epi8_mask(four_values, expected), broadcast_int(0x01010101 << quarter)));
    }
    return count_bits_by_lane(matches);
}

VECTOR_INLINE int is_small_table(ptrdiff_t size) { return size <= 192; }

VECTOR_INLINE IntVector lookup_small_table(const void *table, ptrdiff_t size, IntVector indices) {
    const int32_t *items = table;
    IntVector result = lookup_ints(load_ints(items), indices, load_ints(items + 16));
    for (ptrdiff_t start = 32; start < size; start += 32) {
        result = blend_ints(
            compare_ints_ge(indices, broadcast_int((int)start)), result,
            lookup_ints(load_ints(items + start), indices, load_ints(items + start + 16)));
    }
    return result;
}

VECTOR_INLINE IntVector load_every_fourth(const uint32_t *items, int shift, const uint32_t *keys) {
    IntVector result = broadcast_int(items[keys[0] >> shift]);
    result = _mm512_mask_set1_epi32(result, 0xF0, items[keys[4] >> shift]);
    result = _mm512_mask_set1_epi32(result, 0xF00, items[keys[8] >> shift]);
    return _mm512_mask_set1_epi32(result, 0xF000, items[keys[12] >> shift]);
}

VECTOR_INLINE IntVector lookup_table(const void *table, ptrdiff_t size, int shift,
                                     const uint32_t *keys, ptrdiff_t n_keys, IntVector first_keys) {
    /* Items are prefetched this many keys ahead, from this table size on (bench: large). */
    enum { ITEM_DISTANCE = 96, MIN_PREFETCHED_SIZE = 1 << 18 };
    const uint32_t *items = table;
    if (is_small_table(size)) {
        return lookup_small_table(table, size, shift_right(first_keys, shift));
    }
    if (n_keys < N_LANES) {
        return _mm512_mask_i32gather_epi32(
            broadcast_int(0), mask_first_lanes(n_keys), shift_right(first_keys, shift), table, 4);
    }
    __builtin_prefetch(keys + PREFETCH_DISTANCE);
    if (size >= MIN_PREFETCHED_SIZE && n_keys >= ITEM_DISTANCE + N_LANES) {
        for (ptrdiff_t i = ITEM_DISTANCE; i < ITEM_DISTANCE + N_LANES; i++) {
            __builtin_prefetch(items + (keys[i] >> shift));
        }
    }
    IntVector parts[4]; /* Scalar loads are faster than the gather instruction. */
    for (ptrdiff_t i = 0; i < 4; i++) parts[i] = load_every_fourth(items, shift, keys + i);
    return blend_ints(
        0xCCCC, blend_ints(0xAAAA, parts[0], parts[1]), blend_ints(0xAAAA, parts[2], parts[3]));
}
