"""Fit CART on a Dask cluster, with the training steps of `_algorithms.cart`."""
