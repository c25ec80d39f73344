"""Learning from calls that were made: trying another policy on them, and proposing rules."""
