"""The paths from the root of a tree to some leaves, as a sparse matrix."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from sapwood._model.model_kernels import list_paths
from sapwood._model.tree import Tree


def build_path_matrix(tree: Tree, leaves: NDArray[np.intp]) -> csr_matrix:
    """Return a matrix whose row i is 1 at the nodes from the root to `leaves[i]`."""
    row_starts = np.zeros(len(leaves) + 1, np.intp)
    np.cumsum(tree.depth[leaves] + 1, dtype=np.intp, out=row_starts[1:])
    nodes = list_paths(tree.parent, leaves, row_starts)
    values = np.ones(len(nodes), np.intp)
    return csr_matrix((values, nodes, row_starts), shape=(len(leaves), tree.node_count))
