# Absolute error about the median. It is not a function of sums, so its only statistic is the
# weight, it has no bound, and a scan always covers a whole column.
#
# Unweighted rows are removed one at a time from a linked list in target order, which moves the
# median by at most one link. Weights could move it by any number, so weighted rows are instead
# added to a Fenwick tree over the target ranks, of pairs: weight, and weight times target.

from libc.math cimport NAN, fabs
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from sapwood._common.buffers cimport ByteBuffer, reserve_bytes
from sapwood._training.node cimport NodeColumn, OpenNode, SortedEntry, get_row_weight
from sapwood._training.sorting cimport KeyIndexPair, sort_pairs
from sapwood._training.splitting.criteria cimport RUNNING_MEDIAN, ChildState
from sapwood._training.splitting.legality cimport mask_out_of_bounds
from sapwood._training.splitting.node_targets cimport (
    NodeTargets, NodeTargetsScratch, gather_weights,
)
from sapwood._training.splitting.scanner cimport Level, ScanRange, Scanner
from sapwood._training.target_data cimport TargetView, get_target


cdef struct RankLink:
    int32_t previous
    int32_t next


cdef struct RankPrefix:
    # The sums of the rows with the lowest targets, and the target of the next row.
    double weight
    double total
    double next_target


cdef inline void sort_targets(
    const TargetView* targets, const OpenNode* node, Py_ssize_t output, KeyIndexPair* pairs
) noexcept nogil:
    """Sort the rows of `node` by `output`. `pairs` needs a capacity of twice their count."""
    cdef int32_t i
    for i in range(node.n_rows):
        pairs[i] = KeyIndexPair(get_target(targets, &node.rows[i], output), i)
    if sort_pairs(pairs, pairs + node.n_rows, node.n_rows) != pairs:
        memcpy(pairs, pairs + node.n_rows, node.n_rows * sizeof(KeyIndexPair))


cdef inline double summarize_median(
    const TargetView* targets, const OpenNode* node, Py_ssize_t output, ByteBuffer* scratch
) except -1 nogil:
    cdef KeyIndexPair* pairs = <KeyIndexPair*>reserve_bytes(
        scratch, 2 * sizeof(KeyIndexPair) * node.n_rows
    )
    cdef Py_ssize_t i, rank = 0, last = node.n_rows - 1
    cdef double prefix_weight = 0, half_weight = node.record.weight / 2, loss = 0
    sort_targets(targets, node, output, pairs)
    node.record.is_open |= pairs[0].value != pairs[last].value
    while True:
        prefix_weight += get_row_weight(node, pairs[rank].position)
        if prefix_weight >= half_weight * (1 - 1e-13) or rank == last:
            break
        rank += 1
    cdef double median = pairs[rank].value
    if prefix_weight <= half_weight * (1 + 1e-13) and rank < last:
        median += (pairs[rank + 1].value - median) / 2
    node.record.value[output] = median
    for i in range(node.n_rows):
        loss += get_row_weight(node, pairs[i].position) * fabs(pairs[i].value - median)
    return loss


cdef inline int gather_absolute_error(
    const TargetView* targets, const OpenNode* node, NodeTargetsScratch* scratch,
    NodeTargets* node_targets,
) except -1 nogil:
    cdef Py_ssize_t output, n_values = node.n_rows * targets.spec.n_outputs
    cdef KeyIndexPair* pairs = <KeyIndexPair*>reserve_bytes(
        &scratch.sort_buffer, (n_values + node.n_rows) * sizeof(KeyIndexPair)
    )
    cdef int32_t* ranks = <int32_t*>reserve_bytes(&scratch.target_ranks, n_values * sizeof(int32_t))
    cdef int32_t i
    node_targets.accumulator_kind, node_targets.spec.n_statistics = RUNNING_MEDIAN, 1
    node_targets.sorted_targets, node_targets.target_ranks = pairs, ranks
    node_targets.center = node.record.value[0]
    node_targets.child_state_size = get_fenwick_size(node) * targets.spec.n_outputs
    node_targets.max_range_rows, node_targets.fenwick_step = node.n_rows, 1
    while 2 * node_targets.fenwick_step <= node.n_rows:
        node_targets.fenwick_step *= 2
    for output in range(targets.spec.n_outputs):
        sort_targets(targets, node, output, pairs)
        for i in range(node.n_rows):
            ranks[pairs[i].position] = i
            pairs[i].value -= node.record.value[output]
        pairs += node.n_rows
        ranks += node.n_rows
    return gather_weights(node, scratch, node_targets)


cdef inline double score_median(double prefix_total, double median, double excess) noexcept nogil:
    """Return minus the absolute error, up to the sum of the targets, which all splits share.

    `excess` is the weight below the median minus the weight of the other rows.
    """
    return 2 * prefix_total - median * excess


cdef inline double score_shrinking_child(
    const KeyIndexPair* pairs, const int32_t* ranks, Py_ssize_t n_rows, const SortedEntry* entries,
    Py_ssize_t n_entries, bint is_left, RankLink* links, double* scores, double* medians,
) noexcept nogil:
    """Add one child's score to `scores` for each split of the first `n_entries` of `n_rows`.

    Return the score of all `n_entries`. `links` must be valid from index -1 to `n_rows`.
    """
    cdef Py_ssize_t i, size, step = -1 if is_left else 1
    cdef int32_t rank, neighbor, median = <int32_t>((n_rows - 1) >> 1)
    cdef double prefix_total = 0, score = 0, parent_score = 0
    cdef RankLink link
    for rank in range(n_rows):
        links[rank] = RankLink(rank - 1, rank + 1)
    for rank in range(median):
        prefix_total += pairs[rank].value
    i = n_rows - 1
    for size in range(n_rows, 0, -1):
        score = score_median(prefix_total, pairs[median].value, (size & 1) - 2)
        if size == n_entries:
            i, parent_score = n_entries - 1 if is_left else 0, score
        if size < n_entries or (size == n_entries and not is_left):
            scores[i + is_left] += score
            if medians != NULL:
                neighbor = median if size & 1 else links[median].next
                medians[i + is_left] = (pairs[median].value + pairs[neighbor].value) / 2
        if size == 1:
            break
        rank = ranks[entries[i] >> 1]
        i += step if size <= n_entries else -1
        if size & 1:
            neighbor = links[median].previous
            prefix_total -= pairs[rank if rank < median else neighbor].value
            median = median if rank < median else neighbor
        else:
            neighbor = links[median].next
            prefix_total += pairs[median].value - pairs[min(rank, median)].value
            median = neighbor if rank <= median else median
        link = links[rank]
        links[link.previous].next, links[link.next].previous = link.next, link.previous
    return parent_score


cdef inline double score_unweighted_median_children(
    Scanner* scanner, const ScanRange* scan_range
) noexcept nogil:
    """Do what `score_children` does, with a linked list in place of the Fenwick trees."""
    cdef const NodeTargets* node_targets = scanner.node_targets
    cdef Py_ssize_t i, output, child, n_entries = scan_range.n_entries, n_rows = scanner.node.n_rows
    cdef (double*)[2] scores = [scanner.arrays.gains, scanner.arrays.right_scores]
    cdef (double*)[2] values = [scanner.arrays.left_values, scanner.arrays.right_values]
    cdef double[2] score_by_run_start = [NAN, 0.0]
    cdef double parent_score = 0
    for i in range(n_entries):
        scanner.arrays.left_weights[i], scanner.arrays.right_weights[i] = i, n_entries - i
        scores[0][i], scores[1][i] = score_by_run_start[scan_range.entries[i] & 1], 0
    for output in range(node_targets.spec.n_outputs):
        for child in range(2):
            parent_score += score_shrinking_child(
                node_targets.sorted_targets + output * n_rows,
                node_targets.target_ranks + output * n_rows, n_rows, scan_range.entries, n_entries,
                child == 0, <RankLink*>scanner.scratch.child_states.data + 1, scores[child],
                values[child] if scanner.direction else NULL,
            ) / 2
    for child in range(2 if scanner.direction else 0):
        for i in range(1, n_entries):
            values[child][i] = mask_out_of_bounds(scanner, node_targets.center + values[child][i])
    return parent_score


cdef inline Py_ssize_t get_fenwick_size(const OpenNode* node) noexcept nogil:
    return 2 * (<Py_ssize_t>node.n_rows + 1)


cdef inline ChildState make_median_child(const Scanner* scanner, bint is_right) noexcept nogil:
    cdef Py_ssize_t size = scanner.node_targets.child_state_size
    cdef double* trees = <double*>scanner.scratch.child_states.data + is_right * size
    memset(trees, 0, size * sizeof(double))
    return ChildState(0, 0, trees)


cdef inline void add_median_row(
    const Scanner* scanner, ChildState* child, Py_ssize_t position
) noexcept nogil:
    cdef const NodeTargets* node_targets = scanner.node_targets
    cdef Py_ssize_t output, rank, n_rows = scanner.node.n_rows
    cdef double product, weight = node_targets.row_statistics[position]
    cdef double* tree
    child.weight += weight
    for output in range(node_targets.spec.n_outputs):
        tree = child.statistics + output * get_fenwick_size(scanner.node)
        rank = node_targets.target_ranks[output * n_rows + position]
        product = weight * node_targets.sorted_targets[output * n_rows + rank].value
        rank += 1
        while rank <= n_rows:
            tree[2 * rank] += weight
            tree[2 * rank + 1] += product
            rank += rank & -rank


cdef inline RankPrefix find_quantile(
    const Scanner* scanner, const ChildState* child, Py_ssize_t output, double fraction
) noexcept nogil:
    """Return the longest prefix of the ranks that weighs less than `fraction` of `child`."""
    cdef const double* tree = child.statistics + output * get_fenwick_size(scanner.node)
    cdef Py_ssize_t n_rows = scanner.node.n_rows, step = scanner.node_targets.fenwick_step
    cdef Py_ssize_t rank = 0, next_rank, step_mask
    cdef double weight = child.weight * fraction
    cdef RankPrefix prefix = RankPrefix(0, 0, 0)
    while step:
        # Pair 0 of the tree is zero, so a rejected step adds that pair and needs no branch.
        next_rank = rank + step if rank + step < n_rows else 0
        step_mask = -<Py_ssize_t>((prefix.weight + tree[2 * next_rank] < weight) & (next_rank != 0))
        prefix.weight += tree[2 * (next_rank & step_mask)]
        prefix.total += tree[2 * (next_rank & step_mask) + 1]
        rank += step & step_mask
        step >>= 1
    prefix.next_target = scanner.node_targets.sorted_targets[output * n_rows + rank].value
    return prefix


cdef inline double score_median_child(
    const Scanner* scanner, const ChildState* child
) noexcept nogil:
    cdef RankPrefix prefix
    cdef double score = 0
    cdef Py_ssize_t output
    for output in range(scanner.node_targets.spec.n_outputs):
        prefix = find_quantile(scanner, child, output, 0.5)
        score += score_median(prefix.total, prefix.next_target, 2 * prefix.weight - child.weight)
    return score


cdef inline double compute_child_median(
    const Scanner* scanner, const ChildState* child
) noexcept nogil:
    return scanner.node_targets.center + (
        find_quantile(scanner, child, 0, 0.5 - 5e-14).next_target
        + find_quantile(scanner, child, 0, 0.5 + 5e-14).next_target
    ) / 2


cdef inline int assign_median_keys(
    Scanner* scanner, const NodeColumn* column, Level* levels, Py_ssize_t n_levels, double* weights
) except -1 nogil:
    """Set each level's key to its median of the first output. It overwrites `weights`."""
    cdef const KeyIndexPair* pairs = scanner.node_targets.sorted_targets
    cdef Py_ssize_t i, j, n_rows = column.n_entries
    cdef int32_t* level_by_position = <int32_t*>reserve_bytes(
        &scanner.scratch.reordered_entries, n_rows * sizeof(int32_t)
    )
    for i in range(n_rows):
        level_by_position[i] = -1
    for j in range(n_levels):
        weights[j] /= 2
        for i in range(levels[j].start, levels[j].start + levels[j].n_rows):
            level_by_position[column.entries[i] >> 1] = <int32_t>j
    for i in range(n_rows):
        j = level_by_position[pairs[i].position]
        if j >= 0 and weights[j] > 0:
            levels[j].key = pairs[i].value
            weights[j] -= scanner.node_targets.row_statistics[pairs[i].position]
    return 0
