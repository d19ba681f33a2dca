# The C view of a ruleset's `Conditions`, and the evaluation of one condition.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from sapwood._common.memory cimport get_data_pointer
from sapwood._data.table cimport find_sorted


cdef struct ConditionsView:
    const int32_t* feature
    const double* low
    const double* high
    const int64_t* start
    const int32_t* code


cdef struct RuleCondition:
    double low
    double high
    const int32_t* codes
    Py_ssize_t n_codes
    int32_t feature


cdef inline ConditionsView make_conditions_view(conditions) except *:
    """Return a view of `conditions`, which the caller must keep alive."""
    return ConditionsView(
        <const int32_t*>get_data_pointer(conditions.feature),
        <const double*>get_data_pointer(conditions.low),
        <const double*>get_data_pointer(conditions.high),
        <const int64_t*>get_data_pointer(conditions.levels.start),
        <const int32_t*>get_data_pointer(conditions.levels.code),
    )


cdef inline RuleCondition get_rule_condition(
    const ConditionsView* view, Py_ssize_t i
) noexcept nogil:
    return RuleCondition(
        view.low[i], view.high[i], view.code + view.start[i],
        view.start[i + 1] - view.start[i], view.feature[i],
    )


cdef inline bint is_satisfied(const RuleCondition* condition, double x) noexcept nogil:
    if condition.n_codes == 0:
        # Without a lower bound, x = -inf satisfies the condition too.
        return ((x > condition.low) | (condition.low == -INFINITY)) & (x <= condition.high)
    return (
        0 <= x <= condition.codes[condition.n_codes - 1]
        and find_sorted(condition.codes, condition.n_codes, <int32_t>x) >= 0
    )
