"""Comparisons of sapwood's models with those of the reference programs.

`rpart`, `j48`, `c50` and `m5` each define `compare_models(catalog) -> Report`. This package
imports nothing from `bench`, which uses its tables and its runner for the reference programs.
"""
