"""Formatting text for messages, and making untrusted text safe to show."""

from __future__ import annotations

import re

from sayso._model.errors import InputError

MAX_NAME = 512


def visible(text: str, *, lines: bool = False) -> str:
    """Escape control, direction and other invisible characters. With `lines`, keep line feeds."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or (lines and char == "\n") else ascii(char)[1:-1] for char in text
    )


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def counted(number: int, one: str, many: str = "") -> str:
    """Return a number with its noun, such as "1 call" or "2,000 calls"."""
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def url_host(host: str) -> str:
    """Return a host as a URL spells it, which for an IPv6 address is in brackets."""
    return f"[{host}]" if ":" in host else host


def install_extra(name: str) -> str:
    """Return the advice to give when an optional dependency is missing.

    It names the extra's own packages. The name sayso is not this project's on PyPI, so advice to install
    that could fetch a stranger's code.
    """
    # Imported late, because it is slow to load and only an error needs it.
    from importlib.metadata import distributions  # noqa: PLC0415

    packages = {
        f'"{requirement.partition(";")[0].strip()}"'
        for installed in distributions(name="sayso")
        for requirement in installed.requires or ()
        if requirement.replace('"', "'").endswith(f"extra == '{name}'")
    }
    if not packages:
        return f'run `pip install ".[{name}]"` in your clone of sayso'
    return f"run `pip install {' '.join(sorted(packages))}` in sayso's Python environment"


def warn(message: str) -> None:
    """Log a fault that stops no call, through the logger "sayso"."""
    # Imported late, because it is slow to load and most hook calls warn of nothing.
    import logging  # noqa: PLC0415

    logging.getLogger("sayso").warning("sayso: %s", visible(message, lines=True))


def name_of(value: object, what: str) -> str:
    """Check the name of a tool, person or scope, so that it is safe to list and store unescaped."""
    if not isinstance(value, str) or not 0 < len(value) <= MAX_NAME or not value.isprintable():
        shown = shorten(ascii(value), 60)
        raise InputError(f"{what} must be printable text of 1 to {MAX_NAME} characters, not {shown}")
    return value


def name_words(name: str) -> str:
    """The words of a name such as `orderId` or `order_id`, in lower case and with spaces between."""
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()
