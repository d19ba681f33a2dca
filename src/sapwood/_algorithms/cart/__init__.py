"""CART: its config, the targets that it derives, growth, pruning and grid search."""
