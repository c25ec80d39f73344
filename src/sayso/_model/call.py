"""A call: which tool, with what, on whose behalf."""

from __future__ import annotations

from sayso._model.errors import InputError
from sayso._model.value import Value, fill

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

#: Side-effect levels, rising. A tool that declares none ranks above them all.
LEVELS = ("none", "read_only", "workspace_write", "process_exec", "network")
#: The tool that stands for calls to a model.
MODEL = "model"
#: The argument that each built-in tool acts on.
ARGUMENTS = {"shell": "command", "read": "path", "write": "path", "fetch": "url"}
#: The names in a Scope, each of which calls can be listed by.
SCOPE_NAMES = ("run", "session", "agent", "user", "tenant")


def level_named(value: str | None, what: str) -> str | None:
    if value is not None and value not in LEVELS:
        raise InputError(f"{what} is one of {', '.join(LEVELS)}, not {value!r}")
    return value


class Scope(Value):
    """On whose behalf calls are made. `allow` is the run's own allow list."""

    run: str | None
    session: str | None
    agent: str | None
    user: str | None
    tenant: str | None
    roles: tuple[str, ...]
    allow: tuple[str, ...]

    def __init__(
        self,
        *,
        run: str | None = None,
        session: str | None = None,
        agent: str | None = None,
        user: str | None = None,
        tenant: str | None = None,
        roles: tuple[str, ...] = (),
        allow: tuple[str, ...] = (),
    ) -> None:
        self.__dict__.update(
            run=run, session=session, agent=agent, user=user, tenant=tenant, roles=roles, allow=allow
        )


NO_SCOPE = Scope()


def scope_names(holder: object) -> dict[str, Any]:
    """Whose a scope, a request or a recorded call is."""
    return {name: getattr(holder, name) for name in SCOPE_NAMES}


class Call(Value):
    """One use of a tool.

    `args` holds the caller's own objects. Relative paths start at `cwd` (default: the process's
    folder). `workspace` is the project's root (default: the folder of the policy file).
    """

    tool: str
    args: Mapping[str, Any]
    scope: Scope
    cwd: str | None
    workspace: str | None

    def __init__(
        self,
        tool: str,
        args: Mapping[str, Any],
        scope: Scope = NO_SCOPE,
        *,
        cwd: str | None = None,
        workspace: str | None = None,
    ) -> None:
        fill(self, {"tool": tool, "args": args, "scope": scope, "cwd": cwd, "workspace": workspace})
