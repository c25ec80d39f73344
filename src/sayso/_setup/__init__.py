"""Putting sayso's hook into a coding agent's settings, and checking that it works."""

from sayso._hosts import HOSTS

#: The former import path of the registry, kept until its last user has moved.
__all__ = ["HOSTS"]
