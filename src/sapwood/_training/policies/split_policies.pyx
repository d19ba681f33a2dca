"""The stopping and split selection rules of CART, M5, ID3, C4.5 and C5.0.

The grower calls a policy once for each node, never once for each row. A policy is immutable after
`__init__`, so threads and trees can share one; its scratch is `Workspace.policy_scratch`.
"""

include "base.pxi"
include "cart.pxi"
include "m5.pxi"
include "quinlan.pxi"
