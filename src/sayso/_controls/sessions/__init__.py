"""Sessions: how one goes from open to its end, and the command that verifies its work."""
