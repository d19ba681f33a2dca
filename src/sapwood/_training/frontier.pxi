"""Feature-parallel growth: one depth at a time, in lockstep with processes of other features.

Every process has the same open nodes in the same order. For its own features it sends split
messages, with a branch bit for each row of the node. `select_split_messages` selects one for each
node, which every process applies. So each depth takes one exchange.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from sapwood._common.buffers cimport ByteBuffer, append_bytes, free_buffers, reserve_bytes
from sapwood._common.cancellation cimport is_cancelled
from sapwood._common.memory cimport get_data_pointer
from sapwood._data.table cimport TableView
from sapwood._training.column_partition cimport ChildCounts
from sapwood._training.node cimport OpenNode, SplitCandidate
from sapwood._training.policies.selection cimport (
    TieBreak, compute_candidate_key, compute_min_tied_score, find_best_candidate, get_score,
)
from sapwood._training.scratch cimport allocate_from_arena
from sapwood._training.workspace cimport SplitInfo, Workspace, make_empty_split

import numpy as np


cdef struct SplitMessage:
    # The payload holds the level codes, their branches, and then the rows' branch bits.
    double gain
    double penalty
    double tie_key  # 0 under tie_break="first".
    double threshold
    double margin
    int64_t start  # The offset of the payload.
    int32_t node
    int32_t feature  # -1, without a payload, if the node becomes a leaf when this message wins.
    int32_t n_rows
    int32_t n_levels
    int32_t missing
    int32_t keeps_gain


MESSAGE_DTYPE = np.dtype(
    [(name, "f8") for name in ("gain", "penalty", "tie_key", "threshold", "margin")]
    + [("start", "i8")]
    + [(name, "i4") for name in ("node", "feature", "n_rows", "n_levels", "missing", "keeps_gain")]
)


cdef inline size_t get_payload_size(const SplitMessage* message) noexcept nogil:
    return 2 * sizeof(int32_t) * message.n_levels + (message.n_rows + 7) // 8


cdef tuple convert_to_arrays(const ByteBuffer* messages, const ByteBuffer* payload):
    return (
        np.frombuffer(bytearray(messages.data[:messages.size]), MESSAGE_DTYPE),
        np.frombuffer(bytearray(payload.data[:payload.size]), np.uint8),
    )


cdef void pack_bits(const uint8_t* branch_indices, Py_ssize_t n_rows, uint8_t* bits) noexcept nogil:
    """Store row i in byte i modulo the number of bytes, so that the loops vectorize."""
    cdef Py_ssize_t i, n_bytes = (n_rows + 7) // 8
    cdef int bit
    memset(bits, 0, n_bytes)
    for bit in range(8):
        for i in range(min(n_bytes, n_rows - bit * n_bytes)):
            bits[i] |= branch_indices[bit * n_bytes + i] << bit


cdef void unpack_bits(
    const uint8_t* bits, Py_ssize_t n_rows, uint8_t* branch_indices
) noexcept nogil:
    cdef Py_ssize_t i, n_bytes = (n_rows + 7) // 8
    cdef int bit
    for bit in range(8):
        for i in range(min(n_bytes, n_rows - bit * n_bytes)):
            branch_indices[bit * n_bytes + i] = bits[i] >> bit & 1


cdef int encode_split(
    Workspace* workspace, const OpenNode* node, const SplitInfo* split, SplitMessage* message,
    ByteBuffer* payload,
) except -1 nogil:
    message.threshold, message.margin = split.condition.threshold, split.margin
    message.n_levels, message.missing = split.condition.n_levels, split.candidate.missing
    message.keeps_gain, message.start = split.keeps_gain, payload.size
    cdef uint8_t* out = <uint8_t*>append_bytes(payload, get_payload_size(message))
    cdef size_t n_bytes = message.n_levels * sizeof(int32_t)
    if n_bytes:
        memcpy(out, split.condition.codes, n_bytes)
        memcpy(out + n_bytes, split.condition.branches, n_bytes)
    pack_bits(compute_branch_indices(workspace, node, split), node.n_rows, out + 2 * n_bytes)
    return 0


cdef int append_split_messages(
    Worker worker, const OpenNode* node, int32_t index, ByteBuffer* messages, ByteBuffer* payload
) except -1 nogil:
    """Append a message for each feature that can win a tie with the best of all processes.

    That best is at least this process's, so such a feature ties with the local best, and scores
    more than every feature that would win a tie against it. Usually there is only one.
    """
    cdef const TableView* table_view = worker.workspace.scanner.table_view
    cdef TieBreak tie_break = worker.policy.tie_break
    cdef SplitInfo split
    cdef SplitMessage* message
    cdef SplitCandidate best
    cdef Py_ssize_t i, column
    prepare_node(worker, node)
    cdef SplitCandidate* candidates = worker.candidates
    worker.policy.find_candidates(&worker.workspace, 0, node.n_columns, candidates)
    while (column := find_best_candidate(tie_break, table_view, node, candidates, 0)) >= 0:
        best, split = candidates[column], make_empty_split()
        message = <SplitMessage*>append_bytes(messages, sizeof(SplitMessage))
        message[0] = SplitMessage(
            best.gain, best.penalty, 0, 0, 0, 0, index, -1, node.n_rows, 0, 0, 0
        )
        if tie_break.uses_margin:
            message.tie_key = compute_candidate_key(tie_break, table_view, node, column, &best)
        if worker.policy.select_split(&worker.workspace, candidates, &split):
            message.feature = tie_break.first_feature + split.condition.feature
            encode_split(&worker.workspace, node, &split, message, payload)
        for i in range(node.n_columns):
            if get_score(&candidates[i]) <= get_score(&best):
                candidates[i].gain = -1
    return 0


cdef int apply_split_message(
    Worker worker, OpenNode* node, const SplitMessage* message, const uint8_t* payload,
    OpenNode* children,
) except -1 nogil:
    """Partition `node` by `message`, and store its open `children`."""
    cdef Workspace* workspace = &worker.workspace
    cdef uint8_t* branch_indices = <uint8_t*>reserve_bytes(
        &workspace.scratch.branch_indices, node.n_rows
    )
    cdef size_t n_bytes = 2 * sizeof(int32_t) * message.n_levels
    cdef ChildCounts n_columns
    cdef SplitInfo split = make_empty_split()
    split.condition.threshold, split.condition.feature = message.threshold, message.feature
    split.margin, split.keeps_gain = message.margin, message.keeps_gain
    split.candidate.gain, split.candidate.penalty = message.gain, message.penalty
    split.candidate.missing, split.candidate.n_branches = message.missing, 2
    if message.n_levels:
        split.condition.codes = <int32_t*>memcpy(
            allocate_from_arena(&workspace.arena, n_bytes), payload, n_bytes
        )
        split.condition.branches = split.condition.codes + message.n_levels
        split.condition.n_levels = message.n_levels
    unpack_bits(payload + n_bytes, node.n_rows, branch_indices)
    begin_binary_split(workspace, worker.policy, node, &split, branch_indices, &worker.partition)
    partition_node_columns(workspace, &worker.partition, 0, node.n_columns, &n_columns)
    node.block = NULL
    return finish_partition(workspace, &worker.partition, n_columns, children)


cdef class Frontier:
    """The open nodes of one depth. Threads may process disjoint ranges of them."""

    cdef object node_array
    cdef OpenNode* nodes  # One whose `block` is NULL is absent or has been processed.
    cdef readonly Py_ssize_t n_nodes

    def __cinit__(self, Py_ssize_t n_nodes):
        self.node_array = np.zeros(n_nodes * sizeof(OpenNode), np.uint8)
        self.nodes, self.n_nodes = <OpenNode*>get_data_pointer(self.node_array), n_nodes

    def __dealloc__(self):
        cdef Py_ssize_t i
        for i in range(self.n_nodes):
            free(self.nodes[i].block)

    @staticmethod
    def from_root(OpenNodeHandle root):
        """Return the frontier of depth 0, given the result of `Worker.initialize_root`."""
        cdef Frontier frontier = Frontier(root is not None)
        if root is not None:
            frontier.nodes[0] = root.node
            root.node.block = NULL
        return frontier

    def count_rows(self):
        """Return each node's number of rows."""
        row_counts = np.empty(self.n_nodes, np.int64)
        cdef int64_t* out = <int64_t*>get_data_pointer(row_counts)
        cdef Py_ssize_t i
        for i in range(self.n_nodes):
            out[i] = self.nodes[i].n_rows
        return row_counts

    def estimate_work(self, Worker worker):
        return estimate_subtree_work(self.nodes, self.n_nodes, worker.policy)

    def find_splits(self, Worker worker, Py_ssize_t start, Py_ssize_t end):
        """Return the messages of the nodes `start:end`, ordered by node, and their payload."""
        cdef const uint8_t* cancel_flag = worker.workspace.scanner.cancel_flag
        cdef ByteBuffer messages = ByteBuffer(NULL, 0, 0), payload = messages
        cdef int32_t i
        try:
            with nogil:
                for i in range(start, end):
                    if self.nodes[i].n_columns and not is_cancelled(cancel_flag):
                        append_split_messages(worker, &self.nodes[i], i, &messages, &payload)
            return convert_to_arrays(&messages, &payload)
        finally:
            free_buffers(&messages, 1)
            free_buffers(&payload, 1)

    def apply_splits(
        self, selected, Frontier children, Worker worker, Py_ssize_t start, Py_ssize_t end
    ):
        """Partition or finalize the nodes `start:end`. Node i fills `children` from index 2 i."""
        messages, payload_array = selected
        messages = messages[slice(*messages["node"].searchsorted([start, end]))]
        messages = np.require(messages, requirements="A")
        if not np.array_equal(messages["n_rows"], self.count_rows()[messages["node"]]):
            raise RuntimeError("The workers are out of sync: a split message has the wrong n_rows.")
        cdef const SplitMessage* message = <const SplitMessage*>get_data_pointer(messages)
        cdef const SplitMessage* messages_end = message + <Py_ssize_t>len(messages)
        cdef const uint8_t* payload = <const uint8_t*>get_data_pointer(payload_array)
        cdef const uint8_t* cancel_flag = worker.workspace.scanner.cancel_flag
        cdef Py_ssize_t i
        with nogil:
            for i in range(start, end):
                if message < messages_end and message.node == i and not is_cancelled(cancel_flag):
                    apply_split_message(
                        worker, &self.nodes[i], message, payload + message.start,
                        &children.nodes[2 * i],
                    )
                    message += 1
                else:
                    finalize_leaf(&worker.workspace, &self.nodes[i])

    def remove_absent_nodes(self):
        cdef Py_ssize_t i, n_present = 0
        for i in range(self.n_nodes):
            if self.nodes[i].block != NULL:
                self.nodes[n_present] = self.nodes[i]
                n_present += 1
        self.n_nodes = n_present


def concatenate_split_messages(parts):
    """Concatenate several results of `Frontier.find_splits`."""
    messages, payload = [np.concatenate(arrays) for arrays in zip(*parts)]
    sizes = np.array([len(part[1]) for part in parts])
    messages["start"] += np.repeat(sizes.cumsum() - sizes, [len(part[0]) for part in parts])
    return messages, payload


def select_split_messages(parts):
    """Return the message that splits each node, given each process's messages in feature order."""
    message_array, payload_array = concatenate_split_messages(parts)
    message_array = message_array[message_array["node"].argsort(kind="stable")]
    candidate_array = np.empty(len(message_array) * sizeof(SplitCandidate), np.uint8)
    cdef SplitMessage* messages = <SplitMessage*>get_data_pointer(message_array)
    cdef const uint8_t* payload = <const uint8_t*>get_data_pointer(payload_array)
    cdef SplitCandidate* candidates = <SplitCandidate*>get_data_pointer(candidate_array)
    cdef Py_ssize_t i, start = 0, end = 0, n_messages = len(message_array), n_selected = 0
    selected_payload = np.empty_like(payload_array)
    cdef uint8_t* out = <uint8_t*>get_data_pointer(selected_payload)
    cdef SplitMessage* best
    cdef size_t n_bytes = 0
    cdef double min_score
    with nogil:
        while start < n_messages:
            while end < n_messages and messages[end].node == messages[start].node:
                candidates[end].gain = messages[end].gain
                candidates[end].penalty = messages[end].penalty
                end += 1
            min_score, best = compute_min_tied_score(candidates + start, end - start, 0), NULL
            for i in range(start, end):
                if get_score(&candidates[i]) >= min_score and (
                    best == NULL or messages[i].tie_key > best.tie_key
                ):
                    best = &messages[i]
            if best.feature >= 0:
                memcpy(out + n_bytes, payload + best.start, get_payload_size(best))
                best.start, n_bytes = n_bytes, n_bytes + get_payload_size(best)
                messages[n_selected] = best[0]  # This overwrites only processed messages.
                n_selected += 1
            start = end
    return message_array[:n_selected], selected_payload[:n_bytes]
