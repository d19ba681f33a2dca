"""Benchmarks of sapwood and of other libraries; `docs/benchmarks.md` gives the method."""
