"""Halts, which stop calls until someone resumes them."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from sayso._model.call import Scope
from sayso._model.times import moment
from sayso._model.value import Report
from sayso._store import record
from sayso._store.database import Row, Transaction
from sayso._text.jsontext import dump, parse

_SELECT = "SELECT scope, name, at, terms FROM halts"
_NEAR = (
    f"{_SELECT} WHERE scope = 'all' OR scope = 'tool' OR (scope = 'tenant' AND name = ?)"
    " OR (scope = 'agent' AND name = ?) OR (scope = 'session' AND name = ?)"
)


@dataclass(frozen=True, kw_only=True)
class Halt(Report):
    """A halt in force. `scope` is "all", or "tenant", "agent", "session" or "tool" with its `name`."""

    scope: str
    name: str | None
    reason: str
    by: str
    time: datetime


def _halt(row: Row) -> Halt:
    return Halt(scope=row[0], name=row[1] or None, **parse(row[3]), time=moment(row[2]))


def halts(tx: Transaction) -> list[Halt]:
    return [_halt(row) for row in tx.rows(f"{_SELECT} ORDER BY at")]


def near(tx: Transaction, scope: Scope) -> list[Halt]:
    """Return the halts that cover `scope`, and all halts of tools, which the caller must match itself."""
    return [_halt(row) for row in tx.cached_rows(_NEAR, scope.tenant, scope.agent, scope.session)]


def expect_near(tx: Transaction, scope: Scope) -> None:
    tx.expect(_NEAR, scope.tenant, scope.agent, scope.session)


def halt(tx: Transaction, scope: str, name: str, reason: str, by: str) -> None:
    terms = {"reason": reason, "by": by}
    tx.run(
        "INSERT INTO halts (scope, name, at, terms) VALUES (?, ?, ?, ?)"
        " ON CONFLICT (scope, name) DO UPDATE SET at = excluded.at, terms = excluded.terms",
        scope,
        name,
        tx.now,
        dump(terms),
    )
    tx.announce()
    record.append(tx, "halt", {"scope": scope, "name": name, **terms})


def resume(tx: Transaction, scope: str, name: str, by: str) -> bool:
    if not tx.run("DELETE FROM halts WHERE scope = ? AND name = ?", scope, name):
        return False
    record.append(tx, "resume", {"scope": scope, "name": name, "by": by})
    return True
