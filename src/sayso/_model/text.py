"""Making others' text safe to show."""

from __future__ import annotations


def visible(text: str, *, lines: bool = False) -> str:
    """`text` with control, direction and other unseen characters escaped. `lines` keeps line feeds."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or (lines and char == "\n") else ascii(char)[1:-1] for char in text
    )


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def warn(message: str) -> None:
    """Tell the operator, through the logger "sayso", of a fault that stops no call."""
    import logging

    logging.getLogger("sayso").warning("sayso: %s", visible(message, lines=True))
