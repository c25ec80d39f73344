"""Finding and masking secrets and personal data. Pure: no store, no policy."""
