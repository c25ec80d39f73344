"""Which rules match a subject: the pattern of each kind, compiled rules, and the index over them."""
