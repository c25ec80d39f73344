"""Sessions: how one goes from open to its end."""
