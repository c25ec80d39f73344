"""Putting the proxy in front of the servers in a client's config file, and taking it out again."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from sayso._mcp.entries import Entry, Unfit, Wrapper
from sayso._mcp.wire import part
from sayso._model.errors import InputError
from sayso._text import jsonedit, jsontext, tomltext
from sayso._text.files import decode_text, for_config, read_bytes
from sayso._text.saving import rewrite_text

#: Claude Code keeps its history in the same file.
SIZE_LIMIT = 64 << 20
_HOMES = (("mcpServers",), ("servers",), ("mcp", "servers"), ("mcp_servers",))
_STRING_OR_LAST_COMMA = re.compile(r'"(?:[^"\\]|\\.)*+"|(,)(?=\s*+[]}])')

Route = tuple[str, ...]
#: Where a server is, with its entry before and after.
Change = tuple[Route, Entry, Entry]


@dataclass(frozen=True)
class Outcome:
    """`left` is why the server could not be changed."""

    server: str
    changed: bool
    remote: bool = False
    left: str | None = None


class _Json:
    """With comments and trailing commas, as editors allow them."""

    def __init__(self, text: str) -> None:
        bare = jsonedit.without_comments(text)
        commas = [found.start() for found in _STRING_OR_LAST_COMMA.finditer(bare) if found[1]]
        self.text = "".join(text[a + 1 : b] for a, b in zip([-1, *commas], [*commas, len(text)], strict=True))
        self.data = jsontext.parse(jsonedit.without_comments(self.text))

    def changed(self, changes: list[Change]) -> str:
        return jsonedit.update(self.text, changes)


class _Toml:
    def __init__(self, text: str, name: str) -> None:
        self.text, self.data = text, tomltext.parse(text, name)

    def changed(self, changes: list[Change]) -> str:
        document = tomlkit.parse(self.text)
        for route, old, new in changes:
            table: Any = document
            for step in route:
                table = table[step]
            for key, value in new.items():
                if value != old.get(key):
                    table[key] = tomltext.inline(value)
            for key in old.keys() - new.keys():
                del table[key]
        return tomlkit.dumps(document)


def _open(text: str, path: Path) -> _Json | _Toml:
    if path.suffix.lower() == ".toml":
        return _Toml(text, str(path))
    try:
        return _Json(text)
    except InputError as error:
        raise InputError(f"{path}: {error}; repair the file first") from None


def _servers(data: Any) -> Iterator[tuple[Route, Entry]]:
    for home in (*_HOMES, *(("projects", folder, "mcpServers") for folder in part(data, "projects"))):
        for name, entry in part(data, *home).items():
            yield (*home, name), part(entry)


def rewrite(path: Path, options: Sequence[str] | None, only: str | None) -> list[Outcome]:
    """Wrap each server, or the one called `only`, in a proxy with these flags. With none, unwrap."""
    saved = read_bytes(str(path), SIZE_LIMIT)
    config = _open(decode_text(saved, str(path)), path)
    python, *flags = map(for_config, (os.path.abspath(sys.executable), *(options or ())))
    wrapper = Wrapper(python, tuple(flags), isinstance(config, _Toml))
    changes: list[Change] = []
    outcomes, wanted = [], dict(_servers(config.data))
    for route, old in list(wanted.items()):
        if only in (None, name := route[-1]):
            try:
                new = wanted[route] = wrapper.unwrap(old) if options is None else wrapper.wrap(name, old)
            except Unfit as unfit:
                outcomes.append(Outcome(name, False, left=str(unfit)))
                continue
            if new != old:
                changes.append((route, old, new))
            outcomes.append(
                Outcome(name, new != old, remote="--url" in new.get("args", ()) and "command" not in old)
            )
    if not outcomes:
        places = ", ".join(".".join(home) for home in _HOMES)
        raise InputError(f"{path}: has no MCP server{f' {only!r}' if only else 's'} under any of {places}")
    if changes:
        text = config.changed(changes)
        if dict(_servers(_open(text, path).data)) != wanted:
            raise InputError(f"{path}: is laid out in a way that sayso can't edit safely; edit it by hand")
        rewrite_text(path, saved, text)
    return outcomes
