"""Convert a C5.0 tree to a ruleset."""
