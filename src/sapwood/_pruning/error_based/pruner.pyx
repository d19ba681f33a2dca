"""The kernels of error-based pruning, and the snapping of thresholds to training values."""

include "subtree_pruner.pxi"
include "thresholds.pxi"
