"""Parsing TOML with errors that name the line and the fix, and writing a value on one line."""

import re
import tomllib
from typing import Any

from sayso._model.errors import InputError
from sayso._model.text import shorten, visible
from sayso._text.toml_lines import locate


def parse(text: str, name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{name}:1: is nested deeper than can be read") from None
    except ValueError as error:
        raise InputError(syntax_error(name, text, str(error))) from None


def syntax_error(name: str, text: str, message: str) -> str:
    """Rewrite tomllib's `message` to name the file and line, and the fix for a common mistake."""
    found = re.search(r" \(at (?:line (\d+), column \d+|end of document)\)$", message)
    lines = text.rstrip("\n").split("\n")
    line = int(found[1]) if found and found[1] else len(lines)
    message = visible(shorten(message[: found.start()] if found else message, 200))
    source = "".join(lines[line - 1 : line])
    if source.lstrip().startswith("```"):
        message += "; remove the Markdown fence"
    elif any(quote in source for quote in "“”‘’"):  # noqa: RUF001
        message += '; use straight quotes (")'
    elif "\\" in source and "\\" in message:
        message += "; put text with backslashes in single quotes"
    elif odd := next((char for char in source if not char.isprintable() and char != "\t"), None):
        message += f"; the line holds the unseen character {visible(odd)}"
    return f"{name}:{line}: not valid TOML: {message}"


def spell(value: object) -> str:
    """Write a value as TOML on one line."""
    # Imported late, because it is slow to load and only commands that write TOML need it.
    import tomlkit  # noqa: PLC0415

    if not isinstance(value, dict):
        return str(tomlkit.item(value).as_string())
    pairs = ", ".join(f"{tomlkit.key(key).as_string()} = {spell(item)}" for key, item in value.items())
    return f"{{ {pairs} }}" if pairs else "{}"


def with_item(text: str, key: str, item: str) -> str:
    """Add an item to the list under a top-level key, unless it is there. `text` must be valid TOML."""
    # Imported late, because it is slow to load and only commands that write TOML need it.
    import tomlkit  # noqa: PLC0415

    document = tomlkit.parse(text)
    items = document.get(key)
    if items is None:
        return _with_key(text, f"{key} = [\n    {spell(item)},\n]\n")
    if isinstance(items, str):
        document[key] = [items]
    if item not in (items := document[key]):
        items.append(item)
    return tomlkit.dumps(document)


def _with_key(text: str, added: str) -> str:
    """Add a top-level key. It goes above the first table, and above the comment that leads that table."""
    lines = [f"{line}\n" for line in text.removesuffix("\n").split("\n")] if text else []
    starts = (line - 1 for key, line in locate(text).items() if len(key) == 1)
    at = min((line for line in starts if lines[line].lstrip().startswith("[")), default=None)
    if at is None:
        return "".join(lines) + added
    while at and lines[at - 1].lstrip().startswith("#"):
        at -= 1
    return "".join([*lines[:at], added, "\n", *lines[at:]])


def inline(value: object) -> Any:
    """Prepare `value` for a tomlkit document, so that a mapping stays inline and gets no [table]."""
    # Imported late, because it is slow to load and only commands that write TOML need it.
    import tomlkit  # noqa: PLC0415

    return tomlkit.value(spell(value)) if isinstance(value, dict) else value
