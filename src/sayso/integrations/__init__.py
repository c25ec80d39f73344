"""Ways in. Each translates between its host and sayso, and decides nothing."""
