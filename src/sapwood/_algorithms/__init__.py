"""The training function of each algorithm: data and a frozen config in, a `Model` out."""
