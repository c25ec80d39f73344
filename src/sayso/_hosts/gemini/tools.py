"""Translating Gemini CLI's tool calls into sayso's tools and arguments."""

from __future__ import annotations

import os
from typing import Any
from urllib.parse import unquote

from sayso._hosts.hook_event import one_or_all, text_field, without_sayso_arguments
from sayso._model.errors import InputError

_FILE_TOOLS = {"read_file": "read", "write_file": "write", "replace": "write"}


def translate(name: str, given: dict[str, Any], cwd: str) -> tuple[str, dict[str, Any]]:
    """Return sayso's tool and arguments for a call. Other tools keep their names and arguments."""
    if name == "run_shell_command":
        return "shell", {"command": text_field(given, "command")}
    if name in _FILE_TOOLS:
        rest = {key: value for key, value in without_sayso_arguments(given).items() if key != "file_path"}
        if name == "read_file" and given.get("end_line"):
            rest["limit"] = given["end_line"]
        return _FILE_TOOLS[name], {"path": _possible_paths(cwd, text_field(given, "file_path")), **rest}
    if name in ("list_directory", "glob"):
        return "read", {
            "path": _possible_paths(cwd, folder_of(given)),
            "list": True,
            "pattern": given.get("pattern"),
        }
    if name in ("grep_search", "search_file_content"):
        search = {
            "path": _possible_paths(cwd, folder_of(given)),
            "search": True,
            "pattern": given.get("pattern"),
        }
        narrowed = given.get("include_pattern") or given.get("include")
        return "read", {**search, "glob": narrowed} if narrowed else search
    if name == "read_many_files":
        return "read", _read_many_arguments(given, cwd)
    if name == "web_fetch":
        return "fetch", _fetch_arguments(given)
    return name, given


def guesses_file(given: dict[str, Any], cwd: str) -> bool:
    """Whether Gemini would pick the file to edit.

    If a relative path doesn't exist, Gemini looks for a single file whose path ends the same way.
    """
    path = given["file_path"]
    return given.get("old_string") != "" and not (
        os.path.isabs(path) or os.path.exists(os.path.join(cwd, path))
    )


def _possible_paths(cwd: str, *names: str) -> str | list[str]:
    """Return every path that Gemini may resolve the names to, or the path itself if there is only one.

    Gemini drops NULs, and may drop a leading @ and decode %XX.
    """
    found = []
    for name in names:
        name = name.replace("\0", "")
        for spelling in (name, name[1:].lstrip("/\\")) if name[:1] == "@" else (name,):
            # Gemini resolves ".." before it follows links, and doesn't expand "~".
            path = os.path.normpath(os.path.join(cwd, spelling))
            found += [path, os.path.normpath(unquote(path))]
    return one_or_all(found)


def folder_of(given: dict[str, Any]) -> str:
    """The folder that a tool is told to work in, which may be a relative path."""
    return text_field(given, "dir_path") if given.get("dir_path") else "."


def _read_many_arguments(given: dict[str, Any], cwd: str) -> dict[str, Any]:
    """Describe a read of several globs as a search of the folders that they start in."""
    globs = given.get("include")
    if not isinstance(globs, list) or not all(isinstance(glob, str) for glob in globs):
        raise InputError("the hook's input is malformed: include must be a list of text")
    starts, filters = [], []
    for glob in globs:
        names = glob.replace("\\", "/").split("/")
        plain = next((n for n, name in enumerate(names) if set(name) & set("*?[{(")), len(names))
        starts.append("/".join(names[:plain]))
        if plain < len(names):
            filters.append("/".join(names[plain:]))
    return {
        "path": _possible_paths(cwd, *starts),
        **({"search": True, "glob": " ".join(filters)} if filters else {}),
    }


def _fetch_arguments(given: dict[str, Any]) -> dict[str, Any]:
    """Gemini fetches the URLs that it finds in the prompt, so collect those as the `url` argument."""
    prompt = text_field(given, "prompt") if "url" not in given or "prompt" in given else ""
    # Gemini splits the prompt in JavaScript, where U+FEFF is also a space.
    urls = [word for word in prompt.replace("\ufeff", " ").split() if "://" in word]
    urls += [text_field(given, "url")] if "url" in given else []
    return {**given, "url": urls[0] if len(urls) == 1 else urls}
