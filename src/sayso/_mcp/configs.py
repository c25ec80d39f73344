"""Putting the proxy in front of the servers in a client's config file, and taking it out again."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from sayso._mcp.config_entries import CannotRewrite, Entry, Wrapper
from sayso._mcp.wire import part
from sayso._model.errors import InputError
from sayso._text import jsonedit, jsontext, tomltext
from sayso._text.files import decode_text, for_config, read_bytes
from sayso._text.saving import rewrite_text

#: This is large because Claude Code keeps its history in the same file.
SIZE_LIMIT = 64 << 20
_SERVER_TABLES = (("mcpServers",), ("servers",), ("mcp", "servers"), ("mcp_servers",))
_STRING_OR_LAST_COMMA = re.compile(r'"(?:[^"\\]|\\.)*+"|(,)(?=\s*+[]}])')

KeyPath = tuple[str, ...]
#: Where a server is, with its entry before and after.
Change = tuple[KeyPath, Entry, Entry]


@dataclass(frozen=True)
class Outcome:
    """What happened to one server's entry. `skipped` is why it could not be changed."""

    server: str
    changed: bool
    remote: bool = False
    skipped: str | None = None


class _Json:
    """A JSON config, which may have comments and trailing commas, as editors allow."""

    def __init__(self, text: str) -> None:
        bare = jsonedit.without_comments(text)
        commas = [found.start() for found in _STRING_OR_LAST_COMMA.finditer(bare) if found[1]]
        self.text = "".join(text[a + 1 : b] for a, b in zip([-1, *commas], [*commas, len(text)], strict=True))
        self.data = jsontext.parse(jsonedit.without_comments(self.text))

    def changed(self, changes: list[Change]) -> str:
        return jsonedit.update(self.text, changes)


class _Toml:
    """A TOML config, as Codex has. Changes keep its comments and layout."""

    def __init__(self, text: str, name: str) -> None:
        self.text, self.data = text, tomltext.parse(text, name)

    def changed(self, changes: list[Change]) -> str:
        document = tomlkit.parse(self.text)
        for keys, old, new in changes:
            table: Any = document
            for step in keys:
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


def _servers(data: Any) -> Iterator[tuple[KeyPath, Entry]]:
    for table in (
        *_SERVER_TABLES,
        *(("projects", folder, "mcpServers") for folder in part(data, "projects")),
    ):
        for name, entry in part(data, *table).items():
            yield (*table, name), part(entry)


def servers_in(path: Path, project: Path) -> Iterator[tuple[str, Entry]]:
    """Yield the name and entry of each server that a config has for this project."""
    config = _open(decode_text(read_bytes(str(path), SIZE_LIMIT), str(path)), path)
    for keys, entry in _servers(config.data):
        if keys[0] != "projects" or keys[1] == str(project):
            yield keys[-1], entry


def rewrite(
    path: Path, options: Sequence[str] | None, only: str | None, has_login: Callable[[str, str], bool]
) -> list[Outcome]:
    """Wrap each server, or the one called `only`, in a proxy with `options`. If None, unwrap them."""
    saved = read_bytes(str(path), SIZE_LIMIT)
    config = _open(decode_text(saved, str(path)), path)
    python, *flags = map(for_config, (os.path.abspath(sys.executable), *(options or ())))
    wrapper = Wrapper(python, tuple(flags), isinstance(config, _Toml), has_login)
    changes: list[Change] = []
    outcomes, wanted = [], dict(_servers(config.data))
    for keys, old in list(wanted.items()):
        if only in (None, name := keys[-1]):
            try:
                new = wanted[keys] = wrapper.unwrap(old) if options is None else wrapper.wrap(name, old)
            except (CannotRewrite, InputError) as error:
                outcomes.append(Outcome(name, False, skipped=str(error)))
                continue
            if new != old:
                changes.append((keys, old, new))
            outcomes.append(
                Outcome(name, new != old, remote="--url" in new.get("args", ()) and "command" not in old)
            )
    if not outcomes:
        places = ", ".join(".".join(table) for table in _SERVER_TABLES)
        raise InputError(f"{path}: has no MCP server{f' {only!r}' if only else 's'} under any of {places}")
    if changes:
        text = config.changed(changes)
        if dict(_servers(_open(text, path).data)) != wanted:
            raise InputError(f"{path}: is laid out in a way that sayso can't edit safely; edit it by hand")
        rewrite_text(path, saved, text)
    return outcomes
