"""The basic types and functions that every other package uses. They import nothing else from sayso."""
