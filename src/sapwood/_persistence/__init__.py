"""Save a fitted model in one file that holds no code, and load it again."""
