"""The fitted model: its flat arrays, their validation, and prediction."""
