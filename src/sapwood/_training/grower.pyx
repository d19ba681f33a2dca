"""The tree grower: it applies a SplitPolicy's decisions to open nodes, and records the result.

A `Worker` holds one thread's state. `scheduler.py` and `feature_shard.py` drive workers, and
`flatten` converts their records to a Tree.
"""

include "partition.pxi"
include "branches.pxi"
include "small_subtree.pxi"
include "worker.pxi"
include "flatten.pxi"
include "regrow.pxi"
include "frontier.pxi"
