"""Structural properties of a tree. Children follow their parent, so each takes one pass."""


def compute_parents(const int32_t[::1] left, const int32_t[::1] right):
    cdef int32_t[::1] parent = np.full(left.shape[0], -1, np.int32)
    cdef int32_t node, child
    for node in range(left.shape[0]):
        if left[node] >= 0:
            for child in range(left[node], right[node] + 1):
                parent[child] = node
    parent.base.flags.writeable = False
    return parent.base


def compute_depths(const int32_t[::1] left, const int32_t[::1] right):
    cdef int32_t[::1] depth = np.zeros(left.shape[0], np.int32)
    cdef int32_t node, child
    for node in range(left.shape[0]):
        if left[node] >= 0:
            for child in range(left[node], right[node] + 1):
                depth[child] = depth[node] + 1
    depth.base.flags.writeable = False
    return depth.base


def mark_reachable(const int32_t[::1] left, const int32_t[::1] right, const uint8_t[::1] is_split):
    """Mark the nodes whose ancestors are all marked in `is_split`."""
    cdef uint8_t[::1] is_reachable = np.zeros(left.shape[0], np.uint8)
    cdef int32_t node, child
    is_reachable[0] = True
    for node in range(left.shape[0]):
        if is_reachable[node] and is_split[node] and left[node] >= 0:
            for child in range(left[node], right[node] + 1):
                is_reachable[child] = True
    return is_reachable.base


def list_postorder(const int32_t[::1] left, const int32_t[::1] right):
    """List the nodes depth first, from the first branch to the last, each after its children."""
    cdef int32_t[::1] order = np.empty(left.shape[0], np.int32)
    cdef int32_t[::1] stack = np.zeros(left.shape[0], np.int32)
    cdef Py_ssize_t i, stack_size = 1
    cdef int32_t node, child
    for i in range(left.shape[0] - 1, -1, -1):
        stack_size -= 1
        order[i] = node = stack[stack_size]
        for child in range(left[node], right[node] + 1 if left[node] >= 0 else -1):
            stack[stack_size] = child
            stack_size += 1
    return order.base


def list_paths(
    const int32_t[::1] parent, const Py_ssize_t[::1] leaves, const Py_ssize_t[::1] starts
):
    """List the nodes from the root to `leaves[i]` in `starts[i]:starts[i + 1]`."""
    cdef int32_t[::1] nodes = np.empty(starts[leaves.shape[0]], np.int32)
    cdef Py_ssize_t i, item
    cdef int32_t node
    with nogil:
        for i in range(leaves.shape[0]):
            node = <int32_t>leaves[i]
            for offset in range(starts[i + 1] - 1, starts[i] - 1, -1):
                nodes[offset] = node
                node = parent[node]
    return nodes.base


def check_nodes(
    const int32_t[::1] left, const int32_t[::1] right, const int32_t[::1] feature,
    const double[::1] threshold, const int32_t[::1] missing, const double[::1] weight,
    int32_t n_features,
):
    """Raise ValueError unless the arrays, which have equal lengths, describe a valid tree."""
    cdef int32_t node, child, n_nodes = <int32_t>left.shape[0]
    cdef uint8_t[::1] has_parent = np.zeros(n_nodes, np.uint8)
    cdef bint has_weight
    for node in range(n_nodes):
        if node > 0 and not has_parent[node]:
            raise ValueError(f"Node {node} has no parent.")
        if not weight[node] >= 0:
            raise ValueError(f"Node {node} has an impossible weight.")
        if left[node] == -1 and right[node] == -1 and feature[node] == -2:
            continue
        if not node < left[node] <= right[node] < n_nodes:
            raise ValueError(f"Node {node} has children that are not later nodes.")
        if not 0 <= feature[node] < n_features:
            raise ValueError(f"Node {node} tests a feature that the table lacks.")
        if threshold[node] == threshold[node] and right[node] - left[node] != 1:
            raise ValueError(f"Node {node} has a threshold, but not two children.")
        has_weight = False
        for child in range(left[node], right[node] + 1):
            if has_parent[child]:
                raise ValueError(f"Node {child} has two parents.")
            has_parent[child] = True
            has_weight |= weight[child] > 0
        if not -1 <= missing[node] <= right[node] - left[node] or (
            missing[node] == -1 and not (has_weight and weight[node] > 0)
        ):
            raise ValueError(f"Node {node} has no branch for missing values.")
