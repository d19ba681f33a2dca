"""Grow a tree: sort each feature once, then scan and partition node by node."""
