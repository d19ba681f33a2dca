"""The policies of ID3, C4.5 and C5.0: a branch for each level or group, and fractional rows.

A candidate's `gain` is in weight times impurity, and its `split_information` in weight times bits,
so that their quotient is the gain ratio.
"""

from libc.math cimport INFINITY, NAN, floor, log2
from libc.stdint cimport int32_t, uint8_t

from sapwood._common.cancellation cimport is_cancelled
from sapwood._common.memory cimport get_data_pointer
from sapwood._common.tolerances cimport get_tie_tolerance
from sapwood._model.routing cimport ALL_BRANCHES, SplitCondition
from sapwood._training.node cimport (
    NodeColumn, OpenNode, SplitCandidate, compute_margin, compute_midpoint, count_known,
    get_value_by_rank, make_empty_candidate,
)
from sapwood._training.policies.gain_ratio cimport (
    KnownValues, LevelStatistics, compute_left_weight, compute_level_statistics, compute_loss,
    compute_weight_log, count_thresholds, describe_known_values, get_level_code,
)
from sapwood._training.policies.level_merging cimport MAX_GROUPS, Grouping, group_levels
from sapwood._training.policies.selection cimport find_first_best
from sapwood._training.records cimport count_errors
from sapwood._training.scratch cimport allocate_from_arena
from sapwood._training.splitting.scanner cimport Scanner, SplitConstraints
from sapwood._training.splitting.search cimport search_features
from sapwood._training.workspace cimport SplitInfo, Workspace

from functools import cache

import numpy as np

cdef enum:
    # A split on a feature with more levels lists only those in its node, and treats the others as
    # missing. Otherwise a tree's size could be the product of the numbers of rows and levels.
    MAX_LISTED_LEVELS = 256
    # A split with more branches sends missing values to one additional branch. Copying those rows
    # to every branch would take time and memory in the product of the numbers of rows and levels.
    MAX_FRACTIONAL_BRANCHES = 256
    # The bits of `feature_flags`.
    ORDERED = 1
    MANY_VALUED = 2
    EXCLUDED = 4


cdef class QuinlanPolicy(SplitPolicy):
    """The search for candidates. The masks are by feature.

    `has_fractional_routing` must be set if any value is missing.
    """

    cdef readonly double min_cases
    cdef readonly object is_ordered
    cdef double n_classes
    cdef double tolerance  # The amount by which a weight may be below a limit.
    cdef double gain_tolerance  # A lower threshold wins if its gain is within this of the best.
    cdef double threshold_fraction  # A threshold's position between its two adjacent values.
    cdef const uint8_t* feature_flags
    cdef list keep_alive

    def __init__(
        self, *, n_features, n_classes, has_fractional_routing, min_cases, max_depth=None,
        ordered=False, many_valued=False, excluded=False,
    ):
        super().__init__(max_depth=max_depth)
        self.constraints.ignores_missing = self.constraints.needs_all_candidates = True
        self.n_classes, self.min_cases = n_classes, min_cases
        self.has_fractional_routing = has_fractional_routing
        self.tolerance = self.gain_tolerance = 1e-6
        # Just above the midpoint, so that a value at the midpoint goes left despite rounding.
        self.threshold_fraction = 0.5 + 1e-6
        self.min_weight_to_split = 2 * (min_cases - self.tolerance)
        flags = np.zeros(n_features, np.uint8)
        for flag, mask in (ORDERED, ordered), (MANY_VALUED, many_valued), (EXCLUDED, excluded):
            flags |= np.uint8(flag) * mask
        self.keep_alive, self.feature_flags = [flags], <const uint8_t*>get_data_pointer(flags)
        self.is_ordered = flags & ORDERED > 0

    cdef double get_min_child_weight(
        self, const KnownValues* known, int32_t feature
    ) noexcept nogil:
        """Return the minimum weight on each side of a threshold, or infinity to allow none."""
        return max(self.min_cases, min(25.0, 0.1 * known.weight / self.n_classes))

    cdef double compute_mdl_penalty(
        self, const Scanner* scanner, const SplitCandidate* candidate, Py_ssize_t n_thresholds
    ) noexcept nogil:
        """Return the bits to subtract from the gain of the best of `n_thresholds`."""
        return log2(<double>n_thresholds)

    cdef int evaluate_numeric_column(
        self, Scanner* scanner, SplitCandidate* candidates, Py_ssize_t index
    ) except -1 nogil:
        cdef const NodeColumn* column = &scanner.node.columns[index]
        cdef KnownValues known = describe_known_values(scanner, column)
        cdef SplitConstraints constraints = self.constraints
        cdef double weight = scanner.node.record.weight
        constraints.min_weight = max(
            self.get_min_child_weight(&known, column.feature) - self.tolerance, 1e-300
        )
        constraints.margin = self.gain_tolerance * weight
        if known.weight < 2 * constraints.min_weight:
            return 0
        cdef Py_ssize_t n_thresholds = count_thresholds(&known, constraints.min_weight)
        cdef SplitCandidate* candidate = &candidates[index]
        if n_thresholds:
            search_features(scanner, &constraints, index, index + 1, candidates)
        if candidate.gain > 0:
            candidate.gain -= self.compute_mdl_penalty(scanner, candidate, n_thresholds)
        if candidate.gain <= constraints.margin:
            candidate.gain = -1
            return 0
        cdef double left_weight = compute_left_weight(&known, candidate.n_left)
        candidate.split_information = (
            compute_weight_log(scanner, weight) - compute_weight_log(scanner, left_weight)
            - compute_weight_log(scanner, known.weight - left_weight)
            - compute_weight_log(scanner, known.missing_weight)
        )
        return 0

    cdef int evaluate_levels(
        self, Workspace* workspace, const LevelStatistics* levels, SplitCandidate* candidate,
        int32_t** level_groups,
    ) except -1 nogil:
        """Fill `candidate`, and return the number of groups, or 0 if each level is a branch.

        If there are groups and `level_groups` is not NULL, point it at the group of each of the
        `levels`, which is -1 for none.
        """
        cdef const Scanner* scanner = &workspace.scanner
        cdef Py_ssize_t level, n_large = 0, size = levels.n_statistics
        cdef double gain = compute_loss(scanner, levels.totals, size)
        cdef double information = compute_weight_log(scanner, scanner.node.record.weight)
        information -= compute_weight_log(scanner, levels.missing_weight)
        for level in range(levels.n_levels):
            gain -= compute_loss(scanner, levels.statistics + level * size, size)
            information -= compute_weight_log(scanner, levels.statistics[level * size])
            n_large += levels.statistics[level * size] >= self.min_cases - self.tolerance
        candidate.gain = max(gain, 0.0) if n_large >= 2 else -1.0
        candidate.split_information, candidate.n_branches = information, levels.n_feature_levels
        return 0

    cdef int find_candidates(
        self, Workspace* workspace, Py_ssize_t start, Py_ssize_t end, SplitCandidate* candidates
    ) except -1 nogil:
        cdef Scanner* scanner = &workspace.scanner
        cdef const NodeColumn* column
        cdef LevelStatistics levels
        cdef Py_ssize_t i
        for i in range(start, end):
            column, candidates[i] = &scanner.node.columns[i], make_empty_candidate(i, ALL_BRANCHES)
            if self.feature_flags[column.feature] & EXCLUDED or is_cancelled(scanner.cancel_flag):
                continue
            if column.is_categorical:
                compute_level_statistics(workspace, column, &levels)
                self.evaluate_levels(workspace, &levels, &candidates[i], NULL)
            else:
                self.evaluate_numeric_column(scanner, candidates, i)
        return 0

    cdef int make_categorical_split(self, Workspace* workspace, SplitInfo* split) except -1 nogil:
        cdef Scanner* scanner = &workspace.scanner
        cdef SplitCandidate* candidate = &split.candidate
        cdef const NodeColumn* column = &scanner.node.columns[candidate.column_index]
        cdef LevelStatistics levels
        cdef int32_t* groups = NULL
        compute_level_statistics(workspace, column, &levels)
        cdef int32_t n_groups = self.evaluate_levels(workspace, &levels, candidate, &groups)
        cdef bint lists_all = levels.n_feature_levels <= MAX_LISTED_LEVELS
        cdef int32_t n_codes = levels.n_feature_levels if lists_all else <int32_t>levels.n_levels
        cdef int32_t* codes = <int32_t*>allocate_from_arena(
            &workspace.arena, 2 * n_codes * sizeof(int32_t)
        )
        cdef int32_t* branches = codes + n_codes
        cdef int32_t i, index
        for i in range(n_codes):
            codes[i] = i if lists_all else get_level_code(scanner, column, &levels, i)
            branches[i] = i if groups == NULL else n_groups  # The branch of ungrouped levels.
        for i in range(levels.n_levels if groups != NULL else 0):
            index = get_level_code(scanner, column, &levels, i) if lists_all else i
            branches[index] = groups[i] if groups[i] >= 0 else n_groups
        split.condition = SplitCondition(NAN, codes, branches, n_codes, column.feature, False)
        candidate.n_branches = 0
        for i in range(n_codes):
            candidate.n_branches = max(candidate.n_branches, branches[i] + 1)
        if candidate.n_branches > MAX_FRACTIONAL_BRANCHES:
            candidate.missing = candidate.n_branches
            candidate.n_branches += 1
        return 1

    cdef int make_split(
        self, Workspace* workspace, const SplitCandidate* candidate, SplitInfo* split
    ) except -1 nogil:
        cdef const Scanner* scanner = &workspace.scanner
        cdef const OpenNode* node = scanner.node
        cdef const NodeColumn* column = &node.columns[candidate.column_index]
        split.candidate = candidate[0]
        split.candidate.missing = ALL_BRANCHES
        if column.is_categorical:
            return self.make_categorical_split(workspace, split)
        cdef double low = get_value_by_rank(scanner.table_view, node, column, candidate.n_left - 1)
        cdef double high = get_value_by_rank(scanner.table_view, node, column, candidate.n_left)
        cdef double threshold = low * (1 - self.threshold_fraction) + high * self.threshold_fraction
        if self.feature_flags[column.feature] & ORDERED:
            threshold = high - 1
        elif not low <= threshold < high:
            threshold = compute_midpoint(low, high)
        split.condition = SplitCondition(threshold, NULL, NULL, 0, column.feature, False)
        split.margin = compute_margin(threshold, low, high)
        return 1


cdef class Id3Policy(QuinlanPolicy):
    """Selects the first feature with the best gain, if that is `min_gain` per unit of weight."""

    cdef double min_gain

    def __init__(self, *, min_gain=0.0, **options):
        super().__init__(min_cases=1.0, **options)
        self.min_gain = max(min_gain * (1 - get_tie_tolerance()), 1e-6)
        self.gain_tolerance, self.threshold_fraction = get_tie_tolerance(), 0.5

    cdef double get_min_child_weight(
        self, const KnownValues* known, int32_t feature
    ) noexcept nogil:
        return 1.0

    cdef double compute_mdl_penalty(
        self, const Scanner* scanner, const SplitCandidate* candidate, Py_ssize_t n_thresholds
    ) noexcept nogil:
        return 0.0

    cdef int select_split(
        self, Workspace* workspace, SplitCandidate* candidates, SplitInfo* split
    ) except -1 nogil:
        cdef const OpenNode* node = workspace.scanner.node
        cdef double tolerance = self.gain_tolerance * node.record.weight
        cdef Py_ssize_t best = find_first_best(candidates, node.n_columns, tolerance)
        if best < 0 or candidates[best].gain < self.min_gain * node.record.weight:
            return 0
        return self.make_split(workspace, &candidates[best], split)


cdef class C45Policy(QuinlanPolicy):
    """Selects the best gain ratio among the features of at least average gain."""

    cdef double get_min_child_weight(
        self, const KnownValues* known, int32_t feature
    ) noexcept nogil:
        cdef double min_weight = QuinlanPolicy.get_min_child_weight(self, known, feature)
        cdef Py_ssize_t n_rows = known.n_elements + max(known.n_zeros - 1, <Py_ssize_t>0)
        return INFINITY if n_rows < 2 * min_weight - self.tolerance else min_weight

    cdef int select_split(
        self, Workspace* workspace, SplitCandidate* candidates, SplitInfo* split
    ) except -1 nogil:
        cdef const OpenNode* node = workspace.scanner.node
        cdef Py_ssize_t i, n_averaged = 0, best = -1
        cdef double ratio, best_ratio = 0, total_gain = 0
        for i in range(node.n_columns):
            if candidates[i].gain >= 0 and not (
                self.feature_flags[node.columns[i].feature] & MANY_VALUED
            ):
                total_gain += candidates[i].gain
                n_averaged += 1
        if n_averaged == 0:
            return 0
        cdef double min_gain = max(total_gain / n_averaged - 1e-3 * node.record.weight, 0.0)
        for i in range(node.n_columns):
            if candidates[i].gain >= min_gain and candidates[i].split_information > self.tolerance:
                ratio = candidates[i].gain / candidates[i].split_information
                if ratio > best_ratio + self.tolerance:
                    best, best_ratio = i, ratio
        return best >= 0 and self.make_split(workspace, &candidates[best], split)


@cache
def _compute_partition_bits(n_levels):
    """Return log2 of the Stirling numbers of the second kind, row by row, up to row `n_levels`."""
    rows, logs = [np.zeros(1)], np.log2(np.arange(1, n_levels + 1))
    for n in range(n_levels):
        above = np.append(rows[n], -np.inf)
        rows.append(np.append(-np.inf, np.logaddexp2(above[:n + 1], logs[:n + 1] + above[1:])))
    return np.concatenate(rows)


cdef class C50Policy(QuinlanPolicy):
    """Selects as C4.5 does, but groups levels if `subsets`, and prefers few branches on a tie.

    The minimum gain is `mean_gain_fraction` of the mean gain plus `penalty_fraction` of the bits
    that identify a feature. A node may have at most `leaves_per_case` times its weight in leaves.
    """

    cdef bint groups_levels
    cdef double mean_gain_fraction, penalty_fraction, leaves_per_case
    cdef const double* partition_bits

    def __init__(
        self, *, subsets, max_levels, mean_gain_fraction, penalty_fraction,
        leaves_per_case=INFINITY, **options,
    ):
        super().__init__(**options)
        self.groups_levels, self.leaves_per_case = subsets, leaves_per_case
        self.mean_gain_fraction, self.penalty_fraction = mean_gain_fraction, penalty_fraction
        self.gain_tolerance = get_tie_tolerance()
        self.min_weight_to_split = max(self.min_weight_to_split, 1.5 / self.leaves_per_case)
        self.keep_alive.append(_compute_partition_bits(min(max_levels, MAX_GROUPS)))
        self.partition_bits = <const double*>get_data_pointer(self.keep_alive[1])

    cdef double get_min_child_weight(
        self, const KnownValues* known, int32_t feature
    ) noexcept nogil:
        if self.feature_flags[feature] & ORDERED:
            return self.min_cases
        return QuinlanPolicy.get_min_child_weight(self, known, feature)

    cdef double compute_mdl_penalty(
        self, const Scanner* scanner, const SplitCandidate* candidate, Py_ssize_t n_thresholds
    ) noexcept nogil:
        cdef const NodeColumn* column = &scanner.node.columns[candidate.column_index]
        cdef int32_t i, n_left = candidate.n_left
        cdef int32_t[4] ranks = [0, n_left - 1, n_left, count_known(scanner.node, column) - 1]
        cdef double[4] values
        if n_thresholds == 1 or self.feature_flags[column.feature] & ORDERED:
            return log2(<double>n_thresholds)
        for i in range(4):
            values[i] = get_value_by_rank(scanner.table_view, scanner.node, column, ranks[i])
        if values[3] - values[0] == INFINITY:
            for i in range(4):
                values[i] /= 2
        # A threshold in a wide interval takes few bits to encode, whatever `n_thresholds` is.
        return log2(min(<double>n_thresholds, (values[3] - values[0]) / (values[2] - values[1])))

    cdef int evaluate_levels(
        self, Workspace* workspace, const LevelStatistics* levels, SplitCandidate* candidate,
        int32_t** level_groups,
    ) except -1 nogil:
        cdef Py_ssize_t level, n_leaves = 0, n_grouped = 0
        cdef Grouping best
        best.n_groups = 0
        if not self.groups_levels or levels.n_feature_levels < 3:
            QuinlanPolicy.evaluate_levels(self, workspace, levels, candidate, level_groups)
            for level in range(levels.n_levels):
                n_leaves += levels.statistics[level * levels.n_statistics] > 0.5
        elif group_levels(workspace, levels, self.min_cases, self.partition_bits, &best):
            for level in range(levels.n_levels):
                n_grouped += best.level_groups[level] >= 0
            n_leaves = best.n_groups + (n_grouped < levels.n_feature_levels)
            candidate.gain, candidate.split_information = best.gain, best.split_information
            # C5.0's other splits have a "not applicable" branch, which is always empty here.
            candidate.n_branches = n_leaves - 1
            if level_groups != NULL:
                level_groups[0] = best.level_groups
        if n_leaves > floor(self.leaves_per_case * workspace.scanner.node.record.weight + 0.5) + 1:
            candidate.gain = -1
        return best.n_groups

    cdef int select_split(
        self, Workspace* workspace, SplitCandidate* candidates, SplitInfo* split
    ) except -1 nogil:
        cdef const OpenNode* node = workspace.scanner.node
        cdef double weight = node.record.weight, total_gain = 0, ratio, best_ratio = 0
        cdef Py_ssize_t i, n_averaged = 0
        cdef const SplitCandidate* candidate
        cdef const SplitCandidate* best = NULL
        if count_errors(node.record, workspace.scanner.targets.n_classes) <= 0.001 * weight:
            return 0
        for i in range(node.n_columns):
            if candidates[i].gain >= 1e-4 * weight:
                total_gain += candidates[i].gain
                n_averaged += 1
        if n_averaged == 0:
            return 0
        cdef double min_gain = self.mean_gain_fraction * total_gain / n_averaged
        min_gain += self.penalty_fraction * log2(<double>n_averaged)
        min_gain = max(0.999 * min_gain, 1e-4 * weight)
        for i in range(node.n_columns):
            candidate = &candidates[i]
            if candidate.gain < min_gain or candidate.split_information <= 0:
                continue
            ratio = candidate.gain / candidate.split_information
            if best == NULL or ratio > best_ratio * (1 + 1e-7) or ratio > 0.999 * best_ratio and (
                candidate.gain > best.gain * (1 + 1e-7) if candidate.n_branches == best.n_branches
                else candidate.n_branches < best.n_branches
            ):
                best, best_ratio = candidate, ratio
        return best != NULL and self.make_split(workspace, best, split)
