"""CART's pruning, by a price for each leaf."""
