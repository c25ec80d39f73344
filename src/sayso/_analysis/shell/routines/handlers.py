"""The function for each name that a form can give as `special`. Each raises Objection, or returns."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.parts import Danger, Objection, Routine
from sayso._analysis.shell.routines import (
    branches,
    containers,
    forms,
    packages,
    processes,
    requests,
    servers,
)
from sayso._analysis.shell.routines.forms import Form
from sayso._analysis.shell.routines.session import Session

HANDLERS: dict[str, Callable[[Form, Session], None]] = {
    "branches.checkout": branches.checkout,
    "branches.create": branches.create,
    "branches.fetch": branches.fetch,
    "branches.named": branches.named,
    "branches.stash": branches.stash,
    "branches.worktree": branches.worktree,
    "containers.compose": containers.compose,
    "containers.named": containers.named,
    "packages.install": packages.install,
    "packages.pip": packages.pip,
    "processes.by_id": processes.by_id,
    "processes.by_name": processes.by_name,
    "processes.by_port": processes.by_port,
    "requests.addresses": requests.addresses,
    "requests.curl": requests.curl,
    "requests.httpie": requests.httpie,
    "requests.probe": requests.probe,
    "requests.wget": requests.wget,
    "servers.files": servers.files,
    "servers.server": servers.server,
    "servers.task": servers.task,
}
_NEED_SESSION = ("containers.", "packages.", "processes.")


def routine_of(invocation: Invocation, start: str | None) -> Routine | None:
    """Return the routine whose form a command has. `start` is the folder in which the shell starts it."""
    for form in forms.matching(invocation, start):
        special = form.entry.special
        if special != "servers.task" or servers.is_server_task(form):
            server = servers.mark_of(form) if special.startswith("servers.") else ""
            return Routine(form.routine, partial(_objection, form), special.startswith(_NEED_SESSION), server)
    return None


def _objection(form: Form, session: Session) -> Objection | None:
    try:
        if form.invocation.expansion.secret:
            raise Objection("is given a credential")
        HANDLERS[form.entry.special](form, session)
    except Objection as objection:
        return objection.with_traceback(None)
    except Exception as error:  # A bug here must lead to an ask, never to an allow or a crash.
        return Danger(f"could not be analysed ({type(error).__name__}: {error})")
    return None
