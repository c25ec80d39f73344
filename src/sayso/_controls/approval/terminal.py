"""Asking in the terminal."""

from __future__ import annotations

import json
import sys
import threading

from sayso._call.state import CallState
from sayso._controls.approval import answers
from sayso._controls.approval.answers import Answer
from sayso._model.system import input_ready, user_name
from sayso._model.text import visible
from sayso._model.values import readable
from sayso._store.requests import Request

#: Calls in different threads take turns at the terminal.
_in_use = threading.Lock()
_POLL = 0.05


def is_present() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr and sys.stderr.isatty())


def describe(request: Request) -> str:
    """A request in full. The further lines of a value are marked, so that none can pose as sayso's own."""
    lines = [f"  why: {visible(request._prompt)}"]
    if request.cwd:
        lines.append(f"  in: {visible(request.cwd)}")
    for name, value in readable(request.args).items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        lines.append(f"  {visible(name)} = " + visible(text, lines=True).replace("\n", "\n    | "))
    return "\n".join(lines)


async def ask(state: CallState, request: Request) -> Answer | None:
    """The answer of the person at the terminal, or None if the request is decided elsewhere first."""
    shown = False

    async def has_replied(seconds: float) -> bool:
        nonlocal shown
        if not shown and _in_use.acquire(blocking=False):
            shown = True
            always = f", [a]lways {'in this session' if request.session else 'from now on'}" * request.always
            sys.stderr.write(f"\nsayso: allow {request.tool}?\n{describe(request)}\n[y]es, [n]o{always}: ")
            sys.stderr.flush()
        if shown and input_ready(sys.stdin):
            return True
        await state.io.sleep(_POLL if shown else seconds)
        return False

    try:
        if (await answers.wait(state, request.id, has_replied)).status != "pending":
            if shown:
                sys.stderr.write("\n(decided elsewhere)\n")
            return None
        word = (await state.io.call(_read_line)).strip().lower()
    finally:
        if shown:
            _in_use.release()
    if request.always and word in ("a", "always"):
        return Answer(True, user_name(), always="session" if request.session else "forever")
    return Answer(word in ("y", "yes"), user_name())


def _read_line() -> str:
    try:
        return sys.stdin.readline() if sys.stdin else ""
    except (OSError, ValueError):
        return ""
