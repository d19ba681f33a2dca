"""The split criteria, one in each file, and the dispatch to them."""
