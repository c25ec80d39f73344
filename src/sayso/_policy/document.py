"""Parsing one policy file, and checking its tables against structs. Errors name the line."""

from __future__ import annotations

import functools
import re
import tomllib
from collections.abc import Iterable
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec

from sayso._model.errors import PolicyError
from sayso._model.text import shorten, visible
from sayso._text.toml_lines import Key, locate, long_key
from sayso._text.tomltext import syntax_error

S = TypeVar("S", bound=msgspec.Struct)

MAX_NESTING = 32
_TYPES = {
    "str": "a string",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
    "datetime": "a date and time",
    "date": "a date",
}


class Fault(ValueError):
    """An error in a table. `key` leads from the table to the faulty value, and is used to find its line."""

    def __init__(self, message: str, *key: str | int) -> None:
        super().__init__(message)
        self.key = key


def show(value: object) -> str:
    """Quote and shorten a value, so that it is safe to print in a message."""
    return f'"{visible(shorten(str(value), 80))}"'


def suggest(word: object, choices: Iterable[str]) -> str:
    """Return a "did you mean" hint for a word that isn't among `choices`, or else list them."""
    # Imported late, because every hook call loads a policy and only an error needs difflib.
    import difflib  # noqa: PLC0415

    choices = list(choices)
    close = difflib.get_close_matches(str(word)[:80].lower(), choices, n=1)
    return f'did you mean "{close[0]}"?' if close else f"expected one of: {', '.join(choices)}"


def _choices(annotation: Any) -> list[str]:
    """Return the words in a `Literal`, also within a union or a list."""
    origin, members = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return sorted(member for member in members if isinstance(member, str))
    return [] if origin is dict else [choice for member in members for choice in _choices(member)]


@functools.cache
def keys_of(struct: type[msgspec.Struct]) -> dict[str, list[str]]:
    """Return a struct's keys, each with the words that it accepts if it accepts only certain ones."""
    return {field.encode_name: _choices(field.type) for field in msgspec.structs.fields(struct)}


def _in_known_case(value: Any, choices: list[str]) -> Any:
    """Return the value in lower case if that makes it one of `choices`, and otherwise unchanged."""
    if isinstance(value, list):
        return [_in_known_case(item, choices) for item in value]
    return value.strip().lower() if isinstance(value, str) and value.strip().lower() in choices else value


class Document:
    """One parsed file. `shown` is its path as errors give it, and `name` as the origins of rules do."""

    def __init__(self, text: str, shown: str, name: str, *, preset: bool = False, layer: str = "") -> None:
        self.shown = shown
        self.name = name
        self.preset = preset
        self._lead = f"{layer} layer, " if layer else ""
        too_deep = f"is nested deeper than the limit of {MAX_NESTING}"
        # tomllib takes quadratic time over a key with very many dots.
        if not preset and (line := long_key(text, MAX_NESTING)):
            raise PolicyError(f"{shown}:{line}: {too_deep}")
        try:
            self.data = tomllib.loads(text)
        except RecursionError:
            raise PolicyError(f"{shown}:1: {too_deep}") from None
        except ValueError as error:
            raise PolicyError(syntax_error(shown, text, str(error))) from None
        # Presets ship with sayso and their rules name no line, so finding lines would only slow each start.
        self._lines = {} if preset else locate(text)
        for key in self._lines:
            if len(key) > MAX_NESTING:
                raise self.error(key, too_deep)

    def line(self, key: Key) -> int:
        """Return the line of a key, or of the nearest table around it if the key isn't written."""
        while key and key not in self._lines:
            key = key[:-1]
        return self._lines.get(key, 1)

    def origin(self, key: Key) -> str:
        return self._lead + (f"preset {self.name}" if self.preset else f"{self.name}:{self.line(key)}")

    def error(self, key: Key, message: str | ValueError) -> PolicyError:
        key = (*key, *message.key) if isinstance(message, Fault) else key
        return PolicyError(f"{self.shown}:{self.line(key)}: {message}")

    def tables(self, name: str, *, named: bool) -> list[tuple[Key, Any]]:
        """Return the tables of [name.X] or of [[name]], each with its key."""
        value = self.data.get(name, {} if named else [])
        if not isinstance(value, dict if named else list):
            raise self.error((name,), f"write each {name} as {f'[{name}.NAME]' if named else f'[[{name}]]'}")
        pairs = value.items() if isinstance(value, dict) else enumerate(value)
        return [((name, key), table) for key, table in pairs]

    def convert(self, table: Any, struct: type[S], key: Key, others: Iterable[str] = ()) -> S:
        """Check a table and convert it to a struct. `others` are keys that are read elsewhere."""
        title = (
            "" if not key else f" in [[{key[0]}]]" if isinstance(key[1], int) else f" in [{key[0]}.{key[1]}]"
        )
        title = visible(title)
        if not isinstance(table, dict):
            raise self.error(key, f"expected a table{title}, not {show(table)}")
        known = keys_of(struct)
        fields = {}
        for name, value in table.items():
            if name in known:
                fields[name] = _in_known_case(value, known[name]) if known[name] else value
            elif name not in others:
                hint = suggest(name, [*known, *others])
                if key and name in ("allow", "ask", "deny", "default", "extends", "precedence", "workspace"):
                    hint = "move it above the first table, where the policy's own keys go"
                raise self.error((*key, name), f"unknown key {show(name)}{title}; {hint}")
        try:
            return msgspec.convert(fields, struct)
        except msgspec.ValidationError as error:
            raise self.error(key, _fault(str(error), known, title)) from None


def _fault(message: str, known: dict[str, list[str]], title: str) -> Fault:
    """Reword msgspec's error in the terms of a TOML file."""
    message, _, path = message.partition(" - at `$")
    key = [name or int(index) for name, index in re.findall(r"\.([^.\[`]+)|\[(\d+)\]", path)]
    field = ".".join(name for name in key if isinstance(name, str))
    if found := re.fullmatch(r"Object missing required field `(.*)`", message):
        return Fault(f'"{found[1]}" is missing{title}', *key)
    if found := re.fullmatch(r"Object contains unknown field `(.*)`", message, re.DOTALL):
        return Fault(f'unknown key {show(found[1])} in "{field}"{title}', *key, found[1])
    if (found := re.fullmatch(r"Invalid enum value '?(.*?)'?", message)) and known.get(field):
        return Fault(f'"{field}" can\'t be {show(found[1])}; {suggest(found[1], known[field])}', *key)

    def in_words(match: re.Match[str]) -> str:
        return " or ".join(_TYPES.get(name, name) for name in match[1].split(" | ") if name != "null")

    message = visible(re.sub(r"`([^`]*)`", in_words, message).replace(", got ", ", not "))
    message = message[0].lower() + message[1:]
    return Fault(f'"{field}"{title}: {message}' if field else f"{message}{title}", *key)
