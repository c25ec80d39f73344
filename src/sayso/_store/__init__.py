"""All SQL. One module a feature, each with its tables under `migrations/`."""
