"""Reading and writing JSON, TOML and text files."""
