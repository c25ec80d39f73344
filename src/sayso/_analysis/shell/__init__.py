"""Analysis of shell commands: which programs a command line runs, and which files it reads and writes."""
