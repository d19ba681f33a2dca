# The inner loops of `gain_bounds.pxd`: the gains of N_LANES split positions, in single precision.

from libc.stdint cimport int32_t

from sapwood._common.memory cimport prefetch
from sapwood._training.node cimport SortedEntry
from sapwood._training.simd.lanes cimport N_LANES
from sapwood._training.simd.vector cimport (
    PREFETCH_DISTANCE, FloatVector, IntVector, add_floats, add_ints, and_not_ints,
    approximate_reciprocal, blend_ints, broadcast_bit_count, broadcast_float, broadcast_int,
    broadcast_last_float, broadcast_last_int, cast_to_floats, compare_ints_eq, compare_ints_ge,
    compare_unsigned_le, convert_to_floats, count_earlier_bits, count_earlier_equal, count_values,
    get_exponents, get_lane_indices, get_mantissas, keep_floats, keep_ints, load_ints,
    load_ints_masked, lookup_ints, lookup_table, mask_first_lanes, max_floats, max_floats_masked,
    multiply_add, multiply_floats, prefix_sum_floats, prefix_sum_ints, shift_floats_up, shift_left,
    shift_left_by_lane, shift_right_signed, subtract_floats, subtract_ints, test_bits,
)
from sapwood._training.splitting.criteria cimport (
    BinaryGini, Entropy, Gini, SquaredError, WeightedEntropy, WeightedGini, WeightedSquaredError,
)

cdef enum:
    MAX_COUNTED_CLASSES = 2 * N_LANES  # Their counts are a lookup table of two vectors.
    MAX_SUMMED_CLASSES = 8  # For kernels that keep a vector for each class.


cdef struct GroupedGini:
    char _

ctypedef fused BoundKernel:
    SquaredError
    BinaryGini  # This and GroupedGini require rows that are grouped by class.
    GroupedGini
    Gini
    Entropy
    WeightedSquaredError
    WeightedGini
    WeightedEntropy


cdef struct BoundTables:
    int32_t* targets  # By position: a residual, as an int16 or a float; or a class, from 0.
    float* weights  # By position. Their sum is 1.
    int32_t n_rows
    int32_t n_classes
    int32_t min_left
    int32_t max_left
    float sum_error  # A bound on the error of any running sum of weights.
    float offset  # Converts the children's scores to a gain. For SquaredError, minus the mean.
    float count_squares  # The sum of the squared class counts.
    # By class: its row count or weight; for grouped rows, minus the fraction of later classes.
    float[2 * N_LANES] class_totals
    int32_t[MAX_SUMMED_CLASSES] class_ends  # For grouped rows: the lowest entry of a later class.


cdef struct RunningSums:
    FloatVector best_gains
    FloatVector weight
    FloatVector left_total
    FloatVector right_total
    IntVector integer_total
    IntVector low_counts  # By class, of the first N_LANES classes.
    IntVector high_counts
    IntVector[MAX_SUMMED_CLASSES] n_later  # By class: the rows of later classes, if grouped.
    FloatVector[MAX_SUMMED_CLASSES] class_weights


cdef inline FloatVector accumulate_floats(FloatVector terms, FloatVector* total) noexcept nogil:
    """Return `total` plus the exclusive prefix sums of `terms`, and add all terms to `total`."""
    cdef FloatVector sums = prefix_sum_floats(terms)
    cdef FloatVector result = add_floats(total[0], shift_floats_up(sums))
    total[0] = add_floats(total[0], broadcast_last_float(sums))
    return result


cdef inline FloatVector accumulate_ints(IntVector terms, IntVector* total) noexcept nogil:
    """Do what `accumulate_floats` does, with exact sums."""
    cdef IntVector sums = prefix_sum_ints(terms)
    cdef IntVector result = add_ints(total[0], subtract_ints(sums, terms))
    total[0] = add_ints(total[0], broadcast_last_int(sums))
    return convert_to_floats(result)


cdef inline FloatVector approximate_x_log2_x(FloatVector x) noexcept nogil:
    """Return x log2(x) to within 3e-6 x, by a polynomial in the mantissa minus 1."""
    x = max_floats(x, broadcast_float(1e-30))
    cdef FloatVector t = subtract_floats(get_mantissas(x), broadcast_float(1))
    cdef FloatVector series = broadcast_float(-0.02645698)
    series = multiply_add(series, t, broadcast_float(0.12345013))
    series = multiply_add(series, t, broadcast_float(-0.27953667))
    series = multiply_add(series, t, broadcast_float(0.45827008))
    series = multiply_add(series, t, broadcast_float(-0.71828176))
    series = multiply_add(series, t, broadcast_float(1.44255313))
    return multiply_floats(x, multiply_add(series, t, get_exponents(x)))


cdef inline FloatVector combine_entropy_terms(
    const BoundTables* tables, FloatVector class_terms, FloatVector left, FloatVector right
) noexcept nogil:
    cdef FloatVector terms = add_floats(approximate_x_log2_x(left), approximate_x_log2_x(right))
    return add_floats(subtract_floats(class_terms, terms), broadcast_float(tables.offset))


cdef inline FloatVector divide_by_weights(
    FloatVector squares, FloatVector left, FloatVector right
) noexcept nogil:
    return multiply_floats(squares, approximate_reciprocal(multiply_floats(left, right)))


cdef inline FloatVector sum_grouped_squares(
    const BoundTables* tables, Py_ssize_t n_classes, IntVector entries, FloatVector left,
    RunningSums* sums,
) noexcept nogil:
    """Sum, over the classes, the squared difference of the left count from its expected value."""
    cdef FloatVector squares = broadcast_float(0), previous = broadcast_float(0), later, residual
    cdef unsigned is_later
    cdef Py_ssize_t k
    for k in range(MAX_SUMMED_CLASSES - 1):  # A constant count keeps `n_later` in registers.
        if k >= n_classes - 1:
            break
        is_later = compare_ints_ge(entries, broadcast_int(tables.class_ends[k]))
        later = convert_to_floats(add_ints(count_earlier_bits(is_later), sums.n_later[k]))
        sums.n_later[k] = add_ints(sums.n_later[k], broadcast_bit_count(is_later))
        # The residual of all classes after k.
        later = multiply_add(left, broadcast_float(tables.class_totals[k]), later)
        residual, previous = subtract_floats(previous, later), later
        squares = multiply_add(residual, residual, squares)
    return multiply_add(previous, previous, squares)


cdef inline FloatVector count_earlier_in_class(
    const BoundTables* tables, unsigned lanes, IntVector classes, RunningSums* sums
) noexcept nogil:
    """Return, for each entry, the number of earlier entries of its class."""
    cdef IntVector counts = add_ints(
        count_earlier_equal(classes), lookup_ints(sums.low_counts, classes, sums.high_counts)
    )
    classes = blend_ints(lanes, broadcast_int(255), classes)
    sums.low_counts = add_ints(sums.low_counts, count_values(classes, 0))
    if tables.n_classes > N_LANES:
        sums.high_counts = add_ints(sums.high_counts, count_values(classes, N_LANES))
    return convert_to_floats(counts)


cdef inline FloatVector compute_count_gains(
    BoundKernel* kernel, const BoundTables* tables, unsigned lanes, IntVector classes,
    FloatVector left, FloatVector right, RunningSums* sums,
) noexcept nogil:
    """As in the portable estimates, a row changes one term of each child's score."""
    cdef FloatVector one = broadcast_float(1), scores, product
    # At first the class's count in each child; then the change in that child's score.
    cdef FloatVector in_left = count_earlier_in_class(tables, lanes, classes, sums)
    cdef FloatVector in_right = subtract_floats(cast_to_floats(lookup_ints(
        load_ints(tables.class_totals), classes, load_ints(&tables.class_totals[N_LANES])
    )), in_left)
    if BoundKernel is Entropy:
        in_left = subtract_floats(
            approximate_x_log2_x(add_floats(in_left, one)), approximate_x_log2_x(in_left)
        )
        in_right = subtract_floats(
            approximate_x_log2_x(in_right), approximate_x_log2_x(subtract_floats(in_right, one))
        )
        scores = keep_floats(lanes, subtract_floats(in_left, in_right))
        return combine_entropy_terms(
            tables, accumulate_floats(scores, &sums.left_total), left, right
        )
    else:
        in_left = keep_floats(lanes, add_floats(add_floats(in_left, in_left), one))
        in_left = accumulate_floats(in_left, &sums.left_total)
        in_right = keep_floats(lanes, subtract_floats(one, add_floats(in_right, in_right)))
        in_right = accumulate_floats(in_right, &sums.right_total)
        scores = multiply_add(in_left, right, multiply_floats(in_right, left))
        # The parent's score is subtracted first, so the reciprocal's error is relative to the gain.
        product = multiply_floats(left, right)
        return multiply_floats(
            multiply_add(product, broadcast_float(tables.offset), scores),
            approximate_reciprocal(product),
        )


cdef inline FloatVector compute_weighted_gains(
    BoundKernel* kernel, const BoundTables* tables, unsigned lanes, IntVector targets,
    FloatVector weights, RunningSums* sums,
) noexcept nogil:
    cdef FloatVector left = accumulate_floats(weights, &sums.weight)
    cdef FloatVector right = subtract_floats(broadcast_float(1), left)
    cdef FloatVector error = broadcast_float(tables.sum_error)
    cdef FloatVector terms = broadcast_float(0), class_total, left_sum
    cdef Py_ssize_t k
    if BoundKernel is WeightedSquaredError:
        left_sum = accumulate_floats(cast_to_floats(targets), &sums.left_total)
        terms = multiply_floats(left_sum, left_sum)
    else:
        for k in range(tables.n_classes):
            class_total = broadcast_float(tables.class_totals[k])
            left_sum = accumulate_floats(
                keep_floats(compare_ints_eq(lanes, targets, broadcast_int(k)), weights),
                &sums.class_weights[k],
            )
            if BoundKernel is WeightedEntropy:
                terms = add_floats(terms, add_floats(
                    approximate_x_log2_x(left_sum),
                    approximate_x_log2_x(subtract_floats(class_total, left_sum)),
                ))
            else:
                left_sum = subtract_floats(left_sum, multiply_floats(class_total, left))
                terms = multiply_add(left_sum, left_sum, terms)
    if BoundKernel is WeightedEntropy:
        return combine_entropy_terms(tables, terms, left, right)
    else:
        return divide_by_weights(terms, left, max_floats(subtract_floats(right, error), error))


cdef inline void scan_entries(
    BoundKernel* kernel, const BoundTables* tables, const SortedEntry* entries,
    Py_ssize_t n_entries, int32_t n_before, RunningSums* sums,
) noexcept nogil:
    """Update `sums.best_gains` with the gains, up to a factor, of the splits before `entries`."""
    cdef IntVector n_left = add_ints(get_lane_indices(), broadcast_int(n_before)), keys, targets
    cdef int32_t n_rows = tables.n_rows
    cdef FloatVector left, right, gains, weights
    cdef unsigned lanes, is_valid
    cdef Py_ssize_t n_keys, i = 0
    while i < n_entries:
        n_keys = n_entries - i
        lanes = mask_first_lanes(n_keys)
        keys = load_ints_masked(lanes, entries + i)
        if BoundKernel is BinaryGini or BoundKernel is GroupedGini:
            prefetch(entries + i + PREFETCH_DISTANCE)
        elif BoundKernel is SquaredError:  # Each item of the table holds two 16-bit residuals.
            targets = lookup_table(tables.targets, (n_rows + 1) >> 1, 2, entries + i, n_keys, keys)
            targets = shift_left_by_lane(
                targets, shift_left(and_not_ints(keys, broadcast_int(2)), 3)
            )
            targets = shift_right_signed(lanes, targets, 16)
        else:
            targets = lookup_table(tables.targets, n_rows, 1, entries + i, n_keys, keys)
            targets = keep_ints(lanes, targets)
        left = convert_to_floats(n_left)
        right = convert_to_floats(subtract_ints(broadcast_int(n_rows), n_left))
        if BoundKernel is SquaredError:
            gains = accumulate_ints(targets, &sums.integer_total)
            gains = multiply_add(left, broadcast_float(tables.offset), gains)
            gains = divide_by_weights(multiply_floats(gains, gains), left, right)
        elif BoundKernel is BinaryGini:
            gains = divide_by_weights(sum_grouped_squares(tables, 2, keys, left, sums), left, right)
        elif BoundKernel is GroupedGini:
            gains = sum_grouped_squares(tables, tables.n_classes, keys, left, sums)
            gains = divide_by_weights(gains, left, right)
        elif BoundKernel is Gini or BoundKernel is Entropy:
            gains = compute_count_gains(kernel, tables, lanes, targets, left, right, sums)
        else:
            weights = keep_floats(lanes, cast_to_floats(
                lookup_table(tables.weights, n_rows, 1, entries + i, n_keys, keys)
            ))
            gains = compute_weighted_gains(kernel, tables, lanes, targets, weights, sums)
        is_valid = compare_unsigned_le(
            test_bits(keys, broadcast_int(1)),
            subtract_ints(n_left, broadcast_int(tables.min_left)),
            broadcast_int(tables.max_left - tables.min_left),
        )
        sums.best_gains = max_floats_masked(sums.best_gains, is_valid, gains, sums.best_gains)
        n_left = add_ints(n_left, broadcast_int(N_LANES))
        i += N_LANES


cdef inline void reset_sums(
    BoundKernel* kernel, const BoundTables* tables, RunningSums* sums
) noexcept nogil:
    """Empty the left child, but keep `sums.best_gains`."""
    cdef Py_ssize_t k
    sums.weight = sums.left_total = broadcast_float(0)
    if BoundKernel is SquaredError:
        sums.integer_total = broadcast_int(0)
    elif BoundKernel is BinaryGini or BoundKernel is GroupedGini:
        for k in range(MAX_SUMMED_CLASSES - 1):
            sums.n_later[k] = broadcast_int(0)
    elif BoundKernel is Gini or BoundKernel is Entropy:
        sums.low_counts = sums.high_counts = broadcast_int(0)
        sums.right_total = broadcast_float(tables.count_squares)
    elif BoundKernel is WeightedGini or BoundKernel is WeightedEntropy:
        for k in range(tables.n_classes):
            sums.class_weights[k] = broadcast_float(0)
