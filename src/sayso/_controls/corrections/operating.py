"""Making, importing, finding and lifting corrections."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from typing import Any

from sayso._controls.corrections import fields, reading
from sayso._model.errors import InputError
from sayso._model.system import user_name
from sayso._model.text import name_of, warn
from sayso._model.times import moment
from sayso._store import calls, corrections
from sayso._store.corrections import Correction
from sayso._store.database import Database, Transaction


def _now(database: Database) -> float:
    return (database.clock or time.time)()


def correct(database: Database, call: str | None, given: Mapping[str, Any]) -> Correction:
    known = {} if call is None else _overruling(database, call)
    correction = fields.correction_of({"applied_by": user_name(), **known, **given}, _now(database))
    if call is not None and correction.scope == "this_persona" and correction.actor_id is None:
        raise InputError("actor_id is needed for the scope this_persona, since that call names no agent")
    _store(database, [correction])
    return database.read(corrections.get, correction.correction_id)


def _overruling(database: Database, call_id: str) -> dict[str, Any]:
    """The fields that say that a recorded call should have gone the other way."""
    call = database.read(calls.find, name_of(call_id, "the call's id"))
    decided = {
        "effect": call.effect,
        "reason": call.reason,
        "rule": call.rule and call.rule["id"],
        "approver": call.approver,
        "call": call.id,
        "action": call.tool,
        "agent": call.agent,
        "session": call.session,
        "trace_id": call.run or call.session,
    }
    return {
        "from_decision": {name: value for name, value in decided.items() if value},
        "to_decision": {"effect": "allow" if call.status == "refused" else "deny"},
        "step": call.id,
    }


def import_file(database: Database, path: str | os.PathLike[str]) -> list[Correction]:
    return _store(database, reading.read(os.fspath(path), _now(database)))


def _store(database: Database, given: list[Correction]) -> list[Correction]:
    """Store all in one transaction, and return those that are new."""
    times = [fields.bound(correction.timestamp, "timestamp") for correction in given]

    def add(tx: Transaction) -> tuple[list[Correction], list[str]]:
        tx.lock("corrections")
        added, differing = [], []
        for correction, at in zip(given, times, strict=True):
            if corrections.add(tx, correction, at):
                added.append(correction)
            else:
                kept = corrections.get(tx, correction.correction_id)
                if kept != correction.replace(timestamp=kept.timestamp, lifted=kept.lifted):
                    differing.append(kept.correction_id)
        return added, differing

    added, differing = database.write(add, durable=True)
    for correction_id in differing:
        warn(f"correction_id {correction_id} is already that of another correction, which stays as it is")
    return added


def lift(database: Database, correction_id: str, reason: str, by: str) -> Correction:
    now = fields.timestamp(moment(_now(database)), "timestamp")
    lifted = fields.lifting({"by": by, "reason": reason, "timestamp": now})
    return database.write(corrections.lift, name_of(correction_id, "correction_id"), lifted)


def find(database: Database, given: Mapping[str, Any], limit: int | None) -> list[Correction]:
    filters = {}
    for name, value in given.items():
        if value is None:
            continue
        if name == "scope":
            filters[name] = fields.one_of(value, name, fields.SCOPES)
        else:
            filters[name] = (fields.bound if name in ("since", "until") else name_of)(value, name)
    return database.read(corrections.find, filters, calls.at_most(limit))
