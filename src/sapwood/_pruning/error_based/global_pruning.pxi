"""Select the splits of a flat `Tree` to keep: by leaf cost (ID3), or by error budget (C5.0)."""


def select_splits_by_cost(
    const int32_t[::1] left, const int32_t[::1] right, const double[::1] cost
):
    """Mark the splits of the smallest subtree whose leaves have the lowest total `cost`."""
    kept_mask = np.zeros(left.shape[0], bool)
    cdef uint8_t[::1] is_kept = kept_mask.view(np.uint8)
    cdef double[::1] min_cost = np.array(cost)
    cdef double subtree_cost
    cdef int32_t node, child
    for node in range(left.shape[0] - 1, -1, -1):
        if left[node] >= 0:
            subtree_cost = 0
            for child in range(left[node], right[node] + 1):
                subtree_cost += min_cost[child]
            if subtree_cost < cost[node] * (1 - get_tie_tolerance()):
                is_kept[node], min_cost[node] = True, subtree_cost
    return kept_mask


cdef class CollapseQueue:
    """The errors that collapsing each split adds, and its alpha: those errors per leaf removed.

    `min_alphas` is a tournament tree over the nodes. A split that exceeds the budget stays out of
    it until its subtree changes, since the budget only decreases.
    """

    cdef const int32_t[::1] left, right, parent
    cdef double[::1] added_errors, min_alphas
    cdef int32_t[::1] n_leaves, stack
    cdef uint8_t[::1] is_kept
    cdef Py_ssize_t size

    cdef void set_alpha(self, int32_t node, double alpha) noexcept:
        cdef Py_ssize_t i = self.size + node
        self.min_alphas[i] = alpha
        while i > 1:
            i >>= 1
            self.min_alphas[i] = min(self.min_alphas[2 * i], self.min_alphas[2 * i + 1])

    cdef void update_alpha(self, int32_t node) noexcept:
        self.set_alpha(node, self.added_errors[node] / max(self.n_leaves[node] - 1, 1))

    cdef int32_t pop_first(self, double max_alpha) noexcept:
        """Remove and return the first node whose alpha is at most `max_alpha`; -1 if none is."""
        cdef Py_ssize_t i = 1
        if self.min_alphas[1] > max_alpha:
            return -1
        while i < self.size:
            i = 2 * i + (self.min_alphas[2 * i] > max_alpha)
        self.set_alpha(<int32_t>(i - self.size), INFINITY)
        return <int32_t>(i - self.size)

    cdef void set_descendants_queued(self, int32_t node, bint is_queued) noexcept:
        cdef Py_ssize_t stack_size = 1
        cdef int32_t child
        self.stack[0] = node
        while stack_size:
            stack_size -= 1
            node = self.stack[stack_size]
            for child in range(self.left[node], self.right[node] + 1):
                if self.is_kept[child]:
                    if is_queued:
                        self.update_alpha(child)
                    else:
                        self.set_alpha(child, INFINITY)
                    self.stack[stack_size] = child
                    stack_size += 1

    cdef void collapse(self, int32_t node) noexcept:
        cdef int32_t ancestor = self.parent[node]
        self.is_kept[node] = False
        while ancestor >= 0:
            self.added_errors[ancestor] -= self.added_errors[node]
            self.n_leaves[ancestor] -= self.n_leaves[node] - 1
            self.update_alpha(ancestor)
            ancestor = self.parent[ancestor]


def select_splits_by_budget(tree, const double[::1] errors, double budget):
    """Mark the splits that remain after collapsing by lowest alpha, up to `budget` errors."""
    cdef CollapseQueue queue = CollapseQueue()
    cdef int32_t node, n_nodes = tree.node_count
    kept_mask = tree.left >= 0
    queue.left, queue.right, queue.parent = tree.left, tree.right, tree.parent
    queue.is_kept, queue.stack = kept_mask.view(np.uint8), np.empty(n_nodes, np.int32)
    queue.n_leaves = (~kept_mask & (tree.weighted_n_node_samples > 1e-3)).astype(np.int32)
    queue.size = 1 << int(n_nodes).bit_length()
    queue.min_alphas, queue.added_errors = np.full(2 * queue.size, np.inf), np.zeros(n_nodes)
    cdef double[::1] subtree_errors = np.where(kept_mask, 0.0, errors)
    for node in range(n_nodes - 1, -1, -1):
        if queue.is_kept[node]:
            queue.added_errors[node] = errors[node] - subtree_errors[node]
            queue.update_alpha(node)
        if node:
            subtree_errors[queue.parent[node]] += subtree_errors[node]
            queue.n_leaves[queue.parent[node]] += queue.n_leaves[node]
    cdef int32_t[::1] tied = np.empty(n_nodes, np.int32)
    cdef Py_ssize_t i, n_tied
    cdef double total, alpha, max_alpha
    while budget > 0 and (alpha := queue.min_alphas[1]) < INFINITY:
        total, n_tied = 0, 0
        max_alpha = alpha + 1e-7 * abs(alpha) + get_tie_tolerance()
        while (node := queue.pop_first(max_alpha)) >= 0:
            if queue.added_errors[node] <= budget:
                queue.set_descendants_queued(node, False)
                total += queue.added_errors[node]
                tied[n_tied] = node
                n_tied += 1
        if total > budget:
            # The tied splits exceed the budget together. C5.0 stops here if alpha is exact as a
            # float32, and otherwise collapses them singly, from the end towards which it rounds.
            alpha = <float>queue.added_errors[tied[0]] / max(queue.n_leaves[tied[0]] - 1.0, 1.0)
            if <float>alpha == alpha:
                break
            rank = np.argsort(list_postorder(tree.left, tree.right))[tied.base[:n_tied]]
            order = np.argsort(-rank if <float>alpha > alpha else rank)
            tied.base[:n_tied] = tied.base[order]
        for i in range(n_tied):
            if queue.added_errors[tied[i]] <= budget:
                budget -= queue.added_errors[tied[i]]
                queue.collapse(tied[i])
            else:
                queue.set_descendants_queued(tied[i], True)
    return kept_mask
