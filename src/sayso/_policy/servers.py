"""Ready [tool] tables for the reference MCP servers: what each of their tools does, as built-in calls."""

from __future__ import annotations

import os
import shlex
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from sayso._model.values import plain


class Use(NamedTuple):
    """One thing that a tool acts on.

    value    Takes the command, path or address from the call's arguments.
    options  The built-in tool's other arguments, such as `list`. None means the call's own.
    """

    kind: str
    value: Callable[[Mapping[str, Any]], Any]
    options: dict[str, Any] | None


def _file(kind: str, argument: str = "path", **options: bool) -> Use:
    def paths(args: Mapping[str, Any]) -> list[str | None]:
        value = plain(args.get(argument))
        return [it for path in (value if isinstance(value, list) else [value]) for it in _readings(path)]

    return Use(kind, paths, options)


def _readings(path: object) -> list[str | None]:
    """Return the files that the filesystem server may take a path for. None is one that we can't tell."""
    if not isinstance(path, str) or not path:
        return [None]
    # It drops `..` before it follows links, and takes a name for another of equal meaning in Unicode.
    path = os.path.normpath(os.path.expanduser(path) if path.partition("/")[0] == "~" else path)
    found: list[str | None] = [path, unicodedata.normalize("NFC", path)]
    if os.path.isdir(os.path.dirname(decomposed := unicodedata.normalize("NFD", path))):
        found.append(decomposed)
    # A relative path starts at one of the server's own folders, which may not be ours.
    return [*dict.fromkeys(found), *([] if os.path.isabs(path) else [None])]


def _git(*words: str) -> Use:
    """`words` follow `git` on the line. One in braces is an argument, and `?` marks it as optional."""

    def line(args: Mapping[str, Any]) -> str | None:
        repository = args.get("repo_path")
        # The server expands variables in this path.
        if not isinstance(repository, str) or "$" in repository:
            return None
        filled: list[Any] = []
        for word in words:
            value = plain(args.get(word.strip("{}?"))) if word[0] == "{" else word
            if value is not None or "?" not in word:
                filled += value if isinstance(value, list) else [value]
        if not all(isinstance(word, str) for word in filled):
            return None
        return f"cd {shlex.quote(os.path.expanduser(repository))} && git {shlex.join(filled)}"

    return Use("shell", line, {})


_READ, _LIST = (_file("read"),), (_file("read", list=True),)

SERVERS: dict[str, dict[str, tuple[Use, ...]]] = {
    "filesystem": {
        "read_file": _READ,
        "read_text_file": _READ,
        "read_media_file": _READ,
        "read_multiple_files": (_file("read", "paths"),),
        "write_file": (_file("write"),),
        # Its reply is a diff, even of a dry run.
        "edit_file": (_file("write"), _file("read", limit=True)),
        "create_directory": (_file("write"),),
        "move_file": (
            _file("read", "source", limit=True),
            _file("write", "source", delete=True),
            _file("write", "destination"),
        ),
        "list_directory": _LIST,
        "list_directory_with_sizes": _LIST,
        "directory_tree": _LIST,
        "search_files": _LIST,
        "get_file_info": _LIST,
        "list_allowed_directories": (Use("read", lambda _: ".", {"list": True}),),
    },
    "git": {
        "git_status": (_git("status"),),
        "git_diff_unstaged": (_git("diff"),),
        "git_diff_staged": (_git("diff", "--cached"),),
        "git_diff": (_git("diff", "{target}"),),
        "git_log": (_git("log"),),
        "git_show": (_git("show", "{revision}"),),
        "git_branch": (_git("branch", "--list"),),
        "git_add": (_git("add", "--", "{files}"),),
        "git_commit": (_git("commit", "-m", "{message}"),),
        "git_reset": (_git("reset"),),
        "git_create_branch": (_git("branch", "{branch_name}", "{base_branch?}"),),
        "git_checkout": (_git("checkout", "{branch_name}"),),
    },
    "fetch": {"fetch": (Use("fetch", lambda args: args.get("url"), {}),)},
}
