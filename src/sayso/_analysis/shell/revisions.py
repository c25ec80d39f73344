"""Git revisions, which can name files as well as commits."""

from __future__ import annotations

import os

from sayso._analysis.resolve_path import may_exist
from sayso._analysis.shell import file_roles
from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.values import HOLE, Content, origin_of


def top_level(cwd: str | None) -> str | None:
    """Return the nearest folder at or above `cwd` that contains `.git`."""
    folder = cwd and os.path.realpath(cwd)
    while folder and not may_exist(folder + "/.git"):
        folder = folder.rpartition("/")[0]
    return folder or None


def revision(invocation: Invocation, word: str) -> None:
    """Judge a revision, a path or `revision:path` that is given to a subcommand that can print files."""
    if HOLE in word:
        if origin_of(word).content != Content.TOKEN or HOLE in word.partition(":")[2]:
            if invocation.part.name == "git grep":
                file_roles.read(invocation, "search", word)
            else:
                invocation.access("read" if prints_contents(invocation) else "list", word)
            return
        word = word.replace(HOLE, "HEAD" if ".." in word or ":" in word else "")
    if word.startswith((":!", ":^", ":(exclude")):
        return
    if word.startswith(":("):
        word = word.partition(")")[2]
    elif ":" in word:
        # `:0:name` is a stage of the index, and `main@{10:30}:name` has a colon in its revision.
        path = word.rpartition("}:")[2] if "}:" in word else word.partition(":")[2]
        path = path[2:] if word[0] == ":" and path[1:2] == ":" else path.lstrip("/")
        if not path.startswith(("./", "../")):
            path = os.path.join(top_level(invocation.part.cwd) or invocation.part.cwd or HOLE, path)
        invocation.access("read", path)
        return
    if prints_contents(invocation):
        file_roles.read(invocation, "read", word, recursive=word.startswith(("/", "../")) or word == "..")
        if "*" in word:
            file_roles.select(invocation, word)


def prints_contents(invocation: Invocation) -> bool:
    """Say whether the subcommand, with its flags, may print files' contents and not only their names."""
    lists = invocation.context.lists("git")
    flags = {flag for flag, _, _ in invocation.options.flags}
    if invocation.options.unlisted_flag or not lists["patches"].isdisjoint(flags):
        return True
    summarised = invocation.part.name == "git diff" and not lists["summaries"].isdisjoint(flags)
    return not summarised and invocation.part.name != "git log"
