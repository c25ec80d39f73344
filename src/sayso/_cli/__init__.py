"""The command line. One module a group of commands, with no logic of its own."""
