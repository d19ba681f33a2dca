"""Find the values that can reach a split, given its nearest ancestor split on the same feature."""


cdef int32_t find_path_child(
    const int32_t[::1] parent, const int32_t[::1] feature, int32_t node
) noexcept:
    """Return the child, on the path to `node`, of its nearest ancestor with its feature, or 0."""
    cdef int32_t split_feature = feature[node]
    while node and feature[parent[node]] != split_feature:
        node = parent[node]
    return node


def mark_reachable_levels(tree):
    """Mark the entries of `tree.levels` whose level can reach their split."""
    cdef const int32_t[::1] parent = tree.parent, feature = tree.feature, left = tree.left
    cdef const int32_t[::1] code = tree.levels.code, branch = tree.levels.branch
    cdef const int64_t[::1] start = tree.levels.start
    result = np.ones(code.shape[0], bool)
    cdef uint8_t[::1] is_reachable = result.view(np.uint8)
    cdef int32_t node, child, ancestor
    cdef Py_ssize_t i, j, first, count
    for node in range(left.shape[0]):
        if start[node] == start[node + 1] or (child := find_path_child(parent, feature, node)) == 0:
            continue
        ancestor = parent[child]
        first, count = start[ancestor], start[ancestor + 1] - start[ancestor]
        for i in range(start[node], start[node + 1]):
            if (j := first + find_sorted(&code[first], count, code[i])) >= first:
                is_reachable[i] = is_reachable[j] and left[ancestor] + branch[j] == child
    return result


def compute_branch_ranges(tree, const uint8_t[::1] is_ordered):
    """Return, by node, the range `low < x <= high` of its branch of a threshold split.

    On an ordered feature, the range is also within those of the ancestor splits.
    """
    cdef const int32_t[::1] parent = tree.parent, feature = tree.feature, left = tree.left
    cdef const double[::1] threshold = tree.threshold
    cdef double[::1] low = np.full(left.shape[0], -INFINITY)
    cdef double[::1] high = np.full(left.shape[0], INFINITY)
    cdef int32_t node, child
    for node in range(left.shape[0]):
        if left[node] < 0 or threshold[node] != threshold[node]:
            continue
        child = find_path_child(parent, feature, node) if is_ordered[feature[node]] else 0
        high[left[node]] = low[left[node] + 1] = threshold[node]
        if low[child] < threshold[node] < high[child]:
            low[left[node]], high[left[node] + 1] = low[child], high[child]
    return low.base, high.base
