"""Translating Claude Code's tool calls into sayso's tools and arguments."""

from __future__ import annotations

from typing import Any

from sayso._hosts.hook_event import mcp_name, text_field
from sayso._model.errors import InputError

#: For each tool that acts on one file: sayso's tool, and the argument that names the file.
_FILE_TOOLS = {
    "Read": ("read", "file_path"),
    "Write": ("write", "file_path"),
    "Edit": ("write", "file_path"),
    "MultiEdit": ("write", "file_path"),
    "NotebookEdit": ("write", "notebook_path"),
}


def translate(name: str, given: dict[str, Any], cwd: str) -> tuple[str, dict[str, Any]]:
    """Return sayso's tool and arguments for a call. Other tools keep their names and arguments."""
    if name in ("Bash", "PowerShell") or (name == "Monitor" and "command" in given):
        # As an argument, leaving the host's sandbox is shown and recorded, and an approval is bound to it.
        outside = {"dangerouslyDisableSandbox": True} if given.get("dangerouslyDisableSandbox") else {}
        return "shell", {"command": text_field(given, "command"), **outside}
    if name in _FILE_TOOLS:
        tool, key = _FILE_TOOLS[name]
        # Drop the arguments that mean something to sayso, or the model could disguise a read as a listing.
        rest = {k: value for k, value in given.items() if k not in (key, "path", "list", "search", "glob")}
        return tool, {"path": text_field(given, key), **rest}
    if name in ("Glob", "Grep") and "paths" in given:
        raise InputError(f'Claude Code\'s {name} has no "paths"; install sayso for the host that sent this')
    if name == "LSP":
        rest = {"operation": given.get("operation"), "search": True}
        return "read", {"path": given.get("filePath") or cwd, **rest}
    if name == "Monitor" and isinstance(given.get("ws"), dict):
        return "fetch", {**given, "url": text_field(given["ws"], "url")}
    if name == "Glob":
        return "read", {"path": given.get("path") or cwd, "list": True, "pattern": given.get("pattern")}
    if name == "Grep":
        narrowed = {"glob": given["glob"]} if given.get("glob") else {}
        return "read", {
            "path": given.get("path") or cwd,
            "search": True,
            "pattern": given.get("pattern"),
            **narrowed,
        }
    if name == "WebFetch":
        return "fetch", {**given, "url": text_field(given, "url")}
    return (mcp_name(name) if name.startswith("mcp__") else name), given
