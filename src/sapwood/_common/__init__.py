"""Plumbing that every other package uses: parameters, threads, progress and buffers."""
