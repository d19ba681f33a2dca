# C5.0's grouping of a categorical feature's levels into branches.
#
# Groups are merged greedily, and the partition with the best gain ratio in that sequence is kept.
# Its gain is first reduced by the bits that identify it among the partitions with as many groups.

from libc.math cimport INFINITY, M_LOG2E, M_PI, exp, expm1, fabs, lgamma, log, log1p
from libc.stdint cimport int32_t
from libc.string cimport memset

from sapwood._common.buffers cimport reserve_bytes
from sapwood._training.policies.gain_ratio cimport LevelStatistics, compute_loss, compute_weight_log
from sapwood._training.records cimport find_majority_class
from sapwood._training.splitting.scanner cimport Scanner, add_statistics
from sapwood._training.workspace cimport Workspace

cdef enum:
    # Merging takes quadratic time and memory in the number of groups, so more levels than this are
    # first binned by their majority class and its fraction.
    MAX_GROUPS = 256


cdef struct Grouping:
    # The best partition. `gain` and `split_information` are in weight times bits.
    double gain
    double split_information
    double gain_ratio
    int32_t n_groups
    int32_t* level_groups  # By level of LevelStatistics; -1 for a level of negligible weight.


cdef struct LevelMerger:
    # A group keeps its id, and a merged group takes the lower of the two ids.
    const Scanner* scanner
    const double* partition_bits  # log2 of the Stirling number {n, k}, at n (n + 1) / 2 + k.
    Py_ssize_t n_statistics
    Py_ssize_t n_levels
    Py_ssize_t n_active
    Py_ssize_t capacity  # The number of ids.
    double* statistics  # By id, with one more set as scratch.
    double* losses
    double* costs  # By pair of ids: the decrease in gain if they are merged.
    double* min_costs  # By id: a lower bound on its cost with any higher id.
    int32_t* active  # The ids of the current groups, in ascending order.
    int32_t* merged_ids  # The ids that have been removed, in the order of merging.
    int32_t* merged_into  # By id: the group that it was merged into, or -1.
    Py_ssize_t n_merges
    Py_ssize_t best_n_merges
    double min_large_weight
    double known_weight
    double gain
    double split_information


cdef inline double estimate_partition_bits(double n, double k) noexcept nogil:
    """Approximate log2 of the Stirling number {n, k}, for 1 < k < n, at the saddle point."""
    cdef double mean = n / k, r = mean, residual
    cdef int _iteration
    for _iteration in range(40):  # Newton's method for r = mean (1 - exp(-r)), from above.
        residual = r + mean * expm1(-r)
        if residual < 1e-9 * r:
            break
        r -= residual / (1 - mean * exp(-r))
    return M_LOG2E * (
        lgamma(n + 1) - lgamma(k + 1) + k * (r + log1p(-exp(-r))) - n * log(r)
        - log(2 * M_PI * n * (1 + r - mean)) / 2
    )


cdef inline double compute_partition_penalty(const LevelMerger* merger) noexcept nogil:
    cdef Py_ssize_t n = merger.n_levels, k = merger.n_active
    if n <= MAX_GROUPS:
        return merger.partition_bits[n * (n + 1) // 2 + k]
    return estimate_partition_bits(n, k) if 1 < k < n else 0.0


cdef inline void update_best_grouping(LevelMerger* merger, Grouping* best) noexcept nogil:
    if merger.split_information <= 0:
        return
    cdef double penalty = compute_partition_penalty(merger)
    cdef double gain_ratio = (merger.gain - penalty) / merger.split_information
    if gain_ratio >= best.gain_ratio - 1e-7 * fabs(best.gain_ratio):
        best.gain = merger.gain - penalty * merger.scanner.node.record.weight / merger.known_weight
        best.split_information, best.gain_ratio = merger.split_information, gain_ratio
        best.n_groups, merger.best_n_merges = <int32_t>merger.n_active, merger.n_merges


cdef inline double* get_statistics(const LevelMerger* merger, Py_ssize_t group) noexcept nogil:
    return merger.statistics + group * merger.n_statistics


cdef inline void merge_groups(LevelMerger* merger, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    """Merge the group `active[j]` into `active[i]`, where i < j."""
    cdef const Scanner* scanner = merger.scanner
    cdef int32_t group = merger.active[i], other = merger.active[j]
    cdef double* target = get_statistics(merger, group)
    cdef double* source = get_statistics(merger, other)
    merger.split_information += (
        compute_weight_log(scanner, target[0]) + compute_weight_log(scanner, source[0])
    )
    add_statistics(target, source, target, merger.n_statistics)
    merger.split_information -= compute_weight_log(scanner, target[0])
    merger.losses[group] = compute_loss(scanner, target, merger.n_statistics)
    merger.merged_ids[merger.n_merges], merger.merged_into[other] = other, group
    merger.n_merges += 1
    merger.n_active -= 1
    for i in range(j, merger.n_active):
        merger.active[i] = merger.active[i + 1]


cdef inline bint is_large_group(const LevelMerger* merger, Py_ssize_t group) noexcept nogil:
    return get_statistics(merger, group)[0] >= merger.min_large_weight


cdef inline Py_ssize_t count_large_groups(const LevelMerger* merger) noexcept nogil:
    cdef Py_ssize_t i, n_large = 0
    for i in range(merger.n_active):
        n_large += is_large_group(merger, merger.active[i])
    return n_large


cdef inline bint has_same_distribution(
    const LevelMerger* merger, Py_ssize_t i, Py_ssize_t j
) noexcept nogil:
    """Return whether the class fractions of `active[i]` and `active[j]` are within 0.001."""
    cdef const double* first = get_statistics(merger, merger.active[i])
    cdef const double* second = get_statistics(merger, merger.active[j])
    cdef double tolerance = 0.001 * first[0] * second[0]
    cdef Py_ssize_t k
    for k in range(1, merger.n_statistics):
        if fabs(first[k] * second[0] - second[k] * first[0]) > tolerance:
            return False
    return True


cdef inline void merge_equal_distributions(LevelMerger* merger) noexcept nogil:
    cdef Py_ssize_t j, i = 0
    while i < merger.n_active:
        j = i + 1
        while j < merger.n_active:
            if has_same_distribution(merger, i, j):
                merge_groups(merger, i, j)
            else:
                j += 1
        i += 1


cdef inline void update_merge_cost(
    LevelMerger* merger, Py_ssize_t group, Py_ssize_t higher_group
) noexcept nogil:
    cdef double* merged = get_statistics(merger, merger.capacity)
    add_statistics(
        get_statistics(merger, group), get_statistics(merger, higher_group), merged,
        merger.n_statistics,
    )
    cdef double loss = compute_loss(merger.scanner, merged, merger.n_statistics)
    cdef double cost = loss - merger.losses[group] - merger.losses[higher_group]
    merger.costs[group * merger.capacity + higher_group] = cost
    merger.min_costs[group] = min(merger.min_costs[group], cost)


cdef inline bint merge_min_cost_pair(LevelMerger* merger) noexcept nogil:
    """Merge the first pair that no later pair improves on by the tolerance; False if none may."""
    cdef double tolerance = 1e-4 * merger.scanner.node.record.weight
    cdef double cost, min_cost, cost_limit = merger.gain
    cdef bint keeps_large = count_large_groups(merger) == 2
    cdef Py_ssize_t i, j, group, best_i = -1, best_j = -1
    cdef const int32_t* active = merger.active
    for i in range(merger.n_active - 1):
        group, min_cost = active[i], INFINITY
        if merger.min_costs[group] >= cost_limit:
            continue
        for j in range(i + 1, merger.n_active):
            cost = merger.costs[group * merger.capacity + active[j]]
            min_cost = min(min_cost, cost)
            if cost < cost_limit and not (
                keeps_large and is_large_group(merger, group) and is_large_group(merger, active[j])
            ):
                cost_limit, best_i, best_j = cost - tolerance, i, j
        merger.min_costs[group] = min_cost
    if best_i < 0:
        return False
    merger.gain -= cost_limit + tolerance
    merge_groups(merger, best_i, best_j)
    for i in range(merger.n_active):
        if i != best_i:
            update_merge_cost(merger, active[min(i, best_i)], active[max(i, best_i)])
    return True


cdef inline Py_ssize_t compute_level_bin(const double* statistics, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t majority = find_majority_class(statistics + 1, size - 1)
    cdef double n_classes = size - 1, fraction = statistics[1 + majority] / statistics[0]
    cdef double purity = (fraction * n_classes - 1) / (n_classes - 1)
    return <Py_ssize_t>((majority + 0.999 * max(purity, 0.0)) / n_classes * <int>MAX_GROUPS)


cdef inline void initialize_groups(
    LevelMerger* merger, const LevelStatistics* levels, int32_t* level_groups
) noexcept nogil:
    """Give each level of non-negligible weight its own group or, above MAX_GROUPS, its bin's."""
    cdef int32_t[MAX_GROUPS] bin_groups
    cdef Py_ssize_t level, bin_index, size = levels.n_statistics
    cdef const double* statistics
    cdef double* group_statistics
    memset(merger.statistics, 0, merger.capacity * size * sizeof(double))
    if merger.n_levels > MAX_GROUPS:
        memset(bin_groups, -1, sizeof(bin_groups))
    for level in range(levels.n_levels):
        statistics, level_groups[level] = levels.statistics + level * size, -1
        if statistics[0] <= 1e-4:
            continue
        level_groups[level] = <int32_t>merger.n_active
        if merger.n_levels > MAX_GROUPS:
            bin_index = compute_level_bin(statistics, size)
            if bin_groups[bin_index] < 0:
                bin_groups[bin_index] = level_groups[level]
            level_groups[level] = bin_groups[bin_index]
        merger.n_active += level_groups[level] == merger.n_active
        group_statistics = get_statistics(merger, level_groups[level])
        add_statistics(group_statistics, statistics, group_statistics, size)


cdef inline void renumber_groups(
    LevelMerger* merger, Py_ssize_t n_levels, int32_t* level_groups
) noexcept nogil:
    """Replace the initial ids in `level_groups` by the group indices of the best partition."""
    cdef int32_t* group_indices = merger.active  # The merging has finished with this array.
    cdef int32_t n_groups = 0
    cdef Py_ssize_t i
    if merger.best_n_merges < 0:  # Each level is a group.
        for i in range(n_levels):
            if level_groups[i] >= 0:
                level_groups[i] = n_groups
                n_groups += 1
        return
    for i in range(merger.best_n_merges, merger.n_merges):
        merger.merged_into[merger.merged_ids[i]] = -1
    for i in range(merger.n_active + merger.n_merges):
        if merger.merged_into[i] < 0:
            group_indices[i] = n_groups
            n_groups += 1
        else:
            group_indices[i] = group_indices[merger.merged_into[i]]
    for i in range(n_levels):
        if level_groups[i] >= 0:
            level_groups[i] = group_indices[level_groups[i]]


cdef inline int group_levels(
    Workspace* workspace, const LevelStatistics* levels, double min_cases,
    const double* partition_bits, Grouping* best,
) except -1 nogil:
    """Fill `best` and return 1, or return 0 if the levels have no valid partition."""
    cdef const Scanner* scanner = &workspace.scanner
    cdef LevelMerger merger
    cdef Py_ssize_t i, j, size = levels.n_statistics
    cdef const double* statistics
    cdef double max_weight = 0, weight = scanner.node.record.weight
    memset(&merger, 0, sizeof(LevelMerger))
    merger.scanner, merger.partition_bits, merger.n_statistics = scanner, partition_bits, size
    merger.known_weight, merger.min_large_weight = levels.totals[0], min_cases - 1e-4
    merger.best_n_merges = -1
    best.gain = merger.gain = compute_loss(scanner, levels.totals, size)
    best.split_information = merger.split_information = (
        compute_weight_log(scanner, weight) - compute_weight_log(scanner, levels.missing_weight)
    )
    for i in range(levels.n_levels):
        statistics = levels.statistics + i * size
        if statistics[0] > 1e-4:
            merger.n_levels += 1
            max_weight = max(max_weight, statistics[0])
            best.gain -= compute_loss(scanner, statistics, size)
            best.split_information -= compute_weight_log(scanner, statistics[0])
    # Merging never increases the gain, so a gain that is too small to be selected remains so.
    if merger.n_levels < 2 or max_weight < min_cases * (1 - 1e-7) or (
        best.gain < 1e-4 * weight or best.split_information <= 0
    ):
        return 0
    best.gain_ratio, best.n_groups = best.gain / best.split_information, <int32_t>merger.n_levels
    cdef Py_ssize_t n = min(merger.n_levels, <Py_ssize_t>MAX_GROUPS)
    merger.statistics = <double*>reserve_bytes(
        &workspace.policy_scratch.level_merger, ((n + 1) * (size + n + 4) + levels.n_levels) * 8
    )
    merger.capacity, merger.losses = n, merger.statistics + (n + 1) * size
    merger.min_costs, merger.costs = merger.losses + n, merger.losses + 2 * n
    merger.active = <int32_t*>(merger.costs + n * n)
    merger.merged_ids, merger.merged_into = merger.active + n, merger.active + 2 * n
    best.level_groups = merger.active + 3 * n
    initialize_groups(&merger, levels, best.level_groups)
    for i in range(merger.n_active):
        merger.active[i], merger.merged_into[i], merger.min_costs[i] = <int32_t>i, -1, INFINITY
        merger.losses[i] = compute_loss(scanner, merger.statistics + i * size, size)
        merger.gain -= merger.losses[i]
        merger.split_information -= compute_weight_log(scanner, merger.statistics[i * size])
    merge_equal_distributions(&merger)
    if merger.n_active < merger.n_levels and count_large_groups(&merger) >= 2:
        update_best_grouping(&merger, best)
    for i in range(merger.n_active if merger.n_active > 2 else 0):
        for j in range(i + 1, merger.n_active):
            update_merge_cost(&merger, merger.active[i], merger.active[j])
    while merger.n_active > 2 and merge_min_cost_pair(&merger):
        update_best_grouping(&merger, best)
    renumber_groups(&merger, levels.n_levels, best.level_groups)
    return 1
