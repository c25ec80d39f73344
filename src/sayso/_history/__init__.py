"""Working with past calls: reviewing and undoing a session, trying another policy, and proposing rules."""
