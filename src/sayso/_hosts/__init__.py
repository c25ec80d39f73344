"""One package for each coding agent that sayso can hook into."""
