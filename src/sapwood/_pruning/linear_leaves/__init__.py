"""Fit the linear models of a model tree, and prune it by their errors."""
