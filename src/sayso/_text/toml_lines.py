"""Finding the line of each key and item in TOML text, which tomllib does not report."""

from __future__ import annotations

import re
import tomllib
from typing import Any

Key = tuple[str | int, ...]

_TOKEN = re.compile(
    r'''\#[^\n]*
      | """(?:[^"\\]++|\\.|"(?!""))*+(?:"{3,5})?
      | \'\'\'(?:[^']++|'(?!''))*+(?:'{3,5})?
      | "(?:[^"\\\n]++|\\.)*+"?
      | '[^'\n]*+'?
      | [\[\]{}=,.\n]
      | [^\s\[\]{}=,.\#"']++''',
    re.VERBOSE | re.DOTALL,
)


def _name(token: str) -> str:
    if token[0] == '"' and "\\" in token:
        return str(tomllib.loads(f"key = {token}")["key"])
    return token[1:-1] if token[0] in "\"'" else token


def long_key(text: str, limit: int) -> int | None:
    """Return the line of the first key with `limit` dots or more, or None if there is none."""
    line, dots = 1, 0
    tokens: list[str] = _TOKEN.findall(text)
    for token in tokens:
        line += token.count("\n")
        dots = 0 if token in "[]{}=,\n" else dots + (token == ".")
        if dots >= limit:
            return line
    return None


def locate(text: str) -> dict[Key, int]:
    """Map the path of each key and array item to its line. `text` must be valid TOML."""
    lines: dict[Key, int] = {}
    counts: dict[Key, int] = {}
    # A stack of [key, next index] for each open array, and [key, None] for each open inline table.
    nest: list[list[Any]] = []
    table: Key = ()
    key: Key = ()
    state, line, brackets = "key", 1, 0
    for token in _TOKEN.findall(text):
        if token == "\n":
            line += 1
            if not nest:
                state, key = "key", table
        elif token[0] == "#" or token == ".":
            pass
        elif state == "header":
            if token == "[":
                brackets += 1
            elif token != "]":
                key = (*key, counts[key] - 1, _name(token)) if key in counts else (*key, _name(token))
                lines.setdefault(key, line)
            else:
                if brackets == 2:
                    counts[key] = counts.get(key, 0) + 1
                    key = (*key, counts[key] - 1)
                    lines[key] = line
                table, state = key, "done"
        elif token in "]}":
            del nest[-1:]
            state = "done"
        elif token == ",":
            key = nest[-1][0]
            state = "key" if nest[-1][1] is None else "value"
        elif state == "key":
            if token == "[":
                state, key, brackets = "header", (), 1
            elif token == "=":
                state = "value"
            else:
                key = (*key, _name(token))
                lines.setdefault(key, line)
        elif state == "value":
            if nest and nest[-1][1] is not None:
                key = (*nest[-1][0], nest[-1][1])
                nest[-1][1] += 1
                lines[key] = line
            if token in "[{":
                nest.append([key, 0 if token == "[" else None])
            state = "value" if token == "[" else "key" if token == "{" else "done"
            line += token.count("\n")
    return lines
