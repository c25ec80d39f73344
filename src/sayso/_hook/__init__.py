"""Answering coding agents' hook events. Every hook imports this package, so this file imports nothing."""
