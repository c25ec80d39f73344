"""Answering coding agents' hook events."""

# Copies of `_hosts.HOSTS` and `_hosts.line.LONGEST_WAIT`, kept until their last users have moved.
HOSTS = ("claude-code", "codex", "gemini")
LONGEST_WAIT = 7 * 24 * 3600
