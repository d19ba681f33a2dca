"""The public estimators, which choose the pieces and call them in order."""
