"""Quicker ways to take the same step, kept apart from the model's own code."""
