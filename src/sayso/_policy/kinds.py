"""The kinds of argument that a policy understands: commands, paths, addresses and SQL.

Each kind is a key of [tool.NAME] tables and a form of pattern, and most are built-in tools. To add one, write
its subject, its pattern and the functions that make them, and give it a row here. The schema, pattern
parsing, splitting, levels, the index and lint all read this table.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import msgspec

from sayso._model.call import ARGUMENTS
from sayso._policy.match import addresses, commands, paths, tables
from sayso._policy.match.pattern import Pattern
from sayso._policy.split import Splitter


class Kind(msgspec.Struct, frozen=True):
    """One kind of argument.

    argument      The built-in tool's argument that is of this kind, or None if there is no such tool.
    parse         Makes a pattern from its whole text, the kind's name and the text in its brackets.
    split         Adds the subjects in an argument's value to a splitter.
    level         The side-effect level, or None if each subject has its own.
    facts         What `when` can test besides arguments. A subject's `fact` method gives their values.
    needs_folder  Whether an argument's meaning depends on the working folder.
    host_name     What hosts call the tool, in lower case, for "did you mean" hints.
    """

    argument: str | None
    parse: Callable[[str, str, str], Pattern]
    split: Callable[[Splitter, str, Any], None]
    level: str | None
    facts: tuple[str, ...] = ()
    needs_folder: bool = False
    host_name: str | None = None


_PATH_FACTS = ("folder", "recursive", "delete")

KINDS = {
    "shell": Kind(
        ARGUMENTS["shell"],
        commands.parse,
        Splitter.add_commands,
        level=None,
        facts=("kind", "hazard", "branch", "folder", "routine"),
        needs_folder=True,
        host_name="bash",
    ),
    "read": Kind(
        ARGUMENTS["read"],
        paths.parse,
        Splitter.add_paths,
        level="read_only",
        facts=(*_PATH_FACTS, "public_key"),
        needs_folder=True,
    ),
    "write": Kind(
        ARGUMENTS["write"],
        paths.parse,
        Splitter.add_paths,
        level="workspace_write",
        facts=_PATH_FACTS,
        needs_folder=True,
        host_name="edit",
    ),
    "fetch": Kind(
        ARGUMENTS["fetch"],
        addresses.parse,
        Splitter.add_urls,
        level="network",
        facts=("routine",),
        host_name="webfetch",
    ),
    # Users have tools of their own that are called `sql`, so it is no built-in.
    "sql": Kind(None, tables.parse, Splitter.add_sql, level=None),
}
BY_HOST_NAME = {kind.host_name: name for name, kind in KINDS.items() if kind.host_name}
