"""Corrections: checking their fields, reading files of them, and what an operator does with them."""
