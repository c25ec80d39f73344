"""Putting sayso's hook into a coding agent's settings, and checking that it works."""
