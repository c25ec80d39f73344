"""The words that every other part speaks in. Imports nothing else from sayso."""
