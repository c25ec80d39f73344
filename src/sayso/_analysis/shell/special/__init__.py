"""Handlers for programs whose arguments a table can't describe. handlers.py lists them by name."""
