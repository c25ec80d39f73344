"""Every change to a session. Each is one transaction, so its caps apply across processes and crashes.

open ─→ complete | aborted
  ⇅
max_steps | verify_failed      open again when resumed with a higher cap
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from sayso._model.amounts import whole_number
from sayso._model.call import Scope
from sayso._model.errors import InputError
from sayso._model.text import name_of
from sayso._model.values import Encoder
from sayso._scan.record import mask_data, mask_text
from sayso._store import sessions
from sayso._store.database import Transaction
from sayso._text.jsontext import dump

ROLES = ("user", "assistant", "tool", "system")
REPAIRS = 2
LARGEST = 16 * 1024 * 1024
REPORT_OPENING = "The verification command `"


def is_report(message: str) -> bool:
    """Whether a message holds the report of a failed verification."""
    return REPORT_OPENING in message


def content(value: object, what: str) -> Any:
    """Check that a value is text or data of an allowed size, and mask it for the store."""
    encoder = Encoder()
    data = encoder.encode(value)
    if encoder.opaque:
        raise InputError(f"{what} must be text or data, and a {encoder.opaque} is neither")
    if len(data if isinstance(data, str) else dump(data)) > LARGEST:
        raise InputError(f"{what} is larger than the limit of {LARGEST:,} characters")
    return mask_data(data)


def text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"{what} must be text, not a {type(value).__name__}")
    return str(content(str.__str__(value), what))


def checked_terms(given: Mapping[str, Any]) -> dict[str, Any]:
    """The terms that were given, as they are stored."""
    terms = {name: value for name, value in given.items() if value is not None}
    for name, least in (("max_steps", 1), ("max_repairs", 0)):
        if name in terms:
            whole_number(terms[name], name, least)
    for name in terms.keys() & {"task", "verify"}:
        terms[name] = text(terms[name], name)
        if not terms[name].strip():
            raise InputError(f"{name} can't be blank")
    if "verify" in terms:
        terms["verify_masked"] = terms["verify"] != given["verify"]
    if "model" in terms:
        name_of(terms["model"], "model")
    if "cwd" in terms:
        terms["cwd"] = os.path.abspath(os.path.expanduser(terms["cwd"]))
    return terms


def enter(tx: Transaction, scope: Scope, given: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Create or resume the session, and return its status and terms. Given terms replace stored ones."""
    name = scope.session or ""
    found = sessions.state(tx, name)
    if found is None:
        if "task" not in given:
            raise InputError(f"there is no session {name!r} to resume; give a task to create it")
        whose = {"agent": scope.agent, "user": scope.user, "tenant": scope.tenant}
        status, terms = "open", {"cwd": os.getcwd(), "max_repairs": REPAIRS, **whose, **given}
    else:
        (status, steps, repairs), stored = found, sessions.terms(tx, name)
        _check_resuming(scope, stored, given)
        terms = {**stored, **given}
        more_steps = status == "max_steps" and steps < terms["max_steps"]
        more_repairs = status == "verify_failed" and repairs < terms["max_repairs"]
        if not (status == "open" or more_steps or more_repairs):
            return status, stored
        terms["final_text"] = None
    sessions.put(tx, name, "open", terms)
    shown = {key: terms.get(key) for key in sessions.TERMS if key != "final_text"}
    sessions.note(tx, scope, "session_resumed" if found else "session_created", **shown)
    if found and status == "verify_failed":
        _repair(tx, scope, found[1], found[2])
    return "open", terms


def _check_resuming(scope: Scope, stored: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    session = f"the session {scope.session!r}"
    if scope.tenant != stored["tenant"]:
        raise InputError(f"{session} is another tenant's; resume it in a run of that tenant")
    if given.get("task", stored["task"]) != stored["task"]:
        raise InputError(f"{session} has another task; choose a new id, or give no task to resume it")
    if stored.get("verify_masked") and "verify" not in given:
        raise InputError(f"a secret was masked in the verification command of {session}; give verify again")


def _open(tx: Transaction, scope: Scope) -> tuple[int, int]:
    """The steps and repairs of a session that must be open."""
    status, steps, repairs = sessions.state(tx, scope.session or "") or ("erased", 0, 0)
    if status != "open":
        raise InputError(f"the session {scope.session!r} has ended as {status}; start another")
    return steps, repairs


def add(tx: Transaction, scope: Scope, event: str, detail: Mapping[str, Any]) -> None:
    _open(tx, scope)
    sessions.note(tx, scope, event, **detail)


def complete_step(tx: Transaction, scope: Scope, step: int | None) -> None:
    if step is not None:
        sessions.note(tx, scope, "step_completed", step=step)


def next_step(tx: Transaction, scope: Scope, done: int | None, cap: int | None) -> tuple[str, int | None]:
    """Complete step `done`. Return the status, and the number of the step that now starts, if one does."""
    status, steps, repairs = sessions.state(tx, scope.session or "") or ("erased", 0, 0)
    complete_step(tx, scope, done)
    if status != "open":
        return status, None
    if cap is not None and steps >= cap:
        return end(tx, scope, "max_steps"), None
    sessions.count(tx, scope.session or "", steps + 1, repairs)
    sessions.note(tx, scope, "step_started", step=steps + 1)
    return status, steps + 1


def end(tx: Transaction, scope: Scope, status: str, final_text: str | None = None) -> str:
    _open(tx, scope)
    name = scope.session or ""
    sessions.put(tx, name, status, {**sessions.terms(tx, name), "final_text": final_text})
    sessions.note(tx, scope, "session_completed", status=status, final_text=final_text)
    return status


def verified(tx: Transaction, scope: Scope, final_text: str) -> str:
    add(tx, scope, "verification_succeeded", {})
    return end(tx, scope, "complete", final_text)


def not_verified(
    tx: Transaction, scope: Scope, failure: Mapping[str, Any], report: str, final_text: str, cap: int
) -> str:
    """Ask for a repair, or end the session. The report is kept as a message, to outlast a crash."""
    steps, repairs = _open(tx, scope)
    sessions.note(tx, scope, "verification_failed", **failure)
    sessions.note(tx, scope, "message", role="user", content=mask_text(report))
    if repairs >= cap:
        return end(tx, scope, "verify_failed", final_text)
    _repair(tx, scope, steps, repairs)
    return "open"


def _repair(tx: Transaction, scope: Scope, steps: int, repairs: int) -> None:
    sessions.count(tx, scope.session or "", steps, repairs + 1)
    sessions.note(tx, scope, "repair_attempted", number=repairs + 1)
