"""Explaining why a text is not valid JSON, in terms of the mistakes that people commonly make."""

from json import JSONDecodeError


def cause_of(error: JSONDecodeError) -> str:
    """Return the likely mistake or its fix, with the line and column."""
    text, at = error.doc, error.pos
    if not text.strip():
        return "it is empty"
    # For a trailing comma, Python 3.13 points at the comma, and earlier versions at the bracket after it.
    last_comma = text[: at + 1].removesuffix("]").removesuffix("}").rstrip().endswith(",")
    if text.startswith("```", at):
        cause = "remove the Markdown fence"
    elif text.startswith(("//", "/*", "#"), at):
        cause = "remove the comment"
    elif last_comma and text[at:].removeprefix(",").lstrip().startswith(("]", "}")):
        cause = "remove the comma before the closing bracket"
    elif text.startswith(("“", "”", "'"), at):
        cause = 'use straight double quotes (")'
    elif error.msg.startswith("Invalid \\"):
        cause = "write each backslash twice"
    elif not text[at : at + 1].isprintable() and not error.msg.startswith("Invalid control"):
        cause = f"remove the unseen character {text[at]!a}"
    else:
        cause = error.msg.removesuffix(" at")
    return f"{cause}: line {error.lineno} column {error.colno}"
