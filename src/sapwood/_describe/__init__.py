"""Describe a model as text, rules, explanations and plots."""
