"""`sayso hook HOST`: one event on stdin, one reply on stdout.

`Hook` answers events, in the hook's own process or in a worker of the daemon's. The arguments are parsed
by hand, because the command line's parser imports every other command.
"""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, NoReturn

from sayso._gateway import BLOCKING, Approver, Options, complete
from sayso._gateway.resident import ResidentGateway, has_managed_policy
from sayso._hook.answer import Responder, answer_guest, guest_of
from sayso._hook.client import LONGEST_INPUT, TOO_LATE, blocked, show
from sayso._hook.launch import start_daemon
from sayso._hosts import host_named
from sayso._hosts.hook_event import SessionEnd
from sayso._hosts.host import Reply
from sayso._hosts.line import DEADLINE, DEFAULT_WAIT
from sayso._hosts.project_hooks import in_charge
from sayso._hosts.prompts import Prompt
from sayso._model.errors import InputError, SaysoError
from sayso._model.text import visible
from sayso._telemetry import process as telemetry
from sayso._text.files import decode_text
from sayso._text.jsontext import dump, parse

#: What `--ask` can say, and the approver that it means.
ASK: dict[str, Approver] = {"host": "host", "queue": "queue", "deny": "deny-all"}


class Flags(NamedTuple):
    """The arguments of `sayso hook`."""

    host: str
    #: None for `--layers`.
    policy: str | None
    store: str | None
    ask: str
    wait: float
    silent_allow: bool

    @classmethod
    def parse(cls, arguments: list[str]) -> Flags:
        names, given, words = [], {}, iter(arguments)
        for word in words:
            flag, joined, value = word.partition("=")
            if flag in ("--policy", "--store", "--ask", "--wait"):
                given[flag] = value if joined else next(words, "")
            elif word in ("--silent-allow", "--layers"):
                given[word] = ""
            else:
                names.append(word)
        if len(names) != 1 or bool(given.get("--policy")) == ("--layers" in given):
            raise InputError(
                "usage: sayso hook HOST --policy FILE, or HOST --layers; see `sayso hook --help`"
            )
        ask, wait = given.get("--ask", "host"), given.get("--wait", str(DEFAULT_WAIT))
        if ask not in ASK:
            raise InputError(f"--ask is one of {', '.join(ASK)}")
        if not wait.replace(".", "", 1).isdecimal():
            raise InputError("--wait is a number of seconds")
        return cls(
            names[0],
            given.get("--policy") or None,
            given.get("--store"),
            ask,
            float(wait),
            "--silent-allow" in given,
        )


class Response(NamedTuple):
    """What a hook process exits with, and prints on stdout and stderr."""

    status: int
    output: str = ""
    errors: str = ""


def _replying(reply: Reply) -> Response:
    return Response(0, "" if reply is None else dump(reply) + "\n")


def _blocking(cause: object) -> Response:
    return Response(2, errors=blocked(visible(str(cause), lines=True)))


class Hook:
    """Answers the events of one hook line, and keeps its policy from one to the next."""

    deadline = DEADLINE

    def __init__(self, flags: Flags) -> None:
        self._flags = flags
        self._host = host_named(flags.host)
        self._approver = ASK[flags.ask]
        if self._approver == "host" and not self._host.prompts:
            self._approver = "queue"
        self._wait = 0.0 if self._approver == "deny-all" else flags.wait
        self._gateway: ResidentGateway | None = None

    def respond(self, data: bytes, set_deadline: Callable[[float], None]) -> Response:
        """Answer one event. `set_deadline` is told the seconds that the call may take, if it has to wait."""
        try:
            payload = _payload(data)
            if guest := guest_of(self._host, payload):
                return _replying(answer_guest(guest, payload))
            event = (
                self._host.read_end(payload) or self._host.read_prompt(payload) or self._host.read(payload)
            )
            if event is None:
                return Response(0)
            flags, project = self._flags, os.environ.get(self._host.project_variable or "")
            # The event's own folder plays no part, because the agent can change it.
            path = flags.policy or project or os.getcwd()
            if flags.policy is None and in_charge(self._host, Path(path)) and not has_managed_policy():
                return Response(0)
            if self._gateway is None:
                self._gateway = ResidentGateway(
                    path,
                    flags.store,
                    self._approver,
                    self._wait,
                    layered=flags.policy is None,
                    listeners=telemetry.listeners(),
                )
            self._gateway.before_call()
            options = Options(on_hold=lambda: set_deadline(DEADLINE + self._wait))
            responder = Responder(
                self._host, self._gateway, project, options, flags.silent_allow, can_confine=True
            )
            if isinstance(event, SessionEnd):
                responder.end_session(event)
                return Response(0)
            if isinstance(event, Prompt):
                complete(responder.hear(event, BLOCKING))
                return Response(0)
            return _replying(responder.answer(event))
        except SaysoError as error:
            return _blocking(error)
        except Exception as error:
            return _blocking(f"{type(error).__name__}: {error}")

    def finish_call(self) -> None:
        if self._gateway is not None:
            self._gateway.after_call()

    def is_out_of_date(self) -> bool:
        return self._gateway is not None and self._gateway.is_out_of_date()

    def close(self) -> None:
        if self._gateway is not None:
            self._gateway.close()


def _payload(data: bytes) -> dict[str, object]:
    if len(data) > LONGEST_INPUT:
        raise InputError(f"the hook's input is larger than the limit of {LONGEST_INPUT:,} bytes")
    try:
        payload = parse(decode_text(data, "stdin"))
    except InputError as error:
        raise InputError(f"the hook's input is cut or malformed: {error}") from None
    if type(payload) is not dict:
        raise InputError("the hook's input is malformed: it must be a JSON object")
    return payload


def serve(arguments: list[str], started: float) -> NoReturn:
    """Answer the event on stdin in this process, start a daemon for the next one, and exit."""
    try:
        hook = Hook(Flags.parse(arguments))
    except SaysoError as error:
        os._exit(show(*_blocking(error)))
    watchdog = _Watchdog(started)
    watchdog.start()
    status = show(*hook.respond(sys.stdin.buffer.read(LONGEST_INPUT + 1), watchdog.set_deadline))
    hook.finish_call()
    telemetry.finish()
    # This comes last, so that the daemon's imports don't compete with the decision.
    start_daemon()
    # Skip the interpreter's clean-up, for which the host would wait.
    os._exit(status)


class _Watchdog(threading.Thread):
    """Blocks the call at its deadline, since a host runs the tool once its own time-out has passed."""

    def __init__(self, started: float) -> None:
        super().__init__(daemon=True)
        self._began = started
        self._seconds: float = DEADLINE

    def set_deadline(self, seconds: float) -> None:
        self._seconds = seconds

    def run(self) -> None:
        while (left := self._began + self._seconds - time.monotonic()) > 0:
            time.sleep(left)
        try:
            show(*_blocking(TOO_LATE))
        finally:
            os._exit(2)
