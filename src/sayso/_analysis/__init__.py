"""Working out what an argument acts on: a command's programs and files, a path, or an address."""
