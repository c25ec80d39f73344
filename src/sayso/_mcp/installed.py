"""Finding servers and proxies in the usual clients' configs."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from sayso._mcp.config_entries import Entry, url_of
from sayso._mcp.configs import servers_in
from sayso._mcp.shared_session import FLAG
from sayso._model.errors import InputError

#: Where clients keep their servers: in the project, and in the home folder.
_IN_BOTH = (".cursor/mcp.json", ".gemini/settings.json", ".codex/config.toml")
_IN_PROJECT = (".mcp.json", "mcp.json", ".vscode/mcp.json", ".github/mcp.json", *_IN_BOTH)
_IN_HOME = (
    ".claude.json",
    ".copilot/mcp-config.json",
    ".codeium/windsurf/mcp_config.json",
    ".config/Claude/claude_desktop_config.json",
    "Library/Application Support/Claude/claude_desktop_config.json",
    *_IN_BOTH,
)


def _entries(project: Path) -> Iterator[tuple[Path, str, Entry]]:
    for path in (*(project / it for it in _IN_PROJECT), *(Path.home() / it for it in _IN_HOME)):
        # A config that can't be read is the client's to report.
        with suppress(InputError):
            for name, entry in servers_in(path, project) if os.path.isfile(path) else ():
                yield path, name, entry


def urls_of(server: str, project: Path) -> set[str]:
    """The addresses that the configs give for a server."""
    return {url for _, name, entry in _entries(project) if name == server and (url := url_of(entry))}


def proxies(project: Path) -> dict[Path, dict[str, str | None]]:
    """For each config that has proxies, the session of each by its name. None is a session of its own."""
    found: dict[Path, dict[str, str | None]] = {}
    for path, name, entry in _entries(project):
        args = entry.get("args")
        words = [str(entry.get("command")), *map(str, args if isinstance(args, list) else ())]
        own = list(takewhile(lambda word: word != "--", words))
        if "mcp" in own and any(word.endswith(("sayso", "sayso.exe")) for word in own):
            session = FLAG if FLAG in own else _option(own, "--session")
            found.setdefault(path, {})[_option(own, "--name") or name] = session
    return found


def _option(words: list[str], flag: str) -> str | None:
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if word.partition("=")[0] == flag:
            return word.partition("=")[2] or following
    return None
