"""Translating GitHub Copilot CLI's tool calls into sayso's tools and arguments."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

from sayso._hosts.definitions import definitions_in, with_parents
from sayso._hosts.hook_event import one_or_all, text_field, without_sayso_arguments
from sayso._hosts.patch import patch_arguments
from sayso._model.errors import InputError
from sayso._text import jsontext
from sayso._text.files import read_text

#: sayso's tool and arguments for a call, and any doubt about what the call does.
Translation = tuple[str, dict[str, Any], str | None]

_BUILT_IN_SERVER = "github-mcp-server"
_MAX_CONFIG = 8 << 20


def translate(name: str, given: Any, folders: list[str | None], home: str) -> Translation:
    """`folders` are where the host works, and `home` holds the user's settings."""
    if name == "apply_patch" and isinstance(given, str):
        return "write", *patch_arguments(given)
    # Earlier versions send the arguments as JSON text.
    given = jsontext.parse(given) if isinstance(given, str) else given
    if not isinstance(given, dict):
        raise InputError("the hook's input is malformed: toolArgs must be an object")
    if name in ("bash", "powershell"):
        doubt = None if name == "bash" else "sayso reads bash, and can't be sure of a PowerShell command"
        return "shell", {"command": text_field(given, "command")}, doubt
    if name == "str_replace_editor":
        name = "view" if given.get("command") == "view" else "edit"
    if name in ("view", "create", "edit"):
        args = {"path": _paths([text_field(given, "path")]), **without_sayso_arguments(given)}
        lines = given.get("view_range")
        if name == "view" and isinstance(lines, list) and lines[1:] and lines[1] != -1:
            args["limit"] = lines[1]
        return "read" if name == "view" else "write", args, None
    if name in ("grep", "rg", "glob"):
        args = {"path": _searched(given), "list" if name == "glob" else "search": True}
        narrowed = {"glob": given["glob"]} if given.get("glob") else {}
        return "read", {**args, "pattern": given.get("pattern"), **narrowed}, None
    if name == "apply_patch":
        return "write", *patch_arguments(text_field(given, "input"))
    if name == "web_fetch":
        return "fetch", {**given, "url": text_field(given, "url")}, None
    if name == "task":
        return name, given, _agent_doubt(str(given.get("agent_type")), folders, home)
    return _mcp_tool(name, given, folders, home) if "-" in name else (name, given, None)


def _paths(names: list[str]) -> str | list[str]:
    """Return the paths that the names may stand for. Copilot takes "~" for a name like any other."""
    literal = [f"./{name}" if name[:1] == "~" else name for name in names]
    # ".." leads elsewhere if it is resolved before a link is followed.
    return one_or_all([*names, *literal, *(os.path.normpath(name) for name in literal if ".." in name)])


def _searched(given: dict[str, Any]) -> str | list[str]:
    """Return the paths that a search may cover. Copilot splits a text that names several."""
    names = []
    for value in filter(None, (given.get("paths"), given.get("path"))):
        for name in value if isinstance(value, list) else [value]:
            if not isinstance(name, str):
                raise InputError("the hook's input is malformed: paths must be text")
            names += [name or ".", *(part.strip("\"'") or "." for part in name.replace(",", " ").split())]
    return _paths(names or ["."])


def _agent_doubt(name: str, folders: list[str | None], home: str) -> str | None:
    """Say why a custom agent can't be judged, if it has hooks or servers of its own."""
    roots = [os.path.join(folder, own) for folder in with_parents(*folders) for own in (".github", ".claude")]
    try:
        agents = definitions_in(os.path.join(root, "agents") for root in (*roots, home))
        return next(filter(None, (agent.doubt() for agent in agents if agent.is_named(name))), None)
    except InputError as error:
        return f"sayso can't tell what it runs: {error}"


def _mcp_tool(name: str, given: dict[str, Any], folders: list[str | None], home: str) -> Translation:
    """Turn `server-tool` into `server.tool`. Either part may hold hyphens, so the servers are looked up."""
    servers = {name.partition("-")[0]}
    if name.count("-") > 1:
        servers = {server for server in _servers(folders, home) if name.startswith(f"{server}-")}
    server = max(servers, key=len, default=name.rpartition("-")[0])
    doubt = None if len(servers) == 1 else f"sayso can't tell which MCP server {name} belongs to"
    return f"{server}.{name[len(server) + 1 :]}", given, doubt


def _servers(folders: list[str | None], home: str) -> set[str]:
    files = [
        os.path.join(at, name) for at in with_parents(*folders) for name in (".mcp.json", ".github/mcp.json")
    ]
    servers = {_BUILT_IN_SERVER}
    for file in filter(os.path.isfile, (*files, os.path.join(home, "mcp-config.json"))):
        # A server that is missed here leaves its tools in doubt.
        with suppress(InputError):
            config = jsontext.parse(read_text(file, _MAX_CONFIG))
            if isinstance(config, dict) and isinstance(listed := config.get("mcpServers", config), dict):
                servers.update(listed)
    return servers
