"""The routine `localhost`: starting the project's development servers."""

from __future__ import annotations

import re

from sayso._analysis import loopback
from sayso._analysis.shell.parts import Objection
from sayso._analysis.shell.routines.forms import Form
from sayso._analysis.shell.routines.session import Session
from sayso._analysis.shell.values import HOLE, shown
from sayso._analysis.shell.word_roles import name_words

_APPLICATION = re.compile(r"\w+(\.\w+)*:[\w.]+")
#: Variables by which servers are told where to listen.
_HOST_VARIABLES = ("HOST", "HOSTNAME", "BIND", "BINDING", "FLASK_RUN_HOST", "UVICORN_HOST", "NUXT_HOST")


def _task(form: Form) -> list[str]:
    """Return the task and what follows it. `yarn workspace` has the workspace's name in front."""
    return form.options.operands[len(form.entry.operands.split()) :]


def is_server_task(form: Form) -> bool:
    """Say whether a runner's one task is named as a dev server: `dev:web` is, and `start:prod` is not."""
    words = _task(form)
    if len(words) != 1 or not re.fullmatch(r"[\w:-]+", words[0]):
        return False
    pieces, lists = name_words(words[0]), form.context.lists("tasks")
    usual = form.entry.tasks.split()
    # `web:dev` is a server, but after most words `dev` names an environment, as in `migrate:dev`.
    named = next((piece for piece in pieces if piece not in lists["served"] or piece in usual), "") in usual
    return named and (lists["risky"] | lists["not_servers"]).isdisjoint(set(pieces) - set(usual))


def mark_of(form: Form) -> str:
    """Return a word that is in the command line of the server's process, by which that is recognised."""
    if form.entry.special == "servers.task":
        return str(_task(form)[0])
    return "runserver" if form.name.endswith("runserver") else form.invocation.program


def task(form: Form, session: Session) -> None:
    """Check where a server runs and listens."""
    folder = form.folder()
    for word in form.values("source"):
        form.project_path(word, folder)
    environment = {**form.invocation.expansion.state.variables, **form.invocation.environment}
    given = [environment.get(name, HOLE) for name in _HOST_VARIABLES if name in form.variables()]
    for host in (*form.values("host"), *given):
        if not loopback.is_loopback(host):
            raise Objection(f"lets other machines connect ({shown(host)})")
    if not all(port.isdigit() for port in form.values("port")):
        raise Objection("is given a port that is not a number")
    if any(name.endswith("_ENV") and environment.get(name, "").startswith("prod") for name in environment):
        raise Objection("runs with the settings for production")


def server(form: Form, session: Session) -> None:
    """Check a server that is started by its own name. The entry gives the role of its one operand."""
    task(form, session)
    role, operands = form.entry.operands, form.options.operands
    for word in operands:
        if role == "source":
            form.project_path(word, form.folder())
        elif role == "address" and not (word.isdigit() or loopback.is_loopback(word)):
            raise Objection(f"lets other machines connect ({shown(word)})")
        if not role or len(operands) > 1 or (role == "application" and not _APPLICATION.fullmatch(word)):
            raise Objection(f"has an operand that is not known to be safe ({shown(word)})")


def files(form: Form, session: Session) -> None:
    """Check a server of a folder's files, which must be told to listen on loopback."""
    if not form.values("host"):
        serves = form.name == "http.server"
        raise Objection(
            "shows the folder to other machines; add --bind 127.0.0.1" if serves else "runs a script"
        )
    server(form, session)
