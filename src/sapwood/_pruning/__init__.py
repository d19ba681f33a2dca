"""Prune a grown tree, and derive rules or linear leaves from it."""
