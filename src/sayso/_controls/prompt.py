"""Asking in the terminal, or through a function of the user's."""

from __future__ import annotations

import json
import sys
import threading
from collections.abc import Callable
from typing import Any

from sayso._call.state import Flight
from sayso._controls import halt
from sayso._model.errors import Denied
from sayso._model.system import input_ready, user_name
from sayso._model.text import visible
from sayso._model.values import readable
from sayso._store import requests
from sayso._store.requests import Request

#: Whether it is approved, by whom, in which roles, why, and for how long: as `requests.answer` takes them.
Answer = tuple[bool, str, tuple[str, ...], str, str | None]

_terminal = threading.Lock()


async def put_to(flight: Flight, approver: str | Callable[..., Any], request: Request) -> Answer | None:
    """The answer, or None if it is to come, or has come, by another route."""
    if isinstance(approver, str):
        return await _in_terminal(flight, request)
    try:
        answer = await flight.io.call(approver, request)
        if not isinstance(answer, bool | None):
            raise TypeError(f"an approver returns True, False or None, not {answer!r:.60}")
    except Exception as error:
        raise Denied(f"The approver raised {type(error).__name__}: {error}", flight.decision) from error
    return None if answer is None else (answer, user_name(), (), "", None)


def describe(request: Request) -> str:
    """A request in full. A value's further lines are marked, so that none can pose as sayso's."""
    lines = [f"  why: {visible(request.reason)}"]
    if request.cwd:
        lines.append(f"  in: {visible(request.cwd)}")
    for name, value in readable(request.args).items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        lines.append(f"  {visible(name)} = " + visible(text, lines=True).replace("\n", "\n    | "))
    return "\n".join(lines)


async def _in_terminal(flight: Flight, request: Request) -> Answer | None:
    async def decided_elsewhere() -> bool:
        await halt.look(flight)
        now: Request = await flight.io.run(flight.database.read, requests.get, request.id)
        return now.status != "pending"

    while not _terminal.acquire(blocking=False):
        await flight.io.sleep(halt.PULSE)
        if await decided_elsewhere():
            return None
    try:
        span = "session" if request.session else "forever"
        always = f", [a]lways {'in this session' if request.session else 'from now on'}" * request.always
        sys.stderr.write(f"\nsayso: allow {request.tool}?\n{describe(request)}\n[y]es, [n]o{always}: ")
        sys.stderr.flush()
        while not input_ready(sys.stdin):
            await flight.io.sleep(0.05)
            if await decided_elsewhere():
                sys.stderr.write("\n(decided elsewhere)\n")
                return None
        word = (await flight.io.call(_read_line)).strip().lower()
    finally:
        _terminal.release()
    standing = request.always and word in ("a", "always")
    return standing or word in ("y", "yes"), user_name(), (), "", span if standing else None


def _read_line() -> str:
    try:
        return sys.stdin.readline() if sys.stdin else ""
    except (OSError, ValueError):
        return ""
