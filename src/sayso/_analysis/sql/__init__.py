"""What SQL text does to which tables. Only `analyser` and what it imports need sqlglot."""
