"""Why a text is not JSON, in terms of the slips that people make."""

from json import JSONDecodeError


def cause_of(error: JSONDecodeError) -> str:
    text, at = error.doc, error.pos
    if not text.strip():
        return "it is empty"
    # Python points at a last comma itself from 3.13, and at the bracket before that.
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
