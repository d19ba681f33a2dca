"""Inspect splits without growing a tree: one extension module, compiled from the files below."""

include "candidate_collector.pxi"
include "group_losses.pxi"
