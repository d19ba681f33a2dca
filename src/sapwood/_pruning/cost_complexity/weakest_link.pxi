"""Exact weakest-link pruning (Breiman et al. 1984) in O(n log n).

As alpha, the penalty per leaf, rises, a subtree collapses in steps. A node's steps are its
children's, kept in one max-heap by effective alpha, and its own, which absorbs every step whose
effective alpha is not lower.
"""


cdef struct PruningStep:
    double alpha  # The effective alpha: risk added per leaf removed.
    double risk
    int32_t n_leaves
    int32_t first  # The two children in a skew heap; -1 is an empty heap.
    int32_t second


cdef int32_t merge_heaps(PruningStep* steps, int32_t heap, int32_t other_heap) noexcept nogil:
    cdef int32_t root = -1
    cdef int32_t* link = &root
    while heap >= 0 and other_heap >= 0:
        if steps[other_heap].alpha > steps[heap].alpha:
            heap, other_heap = other_heap, heap
        link[0], link = heap, &steps[heap].first
        steps[heap].second, heap = steps[heap].first, steps[heap].second
    link[0] = max(heap, other_heap)
    return root


def find_weakest_links(const int32_t[::1] left, const int32_t[::1] right, const double[::1] risk):
    """Return two arrays by node, given each node's risk as a leaf.

    The first is the effective alpha, at which the node stops being split: 0 for a leaf, and never
    above its parent's. The second is the risk that its collapse adds, or NaN if it is a leaf or
    collapses together with an ancestor.
    """
    cdef int32_t node, child, heap, n_nodes = <int32_t>left.shape[0]
    step_array = np.empty(n_nodes * sizeof(PruningStep), np.uint8)
    cdef PruningStep* steps = <PruningStep*>get_data_pointer(step_array)
    cdef double[::1] alpha = np.zeros(n_nodes), added_risk = np.full(n_nodes, NAN)
    cdef double tolerance = get_tie_tolerance()
    cdef PruningStep step
    with nogil:
        for node in range(n_nodes - 1, -1, -1):
            if left[node] < 0:
                continue
            step, heap = PruningStep(0, risk[node], right[node] - left[node], -1, -1), -1
            for child in range(left[node], right[node] + 1):
                step.risk -= risk[child]
                heap = merge_heaps(steps, heap, child if left[child] >= 0 else -1)
            if abs(step.risk) <= tolerance * risk[node]:  # A rounding error.
                step.risk = 0
            while heap >= 0 and steps[heap].alpha * step.n_leaves >= step.risk * (1 - tolerance):
                step.risk += steps[heap].risk
                step.n_leaves += steps[heap].n_leaves
                added_risk[heap] = NAN
                heap = merge_heaps(steps, steps[heap].first, steps[heap].second)
            step.alpha, step.first = step.risk / step.n_leaves, heap
            steps[node], alpha[node], added_risk[node] = step, step.alpha, step.risk
        for node in range(n_nodes):
            for child in range(left[node], right[node] + 1 if left[node] >= 0 else -1):
                if left[child] >= 0 and added_risk[child] != added_risk[child]:
                    alpha[child] = alpha[node]
    return alpha.base, added_risk.base
