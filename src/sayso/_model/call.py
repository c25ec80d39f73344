"""A tool call, and the scope that says on whose behalf it is made."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from sayso._model.errors import InputError
from sayso._model.value import Value

#: Side-effect levels, from least to most. A tool that declares none ranks above them all.
LEVELS = ("none", "read_only", "workspace_write", "process_exec", "network")
#: The tool name under which calls to a model are decided and recorded.
MODEL = "model"
#: The argument that each built-in tool acts on.
ARGUMENTS = {"shell": "command", "read": "path", "write": "path", "fetch": "url"}
#: The names that hosts give to the old and the new text of an edit.
EDIT_ARGUMENTS = (("old_string", "new_string"), ("old_str", "new_str"))
#: The fields of a Scope by which recorded calls can be filtered.
SCOPE_NAMES = ("run", "session", "agent", "user", "tenant")


def level_named(value: str | None, what: str) -> str | None:
    """Return `value` if it is a side-effect level or None, and raise InputError otherwise."""
    if value is not None and value not in LEVELS:
        raise InputError(f"{what} is one of {', '.join(LEVELS)}, not {value!r}")
    return value


@dataclass(frozen=True, kw_only=True)
class Scope(Value):
    """Says on whose behalf calls are made. `allow` is the run's own allow list."""

    run: str | None = None
    session: str | None = None
    agent: str | None = None
    user: str | None = None
    tenant: str | None = None
    roles: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()


NO_SCOPE = Scope()


def scope_names(source: object) -> dict[str, Any]:
    """Return the run, session, agent, user and tenant of a scope, a request or a recorded call."""
    return {name: getattr(source, name) for name in SCOPE_NAMES}


@dataclass(frozen=True)
class Call(Value):
    """One use of a tool.

    `args` contains the caller's own objects. Relative paths start at `cwd` (default: the process's
    folder). `workspace` is the project's root (default: the folder of the policy file).
    """

    tool: str
    args: Mapping[str, Any]
    scope: Scope = NO_SCOPE
    _: KW_ONLY
    cwd: str | None = None
    workspace: str | None = None
