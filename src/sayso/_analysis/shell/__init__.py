"""Command text, read as the programs it runs and the files it reads and writes."""
