"""Finding and masking secrets and personal data. Nothing here uses the store or the policy."""
