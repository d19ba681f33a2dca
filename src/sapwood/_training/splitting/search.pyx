"""The split search: one extension module, compiled from the files below."""

include "node_setup.pxi"
include "scan.pxi"
include "levels.pxi"
include "level_penalty.pxi"
include "feature_search.pxi"
include "criteria/dispatch.pxi"
include "split_resolution.pxi"
