"""Making others' text safe to show."""

from __future__ import annotations

from sayso._model.errors import InputError

MAX_NAME = 512


def visible(text: str, *, lines: bool = False) -> str:
    """`text` with control, direction and other unseen characters escaped. `lines` keeps line feeds."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or (lines and char == "\n") else ascii(char)[1:-1] for char in text
    )


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def url_host(host: str) -> str:
    """An IPv6 address needs brackets before a port can follow it."""
    return f"[{host}]" if ":" in host else host


def install_extra(name: str) -> str:
    """The fix for a missing optional dependency."""
    return f'install "sayso[{name}]"'


def warn(message: str) -> None:
    """Tell the operator, through the logger "sayso", of a fault that stops no call."""
    import logging

    logging.getLogger("sayso").warning("sayso: %s", visible(message, lines=True))


def name_of(value: object, what: str) -> str:
    """The name of a tool, person or scope, which listings and databases can take as it is."""
    if not isinstance(value, str) or not 0 < len(value) <= MAX_NAME or not value.isprintable():
        shown = shorten(ascii(value), 60)
        raise InputError(f"{what} must be printable text of 1 to {MAX_NAME} characters, not {shown}")
    return value
