"""The routine `localhost`: ending the dev servers that this session started, and no other process.

A process is the session's if it, or one of its ancestors, began in the workspace while a recorded command
that starts a dev server was running, and has that server's name in its command line. A target that matches
no process isn't allowed either: sayso may not see the processes that the command would.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from sayso._analysis.shell.output import LSOF_BY_PORT
from sayso._analysis.shell.parts import Objection
from sayso._analysis.shell.routines.forms import Form
from sayso._analysis.shell.routines.session import Session
from sayso._analysis.shell.values import HOLE, origin_of

if TYPE_CHECKING:
    from psutil import Process

_SIGNAL = re.compile(r"-(0|1|2|9|15|(SIG)?(HUP|INT|KILL|TERM))")
_JOB = re.compile(r"%(\d+|[%+-])?")
#: The patterns that mean the same to pkill and to Python, and take no time to match.
_PATTERN = re.compile(r"\w[\w .:/@=-]*(\.\*[\w .:/@=-]+)?(\|\w[\w .:/@=-]*(\.\*[\w .:/@=-]+)?)*", re.ASCII)
#: Seconds by which a process's start may miss its command: the system gives it only to about a second, and
#: a background job may begin after its command has returned.
_EARLY, _LATE = 1.0, 3.0
#: How long a command whose end isn't recorded is taken to have needed to start its server.
_STARTING = 30.0


def by_id(form: Form, session: Session) -> None:
    """Check `kill`. The shell's own jobs, `%1` and `$!`, were started by the session."""
    targets = _without_signal(form.options.operands)
    if not targets:
        raise Objection("names no process")
    for word in targets:
        source = origin_of(word).processes if word == HOLE else ()
        if _JOB.fullmatch(word) or source == ("$!",):
            continue
        if word.isascii() and word.isdigit() and int(word) > 1:
            _require_own(form, session, [it for it in _processes() if it.pid == int(word)])
        elif source[:1] == ("pgrep",):
            _require_own(form, session, _named(list(source[1:])))
        elif source[:1] == ("lsof",) and (found := LSOF_BY_PORT.fullmatch(" ".join(source[1:]))):
            _require_own(form, session, _on_ports(found["ports"].split(","), clients=not found["listening"]))
        else:
            raise Objection("ends a process that is known only at run time")


def by_name(form: Form, session: Session) -> None:
    _require_own(form, session, _named(_without_signal(form.options.operands)))


def by_port(form: Form, session: Session) -> None:
    """Check `fuser -k 3000/tcp`."""
    words = [word for word in form.options.operands if word != "-k" and not _SIGNAL.fullmatch(word)]
    if not all(re.fullmatch(r"\d+/tcp", word) for word in words):
        raise Objection("is not known to be safe")
    _require_own(form, session, _on_ports([word.removesuffix("/tcp") for word in words], clients=False))


def _without_signal(words: list[str]) -> list[str]:
    if words[:1] == ["-s"] and _SIGNAL.fullmatch("-" + "".join(words[1:2])):
        return words[2:]
    return words[1:] if words and _SIGNAL.fullmatch(words[0]) else words


def _processes() -> Iterator[Process]:
    import psutil  # Slow to import, and few commands need it.  # noqa: PLC0415

    return psutil.process_iter(["name", "cmdline"], ad_value="")


def _named(words: list[str]) -> list[Process]:
    """Return the processes that pkill's arguments pick. With `-f`, the pattern is tried on command lines."""
    if words[:-1] not in ([], ["-f"]) or not words or not _PATTERN.fullmatch(words[-1]):
        raise Objection("picks processes in a way that can't be followed")
    pattern = re.compile(words[-1])
    return [
        process
        for process in _processes()
        if pattern.search(process.info["name"] or "")
        or pattern.search(" ".join((process.info["cmdline"] or [])[: None if len(words) > 1 else 1]))
    ]


def _on_ports(ports: list[str], *, clients: bool) -> list[Process]:
    """Return the processes that have these ports open and, with `clients`, those connected to them."""
    import psutil  # noqa: PLC0415

    wanted, found = set(map(int, ports)), []
    for process in _processes():
        # What this user can't see, it can't end either.
        with suppress(psutil.Error):
            ends = [end for it in process.net_connections() for end in (it.laddr, it.raddr)[: 1 + clients]]
            if any(end and end[1] in wanted for end in ends):
                found.append(process)
    return found


def _require_own(form: Form, session: Session, targets: list[Process]) -> None:
    if not targets:
        raise Objection("matches no running dev server that this session started")
    for process in targets:
        if not _is_own(form, session, process):
            name = f"{process.info['name']}, {process.pid}"
            raise Objection(f"ends a process that is not a dev server that this session started ({name})")


def _is_own(form: Form, session: Session, process: Process) -> bool:
    import psutil  # noqa: PLC0415

    with suppress(psutil.Error):
        for it in (process, *process.parents()):
            started = it.create_time()
            if started < session.began - _EARLY:
                break
            marks = list(_servers_started(session, started))
            words = [word.strip("'\"").rpartition("/")[2] for word in " ".join(it.cmdline()).split()]
            if any(mark in words for mark in marks) and form.context.in_workspace(it.cwd()):
                return True
    return False


def _servers_started(session: Session, time: float) -> Iterator[str]:
    """Yield the mark of each dev server that a command of the session was starting at this time."""
    for command in session.commands:
        seconds = _STARTING if command.seconds is None else command.seconds
        if command.start - _EARLY <= time <= command.start + seconds + _LATE:
            yield from (
                part.routine.server for part in command.parts() if part.routine and part.routine.server
            )
